//! Matches the states of an edited program with those of the old program. Edits may rename and reorder states,
//! so they are matched by behaviour.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::base::Name;
use crate::engine::CheckId;
use crate::program::{DismissAction, Effect, Program, State, StateKind, Step};
use crate::run::StateRenames;

pub struct Pairing {
    pub old: Arc<Program>,
    pub new: Arc<Program>,
    /// Both vectors map a state index in one program to its counterpart's index in the other.
    old_to_new: Vec<Option<usize>>,
    new_to_old: Vec<Option<usize>>,
}

/// Returns a fingerprint that is equal for states with the same behaviour, regardless of their edge targets.
fn compute_fingerprint(state: &State) -> Name {
    let format_guards =
        || state.edges.iter().filter_map(|edge| Some(edge.guard.as_ref()?.to_string())).collect::<String>();
    match &state.kind {
        StateKind::Action(step) => step.compute_fingerprint(),
        StateKind::Branch => format!("branch {}", format_guards()).into(),
        StateKind::Loop(spec) => format!("loop {}", spec.relation).into(),
        StateKind::Call(subflow) => format!("call {subflow}").into(),
        StateKind::Decision(decision) => format!("decide {}", decision.output_param).into(),
        StateKind::Terminal { outcome, .. } => outcome.get_keyword().into(),
    }
}

fn are_same_effects(old: &[Effect], new: &[Effect]) -> bool {
    let without_offset = |effect: &Effect| Effect { offset: 0, ..effect.clone() };
    old.iter().map(without_offset).eq(new.iter().map(without_offset))
}

/// Whether two steps are equal in all properties whose consequences only a live app could show.
pub fn has_same_action(old: &Step, new: &Step) -> bool {
    let get_binding =
        |step: &Step| step.api.as_ref().map(|api| (api.template.clone(), api.is_required, api.web_form.is_some()));
    (&old.action, &old.target_param, &old.surface, &old.read_gate, &old.identity_policy, get_binding(old))
        == (&new.action, &new.target_param, &new.surface, &new.read_gate, &new.identity_policy, get_binding(new))
}

fn are_same_steps(old: &Step, new: &Step) -> bool {
    let [old_checks, new_checks] = [old, new].map(|step| {
        (
            (&step.anchor, step.timeout, step.irreversible, step.needs_risk_review),
            step.guard.as_ref().map(|guard| (&guard.predicate, guard.skip_if_unmet)),
            step.wait.as_ref().map(|wait| (&wait.predicate, wait.timeout)),
            step.expect.iter().map(|expected| (&expected.check, expected.timeout)).collect::<Vec<_>>(),
        )
    });
    old_checks == new_checks
        && has_same_action(old, new)
        && old.has_same_readbacks(new)
        && [false, true].into_iter().all(|use_api| are_same_effects(old.get_effects(use_api), new.get_effects(use_api)))
}

impl Pairing {
    pub fn from_programs(old: &Arc<Program>, new: &Arc<Program>) -> Self {
        let old_to_new = vec![None; old.states.len()];
        let new_to_old = vec![None; new.states.len()];
        let mut pairing = Self { old: old.clone(), new: new.clone(), old_to_new, new_to_old };
        pairing.pair_by_key(|state| Some((state.id.clone(), compute_fingerprint(state))));
        let renames = StateRenames::from_programs(old, new);
        let renamed_ids: HashMap<_, _> =
            renames.iter().flat_map(|(old_id, new_id)| [(old_id, new_id), (new_id, new_id)]).collect();
        pairing.pair_by_key(|state| renamed_ids.get(&state.id).copied());
        pairing.pair_by_key(|state| Some(compute_fingerprint(state)));
        pairing.pair_by_key(|state| {
            Some((std::mem::discriminant(&state.get_step()?.action), state.get_step()?.anchor.as_ref()?.get_label()))
        });
        pairing.pair_by_key(|state| Some((state.id.clone(), std::mem::discriminant(&state.kind))));
        pairing
    }

    /// Pairs, in program order, the unpaired states that have equal keys.
    fn pair_by_key<K: std::hash::Hash + Eq>(&mut self, get_key: impl Fn(&State) -> Option<K>) {
        let mut unpaired = HashMap::<_, VecDeque<_>>::new();
        for (index, state) in
            self.new.states.values().enumerate().filter(|(index, _)| self.new_to_old[*index].is_none())
        {
            unpaired.entry(get_key(state)).or_default().push_back(index);
        }
        unpaired.remove(&None);
        for (index, state) in self.old.states.values().enumerate() {
            if self.old_to_new[index].is_none()
                && let Some(new_index) = unpaired.get_mut(&get_key(state)).and_then(VecDeque::pop_front)
            {
                self.old_to_new[index] = Some(new_index);
                self.new_to_old[new_index] = Some(index);
            }
        }
    }

    /// Returns the new state that is paired with the old state `id`.
    pub fn find_new_state(&self, id: &str) -> Option<&State> {
        Some(&self.new.states[self.old_to_new[self.old.states.get_index_of(id)?]?])
    }

    /// Returns the old state that is paired with the new state `id`.
    pub fn find_old_state(&self, id: &str) -> Option<&State> {
        Some(&self.old.states[self.new_to_old[self.new.states.get_index_of(id)?]?])
    }

    /// Whether both ids are `None`, or identify paired states.
    pub fn are_paired(&self, old: Option<&Name>, new: Option<&Name>) -> bool {
        old.map(|id| self.find_new_state(id).map(|state| &state.id)) == new.map(Some)
    }

    pub fn has_same_interstitials(&self) -> bool {
        let [old, new] = [&self.old, &self.new].map(|program| {
            program.interstitials.iter().map(|interstitial| {
                let dismissal = interstitial.dismissal.as_ref().map(|(method, clearance)| {
                    (if let DismissAction::Click(anchor) = method { Some(anchor) } else { None }, clearance)
                });
                (&interstitial.detect, dismissal)
            })
        });
        old.eq(new)
    }

    /// Whether `old` has the same checks, inputs and edges as its counterpart in the new program.
    pub fn is_unchanged(&self, old: &State) -> bool {
        let Some(new) = self.find_new_state(&old.id) else { return false };
        let entries =
            [(&self.old, old), (&self.new, new)].map(|(program, state)| program.find_body_graph(state)?.entry.as_ref());
        let goals = [(&self.old, old), (&self.new, new)]
            .map(|(program, state)| CheckId::ScrollGoal.resolve_check(program, state).map(|check| check.subject));
        let has_same_behaviour = match (&old.kind, &new.kind) {
            (StateKind::Action(old), StateKind::Action(new)) => are_same_steps(old, new) && goals[0] == goals[1],
            (StateKind::Loop(old), StateKind::Loop(new)) => {
                (&old.relation, old.max_iterations) == (&new.relation, new.max_iterations)
            }
            (StateKind::Decision(old), StateKind::Decision(new)) => old == new,
            (StateKind::Terminal { outcome: old, .. }, StateKind::Terminal { outcome: new, .. }) => old == new,
            (StateKind::Branch, StateKind::Branch) | (StateKind::Call(_), StateKind::Call(_)) => true,
            _ => false,
        };
        has_same_behaviour
            && self.are_paired(entries[0], entries[1])
            && self.are_paired(old.handler.as_ref(), new.handler.as_ref())
            && old.edges.len() == new.edges.len()
            && old
                .edges
                .iter()
                .zip(&new.edges)
                .all(|(old, new)| old.guard == new.guard && self.are_paired(Some(&old.target), Some(&new.target)))
    }
}
