//! The Timeline pane: an overview bar of the whole fork, above a list of the moments around the cursor.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use unicode_width::UnicodeWidthStr;

use super::theme::Theme;
use super::widgets::{compute_top_row, draw_line, split_off_top};
use crate::base::{Span, TextRole, clip_spans};
use crate::debugger::view::{OverviewBucket, View};
use crate::run::MomentFlags;

/// Limits the width of the overview bar for a short run.
const MAX_COLUMNS_PER_MOMENT: usize = 8;
/// The glyphs for the density of writes in a column, from the lowest to the highest on the bar.
const DENSITY_GLYPHS: [&str; 5] = ["▁", "▂", "▃", "▄", "▅"];

#[derive(Default)]
pub struct TimelinePane {
    /// The id of the moment on the first visible row.
    top_moment_id: u32,
    overview_area: Rect,
    list_area: Rect,
}

impl TimelinePane {
    pub fn draw_pane(&mut self, view: &View, theme: &Theme, mut area: Rect, buffer: &mut Buffer) {
        let overview_height = u16::from(area.height >= 3);
        self.overview_area = split_off_top(&mut area, overview_height);
        self.overview_area.width =
            usize::from(self.overview_area.width).min(view.last_moment_id as usize * MAX_COLUMNS_PER_MOMENT + 1) as u16;
        self.list_area = area;
        self.draw_overview(view, theme, buffer);
        let rows = &view.timeline.rows;
        let cursor_row = rows.iter().position(|row| row.moment_id == view.position.moment);
        let top_row = compute_top_row(
            rows.partition_point(|row| row.moment_id < self.top_moment_id),
            cursor_row,
            rows.len(),
            usize::from(area.height),
        );
        self.top_moment_id = rows.get(top_row).map_or(0, |row| row.moment_id);
        let digit_count = view.last_moment_id.to_string().len();
        let row_label_width = rows.iter().map(|row| row.row_path.format_label("", "  ").len()).max().unwrap_or(0);
        let state_width = rows.iter().map(|row| row.state.width()).max().unwrap_or(0).min(usize::from(area.width) / 4);
        for (row, area) in rows[top_row..].iter().zip(area.rows()) {
            let (role, marker) = find_marker(row.flags).unwrap_or((TextRole::Text, " "));
            let state: String = clip_spans([Span::new(TextRole::Text, &row.state)], state_width)
                .into_iter()
                .map(|span| span.text)
                .collect();
            let row_label = row.row_path.format_label("", "");
            let line = row.line.clone().with_prefix(
                TextRole::Strong,
                &format!("{state}{}  ", " ".repeat(state_width.saturating_sub(state.width()))),
            );
            draw_line(
                &line
                    .with_prefix(
                        TextRole::Muted,
                        &format!(" #{:<digit_count$}  {row_label:row_label_width$}", row.moment_id),
                    )
                    .with_prefix(role, marker),
                theme,
                area,
                buffer,
            );
            if row.moment_id == view.position.moment {
                buffer.set_style(area, theme.cursor);
            }
        }
    }

