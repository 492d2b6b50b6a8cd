//! The SIMD kernel of every convolution. It reads its input through row indices, and applies the bias and the
//! activation while the sums are still in registers.

// One call that is not inlined spills the sums, and triples the time. The loops therefore use no iterator adapters, and
// no `zero` or `one`, which rten-simd does not mark as inline.
#![allow(clippy::needless_range_loop)]

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

#[derive(Clone, Copy, PartialEq)]
pub enum Activation {
    Identity,
    Clamp {
        min: f32,
        max: f32,
    },
    /// `hard_swish(x) * scale + shift`.
    HardSwish {
        scale: f32,
        shift: f32,
    },
}

/// Weights in the order in which the kernel reads them: by panel of output channels, tap, and input channel.
pub struct PackedWeights {
    values: Vec<f32>,
    bias: Vec<f32>,
    tap_count: usize,
    /// `None` if each output channel reads only the input channel of the same index.
    input_count: Option<usize>,
    panel_vectors: usize,
    activation: Activation,
}

struct LaneCountQuery;

impl SimdOp for LaneCountQuery {
    type Output = usize;

    fn eval<I: Isa>(self, isa: I) -> usize {
        isa.f32().len()
    }
}

/// Rounds `channel_count` up to a multiple of this processor's vector length.
pub fn pad_to_vectors(channel_count: usize) -> usize {
    channel_count.next_multiple_of(LaneCountQuery.dispatch())
}

impl PackedWeights {
    /// `get_weight` takes an output channel, an input channel and a tap. `input_count` is `None` for a depthwise
    /// convolution, whose input channel is always 0.
    pub fn new(
        mut bias: Vec<f32>,
        input_count: Option<usize>,
        tap_count: usize,
        activation: Activation,
        get_weight: impl Fn(usize, usize, usize) -> f32,
    ) -> Self {
        let (output_count, lane_count) = (bias.len(), pad_to_vectors(1));
        bias.resize(pad_to_vectors(output_count), 0.0);
        let panel_vectors = [2, 3].into_iter().find(|count| bias.len().is_multiple_of(count * lane_count)).unwrap_or(1);
        let (panel_width, depth) = (panel_vectors * lane_count, input_count.unwrap_or(1));
        let mut values = Vec::with_capacity(bias.len() * tap_count * depth);
        for first_output in (0..bias.len()).step_by(panel_width) {
            for (tap, input) in (0..tap_count).flat_map(|tap| (0..depth).map(move |input| (tap, input))) {
                let outputs = first_output..first_output + panel_width;
                values.extend(
                    outputs.map(|output| if output < output_count { get_weight(output, input, tap) } else { 0.0 }),
                );
            }
        }
        Self { values, bias, tap_count, input_count, panel_vectors, activation }
    }

    pub fn get_row_length(&self) -> usize {
        self.bias.len()
    }

    pub fn get_tap_count(&self) -> usize {
        self.tap_count
    }

    /// Writes one row of `output` for each window in `taps`, whose elements are indices of rows of `input`.
    pub fn convolve_rows(&self, input: &[f32], input_row_length: usize, taps: &[u32], output: &mut [f32]) {
        ConvolutionKernel { weights: self, input, input_row_length, taps, output }.dispatch();
    }
}

struct ConvolutionKernel<'a> {
    weights: &'a PackedWeights,
    input: &'a [f32],
    input_row_length: usize,
    taps: &'a [u32],
    output: &'a mut [f32],
}

impl SimdOp for ConvolutionKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        match self.weights.panel_vectors {
            3 => self.compute_panels::<I, 3, 3>(isa),
            2 => self.compute_panels::<I, 2, 6>(isa),
            _ => self.compute_panels::<I, 1, 6>(isa),
        }
    }
}

