//! Describes what is known of a run's writes, and OpenAdapt's verdict on them.

use serde::Serialize;
use serde_json::{Value, json};

use super::MomentContext;
use super::write_findings::WriteLanding;
use crate::base::text::{format_count, format_list};
use crate::base::{Line, Name, Result, RowPath, TextRole};
use crate::engine::{Truth, WriteApproval, WriteAssessment, WriteStatus, WriteTally};
use crate::openadapt::{RunVerdict, TransactionOutcome};
use crate::program::ExecutionProfile;
use crate::program::VerificationTier;
use crate::run::{AssessedWrite, Run};

const MAX_LISTED_WRITES: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct WriteReport {
    /// Only for the last moment of an OpenAdapt run.
    #[serde(flatten)]
    verdict: Option<RunVerdict>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "serialize_writes")]
    writes: Vec<AssessedWrite>,
}

#[derive(Serialize)]
struct WriteJson<'w> {
    moment: u32,
    step: &'w Name,
    #[serde(flatten, serialize_with = "RowPath::serialize_with_index")]
    row_path: RowPath,
    status: WriteStatus,
    tier: Option<u8>,
    delivery_uncertain: bool,
    approval: Option<Value>,
}

fn serialize_writes<S: serde::Serializer>(writes: &[AssessedWrite], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(writes.iter().map(|write| WriteJson {
        moment: write.moment_id,
        step: &write.step_id,
        row_path: write.row_path.clone(),
        status: write.assessment.status,
        tier: write.assessment.tier.map(VerificationTier::get_number),
        delivery_uncertain: write.assessment.is_delivery_uncertain,
        approval: write.assessment.approval.as_ref().map(|approval| match approval {
            WriteApproval::Waiting { approver_kinds, expires_at } => {
                json!({"state": "waiting", "for": approver_kinds, "expires_at": expires_at.and_then(format_time)})
            }
            WriteApproval::Approved { approver } => json!({"state": "approved", "by": approver}),
            WriteApproval::Declined { approver, reason } => {
                json!({"state": "declined", "by": approver, "reason": reason})
            }
        }),
    }))
}

fn format_time(seconds: i64) -> Option<String> {
    jiff::Timestamp::from_second(seconds).ok().map(|time| time.to_string())
}

/// Returns the verdict of the query that follows a step which failed before its effects were checked.
fn to_verdict(landing: WriteLanding) -> Option<Truth> {
    match landing {
        WriteLanding::Confirmed(_) => Some(Truth::True),
        WriteLanding::Mismatched(_) | WriteLanding::Absent => Some(Truth::False),
        WriteLanding::Unreadable => Some(Truth::Unknown),
        WriteLanding::TrueBefore | WriteLanding::Changed(_) => None,
    }
}

pub(super) fn has_expired(expiry_seconds: i64) -> bool {
    expiry_seconds < jiff::Timestamp::now().as_second()
}

impl WriteReport {
    /// Covers the write of the moment of `context` and, if the fork stops or ends there, all previous writes.
    pub fn from_run(run: &Run, context: &MomentContext) -> Result<Self> {
        let moment_id = context.moment_id;
        let mut writes = if context.get_moment().stop.is_some() || moment_id == run.get_head_id() {
            run.list_assessed_writes(moment_id)?
        } else {
            Vec::from_iter(run.assess_moment(moment_id)?)
        };
        if let Some(write) = writes.last_mut().filter(|write| write.moment_id == moment_id)
            && let Some(verdict) = context.find_write_landing().and_then(to_verdict)
        {
            let is_page = context.setup.inputs.policy.verifier == crate::engine::VerifierKind::Session;
            let tier = Some(if is_page { VerificationTier::SeparateSession } else { VerificationTier::SystemOfRecord });
            let queried = WriteAssessment::from_verdict(Some(verdict), tier, write.assessment.is_delivery_uncertain);
            write.assessment = WriteAssessment { approval: write.assessment.approval.take(), ..queried };
        }
        let is_reported_end = run.get_fork().imported && moment_id == run.get_head_id();
        Ok(Self {
            verdict: Some(run.get_origin().verdict.clone())
                .filter(|verdict| is_reported_end && *verdict != RunVerdict::default()),
            writes,
        })
    }

