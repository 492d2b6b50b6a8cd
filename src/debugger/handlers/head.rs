//! Prepares the head of a fork for execution: creating, restarting and switching forks.

use crate::base::{Error, ErrorKind, ForkId, Result};
use crate::debugger::session::Debugger;
use crate::engine::{StepOverrides, Stop};
use crate::execution;
use crate::execution::{Recorder, find_void_answer};

pub(super) fn create_fork_at(debugger: &mut Debugger, moment_id: u32) -> Result<()> {
    debugger.run.check_not_redacted()?;
    if debugger.setup.is_program_inferred() {
        return Err(Error::new(
            ErrorKind::NotFound,
            "this run's bundle was not found, so there is no program to continue with",
        )
        .with_hint("name it with --bundle or, in the debugger, with `reload DIR`"));
    }
    if moment_id > 0 {
        debugger.run.relocate_checkpoint(moment_id, &debugger.setup)?;
    }
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    let must_restart = debugger.executor.must_restart_state(&*debugger.run.load_entry(moment_id)?, &debugger.setup);
    let rewind_result =
        execution::rewind_to_moment(&mut debugger.run, moment_id, &debugger.setup, secrets, must_restart);
    debugger.reset_fork_state()?;
    rewind_result
}

/// Makes the cursor the head of a resumable fork. A past moment, a halt and an imported OpenAdapt run
/// each need a new fork. A run that halted at moment 0 is restarted instead.
pub(super) fn ensure_resumable_head(debugger: &mut Debugger) -> Result<()> {
    let is_halted = debugger.run.get_head().moment.get_halt().is_some();
    if !debugger.is_at_head()
        || debugger.run.get_fork().imported
        || is_halted && debugger.cursor.get_moment_id() > 0
        || debugger.executor.must_restart_state(debugger.run.get_head(), &debugger.setup)
    {
        create_fork_at(debugger, debugger.cursor.get_moment_id())
    } else if is_halted {
        restart_run(debugger)
    } else {
        Ok(())
    }
}

/// True if the cursor is at a halt whose retry with `overrides` could not end differently.
pub(super) fn is_retry_futile(debugger: &Debugger, overrides: &StepOverrides) -> Result<bool> {
    let is_halted = debugger.is_at_head() && debugger.run.get_head().moment.get_halt().is_some();
    if !is_halted || debugger.run.find_decline().is_some() {
        return Ok(false);
    }
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    execution::is_retry_futile(&debugger.run, &debugger.setup, &secrets, overrides)
}

/// Replaces moment 0. The fork must have no later moment.
pub(super) fn restart_run(debugger: &mut Debugger) -> Result<()> {
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    let stack = debugger.run.get_head().moment.machine_after.stack.clone();
    Recorder::record_start(&mut debugger.run, &debugger.setup, secrets, stack)?;
    debugger.reset_fork_state()?;
    debugger.run.commit_changes()
}

pub(super) fn switch_fork(debugger: &mut Debugger, fork: ForkId) -> Result<()> {
    debugger.run.switch_fork(fork)?;
    debugger.reset_fork_state()?;
    debugger.run.set_default_fork()
}

pub(super) fn check_forcing_allowed(debugger: &Debugger) -> Result<()> {
    if debugger.setup.options.backend.is_live() {
        return Err(Error::new(ErrorKind::Refused, "verdicts and paths cannot be forced on a live app")
            .with_hint("`backend --dry` shows where it would lead"));
    }
    Ok(())
}

/// Makes the cursor the head of a fork that is marked as forced.
pub(super) fn ensure_forced_fork(debugger: &mut Debugger) -> Result<()> {
    let fork = debugger.run.get_fork_id();
    ensure_resumable_head(debugger)?;
    if debugger.run.get_fork_id() == fork && !debugger.run.get_fork().forced {
        create_fork_at(debugger, debugger.cursor.get_moment_id())?;
    }
    debugger.run.mark_forced();
    Ok(())
}

fn check_not_declined(debugger: &Debugger) -> Result<()> {
    match debugger.run.find_decline() {
        Some(refusal) => Err(Error::new(ErrorKind::Refused, format!("{} declined this at {}", refusal.by, refusal.at))
            .with_hint("it continues only if someone approves or answers it")),
        None => Ok(()),
    }
}

/// Makes the head resumable, and restores the recorder to it. Returns false if the run cannot continue.
pub(super) fn prepare_recorder(debugger: &mut Debugger, overrides: &StepOverrides) -> Result<bool> {
    let has_ended = matches!(debugger.run.get_head().moment.stop, Some(Stop::Success | Stop::Halt(_)));
    if debugger.executor.has_recorder() && !has_ended {
        return Ok(true);
    }
    debugger.executor.discard_recorder();
    if debugger.run.get_head().moment.stop == Some(Stop::Success) {
        return Ok(false);
    }
    if debugger.run.get_position().1.next_state.is_none() {
        return Err(Error::new(
            ErrorKind::InvalidState,
            "the run terminated early, and its next state was not recorded",
        )
        .with_hint("rewind to an earlier moment"));
    }
    debugger.check_edit_confirmed()?;
    // An answer in `overrides` is for the decision at the head, and must not be applied to a previous decision.
    if debugger.setup.options.backend.is_live()
        && overrides.answer.is_none()
        && let Some(moment_id) = find_void_answer(&debugger.run, &debugger.setup)?
    {
        create_fork_at(debugger, moment_id - 1)?;
    }
    ensure_resumable_head(debugger)?;
    if debugger.run.get_head().moment.get_halt().is_some() {
        return Ok(false);
    }
    debugger.executor.start_recording(&mut debugger.run, &debugger.setup)?;
    Ok(true)
}

/// Like `prepare_recorder`, for the first state that a command executes, before which the app may have changed.
pub(super) fn prepare_first_state(debugger: &mut Debugger, overrides: &StepOverrides) -> Result<bool> {
    check_not_declined(debugger)?;
    debugger.teach_state = None;
    if debugger.executor.must_restart_state(debugger.run.get_head(), &debugger.setup) {
        debugger.executor.discard_recorder();
    }
    if !prepare_recorder(debugger, overrides)? {
        return Ok(false);
    }
    debugger.executor.refresh_after_pause(&debugger.run);
    Ok(true)
}

/// Executes one state at the prepared head, and moves the cursor to its moment.
pub(super) fn execute_next_state(debugger: &mut Debugger, overrides: &StepOverrides) -> Result<()> {
    debugger.executor.run_next_state(&mut debugger.run, &debugger.setup, overrides)?;
    debugger.cursor.move_to(debugger.run.get_head_id());
    Ok(())
}
