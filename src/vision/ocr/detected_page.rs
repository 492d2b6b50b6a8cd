//! The lines that the detector has found in an image. Recognition costs several times as much as detection, so a query
//! recognises only the lines that it needs. Each has the text that it has in a read of all lines.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::page::{OcrPage, TextLine};
use super::recogniser::{RecognisedText, Recogniser, compute_padded_widths, get_aspect_ratio};
use crate::base::text::to_compact_lowercase;
use crate::base::{Name, Region, Result};
use crate::vision::image_ops::ColorImage;

const MIN_CONFIDENCE: f32 = 0.5;
/// The usual width of a character, relative to the height of its line's box.
const CHARACTER_ASPECT_RATIO: f64 = 0.45;
/// A search starts with this many lines, those whose widths best fit the text.
const LIKELY_LINE_COUNT: usize = 4;
/// The number of lines that a search recognises in parallel. It is fixed, so that every machine finds the same lines.
const SEARCH_CHUNK_SIZE: usize = 2;

struct DetectedLine {
    crop: ColorImage,
    padded_width: u32,
    /// `None` if the line is outside the image.
    region: Option<Region>,
}

pub struct DetectedPage {
    bounds: Region,
    /// In reading order.
    lines: Vec<DetectedLine>,
}

impl DetectedLine {
    /// Returns `None` if the line is not legible.
    fn recognise_text(&self, recogniser: &Recogniser) -> Result<Option<TextLine>> {
        let RecognisedText { text, spaced_text, confidence } =
            recogniser.recognise_line(&self.crop, self.padded_width)?;
        let spaced_text = (spaced_text != text).then_some(spaced_text);
        let region = self.region.filter(|_| confidence >= MIN_CONFIDENCE);
        Ok(region.map(|region| TextLine { text, spaced_text, region, confidence }))
    }
}

impl DetectedPage {
    pub fn new(bounds: Region, crops: Vec<ColorImage>, regions: impl Iterator<Item = Option<Region>>) -> Self {
        let lines = compute_padded_widths(&crops).into_iter().zip(crops).zip(regions);
        let lines = lines.map(|((padded_width, crop), region)| DetectedLine { crop, padded_width, region });
        Self { bounds, lines: lines.collect() }
    }

    /// Recognises the lines that overlap `area`, or all lines if it is `None`.
    pub fn read_lines(&self, recogniser: &Recogniser, area: Option<Region>) -> Result<OcrPage> {
        let is_selected = |line: &DetectedLine| {
            line.region.and_then(|region| region.find_intersection(area.unwrap_or(self.bounds))).is_some()
        };
        let mut jobs: Vec<_> = self.lines.iter().enumerate().filter(|(_, line)| is_selected(line)).collect();
        // Widest first, so that the slowest jobs do not start last.
        jobs.sort_by_key(|(_, line)| Reverse(line.crop.width()));
        let results = jobs.into_iter().par_bridge().map(|(index, line)| Ok((index, line.recognise_text(recogniser)?)));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        results.sort_by_key(|(index, _)| *index);
        Ok(OcrPage { bounds: self.bounds, lines: results.into_iter().filter_map(|(_, line)| line).collect() })
    }

    /// Returns consecutive lines that contain `text`, ignoring letter case and white space, if there are any.
    pub fn find_lines(&self, recogniser: &Recogniser, text: &str) -> Result<Option<Vec<Name>>> {
        let expected = to_compact_lowercase(text);
        let expected_ratio = CHARACTER_ASPECT_RATIO * (1 + expected.chars().count()) as f64;
        let compute_width_error =
            |index: usize| (get_aspect_ratio(&self.lines[index].crop) / expected_ratio).ln().abs();
        let mut order: Vec<_> = (0..self.lines.len()).collect();
        order.sort_by(|a, b| compute_width_error(*a).total_cmp(&compute_width_error(*b)));
        let likely_count = LIKELY_LINE_COUNT.min(order.len());
        order[likely_count..].sort_unstable();
        // The outer `None` is a line that has not been recognised yet.
        let mut texts: Vec<Option<Option<Name>>> = vec![None; order.len()];
        for (chunk, recognised_count) in order.chunks(SEARCH_CHUNK_SIZE).zip((1..).map(|n| n * SEARCH_CHUNK_SIZE)) {
            let lines = chunk.par_iter().map(|index| self.lines[*index].recognise_text(recogniser));
            for (index, line) in chunk.iter().zip(lines.collect::<Result<Vec<_>>>()?) {
                let line_text = line.map(|line| line.text);
                if let Some(equal_text) = line_text.as_ref().filter(|text| to_compact_lowercase(text) == expected) {
                    return Ok(Some(vec![equal_text.clone()]));
                }
                texts[*index] = Some(line_text);
            }
            // An equal line is better evidence than a longer one, so all likely lines are tried first.
            let mut runs = texts.split(Option::is_none).map(|run| run.iter().flatten().flatten().cloned().collect());
            let contains_text = |lines: &Vec<Name>| to_compact_lowercase(&lines.concat()).contains(&expected);
            if recognised_count >= likely_count
                && let Some(lines) = runs.find(contains_text)
            {
                return Ok(Some(lines));
            }
        }
        Ok(None)
    }
}
