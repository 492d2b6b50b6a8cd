//! One execution of one state: the screens it captured, the inputs it sent and the results of its checks.
//! Explanations are derived from these facts, and never stored.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{AppEvent, ScreenInspection, VerifierFact};
use super::{CheckId, Failure, HaltKind, Hazard, Heal, Machine, ModelCall, Pause, Screen, Secrets, Stack, Stop, Truth};
use super::{EffectKey, IdentityResult, ReportedFact, ReportedMessage, RunOutcome, Rung, RungAttempt};
use crate::base::{Name, RecordsVersion};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// `None` for the start of the run.
    pub state: Option<Name>,
    pub step: Option<Name>,
    /// The loops, calls and assignments in effect while the state ran.
    pub stack: Arc<Stack>,
    /// One for each [`Fact::ScreenChanged`]. They are stored separately, because moments share them.
    #[serde(skip)]
    pub screens: Vec<Arc<Screen>>,
    pub facts: Vec<Fact>,
    /// The result of its step; `None` until the step has ended.
    pub status: Option<StepStatus>,
    pub stop: Option<Stop>,
    /// Where execution resumes after a halt or a pause.
    pub resume_point: ResumePoint,
    /// The checkpoint. After a halt or a pause, its next state is still this state.
    pub machine_after: Machine,
    /// Measured on the backend's clock.
    pub duration_seconds: f32,
}

/// Where an unfinished moment resumes. `fact_count` is the number of facts recorded before that point.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum ResumePoint {
    #[default]
    Start,
    /// After the input. `screen_before` is the index of the last screen before the input.
    Checks {
        fact_count: u32,
        screen_before: u32,
    },
    Edge {
        fact_count: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepStatus {
    Ok,
    Skipped,
    /// A durable run skipped it, because the run had already confirmed equal effects.
    Omitted,
    Handled,
    Failed,
    /// Its write had already been sent to a live app, and was not sent again.
    Deduplicated,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// The screen changed `elapsed_seconds` after the start of the moment.
    ScreenChanged {
        elapsed_seconds: f32,
    },
    Checked(CheckResult),
    Sent {
        input: Input,
        failed: bool,
    },
    /// The version of the records just before the action.
    Baseline(RecordsVersion),
    Compensated {
        deleted_count: u32,
    },
    EffectConfirmed(EffectKey),
    Answered(Name),
    Handled(Failure),
    Hazard(Box<Hazard>),
    Transitioned {
        from: Name,
        to: Name,
    },
    /// The row with this index starts next.
    NextRow(u32),
    /// How the target was found on a real screen.
    Resolved {
        rung: Rung,
        point: [i32; 2],
        confidence: f32,
        healed: bool,
    },
    Reported(Box<ReportedFact>),
    /// What was observed on a live app for one check or, if `check_id` is `None`, why the moment stopped.
    /// It is for display only.
    Note {
        check_id: Option<CheckId>,
        text: Name,
    },
    /// Its input was the write with this number in the run.
    WriteSent(u32),
    Deduplicated {
        write_number: u32,
        by_api: bool,
    },
    /// The whole row was skipped, because its writes had already been sent.
    RowDeduplicated,
    Healed(Box<Heal>),
    Read {
        field: Name,
        value: Name,
        needs_review: bool,
    },
    /// Why its API binding was not used.
    ApiUnavailable(Name),
    /// The app was restored before the state ran. The text describes how.
    Restored(Name),
    ModelCalled(Box<ModelCall>),
    RungTried {
        check_id: CheckId,
        attempt: Box<RungAttempt>,
    },
    IdentityChecked(Box<IdentityResult>),
    Observed(Box<AppEvent>),
    Inspected(Box<ScreenInspection>),
    /// The user left out its outermost row. The facts before this one are those of the unfinished moment.
    RowRejected(Box<Rejection>),
    Verifier(Box<VerifierFact>),
    /// The step is skipped, since the step with this id posts its form directly.
    ReplacedByForm(Name),
}

/// The user's decision to leave a row out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub reason: Option<Name>,
    /// How the moment had stopped.
    pub stop: Stop,
    pub resume_point: ResumePoint,
}

impl Fact {
    pub(super) fn is_about_target(&self) -> bool {
        matches!(
            self,
            Self::RungTried { check_id: CheckId::Target, .. } | Self::IdentityChecked(_) | Self::Resolved { .. }
        )
    }
}

