//! The append-only log of changes that defines the versions of the records. To continue from a previous version, a
//! new log branches at that version, so a rewind copies nothing and reuses the indexes.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{RecordRow, RecordValue, Secrets, SlotChange};
use crate::base::{Name, RecordsVersion};

/// A search visits every ancestor log, so beyond this depth a branch copies the changes instead.
const MAX_BRANCH_DEPTH: usize = 32;

type IndexList = SmallVec<[u32; 4]>;

#[derive(Debug, Default)]
pub(super) struct ChangeLog {
    /// The log that contains the versions up to `base_version`.
    parent: Option<Arc<ChangeLog>>,
    base_version: u32,
    local: Mutex<LocalChanges>,
}

/// The changes that one log adds to those of its parent.
#[derive(Debug, Default)]
struct LocalChanges {
    /// Each change, with the number of slots that have been allocated once it is applied.
    changes: Vec<(SlotChange, u32)>,
    /// For each slot, the indexes in `changes` of the changes to it.
    slots: HashMap<u32, IndexList>,
    /// The index of each field, built when the field is first searched.
    indexes: HashMap<Name, FieldIndex>,
    has_concealed_secrets: bool,
}

#[derive(Debug, Default)]
struct FieldIndex {
    indexed_count: usize,
    /// Maps the hash of a value to the slots that have had that value.
    slots: HashMap<u64, IndexList>,
}

fn hash_text(value: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl LocalChanges {
    fn push_change(&mut self, change: SlotChange, slot_count: u32) {
        let is_concealed =
            |(_, value): &(Name, RecordValue)| matches!(value, RecordValue::Text(text) if Secrets::is_concealed(text));
        self.has_concealed_secrets |= change.record.as_ref().is_some_and(|record| record.0.iter().any(is_concealed));
        self.slots.entry(change.slot).or_default().push(self.changes.len() as u32);
        let slot_count =
            self.changes.last().map_or(slot_count, |(_, slot_count)| *slot_count).max(change.slot.saturating_add(1));
        self.changes.push((change, slot_count));
    }

    fn find_slots_with_value(&mut self, field: &Name, value: &str) -> &[u32] {
        let index = self.indexes.entry(field.clone()).or_default();
        for (SlotChange { slot, record }, _) in &self.changes[index.indexed_count..] {
            let Some(record) = record else { continue };
            let slots = index.slots.entry(hash_text(&record.get_field(field).to_text())).or_default();
            // Skips recent duplicates, so that a record that every row updates is not listed once for each update.
            if !slots.iter().rev().take(16).any(|existing| existing == slot) {
                slots.push(*slot);
            }
        }
        index.indexed_count = self.changes.len();
        index.slots.get(&hash_text(value)).map_or(&[], |slots| slots)
    }
}

impl ChangeLog {
    pub fn from_changes(changes: impl IntoIterator<Item = SlotChange>) -> Self {
        let changes = changes.into_iter();
        let mut local = LocalChanges::default();
        let count = changes.size_hint().0;
        local.changes.reserve(count);
        local.slots.reserve(count);
        changes.for_each(|change| local.push_change(change, 0));
        Self { local: Mutex::new(local), ..Self::default() }
    }

    fn lock_local(&self) -> MutexGuard<'_, LocalChanges> {
        self.local.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns this log, and then its ancestors.
    fn iter_ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |log| log.parent.as_deref())
    }

    /// Returns each log with the number of its local changes that `version` includes, the latest log first.
    fn iter_segments(&self, mut version: u32) -> impl Iterator<Item = (&Self, u32)> {
        self.iter_ancestry().filter_map(move |log| {
            let local_count = version.checked_sub(log.base_version).filter(|local_count| *local_count > 0)?;
            version = log.base_version;
            Some((log, local_count))
        })
    }

    /// Returns the latest version.
    pub fn get_latest_version(&self) -> u32 {
        self.base_version + self.lock_local().changes.len() as u32
    }

    pub fn push_change(&self, change: SlotChange) {
        let slot_count = self.count_slots(self.base_version);
        self.lock_local().push_change(change, slot_count);
    }

    /// Creates a log whose latest version is `version`.
    pub fn create_branch(self: &Arc<Self>, version: u32) -> Arc<Self> {
        match &self.parent {
            Some(parent) if version <= self.base_version => parent.create_branch(version),
            _ if self.iter_ancestry().count() > MAX_BRANCH_DEPTH => {
                Arc::new(Self::from_changes(self.list_changes(0..version)))
            }
            _ => Arc::new(Self { parent: Some(self.clone()), base_version: version, local: Mutex::default() }),
        }
    }

    /// Returns the number of slots that have been allocated at `version`.
    pub fn count_slots(&self, version: u32) -> u32 {
        self.iter_segments(version)
            .next()
            .map_or(0, |(log, local_count)| log.lock_local().changes[local_count as usize - 1].1)
    }

    pub fn list_changes(&self, versions: Range<u32>) -> Vec<SlotChange> {
        let mut changes = Vec::new();
        for (log, local_count) in self
            .iter_segments(versions.end)
            .take_while(|(log, local_count)| log.base_version + local_count > versions.start)
        {
            let segment = &log.lock_local().changes
                [versions.start.saturating_sub(log.base_version) as usize..local_count as usize];
            changes.extend(segment.iter().rev().map(|(change, _)| change.clone()));
        }
        changes.reverse();
        changes
    }

    pub fn find_row(&self, slot: u32, version: u32) -> Option<RecordRow> {
        let find_latest_change = |(log, count): (&Self, u32)| {
            let local = log.lock_local();
            let indexes = local.slots.get(&slot)?;
            let index = *indexes[..indexes.partition_point(|index| *index < count)].last()?;
            Some((log.base_version + index + 1, local.changes[index as usize].0.record.clone()))
        };
        let (since_version, record) = self.iter_segments(version).find_map(find_latest_change)?;
        Some(RecordRow { slot, since_version: RecordsVersion(since_version), record: record? })
    }

    /// Lists the slots whose `field` may have `value` in some version. The list may contain duplicates.
    pub fn find_slots_with_value(&self, field: &Name, value: &str) -> Vec<u32> {
        self.iter_ancestry()
            .fold(Vec::new(), |all, log| [&all, log.lock_local().find_slots_with_value(field, value)].concat())
    }

    /// Returns the length of the list that `find_slots_with_value` would return.
    pub fn count_slots_with_value(&self, field: &Name, value: &str) -> usize {
        self.iter_ancestry().map(|log| log.lock_local().find_slots_with_value(field, value).len()).sum()
    }

    pub fn has_concealed_secrets(&self) -> bool {
        self.iter_ancestry().any(|log| log.lock_local().has_concealed_secrets)
    }
}
