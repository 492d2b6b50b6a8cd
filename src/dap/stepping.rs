//! The requests that move the cursor or change the run, and the `stopped` events that follow them.

use std::sync::atomic::Ordering;

use dapts::{EvaluateArguments, EvaluateArgumentsContext, Request, RestartFrameArguments, SetVariableArguments};
use serde_json::{Value, json};

use super::session::DapSession;
use super::transport::{THREAD_ID, join_lines, parse_arguments};
use super::variable_tree::{VariableNode, to_frame_index};
use crate::analysis::MomentContext;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::{Command, CommandResult, Debugger, Direction, MomentSelector, StopKind};
use crate::engine::Stop;
use crate::program::parse_predicate;

fn load_cursor_context(debugger: &Debugger) -> Result<MomentContext> {
    MomentContext::from_run(debugger.get_run(), debugger.get_position()?.moment)
}

/// Returns the body of the `stopped` event for the moment at the cursor, after a command that gave `result`.
fn describe_stop(debugger: &Debugger, result: Option<&CommandResult>, default_reason: &str) -> Result<Value> {
    let context = load_cursor_context(debugger)?;
    let report = match result {
        Some(CommandResult::Stopped(report) | CommandResult::WalkStopped { stop: report, .. }) => Some(report),
        _ => None,
    };
    let reason = match (report.map(|report| report.kind), &context.get_moment().stop) {
        (Some(StopKind::Breakpoint(id)), _) => return Ok(json!({"reason": "breakpoint", "hitBreakpointIds": [id]})),
        (Some(StopKind::Hazard), _) => "hazard",
        (_, Some(Stop::Halt(_))) => "exception",
        (_, Some(Stop::Success)) => "end",
        (Some(StopKind::Interrupted), _) | (_, Some(Stop::Pause(_))) => "pause",
        (_, None) => return Ok(json!({"reason": default_reason})),
    };
    let description = report.map_or_else(|| context.format_summary(), |report| report.message.clone());
    Ok(json!({"reason": reason, "description": description}))
}

impl DapSession {
    /// Executes `command`, unless a `pause` or a `disconnect` is waiting behind it. `on_progress` is called while it runs.
    fn execute_command(
        &self,
        debugger: &mut Debugger,
        command: &Command,
        mut on_progress: impl FnMut(),
    ) -> Result<CommandResult> {
        if self.stop_requests.is_any_set() {
            return Err(Error::new(ErrorKind::Interrupted, "the command was interrupted before it began"));
        }
        // A command clears the flag when it begins, and reports progress before its first input to a live app.
        let interrupt_flag = debugger.get_interrupt_flag();
        debugger.execute_command(command, &mut |_| {
            interrupt_flag.fetch_or(self.stop_requests.is_any_set(), Ordering::SeqCst);
            on_progress();
        })
    }

    fn report_stop(&mut self, debugger: &Debugger, result: Option<&CommandResult>, default_reason: &str) {
        let is_paused = self.stop_requests.is_pause_requested.load(Ordering::SeqCst);
        let body = describe_stop(debugger, result, if is_paused { "pause" } else { default_reason });
        if let Ok(context) = load_cursor_context(debugger)
            && context.get_moment().is_unfinished()
        {
            self.sender.send_output(&context.list_advice().join("\n"));
        }
        self.send_stop(body.unwrap_or_else(|error| json!({"reason": "exception", "description": error.format_line()})));
    }

    pub(super) fn start_run(&mut self, debugger: &mut Debugger, request: &Request) {
        if let Some(error) = debugger.get_load_error() {
            self.sender.send_output(&format!("The last valid version stays in use: {}", error.format_line()));
        }
        self.sender.send_output(&format!(
            "New moments run on the {} backend.",
            debugger.get_setup().options.backend.get_name()
        ));
        if std::mem::take(&mut self.should_run) {
            return self.resume_run(debugger, request, &Command::Continue(Direction::Forward));
        }
        self.sender.send_response(request, Ok(Value::Null));
        self.report_stop(debugger, None, "entry");
    }

    /// Answers `request`, executes `command`, and reports where it stopped. Going forward from the end of a run that
    /// succeeded ends the session.
    pub(super) fn resume_run(&mut self, debugger: &mut Debugger, request: &Request, command: &Command) {
        let body = if request.command == "continue" { json!({"allThreadsContinued": true}) } else { Value::Null };
        self.sender.send_response(request, Ok(body));
        let is_forward =
            matches!(command, Command::Continue(Direction::Forward) | Command::Step(_) | Command::Next | Command::Out);
        if is_forward
            && load_cursor_context(debugger).is_ok_and(|context| context.get_moment().stop == Some(Stop::Success))
        {
            self.sender.send_event("exited", json!({"exitCode": 0}));
            return self.sender.send_event("terminated", json!({}));
        }
        let result = self.execute_command(debugger, command, || {});
        self.print_result(&result);
        self.report_stop(
            debugger,
            result.as_ref().ok(),
            if matches!(command, Command::Rewind(_)) { "restart" } else { "step" },
        );
    }

