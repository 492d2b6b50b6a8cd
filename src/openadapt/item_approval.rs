//! Reads the requests and answers in a run's `item-approval` directory. An answer that arrives late does not change
//! the report, so these files take precedence over it. Signatures are not verified.

use std::collections::HashMap;

use serde::Deserialize;

use super::report::{ApprovalRequirement, RawReport, RawStepResult, read_json};
use crate::base::{FileSource, Name};
use crate::engine::WriteApproval;

const DIRECTORY: &str = "item-approval";

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawApprovalRequest {
    step_id: Name,
    step_class: String,
    bundle_content_digest: Option<String>,
    created_at: String,
    expires_at: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawApprovalAnswer {
    decision: String,
    decline_reason: Option<Name>,
    decided_by: String,
    approver_id: Option<Name>,
    approver: RawApproverIdentity,
    attestation: RawAttestation,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawApproverIdentity {
    kind: Option<Name>,
    id: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawAttestation {
    signer: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawApproverPolicy {
    /// The kinds of approver for each class of step.
    allowed: HashMap<String, Vec<Name>>,
}

struct ItemRequest {
    request: RawApprovalRequest,
    approval: WriteApproval,
    /// True once OpenAdapt has used the approval, which it records just before the write's input.
    is_consumed: bool,
}

/// The requests of one run, oldest first.
pub(super) struct ItemApprovals {
    requests: Vec<ItemRequest>,
    has_directory: bool,
}

impl RawApprovalAnswer {
    /// A decline counts even if its signature would not.
    fn into_approval(self) -> Option<WriteApproval> {
        let name = self.approver.id.or(self.approver_id).or(self.attestation.signer);
        let kind = self.approver.kind.filter(|kind| **kind != *"person");
        let approver = match (kind.or((self.decided_by == "automation").then(|| "automation".into())), name) {
            (Some(kind), Some(name)) => Some(format!("{name} ({kind})").into()),
            (kind, name) => name.or(kind),
        };
        match &*self.decision {
            "approve" => Some(WriteApproval::Approved { approver }),
            "decline" => Some(WriteApproval::Declined { approver, reason: self.decline_reason }),
            _ => None,
        }
    }
}

fn may_have_been_sent(result: &RawStepResult) -> bool {
    result.delivery_attempted != Some(false) && !result.skipped
}

impl ItemApprovals {
    pub fn read_directory(run_files: &FileSource) -> Self {
        let names = run_files.list_files(DIRECTORY);
        let policy: RawApproverPolicy =
            read_json(run_files, &format!("{DIRECTORY}/approver-policy.json")).unwrap_or_default();
        let parse_id = |name: &'_ String| {
            let (kind, id) = name.strip_prefix(DIRECTORY)?.strip_suffix(".json")?.split_once('-')?;
            matches!(kind, "/request" | "/answer").then(|| id.to_owned())
        };
        let read_request = |id: String| {
            let request: RawApprovalRequest =
                read_json(run_files, &format!("{DIRECTORY}/request-{id}.json")).unwrap_or_default();
            let answer = read_json::<RawApprovalAnswer>(run_files, &format!("{DIRECTORY}/answer-{id}.json")).ok();
            let approval =
                answer.and_then(RawApprovalAnswer::into_approval).unwrap_or_else(|| WriteApproval::Waiting {
                    approver_kinds: policy.allowed.get(&request.step_class).cloned().unwrap_or_default(),
                    expires_at: request.expires_at.parse().ok().map(jiff::Timestamp::as_second),
                });
            ItemRequest { request, approval, is_consumed: names.contains(&format!("{DIRECTORY}/consumed-{id}")) }
        };
        let ids: std::collections::BTreeSet<_> = names.iter().filter_map(parse_id).collect();
        let mut requests: Vec<_> = ids.into_iter().map(read_request).collect();
        requests.sort_by(|a, b| a.request.created_at.cmp(&b.request.created_at));
        Self { requests, has_directory: run_files.get_path().join(DIRECTORY).exists() }
    }

    pub fn find_bundle_digest(&self) -> Option<String> {
        self.requests.iter().find_map(|item| item.request.bundle_content_digest.clone())
    }

    /// True if an approval was used for a write that `report` has as waiting, so that a later attempt has run.
    pub fn is_newer_than(&self, report: &RawReport) -> bool {
        let Some(step_id) = report.approval.as_ref().and_then(|approval| approval.gated_step_id.as_ref()) else {
            return false;
        };
        let sent_count =
            report.results.iter().filter(|result| result.step_id == *step_id && may_have_been_sent(result)).count();
        self.requests.iter().filter(|item| item.is_consumed && item.request.step_id == *step_id).count() > sent_count
    }

    /// Sets the approval of each result, the approval at which the run stopped, and the requirement for resuming it.
    /// `is_rejected` is true if the run's pause was ended for good.
    pub fn apply_to_report(&self, report: &mut RawReport, is_rejected: bool) {
        report.stopping_approval = self.find_stopping_approval(report, is_rejected);
        if let Some((step_id, approval)) = &report.stopping_approval
            && let Some(result) = report.results.iter_mut().rfind(|result| !result.step_id.starts_with('<'))
            && result.step_id == *step_id
            && (result.is_unreported && result.after_png.is_none() || result.delivery_attempted == Some(false))
        {
            result.delivery_attempted = Some(false);
            result.approval = Some(approval.clone());
        }
        let mut consumed = HashMap::<_, Vec<_>>::new();
        for item in self.requests.iter().filter(|item| item.is_consumed) {
            consumed.entry(&item.request.step_id).or_default().push(&item.approval);
        }
        for (step_id, approvals) in consumed {
            let results =
                report.results.iter_mut().filter(|result| result.step_id == *step_id && may_have_been_sent(result));
            let results: Vec<_> = results.collect();
            // A request names no row. If some writes of a step needed no person, the approved ones are unknown.
            if results.len() <= approvals.len() {
                results
                    .into_iter()
                    .zip(approvals)
                    .for_each(|(result, approval)| result.approval = Some(approval.clone()));
            }
        }
        report.approval_requirement = self.find_requirement(report, is_rejected);
    }

    /// Returns the step and the state of the approval that no write has used, if the run stopped there.
    fn find_stopping_approval(&self, report: &RawReport, is_rejected: bool) -> Option<(Name, WriteApproval)> {
        let gate = report.approval.as_ref();
        let unused = self.requests.last().filter(|item| !item.is_consumed);
        let reported_approval = match gate.map(|gate| (&*gate.decision, gate)) {
            _ if report.success => return None,
            Some(("approval_required", _)) => {
                Some(WriteApproval::Waiting { approver_kinds: Vec::new(), expires_at: None })
            }
            Some(("declined", gate)) => {
                Some(WriteApproval::Declined { approver: None, reason: gate.decision_reason.clone() })
            }
            _ if report.is_partial => None,
            _ => return None,
        };
        let step_id =
            gate.and_then(|gate| gate.gated_step_id.clone()).or(unused.map(|item| item.request.step_id.clone()))?;
        let approval = match unused.map(|item| item.approval.clone()).or(reported_approval)? {
            WriteApproval::Waiting { .. } | WriteApproval::Approved { .. } if is_rejected => {
                WriteApproval::Declined { approver: None, reason: None }
            }
            approval => approval,
        };
        Some((step_id, approval))
    }

    fn find_requirement(&self, report: &RawReport, is_rejected: bool) -> ApprovalRequirement {
        let mut approvals = self
            .requests
            .iter()
            .map(|item| &item.approval)
            .chain(report.stopping_approval.iter().map(|(_, approval)| approval));
        let is_gated = match &report.approval {
            Some(approval) => approval.mode != "not_gated",
            None => report.is_partial && self.has_directory,
        };
        match approvals.find(|approval| matches!(approval, WriteApproval::Declined { .. })) {
            Some(WriteApproval::Declined { reason, .. }) => ApprovalRequirement::Declined { reason: reason.clone() },
            _ if is_rejected => ApprovalRequirement::Declined { reason: None },
            _ if is_gated || !self.requests.is_empty() => ApprovalRequirement::EachWrite,
            _ => ApprovalRequirement::None,
        }
    }
}
