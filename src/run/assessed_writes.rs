//! What is known of each write of a fork that reached a real app, through OpenAdapt or through flowstep.

use std::sync::Arc;

use super::{ApprovalVerdict, BackendOptions, MomentEntry, MomentFlags, Run, Setup, combine_effect_verdicts};
use crate::base::{Name, Result, RowPath};
use crate::engine::{
    Fact, Moment, Pause, ReportedFact, StepStatus, VerifierFact, VerifierKind, WriteApproval, WriteAssessment,
    WriteStatus, WriteTally,
};
use crate::ledger::{Write, WriteDisposition};
use crate::program::VerificationTier;

#[derive(Debug, Clone, PartialEq)]
pub struct AssessedWrite {
    pub moment_id: u32,
    pub step_id: Name,
    pub row_path: RowPath,
    pub has_used_api: bool,
    pub assessment: WriteAssessment,
    /// True if only a request shows that it may be a write, as with a sign-in or a search.
    is_only_possible: bool,
}

/// A skipped write has no reading of its own, so it gets the weakest tier that the run's verifier can have.
fn find_live_tier(moment: &Moment, setup: &Setup) -> VerificationTier {
    let read_tiers = moment.iter_verifier_facts().filter_map(|fact| match fact {
        VerifierFact::ScreenRead { reloads_record: true, .. } => Some(VerificationTier::ReopenedRecord),
        VerifierFact::ScreenRead { .. } => Some(VerificationTier::SameScreen),
        _ => None,
    });
    read_tiers.max().unwrap_or(match setup.inputs.policy.verifier {
        VerifierKind::Screen => VerificationTier::SameScreen,
        VerifierKind::Session => VerificationTier::SeparateSession,
        VerifierKind::Absent => VerificationTier::ReopenedRecord,
        VerifierKind::Store | VerifierKind::Backend => VerificationTier::SystemOfRecord,
    })
}

impl Run {
    /// Lists the writes up to and including the moment `last_moment_id`. A write that was not sent is listed only at
    /// that moment, and possible writes only if there is no other.
    pub fn list_assessed_writes(&self, last_moment_id: u32) -> Result<Vec<AssessedWrite>> {
        let mask = [MomentFlags::WRITE, MomentFlags::HAZARD].into_iter().collect();
        let previous_ids: Vec<_> = match self.get_openadapt_directory() {
            // A step that left only frames may have written, and has no flag.
            Some(_) => (1..last_moment_id).collect(),
            None if self.get_writes().is_empty() => Vec::new(),
            None => self.iter_flagged_moments(mask, ..last_moment_id).collect(),
        };
        let mut writes = Vec::new();
        for moment_id in previous_ids.into_iter().chain([last_moment_id]) {
            let is_listed =
                |write: &AssessedWrite| write.assessment.status != WriteStatus::NotSent || moment_id == last_moment_id;
            writes.extend(self.assess_moment(moment_id)?.filter(is_listed));
        }
        if writes.iter().any(|write| !write.is_only_possible) {
            writes.retain(|write| !write.is_only_possible);
        }
        Ok(writes)
    }

    /// Returns the tally of the writes up to and including the moment `moment_id`, at which the program has ended.
    pub fn load_write_tally(&self, moment_id: u32) -> Result<Arc<WriteTally>> {
        let cache_key = (self.get_fork_id(), moment_id);
        if let Some((_, tally)) = self.get_tally_cache().borrow().as_ref().filter(|(key, _)| *key == cache_key) {
            return Ok(tally.clone());
        }
        let mut tally = WriteTally::default();
        for write in self.list_assessed_writes(moment_id)? {
            tally.add_write(&write.step_id, &write.assessment);
        }
        Ok(self.get_tally_cache().borrow_mut().insert((cache_key, Arc::new(tally))).1.clone())
    }

