//! The hashes by which a write is recognized: of its action, of the values that reach it, and of its effects.
//! They are stored, so the input of a hash must not change between releases.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::Name;
use crate::base::text::to_compact_lowercase;
use crate::engine::{BoundEffect, RowContent, Scope, compute_effect_key};
use crate::program::{Program, State, Step};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WriteIdentity {
    pub(super) action: u32,
    pub(super) is_api_request: bool,
    /// How often the same action had already run in the row.
    pub(super) occurrence: u32,
    pub(super) target_label: Option<u64>,
    /// The actions of all steps of its program, sorted. After an edit they show which steps are new.
    pub(super) program_actions: Vec<u32>,
    pub(super) program_name: u64,
    /// One hash for the row of each enclosing loop, outermost first.
    pub(super) rows: Vec<u64>,
    /// The parameters whose values reach the write.
    pub(super) inputs: Vec<(Name, ValueHash)>,
    /// The sorted hashes of `Write::values`; `None` if those were not recorded.
    pub(super) values: Option<Vec<u64>>,
    /// The sorted hashes of its bound effects.
    pub(super) effects: Vec<u64>,
    /// True if an effect depends on a parameter, so that equal effects imply the same record.
    pub(super) has_parameterized_effects: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ValueHash {
    pub exact: u64,
    /// Ignores letter case and white space.
    pub normalized: u64,
}

impl ValueHash {
    pub fn new(value: &str) -> Self {
        Self { exact: hash_value(&value), normalized: hash_value(&to_compact_lowercase(value)) }
    }
}

pub fn hash_value(value: &impl Serialize) -> u64 {
    let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Hashes a row's cells, regardless of its relation's name and of the column order.
pub(super) fn hash_row(row: &RowContent) -> u64 {
    hash_value(&row.1)
}

/// Hashes the row of each loop that encloses `scope`, outermost first.
pub fn hash_rows(scope: &Scope) -> Vec<u64> {
    scope.iter_rows().map(|row| hash_row(&scope.build_row_content(row))).collect()
}

pub(super) fn hash_values<'v>(values: impl IntoIterator<Item = &'v str>) -> Vec<u64> {
    let mut hashes: Vec<_> = values.into_iter().map(|value| hash_value(&value)).collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

pub(super) fn hash_effects(effects: &[BoundEffect]) -> Vec<u64> {
    let mut hashes: Vec<_> = effects.iter().map(|effect| hash_value(&compute_effect_key(effect))).collect();
    hashes.sort_unstable();
    hashes
}

/// Hashes the action and the target of `step`, or its API request if `is_api_request`. Returns `None` if that
/// implementation of the step cannot write.
pub(super) fn hash_action(step: &Step, is_api_request: bool) -> Option<u32> {
    let hash = if is_api_request {
        step.api.as_ref().map(|binding| hash_value(&(&binding.template.method, &binding.template.url)))
    } else {
        step.can_commit().then(|| hash_value(&step.compute_fingerprint()))
    };
    hash.map(|hash| hash as u32)
}

pub(super) fn iter_step_actions(step: &Step) -> impl Iterator<Item = u32> {
    [false, true].into_iter().filter_map(|is_api_request| hash_action(step, is_api_request))
}

/// Returns the sorted action hashes of all steps of `program`, with repetitions.
pub fn list_program_actions(program: &Program) -> Vec<u32> {
    let mut actions: Vec<_> = program.states.values().filter_map(State::get_step).flat_map(iter_step_actions).collect();
    actions.sort_unstable();
    actions
}

impl WriteIdentity {
    pub fn has_same_effects(&self, other: &Self) -> bool {
        !self.effects.is_empty() && self.effects == other.effects
    }

    pub fn get_rows(&self) -> &[u64] {
        &self.rows
    }

    /// Replaces the rows and the effects with those that a stored write recorded, and clears the values, which it did
    /// not record.
    pub fn with_recorded_content(self, rows: &[RowContent], effects: &[BoundEffect]) -> Self {
        Self { rows: rows.iter().map(hash_row).collect(), effects: hash_effects(effects), values: None, ..self }
    }
}
