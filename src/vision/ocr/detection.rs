//! Converts the detector's text probability map to a bounding box for each line.

use image::Rgb;
use rten_imageproc::{RetrievalMode, find_contours};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, NdTensorView};

use super::rectangle::find_min_area_rectangle;
use crate::base::Region;
use crate::vision::image_ops::{ColorImage, compute_cubic_weights};

const PIXEL_THRESHOLD: f32 = 0.3;
const MIN_BOX_SCORE: f32 = 0.5;
/// The map marks only a line's core, so each side moves outward by this ratio times the box's area over its perimeter.
const UNCLIP_RATIO: f32 = 1.6;
const MAX_BOXES: usize = 1000;

type QuadCorner = [f32; 2];

/// Top left, top right, bottom right, bottom left.
#[derive(Clone, Copy)]
pub struct Quad([QuadCorner; 4]);

fn compute_length(a: QuadCorner, b: QuadCorner) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// Returns the text boxes of `map` in reading order, scaled to an image of `image_size` (width, height).
pub fn find_text_boxes(map: NdTensorView<f32, 2>, image_size: [u32; 2]) -> Vec<Quad> {
    let [height, width] = map.shape();
    let is_text_pixel = |y: usize, x: usize| map[[y, x]] > PIXEL_THRESHOLD;
    let mask = NdTensor::from_fn([height, width], |[y, x]| {
        let above = y.saturating_sub(1);
        let left = x.saturating_sub(1);
        is_text_pixel(y, x) || is_text_pixel(above, x) || is_text_pixel(y, left) || is_text_pixel(above, left)
    });
    let contours = find_contours(mask.view(), RetrievalMode::List);
    let cores = contours
        .iter()
        .take(MAX_BOXES)
        .filter_map(|contour| Quad::from_enclosed_points(contour.iter().map(|point| [point.x as f32, point.y as f32])));
    let expanded = cores
        .filter(|core| core.get_shortest_side() >= 3.0 && core.compute_mean_score(&map) >= MIN_BOX_SCORE)
        .filter_map(Quad::expand_sides)
        .filter(|quad| quad.get_shortest_side() >= 5.0);
    let to_image_point = |corner: QuadCorner| {
        [0, 1].map(|axis| {
            (corner[axis] / [width, height][axis] as f32 * image_size[axis] as f32)
                .round_ties_even()
                .clamp(0.0, image_size[axis] as f32 - 1.0)
        })
    };
    let mut boxes: Vec<_> = expanded
        .map(|quad| Quad::from_corners(quad.0.map(to_image_point)))
        .filter(|quad| quad.get_shortest_side() >= 4.0)
        .collect();
    boxes.sort_by(|a, b| a.0[0][1].total_cmp(&b.0[0][1]).then(a.0[0][0].total_cmp(&b.0[0][0])));
    // Boxes whose top edges are less than 10 pixels apart are in one row, and are ordered left to right.
    for index in 1..boxes.len() {
        let [x, y] = boxes[index].0[0];
        let shift_count = boxes[..index]
            .iter()
            .rev()
            .take_while(|previous| (previous.0[0][1] - y).abs() < 10.0 && x < previous.0[0][0])
            .count();
        boxes[index - shift_count..=index].rotate_right(1);
    }
    boxes
}

impl Quad {
    fn from_corners(mut corners: [QuadCorner; 4]) -> Self {
        corners.sort_by(|a, b| a[0].total_cmp(&b[0]));
        corners.chunks_mut(2).for_each(|side| side.sort_by(|a, b| a[1].total_cmp(&b[1])));
        Self([corners[0], corners[2], corners[3], corners[1]])
    }

    fn from_enclosed_points(points: impl Iterator<Item = QuadCorner>) -> Option<Self> {
        // Rounds to 1/256, so that a floating-point error cannot put an integer coordinate just below its value.
        let corners = find_min_area_rectangle(points.map(|point| point.map(f64::from)).collect())?
            .map(|corner| corner.map(|coordinate| ((coordinate * 256.0).round() / 256.0) as f32));
        corners.as_flattened().iter().all(|coordinate| coordinate.is_finite()).then(|| Self::from_corners(corners))
    }

    fn get_size(&self) -> [f32; 2] {
        let [a, b, c, d] = self.0;
        [compute_length(a, b).max(compute_length(d, c)), compute_length(a, d).max(compute_length(b, c))]
    }

