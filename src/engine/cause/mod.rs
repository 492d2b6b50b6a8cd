//! Why a step or a run failed, with the facts that the moment does not otherwise store.

mod codes;
mod detail;
mod input_refusal;
mod texts;

use serde::{Deserialize, Serialize};

pub use self::input_refusal::InputRefusal;
use super::{
    ElementSummary, FieldState, ForeignWindow, HaltKind, IdentityLoss, IdentityResult, Obstruction, RungAttempt,
    TargetCandidate,
};
use crate::base::{Name, Region};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    MissingParam(Vec<Name>),
    /// The name and the value of each date parameter that is not a date.
    InvalidParam(Vec<(Name, Name)>),
    Terminal {
        reason: Name,
    },
    Escalate {
        reason: Name,
    },
    NoTransition,
    NoWorklist {
        relation: Name,
    },
    LoopBound {
        relation: Name,
        row_count: usize,
        max_iterations: i64,
    },
    DepthLimit(usize),
    StepBudget(u32),
    UnknownAnswer {
        answer: Name,
        options: Vec<Name>,
    },
    DecisionStale,
    RolledBack,
    RowsRejected {
        row_count: u32,
    },
    RecordTie(TieFault),
    /// The page has too many rows to rule out one that equals the target's.
    RowsUncounted,
    /// The template of an anchor in an edge's guard is not in the bundle.
    MissingTemplate {
        path: Name,
    },
    ReadUnconfident {
        field: Name,
        value: Name,
        confidence: f64,
        min_confidence: f64,
    },
    MissingState,
    MissingCaller,
    MissingSubflow,
    /// The user forced the step to fail.
    Forced,
    BadStep(StepDefect),
    InvalidKey {
        chord: Name,
    },
    Unsupported(UnsupportedAction),
    /// The step may run only through its API binding, which cannot be used.
    ApiUnavailable {
        reason: Name,
    },
    MissingText {
        param: Name,
    },
    MissingSecret {
        name: Name,
    },
    MissingEffectParam {
        param: Name,
    },
    UnmappedEffectValue {
        param: Name,
        value: Name,
    },
    Unsettled,
    Interstitial(InterstitialFault),
    GuardFalse,
    WaitTimeout,
    TargetNotFound,
    ScrollExhausted,
    /// A report has no `attempt`, and only some rungs count their candidates.
    TargetAmbiguous {
        candidate_count: Option<u32>,
        attempt: Option<RungAttempt>,
        /// The first few, on a live surface.
        candidates: Vec<TargetCandidate>,
    },
    WeakRung,
    /// The step's `target_param` has no value.
    TargetParamMissing {
        param: Name,
    },
    /// The anchor's identity evidence does not contain the step's `target_param`.
    TargetParamUnverifiable {
        param: Name,
    },
    Identity(IdentityResult),
    HealRejected(IdentityLoss),
    Typing(TypingFault),
    DialogMissing,
    DialogMismatch {
        message: Name,
    },
    Surface(SurfaceFault),
    /// A step on the surface `surface_id` failed.
    NamedSurface {
        surface_id: Name,
        fault: NamedSurfaceFault,
    },
    ReadInvalid {
        field: Name,
        kind: Name,
        value: Name,
    },
    ReadGateEmpty,
    ReadGateUnmet {
        grade: Name,
        fields: Vec<Name>,
    },
    NoVerifier,
    StoreUnreachable,
    DeliveryUncertain,
    Postcondition,
    EffectPlaceholder,
    EffectRefuted,
    EffectIndeterminate,
    DriverLost {
        error: Name,
    },
    /// Data that must be stored before the run continues could not be stored.
    Unrecorded {
        error: Name,
    },
    /// Only the kind is known, as from OpenAdapt's report.
    Unspecified(HaltKind),
    /// A sentence from a format-1 run that has no typed form. It is for display only.
    Untyped {
        kind: HaltKind,
        detail: Name,
    },
    /// The target's locator matches one element, which a click cannot reach. `was_resolved` is true if that became
    /// apparent only in the last check before the click.
    TargetObstructed {
        locator: Name,
        obstruction: Obstruction,
        was_resolved: bool,
    },
    LocatorInvalid {
        locator: Name,
        message: Name,
    },
    /// This element took the target's position between the last check and the click, which was withheld from it.
    ClickIntercepted(ElementSummary),
    InputRefused(InputRefusal),
    ForeignWindow(ForeignWindow),
}

/// Why a write's target is not known to belong to its record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TieFault {
    /// No locator found it, and it is not a control in a row.
    NoRow,
    /// The compiler could give it no submit binding, for this reason.
    Unbound { reason: Name },
    /// It has a submit binding, and is not a control.
    NoControl,
    /// `property` is named as in the submit binding. An absent value is empty.
    SubmitMismatch { property: Name, recorded: Name, observed: Name },
}

/// What a step lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepDefect {
    Anchor,
    DragEnd,
    Key,
    SecretParam,
    Text,
    Surface,
    /// The second channel of a double read.
    Clipboard,
    /// A region to read that is on the screen.
    ReadRegion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnsupportedAction {
    SelectOption,
    ScriptedRead,
    ScriptedSwitch,
    DialogResponse,
    ApiWithoutEffects,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum InterstitialFault {
    Reappeared,
    NoDismissal,
    ControlMissing,
    DismissalFailed,
    ClearanceFalse,
    StillPresent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TypingFault {
    /// The text has several lines, and the field takes one.
    MultilineText,
    OptionMissing {
        text: Name,
        options: Vec<Name>,
    },
    NoEffect,
    /// The field does not contain the text. `requests` are those that the page sent meanwhile.
    Mismatch {
        field_before: Option<Name>,
        focus_after: Option<FieldState>,
        requests: Vec<Name>,
    },
    /// `field` was clicked and does not have the focus, so nothing was typed.
    FocusElsewhere {
        field: Name,
        focused_field: Option<Name>,
    },
    /// A field of this type, such as `date`, has a value that differs from the keys that enter it.
    SegmentedField {
        field: Name,
        field_type: Name,
    },
    ReadOnly {
        field: Name,
    },
    /// The text replaced `previous_value`, or went into the middle of it.
    NotAppended {
        previous_value: Name,
        focus_after: FieldState,
    },
    /// The pixels of a desktop changed, and OCR does not find the text in `region`.
    Unreadable {
        region: Region,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SurfaceFault {
    NoneDeclared,
    UndeclaredWindows { window_count: usize },
    WindowCountMismatch { opened_count: usize, declared_count: usize },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum NamedSurfaceFault {
    Undeclared,
    NotOpen,
    NotActive,
    AlreadyActive,
    WrongOrigin { expected: Name },
    Unverifiable,
    Mismatch(SurfaceProperty),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SurfaceProperty {
    Origin,
    Url,
    Title,
    OpenerLink,
    Opener,
}
