//! The interpreter. It is synchronous and deterministic, and does all I/O through [`Backend`]: it uses no files,
//! clocks, threads or terminals.
//!
//! A [`Moment`], a [`Screen`], a [`Record`] and every type that they contain are stored by position, so adding,
//! removing or reordering a field changes the format. A variant may be appended to an enum.

mod accessibility;
mod action;
mod actionability;
mod api;
mod app_event;
mod backend;
mod cause;
mod change_log;
mod check_execution;
mod check_id;
mod control_evidence;
mod desktop_fault;
mod desktop_typing;
mod effect_check;
mod effects;
mod element_lookup;
mod evidence;
mod example_value;
mod frame_reader;
mod halt_kind;
mod hazard;
mod hazard_kind;
mod heal;
mod identity;
mod interpreter;
mod live_surface;
mod machine;
mod masking;
mod model_query;
mod moment;
mod page_evidence;
mod page_zoom;
mod policy;
mod read_step;
mod read_value;
mod readback;
mod readback_value;
mod record;
mod record_tie;
mod records;
mod recovery;
mod rejection;
mod reported_fact;
mod rung;
mod scope;
mod screen;
mod screen_text;
mod secret_encodings;
mod secrets;
mod similarity;
mod state_execution;
mod step;
mod stop;
mod target;
mod typing;
mod verdict;
mod verifier;
mod via;
mod web_form;
mod write_assessment;

pub use accessibility::{AccessibleElement, ForeignWindow};
pub use action::plan_inputs;
pub use app_event::{AppEvent, AppEventKind, AppRequest, AppResponse, ResourceKind, ScreenInspection, ScreenMessage};
pub use backend::{
    ApiAccess, ApiResponse, AppKind, Backend, Delivery, FormAccess, LiveApp, PriorWrite, RecordAccess,
    RecordReadResult, UnobservedStore, WriteLog,
};
pub use cause::InputRefusal;
pub use cause::{
    Cause, InterstitialFault, NamedSurfaceFault, StepDefect, SurfaceFault, SurfaceProperty, TieFault, TypingFault,
    UnsupportedAction,
};
pub use check_id::{CheckId, CheckSubject, ResolvedCheck};
pub use desktop_fault::DesktopFault;
pub use effects::{
    BoundEffect, EffectFault, EffectKey, EffectResult, are_effects_satisfied, bind_effect, bind_selector,
    compute_effect_key, evaluate_expression,
};
pub use element_lookup::{ElementLookup, ElementSummary, Obstruction, TargetCandidate};
pub use evidence::{CheckEvidence, Evaluation, split_ascii_words};
pub use frame_reader::{FrameReadError, FrameReader, FrameReaderHandle, VisualMatch};
pub use halt_kind::HaltKind;
pub use hazard::{Hazard, IntendedSource};
pub use hazard_kind::{HazardKind, HazardSet};
pub use heal::Heal;
pub use identity::{IdentityLoss, IdentityResult, IdentitySource, IdentityStatus};
pub use interpreter::{AuxiliaryStep, run_auxiliary_step, run_state, start_run};
pub use live_surface::{Element, FocusedField, LiveSurface, PageActivity, RowMembership, SubmitProperties};
pub use machine::{Assignment, AssignmentSource, Machine, RowCursor, Stack, StackFrame};
pub use moment::{Basis, CheckResult, Fact, Input, Moment, Rejection, ResumePoint, StepStatus};
pub use page_evidence::PARTIAL_VALUE_SUFFIX;
pub use policy::{Policy, VerifierKind};
pub use read_value::parse_read_value;
pub use readback_value::ValueComparison;
pub use record::{Record, RecordRow, RecordValue, SlotChange};
pub use records::Records;
pub use recovery::{Control, ControlEvidence, ModelBudget, ModelCall, ModelChoice, RecoveryModel};
pub use reported_fact::{ReportedFact, ReportedMessage, ReportedStop};
pub use rung::{Rung, RungAttempt};
pub use scope::{Inputs, RowContent, Scope, ValueOrigin};
pub use screen::DesktopSnapshot;
pub use screen::{FieldState, Screen, ScreenSource, UiSnapshot};
pub use screen_text::{ScreenText, TextPresence, compute_similarity};
pub use secrets::Secrets;
pub use similarity::{SIMILARITY_THRESHOLD, compute_ratio, find_longest_common_block, list_matching_blocks};
pub use state_execution::{ExecutionContext, StepOverrides};
pub use stop::{Failure, Pause, RunOutcome, Stop};
pub use verdict::{ClauseEvidence, Truth, Verdict};
pub use verifier::{FieldReading, FreshnessRule, MoveFault, ReadbackFault, UnreadPage, VerifierFact, VerifierRules};
pub use via::Via;
pub use write_assessment::{WriteApproval, WriteAssessment, WriteStatus, WriteTally};
