//! Finds the sub-pixel translation between two images by maximising their enhanced correlation coefficient (Evangelidis
//! and Psarakis, 2008), with the settings that the runtime gives OpenCV.

use image::{ImageBuffer, Luma};

pub(super) type FloatImage = ImageBuffer<Luma<f32>, Vec<f32>>;
type Translation = [f64; 2];

const MAX_ITERATIONS: usize = 50;
const MIN_IMPROVEMENT: f64 = 1e-4;
const BLUR_KERNEL: [f32; 5] = [0.0625, 0.25, 0.375, 0.25, 0.0625];
const GRADIENT_KERNEL: [f32; 3] = [-0.5, 0.0, 0.5];

/// Correlates `image` with `kernel` along `axis`. The image is mirrored about its border pixels.
fn apply_kernel(image: &FloatImage, kernel: &[f32], axis: usize) -> FloatImage {
    let last = i64::from([image.width(), image.height()][axis]) - 1;
    FloatImage::from_fn(image.width(), image.height(), |x, y| {
        let terms = kernel.iter().zip(-(kernel.len() as i64 / 2)..).map(|(weight, offset)| {
            let mut position = [x, y];
            position[axis] = (last - (last - (i64::from(position[axis]) + offset).abs()).abs()).max(0) as u32;
            weight * image[position.into()].0[0]
        });
        Luma([terms.sum()])
    })
}

/// Samples `image` bilinearly at each pixel plus `translation`. Outside it, the value is `fill`, or else the border's.
pub(super) fn translate_image(image: &FloatImage, translation: Translation, fill: Option<f32>) -> FloatImage {
    let [dx, dy] = translation.map(|offset| offset.floor() as i64);
    let [fraction_x, fraction_y] = translation.map(|offset| (offset - offset.floor()) as f32);
    let get_pixel = |x: i64, y: i64| {
        let clamped = (x.clamp(0, i64::from(image.width()) - 1), y.clamp(0, i64::from(image.height()) - 1));
        fill.filter(|_| clamped != (x, y)).unwrap_or(image[(clamped.0 as u32, clamped.1 as u32)].0[0])
    };
    let sample_row = |x: i64, y: i64| get_pixel(x, y) * (1.0 - fraction_x) + get_pixel(x + 1, y) * fraction_x;
    FloatImage::from_fn(image.width(), image.height(), |x, y| {
        let (x, y) = (i64::from(x) + dx, i64::from(y) + dy);
        Luma([sample_row(x, y) * (1.0 - fraction_y) + sample_row(x, y + 1) * fraction_y])
    })
}

fn compute_dot_product(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

/// Returns `values` less their mean where `mask` is 1, and 0 elsewhere.
fn subtract_mean(values: &[f32], mask: &[f32]) -> Vec<f32> {
    let mean = (compute_dot_product(values, mask) / compute_dot_product(mask, mask)) as f32;
    values.iter().zip(mask).map(|(value, weight)| (value - mean) * weight).collect()
}

/// Returns the translation at which `image` best matches `template`, which has the same size. Returns `None` if they
/// are uncorrelated.
pub(super) fn find_translation(template: &FloatImage, image: &FloatImage) -> Option<Translation> {
    let blur_image = |image| apply_kernel(&apply_kernel(image, &BLUR_KERNEL, 0), &BLUR_KERNEL, 1);
    let (template, image) = (blur_image(template), blur_image(image));
    let gradients = [0, 1].map(|axis| apply_kernel(&image, &GRADIENT_KERNEL, axis));
    let ones = FloatImage::from_pixel(image.width(), image.height(), Luma([1.0]));
    let mut translation = [0.0; 2];
    let mut previous_coefficient = -1.0;
    for _ in 0..MAX_ITERATIONS {
        let overlap = translate_image(&ones, translation.map(f64::round), Some(0.0));
        let moved = subtract_mean(&translate_image(&image, translation, Some(0.0)), &overlap);
        let reference = subtract_mean(&template, &overlap);
        let [along_x, along_y] = gradients.each_ref().map(|gradient| translate_image(gradient, translation, Some(0.0)));
        let project = |values: &[f32]| [&along_x, &along_y].map(|gradient| compute_dot_product(gradient, values));
        let ([xx, xy], [_, yy]) = (project(&along_x), project(&along_y));
        // As in OpenCV, the inverse of a singular Hessian is zero.
        let scale = Some(1.0 / (xx * yy - xy * xy)).filter(|scale| scale.is_finite()).unwrap_or(0.0);
        let solve_hessian = |[x, y]: Translation| [(yy * x - xy * y) * scale, (xx * y - xy * x) * scale];
        let (moved_projection, reference_projection) = (project(&moved), project(&reference));
        let (moved_step, reference_step) = (solve_hessian(moved_projection), solve_hessian(reference_projection));
        let along_step = |[x, y]: Translation| x * moved_step[0] + y * moved_step[1];
        let (correlation, energy) = (compute_dot_product(&reference, &moved), compute_dot_product(&moved, &moved));
        let coefficient = correlation / (energy * compute_dot_product(&reference, &reference)).sqrt();
        let denominator = correlation - along_step(reference_projection);
        let gain = (energy - along_step(moved_projection)) / denominator;
        translation = [0, 1].map(|axis| translation[axis] + gain * reference_step[axis] - moved_step[axis]);
        let is_bounded = translation.iter().all(|offset| offset.abs() < f64::from(image.width() + image.height()));
        if coefficient.is_nan() || denominator <= 0.0 || !is_bounded {
            return None;
        }
        if (coefficient - std::mem::replace(&mut previous_coefficient, coefficient)).abs() < MIN_IMPROVEMENT {
            break;
        }
    }
    Some(translation)
}
