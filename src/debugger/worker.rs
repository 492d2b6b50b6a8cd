//! The handle of the debugger's thread. A front end sends it commands, and never blocks on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::command::Command;
use super::command_loop::{CommandLoop, WorkerJob};
use super::session::Debugger;
use super::view::data::View;
use super::worker_update::WorkerUpdate;
use crate::base::{Error, ErrorKind, Result};
use crate::run::{Run, Setup};

pub struct DebuggerWorker {
    job_sender: mpsc::Sender<WorkerJob>,
    interrupt_flag: Arc<AtomicBool>,
    thread: JoinHandle<Debugger>,
}

impl DebuggerWorker {
    /// Starts the worker thread. It passes its updates to `send_update`. Returns its handle and the initial view.
    pub fn spawn_thread(
        mut debugger: Debugger,
        send_update: impl FnMut(WorkerUpdate) + Send + 'static,
    ) -> Result<(Self, View)> {
        let (job_sender, job_receiver) = mpsc::channel();
        let frame_read_sender = job_sender.clone();
        debugger.get_run().get_vision_cache().enable_background_mode(move || {
            // Sending fails only after the command loop has exited.
            let _ = frame_read_sender.send(WorkerJob::FrameRead);
        });
        debugger.set_attended();
        let view = debugger.build_view()?;
        Ok((Self::from_channel(debugger, (job_sender, job_receiver), send_update), view))
    }

    /// Starts a worker thread that reads frames when it needs them, so that no result is ever pending.
    pub fn spawn_blocking_thread(
        mut debugger: Debugger,
        send_update: impl FnMut(WorkerUpdate) + Send + 'static,
    ) -> Self {
        debugger.set_attended();
        Self::from_channel(debugger, mpsc::channel(), send_update)
    }

    fn from_channel(
        debugger: Debugger,
        (job_sender, job_receiver): (mpsc::Sender<WorkerJob>, mpsc::Receiver<WorkerJob>),
        send_update: impl FnMut(WorkerUpdate) + Send + 'static,
    ) -> Self {
        let interrupt_flag = debugger.get_interrupt_flag();
        let command_loop = CommandLoop::new(debugger, job_receiver, job_sender.clone());
        Self { job_sender, interrupt_flag, thread: std::thread::spawn(|| command_loop.process_jobs(send_update)) }
    }

    /// Queues `function`, which is called on the worker thread.
    pub fn send_job(&self, function: impl FnOnce(&mut Debugger) + Send + 'static) {
        // Sending fails only if the thread has exited, as in `send_command`.
        let _ = self.job_sender.send(WorkerJob::CallFunction(Box::new(function)));
    }

    pub fn send_command(&self, command: Command) {
        // Sending fails only if the thread has exited. Its closed update channel then ends the event loop.
        let _ = self.job_sender.send(WorkerJob::RunCommand(command));
    }

    pub fn notify_file_saved(&self) {
        // Sending fails only if the thread has exited, as in `send_command`.
        let _ = self.job_sender.send(WorkerJob::FileSaved);
    }

    /// Returns a function that replaces the debugger's run with a later state of it.
    pub fn build_run_replacer(&self) -> impl Fn(Run, Arc<Setup>) + Send + Sync + use<> {
        let job_sender = self.job_sender.clone();
        // Sending fails only if the thread has exited, as in `send_command`.
        move |run, setup| drop(job_sender.send(WorkerJob::RunChanged(Box::new(run), setup)))
    }

    pub fn request_interrupt(&self) {
        self.interrupt_flag.store(true, Ordering::Relaxed);
    }

    /// Waits for the queued commands to finish, and interrupts any that is still running after 100 ms.
    pub fn shut_down(self) -> Result<Debugger> {
        // Sending fails only if the thread has exited, which `join` reports below.
        let _ = self.job_sender.send(WorkerJob::Stop);
        let deadline = Instant::now() + Duration::from_millis(100);
        while !self.thread.is_finished() {
            self.interrupt_flag.fetch_or(Instant::now() > deadline, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(1));
        }
        self.thread.join().map_err(|_| {
            Error::new(ErrorKind::Io, "the debugger stopped unexpectedly")
                .with_hint("the moments recorded so far are saved")
        })
    }
}
