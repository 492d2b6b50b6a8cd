//! The `review` and `redo` commands, and the review of an edit that has just been loaded.

use std::time::Duration;

use super::forks::execute_rewind_command;
use super::run_loop::RunGoal;
use super::step::run_to_goal;
use crate::base::{Error, ErrorKind, Result};
use crate::debugger::arguments::MomentSelector;
use crate::debugger::edit_review::REVIEW_TIME_SLICE;
use crate::debugger::event::{EventHandler, ProgressTimer};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::editing::ReviewReport;
use crate::debugger::session::Debugger;

/// The maximum time that the review delays a reload's result.
const FIRST_TIME_SLICE: Duration = Duration::from_millis(50);

fn finish_review(debugger: &mut Debugger, on_event: EventHandler) -> Result<()> {
    let mut timer = ProgressTimer::start_operation(debugger);
    while !debugger.review.advance_review_for(&debugger.run, REVIEW_TIME_SLICE)? {
        if timer.poll_interrupt(debugger, on_event)? {
            return Err(Error::new(ErrorKind::Interrupted, "the replay was interrupted"));
        }
        if !debugger.review.is_reviewing(&debugger.run) {
            std::thread::sleep(REVIEW_TIME_SLICE);
        }
    }
    Ok(())
}

/// Reviews the edit that was just loaded, and returns the report. In an interactive session, a review
/// that exceeds `FIRST_TIME_SLICE` continues in the background.
pub(super) fn review_loaded_edit(debugger: &mut Debugger, on_event: EventHandler) -> Result<ReviewReport> {
    if debugger.executor.is_attended() {
        debugger.review.advance_review_for(&debugger.run, FIRST_TIME_SLICE)?;
    } else {
        finish_review(debugger, on_event)?;
    }
    Ok(debugger.review.build_report(&debugger.run))
}

fn run_full_review(debugger: &mut Debugger, on_event: EventHandler) -> Result<()> {
    debugger.run.check_not_redacted()?;
    if !debugger.review.has_replay_check() {
        debugger.review.start_review(&debugger.run, &debugger.setup)?;
    }
    finish_review(debugger, on_event)
}

pub(super) fn show_review(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    run_full_review(debugger, on_event)?;
    if let Some(divergence) = debugger.review.get_divergence() {
        debugger.cursor.move_to(divergence.moment);
    }
    Ok(CommandResult::Reviewed(debugger.review.build_report(&debugger.run)))
}

pub(super) fn execute_redo_command(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    run_full_review(debugger, on_event)?;
    let selector = debugger.review.get_divergence().map(|divergence| MomentSelector::Moment(divergence.rewind_to));
    let selector = selector.ok_or_else(|| {
        Error::new(ErrorKind::InvalidState, "no recorded moment of this fork would change")
            .with_hint("`continue` resumes from its head")
    })?;
    debugger.check_edit_confirmed()?;
    let rewind_result = execute_rewind_command(debugger, Some(&selector))?;
    // Prior writes are shown to the user before any more input is sent.
    if debugger.executor.get_prior_writes().is_empty() {
        run_to_goal(debugger, RunGoal::End, on_event)
    } else {
        Ok(rewind_result)
    }
}
