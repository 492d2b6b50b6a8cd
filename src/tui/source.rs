//! The Source pane. Only visible lines are highlighted, each independently, so the cost of drawing does not depend
//! on the file's size.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use super::menu::SELECTION_MARKER;
use super::theme::Theme;
use super::widgets::{ScrollExtent, split_off_top};
use crate::base::{Line, TextRole};
use crate::document::{Format, SourceFile};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// A longer line is truncated with an ellipsis, so that a minified file is not highlighted whole.
const MAX_LINE_CHARS: usize = 2000;
/// The continuation rows of a wrapped line are indented by this much more than the line.
const CONTINUATION_INDENT: usize = 2;

type StyleSelector = fn(&Theme) -> Style;

/// Scope prefixes and their styles. A token takes the first entry whose prefix matches any of its scopes.
const SCOPE_STYLES: [(&str, StyleSelector); 8] = [
    ("comment", |theme| theme.source_comment),
    ("entity.name.tag", |theme| theme.source_key),
    ("meta.structure.dictionary.key", |theme| theme.source_key),
    ("meta.mapping.key", |theme| theme.source_key),
    ("constant", |theme| theme.source_constant),
    ("string", |theme| theme.source_string),
    ("punctuation", |theme| theme.source_punctuation),
    ("keyword", |theme| theme.source_punctuation),
];

#[derive(Default)]
pub struct SourcePane {
    source: Option<Arc<SourceFile>>,
    highlight_cache: HashMap<usize, Vec<(StyleSelector, String)>>,
    /// The scroll distance in lines from the default position, which shows the cursor's line.
    scroll_offset: isize,
}

/// Compiles the grammar for `format` in advance, because its first use is slow.
pub fn precompile_grammar(format: Format) {
    highlight_line("a: {b: [\"c\", 1, d]} # e", format);
    highlight_line("  - \"a\": 'b',", format);
}

fn highlight_line(line: &str, format: Format) -> Vec<(StyleSelector, String)> {
    let plain_style: StyleSelector = |theme| theme.text;
    let tokenize = || {
        let mut parser =
            ParseState::new(SYNTAXES.find_syntax_by_extension(if format == Format::Json { "json" } else { "yaml" })?);
        let mut scopes = ScopeStack::new();
        // A JSON line is nearly always inside an object or an array, so the parser is primed with the opening bracket.
        let opening_bracket = if line.contains("\":") { "{" } else { "[" };
        for (_, operation) in
            parser.parse_line(if format == Format::Json { opening_bracket } else { "" }, &SYNTAXES).ok()?
        {
            scopes.apply(&operation).ok()?;
        }
        let operations = parser.parse_line(line, &SYNTAXES).ok()?;
        let build_token = |(text, operation): (&str, _)| {
            scopes.apply(operation).ok()?;
            let names: Vec<_> = scopes.as_slice().iter().map(|scope| scope.build_string()).collect();
            let matching_style =
                SCOPE_STYLES.iter().find(|(prefix, _)| names.iter().any(|name| name.starts_with(prefix)));
            Some((matching_style.map_or(plain_style, |(_, select_style)| *select_style), text.to_owned()))
        };
        ScopeRegionIterator::new(&operations, line).map(build_token).collect::<Option<Vec<_>>>()
    };
    tokenize().unwrap_or_else(|| vec![(plain_style, line.to_owned())])
}

/// Returns the printable text of the line `line_number`, and its rows in `width` columns. Each row has its indent and
/// the range of its bytes in that text.
fn wrap_source_line(source: &SourceFile, line_number: usize, width: usize) -> (String, Vec<(usize, Range<usize>)>) {
    let mut chars = source.get_line(line_number).chars();
    let mut text = chars.by_ref().take(MAX_LINE_CHARS).collect::<String>().replace('\t', "    ");
    text.extend(chars.next().map(|_| '…'));
    let indent = text.len() - text.trim_start_matches(' ').len() + CONTINUATION_INDENT;
    let line = Line { hanging_indent: " ".repeat(indent), ..Line::new(TextRole::Text, text) };
    let mut end = 0;
    let locate_row = |(row_index, row): (usize, Vec<crate::base::Span>)| {
        let (indent, parts) = row.split_at(usize::from(row_index > 0));
        let start = end;
        end += parts.iter().map(|part| part.text.len()).sum::<usize>();
        (indent.first().map_or(0, |indent| indent.text.len()), start..end)
    };
    (line.to_string(), line.wrap_to_width(width).into_iter().enumerate().map(locate_row).collect())
}