impl ConvolutionKernel<'_> {
    /// A tile of `TILE_PIXELS` × `VECTORS` sums and its operands must fit in AVX2's 16 registers.
    #[inline(always)]
    fn compute_panels<I: Isa, const VECTORS: usize, const TILE_PIXELS: usize>(self, isa: I) {
        let (ops, weights) = (isa.f32(), self.weights);
        let (lane_count, panel_width) = (ops.len(), VECTORS * ops.len());
        let pixel_count = self.taps.len() / weights.tap_count;
        let tap_length = weights.input_count.unwrap_or(1) * panel_width;
        for (panel_index, panel) in weights.values.chunks_exact(weights.tap_count * tap_length).enumerate() {
            let first_channel = panel_index * panel_width;
            for first_pixel in (0..pixel_count).step_by(TILE_PIXELS) {
                let mut sums = [load_vectors::<I, VECTORS>(isa, &weights.bias[first_channel..]); TILE_PIXELS];
                // The last tile repeats its last pixel.
                let pixels: [usize; TILE_PIXELS] = std::array::from_fn(|row| (first_pixel + row).min(pixel_count - 1));
                for tap in 0..weights.tap_count {
                    let tap_weights = &panel[tap * tap_length..][..tap_length];
                    let (first_input, input_count) =
                        weights.input_count.map_or((first_channel, panel_width), |count| (0, count));
                    let mut inputs = [&self.input[..0]; TILE_PIXELS];
                    for row in 0..TILE_PIXELS {
                        let row_index = self.taps[pixels[row] * weights.tap_count + tap] as usize;
                        inputs[row] = &self.input[row_index * self.input_row_length + first_input..][..input_count];
                    }
                    match weights.input_count {
                        Some(_) => add_outer_products(isa, &mut sums, inputs, tap_weights),
                        None => add_elementwise_products(isa, &mut sums, inputs, tap_weights),
                    }
                }
                for row in 0..TILE_PIXELS {
                    let output = &mut self.output[pixels[row] * weights.bias.len() + first_channel..][..panel_width];
                    for vector in 0..VECTORS {
                        let value = apply_activation(isa, weights.activation, sums[row][vector]);
                        ops.store(value, &mut output[vector * lane_count..]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn load_vectors<I: Isa, const VECTORS: usize>(isa: I, values: &[f32]) -> [I::F32; VECTORS] {
    let ops = isa.f32();
    let values = &values[..VECTORS * ops.len()];
    let mut vectors = [ops.splat(0.0); VECTORS];
    for index in 0..VECTORS {
        vectors[index] = ops.load(&values[index * ops.len()..]);
    }
    vectors
}

#[inline(always)]
fn add_outer_products<I: Isa, const VECTORS: usize, const TILE_PIXELS: usize>(
    isa: I,
    sums: &mut [[I::F32; VECTORS]; TILE_PIXELS],
    inputs: [&[f32]; TILE_PIXELS],
    weights: &[f32],
) {
    let ops = isa.f32();
    let (mut channel, mut remaining) = (0, weights);
    while channel < inputs[0].len()
        && let Some((weights, rest)) = remaining.split_at_checked(VECTORS * ops.len())
    {
        let weights = load_vectors::<I, VECTORS>(isa, weights);
        for row in 0..TILE_PIXELS {
            let input = ops.splat(inputs[row][channel]);
            for vector in 0..VECTORS {
                sums[row][vector] = ops.mul_add(input, weights[vector], sums[row][vector]);
            }
        }
        (channel, remaining) = (channel + 1, rest);
    }
}

#[inline(always)]
fn add_elementwise_products<I: Isa, const VECTORS: usize, const TILE_PIXELS: usize>(
    isa: I,
    sums: &mut [[I::F32; VECTORS]; TILE_PIXELS],
    inputs: [&[f32]; TILE_PIXELS],
    weights: &[f32],
) {
    let weights = load_vectors::<I, VECTORS>(isa, weights);
    for row in 0..TILE_PIXELS {
        let input = load_vectors::<I, VECTORS>(isa, inputs[row]);
        for vector in 0..VECTORS {
            sums[row][vector] = isa.f32().mul_add(input[vector], weights[vector], sums[row][vector]);
        }
    }
}

#[inline(always)]
fn apply_activation<I: Isa>(isa: I, activation: Activation, value: I::F32) -> I::F32 {
    let ops = isa.f32();
    match activation {
        Activation::Identity => value,
        Activation::Clamp { min, max } => ops.min(ops.max(value, ops.splat(min)), ops.splat(max)),
        Activation::HardSwish { scale, shift } => {
            let gate = ops.mul_add(value, ops.splat(1.0 / 6.0), ops.splat(0.5));
            let gated = ops.mul(value, ops.min(ops.max(gate, ops.splat(0.0)), ops.splat(1.0)));
            ops.mul_add(gated, ops.splat(scale), ops.splat(shift))
        }
    }
}
