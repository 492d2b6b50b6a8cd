//! Deleting stored runs. Their writes stay in the ledger.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::moment_tree::MigrationMode;
use super::{DataDirectory, FORMAT_VERSION, Run, RunSummary};
use crate::base::{Error, ErrorKind, Result};
use crate::ledger::Ledger;

/// A run that was not pruned, with the reason.
pub type RetainedRun = (RunSummary, &'static str);

#[derive(Debug, Clone, Copy, Default)]
pub struct PruneOptions {
    /// Only runs and cache files that are at least this old are deleted.
    pub min_age: Duration,
    pub is_dry_run: bool,
    /// True if runs with named checkpoints are deleted too.
    pub includes_checkpoints: bool,
}

impl DataDirectory {
    /// Opens the ledger if any of `runs` may have writes, which imports those writes.
    fn open_ledger_if_needed(&self, runs: &[RunSummary]) -> Result<Option<Ledger>> {
        let needs_ledger = runs.iter().any(RunSummary::may_have_writes);
        needs_ledger.then(|| self.open_ledger(None).map(|(ledger, _)| ledger)).transpose()
    }

    /// Returns the directory in which `flowstep triage` caches facts about runs, among them their values.
    pub fn get_triage_cache_directory(&self) -> PathBuf {
        self.resolve_path("cache/triage")
    }

    /// Deletes each of `runs` that no other process has open, and returns the result for each.
    pub fn remove_runs(&self, runs: &[RunSummary]) -> Result<Vec<Result<()>>> {
        let mut ledger = self.open_ledger_if_needed(runs)?;
        let remove_run = |run: &RunSummary| {
            if self.is_run_open(&run.run) {
                return Err(Error::new(ErrorKind::Locked, format!("another flowstep has {} open", run.run))
                    .with_hint("quit that one first"));
            }
            // A kill here leaves a partial directory, which is still listed and is registered again later.
            if let Some(ledger) = ledger.as_mut().filter(|_| run.may_have_writes()) {
                ledger.unregister_run(&run.run)?;
            }
            // The cache exists only after a triage.
            let _ = fs::remove_dir_all(self.get_triage_cache_directory());
            let directory = self.resolve_path(Self::build_run_path(&run.run));
            fs::remove_dir_all(&directory).map_err(|cause| Error::from_file_error("remove", &directory, cause))
        };
        Ok(runs.iter().map(remove_run).collect())
    }

    /// Returns why `run` must be retained whatever its age, if it must.
    fn find_retention_reason(&self, run: &RunSummary, ledger: Option<&Ledger>) -> Result<Option<&'static str>> {
        let is_resumable = (1..=FORMAT_VERSION).contains(&run.format) && self.has_store(run);
        let has_blocking_writes = match ledger.filter(|_| is_resumable && run.may_have_writes()) {
            Some(ledger) => ledger.get_reader().has_unreleased_writes(&run.run)?,
            None => false,
        };
        let reasons = [
            (run.format > FORMAT_VERSION, "a later release stored it"),
            (is_resumable && run.question.is_some() && run.declined_by.is_none(), "it waits for a person"),
            (has_blocking_writes, "it has sent writes to a live app, and has not succeeded"),
            (self.is_run_open(&run.run), "another flowstep has it open"),
        ];
        Ok(reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason)))
    }

    /// A summary from a release without `checkpoint_count` does not show the checkpoints, so its run is opened.
    fn has_named_checkpoints(&self, run: &RunSummary) -> bool {
        let read_from_store = || {
            self.has_store(run)
                && Run::open_stored(self.clone(), run, MigrationMode::InMemory)
                    .is_ok_and(|run| !run.get_checkpoints().is_empty())
        };
        run.checkpoint_count.map_or_else(read_from_store, |checkpoint_count| checkpoint_count > 0)
    }

    /// Deletes old runs and old vision cache files. Returns the deleted runs and the retained ones.
    pub fn prune_runs(&self, options: PruneOptions) -> Result<(Vec<RunSummary>, Vec<RetainedRun>)> {
        let time_limit = SystemTime::now() - options.min_age;
        let mut old_runs = self.list_runs();
        old_runs.retain(|run| SystemTime::UNIX_EPOCH + Duration::from_micros(run.updated.unsigned_abs()) <= time_limit);
        let ledger = self.open_ledger_if_needed(&old_runs)?;
        let mut removed = Vec::new();
        let mut retained = Vec::new();
        for run in old_runs {
            match self.find_retention_reason(&run, ledger.as_ref())? {
                Some(reason) => retained.push((run, reason)),
                None if !options.includes_checkpoints && self.has_named_checkpoints(&run) => {
                    retained.push((run, "it has named checkpoints; --include-checkpoints deletes it too"))
                }
                None => removed.push(run),
            }
        }
        if !options.is_dry_run {
            self.remove_runs(&removed)?.into_iter().collect::<Result<()>>()?;
            let is_stale = |file: &walkdir::DirEntry| {
                file.metadata().is_ok_and(|metadata| {
                    metadata.is_file() && metadata.modified().is_ok_and(|time| time <= time_limit)
                })
            };
            for file in walkdir::WalkDir::new(self.resolve_path("cache")).into_iter().flatten().filter(is_stale) {
                fs::remove_file(file.path()).map_err(|cause| Error::from_file_error("remove", file.path(), cause))?;
            }
        }
        Ok((removed, retained))
    }
}
