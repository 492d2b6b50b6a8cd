//! Commands that set and list breakpoints and watches. An interactive session stores them with the run.

use super::inspection::evaluate_predicates;
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Name, Result, TextRole};
use crate::debugger::breakpoint::{Breakpoint, BreakpointTrigger};
use crate::debugger::queries::check_params_exist;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::inspection::{ListedBreakpoint, format_watch_count};
use crate::debugger::session::Debugger;
use crate::program::Predicate;

pub(super) fn add_breakpoint(debugger: &mut Debugger, mut breakpoint: Breakpoint) -> Result<CommandResult> {
    check_params_exist(debugger, breakpoint.condition.iter().flat_map(|condition| condition.list_params()))?;
    breakpoint.trigger = breakpoint.trigger.resolve_state_id(&debugger.setup.program)?;
    let breakpoint_id = debugger.breakpoints.add_breakpoint(breakpoint.clone());
    persist_breakpoints(debugger)?;
    Ok(CommandResult::BreakpointSet(breakpoint_id, breakpoint))
}

pub(super) fn list_breakpoints(debugger: &Debugger) -> CommandResult {
    let build_entry = |(id, breakpoint): (u32, &Breakpoint)| ListedBreakpoint {
        id,
        breakpoint: breakpoint.clone(),
        is_active: breakpoint
            .get_state_marker()
            .is_none_or(|(state, _)| debugger.setup.program.get_state(&state).is_some()),
    };
    CommandResult::Breakpoints(debugger.breakpoints.iter().map(build_entry).collect())
}

pub(super) fn toggle_breakpoint(debugger: &mut Debugger, id: &Name) -> Result<CommandResult> {
    let trigger =
        BreakpointTrigger::State(debugger.renames.get_new_id(id).clone()).resolve_state_id(&debugger.setup.program)?;
    match debugger.breakpoints.remove_matching(|_, breakpoint| breakpoint.trigger == trigger) {
        0 => add_breakpoint(debugger, Breakpoint::from_trigger(trigger)),
        removed_count => finish_breakpoint_removal(debugger, removed_count),
    }
}

fn finish_breakpoint_removal(debugger: &mut Debugger, removed_count: usize) -> Result<CommandResult> {
    persist_breakpoints(debugger)?;
    Ok(CommandResult::from_message(TextRole::Text, format!("Removed {}.", format_count(removed_count, "breakpoint"))))
}

pub(super) fn delete_breakpoints(debugger: &mut Debugger, selector: Option<&str>) -> Result<CommandResult> {
    let trigger = selector.map(BreakpointTrigger::parse_argument).transpose()?;
    let resolved =
        trigger.clone().and_then(|trigger| trigger.resolve_state_id(&debugger.setup.program).ok()).or(trigger);
    let requested_id = selector
        .filter(|selector| debugger.setup.program.find_state_or_step(selector).is_none())
        .and_then(|selector| selector.trim_start_matches('#').parse().ok());
    match (
        debugger.breakpoints.remove_matching(|breakpoint_id, breakpoint| {
            resolved.as_ref().is_none_or(|trigger| breakpoint.trigger == *trigger)
                || requested_id == Some(breakpoint_id)
        }),
        selector,
    ) {
        (0, Some(selector)) => Err(Error::new(ErrorKind::NotFound, format!("there is no breakpoint {selector}"))
            .with_hint("`break` alone lists them")),
        (removed_count, _) => finish_breakpoint_removal(debugger, removed_count),
    }
}

pub(super) fn execute_watch_command(debugger: &mut Debugger, predicate: Option<Predicate>) -> Result<CommandResult> {
    let Some(predicate) = predicate else {
        return evaluate_predicates(debugger, debugger.breakpoints.get_watches()).map(CommandResult::Watches);
    };
    debugger.breakpoints.add_watch(predicate);
    persist_breakpoints(debugger)?;
    evaluate_predicates(debugger, debugger.breakpoints.get_watches()).map(CommandResult::WatchAdded)
}

pub(super) fn remove_watches(debugger: &mut Debugger, watch_number: Option<u32>) -> Result<CommandResult> {
    debugger.breakpoints.remove_watches(watch_number)?;
    persist_breakpoints(debugger)?;
    Ok(CommandResult::Message(format_watch_count(debugger.breakpoints.get_watches().len())))
}

/// Stores the breakpoints and watches with the run, except those that contain a secret. A script stores none, so
/// that its breakpoints do not stop later sessions.
pub(super) fn persist_breakpoints(debugger: &mut Debugger) -> Result<()> {
    if !debugger.executor.is_attended() {
        return Ok(());
    }
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    debugger.run.save_breakpoints(debugger.breakpoints.serialize_without_secrets(&secrets))
}
