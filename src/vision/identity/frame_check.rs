//! Runs the tiers that need only a frame: the identifier's pixels, and then OCR of the row at up to three sizes.

use super::row_lines::{extract_identifier_text, is_level_with, join_lines, list_stable_lines, select_row_lines};
use super::tokens::has_confusable_identifier;
use super::{IdentityParams, OcrIdentityCheck, compare_identifiers, extract_row_text};
use crate::base::{Point, Region};
use crate::engine::{FrameReadError, IdentityResult, IdentitySource, IdentityStatus, Rung, compute_similarity};
use crate::program::{Anchor, OcrIdentity};
use crate::vision::image_ops::{crop_image, get_bounds};
use crate::vision::{CachedFrameReader, MIN_TEXT_SIMILARITY, OcrPage, TextLine};

/// The identity check of one anchor on one frame.
pub struct FrameIdentity<'a> {
    pub frame_reader: &'a CachedFrameReader,
    pub anchor: &'a Anchor,
    pub params: IdentityParams,
}

/// The text that one OCR pass read in the row, and its result.
type RowReading = (String, OcrIdentityCheck);

/// Returns the reading that decides: the first contradiction, or else the more definite one.
fn select_reading(first: RowReading, second: RowReading) -> RowReading {
    use IdentityStatus::*;
    let get_rank = |(_, check): &RowReading| {
        ([Unreadable, Abstain, Mismatch, Verified].iter().position(|status| *status == check.status), check.coverage)
    };
    if second.1.is_contradiction || get_rank(&second) > get_rank(&first) { second } else { first }
}

fn is_final_reading((_, check): &RowReading) -> bool {
    check.status == IdentityStatus::Verified || check.is_contradiction
}

fn find_median_height(lines: &[&TextLine]) -> Option<i64> {
    let mut heights: Vec<_> = lines.iter().map(|line| line.region.height).collect();
    heights.sort_unstable();
    heights.get(heights.len() / 2).copied()
}

/// Returns the part of `band` that `lines` occupy, with a margin. Lines that are much taller than most are ignored.
fn find_row_region(lines: &[&TextLine], band: Region) -> Option<Region> {
    let median = find_median_height(lines)?;
    let regions = lines.iter().map(|line| line.region).filter(|region| 2 * region.height <= 3 * median);
    let margin = (median / 2).max(1);
    let top = regions.clone().map(|region| region.y).min()? - margin;
    let bottom = regions.map(|region| region.y + region.height).max()? + margin;
    band.find_intersection(Region { y: top, height: bottom - top, ..band })
}

