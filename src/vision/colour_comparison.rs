//! Compares the colours of a recorded control with those of the controls in a frame, whatever their labels are.

use super::image_ops::{ColorImage, crop_image};
use crate::base::{Point, Region};

/// The size of the patch at a control's centre that is compared. It is inside even a small button.
const PATCH_SIZE: [i64; 2] = [32, 20];
/// Colours that differ by this much in a channel have no similarity.
const MAX_CHANNEL_DIFFERENCE: f32 = 64.0;

/// Returns the median of each channel around `centre`, which is the control's background.
fn compute_median_colour(image: &ColorImage, [x, y]: Point) -> Option<[u8; 3]> {
    let [width, height] = PATCH_SIZE;
    let (patch, _) = crop_image(image, [x - width / 2, y - height / 2, width, height].into())?;
    Some([0, 1, 2].map(|channel| {
        let mut values: Vec<_> = patch.pixels().map(|pixel| pixel[channel]).collect();
        values.sort_unstable();
        values[values.len() / 2]
    }))
}

/// Returns, for each of `regions` in `frame`, its similarity from 0 to 1 to `template` at `template_point`.
pub fn compare_colours(
    template: &ColorImage,
    template_point: Point,
    frame: &ColorImage,
    regions: &[Region],
) -> Option<Vec<f32>> {
    let recorded = compute_median_colour(template, template_point)?;
    let compare_region = |region: &Region| {
        let colour = compute_median_colour(frame, region.get_centre())?;
        let difference = colour.iter().zip(recorded).map(|(value, recorded)| value.abs_diff(recorded)).max()?;
        Some((1.0 - f32::from(difference) / MAX_CHANNEL_DIFFERENCE).max(0.0))
    };
    Some(regions.iter().map(|region| compare_region(region).unwrap_or(0.0)).collect())
}
