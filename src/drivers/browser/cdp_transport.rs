//! Transports CDP messages over a launched browser's pipes or an attached browser's WebSocket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde_json::{Value, json};
use tungstenite::protocol::{Role, WebSocket, WebSocketConfig};
use url::Url;

use crate::services::http;

pub struct CdpTransport {
    writer: Arc<Mutex<CommandWriter>>,
    /// Each message with its arrival time.
    incoming: Receiver<(Instant, Value)>,
}

struct CommandWriter {
    write: Box<dyn FnMut(String) -> bool + Send>,
    last_id: u64,
}

impl CommandWriter {
    fn send_command(&mut self, session: &str, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        if !session.is_empty() {
            message["sessionId"] = session.into();
        }
        (self.write)(message.to_string());
        self.last_id
    }

    /// Enables the network events of a new, paused target, and then resumes it.
    fn start_target(&mut self, session: &str) {
        self.send_command(session, "Network.enable", json!({"maxPostDataSize": 0}));
        self.send_command(session, "Target.setAutoAttach", build_auto_attach_params(&["iframe", "worker"]));
        self.send_command(session, "Runtime.runIfWaitingForDebugger", json!({}));
    }
}

/// Builds the parameters of `Target.setAutoAttach`. A new target of one of `target_types` is paused until its
/// network events are enabled, so that no request is missed.
pub fn build_auto_attach_params(target_types: &[&str]) -> Value {
    let filter: Vec<_> = target_types.iter().map(|target_type| json!({"type": target_type})).collect();
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": filter})
}

impl CdpTransport {
    /// Spawns the reader thread. It resumes paused targets itself, since an idle debugger handles no messages.
    fn new(
        mut read: impl FnMut() -> Option<Vec<u8>> + Send + 'static,
        write: impl FnMut(String) -> bool + Send + 'static,
    ) -> Self {
        let (sender, incoming) = channel();
        let writer = Arc::new(Mutex::new(CommandWriter { write: Box::new(write), last_id: 0 }));
        let weak_writer = Arc::downgrade(&writer);
        std::thread::spawn(move || {
            for message in
                std::iter::from_fn(&mut read).filter_map(|bytes| serde_json::from_slice::<Value>(&bytes).ok())
            {
                if message["method"] == "Target.attachedToTarget"
                    && message["params"]["waitingForDebugger"] == true
                    && let Some((session, writer)) = message["params"]["sessionId"].as_str().zip(weak_writer.upgrade())
                {
                    writer.lock().unwrap_or_else(PoisonError::into_inner).start_target(session);
                }
                if sender.send((Instant::now(), message)).is_err() {
                    break;
                }
            }
        });
        Self { writer, incoming }
    }

    /// Messages are NUL-terminated.
    pub fn from_pipes(reader: impl Read + Send + 'static, mut writer: impl Write + Send + 'static) -> Self {
        let mut messages = BufReader::with_capacity(1 << 16, reader).split(0);
        Self::new(move || messages.next()?.ok(), move |message| writer.write_all((message + "\0").as_bytes()).is_ok())
    }

    /// Connects to `endpoint`, which is the browser's HTTP debugging URL or its WebSocket URL.
    pub fn connect_websocket(endpoint: &Url) -> Result<Self, String> {
        let mut socket_url = endpoint.clone();
        if endpoint.scheme() == "http" {
            let version_url = endpoint.join("/json/version").map_err(|cause| cause.to_string())?;
            let request = http::HttpRequest::new("GET", version_url, 5.0);
            let version_info = http::HttpSession::default().fetch_json(&request)?;
            let advertised_url = version_info["webSocketDebuggerUrl"].as_str().and_then(|url| Url::parse(url).ok());
            socket_url.set_path(advertised_url.ok_or("it is not a browser's debugging address")?.path());
            // Changing the scheme from http to ws cannot fail.
            let _ = socket_url.set_scheme("ws");
        }
        let connect = || -> Result<Self, Box<dyn std::error::Error>> {
            let stream = TcpStream::connect(&*socket_url.socket_addrs(|| None)?)?;
            stream.set_nodelay(true)?;
            let mut writer = WebSocket::from_raw_socket(ShutdownOnDrop(stream.try_clone()?), Role::Client, None);
            let limits = WebSocketConfig::default().max_frame_size(Some(64 << 20));
            let (mut reader, _) = tungstenite::client::client_with_config(socket_url.as_str(), stream, Some(limits))?;
            Ok(Self::new(
                move || Some(reader.read().ok()?.into_data().into()),
                move |message| writer.send(message.into()).is_ok(),
            ))
        };
        connect().map_err(|cause| cause.to_string())
    }

    /// Sends a command and returns its id. A write error is detected only when the caller waits for the reply.
    pub fn send_command(&mut self, session: &str, method: &str, params: Value) -> u64 {
        self.writer.lock().unwrap_or_else(PoisonError::into_inner).send_command(session, method, params)
    }

    pub fn receive_message(&self, deadline: Instant) -> Result<(Instant, Value), RecvTimeoutError> {
        self.incoming.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }
}

/// A stream that shuts down its socket on drop, which also ends the reader thread.
struct ShutdownOnDrop(TcpStream);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        // The peer may have closed the socket already.
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

impl Read for ShutdownOnDrop {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for ShutdownOnDrop {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
