//! The layers that the detector and the recogniser share.

use std::ops::Range;

use rayon::prelude::*;

use super::feature_map::FeatureMap;
use super::kernel::{Activation, PackedWeights, pad_to_vectors};
use super::weights::LayerWeights;

/// The number of output pixels in one parallel task. Their inputs fit in a core's L2 cache.
const TASK_PIXELS: usize = 64;

/// Has a square kernel of odd size, and zero padding of half that size.
pub struct Convolution {
    pub weights: PackedWeights,
    kernel_size: usize,
    strides: [usize; 2],
}

impl Convolution {
    pub fn from_layer(layer: &LayerWeights) -> Self {
        Self::from_channels(layer, 0..layer.get_input_count(), layer.activation)
    }

    /// Returns the part of `layer` that reads the input channels `inputs`.
    pub fn from_channels(layer: &LayerWeights, inputs: Range<usize>, activation: Activation) -> Self {
        let input_count = Some(inputs.len()).filter(|count| *count > 1);
        let get_weight = |output, input, tap| layer.get_weight(output, inputs.start + input, tap);
        let weights =
            PackedWeights::new(layer.bias.clone(), input_count, layer.get_tap_count(), activation, get_weight);
        Self { weights, kernel_size: layer.shape[2], strides: layer.strides }
    }

    /// Returns a 1×1 convolution whose output has, for each tap of `layer`, a row with that tap's products with the
    /// input channels `inputs`. `bias` is added to each row.
    pub fn from_taps(layer: &LayerWeights, inputs: Range<usize>, bias: &[f32], activation: Activation) -> Self {
        let row_length = pad_to_vectors(layer.bias.len());
        let mut row_bias = bias.to_vec();
        row_bias.resize(row_length, 0.0);
        let get_weight = |output: usize, input, _| match output % row_length {
            channel if channel < layer.bias.len() => {
                layer.get_weight(channel, inputs.start + input, output / row_length)
            }
            _ => 0.0,
        };
        let bias = row_bias.repeat(layer.get_tap_count());
        let weights = PackedWeights::new(bias, Some(inputs.len()), 1, activation, get_weight);
        Self { weights, kernel_size: 1, strides: [1, 1] }
    }

    pub fn convolve_map(&self, input: &FeatureMap) -> FeatureMap {
        let windows = input.find_distinct_windows(self.kernel_size, self.strides);
        let (row_length, tap_count) = (self.weights.get_row_length(), self.weights.get_tap_count());
        let mut rows = vec![0.0; (1 + windows.taps.len() / tap_count) * row_length];
        rows[row_length..]
            .par_chunks_mut(TASK_PIXELS * row_length)
            .zip(windows.taps.par_chunks(TASK_PIXELS * tap_count))
            .for_each(|(output, taps)| self.weights.convolve_rows(&input.rows, input.row_length, taps, output));
        FeatureMap {
            width: windows.width,
            height: windows.height,
            row_indices: windows.window_indices,
            rows,
            row_length,
        }
    }
}

/// Squeeze-and-excitation: scales each channel by a gate that is computed from the means of the whole map. It makes
/// every output depend on every pixel, so a part of an image cannot be evaluated alone.
pub struct ChannelGate([Convolution; 2]);

impl ChannelGate {
    pub fn from_layers(layers: &[LayerWeights]) -> Self {
        Self([0, 1].map(|index| Convolution::from_layer(&layers[index])))
    }

    /// Multiplies each channel of `map` by its gate plus `offset`.
    pub fn scale_map(&self, mut map: FeatureMap, offset: f32) -> FeatureMap {
        let gates = self.0.iter().fold(map.compute_mean(), |values, layer| layer.convolve_map(&values));
        map.scale_channels(&gates.get_pixel(0, 0).iter().map(|gate| gate + offset).collect::<Vec<_>>());
        map
    }
}

/// Consecutive convolutions, each of which may have a gate after it.
pub struct LayerSequence(Vec<(Convolution, Option<ChannelGate>)>);

impl LayerSequence {
    pub fn from_layers(mut layers: &[LayerWeights]) -> Self {
        let mut sequence = Vec::new();
        while let [layer, rest @ ..] = layers {
            let gate = rest.first().is_some_and(|next| next.follows_pooling).then(|| ChannelGate::from_layers(rest));
            layers = &rest[if gate.is_some() { 2 } else { 0 }..];
            sequence.push((Convolution::from_layer(layer), gate));
        }
        Self(sequence)
    }

    pub fn evaluate_map(&self, input: FeatureMap) -> FeatureMap {
        self.0.iter().fold(input, |input, (convolution, gate)| {
            gate.iter().fold(convolution.convolve_map(&input), |output, gate| gate.scale_map(output, 0.0))
        })
    }
}