impl From<Hazard> for Fact {
    fn from(hazard: Hazard) -> Self {
        Self::Hazard(Box::new(hazard))
    }
}

impl From<VerifierFact> for Fact {
    fn from(fact: VerifierFact) -> Self {
        Self::Verifier(Box::new(fact))
    }
}

impl From<ReportedFact> for Fact {
    fn from(reported: ReportedFact) -> Self {
        Self::Reported(Box::new(reported))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub check_id: CheckId,
    /// `Unknown` only for an indeterminate effect, such as one whose records could not be read.
    pub truth: Truth,
    pub basis: Basis,
    /// The index in `Moment::screens` of the screen that it was evaluated on.
    pub screen_index: u32,
    /// The version of the records that it was evaluated on.
    pub records_version: Option<RecordsVersion>,
    pub poll_count: u32,
    pub wait_seconds: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Evidence,
    Forced,
    /// The recorded run's result for the same check.
    Recalled,
    /// The default result in a dry run.
    Assumed,
    /// From OpenAdapt's report.
    Reported,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Click(Name),
    DoubleClick(Name),
    RightClick(Name),
    Drag {
        from: Name,
        to: Name,
    },
    Type {
        text: Name,
        secret: Option<Name>,
    },
    Key(Name),
    Scroll {
        dx: i64,
        dy: i64,
    },
    /// An input whose details are missing from a report.
    Other(Name),
    /// Switches to the surface with this name.
    Switch(Name),
    /// A request of the API tier: its method and the binding's URL template, and the response's status.
    Request {
        request_line: Name,
        status: Option<u16>,
    },
}

impl Input {
    /// True if this stored input, in which secrets are masked, may be `other`.
    pub fn could_equal(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Type { text, secret: None }, Self::Type { text: other_text, secret: None })
            | (Self::Click(text), Self::Click(other_text))
            | (Self::DoubleClick(text), Self::DoubleClick(other_text))
            | (Self::RightClick(text), Self::RightClick(other_text)) => Secrets::could_equal_masked(text, other_text),
            _ => self == other,
        }
    }
}

static UNOBSERVED_SCREEN: LazyLock<Arc<Screen>> = LazyLock::new(Arc::default);

impl Moment {
    pub fn iter_check_results(&self) -> impl DoubleEndedIterator<Item = &CheckResult> {
        self.facts.iter().filter_map(|fact| if let Fact::Checked(result) = fact { Some(result) } else { None })
    }

    /// Returns the last result for `check_id`.
    pub fn find_check_result(&self, check_id: CheckId) -> Option<&CheckResult> {
        self.iter_check_results().rfind(|result| result.check_id == check_id)
    }

    pub fn iter_inputs(&self) -> impl Iterator<Item = &Input> {
        self.facts.iter().filter_map(|fact| if let Fact::Sent { input, .. } = fact { Some(input) } else { None })
    }

    /// Returns the first typed text that is not a secret.
    pub fn find_typed_text(&self) -> Option<&Name> {
        self.iter_inputs()
            .find_map(|input| if let Input::Type { text, secret: None } = input { Some(text) } else { None })
    }

    pub fn has_sent_input(&self) -> bool {
        self.iter_inputs().next().is_some()
    }

    /// True if it sent the step's input. An input that dismissed an interstitial does not count.
    pub fn has_acted(&self) -> bool {
        let dismissal_count =
            self.iter_check_results().filter(|result| matches!(result.check_id, CheckId::Clearance(_))).count();
        self.iter_inputs().count() > dismissal_count
    }

    /// Returns the id of the step whose `web_form` binding replaced this one.
    pub fn find_form_step(&self) -> Option<&Name> {
        self.facts.iter().find_map(|fact| if let Fact::ReplacedByForm(step_id) = fact { Some(step_id) } else { None })
    }

    pub fn has_used_api(&self) -> bool {
        self.facts.iter().any(|fact| {
            matches!(fact, Fact::Sent { input: Input::Request { .. }, .. } | Fact::Deduplicated { by_api: true, .. })
        })
    }

    /// Returns the numbers of the writes that it sent to a live app, or skipped as already sent.
    pub fn iter_write_numbers(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.facts.iter().filter_map(|fact| {
            if let Fact::WriteSent(write_number) | Fact::Deduplicated { write_number, .. } = fact {
                Some(*write_number)
            } else {
                None
            }
        })
    }

    /// Returns the last note on why it stopped.
    pub fn find_stop_note(&self) -> Option<&Name> {
        self.facts
            .iter()
            .rev()
            .find_map(|fact| if let Fact::Note { check_id: None, text } = fact { Some(text) } else { None })
    }

