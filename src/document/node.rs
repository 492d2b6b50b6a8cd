//! The tree that both parsers build. Accessors never fail: a value that is absent or has another type
//! reads as empty, so that validation can continue after an error.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Index;

use super::Offset;

#[derive(Debug, Clone, Default)]
pub struct Node<'a> {
    /// The offset of the node's key, or of the node itself if it has no key.
    pub offset: Offset,
    pub value: NodeValue<'a>,
}

pub type MapEntries<'a> = Vec<(Cow<'a, str>, Node<'a>)>;

#[derive(Debug, Clone, Default)]
pub enum NodeValue<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer outside the range of `i64`, with its exact digits.
    BigInt(serde_json::Number),
    Float(f64),
    Text(Cow<'a, str>),
    /// An unquoted YAML scalar. The field's declared type determines its type, so `007` and `no` remain
    /// text in a text field.
    Plain(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Map(MapEntries<'a>),
}

impl NodeValue<'_> {
    /// Parses a decimal integer of any length. Returns `None` for other text, and for a spelling that
    /// printing the integer would not reproduce, such as `007` or `+7`.
    pub(super) fn parse_integer(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text);
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) || digits.starts_with('0') && text != "0" {
            return None;
        }
        match text.parse() {
            Ok(number) => Some(Self::Int(number)),
            Err(_) => text.parse().ok().map(Self::BigInt),
        }
    }
}

static ABSENT: Node<'static> = Node { offset: 0, value: NodeValue::Null };

impl<'a> Index<&str> for Node<'a> {
    type Output = Node<'a>;

    fn index(&self, key: &str) -> &Node<'a> {
        self.find_child(key).unwrap_or(&ABSENT)
    }
}

impl<'a> Node<'a> {
    pub fn from_text(offset: Offset, text: impl Into<Cow<'a, str>>) -> Self {
        Self { offset, value: NodeValue::Text(text.into()) }
    }

    pub fn from_items(offset: Offset, items: impl IntoIterator<Item = Self>) -> Self {
        Self { offset, value: NodeValue::List(items.into_iter().collect()) }
    }

    pub fn from_entries(offset: Offset, entries: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self { offset, value: NodeValue::Map(entries.into_iter().map(|(key, node)| (key.into(), node)).collect()) }
    }

    pub fn find_child(&self, key: &str) -> Option<&Self> {
        self.iter_entries().find(|(name, _)| is_same_key(name, key)).map(|(_, node)| node)
    }

    pub fn find_child_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.iter_entries_mut().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    /// Replaces this node with a mapping that contains it under `key`.
    pub fn wrap_in_map(&mut self, key: &'static str) {
        *self = Self::from_entries(self.offset, [(key, std::mem::take(self))]);
    }

    /// Calls `wrap_in_map` if this node is text.
    pub fn wrap_text_in_map(&mut self, key: &'static str) {
        if self.as_text().is_some() {
            self.wrap_in_map(key);
        }
    }

    /// Inserts `node` under `key`, if this node is a mapping without that key.
    pub fn insert_if_absent(&mut self, key: &'static str, node: Self) {
        if self.find_child(key).is_none()
            && let NodeValue::Map(entries) = &mut self.value
        {
            entries.push((key.into(), node));
        }
    }

    /// Returns this node, or `None` if it is null or absent.
    pub fn as_option(&self) -> Option<&Self> {
        (!matches!(self.value, NodeValue::Null)).then_some(self)
    }

