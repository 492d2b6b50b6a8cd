//! The requests that only read: the stack, its variables, and the explanation of a halt.

use dapts::{Request, ScopesArguments, StackTraceArguments, VariablesArguments};
use serde_json::{Value, json};

use super::session::DapSession;
use super::transport::{join_lines, parse_arguments};
use super::variable_tree::{VariableNode, to_frame_index};
use crate::analysis::WriteReport;
use crate::analysis::{Explanation, format_write_line};
use crate::base::text::to_printable;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::{Command, CommandResult, Debugger, PendingFrame};

fn list_write_nodes(debugger: &mut Debugger) -> Result<Vec<VariableNode>> {
    let CommandResult::Writes(table) = debugger.execute_command(&Command::Writes, &mut |_| {})? else {
        return Ok(Vec::new());
    };
    let nodes = table.entries.iter().map(|entry| {
        let note = if entry.is_prior { " (not reached on this fork)" } else { "" };
        VariableNode::new(format!("write {}", entry.id), format!("{}{note}", format_write_line(entry.id, &entry.write)))
    });
    let reported_lines = table.reported.iter().flat_map(WriteReport::iter_write_lines);
    let reported_nodes =
        reported_lines.map(|(moment_id, line)| VariableNode::new(format!("write at #{moment_id}"), line.to_string()));
    Ok(reported_nodes.chain(nodes).collect())
}

impl DapSession {
    /// A program that is encrypted, or that is in no file, is given by a reference instead of a path.
    fn describe_source(&self, debugger: &Debugger) -> Value {
        let source = &debugger.get_setup().program.source;
        let is_readable = source.path.is_file() && !source.is_encrypted();
        let location = match is_readable {
            true if self.client.uses_uris => url::Url::from_file_path(&source.path).ok().map(String::from),
            true => source.path.to_str().map(str::to_owned),
            false => None,
        };
        match location {
            Some(location) => json!({"name": source.get_file_name(), "path": location}),
            None => json!({"name": source.get_plain_name(), "sourceReference": 1}),
        }
    }

    pub(super) fn build_stack_trace(&self, debugger: &Debugger, request: &Request) -> Result<Value> {
        let arguments: StackTraceArguments = parse_arguments(request)?;
        let (frames, source) = (debugger.get_stack_frames()?, self.describe_source(debugger));
        let build_frame = |(PendingFrame { state, row, line }, id): (&PendingFrame, u32)| {
            let row = row.map(|(index, count)| format!(", row {} of {count}", index + 1)).unwrap_or_default();
            json!({
                "id": id, "name": format!("{}{row}", to_printable(state.as_deref().unwrap_or("end"))), "source": source,
                "line": line - self.client.line_offset, "column": 1 - self.client.column_offset,
            })
        };
        let max_count = arguments.levels.filter(|count| *count > 0).map_or(usize::MAX, |count| count as usize);
        let requested = frames.iter().zip(1..).skip(arguments.start_frame.unwrap_or(0) as usize).take(max_count);
        Ok(json!({"stackFrames": requested.map(build_frame).collect::<Vec<_>>(), "totalFrames": frames.len()}))
    }

    pub(super) fn build_scopes(&mut self, debugger: &mut Debugger, request: &Request) -> Result<Value> {
        let frame_index = to_frame_index(parse_arguments::<ScopesArguments>(request)?.frame_id);
        let parameters = debugger.get_variables(frame_index)?.iter().map(VariableNode::from_parameter).collect();
        let mut scopes = vec![("Parameters", self.variables.add_scope(parameters, frame_index == 0))];
        if frame_index == 0 {
            let checks = debugger.list_state_checks()?.iter().flat_map(VariableNode::from_checks).collect();
            scopes.push(("Guards", self.variables.add_scope(checks, false)));
            scopes.push(("Writes", self.variables.add_scope(list_write_nodes(debugger)?, false)));
        }
        let scopes = scopes
            .iter()
            .map(|(name, reference)| json!({"name": name, "variablesReference": reference, "expensive": false}));
        Ok(json!({"scopes": scopes.collect::<Vec<_>>()}))
    }

    pub(super) fn list_variables(&mut self, request: &Request) -> Result<Value> {
        let reference = parse_arguments::<VariablesArguments>(request)?.variables_reference;
        let variables = self.variables.expand_reference(reference);
        let build_error =
            || Error::new(ErrorKind::NotFound, format!("variablesReference {reference} is not of this stop"));
        Ok(json!({"variables": variables.ok_or_else(build_error)?}))
    }

    pub(super) fn build_exception_info(debugger: &Debugger) -> Result<Value> {
        let moment_id = debugger.get_position()?.moment;
        let explanation = Explanation::from_run(debugger.get_run(), moment_id, Some(debugger.get_setup()))?;
        Ok(json!({
            "exceptionId": explanation.cause.unwrap_or("none"), "description": explanation.summary,
            "breakMode": "unhandled", "details": {"message": join_lines(&explanation.format_lines())},
        }))
    }
}
