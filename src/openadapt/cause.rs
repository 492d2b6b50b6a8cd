//! Parses OpenAdapt's error messages, since a report gives a failure's cause only as text.

use crate::base::text::quote_text;
use crate::engine::HaltKind::{self, *};
use crate::engine::{
    Cause, CheckId, Fact, Failure, IdentityResult, IdentitySource, IdentityStatus, Moment, ReportedFact,
    ReportedMessage,
};

/// The first match wins. A phrase that starts with `^` must start the message.
const ERROR_PHRASES: [(HaltKind, &[&str]); 25] = [
    (MissingParam, &["^Required workflow parameter"]),
    (InvalidParam, &["^Typed workflow parameter"]),
    (DeliveryUncertain, &["^Action delivery was uncertain", "^API delivery for step"]),
    (Interstitial, &["^Interstitial ", "^Known blocking interstitial", "^The interstitial dismissal"]),
    (Guard, &["^Guard precondition"]),
    (WaitTimeout, &["^wait_until predicate"]),
    (Postcondition, &["^Postconditions failed"]),
    (Identity, &["^Identity ", "with the pointer on the target"]),
    (IdentityAmbiguous, &["matched the recorded identity, but"]),
    (ReadUnproven, &["read a value that needs review", "needs read values"]),
    (TargetAmbiguous, &["^Structural safety refusal", "^OCR safety refusal", "clicks an unlabeled control"]),
    (NoTransition, &["^no outgoing transition", "^branch state"]),
    (DepthLimit, &["^program nesting exceeded"]),
    (StepBudget, &["^program exceeded"]),
    (DecisionPending, &["^business decision"]),
    (DecisionStale, &["^the live application no longer satisfies"]),
    (TargetNotFound, &["^Could not resolve target", "closed-loop scroll exhausted"]),
    (WeakRung, &["is irreversible but only resolved"]),
    (EffectPlaceholder, &["unconfirmed PLACEHOLDER"]),
    (NoVerifier, &["no EffectVerifier is configured"]),
    (StoreUnreachable, &["unreachable before actuation", "failed its preflight"]),
    (MissingInput, &["requires parameter", "requires secret parameter", "for ValueExpr"]),
    (BadStep, &["has no anchor", "has no destination anchor", "neither text nor", "with no key", "names no parameter"]),
    (Unsupported, &["^API-only step", "option-selection contract"]),
    (LoopBound, &["exceeding max_iterations"]),
];

pub fn classify_error(error: &str) -> HaltKind {
    let matches_phrase = |phrase: &&str| {
        phrase.strip_prefix('^').map_or_else(|| error.contains(phrase), |prefix| error.starts_with(prefix))
    };
    let anchored = ERROR_PHRASES
        .iter()
        .find(|(_, phrases)| phrases.iter().filter(|phrase| phrase.starts_with('^')).any(matches_phrase));
    let effect = [(" refuted against", EffectRefuted), (" indeterminate against", EffectIndeterminate)]
        .into_iter()
        .find(|(phrase, _)| error.contains(phrase));
    let fallback = [("no run-time worklist", NoWorklist), ("identity", Identity)]
        .into_iter()
        .find(|(phrase, _)| error.contains(phrase));
    let find_anywhere =
        || ERROR_PHRASES.iter().find(|(_, phrases)| phrases.iter().any(matches_phrase)).map(|(kind, _)| *kind);
    anchored
        .map(
            |(kind, _)| {
                if *kind == TargetAmbiguous && error.contains("unactionable") { TargetUnactionable } else { *kind }
            },
        )
        .or(effect.map(|(_, kind)| kind))
        .or_else(find_anywhere)
        .or(fallback.map(|(_, kind)| kind))
        .unwrap_or(Other)
}

/// Builds the failure of `kind`, with the details in the reported facts of `moment`.
pub fn build_failure(kind: HaltKind, check_id: Option<CheckId>, moment: &Moment) -> Failure {
    let cause = match kind {
        Identity if let Some(result) = moment.find_identity_result() => Cause::Identity(result.clone()),
        TargetAmbiguous => Cause::TargetAmbiguous {
            candidates: Vec::new(),
            candidate_count: moment.find_reported_error().and_then(|error| parse_candidate_count(&error.text)),
            attempt: None,
        },
        TargetNotFound if check_id == Some(CheckId::ScrollGoal) => Cause::ScrollExhausted,
        kind => Cause::from_halt_kind(kind),
    };
    Failure { cause: Box::new(cause), check_id }
}

