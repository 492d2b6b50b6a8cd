//! The results of the commands that run states, fork the run, or concern its writes and approvals.

use serde_json::{Value, json};

use super::list::{ActionMode, ListItem};
use crate::analysis::WriteReport;
use crate::analysis::{format_approval_line, format_write_line};
use crate::base::text::format_count;
use crate::base::{ForkId, Line, Name, TextRole};
use crate::ledger::Write;
use crate::run::Approval;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopKind {
    /// Contains the id of the breakpoint.
    Breakpoint(u32),
    Hazard,
    Interrupted,
    End,
    Halt,
    /// The target is resolved, and no input has been sent.
    BeforeInput,
    /// The run waits for the user, for any other reason.
    Pause,
}

/// Why a stepping command stopped.
pub struct StopReport {
    pub kind: StopKind,
    pub message: String,
}

impl StopReport {
    fn get_label(&self) -> (TextRole, &'static str) {
        match self.kind {
            StopKind::Breakpoint(_) => (TextRole::Accent, "breakpoint"),
            StopKind::Hazard => (TextRole::Warning, "hazard"),
            StopKind::Interrupted => (TextRole::Warning, "interrupted"),
            StopKind::End => (TextRole::Good, "end"),
            StopKind::Halt => (TextRole::Bad, "halt"),
            StopKind::BeforeInput => (TextRole::Accent, "aimed"),
            StopKind::Pause => (TextRole::Unknown, "pause"),
        }
    }

    pub fn format_lines(&self) -> Vec<Line> {
        vec![Line::new(self.get_label().0, &self.message)]
    }

    pub fn build_json(&self) -> Value {
        json!({"stopped": self.get_label().1, "message": self.message})
    }
}

/// What a new fork does first. Each variant contains the id of the state.
pub enum ResumeAction {
    EvaluateChecks(Name),
    ChooseEdge(Name),
    RunState(Name),
    Nothing,
}

/// The fork that `rewind` has started.
pub struct RewindReport {
    pub fork: ForkId,
    pub moment_id: u32,
    pub next_action: ResumeAction,
    pub prior_writes: PriorWriteList,
}

impl RewindReport {
    pub fn format_lines(&self) -> Vec<Line> {
        let next_action = match &self.next_action {
            ResumeAction::EvaluateChecks(state) => {
                format!("the checks of {state} will be evaluated again, and its input not repeated")
            }
            ResumeAction::ChooseEdge(state) => {
                format!("{state} will choose its edge again, and its input not be repeated")
            }
            ResumeAction::RunState(state) => format!("{state} is next"),
            ResumeAction::Nothing => "the run has ended there".to_owned(),
        };
        let message = format!("Fork {} starts at #{}: {next_action}.", self.fork, self.moment_id);
        [vec![Line::new(TextRole::Accent, message)], self.prior_writes.format_lines()].concat()
    }

    pub fn build_json(&self) -> Value {
        self.prior_writes.build_json()
    }
}

/// The writes already sent that the selected fork has not reached, with their ids.
pub struct PriorWriteList(pub Vec<(u32, Write)>);

impl PriorWriteList {
    pub fn format_lines(&self) -> Vec<Line> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let write_count = format_count(self.0.len(), "write");
        let message = format!("Already sent after this moment: {write_count}. None is repeated without consent:");
        let mut lines = vec![Line::default(), Line::new(TextRole::Warning, message)];
        lines.extend(self.0.iter().map(|(write_id, write)| format_write_line(*write_id, write)));
        lines
    }

    pub fn build_json(&self) -> Value {
        let write_ids: Vec<_> = self.0.iter().map(|(write_id, _)| write_id).collect();
        if write_ids.is_empty() { json!({}) } else { json!({"writes_ahead": write_ids}) }
    }
}

pub struct WriteEntry {
    pub id: u32,
    pub write: Write,
    /// True if the selected fork has not reached the write.
    pub is_prior: bool,
}

pub struct WriteTable {
    /// The writes that any fork has sent.
    pub entries: Vec<WriteEntry>,
    /// The writes of an OpenAdapt run that has not been continued, which are in no ledger.
    pub reported: Option<WriteReport>,
}

impl WriteTable {
    pub fn list_items(&self) -> Vec<ListItem> {
        let build_reported_item = |(moment_id, line)| {
            ListItem::from_line(line).with_default_action("go to", format!("goto {moment_id}"), ActionMode::Run)
        };
        let build_item = |WriteEntry { id, write, is_prior }: &WriteEntry| {
            let note = if *is_prior { "not reached on this fork" } else { "" };
            ListItem::from_line(format_write_line(*id, write).with_annotation(TextRole::Accent, note))
                .with_default_action("go to", format!("goto {}@{}", write.moment, write.fork), ActionMode::Run)
        };
        let reported_items = self.reported.iter().flat_map(WriteReport::iter_write_lines).map(build_reported_item);
        let items: Vec<_> = reported_items.chain(self.entries.iter().map(build_item)).collect();
        if items.is_empty() {
            return vec![ListItem::from_line(Line::new(TextRole::Muted, "No write has been sent to a live app."))];
        }
        items
    }

    pub fn build_json(&self) -> Value {
        let entries = self.entries.iter().map(|WriteEntry { id, write, is_prior }| {
            json!({
                "write": id, "step": write.step, "row_index": write.row_index, "row_path": write.get_row_path(),
                "status": write.format_status(),
                "fork": write.fork, "moment": write.moment, "ahead": is_prior,
            })
        });
        let mut table = json!({"writes": entries.collect::<Vec<_>>()});
        if let Some(report) = &self.reported {
            table["reported"] = json!(report);
        }
        table
    }
}

/// The approvals, answers and refusals of a run.
pub struct ApprovalList {
    pub approvals: Vec<Approval>,
    pub is_redacted: bool,
}

impl ApprovalList {
    pub fn list_items(&self) -> Vec<ListItem> {
        let build_item = |approval: &Approval| {
            let command_line = format!("goto {}@{}", approval.moment, approval.fork);
            ListItem::from_line(format_approval_line(approval)).with_default_action(
                "go to",
                command_line,
                ActionMode::Run,
            )
        };
        if !self.approvals.is_empty() {
            return self.approvals.iter().map(build_item).collect();
        }
        let message = if self.is_redacted {
            "The export omits the approvals."
        } else {
            "Nobody has approved, answered or declined anything in this run."
        };
        vec![ListItem::from_line(Line::new(TextRole::Muted, message))]
    }

    pub fn build_json(&self) -> Value {
        json!({"approvals": self.approvals})
    }
}
