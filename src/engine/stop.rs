//! The reasons why a run stops.

use serde::{Deserialize, Serialize};

use super::{Cause, CheckId, HaltKind};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Success,
    Halt(Failure),
    /// The moment is unfinished, and nothing has failed.
    Pause(Pause),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Box<Cause>,
    /// The check whose result caused it, if any.
    pub check_id: Option<CheckId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Pause {
    /// No evidence can decide this check.
    Undecided(CheckId),
    /// A business decision needs the user's answer.
    Decision,
    /// A hazard blocks the next input.
    Hazard,
    /// The next input is not the one that the recorded run sent.
    PastRecording,
    Interrupted,
    /// A halted moment that is prepared for a retry that does not repeat its input.
    Retry,
    /// The target is resolved, and nothing has been sent.
    BeforeInput,
    /// The already sent write with this number may be the one that the step would send.
    PriorWrite(u32),
    /// The live app's state differs from the checkpoint.
    OutOfSync,
    /// A model has chosen the target of a write, and the user must approve it.
    TargetProposed,
    /// The step is a write that the user must approve before it is sent.
    Unapproved,
}

/// How a run ends, or that it can continue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Success,
    Halt,
    Escalate,
    Unfinished,
    /// The run's summary is missing, or a later release wrote it.
    #[default]
    #[serde(rename = "", other)]
    Unknown,
}

impl Pause {
    /// Returns the stable code that `why --json` gives as `cause`.
    pub fn get_code(self) -> &'static str {
        match self {
            Self::Undecided(_) => "check_undecided",
            Self::Decision => "decision_pending",
            Self::Hazard => "hazard_blocked",
            Self::PastRecording => "past_recording",
            Self::Interrupted => "interrupted",
            Self::Retry => "retry_pending",
            Self::BeforeInput => "before_input",
            Self::PriorWrite(_) => "write_already_sent",
            Self::OutOfSync => "app_out_of_sync",
            Self::TargetProposed => "target_approval_pending",
            Self::Unapproved => "approval_pending",
        }
    }
}

impl Failure {
    pub fn from_check(cause: Cause, check_id: CheckId) -> Self {
        Self { cause: Box::new(cause), check_id: Some(check_id) }
    }

    pub fn get_halt_kind(&self) -> HaltKind {
        self.cause.get_halt_kind()
    }
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause: Box::new(cause), check_id: None }
    }
}

impl From<Cause> for Stop {
    fn from(cause: Cause) -> Self {
        Self::Halt(cause.into())
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Halt(failure)
    }
}

impl From<Pause> for Stop {
    fn from(pause: Pause) -> Self {
        Self::Pause(pause)
    }
}