    /// Returns the call to the recovery model for its target.
    pub fn find_model_call(&self) -> Option<&ModelCall> {
        self.facts
            .iter()
            .find_map(|fact| if let Fact::ModelCalled(model_call) = fact { Some(&**model_call) } else { None })
    }

    /// Returns the id of the option that was chosen at its decision.
    pub fn find_answer(&self) -> Option<&Name> {
        self.facts.iter().find_map(|fact| if let Fact::Answered(option) = fact { Some(option) } else { None })
    }

    /// Returns the failure that halted it, or else the one that a handler caught.
    pub fn find_failure(&self) -> Option<&Failure> {
        self.get_halt().or(self.find_handled_failure())
    }

    pub fn iter_hazards(&self) -> impl Iterator<Item = &Hazard> {
        self.facts.iter().filter_map(|fact| if let Fact::Hazard(hazard) = fact { Some(&**hazard) } else { None })
    }

    pub fn iter_app_events(&self) -> impl Iterator<Item = &AppEvent> {
        self.facts.iter().filter_map(|fact| if let Fact::Observed(event) = fact { Some(&**event) } else { None })
    }

    pub fn iter_verifier_facts(&self) -> impl Iterator<Item = &VerifierFact> {
        self.facts.iter().filter_map(|fact| if let Fact::Verifier(fact) = fact { Some(&**fact) } else { None })
    }

    pub fn find_inspection(&self) -> Option<&ScreenInspection> {
        self.facts
            .iter()
            .find_map(|fact| if let Fact::Inspected(inspection) = fact { Some(&**inspection) } else { None })
    }

    pub fn iter_reported_facts(&self) -> impl Iterator<Item = &ReportedFact> {
        self.facts.iter().filter_map(|fact| if let Fact::Reported(reported) = fact { Some(&**reported) } else { None })
    }

    pub fn has_reported_fact(&self, expected: &ReportedFact) -> bool {
        self.iter_reported_facts().any(|reported| reported == expected)
    }

    pub fn find_reported_stop(&self) -> Option<&super::ReportedStop> {
        self.iter_reported_facts().find_map(|fact| if let ReportedFact::Stop(stop) = fact { Some(stop) } else { None })
    }

    /// Returns the error message in OpenAdapt's report.
    pub fn find_reported_error(&self) -> Option<&ReportedMessage> {
        self.iter_reported_facts()
            .find_map(|reported| if let ReportedFact::Error(message) = reported { Some(message) } else { None })
    }

    /// Returns the last identity check of its target.
    pub fn find_identity_result(&self) -> Option<&IdentityResult> {
        self.facts
            .iter()
            .rev()
            .find_map(|fact| if let Fact::IdentityChecked(result) = fact { Some(&**result) } else { None })
    }

    pub fn find_baseline_version(&self) -> Option<RecordsVersion> {
        self.facts.iter().find_map(|fact| if let Fact::Baseline(version) = fact { Some(*version) } else { None })
    }

    pub fn find_handled_failure(&self) -> Option<&Failure> {
        self.facts.iter().find_map(|fact| if let Fact::Handled(failure) = fact { Some(failure) } else { None })
    }

    pub fn get_halt(&self) -> Option<&Failure> {
        if let Some(Stop::Halt(failure)) = &self.stop { Some(failure) } else { None }
    }

    /// True if it stopped at a decision whose answer is missing, or is not one of the options.
    pub fn is_awaiting_answer(&self) -> bool {
        self.get_outcome().1 == Some(HaltKind::DecisionPending)
    }

    pub fn get_pause(&self) -> Option<Pause> {
        if let Some(Stop::Pause(pause)) = self.stop { Some(pause) } else { None }
    }