fn parse_candidate_count(error: &str) -> Option<u32> {
    error.split_once("candidate_count=")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn parse_error(error: &str) -> ReportedFact {
    ReportedFact::Error(ReportedMessage {
        text: error.into(),
        summary: error.trim_end_matches(" — run aborted").into(),
    })
}

pub fn parse_delivery_error(type_name: &str) -> ReportedFact {
    ReportedFact::DeliveryError { type_name: type_name.into(), is_missing_package: type_name == "ModuleNotFoundError" }
}

/// The summary of `finding` omits its advice and its parentheses, except for what the system of record returned.
pub fn parse_effect_finding(effect_index: u32, finding: &str) -> ReportedFact {
    let summary_length = [" -- ", " ("].iter().filter_map(|separator| finding.find(separator)).min();
    let reply = finding.rsplit_once(" returned ").map(|(_, reply)| format!(" ({reply}")).unwrap_or_default();
    let summary = finding[..summary_length.unwrap_or(finding.len())].to_owned() + &reply;
    ReportedFact::EffectFinding {
        effect_index,
        message: ReportedMessage { text: finding.into(), summary: summary.into() },
        has_matching_records: !finding.starts_with("0 records") && !finding.starts_with("no record"),
    }
}

/// Returns a note, for display only, if `status_name` is unknown.
pub fn parse_identity(status_name: &str, row_text: &str) -> Fact {
    let Some(status) = IdentityStatus::from_name(status_name) else {
        let row = if row_text.is_empty() { String::new() } else { format!(": {}", quote_text(row_text)) };
        return Fact::Note { check_id: Some(CheckId::Target), text: format!("identity: {status_name}{row}").into() };
    };
    let source = IdentitySource::Report;
    Fact::IdentityChecked(Box::new(IdentityResult { status, row_text: row_text.into(), source, matching_row_count: 0 }))
}

fn extract_between<'a>(text: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(prefix)?;
    Some(rest.rsplit_once(suffix).map_or(rest, |(inner, _)| inner))
}

/// Returns the guard that `error` quotes, in call syntax.
pub fn extract_guard(error: &str) -> Option<&str> {
    extract_between(error, "is unmet on the current screen (", ") — refusing")
}

/// Returns the wait predicate that `error` quotes, and its timeout in seconds.
pub fn extract_wait(error: &str) -> Option<(&str, &str)> {
    extract_between(error, "did not hold within ", ") — readiness")?
        .split_once("s (")
        .map(|(seconds, predicate)| (predicate, seconds))
}

/// Returns the postconditions that `error` lists as failed, each as its kind and the text after it.
pub fn parse_failed_postconditions(error: &str) -> Vec<(&str, &str)> {
    let listed = extract_between(error, "— failed: ", " — run aborted")
        .or_else(|| extract_between(error, "postcondition did not confirm: ", "; System-of-record"));
    let mut failed = Vec::new();
    let mut rest = listed.unwrap_or_default();
    while let Some((kind, after)) = rest.split_once(' ') {
        // Quoted text may contain the separator.
        let quoted_length = crate::program::parse_leading_string(after).map_or(0, |(_, tail)| after.len() - tail.len());
        let end = after[quoted_length..].find("; ").map_or(after.len(), |offset| quoted_length + offset);
        failed.push((kind, &after[..end]));
        rest = after[end..].trim_start_matches("; ");
    }
    failed
}

/// Parses the integers in a `description` such as `region=(0, 229, 696, 56)`.
pub fn parse_region(description: &str) -> Vec<i64> {
    description.split(|c: char| !c.is_ascii_digit() && c != '-').filter_map(|digits| digits.parse().ok()).collect()
}

/// Returns the verifier's finding in `error`, without the advice that follows it.
pub fn extract_effect_finding(error: &str) -> Option<&str> {
    let (_, verdict) = error.split_once(" against the ")?;
    let (_, finding) = verdict.split_once(" — [")?.1.split_once(": ")?;
    let advice = [
        " -- no compensator",
        " -- the verifier could not",
        " -- refuted effect is not",
        " -- compensation",
        " — run aborted",
    ];
    Some(&finding[..advice.iter().filter_map(|advice| finding.find(advice)).min().unwrap_or(finding.len())])
}
