//! The rows that the user has rejected on a fork.

use std::sync::Arc;

use serde::Serialize;

use super::MomentContext;
use crate::base::text::quote_text;
use crate::base::{Line, Name, Result, TextRole};
use crate::run::{MomentEntry, MomentFlags, Run};

#[derive(Debug, Serialize)]
pub struct RejectedRow {
    pub row_index: u32,
    pub moment: u32,
    /// The user's reason.
    pub reason: Option<Name>,
    /// The code and the summary of the halt or pause at which it was rejected.
    pub cause: Option<&'static str>,
    pub summary: String,
    /// True if the row had sent a write, so that its records may exist in whole or in part.
    pub has_written: bool,
}

impl RejectedRow {
    /// Lists the rows that were rejected up to and including `last_moment_id`.
    pub fn list_rows(run: &Run, last_moment_id: u32) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        if run.get_head().moment.machine_after.rejected_row_count == 0
            && run.get_head().moment.find_rejection().is_none()
        {
            return Ok(rows);
        }
        for moment_id in run.iter_flagged_moments(MomentFlags::HANDLED, ..=last_moment_id) {
            let context = MomentContext::from_run(run, moment_id)?;
            let moment = context.get_moment();
            let (Some(rejection), Some(frame_index)) =
                (moment.find_rejection(), moment.stack.find_outermost_row_index())
            else {
                continue;
            };
            let last_write = run
                .iter_flagged_moments(MomentFlags::WRITE, ..=moment_id)
                .next_back()
                .map(|id| run.load_entry(id))
                .transpose()?;
            let original = context.build_unrejected_context();
            rows.push(Self {
                row_index: moment.stack.frames[frame_index].row.as_ref().map_or(0, |row| row.index),
                moment: moment_id,
                reason: rejection.reason.clone(),
                cause: original.as_ref().and_then(MomentContext::find_cause_code),
                summary: original.as_ref().map(MomentContext::format_summary).unwrap_or_default(),
                has_written: last_write
                    .is_some_and(|entry| entry.moment.stack.shares_frames(&moment.stack, frame_index + 1)),
            });
        }
        Ok(rows)
    }

    pub fn format_line(&self) -> Line {
        let reason = self.reason.as_ref().map(|reason| format!("{}  ", quote_text(reason)));
        Line::new(TextRole::Strong, format!("row {}  ", self.row_index + 1))
            .with_span(TextRole::Muted, format!("#{}  ", self.moment))
            .with_span(
                TextRole::Warning,
                if self.has_written { "had sent a write, so check its records  " } else { "" },
            )
            .with_span(TextRole::Value, reason.unwrap_or_default())
            .with_span(TextRole::Text, &self.summary)
    }
}

impl MomentContext {
    /// Returns the context of this moment as it was before its row was rejected, or `None` if it was not.
    pub(super) fn build_unrejected_context(&self) -> Option<Self> {
        let entry = MomentEntry { moment: self.get_moment().build_unrejected_moment()?, ..(*self.entry).clone() };
        Some(self.clone().with_entry(Arc::new(entry), self.setup.clone()))
    }
}
