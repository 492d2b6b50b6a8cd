//! The documented classes of halts, which determine whether a handler catches a failure.

use serde::{Deserialize, Serialize};

use super::Policy;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HaltKind {
    MissingParam,
    InvalidParam,
    Terminal,
    Escalate,
    NoTransition,
    NoWorklist,
    LoopBound,
    DepthLimit,
    StepBudget,
    DecisionPending,
    DecisionStale,
    Unsupported,
    Interstitial,
    Guard,
    WaitTimeout,
    TargetNotFound,
    BadStep,
    MissingInput,
    NoVerifier,
    StoreUnreachable,
    DeliveryUncertain,
    Postcondition,
    EffectPlaceholder,
    EffectRefuted,
    EffectIndeterminate,
    RolledBack,
    Identity,
    TargetAmbiguous,
    WeakRung,
    /// The user forced the step to fail.
    Forced,
    /// OpenAdapt refused to start the run.
    Refused,
    /// OpenAdapt reported a cause that has no kind here.
    Other,
    /// This and the next two variants name pauses, which end an unattended run.
    Hazard,
    PriorWrite,
    AppOutOfSync,
    /// The target's record cannot be identified uniquely. No handler may catch this.
    IdentityAmbiguous,
    DriverLost,
    InputUnverified,
    Dialog,
    Surface,
    ReadUnproven,
    Unsettled,
    /// Data that must be stored before the run continues, such as a write's intent, could not be stored.
    Unrecorded,
    /// Names `Pause::Unapproved`.
    ApprovalPending,
    RowsRejected,
    /// The target was found, but did not become ready for a click. No handler may catch this.
    TargetUnactionable,
}

impl HaltKind {
    /// True if a step's `on_exception` handler catches a failure of this kind.
    pub fn is_catchable(self, policy: Policy) -> bool {
        use HaltKind::*;
        match self {
            Identity | Postcondition | NoVerifier | EffectPlaceholder | EffectRefuted | EffectIndeterminate => {
                !policy.is_governed
            }
            TargetNotFound | BadStep | MissingInput | WeakRung | InputUnverified | Dialog | Forced => true,
            _ => false,
        }
    }

    /// Returns the name used in JSON and on screen. Some kinds share a name.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::MissingParam => "missing_param",
            Self::InvalidParam => "invalid_param",
            Self::Terminal => "terminal",
            Self::Escalate => "terminal",
            Self::NoTransition => "no_transition",
            Self::NoWorklist => "no_worklist",
            Self::LoopBound => "loop_bound",
            Self::DepthLimit => "depth_limit",
            Self::StepBudget => "step_budget",
            Self::DecisionPending => "decision_pending",
            Self::DecisionStale => "decision_stale",
            Self::Unsupported => "unsupported",
            Self::Interstitial => "interstitial",
            Self::Guard => "guard",
            Self::WaitTimeout => "wait_timeout",
            Self::TargetNotFound => "target_not_found",
            Self::BadStep => "bad_step",
            Self::MissingInput => "missing_input",
            Self::NoVerifier => "no_verifier",
            Self::StoreUnreachable => "store_unreachable",
            Self::DeliveryUncertain => "delivery_uncertain",
            Self::Postcondition => "postcondition",
            Self::EffectPlaceholder => "effect_placeholder",
            Self::EffectRefuted => "effect_refuted",
            Self::EffectIndeterminate => "effect_indeterminate",
            Self::RolledBack => "rolled_back",
            Self::RowsRejected => "rows_rejected",
            Self::Identity => "identity",
            Self::TargetAmbiguous => "target_ambiguous",
            Self::TargetUnactionable => "target_unactionable",
            Self::WeakRung => "weak_rung",
            Self::Forced => "forced",
            Self::Refused => "refused",
            Self::Other => "other",
            Self::Hazard => "hazard",
            Self::PriorWrite => "standing_write",
            Self::AppOutOfSync => "app_astray",
            Self::IdentityAmbiguous => "identity",
            Self::DriverLost => "browser_lost",
            Self::InputUnverified => "input_unverified",
            Self::Dialog => "dialog",
            Self::Surface => "surface",
            Self::ReadUnproven => "read_unproven",
            Self::Unsettled => "unsettled",
            Self::Unrecorded => "unrecorded",
            Self::ApprovalPending => "approval_pending",
        }
    }
}
