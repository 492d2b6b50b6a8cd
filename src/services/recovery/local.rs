//! The local recovery model, all-MiniLM-L6-v2 (Apache-2.0) on rten. It chooses the control that is closest to
//! the step's target in meaning, position, role and appearance.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rten::{Model, ValueOrView};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::Tokenizer;
use rten_text::normalizers::{Bert, BertOptions, Normalizer};
use sha2::{Digest, Sha256};

use super::vocabulary::LabelDifference;
use crate::base::files::read_file;
use crate::base::files::{create_private_directory, write_file_atomically};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{self, ControlEvidence, ModelChoice};
use crate::services::http;

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
/// Each file's path in `REPOSITORY`, its local name, and its SHA-256.
const MODEL_FILES: [(&str, &str, &str); 2] = [
    (
        "onnx/model_quantized.onnx",
        "all-MiniLM-L6-v2.onnx",
        "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    ),
    (
        "tokenizer.json",
        "all-MiniLM-L6-v2.tokenizer.json",
        "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ),
];
pub const DOWNLOAD_BYTES: u64 = 23_700_000;
/// The minimum score of a choice, and its minimum margin over the second best. These and the weights in
/// `score_evidence` were tuned on tests/data/recovery/tuning.tsv, to make no wrong choice.
const MIN_SCORE: f32 = 0.65;
const MIN_MARGIN: f32 = 0.1;
/// The minimum score for the meaning of a label whose words are all those of the recorded label or their synonyms, and
/// of one that only adds or omits words.
const SYNONYM_SCORE: f32 = 0.8;
const PARTIAL_SYNONYM_SCORE: f32 = 0.55;
/// A control often takes the position of another with a related meaning, as "Hold order" may that of "Ship order". No evidence
/// outweighs a lower similarity: of labels without a common word, and of the words that one label has instead of the other's.
const MIN_LABEL_SIMILARITY: f32 = 0.5;
const MIN_REPLACEMENT_SIMILARITY: f32 = 0.42;
const MAX_INPUT_CHARS: usize = 200;

pub struct LocalRecoveryModel {
    directory: PathBuf,
    /// The model and its tokenizer's JSON. Loaded on first use, since a run rarely needs recovery.
    loaded: Mutex<Option<(Model, String)>>,
}

/// Returns the first of `$FLOWSTEP_MODELS` and `install_directory` that has all of `MODEL_FILES`.
pub fn find_recovery_model(install_directory: &Path) -> Option<PathBuf> {
    crate::vision::models::get_env_models_directory()
        .into_iter()
        .chain([install_directory.to_owned()])
        .find(|directory| MODEL_FILES.iter().all(|(_, name, _)| directory.join(name).is_file()))
}

fn verify_checksum(bytes: Vec<u8>, name: &str, expected_hash: &str) -> Result<Vec<u8>> {
    let build_error = || {
        Error::new(ErrorKind::InvalidInput, format!("{name} is not the file that flowstep expects"))
            .with_hint("`flowstep models install recovery` fetches it")
    };
    if hex::encode(Sha256::digest(&bytes)) == expected_hash { Ok(bytes) } else { Err(build_error()) }
}

/// Downloads the model from huggingface.co, or `$HF_ENDPOINT`. `on_progress` receives the number of bytes downloaded.
pub fn install_recovery_model(install_directory: &Path, on_progress: &mut dyn FnMut(u64)) -> Result<()> {
    create_private_directory(install_directory)?;
    let hub_url = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    let mut completed_bytes = 0;
    for (path, name, hash) in MODEL_FILES {
        let url = format!("{}/{REPOSITORY}/resolve/main/{path}", hub_url.trim_end_matches('/'));
        let build_error = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Io, format!("cannot fetch {url}: {cause}"))
                .with_hint(format!("save that file as {} yourself", install_directory.join(name).display()))
        };
        let mut body = http::download_file(&url).map_err(|cause| build_error(&cause))?.take(2 * DOWNLOAD_BYTES);
        let mut bytes = Vec::new();
        while body.by_ref().take(1 << 18).read_to_end(&mut bytes).map_err(|cause| build_error(&cause))? > 0 {
            on_progress(completed_bytes + bytes.len() as u64);
        }
        completed_bytes += bytes.len() as u64;
        write_file_atomically(&install_directory.join(name), &verify_checksum(bytes, name, hash)?)?;
    }
    Ok(())
}

/// Returns the mean of the token embeddings of `text`, normalised to unit length.
fn embed_text(model: &Model, tokenizer: &Tokenizer, text: &str) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
    let text: String = text.chars().take(MAX_INPUT_CHARS).collect();
    let (text, _) = Bert::new(BertOptions { lowercase: true, strip_accents: true }).normalize(&text)?;
    let tokens: Vec<_> = tokenizer.encode(text.as_str(), None)?.token_ids().iter().map(|id| *id as i32).collect();
    let shape = [1, tokens.len()];
    let inputs = [
        ("input_ids", NdTensor::from_data(shape, tokens)),
        ("attention_mask", NdTensor::full(shape, 1)),
        ("token_type_ids", NdTensor::zeros(shape)),
    ];
    let inputs = inputs
        .into_iter()
        .map(|(name, values)| model.node_id(name).map(|id| (id, ValueOrView::from(values.into_dyn()))))
        .collect::<Result<_, _>>()?;
    let [hidden_states] = model.run_n(inputs, [model.output_ids()[0]], None)?;
    let hidden_states: NdTensor<f32, 3> = hidden_states.try_into()?;
    let sums: Vec<f32> = (0..hidden_states.size(2))
        .map(|axis| (0..shape[1]).map(|token| hidden_states[[0, token, axis]]).sum())
        .collect();
    let norm = sums.iter().map(|sum| sum * sum).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    Ok(sums.into_iter().map(|sum| sum / norm).collect())
}

