//! Template matching by zero-mean normalised cross-correlation, through the Fourier transform.

use image::GrayImage;
use realfft::RealFftPlanner;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use super::image_ops::{Interpolation, crop_image, resize_image};
use crate::base::{Point, Region};

pub(super) const MISSING_TEMPLATE_NOTE: &str = "its template is missing from the bundle, or damaged";

pub(super) const DEFAULT_SCALES: [f64; 3] = [0.85, 1.0, 1.18];
const MAX_PEAKS: usize = 16;

/// A template's correlation score at each position in a search area, at the scale with the highest peak.
pub struct ScoreMap {
    /// The template's region at index 0, the top left of the search area.
    first_region: Region,
    column_count: usize,
    values: Vec<f32>,
}

#[derive(Debug, Clone, Copy)]
pub struct ScorePeak {
    pub score: f32,
    pub region: Region,
}

/// Two-dimensional FFTs of a fixed size. A spectrum is stored in column-major order.
struct FourierTransform {
    width: usize,
    height: usize,
    row_planner: RealFftPlanner<f64>,
    column_planner: FftPlanner<f64>,
}

impl FourierTransform {
    fn new(image: &GrayImage) -> Self {
        let is_smooth = |size: &usize| {
            [2, 3, 5].iter().fold(*size, |mut rest, prime| {
                while rest.is_multiple_of(*prime) {
                    rest /= prime;
                }
                rest
            }) == 1
        };
        let [width, height] = [image.width(), image.height()]
            .map(|side| (side as usize..).filter(|size| size.is_multiple_of(2)).find(is_smooth).unwrap_or(2));
        Self { width, height, row_planner: RealFftPlanner::new(), column_planner: FftPlanner::new() }
    }

    fn compute_spectrum(&mut self, image: &GrayImage, bias: f64) -> Vec<Complex<f64>> {
        let transform = self.row_planner.plan_fft_forward(self.width);
        let mut row = transform.make_input_vec();
        let mut half_spectrum = transform.make_output_vec();
        let mut spectrum = vec![Complex::default(); half_spectrum.len() * self.height];
        for (y, pixels) in image.chunks_exact(image.width() as usize).enumerate() {
            row.fill(0.0);
            row.iter_mut().zip(pixels).for_each(|(value, pixel)| *value = f64::from(*pixel) - bias);
            // The plan allocated both buffers, so the only possible error, a size mismatch, cannot occur.
            let _ = transform.process(&mut row, &mut half_spectrum);
            half_spectrum.iter().enumerate().for_each(|(x, value)| spectrum[x * self.height + y] = *value);
        }
        self.column_planner.plan_fft_forward(self.height).process(&mut spectrum);
        spectrum
    }

    /// Computes the inverse transform of `spectrum`, and calls `visit` with each of its first `row_count` rows.
    fn invert_spectrum(
        &mut self,
        mut spectrum: Vec<Complex<f64>>,
        row_count: usize,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        self.column_planner.plan_fft_inverse(self.height).process(&mut spectrum);
        let transform = self.row_planner.plan_fft_inverse(self.width);
        let mut half_spectrum = transform.make_input_vec();
        let mut row = transform.make_output_vec();
        for y in 0..row_count {
            half_spectrum
                .iter_mut()
                .enumerate()
                .for_each(|(x, value)| *value = spectrum[x * self.height + y] / (self.width * self.height) as f64);
            // The error reports rounding noise in values that should be real; the transform is still computed.
            let _ = transform.process(&mut half_spectrum, &mut row);
            visit(y, &row);
        }
    }
}

/// Summed-area tables of an image's values and their squares, which give any window's variance in constant time.
struct IntegralImage {
    stride: usize,
    table: Vec<[u64; 2]>,
}

impl IntegralImage {
    fn new(image: &GrayImage) -> Self {
        let stride = image.width() as usize + 1;
        let mut table = vec![[0; 2]; stride * (image.height() as usize + 1)];
        for (y, pixels) in image.chunks_exact(stride - 1).enumerate() {
            let mut row = [0; 2];
            for (x, value) in pixels.iter().map(|pixel| u64::from(*pixel)).enumerate() {
                row = [row[0] + value, row[1] + value * value];
                let above = table[y * stride + x + 1];
                table[(y + 1) * stride + x + 1] = [above[0] + row[0], above[1] + row[1]];
            }
        }
        Self { stride, table }
    }

