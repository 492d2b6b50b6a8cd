//! The result of a command, from which its lines and its JSON are built.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::editing::{ReloadResult, ReviewReport, TeachProgress, format_seal_result};
use super::execution::{ApprovalList, PriorWriteList, RewindReport, StopReport, WriteTable};
use super::forks::ForkList;
use super::help::{build_help_json, list_commands_by_task, list_essential_commands};
use super::inspection::{
    DiffReport, ForkReport, ListedBreakpoint, LocationReport, PathReport, PredicateReport, format_coverage,
    format_watch_count, list_breakpoint_items,
};
use super::list::{ListItem, format_list_items};
use crate::analysis::Explanation;
use crate::base::text::format_count;
use crate::base::{Line, Name, TextRole};
use crate::debugger::breakpoint::Breakpoint;
use crate::debugger::command_table::CommandSpec;
use crate::program::SealResult;
use crate::verification::Coverage;

pub enum CommandResult {
    /// The cursor has moved, or stayed, with nothing else to report.
    Moved,
    /// An acknowledgement that has no data.
    Message(Line),
    Stopped(StopReport),
    Rewound(RewindReport),
    Forks(ForkList),
    Writes(WriteTable),
    Approvals(ApprovalList),
    Evaluated(PredicateReport),
    Watches(PredicateReport),
    Report(Box<ForkReport>),
    Location(LocationReport),
    Path(PathReport),
    Compared(DiffReport),
    Reloaded(ReloadResult),
    Reviewed(ReviewReport),
    Taught(TeachProgress),
    /// `walk` stopped before it reached `goal`.
    WalkStopped {
        stop: StopReport,
        goal: Name,
    },
    BackendChanged {
        backend_name: &'static str,
        is_app_restarted: bool,
        prior_writes: PriorWriteList,
    },
    RowsSkipped {
        row_count: usize,
    },
    BreakpointSet(u32, Breakpoint),
    Breakpoints(Vec<ListedBreakpoint>),
    WatchAdded(PredicateReport),
    Explained(Box<Explanation>),
    Coverage(Box<Coverage>),
    /// A review that continued in the background has finished.
    ReviewFinished(ReviewReport),
    Sealed {
        sealed: SealResult,
        directory: PathBuf,
    },
    PatchProposed {
        summary: String,
        failed_checks: Vec<String>,
        diff_lines: Vec<Line>,
    },
    Help,
}

impl CommandResult {
    pub fn from_message(role: TextRole, message: impl std::fmt::Display) -> Self {
        Self::Message(Line::new(role, message))
    }

