//! Collects what distinguishes the forks of a run: where each starts, what was changed on it, and how it ended.

use super::results::forks::{CheckpointEntry, ForkEntry, ForkList};
use crate::base::text::format_list;
use crate::base::{ForkId, Result, SetupId};
use crate::run::{Run, Setup};
use crate::verification::Pairing;

/// A description of an edit names at most this many states.
const MAX_EDITED_STATES: usize = 3;

pub(super) fn build_fork_list(run: &Run) -> Result<ForkList> {
    let mut list = ForkList { forks: Vec::new(), current_fork: run.get_fork_id(), checkpoints: Vec::new() };
    let mut initial_setup_id = SetupId::FIRST;
    for (id, fork) in run.iter_forks() {
        let other_fork = (id != run.get_fork_id()).then(|| run.open_fork_view(id)).transpose()?;
        let view = other_fork.as_ref().unwrap_or(run);
        if id == ForkId::FIRST {
            initial_setup_id = view.load_entry(0)?.setup_id;
        }
        let start_id = fork.first.checked_sub(1);
        let start_setup_id = match start_id {
            Some(start_id) => view.load_entry(start_id)?.setup_id,
            None => initial_setup_id,
        };
        let owner = fork.parent.map(|_| start_id.map_or(ForkId::FIRST, |start_id| run.find_owner(id, start_id)));
        // A rewind to an unfinished moment, or to moment 0, records that moment again.
        let is_start = |CheckpointEntry { checkpoint, entry, .. }: &&CheckpointEntry| match start_id {
            Some(start_id) => {
                checkpoint.moment == start_id + u32::from(entry.moment.is_unfinished())
                    && Some(run.find_owner(checkpoint.fork, start_id)) == owner
            }
            None => checkpoint.moment == 0,
        };
        let setup_changes =
            describe_setup_changes(&*run.load_setup(start_setup_id)?, &*run.load_setup(view.get_head().setup_id)?);
        list.forks.push(ForkEntry {
            id,
            fork: fork.clone(),
            owner,
            checkpoint_name: list.checkpoints.iter().rfind(is_start).map(|entry| entry.checkpoint.name.clone()),
            changes: fork.changes.iter().map(ToString::to_string).chain(setup_changes).collect(),
            last_moment_id: view.get_head_id(),
            head: view.get_head().clone(),
            write_count: run.count_sent_writes(id),
            can_delete: run.check_fork_deletable(id).is_ok(),
        });
        for checkpoint in run.get_checkpoints() {
            if run.find_owner(checkpoint.fork, checkpoint.moment) == id {
                let entry = view.load_entry(checkpoint.moment.min(view.get_head_id()))?;
                list.checkpoints.push(CheckpointEntry { checkpoint: checkpoint.clone(), owner: id, entry });
            }
        }
    }
    Ok(list)
}

fn describe_setup_changes(old: &Setup, new: &Setup) -> Vec<String> {
    if std::ptr::eq(old, new) {
        return Vec::new();
    }
    let is_program_edited = !old.is_program_inferred() && old.program.source.text != new.program.source.text;
    let scripts = old.script.as_ref().zip(new.script.as_ref());
    let backend_name = new.options.backend.get_name();
    let changes = [
        is_program_edited.then(|| describe_program_edit(&Pairing::from_programs(&old.program, &new.program))),
        (old.inputs.worklists != new.inputs.worklists).then(|| "edit of the worklist".to_owned()),
        (old.inputs.params != new.inputs.params).then(|| "edit of the parameters".to_owned()),
        scripts.filter(|(old, new)| old.source.text != new.source.text).map(|_| "edit of the app".to_owned()),
        (old.options.backend.get_name() != backend_name).then(|| format!("backend {backend_name}")),
        (old.options.allowed != new.options.allowed).then(|| "allow hazards".to_owned()),
    ];
    changes.into_iter().flatten().collect()
}

fn describe_program_edit(pairing: &Pairing) -> String {
    let changed_states = pairing.old.states.values().filter(|state| !pairing.is_unchanged(state));
    let added_states = pairing.new.states.values().filter(|state| pairing.find_old_state(&state.id).is_none());
    let ids: Vec<_> = changed_states.chain(added_states).map(|state| &state.id).collect();
    match ids.len() {
        0 => "edit of the program".to_owned(),
        1..=MAX_EDITED_STATES => format!("edit of {}", format_list(ids)),
        state_count => format!("edit of {state_count} states"),
    }
}
