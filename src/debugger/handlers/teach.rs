//! Teach sessions: at a halt, the user demonstrates the fix on the app, and it becomes a patch to review.

use std::sync::Arc;

use serde_json::{Value, json};

use super::edits::{apply_edit, get_editable_program, write_edit};
use super::teach_steps::{build_probe_step, build_type_step, get_halted_state, read_halted_step};
use crate::authoring::TaughtAction;
use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::debugger::arguments::TeachCommand;
use crate::debugger::event::EventHandler;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::session::Debugger;
use crate::debugger::target::open_other_run;
use crate::debugger::teach_state::TeachState;
use crate::program::{State, build_standalone_state};
use crate::run::{BackendOptions, Run, Setup};

/// If `propose` names no runs, the patch is checked against this many of the program's latest successful runs.
const MAX_SUCCESSFUL_RUNS: usize = 3;

fn build_no_session_error() -> Error {
    Error::new(ErrorKind::InvalidState, "no teach session is active").with_hint("`teach` starts one, at a halt")
}

pub(super) fn execute_teach_command(
    debugger: &mut Debugger,
    command: &TeachCommand,
    on_event: EventHandler,
) -> Result<CommandResult> {
    debugger.executor.clear_interrupt();
    match command {
        TeachCommand::Begin => begin_teach_session(debugger),
        TeachCommand::Pick(name) => click_control(debugger, name),
        TeachCommand::Type(text) => {
            perform_taught_action(debugger, TaughtAction::Type(build_type_step(debugger, text)))
        }
        TeachCommand::Press(key) => perform_taught_action(debugger, TaughtAction::Press(key.clone())),
        TeachCommand::Mend(name) => {
            let target = get_teach_state(debugger)?.build_control_target(&debugger.run, &debugger.setup, name)?;
            let state = get_halted_state(debugger)?;
            let id =
                state.get_step().and_then(|step| step.anchor.as_ref()).map(|_| state.id.clone()).ok_or_else(|| {
                    Error::new(ErrorKind::InvalidState, format!("{} has no target to replace", state.id))
                })?;
            apply_edit(debugger, |edit| target.assign_to_step(&id, edit), on_event)
        }
        TeachCommand::Propose(runs) => propose_patch(debugger, runs),
        TeachCommand::Accept => accept_patch(debugger, on_event),
        TeachCommand::End => debugger
            .teach_state
            .take()
            .map(|_| CommandResult::from_message(TextRole::Text, "The teach session is cancelled."))
            .ok_or_else(build_no_session_error),
    }
}

fn begin_teach_session(debugger: &mut Debugger) -> Result<CommandResult> {
    get_editable_program(debugger)?;
    get_halted_state(debugger)?;
    debugger.check_edit_confirmed()?;
    if matches!(debugger.setup.options.backend, BackendOptions::Dry | BackendOptions::Recorded) {
        return Err(Error::new(ErrorKind::InvalidState, "`teach` needs an app, and this run has none")
            .with_hint("`backend --url URL`, then `continue` to reach the halt there"));
    }
    let teach_state = match debugger.teach_state.take() {
        Some(teach_state) if debugger.setup.options.backend.is_live() && teach_state.has_actions() => teach_state,
        _ => {
            let recorder = debugger.executor.resume_recorder(&mut debugger.run, &debugger.setup)?;
            let teach_state =
                TeachState::from_recorder(recorder, &mut debugger.run, debugger.executor.get_connection_mut())?;
            debugger.executor.discard_recorder();
            debugger.cursor.move_to(debugger.run.get_head_id());
            teach_state
        }
    };
    Ok(CommandResult::Taught(debugger.teach_state.insert(teach_state).build_progress()))
}

/// Clicks the control `name`. The only write allowed is the halted step's, if its first attempt had no effect.
fn click_control(debugger: &mut Debugger, name: &str) -> Result<CommandResult> {
    let target = get_teach_state(debugger)?.build_control_target(&debugger.run, &debugger.setup, name)?;
    let halted_state = get_halted_state(debugger)?;
    let targets_control = |state: &&State| {
        state.get_step().is_some_and(|step| {
            step.is_pointer_action() && step.anchor.as_ref().is_some_and(|anchor| target.matches_anchor(anchor))
        })
    };
    let writing_states = debugger.run.find_writing_states();
    let has_acted = debugger.run.get_head().moment.has_acted();
    let is_write =
        |state: &State| state.get_step().is_some_and(|step| step.is_write()) || writing_states.contains(&state.id);
    let is_first_retry = !get_teach_state(debugger)?.has_retried_step();
    let action = match debugger.setup.program.states.values().filter(targets_control).find(|state| is_write(state)) {
        _ if targets_control(&halted_state)
            && has_acted
            && is_first_retry
            && debugger.run.is_free_of_side_effects(debugger.run.get_head_id())? =>
        {
            TaughtAction::RepeatStep
        }
        Some(write) => {
            let hint = if has_acted && write.id == halted_state.id {
                "its first attempt may have saved data; check the system of record"
            } else {
                "stop before it, and `propose`; the program sends it itself"
            };
            return Err(Error::new(
                ErrorKind::Refused,
                format!(
                    "{} is the target of the write {}, so it was not clicked",
                    quote_text(&target.control.label),
                    write.id
                ),
            )
            .with_hint(hint));
        }
        None => TaughtAction::Click(Box::new(target), false),
    };
    perform_taught_action(debugger, action)
}

