//! Identifies the checks that a state can run, and resolves each in a given program.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{BoundEffect, Scope};
use crate::base::Name;
use crate::document::Offset;
use crate::program::{
    Anchor, DismissAction, Effect, PostconditionKind, Predicate, Program, State, StateSlot, Step, StepAction,
};

/// Identifies one check of a state. The numbers are indexes into the program's interstitials, or the state's
/// postconditions, effects or edges. The effects of an API binding are numbered after those of its step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CheckId {
    Detect(u32),
    Dismiss(u32),
    Clearance(u32),
    Guard,
    Wait,
    Target,
    /// Checks that the records can be read before the action.
    Store,
    DragEnd,
    ScrollGoal,
    Expect(u32),
    Effect(u32),
    /// An edge of the state that is `depth` frames deep.
    Edge {
        depth: u32,
        index: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CheckSubject<'p> {
    Predicate(&'p Predicate),
    Anchor(&'p Anchor),
    Check(&'p PostconditionKind),
    Effect(&'p Effect),
    Store,
}

/// A check as one program defines it.
#[derive(Debug, Clone, Copy)]
pub struct ResolvedCheck<'p> {
    pub check_id: CheckId,
    pub subject: CheckSubject<'p>,
    /// How many seconds the runtime waits for the check to become true.
    pub timeout: f64,
    pub offset: Offset,
}

impl CheckId {
    /// Returns `None` if `state` does not define this check: no guard, no anchor, an unguarded edge.
    pub fn resolve_check<'p>(self, program: &'p Program, state: &'p State) -> Option<ResolvedCheck<'p>> {
        let build_check = |subject, timeout, offset| Some(ResolvedCheck { check_id: self, subject, timeout, offset });
        match self {
            Self::Edge { index, .. } => {
                let edge = state.edges.get(index as usize)?;
                build_check(CheckSubject::Predicate(edge.guard.as_ref()?), 0.0, edge.offset)
            }
            Self::Detect(index) | Self::Dismiss(index) | Self::Clearance(index) => {
                let interstitial = program.interstitials.get(index as usize)?;
                let subject = match (self, &interstitial.dismissal) {
                    (Self::Detect(_), _) => CheckSubject::Predicate(&interstitial.detect),
                    (Self::Dismiss(_), Some((DismissAction::Click(anchor), _))) => CheckSubject::Anchor(anchor),
                    (Self::Clearance(_), Some((_, clearance))) => CheckSubject::Predicate(clearance),
                    _ => return None,
                };
                build_check(subject, 0.0, interstitial.offset)
            }
            _ => self
                .resolve_step_check(program, state, state.get_step()?)
                .and_then(|(subject, timeout, offset)| build_check(subject, timeout, offset)),
        }
    }

    fn resolve_step_check<'p>(
        self,
        program: &'p Program,
        state: &'p State,
        step: &'p Step,
    ) -> Option<(CheckSubject<'p>, f64, Offset)> {
        match (self, &step.action, &step.wait) {
            (Self::Guard, ..) => {
                step.guard.as_ref().map(|guard| (CheckSubject::Predicate(&guard.predicate), 0.0, guard.offset))
            }
            (Self::ScrollGoal, StepAction::Scroll { .. }, Some(wait)) => {
                Some((CheckSubject::Predicate(&wait.predicate), 0.0, wait.offset))
            }
            (Self::ScrollGoal, StepAction::Scroll { .. }, None) => iter_following_steps(program, state)
                .find_map(|next| next.anchor.as_ref())
                .map(|anchor| (CheckSubject::Anchor(anchor), 0.0, state.offset)),
            (Self::Wait, StepAction::Scroll { .. }, _) => None,
            (Self::Wait, _, Some(wait)) => Some((CheckSubject::Predicate(&wait.predicate), wait.timeout, wait.offset)),
            (Self::Target, ..) => {
                step.anchor.as_ref().map(|anchor| (CheckSubject::Anchor(anchor), step.timeout, step.anchor_offset))
            }
            (Self::DragEnd, StepAction::Drag { to: Some(anchor) }, _) => {
                Some((CheckSubject::Anchor(anchor), 0.0, state.offset))
            }
            (Self::Store, ..) => step.iter_all_effects().next().map(|effect| (CheckSubject::Store, 0.0, effect.offset)),
            (Self::Expect(index), ..) => step
                .expect
                .get(index as usize)
                .map(|expected| (CheckSubject::Check(&expected.check), expected.timeout, expected.offset)),
            (Self::Effect(index), ..) => step
                .iter_all_effects()
                .nth(index as usize)
                .map(|effect| (CheckSubject::Effect(effect), effect.timeout, effect.offset)),
            _ => None,
        }
    }

    /// Returns the checks of `step`, without interstitials and edges, in evaluation order.
    pub fn iter_step_checks(step: &Step) -> impl Iterator<Item = Self> + use<> {
        let preconditions = [Self::Guard, Self::Wait, Self::Target, Self::Store, Self::DragEnd, Self::ScrollGoal];
        preconditions
            .into_iter()
            .chain((0..step.expect.len() as u32).map(Self::Expect))
            .chain((0..step.effects.len() as u32).map(Self::Effect))
    }

    /// Returns the slot of its state that defines it, if it can be edited there.
    pub fn to_slot(self) -> Option<StateSlot> {
        match self {
            Self::Guard => Some(StateSlot::Guard),
            Self::Wait => Some(StateSlot::Wait),
            Self::Target => Some(StateSlot::Anchor),
            Self::Expect(index) => Some(StateSlot::Expect(index)),
            Self::Edge { index, .. } => Some(StateSlot::Edge(index)),
            _ => None,
        }
    }

    pub fn is_before_action(self) -> bool {
        !matches!(self, Self::ScrollGoal | Self::Expect(_) | Self::Effect(_) | Self::Edge { .. })
    }

    /// Returns the scope that it is evaluated in, given that of its moment.
    pub fn narrow_scope(self, moment_scope: Scope) -> Scope {
        if let Self::Edge { depth, .. } = self { moment_scope.to_outer_scope(depth as usize) } else { moment_scope }
    }
}

/// Returns the steps that the runtime expects after `state`. It follows each state's first unguarded edge, or else
/// its first edge, while the states are actions.
pub(super) fn iter_following_steps<'p>(program: &'p Program, state: &'p State) -> impl Iterator<Item = &'p Step> {
    let get_next_state = |state: &&'p State| {
        program.get_state(&state.edges.iter().find(|edge| edge.guard.is_none()).or(state.edges.first())?.target)
    };
    let mut visited = HashSet::new();
    std::iter::successors(get_next_state(&state), get_next_state)
        .take_while(move |state| visited.insert(&state.id))
        .map_while(State::get_step)
}

impl CheckSubject<'_> {
    pub fn reads_screen(self) -> bool {
        match self {
            Self::Predicate(predicate) => predicate.reads_screen(),
            Self::Anchor(_) | Self::Check(_) => true,
            Self::Effect(_) | Self::Store => false,
        }
    }
}

