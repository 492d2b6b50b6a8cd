//! The `path`, `walk` and `only` commands: finding a path to a state, following it, and running one state or row
//! in isolation. They execute only on forced forks.

use std::sync::Arc;

use super::head::{check_forcing_allowed, ensure_forced_fork, execute_next_state, prepare_recorder};
use super::run_loop::{RunGoal, StopReason};
use super::step::{build_stop_result, run_to_goal};
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Result, RowPath, TextRole};
use crate::debugger::arguments::OnlyTarget;
use crate::debugger::event::{EventHandler, ProgressTimer};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::inspection::{PathEntry, PathReport};
use crate::debugger::session::Debugger;
use crate::engine::{Machine, RowCursor, Stack, StackFrame, StepOverrides};
use crate::execution;
use crate::program::{Program, State, StateKind};
use crate::run::{ForkChange, MomentFlags};
use crate::verification::{PathFinder, StateExit, describe_requirements, format_path_lines};

fn build_initial_machine(program: &Program) -> Machine {
    Machine { next_state: program.main.entry.clone(), ..Machine::default() }
}

fn build_no_path_error(id: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no path leads to {id}"))
        .with_hint("`flowstep check` lists unreachable states and shadowed edges")
}

fn build_stack_frame(caller: &State) -> StackFrame {
    let row = if let StateKind::Loop(spec) = &caller.kind {
        Some(RowCursor { relation: spec.relation.clone(), index: 0 })
    } else {
        None
    };
    StackFrame { caller: caller.id.clone(), row, assignments: Vec::new() }
}

fn build_machine_at_cursor(debugger: &Debugger) -> Result<Machine> {
    if debugger.is_at_head() {
        debugger.run.relocate_head_position(&debugger.setup)
    } else {
        debugger.run.relocate_checkpoint(debugger.cursor.get_moment_id(), &debugger.setup)
    }
}

pub(super) fn show_path(debugger: &Debugger, id: &str) -> Result<CommandResult> {
    let program = &debugger.setup.program;
    let goal = &debugger.setup.program.resolve_state(id)?.id;
    let path_finder = PathFinder::from_goals(program, std::iter::once(goal));
    let path_from_cursor = build_machine_at_cursor(debugger).ok().and_then(|machine| path_finder.find_path(&machine));
    let origin = path_from_cursor.as_ref().map(|_| debugger.cursor.get_moment_id());
    let path = path_from_cursor
        .or_else(|| path_finder.find_path(&build_initial_machine(program)))
        .ok_or_else(|| build_no_path_error(goal))?;
    let steps = path
        .iter()
        .map(|(state, exit)| PathEntry { state: state.id.clone(), needs: describe_requirements(state, *exit) });
    Ok(CommandResult::Path(PathReport {
        origin,
        goal: goal.clone(),
        steps: steps.collect(),
        step_lines: format_path_lines(&path, goal),
    }))
}

/// Follows the shortest path to the state `id`, and stops immediately before it.
pub(super) fn execute_walk_command(debugger: &mut Debugger, id: &str, on_event: EventHandler) -> Result<CommandResult> {
    let program = debugger.setup.program.clone();
    let goal = &program.resolve_state(id)?.id;
    let path_finder = PathFinder::from_goals(&program, std::iter::once(goal));
    check_forcing_allowed(debugger)?;
    if build_machine_at_cursor(debugger).ok().and_then(|machine| path_finder.find_path(&machine)).is_none() {
        path_finder.find_path(&build_initial_machine(&program)).ok_or_else(|| build_no_path_error(goal))?;
        debugger.cursor.move_to(0);
    }
    ensure_forced_fork(debugger)?;
    debugger.run.record_fork_change(ForkChange::Walk { state: goal.clone() })?;
    let mut timer = ProgressTimer::start_operation(debugger);
    while let Some(machine) =
        Some(build_machine_at_cursor(debugger)?).filter(|machine| machine.next_state.as_ref() != Some(goal))
    {
        let (forced, exit) = path_finder.list_required_results(&machine);
        let kind = machine.next_state.as_ref().and_then(|id| program.get_state(id)).map(|state| &state.kind);
        let answer = match (kind, exit) {
            (Some(StateKind::Decision(decision)), Some(StateExit::Edge(edge_index))) => {
                decision.options.get(edge_index as usize).map(|option| option.id.clone())
            }
            _ => None,
        };
        let overrides = StepOverrides {
            forced_results: forced,
            answer,
            force_failure: exit == Some(StateExit::Handler),
            ..StepOverrides::default()
        };
        if prepare_recorder(debugger, &overrides)? {
            execute_next_state(debugger, &overrides)?;
        }
        if debugger.run.get_head().moment.stop.is_some() || timer.poll_interrupt(debugger, on_event)? {
            debugger.run.commit_changes()?;
            let stop_reason = if debugger.run.get_head().moment.stop.is_some() {
                StopReason::Finished
            } else {
                StopReason::Interrupted
            };
            return Ok(match build_stop_result(debugger, stop_reason)? {
                CommandResult::Stopped(stop) => CommandResult::WalkStopped { stop, goal: goal.clone() },
                result => result,
            });
        }
    }
    debugger.run.commit_changes()?;
    Ok(CommandResult::from_message(
        TextRole::Accent,
        format!("{goal} is next, on the forced fork {}.", debugger.run.get_fork_id()),
    ))
}

