//! The records of a live system that a run touched. An export contains only those.

use std::collections::HashSet;

use super::Run;
use crate::base::Result;
use crate::engine::{CheckSubject, EffectFault, EffectResult, Record, RecordValue, Records, SlotChange, bind_effect};
use crate::ledger::{RecordChange, Write};
use crate::run::store::{StoreKey, build_corruption_error, encode_postcard};
use crate::run::{MomentEntry, Setup};

/// A record's `id` or, without one, its content.
#[derive(PartialEq, Eq, Hash)]
enum RecordKey {
    Id(RecordValue),
    Content(Record),
}

#[derive(Default)]
pub(super) struct TouchedRecords {
    records: HashSet<RecordKey>,
    /// The store keys of a scripted app's changes. All of those are retained, since its script contains its records.
    scripted_batches: HashSet<Vec<u8>>,
}

impl RecordKey {
    fn from_record(record: &Record) -> Self {
        match record.get_field("id") {
            RecordValue::Null => Self::Content(record.clone()),
            id => Self::Id(id.clone()),
        }
    }
}

impl TouchedRecords {
    /// Collects the records that decided a verdict on any fork, and those that changed during a write and have one
    /// of its values.
    pub fn from_history(run: &Run) -> Result<Self> {
        let mut touched = Self::default();
        for write in run.get_writes() {
            let values: Vec<_> =
                write.values.iter().chain(write.rows.iter().flat_map(|(_, cells)| cells.values())).collect();
            let changed = write.evidence.get_changes().unwrap_or_default().iter().flat_map(RecordChange::iter_records);
            let belongs_to_write = |record: &&Record| {
                record.contains_any_value(&values)
                    || write.effects.iter().any(|effect| record.matches_selector(&effect.selector))
            };
            touched.records.extend(
                changed.filter(belongs_to_write).chain(write.evidence.iter_baseline()).map(RecordKey::from_record),
            );
        }
        let has_live_setup = run.list_setups()?.iter().any(|setup| setup.options.backend.is_live());
        for (fork_id, fork) in run.iter_forks() {
            let view = run.open_fork_view(fork_id)?;
            for &(owner_id, first_id) in view.fork_index.batches.iter().filter(|(owner_id, _)| *owner_id == fork_id) {
                if !has_live_setup || !view.load_setup(view.load_entry(first_id)?.setup_id)?.options.backend.is_live() {
                    touched.scripted_batches.insert(StoreKey::Changes(owner_id, first_id).to_bytes());
                }
            }
            for moment_id in (fork.first..=view.get_head_id()).filter(|_| has_live_setup) {
                let entry = view.load_entry(moment_id)?;
                touched.add_verdict_records(&entry, &*view.load_setup(entry.setup_id)?, view.load_records()?);
            }
        }
        Ok(touched)
    }

    fn add_verdict_records(&mut self, entry: &MomentEntry, setup: &Setup, records: &Records) {
        let moment = &entry.moment;
        for judgement in moment.iter_check_results() {
            let Some((check, scope)) = setup.resolve_check(moment, judgement.check_id) else { continue };
            let (CheckSubject::Effect(effect), Some(version)) = (check.subject, judgement.records_version) else {
                continue;
            };
            let Ok(effect) = bind_effect(effect, &scope) else { continue };
            let baseline = moment.find_baseline_version().map(|version| records.to_version(version));
            let finding = EffectResult::evaluate_effect(&effect, baseline.as_ref(), Some(&records.to_version(version)));
            let faulty_rows = finding.faults.iter().flat_map(|fault| match fault {
                EffectFault::Lost(rows) | EffectFault::Changed(rows) | EffectFault::Undeclared(rows) => &rows[..],
                _ => &[],
            });
            self.records
                .extend(finding.counted_rows.iter().chain(faulty_rows).map(|row| RecordKey::from_record(&row.record)));
        }
    }

    fn contains_record(&self, record: &Record) -> bool {
        self.records.contains(&RecordKey::from_record(record))
    }

    /// Returns the stored `changes` under `key` with each untouched record replaced by an empty slot, which preserves
    /// the version numbers.
    pub fn filter_changes(&self, key: &[u8], changes: &[u8]) -> Result<Vec<u8>> {
        if self.scripted_batches.contains(key) {
            return Ok(changes.to_vec());
        }
        let (base_version, mut changes): (u32, Vec<SlotChange>) =
            postcard::from_bytes(changes).map_err(build_corruption_error)?;
        for change in &mut changes {
            change.record.take_if(|record| !self.contains_record(record));
        }
        let mut filtered = Vec::new();
        encode_postcard(&(base_version, changes), &mut filtered);
        Ok(filtered)
    }

    pub fn filter_write(&self, write: &Write) -> Write {
        let mut write = write.clone();
        write.evidence.retain_changes(|change| change.iter_records().all(|record| self.contains_record(record)));
        write
    }
}