impl ResolvedCheck<'_> {
    /// True if both checks have the same subject and parameter values, regardless of their offsets.
    pub fn has_same_subject(&self, scope: &Scope, other: &Self, other_scope: &Scope) -> bool {
        let has_same_value = |name: &Name| scope.get_value(name) == other_scope.get_value(name);
        let bind_normalized = |effect, scope| {
            super::bind_effect(effect, scope).map(|bound| BoundEffect { offset: 0, timeout: 0.0, ..bound })
        };
        match (self.subject, other.subject) {
            (CheckSubject::Effect(first), CheckSubject::Effect(second)) => {
                bind_normalized(first, scope) == bind_normalized(second, other_scope)
            }
            (first, second) if first != second => false,
            (CheckSubject::Predicate(predicate), _) => predicate.list_params().into_iter().all(has_same_value),
            (CheckSubject::Check(check), _) => check.get_params().iter().all(has_same_value),
            _ => true,
        }
    }

    /// True if both checks must have the same result on the same evidence. The same predicate with another timeout
    /// may be evaluated on a later screen, so it is a different check.
    pub fn is_equivalent(&self, scope: &Scope, other: &Self, other_scope: &Scope) -> bool {
        self.timeout == other.timeout && self.has_same_subject(scope, other, other_scope)
    }
}

impl From<(StateSlot, u32)> for CheckId {
    /// `depth` is the stack depth of the state that has `slot`.
    fn from((slot, depth): (StateSlot, u32)) -> Self {
        match slot {
            StateSlot::Guard => Self::Guard,
            StateSlot::Wait => Self::Wait,
            StateSlot::Anchor => Self::Target,
            StateSlot::Expect(index) => Self::Expect(index),
            StateSlot::Edge(index) => Self::Edge { depth, index },
        }
    }
}
