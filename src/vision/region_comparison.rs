//! The `region_stable` check: compares a region with its recorded snapshot by template, edges or perceptual hash.

use std::f64::consts::PI;

use image::imageops::{self, FilterType};
use image::{GrayImage, Luma};
use rayon::prelude::*;

use super::correlation::{DEFAULT_SCALES, MISSING_TEMPLATE_NOTE, ScoreMap};
use super::image_ops::crop_image;
use crate::base::Region;
use crate::engine::VisualMatch;
use crate::program::RegionSnapshot;

const SEARCH_MARGIN: i64 = 80;
const MIN_TEMPLATE_SCORE: f32 = 0.9;
const MIN_EDGE_SCORE: f32 = 0.8;
const MIN_EDGE_PIXELS: usize = 16;
/// The maximum Hamming distance for a shifted region. With so many offsets tried, a larger one can occur by chance.
const MAX_SHIFTED_HASH_DISTANCE: i64 = 8;

/// The scales that are tried on a zoomed page, relative to its estimated zoom.
const ZOOM_TOLERANCES: [f64; 5] = [0.99, 0.995, 1.0, 1.005, 1.01];

pub fn compare_region(
    snapshot: &RegionSnapshot,
    frame: &GrayImage,
    template: Option<&GrayImage>,
    page_zoom: Option<f64>,
) -> VisualMatch {
    let mut result = VisualMatch::default();
    let mut notes = Vec::new();
    let mut match_template =
        |method: &str, min_score: f32, frame: &GrayImage, template: &GrayImage, zoom: Option<f64>| {
            let Region { x, y, width, height } = snapshot.region;
            let zoomed =
                [x, y, width, height].map(|value| (value as f64 * zoom.unwrap_or(1.0)).round_ties_even() as i64);
            let scales =
                zoom.map_or(DEFAULT_SCALES.to_vec(), |zoom| ZOOM_TOLERANCES.map(|factor| zoom * factor).to_vec());
            let method = zoom.map_or(method.to_owned(), |zoom| format!("{method} at {:.0}%", zoom * 100.0));
            let find_peak = |scales: &[f64]| {
                let area = Region::from(zoomed).with_margin(SEARCH_MARGIN);
                ScoreMap::from_template(frame, area, template, scales).map(|scores| scores.find_best_peak())
            };
            // A match at the middle scale decides, since the other scales could only raise the score.
            let middle_peak = find_peak(&scales[scales.len() / 2..][..1]).filter(|peak| peak.score >= min_score);
            let best = middle_peak.or_else(|| find_peak(&scales));
            let score = best.map_or(0.0, |peak| peak.score);
            result.is_match = score >= min_score;
            notes.push(format!(
                "{method} {:.2} {} {min_score:.2}",
                (score * 100.0).floor() / 100.0,
                if result.is_match { '≥' } else { '<' }
            ));
            result.best_region = best.filter(|_| result.is_match).map(|peak| peak.region);
            result.is_match
        };
    let is_matched = template.is_some_and(|template| {
        let edges = std::cell::LazyCell::new(|| {
            let edges = detect_edges(template);
            (edges.iter().filter(|pixel| **pixel > 0).count() >= MIN_EDGE_PIXELS).then(|| (detect_edges(frame), edges))
        });
        [None].into_iter().chain(page_zoom.map(Some)).any(|zoom| {
            match_template("picture", MIN_TEMPLATE_SCORE, frame, template, zoom)
                || edges
                    .as_ref()
                    .is_some_and(|(frame, template)| match_template("edges", MIN_EDGE_SCORE, frame, template, zoom))
        })
    });
    if snapshot.template.is_some() && template.is_none() {
        notes.push(MISSING_TEMPLATE_NOTE.to_owned());
    }
    if !is_matched {
        let get_hash_distance = |region| {
            let recorded_hash = u64::from_str_radix(&snapshot.hash, 16).ok()?;
            crop_image(frame, region)
                .map(|(region, _)| i64::from((compute_perceptual_hash(&region) ^ recorded_hash).count_ones()))
        };
        let hash_distance = get_hash_distance(snapshot.region);
        result.is_match = hash_distance.is_some_and(|bits| bits <= snapshot.tolerance);
        notes.push(hash_distance.map_or("no hash to compare".to_owned(), |bits| {
            format!("hash {bits} bits apart, {} allowed", snapshot.tolerance)
        }));
        // Without a template to search for, the hash can still detect that the content shifted vertically.
        if template.is_none() && !result.is_match {
            let candidates = (-SEARCH_MARGIN as i32..=SEARCH_MARGIN as i32)
                .into_par_iter()
                .map(|dy| snapshot.region.with_offset([0, dy.into()]));
            let nearest = candidates
                .filter_map(|region| Some((get_hash_distance(region)?, region)))
                .min_by_key(|(bits, region)| (*bits, region.y));
            result.best_region = nearest
                .filter(|(bits, _)| *bits <= MAX_SHIFTED_HASH_DISTANCE.min(snapshot.tolerance))
                .map(|(_, region)| region);
        }
    }
    VisualMatch { comparison_note: Some(notes.join("; ")), ..result }
}

