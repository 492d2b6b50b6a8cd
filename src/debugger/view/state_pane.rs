//! The text of the State pane.

use indexmap::IndexMap;

use super::blocks::{add_block, format_heading};
use super::value_history::{BoundValue, DatedValue, ValueHistory};
use crate::analysis::{MomentContext, describe_moment, format_write_line};
use crate::base::text::{format_count, format_list, quote_text, truncate_text};
use crate::base::{Line, Result, TextRole};
use crate::debugger::call_frame::{format_breadcrumbs, list_call_frames};
use crate::debugger::queries::{
    MAX_LISTED_ITEMS, VariableContent, VariableValue, get_scope_at_cursor, has_pending_assignment, list_variables,
};
use crate::debugger::session::Debugger;
use crate::engine::{FrameReadError, ScreenSource, Secrets};
use crate::run::MomentFlags;

const MAX_PRIOR_WRITES: usize = 4;

pub(super) fn build_state_pane(debugger: &Debugger, context: &MomentContext) -> Result<Vec<Line>> {
    let moment = context.get_moment();
    let mut lines = vec![format_breadcrumbs(&list_call_frames(context))];
    if moment.state.is_some() {
        let description = Line::new(TextRole::Text, describe_moment(moment, &context.setup));
        if !description.spans[0].text.is_empty() {
            lines.push(description);
        }
    }
    let overflow_line = debugger
        .executor
        .get_prior_writes()
        .len()
        .checked_sub(MAX_PRIOR_WRITES)
        .filter(|omitted_count| *omitted_count > 0)
        .map(|omitted_count| Line::new(TextRole::Muted, format!("and {omitted_count} more; `:writes` lists them")));
    add_block(
        &mut lines,
        Line::new(TextRole::Warning, "writes already sent"),
        debugger
            .executor
            .get_prior_writes()
            .iter()
            .filter_map(|write_id| Some(format_write_line(*write_id, debugger.run.get_write(*write_id)?)))
            .take(MAX_PRIOR_WRITES)
            .chain(overflow_line),
    );
    add_parameters(&mut lines, debugger, context)?;
    let screen = context.build_last_screen();
    let screen_text = screen.read_any_text();
    let origin = match &screen_text {
        Ok(lines) if lines.is_from_ocr => "read from its frame",
        Ok(_) if screen.source == ScreenSource::HaltReport => "from the report",
        Ok(_) => screen.url.as_ref().or(screen.name.as_ref()).map_or("", |name| name),
        Err(_) => "",
    };
    let title = format_heading("screen").with_annotation(TextRole::Muted, origin);
    let text = screen_text
        .iter()
        .flat_map(|text| context.list_display_lines(text))
        .take(MAX_LISTED_ITEMS)
        .map(|line| Line::new(TextRole::Text, truncate_text(&line)).with_tree_prefix("▏", "▏"));
    let frame_error = screen_text
        .as_ref()
        .err()
        .filter(|read_error| **read_error != FrameReadError::NotRecorded)
        .map(|read_error| Line::new(TextRole::Muted, read_error.get_message()));
    let targets = screen.targets.iter().filter(|targets| !targets.is_empty()).map(|targets| {
        Line::new(TextRole::Muted, format!("[{}]", targets[..targets.len().min(MAX_LISTED_ITEMS)].join("] [")))
            .with_tree_prefix("▏", "▏")
    });
    add_block(&mut lines, title, text.chain(frame_error).chain(targets));
    add_block(&mut lines, format_heading("so far"), format_run_totals(debugger)?);
    Ok(lines)
}

/// Parameters that have the same origin, and were set by the same moment.
#[derive(Default)]
struct ParameterGroup {
    /// The moment that set the previous value of the first parameter that has one.
    previous_label: Option<String>,
    lines: Vec<Line>,
}

fn format_setting_moment(moment_id: Option<u32>) -> String {
    moment_id.map_or("the start".to_owned(), |moment_id| format!("#{moment_id}"))
}

impl ParameterGroup {
    /// Appends the `previous` value to `line`, with the moment that set it unless the group's heading shows that.
    fn append_previous_value(&mut self, line: Line, (previous, moment_id): DatedValue) -> Line {
        let label = format_setting_moment(moment_id);
        let suffix = if *self.previous_label.get_or_insert(label.clone()) == label {
            String::new()
        } else {
            format!(" from {label}")
        };
        line.with_span(TextRole::Muted, format!(" was {}{suffix}", quote_text(&previous.value)))
    }
}