    /// Returns the title of a result that is shown as a page, and `None` for a status message.
    pub fn get_page_title(&self) -> Option<&'static str> {
        match self {
            Self::Rewound(report) if !report.prior_writes.0.is_empty() => Some("Rewound"),
            Self::Forks(_) => Some("Forks"),
            Self::Writes(_) => Some("Writes"),
            Self::Approvals(_) => Some("Approvals"),
            Self::Evaluated(_) => Some("Eval"),
            Self::Watches(_) => Some("Watches"),
            Self::Report(_) => Some("Report"),
            Self::Location(_) => Some("Where"),
            Self::Path(_) => Some("Path"),
            Self::Compared(DiffReport::Found { .. }) => Some("Diff"),
            Self::Reviewed(_) => Some("Review of the edit"),
            Self::BackendChanged { prior_writes, .. } if !prior_writes.0.is_empty() => Some("Backend"),
            Self::Breakpoints(_) => Some("Breakpoints"),
            Self::Explained(_) => Some("Why"),
            Self::Coverage(_) => Some("Coverage"),
            Self::Sealed { sealed, .. } if !sealed.format_warnings().is_empty() => Some("Sealed"),
            Self::PatchProposed { .. } => Some("Proposed patch"),
            Self::Help => Some("Help"),
            _ => None,
        }
    }

    /// Returns the items of a result that is a list, which a front end lets the user select and act on.
    pub fn list_items(&self) -> Option<Vec<ListItem>> {
        let get_key = |spec: &CommandSpec| spec.key.to_owned();
        Some(match self {
            Self::Forks(report) => report.list_items(),
            Self::Writes(report) => report.list_items(),
            Self::Approvals(report) => report.list_items(),
            Self::Watches(report) => report.list_items(),
            Self::Breakpoints(breakpoints) => list_breakpoint_items(breakpoints),
            Self::Help => [list_essential_commands(&get_key), list_commands_by_task(&get_key)].concat(),
            _ => return None,
        })
    }

    pub fn format_lines(&self) -> Vec<Line> {
        match self {
            Self::Moved => Vec::new(),
            Self::Message(line) => vec![line.clone()],
            Self::Stopped(report) => report.format_lines(),
            Self::Rewound(report) => report.format_lines(),
            Self::Forks(_)
            | Self::Writes(_)
            | Self::Approvals(_)
            | Self::Watches(_)
            | Self::Breakpoints(_)
            | Self::Help => format_list_items(self.list_items().unwrap_or_default()),
            Self::Evaluated(report) => report.format_lines(),
            Self::Report(report) => report.format_lines(),
            Self::Location(report) => report.format_lines(),
            Self::Path(report) => report.format_lines(),
            Self::Compared(report) => report.format_lines(),
            Self::Reloaded(report) => report.format_lines(),
            Self::Reviewed(report) => report.format_lines(),
            Self::Taught(report) => report.format_lines(),
            Self::WalkStopped { stop, goal } => {
                let advice =
                    format!(" The walk did not reach {goal}; after `backend --dry`, targets and checks are assumed.");
                stop.format_lines().into_iter().map(|line| line.with_span(TextRole::Text, &advice)).collect()
            }
            Self::BackendChanged { backend_name, is_app_restarted, prior_writes } => {
                let note = if *is_app_restarted { " The app starts on its first screen." } else { "" };
                let line = Line::new(TextRole::Accent, format!("New moments run on the {backend_name} backend.{note}"));
                [vec![line], prior_writes.format_lines()].concat()
            }
            Self::RowsSkipped { row_count } => {
                let rows = format_count(*row_count, "row");
                vec![Line::new(TextRole::Good, format!("Skipped {rows}; the records confirm every write in them."))]
            }
            Self::BreakpointSet(id, breakpoint) => {
                vec![Line::new(TextRole::Text, format!("Breakpoint {id} is set: {breakpoint}."))]
            }
            Self::WatchAdded(report) => vec![format_watch_count(report.clauses.len())],
            Self::Explained(explanation) => explanation.format_lines(),
            Self::Coverage(coverage) => format_coverage(coverage),
            Self::ReviewFinished(report) => vec![report.append_summary(Line::default())],
            Self::Sealed { sealed, directory } => format_seal_result(sealed, directory),
            Self::PatchProposed { diff_lines, .. } => diff_lines.clone(),
        }
    }

    pub fn build_json(&self) -> Value {
        match self {
            Self::Moved | Self::Message(_) => json!({}),
            Self::Stopped(report) => report.build_json(),
            Self::Rewound(report) => report.build_json(),
            Self::Forks(report) => report.build_json(),
            Self::Writes(report) => report.build_json(),
            Self::Approvals(report) => report.build_json(),
            Self::Evaluated(report) => report.build_json(),
            Self::Watches(report) => report.build_json(),
            Self::Report(report) => report.build_json(),
            Self::Location(report) => report.build_json(),
            Self::Path(report) => report.build_json(),
            Self::Compared(report) => report.build_json(),
            Self::Reloaded(report) => report.build_json(),
            Self::Reviewed(report) => report.build_json(),
            Self::Taught(report) => report.build_json(),
            Self::WalkStopped { stop, .. } => stop.build_json(),
            Self::BackendChanged { prior_writes, .. } => prior_writes.build_json(),
            Self::RowsSkipped { row_count } => json!({"rows": row_count}),
            Self::BreakpointSet(id, _) => json!({"breakpoint": id}),
            Self::Breakpoints(breakpoints) => {
                let entries =
                    breakpoints.iter().map(|ListedBreakpoint { id, breakpoint, is_active }| {
                    json!({"number": id, "on": breakpoint.to_string(), "active": is_active})
                });
                json!({"breakpoints": entries.collect::<Vec<_>>()})
            }
            Self::WatchAdded(report) => report.build_json(),
            Self::Explained(explanation) => json!(explanation),
            Self::Coverage(coverage) => coverage.to_json(),
            Self::ReviewFinished(report) => report.build_json(),
            Self::Sealed { sealed, .. } => json!(sealed),
            Self::PatchProposed { summary, failed_checks, .. } => json!({"patch": summary, "missing": failed_checks}),
            Self::Help => build_help_json(),
        }
    }
}
