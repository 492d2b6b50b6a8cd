//! What a report says about a run's writes and its end, as types. It needs no bundle and reads no frame.

use serde::{Deserialize, Serialize};

use super::report::{RawEffectEvidence, RawReport, RawStepResult};
use crate::base::Name;
use crate::engine::{ReportedStop, Truth, WriteAssessment, WriteStatus, WriteTally};
use crate::program::ExecutionProfile;
use crate::program::VerificationTier;

/// The `cause_type` that a durable run gives a write that was delivered, and whose check failed.
const UNVERIFIED_AFTER_DELIVERY: &str = "post_delivery_unverified";

/// OpenAdapt's statement of what became of a run's writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TransactionOutcome {
    Verified,
    SavedAwaitingCheck,
    ReconciliationRequired,
    RolledBack,
    CompletedUnverified,
    RejectedPolicy,
    Canceled,
    HaltedBeforeEffect,
    FailedPlatform,
}

/// The conditions that a run had, and OpenAdapt's verdict on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunVerdict {
    pub profile: Option<ExecutionProfile>,
    pub transaction_outcome: Option<TransactionOutcome>,
    /// The kind of case in a trial of `qualify`. Every kind but `representative` is a fault that is meant to halt.
    pub qualification_case: Option<Name>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunAssessment {
    pub verdict: RunVerdict,
    /// Why the run ended, unless it succeeded or a step failed.
    pub stop: Option<ReportedStop>,
    pub writes: WriteTally,
}

/// Returns `None` for a name that a later release of OpenAdapt has added.
fn parse_name<'n, T: Deserialize<'n>>(name: &'n str) -> Option<T> {
    T::deserialize(serde::de::value::BorrowedStrDeserializer::<serde::de::value::Error>::new(name)).ok()
}

impl RunVerdict {
    pub fn is_production(&self) -> bool {
        matches!(self.profile, Some(ExecutionProfile::Standard | ExecutionProfile::Regulated))
    }

    pub fn find_injected_fault(&self) -> Option<&Name> {
        self.qualification_case.as_ref().filter(|kind| ***kind != *"representative")
    }
}

impl RunAssessment {
    pub fn from_report(report: &RawReport) -> Self {
        let verdict = RunVerdict {
            profile: parse_name(&report.execution_profile),
            transaction_outcome: parse_name(&report.transaction_outcome),
            qualification_case: report.governed_qualification_case_kind.clone(),
        };
        let mut writes = WriteTally::default();
        for result in report.iter_step_results().filter(|result| is_reported_write(result)) {
            writes.add_write(&result.step_id, &assess_result(result));
        }
        Self { stop: find_stop(report, &verdict), verdict, writes }
    }
}

fn find_stop(report: &RawReport, verdict: &RunVerdict) -> Option<ReportedStop> {
    let has_result = |step_id: &str| report.results.iter().any(|result| *result.step_id == *step_id);
    let is_gate_refusal = report.approval.as_ref().is_some_and(|gate| gate.decision == "stop_before_saving");
    Some(match report.stopping_approval.clone() {
        _ if report.success => return None,
        Some((step_id, approval)) => ReportedStop::Approval { step_id, approval },
        _ if report.is_unfinished => ReportedStop::Unfinished,
        _ if report.idempotent_replay || has_result("<idempotency>") => {
            ReportedStop::IdempotencyKeyUsed { key: report.idempotency_key.as_deref().map(Name::from) }
        }
        _ if has_result("<managed-result-loss>") => ReportedStop::ResultLost,
        _ if verdict.transaction_outcome == Some(TransactionOutcome::SavedAwaitingCheck) => ReportedStop::AwaitingCheck,
        _ if report.execution_outcome == "COMPLETED_UNVERIFIED" => ReportedStop::CompletedUnverified,
        _ if report.canceled => ReportedStop::Canceled,
        _ if has_result("<authorization>") => ReportedStop::AuthorizationRefused,
        _ if has_result("<profile>") => ReportedStop::ProfileRefused,
        _ if is_gate_refusal => ReportedStop::ApprovalGateRefused,
        _ => return None,
    })
}

/// True if the report alone shows that the step of `result` is a write, or may have been one.
pub fn is_reported_write(result: &RawStepResult) -> bool {
    let has_effects =
        !result.effect_results.is_empty() || !result.effect_evidence.is_empty() || result.effect_verified.is_some();
    let is_write = has_effects || result.risk == "irreversible" || result.approval.is_some();
    !result.skipped
        && (is_write || result.effect_approved_unverified || !result.ok && result.delivery_uncertainty.is_some())
}

fn find_tier(evidence: &RawEffectEvidence) -> Option<VerificationTier> {
    let default_tier = (evidence.substrate == "onscreen").then_some(VerificationTier::SameScreen);
    evidence.verification_tier.and_then(VerificationTier::from_number).or(default_tier)
}

/// Parses the verdict in one `line` of a result's `effect_results`.
pub fn parse_effect_verdict(line: &str) -> Option<Truth> {
    let verdicts = [
        (": CONFIRMED", Truth::True),
        ("RECONCILED", Truth::True),
        (": REFUTED", Truth::False),
        (": INDETERMINATE", Truth::Unknown),
    ];
    verdicts.into_iter().find(|(keyword, _)| line.contains(keyword)).map(|(_, truth)| truth)
}

/// Returns the verdict on all effects of `result`. A report without structured evidence has only their lines of text.
fn find_verdict(result: &RawStepResult) -> Option<Truth> {
    let parse_verdict = |evidence: &RawEffectEvidence| match &*evidence.final_verdict {
        "confirmed" => Truth::True,
        "refuted" => Truth::False,
        _ => Truth::Unknown,
    };
    let mut verdicts: Vec<_> = result.effect_evidence.iter().map(parse_verdict).collect();
    if verdicts.is_empty() {
        verdicts.extend(result.effect_results.iter().filter_map(|line| parse_effect_verdict(line)));
    }
    let is_complete =
        !verdicts.is_empty() && result.effect_verified != Some(false) || result.effect_verified == Some(true);
    verdicts.into_iter().find(|truth| *truth != Truth::True).or(is_complete.then_some(Truth::True))
}

/// Assesses the write of `result`.
pub fn assess_result(result: &RawStepResult) -> WriteAssessment {
    let is_delivery_uncertain =
        result.delivery_uncertainty.as_ref().is_some_and(|details| details["cause_type"] != UNVERIFIED_AFTER_DELIVERY);
    let is_deferred = |evidence: &RawEffectEvidence| evidence.deferred_check.is_some();
    let mut assessment = match find_verdict(result) {
        _ if result.is_omitted() => WriteAssessment::from_status(WriteStatus::Omitted),
        None if result.is_unreported && result.delivery_attempted.is_none() => {
            WriteAssessment::from_status(WriteStatus::Uncertain)
        }
        None if !result.has_acted() && !is_delivery_uncertain => WriteAssessment::from_status(WriteStatus::NotSent),
        verdict => {
            let tier = result.effect_evidence.iter().filter_map(find_tier).max();
            WriteAssessment::from_verdict(verdict, tier, is_delivery_uncertain)
        }
    };
    if assessment.status == WriteStatus::Indeterminate && result.effect_evidence.iter().any(is_deferred) {
        assessment.status = WriteStatus::AwaitingCheck;
    }
    WriteAssessment { approval: result.approval.clone(), ..assessment }
}