    /// Returns `None` unless the moment `moment_id` is a write to a real app.
    pub fn assess_moment(&self, moment_id: u32) -> Result<Option<AssessedWrite>> {
        let entry = self.load_entry(moment_id)?;
        let moment = &entry.moment;
        let setup = self.load_setup(entry.setup_id)?;
        let writes: Vec<_> =
            moment.iter_write_numbers().filter_map(|write_number| self.get_write(write_number)).collect();
        let reported = moment.iter_reported_facts().find_map(|fact| match fact {
            ReportedFact::Write(assessment) => Some(assessment.clone()),
            _ => None,
        });
        let assessment = reported.or_else(|| {
            let assessment = self.assess_entry(&entry, &setup, &writes)?;
            Some(WriteAssessment { approval: self.find_local_approval(moment_id, &entry), ..assessment })
        });
        Ok(assessment.zip(moment.step.clone()).map(|(assessment, step_id)| AssessedWrite {
            moment_id,
            step_id,
            row_path: moment.stack.get_row_path(),
            has_used_api: moment.has_used_api(),
            assessment,
            is_only_possible: !writes.is_empty() && writes.iter().all(|write| write.is_only_possible()),
        }))
    }

    /// Assesses a moment that flowstep ran. `writes` are those that it sent or skipped.
    fn assess_entry(&self, entry: &MomentEntry, setup: &Setup, writes: &[&Write]) -> Option<WriteAssessment> {
        let moment = &entry.moment;
        let tier = match setup.options.backend {
            BackendOptions::Live(_) => Some(find_live_tier(moment, setup)),
            // A replayed moment recalls a verdict without its tier.
            BackendOptions::Recorded => self.get_origin().weakest_tier,
            BackendOptions::Dry | BackendOptions::Sim(_) => return None,
        };
        if moment.status == Some(StepStatus::Omitted) {
            return Some(WriteAssessment::from_status(WriteStatus::Omitted));
        }
        if moment.get_pause() == Some(Pause::Unapproved) {
            return Some(WriteAssessment::from_status(WriteStatus::NotSent));
        }
        let step = setup.program.find_step(&moment.state).filter(|_| entry.has_written)?;
        let is_deduplicated = moment.facts.iter().any(|fact| matches!(fact, Fact::Deduplicated { .. }));
        if let Some(write) = writes.last().filter(|_| is_deduplicated) {
            return Some(match write.disposition {
                WriteDisposition::MarkedDone => WriteAssessment::from_status(WriteStatus::MarkedDone),
                _ => WriteAssessment::from_verdict(write.get_verdict(), tier, write.result.is_none()),
            });
        }
        let verdict = combine_effect_verdicts(moment, step.get_effects(moment.has_used_api()).len());
        let has_input_failed = moment.facts.iter().any(|fact| matches!(fact, Fact::Sent { failed: true, .. }));
        let is_result_missing = writes.iter().any(|write| write.result.is_none()) && verdict.is_none();
        Some(WriteAssessment::from_verdict(verdict, tier, has_input_failed || is_result_missing))
    }

    fn find_local_approval(&self, moment_id: u32, entry: &MomentEntry) -> Option<WriteApproval> {
        let is_waiting = entry.moment.get_pause() == Some(Pause::Unapproved);
        let approval = self.get_approvals().iter().rfind(|approval| {
            let is_on_fork = approval.fork == self.get_fork_id() || !is_waiting && moment_id < self.get_fork().first;
            approval.moment == moment_id && approval.state == entry.moment.state && is_on_fork
        });
        let approver = approval.map(|approval| Name::from(&*approval.by));
        match approval.map(|approval| approval.verdict) {
            Some(ApprovalVerdict::Approved) => Some(WriteApproval::Approved { approver }),
            Some(ApprovalVerdict::Declined) => Some(WriteApproval::Declined { approver, reason: None }),
            _ => is_waiting.then(|| WriteApproval::Waiting { approver_kinds: Vec::new(), expires_at: None }),
        }
    }
}
