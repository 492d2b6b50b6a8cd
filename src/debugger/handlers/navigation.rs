//! Commands that move the cursor without executing states.

use super::head::switch_fork;
use crate::analysis::{MomentContext, describe_moment, format_moment_status};
use crate::base::text::{format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::arguments::{Direction, MomentSelector, TimelineFilter, VisitRequest};
use crate::debugger::event::{EventHandler, ProgressTimer};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::session::Debugger;

pub(super) fn go_to_moment(debugger: &mut Debugger, selector: &MomentSelector) -> Result<()> {
    let last_moment_id = debugger.run.get_head_id();
    let moment_id = match selector {
        MomentSelector::End => last_moment_id,
        MomentSelector::Moment(moment_id) => debugger.run.check_moment_id(*moment_id)?,
        MomentSelector::OnFork(moment_id, fork) => {
            let run = &debugger.run;
            if *moment_id > last_moment_id
                || run.resolve_named_item(&fork.to_string()).is_err()
                || run.find_owner(*fork, *moment_id) != run.find_owner(run.get_fork_id(), *moment_id)
            {
                switch_fork(debugger, *fork)?;
            }
            debugger.run.get_head_id().min(*moment_id)
        }
        MomentSelector::Row(row) => debugger.cursor.find_moment_before_row(&debugger.run, row)?,
        MomentSelector::Checkpoint(name) => {
            let checkpoints = debugger.run.get_checkpoints();
            let build_error = || {
                Error::new(ErrorKind::NotFound, format!("there is no checkpoint {}", quote_text(name)))
                    .with_hint(format_suggestion(name, checkpoints.iter().map(|checkpoint| &*checkpoint.name)))
            };
            let checkpoint =
                checkpoints.iter().find(|checkpoint| checkpoint.name == *name).ok_or_else(build_error)?.clone();
            if !debugger.run.contains_checkpoint(&checkpoint) {
                switch_fork(debugger, checkpoint.fork)?;
            }
            checkpoint.moment
        }
    };
    debugger.cursor.move_to(moment_id);
    Ok(())
}

pub(super) fn go_to_visit(debugger: &mut Debugger, request: &VisitRequest) -> Result<CommandResult> {
    let (run, program, renames) = (&debugger.run, &debugger.setup.program, &debugger.renames);
    let mut id = renames.get_new_id(&request.state);
    if !run.get_state_indices().0.contains(id) {
        id = &program.resolve_state(id)?.id;
    }
    let call_site =
        request.call_site.as_ref().map(|callers| callers.iter().map(|id| renames.get_new_id(id).clone()).collect());
    debugger.visits.index_moments(run, program, renames);
    let visits = debugger.visits.list_visits(id, &call_site);
    if visits.is_empty() {
        let is_elsewhere = !debugger.visits.list_visits(id, &None).is_empty();
        let scope = if is_elsewhere { "in this call" } else { "on this fork" };
        return Err(Error::new(ErrorKind::NotFound, format!("{id} has not run {scope}"))
            .with_hint("`toggle` sets a breakpoint on it, and `path` shows how it is reached"));
    }
    let cursor_id = debugger.cursor.get_moment_id();
    let visit_index = match request.direction {
        None => Some(visits.len() - 1),
        Some(Direction::Forward) => Some(visits.partition_point(|moment_id| *moment_id <= cursor_id)),
        Some(Direction::Backward) => visits.partition_point(|moment_id| *moment_id < cursor_id).checked_sub(1),
    };
    let visit_index = visit_index.filter(|visit_index| *visit_index < visits.len()).ok_or_else(|| {
        let side = if request.direction == Some(Direction::Forward) { "after" } else { "before" };
        Error::new(ErrorKind::NotFound, format!("{id} has no visit {side} this moment"))
    })?;
    debugger.cursor.move_to(visits[visit_index]);
    let summary = MomentContext::from_run(run, visits[visit_index])?.format_summary();
    let label = format!("Visit {} of {}. ", visit_index + 1, visits.len());
    Ok(CommandResult::Message(Line::new(TextRole::Accent, label).with_span(TextRole::Text, summary)))
}

/// Searches from the cursor to the end, then wraps to the start. If `text` is `None`, repeats the last query.
pub(super) fn search_timeline(debugger: &mut Debugger, text: Option<&str>, on_event: EventHandler) -> Result<()> {
    let query = debugger.cursor.update_search_query(text)?;
    let mut timer = ProgressTimer::start_operation(debugger);
    for moment_id in
        (debugger.cursor.get_moment_id() + 1..=debugger.run.get_head_id()).chain(0..=debugger.cursor.get_moment_id())
    {
        let entry = debugger.run.load_entry(moment_id)?;
        let moment = &entry.moment;
        let setup = debugger.run.load_setup(entry.setup_id)?;
        let line = [
            moment.state.as_deref().unwrap_or_default(),
            &describe_moment(moment, &setup),
            &format_moment_status(moment).1,
        ]
        .join(" ");
        if line.to_lowercase().contains(&query) {
            debugger.cursor.move_to(moment_id);
            return Ok(());
        }
        if timer.poll_interrupt(debugger, on_event)? {
            return Err(Error::new(ErrorKind::Interrupted, "the search was interrupted"));
        }
    }
    Err(Error::new(ErrorKind::NotFound, format!("no moment has {}", quote_text(&query))))
}

pub(super) fn set_filter(debugger: &mut Debugger, filter: Option<TimelineFilter>) -> Result<CommandResult> {
    debugger.cursor.set_filter(filter, &debugger.setup.program)?;
    let message = match debugger.cursor.get_filter() {
        Some(filter) => format!("The timeline shows only {filter}; `filter` alone shows all."),
        None => "The timeline shows every moment.".to_owned(),
    };
    Ok(CommandResult::from_message(TextRole::Text, message))
}
