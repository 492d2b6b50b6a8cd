//! The review of an edit: the first recorded moment whose result it would change, and the safety checks that it
//! weakens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::results::editing::{ReviewReport, ReviewVerdict};
use crate::base::{Result, SetupId};
use crate::run::{BackendOptions, Run, Setup};
use crate::verification::{Divergence, ReplayCheck, SafetyWarning, list_safety_warnings};

/// The maximum duration of one slice of a review.
pub(super) const REVIEW_TIME_SLICE: Duration = Duration::from_millis(8);

pub(super) struct EditReview {
    /// The re-evaluation of the selected fork under the current setup.
    replay_check: Option<ReplayCheck>,
    /// The setup that the current one is compared with: the run's, or the one last confirmed.
    trusted_setup: Arc<Setup>,
    safety_warnings: Vec<SafetyWarning>,
}

impl EditReview {
    pub fn from_run(run: &Run, setup: &Arc<Setup>) -> Self {
        let head_setup = run.load_setup(run.get_head().setup_id).unwrap_or_else(|_| setup.clone());
        // Moments on the recorded backend sent no input, so their program has never run on the app and is not trusted.
        let initial_setup =
            run.load_setup(SetupId::FIRST).ok().filter(|_| head_setup.options.backend == BackendOptions::Recorded);
        Self { replay_check: None, trusted_setup: initial_setup.unwrap_or(head_setup), safety_warnings: Vec::new() }
    }

    /// Starts a new review. Call it when the program or its inputs have changed.
    pub fn start_review(&mut self, run: &Run, setup: &Arc<Setup>) -> Result<()> {
        let can_replay = run.get_head_id() > 0 && run.check_not_redacted().is_ok();
        self.replay_check = can_replay.then(|| ReplayCheck::new(run, setup)).transpose()?;
        let writing_states = run.find_writing_states();
        let trusted_setup = &self.trusted_setup;
        self.safety_warnings = if trusted_setup.is_program_inferred() {
            Vec::new()
        } else {
            list_safety_warnings(&trusted_setup.program, &setup.program, &writing_states)
        };
        Ok(())
    }

    /// Returns true if `advance_review` can make progress.
    pub fn is_reviewing(&self, run: &Run) -> bool {
        self.replay_check.as_ref().is_some_and(|replay_check| {
            !(replay_check.is_finished(run) || replay_check.is_waiting && run.get_vision_cache().is_busy())
        })
    }

    /// Re-evaluates recorded moments for at most `duration`. Returns true if the review has finished.
    pub fn advance_review_for(&mut self, run: &Run, duration: Duration) -> Result<bool> {
        let Some(mut replay_check) = self.replay_check.take() else { return Ok(true) };
        replay_check.advance_until(run, Some(Instant::now() + duration))?;
        Ok(self.replay_check.insert(replay_check).is_finished(run))
    }

    /// Returns true if the selected fork has been, or is being, re-evaluated.
    pub fn has_replay_check(&self) -> bool {
        self.replay_check.is_some()
    }

    pub fn discard_replay_check(&mut self) {
        self.replay_check = None;
    }

    pub fn discard_unless_diverged(&mut self) {
        self.replay_check.take_if(|replay_check| replay_check.divergence.is_none());
    }

    pub fn get_divergence(&self) -> Option<&Divergence> {
        self.replay_check.as_ref()?.divergence.as_ref()
    }

    pub fn get_safety_warnings(&self) -> &[SafetyWarning] {
        &self.safety_warnings
    }

    /// Makes `setup` the trusted setup. Returns the number of safety warnings that this accepts.
    pub fn confirm_setup(&mut self, setup: &Arc<Setup>) -> usize {
        self.trusted_setup = setup.clone();
        std::mem::take(&mut self.safety_warnings).len()
    }

    /// Makes `setup` the trusted setup, unless an edit is unconfirmed. Returns the setup that it replaces.
    pub fn replace_trusted_setup(&mut self, setup: Arc<Setup>) -> Option<Arc<Setup>> {
        self.safety_warnings.is_empty().then(|| std::mem::replace(&mut self.trusted_setup, setup))
    }

    pub fn restore_trusted_setup(&mut self, setup: Arc<Setup>) {
        self.trusted_setup = setup;
    }

    pub fn build_report(&self, run: &Run) -> ReviewReport {
        let verdict = match &self.replay_check {
            None => ReviewVerdict::NotReplayed,
            Some(ReplayCheck { divergence: Some(divergence), .. }) => {
                ReviewVerdict::Diverged(Box::new(divergence.clone()))
            }
            Some(check) if check.is_finished(run) => {
                ReviewVerdict::Same { moment_count: check.count_matching_moments() }
            }
            Some(check) => ReviewVerdict::Pending { moment_count: check.count_matching_moments() },
        };
        ReviewReport { verdict, safety_warnings: self.safety_warnings.clone() }
    }
}
