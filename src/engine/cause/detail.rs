//! Formats the facts of a cause as part of a sentence.

use super::{
    Cause, InterstitialFault, NamedSurfaceFault, StepDefect, SurfaceFault, SurfaceProperty, TieFault, TypingFault,
    UnsupportedAction,
};
use crate::base::Name;
use crate::base::text::{format_count, format_list, format_suggestion, quote_text};
use crate::engine::{IdentityLoss, Secrets};

impl Cause {
    /// Returns an empty string if the moment's other facts, or OpenAdapt's report, describe the failure.
    pub fn format_detail(&self) -> String {
        match self {
            Self::MissingParam(names) => format_list(names),
            Self::InvalidParam(params) => {
                format_list(params.iter().map(|(name, value)| format!("{name} is {}", quote_text(value))))
            }
            Self::Terminal { reason: text }
            | Self::Escalate { reason: text }
            | Self::NoWorklist { relation: text }
            | Self::DriverLost { error: text }
            | Self::Unrecorded { error: text }
            | Self::Untyped { detail: text, .. } => text.to_string(),
            Self::LoopBound { relation, row_count, max_iterations } => {
                format!("{relation} has {}, and max_iterations is {max_iterations}", format_count(*row_count, "row"))
            }
            Self::DepthLimit(max_depth) => max_depth.to_string(),
            Self::StepBudget(budget) => budget.to_string(),
            Self::UnknownAnswer { answer, options } => {
                format!("{} is not one of its options; {}", quote_text(answer), suggest_option(answer, options))
            }
            Self::MissingState => "the program has no such state".to_owned(),
            Self::MissingCaller => "the program has no such loop or call".to_owned(),
            Self::MissingSubflow => "the program has no such subflow".to_owned(),
            Self::BadStep(defect) => describe_step_defect(*defect).to_owned(),
            Self::InvalidKey { chord } => format!("presses {}, which is not a known key", quote_text(chord)),
            Self::Unsupported(action) => describe_unsupported_action(*action).to_owned(),
            Self::ApiUnavailable { reason } => format!("the step may only run through its API binding, and {reason}"),
            Self::MissingText { param } => format!("the parameter {param} has no value to type"),
            Self::MissingSecret { name } => {
                format!("the secret {name} is not set; export {}", Secrets::format_variable_name(name))
            }
            Self::MissingEffectParam { param } => format!("an effect needs the parameter {param}, which has no value"),
            Self::UnmappedEffectValue { param, value } => {
                format!("an effect's map for {param} has no entry for {}", quote_text(value))
            }
            Self::Unsettled => "the page does not settle".to_owned(),
            Self::Interstitial(fault) => describe_interstitial_fault(*fault).to_owned(),
            Self::TargetAmbiguous { attempt, .. } => attempt.as_ref().map(ToString::to_string).unwrap_or_default(),
            Self::TargetObstructed { locator, obstruction, .. } => format!("{locator} {obstruction}"),
            Self::LocatorInvalid { locator, message } => format!("the locator {locator} is invalid: {message}"),
            Self::ClickIntercepted(element) => {
                format!("{element} took the position of its target just before the click, which was withheld")
            }
            Self::TargetParamMissing { param } => format!("it picks its record by {param}, which has no value"),
            Self::TargetParamUnverifiable { param } => {
                format!("it picks its record by {param}, and its identity evidence does not contain that value")
            }
            Self::Identity(result) => result.format_result(),
            Self::RowsUncounted => "the page has too many rows to rule out another with the same text".to_owned(),
            Self::RecordTie(fault) => describe_tie_fault(fault),
            Self::MissingTemplate { path } => format!("an edge's guard needs {path}, which is not in the bundle"),
            Self::ReadUnconfident { field, value, confidence, min_confidence } => format!(
                "it read {field} as {} with confidence {confidence:.2}, and min_confidence is {min_confidence:.2}",
                quote_text(value)
            ),
            Self::HealRejected(loss) => {
                format!("it acted, but healing its anchor would {}", describe_identity_loss(*loss))
            }
            Self::Typing(fault) => describe_typing_fault(fault),
            Self::InputRefused(refusal) => refusal.format_detail(),
            Self::ForeignWindow(window) => window.format_detail(),
            Self::DialogMissing => "the dialog that it answers did not appear".to_owned(),
            Self::DialogMismatch { message } => {
                format!("a dialog showed {}, not the recorded message, and was dismissed", quote_text(message))
            }
            Self::Surface(fault) => describe_surface_fault(*fault),
            Self::NamedSurface { surface_id, fault } => describe_named_surface_fault(surface_id, fault),
            Self::ReadInvalid { field, kind, value } => {
                format!("it read {}, which is not a valid {kind} for {field}", quote_text(value))
            }
            Self::ReadGateEmpty => "its read_gate requires values, and none was read".to_owned(),
            Self::ReadGateUnmet { grade, fields } => {
                format!(
                    "its read_gate requires the grade {grade}, which these fields do not reach: {}",
                    format_list(fields)
                )
            }
            Self::NoTransition
            | Self::DecisionStale
            | Self::RolledBack
            | Self::RowsRejected { .. }
            | Self::Forced
            | Self::GuardFalse
            | Self::WaitTimeout
            | Self::TargetNotFound
            | Self::ScrollExhausted
            | Self::WeakRung
            | Self::NoVerifier
            | Self::StoreUnreachable
            | Self::DeliveryUncertain
            | Self::Postcondition
            | Self::EffectPlaceholder
            | Self::EffectRefuted
            | Self::EffectIndeterminate
            | Self::Unspecified(_) => String::new(),
        }
    }
}

