//! Why no record matches an effect: the record that nearly does, or what is known of the store.

use super::describe::format_record;
use super::value_difference::ValueDifference;
use crate::base::text::{format_count, format_suggestion};
use crate::base::{Name, RecordsVersion};
use crate::engine::{Record, RecordRow, RecordValue, Records, Secrets};

/// Besides those that changed, this many of the latest records are compared.
const MAX_COMPARED_COUNT: usize = 2000;
const MAX_LISTED_DIFFERENCES: usize = 3;

#[derive(Debug)]
pub(super) struct FieldDifference {
    field: Name,
    expected: Name,
    actual: Name,
    kind: ValueDifference,
}

#[derive(Debug)]
pub(super) enum RecordMiss {
    /// No record has `field`. The store's fields are `known_fields`.
    UnknownField {
        field: Name,
        known_fields: Vec<Name>,
    },
    NearMatch {
        row: RecordRow,
        is_new: bool,
        differences: Vec<FieldDifference>,
    },
    /// The effect counts only new records, and this many that match are older than the write.
    OnlyOlder {
        row_count: usize,
    },
    NothingChanged,
}

impl FieldDifference {
    /// Returns `None` if `actual` is, or before its secrets were concealed may have been, `expected`.
    pub fn from_values(field: &Name, expected: &Name, actual: &str) -> Option<Self> {
        if Secrets::could_equal(actual, expected) {
            return None;
        }
        let actual = Secrets::mask_concealed_text(&actual.into());
        Some(Self {
            field: field.clone(),
            expected: expected.clone(),
            kind: ValueDifference::from_values(expected, &actual),
            actual,
        })
    }

    pub fn format_difference(&self) -> String {
        format!("{} is {}", self.field, self.kind.format_comparison(&self.expected, &self.actual))
    }
}

/// Names `record` by its id, or else by its fields.
pub(super) fn format_record_label(record: &Record) -> String {
    match record.get_field("id") {
        RecordValue::Null => format!("({})", format_record(record)),
        id => format_record(&Record(vec![("id".into(), id.clone())])),
    }
}

/// Lists the records that were added or changed since `baseline`.
pub(super) fn list_changed_rows(records: &Records, baseline: RecordsVersion) -> Vec<RecordRow> {
    let differences = records.list_differences(baseline).into_iter();
    let is_changed =
        |before: &Option<RecordRow>, row: &RecordRow| before.as_ref().is_none_or(|before| before.record != row.record);
    differences.filter_map(|(before, row)| row.filter(|row| is_changed(&before, row))).collect()
}

fn find_unknown_field(selector: &[(Name, Name)], rows: &[RecordRow]) -> Option<RecordMiss> {
    let has_field = |field: &Name| rows.iter().any(|row| row.record.0.iter().any(|(name, _)| name == field));
    let (field, _) = selector.iter().find(|(field, value)| &**value != "None" && !has_field(field))?;
    let known_fields = rows.last()?.record.0.iter().map(|(name, _)| name.clone()).collect();
    Some(RecordMiss::UnknownField { field: field.clone(), known_fields })
}

impl RecordMiss {
    /// Explains why too few of `records` match `selector`, after a write whose records had the version `baseline`.
    /// A record that is older than the write is named only if it differs in form alone.
    pub fn from_records(
        selector: &[(Name, Name)],
        records: &Records,
        baseline: Option<RecordsVersion>,
    ) -> Option<Self> {
        let changed_rows = baseline.map(|baseline| list_changed_rows(records, baseline));
        let (latest_rows, _) = records.list_latest_rows(MAX_COMPARED_COUNT);
        let compare_row = |row: &RecordRow| -> Vec<_> {
            let compare_field = |(field, expected): &(Name, Name)| {
                FieldDifference::from_values(field, expected, &row.record.get_field(field).to_text())
            };
            selector.iter().filter_map(compare_field).collect()
        };
        let count_substantial =
            |differences: &[FieldDifference]| differences.iter().filter(|field| !field.kind.is_cosmetic()).count();
        let find_nearest = |rows: &[RecordRow], is_new| {
            let compared = rows.iter().rev().take(MAX_COMPARED_COUNT).map(|row| (row, compare_row(row)));
            let candidates =
                compared.filter(|(_, fields)| !fields.is_empty() && (is_new || count_substantial(fields) == 0));
            let (row, differences) = candidates.min_by_key(|(_, fields)| (count_substantial(fields), fields.len()))?;
            Some(Self::NearMatch { row: row.clone(), is_new, differences })
        };
        let older_count =
            || records.list_matching_rows(selector).iter().filter(|row| Some(row.since_version) <= baseline).count();
        find_unknown_field(selector, &latest_rows)
            .or_else(|| find_nearest(changed_rows.as_ref()?, true))
            .or_else(|| Some(older_count()).filter(|count| *count > 0).map(|row_count| Self::OnlyOlder { row_count }))
            .or_else(|| find_nearest(&latest_rows, false))
            .or_else(|| changed_rows.as_ref()?.is_empty().then_some(Self::NothingChanged))
    }

    pub fn format_clause(&self) -> String {
        match self {
            Self::UnknownField { field, known_fields } => {
                let suggestion = format_suggestion(field, known_fields.iter().map(|name| &**name));
                format!("no record has the field {field} ({suggestion})")
            }
            Self::NearMatch { row, is_new, differences } => {
                let differences =
                    differences.iter().take(MAX_LISTED_DIFFERENCES).map(FieldDifference::format_difference);
                format!(
                    "in the {} {}, {}",
                    if *is_new { "new or changed record" } else { "older record" },
                    format_record_label(&row.record),
                    differences.collect::<Vec<_>>().join(", and ")
                )
            }
            Self::OnlyOlder { row_count } => format!("{} matched before the write", format_count(*row_count, "record")),
            Self::NothingChanged => "no record was added or changed".to_owned(),
        }
    }
}
