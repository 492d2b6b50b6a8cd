//! The user's options when a write was already sent, or when the app cannot be restored.

use std::sync::Arc;

use super::live_backend::LiveBackend;
use super::restore::describe_stop;
use super::{AppConnection, LiveRunner};
use crate::base::text::format_count;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::RecordAccess;
use crate::engine::{
    self, Assignment, AssignmentSource, AuxiliaryStep, EffectResult, Moment, Pause, RecordRow, RecordValue, Scope,
    Stack, StepOverrides, Via, bind_selector,
};
use crate::execution::moment_writer::MomentWriter;
use crate::ledger::{RecordVersions, Write, WriteDisposition, WriteMatch};
use crate::program::{RecordLookup, Selector, State, UndoSpec};
use crate::run::Run;
use crate::services::ApiClient;

/// A user's decision that lets a live run continue. Each `u32` is a write number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Again(u32),
    Done(u32),
    /// Treat the sent write as the pending one, although their values differ.
    Skip(u32),
    Undo(u32),
    Compensate(u32),
    /// Continue from the current screen, without restoring the app.
    Here,
}

/// Returns the parameters that `lookup` takes from a record. Fails unless `rows` has exactly one.
fn extract_lookup_params(lookup: &RecordLookup, rows: &[RecordRow], verb: &str) -> Result<Vec<(Name, Name)>> {
    let [row] = rows else {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!(
                "the undo needs the one record that the write {verb}, and {} match",
                format_count(rows.len(), "record")
            ),
        ));
    };
    Ok(lookup
        .params
        .iter()
        .map(|(field, param)| (param.clone(), row.record.get_field(field).to_text().into()))
        .collect())
}

fn bind_lookup(lookup: &RecordLookup, scope: &Scope) -> Result<Selector<Name>> {
    bind_selector(&lookup.selector, scope).map_err(|cause| Error::new(ErrorKind::InvalidInput, cause.format_detail()))
}

fn compute_undo_params(
    undo: &UndoSpec,
    scope: &Scope,
    RecordVersions { before, current: now }: &RecordVersions,
) -> Result<Vec<(Name, Name)>> {
    let bind_in_scope = |lookup: &RecordLookup| bind_lookup(lookup, scope);
    let mut params = Vec::new();
    if let Some(lookup) = &undo.added_record {
        let previous_rows = before.list_rows();
        let mut rows = now.list_matching_rows(&bind_in_scope(lookup)?);
        rows.retain(|row| previous_rows.iter().all(|previous_row| previous_row.slot != row.slot));
        params.extend(extract_lookup_params(lookup, &rows, "added")?);
    }
    if let Some(lookup) = &undo.changed_record {
        params.extend(extract_lookup_params(lookup, &before.list_matching_rows(&bind_in_scope(lookup)?), "changed")?);
    }
    Ok(params)
}

fn find_write(run: &Run, write_number: u32) -> Result<Write> {
    let write = run.get_write(write_number).cloned();
    write.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("there is no write {write_number}")).with_hint("`writes` lists them")
    })
}

impl LiveRunner {
    /// Applies `consent`, and returns a message that describes the result.
    pub(crate) fn apply_consent(
        &mut self,
        writer: &MomentWriter,
        run: &mut Run,
        connection: &mut AppConnection,
        consent: Consent,
    ) -> Result<String> {
        let pause = run.get_head().moment.get_pause();
        match consent {
            Consent::Here
                if pause == Some(Pause::OutOfSync)
                    && connection.get_session().is_some_and(|session| session.get_status().has_window) =>
            {
                self.is_out_of_sync = false;
                Ok("Continuing from the current screen.".to_owned())
            }
            Consent::Here => {
                Err(Error::new(ErrorKind::InvalidState, "the run is not waiting for the app to be restored"))
            }
            Consent::Again(write_number) | Consent::Done(write_number) | Consent::Skip(write_number)
                if pause != Some(Pause::PriorWrite(write_number)) =>
            {
                Err(Error::new(ErrorKind::InvalidState, format!("the run is not waiting at write {write_number}"))
                    .with_hint("consent is given when the run has reached the write"))
            }
            Consent::Again(write_number) => {
                self.guard.index.consented_id = Some(find_write(run, write_number)?.id);
                Ok(format!("Write {write_number} may be sent again, once."))
            }
            Consent::Done(write_number) | Consent::Skip(write_number) => {
                let write = find_write(run, write_number)?;
                // That a write succeeded implies nothing about a row with other values.
                let limit = if consent == Consent::Skip(write_number) {
                    WriteMatch::EditedData
                } else {
                    WriteMatch::EditedLiteral
                };
                self.skip_limit = Some((write.id.clone(), limit));
                let (_, mut write_list) = run.borrow_write_list();
                self.guard.update_writes(&[write], &mut write_list, |write| {
                    write.disposition = WriteDisposition::MarkedDone
                })?;
                Ok(format!("Write {write_number} counts as done."))
            }
            Consent::Undo(write_number) => self.undo_write(writer, run, connection, write_number),
            Consent::Compensate(write_number) => self.compensate_write(run, connection, write_number),
        }
    }

