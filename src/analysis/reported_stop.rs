//! Explains the ends of a run that no failed check accounts for: a success, or a stop such as OpenAdapt's wait for an
//! approval.

use super::MomentContext;
use super::write_report::{describe_approval, describe_doubts, has_expired, qualify_success};
use crate::base::text::{format_count, quote_text};
use crate::engine::{ReportedFact, ReportedStop, WriteApproval};

impl MomentContext {
    pub(super) fn describe_success(&self) -> String {
        let qualification = self.write_tally.as_deref().map(qualify_success).unwrap_or_default();
        let fallback = self.locator_misses.map(|misses| format!("; {}", misses.format_clause())).unwrap_or_default();
        format!("The run succeeded, after {}{qualification}{fallback}", format_count(self.moment_id, "moment"))
    }

    /// Returns the code of the reported stop, or else of what is most doubtful in a success.
    pub(super) fn find_write_code(&self) -> Option<&'static str> {
        let stop_code = self.get_moment().find_reported_stop().map(ReportedStop::get_code);
        stop_code.or_else(|| self.write_tally.as_ref()?.find_doubt_code()).or_else(|| self.locator_misses?.find_code())
    }

    pub(super) fn describe_reported_stop(&self) -> Option<String> {
        let name = self.get_state_name();
        let moment = self.get_moment();
        Some(match moment.find_reported_stop()? {
            ReportedStop::Approval { step_id, approval } => {
                let state = describe_approval(approval);
                match approval {
                    WriteApproval::Waiting { .. } => format!("{step_id} has sent nothing, and is {state}"),
                    WriteApproval::Approved { .. } => {
                        format!("{step_id} has sent nothing: it was {state}, and the run has not continued since")
                    }
                    WriteApproval::Declined { .. } => {
                        format!("{step_id} was {state}, so it sent nothing, and the run is over")
                    }
                }
            }
            ReportedStop::Unfinished => {
                let progress = match moment.state {
                    _ if moment.has_reported_fact(&ReportedFact::ResultMissing) => {
                        format!("its last frames are of {name}, whose input may have been sent")
                    }
                    Some(_) => format!("its last checkpoint is after {name}"),
                    None => "it has no checkpoint".to_owned(),
                };
                format!("The run has no report yet, so it is still running or was killed; {progress}")
            }
            ReportedStop::IdempotencyKeyUsed { key } => format!(
                "The run was refused before its first step, as an earlier run has already used {}",
                key.as_ref()
                    .map_or("its idempotency key".to_owned(), |key| format!("the idempotency key {}", quote_text(key)))
            ),
            ReportedStop::CompletedUnverified => format!(
                "The program reached its end, but its profile counts only a verified run as a success{}",
                self.write_tally
                    .as_deref()
                    .and_then(describe_doubts)
                    .map(|doubts| format!(": {doubts}"))
                    .unwrap_or_default()
            ),
            ReportedStop::AwaitingCheck => format!("{name} was sent, and only a later report can confirm it"),
            ReportedStop::ResultLost => {
                "The runner lost the run's result, so any of its writes may have been sent".to_owned()
            }
            ReportedStop::Canceled => format!("The run was canceled at {name}"),
            ReportedStop::AuthorizationRefused | ReportedStop::ProfileRefused | ReportedStop::ApprovalGateRefused => {
                return None;
            }
        })
    }

    /// Returns `None` if the advice for the moment's failure applies.
    pub(super) fn find_reported_advice(&self) -> Option<&'static str> {
        Some(match self.get_moment().find_reported_stop()? {
            ReportedStop::Approval { approval: WriteApproval::Waiting { expires_at: Some(seconds), .. }, .. }
                if has_expired(*seconds) =>
            {
                "An expired request cannot be approved. Start the item again."
            }
            ReportedStop::Approval { approval: WriteApproval::Waiting { .. }, .. } => {
                "Check the values, and answer with `openadapt-flow item-approval approve` or `decline`."
            }
            ReportedStop::Approval { approval: WriteApproval::Approved { .. }, .. } => {
                "`openadapt-flow resume` sends it once, if the request has not expired and the form is unchanged."
            }
            ReportedStop::Approval { approval: WriteApproval::Declined { .. }, .. } => {
                "Correct what was declined, and start a new run."
            }
            ReportedStop::Unfinished => "Check that its process has ended before you resume it or start it again.",
            ReportedStop::IdempotencyKeyUsed { .. } => {
                "That run owns the write, whatever became of it. Check the system of record before you use a new key."
            }
            ReportedStop::CompletedUnverified | ReportedStop::ResultLost => {
                "Check the system of record before the run is repeated."
            }
            ReportedStop::AwaitingCheck => "Do not send it again; wait for that report.",
            ReportedStop::Canceled
            | ReportedStop::AuthorizationRefused
            | ReportedStop::ProfileRefused
            | ReportedStop::ApprovalGateRefused => return None,
        })
    }
}
