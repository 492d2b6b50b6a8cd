//! Refuses to continue a fork on a live app if that could lose, duplicate or force a write.

use std::sync::Arc;

use super::approvals::find_void_answer;
use crate::base::{Error, ErrorKind, ForkId, Name, Result, SetupId};
use crate::engine::Stop;
use crate::ledger::{Ledger, WriteDisposition};
use crate::openadapt::{self, ApprovalRequirement};
use crate::run::{BackendOptions, Run, Setup};

/// Returns what OpenAdapt's approval gate demands of this run. Its directory is read again, since an answer may have
/// arrived after the run was stored. Fails if a person declined.
pub(super) fn read_approval_requirement(run: &Run) -> Result<ApprovalRequirement> {
    let stored = run.get_origin();
    let latest =
        run.get_openadapt_directory().map(|directory| openadapt::read_origin(directory)).transpose()?.flatten();
    let latest = latest.filter(|origin| origin.lineage == stored.lineage).unwrap_or_default();
    match stored.approval.clone().max(latest.approval) {
        ApprovalRequirement::Declined { reason } => {
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            Err(Error::new(
                ErrorKind::Refused,
                format!("a person declined this run's save in OpenAdapt{reason}, so it cannot continue on a live app"),
            )
            .with_hint("correct what was declined, and start a new run"))
        }
        requirement => Ok(requirement),
    }
}

pub(super) fn check_fork(run: &Run, setup: &Arc<Setup>, ledger: &Ledger) -> Result<()> {
    if run.get_fork().forced {
        return Err(Error::new(
            ErrorKind::Refused,
            "a verdict on this fork was forced, so it cannot continue on a live app",
        )
        .with_hint("rewind to before that"));
    }
    let registration = ledger.get_reader().find_registration(run.get_id())?;
    if run.is_truncated() && !registration.is_some_and(|registration| registration.is_complete) {
        return Err(Error::new(
            ErrorKind::Corrupt,
            "the stored run is damaged: it is truncated, so it is unknown which writes were sent",
        )
        .with_hint("check the system of record, and start a new run with the rows that are left"));
    }
    if let Some(relation) = find_incomplete_relation(run, setup)? {
        return Err(Error::new(ErrorKind::Refused, format!(
            "OpenAdapt's report has only the rows of `{relation}` that were started, so the rest would never be entered"
        ))
        .with_hint("give the run's whole worklist with --worklist FILE; the finished rows are not sent again"));
    }
    if let Some(moment_id) = find_void_answer(run, setup)? {
        return Err(Error::new(
            ErrorKind::Refused,
            format!("the answer at #{moment_id} is void, since what it approved has changed"),
        )
        .with_hint("`continue`, or `flowstep resume`, asks for it again"));
    }
    Ok(())
}

/// Fails if the fork depends on a write that is not in effect in the live app.
pub(super) fn check_past_writes(run: &Run, setup: &Setup) -> Result<()> {
    for moment_id in 1..=run.get_head_id() {
        let entry = run.load_entry(moment_id)?;
        let is_real_app = matches!(
            run.load_setup(entry.setup_id)?.options.backend,
            BackendOptions::Live(_) | BackendOptions::Recorded
        );
        let is_write =
            entry.has_written || setup.program.find_step(&entry.moment.state).is_some_and(|step| step.is_write());
        let mut writes = entry.moment.iter_write_numbers().filter_map(|write_number| run.get_write(write_number));
        let problem = if !is_real_app && entry.moment.has_acted() && is_write {
            "never reached the live app"
        } else if writes.any(|write| write.disposition == WriteDisposition::Undone) {
            "has since been undone"
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::Refused, format!("the write at #{moment_id} {problem}"))
            .with_hint(format!("`rewind {}` goes back to before it", moment_id - 1)));
    }
    Ok(())
}

/// Returns a relation of an OpenAdapt run for which neither that run's directory nor the user gives all rows. Only a
/// durable run stores its worklists.
fn find_incomplete_relation(run: &Run, setup: &Setup) -> Result<Option<Name>> {
    if run.get_openadapt_directory().is_none() {
        return Ok(None);
    }
    let recorded_setup = run.load_setup(SetupId::FIRST)?;
    let (_, last_entry) = run.load_fork_head(ForkId::FIRST)?;
    if recorded_setup.options.durable || last_entry.moment.stop == Some(Stop::Success) {
        return Ok(None);
    }
    let is_incomplete = |relation: &&Name| {
        let is_given = setup
            .options
            .worklists
            .iter()
            .any(|file| file.resolve_relation(&setup.program).is_ok_and(|given| given == **relation));
        let is_unchanged = setup.get_worklist(relation) == recorded_setup.get_worklist(relation);
        let is_unfinished = match recorded_setup.inputs.worklists.get(*relation) {
            Some(_) => last_entry
                .moment
                .stack
                .frames
                .iter()
                .any(|frame| frame.row.as_ref().is_some_and(|row| row.relation == **relation)),
            None => recorded_setup.get_worklist(relation).is_none_or(|rows| rows.is_empty()),
        };
        !is_given && is_unchanged && is_unfinished
    };
    Ok(setup.program.iter_loops().map(|spec| &spec.relation).find(is_incomplete).cloned())
}
