//! The execution of one state: its context, the moment that it builds, screen capture and input.

use std::collections::HashSet;
use std::sync::Arc;

use super::{
    Backend, Cause, CheckId, Control, Delivery, EffectKey, Fact, Hazard, HazardSet, Input, Inputs, ModelBudget, Moment,
    Pause, PriorWrite, ResumePoint, Scope, Screen, Secrets, Stack, Stop,
};
use crate::base::{Name, Region};
use crate::program::{Anchor, Program, Step};

/// The data that is constant while a state runs.
#[derive(Clone, Copy)]
pub struct ExecutionContext<'a> {
    pub program: &'a Program,
    pub inputs: &'a Inputs,
    pub secrets: &'a Secrets,
    /// The effects that this run has confirmed so far.
    pub confirmed_effects: &'a HashSet<EffectKey>,
    pub model_budget: Option<ModelBudget<'a>>,
}

impl<'a> ExecutionContext<'a> {
    pub(super) fn build_scope(self, stack: &'a Stack) -> Scope<'a> {
        Scope::new(self.program, self.inputs, stack)
    }
}

/// The user's overrides for one moment.
#[derive(Debug, Clone)]
pub struct StepOverrides {
    pub forced_results: Vec<(CheckId, bool)>,
    /// Fails the step instead of running it.
    pub force_failure: bool,
    /// The option for a business decision. It takes precedence over `Inputs::answers`.
    pub answer: Option<Name>,
    /// A hazard of any other kind blocks the next input.
    pub allowed_hazards: HazardSet,
    /// True if no user sees hazards, so that one that paused the previous attempt blocks the input again.
    pub is_unattended: bool,
    /// A hazard of a previous moment that blocks the next input.
    pub blocking_hazard: Option<Hazard>,
    /// Pauses after the target is resolved, before any input is sent.
    pub pause_before_input: bool,
    /// Skips the row that starts at this moment.
    pub skip_row: bool,
    /// The model's choice that the user has approved.
    pub approved_control: Option<Control>,
    /// Why the step's write needs the user's approval, if it does.
    pub approval_reason: Option<&'static str>,
    /// True if the user has just approved the step's write.
    pub is_write_approved: bool,
    /// True if the run's listed answers were given for writes that have since changed.
    pub ignores_listed_answers: bool,
}

impl Default for StepOverrides {
    fn default() -> Self {
        Self {
            forced_results: Vec::new(),
            force_failure: false,
            answer: None,
            allowed_hazards: HazardSet::ALL,
            is_unattended: false,
            blocking_hazard: None,
            pause_before_input: false,
            skip_row: false,
            approved_control: None,
            approval_reason: None,
            is_write_approved: false,
            ignores_listed_answers: false,
        }
    }
}

/// One attempt to run one state, with the moment that it records.
pub(super) struct StateExecution<'a> {
    pub context: ExecutionContext<'a>,
    pub backend: &'a mut dyn Backend,
    pub overrides: &'a StepOverrides,
    pub moment: Moment,
    /// The previous, unfinished attempt at this moment, if any.
    pub previous_attempt: Option<&'a Moment>,
    /// The backend's time at the start of this attempt.
    pub start_time: f64,
    /// True if the step runs through its API binding.
    pub by_api: bool,
    /// The step whose first input is about to be sent.
    pub pending_step: Option<&'a Step>,
    /// The anchor that replaces the step's anchor for its `target_param`, and the target's region on a live page.
    pub bound_anchor: Option<Box<Anchor>>,
    pub target_region: Option<Region>,
}

impl<'a> StateExecution<'a> {
    pub fn new(
        context: ExecutionContext<'a>,
        backend: &'a mut dyn Backend,
        overrides: &'a StepOverrides,
        moment: Moment,
        previous_attempt: Option<&'a Moment>,
    ) -> Self {
        let start_time = backend.get_time();
        let by_api = moment.resume_point != ResumePoint::Start && moment.has_used_api();
        Self {
            context,
            backend,
            overrides,
            moment,
            previous_attempt,
            start_time,
            by_api,
            pending_step: None,
            bound_anchor: None,
            target_region: None,
        }
    }

    /// Records why the moment stops.
    pub fn record_stop_note(&mut self, text: &str) {
        self.record_fact(Fact::Note { check_id: None, text: text.into() });
    }

    pub fn get_elapsed_seconds(&self) -> f32 {
        self.moment.duration_seconds + (self.backend.get_time() - self.start_time) as f32
    }

