//! Recovers typed facts from the sentences that format 1 stored. The wording here is that of format 1, so it never
//! changes. A sentence that omits some of its facts, such as a truncated list, stays text and is for display only.

use crate::base::Name;
use crate::engine::{
    Cause, CheckId, Fact, HaltKind, Hazard, HazardKind, IdentityLoss, IdentityResult, IdentitySource, IdentityStatus,
    InterstitialFault, Moment, ReportedFact, Rung, RungAttempt, StepDefect, SurfaceFault, TypingFault,
    UnsupportedAction,
};
use crate::openadapt::cause;

const CONSTANT_DETAILS: &[(&str, Cause)] = &[
    ("has no anchor to act on", Cause::BadStep(StepDefect::Anchor)),
    ("has no drag_end_anchor", Cause::BadStep(StepDefect::DragEnd)),
    ("has no key to press", Cause::BadStep(StepDefect::Key)),
    ("is secret but names no parameter", Cause::BadStep(StepDefect::SecretParam)),
    ("has neither text nor a parameter to type", Cause::BadStep(StepDefect::Text)),
    ("names no surface to switch to", Cause::BadStep(StepDefect::Surface)),
    ("select_option works only on a remote desktop", Cause::Unsupported(UnsupportedAction::SelectOption)),
    ("a scripted app has no pixels to read", Cause::Unsupported(UnsupportedAction::ScriptedRead)),
    ("a scripted app has only one surface", Cause::Unsupported(UnsupportedAction::ScriptedSwitch)),
    ("the app's driver cannot answer dialogs", Cause::Unsupported(UnsupportedAction::DialogResponse)),
    ("its API binding has no effects to verify it by", Cause::Unsupported(UnsupportedAction::ApiWithoutEffects)),
    ("came back after it was dismissed", Cause::Interstitial(InterstitialFault::Reappeared)),
    ("is on screen, and the program gives no way to dismiss it", Cause::Interstitial(InterstitialFault::NoDismissal)),
    ("is on screen, but the control that dismisses it is not", Cause::Interstitial(InterstitialFault::ControlMissing)),
    ("reported an error when it was dismissed", Cause::Interstitial(InterstitialFault::DismissalFailed)),
    ("was dismissed, but its clearance does not hold", Cause::Interstitial(InterstitialFault::ClearanceFalse)),
    ("is still on screen after it was dismissed", Cause::Interstitial(InterstitialFault::StillPresent)),
    ("the program has no such state", Cause::MissingState),
    ("the program has no such loop or call", Cause::MissingCaller),
    ("the program has no such subflow", Cause::MissingSubflow),
    ("the page does not come to rest", Cause::Unsettled),
    ("the dialog that it answers did not appear", Cause::DialogMissing),
    ("its read_gate asks for values, and none was read", Cause::ReadGateEmpty),
    (
        "its text has several lines, and the field takes one, so it was not typed",
        Cause::Typing(TypingFault::MultilineText),
    ),
    ("typing changed nothing on the page", Cause::Typing(TypingFault::NoEffect)),
    ("the program declares no surfaces", Cause::Surface(SurfaceFault::NoneDeclared)),
    (
        "it acted, but healing its anchor would add identity evidence that nobody has reviewed",
        Cause::HealRejected(IdentityLoss::Unreviewed),
    ),
    ("it acted, but healing its anchor would drop its identity evidence", Cause::HealRejected(IdentityLoss::Dropped)),
    (
        "it acted, but healing its anchor would take in a row that is not the recorded one",
        Cause::HealRejected(IdentityLoss::OtherRow),
    ),
];

/// Returns the parts of `text` that correspond to each `{}` in `template`.
fn match_template<const N: usize>(template: &str, text: &str) -> Option<[Name; N]> {
    let (prefix, rest) = template.split_once("{}")?;
    let mut separators: Vec<_> = rest.split("{}").collect();
    let mut remainder = text.strip_prefix(prefix)?.strip_suffix(separators.pop()?)?;
    let mut parts = Vec::new();
    for separator in separators {
        let (part, after) = remainder.split_once(separator)?;
        parts.push(Name::from(part));
        remainder = after;
    }
    parts.push(remainder.into());
    parts.try_into().ok()
}