/// Runs `step` on the app. Returns the reason that it stopped, or `None` if it completed.
fn run_taught_step(debugger: &mut Debugger, step: &Value) -> Result<Option<String>> {
    let state = build_standalone_state(step)?;
    let teach_state = debugger.teach_state.as_mut().ok_or_else(build_no_session_error)?;
    teach_state.run_step(&mut debugger.run, debugger.executor.get_connection_mut(), &state)?;
    debugger.executor.refresh_prior_writes(&mut debugger.run, &debugger.setup)?;
    teach_state.describe_failure(&debugger.run, &debugger.setup, &state)
}

fn perform_taught_action(debugger: &mut Debugger, action: TaughtAction) -> Result<CommandResult> {
    let mut step = action.build_step(read_halted_step(debugger)?, |target| target.build_anchor().0);
    step["id"] = json!("lesson");
    let failure = run_taught_step(debugger, &step)?;
    let teach_state = debugger.teach_state.as_mut().ok_or_else(build_no_session_error)?;
    teach_state.record_action(action, failure.as_deref());
    match failure {
        Some(message) => Err(Error::new(ErrorKind::InvalidState, message)),
        None => Ok(CommandResult::Taught(teach_state.build_progress())),
    }
}

fn open_regression_runs(debugger: &Debugger, names: &[String]) -> Result<Vec<(String, Run)>> {
    let data_directory = debugger.run.get_data_directory();
    let is_eligible = |summary: &crate::run::RunSummary| {
        summary.program == debugger.setup.program.name
            && summary.has_succeeded()
            && summary.uses_backend(&debugger.setup.options.backend)
            && summary.run != *debugger.run.get_id()
    };
    let summaries = data_directory
        .list_runs()
        .into_iter()
        .filter(is_eligible)
        .filter(|_| names.is_empty())
        .take(MAX_SUCCESSFUL_RUNS);
    let successful_runs = summaries.filter_map(|summary| {
        Some(Ok((summary.run.to_string(), Run::from_summary(data_directory.clone(), &summary).ok()?)))
    });
    names.iter().map(|name| Ok((name.clone(), open_other_run(&debugger.run, name)?))).chain(successful_runs).collect()
}

fn propose_patch(debugger: &mut Debugger, run_names: &[String]) -> Result<CommandResult> {
    let failure = if debugger.teach_state.as_ref().is_some_and(TeachState::has_retry_failed) {
        Some("the step failed again.".to_owned())
    } else {
        let probe = build_probe_step(debugger)?;
        run_taught_step(debugger, &probe)?
    };
    let other_runs = open_regression_runs(debugger, run_names)?;
    let teach_state = debugger.teach_state.as_mut().ok_or_else(build_no_session_error)?;
    let proposal = teach_state.propose_patch(&debugger.run, &debugger.setup, failure, &other_runs)?;
    Ok(CommandResult::PatchProposed {
        summary: proposal.summary.clone(),
        failed_checks: proposal.failed_checks.clone(),
        diff_lines: proposal.lines.clone(),
    })
}

fn accept_patch(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    let (edited, summary) = debugger.teach_state.as_mut().ok_or_else(build_no_session_error)?.take_patch()?;
    // The patch has passed the safety gate, so it needs no confirmation. A previous unconfirmed edit still does.
    let patched_setup = Arc::new(Setup { program: edited.program.clone(), ..(*debugger.setup).clone() });
    let previous_setup = debugger.review.replace_trusted_setup(patched_setup);
    let write_result = write_edit(debugger, edited, summary, on_event);
    if write_result.is_err()
        && let Some(trusted) = previous_setup
    {
        debugger.review.restore_trusted_setup(trusted);
    }
    write_result
}

fn get_teach_state(debugger: &Debugger) -> Result<&TeachState> {
    debugger.teach_state.as_ref().ok_or_else(build_no_session_error)
}
