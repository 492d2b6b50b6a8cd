//! What one moment shows of its write, on any backend.

use crate::base::Result;
use crate::engine::{Fact, Pause, StepStatus, WriteAssessment, WriteStatus};
use crate::run::{MomentEntry, Run, combine_effect_verdicts};

/// Returns `None` unless `entry`, the moment `moment_id` of `run`, has sent a write, may have, or has skipped one. A
/// write of a step that failed is `Uncertain` unless the records decided it.
pub(super) fn find_write_status(run: &Run, moment_id: u32, entry: &MomentEntry) -> Result<Option<WriteStatus>> {
    let moment = &entry.moment;
    let assessed_status = run.assess_moment(moment_id)?.map(|write| write.assessment.status);
    let is_skipped = |fact: &Fact| matches!(fact, Fact::Deduplicated { .. } | Fact::RowDeduplicated);
    let status = match assessed_status.filter(|status| *status != WriteStatus::NotSent) {
        Some(status) => status,
        None if moment.status == Some(StepStatus::Omitted) => WriteStatus::Omitted,
        None if matches!(moment.get_pause(), Some(Pause::PriorWrite(_))) => WriteStatus::Uncertain,
        None if entry.has_written => {
            let setup = run.load_setup(entry.setup_id)?;
            let effect_count = setup.program.find_step(&moment.state).map_or(0, |step| step.effects.len());
            WriteAssessment::from_verdict(combine_effect_verdicts(moment, effect_count), None, false).status
        }
        None if moment.facts.iter().any(is_skipped) => WriteStatus::Unchecked,
        None => return Ok(None),
    };
    let has_failed = moment.status.is_none_or(|status| matches!(status, StepStatus::Failed | StepStatus::Handled))
        && !moment.facts.iter().any(is_skipped);
    let is_unverified = matches!(status, WriteStatus::Unchecked | WriteStatus::ScreenOnly);
    Ok(Some(if has_failed && is_unverified { WriteStatus::Uncertain } else { status }))
}

/// True if a write with `status` may or may not be in the system of record as the program declares it.
pub(super) fn is_outcome_unknown(status: WriteStatus) -> bool {
    use WriteStatus::*;
    matches!(status, AwaitingCheck | Uncertain | Indeterminate | Refuted)
}