    /// Reads the records again, and returns the latest version of the write with this `write_number`.
    fn refresh_write(&mut self, run: &mut Run, connection: &mut AppConnection, write_number: u32) -> Result<Write> {
        let (_, mut write_list) = run.borrow_write_list();
        self.guard.refresh_writes(&mut write_list)?;
        LiveBackend { connection, runner: self, write_list }.read_records();
        let write = find_write(run, write_number)?;
        match &self.read_error {
            Some(cause) => {
                Err(Error::new(ErrorKind::Service, format!("nothing could be verified, so nothing was sent: {cause}")))
            }
            None => Ok(write),
        }
    }

    /// Rebuilds the records that match `selectors`, both before `write` and in their current version.
    fn rebuild_versions(
        &self,
        write: &Write,
        write_number: u32,
        selectors: &[&Selector<Name>],
    ) -> Result<RecordVersions> {
        let versions = self.reveal_evidence(write).rebuild_versions(&write.effects, selectors, &self.records, &[]);
        versions.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidState,
                format!(
                    "the records from before write {write_number} are not known, so its records cannot be identified"
                ),
            )
        })
    }

    fn undo_write(
        &mut self,
        writer: &MomentWriter,
        run: &mut Run,
        connection: &mut AppConnection,
        write_number: u32,
    ) -> Result<String> {
        let write = self.refresh_write(run, connection, write_number)?;
        if !write.is_in_effect() || self.guard.index.reached_ids.contains(&write.id) {
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!(
                    "write {write_number} is {}",
                    if write.disposition == WriteDisposition::Undone { "undone already" } else { "part of this fork" }
                ),
            )
            .with_hint("only a write sent after the fork's head can be undone; rewind to before it"));
        }
        let undo = writer.setup.program.find_undo(&write.step).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the program declares no undo for {}", write.step))
                .with_hint("add one under undo_steps")
        })?;
        let mut stack = Stack { assignments: writer.machine.stack.assignments.clone(), frames: Vec::new() };
        let assign_param = |stack: &mut Stack, (name, value)| {
            stack.assign_value(0, Assignment { name, value, source: AssignmentSource::User })
        };
        write.rows.iter().flat_map(|(_, cells)| cells.clone()).for_each(|cell| assign_param(&mut stack, cell));
        if undo.added_record.is_some() || undo.changed_record.is_some() {
            let scope = writer.setup.build_scope(&stack);
            let selectors =
                undo.added_record.iter().chain(&undo.changed_record).map(|lookup| bind_lookup(lookup, &scope));
            let selectors = selectors.collect::<Result<Vec<_>>>()?;
            compute_undo_params(
                undo,
                &scope,
                &self.rebuild_versions(&write, write_number, &selectors.iter().collect::<Vec<_>>())?,
            )?
            .into_iter()
            .for_each(|param| assign_param(&mut stack, param));
        }
        let stack = Arc::new(stack);
        let was_out_of_sync = std::mem::replace(&mut self.is_out_of_sync, true);
        let mut outcome = Ok(None);
        for state in &undo.states {
            outcome = self.run_undo_step(writer, run, connection, &write, state, &stack);
            if !matches!(outcome, Ok(None)) {
                break;
            }
        }
        // If no step needed the screen, the driver's state is unchanged.
        self.is_out_of_sync = was_out_of_sync || !connection.is_unchanged_since(run.get_head());
        if let Some(failure) = outcome? {
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!("write {write_number} still counts as sent, since in its undo {failure}"),
            )
            .with_hint("check the system of record"));
        }
        let (_, mut write_list) = run.borrow_write_list();
        self.guard.update_writes(&[write], &mut write_list, |write| write.disposition = WriteDisposition::Undone)?;
        Ok(format!("Write {write_number} is undone ({}), and the records confirm that.", undo.intent))
    }

    /// Returns why the step failed, if it did. The first step that needs the screen starts where `write` left the app.
    fn run_undo_step(
        &mut self,
        writer: &MomentWriter,
        run: &mut Run,
        connection: &mut AppConnection,
        write: &Write,
        state: &State,
        stack: &Arc<Stack>,
    ) -> Result<Option<String>> {
        let inputs = engine::Inputs { via: Via::Api, ..writer.setup.inputs.clone().with_durability(false) };
        let overrides = StepOverrides { allowed_hazards: writer.setup.options.allowed, ..StepOverrides::default() };
        loop {
            let moment = self.run_auxiliary_step(AuxiliaryStep::Undo, run, connection, writer, |context, backend| {
                engine::run_auxiliary_step(
                    AuxiliaryStep::Undo,
                    engine::ExecutionContext { inputs: &inputs, model_budget: None, ..context },
                    state,
                    stack.clone(),
                    backend,
                    &overrides,
                )
            });
            match moment? {
                moment if moment.get_pause() != Some(Pause::OutOfSync) || moment.has_acted() => {
                    return Ok(describe_stop(&moment));
                }
                _ => {}
            }
            let placeholder_moment = Moment {
                stack: writer.machine.stack.clone(),
                stop: Some(Pause::OutOfSync.into()),
                ..Moment::default()
            };
            let write_location = write.result.as_ref().and_then(|result| result.location.as_ref());
            let restore_result =
                self.restore_app(run, connection, writer, &placeholder_moment, false)?.and_then(|_| {
                    write_location
                        .map_or(Ok(()), |write_location| self.navigate_to_location(run, connection, write_location))
                });
            if let Err(cause) = restore_result {
                return Ok(Some(format!("the app could not be restored to its state after the write: {cause}")));
            }
        }
    }

    /// Deletes the records that a write added beyond its effects' expected counts. The oldest records are retained.
    fn compensate_write(&mut self, run: &mut Run, connection: &mut AppConnection, write_number: u32) -> Result<String> {
        let write = self.refresh_write(run, connection, write_number)?;
        let path = self.deployment.options.delete_path.clone();
        let path = path.ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, "deleting a record needs --delete-path")
                .with_hint("as in `backend --delete-path /api/records/{id}`")
        })?;
        let base = self
            .deployment
            .api_client
            .as_ref()
            .and_then(|api| api.base_url.clone())
            .or(self.store.as_ref().and_then(|reader| reader.store.get_base_url().cloned()));
        // Only the records that this write added count: later records belong to other writes.
        let versions = self.rebuild_versions(&write, write_number, &[])?;
        let evidence = self.reveal_evidence(&write);
        let is_preexisting = |row: &RecordRow| row.since_version <= versions.before.get_version();
        let is_from_write = |row: &RecordRow| evidence.iter_written_records().any(|record| *record == *row.record);
        let iter_surplus_rows = |effect| {
            let mut counted =
                EffectResult::evaluate_effect(effect, Some(&versions.before), Some(&versions.current)).counted_rows;
            counted.retain(|row| is_preexisting(row) || is_from_write(row));
            counted.sort_by_key(|row| (!is_preexisting(row), row.slot));
            counted.into_iter().skip(effect.count.max(1) as usize).filter(|row| !is_preexisting(row))
        };
        let surplus = write
            .effects
            .iter()
            .flat_map(iter_surplus_rows)
            .filter(|row| *row.record.get_field("id") != RecordValue::Null);
        let ids: std::collections::BTreeSet<_> =
            surplus.map(|row| row.record.get_field("id").to_text().into_owned()).collect();
        if ids.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidState,
                format!("write {write_number} left no surplus record with an id"),
            ));
        }
        let mut api = ApiClient { session: connection.api_session.clone(), ..ApiClient::new(base, 5.0) };
        ids.iter()
            .try_for_each(|id| api.delete_record(&path, id))
            .map_err(|cause| Error::new(ErrorKind::Service, format!("compensation stopped: {cause}")))?;
        Ok(format!(
            "Deleted {}: id {}.",
            format_count(ids.len(), "surplus record"),
            crate::base::text::format_list(&ids)
        ))
    }

    /// True if the entire row that starts at the head can be skipped as already sent.
    pub(crate) fn can_skip_row(
        &mut self,
        writer: &MomentWriter,
        run: &mut Run,
        connection: &mut AppConnection,
    ) -> bool {
        let starts_row = run.get_head().moment.facts.iter().any(|fact| matches!(fact, engine::Fact::NextRow(_)))
            && run.get_head().moment.stop.is_none();
        starts_row
            && LiveBackend { connection, runner: self, write_list: run.borrow_write_list().1 }
                .find_confirmed_row(&writer.setup.build_scope(&writer.machine.stack))
                .is_some()
    }
}