/// Draws the parts of `tokens` that are within `range`, a range of bytes in their concatenation.
fn draw_token_range(
    tokens: &[(StyleSelector, String)],
    range: Range<usize>,
    theme: &Theme,
    area: Rect,
    buffer: &mut Buffer,
) {
    let (mut x, mut offset) = (area.x, 0);
    for (select_style, token) in tokens {
        let [start, end] = [range.start, range.end].map(|bound| bound.saturating_sub(offset).min(token.len()));
        let width = usize::from(area.right().saturating_sub(x));
        (x, _) = buffer.set_stringn(x, area.y, &token[start..end], width, select_style(theme));
        offset += token.len();
    }
}

impl SourcePane {
    pub fn reset_scroll(&mut self) {
        self.scroll_offset = 0;
    }

    pub fn scroll_by(&mut self, delta: isize) {
        self.scroll_offset += delta;
    }

    /// `cursor_line` is 1-based. Long lines are wrapped.
    pub fn draw_pane(
        &mut self,
        source: &Arc<SourceFile>,
        cursor_line: usize,
        theme: &Theme,
        mut area: Rect,
        buffer: &mut Buffer,
    ) -> ScrollExtent {
        if self.source.as_ref().is_none_or(|cached| !Arc::ptr_eq(cached, source)) || self.highlight_cache.len() > 5000 {
            self.source = Some(source.clone());
            self.highlight_cache = HashMap::new();
        }
        let line_count = source.count_lines();
        let height = usize::from(area.height);
        let digit_count = line_count.to_string().len();
        let gutter_width = (digit_count as u16 + 4).min(area.width);
        let text_width = usize::from(area.width - gutter_width);
        let count_rows = |line_number| wrap_source_line(source, line_number, text_width).1.len();
        // Returns the first line from which the lines before `end_line` fit in `max_row_count` rows.
        let find_first_line = |end_line: usize, max_row_count: usize| {
            let mut row_count = 0;
            let fitting_lines = (1..end_line).rev().take_while(|line_number| {
                row_count += count_rows(*line_number);
                row_count <= max_row_count
            });
            fitting_lines.last().unwrap_or(end_line)
        };
        let max_top_line = find_first_line(line_count + 1, height).min(line_count).max(1);
        let context_height = (height / 3).min(height.saturating_sub(count_rows(cursor_line)));
        let default_top_line = find_first_line(cursor_line, context_height).min(max_top_line);
        let top_line = default_top_line.saturating_add_signed(self.scroll_offset).clamp(1, max_top_line);
        self.scroll_offset = top_line as isize - default_top_line as isize;
        let mut visible_count = 0;
        for line_number in top_line..=line_count {
            if area.is_empty() {
                break;
            }
            let (text, rows) = wrap_source_line(source, line_number, text_width);
            let line_area = split_off_top(&mut area, rows.len() as u16);
            let (marker, style) =
                if line_number == cursor_line { (SELECTION_MARKER, theme.accent) } else { (" ", theme.unvisited) };
            let gutter = format!("{marker} {line_number:>digit_count$}");
            buffer.set_stringn(line_area.x, line_area.y, gutter, gutter_width.into(), style);
            let tokens =
                self.highlight_cache.entry(line_number).or_insert_with(|| highlight_line(&text, source.format));
            for ((indent, range), row) in rows.into_iter().zip(line_area.rows()) {
                let offset = gutter_width + indent.min(text_width) as u16;
                draw_token_range(
                    tokens,
                    range,
                    theme,
                    Rect { x: row.x + offset, width: row.width - offset, ..row },
                    buffer,
                );
            }
            if line_number == cursor_line {
                buffer.set_style(line_area, theme.cursor);
            }
            visible_count += 1;
        }
        ScrollExtent { first_index: top_line - 1, visible_count, total_count: line_count }
    }
}
