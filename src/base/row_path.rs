//! The position of a row in nested loops.

use std::fmt::{self, Display, Formatter};

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

/// The zero-based row index of each enclosing loop, outermost first. It is empty outside any loop, and is displayed
/// from 1: `[136, 1]` as `137.2`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RowPath(Vec<u32>);

impl RowPath {
    /// Parses the displayed form. Returns `None` unless each part is a positive number.
    pub fn parse_numbers(text: &str) -> Option<Self> {
        text.trim().split('.').map(|number| number.parse::<u32>().ok()?.checked_sub(1)).collect()
    }

    pub fn get_indices(&self) -> &[u32] {
        &self.0
    }

    pub fn get_innermost_index(&self) -> Option<u32> {
        self.0.last().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Formats `row N.M` between `prefix` and `suffix`. The empty path gives an empty string.
    pub fn format_label(&self, prefix: &str, suffix: &str) -> String {
        if self.is_empty() { String::new() } else { format!("{prefix}row {self}{suffix}") }
    }

    /// Serializes the keys `row_index` and `row_path`, for a field with `#[serde(flatten)]`.
    pub fn serialize_with_index<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("row_index", &self.get_innermost_index())?;
        map.serialize_entry("row_path", self)?;
        map.end()
    }
}

impl FromIterator<u32> for RowPath {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        Self(indices.into_iter().collect())
    }
}

impl Display for RowPath {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let numbers: Vec<_> = self.0.iter().map(|index| (u64::from(*index) + 1).to_string()).collect();
        formatter.pad(&numbers.join("."))
    }
}
