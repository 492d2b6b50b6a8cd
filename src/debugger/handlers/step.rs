//! The stepping commands, and the results that report where and why they stopped.

use std::time::Duration;

use super::run_loop::{RunGoal, StopReason, advance_to_goal, build_overrides, move_back_to_stop};
use crate::analysis::{MomentContext, RowCounts};
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::event::{EventHandler, ProgressTimer};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::execution::{StopKind, StopReport};
use crate::debugger::session::Debugger;
use crate::engine::{HazardSet, Pause, StepOverrides, Stop};
use crate::run::ForkChange;

const FUTILE_RETRY_MESSAGE: &str = "Nothing has changed, so a retry would halt again, and no fork is added.";

pub(super) fn run_to_goal(debugger: &mut Debugger, goal: RunGoal, on_event: EventHandler) -> Result<CommandResult> {
    if matches!(goal, RunGoal::End)
        && debugger.cursor.get_moment_id() == 0
        && let Some((breakpoint_id, breakpoint)) =
            debugger.breakpoints.find_stop_at_start(&debugger.run, &debugger.renames)?
    {
        return build_stop_result(debugger, StopReason::Breakpoint(breakpoint_id, breakpoint));
    }
    if matches!(goal, RunGoal::End) && !debugger.is_at_head() && !wait_for_hazard_scan(debugger, on_event)? {
        return build_stop_result(debugger, StopReason::Interrupted);
    }
    let overrides = build_overrides(debugger, &goal);
    let stop_reason = advance_to_goal(debugger, goal, overrides, on_event)?;
    build_stop_result(debugger, stop_reason)
}

/// Returns the result of a command that stopped at the cursor for `stop_reason`.
pub(super) fn build_stop_result(debugger: &Debugger, stop_reason: StopReason) -> Result<CommandResult> {
    let context = MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?;
    let (kind, message) = match (stop_reason, &context.get_moment().stop) {
        (StopReason::Breakpoint(breakpoint_id, breakpoint), _) => {
            (StopKind::Breakpoint(breakpoint_id), format!("Breakpoint {breakpoint_id}: {breakpoint}."))
        }
        (StopReason::Hazard, _) => {
            let allowed = debugger.setup.options.allowed;
            let hazard = context.list_hazards().into_iter().rfind(|hazard| !allowed.contains_kind(hazard.get_kind()));
            let message =
                hazard.map(|hazard| format!("Hazard {}: {}.", hazard.get_kind().get_name(), hazard.format_message()));
            (StopKind::Hazard, message.unwrap_or_default())
        }
        (StopReason::Interrupted, _) => (StopKind::Interrupted, "Interrupted.".to_owned()),
        (StopReason::FutileRetry, _) => {
            (StopKind::Halt, format!("{FUTILE_RETRY_MESSAGE} {}", context.format_summary()))
        }
        (StopReason::Finished, None) => return Ok(CommandResult::Moved),
        (StopReason::Finished, Some(Stop::Success)) => {
            let rows = RowCounts::from_run(&debugger.run)?.map(|rows| format!(" {}", rows.format_sentence()));
            (StopKind::End, context.format_summary() + &rows.unwrap_or_default())
        }
        (StopReason::Finished, Some(Stop::Pause(Pause::PriorWrite(_) | Pause::OutOfSync | Pause::Unapproved)))
            if !debugger.executor.is_attended() && debugger.is_at_head() =>
        {
            let hint = format!("that needs a person: open the run with `flowstep {}`", debugger.run.get_id());
            return Err(
                Error::new(ErrorKind::InvalidState, context.format_summary().trim_end_matches('.')).with_hint(hint)
            );
        }
        (StopReason::Finished, Some(Stop::Halt(_))) => (StopKind::Halt, context.format_summary()),
        (StopReason::Finished, Some(Stop::Pause(Pause::Hazard))) => (StopKind::Hazard, context.format_summary()),
        (StopReason::Finished, Some(Stop::Pause(Pause::BeforeInput))) => {
            (StopKind::BeforeInput, context.format_summary())
        }
        (StopReason::Finished, Some(Stop::Pause(_))) => (StopKind::Pause, context.format_summary()),
    };
    Ok(CommandResult::Stopped(StopReport { kind, message }))
}

pub(super) fn continue_backward(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    let stop_reason = if wait_for_hazard_scan(debugger, on_event)? {
        move_back_to_stop(debugger, on_event)?
    } else {
        StopReason::Interrupted
    };
    build_stop_result(debugger, stop_reason)
}

/// Waits until the frames that may show a hazard are read, so that the cursor skips none. False if interrupted.
fn wait_for_hazard_scan(debugger: &mut Debugger, on_event: EventHandler) -> Result<bool> {
    let mut timer = ProgressTimer::start_operation(debugger);
    while debugger.executor.is_attended()
        && debugger.run.get_openadapt_directory().is_some()
        && debugger.setup.options.allowed != HazardSet::ALL
    {
        let was_busy = debugger.run.get_vision_cache().is_busy();
        debugger.cursor.scan_hazards(&debugger.run)?;
        if !debugger.cursor.get_hazard_scan().has_candidates()
            || !was_busy && !debugger.run.get_vision_cache().is_busy()
        {
            break;
        }
        std::thread::sleep(Duration::from_millis(2));
        if timer.poll_interrupt(debugger, on_event)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs one state, including the whole body of a loop or call.
pub(super) fn step_over(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    run_to_goal(
        debugger,
        RunGoal::Depth(
            debugger.run.load_entry(debugger.cursor.get_moment_id())?.moment.machine_after.stack.frames.len(),
        ),
        on_event,
    )
}

pub(super) fn step_out(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    run_to_goal(
        debugger,
        RunGoal::StepOut(debugger.run.load_entry(debugger.cursor.get_moment_id())?.moment.machine_after.stack.clone()),
        on_event,
    )
}

pub(super) fn step_with_overrides(
    debugger: &mut Debugger,
    overrides: StepOverrides,
    on_event: EventHandler,
) -> Result<CommandResult> {
    let answer = overrides.answer.clone();
    let stop_reason = advance_to_goal(debugger, RunGoal::Steps(1), overrides, on_event)?;
    if let Some(option) = answer {
        debugger.run.record_fork_change(ForkChange::Answer { option })?;
    }
    build_stop_result(debugger, stop_reason)
}