/// Removes the quotation marks of `quoted`, and restores the spaces that were marked at its ends.
fn unquote_text(quoted: &str) -> Option<Name> {
    let text = quoted.strip_prefix('"')?.strip_suffix('"')?;
    let after_leading = text.trim_start_matches('␣');
    let inner = after_leading.trim_end_matches('␣');
    let to_spaces = |marks: &str| " ".repeat(marks.chars().count());
    Some(
        (to_spaces(&text[..text.len() - after_leading.len()]) + inner + &to_spaces(&after_leading[inner.len()..]))
            .into(),
    )
}

/// `moment` has the facts that precede the failure.
pub(super) fn parse_cause(kind: HaltKind, detail: Name, moment: &Moment) -> Cause {
    let constant = CONSTANT_DETAILS.iter().find(|(text, cause)| **text == *detail && cause.get_halt_kind() == kind);
    let cause = constant.map(|(_, cause)| cause.clone()).or_else(|| parse_cause_fields(kind, &detail, moment));
    cause.filter(|cause| cause.get_halt_kind() == kind).unwrap_or(Cause::Untyped { kind, detail })
}

fn parse_cause_fields(kind: HaltKind, detail: &Name, moment: &Moment) -> Option<Cause> {
    let match_one = |template| match_template(template, detail).map(|[part]| part);
    Some(match kind {
        HaltKind::Terminal => Cause::Terminal { reason: detail.clone() },
        HaltKind::Escalate => Cause::Escalate { reason: detail.clone() },
        HaltKind::NoWorklist => Cause::NoWorklist { relation: detail.clone() },
        HaltKind::DriverLost => Cause::DriverLost { error: detail.clone() },
        HaltKind::Unrecorded => Cause::Unrecorded { error: detail.clone() },
        HaltKind::DepthLimit => Cause::DepthLimit(detail.parse().ok()?),
        HaltKind::StepBudget => Cause::StepBudget(detail.parse().ok()?),
        HaltKind::TargetAmbiguous => Cause::TargetAmbiguous {
            candidate_count: None,
            attempt: Some(parse_rung_attempt(detail)?),
            candidates: Vec::new(),
        },
        HaltKind::Unsupported => {
            Cause::ApiUnavailable { reason: match_one("the step may only run through its API binding, and {}")? }
        }
        HaltKind::BadStep => Cause::InvalidKey { chord: unquote_text(&match_one("presses {}, which is no key")?)? },
        HaltKind::Dialog => Cause::DialogMismatch {
            message: unquote_text(&match_one("a dialog said {}, not what was recorded, and was dismissed")?)?,
        },
        HaltKind::MissingInput => {
            if let Some(param) = match_one("the parameter {} has no value to type") {
                Cause::MissingText { param }
            } else if let Some([name, _]) = match_template("the secret {} is not set; export {}", detail) {
                Cause::MissingSecret { name }
            } else {
                Cause::MissingEffectParam { param: match_one("an effect needs the parameter {}, which has no value")? }
            }
        }
        HaltKind::Identity | HaltKind::IdentityAmbiguous => {
            if let Some(param) = match_one("it picks its record by {}, which has no value") {
                Cause::TargetParamMissing { param }
            } else if let Some(param) =
                match_one("it picks its record by {}, and its identity evidence does not hold that value")
            {
                Cause::TargetParamUnverifiable { param }
            } else {
                Cause::Identity(moment.find_identity_result().filter(|result| !result.is_reported())?.clone())
            }
        }
        _ => return None,
    })
}

pub(super) fn parse_hazard(kind: HazardKind, message: Name) -> Hazard {
    parse_hazard_fields(kind, &message).unwrap_or(Hazard::Untyped { kind, message })
}

