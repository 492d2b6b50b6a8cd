//! The events that a front end receives during a long operation, and their schedule.

use std::time::{Duration, Instant};

use super::session::Debugger;
use super::view::data::View;
use crate::base::{Name, Result};

/// Reported several times a second during a long operation.
pub enum DebugEvent<'d> {
    /// The run or the cursor is advancing.
    Progress { head: HeadProgress, view: ViewBuilder<'d> },
    /// The OCR models are being downloaded. `fraction` is from 0 to 1.
    Download { fraction: f64, view: ViewBuilder<'d> },
}

pub type EventHandler<'h> = &'h mut dyn FnMut(DebugEvent);

/// The last recorded moment.
pub struct HeadProgress {
    pub moment_id: u32,
    pub state: Option<Name>,
    /// The row index and the row count of the outermost loop.
    pub row: Option<(u32, usize)>,
}

/// Builds the view on request, so that a front end that shows none does not pay for it.
pub struct ViewBuilder<'d>(&'d mut Debugger);

impl ViewBuilder<'_> {
    pub fn build_view(self) -> Result<View> {
        self.0.build_view()
    }
}

pub(super) fn report_progress(debugger: &mut Debugger, on_event: EventHandler) {
    let moment = &debugger.run.get_head().moment;
    let row = moment.stack.frames.iter().find_map(|frame| frame.row.as_ref());
    let row = row.map(|row| (row.index, debugger.setup.get_worklist(&row.relation).map_or(0, |rows| rows.len())));
    let head = HeadProgress { moment_id: debugger.run.get_head_id(), state: moment.state.clone(), row };
    on_event(DebugEvent::Progress { head, view: ViewBuilder(debugger) });
}

pub(super) fn report_download(debugger: &mut Debugger, fraction: f64, on_event: EventHandler) {
    on_event(DebugEvent::Download { fraction, view: ViewBuilder(debugger) });
}

/// Schedules the progress callbacks and commits of a long loop, and polls for interruption.
pub(super) struct ProgressTimer {
    iteration_count: u32,
    last_report: Instant,
    last_commit: Instant,
}

impl ProgressTimer {
    const REPORT_INTERVAL: Duration = Duration::from_millis(60);
    const COMMIT_INTERVAL: Duration = Duration::from_millis(250);

    pub fn start_operation(debugger: &Debugger) -> Self {
        debugger.executor.clear_interrupt();
        Self { iteration_count: 0, last_report: Instant::now(), last_commit: Instant::now() }
    }

    /// Counts one iteration, and commits and calls `on_event` if they are due. Returns true if interrupted.
    pub fn poll_interrupt(&mut self, debugger: &mut Debugger, on_event: EventHandler) -> Result<bool> {
        self.iteration_count = self.iteration_count.wrapping_add(1);
        if (self.iteration_count.is_multiple_of(32) || debugger.setup.options.backend.is_live())
            && self.last_report.elapsed() >= Self::REPORT_INTERVAL
        {
            if debugger.executor.has_recorder() && self.last_commit.elapsed() >= Self::COMMIT_INTERVAL {
                debugger.run.commit_changes()?;
                self.last_commit = Instant::now();
            }
            report_progress(debugger, on_event);
            self.last_report = Instant::now();
        }
        Ok(debugger.executor.is_interrupted())
    }
}
