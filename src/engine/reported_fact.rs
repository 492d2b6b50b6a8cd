//! The statements in OpenAdapt's report of a step. They are parsed on import, and their text is only quoted.

use serde::{Deserialize, Serialize};

use super::{WriteApproval, WriteAssessment};
use crate::base::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ReportedFact {
    /// The run saved the step's frames, and no result.
    ResultMissing,
    /// The run was resumed at this moment.
    Resumed,
    Error(ReportedMessage),
    /// The type of the exception that made the delivery uncertain.
    DeliveryError {
        type_name: Name,
        is_missing_package: bool,
    },
    /// The verifier's finding for the effect with this index.
    EffectFinding {
        effect_index: u32,
        message: ReportedMessage,
        has_matching_records: bool,
    },
    Write(WriteAssessment),
    Stop(ReportedStop),
    DesktopFault(super::DesktopFault),
    /// The step's input was sent, and no frame was captured after it.
    LastFrameMissing,
}

/// An end of an OpenAdapt run that no failed check accounts for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ReportedStop {
    /// The write of `step_id` needs an approval, and has not been sent.
    Approval {
        step_id: Name,
        approval: WriteApproval,
    },
    /// The approval gate stopped the item without asking anyone.
    ApprovalGateRefused,
    IdempotencyKeyUsed {
        key: Option<Name>,
    },
    AuthorizationRefused,
    ProfileRefused,
    /// The program ended, and its production profile requires stronger evidence.
    CompletedUnverified,
    AwaitingCheck,
    /// A hosted runner lost the result of the run.
    ResultLost,
    Canceled,
    /// It has no report: it is still running, or it was killed.
    Unfinished,
}

impl ReportedFact {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::Error(ReportedMessage { text, summary })
            | Self::EffectFinding { message: ReportedMessage { text, summary }, .. } => vec![text, summary],
            Self::DeliveryError { type_name: text, .. }
            | Self::Stop(ReportedStop::IdempotencyKeyUsed { key: Some(text) }) => vec![text],
            Self::Write(WriteAssessment { approval: Some(approval), .. })
            | Self::Stop(ReportedStop::Approval { approval, .. }) => approval.list_texts_mut(),
            Self::ResultMissing
            | Self::Resumed
            | Self::DesktopFault(_)
            | Self::LastFrameMissing
            | Self::Write(_)
            | Self::Stop(_) => Vec::new(),
        }
    }
}

impl ReportedStop {
    /// Returns the stable code that `why --json` gives as `cause`.
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::Approval { approval: WriteApproval::Waiting { .. }, .. } => "approval_pending",
            Self::Approval { approval: WriteApproval::Approved { .. }, .. } => "approval_unused",
            Self::Approval { approval: WriteApproval::Declined { .. }, .. } => "approval_declined",
            Self::ApprovalGateRefused => "approval_gate_refused",
            Self::IdempotencyKeyUsed { .. } => "idempotency_key_used",
            Self::AuthorizationRefused => "authorization_refused",
            Self::ProfileRefused => "profile_refused",
            Self::CompletedUnverified => "completed_unverified",
            Self::AwaitingCheck => "awaiting_check",
            Self::ResultLost => "result_lost",
            Self::Canceled => "canceled",
            Self::Unfinished => "run_unfinished",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportedMessage {
    pub text: Name,
    /// The part of `text` that is quoted in a summary.
    pub summary: Name,
}
