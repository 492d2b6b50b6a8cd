//! Computes the condition under which each step of a program acts.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::base::Name;
use crate::program::{Program, State, StateKind};
use crate::verification::decision_diagram::{Atom, Condition, DecisionDiagram};

/// The ids that two versions of a program must share for their conditions to be comparable.
pub trait SharedNumbering {
    /// For a step in both versions, returns a 1-based id, which also identifies the screen after that step.
    fn get_screen_id(&self, state: &State) -> Option<usize>;

    /// For a state that has a handler in either version, returns the atom that is true if the state fails.
    fn get_failure_atom(&self, state: &State) -> Option<Atom>;
}

struct ReachabilityAnalysis<'a> {
    program: &'a Program,
    numbering: &'a dyn SharedNumbering,
    diagram: &'a mut DecisionDiagram,
    /// The condition under which a state is entered, by state id and screen id.
    entry_conditions: HashMap<&'a Name, BTreeMap<usize, Condition>>,
    /// The condition under which a subflow returns, by name and screen id. `callers` has each subflow's call states.
    return_conditions: HashMap<&'a Name, BTreeMap<usize, Condition>>,
    callers: HashMap<&'a Name, Vec<&'a State>>,
    pending: VecDeque<(&'a State, usize)>,
    action_conditions: HashMap<Name, Condition>,
}

/// Returns the conditions by state id. A step without an entry never acts.
pub fn compute_action_conditions(
    program: &Program,
    numbering: &dyn SharedNumbering,
    diagram: &mut DecisionDiagram,
) -> HashMap<Name, Condition> {
    let (entry_conditions, return_conditions, pending, action_conditions) = Default::default();
    let mut analysis = ReachabilityAnalysis {
        program,
        numbering,
        diagram,
        entry_conditions,
        return_conditions,
        callers: HashMap::new(),
        pending,
        action_conditions,
    };
    for state in program.states.values() {
        if let StateKind::Call(subflow) = &state.kind {
            analysis.callers.entry(subflow).or_default().push(state);
        }
    }
    analysis.enter_state(program.main.entry.as_ref(), 0, Condition::ALWAYS);
    while let Some((state, screen_id)) = analysis.pending.pop_front().filter(|_| !analysis.diagram.is_limit_exceeded) {
        analysis.propagate_state(state, screen_id, analysis.entry_conditions[&state.id][&screen_id]);
    }
    analysis.action_conditions
}

/// Replaces `condition` with its disjunction with `addition`. Returns whether it changed.
fn widen_condition(condition: &mut Condition, addition: Condition, diagram: &mut DecisionDiagram) -> bool {
    let combined = diagram.build_or(*condition, addition);
    std::mem::replace(condition, combined) != combined
}

impl<'a> ReachabilityAnalysis<'a> {
    fn enter_state(&mut self, id: Option<&Name>, screen_id: usize, condition: Condition) {
        let Some(state) = id.and_then(|id| self.program.get_state(id)) else { return };
        let existing = self.entry_conditions.entry(&state.id).or_default().entry(screen_id).or_insert(Condition::NEVER);
        self.pending.extend(widen_condition(existing, condition, self.diagram).then_some((state, screen_id)));
    }

    fn propagate_state(&mut self, state: &'a State, screen_id: usize, mut condition: Condition) {
        let entry = self.program.find_body_graph(state).and_then(|body| body.entry.as_ref());
        self.enter_state(entry, screen_id, condition);
        match &state.kind {
            StateKind::Action(step) => {
                if let Some(guard) = &step.guard {
                    let guard_condition = self.diagram.build_condition(&guard.predicate, screen_id);
                    let skipped = if guard.skip_if_unmet {
                        self.diagram.build_and_not(condition, guard_condition)
                    } else {
                        Condition::NEVER
                    };
                    self.propagate_edges(state, screen_id, skipped);
                    condition = self.diagram.build_and(guard_condition, condition);
                }
                if let Some(wait) = &step.wait {
                    let wait_condition = self.diagram.build_condition(&wait.predicate, screen_id);
                    condition = self.diagram.build_and(wait_condition, condition);
                }
                widen_condition(
                    self.action_conditions.entry(state.id.clone()).or_insert(Condition::NEVER),
                    condition,
                    self.diagram,
                );
                let next_screen_id = self.numbering.get_screen_id(state).unwrap_or(screen_id);
                condition = self.propagate_failure(state, next_screen_id, condition);
                self.propagate_edges(state, next_screen_id, condition);
            }
            StateKind::Branch => {
                let unmatched = self.propagate_edges(state, screen_id, condition);
                self.enter_state(state.handler.as_ref(), screen_id, unmatched);
            }
            StateKind::Loop(_) => {
                condition = self.propagate_failure(state, screen_id, condition);
                self.propagate_edges(state, screen_id, condition);
            }
            StateKind::Call(subflow) => {
                for (screen_id, returned) in self.return_conditions.get(subflow).cloned().unwrap_or_default() {
                    let return_condition = self.diagram.build_and(returned, condition);
                    self.propagate_edges(state, screen_id, return_condition);
                }
            }
            StateKind::Decision(decision) => {
                let approved = self.diagram.build_atom(Atom::Approved(decision.output_param.clone()));
                condition = self.diagram.build_and(approved, condition);
                self.propagate_edges(state, screen_id, condition);
            }
            StateKind::Terminal { .. } => {
                self.propagate_edges(state, screen_id, condition);
            }
        }
    }

    fn propagate_failure(&mut self, state: &State, screen_id: usize, condition: Condition) -> Condition {
        let Some(failure) = self.numbering.get_failure_atom(state) else { return condition };
        let fails = self.diagram.build_atom(failure);
        let failed = self.diagram.build_and(fails, condition);
        self.enter_state(state.handler.as_ref(), screen_id, failed);
        self.diagram.build_and_not(condition, fails)
    }

    /// Returns the part of `condition` in which no edge is taken.
    fn propagate_edges(&mut self, state: &'a State, screen_id: usize, mut condition: Condition) -> Condition {
        for edge in &state.edges {
            let guard_condition =
                edge.guard.as_ref().map_or(Condition::ALWAYS, |guard| self.diagram.build_condition(guard, screen_id));
            let taken = self.diagram.build_and(guard_condition, condition);
            self.enter_state(Some(&edge.target), screen_id, taken);
            condition = self.diagram.build_and_not(condition, guard_condition);
        }
        if let Some(subflow) = self.program.find_subflow_name(&state.id).filter(|_| state.is_exit())
            && widen_condition(
                self.return_conditions.entry(subflow).or_default().entry(screen_id).or_insert(Condition::NEVER),
                condition,
                self.diagram,
            )
        {
            for caller in self.callers.get(subflow).into_iter().flatten() {
                self.pending.extend(
                    self.entry_conditions
                        .get(&caller.id)
                        .into_iter()
                        .flatten()
                        .map(|(screen_id, _)| (*caller, *screen_id)),
                );
            }
        }
        condition
    }
}
