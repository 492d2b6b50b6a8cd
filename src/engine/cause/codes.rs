//! The halt kind and the code of each cause. Codes are a public interface: never change or reuse one.

use super::{
    Cause, InterstitialFault, NamedSurfaceFault, StepDefect, SurfaceFault, TieFault, TypingFault, UnsupportedAction,
};
use crate::engine::{HaltKind, IdentityStatus};

impl Cause {
    /// Returns the cause for a failure of which only `kind` is known.
    pub fn from_halt_kind(kind: HaltKind) -> Self {
        match kind {
            HaltKind::Terminal => Self::Terminal { reason: "".into() },
            HaltKind::Escalate => Self::Escalate { reason: "".into() },
            HaltKind::Guard => Self::GuardFalse,
            HaltKind::NoTransition => Self::NoTransition,
            HaltKind::DecisionStale => Self::DecisionStale,
            HaltKind::RolledBack => Self::RolledBack,
            HaltKind::Forced => Self::Forced,
            HaltKind::WaitTimeout => Self::WaitTimeout,
            HaltKind::TargetNotFound => Self::TargetNotFound,
            HaltKind::WeakRung => Self::WeakRung,
            HaltKind::NoVerifier => Self::NoVerifier,
            HaltKind::StoreUnreachable => Self::StoreUnreachable,
            HaltKind::DeliveryUncertain => Self::DeliveryUncertain,
            HaltKind::Postcondition => Self::Postcondition,
            HaltKind::EffectPlaceholder => Self::EffectPlaceholder,
            HaltKind::EffectRefuted => Self::EffectRefuted,
            HaltKind::EffectIndeterminate => Self::EffectIndeterminate,

            kind => Self::Unspecified(kind),
        }
    }

    /// True if the target's locator is invalid, or matches an element that a click cannot reach.
    pub fn is_about_locator(&self) -> bool {
        matches!(self, Self::TargetObstructed { .. } | Self::LocatorInvalid { .. })
    }

    pub fn get_halt_kind(&self) -> HaltKind {
        self.get_kind_and_code().0
    }

