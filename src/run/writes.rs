//! Queries about the writes of a run.

use std::collections::HashSet;

use super::write_list::find_numbered_write;
use super::{BackendOptions, MomentFlags, Run, Setup};
use crate::base::{Name, Result};
use crate::engine::{CheckId, Moment, Truth};
use crate::ledger::{RepeatableSteps, Write, WriteId};

/// Returns the combined verdict on all `effect_count` effects of `moment`, or `None` if it is undetermined.
pub fn combine_effect_verdicts(moment: &Moment, effect_count: usize) -> Option<Truth> {
    let check_ids = moment.iter_check_results().map(|judgement| judgement.check_id);
    let effects: HashSet<_> = check_ids.filter(|check_id| matches!(check_id, CheckId::Effect(_))).collect();
    let mut truths =
        effects.iter().filter_map(|check_id| moment.find_check_result(*check_id)).map(|judgement| judgement.truth);
    let is_complete = effect_count > 0 && effects.len() >= effect_count;
    truths.find(|truth| *truth != Truth::True).or(is_complete.then_some(Truth::True))
}

impl Run {
    pub fn get_write(&self, write_number: u32) -> Option<&Write> {
        find_numbered_write(self.get_writes(), write_number)
    }

    /// Returns each write with its number.
    pub fn iter_writes(&self) -> impl Iterator<Item = (u32, &Write)> {
        (1..).zip(self.get_writes())
    }

    pub fn load_repeatable_steps(&self, setup: &Setup) -> RepeatableSteps {
        RepeatableSteps::load_marks(&self.get_data_directory().resolve_path(""), &setup.program.source.path)
    }

    /// Returns the ids of the states that were observed to write, whether or not they are declared as writes.
    pub fn find_writing_states(&self) -> HashSet<Name> {
        let (state_ids_by_index, moment_states) = self.get_state_indices();
        let state_indices: HashSet<_> = self
            .iter_flagged_moments(MomentFlags::WRITE, ..)
            .map(|moment_id| moment_states[moment_id as usize])
            .collect();
        let state_ids = state_indices.into_iter().map(|index| state_ids_by_index[index as usize].clone());
        state_ids.chain(self.get_writes().iter().map(|write| write.step.clone())).collect()
    }

    /// True if there is evidence that the input of the moment `moment_id` sent no request and changed no record.
    pub fn is_free_of_side_effects(&self, moment_id: u32) -> Result<bool> {
        let entry = self.load_entry(moment_id)?;
        let previous_entry = self.load_entry(moment_id.saturating_sub(1))?;
        let has_no_side_effects = |write: &Write| {
            write.result.as_ref().is_some_and(|result| result.requests.is_empty() && !result.is_unobserved)
                && !write.evidence.has_changes()
        };
        let has_record_evidence = self.load_setup(entry.setup_id)?.has_records() && !entry.moment.has_used_api();
        Ok(has_record_evidence
            && entry.records_version == previous_entry.records_version
            && entry
                .moment
                .iter_write_numbers()
                .all(|write_number| self.get_write(write_number).is_some_and(has_no_side_effects)))
    }

    /// Returns the writes that the moments of this fork sent or skipped.
    pub(crate) fn find_reached_writes(&self) -> Result<HashSet<WriteId>> {
        let mut reached = HashSet::new();
        let mut imported: Vec<_> = self.get_writes().iter().filter(|write| write.is_imported).rev().collect();
        for moment_id in self.iter_flagged_moments(MomentFlags::WRITE, ..).take_while(|_| !self.get_writes().is_empty())
        {
            let entry = self.load_entry(moment_id)?;
            let moment = &entry.moment;
            let setup = self.load_setup(entry.setup_id)?;
            if !moment.is_action_final() {
                continue;
            }
            reached.extend(
                moment
                    .iter_write_numbers()
                    .filter_map(|write_number| self.get_write(write_number))
                    .map(|write_number| write_number.id.clone()),
            );
            // A moment on the recorded backend has no reference to the write that OpenAdapt sent.
            if let Some(step) =
                setup.program.find_step(&moment.state).filter(|_| setup.options.backend == BackendOptions::Recorded)
            {
                let rows = crate::ledger::hash_rows(&setup.build_scope(&moment.stack));
                let is_same = |write: &&Write| {
                    write.identity.get_rows() == rows
                        && (write.step == step.id || write.fingerprint == step.compute_fingerprint())
                };
                reached.extend(imported.iter().rposition(is_same).map(|index| imported.remove(index).id.clone()));
            }
        }
        // A write that repeats a reached one represents the same step.
        for write in self.get_writes() {
            if write.replaces.as_ref().is_some_and(|replaced| reached.contains(replaced)) {
                reached.insert(write.id.clone());
            }
        }
        Ok(reached)
    }

    /// Returns the numbers of the writes that are in effect in the app, and that this fork has not reached.
    pub fn list_prior_writes(&self, setup: &Setup) -> Result<Vec<u32>> {
        if self.get_writes().is_empty() {
            return Ok(Vec::new());
        }
        let reached = self.find_reached_writes()?;
        let repeatable = self.load_repeatable_steps(setup);
        let is_prior =
            |write: &Write| write.is_in_effect() && !reached.contains(&write.id) && !repeatable.covers_write(write);
        Ok(self.iter_writes().filter(|(_, write)| is_prior(write)).map(|(write_number, _)| write_number).collect())
    }
}

/// Returns the id that each copy of `lineage` gives to the write of `step_id` at `moment_id`.
pub fn derive_imported_id(lineage: &str, moment_id: u32, step_id: &str) -> WriteId {
    WriteId::from_content(lineage, &(moment_id, step_id))
}
