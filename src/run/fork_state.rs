//! The state that the moments of a fork accumulate, which a live run needs in order to continue it.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::Run;
use crate::base::{Name, Result};
use crate::engine::{Fact, Hazard, Heal, Moment, Scope};
use crate::ledger::InputTrace;

#[derive(Default)]
pub struct ForkState {
    pub heals: HashMap<Name, Heal>,
    pub reads: IndexMap<Name, bool>,
    /// The hazards since the last input.
    pub pending_hazards: Vec<Hazard>,
    /// The numbers of the current row's writes.
    pub row_writes: Vec<u32>,
    pub trace: InputTrace,
    /// True if a `web_form` binding replaced the step of the last finished moment.
    pub is_in_form_span: bool,
}

impl ForkState {
    pub fn from_run(run: &Run) -> Result<Self> {
        let mut fork_state = Self::default();
        for moment_id in 1..=run.get_head_id() {
            let entry = run.load_entry(moment_id)?;
            fork_state.apply_moment(
                &entry.moment,
                &run.load_setup(entry.setup_id)?.build_scope(&entry.moment.stack),
                entry.has_written,
            );
        }
        Ok(fork_state)
    }

    pub fn apply_moment(&mut self, moment: &Moment, scope: &Scope, is_write: bool) {
        self.trace.add_moment(moment, scope, is_write);
        if !moment.is_unfinished() {
            self.is_in_form_span = moment.find_form_step().is_some();
        }
        for fact in moment.facts.iter().filter(|_| !moment.is_unfinished()) {
            match fact {
                Fact::Healed(heal) => drop(self.heals.insert(heal.anchor_digest.clone(), (**heal).clone())),
                Fact::Read { field, needs_review, .. } => drop(self.reads.insert(field.clone(), !needs_review)),
                Fact::Hazard(hazard) => self.pending_hazards.push((**hazard).clone()),
                Fact::Sent { .. } | Fact::RowRejected(_) => self.pending_hazards.clear(),
                Fact::WriteSent(write_number) | Fact::Deduplicated { write_number, .. } => {
                    self.row_writes.push(*write_number)
                }
                _ => {}
            }
        }
        if moment.ends_row()
            || !moment.machine_after.stack.is_row_prefix_of(&moment.stack) && moment.stack.get_innermost_row().is_none()
        {
            self.row_writes.clear();
        }
    }
}
