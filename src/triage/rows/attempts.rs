//! What one run, taken alone, shows of each of its rows.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::job::{ListedRow, RowCells, RowJob, list_given_params, list_outer_loops};
use super::reason::{RowExclusion, RowReason, RowStatus};
use crate::base::{Name, Result};
use crate::engine::{
    Fact, HaltKind, Moment, ReportedFact, ReportedStop, RowCursor, RunOutcome, Secrets, WriteApproval, WriteStatus,
};
use crate::ledger::Write;
use crate::openadapt::report::format_param_value;
use crate::openadapt::{ChildState, ParentKind, ParentRun, list_nested_runs};
use crate::program::Worklist;
use crate::run::{BackendOptions, Run, Setup};
use crate::triage::facts::{RunCategory, TriagedRun, is_run_waiting};
use crate::triage::reader::OpenedRun;
use crate::triage::write_status::{find_write_status, is_outcome_unknown};

#[derive(Default)]
pub(super) struct RunAttempts {
    pub rows: Vec<ListedRow>,
    /// The jobs whose rows after the last one started are not recorded.
    pub truncated_jobs: Vec<Arc<RowJob>>,
    /// The writes of a stored run, on any fork.
    pub writes: Vec<Write>,
    /// If it is not known which rows the run had, the states that it is known to have run.
    pub opaque_states: Option<Vec<Name>>,
}

/// What the moments of one row show.
#[derive(Default)]
struct RowEvidence {
    /// The most doubtful status among its writes.
    write_status: Option<WriteStatus>,
    has_sent_input: bool,
    has_handled_failure: bool,
    is_rejected: bool,
    is_resumed: bool,
    /// The number of loops that have finished it.
    end_count: usize,
}

/// A relation, a row's index in it and its cells. A program without a loop has one row, with neither.
type RowIdentifier = (Option<Name>, Option<u32>, RowCells);

pub(super) fn list_row_cells(worklist: &Worklist, row_index: usize) -> RowCells {
    worklist.iter_row(row_index).map(|(name, value)| (name.into(), value.into())).collect()
}

impl RowEvidence {
    fn add_moment(&mut self, moment: &Moment, write_status: Option<WriteStatus>) {
        self.write_status = self.write_status.max(write_status);
        self.has_sent_input |= moment.has_acted();
        self.has_handled_failure |= moment.find_handled_failure().is_some();
        self.is_rejected |= moment.find_rejection().is_some();
        self.is_resumed |= moment.has_reported_fact(&ReportedFact::Resumed);
        self.end_count += usize::from(moment.ends_row() && moment.count_continuing_rows() == 0);
    }

    /// `can_hide_writes` is true if any input may have been a write that the run did not notice.
    fn find_reason(&self, is_finished: bool, can_hide_writes: bool) -> RowReason {
        let is_complete = is_finished && !self.is_rejected;
        match self.write_status {
            Some(WriteStatus::AwaitingCheck) => RowReason::AwaitingCheck,
            Some(WriteStatus::Omitted) => RowReason::Omitted,
            Some(WriteStatus::Refuted) => RowReason::WriteRefuted,
            Some(status) if is_outcome_unknown(status) => RowReason::WriteUncertain,
            Some(_) if !is_complete => RowReason::Unfinished,
            Some(WriteStatus::Confirmed) => RowReason::Confirmed,
            Some(_) => RowReason::Unverified,
            None if is_complete && !self.has_handled_failure => match can_hide_writes {
                true => RowReason::Unverified,
                false => RowReason::NoWrite,
            },
            None if can_hide_writes && self.has_sent_input => RowReason::UndeclaredWrites,
            None if self.is_resumed => RowReason::Resumed,
            None if is_complete => RowReason::Handled,
            None => RowReason::HaltedBeforeWrite,
        }
    }
}

fn find_outermost_row(moment: &Moment) -> Option<&RowCursor> {
    moment.stack.frames.iter().find_map(|frame| frame.row.as_ref())
}

fn identify_row(setup: &Setup, row: Option<&RowCursor>) -> RowIdentifier {
    let Some(row) = row else { return (None, None, list_given_params(setup)) };
    let cells = setup.get_worklist(&row.relation).map(|worklist| list_row_cells(worklist, row.index as usize));
    (Some(row.relation.clone()), Some(row.index), cells.unwrap_or_default())
}

