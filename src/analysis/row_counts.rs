//! The number of rows with each outcome in a live run.

use std::collections::HashSet;

use serde::Serialize;

use crate::base::Result;
use crate::base::text::format_count;
use crate::engine::{Fact, HaltKind, Moment, Pause, StepStatus, Stop, Truth};
use crate::ledger::WriteDisposition;
use crate::program::StateKind;
use crate::run::{MomentEntry, Run};

/// Counts the rows of the outermost loops. A program without a loop counts as one row.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct RowCounts {
    pub total: usize,
    pub written: usize,
    /// Rows whose writes had already been sent.
    pub skipped: usize,
    /// Rows that halted or failed without a confirmed or uncertain write.
    pub refused: usize,
    /// Rows that the user rejected, and that have no confirmed or uncertain write.
    #[serde(skip_serializing_if = "is_zero")]
    pub rejected: usize,
    pub not_reached: usize,
    /// Rows that halted or failed after a write, so their records may exist in whole or in part.
    pub uncertain: usize,
    /// Rows that completed without a write.
    pub no_write: usize,
}

/// The write activity accumulated over the moments of one row.
#[derive(Default)]
struct RowProgress {
    has_written: bool,
    has_possible_write: bool,
    has_skipped: bool,
    /// True if a write that the records do not refute belongs to a failed step.
    has_uncertain_write: bool,
    has_failed_write: bool,
    is_rejected: bool,
}

impl RowProgress {
    fn add_entry(&mut self, entry: &MomentEntry, run: &Run, is_declared_write: bool) {
        let moment = &entry.moment;
        self.is_rejected |= moment.find_rejection().is_some();
        let has_failed = moment.find_failure().is_some() && !has_reached_end(moment)
            || moment.get_pause().is_some()
            || self.is_rejected;
        let is_skipped = moment.facts.iter().any(|fact| matches!(fact, Fact::Deduplicated { .. }));
        let awaited_write_id =
            if let Some(Pause::PriorWrite(write_id)) = moment.get_pause() { Some(write_id) } else { None };
        let writes: Vec<_> = moment
            .iter_write_numbers()
            .chain(awaited_write_id)
            .filter_map(|write_id| run.get_write(write_id))
            .collect();
        let is_refuted = !writes.is_empty()
            && writes.iter().all(|write| {
                write.get_verdict() == Some(Truth::False) && write.disposition != WriteDisposition::MarkedDone
            })
            && writes.iter().all(|write| write.evidence.iter_written_records().next().is_none());
        if is_skipped || moment.status == Some(StepStatus::Omitted) {
            self.has_skipped = true;
        } else if has_failed && (entry.has_written || awaited_write_id.is_some()) {
            self.has_uncertain_write |= !is_refuted;
            self.has_failed_write = true;
        } else if has_failed {
            self.has_failed_write |= is_declared_write;
        } else if entry.has_written && !writes.is_empty() && writes.iter().all(|write| write.is_only_possible()) {
            self.has_possible_write = true;
        } else {
            self.has_written |= entry.has_written;
        }
    }
}

impl RowCounts {
    /// Returns `None` unless the fork's head ran on a live app.
    pub fn from_run(run: &Run) -> Result<Option<Self>> {
        let head = &run.get_head().moment;
        let setup = run.load_setup(run.get_head().setup_id)?;
        if !setup.options.backend.is_live() {
            return Ok(None);
        }
        let has_loop = setup.program.iter_loops().next().is_some();
        let mut counts = Self::default();
        let mut row = RowProgress::default();
        let mut entered_relations = HashSet::new();
        for moment_id in 1..=run.get_head_id() {
            let entry = run.load_entry(moment_id)?;
            let moment = &entry.moment;
            entered_relations
                .extend(moment.stack.frames.iter().filter_map(|frame| Some(frame.row.as_ref()?.relation.clone())));
            if has_loop && moment.stack.get_innermost_row().is_none() {
                continue;
            }
            let is_declared_write =
                run.load_setup(entry.setup_id)?.program.find_step(&moment.state).is_some_and(|step| step.is_write());
            row.add_entry(&entry, run, is_declared_write);
            let is_row_end =
                has_reached_end(moment) || has_loop && moment.ends_row() && moment.count_continuing_rows() == 0;
            if is_row_end {
                counts.add_row(&std::mem::take(&mut row), true);
            }
        }
        if !has_reached_end(head) {
            let current_row = head.machine_after.stack.frames.iter().find_map(|frame| frame.row.as_ref());
            if (current_row.is_some() || !has_loop) && (head.is_unfinished() || row.has_written) {
                counts.add_row(&row, false);
            } else {
                counts.not_reached += usize::from(current_row.is_some() || !has_loop);
            }
            let count_rows = |relation: &str| setup.get_worklist(relation).map_or(0, |rows| rows.len());
            counts.not_reached +=
                current_row.map_or(0, |row| count_rows(&row.relation).saturating_sub(row.index as usize + 1));
            entered_relations.extend(current_row.map(|row| row.relation.clone()));
            for state in setup.program.states[setup.program.main.states.clone()].values() {
                if let StateKind::Loop(spec) = &state.kind
                    && entered_relations.insert(spec.relation.clone())
                {
                    counts.not_reached += count_rows(&spec.relation);
                }
            }
        }
        counts.total = counts.written
            + counts.skipped
            + counts.refused
            + counts.rejected
            + counts.not_reached
            + counts.uncertain
            + counts.no_write;
        Ok(Some(counts))
    }

    fn add_row(&mut self, row: &RowProgress, has_ended: bool) {
        let has_stored = row.has_written || row.has_skipped;
        let counter = match has_ended && !row.has_failed_write && !row.is_rejected {
            false if row.has_uncertain_write || has_stored => &mut self.uncertain,
            false if row.is_rejected => &mut self.rejected,
            false => &mut self.refused,
            true if row.has_written => &mut self.written,
            true if row.has_skipped => &mut self.skipped,
            true if row.has_possible_write => &mut self.written,
            true => &mut self.no_write,
        };
        *counter += 1;
    }

    pub fn format_sentence(&self) -> String {
        let format_optional = |row_count: usize, label: &str| {
            if row_count > 0 { format!(", {row_count} {label}") } else { String::new() }
        };
        format!(
            "{}: {} written, {} skipped as already sent, {} refused, {} not reached{}{}{}.",
            format_count(self.total, "row"),
            self.written,
            self.skipped,
            self.refused,
            self.not_reached,
            format_optional(self.rejected, "rejected"),
            format_optional(self.uncertain, "uncertain"),
            format_optional(self.no_write, "without a write"),
        )
    }
}

fn has_reached_end(moment: &Moment) -> bool {
    moment.stop == Some(Stop::Success) || moment.get_outcome().1 == Some(HaltKind::RowsRejected)
}

fn is_zero(row_count: &usize) -> bool {
    *row_count == 0
}