/// Returns how close `label` is to `recorded` in meaning, or `None` if they conflict or are too far apart. A word that both have raises
/// their embeddings' similarity, so the words that differ are also compared alone.
fn score_meaning(
    recorded: &str,
    label: &str,
    is_field: bool,
    compare_texts: impl Fn(&str, &str) -> Result<f32, Box<dyn std::error::Error>>,
) -> Result<Option<f32>, Box<dyn std::error::Error>> {
    let difference = LabelDifference::from_labels(recorded, label);
    // The embedding does not tell a synonym from another datum, such as "Country" for "City", and no later check would
    // notice the text in a wrong field.
    if difference.is_conflict || is_field && difference.unmatched_words.iter().all(|words| !words.is_empty()) {
        return Ok(None);
    }
    let similarity = compare_texts(recorded, label)?;
    Ok(match difference.unmatched_words.map(|words| words.join(" ")) {
        _ if !difference.has_common_word => Some(similarity).filter(|similarity| *similarity >= MIN_LABEL_SIMILARITY),
        [removed, added] if removed.is_empty() && added.is_empty() => Some(similarity.max(SYNONYM_SCORE)),
        [removed, added] if removed.is_empty() || added.is_empty() => Some(similarity.max(PARTIAL_SYNONYM_SCORE)),
        [removed, added] => {
            let word_similarity = compare_texts(&removed, &added)?;
            (word_similarity >= MIN_REPLACEMENT_SIMILARITY).then(|| similarity.midpoint(word_similarity))
        }
    })
}

/// Returns what `evidence` adds to a label's score. Evidence that was not recorded adds nothing.
fn score_evidence(evidence: &ControlEvidence) -> f32 {
    let role = evidence.has_same_role.map(f32::from);
    // Each measure with its score at 0 and at 1.
    let terms = [
        (evidence.position, 0.0, 0.15),
        (evidence.landmark_share, -0.1, 0.05),
        (role, 0.0, 0.05),
        (evidence.appearance, 0.0, 0.05),
    ];
    terms.into_iter().filter_map(|(measure, low, high)| Some(low + measure? * (high - low))).sum()
}

impl LocalRecoveryModel {
    pub fn from_install_directory(install_directory: &Path) -> Result<Self> {
        let directory = find_recovery_model(install_directory).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the recovery model is not installed")
                .with_hint("`flowstep models install recovery` fetches it")
        })?;
        Ok(Self { directory, loaded: Mutex::default() })
    }

    /// A label that conflicts with `query`, or that existed beside the target, scores 0.
    fn score_labels(
        &self,
        query: &str,
        labels: &[Name],
        evidence: &[ControlEvidence],
    ) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        let mut loaded = self.loaded.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (model, tokenizer_json) = match &mut *loaded {
            Some(loaded) => loaded,
            empty => {
                let [model, tokenizer_json] = MODEL_FILES
                    .map(|(_, name, hash)| verify_checksum(read_file(&self.directory.join(name))?, name, hash));
                // rten-text panics on WordPiece offsets if it also normalises, so `embed_text` normalises instead.
                let mut tokenizer_json: serde_json::Value = serde_json::from_slice(&tokenizer_json?)?;
                tokenizer_json["normalizer"].take();
                empty.insert((Model::load(model?)?, tokenizer_json.to_string()))
            }
        };
        let tokenizer = Tokenizer::from_json(tokenizer_json)?;
        let compare_texts = |text: &str, other: &str| {
            let [embedding, other_embedding] = [text, other].map(|text| embed_text(model, &tokenizer, text));
            Ok(embedding?.iter().zip(other_embedding?).map(|(a, b)| a * b).sum())
        };
        let score_label = |(label, evidence): (&Name, &ControlEvidence)| {
            let meaning =
                score_meaning(query, label, evidence.is_field, compare_texts)?.filter(|_| !evidence.is_neighbour);
            Ok(meaning.map_or(0.0, |meaning| meaning + score_evidence(evidence)))
        };
        labels.iter().zip(evidence).map(score_label).collect()
    }
}

impl engine::RecoveryModel for LocalRecoveryModel {
    fn get_name(&self) -> Name {
        "all-MiniLM-L6-v2".into()
    }

    fn choose_label(&self, intent: &str, labels: &[Name], evidence: &[ControlEvidence]) -> ModelChoice {
        // `intent` has its target in quotes. The verb is similar to every label, so it would only add noise.
        let quoted = intent.strip_suffix('\'').and_then(|rest| Some(rest.rsplit_once(" '")?.1));
        let scores = match self.score_labels(quoted.unwrap_or(intent), labels, evidence) {
            Ok(scores) => scores,
            Err(cause) => {
                return ModelChoice { scores: Vec::new(), choice: Err(format!("it could not be run: {cause}")) };
            }
        };
        let mut ranked: Vec<_> = scores.iter().copied().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let choice = match ranked[..] {
            [(_, best), (_, second_best), ..] if best >= MIN_SCORE && best - second_best < MIN_MARGIN => {
                Err(format!("the best two are less than {MIN_MARGIN:.2} apart"))
            }
            [(index, best), ..] if best >= MIN_SCORE => Ok(index),
            _ => Err(format!("no control scores {MIN_SCORE:.2}")),
        };
        ModelChoice { scores, choice }
    }
}