impl FrameIdentity<'_> {
    /// Checks the target that `rung` found at `point`.
    pub fn check_target(&self, point: Point, rung: &Rung) -> Result<IdentityResult, FrameReadError> {
        let build_result =
            |status, source| IdentityResult { status, row_text: "".into(), source, matching_row_count: 0 };
        match self.compare_pixels(point, rung)? {
            IdentityStatus::Mismatch => return Ok(build_result(IdentityStatus::Mismatch, IdentitySource::Pixels)),
            IdentityStatus::Verified if self.params.trusts_pixels => {
                let other_count = if self.anchor.identity.is_some() { self.count_other_rows(point)? } else { 0 };
                let result = build_result(IdentityStatus::Verified, IdentitySource::Pixels);
                return Ok(IdentityResult { matching_row_count: 1 + other_count, ..result });
            }
            _ => {}
        }
        if self.anchor.identity.is_none() {
            return Ok(build_result(IdentityStatus::Unreadable, IdentitySource::ElementTree));
        }
        let (text, check) = self.read_row(point)?;
        let is_verified = check.status == IdentityStatus::Verified;
        let matching_row_count = if is_verified { 1 + self.count_other_rows(point)? } else { 0 };
        Ok(IdentityResult {
            row_text: text.into(),
            matching_row_count,
            ..build_result(check.status, IdentitySource::Ocr)
        })
    }

    /// Checks the row at `point` in the whole frame's lines, which costs one OCR pass for any number of rows.
    pub fn estimate_row(&self, point: Point) -> Result<RowReading, FrameReadError> {
        self.anchor.identity.as_ref().ok_or(FrameReadError::NotRecorded)?;
        Ok(self.check_text(extract_row_text(&*self.frame_reader.read_page()?, self.anchor, point)))
    }

    fn check_text(&self, text: String) -> RowReading {
        let check_row = |identity| OcrIdentityCheck::from_row(identity, &text, &self.params);
        let check = self.anchor.identity.as_deref().map_or(OcrIdentityCheck::UNREADABLE, check_row);
        (text, check)
    }

    /// True if the crop shows the recording's value of a parameter that has another value now, and OCR can tell them
    /// apart.
    fn is_crop_outdated(&self) -> bool {
        let Some(identity) = self.anchor.identity.as_deref() else { return false };
        let mut changed = self.params.list_embedded(identity);
        changed.retain(|(name, value)| self.params.examples.get(*name).is_some_and(|example| example != *value));
        let is_confusable = match identity {
            OcrIdentity::Plain(text) => has_confusable_identifier(text),
            OcrIdentity::Hashed { tokens, .. } => tokens.iter().any(|token| token.is_confusable),
        };
        !changed.is_empty() && !is_confusable && !changed.iter().any(|(_, value)| has_confusable_identifier(value))
    }

    fn compare_pixels(&self, point: Point, rung: &Rung) -> Result<IdentityStatus, FrameReadError> {
        let crop = self.anchor.identifier_crop.as_ref().filter(|_| !self.is_crop_outdated());
        let recorded = crop.and_then(|path| self.frame_reader.build_template_reader(path).load_image().ok());
        let Some((recorded, region)) = recorded.zip(self.anchor.identifier_region) else {
            return Ok(IdentityStatus::Abstain);
        };
        let label_offset = (*rung == Rung::Ocr).then(|| self.measure_label_offset(point)).flatten();
        let region = region.with_offset(label_offset.unwrap_or(self.anchor.compute_offset(point)));
        let current = crop_image(&self.frame_reader.load_image()?, region);
        Ok(current.map_or(IdentityStatus::Abstain, |(current, _)| compare_identifiers(&recorded, &current)))
    }

    /// Returns how far the label centred on `point` has moved. That centre is not the recorded click point, so the
    /// label is located in the template, and then in an equal crop of the frame.
    fn measure_label_offset(&self, point: Point) -> Option<Point> {
        let label = self.anchor.text.as_ref()?;
        let find_label = |page: &OcrPage| {
            let scored = page.lines.iter().rev().map(|line| (compute_similarity(&line.text, label), line));
            let (score, line) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
            (score >= MIN_TEXT_SIMILARITY).then(|| line.region.get_centre())
        };
        let recorded = find_label(&*self.frame_reader.build_template_reader(&self.anchor.template).read_page().ok()?)?;
        let region = Region { x: point[0] - recorded[0], y: point[1] - recorded[1], ..self.anchor.region };
        let current = find_label(&*self.frame_reader.read_region(region, 1).ok()?)?;
        Some([current[0] - recorded[0] - self.anchor.region.x, current[1] - recorded[1] - self.anchor.region.y])
    }

    /// Returns the strip of `bounds` around `y` that is as high as the anchor's region.
    fn get_band(&self, y: i64, bounds: Region) -> Region {
        let height = self.anchor.region.height.min(bounds.height).max(1);
        Region { y: (y - height / 2).min(bounds.height - height).max(0), height, ..bounds }
    }

    fn read_row(&self, point: Point) -> Result<RowReading, FrameReadError> {
        match self.anchor.identifier_region {
            Some(region) => self.read_identifier(region.with_offset(self.anchor.compute_offset(point))),
            None => self.read_band(point),
        }
    }

    fn read_identifier(&self, region: Region) -> Result<RowReading, FrameReadError> {
        let check_page = |page: &OcrPage| self.check_text(extract_identifier_text(&list_stable_lines(page), region));
        let reading = check_page(&*self.frame_reader.read_page()?);
        if is_final_reading(&reading) {
            return Ok(reading);
        }
        Ok(select_reading(reading, check_page(&*self.frame_reader.read_region(region, 2)?)))
    }

    fn read_band(&self, point: Point) -> Result<RowReading, FrameReadError> {
        let band = self.get_band(point[1], get_bounds(&self.frame_reader.load_image()?));
        let target_region = self.anchor.region.with_offset(self.anchor.compute_offset(point));
        let band_page = self.frame_reader.read_region(band, 1)?;
        let lines = select_row_lines(&list_stable_lines(&band_page), point[1], target_region);
        let mut reading = self.check_text(join_lines(&lines));
        for (region, scale) in [(band, 2)].into_iter().chain(find_row_region(&lines, band).map(|row| (row, 1))) {
            if is_final_reading(&reading) {
                break;
            }
            let page = self.frame_reader.read_region(region, scale)?;
            let text = join_lines(&select_row_lines(&list_stable_lines(&page), point[1], target_region));
            reading = select_reading(reading, self.check_text(text));
        }
        Ok(reading)
    }

    /// Counts the lines of text, outside the row at `point`, whose rows pass the check too.
    fn count_other_rows(&self, point: Point) -> Result<usize, FrameReadError> {
        let page = self.frame_reader.read_page()?;
        let lines = list_stable_lines(&page);
        let level_lines: Vec<_> = lines.iter().copied().filter(|line| is_level_with(line, point[1])).collect();
        let row_height = find_median_height(&level_lines).unwrap_or(16).max(4);
        let is_match = |y: &i64| {
            let target_region = self.anchor.region.with_offset(self.anchor.compute_offset([point[0], *y]));
            let mut row_lines = select_row_lines(&lines, *y, target_region);
            row_lines.retain(|line| line.region.find_intersection(self.get_band(*y, page.bounds)).is_some());
            (y - point[1]).abs() >= row_height
                && self.check_text(join_lines(&row_lines)).1.status == IdentityStatus::Verified
        };
        let mut centres: Vec<_> = lines.iter().map(|line| line.region.get_centre()[1]).filter(is_match).collect();
        centres.sort_unstable();
        Ok(centres.chunk_by(|above, below| below - above < row_height).count())
    }
}
