//! The detection network: a backbone of four stages, a feature pyramid, and a head that gives each pixel's
//! probability of being text.

use std::ops::Range;

use rayon::prelude::*;
use rten_tensor::NdTensor;

use super::feature_map::FeatureMap;
use super::kernel::Activation;
use super::layers::{ChannelGate, Convolution, LayerSequence};
use super::weights::{LayerWeights, build_ocr_error, read_layers};
use crate::base::Result;
use crate::vision::image_ops::ColorImage;

/// The indices of the model's convolutions in each stage of the backbone, which has 1/4 to 1/32 of the resolution.
const STAGE_LAYERS: [Range<usize>; 4] = [0..7, 7..11, 11..21, 21..33];
/// The index of the first of the four convolutions that reduce the stages' channels, from the finest stage.
const FIRST_REDUCTION: usize = 33;
/// The indices of the first of four groups of a convolution and its gate, from the coarsest level.
const FIRST_LATERAL: usize = 37;
const FIRST_SMOOTHING: usize = 49;
const FIRST_HEAD: usize = 61;
const LAYER_COUNT: usize = 64;
/// The sigmoid of a lower value is less than 1e-6.
const MIN_LOGIT: f32 = -14.0;

pub struct TextDetector {
    /// From the finest to the coarsest.
    levels: Vec<PyramidLevel>,
    fusion: PyramidConvolution,
    /// The two transposed convolutions, each of which doubles the resolution.
    upsamplers: [Convolution; 2],
}

struct PyramidLevel {
    stage: LayerSequence,
    reduction: Convolution,
    lateral: Convolution,
    lateral_gate: ChannelGate,
    smoothing: PyramidConvolution,
    smoothing_gate: ChannelGate,
}

/// A 3×3 convolution of the sum or the concatenation of maps that are upsampled to the size of the first. It is
/// linear, so the products of each coarser map are computed at that map's resolution.
struct PyramidConvolution {
    finest: Convolution,
    coarser: Vec<Convolution>,
}

impl PyramidConvolution {
    /// `get_channels` returns the input channels of `layer` that read the map at an index.
    fn new(layer: &LayerWeights, map_count: usize, get_channels: impl Fn(usize) -> Range<usize>) -> Self {
        let build_products = |index| Convolution::from_taps(layer, get_channels(index), &[], Activation::Identity);
        Self {
            finest: Convolution::from_channels(layer, get_channels(0), Activation::Identity),
            coarser: (1..map_count).map(build_products).collect(),
        }
    }

    /// Each of `maps` has half the resolution of the previous one.
    fn convolve_maps(&self, maps: &[FeatureMap]) -> FeatureMap {
        let (finest, products) = rayon::join(
            || self.finest.convolve_map(&maps[0]),
            || self.coarser.iter().zip(&maps[1..]).map(|(layer, map)| layer.convolve_map(map)).collect::<Vec<_>>(),
        );
        let FeatureMap { width, height, row_length, .. } = finest;
        let mut output = FeatureMap::new_dense(width, height, row_length);
        output.rows[row_length..].par_chunks_mut(width * row_length).enumerate().for_each(|(y, line)| {
            for (x, sums) in line.chunks_mut(row_length).enumerate() {
                sums.copy_from_slice(finest.get_pixel(x, y));
            }
            for (shift, products) in (1..).zip(&products) {
                add_upsampled_taps(line, products, shift, y, height);
            }
        });
        output
    }
}

/// Adds to `line`, which is line `y` of `height`, the nine taps' `products` upsampled by `1 << shift`.
fn add_upsampled_taps(line: &mut [f32], products: &FeatureMap, shift: usize, y: usize, height: usize) {
    let add_values =
        |sums: &mut [f32], values: &[f32]| sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    let row_length = products.row_length / 9;
    // For each coarse column, the sums of the kernel's left, middle and right taps, with a zero column at each end.
    let mut columns = vec![0.0; (products.width + 2) * 3 * row_length];
    for kernel_y in (0..3).filter(|kernel_y| (1..=height).contains(&(y + kernel_y))) {
        for (x, sums) in columns.chunks_mut(3 * row_length).skip(1).take(products.width).enumerate() {
            add_values(sums, &products.get_pixel(x, (y + kernel_y - 1) >> shift)[kernel_y * 3 * row_length..]);
        }
    }
    for (x, sums) in line.chunks_mut(row_length).enumerate() {
        let [left, middle, right] = [0, 1, 2]
            .map(|kernel_x| &columns[(((x + (1 << shift) + kernel_x - 1) >> shift) * 3 + kernel_x) * row_length..]);
        for (((sum, left), middle), right) in sums.iter_mut().zip(left).zip(middle).zip(right) {
            *sum += left + middle + right;
        }
    }
}

