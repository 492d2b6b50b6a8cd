//! The text fields of a cause, for masking and redaction. The patterns name every variant and every field, so that a
//! new one does not compile until it is listed.

use super::{Cause, NamedSurfaceFault, TieFault, TypingFault};
use crate::base::Name;
use crate::engine::{FieldState, IdentityResult, RungAttempt, TargetCandidate};

impl Cause {
    pub fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::Terminal { reason: text }
            | Self::Escalate { reason: text }
            | Self::NoWorklist { relation: text }
            | Self::LoopBound { relation: text, row_count: _, max_iterations: _ }
            | Self::InvalidKey { chord: text }
            | Self::ApiUnavailable { reason: text }
            | Self::MissingText { param: text }
            | Self::MissingSecret { name: text }
            | Self::MissingEffectParam { param: text }
            | Self::Typing(TypingFault::ReadOnly { field: text })
            | Self::TargetParamMissing { param: text }
            | Self::TargetParamUnverifiable { param: text }
            | Self::Identity(IdentityResult { row_text: text, status: _, source: _, matching_row_count: _ })
            | Self::RecordTie(TieFault::Unbound { reason: text })
            | Self::MissingTemplate { path: text }
            | Self::DialogMismatch { message: text }
            | Self::DriverLost { error: text }
            | Self::Unrecorded { error: text }
            | Self::Untyped { kind: _, detail: text } => vec![text],
            Self::InputRefused(refusal) => refusal.list_texts_mut(),
            Self::ForeignWindow(window) => window.list_texts_mut(),
            Self::Typing(TypingFault::Unreadable { region: _ }) => Vec::new(),
            Self::MissingParam(names) => names.iter_mut().collect(),
            Self::InvalidParam(params) => params.iter_mut().flat_map(|(name, value)| [name, value]).collect(),
            Self::UnknownAnswer { answer: text, options: texts }
            | Self::Typing(TypingFault::OptionMissing { text, options: texts })
            | Self::ReadGateUnmet { grade: text, fields: texts } => texts.iter_mut().chain([text]).collect(),
            Self::TargetAmbiguous { candidate_count: _, attempt, candidates } => {
                let notes = attempt.iter_mut().map(|RungAttempt { note, rung: _, is_ambiguous: _ }| note);
                notes.chain(candidates.iter_mut().flat_map(TargetCandidate::list_texts_mut)).collect()
            }
            Self::TargetObstructed { locator, obstruction, was_resolved: _ } => {
                obstruction.list_texts_mut().into_iter().chain([locator]).collect()
            }
            Self::LocatorInvalid { locator, message } => vec![locator, message],
            Self::ClickIntercepted(element) => element.list_texts_mut(),
            Self::Typing(TypingFault::FocusElsewhere { field, focused_field }) => {
                focused_field.iter_mut().chain([field]).collect()
            }
            Self::Typing(TypingFault::SegmentedField { field, field_type }) => vec![field, field_type],
            Self::Typing(TypingFault::NotAppended { previous_value, focus_after: FieldState { field, value } }) => {
                vec![previous_value, field, value]
            }
            Self::UnmappedEffectValue { param, value } => vec![param, value],
            Self::ReadUnconfident { field, value, confidence: _, min_confidence: _ } => vec![field, value],
            Self::RecordTie(TieFault::SubmitMismatch { property, recorded, observed }) => {
                vec![property, recorded, observed]
            }
            Self::ReadInvalid { field, kind, value } => vec![field, kind, value],
            Self::Typing(TypingFault::Mismatch { field_before, focus_after, requests }) => {
                let focus_texts = focus_after.iter_mut().flat_map(|FieldState { field, value }| [field, value]);
                focus_texts.chain(field_before).chain(requests).collect()
            }
            Self::NamedSurface { surface_id, fault } => match fault {
                NamedSurfaceFault::WrongOrigin { expected } => vec![surface_id, expected],
                NamedSurfaceFault::Undeclared
                | NamedSurfaceFault::NotOpen
                | NamedSurfaceFault::NotActive
                | NamedSurfaceFault::AlreadyActive
                | NamedSurfaceFault::Unverifiable
                | NamedSurfaceFault::Mismatch(_) => vec![surface_id],
            },
            Self::NoTransition
            | Self::DepthLimit(_)
            | Self::StepBudget(_)
            | Self::DecisionStale
            | Self::RolledBack
            | Self::RowsRejected { row_count: _ }
            | Self::MissingState
            | Self::MissingCaller
            | Self::MissingSubflow
            | Self::Forced
            | Self::BadStep(_)
            | Self::Unsupported(_)
            | Self::Unsettled
            | Self::Interstitial(_)
            | Self::GuardFalse
            | Self::WaitTimeout
            | Self::TargetNotFound
            | Self::ScrollExhausted
            | Self::WeakRung
            | Self::RowsUncounted
            | Self::RecordTie(TieFault::NoRow | TieFault::NoControl)
            | Self::HealRejected(_)
            | Self::Typing(TypingFault::MultilineText | TypingFault::NoEffect)
            | Self::DialogMissing
            | Self::Surface(_)
            | Self::ReadGateEmpty
            | Self::NoVerifier
            | Self::StoreUnreachable
            | Self::DeliveryUncertain
            | Self::Postcondition
            | Self::EffectPlaceholder
            | Self::EffectRefuted
            | Self::EffectIndeterminate
            | Self::Unspecified(_) => Vec::new(),
        }
    }
}
