//! The loop that executes commands, reloads saved files and reviews edits, for any interactive front end.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::command::Command;
use super::edit_review::REVIEW_TIME_SLICE;
use super::file_watcher::FileWatcher;
use super::results::command_result::CommandResult;
use super::results::editing::{ReloadResult, ReviewReport};
use super::session::Debugger;
use super::worker_update::{WorkerUpdate, build_view_update, execute_and_report};
use crate::base::{Error, Result};
use crate::run::{Run, Setup};

pub(super) enum WorkerJob {
    RunCommand(Command),
    /// Calls a front end's function, which may execute commands and queries.
    CallFunction(Box<dyn FnOnce(&mut Debugger) + Send>),
    /// A watched file was saved.
    FileSaved,
    /// A frame has been read.
    FrameRead,
    /// Another process has extended the run.
    RunChanged(Box<Run>, Arc<Setup>),
    Stop,
}

/// The state of the worker thread, which owns the debugger and executes jobs in order.
pub(super) struct CommandLoop {
    debugger: Debugger,
    job_receiver: mpsc::Receiver<WorkerJob>,
    save_sender: mpsc::Sender<WorkerJob>,

    watcher: Option<FileWatcher>,
}

impl CommandLoop {
    pub fn new(
        debugger: Debugger,
        job_receiver: mpsc::Receiver<WorkerJob>,
        save_sender: mpsc::Sender<WorkerJob>,
    ) -> Self {
        Self { debugger, job_receiver, save_sender, watcher: None }
    }

    /// Executes jobs until `WorkerJob::Stop`, and returns the debugger.
    pub fn process_jobs(mut self, mut send_update: impl FnMut(WorkerUpdate)) -> Debugger {
        if let Err(error) = self.update_watcher() {
            send_update(WorkerUpdate::Finished(Err(error)));
        }
        self.reload_missed_changes(&mut send_update);
        let mut last_query = None;
        while let Some(first_job) = self.wait_for_job(&mut send_update) {
            let mut has_paused = false;
            // Queued jobs run as one batch, so keys that arrive faster than views are built share one view.
            for job in std::iter::once(first_job).chain(self.job_receiver.try_iter()).collect::<Vec<_>>() {
                match job {
                    WorkerJob::RunCommand(command) => {
                        has_paused = execute_and_report(&mut self.debugger, &command, &mut send_update);
                        last_query = matches!(command, Command::Why | Command::Eval(_)).then_some(command);
                    }
                    WorkerJob::CallFunction(function) => function(&mut self.debugger),
                    WorkerJob::FileSaved => {
                        // The save may have replaced a watched directory. Recreate the watcher before reloading, so
                        // that no save is missed.
                        self.watcher = None;
                        if let Err(error) = self.update_watcher() {
                            send_update(WorkerUpdate::Finished(Err(error)));
                        }
                        if let Some(result) = reload_setup(&mut self.debugger) {
                            send_update(WorkerUpdate::Finished(result));
                        }
                    }
                    WorkerJob::FrameRead => {
                        let result = last_query
                            .as_ref()
                            .and_then(|query| self.debugger.execute_command(query, &mut |_| {}).ok());
                        if let Some(result) = result {
                            send_update(WorkerUpdate::Refreshed(result));
                        }
                    }
                    WorkerJob::RunChanged(run, setup) => {
                        if let Err(error) = self.debugger.replace_run(*run, setup) {
                            send_update(WorkerUpdate::Finished(Err(error)));
                        }
                    }
                    WorkerJob::Stop => return self.debugger,
                }
            }
            send_update(build_view_update(&mut self.debugger));
            if has_paused {
                send_update(WorkerUpdate::ShowDecision);
            }
            if let Err(error) = self.update_watcher() {
                send_update(WorkerUpdate::Finished(Err(error)));
            }
        }
        self.debugger
    }

    /// Blocks until a job arrives. While the queue is empty, advances the replay check of the last edit.
    fn wait_for_job(&mut self, send_update: &mut dyn FnMut(WorkerUpdate)) -> Option<WorkerJob> {
        let mut last_view_time = Instant::now();
        while self.debugger.review.is_reviewing(&self.debugger.run) {
            if let Ok(job) = self.job_receiver.try_recv() {
                return Some(job);
            }
            let verdict = self.advance_review().transpose();
            if verdict.is_some() || last_view_time.elapsed() > Duration::from_millis(100) {
                send_update(build_view_update(&mut self.debugger));
                last_view_time = Instant::now();
            }
            if let Some(verdict) = verdict {
                send_update(WorkerUpdate::Finished(verdict.map(CommandResult::ReviewFinished)));
            }
        }
        self.job_receiver.recv().ok()
    }

    /// Re-evaluates recorded moments for one time slice. Returns the report if the review has finished.
    fn advance_review(&mut self) -> Result<Option<ReviewReport>> {
        let Debugger { review, run, .. } = &mut self.debugger;
        Ok(review.advance_review_for(run, REVIEW_TIME_SLICE)?.then(|| review.build_report(run)))
    }

    /// Reloads the files once, since a change between loading them and creating the first watcher has no event.
    fn reload_missed_changes(&mut self, send_update: &mut dyn FnMut(WorkerUpdate)) {
        let get_error_message = |debugger: &Debugger| debugger.get_load_error().map(|error| error.message.clone());
        let previous_error = get_error_message(&self.debugger);
        let Some(result) = reload_setup(&mut self.debugger) else { return };
        if result.is_err() && previous_error.is_some() && previous_error == get_error_message(&self.debugger) {
            return;
        }
        send_update(WorkerUpdate::Finished(result));
        send_update(build_view_update(&mut self.debugger));
    }

    /// Recreates the watcher unless it already watches the files that the current setup reads.
    fn update_watcher(&mut self) -> Result<()> {
        let files: Vec<_> = self.debugger.get_setup().options.iter_files().cloned().collect();
        if self.watcher.as_ref().is_some_and(|watcher| watcher.files == files) {
            return Ok(());
        }
        let save_sender = self.save_sender.clone();
        let (watcher, result) = FileWatcher::new(files, move || {
            // Sending fails only after the command loop has exited.
            let _ = save_sender.send(WorkerJob::FileSaved);
        });
        self.watcher = Some(watcher);
        result
    }
}

/// Executes `reload`. Returns `None` if nothing changed, so that such a save produces no message.
fn reload_setup(debugger: &mut Debugger) -> Option<Result<CommandResult>> {
    let prefix_error = |error: Error| Error { message: format!("Not loaded: {}", error.message), ..error };
    let result = debugger.execute_command(&Command::Reload(None), &mut |_| {}).map_err(prefix_error);
    if matches!(result, Ok(CommandResult::Reloaded(ReloadResult::Unchanged))) { None } else { Some(result) }
}
