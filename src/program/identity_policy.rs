//! The identity check that a bundle's qualification demands of a step.

use sha2::{Digest, Sha256};

use super::parse_values::{parse_list, parse_name, parse_region};
use crate::base::{Name, Region};
use crate::document::Node;

#[derive(Debug, PartialEq)]
pub enum IdentityPolicy {
    /// The ordinary check, which hover evidence cannot replace.
    Ladder,
    Quorum(SignalQuorum),
}

/// At least `required_count` of `signals` must be verified, and none may conflict.
#[derive(Debug, PartialEq)]
pub struct SignalQuorum {
    pub signals: Vec<IdentitySignal>,
    pub required_count: usize,
}

#[derive(Debug, PartialEq)]
pub struct IdentitySignal {
    /// What it identifies, such as `record_id`.
    pub key: Name,
    pub source: SignalSource,
    /// `None` if the bundle has no evidence for it, or if its policy's signals are not independent.
    pub reference: Option<SignalReference>,
    /// In the order in which they apply.
    pub normalizers: Vec<SignalNormalizer>,
    /// A regular expression whose group `value` is the part of the text to compare.
    pub pattern: Option<Name>,
    /// The parameters whose values may differ from the recording's.
    pub params: Vec<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SignalSource {
    /// The text of the target's row in the element tree.
    RowText,
    /// OCR of a region that moves with the target.
    Context(Region),
    /// The pixels of the anchor's identifier region.
    Identifier(Region),
    /// The page's origin.
    Application,
    /// The content of the page's `meta` element with this name.
    Marker(&'static str),
}

#[derive(Debug, PartialEq)]
pub enum SignalReference {
    Text(Name),
    /// The hash of the normalized text. `is_confusable` if OCR could misread that as another identifier.
    Hash {
        salt: Name,
        hash: Name,
        is_confusable: bool,
    },
    /// The path of an image in the bundle.
    Crop(Name),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SignalNormalizer {
    Nfkc,
    CaseFold,
    CollapseWhitespace,
    StripPunctuation,
}

fn parse_source(signal: &Node) -> SignalSource {
    match signal["source"].as_str() {
        "structured" => SignalSource::RowText,
        "captured_context" => SignalSource::Context(parse_region(&signal["region"])),
        "identifier_region" => SignalSource::Identifier(parse_region(&signal["region"])),
        "application" => SignalSource::Application,
        "session" => SignalSource::Marker("openadapt-session-identity"),
        _ => SignalSource::Marker("openadapt-workflow-state"),
    }
}

/// Returns the key under which an identity template stores the hash for `signal`.
fn build_hash_key(signal: &Node) -> String {
    let hash_text = |text: &str| hex::encode(Sha256::digest(text));
    let mut params = parse_list(&signal["params"], parse_name);
    params.sort_unstable();
    format!(
        "{}|{}|{}|extract-sha256:{}|params-sha256:{}",
        signal["source"].as_str(),
        signal["match"].as_str(),
        parse_list(&signal["normalizers"], parse_name).join(","),
        hash_text(signal["extract_pattern"].as_str()),
        hash_text(&params.join(","))
    )
}

fn parse_reference(signal: &Node, source: SignalSource, anchor: &Node) -> Option<SignalReference> {
    let get_text = |node: &Node| node.to_name().filter(|text| !text.is_empty());
    let template = &anchor["identity_template"];
    let parse_recorded_text = |key: &str, is_confusable| {
        get_text(&anchor[key]).map(SignalReference::Text).or_else(|| {
            let hash = template["signal_hashes"][&*build_hash_key(signal)].to_name()?;
            Some(SignalReference::Hash { salt: parse_name(&template["salt"]), hash, is_confusable })
        })
    };
    match source {
        SignalSource::RowText => parse_recorded_text("structured_identity", false),
        SignalSource::Context(_) => {
            parse_recorded_text("context_text", template["rests_on_confusable_identifier"].is_true())
        }
        SignalSource::Identifier(region) => get_text(&anchor["identifier_crop"])
            .filter(|_| anchor["identifier_region"].as_option().map(parse_region) == Some(region))
            .map(SignalReference::Crop),
        SignalSource::Application | SignalSource::Marker(_) => {
            get_text(&signal["expected_value"]).map(SignalReference::Text)
        }
    }
}

fn parse_signal(signal: &Node, anchor: &Node) -> IdentitySignal {
    let parse_normalizer = |name: &Node| match name.as_str() {
        "unicode_nfkc" => SignalNormalizer::Nfkc,
        "casefold" => SignalNormalizer::CaseFold,
        "collapse_whitespace" => SignalNormalizer::CollapseWhitespace,
        _ => SignalNormalizer::StripPunctuation,
    };
    let source = parse_source(signal);
    let is_normalized = signal["match"].as_str() == "normalized";
    IdentitySignal {
        key: parse_name(&signal["key"]),
        source,
        reference: parse_reference(signal, source, anchor),
        normalizers: if is_normalized { parse_list(&signal["normalizers"], parse_normalizer) } else { Vec::new() },
        pattern: signal["extract_pattern"].to_name(),
        params: parse_list(&signal["params"], parse_name),
    }
}

/// True if both read the same text or pixels, so that they would count one observation twice.
fn are_dependent(first: SignalSource, second: SignalSource) -> bool {
    use SignalSource::{Context, Identifier};
    match (first, second) {
        (Context(_), Context(_)) | (Identifier(_), Identifier(_)) => true,
        (Context(a), Identifier(b)) | (Identifier(a), Context(b)) => a.find_intersection(b).is_some(),
        _ => first == second,
    }
}

impl IdentityPolicy {
    pub(super) fn from_node(policy: &Node, anchor: &Node) -> Self {
        if policy["enforcement"].as_str() == "canonical_ladder" {
            return Self::Ladder;
        }
        let mut signals = parse_list(&policy["signals"], |signal| parse_signal(signal, anchor));
        let repeats_source =
            |index: usize| signals[..index].iter().any(|other| are_dependent(other.source, signals[index].source));
        if (0..signals.len()).any(repeats_source) {
            signals.iter_mut().for_each(|signal| signal.reference = None);
        }
        Self::Quorum(SignalQuorum { signals, required_count: policy["quorum"].as_int().unwrap_or(1).max(1) as usize })
    }
}
