//! Reads and writes the protocol's messages, each a JSON object after a `Content-Length` header.

use std::io::{BufRead, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use dapts::Request;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, Line, Result};

const MAX_HEADER_BYTES: u64 = 1024;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A run is presented as one thread.
pub const THREAD_ID: u32 = 1;

/// Returns the next request, or `None` at the end of `input`.
pub fn read_request(input: &mut impl BufRead) -> Result<Option<Request>> {
    let build_error = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::InvalidInput, format!("cannot read a Debug Adapter Protocol request: {cause}"))
            .with_hint("an editor starts `flowstep dap`; see docs/editors.md")
    };
    let mut length = None;
    loop {
        let mut header = String::new();
        if input.take(MAX_HEADER_BYTES).read_line(&mut header).map_err(|cause| build_error(&cause))? == 0 {
            return Ok(None);
        }
        match header.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None => break,
        }
    }
    let length = length.filter(|length| *length <= MAX_MESSAGE_BYTES);
    let mut body = vec![0; length.ok_or_else(|| build_error(&"it has no Content-Length of at most 16 MiB"))?];
    input.read_exact(&mut body).map_err(|cause| build_error(&cause))?;
    serde_json::from_slice(&body).map(Some).map_err(|cause| build_error(&cause))
}

pub fn parse_arguments<T: DeserializeOwned>(request: &Request) -> Result<T> {
    T::deserialize(&request.arguments).map_err(|cause| {
        Error::new(ErrorKind::Usage, format!("the arguments of `{}` are invalid: {cause}", request.command))
    })
}

pub fn join_lines(lines: &[Line]) -> String {
    lines.iter().map(Line::to_string).collect::<Vec<_>>().join("\n")
}

struct NumberedOutput {
    output: Box<dyn Write + Send>,
    last_sequence_number: u64,
}

/// Sends messages to the client, from any thread.
#[derive(Clone)]
pub struct MessageSender(Arc<Mutex<NumberedOutput>>);

impl MessageSender {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(NumberedOutput { output: Box::new(output), last_sequence_number: 0 })))
    }

    fn send_message(&self, mut message: Value) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        state.last_sequence_number += 1;
        message["seq"] = state.last_sequence_number.into();
        let body = message.to_string();
        // A client that has gone also closes the input, which ends the session.
        let _ =
            write!(state.output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| state.output.flush());
    }

    /// Answers `request` with the body or the error in `result`.
    pub fn send_response(&self, request: &Request, result: Result<Value>) {
        let mut response = json!({"type": "response", "request_seq": request.seq, "command": request.command, "success": result.is_ok()});
        match result {
            Ok(Value::Null) => {}
            Ok(body) => response["body"] = body,
            Err(error) => {
                response["message"] = error.format_line().into();
                response["body"] = json!({});
            }
        }
        self.send_message(response);
    }

    pub fn send_event(&self, name: &str, body: Value) {
        self.send_message(json!({"type": "event", "event": name, "body": body}));
    }

    /// Shows `text` in the client's console, unless it is empty.
    pub fn send_output(&self, text: &str) {
        if !text.is_empty() {
            self.send_event("output", json!({"category": "console", "output": format!("{text}\n")}));
        }
    }
}
