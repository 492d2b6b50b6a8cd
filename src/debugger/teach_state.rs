//! The state of a teach session: the demonstrated actions, the last screen and the proposed patch.

use std::sync::Arc;

use serde_json::json;

use super::results::editing::TeachProgress;
use crate::analysis::{Clause, MomentContext, TargetControl};
use crate::authoring::{PatchProposal, PatchProposer, TaughtAction};
use crate::base::text::{format_suggestion, is_equivalent_text, quote_text};
use crate::base::{Error, ErrorKind, Result};
use crate::engine::Control;
use crate::execution::{AppConnection, Recorder, TaughtStep};
use crate::program::{EditedProgram, State, build_standalone_state};
use crate::run::{MomentEntry, Run, Setup};

pub(super) struct TeachState {
    recorder: Recorder,
    actions: Vec<TaughtAction>,
    /// The last demonstrated step, or the initial screen capture.
    last_step: TaughtStep,
    proposal: Option<PatchProposal>,
}

impl TeachState {
    fn find_control(&self, name: &str) -> Result<&Control> {
        let controls = &self.last_step.controls;
        let by_number =
            name.parse::<usize>().ok().and_then(|control_number| controls.get(control_number.checked_sub(1)?));
        match (
            by_number,
            &controls.iter().filter(|control| is_equivalent_text(&control.label, name)).collect::<Vec<_>>()[..],
        ) {
            (Some(control), _) | (_, &[control]) => Ok(control),
            (_, []) => Err(Error::new(ErrorKind::NotFound, format!("the screen has no control {}", quote_text(name)))
                .with_hint(format_suggestion(name, controls.iter().map(|control| &*control.label)))),
            _ => Err(Error::new(ErrorKind::Usage, format!("several controls are called {}", quote_text(name)))
                .with_hint("give its number from the Screen pane")),
        }
    }

    /// Starts a session by capturing the app's screen through `recorder`.
    pub fn from_recorder(mut recorder: Recorder, run: &mut Run, connection: &mut AppConnection) -> Result<Self> {
        let observe_state = build_standalone_state(&json!({"action": "wait"}))?;
        let last_step = recorder.run_taught_step(run, connection, &observe_state)?;
        if last_step.moment.get_last_screen().name.is_none() {
            return Err(Error::new(ErrorKind::InvalidState, "the app does not show the halting screen")
                .with_hint("`rewind` to before it and `continue`, to reach the halt again"));
        }
        Ok(Self { recorder, actions: Vec::new(), last_step, proposal: None })
    }

    pub fn build_progress(&self) -> TeachProgress {
        TeachProgress {
            controls: self.last_step.controls.clone(),
            actions: self.actions.iter().map(TaughtAction::format_intent).collect(),
        }
    }

    pub fn has_actions(&self) -> bool {
        !self.actions.is_empty()
    }

    pub fn has_retried_step(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, TaughtAction::RepeatStep))
    }

    pub fn is_last_action_retry(&self) -> bool {
        matches!(self.actions.last(), Some(TaughtAction::RepeatStep))
    }

    pub fn has_retry_failed(&self) -> bool {
        self.is_last_action_retry() && self.last_step.moment.has_acted() && self.last_step.moment.stop.is_some()
    }

    pub fn build_control_target(&self, run: &Run, setup: &Arc<Setup>, name: &str) -> Result<TargetControl> {
        let screen = self.last_step.moment.get_last_screen();
        Ok(TargetControl::new(self.find_control(name)?, screen, run.get_frames().build_reader(screen, setup)))
    }

    /// Builds the context of the last step, so that it is displayed and explained like any other.
    pub fn build_context(&self, run: &Run, setup: &Arc<Setup>) -> Result<MomentContext> {
        let entry = Arc::new(MomentEntry {
            moment: self.last_step.moment.clone(),
            backend_checkpoint: Vec::new(),
            ..**run.get_head()
        });
        Ok(MomentContext::from_run(run, run.get_head_id())?.with_entry(entry, setup.clone()))
    }

    /// Runs the step of `state` on the app, which invalidates the proposal.
    pub fn run_step(&mut self, run: &mut Run, connection: &mut AppConnection, state: &State) -> Result<()> {
        self.last_step = self.recorder.run_taught_step(run, connection, state)?;
        self.proposal = None;
        Ok(())
    }

    /// Returns the reason that the last step, which is that of `state`, stopped. Returns `None` if it completed.
    pub fn describe_failure(&self, run: &Run, setup: &Arc<Setup>, state: &State) -> Result<Option<String>> {
        let moment = &self.last_step.moment;
        let failed_check =
            moment.find_failure().and_then(|failure| failure.check_id?.resolve_check(&setup.program, state));
        if let Some(check) = failed_check {
            let clause = Clause::from_subject(check.subject, &setup.build_scope(&moment.stack)).clause;
            return Ok(Some(format!("{clause} is false.")));
        }
        if moment.stop.is_none() {
            return Ok(None);
        }
        Ok(Some(self.build_context(run, setup)?.format_summary()))
    }

    /// Records `action`, which the last step performed, if that step sent input. `failure` is why the step stopped.
    pub fn record_action(&mut self, mut action: TaughtAction, failure: Option<&str>) {
        if let TaughtAction::Click(_, has_written) = &mut action {
            *has_written = failure.is_none() && self.last_step.has_written;
        }
        if self.last_step.moment.has_acted() {
            self.actions.push(action);
        }
    }

    pub fn propose_patch(
        &mut self,
        run: &Run,
        setup: &Arc<Setup>,
        remaining_failure: Option<String>,
        other_runs: &[(String, Run)],
    ) -> Result<&PatchProposal> {
        let screen = self.last_step.moment.get_last_screen().clone();
        let proposal = PatchProposer { run, setup, actions: &self.actions, screen, remaining_failure, other_runs }
            .propose_patch()?;
        Ok(self.proposal.insert(proposal))
    }

    /// Consumes the proposal, and returns its patched program and its summary.
    pub fn take_patch(&mut self) -> Result<(EditedProgram, String)> {
        let proposal = self.proposal.take().ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, "no patch has been proposed since the last step")
                .with_hint("`propose` shows one")
        })?;
        let Some(edited) = proposal.edited else {
            let message = format!("the patch cannot be accepted. {}", proposal.failed_checks.join(" "));
            return Err(Error::new(ErrorKind::InvalidState, message));
        };
        Ok((edited, proposal.summary))
    }
}
