//! Starts forks, and changes the position that the next moment starts from.

use std::sync::Arc;

use super::Recorder;
use crate::base::Result;
use crate::engine::{Assignment, Machine, Secrets};
use crate::run::{MomentEntry, NamedCheckpoint, Run, Setup};

/// Starts a fork whose head is the moment `moment_id`. If that is unfinished, the fork retries it: from the start
/// of its state if it sent no input or `force_restart` is true, and otherwise from its resume point.
pub fn rewind_to_moment(
    run: &mut Run,
    moment_id: u32,
    setup: &Arc<Setup>,
    secrets: Secrets,
    force_restart: bool,
) -> Result<()> {
    let entry = run.load_entry(moment_id)?;
    let position_override = run.get_position_override().filter(|_| moment_id == run.get_head_id() && moment_id > 0);
    let restarts_state = entry.moment.is_unfinished()
        && entry.moment.find_rejection().is_none()
        && (force_restart || !entry.moment.has_sent_input());
    if moment_id == 0 || moment_id == 1 && restarts_state {
        run.create_fork(0)?;
        Recorder::record_start(run, setup, secrets, entry.moment.machine_after.stack.clone())?;
    } else if restarts_state {
        run.create_fork(moment_id)?;
        run.set_position_override(entry.setup_id, entry.moment.machine_after.clone());
    } else if entry.moment.is_unfinished() {
        let changes = run
            .load_records()?
            .to_version(entry.records_version)
            .list_changes_since(run.load_entry(moment_id - 1)?.records_version);
        run.create_fork(moment_id)?;
        run.append_entry(MomentEntry { moment: entry.moment.build_retry_moment(), ..(*entry).clone() }, changes)?;
    } else {
        run.create_fork(moment_id + 1)?;
    }
    if let Some((setup_id, machine)) = position_override {
        run.set_position_override(setup_id, machine);
    }
    run.commit_changes()
}

/// Applies the values that were set before `checkpoint` was named to a fork that has just been rewound to it.
pub fn restore_position_override(run: &mut Run, checkpoint: &NamedCheckpoint) -> Result<()> {
    if let Some((setup_id, machine)) = checkpoint.position_override.clone() {
        run.set_position_override(setup_id, machine);
    }
    run.commit_changes()
}

/// Makes the next moment start from `machine` instead of the head's checkpoint.
pub fn set_position(run: &mut Run, setup: &Arc<Setup>, machine: Machine) -> Result<()> {
    let setup_id = run.add_setup(setup)?;
    run.set_position_override(setup_id, machine);
    run.commit_changes()
}

/// Changes a parameter from the head onwards. If a row or a call binds the parameter, the change lasts until that
/// row or call ends.
pub fn assign_parameter(run: &mut Run, setup: &Arc<Setup>, secrets: Secrets, assignment: Assignment) -> Result<()> {
    let mut machine = run.relocate_head_position(setup)?;
    let depth = setup.build_scope(&machine.stack).trace_value(&assignment.name).map_or(0, |(.., depth)| depth);
    Arc::make_mut(&mut machine.stack).assign_value(depth, assignment);
    if run.get_head_id() == 0 {
        Recorder::record_start(run, setup, secrets, machine.stack).and_then(|()| run.commit_changes())
    } else {
        set_position(run, setup, machine)
    }
}