/// Appends the parameters, each with its previous value if it had another. An asterisk marks a value that differs
/// from the previous moment's.
fn add_parameters(lines: &mut Vec<Line>, debugger: &Debugger, context: &MomentContext) -> Result<()> {
    let scope = get_scope_at_cursor(debugger, context);
    let variables = list_variables(debugger, context, &scope)?;
    let scope_moment_id = context.moment_id + u32::from(has_pending_assignment(debugger));
    let width = variables.iter().map(|variable| variable.name.chars().count()).max().unwrap_or(0).min(16);
    let mut history = ValueHistory::new(&debugger.run);
    let mut groups = IndexMap::<String, ParameterGroup>::new();
    for VariableValue { name, content, is_changed } in variables.iter().take(MAX_LISTED_ITEMS) {
        let (title, line, previous) = match BoundValue::from_scope(&scope, name) {
            _ if *content == VariableContent::Secret => {
                ("secrets".to_owned(), Line::new(TextRole::Value, Secrets::MASK), None)
            }
            Some(value) => {
                let ((BoundValue { value, origin, .. }, moment_id), previous) =
                    history.trace_change(name, value, scope_moment_id)?;
                let title = moment_id
                    .map_or(format!("{origin} parameters"), |moment_id| format!("{origin} since #{moment_id}"));
                (title, Line::new(TextRole::Value, quote_text(&value)), previous)
            }
            None => ("unset parameters".to_owned(), Line::new(TextRole::Muted, "no value"), None),
        };
        let group = groups.entry(title).or_default();
        let line = previous.into_iter().fold(line, |line, previous| group.append_previous_value(line, previous));
        group.lines.push(
            line.with_prefix(TextRole::Warning, if *is_changed { "*" } else { " " })
                .with_prefix(TextRole::Text, &format!("{name:<width$} ")),
        );
    }
    for (title, group) in groups {
        let annotation = group.previous_label.map(|label| format!("was {label}")).unwrap_or_default();
        add_block(lines, format_heading(&title).with_annotation(TextRole::Muted, annotation), group.lines);
    }
    Ok(())
}

fn format_run_totals(debugger: &Debugger) -> Result<Vec<Line>> {
    let count_flagged = |flags| debugger.run.count_flagged_moments(flags, debugger.cursor.get_moment_id());
    let mut latest_writes = Vec::new();
    let mut has_rows = false;
    for moment_id in
        debugger.run.iter_flagged_moments(MomentFlags::WRITE, ..=debugger.cursor.get_moment_id()).rev().take(5)
    {
        let row_path = debugger.run.load_entry(moment_id)?.moment.stack.get_row_path();
        latest_writes.insert(0, if row_path.is_empty() { format!("#{moment_id}") } else { row_path.to_string() });
        has_rows |= !row_path.is_empty();
    }
    latest_writes.dedup();
    let write_count = count_flagged(MomentFlags::WRITE);
    let mut lines = Vec::new();
    if write_count > 0 {
        let ellipsis = if write_count > 5 { "… " } else { "" };
        let noun = match (has_rows, latest_writes.len()) {
            (false, _) => "",
            (true, 1) => "row ",
            (true, _) => "rows ",
        };
        let line = Line::new(TextRole::Text, format!("{noun}{ellipsis}{}", latest_writes.join(", ")));
        lines.push(line.with_prefix(TextRole::Warning, &format!("{}  ", format_count(write_count, "write"))));
    }
    let totals = [(MomentFlags::HANDLED, "handled failure"), (MomentFlags::HAZARD, "hazardous moment")]
        .map(|(flags, noun)| (count_flagged(flags), noun));
    lines.extend(
        totals
            .into_iter()
            .filter(|(moment_count, _)| *moment_count > 0)
            .map(|(moment_count, noun)| Line::new(TextRole::Warning, format_count(moment_count, noun))),
    );
    let checkpoint_list = format_list(
        debugger
            .run
            .get_checkpoints()
            .iter()
            .filter(|checkpoint| {
                checkpoint.moment <= debugger.cursor.get_moment_id() && debugger.run.contains_checkpoint(checkpoint)
            })
            .map(|checkpoint| format!("{} #{}", checkpoint.name, checkpoint.moment)),
    );
    if !checkpoint_list.is_empty() {
        lines.push(Line::new(TextRole::Text, checkpoint_list).with_prefix(TextRole::Accent, "⚑ "));
    }
    Ok(lines)
}