fn collect_evidence(run: &Run, has_loop: bool) -> Result<IndexMap<RowIdentifier, RowEvidence>> {
    let mut rows = IndexMap::<_, RowEvidence>::new();
    let mut indices = HashMap::new();
    for moment_id in 0..=run.get_head_id() {
        let entry = run.load_entry(moment_id)?;
        let row = find_outermost_row(&entry.moment);
        if has_loop && row.is_none() {
            continue;
        }
        let setup = run.load_setup(entry.setup_id)?;
        let index =
            *indices.entry((entry.setup_id, row.map(|row| (row.relation.clone(), row.index)))).or_insert_with(|| {
                let row_entry = rows.entry(identify_row(&setup, row));
                let index = row_entry.index();
                row_entry.or_default();
                index
            });
        rows[index].add_moment(&entry.moment, find_write_status(run, moment_id, &entry)?);
    }
    Ok(rows)
}

/// Returns why no row of the run can be taken as not done, if there is such a reason.
fn find_run_doubt(opened: &OpenedRun, triaged: &TriagedRun) -> Option<RowReason> {
    let run = &opened.run;
    let head = &run.get_head().moment;
    match head.find_reported_stop() {
        _ if triaged.category == RunCategory::Running => Some(RowReason::Running),
        Some(ReportedStop::IdempotencyKeyUsed { .. }) => Some(RowReason::OtherRun),
        Some(ReportedStop::ResultLost) => Some(RowReason::NoReport),
        _ if run.is_truncated() || opened.report.as_ref().is_some_and(|report| report.is_partial) => {
            Some(RowReason::NoReport)
        }
        _ if opened.report.is_some() && !list_nested_runs(&triaged.source.path).is_empty() => Some(RowReason::OtherRun),
        _ => None,
    }
}

fn find_run_exclusion(opened: &OpenedRun) -> Option<RowExclusion> {
    let run = &opened.run;
    let is_encrypted = run.is_encrypted() || opened.setup.program.source.is_encrypted();
    is_run_waiting(run).then_some(RowExclusion::Waiting).or(is_encrypted.then_some(RowExclusion::Encrypted))
}

fn is_declined(run: &Run) -> bool {
    let stop = run.get_head().moment.find_reported_stop();
    run.find_decline().is_some()
        || matches!(stop, Some(ReportedStop::Approval { approval: WriteApproval::Declined { .. }, .. }))
}

/// True if the run's record does not show which rows it had.
fn is_opaque(opened: &OpenedRun, setup: &Setup, has_loop: bool) -> bool {
    match &opened.report {
        Some(report) => {
            let may_have_loop = setup.is_program_inferred() && !report.visited_states.is_empty() && !report.success;
            report.is_partial && !report.durable || !has_loop && (may_have_loop || !report.loop_iterations.is_empty())
        }
        None => {
            opened.run.get_fork().forced
                || opened.run.check_not_redacted().is_err()
                || opened.run.get_openadapt_directory().is_some()
        }
    }
}

impl RunAttempts {
    pub fn from_run(opened: &OpenedRun, triaged: &Arc<TriagedRun>) -> Result<Self> {
        let run = &opened.run;
        let head = &run.get_head().moment;
        let setup = run.load_setup(run.get_head().setup_id)?;
        let mut attempts = Self { writes: run.get_writes().to_vec(), ..Self::default() };
        // Neither a dry run nor a qualification trial does real work.
        if setup.options.backend == BackendOptions::Dry || run.get_origin().verdict.qualification_case.is_some() {
            return Ok(attempts);
        }
        let loops = list_outer_loops(&setup.program);
        if is_opaque(opened, &setup, !loops.is_empty()) {
            attempts.opaque_states = Some(run.get_state_indices().0.iter().skip(1).cloned().collect());
            return Ok(attempts);
        }
        let mut evidence = collect_evidence(run, !loops.is_empty())?;
        let (outcome, halt_kind) = head.get_outcome();
        let has_ended = outcome == RunOutcome::Success
            || matches!(halt_kind, Some(HaltKind::RowsRejected | HaltKind::RolledBack))
            || head.find_reported_stop() == Some(&ReportedStop::CompletedUnverified);
        let mut loop_counts = IndexMap::<_, usize>::new();
        loops.iter().for_each(|(_, relation)| *loop_counts.entry(Some(*relation)).or_default() += 1);
        loop_counts.extend(loops.is_empty().then_some((None, 1)));
        // A live run that was killed may have sent the next state's input, which only its ledger shows.
        let next_row = head.machine_after.stack.frames.iter().find_map(|frame| frame.row.as_ref());
        let is_killed = outcome == RunOutcome::Unfinished && setup.options.backend.is_live();
        let interrupted_row = is_killed.then(|| identify_row(&setup, next_row));
        let halted_row = identify_row(&setup, find_outermost_row(head));
        let (run_doubt, run_exclusion) = (find_run_doubt(opened, triaged), find_run_exclusion(opened));
        for (relation, loop_count) in loop_counts {
            let job = RowJob::new(&setup, relation);
            let can_hide_writes = opened.report.is_some() && job.list_write_steps().is_empty();
            let started_rows: IndexMap<_, _> = evidence.extract_if(.., |row, _| row.0.as_ref() == relation).collect();
            let unreached_rows = attempts.list_unreached_rows(opened, &job, &started_rows, has_ended);
            let started = started_rows.iter().map(|(row, evidence)| {
                let is_finished = has_ended || relation.is_some() && evidence.end_count >= loop_count;
                (row.clone(), evidence.find_reason(is_finished, can_hide_writes), evidence.is_rejected)
            });
            for (row, reason, is_rejected) in
                started.chain(unreached_rows.into_iter().map(|row| (row, RowReason::NotReached, false)))
            {
                let reason = match reason.get_status() {
                    RowStatus::Done if halt_kind == Some(HaltKind::RolledBack) || has_compensated(head) => {
                        RowReason::RolledBack
                    }
                    RowStatus::Done => reason,
                    _ => reason.max(
                        run_doubt
                            .or((interrupted_row.as_ref() == Some(&row)).then_some(RowReason::NoReport))
                            .unwrap_or(reason),
                    ),
                };
                let has_values = !row.2.is_empty() && row.2.iter().all(|(_, value)| **value != *Secrets::MASK);
                let is_refused = is_rejected || row == halted_row && is_declined(run);
                let exclusion = is_refused.then_some(RowExclusion::Declined).or(run_exclusion);
                let exclusion = exclusion.or((!has_values).then_some(RowExclusion::NoValues));
                let (_, row_index, cells) = row;
                attempts.rows.push(ListedRow {
                    job: job.clone(),
                    cells,
                    row_index,
                    reason,
                    exclusion,
                    run: triaged.clone(),
                });
            }
        }
        Ok(attempts)
    }