    /// Returns the mean of a window, and the sum of its squared deviations.
    fn compute_window_stats(&self, x: usize, y: usize, width: usize, height: usize) -> (f64, f64) {
        let get_sums = |x: usize, y: usize| self.table[y * self.stride + x];
        let [sum, squares] = [0, 1].map(|component| {
            (get_sums(x + width, y + height)[component] + get_sums(x, y)[component]
                - get_sums(x + width, y)[component]
                - get_sums(x, y + height)[component]) as f64
        });
        let mean = sum / (width * height) as f64;
        (mean, squares - sum * mean)
    }
}

impl ScoreMap {
    /// Matches `template` in `area` of `frame`. Returns `None` if it is larger than the area at all `scales`.
    pub fn from_template(frame: &GrayImage, area: Region, template: &GrayImage, scales: &[f64]) -> Option<Self> {
        let (image, area) = crop_image(frame, area)?;
        let mut fourier = FourierTransform::new(&image);
        let integral_image = IntegralImage::new(&image);
        let spectrum = fourier.compute_spectrum(&image, 128.0);
        let score_at_scale = |scale: &f64| {
            let [width, height] = [template.width(), template.height()]
                .map(|side| (f64::from(side) * scale).round_ties_even().max(1.0) as u32);
            let column_count = image.width().checked_sub(width)? as usize + 1;
            let row_count = image.height().checked_sub(height)? as usize + 1;
            let template = resize_image(template, width, height, Interpolation::Area);
            let (mean, template_deviation) =
                IntegralImage::new(&template).compute_window_stats(0, 0, width as usize, height as usize);
            let product = fourier
                .compute_spectrum(&template, mean)
                .into_iter()
                .zip(&spectrum)
                .map(|(template_value, image_value)| template_value.conj() * image_value)
                .collect();
            let mut values = Vec::with_capacity(column_count * row_count);
            fourier.invert_spectrum(product, row_count, |y, row| {
                values.extend(row[..column_count].iter().enumerate().map(|(x, sum)| {
                    match integral_image.compute_window_stats(x, y, width as usize, height as usize).1 {
                        // As in OpenCV, a uniform template scores 1 everywhere; else a uniform window scores 0.
                        _ if template_deviation < 0.5 => 1.0,
                        window_deviation if window_deviation < 0.5 => 0.0,
                        window_deviation => (sum / (window_deviation * template_deviation).sqrt()) as f32,
                    }
                }));
            });
            Some(Self {
                first_region: Region { width: width.into(), height: height.into(), ..area },
                column_count,
                values,
            })
        };
        scales
            .iter()
            .filter_map(score_at_scale)
            .reduce(|best, next| if next.find_best_peak().score > best.find_best_peak().score { next } else { best })
    }

    fn get_peak(&self, index: usize) -> ScorePeak {
        ScorePeak {
            score: self.values[index],
            region: self
                .first_region
                .with_offset([(index % self.column_count) as i64, (index / self.column_count) as i64]),
        }
    }

    /// Returns the peak with the highest score among `indices`. The first one wins a tie.
    fn find_best_among(&self, indices: impl Iterator<Item = usize>) -> Option<ScorePeak> {
        indices
            .reduce(|best, next| if self.values[next] > self.values[best] { next } else { best })
            .map(|index| self.get_peak(index))
    }

    pub fn find_best_peak(&self) -> ScorePeak {
        self.find_best_among(0..self.values.len()).unwrap_or(ScorePeak { score: 0.0, region: self.first_region })
    }

    /// Returns the best peak whose top left is within `radius` pixels of `corner` on both axes.
    pub fn find_best_near(&self, corner: Point, radius: i64) -> Option<ScorePeak> {
        let row_count = (self.values.len() / self.column_count) as i64;
        let clamp_range = |centre: i64, size: i64| (centre - radius).max(0)..(centre + radius + 1).min(size);
        let indices = clamp_range(corner[1] - self.first_region.y, row_count).flat_map(|y| {
            clamp_range(corner[0] - self.first_region.x, self.column_count as i64)
                .map(move |x| y as usize * self.column_count + x as usize)
        });
        self.find_best_among(indices)
    }

    /// Returns the peaks with at least `min_score`, best first, except those within half a template of a better one.
    pub fn list_peaks(&self, min_score: f32) -> Vec<ScorePeak> {
        let mut indices: Vec<_> = (0..self.values.len()).filter(|index| self.values[*index] >= min_score).collect();
        let mut peaks = Vec::new();
        while let Some(peak) = self.find_best_among(indices.iter().copied()).filter(|_| peaks.len() < MAX_PEAKS) {
            let is_distinct = |other: Region| {
                (other.x - peak.region.x).abs() > (other.width / 2).max(1)
                    || (other.y - peak.region.y).abs() > (other.height / 2).max(1)
            };
            indices.retain(|index| is_distinct(self.get_peak(*index).region));
            peaks.push(peak);
        }
        peaks
    }
}
