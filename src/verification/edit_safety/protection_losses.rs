//! The protections that a state has lost, relative to its counterpart in the old program.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::warning_kind::SafetyWarningKind;
use crate::analysis::format_effect;
use crate::base::Name;
use crate::program::{Decision, Effect, Program, State, StateKind, Step};
use crate::verification::{Pairing, PathFinder};

/// Pairs of a `SafetyWarning` kind and a description.
pub type ProtectionLosses = Vec<(SafetyWarningKind, String)>;

pub(super) fn collect_losses<const N: usize>(
    kind: SafetyWarningKind,
    candidates: [(bool, &str); N],
) -> ProtectionLosses {
    candidates
        .into_iter()
        .filter(|(is_lost, _)| *is_lost)
        .map(|(_, description)| (kind, description.to_owned()))
        .collect()
}

pub fn has_identity_check(step: &Step) -> bool {
    step.target_param.is_some() || step.anchor.as_ref().is_some_and(|anchor| anchor.has_identity())
}

pub fn list_identity_losses(old: &Step, new: &Step) -> ProtectionLosses {
    let [(old_text, old_row_identity), (new_text, new_row_identity)] = [old, new]
        .map(|step| step.anchor.as_ref().map_or((&None, &None), |anchor| (&anchor.identity, &anchor.row_identity)));
    let is_dropped = has_identity_check(old) && !has_identity_check(new);
    let is_changed = old_text.is_some() && old_text != new_text
        || old_row_identity.is_some() && old_row_identity != new_row_identity;
    collect_losses(
        SafetyWarningKind::Identity,
        [
            (is_dropped, "no longer checks the identity of its record"),
            (
                old.identity_policy.is_some() && old.identity_policy != new.identity_policy,
                "has another qualified identity policy, or none",
            ),
            (!is_dropped && is_changed, "checks its record against other or less evidence"),
            (
                !is_dropped && old.target_param.is_some() && old.target_param != new.target_param,
                "no longer picks its record by the same parameter",
            ),
        ],
    )
}

/// Whether `new` confirms a write only if `old` would.
fn is_as_strict(old: &Effect, new: &Effect) -> bool {
    let get_strictness_flags =
        |effect: &Effect| [effect.new_only, effect.forbid_loss, effect.forbid_change, !effect.placeholder];
    let [old_fields, new_fields] =
        [old, new].map(|effect| (effect.kind, effect.count, &effect.field, &effect.value, &effect.new_records));
    old.placeholder
        || old_fields == new_fields
            && old.selector.iter().all(|pair| new.selector.contains(pair))
            && (old.key.is_none() || (&old.key, &old.key_field) == (&new.key, &new.key_field))
            && get_strictness_flags(old).into_iter().zip(get_strictness_flags(new)).all(|(old, new)| new || !old)
}

pub fn list_write_losses(old: &Step, new: &Step) -> ProtectionLosses {
    let is_irreversible = |step: &Step| step.iter_all_effects().any(|effect| effect.irreversible);
    let mut losses = collect_losses(
        SafetyWarningKind::Risk,
        [
            (old.irreversible && !new.irreversible, "is no longer marked irreversible"),
            (old.needs_risk_review && !new.needs_risk_review, "no longer requires a review of its risk"),
            (
                is_irreversible(old) && !is_irreversible(new) && new.iter_all_effects().next().is_some(),
                "no longer marks its effect irreversible",
            ),
            (old.read_gate.is_some() && old.read_gate != new.read_gate, "has another read_gate, or none"),
        ],
    );
    for use_api in [false, true].into_iter().filter(|use_api| !use_api || new.api.is_some()) {
        let weakened = old
            .get_effects(use_api)
            .iter()
            .filter(|old| !new.get_effects(use_api).iter().any(|new| is_as_strict(old, new)));
        losses.extend(weakened.map(|effect| {
            (
                SafetyWarningKind::Effect,
                format!(
                    "no longer verifies, or verifies less strictly: {}",
                    format_effect(effect, ToString::to_string)
                ),
            )
        }));
    }
    let has_readback = old.iter_all_effects().any(|effect| old.find_readback(effect).is_some());
    losses.extend(collect_losses(
        SafetyWarningKind::Effect,
        [(has_readback && !old.has_same_readbacks(new), "reads its effects back in another way, or not at all")],
    ));
    let dropped = old.expect.iter().filter(|old| new.expect.iter().all(|new| new.check != old.check));
    losses.extend(
        dropped.map(|expected| (SafetyWarningKind::Check, format!("no longer checks afterwards: {}", expected.check))),
    );
    losses.extend(collect_losses(
        SafetyWarningKind::Target,
        [(old.compute_fingerprint() != new.compute_fingerprint(), "acts on another target, or in another way")],
    ));
    let is_guarded = new.guard.is_some() || new.wait.is_some() || has_identity_check(new);
    losses.extend(collect_losses(
        SafetyWarningKind::Reach,
        [(
            old.api.is_none() && new.api.is_some() && is_guarded,
            "has gained an API binding, which is sent without its guard or identity check",
        )],
    ));
    losses
}

