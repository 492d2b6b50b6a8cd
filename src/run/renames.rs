//! Detects the states that an edit has renamed.

use std::collections::{BTreeMap, HashSet};
use std::mem::discriminant;

use super::Run;
use crate::base::{Name, Result};
use crate::program::{Program, State, StateKind};

/// Maps the old id of each renamed state to its new id.
#[derive(Debug, Clone, Default)]
pub struct StateRenames(BTreeMap<Name, Name>);

/// True if both states do the same thing, whatever their checks and edges are.
fn has_same_operation(old: &State, new: &State, new_program: &Program) -> bool {
    let has_same_body = old
        .get_body_name()
        .is_none_or(|body| Some(body) == new.get_body_name() || !new_program.subflows.contains_key(body));
    let get_label = |state: &State| Some(state.get_step()?.anchor.as_ref()?.get_label());
    has_same_body
        && match (&old.kind, &new.kind) {
            (StateKind::Action(old_step), StateKind::Action(new_step)) => {
                old_step.action == new_step.action && get_label(old) == get_label(new)
            }
            (StateKind::Loop(old), StateKind::Loop(new)) => old.relation == new.relation,
            (StateKind::Decision(old), StateKind::Decision(new)) => old.output_param == new.output_param,
            (StateKind::Terminal { outcome: old, .. }, StateKind::Terminal { outcome: new, .. }) => old == new,
            (old, new) => discriminant(old) == discriminant(new),
        }
}

/// Pairs the targets of the corresponding edges, handlers and body entries of two versions of a state.
fn iter_target_pairs<'p>(
    [old_program, new_program]: [&'p Program; 2],
    [old, new]: [&'p State; 2],
) -> impl Iterator<Item = (&'p Name, &'p Name)> {
    let has_same_edge_count = old.edges.len() == new.edges.len();
    let edges = old.edges.iter().zip(&new.edges).filter(move |_| has_same_edge_count);
    let get_entry = |program: &'p Program, state: &State| program.find_body_graph(state)?.entry.as_ref();
    edges
        .map(|(old_edge, new_edge)| (&old_edge.target, &new_edge.target))
        .chain(old.handler.iter().zip(&new.handler))
        .chain(get_entry(old_program, old).zip(get_entry(new_program, new)))
}

impl StateRenames {
    /// A state counts as renamed if its id is gone, and a link that led to it now leads to a state with a new id and
    /// the same operation. A state that was moved, split or merged does not count.
    pub fn from_programs(old: &Program, new: &Program) -> Self {
        let mut pending: Vec<_> = old.main.entry.iter().zip(&new.main.entry).collect();
        for (old_state, new_state) in old.states.values().filter_map(|state| Some((state, new.get_state(&state.id)?))) {
            pending.extend(iter_target_pairs([old, new], [old_state, new_state]));
        }
        let mut candidates = HashSet::new();
        while let Some((old_id, new_id)) = pending.pop() {
            if let (Some(old_state), Some(new_state)) = (old.get_state(old_id), new.get_state(new_id))
                && new.get_state(old_id).is_none()
                && old.get_state(new_id).is_none()
                && has_same_operation(old_state, new_state, new)
                && candidates.insert((old_id, new_id))
            {
                pending.extend(iter_target_pairs([old, new], [old_state, new_state]));
            }
        }
        // No id is in both programs, so one map counts the candidates of the old ids and of the new ones.
        let mut candidate_counts = BTreeMap::<_, u32>::new();
        for id in candidates.iter().flat_map(|(old_id, new_id)| [*old_id, *new_id]) {
            *candidate_counts.entry(id).or_default() += 1;
        }
        candidates.retain(|(old_id, new_id)| candidate_counts[old_id] == 1 && candidate_counts[new_id] == 1);
        Self(candidates.into_iter().map(|(old_id, new_id)| (old_id.clone(), new_id.clone())).collect())
    }

    /// Returns the renames from each program that the current fork of `run` has used to `program`.
    pub fn from_fork(run: &Run, program: &Program) -> Result<Self> {
        let (state_ids, state_indices) = run.get_state_indices();
        let mut is_missing: Vec<_> =
            state_ids.iter().map(|id| !id.is_empty() && program.get_state(id).is_none()).collect();
        let mut setup_ids = vec![run.get_position().0];
        if is_missing.contains(&true) {
            for (moment_id, state_index) in state_indices.iter().enumerate().rev() {
                if std::mem::take(&mut is_missing[*state_index as usize]) {
                    setup_ids.push(run.load_entry(moment_id as u32)?.setup_id);
                }
            }
        }
        setup_ids.sort_unstable();
        setup_ids.dedup();
        let mut renames = Self::default();
        for setup_id in setup_ids {
            let old_program = &run.load_setup(setup_id)?.program;
            if !std::ptr::eq(&**old_program, program) {
                renames.0.extend(Self::from_programs(old_program, program).0);
            }
        }
        Ok(renames)
    }

    /// Returns the new id of the state `id`, which is `id` itself unless it was renamed.
    pub fn get_new_id<'a>(&'a self, id: &'a Name) -> &'a Name {
        self.0.get(id).unwrap_or(id)
    }

    /// Returns the id that the state `id` has in `program`, which may be an old version or the new one.
    pub fn find_id_in<'a>(&'a self, id: &'a Name, program: &Program) -> &'a Name {
        if self.0.is_empty() || program.get_state(id).is_some() {
            return id;
        }
        let new_id = self.get_new_id(id);
        let old_ids = self.0.iter().filter(|(_, other_id)| *other_id == new_id).map(|(old_id, _)| old_id);
        std::iter::once(new_id).chain(old_ids).find(|id| program.get_state(id).is_some()).unwrap_or(id)
    }

    /// Yields each old id with its new id.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.0.iter()
    }
}
