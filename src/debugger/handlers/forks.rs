//! Commands that change how a run continues: `rewind`, `set` and `assume`; and those that manage forks and checkpoints.

use super::head::{
    check_forcing_allowed, create_fork_at, ensure_forced_fork, ensure_resumable_head, is_retry_futile, switch_fork,
};
use super::navigation::go_to_moment;
use super::run_loop::StopReason;
use super::step::{build_stop_result, step_with_overrides};
use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Name, Result, TextRole};
use crate::debugger::arguments::{Assumption, MomentSelector};
use crate::debugger::event::EventHandler;
use crate::debugger::queries::{check_params_exist, find_position_error, list_prior_writes};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::execution::{ResumeAction, RewindReport};
use crate::debugger::session::Debugger;
use crate::engine::{Assignment, AssignmentSource, CheckId, ResumePoint, Secrets, StepOverrides, Stop};
use crate::execution;
use crate::run::{ForkChange, NamedItem};

pub(super) fn execute_rewind_command(
    debugger: &mut Debugger,
    selector: Option<&MomentSelector>,
) -> Result<CommandResult> {
    match selector {
        Some(selector) => go_to_moment(debugger, selector)?,
        None if is_retry_futile(debugger, &StepOverrides::default())? => {
            return build_stop_result(debugger, StopReason::FutileRetry);
        }
        None => move_to_valid_moment(debugger),
    }
    create_fork_at(debugger, debugger.cursor.get_moment_id())?;
    let checkpoint = debugger
        .run
        .get_checkpoints()
        .iter()
        .find(|checkpoint| selector == Some(&MomentSelector::Checkpoint(checkpoint.name.clone())))
        .cloned();
    if let Some(checkpoint) = &checkpoint {
        execution::restore_position_override(&mut debugger.run, checkpoint)?;
    }
    let moment = &debugger.run.get_head().moment;
    let state = moment.state.clone().unwrap_or_default();
    let next_action = match (moment.get_pause(), moment.resume_point, &debugger.get_position()?.next) {
        (Some(_), ResumePoint::Checks { .. }, _) => ResumeAction::EvaluateChecks(state),
        (Some(_), ResumePoint::Edge { .. }, _) => ResumeAction::ChooseEdge(state),
        (.., Some(next)) => ResumeAction::RunState(next.clone()),
        (.., None) => ResumeAction::Nothing,
    };
    Ok(CommandResult::Rewound(RewindReport {
        fork: debugger.run.get_fork_id(),
        moment_id: debugger.cursor.get_moment_id(),
        next_action,
        prior_writes: list_prior_writes(debugger),
    }))
}

/// Moves the cursor back to the latest moment that the current program can continue from.
fn move_to_valid_moment(debugger: &mut Debugger) {
    // A fork on the head would inherit the head's position, which may differ from its checkpoint.
    let is_head_lost = debugger.is_at_head() && find_position_error(debugger).is_some();
    let last_moment_id = debugger.cursor.get_moment_id().saturating_sub(u32::from(is_head_lost));
    debugger.cursor.move_to(debugger.run.find_latest_valid_moment(last_moment_id, &debugger.setup));
}

pub(super) fn create_checkpoint(debugger: &mut Debugger, name: &Name) -> Result<CommandResult> {
    debugger.run.set_checkpoint(name.clone(), debugger.cursor.get_moment_id())?;
    Ok(CommandResult::from_message(
        TextRole::Text,
        format!("#{} is now called {name}; `rewind {name}` starts a fork here.", debugger.cursor.get_moment_id()),
    ))
}

/// Switches to the fork that `selector` identifies, or to the one that has that checkpoint.
pub(super) fn select_fork(debugger: &mut Debugger, selector: &str) -> Result<CommandResult> {
    let fork = match debugger.run.resolve_named_item(selector)? {
        NamedItem::Fork(fork) => fork,
        NamedItem::Checkpoint(index) => debugger.run.get_checkpoints()[index].fork,
    };
    switch_fork(debugger, fork)?;
    Ok(CommandResult::from_message(TextRole::Accent, format!("On fork {fork}.")))
}

pub(super) fn execute_rename_command(debugger: &mut Debugger, selector: &str, name: &Name) -> Result<CommandResult> {
    let item = debugger.run.resolve_named_item(selector)?;
    debugger.run.rename_item(item, name.clone())?;
    let subject = if let NamedItem::Fork(fork) = item { format!("Fork {fork}") } else { selector.to_owned() };
    Ok(CommandResult::from_message(TextRole::Text, format!("{subject} is now called {name}.")))
}

