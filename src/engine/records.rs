//! The system of record as a log of changes. A [`Records`] is one version of it. The cost of cloning a version, or of
//! comparing it with a previous one, does not depend on the number of records.

use std::collections::HashMap;
use std::sync::Arc;

use super::change_log::ChangeLog;
use super::{Record, RecordRow, RecordValue, SlotChange};
use crate::base::{Name, RecordsVersion};

#[derive(Debug, Clone, Default)]
pub struct Records {
    log: Arc<ChangeLog>,
    version: u32,
}

impl Records {
    pub fn from_records(records: &[Record]) -> Self {
        records
            .iter()
            .zip(0..)
            .map(|(record, slot)| SlotChange { slot, record: Some(Arc::new(record.clone())) })
            .collect()
    }

    pub fn get_version(&self) -> RecordsVersion {
        RecordsVersion(self.version)
    }

    pub fn to_version(&self, version: RecordsVersion) -> Self {
        Self { log: self.log.clone(), version: version.0.min(self.version) }
    }

    /// Applies `change`. If this is not the latest version, the log branches, so other clones are unaffected.
    pub fn apply_change(&mut self, change: SlotChange) {
        if self.log.get_latest_version() != self.version {
            self.log = self.log.create_branch(self.version);
        }
        self.log.push_change(change);
        self.version += 1;
    }

    pub fn insert_record(&mut self, record: Record) {
        self.apply_change(SlotChange { slot: self.log.count_slots(self.version), record: Some(Arc::new(record)) });
    }

    /// Applies the changes that make this version contain exactly `records`. A record is matched to its existing slot
    /// by its `id` or, if it has none, by its content.
    pub fn sync_records(&mut self, records: &[Record]) {
        let get_identity = |record: &Record| match record.get_field("id") {
            RecordValue::Null => Err(record.clone()),
            id => Ok(id.clone()),
        };
        let mut existing: HashMap<_, Vec<RecordRow>> = HashMap::new();
        self.list_rows()
            .into_iter()
            .rev()
            .for_each(|row| existing.entry(get_identity(&row.record)).or_default().push(row));
        for record in records {
            let candidates = existing.get_mut(&get_identity(record)).filter(|rows| !rows.is_empty());
            let find_best_index =
                |rows: &Vec<RecordRow>| rows.iter().rposition(|row| *row.record == *record).unwrap_or(rows.len() - 1);
            match candidates.map(|rows| rows.remove(find_best_index(rows))) {
                Some(row) if *row.record == *record => {}
                Some(row) => self.apply_change(SlotChange { slot: row.slot, record: Some(Arc::new(record.clone())) }),
                None => self.insert_record(record.clone()),
            }
        }
        existing.into_values().flatten().for_each(|row| self.apply_change(SlotChange { slot: row.slot, record: None }));
    }

    pub fn list_changes_since(&self, version: RecordsVersion) -> Vec<SlotChange> {
        self.log.list_changes(version.0..self.version)
    }

    /// True if a record in any version may contain a concealed secret.
    pub fn has_concealed_secrets(&self) -> bool {
        self.log.has_concealed_secrets()
    }

    fn iter_rows_in_slots(
        &self,
        slots: impl DoubleEndedIterator<Item = u32>,
    ) -> impl DoubleEndedIterator<Item = RecordRow> {
        slots.filter_map(|slot| self.log.find_row(slot, self.version))
    }

    pub fn list_rows(&self) -> Vec<RecordRow> {
        self.iter_rows_in_slots(0..self.log.count_slots(self.version)).collect()
    }

    /// Returns the last `max_count` rows, and whether there are more rows before them.
    pub fn list_latest_rows(&self, max_count: usize) -> (Vec<RecordRow>, bool) {
        let mut newest_first = self.iter_rows_in_slots(0..self.log.count_slots(self.version)).rev();
        let mut rows: Vec<_> = newest_first.by_ref().take(max_count).collect();
        rows.reverse();
        (rows, newest_first.next().is_some())
    }

