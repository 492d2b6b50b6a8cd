//! The cases in which a record page cannot decide an effect, since it shows less than the app has stored.

use super::{BoundEffect, Record, Records, Secrets};
use crate::base::Name;
use crate::program::EffectKind;

/// Ends a value that the page shows shortened, or not in its date format. No expected value equals such a value.
pub const PARTIAL_VALUE_SUFFIX: &str = " [partial]";

/// Returns a field whose value is partial in one of `records` that `effect` may be about.
pub(super) fn find_partial_field(effect: &BoundEffect, records: &Records) -> Option<Name> {
    let selector = effect.build_keyed_selector();
    let is_new_set = effect.kind == EffectKind::ExactNewSet;
    let selected_fields = selector.iter().chain(effect.new_records.iter().flatten()).map(|(field, _)| field);
    let compared_field = effect.field.as_ref().filter(|_| effect.kind == EffectKind::FieldEquals);
    let fields = selected_fields.chain(compared_field).chain(is_new_set.then_some(&effect.identity_field));
    let is_partial = |record: &Record, field: &Name| record.get_field(field).to_text().ends_with(PARTIAL_VALUE_SUFFIX);
    let could_match = |record: &Record| {
        selector.iter().all(|(field, expected)| {
            is_partial(record, field) || Secrets::could_equal(&record.get_field(field).to_text(), expected)
        })
    };
    let rows = records.list_rows();
    let mut candidates = rows.iter().filter(|row| is_new_set || could_match(&row.record));
    candidates.find_map(|row| fields.clone().find(|field| is_partial(&row.record, field))).cloned()
}