impl TextDetector {
    pub fn from_model(model: &[u8]) -> Result<Self> {
        let (layers, _) = read_layers(model)?;
        if layers.len() != LAYER_COUNT {
            return Err(build_ocr_error(format!("the detector has {} layers, expected {LAYER_COUNT}", layers.len())));
        }
        let build_level = |(index, stage): (usize, Range<usize>)| {
            let [lateral, smoothing] = [FIRST_LATERAL, FIRST_SMOOTHING].map(|first| &layers[first + 3 * (3 - index)..]);
            PyramidLevel {
                stage: LayerSequence::from_layers(&layers[stage]),
                reduction: Convolution::from_layer(&layers[FIRST_REDUCTION + index]),
                lateral: Convolution::from_layer(&lateral[0]),
                lateral_gate: ChannelGate::from_layers(&lateral[1..]),
                smoothing: PyramidConvolution::new(&smoothing[0], 4 - index, |_| 0..smoothing[0].get_input_count()),
                smoothing_gate: ChannelGate::from_layers(&smoothing[1..]),
            }
        };
        let channel_count = layers[FIRST_HEAD].get_input_count() / 4;
        let get_channels = |index| (3 - index) * channel_count..(4 - index) * channel_count;
        Ok(Self {
            levels: STAGE_LAYERS.into_iter().enumerate().map(build_level).collect(),
            fusion: PyramidConvolution::new(&layers[FIRST_HEAD], 4, get_channels),
            upsamplers: [&layers[FIRST_HEAD + 1], &layers[FIRST_HEAD + 2]]
                .map(|layer| Convolution::from_taps(layer, 0..layer.get_input_count(), &layer.bias, layer.activation)),
        })
    }

    /// Returns each pixel's probability of being text. The sides of `image` must be multiples of 32.
    pub fn compute_text_map(&self, image: &ColorImage) -> NdTensor<f32, 2> {
        let mut features = FeatureMap::from_image(image, image.width() as usize);
        let mut laterals = Vec::new();
        for level in &self.levels {
            features = level.stage.evaluate_map(features);
            let lateral = level.lateral.convolve_map(&level.reduction.convolve_map(&features));
            laterals.push(level.lateral_gate.scale_map(lateral, 1.0));
        }
        let smooth_level = |(index, level): (usize, &PyramidLevel)| {
            level.smoothing_gate.scale_map(level.smoothing.convolve_maps(&laterals[index..]), 1.0)
        };
        let smoothed: Vec<_> = self.levels.par_iter().enumerate().map(smooth_level).collect();
        drop(laterals);
        self.compute_probabilities(self.fusion.convolve_maps(&smoothed))
    }

    /// Applies the head to `fused`, a dense map, one line at a time.
    fn compute_probabilities(&self, mut fused: FeatureMap) -> NdTensor<f32, 2> {
        let FeatureMap { width, height, row_length, .. } = fused;
        let [first, second] = self.upsamplers.each_ref().map(|layer| &layer.weights);
        let row_indices: Vec<_> = (0..4 * width as u32).collect();
        let mut probabilities = vec![0.0; 16 * width * height];
        let lines = fused.rows[row_length..].par_chunks_mut(width * row_length);
        lines.zip(probabilities.par_chunks_mut(16 * width)).for_each_init(
            || (vec![0.0; width * first.get_row_length()], vec![0.0; 4 * width * second.get_row_length()]),
            |(hidden, logits), (line, output)| {
                line.iter_mut().for_each(|value| *value = value.max(0.0));
                first.convolve_rows(line, row_length, &row_indices[..width], hidden);
                second.convolve_rows(hidden, first.get_row_length() / 4, &row_indices, logits);
                let logits = logits.iter().step_by(second.get_row_length() / 4).enumerate();
                for (index, logit) in logits.filter(|(_, logit)| **logit > MIN_LOGIT) {
                    // From the highest, the index's low bits are the first layer's y and x, and the second's.
                    let x = index / 16 * 4 + (index >> 1 & 2) + (index & 1);
                    let y = (index >> 2 & 2) + (index >> 1 & 1);
                    output[y * 4 * width + x] = 1.0 / (1.0 + (-logit).exp());
                }
            },
        );
        NdTensor::from_data([4 * height, 4 * width], probabilities)
    }
}
