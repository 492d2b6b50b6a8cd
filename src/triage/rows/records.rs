//! Decides rows by what the system of record contains now. It only reads.

use std::collections::HashMap;

use super::job::ListedRow;
use super::reason::{RowReason, RowStatus};
use crate::base::text::to_compact_lowercase;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{BoundEffect, EffectResult, Record, Records, Scope, Truth, are_effects_satisfied, bind_effect};
use crate::program::{EffectKind, Selector, StateKind, Step};
use crate::services::RecordStore;

#[derive(Debug, Clone, Copy, PartialEq)]
enum RecordPresence {
    Present,
    Absent,
    Partial,
    /// The effects or the store's answer cannot tell.
    Undecidable,
}

/// One read of the store.
struct StoreReading {
    records: Records,
    is_complete: bool,
}

/// Returns the selectors of the records that `effect` creates. The idempotency key is omitted, as each run has its own.
fn list_created_selectors(effect: &BoundEffect) -> Vec<Selector<Name>> {
    match effect.kind {
        EffectKind::RecordWritten if effect.count > 0 => vec![effect.selector.clone()],
        EffectKind::ExactNewSet => {
            effect.new_records.iter().map(|member| [&effect.selector[..], member].concat()).collect()
        }
        _ => Vec::new(),
    }
}

/// True if `record` may be what an app stored for `selector`, after changing case or spaces, or losing a value's end.
fn is_similar_record(record: &Record, selector: &Selector<Name>) -> bool {
    let mut has_equal_field = selector.is_empty();
    let is_similar = selector.iter().all(|(field, expected)| {
        let [actual, expected] = [&*record.get_field(field).to_text(), expected].map(to_compact_lowercase);
        has_equal_field |= actual == expected;
        expected.starts_with(&actual) || actual.starts_with(&expected)
    });
    is_similar && (has_equal_field || selector.len() == 1)
}

/// `is_sent` is true if the write may have been sent, in which case a similar record may be its result.
fn find_step_presence(
    step: &Step,
    row: &ListedRow,
    scope: &Scope,
    reading: &StoreReading,
    is_sent: bool,
) -> RecordPresence {
    let records = &reading.records;
    let effects = step.get_effects(step.effects.is_empty());
    let bound_effects =
        effects.iter().map(|effect| bind_effect(&crate::program::Effect { key: None, ..effect.clone() }, scope));
    let Ok(bound_effects) = bound_effects.collect::<Result<Vec<_>, _>>() else { return RecordPresence::Undecidable };
    let iter_params = || effects.iter().flat_map(|effect| effect.iter_params());
    let selectors: Vec<_> = bound_effects.iter().flat_map(list_created_selectors).collect();
    let has_run_id = selectors.iter().flatten().any(|(_, value)| *value == scope.inputs.run_id.0);
    if bound_effects.is_empty() || has_run_id || effects.iter().any(|effect| effect.placeholder) {
        return RecordPresence::Undecidable;
    }
    let row_values: Vec<_> = row.cells.iter().map(|(_, value)| value.clone()).collect();
    let is_specific = iter_params().any(|name| row.cells.iter().any(|(column, _)| column == name));
    let has_surplus = bound_effects.iter().any(|effect| {
        effect.kind == EffectKind::RecordWritten
            && records.list_matching_rows(&effect.selector).len() as i64 > effect.count
    });
    let has_trace = || {
        let is_updated = |effect: &BoundEffect| {
            effect.kind == EffectKind::FieldEquals
                && EffectResult::evaluate_effect(effect, None, Some(records)).get_truth() == Truth::True
        };
        let has_similar_record = || {
            records
                .list_rows()
                .iter()
                .any(|stored| selectors.iter().any(|selector| is_similar_record(&stored.record, selector)))
        };
        selectors.iter().any(|selector| !records.list_matching_rows(selector).is_empty())
            || bound_effects.iter().any(is_updated)
            || is_sent && has_similar_record()
    };
    match are_effects_satisfied(&bound_effects, &row_values, records) {
        true if is_specific && !has_surplus => RecordPresence::Present,
        true if is_specific => RecordPresence::Partial,
        false if !selectors.is_empty() && has_trace() && is_specific && is_sent => RecordPresence::Partial,
        false if !selectors.is_empty() && !has_trace() && reading.is_complete => RecordPresence::Absent,
        _ => RecordPresence::Undecidable,
    }
}

struct RecordLookups<'s> {
    store: &'s RecordStore,
    /// Keyed by the values of the store's parameters.
    readings: HashMap<Vec<Option<String>>, StoreReading>,
}

