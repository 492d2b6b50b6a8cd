//! One record of the system of record, and a change to one.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Secrets;
use crate::base::{Name, RecordsVersion};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RecordValue {
    Null,
    Bool(bool),
    Int(i64),
    Text(Name),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record(pub Vec<(Name, RecordValue)>);

/// Stores a record in a slot, or clears the slot. Slots are numbered in the order that records were added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SlotChange {
    pub slot: u32,
    pub record: Option<Arc<Record>>,
}

/// A record and its slot in one version of the records.
#[derive(Debug, Clone, PartialEq)]
pub struct RecordRow {
    pub slot: u32,
    /// The first version in which the slot has this content.
    pub since_version: RecordsVersion,
    pub record: Arc<Record>,
}

impl RecordValue {
    /// Formats the value as Python's `str` does, which is the form that the runtime compares.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "None".into(),
            Self::Bool(truth) => if *truth { "True" } else { "False" }.into(),
            Self::Int(number) => number.to_string().into(),
            Self::Text(text) => (**text).into(),
        }
    }
}

impl Record {
    /// A missing field is null.
    pub fn get_field(&self, field: &str) -> &RecordValue {
        self.0.iter().find(|(name, _)| **name == *field).map_or(&RecordValue::Null, |(_, value)| value)
    }

    pub fn set_field(&mut self, field: &Name, value: RecordValue) {
        match self.0.iter_mut().find(|(name, _)| name == field) {
            Some((_, existing)) => *existing = value,
            None => self.0.push((field.clone(), value)),
        }
    }

    pub fn matches_selector(&self, selector: &[(Name, Name)]) -> bool {
        selector.iter().all(|(field, expected)| Secrets::could_equal(&self.get_field(field).to_text(), expected))
    }

    /// True if both have the same `id` or, without one, the same content.
    pub fn is_same_record(&self, other: &Self) -> bool {
        match self.get_field("id") {
            RecordValue::Null => self == other,
            id => id == other.get_field("id"),
        }
    }

    /// True if a field other than `id` has one of `values`, or contains one that is not short.
    pub fn contains_any_value(&self, values: &[&Name]) -> bool {
        const MIN_SUBSTRING_LENGTH: usize = 4;
        let mut texts = self.0.iter().filter(|(name, _)| &**name != "id").map(|(_, field)| field.to_text());
        texts.any(|text| {
            values
                .iter()
                .any(|value| text == ***value || value.len() >= MIN_SUBSTRING_LENGTH && text.contains(&***value))
        })
    }

    /// Converts its fields to a selector that it matches.
    pub fn to_selector(&self) -> Vec<(Name, Name)> {
        self.0.iter().map(|(field, value)| (field.clone(), value.to_text().into())).collect()
    }

    pub fn map_text(&self, mut map: impl FnMut(&Name) -> Name) -> Self {
        let mut map_value = |value: &RecordValue| {
            if let RecordValue::Text(text) = value { RecordValue::Text(map(text)) } else { value.clone() }
        };
        Self(self.0.iter().map(|(field, value)| (field.clone(), map_value(value))).collect())
    }
}

impl SlotChange {
    /// Reuses the allocations of the field names that equal those of `previous`, to save memory.
    pub fn share_field_names(&mut self, previous: Option<&Self>) {
        let fields = self.record.as_mut().and_then(Arc::get_mut).into_iter().flat_map(|record| &mut record.0);
        let previous_fields =
            previous.and_then(|previous| previous.record.as_ref()).into_iter().flat_map(|record| &record.0);
        fields
            .zip(previous_fields)
            .filter(|(field, previous_field)| field.0 == previous_field.0)
            .for_each(|(field, previous_field)| field.0 = previous_field.0.clone());
    }

    pub fn map_text(self, map: impl FnMut(&Name) -> Name) -> Self {
        Self { record: self.record.map(|record| Arc::new(record.map_text(map))), ..self }
    }
}
