//! Measures what OCR does not report: the contrast of a label, and the outline of the window around it.

use std::ops::Range;

use image::GrayImage;

use super::CachedFrameReader;
use super::image_ops::{crop_image, get_bounds};
use crate::base::Region;

/// The least difference in brightness across an edge.
const MIN_EDGE_STEP: u8 = 12;
/// A window's sides rise at least this many heights of a button's label above that label.
const MIN_RISE_IN_LINES: i64 = 2;
/// The two sides of a window may begin this many pixels apart, as beside a title bar's buttons.
const MAX_TOP_OFFSET: i64 = 32;

/// Returns the rows of the unbroken vertical edge between the columns `x` and `x + 1` that passes through `y`.
fn trace_edge(frame: &GrayImage, x: u32, y: u32) -> Range<i64> {
    let is_edge = |y: &u32| frame[(x, *y)].0[0].abs_diff(frame[(x + 1, *y)].0[0]) >= MIN_EDGE_STEP;
    let rise = (0..=y).rev().take_while(is_edge).count() as i64;
    let drop = (y..frame.height()).take_while(is_edge).count() as i64;
    i64::from(y) + 1 - rise..i64::from(y) + drop
}

fn find_outline(frame: &GrayImage, label: Region) -> Option<Region> {
    let [x, y] = label.find_intersection(get_bounds(frame))?.get_centre().map(|coordinate| coordinate as u32);
    let find_side = |x| {
        let rows = trace_edge(frame, x, y);
        (rows.start <= label.y - MIN_RISE_IN_LINES * label.height).then_some((i64::from(x), rows))
    };
    let (left, left_rows) = (0..x).rev().find_map(find_side)?;
    let (right, right_rows) = (x..frame.width() - 1).find_map(find_side)?;
    let top = left_rows.start.min(right_rows.start);
    ((left_rows.start - right_rows.start).abs() <= MAX_TOP_OFFSET)
        .then(|| [left, top, right - left, left_rows.end.max(right_rows.end) - top].into())
}

impl CachedFrameReader {
    /// Returns the difference between the brightest and the darkest pixel of `region`.
    pub fn measure_contrast(&self, region: Region) -> Option<u8> {
        let (crop, _) = crop_image(&self.load_greyscale().ok()?, region)?;
        Some(crop.iter().max()? - crop.iter().min()?)
    }

    /// Returns the innermost window around the button whose text is at `label`.
    pub fn find_window_outline(&self, label: Region) -> Option<Region> {
        find_outline(&self.load_greyscale().ok()?, label)
    }
}

#[test]
fn finds_window_around_button_and_not_its_own_border() {
    let [window, button, label] = [[50, 40, 200, 120], [120, 120, 60, 30], [140, 127, 20, 16]].map(Region::from);
    let draw_frame = |has_window: bool| {
        GrayImage::from_fn(300, 200, |x, y| {
            let contains_pixel = |region: Region| region.contains_point([x.into(), y.into()]);
            image::Luma([if contains_pixel(button) {
                120
            } else if has_window && contains_pixel(window) {
                200
            } else {
                240
            }])
        })
    };
    let outline = find_outline(&draw_frame(true), label).unwrap();
    assert!(outline.y == window.y && outline.width.abs_diff(window.width) <= 1, "{outline}");
    assert_eq!(find_outline(&draw_frame(false), label), None);
}
