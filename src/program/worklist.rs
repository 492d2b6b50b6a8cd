//! The rows that a loop iterates over.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// Rows of named text cells. All cells share one string, so a million rows cost three allocations.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Worklist {
    columns: IndexSet<Box<str>>,
    text: String,
    /// For each cell, its column index and its end offset in `text`.
    cells: Vec<(u32, u32)>,
    /// For each row, its end index in `cells`.
    rows: Vec<u32>,
}

impl Worklist {
    pub fn push_row<'a>(&mut self, row: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) {
        for (position, (column, value)) in row.into_iter().enumerate() {
            // Rows nearly always list their columns in the same order.
            let cached_index =
                self.columns.get_index(position).is_some_and(|existing| **existing == *column).then_some(position);
            let column_index = cached_index.unwrap_or_else(|| self.columns.insert_full(column.into()).0);
            self.text.push_str(value.as_ref());
            self.cells.push((column_index as u32, self.text.len() as u32));
        }
        self.rows.push(self.cells.len() as u32);
    }

    pub fn iter_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| &**column)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Iterates over the names and values of the row at `index`. Yields nothing if `index` is out of range.
    pub fn iter_row(&self, index: usize) -> impl Iterator<Item = (&str, &str)> {
        let end = self.rows.get(index).map_or(0, |&end| end as usize);
        let start =
            index.checked_sub(1).and_then(|previous| self.rows.get(previous)).map_or(0, |&start| start as usize);
        (start..end).filter_map(|cell| {
            let (column, end) = *self.cells.get(cell)?;
            let start = cell.checked_sub(1).map_or(0, |previous| self.cells[previous].1);
            Some((&**self.columns.get_index(column as usize)?, self.text.get(start as usize..end as usize)?))
        })
    }
}
