//! Finds the runs in directories, at any depth, from the names and times of their files.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::Error;
use crate::openadapt::{is_parent_directory, is_run_directory};
use crate::run::is_stored_run_directory;

/// A run without a result counts as running until none of its files has changed for this long.
const MAX_IDLE_SECONDS: i64 = 300;
/// The subdirectories of a run that it adds files to, and that contain no runs.
const CONTENT_DIRECTORIES: [&str; 5] = ["steps", "checkpoints", "item-approval", "frames", "store"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceKind {
    OpenAdapt,
    /// A pool, a composition or another directory whose own files describe its runs.
    Parent,
    Stored,
    Export,
}

/// Where a run is, and the state of its files.
#[derive(Debug, Clone, PartialEq)]
pub struct RunSource {
    pub path: PathBuf,
    pub kind: SourceKind,
    /// Changes when the run does.
    pub(super) fingerprint: u64,
    /// Seconds since 1970.
    pub(super) modified_at: i64,
}

#[derive(Default)]
pub struct RunDiscovery {
    pub sources: Vec<RunSource>,
    /// The directories that cannot be listed.
    pub errors: Vec<(PathBuf, Error)>,
    /// The directories in which a new run may appear.
    pub(super) containers: Vec<PathBuf>,
    pub(super) bundle_files: Vec<PathBuf>,
}

/// Returns a hash that is the same in every process of one build.
pub(super) fn compute_hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

pub(super) fn read_size_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    path.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
}

impl RunSource {
    /// Returns `None` unless `path` is a run.
    pub fn from_path(path: &Path) -> Option<Self> {
        Self::from_entries(path, &list_entries(path).unwrap_or_default())
    }

    fn from_entries(path: &Path, entries: &[fs::DirEntry]) -> Option<Self> {
        let kind = match () {
            () if is_run_directory(path) => SourceKind::OpenAdapt,
            () if is_stored_run_directory(path) => SourceKind::Stored,
            () if is_parent_directory(path) => SourceKind::Parent,
            () if has_export_extension(path) && path.is_file() => SourceKind::Export,
            () => return None,
        };
        // sled changes a store whenever it is opened, and a run's summary changes with each commit.
        let is_relevant = |file: &PathBuf| kind != SourceKind::Stored || file.ends_with("summary.json");
        let files = entries.iter().map(fs::DirEntry::path).filter(is_relevant);
        let files = files.chain(entries.is_empty().then(|| path.to_owned()));
        let states: Vec<_> =
            files.map(|file| (read_size_and_time(&file), file.file_name().map(compute_hash))).collect();
        let modified_at =
            states.iter().filter_map(|(state, _)| jiff::Timestamp::try_from(state.as_ref()?.1).ok()).max();
        Some(Self {
            path: path.to_owned(),
            kind,
            fingerprint: compute_hash(&states),
            modified_at: modified_at.map_or(0, jiff::Timestamp::as_second),
        })
    }

    pub fn is_recently_modified(&self) -> bool {
        self.kind != SourceKind::Export && jiff::Timestamp::now().as_second() - self.modified_at < MAX_IDLE_SECONDS
    }

    /// Lists the existing directories in which the run's progress shows.
    pub(super) fn list_active_directories(&self) -> Vec<PathBuf> {
        let subdirectories = CONTENT_DIRECTORIES.iter().filter(|_| self.kind == SourceKind::OpenAdapt);
        let subdirectories = subdirectories.map(|name| self.path.join(name));
        subdirectories.chain([self.path.clone()]).filter(|directory| directory.is_dir()).collect()
    }
}

fn has_export_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "flowstep")
}

fn list_entries(directory: &Path) -> std::io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(directory)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}

#[derive(Default)]
struct DirectoryWalk {
    discovery: RunDiscovery,
    visited_paths: HashSet<PathBuf>,
    /// The roots, and then the symbolic links, so that a run is listed under its real path if that is searched too.
    pending_paths: VecDeque<PathBuf>,
}

impl DirectoryWalk {
    fn visit_path(&mut self, path: PathBuf, canonical_path: PathBuf) {
        if !self.visited_paths.insert(canonical_path.clone()) {
            return;
        }
        let entries = match list_entries(&path) {
            Ok(entries) => entries,
            Err(cause) => {
                return match RunSource::from_entries(&path, &[]).filter(|source| source.kind == SourceKind::Export) {
                    Some(source) => self.discovery.sources.push(source),
                    None if cause.kind() == std::io::ErrorKind::NotFound => {}
                    None => self.discovery.errors.push((path.clone(), Error::from_file_error("list", &path, cause))),
                };
            }
        };
        let source = RunSource::from_entries(&path, &entries);
        let is_run = source.as_ref().is_some_and(|source| source.kind != SourceKind::Parent);
        self.discovery.containers.extend((!is_run).then_some(path));
        self.discovery.sources.extend(source);
        let is_bundle_file = |entry: &&fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"workflow.json");
        self.discovery.bundle_files.extend(entries.iter().filter(is_bundle_file).map(fs::DirEntry::path));
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            let Ok(file_type) = entry.file_type() else { continue };
            if name == ".git" || is_run && CONTENT_DIRECTORIES.iter().any(|content| name == *content) {
                continue;
            }
            if file_type.is_symlink() {
                self.pending_paths
                    .extend((path.is_dir() || has_export_extension(&path) && path.exists()).then_some(path));
            } else if file_type.is_dir() || has_export_extension(&path) {
                self.visit_path(path, canonical_path.join(name));
            }
        }
    }
}

/// Lists each run under `roots` once.
pub fn discover_runs(roots: &[PathBuf]) -> RunDiscovery {
    let mut walk = DirectoryWalk { pending_paths: roots.iter().cloned().collect(), ..DirectoryWalk::default() };
    while let Some(path) = walk.pending_paths.pop_front() {
        match path.canonicalize() {
            Ok(canonical_path) => walk.visit_path(path, canonical_path),
            Err(cause) => walk.discovery.errors.push((path.clone(), Error::from_file_error("open", &path, cause))),
        }
    }
    walk.discovery
}
