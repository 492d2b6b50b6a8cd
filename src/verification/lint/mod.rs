//! Whole-program lints for the `check` command: problems that do not prevent loading, but affect a run.

mod guards;
mod values;

use std::collections::HashSet;

use super::PathFinder;
use crate::document::{Problem, Problems};
use crate::engine::Inputs;
use crate::program::{Program, State, StateKind, StepAction};

/// `inputs` has the parameters and worklists that a run would receive, to the extent that they are available.
pub fn lint_program(program: &Program, inputs: &Inputs, problems: &mut Problems) {
    values::lint_values(program, inputs, problems);
    lint_unreachable_states(program, problems);
    let mut guard_linter = guards::GuardLinter::default();
    let mut path_finder = None;
    for state in program.states.values() {
        guard_linter.lint_state(program, state, problems);
        lint_incomplete_step(state, problems);
        lint_unverified_write(state, problems);
        let is_write = state.get_step().is_some_and(|step| step.is_write());
        if let Some(handler) = state.handler.as_ref().filter(|_| is_write)
            && path_finder.get_or_insert_with(|| PathFinder::without_goals(program)).can_handler_succeed(state)
            && program.get_state(handler).and_then(State::get_step).is_none_or(|step| step.effects.is_empty())
        {
            let message =
                format!("if the write `{}` is lost, its handler `{handler}` can still end as a success", state.id);
            problems.add_problem(
                Problem::new_warning("masking_handler", state.offset, message)
                    .with_hint("lead the handler to a `halt` or `escalate` terminal"),
            );
        }
    }
}

fn lint_unreachable_states(program: &Program, problems: &mut Problems) {
    let mut reached = HashSet::new();
    let mut pending = Vec::from_iter(&program.main.entry);
    while let Some(id) = pending.pop() {
        if let Some(state) = program.get_state(id).filter(|_| reached.insert(id)) {
            pending.extend(
                state.iter_targets().chain(program.find_body_graph(state).and_then(|body| body.entry.as_ref())),
            );
        }
    }
    for (name, graph) in
        [(None, &program.main)].into_iter().chain(program.subflows.iter().map(|(name, graph)| (Some(name), graph)))
    {
        let mut unreached = program.states[graph.states.clone()].values().filter(|state| !reached.contains(&state.id));
        match name.filter(|_| graph.entry.as_ref().is_some_and(|entry| !reached.contains(entry))) {
            Some(name) => {
                if let Some(first) = unreached.next() {
                    problems.add_problem(
                        Problem::new_warning(
                            "unused_subflow",
                            first.offset,
                            format!("nothing enters the subflow `{name}`"),
                        )
                        .with_hint("call it, or remove it"),
                    );
                }
            }
            // Structural validation already reports an unreachable terminal as an error.
            None => unreached.filter(|state| !matches!(state.kind, StateKind::Terminal { .. })).for_each(|state| {
                problems.add_problem(
                    Problem::new_warning("unreachable_state", state.offset, format!("no path leads to `{}`", state.id))
                        .with_hint("add a transition to it, or remove it"),
                )
            }),
        }
    }
}

fn lint_incomplete_step(state: &State, problems: &mut Problems) {
    let Some(step) = state.get_step() else { return };
    let missing_field = match &step.action {
        _ if step.is_pointer_action() && step.anchor.is_none() && step.api.is_none() => "`anchor`",
        StepAction::Drag { to: None } => "`drag_end_anchor`",
        StepAction::Key(None) => "`key`",
        StepAction::Type { text: None, param: None, .. } => "`text` or `param`",
        _ => return,
    };
    problems.add_problem(
        Problem::new_warning(
            "incomplete_step",
            state.offset,
            format!("the step `{}` has no {missing_field}, so it always fails", step.id),
        )
        .with_hint(format!("give it {missing_field}")),
    );
}

fn lint_unverified_write(state: &State, problems: &mut Problems) {
    let Some(step) = state.get_step() else { return };
    let (code, message, hint) = match step.iter_all_effects().find(|effect| effect.placeholder) {
        Some(_) => (
            "placeholder_effect",
            "sends its write and then halts, as its effect is a placeholder",
            "bind the effect to real records, and remove `needs_operator_confirmation`",
        ),
        None if step.api.as_ref().is_some_and(|api| api.effects.is_empty() && api.web_form.is_none()) => {
            ("unverified_binding", "halts on the API tier, as its binding has no effects", "give the binding `effects`")
        }
        None if step.irreversible && step.iter_all_effects().next().is_none() => (
            "unverified_consequential_write",
            "is irreversible, and nothing verifies it",
            "give it `effects`, so that a lost write cannot pass as a success",
        ),
        None => return,
    };
    problems.add_problem(
        Problem::new_warning(code, state.offset, format!("the step `{}` {message}", step.id)).with_hint(hint),
    );
}
