//! What the interface opens: a debugger, or directories of runs.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{ErrorKind, Result};
use crate::debugger::samples::{SAMPLES, Sample};
use crate::debugger::{DebugTarget, Debugger, RunFlags};
use crate::run::DataDirectory;
use crate::triage::{
    RowInputs, RunCategory, RunReader, RunSource, SourceKind, TRIAGE_SAMPLE, TriagedRun, create_sample_runs,
};

pub struct TuiSession {
    pub debugger: Debugger,
    /// Whether to show the tour's hint line.
    pub show_tour: bool,
    /// The directory that another process may extend, and the reader that reloads it.
    pub(super) followed_run: Option<(Arc<RunReader>, RunSource)>,
}

#[derive(Default)]
pub struct TriageSession {
    pub roots: Vec<PathBuf>,
    pub bundle_path: Option<PathBuf>,
    pub row_inputs: RowInputs,
}

pub enum TuiTarget {
    Debugger(Box<TuiSession>),
    Triage(Box<TriageSession>),
}

impl TuiSession {
    pub fn from_debugger(debugger: Debugger) -> Self {
        Self { debugger, show_tour: false, followed_run: None }
    }

    /// Opens `target`, and follows it if another process may be writing it.
    pub fn from_target(
        home: &DataDirectory,
        target: &DebugTarget,
        bundle_path: Option<PathBuf>,
        flags: &RunFlags,
    ) -> Result<Self> {
        let directory = match target {
            DebugTarget::RunDirectory(directory) | DebugTarget::ForeignRun(directory) => Some(directory.clone()),
            DebugTarget::StoredRun(summary, _) => Some(home.get_runs_directory().join(&*summary.run)),
            DebugTarget::Program(_) | DebugTarget::ParentDirectory(_) => None,
        };
        let source =
            directory.and_then(|directory| RunSource::from_path(&directory)).filter(|_| *flags == RunFlags::default());
        let result = Debugger::open_target(home, target, bundle_path.as_deref(), flags);
        let reader = Arc::new(RunReader::new(home, bundle_path));
        match (result, source) {
            (Err(error), Some(source)) if error.kind == ErrorKind::Locked => Self::from_source(reader, source),
            (result, source) => {
                let debugger = result?;
                let followed_run = source.filter(|_| !debugger.get_run().is_persisted()).map(|source| (reader, source));
                Ok(Self { followed_run, ..Self::from_debugger(debugger) })
            }
        }
    }

    fn from_source(reader: Arc<RunReader>, source: RunSource) -> Result<Self> {
        let opened = reader.open_unshared(&source)?;
        Ok(Self {
            followed_run: Some((reader, source)),
            ..Self::from_debugger(Debugger::from_run(opened.run, opened.setup))
        })
    }

    /// Opens a run of a list. Only one that has stopped, and is in `home`, is locked, so that it can be continued.
    pub(super) fn from_triaged_run(home: &DataDirectory, reader: &Arc<RunReader>, run: &TriagedRun) -> Result<Self> {
        let path = &run.source.path;
        let is_own_run = run.category != RunCategory::Running && home.find_run_by_directory(path).is_some();
        match RunSource::from_path(path) {
            Some(source) if !is_own_run && source.kind != SourceKind::Parent => {
                Self::from_source(reader.clone(), source)
            }
            _ => Self::from_target(
                home,
                &DebugTarget::resolve_name(home, path)?.select_child()?,
                None,
                &RunFlags::default(),
            ),
        }
    }

    pub fn from_stored_run(home: &DataDirectory, run_name: &str) -> Result<Self> {
        Self::from_target(
            home,
            &DebugTarget::StoredRun(home.resolve_run_name(run_name)?, None),
            None,
            &RunFlags::default(),
        )
    }

    /// Opens the program of `selected_sample`.
    pub fn from_sample(home: &DataDirectory, selected_sample: &Sample) -> Result<Self> {
        let target = DebugTarget::Program(selected_sample.create_copy(home)?);
        let session = Self::from_target(home, &target, None, &selected_sample.build_flags())?;
        Ok(Self { show_tour: selected_sample.name == SAMPLES[0].name, ..session })
    }
}

impl TuiTarget {
    pub fn from_sample(home: &DataDirectory, selected_sample: &Sample) -> Result<Self> {
        Ok(match selected_sample.name {
            TRIAGE_SAMPLE => Self::Triage(Box::new(TriageSession {
                roots: vec![create_sample_runs(home)?],
                ..TriageSession::default()
            })),
            _ => Self::Debugger(Box::new(TuiSession::from_sample(home, selected_sample)?)),
        })
    }
}
