//! Resolves a name to a program, an OpenAdapt run directory or a stored run, and opens runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::{Error, ErrorKind, ForkId, Result};
use crate::import::import_run;
use crate::openadapt::{self, BundleCache};
use crate::run::{DataDirectory, NamedItem, Run, RunSummary, Setup, is_export, is_stored_run_directory};

pub enum DebugTarget {
    Program(PathBuf),
    RunDirectory(PathBuf),
    /// A directory of OpenAdapt runs, such as a pool's.
    ParentDirectory(PathBuf),
    StoredRun(RunSummary, Option<ForkId>),
    /// The directory of a run that is stored in another data directory. It is opened as a read-only copy.
    ForeignRun(PathBuf),
}

impl DebugTarget {
    /// Replaces a directory of runs with the run that failed, or else with its first.
    pub fn select_child(self) -> Result<Self> {
        match self {
            Self::ParentDirectory(directory) => {
                Ok(Self::RunDirectory(openadapt::ParentRun::load_directory(&directory)?.find_default_path()?.clone()))
            }
            target => Ok(target),
        }
    }

    /// Resolves `name` to a target. A path takes precedence over a run id. `RUN@2` selects fork 2 of `RUN`.
    pub fn resolve_name(data_directory: &DataDirectory, name: &Path) -> Result<Self> {
        let run_directory = if name.ends_with("report.json") { name.parent().unwrap_or(name) } else { name };
        if openadapt::is_run_directory(run_directory) {
            return Ok(Self::RunDirectory(run_directory.join(".")));
        }
        if openadapt::is_parent_directory(name) {
            return Ok(Self::ParentDirectory(name.to_owned()));
        }
        // A qualification trial has its inputs beside its run.
        if name.join("case-input.json").is_file() && openadapt::is_run_directory(&name.join("run")) {
            return Ok(Self::RunDirectory(name.join("run")));
        }
        if is_export(name) {
            return Ok(Self::StoredRun(data_directory.import_archive(name)?, None));
        }
        if let Some(summary) = data_directory.find_run_by_directory(name) {
            return Ok(Self::StoredRun(summary, None));
        }
        if is_stored_run_directory(name) {
            return Ok(Self::ForeignRun(name.to_owned()));
        }
        if name.exists() {
            return Ok(Self::Program(name.to_owned()));
        }
        let name = name.to_string_lossy();
        let run_and_fork =
            name.rsplit_once('@').and_then(|(run_name, fork)| Some((run_name, Some(ForkId(fork.parse().ok()?)))));
        let (run_name, fork) = run_and_fork.unwrap_or((&name, None));
        if fork.is_some() && Path::new(run_name).exists() {
            return Err(Error::new(ErrorKind::Usage, format!("{run_name} has no forks of its own"))
                .with_hint("forks on it are stored as runs, which `flowstep runs` lists"));
        }
        Ok(Self::StoredRun(data_directory.resolve_run_name(run_name)?, fork))
    }
}

/// Opens the run that `target` names. Also returns the setup that the run would resume under.
pub fn open_run(
    data_directory: &DataDirectory,
    target: &DebugTarget,
    bundle: Option<&Path>,
) -> Result<(Run, Arc<Setup>)> {
    match target {
        DebugTarget::RunDirectory(run_directory) => {
            let imported = import_run(data_directory.clone(), run_directory, bundle, &BundleCache::default())?;
            Ok((imported.run, imported.setup))
        }
        DebugTarget::StoredRun(summary, fork) => {
            let mut run = Run::from_summary(data_directory.clone(), summary)?;
            if let Some(fork) = fork {
                run.switch_fork(*fork)?;
            }
            let setup = run.load_setup(run.get_position().0)?;
            Ok((run, setup))
        }
        DebugTarget::ForeignRun(run_directory) => {
            let run = Run::load_snapshot(data_directory.clone(), run_directory)?;
            run.load_setup(run.get_position().0).map(|setup| (run, setup))
        }
        DebugTarget::ParentDirectory(directory) => {
            let parent = openadapt::ParentRun::load_directory(directory)?;
            let hint =
                format!("name one, such as {}; `flowstep why` lists them", parent.find_default_path()?.display());
            Err(Error::new(ErrorKind::Usage, format!("{} is a directory of runs", directory.display())).with_hint(hint))
        }
        DebugTarget::Program(path) => Err(Error::new(ErrorKind::Usage, format!("{} is not a run", path.display()))
            .with_hint("name an OpenAdapt run directory, a run's id, or `last`")),
    }
}

/// Opens the run `name`. A process cannot open a run twice, so a fork of `current_run` is read through it.
pub fn open_second_run(current_run: &Run, name: &str, bundle: Option<&Path>) -> Result<Run> {
    match DebugTarget::resolve_name(current_run.get_data_directory(), Path::new(name))? {
        DebugTarget::StoredRun(summary, fork) if summary.run == *current_run.get_id() => {
            current_run.open_fork_view(fork.unwrap_or(summary.fork))
        }
        target => open_run(current_run.get_data_directory(), &target, bundle).map(|(run, _)| run),
    }
}

/// Opens `name`, which is the number or the name of a fork of `current_run` or the name of a run.
pub(super) fn open_other_run(current_run: &Run, name: &str) -> Result<Run> {
    match name.trim_start_matches("fork ").trim_start_matches('@').parse().ok().filter(|number| *number < 1000) {
        Some(number) => current_run.open_fork_view(ForkId(number)),
        None if let Ok(NamedItem::Fork(fork)) = current_run.resolve_named_item(name) => {
            current_run.open_fork_view(fork)
        }
        None => open_second_run(current_run, name, None),
    }
}
