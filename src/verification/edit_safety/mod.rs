//! The safety gate: detects the protections of writes that an edit weakens or removes.

pub(super) mod protection_losses;
mod reachability;
mod surface_changes;
mod warning_kind;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use self::protection_losses::{
    collect_loop_relations, find_recovery_states, has_identity_check, list_approval_losses, list_control_flow_losses,
    list_identity_losses, list_write_losses,
};
use self::reachability::{SharedNumbering, compute_action_conditions};
use self::surface_changes::{list_program_surface_changes, list_step_surface_changes};
pub use self::warning_kind::SafetyWarningKind;
use super::decision_diagram::{Atom, Condition, Counterexample, DecisionDiagram};
use super::{Pairing, PathFinder};
use crate::base::text::format_list;
use crate::base::{Line, Name, TextRole};
use crate::program::{Program, State, StateKind, Step};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SafetyWarning {
    pub kind: SafetyWarningKind,
    pub state: Name,
    pub message: String,
}

impl SafetyWarning {
    pub fn format_line(&self) -> Line {
        Line::new(TextRole::Text, &self.message)
            .with_prefix(TextRole::Warning, "⚠ ")
            .with_annotation(TextRole::Muted, self.kind.get_name())
    }
}

/// Selects the old or the new program of a `Pairing`.
struct ProgramSide<'a> {
    pairing: &'a Pairing,
    is_old: bool,
}

impl ProgramSide<'_> {
    fn get_state_pair<'s>(&'s self, state: &'s State) -> (Option<&'s State>, Option<&'s State>) {
        if self.is_old {
            (Some(state), self.pairing.find_new_state(&state.id))
        } else {
            (self.pairing.find_old_state(&state.id), Some(state))
        }
    }
}

impl SharedNumbering for ProgramSide<'_> {
    fn get_screen_id(&self, state: &State) -> Option<usize> {
        let (_, new) = self.get_state_pair(state).0.zip(self.get_state_pair(state).1)?;
        Some(self.pairing.new.states.get_index_of(&new.id)? + 1)
    }

    fn get_failure_atom(&self, state: &State) -> Option<Atom> {
        let (old, new) = self.get_state_pair(state);
        let has_recovery = |new: &State| old.is_some() && find_recovery_states(&self.pairing.new, new).is_some();
        let is_handled = old.is_some_and(|old| old.handler.is_some())
            || new.is_some_and(|new| new.handler.is_some() && !has_recovery(new));
        is_handled.then(|| Atom::Fails(new.unwrap_or(state).id.clone(), usize::from(new.is_some())))
    }
}

/// `observed_writes` has the ids of the old states that were observed to write, regardless of their declared risk.
pub fn list_safety_warnings(
    old: &Arc<Program>,
    new: &Arc<Program>,
    observed_writes: &HashSet<Name>,
) -> Vec<SafetyWarning> {
    let pairing = Pairing::from_programs(old, new);
    let is_declared_write = |state: &State| state.get_step().is_some_and(Step::is_write);
    let is_write = |state: &&State| {
        is_declared_write(state)
            || pairing
                .find_old_state(&state.id)
                .is_some_and(|old| is_declared_write(old) || observed_writes.contains(&old.id))
    };
    let writes: Vec<_> = new.states.values().filter(is_write).collect();
    if writes.is_empty() {
        return Vec::new();
    }
    let mut warnings = list_reachability_warnings(&pairing, &writes);
    warnings.extend(new.states.values().flat_map(|state| list_recovery_warnings(&pairing, state)));
    let path_finder = PathFinder::from_goals(new, writes.iter().map(|state| &state.id));
    let loop_relations = [old, new].map(|program| collect_loop_relations(program));
    for state in new.states.values().filter(|state| path_finder.can_reach_goal(&state.id)) {
        let Some(old_state) = pairing.find_old_state(&state.id) else { continue };
        let mut losses = match (&old_state.kind, &state.kind) {
            (StateKind::Decision(old), StateKind::Decision(new)) => list_approval_losses(old, new),
            (StateKind::Action(old), StateKind::Action(new)) => {
                [list_identity_losses(old, new), list_step_surface_changes(&pairing, old, new)].concat()
            }
            _ => Vec::new(),
        };
        if state.id == writes[0].id {
            losses.extend(list_program_surface_changes(&pairing));
        }
        if let Some((old, new)) = old_state.get_step().zip(state.get_step()).filter(|_| is_write(&state)) {
            losses.extend(list_write_losses(old, new));
            losses.extend(list_control_flow_losses(&pairing, &loop_relations, old_state, state));
        }
        warnings.extend(losses.into_iter().map(|(kind, description)| SafetyWarning {
            kind,
            state: state.id.clone(),
            message: format!("{} {description}", state.id),
        }));
    }
    let old_writes =
        old.states.values().filter(|state| is_declared_write(state) || observed_writes.contains(&state.id));
    let old_path_finder = PathFinder::from_goals(old, old_writes.map(|state| &state.id));
    let is_dropped = |state: &&State| {
        pairing.find_new_state(&state.id).is_none()
            && !is_declared_write(state)
            && old_path_finder.can_reach_goal(&state.id)
    };
    for state in old.states.values().filter(is_dropped).filter(|state| state.get_step().is_some_and(has_identity_check))
    {
        let message = format!("{} is removed, and with it a write's identity check", state.id);
        warnings.push(SafetyWarning { kind: SafetyWarningKind::Identity, state: state.id.clone(), message });
    }
    warnings
}

