//! Rejects the row at the head of a fork.

use std::sync::Arc;

use crate::backends::sim::SimBackend;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{Moment, Stack};
use crate::run::{MomentEntry, MomentFlags, Run};

/// Replaces an unfinished head with an attempt that leaves its outermost row, or else appends such an attempt at the
/// next state. A halted head is replaced on a new fork. The next step completes the attempt.
pub fn reject_row(run: &mut Run, reason: Option<Name>) -> Result<()> {
    let head = run.get_head().clone();
    let head_id = run.get_head_id();
    let (setup_id, machine) = run.get_position();
    let machine = machine.clone();
    let row_depth = check_row_is_open(&head.moment, &machine.stack)?;
    let backend_checkpoint = build_checkpoint(run, &*load_row_start(run, &machine.stack, row_depth)?)?;
    let mut entry = MomentEntry { setup_id, backend_checkpoint, ..(*head).clone() };
    let mut changes = Vec::new();
    if head.moment.is_unfinished() {
        changes = run.load_records()?.list_changes_since(run.load_entry(head_id - 1)?.records_version);
        if head.moment.get_halt().is_some() || run.get_fork().imported {
            run.create_fork(head_id)?;
        } else {
            run.truncate_fork(head_id)?;
        }
    } else {
        entry.has_written = false;
        entry.moment = Moment { state: machine.next_state.clone(), stack: machine.stack.clone(), ..Moment::default() };
    }
    entry.moment = Moment { machine_after: machine, ..entry.moment.build_rejected_moment(reason) };
    run.append_entry(entry, changes)?;
    run.commit_changes()
}

/// Returns the number of frames of `stack` up to and including its outermost row, if that row has not ended.
fn check_row_is_open(head: &Moment, stack: &Stack) -> Result<usize> {
    let row_index = stack.find_outermost_row_index().ok_or_else(|| {
        Error::new(ErrorKind::InvalidState, "the run is not in a row of a loop")
            .with_hint("only a worklist's row can be rejected")
    })?;
    if head.is_unfinished() && !head.can_reject_row() {
        return Err(Error::new(ErrorKind::InvalidState, "the run has not stopped because of this row")
            .with_hint("`why` explains the stop"));
    }
    Ok(row_index + 1)
}

/// Returns the last moment before the row that the first `row_depth` frames of `stack` are in.
fn load_row_start(run: &Run, stack: &Stack, row_depth: usize) -> Result<Arc<MomentEntry>> {
    for moment_id in run.iter_flagged_moments(MomentFlags::BEFORE_ROW, ..).rev() {
        let entry = run.load_entry(moment_id)?;
        if !entry.moment.stack.shares_frames(stack, row_depth) {
            return Ok(entry);
        }
    }
    run.load_entry(0)
}

/// Returns the backend's checkpoint for the next row. On a live app that of `row_start` makes the app out of sync, if
/// anything has been sent since.
fn build_checkpoint(run: &Run, row_start: &MomentEntry) -> Result<Vec<u8>> {
    let head = run.get_head();
    let setup = run.load_setup(head.setup_id)?;
    let is_same_backend =
        run.load_setup(row_start.setup_id)?.options.backend.get_name() == setup.options.backend.get_name();
    match (is_same_backend, &setup.script) {
        (true, Some(_)) => SimBackend::restore_screen(&head.backend_checkpoint, &row_start.backend_checkpoint),
        (true, None) => Ok(row_start.backend_checkpoint.clone()),
        (false, _) if setup.options.backend.is_live() => Ok(Vec::new()),
        (false, _) => Ok(head.backend_checkpoint.clone()),
    }
}