    fn draw_overview(&self, view: &View, theme: &Theme, buffer: &mut Buffer) {
        let buckets = &view.timeline.overview;
        let width = usize::from(self.overview_area.width);
        // Index 0 maps to the first column, and `last_index` to the last.
        let compute_column = |index: usize, last_index: usize| index * width.saturating_sub(1) / last_index.max(1);
        let cursor_column = compute_column(view.position.moment as usize, view.last_moment_id as usize);
        let mut columns = vec![OverviewBucket::default(); width.max(1)];
        for (bucket_index, bucket) in buckets.iter().enumerate() {
            columns[compute_column(bucket_index, buckets.len() - 1)].merge_bucket(*bucket);
        }
        let is_dense =
            |flag: MomentFlags| columns.iter().filter(|column| column.flags.contains_any(flag)).count() * 3 > width;
        let shows_row_boundaries = !is_dense(MomentFlags::BEFORE_ROW);
        let has_dense_writes = is_dense(MomentFlags::WRITE) || columns.iter().any(|column| column.write_count > 1);
        let density_glyphs = has_dense_writes.then(|| list_density_glyphs(&columns));
        if self.overview_area.height == 0 {
            return;
        }
        for (column, area) in self.overview_area.columns().enumerate() {
            let flags = columns[column].flags;
            let is_past = column <= cursor_column;
            let (glyph, style) = match find_marker(flags) {
                Some((_, "W")) | None
                    if let Some(glyphs) = density_glyphs.as_ref().filter(|_| column != cursor_column) =>
                {
                    (glyphs[column], if is_past { theme.warning } else { theme.unvisited })
                }
                Some((role, glyph)) if column != cursor_column || flags.contains_any(MomentFlags::HALT) => {
                    (glyph, theme.get_style(role))
                }
                _ if column == cursor_column => ("◆", theme.strong),
                _ if shows_row_boundaries && flags.contains_any(MomentFlags::BEFORE_ROW) => {
                    if is_past {
                        ("┿", theme.accent)
                    } else {
                        ("┼", theme.unvisited)
                    }
                }
                _ if is_past => ("━", theme.accent),
                _ => ("─", theme.unvisited),
            };
            buffer.set_string(area.x, area.y, glyph, style);
        }
    }

    /// Returns the id of the moment drawn at `point`, in the overview bar or in the list.
    pub fn find_moment_at(&self, view: &View, point: Position) -> Option<u32> {
        if self.overview_area.contains(point) {
            let fraction = f64::from(point.x - self.overview_area.x) / f64::from((self.overview_area.width - 1).max(1));
            return Some((fraction * f64::from(view.last_moment_id)).round() as u32);
        }
        let mut visible_rows = view.timeline.rows.iter().skip_while(|row| row.moment_id < self.top_moment_id);
        self.list_area
            .contains(point)
            .then(|| visible_rows.nth(usize::from(point.y - self.list_area.y)))
            .flatten()
            .map(|row| row.moment_id)
    }
}

/// Returns a glyph for each of `columns`: a bar for the writes per moment around it, or a blank if there are none.
fn list_density_glyphs(columns: &[OverviewBucket]) -> Vec<&'static str> {
    // The neighbours are included, since one write more or less in a column is only an effect of rounding.
    const WEIGHTS: [usize; 5] = [1, 2, 3, 2, 1];
    let compute_density = |center: usize| {
        let neighbours = (center..)
            .zip(WEIGHTS)
            .filter_map(|(index, weight)| Some((columns.get(index.checked_sub(WEIGHTS.len() / 2)?)?, weight)));
        let (write_count, moment_count) = neighbours.fold((0, 0), |(write_count, moment_count), (column, weight)| {
            (write_count + weight * column.write_count, moment_count + weight * column.moment_count)
        });
        write_count as f64 / moment_count.max(1) as f64
    };
    let densities: Vec<_> = (0..columns.len()).map(compute_density).collect();
    // The scale has room above the mean, so that an even rate of writes is drawn as a low bar.
    let mean_density = densities.iter().sum::<f64>() / densities.len() as f64;
    let max_density = densities.iter().copied().fold(3.2 * mean_density, f64::max);
    let select_glyph = |density: &f64| {
        let level = (density / max_density * DENSITY_GLYPHS.len() as f64).ceil() as usize;
        level.checked_sub(1).map_or(" ", |index| DENSITY_GLYPHS[index.min(DENSITY_GLYPHS.len() - 1)])
    };
    densities.iter().map(select_glyph).collect()
}

fn find_marker(flags: MomentFlags) -> Option<(TextRole, &'static str)> {
    let markers = [
        (MomentFlags::HALT, TextRole::Bad, "✗"),
        (MomentFlags::HAZARD, TextRole::Warning, "!"),
        (MomentFlags::HANDLED, TextRole::Warning, "✗"),
        (MomentFlags::WRITE, TextRole::Warning, "W"),
    ];
    markers.into_iter().find(|(flag, ..)| flags.contains_any(*flag)).map(|(_, role, glyph)| (role, glyph))
}
