//! Stepping and continuing. Before the head they replay recorded moments; at the head they execute states.

use std::sync::Arc;

use super::head::{execute_next_state, is_retry_futile, prepare_first_state, prepare_recorder};
use crate::analysis::MomentContext;
use crate::base::Result;
use crate::debugger::breakpoint::Breakpoint;
use crate::debugger::event::{EventHandler, ProgressTimer, report_progress};
use crate::debugger::session::Debugger;
use crate::engine::{HazardKind, HazardSet, Stack, StepOverrides};
use crate::run::MomentFlags;

pub(super) enum RunGoal {
    Steps(u32),
    /// Run until the stack has at most this many frames.
    Depth(usize),
    /// Run until the innermost row or call of this stack has ended.
    StepOut(Arc<Stack>),
    End,
}

#[derive(Debug, PartialEq)]
pub(super) enum StopReason {
    /// The goal was reached, or the run cannot advance further.
    Finished,
    Breakpoint(u32, Breakpoint),
    Hazard,
    Interrupted,
    /// The head is a halt, and a retry could not end differently.
    FutileRetry,
}

impl Debugger {
    /// Runs to the end. A hazard stops the run only on a live app, before the next input. `first_overrides`
    /// applies to the first moment.
    pub fn run_to_end(&mut self, first_overrides: Option<StepOverrides>, on_event: EventHandler) -> Result<()> {
        self.cursor.move_to(self.run.get_head_id());
        self.run.persist_to_disk()?;
        let unattended = self.setup.options.backend.is_live();
        let allowed_kinds = if unattended { self.setup.options.allowed } else { HazardSet::ALL };
        let has_overrides = first_overrides.is_some();
        if let Some(overrides) = first_overrides {
            advance_to_goal(
                self,
                RunGoal::Steps(1),
                StepOverrides { allowed_hazards: allowed_kinds, ..overrides },
                on_event,
            )?;
        }
        if !has_overrides || self.run.get_head().moment.stop.is_none() {
            advance_to_goal(
                self,
                RunGoal::End,
                StepOverrides { allowed_hazards: allowed_kinds, is_unattended: unattended, ..StepOverrides::default() },
                on_event,
            )?;
        }
        if self.run.get_head().moment.is_unfinished() { self.run.mark_left_waiting() } else { Ok(()) }
    }
}

/// Returns the default overrides for `goal`. A single step allows all hazards, since the user is inspecting it.
pub(super) fn build_overrides(debugger: &Debugger, goal: &RunGoal) -> StepOverrides {
    StepOverrides {
        allowed_hazards: if matches!(goal, RunGoal::Steps(1)) {
            HazardSet::ALL
        } else {
            debugger.setup.options.allowed
        },
        ..StepOverrides::default()
    }
}

/// Advances and commits. `overrides` applies to the first moment, and its allowed hazards to all moments.
pub(super) fn advance_to_goal(
    debugger: &mut Debugger,
    goal: RunGoal,
    mut overrides: StepOverrides,
    on_event: EventHandler,
) -> Result<StopReason> {
    // These two hazards block even a single step: the user cannot see them before it sends a wrong record.
    if debugger.setup.options.backend.is_live() {
        let allowed_kinds =
            overrides.allowed_hazards.without_kind(HazardKind::AlreadyWritten).without_kind(HazardKind::ExampleValue);
        overrides.allowed_hazards = allowed_kinds.with_kinds(debugger.setup.options.allowed);
    }
    // A result of "no change" covers only the moments recorded so far.
    debugger.review.discard_unless_diverged();
    let previous_head = (debugger.run.get_fork_id(), debugger.run.get_head().clone());
    let stop_reason = advance_without_commit(debugger, goal, overrides, on_event);
    if stop_reason.is_err() {
        debugger.executor.discard_recorder();
        // Reload the fork: a paused head may have been removed in memory for a moment that was never recorded.
        // A failure is ignored, so that the original error is returned.
        let _ = debugger.run.switch_fork(debugger.run.get_fork_id());
        debugger.cursor.move_to(debugger.cursor.get_moment_id().min(debugger.run.get_head_id()));
    }
    let has_changed =
        previous_head.0 != debugger.run.get_fork_id() || !Arc::ptr_eq(&previous_head.1, debugger.run.get_head());
    if !has_changed {
        return stop_reason;
    }
    let commit_result = debugger.run.commit_changes();
    let is_current =
        debugger.executor.get_prior_writes().is_empty() && debugger.run.get_head().moment.is_action_final();
    let refresh_result =
        if is_current { Ok(()) } else { debugger.executor.refresh_prior_writes(&mut debugger.run, &debugger.setup) };
    let stop_reason = stop_reason?;
    commit_result?;
    refresh_result?;
    Ok(stop_reason)
}