    pub fn get_summary_prefix(&self) -> &'static str {
        let is_fault_injected = self.verdict.as_ref().and_then(RunVerdict::find_injected_fault).is_some();
        if is_fault_injected { "Qualification trial, with a deliberate fault: " } else { "" }
    }

    /// Yields each write's moment id and description.
    pub fn iter_write_lines(&self) -> impl Iterator<Item = (u32, Line)> {
        self.writes.iter().map(|write| (write.moment_id, format_write(write)))
    }

    /// Lists the most doubtful writes, in the order of the run, and counts all.
    pub fn format_lines(&self) -> Vec<Line> {
        let mut listed: Vec<_> = self.writes.iter().collect();
        listed.sort_by_key(|write| {
            let status = write.assessment.status;
            std::cmp::Reverse((status == WriteStatus::NotSent, status, write.moment_id))
        });
        listed.truncate(MAX_LISTED_WRITES);
        listed.sort_by_key(|write| write.moment_id);
        let totals = (listed.len() < self.writes.len()).then(|| {
            let mut tally = WriteTally::default();
            self.writes.iter().for_each(|write| tally.add_write(&write.step_id, &write.assessment));
            let counts = tally.by_status.iter().map(|(status, (write_count, _))| {
                format!("{write_count} {}", describe_status(*status, tally.weakest_tier))
            });
            Line::new(
                TextRole::Muted,
                format!("{} in all: {}.", format_count(tally.count_writes(), "write"), format_list(counts)),
            )
        });
        let verdict = self.verdict.as_ref().and_then(format_verdict);
        listed.into_iter().map(format_write).chain(totals).chain(verdict).collect()
    }
}

fn describe_tier(tier: VerificationTier) -> String {
    let source = match tier {
        VerificationTier::SystemOfRecord => "the system of record",
        VerificationTier::SeparateSession => "a second, separate session",
        VerificationTier::ReopenedRecord => "the screen of the reopened record",
        VerificationTier::SameScreen => "the same screen",
    };
    format!("{source} (tier {})", tier.get_number())
}

/// Returns a predicative phrase for a write with `status`. `tier` is named only where it is the reason for doubt.
fn describe_status(status: WriteStatus, tier: Option<VerificationTier>) -> String {
    match status {
        WriteStatus::NotSent => "not sent",
        WriteStatus::Confirmed => "confirmed",
        WriteStatus::MarkedDone => "marked done by the user",
        WriteStatus::ScreenOnly => {
            return format!("seen only on {}", tier.map_or("the screen".to_owned(), describe_tier));
        }
        WriteStatus::Unchecked => "sent with no effect checked",
        WriteStatus::AwaitingCheck => "sent, with its check left to a later report",
        WriteStatus::Omitted => "left out as a repeat of an earlier one",
        WriteStatus::Uncertain => "possibly sent, with an unknown result",
        WriteStatus::Indeterminate => "sent, while the records could not be read",
        WriteStatus::Refuted => "sent, and refuted",
    }
    .to_owned()
}

/// Describes `approval` as a phrase, such as `declined by pat (wrong_values)`.
pub(super) fn describe_approval(approval: &WriteApproval) -> String {
    let format_approver = |approver: &Option<Name>| approver.as_deref().unwrap_or("a person").to_owned();
    match approval {
        WriteApproval::Waiting { approver_kinds, expires_at } => {
            let format_kind = |kind: &Name| format!("{} {kind}", if kind.starts_with('a') { "an" } else { "a" });
            let approvers = approver_kinds.iter().map(format_kind).reduce(|left, right| format!("{left} or {right}"));
            let expiry = expires_at.and_then(|seconds| {
                let verb = if has_expired(seconds) { "expired" } else { "expires" };
                Some(format!(" (the request {verb} at {})", format_time(seconds)?))
            });
            format!(
                "waiting for approval by {}{}",
                approvers.as_deref().unwrap_or("a person"),
                expiry.unwrap_or_default()
            )
        }
        WriteApproval::Approved { approver } => format!("approved by {}", format_approver(approver)),
        WriteApproval::Declined { approver, reason } => {
            let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            format!("declined by {}{reason}", format_approver(approver))
        }
    }
}

