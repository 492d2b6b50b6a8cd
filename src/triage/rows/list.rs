//! Combines what all runs, the ledger and the system of record show of each row.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::attempts::{RunAttempts, list_row_cells};
use super::job::{ListedRow, RowCells, RowJob};
use super::reason::{RowReason, RowStatus};
use super::records::apply_records;
use super::sent_writes::SentWrites;
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Line, Name, Result, TextRole};
use crate::openadapt::{ParentKind, ParentRun};
use crate::run::{BackendOptions, RunOptions, Setup, WorklistFile};
use crate::services::RecordStore;
use crate::triage::discovery::SourceKind;
use crate::triage::facts::{RunCategory, TriagedRun};
use crate::triage::groups::{RunGroup, Triage};
use crate::triage::parallel::map_in_parallel;
use crate::triage::reader::RunReader;

/// What the user knows beyond the runs.
#[derive(Debug, Clone, Default)]
pub struct RowInputs {
    pub record_store: Option<RecordStore>,
    /// The worklists that the runs were given.
    pub worklists: Vec<WorklistFile>,
}

#[derive(Debug, Clone, Default)]
pub struct RowList {
    /// Sorted by status, and then in the order in which they were given.
    pub rows: Vec<ListedRow>,
    /// What the list may lack.
    pub notes: Vec<String>,
    pub has_read_records: bool,
}

type TriagedAttempts = (Arc<TriagedRun>, RunAttempts);
/// Whether the app is scripted, the program's name and the sorted cells.
type RowKey = (bool, Name, RowCells);

fn build_row_key(row: &ListedRow) -> RowKey {
    (row.job.is_simulated(), row.job.setup.program.name.clone(), row.list_sorted_cells())
}

/// Concludes from all `attempts` at rows with equal values, of which there is at least one, oldest first. The row is
/// not done only if every attempt shows that.
fn merge_attempts(attempts: Vec<ListedRow>) -> Vec<ListedRow> {
    let find_last = |status| attempts.iter().filter(|row| row.get_status() == status).max_by_key(|row| row.reason);
    let exclusion = attempts.iter().find_map(|row| row.exclusion);
    let latest_run = attempts[attempts.len() - 1].run.clone();
    let conclusion = match [RowStatus::Unknown, RowStatus::Done].map(find_last) {
        [Some(unknown), None] => unknown.clone(),
        [Some(unknown), Some(_)] => ListedRow { reason: RowReason::Conflict, ..unknown.clone() },
        [None, Some(done)] => {
            let is_superseded =
                |row: &&ListedRow| {
                    attempts.iter().rev().find(|other| other.get_status() == RowStatus::Done).is_some_and(|done| {
                        done.run.facts.time > row.run.facts.time && done.job.params == row.job.params
                    })
                };
            let repeated =
                attempts.iter().filter(|row| row.get_status() == RowStatus::NotDone).rfind(|row| !is_superseded(row));
            repeated.map_or(done.clone(), |row| ListedRow { reason: RowReason::Conflict, ..row.clone() })
        }
        // A worklist may have equal rows on purpose, so the latest run's number of them is retained.
        [None, None] => {
            let rows = attempts.into_iter().filter(|row| Arc::ptr_eq(&row.run, &latest_run));
            return rows.map(|row| ListedRow { exclusion, ..row }).collect();
        }
    };
    vec![ListedRow { exclusion, ..conclusion }]
}

/// Reads the runs of `programs`, and those whose program is unknown.
fn read_attempts(reader: &RunReader, triage: &Triage, programs: &HashSet<&Name>) -> Vec<TriagedAttempts> {
    let (parents, mut runs): (Vec<_>, Vec<_>) =
        triage.iter_runs().chain(&triage.hidden_runs).partition(|run| run.source.kind == SourceKind::Parent);
    let pools = parents.into_iter().filter_map(|run| Some((run, ParentRun::load_directory(&run.source.path).ok()?)));
    let pools: Vec<_> = pools.filter(|(_, parent)| parent.kind == ParentKind::Pool).collect();
    let auxiliary_children = pools.iter().flat_map(|(_, pool)| &pool.children).filter(|child| child.is_auxiliary);
    let auxiliary_paths: HashSet<_> = auxiliary_children.filter_map(|child| child.path.as_ref()).collect();
    runs.retain(|run| {
        (run.facts.program.is_empty() || programs.contains(&run.facts.program))
            && !auxiliary_paths.contains(&run.source.path)
    });
    let mut all_attempts = map_in_parallel(&runs, |run| {
        let attempts = reader.open_source(&run.source).and_then(|opened| RunAttempts::from_run(&opened, run));
        ((*run).clone(), attempts.unwrap_or(RunAttempts { opaque_states: Some(Vec::new()), ..RunAttempts::default() }))
    });
    let indices: HashMap<_, _> = runs.iter().enumerate().map(|(index, run)| (&run.source.path, index)).collect();
    for (pool_run, pool) in pools {
        let mut item_job = None;
        for index in pool.children.iter().filter_map(|child| indices.get(child.path.as_ref()?)) {
            let (item_run, attempts) = &mut all_attempts[*index];
            // An item is one row, so none follows it.
            let job =
                std::mem::take(&mut attempts.truncated_jobs).pop().or(attempts.rows.first().map(|row| row.job.clone()));
            item_job = item_job.or(job.map(|job| (job, item_run.facts.is_encrypted)));
        }
        if let Some((job, is_encrypted)) = item_job {
            all_attempts.push((pool_run.clone(), RunAttempts::from_pool(&pool, &job, pool_run, is_encrypted)));
        }
    }
    all_attempts.sort_by(|(a, _), (b, _)| (a.facts.time, &a.source.path).cmp(&(b.facts.time, &b.source.path)));
    all_attempts
}