impl RecordLookups<'_> {
    fn read_store(&mut self, scope: &Scope) -> Result<&StoreReading> {
        let key: Vec<_> = self.store.iter_param_names().map(|name| scope.get_value(name).map(str::to_owned)).collect();
        if !self.readings.contains_key(&key) {
            let listing = self.store.bind_params(scope)?.read_records().map_err(|cause| {
                Error::new(ErrorKind::Service, format!("cannot read the system of record: {cause}"))
                    .with_hint("without --config, the rows are listed by the reports alone")
            })?;
            let reading = StoreReading {
                records: Records::from_records(&listing.records),
                is_complete: listing.unread_page.is_none(),
            };
            self.readings.insert(key.clone(), reading);
        }
        Ok(&self.readings[&key])
    }

    fn find_presence(&mut self, row: &ListedRow) -> Result<RecordPresence> {
        let program = &row.job.setup.program;
        let steps = row.job.list_write_steps();
        // A value that an inner loop or a decision supplies is not among the row's.
        let has_other_values = row.job.list_row_states().iter().any(|state| matches!(state.kind, StateKind::Loop(_)))
            || program.states.values().any(|state| {
                let StateKind::Decision(decision) = &state.kind else { return false };
                steps
                    .iter()
                    .flat_map(|step| step.iter_all_effects())
                    .any(|effect| effect.iter_params().any(|name| *name == decision.output_param))
            });
        let inputs = crate::engine::Inputs { run_id: row.job.setup.inputs.run_id.clone(), ..row.build_inputs() };
        let stack = Default::default();
        let scope = Scope::new(program, &inputs, &stack);
        let has_secret = steps
            .iter()
            .flat_map(|step| step.iter_all_effects())
            .flat_map(|effect| effect.iter_params())
            .any(|name| program.secrets.contains(name));
        let lacks_store_param = self.store.iter_param_names().any(|name| scope.get_value(name).is_none());
        let lacks_effects = steps.iter().all(|step| step.iter_all_effects().next().is_none());
        if lacks_effects || has_other_values || has_secret || lacks_store_param || row.job.is_simulated() {
            return Ok(RecordPresence::Undecidable);
        }
        let reading = self.read_store(&scope)?;
        let is_sent = row.get_status() == RowStatus::Unknown;
        let presences: Vec<_> =
            steps.iter().map(|step| find_step_presence(step, row, &scope, reading, is_sent)).collect();
        Ok(match presences[0] {
            first if presences.iter().all(|presence| *presence == first) => first,
            _ if presences
                .iter()
                .any(|presence| matches!(presence, RecordPresence::Present | RecordPresence::Partial)) =>
            {
                RecordPresence::Partial
            }
            _ => RecordPresence::Undecidable,
        })
    }
}

/// Updates the reason of each of `rows`. Returns false if the store has none of the rows that it once confirmed, in
/// which case it may be another store, and an absent record proves nothing.
pub(super) fn apply_records(rows: &mut [ListedRow], store: &RecordStore) -> Result<bool> {
    use RowReason::*;
    let mut lookups = RecordLookups { store, readings: HashMap::new() };
    let presences = rows.iter().map(|row| lookups.find_presence(row)).collect::<Result<Vec<_>>>()?;
    let has_confirmed_row =
        |expected| rows.iter().zip(&presences).any(|(row, presence)| row.reason == Confirmed && *presence == expected);
    let is_plausible = has_confirmed_row(RecordPresence::Present) || !has_confirmed_row(RecordPresence::Absent);
    for (row, presence) in rows.iter_mut().zip(presences) {
        row.reason = match (presence, row.reason) {
            (_, NoWrite | Omitted | Running | RolledBack)
            | (RecordPresence::Present | RecordPresence::Partial, Conflict) => row.reason,
            (RecordPresence::Present, _) => InRecords,
            (RecordPresence::Partial, _) if row.get_status() != RowStatus::Done => PartlyInRecords,
            (RecordPresence::Absent, Confirmed | Conflict) => MissingFromRecords,
            // An app may take its time to save, so only a write that has long been sent counts as lost.
            (RecordPresence::Absent, reason) if reason.get_status() != RowStatus::NotDone => {
                let is_lost = is_plausible && reason != AwaitingCheck && !row.run.source.is_recently_modified();
                match reason {
                    _ if is_lost => NotInRecords,
                    Unverified => MissingFromRecords,
                    _ => reason,
                }
            }
            _ => row.reason,
        };
    }
    Ok(is_plausible)
}
