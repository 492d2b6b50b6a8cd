//! Styled text, with semantic roles instead of colours. Unprintable characters are sanitized, so it is safe to print.

use std::fmt::{self, Display};

use super::text::to_printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextRole {
    Text,
    Muted,
    Strong,
    Good,
    Bad,
    Unknown,
    Warning,
    Value,
    Accent,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    pub role: TextRole,
    pub text: String,
}

/// A line that may wrap.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    /// Precedes the first row. `hanging_indent` precedes each continuation row.
    pub prefix: Vec<Span>,
    pub hanging_indent: String,
    pub spans: Vec<Span>,
    /// Right-aligned text.
    pub annotation: Vec<Span>,
    /// A graphic for the line's content, such as a gauge. Right-aligned, and shown only if `annotation` is empty.
    pub decoration: Vec<Span>,
    /// If set, this line is the left column of a two-column row.
    pub right_column: Option<Box<Line>>,
}

impl Span {
    pub fn new(role: TextRole, text: impl Display) -> Self {
        Self { role, text: to_printable(&text.to_string()).into_owned() }
    }
}

impl Line {
    pub fn new(role: TextRole, text: impl Display) -> Self {
        Self::default().with_span(role, text)
    }

    pub fn with_span(mut self, role: TextRole, text: impl Display) -> Self {
        self.spans.push(Span::new(role, text));
        self
    }

    pub fn with_annotation(mut self, role: TextRole, text: impl Display) -> Self {
        let gap = if self.annotation.is_empty() { "" } else { " " };
        let text = text.to_string();
        self.annotation.extend((!text.is_empty()).then(|| Span::new(role, format!("{gap}{text}"))));
        self
    }

    /// Prepends a bullet or a label, and indents continuation rows by its width.
    pub fn with_prefix(mut self, role: TextRole, text: &str) -> Self {
        self.hanging_indent.insert_str(0, &" ".repeat(unicode_width::UnicodeWidthStr::width(text)));
        self.prefix.insert(0, Span::new(role, text));
        self
    }

    /// Prepends tree connectors: `first_prefix` to the first row and `continuation_prefix` to the other rows.
    pub fn with_tree_prefix(mut self, first_prefix: &str, continuation_prefix: &str) -> Self {
        self.hanging_indent.insert_str(0, continuation_prefix);
        self.prefix.insert(0, Span::new(TextRole::Muted, first_prefix));
        self
    }

    /// Combines `left` and `right` into two-column lines, padding the shorter list with empty lines.
    pub fn zip_columns(left: impl IntoIterator<Item = Self>, right: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut left = left.into_iter().fuse();
        let mut right = right.into_iter().fuse();
        let next_row = || match (left.next(), right.next()) {
            (None, None) => None,
            (left, right) => {
                Some(Self { right_column: Some(Box::new(right.unwrap_or_default())), ..left.unwrap_or_default() })
            }
        };
        std::iter::from_fn(next_row).collect()
    }

    /// Yields the prefix, the spans and the annotation as one unwrapped row, without `right_column`.
    pub fn iter_spans(&self) -> impl Iterator<Item = (TextRole, &str)> {
        fn split_span(span: &Span) -> (TextRole, &str) {
            (span.role, &span.text)
        }
        let gap = (!self.annotation.is_empty()).then_some((TextRole::Text, "   "));
        self.prefix.iter().chain(&self.spans).map(split_span).chain(gap).chain(self.annotation.iter().map(split_span))
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter_spans().try_for_each(|(_, text)| f.write_str(text))?;
        if let Some(right) = &self.right_column {
            write!(f, " │ {right}")?;
        }
        Ok(())
    }
}
