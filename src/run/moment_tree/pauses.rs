//! A run that waits for a person, and the record of its approvals, answers and declines.

use super::{Approval, Run};
use crate::base::Result;
use crate::base::text::quote_text;
use crate::engine::{Moment, Pause, Stop};
use crate::program::StateKind;
use crate::run::Setup;

/// Returns the prompt for a person when a run has stopped at `moment`, if it waits for one.
fn format_prompt(moment: &Moment, setup: &Setup) -> Option<String> {
    let state_id = moment.state.as_deref().unwrap_or("the start");
    let location = format!("{state_id}{}", moment.stack.get_row_path().format_label(" in ", ""));
    Some(match (moment.stop.as_ref()?, setup.program.get_state(state_id).map(|state| &state.kind)) {
        (_, Some(StateKind::Decision(decision))) if moment.is_awaiting_answer() => {
            format!(
                "{} ({location}: {})",
                decision.question,
                decision.options.iter().map(|option| &*option.id).collect::<Vec<_>>().join(" or ")
            )
        }
        (Stop::Pause(Pause::TargetProposed), _) => {
            format!(
                "May {location} act on {}, which a model picked?",
                quote_text(&moment.find_model_call()?.get_chosen_control()?.label)
            )
        }
        (Stop::Pause(Pause::Unapproved), _) => format!("May {location} send its write?"),
        (Stop::Pause(Pause::Hazard), _) => format!("May {location} send its input in spite of a hazard?"),
        (Stop::Pause(Pause::PriorWrite(write_number)), _) => {
            format!("Was write {write_number} stored? {location} waits for consent in the interface.")
        }
        (Stop::Halt(_), Some(StateKind::Terminal { .. })) => return None,
        _ => format!("May {location} be tried again, after its halt ({})?", moment.get_outcome().1?.get_name()),
    })
}

impl Run {
    /// Returns the prompt for the head, unless a person has declined it or the fork is forced.
    pub fn format_pending_prompt(&self) -> Result<Option<String>> {
        Ok(format_prompt(&self.head.moment, &*self.load_setup(self.head.setup_id)?)
            .filter(|_| self.find_decline().is_none() && !self.get_fork().forced))
    }

    /// Returns the time of the latest stop, in seconds since 1970.
    pub fn get_stop_time(&self) -> i64 {
        self.metadata.stopped_at
    }

    /// True if a non-interactive run stopped at the current head to wait for a person.
    pub fn is_left_waiting(&self) -> bool {
        self.metadata.left_waiting == Some((self.metadata.fork, self.get_head_id()))
    }

    pub fn mark_left_waiting(&mut self) -> Result<()> {
        self.metadata.left_waiting = Some((self.metadata.fork, self.get_head_id()));
        self.is_metadata_dirty = true;
        self.commit_changes()
    }

    pub fn get_approvals(&self) -> &[Approval] {
        &self.metadata.approvals
    }

    /// Returns the latest approval record for the head, if it is a decline.
    pub fn find_decline(&self) -> Option<&Approval> {
        let latest_approval = self
            .metadata
            .approvals
            .iter()
            .rfind(|approval| (approval.fork, approval.moment) == (self.metadata.fork, self.get_head_id()));
        latest_approval.filter(|approval| approval.is_decline())
    }

    /// Persists `approval`, so that it is on disk before any action relies on it. `is_listed` is true for answers that
    /// are given in advance, under `setup`.
    pub fn record_approval(
        &mut self,
        mut approval: Approval,
        setup: &std::sync::Arc<Setup>,
        is_listed: bool,
    ) -> Result<()> {
        if is_listed {
            approval.listing_setup = Some(self.add_setup(setup)?);
        } else {
            let (setup_id, machine) = self.get_position();
            approval.state = machine.next_state.clone();
            approval.rows = Some(crate::ledger::hash_rows(&self.load_setup(setup_id)?.build_scope(&machine.stack)));
        }
        let at = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        self.metadata.approvals.push(Approval { at, ..approval });
        self.is_metadata_dirty = true;
        self.persist_to_disk().and_then(|()| self.commit_changes())
    }

    /// Returns the total over all forks.
    pub fn get_model_call_count(&self) -> u32 {
        self.metadata.model_calls
    }

    pub(crate) fn set_model_call_count(&mut self, call_count: u32) {
        self.metadata.model_calls = call_count;
        self.is_metadata_dirty = true;
    }
}
