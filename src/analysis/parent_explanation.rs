//! The explanation of a directory of runs: what became of each child, and why the most urgent one stopped.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Explanation;
use super::write_report::{describe_doubts, qualify_success};
use crate::base::text::{format_list, quote_text};
use crate::base::{FileSource, Line, TextRole};
use crate::engine::{ReportedStop, RunOutcome, WriteTally};
use crate::openadapt::report::{RawReport, format_param_value};
use crate::openadapt::{ChildRun, ChildState, ParentKind, ParentRun, RunAssessment};

const MAX_LISTED_CHILDREN: usize = 20;

pub struct ParentExplanation {
    parent: ParentRun,
    /// The writes of all children.
    writes: WriteTally,
    /// The explanation of the child that `ParentRun::find_failed_child` returns, if that has left a run.
    failed_child: Option<Explanation>,
}

fn describe_state(state: ChildState) -> &'static str {
    match state {
        ChildState::AsExpected => "ended as expected",
        ChildState::Verified => "verified",
        ChildState::Completed => "completed",
        ChildState::NotStarted => "not started",
        ChildState::AwaitingCheck => "awaiting a check",
        ChildState::Unfinished => "unfinished",
        ChildState::Halted => "halted",
        ChildState::Failed => "failed",
        ChildState::Unexpected => "not as expected",
        ChildState::Uncertain => "uncertain, as its worker crashed",
        ChildState::ReconciliationRequired => "in need of reconciliation",
    }
}

fn format_child_name(child: &ChildRun) -> String {
    child.worker.as_ref().map_or(child.name.clone(), |worker| format!("{} ({worker})", child.name))
}

impl ParentExplanation {
    pub fn new(parent: ParentRun, failed_child: Option<Explanation>) -> Self {
        let mut writes = WriteTally::default();
        // A trial's writes go to a test copy, and an unreadable child is reported when it is opened.
        let children =
            parent.children.iter().filter(|child| parent.kind != ParentKind::Campaign && !child.is_auxiliary);
        for path in children.filter_map(|child| child.path.as_ref()) {
            if let Ok(report) = RawReport::load_from_source(&FileSource::from_directory(path), &mut Vec::new()) {
                writes.add_tally(&RunAssessment::from_report(&report).writes);
            }
        }
        Self { parent, writes, failed_child }
    }

    fn has_succeeded(&self) -> bool {
        self.parent.has_succeeded == Some(true)
    }

    fn format_summary(&self) -> String {
        let subject = match self.parent.kind {
            ParentKind::Pool => "The pool of workers",
            ParentKind::Composition => "The composition",
            ParentKind::Process => "The process",
            ParentKind::Variant => "The routed run",
            ParentKind::Campaign => "The qualification campaign",
        };
        let verb = match self.parent.has_succeeded {
            Some(true) if self.parent.kind == ParentKind::Campaign => {
                return "Every recorded trial of the qualification campaign ended as expected.".to_owned();
            }
            Some(true) => return format!("{subject} succeeded{}.", qualify_success(&self.writes)),
            Some(false) => "stopped",
            None => "is still running or was killed",
        };
        match (self.parent.find_failed_child(), &self.failed_child, &self.parent.reason) {
            (Some(child), Some(explanation), _) => {
                format!(
                    "{subject} {verb}; {} is {}: {}",
                    format_child_name(child),
                    describe_state(child.state),
                    explanation.summary
                )
            }
            (Some(child), ..) => {
                format!("{subject} {verb}; {} is {}.", format_child_name(child), describe_state(child.state))
            }
            (None, _, Some(reason)) => format!("{subject} {verb}: {}.", reason.trim_end_matches('.')),
            _ => format!(
                "{subject} {verb}{}.",
                describe_doubts(&self.writes).map(|doubts| format!(": {doubts}")).unwrap_or_default()
            ),
        }
    }

    /// Returns the keys of the failed child's explanation, with the parent's outcome and summary.
    pub fn build_json(&self) -> Value {
        let without_child = || {
            let cause = match self.parent.has_succeeded {
                Some(true) => self.writes.find_doubt_code(),
                Some(false) => Some("parent_stopped"),
                None => Some(ReportedStop::Unfinished.get_code()),
            };
            json!({"halt_kind": null, "halted_at": null, "cause": cause, "evidence": {}, "hazards": []})
        };
        let mut explanation = self.failed_child.as_ref().map_or_else(without_child, |child| json!(child));
        explanation["outcome"] = json!(match self.parent.has_succeeded {
            Some(true) => RunOutcome::Success,
            Some(false) => RunOutcome::Halt,
            None => RunOutcome::Unfinished,
        });
        explanation["summary"] = json!(self.format_summary());
        explanation["parent"] = json!(self.parent);
        explanation
    }

    fn format_child(&self, child: &ChildRun) -> Line {
        let (role, symbol) = match child.state {
            state if state.is_success() => (TextRole::Good, "  ✓ "),
            ChildState::NotStarted => (TextRole::Muted, "  · "),
            ChildState::AwaitingCheck | ChildState::Unfinished | ChildState::Uncertain => (TextRole::Unknown, "  ? "),
            _ => (TextRole::Bad, "  ✗ "),
        };
        let path = child.path.as_ref().and_then(|path| path.strip_prefix(&self.parent.directory).ok());
        let values = format_list(child.row.values().map(|value| quote_text(&format_param_value(value))));
        Line::new(role, symbol)
            .with_span(TextRole::Text, format!("{}: {}", format_child_name(child), describe_state(child.state)))
            .with_span(TextRole::Muted, path.map(|path| format!("  {}", path.display())).unwrap_or_default())
            .with_span(TextRole::Value, if values.is_empty() { values } else { format!("  {values}") })
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let children: Vec<_> =
            self.parent.children.iter().filter(|child| !child.is_auxiliary || !child.state.is_success()).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        children.iter().for_each(|child| *counts.entry(child.state).or_default() += 1);
        let counts =
            format_list(counts.iter().map(|(state, child_count)| format!("{child_count} {}", describe_state(*state))));
        let mut listed: Vec<_> = children.iter().enumerate().collect();
        listed.sort_by_key(|(index, child)| (std::cmp::Reverse(child.state), *index));
        listed.truncate(MAX_LISTED_CHILDREN);
        listed.sort_by_key(|(index, _)| *index);
        let mut lines = vec![Line::new(TextRole::Strong, self.format_summary())];
        if !children.is_empty() {
            lines.extend([Line::new(TextRole::Muted, counts), Line::default(), Line::new(TextRole::Accent, "Runs")]);
            lines.extend(listed.iter().map(|(_, child)| self.format_child(child)));
        }
        if children.len() > listed.len() {
            lines.push(Line::new(
                TextRole::Muted,
                format!("  and {} more, which --json lists", children.len() - listed.len()),
            ));
        }
        if let (Some(child), Some(explanation)) = (self.parent.find_failed_child(), &self.failed_child) {
            lines.extend([Line::default(), Line::new(TextRole::Accent, format!("About {}", child.name))]);
            lines.extend(explanation.format_lines().into_iter().map(|line| line.with_prefix(TextRole::Text, "  ")));
        } else if let Some(reason) =
            self.parent.reason.as_ref().filter(|_| !self.has_succeeded() && self.parent.find_failed_child().is_some())
        {
            lines.extend([Line::default(), Line::new(TextRole::Accent, "OpenAdapt's message")]);
            lines.push(Line::new(TextRole::Muted, format!("  {reason}")));
        }
        lines
    }
}
