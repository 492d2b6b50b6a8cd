//! Selects the OCR lines that identify a target's record.

use super::volatility::is_volatile_line;
use crate::base::text::to_compact_lowercase;
use crate::base::{Point, Region};
use crate::program::Anchor;
use crate::vision::{OcrPage, TextLine};

/// A row with fewer characters cannot identify its record.
pub(super) const MIN_ROW_LENGTH: usize = 12;

pub(super) fn list_stable_lines(page: &OcrPage) -> Vec<&TextLine> {
    let today = jiff::ZonedDateTime::now().date();
    page.lines.iter().filter(|line| !line.text.trim().is_empty() && !is_volatile_line(&line.text, today)).collect()
}

pub(super) fn is_level_with(line: &TextLine, y: i64) -> bool {
    (line.region.get_centre()[1] - y).abs() <= (line.region.height * 3 / 4).max(4)
}

/// Returns those of `lines` that are level with `y`, other than the label in `target_region`.
pub(super) fn select_row_lines<'p>(lines: &[&'p TextLine], y: i64, target_region: Region) -> Vec<&'p TextLine> {
    let is_in_row = |line: &&TextLine| is_level_with(line, y) && line.region.find_intersection(target_region).is_none();
    lines.iter().copied().filter(is_in_row).collect()
}

pub(super) fn join_lines(lines: &[&TextLine]) -> String {
    lines.iter().map(|line| line.text.trim()).collect::<Vec<_>>().join(" ")
}

/// Returns the text of those of `lines` whose centres are in `region`, or nothing if it is too short.
pub(super) fn extract_identifier_text(lines: &[&TextLine], region: Region) -> String {
    let interior = Region { width: region.width - 1, height: region.height - 1, ..region };
    let mut lines: Vec<_> =
        lines.iter().copied().filter(|line| interior.contains_point(line.region.get_centre())).collect();
    lines.sort_by_key(|line| (line.region.y, line.region.x));
    discard_short_text(join_lines(&lines))
}

fn discard_short_text(text: String) -> String {
    if to_compact_lowercase(&text).chars().count() < MIN_ROW_LENGTH { String::new() } else { text }
}

/// Returns the text of the whole frame's `page` that identifies the record of the target at `point`: the anchor's
/// identifier region if it has one, or else the rest of the target's row. It is empty if it is too short.
pub fn extract_row_text(page: &OcrPage, anchor: &Anchor, point: Point) -> String {
    let offset = anchor.compute_offset(point);
    let lines = list_stable_lines(page);
    if let Some(region) = anchor.identifier_region {
        return extract_identifier_text(&lines, region.with_offset(offset));
    }
    let mut lines = select_row_lines(&lines, point[1], anchor.region.with_offset(offset));
    lines.sort_by_key(|line| line.region.x);
    discard_short_text(join_lines(&lines))
}
