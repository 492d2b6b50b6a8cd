//! Reads runs, frames, edits and rows on other threads, so that a front end never waits.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use super::detail::{DetailLevel, GroupDetail};
use super::fix_check::FixCheck;
use super::follower::DirectoryMonitor;
use super::groups::{RunGroup, Triage};
use super::index::TriageIndex;
use super::reader::RunReader;
use super::rows::{RowInputs, RowList};
use crate::base::{Name, Result};
use crate::run::Setup;

const MIN_UPDATE_INTERVAL: Duration = Duration::from_millis(80);
/// How often the facts are stored while frames are being read, so that quitting loses little.
const CACHE_INTERVAL: Duration = Duration::from_secs(5);

/// A result for the group with the given id, or for all runs.
pub enum TriageUpdate {
    Runs(Arc<Triage>),
    Detail(Name, Result<GroupDetail>),
    /// `None` if the program is as it was when the group's example ran.
    Fix(Name, Option<Result<FixCheck>>),
    /// `u64` is the request's number.
    Rows(u64, Result<RowList>),
}

type UpdateSink = dyn Fn(TriageUpdate) + Send + Sync;
/// Receives a function that returns true once a later task has been queued.
type BackgroundTask = Box<dyn FnOnce(&dyn Fn() -> bool) + Send>;

/// A thread that runs only the latest of the tasks that are queued.
struct TaskQueue {
    sender: mpsc::Sender<(u64, BackgroundTask)>,
    latest_number: Arc<AtomicU64>,
}

/// The threads end after the worker is dropped.
pub struct TriageWorker {
    pub reader: Arc<RunReader>,
    send_update: Arc<UpdateSink>,
    priority_sender: mpsc::Sender<PathBuf>,
    detail_queue: TaskQueue,
    fix_queue: TaskQueue,
    rows_queue: TaskQueue,
}

impl TaskQueue {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel::<(u64, BackgroundTask)>();
        let queue = Self { sender, latest_number: Arc::default() };
        let latest_number = queue.latest_number.clone();
        std::thread::spawn(move || {
            for (number, task) in receiver {
                let is_superseded = || latest_number.load(Ordering::Relaxed) != number;
                if !is_superseded() {
                    task(&is_superseded);
                }
            }
        });
        queue
    }

    fn push_task(&self, task: impl FnOnce(&dyn Fn() -> bool) + Send + 'static) {
        // Sending fails only if a task has panicked, which the panic hook has reported.
        let _ = self.sender.send((self.latest_number.fetch_add(1, Ordering::Relaxed) + 1, Box::new(task)));
    }
}

fn follow_directories(mut index: TriageIndex, sink: &Weak<UpdateSink>, priorities: &mpsc::Receiver<PathBuf>) {
    let mut monitor = DirectoryMonitor::new();
    monitor.run_scan(|| index.scan_directories());
    sink.upgrade().inspect(|send_update| send_update(TriageUpdate::Runs(Arc::new(index.build_triage()))));
    let mut updated_at = Instant::now();
    let mut cached_at = Instant::now();
    let mut has_changed = true;
    let mut needs_watches = true;
    while let Some(send_update) = sink.upgrade() {
        priorities.try_iter().for_each(|path| index.prioritize_run(&path));
        let (had_unread_reports, is_example) = (index.has_unread_reports(), index.is_example_next());
        let is_busy = index.read_next_batch();
        // The next batch may wait for OCR, so these results must not wait for it.
        let is_urgent = !is_busy || is_example || had_unread_reports && !index.has_unread_reports();
        has_changed |= is_busy;
        if has_changed && (is_urgent || updated_at.elapsed() >= MIN_UPDATE_INTERVAL) {
            send_update(TriageUpdate::Runs(Arc::new(index.build_triage())));
            (updated_at, has_changed) = (Instant::now(), false);
        }
        drop(send_update);
        if cached_at.elapsed() >= CACHE_INTERVAL {
            index.store_cache();
            cached_at = Instant::now();
        }
        if needs_watches && !index.has_unread_reports() {
            monitor.watch_directories(index.list_active_directories());
            needs_watches = false;
        }
        if !is_busy {
            monitor.wait_for_change();
        }
        if !is_busy || monitor.is_scan_due() {
            has_changed |= monitor.run_scan(|| index.scan_directories());
            needs_watches = true;
        }
    }
}

