//! Completes the writes of runs that were stored before the ledger existed. Such a write has no id and no identity, and
//! refers to versions of a log of all records that is stored beside it.

use std::sync::Arc;

use serde::Deserialize;

use crate::base::{Name, RecordsVersion, Result, RunId};
use crate::engine::{Assignment, AssignmentSource, Records, SlotChange, Stack, Stop, Via};
use crate::ledger::{InputTrace, RecordChange, RecordEvidence, Write, WriteId, list_program_actions};
use crate::openadapt;
use crate::run::store::{RunStore, StoreKey, build_corruption_error};
use crate::run::write_list::find_numbered_write;
use crate::run::writes::derive_imported_id;
use crate::run::{Run, Setup};

/// The fields of a stored write that `Write` does not have.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RemovedFields {
    baseline: Option<RecordsVersion>,
    outcome: Option<RemovedResultFields>,
    finished_row: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RemovedResultFields {
    records: Option<RecordsVersion>,
}

fn load_record_log(store: &RunStore) -> Result<Records> {
    let mut changes = Vec::new();
    store.visit_range(StoreKey::RecordLog(0), StoreKey::RecordLog(u32::MAX), |bytes| {
        postcard::from_bytes(bytes)
            .map(|batch_changes: Vec<SlotChange>| changes.extend(batch_changes))
            .map_err(build_corruption_error)
    })?;
    Ok(changes.into_iter().collect())
}

fn rebuild_evidence(write: &Write, fields: &RemovedFields, record_log: &Records) -> RecordEvidence {
    let Some(baseline) = fields.baseline else { return RecordEvidence::default() };
    let mut evidence = RecordEvidence::from_baseline(&write.effects, &record_log.to_version(baseline));
    if let Some(version) =
        fields.outcome.as_ref().and_then(|outcome| outcome.records).filter(|version| *version >= baseline)
    {
        evidence.set_changes(RecordChange::list_since(&record_log.to_version(version), baseline), write.get_verdict());
    }
    evidence
}

/// Rebuilds the identity of `write` from the latest of `setups` that has its step, and preferably its effects.
fn rebuild_identity<'s>(write: &mut Write, setups: &'s [Arc<Setup>]) {
    let mut stack = Stack::default();
    for (name, value) in write.rows.iter().flat_map(|(_, cells)| cells.clone()) {
        stack.assign_value(0, Assignment { name, value, source: AssignmentSource::User });
    }
    let rebuild_in = |setup: &'s Arc<Setup>| {
        let step = setup.program.find_state_or_step(&write.step)?.get_step()?;
        let is_api_request = step.api.is_some() && (setup.inputs.via == Via::Api || !step.can_commit());
        let trace = InputTrace::from_program(&setup.program);
        let actions = list_program_actions(&setup.program);
        Some((trace.build_write(step, is_api_request, &setup.build_scope(&stack), &actions), setup))
    };
    let rank_candidate = |(rebuilt, setup): &(Write, &Arc<Setup>)| {
        (!setup.is_program_inferred(), rebuilt.fingerprint == write.fingerprint, rebuilt.effects == write.effects)
    };
    if let Some((rebuilt, _)) = setups.iter().filter_map(rebuild_in).max_by_key(rank_candidate) {
        write.identity = rebuilt.identity.with_recorded_content(&write.rows, &write.effects);
    }
}

/// Returns the lineage of a run that has none stored: that of its OpenAdapt run directory, or else the id that it was
/// created with. An import appends a fourth component to `run_id`.
pub fn derive_lineage(run_id: &RunId, run_directory: Option<&std::path::Path>) -> Name {
    match run_directory.and_then(|directory| openadapt::read_origin(directory).ok().flatten()) {
        Some(origin) => origin.lineage,
        None => run_id.split('-').take(3).collect::<Vec<_>>().join("-").into(),
    }
}

/// Completes those of the run's writes that have no id, and returns all its writes. `updated_at` is when the run was
/// last changed, in microseconds since 1970.
pub fn migrate_writes(run: &Run, store: &RunStore, updated_at: i64) -> Result<Vec<Write>> {
    let mut writes = run.get_writes().to_vec();
    let mut unmigrated = Vec::new();
    for (index, _) in writes.iter().enumerate().filter(|(_, write)| write.id.is_empty()) {
        unmigrated.push((index, store.read_json::<RemovedFields>(StoreKey::Write(index as u32 + 1))?));
    }
    if unmigrated.is_empty() {
        return Ok(writes);
    }
    let record_log = load_record_log(store)?;
    let setups = run.list_setups()?;
    let senders: Vec<_> = setups.iter().map(|setup| run.build_identity(setup)).collect();
    let last_live_index = setups.iter().rposition(|setup| setup.options.backend.is_live()).unwrap_or(0);
    let head = run.get_head();
    let has_succeeded =
        head.moment.stop == Some(Stop::Success) && run.load_setup(head.setup_id)?.options.backend.is_live();
    for (index, fields) in &unmigrated {
        let write = &mut writes[*index];
        rebuild_identity(write, &setups);
        write.sender = senders[last_live_index].clone();
        for (sender, _) in senders.iter().zip(&setups).filter(|(_, setup)| setup.options.backend.is_live()) {
            write.sender.systems.add_keys(&sender.systems);
        }
        let lineage = &write.sender.lineage;
        write.id = match write.is_imported {
            true => derive_imported_id(lineage, write.moment, &write.step),
            false => WriteId::from_content(lineage, &(index, write.fork, write.moment, &write.step, &write.rows)),
        };
        write.sent_at = *index as i64;
        write.released_at = has_succeeded.then_some(updated_at);
        write.evidence = rebuild_evidence(write, fields, &record_log);
    }
    for (index, fields) in &unmigrated {
        let first_write = fields.finished_row.and_then(|write_number| find_numbered_write(&writes, write_number));
        writes[*index].completed_row = first_write.map(|write| write.id.clone());
    }
    Ok(writes)
}
