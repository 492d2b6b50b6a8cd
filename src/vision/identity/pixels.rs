//! The pixel tier: detects an identifier that differs from the recorded crop in one place, as by one digit, or
//! that equals it.

use image::Luma;

use super::alignment::{FloatImage, find_translation, translate_image};
use crate::engine::IdentityStatus;
use crate::vision::image_ops::{ColorImage, Interpolation, resize_image, to_greyscale};

/// Both crops are scaled to this height, and compared in sliding windows about one glyph wide.
const SCALED_HEIGHT: u32 = 48;
const MAX_SCALED_WIDTH: f64 = 16_384.0;
const WINDOW_WIDTH: usize = 26;
const WINDOW_STEP: usize = WINDOW_WIDTH / 4;
const MAX_TRANSLATION: f64 = 0.35 * SCALED_HEIGHT as f64;
/// Above this median difference, the whole rendering has changed.
const MAX_BASELINE: f64 = 0.1;
/// How far the worst window must exceed the median, and by what factor any window apart from it.
const MIN_SPIKE: f64 = 0.03;
const MIN_SPIKE_RATIO: f64 = 1.25;
/// Crops are equal if no window differs by more than this.
const MAX_EQUAL_DIFFERENCE: f64 = 0.04;

/// Returns the value at `fraction` of the sorted `values`, interpolated linearly.
fn compute_quantile(mut values: Vec<f64>, fraction: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let position = fraction * (values.len() - 1) as f64;
    let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// Returns the fraction of the text's pixels that are antialiased, and their mean colour saturation. `None` if `crop`
/// shows too little text.
fn measure_text_rendering(crop: &ColorImage) -> Option<(f64, f64)> {
    let grey = Some(to_greyscale(crop)).filter(|grey| grey.width().min(grey.height()) >= 3)?;
    let (width, height) = grey.dimensions();
    let rows = (0..width).flat_map(|x| [(x, 0), (x, height - 1)]);
    let border = rows.chain((0..height).flat_map(|y| [(0, y), (width - 1, y)]));
    let background = compute_quantile(border.map(|position| grey[position].0[0].into()).collect(), 0.5);
    let contrasts: Vec<_> = grey.iter().map(|value| (f64::from(*value) - background).abs()).collect();
    let peak = compute_quantile(contrasts.clone(), 0.99);
    let ink: Vec<_> =
        contrasts.into_iter().zip(crop.pixels()).filter(|(contrast, _)| *contrast > 0.15 * peak).collect();
    let smooth_count = ink.iter().filter(|(contrast, _)| *contrast < 0.85 * peak).count();
    let saturations = ink.iter().map(|(_, image::Rgb([r, g, b]))| f64::from(r.max(g).max(b) - r.min(g).min(b)));
    let ink_count = ink.len() as f64;
    (peak >= 40.0 && ink.len() >= 12).then(|| (smooth_count as f64 / ink_count, saturations.sum::<f64>() / ink_count))
}

/// True if the two crops' text differs in its antialiasing or its colour, so that their pixels are not comparable.
pub(super) fn is_rendered_differently(recorded: &ColorImage, current: &ColorImage) -> bool {
    measure_text_rendering(recorded)
        .zip(measure_text_rendering(current))
        .is_some_and(|(a, b)| (a.1 - b.1).abs() > 12.0 || a.0.min(b.0) < 0.05 && a.0.max(b.0) > 0.2)
}

/// Returns the mean difference, from 0 to 1, in each window of the scaled crops, and whether they could be aligned.
fn compute_window_differences(crops: [&ColorImage; 2]) -> (Vec<f64>, bool) {
    let scaled = crops.map(|crop| {
        let width = (f64::from(crop.width() * SCALED_HEIGHT) / f64::from(crop.height())).round_ties_even();
        resize_image(&to_greyscale(crop), width.clamp(8.0, MAX_SCALED_WIDTH) as u32, SCALED_HEIGHT, Interpolation::Area)
    });
    let width = scaled[0].width().min(scaled[1].width());
    let [recorded, current] =
        scaled.map(|crop| FloatImage::from_fn(width, SCALED_HEIGHT, |x, y| Luma([crop[(x, y)].0[0].into()])));
    let translation = find_translation(&recorded, &current)
        .filter(|translation| translation.iter().all(|offset| offset.abs() <= MAX_TRANSLATION));
    let aligned = translate_image(&current, translation.unwrap_or_default(), None);
    let sum_column = |x| (0..SCALED_HEIGHT).map(|y| (recorded[(x, y)].0[0] - aligned[(x, y)].0[0]).abs()).sum::<f32>();
    let columns: Vec<_> = (0..width).map(|x| f64::from(sum_column(x)) / f64::from(255 * SCALED_HEIGHT)).collect();
    let windows = columns.windows(WINDOW_WIDTH.min(columns.len())).step_by(WINDOW_STEP);
    (windows.map(|window| window.iter().sum::<f64>() / window.len() as f64).collect(), translation.is_some())
}

/// Returns a mismatch if `current` differs from `recorded` in one place. It abstains unless the two are equal.
pub fn compare_identifiers(recorded: &ColorImage, current: &ColorImage) -> IdentityStatus {
    if is_rendered_differently(recorded, current) {
        return IdentityStatus::Abstain;
    }
    let (differences, is_aligned) = compute_window_differences([recorded, current]);
    let baseline = compute_quantile(differences.clone(), 0.5);
    let spikes = differences.iter().map(|difference| difference - baseline).enumerate();
    let (worst_index, spike) = spikes.clone().fold((0, 0.0), |worst, next| if next.1 > worst.1 { next } else { worst });
    let distant_spikes = spikes.filter(|(index, _)| index.abs_diff(worst_index) * WINDOW_STEP >= WINDOW_WIDTH);
    let second_spike = distant_spikes.map(|(_, spike)| spike).fold(0.0, f64::max);
    if baseline < MAX_BASELINE && spike >= MIN_SPIKE && spike >= MIN_SPIKE_RATIO * second_spike {
        IdentityStatus::Mismatch
    } else if is_aligned && baseline + spike <= MAX_EQUAL_DIFFERENCE {
        IdentityStatus::Verified
    } else {
        IdentityStatus::Abstain
    }
}
