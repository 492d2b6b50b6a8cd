//! Shortest paths through a program to a set of goal states, and the guard results that those paths require.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::base::{Line, Name, TextRole};
use crate::engine::{CheckId, Machine};
use crate::program::{Predicate, Program, State, StateKind, StateSlot};

/// The transition by which execution leaves a state.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StateExit {
    Edge(u32),
    Handler,
    /// Into the body of a loop or a call.
    Enter,
    /// The end of the state's graph.
    Return,
}

pub struct PathFinder<'p> {
    program: &'p Program,
    /// Each state's distance to the nearest goal. `end_distances` has its distance to a successful end of its graph.
    goal_distances: HashMap<&'p Name, u32>,
    end_distances: HashMap<&'p Name, u32>,
    /// The subflows that are entered by a state from which a goal is reachable.
    entered_subflows: HashSet<&'p Name>,
}

/// Yields the exits from `state` to other states. A call's edges are taken after its body returns.
fn iter_exits<'p>(program: &'p Program, state: &'p State) -> impl Iterator<Item = (StateExit, &'p Name)> {
    let reachable_count =
        state.edges.iter().position(|edge| edge.guard.is_none()).map_or(state.edges.len(), |index| index + 1);
    let edges =
        state.edges[..reachable_count].iter().zip(0..).map(|(edge, index)| (StateExit::Edge(index), &edge.target));
    let body =
        program.find_body_graph(state).and_then(|body| body.entry.as_ref()).map(|entry| (StateExit::Enter, entry));
    edges.chain(body).chain(state.handler.iter().map(|handler| (StateExit::Handler, handler)))
}

/// Searches breadth-first backwards from `goals`, along the exits that `can_follow` accepts.
fn compute_distances<'p>(
    program: &'p Program,
    goals: impl Iterator<Item = &'p Name>,
    can_follow: fn(StateExit) -> bool,
) -> HashMap<&'p Name, u32> {
    let mut predecessors = HashMap::<_, Vec<_>>::new();
    for state in program.states.values() {
        iter_exits(program, state)
            .filter(|(exit, _)| can_follow(*exit))
            .for_each(|(_, target)| predecessors.entry(target).or_default().push(&state.id));
    }
    let mut pending: VecDeque<_> = goals.collect();
    let mut distances: HashMap<_, _> = pending.iter().map(|id| (*id, 0)).collect();
    while let Some(id) = pending.pop_front() {
        for predecessor in predecessors.remove(id).unwrap_or_default() {
            if !distances.contains_key(predecessor) {
                distances.insert(predecessor, distances[id] + 1);
                pending.push_back(predecessor);
            }
        }
    }
    distances
}

impl<'p> PathFinder<'p> {
    pub fn from_goals(program: &'p Program, goals: impl Iterator<Item = &'p Name>) -> Self {
        let ends = program.states.values().filter(|state| state.is_exit()).map(|state| &state.id);
        let goal_distances = compute_distances(program, goals, |_| true);
        Self {
            program,
            entered_subflows: goal_distances.keys().filter_map(|id| program.get_state(id)?.get_body_name()).collect(),
            goal_distances,
            end_distances: compute_distances(program, ends, |exit| exit != StateExit::Enter),
        }
    }

    pub fn without_goals(program: &'p Program) -> Self {
        Self::from_goals(program, std::iter::empty())
    }

    /// Whether a successful end of the graph is reachable from the handler of `state`.
    pub fn can_handler_succeed(&self, state: &State) -> bool {
        state.handler.as_ref().is_some_and(|handler| self.end_distances.contains_key(handler))
    }

    /// Whether a goal is reachable from the state `id`, directly or after a return to any of its callers.
    pub fn can_reach_goal(&self, id: &Name) -> bool {
        self.goal_distances.contains_key(id)
            || self.end_distances.contains_key(id)
                && self.program.find_subflow_name(id).is_some_and(|subflow| self.entered_subflows.contains(subflow))
    }

    /// Returns the exit nearest to a goal, or else the exit nearest to the end of the state's graph.
    fn choose_exit(&self, state: &'p State, has_returned: bool) -> Option<(StateExit, Option<&'p Name>)> {
        let iter_candidates =
            || iter_exits(self.program, state).filter(|(exit, _)| !has_returned || matches!(exit, StateExit::Edge(_)));
        let find_nearest = |distances: &HashMap<_, u32>, may_enter: bool| {
            iter_candidates()
                .filter(|(exit, _)| may_enter || *exit != StateExit::Enter)
                .filter_map(|(exit, target)| Some((distances.get(target)?, exit, target)))
                .min_by_key(|(distance, ..)| **distance)
                .map(|(_, exit, target)| (exit, Some(target)))
        };
        find_nearest(&self.goal_distances, true)
            .or(state.is_exit().then_some((StateExit::Return, None)))
            .or_else(|| find_nearest(&self.end_distances, false))
    }

