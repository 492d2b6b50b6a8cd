//! The writes that flowstep has sent to live apps. They may belong to a run outside the directories, which has
//! continued one inside them.

use std::collections::{HashMap, HashSet};

use super::job::{ListedRow, RowCells};
use crate::base::{Name, Result};
use crate::engine::Scope;
use crate::ledger::{Ledger, RunIdentity, Write};
use crate::run::DataDirectory;

#[derive(Default)]
pub(super) struct SentWrites {
    /// For the sorted cells of each row that has a write, the latest time until which such a write blocks others.
    release_times: HashMap<RowCells, i64>,
    /// The writes outside any loop, by their step.
    rowless_writes: HashMap<Name, Vec<Write>>,
}

fn get_release_seconds(write: &Write) -> i64 {
    write.released_at.map_or(i64::MAX, |microseconds| microseconds / 1_000_000)
}

impl SentWrites {
    /// Indexes `writes`, and those of the ledger that were not released before `min_seconds` since 1970.
    pub fn from_ledger(data_directory: &DataDirectory, min_seconds: i64, mut writes: Vec<Write>) -> Result<Self> {
        let identity = RunIdentity { started_at: min_seconds.saturating_mul(1_000_000), ..RunIdentity::default() };
        let ledger = Ledger::open_or_create(&data_directory.resolve_path(""))?;
        writes.extend(ledger.get_reader().list_changed_writes(&identity, &mut 0)?);
        let mut sent = Self::default();
        for write in writes.into_iter().filter(Write::is_in_effect) {
            for (_, cells) in &write.rows {
                let release_time = sent.release_times.entry(cells.clone().into_iter().collect()).or_default();
                *release_time = get_release_seconds(&write).max(*release_time);
            }
            if write.rows.is_empty() {
                sent.rowless_writes.entry(write.step.clone()).or_default().push(write);
            }
        }
        Ok(sent)
    }

    /// True if a write that may be that of `row` was sent since its run started, or by a run that has not succeeded.
    pub fn contains_row(&self, row: &ListedRow) -> bool {
        let run_time = row.run.facts.time;
        if row.job.relation.is_some() {
            return self.release_times.get(&row.list_sorted_cells()).is_some_and(|seconds| *seconds >= run_time);
        }
        let (inputs, stack) = (row.build_inputs(), Default::default());
        let scope = Scope::new(&row.job.setup.program, &inputs, &stack);
        let values: HashSet<_> = scope.list_names().into_iter().filter_map(|name| scope.get_value(name)).collect();
        let steps = row.job.list_write_steps().into_iter();
        steps.filter_map(|step| self.rowless_writes.get(&step.id)).flatten().any(|write| {
            get_release_seconds(write) >= run_time && write.values.iter().all(|value| values.contains(&**value))
        })
    }
}
