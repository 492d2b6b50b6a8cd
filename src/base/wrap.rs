//! Wraps and clips lines to a width in terminal columns.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Line, Span, TextRole};

fn compute_width(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.text.width()).sum()
}

/// Returns the longest prefix of `text` that fits in `width` columns.
fn truncate_to_width(text: &str, width: usize) -> &str {
    let mut used_width = 0;
    let end = text.grapheme_indices(true).find(|(_, grapheme)| {
        used_width += grapheme.width();
        used_width > width
    });
    &text[..end.map_or(text.len(), |(offset, _)| offset)]
}

/// Truncates `spans` to `width` columns, with an ellipsis if text is omitted.
pub fn clip_spans(spans: impl IntoIterator<Item = Span>, width: usize) -> Vec<Span> {
    let mut spans: Vec<_> = spans.into_iter().collect();
    if compute_width(&spans) <= width {
        return spans;
    }
    let mut available_width = width.saturating_sub(1);
    for span in &mut spans {
        let prefix_length = truncate_to_width(&span.text, available_width).len();
        available_width = if prefix_length < span.text.len() { 0 } else { available_width - span.text.width() };
        span.text.truncate(prefix_length);
    }
    spans.extend((width > 0).then(|| Span::new(TextRole::Muted, "…")));
    spans
}

/// Splits `text` into words, each with its trailing space. A comparison such as `0.75 < 0.80` is not split.
fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_break =
        |offset: &usize| !text[..*offset].ends_with(['<', '≥']) && !text[offset + 1..].starts_with(['<', '≥']);
    let ends =
        text.match_indices(' ').map(|(offset, _)| offset).filter(is_break).map(|offset| offset + 1).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end)..end])).filter(|word| !word.is_empty())
}

impl Line {
    /// Returns one row. The annotation is right-aligned, or omitted if it is wider than half of `width`.
    pub fn clip_to_width(&self, width: usize) -> Vec<Span> {
        let annotation = if compute_width(&self.annotation) * 2 > width { &[][..] } else { &self.annotation };
        let available_width = width - compute_width(annotation).min(width);
        let mut row = clip_spans(
            self.prefix.iter().chain(&self.spans).cloned(),
            available_width.saturating_sub(usize::from(!annotation.is_empty())),
        );
        Self::push_annotation(&mut row, annotation, width);
        row
    }

    fn push_annotation(row: &mut Vec<Span>, annotation: &[Span], width: usize) {
        if !annotation.is_empty() {
            row.push(Span::new(
                TextRole::Text,
                " ".repeat(width.saturating_sub(compute_width(row) + compute_width(annotation))),
            ));
            row.extend_from_slice(annotation);
        }
    }

    /// Returns the wrapped rows, with the annotation right-aligned in the first. The decoration is included only
    /// if it fits without an extra row.
    pub fn wrap_to_width(&self, width: usize) -> Vec<Vec<Span>> {
        let Some(right) = &self.right_column else { return self.wrap_column(width) };
        let column_width = width.saturating_sub(3) / 2;
        let mut left = self.wrap_column(column_width);
        let mut right = right.wrap_column(column_width);
        let height = left.len().max(right.len());
        left.resize(height, Vec::new());
        right.resize(height, Vec::new());
        let join_columns = |(left, right): (Vec<Span>, Vec<Span>)| {
            let gap = Span::new(
                TextRole::Muted,
                format!("{} │ ", " ".repeat(column_width.saturating_sub(compute_width(&left)))),
            );
            [left, vec![gap], right].concat()
        };
        left.into_iter().zip(right).map(join_columns).collect()
    }

    fn wrap_column(&self, width: usize) -> Vec<Vec<Span>> {
        let reserved_width = compute_width(&self.annotation) + 1;
        if self.annotation.is_empty() || reserved_width * 2 > width {
            let mut rows = self.wrap_spans(width);
            let right_spans = if self.annotation.is_empty() { &self.decoration } else { &self.annotation };
            match rows.last_mut() {
                Some(last) if compute_width(last) + compute_width(right_spans) < width => {
                    Self::push_annotation(last, right_spans, width)
                }
                _ if self.annotation.is_empty() => {}
                _ => rows.push(
                    Self { annotation: self.annotation.clone(), ..Self::default() }
                        .with_tree_prefix(&self.hanging_indent, "")
                        .into_annotation_row(width),
                ),
            }
            return rows;
        }
        let mut rows = self.wrap_spans(width - reserved_width);
        if let Some(first) = rows.first_mut() {
            Self::push_annotation(first, &self.annotation, width);
        }
        rows
    }

    fn into_annotation_row(self, width: usize) -> Vec<Span> {
        let mut row = self.prefix;
        Self::push_annotation(&mut row, &self.annotation, width);
        row
    }

    fn wrap_spans(&self, width: usize) -> Vec<Vec<Span>> {
        let indent = Span::new(TextRole::Muted, truncate_to_width(&self.hanging_indent, width / 2));
        let mut rows = Vec::new();
        let mut row = self.prefix.clone();
        let mut used_width = compute_width(&self.prefix);
        let mut is_row_empty = true;
        for (role, mut word) in self.spans.iter().flat_map(|span| split_words(&span.text).map(|word| (span.role, word)))
        {
            while !word.is_empty() {
                let word_width = word.trim_end().width();
                let available_width = width.saturating_sub(used_width);
                let would_fit_below = word_width + indent.text.width() <= width;
                let part = if word_width <= available_width {
                    word
                } else if would_fit_below && !is_row_empty {
                    ""
                } else {
                    truncate_to_width(word, available_width)
                };
                // Each row consumes at least one grapheme, so that the loop terminates at any width.
                let part =
                    if part.is_empty() && is_row_empty { word.graphemes(true).next().unwrap_or(word) } else { part };
                row.push(Span { role, text: part.to_owned() });
                used_width += part.width();
                word = &word[part.len()..];
                is_row_empty = false;
                if !word.is_empty() {
                    rows.push(std::mem::replace(&mut row, vec![indent.clone()]));
                    used_width = indent.text.width();
                    is_row_empty = true;
                }
            }
        }
        rows.push(row);
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_strings(rows: Vec<Vec<Span>>) -> Vec<String> {
        rows.into_iter().map(|row| row.into_iter().map(|span| span.text).collect()).collect()
    }

    #[test]
    fn indents_continuation_rows_and_does_not_split_comparisons() {
        let line = Line::new(TextRole::Text, "nearest \"Note\" 0.75 < 0.80")
            .with_prefix(TextRole::Bad, "✗ ")
            .with_annotation(TextRole::Muted, "x");
        assert_eq!(to_strings(line.wrap_to_width(22)), ["✗ nearest \"Note\"     x", "  0.75 < 0.80"]);
    }

    #[test]
    fn does_not_drop_or_split_wide_characters() {
        let line = Line::new(TextRole::Text, "診療記録👩‍⚕️診療記録");
        for width in 0..12 {
            assert_eq!(to_strings(line.wrap_to_width(width)).concat(), line.to_string());
            assert!(compute_width(&line.clip_to_width(width)) <= width);
        }
    }
}
