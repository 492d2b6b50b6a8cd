//! Feature maps that store each distinct pixel once. Most of a screen is uniform, and most of a padded line is
//! padding, so a layer computes only a fraction of its pixels. The values are those of a dense evaluation.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;

use super::kernel::pad_to_vectors;
use crate::vision::image_ops::ColorImage;

/// The index of the row that is all zeros, which padding refers to.
const ZERO_ROW: u32 = 0;

pub struct FeatureMap {
    pub width: usize,
    pub height: usize,
    /// The index in `rows` of each pixel, in row-major order.
    pub row_indices: Arc<[u32]>,
    /// The channels of each distinct pixel. The first row is all zeros.
    pub rows: Vec<f32>,
    /// The number of channels, padded to whole SIMD vectors.
    pub row_length: usize,
}

/// The distinct windows that a convolution reads.
pub struct DistinctWindows {
    pub width: usize,
    pub height: usize,
    /// The 1-based index of each output pixel's window.
    pub window_indices: Arc<[u32]>,
    /// For each window, the input's row index at each tap.
    pub taps: Vec<u32>,
}

impl FeatureMap {
    /// Converts `image` to the models' input: blue, green and red from -1 to 1, zero-padded to `width`.
    pub fn from_image(image: &ColorImage, width: usize) -> Self {
        let (height, row_length) = (image.height() as usize, pad_to_vectors(3));
        let mut rows = vec![0.0; row_length];
        let mut index_by_colour = HashMap::default();
        let mut row_indices = Vec::with_capacity(width * height);
        for (y, line) in image.chunks(3 * image.width() as usize).enumerate() {
            for run in line.as_chunks::<3>().0.chunk_by(|left, right| left == right) {
                let index = *index_by_colour.entry(run[0]).or_insert_with(|| {
                    let index = rows.len() / row_length;
                    rows.extend(run[0].iter().rev().map(|value| f32::from(*value) / 127.5 - 1.0));
                    rows.resize((index + 1) * row_length, 0.0);
                    index as u32
                });
                row_indices.extend(std::iter::repeat_n(index, run.len()));
            }
            row_indices.resize((y + 1) * width, ZERO_ROW);
        }
        Self { width, height, row_indices: row_indices.into(), rows, row_length }
    }

    /// Returns a map of zeros in which every pixel has its own row.
    pub fn new_dense(width: usize, height: usize, row_length: usize) -> Self {
        let row_indices = (1..=(width * height) as u32).collect();
        Self { width, height, row_indices, rows: vec![0.0; (width * height + 1) * row_length], row_length }
    }

    pub fn get_pixel(&self, x: usize, y: usize) -> &[f32] {
        &self.rows[self.row_indices[y * self.width + x] as usize * self.row_length..][..self.row_length]
    }

    /// Returns a map of one pixel, which has the mean of each channel.
    pub fn compute_mean(&self) -> Self {
        let mut counts = vec![0u32; self.rows.len() / self.row_length];
        self.row_indices.chunk_by(u32::eq).for_each(|run| counts[run[0] as usize] += run.len() as u32);
        let mut mean = Self::new_dense(1, 1, self.row_length);
        for (row, count) in self.rows.chunks(self.row_length).zip(counts) {
            let weight = count as f32 / self.row_indices.len() as f32;
            mean.rows[self.row_length..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value * weight);
        }
        mean
    }

    pub fn scale_channels(&mut self, factors: &[f32]) {
        for row in self.rows.chunks_mut(self.row_length) {
            row.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
        }
    }

    /// Returns the windows of a square kernel of odd `size`, with zero padding of half that size. `strides` are
    /// vertical and horizontal.
    pub fn find_distinct_windows(&self, size: usize, [stride_y, stride_x]: [usize; 2]) -> DistinctWindows {
        let (width, height) = (self.width.div_ceil(stride_x), self.height.div_ceil(stride_y));
        if size == 1 {
            let taps = (1..(self.rows.len() / self.row_length) as u32).collect();
            return DistinctWindows { width, height, window_indices: self.row_indices.clone(), taps };
        }
        let (padding, pitch) = (size / 2, self.width + size - 1);
        let mut padded = vec![ZERO_ROW; pitch * (self.height + size - 1)];
        for (target, source) in padded.chunks_mut(pitch).skip(padding).zip(self.row_indices.chunks(self.width)) {
            target[padding..][..self.width].copy_from_slice(source);
        }
        let offsets: Vec<_> = (0..size * size).map(|tap| tap / size * pitch + tap % size).collect();
        let mut taps = Vec::new();
        let mut index_by_hash = HashMap::<u64, u32>::default();
        let mut window_indices = Vec::with_capacity(width * height);
        let mut column_differences = vec![0; pitch - stride_x];
        for y in 0..height {
            let band = &padded[y * stride_y * pitch..][..size * pitch];
            // A window equals its left neighbour if each of its columns equals the one `stride_x` before it.
            column_differences.fill(0);
            for line in band.chunks(pitch) {
                let pairs = line.iter().zip(&line[stride_x..]);
                column_differences.iter_mut().zip(pairs).for_each(|(bits, (left, right))| *bits |= left ^ right);
            }
            let mut x = 0;
            while x < width {
                let start = taps.len();
                taps.extend(offsets.iter().map(|offset| band[x * stride_x + offset]));
                let (previous_taps, window) = taps.split_at(start);
                let new_index = (start / offsets.len() + 1) as u32;
                let hash = index_by_hash.hasher().hash_one(window);
                let mut index = *index_by_hash.entry(hash).or_insert(new_index);
                if index != new_index && previous_taps[(index as usize - 1) * offsets.len()..].starts_with(window) {
                    taps.truncate(start);
                } else {
                    index = new_index;
                }
                let equal_count = column_differences[x * stride_x..].iter().take_while(|bits| **bits == 0).count();
                let run_length = (1 + (equal_count + stride_x).saturating_sub(size) / stride_x).min(width - x);
                window_indices.extend(std::iter::repeat_n(index, run_length));
                x += run_length;
            }
        }
        DistinctWindows { width, height, window_indices: window_indices.into(), taps }
    }
}
