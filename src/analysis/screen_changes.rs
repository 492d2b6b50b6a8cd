//! Finds the lines of text that differ between two screens.

use std::collections::HashMap;

use crate::base::Region;
use crate::base::text::to_compact_lowercase;
use crate::engine::compute_similarity;

/// Two OCR results at one position count as the same line if their similarity is at least this.
const MIN_OCR_SIMILARITY: f64 = 0.85;

/// A line's text, and its region if the screen has a frame.
pub(super) type ScreenLine<'t> = (&'t str, Option<Region>);

/// True if two lines are at one position, and differ only as two OCR results of one text may: not in any digit.
fn is_ocr_variant((text, region): ScreenLine, (other_text, other_region): ScreenLine) -> bool {
    let [digits, other_digits] = [text, other_text].map(|text| text.chars().filter(char::is_ascii_digit));
    region.zip(other_region).is_some_and(|(region, other_region)| region.contains_point(other_region.get_centre()))
        && digits.eq(other_digits)
        && compute_similarity(&to_compact_lowercase(text), &to_compact_lowercase(other_text)) >= MIN_OCR_SIMILARITY
}

/// Returns, for each of `screens`, the indices of the lines that have no counterpart on the other. A line that has
/// only moved has one. If `is_ocr` is true, lines with regions are compared with tolerance for OCR errors.
pub(super) fn find_unmatched_lines(screens: [Vec<ScreenLine>; 2], is_ocr: bool) -> [Vec<usize>; 2] {
    let normalize_line = |(text, region): &ScreenLine| {
        if is_ocr && region.is_some() { to_compact_lowercase(text) } else { (*text).to_owned() }
    };
    let unmatched = [0, 1].map(|side| {
        let mut other_counts = HashMap::<_, isize>::new();
        screens[1 - side].iter().for_each(|line| *other_counts.entry(normalize_line(line)).or_default() += 1);
        let is_unmatched = |line_index: &usize| {
            let remaining_count = other_counts.entry(normalize_line(&screens[side][*line_index])).or_default();
            *remaining_count -= 1;
            *remaining_count < 0
        };
        (0..screens[side].len()).filter(is_unmatched).collect::<Vec<_>>()
    });
    [0, 1].map(|side| {
        let has_variant = |line_index: usize| {
            let mut other_lines = unmatched[1 - side].iter().map(|other_index| screens[1 - side][*other_index]);
            is_ocr && other_lines.any(|other_line| is_ocr_variant(screens[side][line_index], other_line))
        };
        unmatched[side].iter().copied().filter(|line_index| !has_variant(*line_index)).collect()
    })
}

#[test]
fn ignores_ocr_noise_but_not_digits_or_repeated_lines() {
    let build_lines = |texts: &[&'static str]| -> Vec<ScreenLine> {
        texts.iter().zip(0..).map(|(text, row)| (*text, Some(Region::from([0, row * 20, 200, 18])))).collect()
    };
    let before = build_lines(&["Save Encounter", "Patient Messages", "Order number 1137", "Edit"]);
    let after = build_lines(&["SaveEncounter", "Patient Messaqes", "Order number 1138", "Edit", "Edit"]);
    assert_eq!(find_unmatched_lines([before.clone(), after.clone()], true), [vec![2], vec![2, 4]]);
    assert_eq!(find_unmatched_lines([before, after], false), [vec![0, 1, 2], vec![0, 1, 2, 4]]);
}
