//! Recognises the characters of each detected line.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use rten::{Model, NodeId, RunOptions, ThreadPool};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use sha2::{Digest, Sha256};

use super::feature_map::FeatureMap;
use super::layers::LayerSequence;
use super::weights::{build_ocr_error, read_layers};
use crate::base::{Name, Result};
use crate::vision::image_ops::{ColorImage, Interpolation, resize_image};

const INPUT_HEIGHT: f64 = 48.0;
const MIN_INPUT_WIDTH: f64 = 320.0;
/// The reference implementation sorts lines by width, and pads each batch of six to its widest line. The padding
/// affects where spaces are recognised, so it is reproduced here.
const BATCH_SIZE: usize = 6;
const MAX_CACHE_ENTRIES: usize = 50_000;
/// The number of channels that the backbone returns.
const FEATURE_COUNT: usize = 480;

/// The model gives a space between two words at least about 0.03, and one inside a word less than 0.01.
const MIN_SPACE_PROBABILITY: f32 = 0.02;

#[derive(Clone)]
pub struct RecognisedText {
    pub text: Name,
    /// `text` with a space wherever one had at least `MIN_SPACE_PROBABILITY`.
    pub spaced_text: Name,
    pub confidence: f32,
}

pub struct Recogniser {
    backbone: LayerSequence,
    /// The whole model, of which rten evaluates only the transformer that follows `pooled_features`.
    model: Model,
    pooled_features: NodeId,
    /// The first entry is the CTC blank, and the last is the space.
    alphabet: Vec<Name>,
    /// Results by the hash of a line's pixels. Consecutive frames usually have identical lines.
    cache: Mutex<HashMap<[u8; 32], RecognisedText>>,
}

thread_local! {
    /// One line's transformer is too small to parallelise.
    static SINGLE_THREAD_POOL: Arc<ThreadPool> = Arc::new(ThreadPool::with_num_threads(1));
}

pub fn get_aspect_ratio(line: &ColorImage) -> f64 {
    f64::from(line.width()) / f64::from(line.height())
}

/// Returns the width to which each of `lines` is padded.
pub fn compute_padded_widths(lines: &[ColorImage]) -> Vec<u32> {
    let mut order: Vec<_> = (0..lines.len()).collect();
    order.sort_by(|a, b| get_aspect_ratio(&lines[*a]).total_cmp(&get_aspect_ratio(&lines[*b])));
    let mut widths = vec![0; lines.len()];
    for batch in order.chunks(BATCH_SIZE) {
        let width = (get_aspect_ratio(&lines[batch[batch.len() - 1]]) * INPUT_HEIGHT).max(MIN_INPUT_WIDTH) as u32;
        batch.iter().for_each(|index| widths[*index] = width);
    }
    widths
}

impl Recogniser {
    pub fn from_model(bytes: &[u8]) -> Result<Self> {
        let (backbone, model) = rayon::join(
            || read_layers(bytes).map(|(layers, output_name)| (LayerSequence::from_layers(&layers), output_name)),
            || Model::load(bytes.to_vec()).map_err(build_ocr_error),
        );
        let ((backbone, output_name), model) = (backbone?, model?);
        let pooled_features = model.node_id(&output_name.unwrap_or_default()).map_err(build_ocr_error)?;
        let characters =
            model.metadata().get("character").ok_or_else(|| build_ocr_error("the recogniser has no alphabet"))?;
        let alphabet = [""].into_iter().chain(characters.lines()).chain([" "]).map(Name::from).collect();
        Ok(Self { backbone, model, pooled_features, alphabet, cache: Mutex::default() })
    }

