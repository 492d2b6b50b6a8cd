//! Replaces a run's store with a migrated copy, so that a kill at any point leaves one complete store:
//!
//! 1. The copy is written to `store.new`, and synced.
//! 2. `store` is renamed to `store.old`. From here on, `store.new` is the run's store.
//! 3. `store.new` is renamed to `store`.
//! 4. `store.old` is removed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::run::store::{RunStore, StoreKey, lock_database};

const STORE_DIRECTORY: &str = "store";
const NEW_DIRECTORY: &str = "store.new";
const OLD_DIRECTORY: &str = "store.old";

/// Returns the directory of the complete store in `run_directory`, even during a swap or after an interrupted one.
pub fn find_store_directory(run_directory: &Path) -> PathBuf {
    let is_half_swapped = run_directory.join(OLD_DIRECTORY).exists() && run_directory.join(NEW_DIRECTORY).exists();
    run_directory.join(if is_half_swapped { NEW_DIRECTORY } else { STORE_DIRECTORY })
}

fn remove_if_present(directory: &Path) -> io::Result<()> {
    if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }
}

/// Windows can neither open nor sync a directory.
fn sync_path(path: &Path) -> io::Result<()> {
    match path.is_dir() {
        true if cfg!(windows) => Ok(()),
        is_directory => File::options().read(true).write(!is_directory).open(path)?.sync_all(),
    }
}

/// Exclusive access to the store directories of one run. sled's lock cannot provide it, since it moves with a rename.
pub struct StoreSwap {
    run_directory: PathBuf,
    /// `None` where a directory cannot be locked.
    _lock: Option<File>,
}

impl StoreSwap {
    /// Waits until no other process is opening the run in `run_directory`.
    pub fn lock_run(run_directory: PathBuf) -> Self {
        let lock = File::open(&run_directory).ok().filter(|directory| directory.lock().is_ok());
        Self { run_directory, _lock: lock }
    }

    /// Opens the run's store, after completing or discarding an interrupted swap.
    pub fn open_store(&self) -> Result<RunStore> {
        // On a read-only disk this fails, and the complete store is read where it is.
        let _ = self.finish_swap();
        RunStore::open_directory(&find_store_directory(&self.run_directory))
    }

    /// Performs steps 3 and 4 if step 2 has been done, and otherwise undoes step 1.
    fn finish_swap(&self) -> io::Result<()> {
        let store_directory = self.run_directory.join(STORE_DIRECTORY);
        let complete_directory = find_store_directory(&self.run_directory);
        if complete_directory != store_directory {
            // A previous release creates an empty store if it finds none.
            remove_if_present(&store_directory)?;
            fs::rename(complete_directory, store_directory)?;
            sync_path(&self.run_directory)?;
        }
        remove_if_present(&self.run_directory.join(NEW_DIRECTORY))?;
        remove_if_present(&self.run_directory.join(OLD_DIRECTORY))
    }

    /// Replaces the directory of `store` with a copy that includes its buffered values, and opens that. If the copy
    /// fails, as on a full disk or at a damaged value, `store` is returned, and its next flush migrates it in place.
    pub fn replace_store(&self, store: RunStore) -> Result<RunStore> {
        let store_directory = self.run_directory.join(STORE_DIRECTORY);
        let new_directory = self.run_directory.join(NEW_DIRECTORY);
        let old_directory = self.run_directory.join(OLD_DIRECTORY);
        if old_directory.exists() || new_directory.exists() {
            return Ok(store);
        }
        if write_copy(&store, &new_directory).is_err() {
            // The next open removes whatever remains.
            let _ = fs::remove_dir_all(&new_directory);
            return Ok(store);
        }
        drop(store);
        // The lock excludes previous releases. Windows cannot rename a directory that has an open file.
        let database_lock = lock_database(&store_directory.join("db"))?.filter(|_| cfg!(unix));
        fs::rename(&store_directory, old_directory)
            .map_err(|cause| Error::from_file_error("migrate", &store_directory, cause))?;
        drop(database_lock);
        self.open_store()
    }
}

/// Writes the values of `store`, except the record log, to a new database in `directory`, and closes and syncs that.
fn write_copy(store: &RunStore, directory: &Path) -> Result<()> {
    let mut copy = RunStore::default();
    copy.attach_database(directory)?;
    store.visit_all(|key, value| match StoreKey::RecordLog(0).is_same_variant(key) {
        true => Ok(()),
        false => copy.write_values(&[(StoreKey::Raw(key), value)]),
    })?;
    copy.flush_to_disk()?;
    drop(copy);
    lock_database(&directory.join("db"))?;
    for entry in walkdir::WalkDir::new(directory).contents_first(true) {
        let entry = entry.map_err(|cause| Error::from_file_error("read", directory, cause))?;
        sync_path(entry.path()).map_err(|cause| Error::from_file_error("sync", entry.path(), cause))?;
    }
    Ok(())
}