    /// Returns the states from the position of `machine` to the nearest goal, each with its exit. A loop or a call
    /// whose body the path does not enter counts as one state.
    pub fn find_path(&self, machine: &Machine) -> Option<Vec<(&'p State, StateExit)>> {
        let mut callers = machine.stack.frames.iter().map(|frame| &frame.caller);
        let mut state = self.program.get_state(machine.next_state.as_ref()?)?;
        let mut has_returned = false;
        let mut path = Vec::new();
        while has_returned || self.goal_distances.get(&state.id) != Some(&0) {
            let (exit, target) = self.choose_exit(state, has_returned)?;
            path.push((state, exit));
            state = self.program.get_state(target.or_else(|| callers.next_back())?)?;
            has_returned = target.is_none();
        }
        Some(path)
    }

    /// Returns the check results that the next moment needs to follow the path, and the exit of its state, which is
    /// `Handler` if its step must fail.
    pub fn list_required_results(&self, machine: &Machine) -> (Vec<(CheckId, bool)>, Option<StateExit>) {
        let callers = machine.stack.frames.iter().map(|frame| (&frame.caller, true));
        let state_ids = callers.chain(machine.next_state.iter().map(|id| (id, false))).zip(0..);
        let mut results = Vec::new();
        let mut next_state_exit = None;
        for ((id, has_returned), depth) in state_ids {
            let Some((state, (exit, _))) =
                self.program.get_state(id).and_then(|state| Some((state, self.choose_exit(state, has_returned)?)))
            else {
                continue;
            };
            results.extend(
                list_required_guards(state, exit)
                    .into_iter()
                    .map(|(slot, is_true)| (CheckId::from((slot, depth)), is_true)),
            );
            next_state_exit = (!has_returned).then_some(exit);
        }
        (results, next_state_exit)
    }
}

/// Lists the result that each predicate of `state` must have for `exit` to be taken.
fn list_required_guards(state: &State, exit: StateExit) -> Vec<(StateSlot, bool)> {
    let has_halting_guard =
        state.get_step().and_then(|step| step.guard.as_ref()).is_some_and(|guard| !guard.skip_if_unmet);
    let get_requirement = |(slot, ..): (StateSlot, _, _)| match (slot, exit) {
        (StateSlot::Edge(index), StateExit::Edge(taken)) => (index <= taken).then_some((slot, index == taken)),
        (StateSlot::Edge(_), StateExit::Handler) => matches!(state.kind, StateKind::Branch).then_some((slot, false)),
        (StateSlot::Guard, StateExit::Edge(_) | StateExit::Return) => has_halting_guard.then_some((slot, true)),
        (StateSlot::Wait, StateExit::Edge(_) | StateExit::Return) => Some((slot, true)),
        _ => None,
    };
    state.iter_predicates().filter_map(get_requirement).collect()
}

/// Describes the requirements for leaving `state` by `exit`.
pub fn describe_requirements(state: &State, exit: StateExit) -> Vec<String> {
    match (&state.kind, exit) {
        (StateKind::Decision(decision), StateExit::Edge(index)) => {
            Vec::from_iter(decision.options.get(index as usize).map(|option| format!("the answer {}", option.id)))
        }
        (StateKind::Action(_), StateExit::Handler) => vec!["its step to fail".to_owned()],
        (StateKind::Loop(spec), StateExit::Handler) => vec![format!("more than {} rows", spec.max_iterations)],
        (StateKind::Loop(spec), StateExit::Enter) => vec![format!("a row in {}", spec.relation)],
        _ => {
            let required = list_required_guards(state, exit);
            let format_requirement = |(slot, predicate, _): (StateSlot, &Predicate, _)| {
                required
                    .iter()
                    .find(|(other, _)| *other == slot)
                    .map(|(_, is_true)| format!("{predicate} to be {is_true}"))
            };
            state.iter_predicates().filter_map(format_requirement).collect()
        }
    }
}

pub fn format_path_lines(path: &[(&State, StateExit)], goal: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for (state, exit) in path {
        let requirements = describe_requirements(state, *exit);
        lines.push(
            Line::new(if requirements.is_empty() { TextRole::Muted } else { TextRole::Strong }, &state.id)
                .with_prefix(TextRole::Accent, if requirements.is_empty() { "○ " } else { "◆ " }),
        );
        lines.extend(requirements.iter().map(|requirement| {
            Line::new(TextRole::Muted, "needs ")
                .with_span(TextRole::Value, requirement)
                .with_tree_prefix("│   ", "│     ")
        }));
    }
    lines.push(Line::new(TextRole::Good, goal).with_prefix(TextRole::Good, "▶ "));
    lines
}