    /// Returns the stable code that `why --json` gives as `cause`.
    pub fn get_code(&self) -> &'static str {
        self.get_kind_and_code().1
    }

    fn get_kind_and_code(&self) -> (HaltKind, &'static str) {
        use HaltKind::*;
        match self {
            Self::MissingParam(_) => (MissingParam, "missing_param"),
            Self::InvalidParam(_) => (InvalidParam, "invalid_param"),
            Self::Terminal { .. } => (Terminal, "terminal_halt"),
            Self::Escalate { .. } => (Escalate, "terminal_escalate"),
            Self::NoTransition => (NoTransition, "no_transition"),
            Self::NoWorklist { .. } => (NoWorklist, "no_worklist"),
            Self::LoopBound { .. } => (LoopBound, "loop_bound"),
            Self::DepthLimit(_) => (DepthLimit, "depth_limit"),
            Self::StepBudget(_) => (StepBudget, "step_budget"),
            Self::UnknownAnswer { .. } => (DecisionPending, "unknown_answer"),
            Self::DecisionStale => (DecisionStale, "decision_stale"),
            Self::RolledBack => (RolledBack, "rolled_back"),
            Self::RowsRejected { .. } => (RowsRejected, "rows_rejected"),
            Self::MissingState => (Other, "missing_state"),
            Self::MissingCaller => (Other, "missing_caller"),
            Self::MissingSubflow => (Other, "missing_subflow"),
            Self::Forced => (Forced, "forced"),
            Self::BadStep(StepDefect::Anchor) => (BadStep, "step_without_anchor"),
            Self::BadStep(StepDefect::DragEnd) => (BadStep, "step_without_drag_end"),
            Self::BadStep(StepDefect::Key) => (BadStep, "step_without_key"),
            Self::BadStep(StepDefect::SecretParam) => (BadStep, "step_without_secret_param"),
            Self::BadStep(StepDefect::Text) => (BadStep, "step_without_text"),
            Self::BadStep(StepDefect::Surface) => (BadStep, "step_without_surface"),
            Self::BadStep(StepDefect::Clipboard) => (BadStep, "read_without_clipboard"),
            Self::BadStep(StepDefect::ReadRegion) => (BadStep, "read_off_screen"),
            Self::InvalidKey { .. } => (BadStep, "invalid_key"),
            Self::Unsupported(UnsupportedAction::SelectOption) => (Unsupported, "select_unsupported"),
            Self::Unsupported(UnsupportedAction::ScriptedRead) => (Unsupported, "read_unsupported"),
            Self::Unsupported(UnsupportedAction::ScriptedSwitch) => (Unsupported, "switch_unsupported"),
            Self::Unsupported(UnsupportedAction::DialogResponse) => (Unsupported, "dialog_unsupported"),
            Self::Unsupported(UnsupportedAction::ApiWithoutEffects) => (Unsupported, "api_without_effects"),
            Self::ApiUnavailable { .. } => (Unsupported, "api_unavailable"),
            Self::MissingText { .. } => (MissingInput, "missing_text"),
            Self::MissingSecret { .. } => (MissingInput, "missing_secret"),
            Self::MissingEffectParam { .. } => (MissingInput, "missing_effect_param"),
            Self::UnmappedEffectValue { .. } => (MissingInput, "unmapped_effect_value"),
            Self::Unsettled => (Unsettled, "unsettled"),
            Self::Interstitial(InterstitialFault::Reappeared) => (Interstitial, "interstitial_reappeared"),
            Self::Interstitial(InterstitialFault::NoDismissal) => (Interstitial, "interstitial_blocking"),
            Self::Interstitial(InterstitialFault::ControlMissing) => (Interstitial, "interstitial_control_missing"),
            Self::Interstitial(InterstitialFault::DismissalFailed) => (Interstitial, "interstitial_dismissal_failed"),
            Self::Interstitial(InterstitialFault::ClearanceFalse) => (Interstitial, "interstitial_clearance_false"),
            Self::Interstitial(InterstitialFault::StillPresent) => (Interstitial, "interstitial_still_present"),
            Self::GuardFalse => (Guard, "guard_false"),
            Self::WaitTimeout => (WaitTimeout, "wait_timeout"),
            Self::TargetNotFound => (TargetNotFound, "target_not_found"),
            Self::ScrollExhausted => (TargetNotFound, "scroll_exhausted"),
            Self::TargetAmbiguous { .. } => (TargetAmbiguous, "target_ambiguous"),
            Self::TargetObstructed { obstruction, was_resolved, .. } => {
                (if *was_resolved { TargetUnactionable } else { TargetNotFound }, obstruction.get_code())
            }
            Self::LocatorInvalid { .. } => (TargetNotFound, "locator_invalid"),
            Self::ClickIntercepted(_) => (TargetUnactionable, "click_intercepted"),
            Self::WeakRung => (WeakRung, "weak_rung"),
            Self::TargetParamMissing { .. } => (IdentityAmbiguous, "target_param_missing"),
            Self::TargetParamUnverifiable { .. } => (IdentityAmbiguous, "target_param_unverifiable"),
            Self::Identity(result) if result.is_ambiguous() => (IdentityAmbiguous, "identity_ambiguous"),
            Self::Identity(result) => match result.status {
                IdentityStatus::Verified => (Identity, "identity"),
                IdentityStatus::Mismatch => (Identity, "identity_mismatch"),
                IdentityStatus::Abstain => (Identity, "identity_weak"),
                IdentityStatus::Unreadable => (Identity, "identity_unreadable"),
            },
            Self::RowsUncounted => (IdentityAmbiguous, "identity_uncounted"),
            Self::RecordTie(TieFault::NoRow) => (TargetAmbiguous, "target_without_row"),
            Self::RecordTie(TieFault::Unbound { .. }) => (TargetAmbiguous, "submit_unbound"),
            Self::RecordTie(TieFault::NoControl | TieFault::SubmitMismatch { .. }) => {
                (TargetAmbiguous, "submit_mismatch")
            }
            Self::MissingTemplate { .. } => (Other, "missing_template"),
            Self::HealRejected(_) => (Identity, "heal_rejected"),
            Self::Typing(TypingFault::MultilineText) => (InputUnverified, "typing_multiline"),
            Self::Typing(TypingFault::OptionMissing { .. }) => (InputUnverified, "option_missing"),
            Self::Typing(TypingFault::NoEffect) => (InputUnverified, "typing_no_effect"),
            Self::Typing(TypingFault::Mismatch { .. }) => (InputUnverified, "typing_mismatch"),
            Self::Typing(TypingFault::FocusElsewhere { .. }) => (InputUnverified, "focus_elsewhere"),
            Self::Typing(TypingFault::SegmentedField { .. }) => (InputUnverified, "segmented_field"),
            Self::Typing(TypingFault::ReadOnly { .. }) => (InputUnverified, "field_read_only"),
            Self::Typing(TypingFault::NotAppended { .. }) => (InputUnverified, "typing_not_appended"),
            Self::Typing(TypingFault::Unreadable { .. }) => (InputUnverified, "typing_unreadable"),
            Self::InputRefused(refusal) => refusal.get_kind_and_code(),
            Self::ForeignWindow(window) if window.is_dialog => (Dialog, "dialog_open"),
            Self::ForeignWindow(_) => (Surface, "window_retitled"),
            Self::DialogMissing => (Dialog, "dialog_missing"),
            Self::DialogMismatch { .. } => (Dialog, "dialog_mismatch"),
            Self::Surface(SurfaceFault::NoneDeclared) => (Surface, "no_surfaces"),
            Self::Surface(SurfaceFault::UndeclaredWindows { .. }) => (Surface, "window_undeclared"),
            Self::Surface(SurfaceFault::WindowCountMismatch { .. }) => (Surface, "window_count_mismatch"),
            Self::NamedSurface { fault, .. } => match fault {
                NamedSurfaceFault::Undeclared => (Surface, "surface_undeclared"),
                NamedSurfaceFault::NotOpen => (Surface, "surface_not_open"),
                NamedSurfaceFault::NotActive => (Surface, "surface_not_active"),
                NamedSurfaceFault::AlreadyActive => (Surface, "surface_already_active"),
                NamedSurfaceFault::WrongOrigin { .. } => (Surface, "surface_wrong_origin"),
                NamedSurfaceFault::Unverifiable => (Surface, "surface_unverifiable"),
                NamedSurfaceFault::Mismatch(_) => (Surface, "surface_mismatch"),
            },
            Self::ReadInvalid { .. } => (ReadUnproven, "read_invalid"),
            Self::ReadUnconfident { .. } => (ReadUnproven, "read_unconfident"),
            Self::ReadGateEmpty => (ReadUnproven, "read_gate_empty"),
            Self::ReadGateUnmet { .. } => (ReadUnproven, "read_gate_unmet"),
            Self::NoVerifier => (NoVerifier, "no_verifier"),
            Self::StoreUnreachable => (StoreUnreachable, "store_unreachable"),
            Self::DeliveryUncertain => (DeliveryUncertain, "delivery_uncertain"),
            Self::Postcondition => (Postcondition, "postcondition"),
            Self::EffectPlaceholder => (EffectPlaceholder, "effect_placeholder"),
            Self::EffectRefuted => (EffectRefuted, "effect_refuted"),
            Self::EffectIndeterminate => (EffectIndeterminate, "effect_indeterminate"),
            Self::DriverLost { .. } => (DriverLost, "driver_lost"),
            Self::Unrecorded { .. } => (Unrecorded, "unrecorded"),
            Self::Unspecified(kind) | Self::Untyped { kind, .. } => (*kind, kind.get_name()),
        }
    }
}
