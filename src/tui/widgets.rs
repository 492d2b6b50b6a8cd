//! Drawing primitives: text, borders, scrollbars and popups.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use super::theme::Theme;
use crate::base::{Line, Span, TextRole};

/// The visible part of a pane's or a list's content, in rows or in items.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScrollExtent {
    pub first_index: usize,
    pub visible_count: usize,
    pub total_count: usize,
}

/// A key, its label, and what a click on the hint does.
pub type KeyHint<T> = (String, &'static str, T);

pub struct TabTitle {
    pub number: usize,
    pub name: String,
    pub role: TextRole,
    pub is_active: bool,
}

/// Drops the last of `hints` that do not fit, so that `fixed_hints` remain. Returns each hint's area and target.
pub fn draw_key_hints<T: Copy>(
    mut hints: Vec<KeyHint<T>>,
    fixed_hints: &[KeyHint<T>],
    theme: &Theme,
    area: Rect,
    buffer: &mut Buffer,
) -> Vec<(Rect, T)> {
    let compute_width = |(key, label, _): &KeyHint<T>| key.width() + label.len() + 3;
    while !hints.is_empty()
        && hints.iter().chain(fixed_hints).map(compute_width).sum::<usize>() > usize::from(area.width)
    {
        hints.pop();
    }
    let mut x = area.x;
    let draw_hint = |hint @ (key, label, target): &KeyHint<T>| {
        let area = Rect { x, width: compute_width(hint) as u16, ..area }.intersection(area);
        draw_line(
            &Line::new(TextRole::Accent, format!(" {key} ")).with_span(TextRole::Muted, label),
            theme,
            area,
            buffer,
        );
        x = x.saturating_add(area.width);
        (area, *target)
    };
    hints.iter().chain(fixed_hints).map(draw_hint).collect()
}

/// Draws `titles` and `annotation` on the top border of `area`, and returns each title's area. If the titles do not
/// all fit, the inactive ones show only their numbers.
pub fn draw_tab_titles(
    titles: &[TabTitle],
    annotation: &str,
    theme: &Theme,
    area: Rect,
    buffer: &mut Buffer,
) -> Vec<Rect> {
    let top_border = Rect { height: area.height.min(1), ..area }.inner(Margin::new(1, 0));
    let all_fit = titles.iter().map(|title| title.name.len() + 5).sum::<usize>() <= usize::from(top_border.width);
    let mut x = top_border.x;
    let draw_title = |title: &TabTitle| {
        let name = if all_fit || title.is_active { format!("{} ", title.name) } else { String::new() };
        let line = Line::new(TextRole::Muted, format!(" {} ", title.number)).with_span(title.role, name);
        let area = Rect { x, width: line.to_string().width() as u16, ..top_border }.intersection(top_border);
        draw_line(&line, theme, area, buffer);
        if title.is_active && titles.len() > 1 {
            buffer.set_style(area, theme.cursor);
        }
        x = x.saturating_add(area.width + u16::from(all_fit));
        area
    };
    let title_areas = titles.iter().map(draw_title).collect();
    let width = annotation.width() + 2;
    if !annotation.is_empty() && usize::from(x) + width < usize::from(top_border.right()) {
        let area = Rect { x: top_border.right() - width as u16 - 1, width: width as u16, ..top_border };
        draw_line(&Line::new(TextRole::Muted, format!(" {annotation} ")), theme, area, buffer);
    }
    title_areas
}

pub fn draw_spans(spans: &[Span], theme: &Theme, area: Rect, buffer: &mut Buffer) {
    if area.is_empty() {
        return;
    }
    let mut x = area.x;
    for span in spans {
        (x, _) = buffer.set_stringn(
            x,
            area.y,
            &span.text,
            usize::from(area.right().saturating_sub(x)),
            theme.get_style(span.role),
        );
    }
}

pub fn draw_line(line: &Line, theme: &Theme, area: Rect, buffer: &mut Buffer) {
    draw_spans(&line.clip_to_width(usize::from(area.width)), theme, area, buffer);
}

pub fn count_wrapped_rows(lines: &[Line], width: u16) -> u16 {
    lines.iter().map(|line| line.wrap_to_width(width.into()).len()).sum::<usize>().min(u16::MAX.into()) as u16
}

/// Wraps `lines`, clamps `top_row` to the scrollable range, and draws from that row.
pub fn draw_wrapped_lines(
    lines: &[Line],
    top_row: &mut usize,
    theme: &Theme,
    area: Rect,
    buffer: &mut Buffer,
) -> ScrollExtent {
    let wrapped_rows: Vec<_> = lines.iter().flat_map(|line| line.wrap_to_width(usize::from(area.width))).collect();
    *top_row = compute_top_row(*top_row, None, wrapped_rows.len(), usize::from(area.height));
    wrapped_rows[*top_row..].iter().zip(area.rows()).for_each(|(row, area)| draw_spans(row, theme, area, buffer));
    ScrollExtent { first_index: *top_row, visible_count: area.height.into(), total_count: wrapped_rows.len() }
}

/// Returns the index of the first visible row: the one nearest to `top_row` that leaves a margin around `focused_row`.
pub fn compute_top_row(top_row: usize, focused_row: Option<usize>, row_count: usize, height: usize) -> usize {
    let margin = height.saturating_sub(1) / 3;
    let top_row = focused_row.map_or(top_row, |focused_row| {
        top_row.min(focused_row.saturating_sub(margin)).max((focused_row + margin + 1).saturating_sub(height))
    });
    top_row.min(row_count.saturating_sub(height))
}

/// Draws a border around `area`, and returns the inner area.
pub fn draw_border(style: Style, area: Rect, buffer: &mut Buffer) -> Rect {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(style);
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

/// Draws a scrollbar thumb on the right edge of `border_area` if some content is not visible.
pub fn draw_scrollbar(extent: ScrollExtent, theme: &Theme, border_area: Rect, buffer: &mut Buffer) {
    let ScrollExtent { first_index, visible_count, total_count } = extent;
    let track_height = usize::from(border_area.height.saturating_sub(2));
    if total_count > visible_count && track_height > 0 && border_area.width > 0 {
        let thumb_height = (track_height * visible_count / total_count).clamp(1, track_height);
        let free_height = track_height - thumb_height;
        let thumb_start = (first_index * free_height).div_ceil(total_count - visible_count).min(free_height);
        (thumb_start..thumb_start + thumb_height).for_each(|row| {
            buffer.set_string(border_area.right() - 1, border_area.y + 1 + row as u16, "┃", theme.muted)
        });
    }
}

/// Draws a titled box in `screen_area` with a content size of at most `width` by `height`. Returns its outer and
/// inner areas.
pub fn draw_popup_box(
    title: &str,
    key_hints: Line,
    (width, height): (u16, u16),
    theme: &Theme,
    screen_area: Rect,
    buffer: &mut Buffer,
) -> (Rect, Rect) {
    let width = width.saturating_add(4).min(screen_area.width);
    let height = height.saturating_add(2).min(screen_area.height);
    let area = Rect {
        x: screen_area.x + (screen_area.width - width) / 2,
        y: screen_area.y + (screen_area.height - height) / 3,
        width,
        height,
    };
    Clear.render(area, buffer);
    buffer.set_style(area, theme.page.patch(theme.popup));
    let inner = draw_border(theme.focus, area, buffer).inner(Margin::new(1, 0));
    let get_border_row = |y| Rect { y, height: area.height.min(1), ..area.inner(Margin::new(2, 0)) }.intersection(area);
    draw_line(&Line::new(TextRole::Strong, format!(" {title} ")), theme, get_border_row(area.y), buffer);
    draw_line(
        &key_hints.with_prefix(TextRole::Muted, " ").with_span(TextRole::Muted, " "),
        theme,
        get_border_row(area.bottom().saturating_sub(1)),
        buffer,
    );
    (area, inner)
}

/// Removes up to `row_count` rows from the top of `area`, and returns them.
pub fn split_off_top(area: &mut Rect, row_count: u16) -> Rect {
    let row_count = row_count.min(area.height);
    let taken = Rect { height: row_count, ..*area };
    area.y += row_count;
    area.height -= row_count;
    taken
}

pub fn split_off_bottom(area: &mut Rect, row_count: u16) -> Rect {
    let row_count = row_count.min(area.height);
    area.height -= row_count;
    Rect { y: area.bottom(), height: row_count, ..*area }
}

/// Draws `label` and the visible part of `input`. Returns the text cursor's position, or `None` if `area` is too small.
pub fn draw_text_input(label: &str, input: &Input, theme: &Theme, area: Rect, buffer: &mut Buffer) -> Option<Position> {
    let input_width = usize::from(area.width).checked_sub(label.len() + 1).filter(|_| area.height > 0)?;
    let scroll_offset = input.visual_scroll(input_width);
    let mut skipped_width = 0;
    let visible: String = input
        .value()
        .chars()
        .skip_while(|c| {
            let is_scrolled_out = skipped_width < scroll_offset;
            skipped_width += unicode_width::UnicodeWidthChar::width(*c).unwrap_or(0);
            is_scrolled_out
        })
        .collect();
    draw_line(&Line::new(TextRole::Accent, label).with_span(TextRole::Strong, visible), theme, area, buffer);
    Some(Position::new(area.x + (label.len() + input.visual_cursor().saturating_sub(scroll_offset)) as u16, area.y))
}

/// Inserts `text` into `input`, with each control character replaced by a space.
pub fn insert_pasted_text(input: &mut Input, text: &str) {
    for c in text.trim_end().chars() {
        input.handle(tui_input::InputRequest::InsertChar(if c.is_control() { ' ' } else { c }));
    }
}
