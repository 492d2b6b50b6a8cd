//! Reads the convolutions of an OCR model from its ONNX file. It supports only the two models whose checksums
//! `models.rs` verifies.

use foldhash::HashMap;
use rten_onnx::onnx::{AttributeProto, ModelProto, NodeProto, TensorProto};

use super::kernel::Activation;
use crate::base::{Error, ErrorKind, Result};

/// A convolution, with the constant factors, offsets and normalisation that follow it folded in.
pub struct LayerWeights {
    /// Output channels, input channels per group, kernel height and width. A transposed convolution has the first
    /// two in the other order.
    pub shape: [usize; 4],
    values: Vec<f32>,
    /// The factor of each output channel's `values`.
    scales: Vec<f32>,
    pub bias: Vec<f32>,
    /// Vertical and horizontal.
    pub strides: [usize; 2],
    pub activation: Activation,
    is_transposed: bool,
    /// True if the layer reads the mean of the previous layer's output.
    pub follows_pooling: bool,
}

pub fn build_ocr_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Service, format!("the OCR models do not run: {cause}"))
}

fn find_attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))
}

fn get_operator(node: &NodeProto) -> &str {
    node.op_type.as_deref().unwrap_or_default()
}

fn read_floats(tensor: &TensorProto) -> Vec<f32> {
    match &tensor.raw_data {
        Some(bytes) => bytes.borrow().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        None => tensor.float_data.clone(),
    }
}

/// Returns the convolutions of `model` in order, up to its first `AveragePool`, and the name of that node's output.
pub fn read_layers(model: &[u8]) -> Result<(Vec<LayerWeights>, Option<String>)> {
    let graph = ModelProto::parse_buf(model).map_err(build_ocr_error)?.graph.unwrap_or_default();
    let (constants, nodes): (Vec<_>, Vec<_>) = graph.node.iter().partition(|node| get_operator(node) == "Constant");
    let constants: HashMap<_, _> = constants
        .iter()
        .filter_map(|node| Some((&node.output[0], find_attribute(node, "value")?.t.as_ref()?)))
        .collect();
    let mut layers = Vec::<LayerWeights>::new();
    for (index, node) in nodes.iter().enumerate() {
        let get_neighbour = |offset| nodes.get(index.wrapping_add_signed(offset)).map(|node| get_operator(node));
        let get_float = |name| find_attribute(node, name).and_then(|attribute| attribute.f).unwrap_or_default();
        let operands: Vec<_> = node.input.iter().filter_map(|name| constants.get(name).copied()).collect();
        match (get_operator(node), &operands[..], layers.last_mut()) {
            ("Conv" | "ConvTranspose", [weights, bias @ ..], _) => {
                let follows_pooling = get_neighbour(-1) == Some("GlobalAveragePool");
                layers.push(LayerWeights::from_node(node, weights, bias.first().copied(), follows_pooling));
            }
            ("AveragePool", ..) => return Ok((layers, Some(node.output[0].clone()))),
            // The models spell a hard swish as `x * clip(x + 3, 0, 6) / 6`.
            ("Add", _, Some(layer)) if get_neighbour(1) == Some("Clip") => {
                layer.activation = Activation::HardSwish { scale: 1.0, shift: 0.0 };
            }
            ("Add", [offsets], Some(layer)) => layer.fold_affine(&[1.0], &read_floats(offsets)),
            ("Mul", [factors], Some(layer)) => layer.fold_affine(&read_floats(factors), &[0.0]),
            ("BatchNormalization", [scale, offset, mean, variance], Some(layer)) => {
                let [scale, offset, mean, variance] = [*scale, offset, mean, variance].map(read_floats);
                let compute_factor = |(scale, variance): (&f32, f32)| scale / (variance + get_float("epsilon")).sqrt();
                layer.fold_affine(&[1.0], &mean.iter().map(|mean| -mean).collect::<Vec<_>>());
                layer.fold_affine(&scale.iter().zip(variance).map(compute_factor).collect::<Vec<_>>(), &offset);
            }
            ("Relu", _, Some(layer)) => layer.activation = Activation::Clamp { min: 0.0, max: f32::INFINITY },
            ("HardSigmoid", _, Some(layer)) => {
                layer.fold_affine(&[get_float("alpha")], &[get_float("beta")]);
                layer.activation = Activation::Clamp { min: 0.0, max: 1.0 };
            }
            _ => {}
        }
    }
    Ok((layers, None))
}

impl LayerWeights {
    fn from_node(node: &NodeProto, weights: &TensorProto, bias: Option<&TensorProto>, follows_pooling: bool) -> Self {
        let shape = [0, 1, 2, 3].map(|axis| weights.dims[axis] as usize);
        let is_transposed = get_operator(node) == "ConvTranspose";
        let output_count = shape[usize::from(is_transposed)];
        Self {
            shape,
            values: read_floats(weights),
            scales: vec![1.0; output_count],
            bias: bias.map_or_else(|| vec![0.0; output_count], read_floats),
            strides: find_attribute(node, "strides").map_or([1, 1], |list| [0, 1].map(|axis| list.ints[axis] as usize)),
            activation: Activation::Identity,
            is_transposed,
            follows_pooling,
        }
    }

    /// Makes the layer return `output * factors + offsets`. Each has one element, or one for each channel.
    fn fold_affine(&mut self, factors: &[f32], offsets: &[f32]) {
        if let Activation::HardSwish { scale, shift } = &mut self.activation {
            (*scale, *shift) = (*scale * factors[0], *shift * factors[0] + offsets[0]);
            return;
        }
        for (channel, (scale, bias)) in self.scales.iter_mut().zip(&mut self.bias).enumerate() {
            let factor = factors[channel % factors.len()];
            (*scale, *bias) = (*scale * factor, *bias * factor + offsets[channel % offsets.len()]);
        }
    }

    pub fn get_input_count(&self) -> usize {
        self.shape[usize::from(!self.is_transposed)]
    }

    pub fn get_tap_count(&self) -> usize {
        self.shape[2] * self.shape[3]
    }

    pub fn get_weight(&self, output: usize, input: usize, tap: usize) -> f32 {
        let (major, minor) = if self.is_transposed { (input, output) } else { (output, input) };
        self.values[(major * self.shape[1] + minor) * self.get_tap_count() + tap] * self.scales[output]
    }
}