fn load_given_rows(job: &RowJob, files: &[WorklistFile]) -> Result<Vec<RowCells>> {
    let options =
        RunOptions { worklists: files.to_vec(), backend: BackendOptions::Recorded, ..job.setup.options.clone() };
    let setup = Setup { options, ..(*job.setup).clone() }.load_input_files(None)?;
    let worklist = job.relation.as_ref().and_then(|relation| setup.inputs.worklists.get(relation));
    Ok(worklist.map(|rows| (0..rows.len()).map(|index| list_row_cells(rows, index)).collect()).unwrap_or_default())
}

/// Adds the rows of `files` that no run started to the latest run in scope that started the first of them.
fn add_given_rows(
    all_attempts: &mut [TriagedAttempts],
    files: &[WorklistFile],
    is_in_scope: impl Fn(&TriagedRun) -> bool,
) -> Result<()> {
    let has_opaque_run = all_attempts.iter().any(|(_, attempts)| attempts.opaque_states.is_some());
    let mut started_keys: HashSet<_> =
        all_attempts.iter().flat_map(|(_, attempts)| &attempts.rows).map(build_row_key).collect();
    let mut given_by_program = HashMap::new();
    let mut result = Err(Error::new(ErrorKind::InvalidInput, "no unfinished run began with the rows of the worklist")
        .with_hint("give --worklist the file that a run was given, as it was then"));
    for (run, attempts) in all_attempts.iter_mut().rev().filter(|(run, _)| is_in_scope(run)) {
        for job in attempts.truncated_jobs.clone() {
            let given_rows = given_by_program.entry((job.setup.program.name.clone(), job.relation.clone()));
            let given_rows = match given_rows.or_insert_with(|| load_given_rows(&job, files)) {
                Ok(given_rows) => given_rows,
                Err(error) => {
                    result = result.map_err(|_| error.clone());
                    continue;
                }
            };
            let started_rows: Vec<_> =
                attempts.rows.iter().filter(|row| Arc::ptr_eq(&row.job, &job)).cloned().collect();
            let reason = if has_opaque_run { RowReason::NoReport } else { RowReason::NotReached };
            let exclusion = started_rows
                .last()
                .and_then(|row| row.exclusion)
                .filter(|exclusion| *exclusion != super::reason::RowExclusion::Declined);
            let rows = given_rows.iter().zip(0..).map(|(cells, row_index)| ListedRow {
                job: job.clone(),
                cells: cells.clone(),
                row_index: Some(row_index),
                reason,
                exclusion,
                run: run.clone(),
            });
            if given_rows.is_empty()
                || !rows
                    .clone()
                    .take(started_rows.len())
                    .map(|row| build_row_key(&row))
                    .eq(started_rows.iter().map(build_row_key))
            {
                continue;
            }
            let new_rows: Vec<_> = rows.filter(|row| !started_keys.contains(&build_row_key(row))).collect();
            started_keys.extend(new_rows.iter().map(build_row_key));
            attempts.rows.extend(new_rows);
            attempts.truncated_jobs.retain(|other| !Arc::ptr_eq(other, &job));
            result = Ok(());
        }
    }
    result
}