    pub fn is_present(&self) -> bool {
        self.as_option().is_some()
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            NodeValue::Text(text) | NodeValue::Plain(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the text, or an empty string if this node is not text.
    pub fn as_str(&self) -> &str {
        self.as_text().unwrap_or("")
    }

    pub fn to_name(&self) -> Option<crate::base::Name> {
        self.as_text().map(Into::into)
    }

    pub fn is_true(&self) -> bool {
        matches!(self.value, NodeValue::Bool(true))
    }

    /// An integer outside the range of `i64` saturates.
    pub fn as_int(&self) -> Option<i64> {
        match &self.value {
            NodeValue::Int(number) => Some(*number),
            NodeValue::BigInt(number) => Some(if number.as_str().starts_with('-') { i64::MIN } else { i64::MAX }),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.value {
            NodeValue::Int(number) => Some(number as f64),
            NodeValue::BigInt(ref number) => number.as_f64(),
            NodeValue::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn get_items(&self) -> &[Self] {
        if let NodeValue::List(items) = &self.value { items } else { &[] }
    }

    pub fn get_items_mut(&mut self) -> &mut [Self] {
        if let NodeValue::List(items) = &mut self.value { items } else { &mut [] }
    }

    pub fn iter_entries(&self) -> impl ExactSizeIterator<Item = (&str, &Self)> + Clone {
        let entries: &[_] = if let NodeValue::Map(entries) = &self.value { entries } else { &[] };
        entries.iter().map(|(key, node)| (&**key, node))
    }

    pub fn iter_entries_mut(&mut self) -> impl Iterator<Item = (&str, &mut Self)> {
        let entries: &mut [_] = if let NodeValue::Map(entries) = &mut self.value { entries } else { &mut [] };
        entries.iter_mut().map(|(key, node)| (&**key, node))
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            NodeValue::Null => serde_json::Value::Null,
            NodeValue::Bool(boolean) => (*boolean).into(),
            NodeValue::Int(number) => (*number).into(),
            NodeValue::BigInt(number) => number.clone().into(),
            NodeValue::Float(number) => (*number).into(),
            NodeValue::Text(text) | NodeValue::Plain(text) => (**text).into(),
            NodeValue::List(items) => items.iter().map(Self::to_json).collect(),
            NodeValue::Map(entries) => entries.iter().map(|(key, node)| (key.to_string(), node.to_json())).collect(),
        }
    }

    /// Returns the name of the value's type, for error messages.
    pub fn describe_type(&self) -> &'static str {
        match self.value {
            NodeValue::Null => "nothing",
            NodeValue::Bool(_) => "true or false",
            NodeValue::Int(_) | NodeValue::BigInt(_) | NodeValue::Float(_) => "a number",
            NodeValue::Text(_) | NodeValue::Plain(_) => "text",
            NodeValue::List(_) => "a list",
            NodeValue::Map(_) => "a mapping",
        }
    }

    /// Converts an unquoted scalar to a boolean, to a number that formats back to the same text, or else to text.
    pub fn infer_scalar_type(&mut self) {
        let NodeValue::Plain(text) = &mut self.value else { return };
        self.value = match (&**text, NodeValue::parse_integer(text), text.parse::<f64>()) {
            ("true" | "True" | "TRUE", ..) => NodeValue::Bool(true),
            ("false" | "False" | "FALSE", ..) => NodeValue::Bool(false),
            (_, Some(integer), _) => integer,
            (_, _, Ok(number)) if number.is_finite() && format_python_float(number) == *text => {
                NodeValue::Float(number)
            }
            _ => NodeValue::Text(std::mem::take(text)),
        };
    }

    /// For duplicate keys, retains the last value at the index of the first, as Python does.
    pub(super) fn remove_duplicate_keys(&mut self, report_duplicate: &mut impl FnMut(&str, Offset)) {
        let entries = match &mut self.value {
            NodeValue::Map(entries) => entries,
            NodeValue::List(items) => {
                return items.iter_mut().for_each(|item| item.remove_duplicate_keys(report_duplicate));
            }
            _ => return,
        };
        if may_have_duplicate_keys(entries) {
            let mut indices = foldhash::HashMap::default();
            for (key, node) in std::mem::take(entries) {
                let index = *indices.entry(key.clone()).or_insert(entries.len());
                if let Some((_, previous)) = entries.get_mut(index) {
                    report_duplicate(&key, node.offset);
                    *previous = node;
                } else {
                    entries.push((key, node));
                }
            }
        }
        entries.iter_mut().for_each(|(_, node)| node.remove_duplicate_keys(report_duplicate));
    }
}

/// Keys of equal length nearly always differ in their last byte, so comparing it first avoids a full comparison.
fn is_same_key(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().last() == b.as_bytes().last() && a == b
}

/// False only if all keys are distinct. A key is compared with the previous keys only if its hash bit is already set.
fn may_have_duplicate_keys(entries: &MapEntries) -> bool {
    let mut bits = [0u64; 32];
    let hasher = foldhash::fast::FixedState::default();
    entries.len() > 256
        || entries.iter().enumerate().any(|(index, (key, _))| {
            let hash = hasher.hash_one(key) as usize;
            let word = &mut bits[hash / 64 % 32];
            let bit = 1 << (hash % 64);
            std::mem::replace(word, *word | bit) & bit != 0
                && entries[..index].iter().any(|(previous, _)| previous == key)
        })
}

/// Whether `text` is an integer whose magnitude exceeds 2^53 - 1, so that a float may not represent it exactly.
pub fn is_unsafe_integer(text: &str) -> bool {
    match NodeValue::parse_integer(text) {
        Some(NodeValue::Int(number)) => number.unsigned_abs() >= 1 << 53,
        integer => integer.is_some(),
    }
}

/// Formats `number` as Python does: `5.0`, `1e-07`, `1e+16`.
pub fn format_python_float(number: f64) -> String {
    if number.fract() == 0.0 && (1.0..1e15).contains(&number) {
        return format!("{}.0", number as u64);
    }
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    match exponent.parse::<i32>().unwrap_or(0) {
        -4..16 if number.fract() == 0.0 => format!("{number:.1}"),
        -4..16 => number.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn formats_floats_as_python_does() {
        let printed = [5.0, 0.0001, 1e-7, 1.5e-5, 1e15, 1e16, -0.25].map(super::format_python_float);
        assert_eq!(printed, ["5.0", "0.0001", "1e-07", "1.5e-05", "1000000000000000.0", "1e+16", "-0.25"]);
    }
}
