//! Opens a stored run, and persists a run's changes to disk.

use std::path::Path;

use serde_json::Value;

use super::upgrade::check_format_version;
use super::{Run, RunMetadata};
use crate::base::{Error, ErrorKind, FileSource, Result};
use crate::run::migration::{StoreSwap, find_store_directory};
use crate::run::store::{RunStore, StoreKey, encode_json};
use crate::run::{DataDirectory, FORMAT_VERSION, RunSummary};

/// Where a run of a previous format is migrated.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum MigrationMode {
    /// On disk too, if the disk can be written to.
    Persistent,
    /// The stored run stays readable for the release that wrote it, unless it is changed.
    InMemory,
}

impl Run {
    pub fn from_summary(data_directory: DataDirectory, summary: &RunSummary) -> Result<Self> {
        Self::open_stored(data_directory, summary, MigrationMode::Persistent)
    }

    /// Loads a copy of the stored run in `run_directory`, which another process may be extending. Nothing there is
    /// locked or written, and the copy cannot be stored.
    pub fn load_snapshot(data_directory: DataDirectory, run_directory: &Path) -> Result<Self> {
        // The summary is written after the store, so one that is read first is never ahead of the copy.
        let summary = RunSummary::read_unlocked(run_directory)?;
        check_format_version(&summary.run, summary.format)?;
        let run_files = FileSource::from_directory(run_directory);
        let key = run_files.load_key()?;
        let mut store = RunStore::load_copy(&find_store_directory(run_directory))?;
        store.key = key;
        let mut metadata: RunMetadata = store.read_json(StoreKey::Metadata)?;
        check_format_version(&summary.run, metadata.format)?;
        metadata.ensure_lineage();
        metadata.is_truncated |= store.read_json(StoreKey::CommitCount).unwrap_or(0) < summary.commits;
        let read_only_error = Error::new(ErrorKind::Refused, "this is a read-only copy of the run").with_hint(format!(
            "to continue it once it has stopped, open {} with the FLOWSTEP_HOME that contains it",
            summary.run
        ));
        let read_only_error = Some(read_only_error);
        let mut run = Self { run_files, read_only_error, ..Self::from_parts(data_directory, store, metadata) };
        run.load_contents(summary.updated).map(|()| run)
    }

    pub(in crate::run) fn open_stored(
        data_directory: DataDirectory,
        summary: &RunSummary,
        mode: MigrationMode,
    ) -> Result<Self> {
        check_format_version(&summary.run, summary.format)?;
        let run_directory = data_directory.resolve_path(DataDirectory::build_run_path(&summary.run));
        // The key is checked first, since sled changes every database that it opens.
        let key = FileSource::from_directory(&run_directory).load_key()?;
        let swap = StoreSwap::lock_run(run_directory);
        let mut store = swap.open_store()?;
        store.key = key;
        let mut metadata: RunMetadata = store.read_json(StoreKey::Metadata)?;
        let mut stored_format = metadata.format;
        check_format_version(&summary.run, stored_format)?;
        metadata.ensure_lineage();
        let mut run = Self::from_parts(data_directory, store, RunMetadata { run: summary.run.clone(), ..metadata });
        run.load_contents(summary.updated)?;
        if stored_format < FORMAT_VERSION && mode == MigrationMode::Persistent && run.is_persisted() {
            run.store = swap.replace_store(std::mem::take(&mut run.store))?;
            stored_format = FORMAT_VERSION;
        }
        if (1..stored_format).contains(&summary.format) {
            // The store's format number is the authoritative one, so a write error is ignored.
            let _ = run.data_directory.write_summary(&RunSummary { format: stored_format, ..summary.clone() });
        }
        run.commit_count = if run.store.contains_key(StoreKey::CommitCount)? {
            run.store.read_json(StoreKey::CommitCount)?
        } else {
            0
        };
        if run.commit_count < summary.commits && !run.metadata.is_truncated {
            let remark = format!(
                "its store is damaged and truncated; it had reached #{} of fork {}",
                summary.moments, summary.fork
            );
            run.metadata.remarks.push(remark.into());
            run.metadata.is_truncated = true;
            run.is_metadata_dirty = true;
        } else if run.commit_count >= summary.commits
            && (run.metadata.fork, run.get_head_id()) != (summary.fork, summary.moments)
        {
            // A kill left the summary stale. `updated` is retained, since opening does not modify the run. A write
            // error is ignored, so that the run can be opened on a full disk.
            let current_summary =
                RunSummary { format: stored_format, updated: summary.updated, ..run.build_summary()? };
            let _ = run.data_directory.write_summary(&current_summary);
        }
        Ok(run)
    }

    /// Moves the run from memory to disk, unless it is already there.
    pub fn persist_to_disk(&mut self) -> Result<()> {
        if self.is_persisted() {
            return Ok(());
        }
        self.read_only_error.clone().map_or(Ok(()), Err)?;
        self.encrypt_run_directory()?;
        self.store.attach_database(
            &self
                .data_directory
                .create_private_directory(DataDirectory::build_run_path(&self.metadata.run))?
                .join("store"),
        )?;
        self.commit_changes()
    }

    /// Closes the open batch and, if the run is persisted, flushes it and updates its summary.
    pub fn commit_changes(&mut self) -> Result<()> {
        self.close_batch()?;
        if !self.is_persisted() {
            return Ok(());
        }
        self.commit_count += 1;
        self.store.write_values(&[(StoreKey::CommitCount, encode_json(&self.commit_count)?)])?;
        self.store.flush_to_disk()?;
        self.data_directory.write_summary(&self.build_summary()?)
    }

    /// Persists the run, with `uses_ledger` set in its summary so that other processes import its writes.
    pub(crate) fn persist_as_live(&mut self) -> Result<()> {
        self.is_metadata_dirty |= !std::mem::replace(&mut self.metadata.uses_ledger, true);
        if self.is_persisted() { self.commit_changes() } else { self.persist_to_disk() }
    }

    pub fn save_breakpoints(&mut self, breakpoints: Value) -> Result<()> {
        self.metadata.breakpoints = breakpoints;
        self.is_metadata_dirty = true;
        self.commit_changes()
    }

    fn build_summary(&self) -> Result<RunSummary> {
        let setup = self.load_setup(self.head.setup_id)?;
        let (outcome, halt_kind) = self.head.moment.get_outcome();
        let summary = RunSummary {
            format: FORMAT_VERSION,
            run: self.metadata.run.clone(),
            program: setup.program.name.clone(),
            backend: setup.options.backend.get_name().into(),
            updated: jiff::Timestamp::now().as_microsecond(),
            commits: self.commit_count,
            fork: self.metadata.fork,
            moments: self.get_head_id(),
            outcome,
            halt_kind: halt_kind.map(|kind| kind.get_name().to_owned()),
            question: self.format_pending_prompt()?.filter(|_| self.is_left_waiting()),
            declined_by: self.find_decline().map(|decline| decline.by.clone()),
            program_file: setup.options.program.clone(),
            checkpoint_count: Some(self.metadata.checkpoints.len()),
            uses_ledger: Some(self.metadata.uses_ledger || !self.writes.is_empty()),
            is_encrypted: false,
        };
        Ok(if self.is_encrypted() { super::encryption::redact_summary(summary, &setup) } else { summary })
    }
}
