//! Opens runs without changing or locking them. All runs share the bundles, the OCR models and their results.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::discovery::{RunSource, SourceKind};
use crate::base::{Error, ErrorKind, Result};
use crate::import::import_run;
use crate::openadapt::BundleCache;
use crate::openadapt::report::RawReport;
use crate::run::{DataDirectory, Run, Setup};
use crate::vision::VisionCache;

pub struct RunReader {
    pub(super) data_directory: DataDirectory,
    /// The program of every OpenAdapt run, if the user has named it.
    pub(super) bundle_path: Option<PathBuf>,
    pub(super) bundle_cache: BundleCache,
    pub(super) vision_cache: Arc<VisionCache>,
    /// The data directory that exports are unpacked to, so that reading one adds no stored run.
    export_directory: Mutex<Option<tempfile::TempDir>>,
}

pub struct OpenedRun {
    pub run: Run,
    /// The setup that the run would resume under.
    pub setup: Arc<Setup>,
    /// `None` for a run that flowstep stored.
    pub report: Option<RawReport>,
}

impl RunReader {
    pub fn new(data_directory: &DataDirectory, bundle_path: Option<PathBuf>) -> Self {
        Self {
            data_directory: data_directory.clone(),
            bundle_path,
            bundle_cache: BundleCache::default(),
            vision_cache: VisionCache::new(&data_directory.resolve_path("")),
            export_directory: Mutex::default(),
        }
    }

    /// Opens `source` for analysis. Reading its frames blocks.
    pub fn open_source(&self, source: &RunSource) -> Result<OpenedRun> {
        let mut opened = self.open_unshared(source)?;
        opened.run.set_vision_cache(self.vision_cache.clone());
        Ok(opened)
    }

    /// Opens `source` with a vision cache of its own, which a debugger may switch to background mode.
    pub fn open_unshared(&self, source: &RunSource) -> Result<OpenedRun> {
        let data_directory = self.data_directory.clone();
        let run = match source.kind {
            SourceKind::OpenAdapt => {
                let imported =
                    import_run(data_directory, &source.path, self.bundle_path.as_deref(), &self.bundle_cache)?;
                return Ok(OpenedRun { run: imported.run, setup: imported.setup, report: Some(imported.report) });
            }
            SourceKind::Parent => {
                return Err(Error::new(ErrorKind::Usage, format!("{} is a directory of runs", source.path.display()))
                    .with_hint("`flowstep why` lists them"));
            }
            SourceKind::Stored => Run::load_snapshot(data_directory, &source.path)?,
            SourceKind::Export => self.load_export(source)?,
        };
        Ok(OpenedRun { setup: run.load_setup(run.get_position().0)?, run, report: None })
    }

    fn load_export(&self, source: &RunSource) -> Result<Run> {
        let mut export_directory = self.export_directory.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = export_directory.take().map_or_else(tempfile::tempdir, Ok);
        let directory = directory.map_err(|cause| Error::from_file_error("unpack", &source.path, cause))?;
        let temporary_home = DataDirectory::from_path(export_directory.insert(directory).path().join("home"));
        let summary = temporary_home.import_archive(&source.path)?;
        Run::load_snapshot(self.data_directory.clone(), &temporary_home.get_runs_directory().join(&*summary.run))
    }
}
