//! The results of the commands that inspect a moment, a fork or the program.

use serde::Serialize;
use serde_json::{Value, json};

use super::list::{ActionMode, ListItem};
use crate::analysis::{Clause, Difference, RunReport};
use crate::base::text::{format_count, quote_json};
use crate::base::{Line, Name, RunId, TextRole};
use crate::debugger::breakpoint::Breakpoint;
use crate::debugger::call_frame::{CallFrame, format_breadcrumbs};
use crate::debugger::cursor::Position;
use crate::verification::Coverage;

/// Predicates that were evaluated at the cursor.
pub struct PredicateReport {
    pub clauses: Vec<Clause>,
    pub caveat: Option<String>,
}

impl PredicateReport {
    pub fn format_lines(&self) -> Vec<Line> {
        let mut lines: Vec<_> = self.clauses.iter().flat_map(Clause::format_lines).collect();
        lines.extend(self.format_caveat());
        lines
    }

    fn format_caveat(&self) -> Option<Line> {
        self.caveat.as_ref().map(|caveat| Line::new(TextRole::Muted, format!("({caveat})")))
    }

    /// Lists the predicates as watches.
    pub fn list_items(&self) -> Vec<ListItem> {
        if self.clauses.is_empty() {
            return vec![ListItem::from_line(Line::new(TextRole::Muted, "There are no watches."))];
        }
        let build_item = |(clause, watch_number): (&Clause, usize)| {
            ListItem { lines: clause.format_lines(), ..ListItem::default() }.with_key_action(
                'd',
                "delete",
                format!("unwatch {watch_number}"),
                ActionMode::RunInPlace,
            )
        };
        self.clauses.iter().zip(1..).map(build_item).chain(self.format_caveat().map(ListItem::from_line)).collect()
    }

    pub fn build_json(&self) -> Value {
        json!({"truth": self.clauses.last().map(|clause| clause.truth), "verdicts": self.clauses})
    }
}

/// The result of the selected fork.
pub struct ForkReport {
    pub summary: String,
    pub report: RunReport,
}

impl ForkReport {
    pub fn format_lines(&self) -> Vec<Line> {
        let report = &self.report;
        let records = report.records.as_ref().map(|records| format_count(records.len(), "record"));
        let counts = [
            format_count(report.moments, "moment"),
            format_count(report.steps.count_items(), "step"),
            format_count(report.actions.count_items(), "input"),
            format_count(report.hazards.len(), "hazard"),
        ];
        let mut lines = vec![
            Line::new(TextRole::Strong, &self.summary),
            Line::new(TextRole::Text, counts.into_iter().chain(records).collect::<Vec<_>>().join(", ")),
        ];
        lines.extend(report.rows.as_ref().map(|rows| Line::new(TextRole::Text, rows.format_sentence())));
        lines.push(Line::new(TextRole::Muted, format!("fork {} of run {}", report.fork, report.run)));
        lines
    }

    pub fn build_json(&self) -> Value {
        json!(self.report)
    }
}

/// The position, the stack and the parameters at the cursor.
pub struct LocationReport {
    pub heading: Line,
    pub run_id: RunId,
    pub position: Position,
    pub frames: Vec<CallFrame>,
    pub params: Vec<(Name, Option<Name>)>,
}

impl LocationReport {
    pub fn format_lines(&self) -> Vec<Line> {
        let next = self.position.next.as_deref().unwrap_or("nothing");
        let footer = format!("fork {} of run {}; next: {next}", self.position.fork, self.run_id);
        vec![self.heading.clone(), format_breadcrumbs(&self.frames), Line::new(TextRole::Muted, footer)]
    }

    pub fn build_json(&self) -> Value {
        let stack =
            self.frames[1..].iter().rev().map(|frame| json!({"state": frame.state, "row_index": frame.row_index}));
        let params: Value = self.params.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
        json!({"run": self.run_id, "stack": stack.collect::<Vec<_>>(), "params": params})
    }
}

#[derive(Serialize)]
pub struct PathEntry {
    pub state: Name,
    pub needs: Vec<String>,
}

