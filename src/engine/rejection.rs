//! A row that the user has left out. Its last moment retains why it stopped, and continues with the next row.

use std::sync::Arc;

use super::{CheckId, Fact, HaltKind, Machine, Moment, Pause, Rejection, ResumePoint, Stop};
use crate::base::Name;

impl Rejection {
    pub fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        let mut texts = Vec::from_iter(&mut self.reason);
        if let Stop::Halt(failure) = &mut self.stop {
            texts.extend(failure.cause.list_texts_mut());
        }
        texts
    }
}

impl Moment {
    pub fn find_rejection(&self) -> Option<&Rejection> {
        self.facts
            .iter()
            .find_map(|fact| if let Fact::RowRejected(rejection) = fact { Some(&**rejection) } else { None })
    }

    /// True if it stopped within a row that has not ended, and that has not been rejected already.
    pub fn can_reject_row(&self) -> bool {
        let Some(row_index) = self.stack.find_outermost_row_index() else { return false };
        let has_row_ended = self.get_halt().is_some_and(|failure| {
            matches!(failure.get_halt_kind(), HaltKind::RowsRejected | HaltKind::RolledBack | HaltKind::StepBudget)
                || matches!(failure.check_id, Some(CheckId::Edge { depth, .. }) if depth as usize <= row_index)
        });
        !has_row_ended && self.find_rejection().is_none()
    }

    /// Builds the attempt from which this unfinished moment leaves its outermost row.
    pub fn build_rejected_moment(&self, reason: Option<Name>) -> Self {
        let stop = self.stop.clone().unwrap_or(Pause::Interrupted.into());
        let mut facts = self.facts.clone();
        facts.push(Fact::RowRejected(Box::new(Rejection { reason, stop, resume_point: self.resume_point })));
        let resume_point = ResumePoint::Edge { fact_count: facts.len() as u32 };
        Self { facts, resume_point, stop: Some(Pause::Retry.into()), ..self.clone() }
    }

    /// Returns the moment as it was before its row was rejected, or `None` if it was not.
    pub fn build_unrejected_moment(&self) -> Option<Self> {
        let Rejection { stop, resume_point, .. } = self.find_rejection()?.clone();
        let facts: Vec<_> =
            self.facts.iter().take_while(|fact| !matches!(fact, Fact::RowRejected(_))).cloned().collect();
        let screen_count = facts.iter().filter(|fact| matches!(fact, Fact::ScreenChanged { .. })).count();
        Some(Self {
            screens: self.screens.iter().take(screen_count).cloned().collect(),
            facts,
            stop: Some(stop),
            resume_point,
            machine_after: Machine {
                stack: self.stack.clone(),
                next_state: self.state.clone(),
                ..self.machine_after.clone()
            },
            ..self.clone()
        })
    }
}

impl Machine {
    /// Leaves the loops and calls within the outermost row, and counts that row as rejected.
    pub(super) fn reject_row(&mut self) {
        if let Some(index) = self.stack.find_outermost_row_index() {
            Arc::make_mut(&mut self.stack).frames.truncate(index + 1);
        }
        self.rejected_row_count += 1;
    }
}
