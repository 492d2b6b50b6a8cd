//! Renders a screenshot as text, with each OCR line near its position in the frame.

use unicode_width::UnicodeWidthStr;

use crate::analysis::{HighlightKind, Screenshot};
use crate::base::{Line, Region, Span, TextRole};

pub const CLICK_SYMBOL: &str = "⊕";

struct TextFragment {
    spans: Vec<Span>,
    region: Region,
}

impl TextFragment {
    fn compute_width(&self) -> usize {
        self.spans.iter().map(|span| span.text.width()).sum()
    }
}

/// Lays out the text in `width` by `height` cells. Fragments stay in order and never overlap; gaps shrink to fit.
pub fn lay_out_text(screenshot: &Screenshot, width: usize, height: usize) -> Vec<Line> {
    let Some(page) = &screenshot.page else {
        return screenshot.format_plain_lines().collect();
    };
    let bounds = screenshot.crop.unwrap_or(page.bounds);
    let lines = page.lines.iter().filter(|line| bounds.contains_point(line.region.get_centre())).map(|line| {
        let covering_marks = screenshot
            .highlights
            .iter()
            .filter(|mark| mark.kind != HighlightKind::Click && mark.region.contains_point(line.region.get_centre()));
        let kinds: Vec<_> = covering_marks.map(|mark| mark.kind).collect();
        TextFragment { spans: HighlightKind::format_text(line.get_display_text(), &kinds), region: line.region }
    });
    let clicks = screenshot.highlights.iter().filter(|mark| mark.kind == HighlightKind::Click);
    let clicks = clicks.map(|mark| TextFragment {
        spans: HighlightKind::format_text(CLICK_SYMBOL, &[mark.kind]),
        region: mark.region,
    });
    let mut fragments: Vec<_> = lines.chain(clicks).collect();
    fragments.sort_by_key(|fragment| fragment.region.get_centre()[1]);
    let is_same_row = |a: &TextFragment, b: &TextFragment| {
        b.region.get_centre()[1] - a.region.get_centre()[1] <= a.region.height.max(b.region.height) / 2
    };
    // Exclude an empty right margin from the scale, because it would compress the columns.
    let content_width = fragments
        .iter()
        .map(|fragment| fragment.region.x + fragment.region.width - bounds.x)
        .fold(bounds.width * 2 / 3, i64::max);
    let bands: Vec<_> = fragments.chunk_by_mut(is_same_row).collect();
    let scale_to_cells = |pixels: i64, total_pixels: i64, cell_count: usize| {
        (pixels.max(0) * cell_count as i64 / total_pixels.max(1)) as usize
    };
    let mut rows = Vec::new();
    let band_count = bands.len();
    for (band_index, band) in bands.into_iter().enumerate() {
        let target_row = scale_to_cells(band[0].region.y - bounds.y, bounds.height, height);
        rows.resize(target_row.min(height.saturating_sub(band_count - band_index)).max(rows.len()), Line::default());
        band.sort_by_key(|fragment| fragment.region.x);
        let mut remaining_width: usize = band.iter().map(|fragment| fragment.compute_width() + 1).sum();
        let mut row = Line::default();
        let mut column = 0;
        for fragment in band.iter() {
            let target_column = scale_to_cells(fragment.region.x - bounds.x, content_width, width)
                .min((width + 1).saturating_sub(remaining_width));
            let gap = target_column.saturating_sub(column).max(usize::from(column > 0));
            row = row.with_span(TextRole::Text, " ".repeat(gap));
            row.spans.extend_from_slice(&fragment.spans);
            column += gap + fragment.compute_width();
            remaining_width -= fragment.compute_width() + 1;
        }
        rows.push(row);
    }
    rows
}
