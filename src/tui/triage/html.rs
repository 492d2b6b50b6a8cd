//! Renders a triage as one self-contained HTML page without scripts.

use crate::base::text::format_count;
use crate::base::{Line, TextRole};
use crate::triage::{
    GroupReport, RunCategory, Triage, format_group_facts, format_group_title, format_run_row, format_time,
    format_totals,
};
use crate::tui::html_report::{render_figure, render_lines, render_page, render_spans};

const MAX_LISTED_RUNS: usize = 200;
const TEXT_WIDTH: usize = 68;

/// Nothing that an encrypted run contains is rendered.
fn render_group(triage: &Triage, report: &GroupReport) -> String {
    let group = report.group;
    let (role, symbol) = group.category.get_symbol();
    let is_encrypted = group.runs.iter().any(|run| run.facts.is_encrypted);
    let title =
        if is_encrypted { format!("{}, in encrypted runs", group.get_cause()) } else { format_group_title(group) };
    let heading =
        Line::new(role, format!("{symbol} ")).with_span(TextRole::Strong, format_count(group.runs.len(), "run"));
    let heading = render_spans(&heading.with_span(TextRole::Text, format!(": {title}")));
    let runs = group.runs.iter().take(MAX_LISTED_RUNS).map(|run| match run.facts.is_encrypted {
        true => Line::new(TextRole::Text, triage.shorten_path(&run.source.path).display()),
        false => format_run_row(triage, group, run),
    });
    let omitted_count = group.runs.len().saturating_sub(MAX_LISTED_RUNS);
    let runs = render_lines(
        runs.chain((omitted_count > 0).then(|| Line::new(TextRole::Muted, format!("and {omitted_count} more")))),
    );
    let body = if group.has_cause() && !is_encrypted {
        let facts = render_lines(format_group_facts(
            triage.time_range,
            group,
            &report.good_runs,
            &report.shared_values,
            Some(&report.detail),
            TEXT_WIDTH,
        ));
        format!(
            "<div class=pair>{facts}{}</div>",
            report.detail.screenshot.as_ref().map(render_figure).unwrap_or_default()
        )
    } else {
        String::new()
    };
    let is_open = if group.category == RunCategory::Unreadable { " open" } else { "" };
    format!(
        "<section><h3>{heading}</h3>{body}<details{is_open}><summary>The runs</summary>{runs}</details></section>\n"
    )
}

/// `reports` has one element for each group of `triage`.
pub fn render_triage_page(triage: &Triage, reports: &[GroupReport]) -> String {
    let render_category = |reports: &[GroupReport]| {
        let groups: String = reports.iter().map(|report| render_group(triage, report)).collect();
        format!("<h2>{}</h2>\n{groups}", reports[0].group.category.get_title())
    };
    let subtitle = format!(
        " · {} to {} · as of {}",
        triage.time_range.format_start(),
        format_time(triage.time_range.end),
        jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M %Z"),
    );
    let groups: String = reports.chunk_by(|a, b| a.group.category == b.group.category).map(render_category).collect();
    let body = format!("<h1>{}</h1>\n{groups}", render_spans(&format_totals(triage)));
    render_page(&triage.format_title(), &subtitle, &body)
}