impl RowList {
    /// Lists the rows of the runs of `scope`. Every run of `triage` is evidence, since a later one may have done a row.
    pub fn from_runs(reader: &RunReader, triage: &Triage, scope: &[RunGroup], inputs: &RowInputs) -> Result<Self> {
        let scope_runs = || scope.iter().flat_map(|group| &group.runs);
        // A pool's rows are in scope with any of its items.
        let scope_paths: HashSet<&Path> = scope_runs().flat_map(|run| run.source.path.ancestors().take(3)).collect();
        let is_in_scope = |run: &TriagedRun| scope_paths.contains(&*run.source.path);
        let has_parent = scope_runs().any(|run| run.source.kind == SourceKind::Parent);
        let program_runs = triage.iter_runs().filter(|_| has_parent).chain(scope_runs());
        let mut all_attempts = read_attempts(reader, triage, &program_runs.map(|run| &run.facts.program).collect());
        if !inputs.worklists.is_empty() {
            add_given_rows(&mut all_attempts, &inputs.worklists, is_in_scope)?;
        }
        let mut list = Self { notes: list_notes(&all_attempts, is_in_scope), ..Self::default() };
        let opaque_runs: Vec<_> = all_attempts
            .iter()
            .filter_map(|(run, attempts)| Some((run.category == RunCategory::Running, attempts.opaque_states.clone()?)))
            .collect();
        let mut writes = Vec::new();
        let mut attempts_by_key = IndexMap::<_, Vec<_>>::new();
        for (_, attempts) in all_attempts {
            writes.extend(attempts.writes);
            attempts.rows.into_iter().for_each(|row| attempts_by_key.entry(build_row_key(&row)).or_default().push(row));
        }
        attempts_by_key.retain(|_, attempts| attempts.iter().any(|row| is_in_scope(&row.run)));
        list.rows = attempts_by_key.into_values().flat_map(merge_attempts).collect();
        let min_time = list.rows.iter().map(|row| row.run.facts.time).min().unwrap_or(0);
        let sent_writes = SentWrites::from_ledger(&reader.data_directory, min_time, writes)?;
        for row in list.rows.iter_mut().filter(|row| row.get_status() != RowStatus::Done && !row.job.is_simulated()) {
            let program = &row.job.setup.program;
            // Whether any run with unknown rows may be of this program, and if so, whether one of those is running.
            let has_running_run = opaque_runs
                .iter()
                .filter(|(_, states)| states.iter().all(|id| program.find_state_or_step(id).is_some()))
                .map(|(is_running, _)| *is_running)
                .max();
            row.reason = match (has_running_run, row.get_status()) {
                (Some(true), _) => RowReason::Running,
                (_, RowStatus::NotDone) if sent_writes.contains_row(row) => RowReason::SentByFlowstep,
                (Some(false), RowStatus::NotDone) => RowReason::OtherRun,
                _ => row.reason,
            };
        }
        if let Some(store) = &inputs.record_store {
            list.has_read_records = true;
            let note = "The system of record has none of the rows that the reports confirm, so it may be another one.";
            list.notes.extend((!apply_records(&mut list.rows, store)?).then(|| note.to_owned()));
        }
        list.rows.sort_by_key(ListedRow::get_status);
        Ok(list)
    }

    pub fn count_remaining(&self) -> usize {
        self.rows.iter().filter(|row| row.is_remaining()).count()
    }

    /// Formats the number of rows with each status, and what decided it.
    pub fn format_totals(&self) -> Line {
        let count_rows =
            |is_counted: &dyn Fn(&ListedRow) -> bool| self.rows.iter().filter(|row| is_counted(row)).count();
        let mut line = Line::new(TextRole::Strong, format_count(self.rows.len(), "row"));
        for status in [RowStatus::Done, RowStatus::NotDone, RowStatus::Unknown] {
            let (role, _, label) = status.get_label();
            let row_count = count_rows(&|row| row.get_status() == status);
            line = line
                .with_span(TextRole::Muted, " · ")
                .with_span(if row_count > 0 { role } else { TextRole::Muted }, format!("{row_count} {label}"));
            let (qualified_count, qualifier) = match status {
                RowStatus::Done => (count_rows(&|row| row.reason == RowReason::Unverified), "unverified"),
                RowStatus::NotDone => (row_count - self.count_remaining(), "left out"),
                RowStatus::Unknown => (0, ""),
            };
            if qualified_count > 0 {
                line = line.with_span(TextRole::Muted, format!(" ({qualified_count} {qualifier})"));
            }
        }
        line.with_span(TextRole::Muted, if self.has_read_records { ", by the records" } else { ", by the reports" })
    }

    pub fn format_notes(&self) -> impl Iterator<Item = Line> {
        self.notes.iter().map(|note| Line::new(TextRole::Text, note).with_prefix(TextRole::Warning, "! "))
    }
}

fn list_notes(all_attempts: &[TriagedAttempts], is_in_scope: impl Fn(&TriagedRun) -> bool) -> Vec<String> {
    let truncated_count =
        all_attempts.iter().filter(|(run, attempts)| !attempts.truncated_jobs.is_empty() && is_in_scope(run)).count();
    let opaque_count = all_attempts.iter().filter(|(_, attempts)| attempts.opaque_states.is_some()).count();
    let notes = [
        (truncated_count, "recorded only the rows that were started; --worklist FILE adds the others."),
        (opaque_count, "left no readable rows, and may have done any of these; --config asks the system of record."),
    ];
    let notes = notes.into_iter().filter(|(run_count, _)| *run_count > 0);
    notes.map(|(run_count, text)| format!("{} {text}", format_count(run_count, "run"))).collect()
}
