//! Detects changes to a run's program and input files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::base::{Error, ErrorKind, Result};

/// Editors save in several steps, so a change is reported only after this long without another event.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(30);

/// Watches `files` until it is dropped.
pub struct FileWatcher {
    pub files: Vec<PathBuf>,
    _watcher: Option<RecommendedWatcher>,
}

/// Adds each existing or missing directory entry that the resolution of `path` looks up, as far as the
/// entry's directory exists. Symbolic links are followed, including dangling ones.
fn collect_entries(path: &Path, entries: &mut BTreeSet<PathBuf>) {
    for ancestor in path.ancestors() {
        if let (Some(parent), Some(name)) = (ancestor.parent(), ancestor.file_name())
            && let Ok(directory) = parent.canonicalize()
            && entries.insert(directory.join(name))
            && let Ok(target) = directory.join(name).read_link()
        {
            collect_entries(&directory.join(target), entries);
        }
    }
}

fn list_entries(files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut entries = BTreeSet::new();
    for file in files {
        collect_entries(file, &mut entries);
    }
    entries
}

/// Watches the directory of each entry, parents first. A failure is an error only for a directory that contains a file.
fn watch_directories(watcher: &mut RecommendedWatcher, entries: &BTreeSet<PathBuf>) -> notify::Result<()> {
    let directories: BTreeSet<_> = entries.iter().filter_map(|entry| entry.parent()).collect();
    for directory in directories {
        if let Err(cause) = watcher.watch(directory, RecursiveMode::NonRecursive)
            && entries.iter().any(|entry| entry.parent() == Some(directory) && entry.is_file())
        {
            return Err(cause);
        }
    }
    Ok(())
}

impl FileWatcher {
    /// Calls `on_change` when one of the absolute paths `files`, or a directory or link that it resolves through,
    /// changes. The caller then creates a new watcher, since the set of directories may differ.
    /// If watching fails, the watcher is idle.
    pub fn new(files: Vec<PathBuf>, on_change: impl Fn() + Send + 'static) -> (Self, Result<()>) {
        let entries = list_entries(&files);
        let (sender, receiver) = std::sync::mpsc::channel();
        let paths = entries.clone();
        let rescan_sender = sender.clone();
        let handle_event = move |event: notify::Result<notify::Event>| {
            let is_save = |event: notify::Event| {
                event.need_rescan() || !event.kind.is_access() && event.paths.iter().any(|path| paths.contains(path))
            };
            if event.is_ok_and(is_save) {
                // Sending fails only if the debounce thread has exited, and then there is nothing to notify.
                let _ = sender.send(());
            }
        };
        // Unlike the debouncers of the `notify` crate, this thread blocks until there is a change.
        std::thread::spawn(move || {
            while receiver.recv().is_ok() {
                while receiver.recv_timeout(DEBOUNCE_INTERVAL).is_ok() {}
                on_change();
            }
        });
        let build_error = |cause| {
            Error::new(ErrorKind::Io, format!("cannot watch for saves: {cause}"))
                .with_source(cause)
                .with_hint("use `reload` after saving")
        };
        let watch_result = notify::recommended_watcher(handle_event)
            .and_then(|mut watcher| watch_directories(&mut watcher, &entries).map(|()| watcher));
        // A directory that was created before its parent was watched has produced no event.
        if list_entries(&files) != entries {
            // Sending fails only if the debounce thread has exited, and then there is nothing to notify.
            let _ = rescan_sender.send(());
        }
        match watch_result {
            Ok(watcher) => (Self { files, _watcher: Some(watcher) }, Ok(())),
            Err(cause) => (Self { files, _watcher: None }, Err(build_error(cause))),
        }
    }
}