    /// Returns the probability of each character at each step of `input`.
    pub fn compute_probabilities(&self, input: FeatureMap) -> Result<NdTensor<f32, 3>> {
        let features = self.backbone.evaluate_map(input);
        // Each step is the mean of two columns.
        let step_count = features.width / 2;
        let mut pooled = vec![0.0; FEATURE_COUNT * step_count];
        for (x, y) in (0..2 * step_count).flat_map(|x| (0..features.height).map(move |y| (x, y))) {
            for (sums, value) in pooled.chunks_exact_mut(step_count).zip(features.get_pixel(x, y)) {
                sums[x / 2] += value / (2 * features.height) as f32;
            }
        }
        let inputs =
            vec![(self.pooled_features, NdTensor::from_data([1, FEATURE_COUNT, 1, step_count], pooled).into())];
        let options = RunOptions::default().with_thread_pool(Some(SINGLE_THREAD_POOL.with(Arc::clone)));
        let [output] =
            self.model.run_n(inputs, [self.model.output_ids()[0]], Some(options)).map_err(build_ocr_error)?;
        output.try_into().map_err(build_ocr_error)
    }

    /// Returns the text and the confidence of `line`, padded to `width`.
    pub fn recognise_line(&self, line: &ColorImage, width: u32) -> Result<RecognisedText> {
        let lock_cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let key = Sha256::new()
            .chain_update(line.as_raw())
            .chain_update(line.width().to_le_bytes())
            .chain_update(width.to_le_bytes())
            .finalize()
            .into();
        if let Some(result) = lock_cache().get::<[u8; 32]>(&key) {
            return Ok(result.clone());
        }
        let unpadded_width = ((get_aspect_ratio(line) * INPUT_HEIGHT).ceil() as u32).min(width);
        let resized = resize_image(line, unpadded_width, INPUT_HEIGHT as u32, Interpolation::Linear);
        let input = FeatureMap::from_image(&resized, width as usize);
        let result = decode_ctc(&self.alphabet, &self.compute_probabilities(input)?);
        let mut cache = lock_cache();
        if cache.len() >= MAX_CACHE_ENTRIES {
            cache.clear();
        }
        cache.insert(key, result.clone());
        Ok(result)
    }
}

/// Greedy CTC decoding: takes the most probable character at each of `steps`, and drops repeats and blanks.
fn decode_ctc(alphabet: &[Name], steps: &NdTensor<f32, 3>) -> RecognisedText {
    let find_argmax = |probabilities: &[f32]| {
        probabilities
            .iter()
            .copied()
            .enumerate()
            .fold((0, f32::MIN), |best, next| if next.1 > best.1 { next } else { best })
    };
    let (mut text, mut spaced_text) = (String::new(), String::new());
    let mut confidences = Vec::new();
    let mut previous_index = 0;
    let mut has_probable_space = false;
    for probabilities in steps.to_slice().chunks(steps.size(2)) {
        let (index, probability) = find_argmax(probabilities);
        has_probable_space |= probabilities.last().is_some_and(|space| *space >= MIN_SPACE_PROBABILITY);
        if index == std::mem::replace(&mut previous_index, index) || index == 0 {
            continue;
        }
        let character = alphabet.get(index).map_or("", |character| character);
        if std::mem::take(&mut has_probable_space) && character != " " && !spaced_text.ends_with(' ') {
            spaced_text.push(' ');
        }
        text.push_str(character);
        spaced_text.push_str(character);
        confidences.push(probability);
    }
    RecognisedText {
        text: text.trim().into(),
        spaced_text: spaced_text.trim().into(),
        confidence: confidences.iter().sum::<f32>() / confidences.len().max(1) as f32,
    }
}

#[test]
fn adds_probable_spaces_only_to_spaced_text() {
    let alphabet = ["", "a", "b", " "].map(Name::from);
    let steps = [
        [0.1, 0.9, 0.0, 0.0],
        [0.7, 0.0, 0.0, 0.3],
        [0.1, 0.0, 0.9, 0.0],
        [0.99, 0.0, 0.0, 0.01],
        [0.1, 0.0, 0.9, 0.0],
        [0.1, 0.0, 0.0, 0.9],
        [0.7, 0.0, 0.0, 0.3],
        [0.1, 0.9, 0.0, 0.0],
    ];
    let line = decode_ctc(&alphabet, &NdTensor::from([steps]));
    assert_eq!((&*line.text, &*line.spaced_text), ("abb a", "a bb a"));
}
