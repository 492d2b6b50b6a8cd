//! The directory that contains a user's runs, and each run's summary, which can be read without a lock.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::BackendOptions;
use super::migration::find_store_directory;
use crate::base::files::{create_private_directory, read_file, read_padded_json, write_padded_json};
use crate::base::text::format_list;
use crate::base::{Error, ErrorKind, ForkId, Name, Result, RunId};
use crate::engine::RunOutcome;

/// The version of the storage format. Every release opens all previous versions.
pub const FORMAT_VERSION: u32 = 2;

const SUMMARY_FILE: &str = "summary.json";

#[derive(Debug, Clone)]
pub struct DataDirectory(PathBuf);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSummary {
    pub format: u32,
    pub run: RunId,
    pub program: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_file: Option<PathBuf>,
    pub backend: Name,
    /// Microseconds since 1970.
    pub updated: i64,
    pub commits: u64,
    pub fork: ForkId,
    pub moments: u32,
    pub outcome: RunOutcome,
    pub halt_kind: Option<String>,
    /// The prompt for a person, if a non-interactive run stopped to wait for one.
    pub question: Option<String>,
    pub declined_by: Option<String>,
    /// The number of named checkpoints. Summaries of format 1 do not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_count: Option<usize>,
    /// Whether it has writes, or has run on a live app. Runs from before the ledger have `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uses_ledger: Option<bool>,
    /// If true, `program` is the name of the bundle's directory, and `question` and `declined_by` are placeholders.
    #[serde(rename = "encrypted", skip_serializing_if = "std::ops::Not::not")]
    pub is_encrypted: bool,
}

/// True if `directory` is that of a stored run, in any data directory.
pub fn is_stored_run_directory(directory: &Path) -> bool {
    directory.join(SUMMARY_FILE).is_file() && find_store_directory(directory).is_dir()
}

impl RunSummary {
    /// Reads the summary in `run_directory` without its lock. A read that overlaps a write is repeated.
    pub fn read_unlocked(run_directory: &Path) -> Result<Self> {
        let file = run_directory.join(SUMMARY_FILE);
        let parse_file =
            || serde_json::from_slice(&read_file(&file)?).map_err(|cause| Error::from_file_error("read", &file, cause));
        parse_file().or_else(|_| parse_file())
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == RunOutcome::Success
    }

    pub(super) fn may_have_writes(&self) -> bool {
        self.uses_ledger != Some(false)
    }

    pub(super) fn is_live(&self) -> bool {
        let has_kind = |desktop_kind| {
            self.uses_backend(&BackendOptions::Live(Box::new(super::LiveOptions {
                desktop_kind,
                ..Default::default()
            })))
        };
        crate::services::DesktopKind::ALL.into_iter().map(Some).chain([None]).any(has_kind)
    }

    /// True if the run's head ran on the same kind of backend as `backend`.
    pub fn uses_backend(&self, backend: &BackendOptions) -> bool {
        *self.backend == *backend.get_name()
    }
}

impl DataDirectory {
    pub fn from_path(directory: impl Into<PathBuf>) -> Self {
        Self(directory.into())
    }

