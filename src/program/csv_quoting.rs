//! Validation of the quotes in one CSV row. The `csv` crate accepts any quoting: it drops a misplaced
//! quote, and merges the rows between two of them into one cell.

use crate::base::text::truncate_text;

const ESCAPE_HINT: &str = "put quotes around the whole value, and write each quote inside it twice";

pub struct QuoteError {
    /// The byte offset of the opening quote in the row.
    pub offset: usize,
    pub message: String,
    pub hint: &'static str,
}

/// A quoted cell that contains a line break.
struct MultilineCell<'a> {
    offset: usize,
    column_index: usize,
    /// The text between its quotes.
    content: &'a str,
}

/// Checks the source text of one row. `is_spaced` is true if the file has a space after each separator.
pub fn check_quotes(row_text: &str, separator: char, is_spaced: bool) -> Result<(), QuoteError> {
    if !row_text.contains('"') {
        return Ok(());
    }
    let row_text = row_text.trim_end_matches(['\r', '\n']);
    let mut offset = 0;
    let mut cell_count = 0;
    let mut quoted_count = 0;
    let mut multiline_cells = Vec::new();
    while let Some(rest) = row_text.get(offset..) {
        let mut quoted_length = 0;
        if let Some(body) = rest.strip_prefix('"') {
            let Some(content_length) = find_closing_quote(body) else {
                let message = format!("the quote that opens `{}` never closes", get_first_line(rest));
                return Err(QuoteError { offset, message, hint: ESCAPE_HINT });
            };
            let content = &body[..content_length];
            let after = &body[content_length + 1..];
            let suffix = after.split(separator).next().unwrap_or_default();
            if !suffix.trim().is_empty() {
                let message = format!(
                    "the quote that opens `{}` closes in the middle of a cell, before `{}`",
                    get_first_line(rest),
                    get_first_line(suffix.trim())
                );
                return Err(QuoteError { offset, message, hint: ESCAPE_HINT });
            }
            if content.contains(['\r', '\n']) {
                multiline_cells.push(MultilineCell { offset, column_index: cell_count, content });
            }
            quoted_length = content_length + 2;
            quoted_count += 1;
        }
        offset += quoted_length + rest[quoted_length..].find(separator).unwrap_or(rest.len() - quoted_length) + 1;
        cell_count += 1;
    }
    for cell in multiline_cells {
        if quoted_count < cell_count && cell.resembles_rows(cell_count, separator, is_spaced) {
            let message = format!(
                "the quote that opens `{}` joins {} lines that each have the {cell_count} cells of a row",
                get_first_line(&row_text[cell.offset..]),
                split_lines(cell.content).len()
            );
            let hint = "if they are separate rows, put quotes around each value that contains a quote, and write \
                        that quote twice; if they are one row, put quotes around each of its cells";
            return Err(QuoteError { offset: cell.offset, message, hint });
        }
    }
    Ok(())
}

impl MultilineCell<'_> {
    /// Whether each of the cell's lines would be a row of `cell_count` cells if its quotes were literal.
    /// Separators that are all followed by a space are punctuation, unless the file `is_spaced`.
    fn resembles_rows(&self, cell_count: usize, separator: char, is_spaced: bool) -> bool {
        if !is_spaced && self.content.split(separator).skip(1).all(|part| part.starts_with(' ')) {
            return false;
        }
        let lines = split_lines(self.content);
        lines.iter().enumerate().all(|(index, line)| {
            let first_column = if index == 0 { self.column_index } else { 0 };
            let last_column = if index == lines.len() - 1 { self.column_index } else { cell_count - 1 };
            line.matches(separator).count() == last_column - first_column
        })
    }
}

/// Splits `content` into lines, and omits the blank ones between the first and the last.
fn split_lines(content: &str) -> Vec<&str> {
    let last_index = content.matches(['\r', '\n']).count();
    let mut lines = Vec::new();
    for (index, line) in content.split(['\r', '\n']).enumerate() {
        if index == 0 || index == last_index || !line.trim().is_empty() {
            lines.push(line);
        }
    }
    lines
}

/// Returns the offset of the first quote in `body` that is not doubled.
fn find_closing_quote(body: &str) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += body[offset..].find('"')?;
        if !body[offset + 1..].starts_with('"') {
            return Some(offset);
        }
        offset += 2;
    }
}

fn get_first_line(text: &str) -> String {
    truncate_text(text.split(['\r', '\n']).next().unwrap_or_default())
}
