//! The mutable state of a scripted app, excluding its records. It is stored with every moment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Name, Result};
use crate::run::ScriptedWrite;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct SimState {
    /// The current time in ticks, and the time at which `screen` was entered.
    pub ticks: u64,
    #[serde(rename = "entered")]
    pub screen_entry_tick: u64,
    pub screen: Name,
    pub focus: Name,
    /// Empty fields are omitted.
    pub fields: BTreeMap<Name, Name>,
    pub counters: BTreeMap<u64, i64>,
    /// Delayed writes with their due times in seconds, in ascending order.
    #[serde(rename = "lagging")]
    pub pending_writes: Vec<(f64, ScriptedWrite)>,
    /// Whether the record store is down. `None` until a rule sets it.
    pub store_down: Option<bool>,
    pub last_id: i64,
}

impl SimState {
    pub fn from_checkpoint(checkpoint: &[u8]) -> Result<Self> {
        postcard::from_bytes(checkpoint).map_err(|cause| {
            Error::new(ErrorKind::Corrupt, format!("the scripted app's checkpoint is damaged: {cause}"))
                .with_source(cause)
        })
    }

    pub fn get_field_value(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", |content| content)
    }

    /// Replaces each `{Field}` in `text` with that field's value. Substituted values are not expanded again.
    pub fn expand_placeholders(&self, text: &Name) -> Name {
        if !text.contains('{') {
            return text.clone();
        }
        let mut segments = text.split('{');
        let mut expanded = segments.next().unwrap_or_default().to_owned();
        for segment in segments {
            match segment.split_once('}').filter(|(field, _)| !field.is_empty()) {
                Some((field, rest)) => expanded.extend([self.get_field_value(field), rest]),
                None => expanded.extend(["{", segment]),
            }
        }
        expanded.into()
    }

    /// Returns a copy with `transform` applied to the field values and to the text of the pending writes.
    pub fn map_text(&self, mut transform: impl FnMut(&Name) -> Name) -> Self {
        Self {
            fields: self.fields.iter().map(|(field, content)| (field.clone(), transform(content))).collect(),
            pending_writes: self
                .pending_writes
                .iter()
                .map(|(due_time, write)| (*due_time, write.map_text(&mut transform)))
                .collect(),
            ..self.clone()
        }
    }
}