fn suggest_option(text: &str, options: &[Name]) -> String {
    format_suggestion(text, options.iter().map(|option| &**option))
}

fn describe_step_defect(defect: StepDefect) -> &'static str {
    match defect {
        StepDefect::Anchor => "has no anchor to act on",
        StepDefect::DragEnd => "has no drag_end_anchor",
        StepDefect::Key => "has no key to press",
        StepDefect::SecretParam => "is secret but names no parameter",
        StepDefect::Text => "has neither text nor a parameter to type",
        StepDefect::Surface => "names no surface to switch to",
        StepDefect::Clipboard => "asks for a double read, and the run has no clipboard to read from",
        StepDefect::ReadRegion => "reads a region that is empty, or starts outside the screen",
    }
}

fn describe_unsupported_action(action: UnsupportedAction) -> &'static str {
    match action {
        UnsupportedAction::SelectOption => "select_option works only on a remote desktop",
        UnsupportedAction::ScriptedRead => "a scripted app has no pixels to read",
        UnsupportedAction::ScriptedSwitch => "a scripted app has only one surface",
        UnsupportedAction::DialogResponse => "the app's driver cannot answer dialogs",
        UnsupportedAction::ApiWithoutEffects => "its API binding has no effects to verify it by",
    }
}

fn describe_interstitial_fault(fault: InterstitialFault) -> &'static str {
    match fault {
        InterstitialFault::Reappeared => "reappeared after it was dismissed",
        InterstitialFault::NoDismissal => "is on screen, and the program gives no way to dismiss it",
        InterstitialFault::ControlMissing => "is on screen, but the control that dismisses it is not",
        InterstitialFault::DismissalFailed => "reported an error when it was dismissed",
        InterstitialFault::ClearanceFalse => "was dismissed, but its clearance is false",
        InterstitialFault::StillPresent => "is still on screen after it was dismissed",
    }
}

fn describe_tie_fault(fault: &TieFault) -> String {
    match fault {
        TieFault::NoRow => "it is a write, and neither a locator nor a row ties its target to a record".to_owned(),
        TieFault::Unbound { reason } => {
            format!("its unlabelled control was compiled without a submit binding: {reason}")
        }
        TieFault::NoControl => "it has a submit binding, and its target is not a button or a link".to_owned(),
        TieFault::SubmitMismatch { property, .. } if &**property == "icon_sha256" => {
            "its unlabelled control draws another icon than in the submit binding".to_owned()
        }
        TieFault::SubmitMismatch { property, recorded, observed } => format!(
            "its unlabelled control has {property} {}, and the submit binding needs {}",
            quote_text(observed),
            quote_text(recorded)
        ),
    }
}

