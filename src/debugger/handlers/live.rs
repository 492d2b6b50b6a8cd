//! Commands for a live app: pausing before input, listing writes already sent, and consent.

use super::run_loop::{RunGoal, StopReason, advance_to_goal};
use super::step::step_with_overrides;
use crate::analysis::{MomentContext, WriteReport};
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::debugger::arguments::HoldMode;
use crate::debugger::event::{EventHandler, ProgressTimer};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::execution::{WriteEntry, WriteTable};
use crate::debugger::session::Debugger;
use crate::engine::StepOverrides;
use crate::execution::Consent;
use crate::ledger::Write;
use crate::program::State;

impl Debugger {
    pub fn save_healed_bundle(&self, output_directory: &std::path::Path) -> Result<CommandResult> {
        let healed_count = crate::authoring::save_healed_bundle(&self.run, &self.setup, output_directory)?;
        Ok(CommandResult::from_message(
            TextRole::Good,
            format!(
                "Wrote the bundle to {}, with {} healed.",
                output_directory.display(),
                format_count(healed_count, "anchor")
            ),
        ))
    }
}

pub(super) fn set_hold_mode(debugger: &mut Debugger, mode: HoldMode) -> CommandResult {
    debugger.executor.set_hold_mode(mode);
    let description =
        ["the first time of each irreversible step on a live app", "each write", "each step", "no step"][mode as usize];
    CommandResult::from_message(TextRole::Text, format!("A run stops before the input of {description}."))
}

pub(super) fn execute_aim_command(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    if !debugger.is_at_head() {
        return Err(Error::new(ErrorKind::Refused, "what comes next here has been sent already")
            .with_hint("`rewind` first, or `goto end`"));
    }
    step_with_overrides(debugger, StepOverrides { pause_before_input: true, ..StepOverrides::default() }, on_event)
}

pub(super) fn list_writes(debugger: &Debugger) -> Result<CommandResult> {
    let build_entry = |(id, write): (u32, &Write)| WriteEntry {
        id,
        write: write.clone(),
        is_prior: debugger.executor.get_prior_writes().binary_search(&id).is_ok(),
    };
    let run = &debugger.run;
    let entries: Vec<_> = run.iter_writes().map(build_entry).collect();
    let build_report = || WriteReport::from_run(run, &MomentContext::from_run(run, run.get_head_id())?);
    let reported = (entries.is_empty() && run.get_openadapt_directory().is_some()).then(build_report).transpose()?;
    Ok(CommandResult::Writes(WriteTable { entries, reported }))
}

pub(super) fn execute_consent_command(
    debugger: &mut Debugger,
    user_consent: Consent,
    on_event: EventHandler,
) -> Result<CommandResult> {
    if !debugger.executor.is_attended() {
        return Err(Error::new(ErrorKind::Refused, "consent is typed by a person, not given by a script")
            .with_hint(format!("open the run with `flowstep {}`", debugger.run.get_id())));
    }
    debugger.executor.clear_interrupt();
    check_live_head(debugger)?;
    let message = debugger.executor.apply_consent(&mut debugger.run, &debugger.setup, user_consent)?;
    if matches!(user_consent, Consent::Undo(_) | Consent::Compensate(_)) {
        return Ok(CommandResult::from_message(TextRole::Good, message));
    }
    Ok(match step_with_overrides(debugger, StepOverrides::default(), on_event)? {
        CommandResult::Moved => CommandResult::from_message(TextRole::Text, message),
        result => result,
    })
}

pub(super) fn skip_rows(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    let mut timer = ProgressTimer::start_operation(debugger);
    let mut row_count = 0;
    loop {
        check_live_head(debugger)?;
        let can_skip = debugger.executor.can_skip_row(&mut debugger.run, &debugger.setup)?;
        if !can_skip || timer.poll_interrupt(debugger, on_event)? {
            break;
        }
        let stop_reason = advance_to_goal(
            debugger,
            RunGoal::Steps(1),
            StepOverrides { skip_row: true, ..StepOverrides::default() },
            on_event,
        )?;
        row_count += usize::from(stop_reason == StopReason::Finished);
    }
    if row_count == 0 {
        return Err(Error::new(
            ErrorKind::InvalidState,
            "no row starts here that ran to its end and whose writes the records confirm",
        )
        .with_hint("`writes` lists the writes already sent"));
    }
    Ok(CommandResult::RowsSkipped { row_count })
}

pub(super) fn toggle_repeatable(debugger: &mut Debugger, id: &str) -> Result<CommandResult> {
    let step = debugger.setup.program.find_state_or_step(id).and_then(State::get_step);
    let step = step.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("the program has no step {id}"))
            .with_hint("`writes` lists the possible writes")
    })?;
    let message =
        match debugger.run.load_repeatable_steps(&debugger.setup).toggle_mark(step, debugger.run.get_writes())? {
            true => format!("{} may be sent again without consent, in every run of this program.", step.id),
            false => format!("{} is no longer marked repeatable.", step.id),
        };
    debugger.executor.discard_recorder();
    debugger.executor.refresh_prior_writes(&mut debugger.run, &debugger.setup)?;
    Ok(CommandResult::from_message(TextRole::Text, message))
}

/// Fails unless the cursor is at the head of a fork on a live app, and the last edit is confirmed.
fn check_live_head(debugger: &Debugger) -> Result<()> {
    if !debugger.setup.options.backend.is_live() || !debugger.is_at_head() {
        return Err(Error::new(ErrorKind::InvalidState, "that command needs the head of a fork on a live app")
            .with_hint("`goto end`, or switch to a live app with `backend --url URL`"));
    }
    debugger.check_edit_confirmed()
}