fn advance_without_commit(
    debugger: &mut Debugger,
    mut goal: RunGoal,
    mut overrides: StepOverrides,
    on_event: EventHandler,
) -> Result<StopReason> {
    let mut timer = ProgressTimer::start_operation(debugger);
    let head = &debugger.run.get_head().moment;
    let mut reported_hazards = Vec::new();
    if debugger.is_at_head() && head.get_pause().is_some() {
        reported_hazards.extend(head.iter_hazards().map(|hazard| hazard.get_kind()));
    }
    let may_hold = !matches!(goal, RunGoal::Steps(1)) && !overrides.is_unattended;
    let mut has_executed = false;
    loop {
        if debugger.is_at_head() {
            if !has_executed && is_retry_futile(debugger, &overrides)? {
                return Ok(StopReason::FutileRetry);
            }
            // Report progress first, since even one moment on a live app can be slow.
            if !has_executed && debugger.setup.options.backend.is_live() {
                report_progress(debugger, on_event);
            }
            overrides.pause_before_input |=
                may_hold && debugger.executor.should_hold_next_step(&debugger.run, &debugger.setup);
            let can_run = if has_executed {
                prepare_recorder(debugger, &overrides)?
            } else {
                prepare_first_state(debugger, &overrides)?
            };
            if !can_run {
                return Ok(StopReason::Finished);
            }
            execute_next_state(debugger, &overrides)?;
            has_executed = true;
            overrides = StepOverrides {
                allowed_hazards: overrides.allowed_hazards,
                is_unattended: overrides.is_unattended,
                ..StepOverrides::default()
            };
        } else {
            debugger.cursor.move_to(debugger.cursor.get_moment_id() + 1);
        }
        let is_stopped = debugger.is_at_head()
            && (debugger.run.get_head().moment.stop.is_some() || debugger.run.get_fork().imported);
        if is_stopped || has_reached_goal(debugger, &mut goal)? {
            return Ok(StopReason::Finished);
        }
        if let Some(stop_reason) = find_stop_reason(
            debugger,
            if overrides.is_unattended { HazardSet::ALL } else { overrides.allowed_hazards },
            &reported_hazards,
        )? {
            return Ok(stop_reason);
        }
        reported_hazards.clear();
        if timer.poll_interrupt(debugger, on_event)? {
            return Ok(StopReason::Interrupted);
        }
    }
}

pub(super) fn move_back_to_stop(debugger: &mut Debugger, on_event: EventHandler) -> Result<StopReason> {
    let mut timer = ProgressTimer::start_operation(debugger);
    while let Some(previous_id) = debugger.cursor.get_moment_id().checked_sub(1) {
        debugger.cursor.move_to(previous_id);
        if let Some(stop_reason) = find_stop_reason(debugger, debugger.setup.options.allowed, &[])? {
            return Ok(stop_reason);
        }
        if timer.poll_interrupt(debugger, on_event)? {
            return Ok(StopReason::Interrupted);
        }
    }
    Ok(StopReason::Finished)
}

fn has_reached_goal(debugger: &Debugger, goal: &mut RunGoal) -> Result<bool> {
    let load_stack = || {
        debugger.run.load_entry(debugger.cursor.get_moment_id()).map(|entry| entry.moment.machine_after.stack.clone())
    };
    Ok(match goal {
        RunGoal::Steps(remaining_steps) => {
            *remaining_steps -= 1;
            *remaining_steps == 0
        }
        RunGoal::Depth(depth) => load_stack()?.frames.len() <= *depth,
        RunGoal::StepOut(outer_stack) => !load_stack()?.shares_frames(outer_stack, outer_stack.frames.len()),
        RunGoal::End => false,
    })
}

/// Finds a breakpoint or hazard that stops at the cursor. Skips `reported_hazards`, which have already stopped it.
fn find_stop_reason(
    debugger: &mut Debugger,
    allowed: HazardSet,
    reported_hazards: &[HazardKind],
) -> Result<Option<StopReason>> {
    if let Some((breakpoint_id, breakpoint)) =
        debugger.breakpoints.find_stop_after(&debugger.run, &debugger.renames, debugger.cursor.get_moment_id())?
    {
        return Ok(Some(StopReason::Breakpoint(breakpoint_id, breakpoint)));
    }
    let should_stop = |kind: HazardKind| !allowed.contains_kind(kind) && !reported_hazards.contains(&kind);
    // Hazards from frames depend on which frames have been read. Scripts ignore them, to stop deterministically.
    let get_moment_flags = || {
        if debugger.executor.is_attended() {
            debugger.cursor.get_moment_flags(&debugger.run, debugger.cursor.get_moment_id())
        } else {
            debugger.run.get_moment_flags()[debugger.cursor.get_moment_id() as usize]
        }
    };
    let has_hazard_flag = allowed != HazardSet::ALL && get_moment_flags().contains_any(MomentFlags::HAZARD);
    let hazards = if has_hazard_flag {
        MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?.list_hazards()
    } else {
        Vec::new()
    };
    Ok(hazards.iter().any(|hazard| should_stop(hazard.get_kind())).then_some(StopReason::Hazard))
}
