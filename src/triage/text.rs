//! The lines that describe groups and runs, for every front end.

use std::sync::Arc;

use super::detail::GroupDetail;
use super::discovery::SourceKind;
use super::facts::{RunCategory, TriagedRun};
use super::groups::{RunGroup, Triage};
use super::shared_traits::SharedTrait;
use super::timeline::{TimeRange, format_time};
use crate::base::text::{format_count, format_list, quote_text};
use crate::base::{Line, Span, TextRole};

const HISTOGRAM_WIDTH: usize = 12;
const MAX_TIMELINE_WIDTH: usize = 60;
const LABEL_WIDTH: usize = 8;
const UNREPORTED_RUN_LIMITS: [(&str, &str); 2] = [
    ("known", "The frames so far and, if the run is durable, its rows and each verified step."),
    ("unknown", "Whether its process is alive, whether its last input was sent, and what any other step did."),
];

/// Formats the number of runs, and how many of them are in each state.
pub fn format_totals(triage: &Triage) -> Line {
    use RunCategory::*;
    let totals: [(TextRole, &[RunCategory], &str); 5] = [
        (TextRole::Warning, &[UnknownWrite, DoubtfulSuccess, Waiting], "for a person"),
        (TextRole::Bad, &[Halted, InjectedFault], "halted"),
        (TextRole::Bad, &[Unreadable], "unreadable"),
        (TextRole::Accent, &[Running], "running"),
        (TextRole::Good, &[Succeeded], "succeeded"),
    ];
    let line = Line::new(TextRole::Strong, format_count(triage.count_runs(|_| true), "run"));
    totals.into_iter().fold(line, |line, (role, categories, label)| {
        match triage.count_runs(|category| categories.contains(&category)) {
            0 => line,
            run_count => line.with_span(TextRole::Muted, " · ").with_span(role, format!("{run_count} {label}")),
        }
    })
}

/// Returns the group's cause in a few words.
pub fn format_group_title(group: &RunGroup) -> String {
    let facts = &group.example.facts;
    match group.category {
        RunCategory::Succeeded => facts.program.to_string(),
        RunCategory::Running => "still being written, with no result yet".to_owned(),
        RunCategory::Unreadable if group.runs.len() > 1 => format!("{} directories", group.get_cause()),
        _ if facts.may_be_running && group.example.source.kind == SourceKind::OpenAdapt => {
            "no report, and no longer being written: killed or stalled".to_owned()
        }
        _ => facts.headline.clone(),
    }
}

/// Formats the group's program and step, and the step's intent.
fn format_location(group: &RunGroup) -> String {
    let facts = &group.example.facts;
    let step = facts.step.as_ref().filter(|_| group.category != RunCategory::Running);
    let names: Vec<_> = [Some(&facts.program), step]
        .into_iter()
        .flatten()
        .map(|name| &**name)
        .filter(|name| !name.is_empty())
        .collect();
    let intent = facts.intent.as_ref().filter(|intent| step.is_some_and(|step| step != *intent));
    names.join(" › ") + &intent.map(|intent| format!(" {intent}")).unwrap_or_default()
}

/// Returns the group's entry in a list: its count, title and histogram; and, if it has a cause, its step and when it
/// began.
pub fn format_group_lines(triage: &Triage, group: &RunGroup) -> Vec<Line> {
    let count_width = triage.groups.iter().map(|group| group.runs.len()).max().unwrap_or(0).to_string().len();
    let (role, symbol) = group.category.get_symbol();
    let title_role = if group.is_provisional() { TextRole::Muted } else { TextRole::Text };
    let mut title = Line::new(title_role, format_group_title(group))
        .with_prefix(TextRole::Strong, &format!("{:count_width$}  ", group.runs.len()))
        .with_prefix(role, &format!("{symbol} "));
    title.annotation = triage.time_range.build_histogram(&group.runs, HISTOGRAM_WIDTH, role);
    title.annotation.insert(0, Span::new(TextRole::Text, " "));
    let time_prefix = if group.runs.len() > 1 { "from " } else { "" };
    let location = Line::new(TextRole::Muted, format_location(group))
        .with_prefix(TextRole::Muted, &" ".repeat(count_width + 4))
        .with_annotation(TextRole::Muted, format!("{time_prefix}{}", format_time(group.get_time_range().start)));
    [title].into_iter().chain(group.has_cause().then_some(location)).collect()
}