/// The shortest path to a state.
pub struct PathReport {
    /// The id of the moment that the path starts after. `None` is the start of the program.
    pub origin: Option<u32>,
    pub goal: Name,
    pub steps: Vec<PathEntry>,
    pub step_lines: Vec<Line>,
}

impl PathReport {
    fn format_origin(&self) -> String {
        self.origin.map_or("the start".to_owned(), |moment_id| format!("#{moment_id}"))
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let goal = &self.goal;
        let heading =
            format!("From {}, {} before {goal}.", self.format_origin(), format_count(self.steps.len(), "state"));
        let advice = Line::new(TextRole::Muted, format!("`walk {goal}` goes there, on a forced fork."));
        [&[Line::new(TextRole::Strong, heading), Line::default()], &self.step_lines[..], &[Line::default(), advice]]
            .concat()
    }

    pub fn build_json(&self) -> Value {
        json!({"from": self.format_origin(), "path": self.steps})
    }
}

/// The outcome of a search for the next difference from another run.
pub enum DiffReport {
    /// `moment_id` is the last moment of the selected fork up to the difference.
    Found { moment_id: u32, difference: Difference, comparison_lines: Vec<Line> },
    /// `is_repeated` is true if a previous search found a difference.
    NotFound { target_name: String, is_repeated: bool },
}

impl DiffReport {
    pub fn format_lines(&self) -> Vec<Line> {
        match self {
            Self::Found { difference, comparison_lines, .. } => {
                let heading = Line::new(TextRole::Warning, difference.format_sentence())
                    .with_annotation(TextRole::Muted, "`diff` again shows the next");
                [&[heading, Line::default()], &comparison_lines[..]].concat()
            }
            Self::NotFound { target_name, is_repeated } => {
                let qualifier = if *is_repeated { "further " } else { "" };
                vec![Line::new(TextRole::Good, format!("There is no {qualifier}difference from {target_name}."))]
            }
        }
    }

    pub fn build_json(&self) -> Value {
        match self {
            Self::Found { difference, .. } => json!({"difference": difference}),
            Self::NotFound { .. } => json!({"difference": null}),
        }
    }
}

pub struct ListedBreakpoint {
    pub id: u32,
    pub breakpoint: Breakpoint,
    /// False if it is on a state that the current program does not have.
    pub is_active: bool,
}

pub fn list_breakpoint_items(breakpoints: &[ListedBreakpoint]) -> Vec<ListItem> {
    if breakpoints.is_empty() {
        return vec![ListItem::from_line(Line::new(TextRole::Muted, "There are no breakpoints."))];
    }
    let build_item = |ListedBreakpoint { id, breakpoint, is_active }: &ListedBreakpoint| {
        let line = if *is_active {
            Line::new(TextRole::Text, breakpoint).with_prefix(TextRole::Bad, &format!("● {id}  "))
        } else {
            Line::new(TextRole::Muted, breakpoint)
                .with_prefix(TextRole::Muted, &format!("  {id}  "))
                .with_annotation(TextRole::Warning, "inactive: no such state")
        };
        let item = match breakpoint.get_state_marker().filter(|_| *is_active) {
            Some((state, _)) => ListItem::from_line(line).with_default_action(
                "select",
                format!("select {}", quote_json(&state)),
                ActionMode::Run,
            ),
            None => ListItem::from_line(line),
        };
        item.with_key_action('d', "delete", format!("delete #{id}"), ActionMode::RunInPlace)
    };
    breakpoints.iter().map(build_item).collect()
}

pub fn format_watch_count(watch_count: usize) -> Line {
    Line::new(TextRole::Text, format!("Watching {}.", format_count(watch_count, "predicate")))
}

pub fn format_coverage(coverage: &Coverage) -> Vec<Line> {
    let advice = "The graph shows this until `coverage off`. `path ID` finds a path to a state.";
    [coverage.format_lines(30), vec![Line::default(), Line::new(TextRole::Muted, advice)]].concat()
}
