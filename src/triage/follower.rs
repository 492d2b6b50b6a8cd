//! Detects changes in directories that other processes write, and reloads a run as it grows.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};

use super::discovery::RunSource;
use super::reader::{OpenedRun, RunReader};

/// A network file system reports no changes, and a run that was killed causes none, so directories are also polled.
const POLL_INTERVAL: Duration = Duration::from_secs(15);
const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(200);
/// The watches are a resource that all of a user's processes share. Further directories are only polled.
const MAX_WATCHED_DIRECTORIES: usize = 2000;

pub type RunChangeHandler = dyn Fn(OpenedRun) + Send + Sync;

pub(super) struct DirectoryMonitor {
    /// `None` if the system refused a watcher.
    watcher: Option<RecommendedWatcher>,
    watched_directories: HashSet<PathBuf>,
    changes: mpsc::Receiver<()>,
    change_sender: mpsc::SyncSender<()>,
    next_scan_at: Instant,
}

impl DirectoryMonitor {
    pub fn new() -> Self {
        let (change_sender, changes) = mpsc::sync_channel(1);
        let event_sender = change_sender.clone();
        let handle_event = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| !event.kind.is_access()) {
                // Sending fails only if a change is already pending.
                let _ = event_sender.try_send(());
            }
        };
        let watcher = notify::recommended_watcher(handle_event).ok();
        Self { watcher, watched_directories: HashSet::new(), changes, change_sender, next_scan_at: Instant::now() }
    }

    /// Watches the first of `directories` and no others. A new watch counts as a change, since it may have missed one.
    pub fn watch_directories(&mut self, directories: Vec<PathBuf>) {
        let directories: HashSet<_> = directories.into_iter().take(MAX_WATCHED_DIRECTORIES).collect();
        if let Some(watcher) = &mut self.watcher {
            // A directory that was removed has lost its watch, and one that cannot be watched is polled.
            self.watched_directories.difference(&directories).for_each(|directory| drop(watcher.unwatch(directory)));
            for directory in directories.difference(&self.watched_directories) {
                let _ = watcher.watch(directory, RecursiveMode::NonRecursive).map(|()| self.change_sender.try_send(()));
            }
        }
        self.watched_directories = directories;
    }

    /// Runs `scan`, and delays the next one so that scans take at most a fifth of the time.
    pub fn run_scan<T>(&mut self, scan: impl FnOnce() -> T) -> T {
        let started_at = Instant::now();
        let result = scan();
        self.next_scan_at = Instant::now() + MIN_SCAN_INTERVAL.max(started_at.elapsed() * 4);
        result
    }

    pub fn is_scan_due(&self) -> bool {
        Instant::now() >= self.next_scan_at && self.changes.try_recv().is_ok()
    }

    /// Blocks until a directory has changed or it is time to poll.
    pub fn wait_for_change(&self) {
        std::thread::sleep(self.next_scan_at.saturating_duration_since(Instant::now()));
        // A timeout causes a scan too.
        let _ = self.changes.recv_timeout(POLL_INTERVAL);
    }
}

/// Passes each new state of the run at `source` to `on_change`, on another thread, while `on_change` has an owner.
pub fn follow_run(reader: Arc<RunReader>, mut source: RunSource, on_change: Weak<RunChangeHandler>) {
    std::thread::spawn(move || {
        let mut monitor = DirectoryMonitor::new();
        loop {
            monitor.watch_directories(source.list_active_directories());
            monitor.wait_for_change();
            let Some(on_change) = on_change.upgrade() else { return };
            // A run that cannot be read in the middle of a change is read again after the next one.
            if let Some(changed) = RunSource::from_path(&source.path).filter(|changed| *changed != source)
                && let Ok(opened) = monitor.run_scan(|| reader.open_unshared(&changed))
            {
                source = changed;
                on_change(opened);
            }
        }
    });
}
