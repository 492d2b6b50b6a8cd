//! Which approvals are still valid on a live app, and which writes wait for one. An answer to a decision approves the
//! writes that follow it with the values that they had then, and no others.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::approval_gate::ApprovalGate;
use super::restore_plan::list_open_entries;
use crate::base::{Name, Result, SetupId};
use crate::engine::{AssignmentSource, Machine, Scope, Stack, ValueOrigin};
use crate::ledger::{hash_rows, hash_value};
use crate::program::{Effect, Program, State, StateKind, Step, StepAction};
use crate::run::{BackendOptions, Run, Setup};

/// Returns the states that can run from `machine` until the frame at `row_depth` ends.
fn list_reachable_states<'p>(program: &'p Program, machine: &Machine, row_depth: usize) -> Vec<&'p State> {
    let callers = machine
        .stack
        .frames
        .iter()
        .skip(row_depth)
        .filter_map(|frame| Some((frame, program.get_state(&frame.caller)?)));
    let mut ids: IndexSet<&Name> =
        machine.next_state.iter().filter_map(|id| Some(&program.get_state(id)?.id)).collect();
    for (frame, caller) in callers {
        // A loop runs its body again, and a call does not.
        if frame.row.is_some() {
            ids.insert(&caller.id);
        }
        ids.extend(caller.iter_targets());
    }
    let mut states = Vec::new();
    let mut next_index = 0;
    while let Some(id) = ids.get_index(next_index) {
        next_index += 1;
        let Some(state) = program.get_state(id) else { continue };
        ids.extend(state.iter_targets().chain(program.find_body_graph(state).and_then(|body| body.entry.as_ref())));
        states.push(state);
    }
    states
}

/// Hashes the action, the request and the effects of `step`, without their positions in the file.
fn hash_write_definition(step: &Step) -> u64 {
    let effects: Vec<_> =
        step.iter_all_effects().map(|effect| Effect { offset: 0, timeout: 0.0, ..effect.clone() }).collect();
    let request = step.api.as_ref().map(|binding| &binding.template);
    hash_value(&format!(
        "{:?}",
        (step.can_commit().then(|| step.compute_fingerprint()), &step.target_param, request, effects)
    ))
}

/// Hashes each write and each value that can be sent from `machine` until the frame at `row_depth` ends.
fn hash_reachable_writes(setup: &Setup, machine: &Machine, row_depth: usize) -> HashSet<u64> {
    let states = list_reachable_states(&setup.program, machine, row_depth);
    let scope = setup.build_scope(&machine.stack);
    let has_declared_write = setup.program.states.values().filter_map(State::get_step).any(Step::is_write);
    let mut hashes = HashSet::new();
    for state in states {
        if let StateKind::Loop(spec) = &state.kind
            && let Some(rows) = setup.get_worklist(&spec.relation)
        {
            hashes.extend((0..rows.len()).map(|index| hash_value(&rows.iter_row(index).collect::<Vec<_>>())));
        }
        let Some(step) = state.get_step() else { continue };
        if step.is_write() || step.can_commit() && !has_declared_write {
            hashes.insert(hash_write_definition(step));
        }
        if let StepAction::Type { text: Some(text), param: None, .. } = &step.action {
            hashes.insert(hash_value(text));
        }
        let effect_params = step.iter_all_effects().flat_map(Effect::iter_params);
        for name in step.list_sent_params(false).chain(step.list_sent_params(true)).chain(effect_params) {
            hashes.insert(hash_value(&[name]));
            match scope.trace_value(name) {
                // An inner loop's rows are hashed above, and a later decision has a separate approval.
                Some((_, ValueOrigin::Row(_), depth)) if depth > row_depth => {}
                Some((_, ValueOrigin::Assigned(AssignmentSource::Decision), _)) | None => {}
                Some((value, ..)) => drop(hashes.insert(hash_value(&(name, value)))),
            }
        }
    }
    hashes
}

