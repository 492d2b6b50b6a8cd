//! The changes that a step is expected to make to the records.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::base::Name;
use crate::base::text::quote_json;
use crate::document::{Node, Offset};

/// Record fields and the values that they must have.
pub type Selector<V> = Vec<(Name, V)>;

/// The change that a step must make in the system of record. `V` is an [`Expression`] as written, and text
/// once it is bound to a run's parameters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect<V = Expression> {
    pub kind: EffectKind,
    pub selector: Selector<V>,
    pub field: Option<Name>,
    pub value: Option<V>,
    pub count: i64,
    pub new_records: Vec<Selector<V>>,
    pub identity_field: Name,
    pub key: Option<V>,
    pub key_field: Name,
    pub new_only: bool,
    pub forbid_loss: bool,
    pub forbid_change: bool,
    pub irreversible: bool,
    pub placeholder: bool,
    pub timeout: f64,
    #[serde(rename = "at")]
    pub offset: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EffectKind {
    RecordWritten,
    FieldEquals,
    ExactNewSet,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    Literal(Name),
    Param { name: Name, map: Option<Vec<(Name, Name)>> },
}

impl EffectKind {
    pub fn get_keyword(self) -> &'static str {
        match self {
            Self::RecordWritten => "record_written",
            Self::FieldEquals => "field_equals",
            Self::ExactNewSet => "exact_new_set",
        }
    }
}

impl Effect {
    /// Yields each field that the effect compares, with the value that it expects.
    pub fn iter_field_values(&self) -> impl Iterator<Item = (&Name, &Expression)> {
        let selected = self.selector.iter().chain(self.new_records.iter().flatten());
        let key = self.key.as_ref().map(|key| (&self.key_field, key));
        selected.map(|(field, value)| (field, value)).chain(self.field.iter().zip(&self.value)).chain(key)
    }

    pub fn iter_params(&self) -> impl Iterator<Item = &Name> {
        let selected = self.selector.iter().chain(self.new_records.iter().flatten()).map(|(_, value)| value);
        selected
            .chain(&self.value)
            .chain(&self.key)
            .filter_map(|value| if let Expression::Param { name, .. } = value { Some(name) } else { None })
    }
}

impl<V> Effect<V> {
    /// Returns a copy of the effect with `bind` applied to each value.
    pub fn try_map_values<T, E>(&self, bind: impl Fn(&V) -> Result<T, E>) -> Result<Effect<T>, E> {
        let bind_selector = |pairs: &Selector<V>| {
            pairs.iter().map(|(field, value)| Ok((field.clone(), bind(value)?))).collect::<Result<_, E>>()
        };
        Ok(Effect {
            kind: self.kind,
            selector: bind_selector(&self.selector)?,
            field: self.field.clone(),
            value: self.value.as_ref().map(&bind).transpose()?,
            count: self.count,
            new_records: self.new_records.iter().map(bind_selector).collect::<Result<_, E>>()?,
            identity_field: self.identity_field.clone(),
            key: self.key.as_ref().map(&bind).transpose()?,
            key_field: self.key_field.clone(),
            new_only: self.new_only,
            forbid_loss: self.forbid_loss,
            forbid_change: self.forbid_change,
            irreversible: self.irreversible,
            placeholder: self.placeholder,
            timeout: self.timeout,
            offset: self.offset,
        })
    }

    /// Whether the records must be readable before the action.
    pub fn needs_baseline(&self) -> bool {
        self.forbid_loss || self.new_only || self.kind == EffectKind::ExactNewSet
    }
}

impl Effect<Name> {
    /// Returns its selector, with its idempotency key as one more field.
    pub fn build_keyed_selector(&self) -> Selector<Name> {
        self.selector.iter().cloned().chain(self.key.clone().map(|key| (self.key_field.clone(), key))).collect()
    }
}

impl Expression {
    pub fn from_node(node: &Node) -> Self {
        let parse_map = |map: &Node| map.iter_entries().map(|(from, to)| (from.into(), to.as_str().into())).collect();
        match node["param"].to_name() {
            Some(name) => Self::Param { name, map: node["map"].as_option().map(parse_map) },
            None => Self::Literal(node["literal"].as_str().into()),
        }
    }
}

impl Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Literal(text) => f.write_str(&quote_json(text)),
            Self::Param { name, .. } => write!(f, "{{{name}}}"),
        }
    }
}
