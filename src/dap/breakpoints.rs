//! Translates the client's breakpoints on lines, and its exception filters, to breakpoints of the debugger.

use std::path::PathBuf;

use dapts::{Request, SetBreakpointsArguments, SetExceptionBreakpointsArguments, SourceBreakpoint};
use serde_json::{Value, json};

use super::session::DapSession;
use super::transport::parse_arguments;
use crate::base::text::quote_json;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::{Command, CommandResult, Debugger, ReloadResult};
use crate::program::{Program, State};

/// The arguments of `break on`, each with its label.
pub const EVENT_FILTERS: [(&str, &str); 3] =
    [("write", "Before each write"), ("guard", "After a false guard"), ("handled", "After a handled failure")];

/// Returns the state whose text includes `line`. That text ends at the next line that is indented no more than its first.
fn find_state_at(program: &Program, line: usize) -> Option<&State> {
    let source = &program.source;
    let first_lines = program.states.values().map(|state| (source.compute_position(state.offset).0, state));
    let (first_line, state) =
        first_lines.rev().filter(|(first_line, _)| *first_line <= line).max_by_key(|pair| pair.0)?;
    let measure_indent = |line| source.get_line(line).chars().take_while(|character| character.is_whitespace()).count();
    let is_inside = |line| {
        let text = source.get_line(line).trim_start();
        let closes_state = text.starts_with('}') && measure_indent(line) == measure_indent(first_line);
        text.is_empty() || text.starts_with('#') || closes_state || measure_indent(line) > measure_indent(first_line)
    };
    (line <= source.count_lines() && (first_line + 1..=line).all(is_inside)).then_some(state)
}

/// Converts the forms that editors suggest, such as `>= 3`, to the debugger's.
fn convert_hit_condition(text: &str) -> String {
    match text.strip_prefix(">=") {
        Some(count) => format!("{}+", count.trim()),
        None if let Some(count) = text.strip_prefix('>').and_then(|count| count.trim().parse::<u32>().ok()) => {
            format!("{}+", count.saturating_add(1))
        }
        None => text.trim_start_matches('=').trim().to_owned(),
    }
}

/// Executes `break` with `arguments`, and returns the breakpoint's id.
fn add_breakpoint(debugger: &mut Debugger, arguments: &str) -> Result<u32> {
    match debugger.execute_command(&Command::parse_line(&format!("break {arguments}"))?, &mut |_| {})? {
        CommandResult::BreakpointSet(id, _) => Ok(id),
        _ => Err(Error::new(ErrorKind::Usage, "the breakpoint names nothing")),
    }
}

fn add_line_breakpoint(debugger: &mut Debugger, breakpoint: &SourceBreakpoint, line: usize) -> Result<u32> {
    if breakpoint.log_message.is_some() {
        return Err(Error::new(ErrorKind::Usage, "log points are not supported"));
    }
    let state = find_state_at(&debugger.get_setup().program, line);
    let state = state.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("line {line} is in no state")))?;
    let get_text =
        |text: &Option<String>| text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    let hit_condition =
        get_text(&breakpoint.hit_condition).map(|text| format!(" hit {}", convert_hit_condition(&text)));
    let condition = get_text(&breakpoint.condition).map(|text| format!(" if {text}"));
    let arguments = quote_json(&state.id) + &hit_condition.unwrap_or_default() + &condition.unwrap_or_default();
    add_breakpoint(debugger, &arguments)
}

fn delete_breakpoints(debugger: &mut Debugger, ids: &mut Vec<u32>) {
    for id in ids.drain(..) {
        // The user may have deleted it in the console, or an equal one may have replaced it.
        let _ = debugger.execute_command(&Command::Delete(Some(format!("#{id}"))), &mut |_| {});
    }
}

fn describe_breakpoint(result: &Result<u32>) -> Value {
    match result {
        Ok(id) => json!({"verified": true, "id": id}),
        Err(error) => json!({"verified": false, "message": error.format_line()}),
    }
}

impl DapSession {
    fn is_program_file(&self, debugger: &Debugger, source: &dapts::Source) -> bool {
        let path = source.path.as_deref().and_then(|location| match self.client.uses_uris {
            true => url::Url::parse(location).ok()?.to_file_path().ok(),
            false => Some(PathBuf::from(location)),
        });
        let program_file = debugger.get_setup().program.source.path.canonicalize().ok();
        source.source_reference.is_some_and(|reference| reference > 0)
            || path.and_then(|path| path.canonicalize().ok()).is_some_and(|path| Some(path) == program_file)
    }

    pub(super) fn set_line_breakpoints(&mut self, debugger: &mut Debugger, request: &Request) -> Result<Value> {
        let arguments: SetBreakpointsArguments = parse_arguments(request)?;
        let is_program_file = self.is_program_file(debugger, &arguments.source);
        if is_program_file {
            delete_breakpoints(debugger, &mut self.line_breakpoints);
            // The lines may be those of a save that the watcher has not reported yet. It will report a failure too.
            let result = debugger.execute_command(&Command::Reload(None), &mut |_| {});
            if !matches!(result, Ok(CommandResult::Reloaded(ReloadResult::Unchanged)) | Err(_)) {
                self.print_result(&result);
                self.repeat_last_stop();
            }
        }
        let set_breakpoint = |breakpoint: &SourceBreakpoint| {
            let result = match is_program_file {
                true => add_line_breakpoint(debugger, breakpoint, breakpoint.line as usize + self.client.line_offset),
                false => Err(Error::new(ErrorKind::NotFound, "this file is not the program of the run")),
            };
            self.line_breakpoints.extend(result.as_ref().ok());
            let mut description = describe_breakpoint(&result);
            description["line"] = breakpoint.line.into();
            description
        };
        Ok(json!({"breakpoints": arguments.breakpoints.iter().flatten().map(set_breakpoint).collect::<Vec<_>>()}))
    }

    pub(super) fn set_filter_breakpoints(&mut self, debugger: &mut Debugger, request: &Request) -> Result<Value> {
        let filters = parse_arguments::<SetExceptionBreakpointsArguments>(request)?.filters;
        delete_breakpoints(debugger, &mut self.filter_breakpoints);
        let results: Vec<_> = filters.iter().map(|filter| add_breakpoint(debugger, &format!("on {filter}"))).collect();
        self.filter_breakpoints.extend(results.iter().flatten());
        Ok(json!({"breakpoints": results.iter().map(describe_breakpoint).collect::<Vec<_>>()}))
    }

    /// Deletes the client's breakpoints, which the run would otherwise store for its next session.
    pub fn close_session(&mut self, debugger: &mut Debugger) {
        delete_breakpoints(debugger, &mut self.line_breakpoints);
        delete_breakpoints(debugger, &mut self.filter_breakpoints);
    }
}