/// True if an answer to `decision_id`, given under `approved` at its position, covers all that `current` can send
/// from its position.
fn is_answer_valid(
    decision_id: &str,
    approved: (&Setup, &Machine),
    current: (&Setup, &Machine),
    stack: &Stack,
) -> bool {
    let Some(StateKind::Decision(decision)) = approved.0.program.get_state(decision_id).map(|state| &state.kind) else {
        return false;
    };
    let is_same_decision = |state: &State| matches!(&state.kind, StateKind::Decision(other) if other == decision);
    let row_depth = stack.find_row_frame_index().map_or(0, |index| index + 1);
    current.0.program.states.values().any(is_same_decision)
        && hash_reachable_writes(current.0, current.1, row_depth)
            .is_subset(&hash_reachable_writes(approved.0, approved.1, row_depth))
}

/// Returns the first moment of the fork whose answer no longer covers what the live `setup` would send. An answer
/// that was given on a scripted app or in a dry run covers nothing.
pub fn find_void_answer(run: &Run, setup: &Arc<Setup>) -> Result<Option<u32>> {
    if !run.list_setups()?.iter().any(|setup| setup.program.has_decision()) {
        return Ok(None);
    }
    let position = run.relocate_head_position(setup)?;
    for (moment_id, entry) in list_open_entries(run)? {
        let moment = &entry.moment;
        let approved = run.load_setup(entry.setup_id)?;
        let Some(decision_id) = moment.state.as_ref().filter(|_| moment.find_answer().is_some()) else { continue };
        let is_real_app = matches!(approved.options.backend, BackendOptions::Live(_) | BackendOptions::Recorded);
        if !is_real_app
            || !is_answer_valid(decision_id, (&approved, &moment.machine_after), (setup, &position), &moment.stack)
        {
            return Ok(Some(moment_id));
        }
    }
    Ok(None)
}

/// True if the next state is a decision, and the run's listed answers were given for other writes or values.
pub(super) fn are_listed_answers_void(run: &Run, setup: &Setup, machine: &Machine) -> Result<bool> {
    let is_decision =
        |id: &&Name| setup.program.get_state(id).is_some_and(|state| matches!(state.kind, StateKind::Decision(_)));
    let Some(decision_id) = machine.next_state.as_ref().filter(is_decision) else { return Ok(false) };
    let listing = run.get_approvals().iter().rev().find_map(|approval| approval.listing_setup);
    let approved = run.load_setup(listing.unwrap_or(SetupId::FIRST))?;
    let mut approved_machine = machine.clone();
    let Stack { assignments: assigned, frames } = Arc::make_mut(&mut approved_machine.stack);
    for assignments in frames.iter_mut().map(|frame| &mut frame.assignments).chain([assigned]) {
        assignments.retain(|assignment| assignment.source != AssignmentSource::User);
    }
    Ok(!is_answer_valid(decision_id, (&approved, &approved_machine), (setup, machine), &machine.stack))
}

/// Returns why `state` must be approved before its input is sent in `scope`, if it must.
pub(super) fn find_approval_reason(
    run: &Run,
    gate: &ApprovalGate,
    state: &State,
    scope: &Scope,
) -> Option<&'static str> {
    let step = state.get_step()?;
    if let Some(reason) = gate.find_reason(step) {
        return Some(reason);
    }
    run.get_approvals().iter().find(|approval| approval.is_decline())?;
    let rows = hash_rows(scope);
    let mut applicable = run
        .get_approvals()
        .iter()
        .filter(|approval| approval.rows.as_ref().is_some_and(|approved_rows| rows.starts_with(approved_rows)));
    let decline = applicable.next_back().filter(|approval| approval.is_decline())?;
    let has_observed_write = || run.get_writes().iter().any(|write| write.fingerprint == step.compute_fingerprint());
    (step.is_write() || decline.state.as_ref() == Some(&state.id) || has_observed_write())
        .then_some("a person declined to let the run continue here")
}
