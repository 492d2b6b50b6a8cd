//! OCR with the PP-OCRv4 models and the settings that OpenAdapt uses for them. A result depends only on the image,
//! never on the frames that were read before it.

mod detected_page;
mod detection;
mod detector;
mod feature_map;
mod kernel;
mod layers;
mod page;
mod recogniser;
mod rectangle;
#[cfg(test)]
mod tests;
mod weights;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rten_tensor::prelude::*;

use self::detected_page::DetectedPage;
use self::detector::TextDetector;
pub use self::page::{OcrPage, TextLine};
use self::recogniser::Recogniser;
use super::image_ops::{ColorImage, Interpolation, resize_image};
use super::models;
use crate::base::{Name, Region, Result};

/// A frame with a longer side is first downscaled to this length.
const MAX_FRAME_SIDE: f64 = 2000.0;
/// A frame with a shorter side is upscaled to this length for line detection.
const MIN_DETECTION_SIDE: f64 = 736.0;
/// An image with a shorter side is first upscaled to this length.
const MIN_IMAGE_SIDE: u32 = 30;
/// A wider image gets a black bar above and below it, which makes it half as wide for its height.
const MAX_ASPECT_RATIO: u32 = 8;

pub struct OcrEngine {
    detector: TextDetector,
    recogniser: Recogniser,
    /// The frame that was last passed to `detect_frame_lines`, with the result.
    last_detection: Mutex<Option<(ColorImage, Arc<DetectedPage>)>>,
}

/// Returns the size of `source` times `scale`, rounded to the multiples of 32 that the detector requires.
fn compute_scaled_size(source: &ColorImage, scale: f64) -> [u32; 2] {
    [source.width(), source.height()]
        .map(|side| ((f64::from(side) * scale).floor() / 32.0).round_ties_even().max(1.0) as u32 * 32)
}

/// Resizes `image` if a side is outside the limits of the reference implementation.
fn fit_size_limits(image: &ColorImage) -> ColorImage {
    let apply_scale = |image: &ColorImage, scale| {
        let [width, height] = compute_scaled_size(image, scale);
        resize_image(image, width, height, Interpolation::Linear)
    };
    let reduction = MAX_FRAME_SIDE / f64::from(image.width().max(image.height()));
    let reduced = if reduction < 1.0 { apply_scale(image, reduction) } else { image.clone() };
    let enlargement = f64::from(MIN_IMAGE_SIDE) / f64::from(reduced.width().min(reduced.height()));
    let max_enlargement = 2.0 * MAX_FRAME_SIDE / f64::from(reduced.width().max(reduced.height()));
    if enlargement > 1.0 { apply_scale(&reduced, enlargement.min(max_enlargement)) } else { reduced }
}

/// Returns `image` between black bars if it is too wide or too low for the detector, and the height of one bar.
fn add_letterbox(image: ColorImage) -> (ColorImage, u32) {
    let (width, height) = image.dimensions();
    if height > MIN_IMAGE_SIDE && width <= height * MAX_ASPECT_RATIO {
        return (image, 0);
    }
    let bar_height = (2 * (width / MAX_ASPECT_RATIO).max(MIN_IMAGE_SIDE)).abs_diff(height) / 2;
    let mut padded = ColorImage::new(width, height + 2 * bar_height);
    image::imageops::replace(&mut padded, &image, 0, bar_height.into());
    (padded, bar_height)
}

impl OcrEngine {
    pub fn load_models(directory: &Path) -> Result<Self> {
        let [detector, recogniser] = models::read_ocr_models(directory)?;
        let (detector, recogniser) =
            rayon::join(|| TextDetector::from_model(&detector), || Recogniser::from_model(&recogniser));
        Ok(Self { detector: detector?, recogniser: recogniser?, last_detection: Mutex::default() })
    }

    pub fn read_frame(&self, frame: &ColorImage) -> Result<OcrPage> {
        self.detect_frame_lines(frame).read_lines(&self.recogniser, None)
    }

    /// Returns those lines of `read_frame` that overlap `area`.
    pub fn read_area(&self, frame: &ColorImage, area: Region) -> Result<OcrPage> {
        self.detect_frame_lines(frame).read_lines(&self.recogniser, Some(area))
    }

    /// Returns consecutive lines of `read_frame` that contain `text`, ignoring letter case and white space.
    pub fn find_lines(&self, frame: &ColorImage, text: &str) -> Result<Option<Vec<Name>>> {
        self.detect_frame_lines(frame).find_lines(&self.recogniser, text)
    }

    /// Does the part of the work that every read of `frame` needs.
    pub fn prepare_frame(&self, frame: &ColorImage) {
        self.detect_frame_lines(frame);
    }

    /// Reads `crop` without upscaling it, which is many times faster.
    pub fn read_crop(&self, crop: &ColorImage) -> Result<OcrPage> {
        self.detect_lines(crop, 0.0).read_lines(&self.recogniser, None)
    }

    /// Reads `image` at `scale` times its size, and returns the lines in the coordinates of `image`.
    pub fn read_enlarged(&self, image: &ColorImage, scale: u32) -> Result<OcrPage> {
        let enlarged = resize_image(image, image.width() * scale, image.height() * scale, Interpolation::Cubic);
        let mut page = self.detect_lines(&enlarged, MIN_DETECTION_SIDE).read_lines(&self.recogniser, None)?;
        for region in page.lines.iter_mut().map(|line| &mut line.region).chain([&mut page.bounds]) {
            *region = [region.x, region.y, region.width, region.height].map(|value| value / i64::from(scale)).into();
        }
        Ok(page)
    }

    fn detect_frame_lines(&self, frame: &ColorImage) -> Arc<DetectedPage> {
        let lock_detection = || self.last_detection.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, page)) = lock_detection().as_ref().filter(|(last_frame, _)| last_frame == frame) {
            return page.clone();
        }
        let page = Arc::new(self.detect_lines(frame, MIN_DETECTION_SIDE));
        lock_detection().insert((frame.clone(), page)).1.clone()
    }

    fn detect_lines(&self, frame: &ColorImage, min_side: f64) -> DetectedPage {
        let fitted = fit_size_limits(frame);
        let scale_to_frame =
            [frame.width() as f32 / fitted.width() as f32, frame.height() as f32 / fitted.height() as f32];
        let (resized, bar_height) = add_letterbox(fitted);
        let (width, height) = resized.dimensions();
        // The longer side is capped too, so that a tall and thin image cannot exhaust the memory.
        let limiting_side = width.min(height).max(height / MAX_ASPECT_RATIO);
        let upscale_factor = (min_side / f64::from(limiting_side)).max(1.0);
        let [map_width, map_height] = compute_scaled_size(&resized, upscale_factor);
        let text_map =
            self.detector.compute_text_map(&resize_image(&resized, map_width, map_height, Interpolation::Linear));
        let boxes = detection::find_text_boxes(text_map.view(), [width, height]);
        let bounds = super::image_ops::get_bounds(frame);
        let regions =
            boxes.iter().map(|quad| quad.to_region([0.0, bar_height as f32], scale_to_frame).find_intersection(bounds));
        DetectedPage::new(bounds, boxes.iter().map(|quad| quad.crop_rectified(&resized)).collect(), regions)
    }
}