/// Lists the writes in a new handler of `state` that recovers from its step's failure.
fn list_recovery_warnings(pairing: &Pairing, state: &State) -> Vec<SafetyWarning> {
    let is_new = pairing.find_old_state(&state.id).is_some_and(|old| old.handler.is_none());
    let (Some(step), Some(recovery_states)) =
        (state.get_step(), find_recovery_states(&pairing.new, state).filter(|_| is_new))
    else {
        return Vec::new();
    };
    let build_warning = |other: &State| {
        let recovery_step = other.get_step()?;
        let (kind, message) = match step.is_write() && step.compute_fingerprint() == recovery_step.compute_fingerprint()
        {
            true if list_write_losses(step, recovery_step).is_empty()
                && list_identity_losses(step, recovery_step).is_empty() =>
            {
                (
                    SafetyWarningKind::Retry,
                    format!("{} is sent a second time, as {}, after it has failed", state.id, other.id),
                )
            }
            // A recovery step may verify the failed step's effects after an input that writes nothing.
            false
                if !recovery_step.irreversible
                    && recovery_step.api.is_none()
                    && recovery_step.effects.len() <= step.effects.len() =>
            {
                return None;
            }
            _ => (SafetyWarningKind::NewWrite, format!("{} would be a new write", other.id)),
        };
        Some(SafetyWarning { kind, state: other.id.clone(), message })
    };
    recovery_states.into_iter().filter_map(build_warning).collect()
}

fn list_reachability_warnings(pairing: &Pairing, writes: &[&State]) -> Vec<SafetyWarning> {
    let mut diagram = DecisionDiagram::default();
    let old_conditions = compute_action_conditions(&pairing.old, &ProgramSide { pairing, is_old: true }, &mut diagram);
    let new_conditions = compute_action_conditions(&pairing.new, &ProgramSide { pairing, is_old: false }, &mut diagram);
    let mut by_cause = IndexMap::<_, Vec<_>>::new();
    for write in writes
        .iter()
        .filter(|write| {
            diagram.is_limit_exceeded
                || new_conditions.get(&write.id).is_some_and(|condition| *condition != Condition::NEVER)
        })
        .collect::<Vec<_>>()
    {
        let get_condition = |conditions: &std::collections::HashMap<Name, Condition>, id| {
            conditions.get(id).copied().unwrap_or(Condition::NEVER)
        };
        let counterexample = pairing.find_old_state(&write.id).map(|old_state| {
            diagram.find_counterexample(
                get_condition(&new_conditions, &write.id),
                get_condition(&old_conditions, &old_state.id),
            )
        });
        let cause = match counterexample {
            None => (SafetyWarningKind::NewWrite, "would be a new write".to_owned()),
            _ if diagram.is_limit_exceeded => (
                SafetyWarningKind::Reach,
                "may be reached in more cases: the guards on its paths are too complex to compare".to_owned(),
            ),
            Some(None) => continue,
            Some(Some(Counterexample::Undescribed)) => {
                (SafetyWarningKind::Reach, "can now write in more cases".to_owned())
            }
            Some(Some(Counterexample::Causes(causes))) if causes.is_empty() => {
                (SafetyWarningKind::Reach, "could not be reached, and now can".to_owned())
            }
            Some(Some(Counterexample::Causes(causes))) => {
                (SafetyWarningKind::Reach, format!("can now also write when {}", causes.join(" and ")))
            }
        };
        by_cause.entry(cause).or_default().push(&write.id);
    }
    by_cause
        .into_iter()
        .map(|((kind, description), ids)| SafetyWarning {
            kind,
            state: ids[0].clone(),
            message: format!("{} {description}", format_list(ids)),
        })
        .collect()
}
