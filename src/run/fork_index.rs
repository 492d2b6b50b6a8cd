//! An in-memory index of the current fork, five bytes per moment, so that counts and searches need not decode the
//! moments.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::MomentEntry;
use crate::base::{ForkId, Name};
use crate::engine::{CheckId, EffectKey, Fact, Truth};

/// A bit set of the notable properties of a moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MomentFlags(u8);

impl MomentFlags {
    pub const WRITE: Self = Self(1);
    pub const HAZARD: Self = Self(2);
    pub const HANDLED: Self = Self(4);
    pub const HALT: Self = Self(8);
    pub const FALSE_GUARD: Self = Self(16);
    /// A row starts with the next moment.
    pub const BEFORE_ROW: Self = Self(32);
    pub const FAILURE: Self = Self(Self::HANDLED.0 | Self::HALT.0);

    pub fn from_entry(entry: &MomentEntry) -> Self {
        let get_fact_flags = |fact: &Fact| match fact {
            Fact::Hazard(_) => Self::HAZARD,
            Fact::Handled(_) | Fact::RowRejected(_) => Self::HANDLED,
            Fact::NextRow(_) => Self::BEFORE_ROW,
            Fact::Checked(judgement) if judgement.check_id == CheckId::Guard && judgement.truth == Truth::False => {
                Self::FALSE_GUARD
            }
            _ => Self::default(),
        };
        let entry_flags = [(entry.has_written, Self::WRITE), (entry.moment.get_halt().is_some(), Self::HALT)];
        entry
            .moment
            .facts
            .iter()
            .map(get_fact_flags)
            .chain(entry_flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)))
            .collect()
    }

    /// Counts the elements of `flags` that have a flag in common with `self`.
    pub fn count_matches(self, flags: &[Self]) -> usize {
        // Each chunk's count fits in a `u8`, so the additions can be vectorized.
        let count_in_chunk =
            |chunk: &[Self]| chunk.iter().fold(0u8, |count, flags| count.wrapping_add(flags.contains_any(self).into()));
        flags.chunks(224).map(|chunk| usize::from(count_in_chunk(chunk))).sum()
    }

    /// True if `self` and `others` have a flag in common.
    pub fn contains_any(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }
}

impl FromIterator<MomentFlags> for MomentFlags {
    fn from_iter<I: IntoIterator<Item = Self>>(flags: I) -> Self {
        Self(flags.into_iter().fold(0, |combined, flags| combined | flags.0))
    }
}

/// The stored outline of one batch.
#[derive(Default, Serialize, Deserialize)]
pub struct BatchOutline {
    names: Vec<Name>,
    states: Vec<u16>,
    marks: Vec<MomentFlags>,
    confirmed: Vec<(u32, EffectKey)>,
}

impl BatchOutline {
    /// Removes the keys of confirmed effects, since they are hashes of the effects' values.
    pub fn into_redacted(self) -> Self {
        Self { confirmed: Vec::new(), ..self }
    }
}

#[derive(Default)]
pub struct ForkIndex {
    /// The distinct state ids. The start of the run has the empty id.
    pub state_ids: IndexSet<Name>,
    /// For each moment, the index of its state in `state_ids`.
    pub state_indices: Vec<u32>,
    pub flags: Vec<MomentFlags>,
    /// The fork and the first moment of each closed batch.
    pub batches: Vec<(ForkId, u32)>,
    /// Each confirmed effect, with the id of the moment that first confirmed it.
    confirmations: Vec<(u32, EffectKey)>,
    pub confirmed_effects: HashSet<EffectKey>,
}

impl ForkIndex {
    pub fn len(&self) -> u32 {
        self.state_indices.len() as u32
    }

    pub fn push_entry(&mut self, entry: &MomentEntry) {
        for fact in &entry.moment.facts {
            if let Fact::EffectConfirmed(key) = fact
                && self.confirmed_effects.insert(*key)
            {
                self.confirmations.push((self.len(), *key));
            }
        }
        let state_id = entry.moment.state.as_deref().unwrap_or_default();
        let state_index =
            self.state_ids.get_index_of(state_id).unwrap_or_else(|| self.state_ids.insert_full(state_id.into()).0);
        self.state_indices.push(state_index as u32);
        self.flags.push(MomentFlags::from_entry(entry));
    }

    pub fn truncate_moments(&mut self, moment_count: u32) {
        self.state_indices.truncate(moment_count as usize);
        self.flags.truncate(moment_count as usize);
        self.batches.truncate(self.batches.partition_point(|(_, first_moment_id)| *first_moment_id < moment_count));
        while let Some((_, key)) = self.confirmations.pop_if(|(moment_id, _)| *moment_id >= moment_count) {
            self.confirmed_effects.remove(&key);
        }
    }

    pub fn iter_confirmed_effects(&self, end_moment_id: u32) -> impl Iterator<Item = EffectKey> {
        self.confirmations.iter().take_while(move |(moment_id, _)| *moment_id < end_moment_id).map(|(_, key)| *key)
    }

    /// Returns the outline of the moments from `first_moment_id` onwards, for storage.
    pub fn build_outline(&self, first_moment_id: u32) -> BatchOutline {
        let mut used_states = IndexSet::new();
        let states = self.state_indices[first_moment_id as usize..]
            .iter()
            .map(|state| used_states.insert_full(*state).0 as u16)
            .collect();
        BatchOutline {
            names: used_states.iter().map(|state| self.state_ids[*state as usize].clone()).collect(),
            states,
            marks: self.flags[first_moment_id as usize..].to_vec(),
            confirmed: self.confirmations
                [self.confirmations.partition_point(|(moment_id, _)| *moment_id < first_moment_id)..]
                .to_vec(),
        }
    }

    pub fn append_outline(&mut self, fork_id: ForkId, outline: BatchOutline) {
        self.batches.push((fork_id, self.len()));
        let state_indices: Vec<_> =
            outline.names.into_iter().map(|name| self.state_ids.insert_full(name).0 as u32).collect();
        self.state_indices
            .extend(outline.states.iter().map(|&state| state_indices.get(usize::from(state)).copied().unwrap_or(0)));
        self.flags.extend(outline.marks);
        self.flags.resize(self.state_indices.len(), MomentFlags::default());
        self.confirmations.extend(outline.confirmed.into_iter().filter(|(_, key)| self.confirmed_effects.insert(*key)));
    }
}
