//! Tracks what the current row has sent, to build the write that its next step would be.

use std::collections::{BTreeSet, HashMap};

use super::identity::{ValueHash, hash_action, hash_effects, hash_values, iter_step_actions};
use super::{Write, WriteIdentity, hash_rows, hash_value};
use crate::base::Name;
use crate::engine::{Moment, Scope, bind_effect};
use crate::program::{Program, State, Step, StepAction};

/// The inputs since the current outermost row began or, outside loops, since the run began.
#[derive(Debug, Clone, Default)]
pub struct InputTrace {
    /// The parameters whose values were sent.
    params: BTreeSet<Name>,
    /// The values that were typed since the last write, without secrets.
    typed_values: Vec<Name>,
    /// How often each action has run in the innermost row.
    action_counts: HashMap<u32, u32>,
}

/// Returns the text that `step` types, unless it is a secret, and the value of its `target_param`.
fn list_screen_values(step: &Step, scope: &Scope) -> Vec<Name> {
    let typed_value = match &step.action {
        StepAction::Type { secret: false, param: Some(param), .. } => scope.get_value(param).map(Name::from),
        StepAction::Type { secret: false, text, .. } => text.clone(),
        _ => None,
    };
    let target_value = step.target_param.as_ref().and_then(|param| scope.get_value(param)).map(Name::from);
    typed_value.into_iter().chain(target_value).collect()
}

/// Returns the values in the API request of `step`.
pub(super) fn list_request_values(step: &Step, scope: &Scope) -> Vec<Name> {
    step.api
        .as_ref()
        .map_or_else(Vec::new, |binding| binding.list_values(&|name| scope.get_value(name).map(str::to_owned)))
}

pub(super) fn bind_effects(step: &Step, is_api_request: bool, scope: &Scope) -> Vec<crate::engine::BoundEffect> {
    step.get_effects(is_api_request).iter().filter_map(|effect| bind_effect(effect, scope).ok()).collect()
}

impl InputTrace {
    /// Builds a trace in which every step of `program` has run, for use when the moments are unavailable.
    pub fn from_program(program: &Program) -> Self {
        let steps = program.states.values().filter_map(State::get_step);
        Self { params: steps.flat_map(|step| step.list_sent_params(false)).cloned().collect(), ..Self::default() }
    }

    /// Adds `moment`, which ran in `scope`. `is_write` is true if it sent or skipped a write.
    pub fn add_moment(&mut self, moment: &Moment, scope: &Scope, is_write: bool) {
        if moment.is_unfinished() {
            return;
        }
        if let Some(step) = scope.program.find_step(&moment.state).filter(|_| is_write || moment.has_acted()) {
            self.params.extend(step.list_sent_params(moment.has_used_api()).cloned());
            self.typed_values.extend(list_screen_values(step, scope));
            for action in iter_step_actions(step) {
                *self.action_counts.entry(action).or_default() += 1;
            }
        }
        let starts_row = !moment.machine_after.stack.is_row_prefix_of(&moment.stack);
        if is_write || moment.ends_row() {
            self.typed_values.clear();
        }
        if starts_row || moment.ends_row() {
            self.action_counts.clear();
            if moment.count_continuing_rows() == 0 {
                *self = Self::default();
            }
        }
    }

    /// Builds the write that `step` would send in `scope`, without an id or a sender. `program_actions` are those
    /// of the scope's program.
    pub fn build_write(&self, step: &Step, is_api_request: bool, scope: &Scope, program_actions: &[u32]) -> Write {
        let effects = bind_effects(step, is_api_request, scope);
        let values = if is_api_request {
            list_request_values(step, scope)
        } else {
            [self.typed_values.clone(), list_screen_values(step, scope)].concat()
        };
        let effect_params: Vec<_> =
            step.get_effects(is_api_request).iter().flat_map(|effect| effect.iter_params()).collect();
        let params: BTreeSet<_> =
            self.params.iter().chain(step.list_sent_params(is_api_request)).chain(effect_params.clone()).collect();
        let hash_param = |name: &Name| Some((name.clone(), ValueHash::new(scope.get_value(name)?)));
        let action = hash_action(step, is_api_request).unwrap_or_default();
        let identity = WriteIdentity {
            action,
            is_api_request,
            occurrence: self.action_counts.get(&action).copied().unwrap_or(0),
            target_label: step.anchor.as_ref().and_then(|anchor| anchor.names.first()).map(hash_value),
            program_actions: program_actions.to_vec(),
            program_name: hash_value(&scope.program.name),
            rows: hash_rows(scope),
            inputs: params.into_iter().filter_map(hash_param).collect(),
            values: Some(hash_values(values.iter().map(|value| &**value))),
            effects: hash_effects(&effects),
            has_parameterized_effects: !effect_params.is_empty(),
        };
        let mut outer_row_indices: Vec<_> = scope.iter_rows().map(|row| row.index).collect();
        let row_index = outer_row_indices.pop();
        Write {
            identity,
            step: step.id.clone(),
            fingerprint: step.compute_fingerprint(),
            rows: scope.iter_rows().map(|row| scope.build_row_content(row)).collect(),
            row_index,
            outer_row_indices,
            values,
            effects,
            is_declared: step.is_write(),
            ..Write::default()
        }
    }
}