/// Returns the 3×3 neighbourhood of (`x`, `y`) in row-major order. Border pixels are replicated.
fn get_neighbourhood(image: &GrayImage, x: u32, y: u32) -> [i32; 9] {
    let clamp_coordinate = |centre: u32, step: usize, size: u32| (centre + step as u32).saturating_sub(1).min(size - 1);
    std::array::from_fn(|index| {
        image[(clamp_coordinate(x, index % 3, image.width()), clamp_coordinate(y, index / 3, image.height()))].0[0]
            .into()
    })
}

/// Returns one bit for each of the 64 lowest DCT coefficients of the edge-filtered `image`: 1 if above their median.
pub fn compute_perceptual_hash(image: &GrayImage) -> u64 {
    const SIDE: u32 = 32;
    let edge_image = GrayImage::from_fn(image.width(), image.height(), |x, y| {
        let is_border = x == 0 || y == 0 || x + 1 == image.width() || y + 1 == image.height();
        let neighbours = get_neighbourhood(image, x, y);
        Luma([
            if is_border { neighbours[4] } else { (9 * neighbours[4] - neighbours.iter().sum::<i32>()).clamp(0, 255) }
                as u8,
        ])
    });
    // Pillow resizes horizontally and then vertically, and rounds between the passes.
    let small = imageops::resize(
        &imageops::resize(&edge_image, SIDE, image.height(), FilterType::Lanczos3),
        SIDE,
        SIDE,
        FilterType::Lanczos3,
    );
    let cosines: [[f64; SIDE as usize]; 8] = std::array::from_fn(|frequency| {
        std::array::from_fn(|position| (PI * frequency as f64 * (position as f64 + 0.5) / f64::from(SIDE)).cos())
    });
    let compute_coefficient = |index: usize| {
        small
            .enumerate_pixels()
            .map(|(x, y, pixel)| {
                f64::from(pixel.0[0]) * cosines[index % 8][x as usize] * cosines[index / 8][y as usize]
            })
            .sum()
    };
    let coefficients: [f64; 64] = std::array::from_fn(compute_coefficient);
    let mut sorted = coefficients;
    sorted.sort_by(f64::total_cmp);
    coefficients
        .iter()
        .fold(0, |hash, coefficient| hash << 1 | u64::from(*coefficient > (sorted[31] + sorted[32]) / 2.0))
}

/// Canny edge detection as in OpenCV with thresholds 50 and 150: no blur, and L1 gradient magnitudes. Library
/// implementations blur first, which changes the scores.
fn detect_edges(image: &GrayImage) -> GrayImage {
    let width = image.width() as i32;
    let height = image.height() as i32;
    let apply_sobel =
        |[a, b, c, d, _, f, g, h, i]: [i32; 9]| [c + 2 * f + i - a - 2 * d - g, g + 2 * h + i - a - 2 * b - c];
    let gradients: Vec<_> =
        image.enumerate_pixels().map(|(x, y, _)| apply_sobel(get_neighbourhood(image, x, y))).collect();
    let get_gradient = |x: i32, y: i32| {
        if (0..width).contains(&x) && (0..height).contains(&y) { gradients[(y * width + x) as usize] } else { [0, 0] }
    };
    let get_magnitude = |x, y| get_gradient(x, y).iter().map(|component| component.abs()).sum::<i32>();
    let is_local_maximum = |x: i32, y: i32| {
        let [gradient_x, gradient_y] = get_gradient(x, y);
        let magnitude = get_magnitude(x, y);
        let slope = gradient_y.abs() as f32 / gradient_x.abs() as f32;
        let (dx, dy) = if slope < 0.4142 {
            (1, 0)
        } else if slope > 2.4142 {
            (0, 1)
        } else {
            ((gradient_x * gradient_y).signum(), 1)
        };
        magnitude > 50
            && magnitude > get_magnitude(x - dx, y - dy)
            && magnitude + i32::from(dx * dy == 0) > get_magnitude(x + dx, y + dy)
    };
    let mut edges = GrayImage::new(image.width(), image.height());
    let mut pending: Vec<_> = (0..height)
        .flat_map(|y| (0..width).map(move |x| (x, y)))
        .filter(|(x, y)| get_magnitude(*x, *y) > 150)
        .collect();
    while let Some((x, y)) = pending.pop() {
        if is_local_maximum(x, y) && std::mem::replace(&mut edges[(x as u32, y as u32)].0[0], 255) == 0 {
            pending.extend((0..9).map(|index| (x + index % 3 - 1, y + index / 3 - 1)));
        }
    }
    edges
}
