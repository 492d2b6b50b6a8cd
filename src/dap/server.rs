//! Reads the client's requests. Those that must not wait for a running command are handled here, and the others are
//! queued for the debugger's thread.

use std::io::{BufRead, Write};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use dapts::{InitializeRequestArguments, Request};
use serde_json::{Value, json};

use super::breakpoints::EVENT_FILTERS;
use super::launch::LaunchSettings;
use super::session::{ClientSettings, DapSession, StopRequests};
use super::transport::{MessageSender, THREAD_ID, parse_arguments, read_request};
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::DebuggerWorker;
use crate::run::DataDirectory;

struct DapServer<'a> {
    data_directory: &'a DataDirectory,
    sender: MessageSender,
    client: ClientSettings,
    stop_requests: Arc<StopRequests>,
    /// `None` until `launch`.
    debuggee: Option<(DebuggerWorker, Arc<Mutex<DapSession>>)>,
}

/// Serves one client, until it disconnects or `input` ends. Then no more input is sent to any app.
pub fn serve_client(
    data_directory: &DataDirectory,
    mut input: impl BufRead,
    output: impl Write + Send + 'static,
) -> Result<()> {
    let mut server = DapServer {
        data_directory,
        sender: MessageSender::new(output),
        client: ClientSettings::default(),
        stop_requests: Arc::default(),
        debuggee: None,
    };
    let last_request = loop {
        match read_request(&mut input) {
            Ok(Some(request)) if request.command != "disconnect" => server.handle_request(request),
            result => break result,
        }
    };
    let result = server.end_session();
    if let Some(request) = last_request? {
        server.sender.send_response(&request, result.clone().map(|()| Value::Null));
    }
    result
}

fn build_capabilities() -> Value {
    let filters = EVENT_FILTERS.map(|(filter, label)| json!({"filter": filter, "label": label}));
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsHitConditionalBreakpoints": true,
        "supportsStepBack": true,
        "supportsRestartFrame": true,
        "supportsSetVariable": true,
        "supportsExceptionInfoRequest": true,
        "supportsTerminateRequest": true,
        "exceptionBreakpointFilters": filters,
    })
}

impl DapServer<'_> {
    fn handle_request(&mut self, request: Request) {
        let result = match (&*request.command, &self.debuggee) {
            ("initialize", _) => parse_arguments::<InitializeRequestArguments>(&request).map(|arguments| {
                self.client = ClientSettings::from_arguments(&arguments);
                build_capabilities()
            }),
            ("launch", None) => self.launch_debugger(&request).map(|()| Value::Null),
            ("threads", _) => Ok(json!({"threads": [{"id": THREAD_ID, "name": "run"}]})),
            ("terminate", _) => self.end_session().map(|()| Value::Null),
            ("pause", Some((worker, _))) => {
                self.stop_requests.is_pause_requested.store(true, Ordering::SeqCst);
                self.sender.send_response(&request, Ok(Value::Null));
                worker.request_interrupt();
                return self.queue_job(|session, _| session.finish_pause());
            }
            (_, Some(_)) => return self.queue_job(move |session, debugger| session.handle_request(debugger, &request)),
            (command, None) => {
                Err(Error::new(ErrorKind::InvalidState, format!("cannot handle `{command}` without a `launch`")))
            }
        };
        let event = match &*request.command {
            "launch" if result.is_ok() => Some("initialized"),
            "terminate" => Some("terminated"),
            _ => None,
        };
        self.sender.send_response(&request, result);
        if let Some(event) = event {
            self.sender.send_event(event, json!({}));
        }
    }

    fn queue_job(&self, job: impl FnOnce(&mut DapSession, &mut crate::debugger::Debugger) + Send + 'static) {
        let Some((worker, session)) = &self.debuggee else { return };
        let session = session.clone();
        worker.send_job(move |debugger| job(&mut session.lock().unwrap_or_else(PoisonError::into_inner), debugger));
    }

    fn launch_debugger(&mut self, request: &Request) -> Result<()> {
        let (debugger, should_run) = parse_arguments::<LaunchSettings>(request)?.open_debugger(self.data_directory)?;
        self.stop_requests = Arc::default();
        let session = DapSession::new(self.sender.clone(), self.client, self.stop_requests.clone(), should_run);
        let session = Arc::new(Mutex::new(session));
        let updated_session = session.clone();
        let worker = DebuggerWorker::spawn_blocking_thread(debugger, move |update| {
            updated_session.lock().unwrap_or_else(PoisonError::into_inner).handle_update(update);
        });
        self.debuggee = Some((worker, session));
        Ok(())
    }

    /// Interrupts the running command, discards the queued ones, and closes the run.
    fn end_session(&mut self) -> Result<()> {
        self.stop_requests.is_closing.store(true, Ordering::SeqCst);
        self.queue_job(DapSession::close_session);
        let Some((worker, _)) = self.debuggee.take() else { return Ok(()) };
        worker.request_interrupt();
        worker.shut_down().map(drop)
    }
}