pub(super) fn execute_drop_command(debugger: &mut Debugger, selector: &str) -> Result<CommandResult> {
    let subject = match debugger.run.resolve_named_item(selector)? {
        NamedItem::Checkpoint(index) => format!("The checkpoint {}", debugger.run.delete_checkpoint(index)?.name),
        NamedItem::Fork(fork) => {
            let previous_fork = debugger.run.get_fork_id();
            debugger.comparison.discard_diff_target();
            let result = debugger.run.delete_fork(fork);
            if debugger.run.get_fork_id() != previous_fork {
                debugger.reset_fork_state()?;
            }
            result.map(|()| format!("Fork {fork}"))?
        }
    };
    Ok(CommandResult::from_message(TextRole::Text, format!("{subject} is deleted.")))
}

pub(super) fn set_parameter(debugger: &mut Debugger, name: &Name, value: &Name) -> Result<CommandResult> {
    if debugger.setup.program.secrets.contains(name) {
        return Err(Error::new(
            ErrorKind::Refused,
            format!("{name} is a secret, and `set` values are stored with the run"),
        )
        .with_hint(format!("export {} instead", Secrets::format_variable_name(name))));
    }
    if debugger.executor.load_secrets(&debugger.setup).is_present_in(value) {
        return Err(Error::new(
            ErrorKind::Refused,
            "that value contains a secret, and `set` values are stored with the run",
        )
        .with_hint("type it with a step that is `secret: true`"));
    }
    let entry = debugger.run.load_entry(debugger.cursor.get_moment_id())?;
    check_params_exist(debugger, [name])?;
    if entry.moment.stop == Some(Stop::Success) {
        return Err(Error::new(ErrorKind::InvalidState, "the run has ended, so nothing would read it")
            .with_hint("go back to an earlier moment first"));
    }
    ensure_resumable_head(debugger)?;
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    execution::assign_parameter(
        &mut debugger.run,
        &debugger.setup,
        secrets,
        Assignment { name: name.clone(), value: value.clone(), source: AssignmentSource::User },
    )?;
    debugger.run.record_fork_change(ForkChange::Set { name: name.clone(), value: value.clone() })?;
    debugger.reset_fork_state()?;
    let message = format!(
        "{name} is {} from #{} of fork {} on.",
        quote_text(value),
        debugger.cursor.get_moment_id(),
        debugger.run.get_fork_id()
    );
    Ok(match debugger.setup.program.param_specs.get(name).and_then(|spec| spec.describe_mismatch(value)) {
        Some(expected_type) => CommandResult::from_message(
            TextRole::Warning,
            format!("{message} The program declares it as {expected_type}."),
        ),
        None => CommandResult::from_message(TextRole::Text, message),
    })
}

pub(super) fn execute_assume_command(
    debugger: &mut Debugger,
    assumption: Assumption,
    on_event: EventHandler,
) -> Result<CommandResult> {
    check_forcing_allowed(debugger)?;
    let entry = debugger.run.load_entry(debugger.cursor.get_moment_id())?;
    let state = debugger.get_next_state()?;
    let overrides = match assumption {
        Assumption::StepFailure if state.get_step().is_none() => {
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!("{} is next, and it has no step to fail", state.id),
            ));
        }
        Assumption::StepFailure => StepOverrides { force_failure: true, ..StepOverrides::default() },
        Assumption::Truth(is_true) => {
            let blocking_check = entry.moment.get_undecided_check().or_else(|| entry.moment.get_halt()?.check_id);
            let depth = entry.moment.machine_after.stack.frames.len() as u32;
            let edges = (0..state.edges.len() as u32).map(|index| CheckId::Edge { depth, index });
            let first_check = [CheckId::Guard, CheckId::Wait]
                .into_iter()
                .chain(edges)
                .find(|check_id| check_id.resolve_check(&debugger.setup.program, state).is_some());
            let check_id = blocking_check.or(first_check).ok_or_else(|| {
                Error::new(ErrorKind::InvalidState, format!("{} is next, and it has no guard to force", state.id))
                    .with_hint("`assume fail` fails its step")
            })?;
            StepOverrides { forced_results: vec![(check_id, is_true)], ..StepOverrides::default() }
        }
    };
    let change = match assumption {
        Assumption::Truth(is_true) => ForkChange::AssumeVerdict { state: state.id.clone(), is_true },
        Assumption::StepFailure => ForkChange::AssumeFailure { state: state.id.clone() },
    };
    ensure_forced_fork(debugger)?;
    debugger.run.record_fork_change(change)?;
    step_with_overrides(debugger, overrides, on_event)
}