fn describe_identity_loss(loss: IdentityLoss) -> &'static str {
    match loss {
        IdentityLoss::Unreviewed => "add identity evidence that nobody has reviewed",
        IdentityLoss::Dropped => "drop its identity evidence",
        IdentityLoss::OtherRow => "accept a row that is not the recorded one",
    }
}

fn describe_typing_fault(fault: &TypingFault) -> String {
    match fault {
        TypingFault::MultilineText => {
            "its text has several lines, and the field takes one, so it was not typed".to_owned()
        }
        TypingFault::OptionMissing { text, options } => format!(
            "no single option of the list is {}, so none was selected; {}",
            quote_text(text),
            suggest_option(text, options)
        ),
        TypingFault::FocusElsewhere { field, focused_field } => format!(
            "it clicked {field}, but {} has the focus, so nothing was typed",
            focused_field.as_deref().unwrap_or("no field")
        ),
        TypingFault::SegmentedField { field, field_type } => {
            format!("{field} is a {field_type} field, whose value is not the text that is typed into it")
        }
        TypingFault::ReadOnly { field } => format!("{field} is read-only"),
        TypingFault::NotAppended { previous_value, focus_after } => format!(
            "{} had {} and now has {}, but typed text is verified only if it is appended",
            focus_after.field,
            quote_text(previous_value),
            quote_text(&focus_after.value)
        ),
        TypingFault::NoEffect => "typing changed nothing on the screen".to_owned(),
        TypingFault::Unreadable { region } => {
            format!("the typed text cannot be read in {region}; it was typed once, and may have had its effect")
        }
        TypingFault::Mismatch { field_before, focus_after, requests } => {
            let focus = match (field_before, focus_after) {
                (Some(old), Some(new)) if *old != new.field => format!("the focus moved from {old} to {}", new.field),
                (_, Some(new)) if new.value.is_empty() => format!("{} is empty", new.field),
                (_, Some(new)) => format!("{} has {}", new.field, quote_text(&new.value)),
                (_, None) => "no field has the focus".to_owned(),
            };
            let requests = if requests.is_empty() {
                String::new()
            } else {
                format!(", and the page sent {}", format_list(requests))
            };
            format!(
                "the field does not contain the typed text: {focus}{requests}; the text was typed once, and may have had \
                 its effect"
            )
        }
    }
}

fn describe_surface_fault(fault: SurfaceFault) -> String {
    match fault {
        SurfaceFault::NoneDeclared => "the program declares no surfaces".to_owned(),
        SurfaceFault::UndeclaredWindows { window_count } => {
            format!("{} opened that no step declares", format_count(window_count, "tab"))
        }
        SurfaceFault::WindowCountMismatch { opened_count, declared_count } => {
            format!("it opened {}, and declares {declared_count}", format_count(opened_count, "tab"))
        }
    }
}

fn describe_named_surface_fault(id: &str, fault: &NamedSurfaceFault) -> String {
    match fault {
        NamedSurfaceFault::Undeclared => format!("it opens {id}, which is not a declared surface"),
        NamedSurfaceFault::NotOpen => format!("the surface {id} is not open"),
        NamedSurfaceFault::NotActive => format!("it runs on the surface {id}, and no step has switched to that"),
        NamedSurfaceFault::AlreadyActive => format!("the surface {id} is already active"),
        NamedSurfaceFault::WrongOrigin { expected } => format!("the surface {id} is not on {expected}"),
        NamedSurfaceFault::Unverifiable => {
            format!("nothing would show that {id} is the right surface: give it `expect` or `surface_origin`")
        }
        NamedSurfaceFault::Mismatch(property) => {
            let property = match property {
                SurfaceProperty::Origin => "origin",
                SurfaceProperty::Url => "address",
                SurfaceProperty::Title => "title",
                SurfaceProperty::OpenerLink => "link to its opener",
                SurfaceProperty::Opener => "opener",
            };
            format!("the tab that it opened is not the surface {id}: its {property} differs")
        }
    }
}