    /// Uses `$FLOWSTEP_HOME`, or else the platform's directory for application data.
    pub fn from_environment() -> Result<Self> {
        let configured_path = std::env::var_os("FLOWSTEP_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let find_default_path = || {
            directories::ProjectDirs::from("", "", "flowstep")
                .map(|project_directories| project_directories.data_local_dir().to_owned())
        };
        configured_path.or_else(find_default_path).map(Self).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no home directory to store runs in")
                .with_hint("set FLOWSTEP_HOME")
        })
    }

    pub fn resolve_path(&self, relative_path: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative_path)
    }

    /// Creates a directory at `relative_path` that only the current user can access, and returns its path.
    pub fn create_private_directory(&self, relative_path: impl AsRef<Path>) -> Result<PathBuf> {
        let directory = self.resolve_path(relative_path);
        create_private_directory(&directory).map(|()| directory)
    }

    pub(super) fn build_run_path(run_id: &RunId) -> PathBuf {
        Path::new("runs").join(&**run_id)
    }

    /// Returns the content of the file `name` in `keys`. If there is none, it is first created with `content`, atomically.
    pub fn read_or_create_key_file(&self, name: &str, content: &[u8]) -> Result<Vec<u8>> {
        let directory = self.create_private_directory("keys")?;
        let create_file = || {
            let mut draft = tempfile::NamedTempFile::new_in(&directory)?;
            std::io::Write::write_all(&mut draft, content)?;
            draft.as_file().sync_all()?;
            let file = directory.join(name);
            draft.persist_noclobber(&file).map(|_| content.to_vec()).or_else(|_| std::fs::read(&file))
        };
        create_file().map_err(|cause| Error::from_file_error("store a key in", &directory, cause))
    }

    /// Returns the key for the placeholders of redacted values. All runs share it, and no export contains it.
    pub fn load_redaction_key(&self) -> Result<Vec<u8>> {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).map_err(|_| Error::new(ErrorKind::Io, "cannot generate a random key"))?;
        self.read_or_create_key_file("redaction", &key)
    }

    /// Returns the directory that contains the stored runs.
    pub fn get_runs_directory(&self) -> PathBuf {
        self.resolve_path("runs")
    }

    fn list_run_ids(&self) -> Vec<String> {
        let entries = fs::read_dir(self.get_runs_directory()).into_iter().flatten().flatten();
        let is_directory =
            |entry: &fs::DirEntry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()) || entry.path().is_dir();
        entries.filter(is_directory).filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Returns `None` unless `run_id` is the name of a stored run. A summary that is missing or corrupt has format 0
    /// and its directory's mtime.
    pub(super) fn find_run(&self, run_id: &str) -> Option<RunSummary> {
        let run_directory = self.get_runs_directory().join(run_id);
        if Path::new(run_id).file_name()? != run_id || !run_directory.is_dir() {
            return None;
        }
        let bytes = read_padded_json(&run_directory.join(SUMMARY_FILE)).unwrap_or_default();
        let summary = serde_json::from_slice(&bytes).unwrap_or_else(|_| {
            let modified = run_directory.metadata().and_then(|metadata| metadata.modified()).ok();
            let modified = modified.and_then(|time| jiff::Timestamp::try_from(time).ok());
            RunSummary { updated: modified.map_or(0, |time| time.as_microsecond()), ..RunSummary::default() }
        });
        Some(RunSummary { run: RunId(run_id.into()), ..summary })
    }

    /// Returns the runs, newest first.
    pub fn list_runs(&self) -> Vec<RunSummary> {
        let mut runs: Vec<_> = self.list_run_ids().iter().filter_map(|run_id| self.find_run(run_id)).collect();
        runs.sort_by_key(|summary| std::cmp::Reverse(summary.updated));
        runs
    }

    /// Returns the run that `name` identifies: `last`, an id, or a unique prefix or suffix of an id. Only `last` reads
    /// the summaries of other runs.
    pub fn resolve_run_name(&self, name: &str) -> Result<RunSummary> {
        let find_last_run =
            || (name == "last").then(|| self.list_runs().into_iter().find(|run| self.has_store(run)))?;
        if let Some(run) = find_last_run().or_else(|| self.find_run(name)) {
            return Ok(run);
        }
        let mut run_ids = self.list_run_ids();
        run_ids.retain(|run_id| name.len() >= 4 && (run_id.starts_with(name) || run_id.ends_with(name)));
        run_ids.sort();
        match &run_ids[..] {
            [run_id] if let Some(run) = self.find_run(run_id) => Ok(run),
            [] if name == "last" => {
                Err(Error::new(ErrorKind::NotFound, "there are no runs yet").with_hint("try `flowstep demo`"))
            }
            [] | [_] => {
                Err(Error::new(ErrorKind::NotFound, format!("there is no file, directory or run called {name}"))
                    .with_hint("`flowstep runs` lists the runs"))
            }
            _ => Err(Error::new(ErrorKind::Usage, format!("{name} could be any of {}", format_list(run_ids)))
                .with_hint("give more of the id")),
        }
    }

    /// Returns the latest run of the program in `program_file`, other than `excluded_id`.
    pub fn find_latest_run(&self, program_file: &Path, excluded_id: Option<&RunId>) -> Option<RunSummary> {
        let program_file = program_file.canonicalize().ok()?;
        self.list_runs().into_iter().find(|run| {
            Some(&run.run) != excluded_id
                && run
                    .program_file
                    .as_ref()
                    .is_some_and(|file| file.canonicalize().is_ok_and(|file| file == program_file))
                && self.has_store(run)
        })
    }

    /// Returns the stored run whose run directory is `directory`.
    pub fn find_run_by_directory(&self, directory: &Path) -> Option<RunSummary> {
        let directory = directory.canonicalize().ok()?;
        let run_id = directory.strip_prefix(self.resolve_path("runs").canonicalize().ok()?).ok()?;
        self.find_run(run_id.to_str()?)
    }

    fn get_database_path(&self, run_id: &RunId) -> PathBuf {
        find_store_directory(&self.resolve_path(Self::build_run_path(run_id))).join("db")
    }

    pub(super) fn has_store(&self, run: &RunSummary) -> bool {
        self.get_database_path(&run.run).exists()
    }

    /// True if a process has the run open.
    pub(super) fn is_run_open(&self, run_id: &RunId) -> bool {
        super::store::lock_database(&self.get_database_path(run_id)).is_err()
    }

    pub(crate) fn write_summary(&self, summary: &RunSummary) -> Result<()> {
        write_padded_json(
            &self.resolve_path(Self::build_run_path(&summary.run)).join(SUMMARY_FILE),
            super::store::encode_json(summary)?,
        )
    }
}
