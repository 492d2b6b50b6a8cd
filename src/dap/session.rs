//! The state of a launched session, and the dispatch of the requests that need the debugger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dapts::{InitializeRequestArguments, InitializeRequestArgumentsPathFormat, Request};
use serde_json::{Value, json};

use super::transport::{MessageSender, THREAD_ID, join_lines};
use super::variable_tree::VariableTree;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::{Command, CommandResult, Debugger, Direction, WorkerUpdate};

/// The conventions of the client.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClientSettings {
    /// 1 if it counts from 0, and else 0.
    pub line_offset: usize,
    pub column_offset: usize,
    pub uses_uris: bool,
    /// Helix sends what the user types without a `context`, and selects no frame at a session's first stop.
    pub is_helix: bool,
}

/// Set by the thread that reads requests, while a command may be running.
#[derive(Default)]
pub struct StopRequests {
    pub is_pause_requested: AtomicBool,
    pub is_closing: AtomicBool,
}

pub struct DapSession {
    pub(super) sender: MessageSender,
    pub(super) client: ClientSettings,
    pub(super) stop_requests: Arc<StopRequests>,
    /// True if the run starts at `configurationDone`.
    pub(super) should_run: bool,
    pub(super) variables: VariableTree,
    /// The ids of the breakpoints that the client has set on lines, and by its exception filters.
    pub(super) line_breakpoints: Vec<u32>,
    pub(super) filter_breakpoints: Vec<u32>,
    /// The body of the latest `stopped` event.
    pub(super) last_stop: Option<Value>,
}

impl ClientSettings {
    pub fn from_arguments(arguments: &InitializeRequestArguments) -> Self {
        Self {
            line_offset: usize::from(arguments.lines_start_at1 == Some(false)),
            column_offset: usize::from(arguments.columns_start_at1 == Some(false)),
            uses_uris: matches!(arguments.path_format, Some(InitializeRequestArgumentsPathFormat::Uri)),
            is_helix: arguments.client_id.as_deref() == Some("hx"),
        }
    }
}

impl StopRequests {
    pub fn is_any_set(&self) -> bool {
        self.is_pause_requested.load(Ordering::SeqCst) || self.is_closing.load(Ordering::SeqCst)
    }
}

impl DapSession {
    pub fn new(
        sender: MessageSender,
        client: ClientSettings,
        stop_requests: Arc<StopRequests>,
        should_run: bool,
    ) -> Self {
        Self {
            sender,
            client,
            stop_requests,
            should_run,
            variables: VariableTree::default(),
            line_breakpoints: Vec::new(),
            filter_breakpoints: Vec::new(),
            last_stop: None,
        }
    }

    pub fn handle_request(&mut self, debugger: &mut Debugger, request: &Request) {
        let result = match &*request.command {
            _ if self.stop_requests.is_closing.load(Ordering::SeqCst) => {
                Err(Error::new(ErrorKind::Interrupted, "the session has ended"))
            }
            "configurationDone" => return self.start_run(debugger, request),
            "continue" => return self.resume_run(debugger, request, &Command::Continue(Direction::Forward)),
            "reverseContinue" => return self.resume_run(debugger, request, &Command::Continue(Direction::Backward)),
            "next" => return self.resume_run(debugger, request, &Command::Next),
            "stepIn" => return self.resume_run(debugger, request, &Command::Step(1)),
            "stepOut" => return self.resume_run(debugger, request, &Command::Out),
            "stepBack" => return self.resume_run(debugger, request, &Command::MoveCursor(Direction::Backward, 1)),
            "restartFrame" => return self.restart_frame(debugger, request),
            "evaluate" => return self.evaluate_expression(debugger, request),
            "setVariable" => return self.set_variable(debugger, request),
            "setBreakpoints" => self.set_line_breakpoints(debugger, request),
            "setExceptionBreakpoints" => self.set_filter_breakpoints(debugger, request),
            "stackTrace" => self.build_stack_trace(debugger, request),
            "scopes" => self.build_scopes(debugger, request),
            "variables" => self.list_variables(request),
            "exceptionInfo" => Self::build_exception_info(debugger),
            "source" => Ok(json!({"content": debugger.get_setup().program.source.text})),
            command => Err(Error::new(ErrorKind::Usage, format!("the request `{command}` is not supported"))),
        };
        self.sender.send_response(request, result);
    }

    /// Reports what the command loop has done by itself: reloading a saved file, or reviewing that edit.
    pub fn handle_update(&mut self, update: WorkerUpdate) {
        if let WorkerUpdate::Finished(result) = update {
            self.print_result(&result);
            if matches!(result, Ok(CommandResult::Reloaded(_))) {
                self.repeat_last_stop();
            }
        }
    }

    pub(super) fn print_result(&self, result: &Result<CommandResult>) {
        self.sender
            .send_output(&result.as_ref().map_or_else(Error::format_line, |result| join_lines(&result.format_lines())));
    }

    /// Makes the client request the stack and the variables again.
    pub(super) fn repeat_last_stop(&mut self) {
        if let Some(mut body) = self.last_stop.clone() {
            body["preserveFocusHint"] = true.into();
            self.send_stop(body);
        }
    }

    pub(super) fn send_stop(&mut self, mut body: Value) {
        body["threadId"] = THREAD_ID.into();
        body["allThreadsStopped"] = true.into();
        self.variables = VariableTree::default();
        if self.last_stop.replace(body.clone()).is_none() && self.client.is_helix {
            self.sender.send_event("stopped", body.clone());
        }
        self.sender.send_event("stopped", body);
    }

    /// Runs after all commands that were queued before a `pause`.
    pub fn finish_pause(&mut self) {
        self.stop_requests.is_pause_requested.store(false, Ordering::SeqCst);
    }
}