/// Returns the group's histogram above that of its program's good runs, and their axis, in `width` columns.
fn format_timeline(range: TimeRange, group: &RunGroup, good_runs: &[Arc<TriagedRun>], width: usize) -> Vec<Line> {
    let width = width.saturating_sub(LABEL_WIDTH).min(MAX_TIMELINE_WIDTH);

    let build_line = |label: &str, runs: &[_], role| {
        Line { spans: range.build_histogram(runs, width, role), ..Line::default() }
            .with_prefix(TextRole::Muted, &format!("{label:LABEL_WIDTH$}"))
    };
    let [start, end] = [range.format_start(), format_time(range.end)];
    let axis = Line::new(
        TextRole::Muted,
        format!("{:LABEL_WIDTH$}{start}{end:>1$}", "", width.saturating_sub(start.chars().count())),
    );
    let lines = [
        Some(build_line("these", &group.runs, group.category.get_symbol().0)),
        (!good_runs.is_empty()).then(|| build_line("good", good_runs, TextRole::Good)),
        Some(axis),
    ];
    lines.into_iter().flatten().collect()
}

/// Describes `group` in lines for `width` columns: its cause, when it happened, what its runs share, and advice.
pub fn format_group_facts(
    time_range: TimeRange,
    group: &RunGroup,
    good_runs: &[Arc<TriagedRun>],
    shared_values: &[SharedTrait],
    detail: Option<&GroupDetail>,
    width: usize,
) -> Vec<Line> {
    let facts = &group.example.facts;
    let [first_time, last_time] = [group.get_time_range().start, group.get_time_range().end].map(format_time);
    let period = if first_time == last_time {
        format!(" at {first_time}")
    } else {
        format!(", first seen {first_time}, last {last_time}")
    };
    let count_line =
        Line::new(TextRole::Strong, format_count(group.runs.len(), "run")).with_span(TextRole::Text, period);
    let summary = match group.category {
        RunCategory::Succeeded | RunCategory::Running => group.category.get_description(),
        _ => &facts.summary,
    };
    let add_label = |label: &str, line: Line| line.with_prefix(TextRole::Muted, &format!("{label:LABEL_WIDTH$}"));
    let shared_traits = shared_values.iter().chain(detail.into_iter().flat_map(|detail| &detail.shared_lines));
    let shared_lines = shared_traits
        .enumerate()
        .map(|(index, shared)| add_label(if index == 0 { "shared" } else { "" }, shared.format_line()));
    let has_no_report = facts.may_be_running && group.example.source.kind == SourceKind::OpenAdapt;
    let limits = UNREPORTED_RUN_LIMITS
        .iter()
        .filter(|_| has_no_report)
        .map(|(label, text)| add_label(label, Line::new(TextRole::Text, text)));
    let advice =
        detail.into_iter().flat_map(|detail| detail.advice.first()).filter(|_| group.category != RunCategory::Running);
    let advice = advice.map(|advice| {
        Line::new(TextRole::Text, advice)
            .with_prefix(TextRole::Accent, "» ")
            .with_span(TextRole::Muted, if advice.contains('`') { " (in the open run)" } else { "" })
    });
    let blocks = [
        vec![Line::new(TextRole::Text, summary)],
        shared_lines.chain(limits).collect(),
        [count_line].into_iter().chain(format_timeline(time_range, group, good_runs, width)).collect(),
        advice.collect(),
    ];
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join(&Line::default())
}

/// Formats a run's time and path, and its row and values or, if it has no cause to be grouped by, its state.
pub fn format_run_row(triage: &Triage, group: &RunGroup, run: &TriagedRun) -> Line {
    let time_width = format_time(group.get_time_range().start).len();
    let facts = &run.facts;
    let (role, symbol) = run.category.get_symbol();
    let line = Line::new(TextRole::Muted, format!("{:>time_width$}  ", format_time(facts.time)))
        .with_span(TextRole::Text, format!("{}  ", triage.shorten_path(&run.source.path).display()))
        .with_span(TextRole::Muted, facts.row_label.as_ref().map(|label| format!("{label}  ")).unwrap_or_default())
        .with_prefix(role, &format!("{symbol} "));
    match (run.category, &facts.step) {
        (RunCategory::Running, Some(step)) => line.with_span(TextRole::Accent, format!("at {step}")),
        (RunCategory::Running | RunCategory::Unreadable, _) => line.with_span(TextRole::Muted, &facts.headline),
        _ => line.with_span(TextRole::Value, format_list(facts.values.iter().map(|(_, value)| quote_text(value)))),
    }
}