    /// True if it halted or paused, so that resuming the run retries it.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.stop, Some(Stop::Halt(_) | Stop::Pause(_)))
    }

    /// True if execution is past the step's input, if any, so that no retry would send it again.
    pub fn is_action_final(&self) -> bool {
        !self.is_unfinished() || self.resume_point != ResumePoint::Start
    }

    /// True if it is the last moment of its innermost row.
    pub fn ends_row(&self) -> bool {
        !self.is_unfinished() && !self.stack.is_row_prefix_of(&self.machine_after.stack)
    }

    /// Returns how many of its enclosing rows continue after it.
    pub fn count_continuing_rows(&self) -> usize {
        let frames = self.stack.frames.iter().zip(&self.machine_after.stack.frames);
        let shared = frames.take_while(|(before, after)| before.caller == after.caller && before.row == after.row);
        shared.filter(|(frame, _)| frame.row.is_some()).count()
    }

    /// Returns the outcome of a run that ends with this moment, and its kind of halt.
    pub fn get_outcome(&self) -> (RunOutcome, Option<HaltKind>) {
        match &self.stop {
            Some(Stop::Success) => (RunOutcome::Success, None),
            Some(Stop::Halt(failure)) => (
                if failure.get_halt_kind() == HaltKind::Escalate { RunOutcome::Escalate } else { RunOutcome::Halt },
                Some(failure.get_halt_kind()),
            ),
            Some(Stop::Pause(Pause::Decision)) => (RunOutcome::Halt, Some(HaltKind::DecisionPending)),
            Some(Stop::Pause(Pause::Hazard)) => (RunOutcome::Halt, Some(HaltKind::Hazard)),
            Some(Stop::Pause(Pause::PriorWrite(_))) => (RunOutcome::Halt, Some(HaltKind::PriorWrite)),
            Some(Stop::Pause(Pause::TargetProposed)) => (RunOutcome::Halt, Some(HaltKind::WeakRung)),
            Some(Stop::Pause(Pause::Unapproved)) => (RunOutcome::Halt, Some(HaltKind::ApprovalPending)),
            Some(Stop::Pause(Pause::OutOfSync)) => (RunOutcome::Halt, Some(HaltKind::AppOutOfSync)),
            Some(Stop::Pause(_)) | None => (RunOutcome::Unfinished, None),
        }
    }

    pub fn get_screen(&self, index: u32) -> &Arc<Screen> {
        self.screens.get(index as usize).unwrap_or(&UNOBSERVED_SCREEN)
    }

    pub fn get_last_screen(&self) -> &Arc<Screen> {
        self.screens.last().unwrap_or(&UNOBSERVED_SCREEN)
    }

    /// Returns the last screen that was checked before the step's action.
    pub fn get_screen_before_action(&self) -> &Arc<Screen> {
        let is_precondition = |result: &&CheckResult| result.check_id.is_before_action();
        self.get_screen(self.iter_check_results().rfind(is_precondition).map_or(0, |result| result.screen_index))
    }

    /// Returns the check that it paused at because no evidence could decide it.
    pub fn get_undecided_check(&self) -> Option<CheckId> {
        if let Some(Pause::Undecided(check_id)) = self.get_pause() { Some(check_id) } else { None }
    }

    /// Returns the state that `check_id` belongs to: this one, or a caller that selects its edge on return.
    pub fn get_check_owner(&self, check_id: CheckId) -> Option<&Name> {
        let caller =
            if let CheckId::Edge { depth, .. } = check_id { self.stack.frames.get(depth as usize) } else { None };
        caller.map(|frame| &frame.caller).or(self.state.as_ref())
    }

    /// Builds the moment that a retry starts from. It retains all facts before the resume point, and the later
    /// ones that a retry cannot undo, such as screens and inputs.
    pub fn build_retry_moment(&self) -> Self {
        let completed_count = match self.resume_point {
            ResumePoint::Start => 0,
            ResumePoint::Checks { fact_count, .. } | ResumePoint::Edge { fact_count } => fact_count as usize,
        };
        let survives_retry = |fact: &Fact| match fact {
            Fact::Checked(result) => matches!(result.check_id, CheckId::Clearance(_)),
            Fact::Reported(reported) => matches!(**reported, ReportedFact::EffectFinding { .. }),
            Fact::IdentityChecked(result) => result.is_reported(),
            Fact::Verifier(fact) => fact.survives_retry(),
            _ => matches!(
                fact,
                Fact::ScreenChanged { .. }
                    | Fact::Sent { .. }
                    | Fact::Compensated { .. }
                    | Fact::WriteSent(_)
                    | Fact::Restored(_)
                    | Fact::Observed(_)
            ),
        };
        let facts = self
            .facts
            .iter()
            .enumerate()
            .filter(|(index, fact)| *index < completed_count || survives_retry(fact))
            .map(|(_, fact)| fact.clone())
            .collect();
        let status = self.status.filter(|_| matches!(self.resume_point, ResumePoint::Edge { .. }));
        Self { facts, status, stop: Some(Stop::Pause(Pause::Retry)), ..self.clone() }
    }
}