impl TriageWorker {
    /// Starts to read and follow `roots`. `send_update` is called on other threads.
    pub fn spawn_threads(
        reader: Arc<RunReader>,
        roots: Vec<PathBuf>,
        send_update: impl Fn(TriageUpdate) + Send + Sync + 'static,
    ) -> Self {
        let send_update: Arc<UpdateSink> = Arc::new(send_update);
        let (index, sink) = (TriageIndex::new(reader.clone(), roots), Arc::downgrade(&send_update));
        let (priority_sender, priorities) = mpsc::channel();
        std::thread::spawn(move || follow_directories(index, &sink, &priorities));
        Self {
            reader,
            send_update,
            priority_sender,
            detail_queue: TaskQueue::new(),
            fix_queue: TaskQueue::new(),
            rows_queue: TaskQueue::new(),
        }
    }

    /// Makes the run at `path` the next one whose frames are read.
    pub fn prioritize_run(&self, path: &Path) {
        // Sending fails only if the thread has panicked, which the panic hook has reported.
        let _ = self.priority_sender.send(path.to_owned());
    }

    pub fn request_detail(&self, triage: Arc<Triage>, group: RunGroup) {
        let (reader, send_update) = (self.reader.clone(), self.send_update.clone());
        self.detail_queue.push_task(move |_| {
            let detail =
                GroupDetail::from_group(&reader, &group, &triage.list_good_runs(&group), DetailLevel::Screenshot);
            send_update(TriageUpdate::Detail(group.id, detail));
        });
    }

    /// Checks `program_file`, as it is on disk now, against `group` and the good runs.
    pub fn request_fix_check(&self, triage: Arc<Triage>, group: RunGroup, program_file: PathBuf) {
        let (reader, send_update) = (self.reader.clone(), self.send_update.clone());
        self.fix_queue.push_task(move |is_superseded| {
            let mut updated_at = Instant::now();
            let report_progress = |check: &FixCheck| {
                if is_superseded() {
                    return ControlFlow::Break(());
                }
                if updated_at.elapsed() >= MIN_UPDATE_INTERVAL {
                    send_update(TriageUpdate::Fix(group.id.clone(), Some(Ok(check.clone()))));
                    updated_at = Instant::now();
                }
                ControlFlow::Continue(())
            };
            let check_program = || {
                let example = reader.open_source(&group.example.source)?.run;
                let recorded = example.load_setup(example.get_head().setup_id)?;
                let edited = Setup::load_program(&program_file)?;
                let good_runs = triage.list_good_runs(&group);
                let is_edited = edited.program.source.text != recorded.program.source.text;
                is_edited
                    .then(|| FixCheck::from_group(&reader, &group, &good_runs, &edited, report_progress))
                    .transpose()
            };
            let result = check_program().transpose();
            if !is_superseded() {
                send_update(TriageUpdate::Fix(group.id.clone(), result));
            }
        });
    }

    /// Lists the rows of the runs of `scope`, judged by all of `triage`.
    pub fn request_rows(&self, request_number: u64, triage: Arc<Triage>, scope: Vec<RunGroup>, inputs: RowInputs) {
        let (reader, send_update) = (self.reader.clone(), self.send_update.clone());
        self.rows_queue.push_task(move |_| {
            send_update(TriageUpdate::Rows(request_number, RowList::from_runs(&reader, &triage, &scope, &inputs)));
        });
    }
}