    fn get_shortest_side(&self) -> f32 {
        self.get_size()[0].min(self.get_size()[1])
    }

    fn get_extent(&self, axis: usize) -> (f32, f32) {
        self.0.iter().fold((f32::MAX, f32::MIN), |(min, max), corner| (min.min(corner[axis]), max.max(corner[axis])))
    }

    /// Returns the mean of `map` inside the quad.
    fn compute_mean_score(&self, map: &NdTensorView<f32, 2>) -> f32 {
        let corners = self.0.map(|corner| corner.map(f32::floor));
        let is_inside = |x: f32, y: f32| {
            (0..4)
                .map(|side| (corners[side], corners[(side + 1) % 4]))
                .all(|(a, b)| (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]) >= -0.5 * compute_length(a, b))
        };
        let get_range = |axis: usize| {
            self.get_extent(axis).0.max(0.0) as usize..=(self.get_extent(axis).1 as usize).min(map.size(1 - axis) - 1)
        };
        let inside = get_range(1)
            .flat_map(|y| get_range(0).map(move |x| [y, x]))
            .filter(|[y, x]| is_inside(*x as f32, *y as f32));
        let (sum, count) = inside.fold((0.0, 0.0f32), |(sum, count), index| (sum + map[index], count + 1.0));
        sum / count.max(1.0)
    }

    /// Moves each side outward, to integer coordinates as the reference implementation's polygon clipper does.
    fn expand_sides(self) -> Option<Self> {
        let [width, height] = self.get_size();
        let margin = width * height * UNCLIP_RATIO / (2.0 * (width + height));
        let corners = self.0.map(|corner| corner.map(f32::trunc));
        let moved = (0..4).flat_map(|side| {
            let a = corners[side];
            let b = corners[(side + 1) % 4];
            let outward =
                [b[1] - a[1], a[0] - b[0]].map(|component| component * margin / compute_length(a, b).max(1.0));
            [a, b].map(|end| [(end[0] + outward[0]).round(), (end[1] + outward[1]).round()])
        });
        Self::from_enclosed_points(moved)
    }

    /// Returns the axis-aligned bounding box relative to `origin`, multiplied by `scale`.
    pub fn to_region(self, origin: QuadCorner, scale: [f32; 2]) -> Region {
        let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
            let (min, max) = self.get_extent(axis);
            (((min - origin[axis]) * scale[axis]) as i64, ((max - origin[axis]) * scale[axis]) as i64)
        });
        [left, top, right - left, bottom - top].into()
    }

    /// Returns the quad's pixels of `source`, rectified. A tall box is treated as vertical text, and rotated.
    pub fn crop_rectified(&self, source: &ColorImage) -> ColorImage {
        let [a, b, c, d] = self.0;
        let [width, height] = self.get_size().map(f32::floor);
        let cropped = ColorImage::from_fn(width as u32, height as u32, |x, y| {
            let fraction_x = x as f32 / width;
            let fraction_y = y as f32 / height;
            let lerp = |from: f32, to: f32, fraction: f32| from + (to - from) * fraction;
            sample_bicubic(
                source,
                [0, 1].map(|axis| {
                    lerp(lerp(a[axis], b[axis], fraction_x), lerp(d[axis], c[axis], fraction_x), fraction_y)
                }),
            )
        });
        if height >= 1.5 * width { image::imageops::rotate270(&cropped) } else { cropped }
    }
}

fn sample_bicubic(source: &ColorImage, point: QuadCorner) -> Rgb<u8> {
    let [x, y] = point.map(|coordinate| (coordinate * 32.0).round() / 32.0);
    let get_pixel = |x: f32, y: f32| {
        source[(x.clamp(0.0, source.width() as f32 - 1.0) as u32, y.clamp(0.0, source.height() as f32 - 1.0) as u32)]
    };
    if x.fract() == 0.0 && y.fract() == 0.0 {
        return get_pixel(x, y);
    }
    let mut sum = [0.5; 3];
    for (row, weight_y) in compute_cubic_weights(y - y.floor()).into_iter().enumerate() {
        for (column, weight_x) in compute_cubic_weights(x - x.floor()).into_iter().enumerate() {
            let neighbour = get_pixel(x.floor() + column as f32 - 1.0, y.floor() + row as f32 - 1.0);
            sum.iter_mut().zip(neighbour.0).for_each(|(sum, value)| *sum += f32::from(value) * weight_y * weight_x);
        }
    }
    Rgb(sum.map(|value| value as u8))
}
