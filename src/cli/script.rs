//! `-x`: debugger commands without the interface.

use super::output::{ExitStatus, Output, build_error_json, has_terminal};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::{Command, CommandResult, Debugger, EditorInput, UiCommand, split_script};

/// Runs each command of `script`. After one fails, the rest are reported but not run: a `continue` must not run
/// past a breakpoint that could not be set.
pub fn execute_script(mut debugger: Debugger, script: &str, output: Output) -> Result<ExitStatus> {
    let mut status = ExitStatus::Success;
    if let Some(error) = debugger.get_load_error() {
        output.print_note(&format!("The last valid version stays in use: {}", error.format_line()));
    }
    for line in split_script(script) {
        let command = Command::parse_line(line);
        if matches!(command, Ok(Command::Ui(UiCommand::Quit))) {
            break;
        }
        let previous_position = debugger.get_position()?;
        let reply = if status == ExitStatus::Success {
            command.and_then(|command| execute_script_command(&mut debugger, &command))
        } else {
            Err(Error::new(ErrorKind::InvalidState, "not run, as an earlier command failed"))
        };
        let position = debugger.get_position()?;
        let name = line.split_whitespace().next().unwrap_or_default();
        let result = match &reply {
            Ok(CommandResult::Report(report)) => ScriptResult::Report(&report.report),
            Ok(reply) => ScriptResult::Json(reply.build_json()),
            Err(error) => ScriptResult::Json(build_error_json(error)),
        };
        let mut lines = reply.as_ref().map(CommandResult::format_lines).unwrap_or_default();
        if !output.is_json && (position != previous_position || reply.is_ok() && lines.is_empty()) {
            let row = debugger.build_timeline_row(position.moment)?;
            let position_label =
                format!("#{}  {}{}  ", position.moment, row.row_path.format_label("", "  "), row.state);
            lines.insert(0, row.line.with_prefix(TextRole::Strong, &position_label));
        }
        lines.insert(
            0,
            Line::new(
                TextRole::Muted,
                format!("> {line}{}", if status == ExitStatus::Success { "" } else { "   (not run)" }),
            ),
        );
        output
            .print_result(&ScriptCommandOutput { command: name, ok: reply.is_ok(), at: position, result }, || lines)?;
        if let (Err(error), ExitStatus::Success) = (&reply, status) {
            output.print_error(error);
            status = ExitStatus::Failed;
        }
    }
    Ok(status)
}

#[derive(serde::Serialize)]
struct ScriptCommandOutput<'a> {
    command: &'a str,
    ok: bool,
    at: crate::debugger::Position,
    result: ScriptResult<'a>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum ScriptResult<'a> {
    /// A report lists every moment, so it is written without being converted to a `Value` first.
    Report(&'a crate::analysis::RunReport),
    Json(serde_json::Value),
}

fn execute_script_command(debugger: &mut Debugger, command: &Command) -> Result<CommandResult> {
    if let Command::Ui(UiCommand::Edit(line)) = command {
        debugger.get_editor_location()?.with_line(*line).run_editor(if has_terminal() {
            EditorInput::Terminal
        } else {
            EditorInput::Closed
        })?;
        return execute_script_command(debugger, &Command::Reload(None));
    }
    debugger.execute_command(command, &mut |_| {})
}
