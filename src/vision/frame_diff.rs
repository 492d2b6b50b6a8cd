//! The pixel difference between two frames.

use image::GrayImage;
use serde::{Deserialize, Serialize};

use super::image_ops::get_bounds;
use crate::base::Region;

/// The runtime treats a grey-level difference up to this value as noise.
const NOISE_THRESHOLD: u8 = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameDiff {
    /// The bounding box of all changed pixels.
    pub region: Option<Region>,
    /// True if more than half of the pixels became darker, as they do behind a modal dialog.
    pub dimmed: bool,
}

impl FrameDiff {
    pub(super) fn from_frames(before: &GrayImage, after: &GrayImage) -> Self {
        if before.dimensions() != after.dimensions() {
            return Self { region: Some(get_bounds(after)), dimmed: false };
        }
        let mut corners = None::<[i64; 4]>;
        let mut darker_count = 0;
        for ((x, y, after_pixel), before_pixel) in after
            .enumerate_pixels()
            .zip(before.iter())
            .filter(|((.., after_pixel), before_pixel)| after_pixel.0[0].abs_diff(**before_pixel) > NOISE_THRESHOLD)
        {
            let x = i64::from(x);
            let y = i64::from(y);
            corners = Some(corners.map_or([x, y, x, y], |[left, top, right, _]| [left.min(x), top, right.max(x), y]));
            darker_count += usize::from(after_pixel.0[0] < *before_pixel);
        }
        Self {
            region: corners.map(|[left, top, right, bottom]| [left, top, right - left + 1, bottom - top + 1].into()),
            dimmed: darker_count * 2 > after.len(),
        }
    }
}