    pub(super) fn restart_frame(&mut self, debugger: &mut Debugger, request: &Request) {
        let arguments = parse_arguments::<RestartFrameArguments>(request);
        match arguments.and_then(|arguments| debugger.find_frame_start(to_frame_index(arguments.frame_id))) {
            Ok(moment_id) => {
                self.resume_run(debugger, request, &Command::Rewind(Some(MomentSelector::Moment(moment_id))))
            }
            Err(error) => self.sender.send_response(request, Err(error)),
        }
    }

    /// Executes a command that the user typed, and answers `request` with the body that `build_body` makes of its output.
    fn execute_typed_command(
        &mut self,
        debugger: &mut Debugger,
        request: &Request,
        command: &Command,
        build_body: impl FnOnce(String) -> Value,
    ) {
        let get_state = |debugger: &Debugger| {
            (
                debugger.get_position().ok(),
                debugger.get_run().get_head().moment.stop.clone(),
                std::sync::Arc::as_ptr(debugger.get_setup()),
            )
        };
        let previous_state = get_state(debugger);
        // A client that takes the run to be stopped offers no `pause`, and may ignore the next stop's position.
        let (sender, mut has_continued) = (self.sender.clone(), false);
        let send_continued =
            || sender.send_event("continued", json!({"threadId": THREAD_ID, "allThreadsContinued": true}));
        let result = self.execute_command(debugger, command, || {
            if !std::mem::replace(&mut has_continued, true) {
                send_continued();
            }
        });
        let text = result.as_ref().map(|result| join_lines(&result.format_lines())).map_err(Error::clone);
        self.sender.send_response(request, text.map(build_body));
        if has_continued || get_state(debugger) != previous_state || matches!(command, Command::Set(..)) {
            if !has_continued {
                send_continued();
            }
            self.report_stop(debugger, result.as_ref().ok(), "step");
        }
    }

    /// Only the `repl` context takes commands, so that no watch or hover can send input or give consent.
    pub(super) fn evaluate_expression(&mut self, debugger: &mut Debugger, request: &Request) {
        let arguments = match parse_arguments::<EvaluateArguments>(request) {
            Ok(arguments) => arguments,
            Err(error) => return self.sender.send_response(request, Err(error)),
        };
        let is_repl = match arguments.context {
            Some(context) => matches!(context, EvaluateArgumentsContext::Repl),
            None => self.client.is_helix,
        };
        let command = is_repl.then(|| Command::parse_line(&arguments.expression));
        let predicate = match (parse_predicate(&arguments.expression), command) {
            (Ok(predicate), _) | (_, Some(Ok(Command::Eval(predicate)))) => Ok(predicate),
            (_, Some(Ok(command))) => {
                let build_body = |text| json!({"result": text, "variablesReference": 0});
                return self.execute_typed_command(debugger, request, &command, build_body);
            }
            (_, Some(Err(error))) | (Err(error), None) => Err(error),
        };
        let frame_index = arguments.frame_id.map_or(0, to_frame_index);
        let node = match predicate {
            Ok(predicate) => {
                debugger.evaluate_in_frame(frame_index, &predicate).map(|clause| VariableNode::from_clause(&clause))
            }
            Err(error) => {
                let variables = debugger.get_variables(frame_index).unwrap_or_default();
                let variable = variables.iter().find(|variable| *variable.name == *arguments.expression.trim());
                variable.map(VariableNode::from_parameter).ok_or(error)
            }
        };
        let body = node.map(
            |node| json!({"result": node.value, "variablesReference": self.variables.add_children(node.children)}),
        );
        self.sender.send_response(request, body);
    }

    pub(super) fn set_variable(&mut self, debugger: &mut Debugger, request: &Request) {
        let arguments = parse_arguments::<SetVariableArguments>(request).and_then(|arguments| {
            let is_parameter = self.variables.is_settable(arguments.variables_reference);
            is_parameter
                .then_some(arguments)
                .ok_or_else(|| Error::new(ErrorKind::Usage, "only a parameter of the top frame can be set"))
        });
        match arguments.and_then(|arguments| {
            Ok((Command::parse_line(&format!("set {}={}", arguments.name, arguments.value))?, arguments))
        }) {
            Ok((command, arguments)) => {
                self.execute_typed_command(debugger, request, &command, |_| json!({"value": arguments.value}));
            }
            Err(error) => self.sender.send_response(request, Err(error)),
        }
    }
}
