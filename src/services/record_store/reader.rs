//! Reads a store for one run: it redacts the fields that may not be stored, and reads record pages in a browser.
//!
//! Both change the form of a value, and effects compare values exactly. So a value that equals one which an effect
//! expects is given in that expected form, which the run's own inputs contain in any case.

use std::collections::HashMap;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::record_page::{PageValue, RecordPageReader};
use super::{RecordListing, RecordStore, RecordStoreKind};
use crate::base::{Name, Result};
use crate::engine::{PARTIAL_VALUE_SUFFIX, Record, RecordValue, Scope, evaluate_expression};
use crate::program::{Expression, Step};

pub struct StoreReader {
    pub store: RecordStore,
    page_reader: Box<dyn RecordPageReader>,
    /// Gives equal values equal placeholders, without letting a run's recipient test a guess. `None` if unneeded.
    redaction_hasher: Option<Hmac<Sha256>>,
    /// The values that effects expect, by their field and their normal form.
    expected_values: HashMap<Name, HashMap<String, Name>>,
}

/// Lists the values that `expression` has in the rows of the run's worklists.
fn list_row_values(expression: &Expression, scope: &Scope) -> Vec<Name> {
    let name = match expression {
        Expression::Literal(_) => return Vec::new(),
        Expression::Param { map: Some(map), .. } => return map.iter().map(|(_, value)| value.clone()).collect(),
        Expression::Param { name, map: None } => name,
    };
    let program = scope.program;
    let worklists = program.iter_loops().filter_map(|spec| scope.inputs.find_worklist(program, &spec.relation));
    let cells = worklists.flat_map(|rows| (0..rows.len()).flat_map(|index| rows.iter_row(index)));
    cells.filter(|(column, _)| *column == &**name).map(|(_, value)| value.into()).collect()
}

impl StoreReader {
    /// `store` has its parameters bound. `load_key` is called only if it redacts any field.
    pub fn new(
        store: RecordStore,
        scope: &Scope,
        page_reader: Box<dyn RecordPageReader>,
        load_key: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let key = (!store.redactions.is_empty()).then(load_key).transpose()?;
        let redaction_hasher = key.map(|key| Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"));
        let mut reader = Self { store, page_reader, redaction_hasher, expected_values: HashMap::new() };
        for step in scope.program.states.values().filter_map(|state| state.get_step()) {
            reader.add_values(step, |expression| list_row_values(expression, scope));
            reader.add_expected_values(step, scope);
        }
        Ok(reader)
    }

    /// Adds the values that the effects of `step` expect in `scope`, which a run may have computed since its start.
    pub fn add_expected_values(&mut self, step: &Step, scope: &Scope) {
        self.add_values(step, |expression| Vec::from_iter(evaluate_expression(expression, scope).ok()));
    }

    fn add_values(&mut self, step: &Step, list_values: impl Fn(&Expression) -> Vec<Name>) {
        for (field, expression) in step.iter_all_effects().flat_map(|effect| effect.iter_field_values()) {
            let location = match &self.store.kind {
                RecordStoreKind::Page(page) => page.find_field(field),
                _ => None,
            };
            if location.is_some() || self.store.is_redacted(field) {
                let normalize = |value: &Name| location.map_or(value.to_string(), |at| at.normalize_expected(value));
                let values = list_values(expression).into_iter().map(|value| (normalize(&value), value));
                self.expected_values.entry(field.clone()).or_default().extend(values);
            }
        }
    }

    /// Returns what replaces the value `text` of `field`: its expected form, or else a placeholder if it is redacted.
    fn find_replacement(&self, field: &str, text: &str) -> Option<Name> {
        self.expected_values.get(field).and_then(|values| values.get(text)).cloned().or_else(|| {
            let hasher = self.redaction_hasher.clone().filter(|_| self.store.is_redacted(field))?;
            Some(format!("[redacted {}]", hex::encode(&hasher.chain_update(text).finalize().into_bytes()[..8])).into())
        })
    }

    fn convert_page_value(&self, PageValue { field, text, is_partial }: PageValue) -> (Name, RecordValue) {
        let text = self.find_replacement(&field, &text).unwrap_or(text.into());
        (field, RecordValue::Text(if is_partial { format!("{text}{PARTIAL_VALUE_SUFFIX}").into() } else { text }))
    }

    /// Returns all records, or the reason that they cannot be read.
    pub fn read_records(&mut self) -> Result<RecordListing, String> {
        if let RecordStoreKind::Page(page) = &self.store.kind {
            let params = self.store.list_bound_params();
            let rows = page.parse_rows(self.page_reader.read_page(page, &page.build_url(&params)?)?, &params)?;
            let build_record = |row: Vec<PageValue>| {
                let values = row.into_iter().filter(|value| !self.store.dropped_fields.contains(&value.field));
                Record(values.map(|value| self.convert_page_value(value)).collect())
            };
            return Ok(rows.into_iter().map(build_record).collect::<Vec<_>>().into());
        }
        let mut listing = self.store.read_records()?;
        for (field, value) in listing.records.iter_mut().flat_map(|record| &mut record.0) {
            // A null is absent, not private, and an effect's identity field must remain null.
            if self.store.is_redacted(field)
                && *value != RecordValue::Null
                && let Some(replacement) = self.find_replacement(field, &value.to_text())
            {
                *value = RecordValue::Text(replacement);
            }
        }
        Ok(listing)
    }
}
