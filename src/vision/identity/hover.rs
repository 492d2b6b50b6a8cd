//! Compares what appears while the pointer rests on a target, such as a tooltip, with what was recorded.

use image::GrayImage;
use image::imageops::{FilterType, resize};

use super::pixels::is_rendered_differently;
use super::row_lines::join_lines;
use super::tokens::fold_glyphs;
use crate::base::text::to_compact_lowercase;
use crate::base::{Point, Region};
use crate::engine::{FrameReadError, IdentityResult, IdentitySource, IdentityStatus};
use crate::program::HoverEvidence;
use crate::vision::CachedFrameReader;
use crate::vision::image_ops::{ColorImage, crop_image, get_bounds, to_greyscale};

/// The area in which a response is looked for, relative to the pointer.
const RESPONSE_AREA: Region = Region { x: -160, y: -80, width: 480, height: 240 };
/// A pixel has changed if a channel differs by more than this.
const MAX_NOISE_LEVEL: u8 = 24;
const MIN_CHANGED_PIXELS: usize = 12;
const MAX_SHIFT: i64 = 3;
const MIN_OVERLAP: f64 = 0.9;
/// The limits on the mean difference, from 0 to 1, of the whole crop and of each block of it.
const MAX_MEAN_DIFFERENCE: f64 = 0.04;
const MAX_BLOCK_DIFFERENCE: f64 = 0.12;
const BLOCK_SIDE: i64 = 8;

fn iter_points(region: Region) -> impl Iterator<Item = Point> {
    (region.y..region.y + region.height).flat_map(move |y| (region.x..region.x + region.width).map(move |x| [x, y]))
}

/// Returns the bounding box of the pixels near `point` that differ between the two frames, which have the same size.
fn find_response(before: &ColorImage, hovered: &ColorImage, point: Point) -> Option<Region> {
    let has_changed = |[x, y]: &Point| {
        let [old, new] = [before, hovered].map(|frame| frame[(*x as u32, *y as u32)].0);
        old.into_iter().zip(new).any(|(old, new)| old.abs_diff(new) > MAX_NOISE_LEVEL)
    };
    let area = RESPONSE_AREA.with_offset(point).find_intersection(get_bounds(before))?;
    let changed: Vec<_> = iter_points(area).filter(has_changed).collect();
    let (left, right) = (changed.iter().map(|[x, _]| *x).min()?, changed.iter().map(|[x, _]| *x).max()?);
    let (top, bottom) = (changed.first()?[1], changed.last()?[1]);
    (changed.len() >= MIN_CHANGED_PIXELS).then(|| [left, top, right - left + 1, bottom - top + 1].into())
}

/// True if the centres and the sizes differ by at most 10 pixels, or a quarter of the recorded size.
fn has_same_geometry(recorded: Region, current: Region) -> bool {
    let [recorded_size, current_size] = [recorded, current].map(|region| [region.width, region.height]);
    (0..2).all(|axis| {
        let shift = recorded.get_centre()[axis] - current.get_centre()[axis];
        let growth = recorded_size[axis] - current_size[axis];
        4 * shift.abs().max(growth.abs()) <= recorded_size[axis].max(40)
    })
}

/// Sums the differences, each from 0 to 1, between `region` of `recorded` and `current` moved by `shift`. Also returns
/// the number of pixels that both have there.
fn sum_differences(recorded: &GrayImage, current: &GrayImage, shift: Point, region: Region) -> (f64, f64) {
    let overlap = region.find_intersection(get_bounds(current).with_offset(shift)).unwrap_or_default();
    let differences = iter_points(overlap).map(|[x, y]| {
        recorded[(x as u32, y as u32)].0[0].abs_diff(current[((x - shift[0]) as u32, (y - shift[1]) as u32)].0[0])
    });
    (differences.map(f64::from).sum::<f64>() / 255.0, (overlap.width * overlap.height) as f64)
}

fn has_same_pixels(recorded: &ColorImage, current: &ColorImage) -> bool {
    let (recorded, mut current) = (to_greyscale(recorded), to_greyscale(current));
    let size_difference = recorded.width().abs_diff(current.width()).max(recorded.height().abs_diff(current.height()));
    if i64::from(size_difference) > MAX_SHIFT {
        current = resize(&current, recorded.width(), recorded.height(), FilterType::CatmullRom);
    }
    let bounds = get_bounds(&recorded);
    let get_area = |region: Region| (region.width * region.height) as f64;
    let alignments = iter_points(Region::from([0, 0, 1, 1]).with_margin(MAX_SHIFT)).filter_map(|shift| {
        let (sum, pixel_count) = sum_differences(&recorded, &current, shift, bounds);
        (pixel_count >= MIN_OVERLAP * get_area(bounds)).then(|| (sum / pixel_count, shift))
    });
    let Some((mean, shift)) = alignments.min_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
    let corners = iter_points(bounds).filter(|corner| corner.iter().all(|coordinate| coordinate % BLOCK_SIDE == 0));
    let mut blocks = corners.filter_map(|[x, y]| bounds.find_intersection([x, y, BLOCK_SIDE, BLOCK_SIDE].into()));
    mean <= MAX_MEAN_DIFFERENCE
        && blocks
            .all(|block| sum_differences(&recorded, &current, shift, block).0 <= MAX_BLOCK_DIFFERENCE * get_area(block))
}

/// Checks the change from the frame `before` to the frame `hovered`, in which the pointer is at `point`. The status is
/// `Abstain` if nothing appeared, and the text is what OCR read in the response, if it had to.
pub fn check_hover_response(
    evidence: &HoverEvidence,
    before: &CachedFrameReader,
    hovered: &CachedFrameReader,
    point: Point,
) -> Result<IdentityResult, FrameReadError> {
    let build_result = |status, text: &str| {
        Ok(IdentityResult { status, row_text: text.into(), source: IdentitySource::Hover, matching_row_count: 0 })
    };
    let (before_frame, hovered_frame) = (before.load_image()?, hovered.load_image()?);
    if before_frame.dimensions() != hovered_frame.dimensions() {
        return build_result(IdentityStatus::Mismatch, "");
    }
    let response = find_response(&before_frame, &hovered_frame, point);
    let Some((current, region)) = response.and_then(|region| crop_image(&hovered_frame, region)) else {
        return build_result(IdentityStatus::Abstain, "");
    };
    let recorded_reader = hovered.build_template_reader(evidence.crop.as_deref().unwrap_or_default());
    let (Some(recorded_region), Ok(recorded)) = (evidence.region, recorded_reader.load_image()) else {
        return build_result(IdentityStatus::Unreadable, "");
    };
    let is_same_geometry = has_same_geometry(recorded_region.with_offset(point), region);
    if is_same_geometry && !is_rendered_differently(&recorded, &current) && has_same_pixels(&recorded, &current) {
        return build_result(IdentityStatus::Verified, "");
    }
    // Enlarging so tight a crop, as OpenAdapt does, splits its words unpredictably.
    let text = hovered.read_page()?.get_text_in(region);
    let fold_text = |text: &str| fold_glyphs(&to_compact_lowercase(text));
    let is_match = is_same_geometry
        && !text.is_empty()
        && fold_text(&text) == fold_text(&join_lines(&Vec::from_iter(&recorded_reader.read_template_page()?.lines)));
    build_result(if is_match { IdentityStatus::Verified } else { IdentityStatus::Mismatch }, &text)
}
