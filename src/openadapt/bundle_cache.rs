//! The directories and bundles that a search for a run's bundle reads, so that many runs share one reading of each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::base::Result;
use crate::base::files::read_file;
use crate::document::{Problems, SourceFile};
use crate::program::{LoadedProgram, Program};

const MAX_DIRECTORY_ENTRIES: usize = 2000;

#[derive(Default)]
pub struct BundleCache {
    /// The program files of the bundles that are children of each directory.
    listings: Mutex<HashMap<PathBuf, Arc<[PathBuf]>>>,
    /// The versions of each program file, newest first. A version that was loaded outlasts an edit of its file.
    versions: Mutex<HashMap<PathBuf, Vec<Arc<BundleVersion>>>>,
}

/// A program file as it was at one time. Each part is read on first use.
#[derive(Default)]
pub(super) struct BundleVersion {
    pub file: PathBuf,
    size_and_time: Option<(u64, SystemTime)>,
    /// The text of the file or, if that is encrypted, of the manifest beside it.
    plain_text: OnceLock<String>,
    search_results: Mutex<HashMap<String, bool>>,
    stored_files_hash: OnceLock<Option<String>>,
    loaded: OnceLock<Result<LoadedBundle>>,
}

pub(super) struct LoadedBundle {
    pub program: Result<(Arc<Program>, Arc<Problems>)>,
    pub loaded: LoadedProgram,
    contract_digest: OnceLock<Option<String>>,
}

fn lock_map<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn find_bundle_file(bundle_directory: &Path) -> Option<PathBuf> {
    let files = ["workflow.json.enc", "workflow.json"].map(|name| bundle_directory.join(name));
    files.into_iter().find(|file| file.is_file())
}

/// With `includes_composed`, a child that is a composition is followed by the bundles that it contains.
pub(super) fn list_bundle_files(directory: &Path, includes_composed: bool) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten().take(MAX_DIRECTORY_ENTRIES);
    let is_file = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|file_type| file_type.is_file());
    let mut children: Vec<_> = entries.filter(|entry| !is_file(entry)).map(|entry| entry.path()).collect();
    children.sort();
    let list_files = |child: &PathBuf| {
        let composed = includes_composed.then(|| list_bundle_files(&child.join("children"), false));
        find_bundle_file(child).into_iter().chain(composed.unwrap_or_default())
    };
    children.iter().flat_map(list_files).collect()
}

impl BundleCache {
    /// Makes later searches see the bundles that have been added.
    pub fn clear_listings(&self) {
        lock_map(&self.listings).clear();
    }

    pub(super) fn load_listing(&self, directory: &Path, includes_composed: bool) -> Arc<[PathBuf]> {
        let cache_key = directory.join(if includes_composed { "*/children" } else { "*" });
        let mut listings = lock_map(&self.listings);
        listings.entry(cache_key).or_insert_with(|| list_bundle_files(directory, includes_composed).into()).clone()
    }

    /// Returns the current version of `file`, and then the previous ones that were loaded.
    pub(super) fn list_versions(&self, file: &Path) -> Vec<Arc<BundleVersion>> {
        let size_and_time = file.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok();
        let mut all_versions = lock_map(&self.versions);
        let versions = all_versions.entry(file.to_owned()).or_default();
        if versions.first().is_none_or(|version| version.size_and_time != size_and_time) {
            versions.retain(|version| version.loaded.get().is_some_and(Result::is_ok));
            versions.insert(0, Arc::new(BundleVersion { file: file.to_owned(), size_and_time, ..Default::default() }));
        }
        versions.clone()
    }
}

impl BundleVersion {
    pub fn is_encrypted(&self) -> bool {
        crate::base::strip_encrypted_suffix(&self.file).is_some()
    }

    /// Searches the unencrypted text, which needs no parsing and no key.
    pub fn contains_text(&self, query: &str) -> bool {
        let read_text = || {
            let file = if self.is_encrypted() { self.file.with_file_name("manifest.json") } else { self.file.clone() };
            SourceFile::load_file(&file).map(|source| source.text).unwrap_or_default()
        };
        let search_text = || self.plain_text.get_or_init(read_text).contains(query);
        *lock_map(&self.search_results).entry(query.to_owned()).or_insert_with(search_text)
    }

    /// Returns the `bundle_version` that a checkpoint has for an encrypted bundle: a hash of its files as they are stored.
    pub fn hash_stored_files(&self) -> Option<&String> {
        let compute_hash = || {
            let directory = self.file.parent().filter(|_| self.is_encrypted())?;
            let mut hasher = Sha256::new();
            let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
            for entry in entries.filter(|entry| entry.path().is_file()) {
                let name = entry.path().strip_prefix(directory).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
                for bytes in [name.into_bytes(), read_file(entry.path()).ok()?] {
                    hasher.update((bytes.len() as u64).to_be_bytes());
                    hasher.update(bytes);
                }
            }
            Some(hex::encode(hasher.finalize()))
        };
        self.stored_files_hash.get_or_init(compute_hash).as_ref()
    }

    pub fn load_bundle(&self) -> Result<&LoadedBundle> {
        let load_file = || {
            let mut loaded = LoadedProgram::load_path(&self.file)?;
            let program = loaded.take_checked_program();
            let program = program.map(|program| (Arc::new(program), Arc::new(loaded.problems.clone())));
            Ok(LoadedBundle { program, loaded, contract_digest: OnceLock::new() })
        };
        self.loaded.get_or_init(load_file).as_ref().map_err(Clone::clone)
    }
}

impl LoadedBundle {
    pub fn compute_contract_digest(&self) -> Option<&String> {
        self.contract_digest.get_or_init(|| self.loaded.compute_contract_digest()).as_ref()
    }
}