    /// Lists the rows of `job` that are not among `started_rows`. Only a durable OpenAdapt run stores those, so the
    /// program's own rows count for any other only if the started rows are the first of them.
    fn list_unreached_rows(
        &mut self,
        opened: &OpenedRun,
        job: &Arc<RowJob>,
        started_rows: &IndexMap<RowIdentifier, RowEvidence>,
        has_ended: bool,
    ) -> Vec<RowIdentifier> {
        let Some(relation) = job.relation.as_ref() else { return Vec::new() };
        let is_recorded = opened.report.as_ref().is_none_or(|report| {
            report.durable || !started_rows.is_empty() && !job.setup.inputs.worklists.contains_key(relation)
        });
        if !is_recorded && !has_ended {
            self.truncated_jobs.push(job.clone());
        }
        let Some(worklist) = job.setup.get_worklist(relation).filter(|_| is_recorded) else { return Vec::new() };
        let rows = (0..worklist.len())
            .map(|index| (Some(relation.clone()), Some(index as u32), list_row_cells(worklist, index)));
        rows.filter(|row| !started_rows.contains_key(row)).collect()
    }

    /// Lists what a pool's queue adds to its items' runs. `job` is that of any of those runs.
    pub fn from_pool(pool: &ParentRun, job: &Arc<RowJob>, triaged: &Arc<TriagedRun>, is_encrypted: bool) -> Self {
        let items = pool.children.iter().filter(|child| pool.kind == ParentKind::Pool && !child.is_auxiliary);
        let rows = items.zip(0..).filter(|(item, _)| !item.row.is_empty()).filter_map(|(item, row_index)| {
            let reason = match (item.state, &item.path) {
                (state, Some(_)) if state.is_success() => return None,
                (ChildState::AwaitingCheck, _) => RowReason::AwaitingCheck,
                _ if pool.has_succeeded.is_none() && triaged.source.is_recently_modified() => RowReason::Running,
                _ if pool.has_succeeded.is_none() => RowReason::NoReport,
                (ChildState::NotStarted, None) | (ChildState::Halted, Some(_)) => RowReason::NotReached,
                (ChildState::ReconciliationRequired, _) => RowReason::WriteUncertain,
                _ => RowReason::NoReport,
            };
            let cells = item.row.iter().map(|(name, value)| (name.clone(), format_param_value(value))).collect();
            let exclusion = is_encrypted.then_some(RowExclusion::Encrypted);
            Some(ListedRow {
                job: job.clone(),
                cells,
                row_index: Some(row_index),
                reason,
                exclusion,
                run: triaged.clone(),
            })
        });
        Self { rows: rows.collect(), ..Self::default() }
    }
}

fn has_compensated(head: &Moment) -> bool {
    head.machine_after.has_compensated || head.facts.iter().any(|fact| matches!(fact, Fact::Compensated { .. }))
}