/// Returns the stack to run `state` in: the longest prefix of `current_stack` that ends in the subflow of `state`,
/// or else the stack along the shortest path from the start.
fn build_stack_for_state(debugger: &Debugger, state: &State, current_stack: &Stack) -> Result<Stack> {
    let program = &debugger.setup.program;
    let contains_state = |frame: &StackFrame| {
        program.get_state(&frame.caller).and_then(State::get_body_name) == program.find_subflow_name(&state.id)
    };
    let frames = match current_stack.frames.iter().rposition(contains_state) {
        Some(frame_index) => current_stack.frames[..=frame_index].to_vec(),
        None if program.find_subflow_name(&state.id).is_none() => Vec::new(),
        None => {
            let path = PathFinder::from_goals(program, std::iter::once(&state.id))
                .find_path(&build_initial_machine(program))
                .ok_or_else(|| build_no_path_error(&state.id))?;
            path.into_iter()
                .filter(|(_, exit)| *exit == StateExit::Enter)
                .map(|(caller, _)| build_stack_frame(caller))
                .collect()
        }
    };
    Ok(Stack { assignments: current_stack.assignments.clone(), frames })
}

/// Returns the loop whose body has the row at `row`, and the stack at that row's start. It prefers the loops of
/// `current_stack`.
fn build_stack_for_row<'d>(debugger: &'d Debugger, row: &RowPath, current_stack: &Stack) -> Result<(&'d State, Stack)> {
    let program = &debugger.setup.program;
    let build_not_found_error = || Error::new(ErrorKind::NotFound, format!("there is no row {row}"));
    let active_callers = current_stack.frames.iter().filter_map(|frame| program.get_state(&frame.caller));
    let (caller, mut stack) = active_callers
        .chain(program.states.values())
        .filter(|state| matches!(state.kind, StateKind::Loop(_)))
        .filter_map(|state| Some((state, build_stack_for_state(debugger, state, current_stack).ok()?)))
        .find(|(_, stack)| stack.count_rows() + 1 == row.get_indices().len())
        .ok_or_else(|| build_not_found_error().with_hint("the program has no loop at that depth"))?;
    stack.frames.push(build_stack_frame(caller));
    for (frame, &index) in stack.frames.iter_mut().filter(|frame| frame.row.is_some()).zip(row.get_indices()) {
        let Some(row_cursor) = &mut frame.row else { continue };
        let row_count = debugger.setup.get_worklist(&row_cursor.relation).map_or(0, |rows| rows.len());
        if index as usize >= row_count {
            let hint = format!("{} has {}", frame.caller, format_count(row_count, "row"));
            return Err(build_not_found_error().with_hint(hint));
        }
        if std::mem::replace(&mut row_cursor.index, index) != index {
            frame.assignments.clear();
        }
    }
    Ok((caller, stack))
}

/// Moves the cursor back to the latest start of a row that is nested as deeply as `row`, if there is one.
fn move_to_row_start(debugger: &mut Debugger, row: &RowPath) -> Result<()> {
    let mut row_start = debugger.cursor.get_moment_id();
    for moment_id in debugger.run.iter_flagged_moments(MomentFlags::BEFORE_ROW, ..=row_start).rev() {
        if debugger.run.load_entry(moment_id)?.moment.machine_after.stack.count_rows() == row.get_indices().len() {
            row_start = moment_id;
            break;
        }
    }
    debugger.cursor.move_to(row_start);
    Ok(())
}

pub(super) fn execute_only_command(
    debugger: &mut Debugger,
    target: &OnlyTarget,
    on_event: EventHandler,
) -> Result<CommandResult> {
    check_forcing_allowed(debugger)?;
    // A row needs the app in the state that it had at the start of a row.
    if let OnlyTarget::Row(row) = target {
        move_to_row_start(debugger, row)?;
    }
    let program = debugger.setup.program.clone();
    let machine = build_machine_at_cursor(debugger)?;
    let (next, stack, goal) = match target {
        OnlyTarget::State(id) => {
            let state = program.resolve_state(id)?;
            (
                Some(state.id.clone()),
                Arc::new(build_stack_for_state(debugger, state, &machine.stack)?),
                RunGoal::Steps(1),
            )
        }
        OnlyTarget::Row(row) => {
            let (caller, stack) = build_stack_for_row(debugger, row, &machine.stack)?;
            let stack = Arc::new(stack);
            (
                program.find_body_graph(caller).and_then(|body| body.entry.clone()),
                stack.clone(),
                RunGoal::StepOut(stack),
            )
        }
    };
    // A moment that is unfinished, or that ended the run, cannot be followed by another.
    if debugger.run.load_entry(debugger.cursor.get_moment_id())?.moment.stop.is_some() {
        debugger.cursor.move_to(debugger.cursor.get_moment_id().saturating_sub(1));
    }
    ensure_forced_fork(debugger)?;
    debugger.run.record_fork_change(match target.clone() {
        OnlyTarget::State(state) => ForkChange::OnlyState { state },
        OnlyTarget::Row(row_path) => ForkChange::OnlyRow { row_path },
    })?;
    execution::set_position(&mut debugger.run, &debugger.setup, Machine { next_state: next, stack, ..machine })?;
    debugger.executor.discard_recorder();
    run_to_goal(debugger, goal, on_event)
}