fn parse_hazard_fields(kind: HazardKind, message: &Name) -> Option<Hazard> {
    let find_step_id = |template| match_template(template, message).map(|[step_id, _]| step_id);
    Some(match kind {
        HazardKind::LooseMatch => {
            let [expected, line, score] =
                match_template("{} is not on screen, but counts as present: {} scores {}", message)?;
            let line = if &*line == "text across lines" { None } else { Some(unquote_text(&line)?) };
            Hazard::LooseMatch { expected: unquote_text(&expected)?, line, score: score.parse().ok()? }
        }
        HazardKind::MaskedWrite => Hazard::MaskedWrite { step_id: find_step_id("the write {} failed after {}")? },
        HazardKind::OmittedWrite => Hazard::OmittedWrite { step_id: find_step_id("the write {} was passed over, {}")? },
        HazardKind::StaleConfirmation => {
            Hazard::StaleConfirmation { step_id: find_step_id("the write {} was confirmed only {}")? }
        }
        HazardKind::UncheckedWrite => {
            Hazard::UncheckedWrite { step_id: find_step_id("the write {} is sent although {}")? }
        }
        HazardKind::AlreadyWritten => Hazard::AlreadyWritten {
            step_id: find_step_id("the records already satisfy every effect of {}, so sending {}")?,
        },
        HazardKind::BlindClick => {
            let [label, x, y] =
                match_template("the landmarks of {} point at {},{}, where the page has no control", message)?;
            Hazard::BlindClick { label: unquote_text(&label)?, point: [x.parse().ok()?, y.parse().ok()?] }
        }
        HazardKind::IgnoredGuard => {
            let [state_id, guard_state] =
                match_template("the API binding of {} is sent although its guard {}", message)?;
            Hazard::IgnoredGuard { state_id, is_decided: &*guard_state == "is false" }
        }
        HazardKind::MisspeltKey => Hazard::MisspeltKey { warning: message.clone() },
        _ => return None,
    })
}

pub(super) fn parse_note(check_id: Option<CheckId>, text: Name) -> Fact {
    match check_id {
        Some(CheckId::Target) if let Some(result) = parse_identity_note(&text) => {
            Fact::IdentityChecked(Box::new(result))
        }
        Some(check_id) if let Some(attempt) = parse_rung_attempt(&text) => {
            Fact::RungTried { check_id, attempt: Box::new(attempt) }
        }
        _ => Fact::Note { check_id, text },
    }
}

fn parse_rung_attempt(text: &str) -> Option<RungAttempt> {
    let (rung_name, result) = text.split_once(": ")?;
    match (Rung::from_name(rung_name), result.strip_prefix("refuses, as ")) {
        (Rung::Other(_), _) => None,
        (rung, Some(note)) => Some(RungAttempt::from_ambiguity(rung, note)),
        (rung, None) => Some(RungAttempt::new(rung, result)),
    }
}

fn parse_identity_note(text: &str) -> Option<IdentityResult> {
    let [source, message] = match_template("identity by {}: {}", text)?;
    let source = if &*source == "OCR" { IdentitySource::Ocr } else { IdentitySource::ElementTree };
    let build_result = |status, quoted_row: &str, matching_row_count| {
        Some(IdentityResult { status, row_text: unquote_text(quoted_row)?, source, matching_row_count })
    };
    if &*message == "its row cannot be read" {
        return build_result(IdentityStatus::Unreadable, "\"\"", 0);
    }
    for (template, status, matching_row_count) in [
        ("its row reads {}, as recorded", IdentityStatus::Verified, 1),
        ("its row reads {}, which is not the recorded one", IdentityStatus::Mismatch, 0),
        ("its row reads {}, too like others to be sure of", IdentityStatus::Abstain, 0),
    ] {
        if let Some([row]) = match_template(template, &message) {
            return build_result(status, &row, matching_row_count);
        }
    }
    let [row_count, row] = match_template("{} rows read {}, and nothing tells them apart", &message)?;
    build_result(IdentityStatus::Verified, &row, row_count.parse().ok()?)
}

pub(super) fn parse_reported_text(topic: &str, check_id: Option<CheckId>, text: &str) -> Fact {
    match (topic, check_id) {
        ("result", _) => ReportedFact::ResultMissing.into(),
        ("resumed", _) => ReportedFact::Resumed.into(),
        ("error", _) => cause::parse_error(text).into(),
        ("delivery", _) => cause::parse_delivery_error(text).into(),
        ("verifier", Some(CheckId::Effect(effect_index))) => cause::parse_effect_finding(effect_index, text).into(),
        ("identity", _) => {
            let (status_name, quoted_row) = text.split_once(": ").unwrap_or((text, ""));
            cause::parse_identity(status_name, &unquote_text(quoted_row).unwrap_or_default())
        }
        _ => Fact::Note { check_id, text: format!("{topic}: {text}").into() },
    }
}
