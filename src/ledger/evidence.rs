//! The records that are relevant to one write. They are stored with it, so that any run can check the write against
//! the system of record without a copy of that whole system.

use serde::{Deserialize, Serialize};

use crate::base::{Name, RecordsVersion};
use crate::engine::{BoundEffect, EffectResult, Record, RecordRow, Records, Truth};
use crate::program::{EffectKind, Selector};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordEvidence {
    /// The records that matched the effects' selectors just before the write. `None` if they could not be read, and
    /// once the write is confirmed.
    baseline: Option<Vec<Record>>,
    /// The changes between `baseline` and the last read after the write; `None` if either read is missing.
    changes: Option<Vec<RecordChange>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordChange {
    pub before: Option<Record>,
    pub after: Option<Record>,
}

/// The relevant records before a write, and their current version.
pub struct RecordVersions {
    pub before: Records,
    pub current: Records,
}

impl RecordChange {
    /// Lists the changes to `records` since `version`.
    pub fn list_since(records: &Records, version: RecordsVersion) -> Vec<Self> {
        let copy_record = |row: Option<RecordRow>| row.map(|row| (*row.record).clone());
        let differences = records.list_differences(version).into_iter();
        let changes =
            differences.map(|(before, after)| Self { before: copy_record(before), after: copy_record(after) });
        changes.filter(|change| change.before != change.after).collect()
    }

    pub fn iter_records(&self) -> impl Iterator<Item = &Record> {
        self.before.iter().chain(&self.after)
    }
}

impl RecordEvidence {
    pub fn from_baseline(effects: &[BoundEffect], records: &Records) -> Self {
        let rows = find_matching_rows(effects.iter().map(|effect| &effect.selector), records);
        Self { baseline: Some(rows.iter().map(|row| (*row.record).clone()).collect()), changes: None }
    }

    /// Stores `changes`. A confirmed write needs only those, and its baseline may be large.
    pub fn set_changes(&mut self, changes: Vec<RecordChange>, verdict: Option<Truth>) {
        self.changes = Some(changes);
        if verdict == Some(Truth::True) {
            self.baseline = None;
        }
    }

    pub fn get_changes(&self) -> Option<&[RecordChange]> {
        self.changes.as_deref()
    }

    pub fn has_changes(&self) -> bool {
        self.get_changes().is_some_and(|changes| !changes.is_empty())
    }

    /// Returns the added and changed records, as they were after the write.
    pub fn iter_written_records(&self) -> impl Iterator<Item = &Record> {
        self.changes.iter().flatten().filter_map(|change| change.after.as_ref())
    }

    pub fn iter_baseline(&self) -> impl Iterator<Item = &Record> {
        self.baseline.iter().flatten()
    }

    pub fn retain_changes(&mut self, is_retained: impl Fn(&RecordChange) -> bool) {
        if let Some(changes) = &mut self.changes {
            changes.retain(is_retained);
        }
    }

    /// Applies `map` to all text, to conceal or to reveal secrets.
    pub fn map_text(&self, map: impl Fn(&Name) -> Name) -> Self {
        let map_record = |record: &Record| record.map_text(&map);
        let map_change = |change: &RecordChange| RecordChange {
            before: change.before.as_ref().map(map_record),
            after: change.after.as_ref().map(map_record),
        };
        Self {
            baseline: self.baseline.as_ref().map(|records| records.iter().map(map_record).collect()),
            changes: self.changes.as_ref().map(|changes| changes.iter().map(map_change).collect()),
        }
    }

    /// Rebuilds the records that match `selectors` or that the write changed. `effects` are those of the write. A
    /// record of `current` that the evidence does not cover counts as older than the write, and the `excluded`
    /// records are omitted. Returns `None` if there is no evidence.
    pub fn rebuild_versions(
        &self,
        effects: &[BoundEffect],
        selectors: &[&Selector<Name>],
        current: &Records,
        excluded: &[&Record],
    ) -> Option<RecordVersions> {
        if self.baseline.is_none() && self.changes.is_none() {
            return None;
        }
        let mut before: Vec<_> = self.iter_baseline().cloned().collect();
        let baseline = Records::from_records(&before);
        let replaced = self.changes.iter().flatten().filter_map(|change| change.before.as_ref());
        before.extend(replaced.filter(|record| baseline.find_same_record(record).is_none()).cloned());
        let evidence_records =
            Records::from_records(&before.iter().chain(self.iter_written_records()).cloned().collect::<Vec<_>>());

        let effect_selectors = effects.iter().map(|effect| &effect.selector);
        let mut rows = find_matching_rows(effect_selectors.clone().chain(selectors.iter().copied()), current);
        rows.extend(evidence_records.list_rows().iter().filter_map(|row| current.find_same_record(&row.record)));
        rows.sort_by_key(|row| row.slot);
        rows.dedup_by_key(|row| row.slot);
        let mut current_records: Vec<_> = rows.iter().map(|row| (*row.record).clone()).collect();
        for record in excluded {
            if let Some(index) = current_records.iter().rposition(|other| other.is_same_record(record)) {
                current_records.remove(index);
            }
        }

        let is_covered = |record: &Record| {
            evidence_records.find_same_record(record).is_some()
                || self.baseline.is_some() && effect_selectors.clone().any(|selector| record.matches_selector(selector))
        };
        before.extend(current_records.iter().filter(|record| !is_covered(record)).cloned());
        let before = Records::from_records(&before);
        let mut current_version = before.clone();
        current_version.sync_records(&current_records);
        Some(RecordVersions { before, current: current_version })
    }

    /// True if `current` still has the records that confirmed `effects`.
    pub fn is_still_confirmed(&self, effects: &[BoundEffect], current: &Records) -> bool {
        effects.iter().all(|effect| {
            let mut written =
                self.iter_written_records().filter(|record| record.matches_selector(&effect.selector)).peekable();
            let is_addition = effect.new_only || effect.kind == EffectKind::ExactNewSet;
            if written.peek().is_some() {
                let matching = current.list_matching_rows(&effect.selector);
                written.all(|record| matching.iter().any(|row| row.record.is_same_record(record)))
            } else if is_addition {
                current.list_matching_rows(&effect.selector).len() as i64 >= effect.count
            } else {
                EffectResult::evaluate_effect(effect, Some(current), Some(current)).get_truth() == Truth::True
            }
        })
    }
}

impl RecordVersions {
    /// True if `effects` are confirmed now, and were not all true before the write.
    pub fn confirms_effects(&self, effects: &[BoundEffect]) -> bool {
        let is_true_in = |records: &Records| {
            effects.iter().all(|effect| {
                EffectResult::evaluate_effect(effect, Some(&self.before), Some(records)).get_truth() == Truth::True
            })
        };
        is_true_in(&self.current) && !is_true_in(&self.before)
    }

    pub fn list_changes(&self) -> Vec<RecordChange> {
        RecordChange::list_since(&self.current, self.before.get_version())
    }
}

/// Returns the rows of `records` that match any of `selectors`, once each.
fn find_matching_rows<'s>(selectors: impl Iterator<Item = &'s Selector<Name>>, records: &Records) -> Vec<RecordRow> {
    let mut rows: Vec<_> = selectors.flat_map(|selector| records.list_matching_rows(selector)).collect();
    rows.sort_by_key(|row| row.slot);
    rows.dedup_by_key(|row| row.slot);
    rows
}
