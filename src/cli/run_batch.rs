//! Applies a command to many runs, so that one that cannot be read is reported and does not stop the others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::output::{ExitStatus, Output};
use crate::base::{Error, Result};
use crate::debugger::{DebugTarget, open_run};
use crate::openadapt::ParentRun;
use crate::run::{DataDirectory, Run, Setup};
use crate::triage::{RunReader, RunSource, SourceKind, discover_runs};

/// The names that a command could not use, each with its error.
#[derive(Default)]
pub struct BatchErrors(Vec<(PathBuf, Error)>);

/// Opens runs by name. Run directories share their bundles and the OCR models.
pub struct RunOpener<'d> {
    data_directory: &'d DataDirectory,
    reader: RunReader,
}

/// A run that the user named, or that is in a directory that the user named.
pub struct NamedRun {
    pub name: PathBuf,
    /// True if it was found by searching a directory, which may also have runs of other programs.
    pub is_discovered: bool,
}

impl BatchErrors {
    /// Returns the value of `result`, or records its error under `name`.
    pub fn record_result<T>(&mut self, name: impl AsRef<Path>, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push((name.as_ref().to_owned(), error))).ok()
    }

    /// Fails with the only error if nothing else was given, so that one run is reported as any bad input is.
    pub fn check_sole_error(&self, result_count: usize) -> Result<()> {
        if let ([(_, error)], 0) = (&self.0[..], result_count) { Err(error.clone()) } else { Ok(()) }
    }

    pub fn iter_names(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().map(|(name, _)| name)
    }

    pub fn build_json(&self) -> Value {
        self.0.iter().map(|(name, error)| json!({"path": name.to_string_lossy(), "error": error.message})).collect()
    }

    /// Prints the errors to stderr. Returns `status` only if there is none.
    pub fn report_errors(&self, status: ExitStatus, output: Output) -> ExitStatus {
        for (name, error) in &self.0 {
            let name = name.display().to_string();
            let message = if error.message.contains(&name) {
                error.message.clone()
            } else {
                format!("{name}: {}", error.message)
            };
            output.print_error(&Error { message, ..error.clone() });
        }
        if self.0.is_empty() { status } else { ExitStatus::InvalidInput }
    }
}

/// Replaces each of `names` that is a plain directory with the runs in it, at any depth.
pub fn expand_directories(names: &[PathBuf], errors: &mut BatchErrors) -> Vec<NamedRun> {
    let mut runs = Vec::new();
    for name in names {
        let is_container =
            name.is_dir() && RunSource::from_path(name).is_none() && !name.join("case-input.json").exists();
        let discovery = discover_runs(if is_container { std::slice::from_ref(name) } else { &[] });
        runs.extend(discovery.sources.is_empty().then(|| NamedRun { name: name.clone(), is_discovered: false }));
        let sources = discovery.sources.into_iter().filter(|source| source.kind != SourceKind::Parent);
        runs.extend(sources.map(|source| NamedRun { name: source.path, is_discovered: true }));
        errors.0.extend(discovery.errors);
    }
    runs
}

/// Also replaces each parent with its runs. A pool's sign-ins are runs of another program.
pub fn expand_all_directories(names: &[PathBuf], errors: &mut BatchErrors) -> Vec<NamedRun> {
    let mut runs = Vec::new();
    for run in expand_directories(names, errors) {
        if !crate::openadapt::is_parent_directory(&run.name) {
            runs.push(run);
            continue;
        }
        let parent = ParentRun::load_directory(&run.name)
            .and_then(|parent| parent.find_default_path().map(drop).map(|()| parent));
        let children = errors.record_result(&run.name, parent).into_iter().flat_map(|parent| parent.children);
        let paths = children.filter(|child| !child.is_auxiliary).filter_map(|child| child.path);
        runs.extend(paths.map(|name| NamedRun { name, is_discovered: false }));
    }
    runs
}

impl<'d> RunOpener<'d> {
    pub fn new(data_directory: &'d DataDirectory, bundle_path: Option<&Path>) -> Self {
        Self { data_directory, reader: RunReader::new(data_directory, bundle_path.map(Path::to_owned)) }
    }

    /// Returns the run, and the setup that it would resume under.
    pub fn open_named_run(&self, run: &NamedRun) -> Result<(Run, Arc<Setup>)> {
        // A search must not import the exports that it finds.
        if let Some(source) = run.is_discovered.then(|| RunSource::from_path(&run.name)).flatten() {
            return self.open_source(&source);
        }
        match DebugTarget::resolve_name(self.data_directory, &run.name)? {
            DebugTarget::RunDirectory(directory) if let Some(source) = RunSource::from_path(&directory) => {
                self.open_source(&source)
            }
            target => open_run(self.data_directory, &target, None),
        }
    }

    fn open_source(&self, source: &RunSource) -> Result<(Run, Arc<Setup>)> {
        self.reader.open_source(source).map(|opened| (opened.run, opened.setup))
    }
}