    pub fn record_fact(&mut self, fact: Fact) {
        self.moment.facts.push(fact);
    }

    pub fn record_hazard(&mut self, hazard: Hazard) {
        if !self.moment.iter_hazards().any(|existing| existing.is_duplicate_of(&hazard)) {
            self.record_fact(hazard.into());
        }
    }

    pub fn capture_screen(&mut self) -> Arc<Screen> {
        let screen = self.backend.capture_screen();
        if !self.moment.screens.last().is_some_and(|last| Arc::ptr_eq(last, &screen) || *last == screen) {
            self.moment.screens.push(screen.clone());
            self.record_fact(Fact::ScreenChanged { elapsed_seconds: self.get_elapsed_seconds() });
        }
        screen
    }

    /// Returns the index of the latest screen in `moment.screens`.
    pub fn get_screen_index(&self) -> u32 {
        self.moment.screens.len().saturating_sub(1) as u32
    }

    pub fn should_pause_before_input(&self) -> bool {
        self.overrides.pause_before_input
            && self.previous_attempt.and_then(Moment::get_pause) != Some(Pause::BeforeInput)
    }

    /// The single check before any input. A kind of hazard that paused the previous attempt does not block again.
    pub fn check_before_input(&mut self) -> Result<(), Stop> {
        let shown_attempt = self.previous_attempt.filter(|attempt| {
            !self.overrides.is_unattended && !matches!(attempt.get_pause(), Some(Pause::OutOfSync | Pause::Interrupted))
        });
        let was_shown = |hazard: &Hazard| {
            shown_attempt
                .is_some_and(|attempt| attempt.iter_hazards().any(|shown| shown.get_kind() == hazard.get_kind()))
        };
        if self
            .moment
            .iter_hazards()
            .any(|hazard| !self.overrides.allowed_hazards.contains_kind(hazard.get_kind()) && !was_shown(hazard))
        {
            return Err(Pause::Hazard.into());
        }
        if let Some(hazard) = &self.overrides.blocking_hazard {
            self.record_stop_note(&hazard.format_message());
            return Err(Pause::Hazard.into());
        }
        let Some(step) = self.pending_step.take() else { return Ok(()) };
        if let Some(reason) = self.overrides.approval_reason.filter(|_| !self.overrides.is_write_approved) {
            self.record_stop_note(reason);
            return Err(Pause::Unapproved.into());
        }
        if self.should_pause_before_input() {
            if let (Some(region), Some(surface)) = (self.target_region, self.backend.get_surface()) {
                surface.highlight_region(region);
            }
            return Err(Pause::BeforeInput.into());
        }
        let Some(write_log) = self.backend.get_write_log() else { return Ok(()) };
        let prior_write = write_log.record_intent(step, self.by_api, &self.context.build_scope(&self.moment.stack))?;
        self.handle_prior_write(prior_write)?;
        Ok(())
    }

    /// Returns true if the write of `step` has already been sent and confirmed, so that the step is skipped.
    pub fn deduplicate_write(&mut self, step: &Step) -> Result<bool, Stop> {
        let Some(write_log) = self.backend.get_write_log() else { return Ok(false) };
        let prior_write =
            write_log.find_prior_write(step, self.by_api, &self.context.build_scope(&self.moment.stack))?;
        self.handle_prior_write(prior_write)
    }

    /// Records `prior_write`, and returns whether the step is skipped.
    fn handle_prior_write(&mut self, prior_write: PriorWrite) -> Result<bool, Stop> {
        match prior_write {
            PriorWrite::Unsent => Ok(false),
            PriorWrite::Confirmed(write_number) => {
                self.record_fact(Fact::Deduplicated { write_number, by_api: self.by_api });
                Ok(true)
            }
            PriorWrite::Uncertain(write_number, message) => {
                self.record_stop_note(&message);
                Err(Pause::PriorWrite(write_number).into())
            }
        }
    }

    pub fn send_input(&mut self, input: Input) -> Result<Delivery, Stop> {
        self.backend.check_ready()?;
        self.check_before_input()?;
        let delivery = self.backend.send_input(&input)?;
        if let Delivery::Withheld(stop) = delivery {
            return Err(*stop);
        }
        self.record_fact(Fact::Sent { input, failed: delivery == Delivery::Uncertain });
        if let Some(element) = self.backend.get_surface().and_then(|surface| surface.take_click_interceptor()) {
            return Err(Cause::ClickIntercepted(element).into());
        }
        Ok(delivery)
    }
}