/// Lists the losses in the control flow around a write: its handler and its enclosing loops.
/// The relations whose rows a subflow is repeated for, by the subflow's name.
pub type LoopRelations<'p> = HashMap<&'p Name, IndexSet<&'p Name>>;

pub fn collect_loop_relations(program: &Program) -> LoopRelations<'_> {
    let mut relations = LoopRelations::new();
    for spec in program.iter_loops() {
        relations.entry(&spec.body).or_default().insert(&spec.relation);
    }
    relations
}

pub fn list_control_flow_losses(
    pairing: &Pairing,
    [old_loops, new_loops]: &[LoopRelations; 2],
    old: &State,
    new: &State,
) -> ProtectionLosses {
    let count_relations = |program: &Program, loops: &LoopRelations, state: &State| {
        program.find_subflow_name(&state.id).and_then(|subflow| loops.get(subflow)).map_or(0, IndexSet::len)
    };
    let is_new_handler = new.handler.is_some()
        && !pairing.are_paired(old.handler.as_ref(), new.handler.as_ref())
        && (old.handler.is_some() || find_recovery_states(&pairing.new, new).is_none());
    let mut losses = collect_losses(
        SafetyWarningKind::Handler,
        [(
            is_new_handler && PathFinder::without_goals(&pairing.new).can_handler_succeed(new),
            "has a new handler, which would let the run continue after a failed write",
        )],
    );
    losses.extend(collect_losses(
        SafetyWarningKind::Reach,
        [(
            count_relations(&pairing.new, new_loops, new) > count_relations(&pairing.old, old_loops, old),
            "is now repeated for the rows of a loop",
        )],
    ));
    losses
}

pub fn list_approval_losses(old: &Decision, new: &Decision) -> ProtectionLosses {
    let needs_less_evidence = old.options.iter().any(|old| {
        new.options.iter().any(|new| new.value == old.value && !old.evidence.iter().all(|id| new.evidence.contains(id)))
    });
    collect_losses(
        SafetyWarningKind::Approval,
        [
            (!new.roles.iter().all(|role| old.roles.contains(role)), "may be answered by more roles"),
            (needs_less_evidence, "requires less evidence"),
            (new.expiry_seconds > old.expiry_seconds, "may be answered for longer"),
        ],
    )
}

/// Returns the states of the handler of `state` if it recovers from the step's failure: every path through them
/// either halts, or passes all of the step's checks and then takes the step's edges.
pub fn find_recovery_states<'p>(program: &'p Program, state: &'p State) -> Option<Vec<&'p State>> {
    const MAX_RECOVERY_STATES: usize = 64;
    let step = state.get_step().filter(|step| !step.expect.is_empty() || !step.effects.is_empty())?;
    let iter_edges = |state: &'p State| state.edges.iter().map(|edge| (&edge.guard, &edge.target));
    let completes_recovery = |other: &'p State| {
        other.handler.is_none()
            && iter_edges(other).eq(iter_edges(state))
            && other.get_step().is_some_and(|last| {
                !last.guard.as_ref().is_some_and(|guard| guard.skip_if_unmet)
                    && step.expect.iter().all(|old| last.expect.iter().any(|new| new.check == old.check))
                    && step.effects.iter().all(|old| last.effects.iter().any(|new| is_as_strict(old, new)))
            })
    };
    let mut state_ids = IndexSet::from([state.handler.as_ref()?]);
    let mut visited_count = 0;
    while let Some(id) = state_ids.get_index(visited_count) {
        let other =
            program.get_state(id).filter(|other| other.id != state.id && visited_count < MAX_RECOVERY_STATES)?;
        match other.kind {
            _ if completes_recovery(other) => {}
            StateKind::Action(_) | StateKind::Branch | StateKind::Terminal { .. } if !other.is_exit() => {
                state_ids.extend(other.iter_targets())
            }
            _ => return None,
        }
        visited_count += 1;
    }
    state_ids.into_iter().map(|id| program.get_state(id)).collect()
}
