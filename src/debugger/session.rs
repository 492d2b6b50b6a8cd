//! The debugger: a run, its current setup, and the components that own the rest of a session's state.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::breakpoints::Breakpoints;
use super::cursor::{Cursor, Position};
use super::edit_review::EditReview;
use super::edit_state::EditState;
use super::executor::Executor;
use super::results::command_result::CommandResult;
use super::run_comparison::RunComparison;
use super::samples::find_sample_secret;
use super::teach_state::TeachState;
use super::visits::VisitIndex;
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::execution::AppConnection;
use crate::program::State;
use crate::run::{Run, Setup, StateRenames};

pub struct Debugger {
    pub(super) run: Run,
    /// The last version of the program and its inputs that loaded. New moments run under it.
    pub(super) setup: Arc<Setup>,
    /// The renames from the programs of the selected fork's moments to the current program.
    pub(super) renames: StateRenames,
    pub(super) visits: VisitIndex,
    pub(super) cursor: Cursor,
    pub(super) executor: Executor,
    pub(super) breakpoints: Breakpoints,
    pub(super) edits: EditState,
    pub(super) review: EditReview,
    pub(super) comparison: RunComparison,
    pub(super) teach_state: Option<TeachState>,
}

impl Debugger {
    /// Creates a debugger on `run` as it was stored, without reloading its program or input files.
    pub fn from_run(run: Run, setup: Arc<Setup>) -> Self {
        Self {
            // A damaged moment must not prevent opening the run; it is reported when the cursor reaches it.
            renames: StateRenames::from_fork(&run, &setup.program).unwrap_or_default(),
            visits: VisitIndex::default(),
            cursor: Cursor::from_head(&run),
            executor: Executor::new(find_sample_secret(run.get_data_directory(), &setup.program.source.path)),
            breakpoints: Breakpoints::default(),
            edits: EditState::default(),
            review: EditReview::from_run(&run, &setup),
            comparison: RunComparison::default(),
            teach_state: None,
            run,
            setup,
        }
    }

    pub fn get_load_error(&self) -> Option<&Error> {
        self.edits.get_load_error()
    }

    pub fn get_app_connection_mut(&mut self) -> &mut AppConnection {
        self.executor.get_connection_mut()
    }

    /// Setting the flag, from any thread, stops execution: after the current moment, or during a wait on a live app.
    pub fn get_interrupt_flag(&self) -> Arc<AtomicBool> {
        self.executor.get_interrupt_flag().clone()
    }

    pub fn get_position(&self) -> Result<Position> {
        self.cursor.get_position(&self.run, &self.renames)
    }

    pub(super) fn is_at_head(&self) -> bool {
        self.cursor.is_at_head(&self.run)
    }

    /// Marks the session as interactive, so that the user can give consent, and restores the stored breakpoints.
    pub fn set_attended(&mut self) {
        self.breakpoints.restore_from_run(&self.run);
        self.breakpoints.apply_renames(&self.renames);
        self.executor.set_attended();
    }

    /// Accepts the safety warnings of the last edit.
    pub fn confirm_edit(&mut self) -> CommandResult {
        match self.review.confirm_setup(&self.setup) {
            0 => CommandResult::from_message(TextRole::Muted, "The safety gate has no concerns."),
            warning_count => CommandResult::from_message(
                TextRole::Text,
                format!("The edit is accepted, with its {}.", format_count(warning_count, "concern")),
            ),
        }
    }

    /// Discards all state derived from the previously selected fork, and moves the cursor to the head.
    pub(super) fn reset_fork_state(&mut self) -> Result<()> {
        self.executor.discard_recorder();
        self.review.discard_replay_check();
        self.comparison.discard_diff_target();
        self.teach_state = None;
        self.cursor.reset_to_head(&self.run);
        self.breakpoints.reset_hit_counts();
        self.refresh_renames()?;
        self.executor.refresh_prior_writes(&mut self.run, &self.setup)
    }

    /// Must be called when the selected fork or the current program has changed.
    pub(super) fn refresh_renames(&mut self) -> Result<()> {
        self.visits = VisitIndex::default();
        self.renames = StateRenames::from_fork(&self.run, &self.setup.program)?;
        Ok(())
    }

    pub fn get_run(&self) -> &Run {
        &self.run
    }

    pub fn get_setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    pub(super) fn get_next_state(&self) -> Result<&State> {
        let next = self.get_position()?.next.ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, "the run has ended").with_hint("go back to an earlier moment first")
        })?;
        self.setup.program.get_state(&next).ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, format!("the program no longer has the state {next}"))
                .with_hint("`rewind` goes back to before it")
        })
    }

    /// Returns true on a live app, or at the head of an unattended run that waits. Other answers are only simulated.
    pub(super) fn are_answers_binding(&self) -> bool {
        self.setup.options.backend.is_live() || self.is_at_head() && self.run.is_left_waiting()
    }

    /// Fails if the backend is live and the edit has unconfirmed safety warnings.
    pub(super) fn check_edit_confirmed(&self) -> Result<()> {
        match self.review.get_safety_warnings() {
            [first, rest @ ..] if self.setup.options.backend.is_live() => {
                let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
                Err(Error::new(
                    ErrorKind::Refused,
                    format!("the edit needs confirmation before it runs on the live app: {}{more}", first.message),
                )
                .with_hint(if self.executor.is_attended() {
                    "`review` shows it, and `confirm` accepts it"
                } else {
                    "accept it with `confirm`, or with --confirm-edit"
                }))
            }
            _ => Ok(()),
        }
    }
}
