//! The Records pane. Its text is long and rarely visible, so it is built only when the pane is drawn.

use std::sync::LazyLock;

use crate::analysis::{MomentContext, format_record};
use crate::base::text::format_count;
use crate::base::{Line, RecordsVersion, Result, TextRole};
use crate::debugger::queries::MAX_LISTED_ITEMS;
use crate::debugger::session::Debugger;
use crate::engine::{RecordRow, Records};

pub type LazyLines = LazyLock<Vec<Line>, Box<dyn FnOnce() -> Vec<Line> + Send>>;

pub(super) fn build_records_pane(debugger: &Debugger, context: &MomentContext) -> Result<LazyLines> {
    if !context.setup.has_records() {
        let lines = format_reported_effects(context);
        return Ok(LazyLock::new(Box::new(|| lines)));
    }
    let previous_version = debugger.run.load_entry(debugger.cursor.get_moment_id().saturating_sub(1))?.records_version;
    let records = context.records.clone();
    Ok(LazyLock::new(Box::new(move || format_record_columns(&records, previous_version))))
}

fn format_reported_effects(context: &MomentContext) -> Vec<Line> {
    let verdicts = context.build_sections(None).into_iter().filter(|section| section.is_about_effects());
    let note =
        format!("A {} run stores no records, only the effects' verdicts.", context.setup.options.backend.get_name());
    std::iter::once(Line::new(TextRole::Muted, note))
        .chain(verdicts.flat_map(|section| section.format_lines()))
        .collect()
}

/// Lists the records that have changed since `previous_version`, then the newest of the others.
fn format_record_columns(records: &Records, previous_version: RecordsVersion) -> Vec<Line> {
    let changed = records.list_differences(previous_version);
    let format_cell = |row: &Option<RecordRow>, role, marker| {
        row.as_ref()
            .map(|row| Line::new(role, format_record(&row.record)).with_prefix(role, marker))
            .unwrap_or_default()
    };
    let mut rows: Vec<_> = changed
        .iter()
        .take(MAX_LISTED_ITEMS)
        .map(|(old, new)| {
            let (old_marker, new_marker) = if old.is_some() && new.is_some() { ("~ ", "~ ") } else { ("- ", "+ ") };
            (format_cell(old, TextRole::Bad, old_marker), format_cell(new, TextRole::Good, new_marker))
        })
        .collect();
    let (latest_rows, is_truncated) = records.list_latest_rows(MAX_LISTED_ITEMS);
    rows.extend(
        latest_rows
            .into_iter()
            .rev()
            .filter(|row| row.since_version <= previous_version)
            .map(|row| format_cell(&Some(row), TextRole::Muted, "  "))
            .map(|line| (line.clone(), line)),
    );
    let summary = match (changed.len(), rows.len()) {
        (_, 0) => return vec![Line::new(TextRole::Text, "There are no records.")],
        (0, _) => "This moment changed no record.".to_owned(),
        (changed_count, _) => format!("This moment changed {}.", format_count(changed_count, "record")),
    };
    let truncation_note =
        if is_truncated { format!("The newest {MAX_LISTED_ITEMS} are shown.") } else { String::new() };
    let titles = (
        Line::new(TextRole::Accent, "before").with_annotation(TextRole::Muted, truncation_note),
        Line::new(TextRole::Accent, "after").with_annotation(TextRole::Text, summary),
    );
    let (before, after): (Vec<_>, Vec<_>) = std::iter::once(titles).chain(rows).unzip();
    Line::zip_columns(before, after)
}