fn format_write(write: &AssessedWrite) -> Line {
    let WriteAssessment { status, tier, is_delivery_uncertain, ref approval } = write.assessment;
    let (role, symbol) = match status {
        WriteStatus::NotSent => (TextRole::Muted, "· "),
        WriteStatus::Confirmed => (TextRole::Good, "✓ "),
        WriteStatus::Refuted => (TextRole::Bad, "✗ "),
        _ => (TextRole::Unknown, "? "),
    };
    let source = tier.filter(|_| matches!(status, WriteStatus::Confirmed | WriteStatus::Refuted));
    let source = source.map(|tier| format!(" by {}", describe_tier(tier))).unwrap_or_default();
    let clauses = [
        Some(describe_status(status, tier) + &source),
        (write.has_used_api && status != WriteStatus::NotSent).then(|| "through its API binding".to_owned()),
        (is_delivery_uncertain && status != WriteStatus::Uncertain).then(|| "its delivery was uncertain".to_owned()),
        approval.as_ref().map(describe_approval),
    ];
    let clauses: Vec<_> = clauses.into_iter().flatten().collect();
    let location = format!("{} at #{}{}", write.step_id, write.moment_id, write.row_path.format_label(" (", ")"));
    Line::new(TextRole::Text, format!("{location}: {}", clauses.join("; "))).with_prefix(role, symbol)
}

fn format_verdict(verdict: &RunVerdict) -> Option<Line> {
    let profile = verdict.profile.map(|profile| match profile {
        ExecutionProfile::Demo => "demo",
        ExecutionProfile::Standard => "standard",
        ExecutionProfile::Regulated => "regulated",
    });
    let Some(outcome) = verdict.transaction_outcome else {
        return profile.map(|profile| Line::new(TextRole::Muted, format!("It ran under the {profile} profile.")));
    };
    let meaning = match outcome {
        TransactionOutcome::Verified => "every effect was confirmed independently",
        TransactionOutcome::SavedAwaitingCheck => "only a later report can confirm the write; do not send it again",
        TransactionOutcome::ReconciliationRequired => "a write may exist; check the records before any retry",
        TransactionOutcome::RolledBack => "a surplus write was removed",
        TransactionOutcome::CompletedUnverified if verdict.is_production() => {
            "it ended without the evidence that is required"
        }
        TransactionOutcome::CompletedUnverified => "this profile certifies no run, whatever its checks gave",
        TransactionOutcome::RejectedPolicy => "a rule refused the run before any write",
        TransactionOutcome::Canceled | TransactionOutcome::HaltedBeforeEffect | TransactionOutcome::FailedPlatform => {
            "each write was either withheld or matched no record"
        }
    };
    let profile = profile.map(|profile| format!(", under the {profile} profile")).unwrap_or_default();
    let name = json!(outcome);
    Some(Line::new(TextRole::Text, format!("OpenAdapt's outcome{profile}, is {}: {meaning}.", name.as_str()?)))
}

/// Returns a clause on the writes in `tally` that are in doubt, or `None` if there is none.
pub(super) fn describe_doubts(tally: &WriteTally) -> Option<String> {
    let total_count = tally.count_writes();
    let doubtful = tally.by_status.iter().rev().filter(|(status, _)| status.get_doubt_code().is_some());
    let clauses = doubtful.map(|(status, (write_count, step_id))| {
        let subject = match write_count {
            1 => format!("the write of {step_id} was"),
            _ if *write_count == total_count => format!("all {write_count} writes were"),
            _ => format!("{write_count} of {total_count} writes were"),
        };
        format!("{subject} {}", describe_status(*status, tally.weakest_tier))
    });
    clauses.reduce(|left, right| format!("{left}, and {right}"))
}

/// Returns what follows `The run succeeded` in a summary, for a run with the writes in `tally`.
pub(super) fn qualify_success(tally: &WriteTally) -> String {
    match (describe_doubts(tally), tally.uncertain_delivery_count) {
        (Some(doubts), 0) => format!(", but it is unverified: {doubts}"),
        (Some(doubts), uncertain_count) => {
            format!(
                ", but it is unverified: {doubts}; the delivery of {} was uncertain",
                format_count(uncertain_count, "write")
            )
        }
        (None, 0) if tally.count_writes() == 0 => {
            "; it has no known write, so only its screens were checked".to_owned()
        }
        (None, 0) => String::new(),
        (None, uncertain_count) => {
            format!(
                "; the delivery of {} was uncertain until the records confirmed it",
                format_count(uncertain_count, "write")
            )
        }
    }
}