    /// Returns the current version of `record`: by `id_field`, or without that field by its content.
    pub fn find_by_identity(&self, record: &Record, id_field: &str) -> Option<RecordRow> {
        match record.0.iter().find(|(name, _)| **name == *id_field) {
            Some((name, id)) => self.list_matching_rows(&[(name.clone(), id.to_text().into())]).pop(),
            None => self
                .list_matching_rows(&record.to_selector())
                .into_iter()
                .find(|row| row.record.0.len() == record.0.len()),
        }
    }

    pub fn find_same_record(&self, record: &Record) -> Option<RecordRow> {
        self.find_by_identity(record, "id")
    }

    /// Returns these records, with the same versions, after applying `map` to all their text.
    pub fn map_text(&self, mut map: impl FnMut(&Name) -> Name) -> Self {
        self.list_changes_since(RecordsVersion::EMPTY).into_iter().map(|change| change.map_text(&mut map)).collect()
    }

    /// Lists the rows that match `selector`, using the index of its rarest value. Concealed values are not indexed.
    pub fn list_matching_rows(&self, selector: &[(Name, Name)]) -> Vec<RecordRow> {
        if self.has_concealed_secrets() {
            return self.list_rows().into_iter().filter(|row| row.record.matches_selector(selector)).collect();
        }
        let Some(rarest) = selector.iter().min_by_key(|(field, value)| self.log.count_slots_with_value(field, value))
        else {
            return self.list_rows();
        };
        let candidates =
            self.iter_rows_in_slots(iter_distinct_slots(self.log.find_slots_with_value(&rarest.0, &rarest.1)));
        candidates.filter(|row| row.record.matches_selector(selector)).collect()
    }

    /// Lists the old and the current row of each slot that changed since `version`.
    pub fn list_differences(&self, version: RecordsVersion) -> Vec<(Option<RecordRow>, Option<RecordRow>)> {
        let slots = iter_distinct_slots(self.list_changes_since(version).iter().map(|change| change.slot).collect());
        slots.map(|slot| (self.log.find_row(slot, version.0), self.log.find_row(slot, self.version))).collect()
    }
}

fn iter_distinct_slots(mut slots: Vec<u32>) -> std::vec::IntoIter<u32> {
    slots.sort_unstable();
    slots.dedup();
    slots.into_iter()
}

impl FromIterator<SlotChange> for Records {
    fn from_iter<I: IntoIterator<Item = SlotChange>>(changes: I) -> Self {
        let log = ChangeLog::from_changes(changes);
        Self { version: log.get_latest_version(), log: Arc::new(log) }
    }
}

#[test]
fn matches_reference_list_at_every_version_of_every_branch() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut branches = vec![(Records::default(), Vec::<SlotChange>::new())];
    for _ in 0..3000 {
        let (records, changes) = &branches[branches.len() - 1 - random.usize(..branches.len().min(3))];
        let version = records.get_version().0.saturating_sub(if random.u8(..100) == 0 { random.u32(..60) } else { 0 });
        let mut records = records.to_version(RecordsVersion(version));
        let mut changes = changes[..version as usize].to_vec();
        let selector = [(Name::from("kind"), Name::from(random.u8(..4).to_string()))];
        let record = Arc::new(Record(vec![(selector[0].0.clone(), RecordValue::Text(selector[0].1.clone()))]));
        changes.push(SlotChange { slot: random.u32(..30), record: (random.u8(..5) > 0).then_some(record) });
        records.apply_change(changes[version as usize].clone());
        let find_expected_row = |slot| {
            let index = changes.iter().rposition(|change| change.slot == slot)?;
            Some(RecordRow {
                slot,
                since_version: RecordsVersion(index as u32 + 1),
                record: changes[index].record.clone()?,
            })
        };
        let expected_rows: Vec<_> = (0..30).filter_map(find_expected_row).collect();
        assert_eq!(records.list_rows(), expected_rows);
        assert_eq!(
            records.list_matching_rows(&selector),
            expected_rows.into_iter().filter(|row| row.record.matches_selector(&selector)).collect::<Vec<_>>()
        );
        assert_eq!(records.list_changes_since(RecordsVersion(version / 2)), changes[version as usize / 2..]);
        branches.push((records, changes));
    }
}
