//! Compares one signal of a qualified identity policy with its reference. No comparison is fuzzy.

use std::sync::LazyLock;

use fancy_regex::Regex;
use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use super::FrameIdentity;
use super::page_text::replace_param_values;
use super::params::IdentityParams;
use super::pixels::compare_identifiers;
use super::row_lines::{join_lines, list_stable_lines, select_row_lines};
use super::tokens::{build_hasher, has_confusable_identifier};
use crate::base::{Name, Point, Region};
use crate::engine::{FrameReadError, IdentityStatus};
use crate::program::{IdentitySignal, PythonRegex, SignalNormalizer, SignalReference, SignalSource};
use crate::vision::OcrPage;
use crate::vision::image_ops::crop_image;

static PUNCTUATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\p{P}").expect("the pattern is valid"));

pub fn normalize_signal(signal: &IdentitySignal, text: &str) -> String {
    signal.normalizers.iter().fold(text.to_owned(), |text, normalizer| match normalizer {
        SignalNormalizer::Nfkc => text.nfkc().collect(),
        SignalNormalizer::CaseFold => caseless::default_case_fold_str(&text),
        SignalNormalizer::CollapseWhitespace => text.split_whitespace().collect::<Vec<_>>().join(" "),
        SignalNormalizer::StripPunctuation => PUNCTUATION.replace_all(&text, "").into_owned(),
    })
}

/// Returns the part of `text` that `signal` compares, or `None` if its pattern does not match.
fn extract_value<'t>(signal: &IdentitySignal, text: &'t str) -> Option<&'t str> {
    let Some(pattern) = &signal.pattern else { return Some(text) };
    let pattern = PythonRegex::new(&format!("(?i){pattern}")).ok()?;
    let groups = pattern.find_named_groups(text).ok()??;
    groups.into_iter().find(|(name, _)| *name == "value").map(|(_, value)| value)
}

/// Returns whether `observed` equals `reference`, apart from the values of the signal's parameters. `None` if the two
/// cannot be compared.
fn is_same_value(
    signal: &IdentitySignal,
    reference: &SignalReference,
    observed: &str,
    params: &IdentityParams,
) -> Option<bool> {
    let to_template = |text: &str, values: &IndexMap<Name, Name>, ignores_case| {
        let get_value = |name: &str| values.get(name).or(params.examples.get(name));
        replace_param_values(text, &signal.params, get_value, ignores_case).map(|text| normalize_signal(signal, &text))
    };
    let observed = extract_value(signal, Some(observed).filter(|text| !text.trim().is_empty())?)?;
    let observed = to_template(observed, &params.values, signal.normalizers.contains(&SignalNormalizer::CaseFold));
    match reference {
        SignalReference::Text(text) => {
            Some(observed == Some(to_template(extract_value(signal, text)?, &params.examples, false)?))
        }
        SignalReference::Hash { salt, hash, .. } => {
            let hash_text = build_hasher(salt)?;
            Some(observed.is_some_and(|observed| hash_text(&observed) == **hash))
        }
        SignalReference::Crop(_) => None,
    }
}

/// Compares the text that was `observed` at the source of `signal`.
pub fn check_signal_text(signal: &IdentitySignal, observed: &str, params: &IdentityParams) -> IdentityStatus {
    let Some(reference) = &signal.reference else { return IdentityStatus::Unreadable };
    let is_confusable = || match reference {
        SignalReference::Text(text) => {
            [text, observed].into_iter().any(|text| extract_value(signal, text).is_some_and(has_confusable_identifier))
        }
        SignalReference::Hash { is_confusable, .. } => *is_confusable,
        SignalReference::Crop(_) => false,
    };
    match is_same_value(signal, reference, observed, params) {
        None => IdentityStatus::Unreadable,
        Some(false) => IdentityStatus::Mismatch,
        Some(true) if matches!(signal.source, SignalSource::Context(_)) && is_confusable() => {
            IdentityStatus::Unreadable
        }
        Some(true) => IdentityStatus::Verified,
    }
}

fn join_all_lines(page: &OcrPage) -> String {
    let mut lines: Vec<_> = page.lines.iter().filter(|line| !line.text.trim().is_empty()).collect();
    lines.sort_by_key(|line| (line.region.y, line.region.x));
    join_lines(&lines)
}

impl FrameIdentity<'_> {
    /// Reads `region` at two sizes. Readings that disagree verify nothing.
    pub fn check_context_signal(
        &self,
        signal: &IdentitySignal,
        region: Region,
        point: Point,
    ) -> Result<IdentityStatus, FrameReadError> {
        let offset = self.anchor.compute_offset(point);
        let mut statuses = Vec::new();
        for scale in [1, 2] {
            let page = self.frame_reader.read_region(region.with_offset(offset), scale)?;
            let lines = select_row_lines(&list_stable_lines(&page), point[1], self.anchor.region.with_offset(offset));
            statuses.extend((!lines.is_empty()).then(|| check_signal_text(signal, &join_lines(&lines), &self.params)));
        }
        let count_status = |expected| statuses.iter().filter(|status| **status == expected).count();
        Ok(match (count_status(IdentityStatus::Verified), count_status(IdentityStatus::Mismatch)) {
            (1.., 0) => IdentityStatus::Verified,
            (0, mismatch_count @ 1..) if mismatch_count == statuses.len() => IdentityStatus::Mismatch,
            _ => IdentityStatus::Unreadable,
        })
    }

    /// Compares the text of `region` with that of the recorded crop, and its pixels too unless it shows a parameter.
    pub fn check_identifier_signal(
        &self,
        signal: &IdentitySignal,
        region: Region,
        point: Point,
    ) -> Result<IdentityStatus, FrameReadError> {
        let Some(SignalReference::Crop(path)) = &signal.reference else { return Ok(IdentityStatus::Unreadable) };
        let crop_reader = self.frame_reader.build_template_reader(path);
        let region = region.with_offset(self.anchor.compute_offset(point));
        let (Ok(recorded), Some((current, _))) =
            (crop_reader.load_image(), crop_image(&self.frame_reader.load_image()?, region))
        else {
            return Ok(IdentityStatus::Unreadable);
        };
        let recorded_text = join_all_lines(&*crop_reader.read_page()?);
        let observed = join_all_lines(&*self.frame_reader.read_region(region, 1)?);
        let reference =
            Some(recorded_text).filter(|text| !text.is_empty()).map(|text| SignalReference::Text(text.into()));
        let is_confusable =
            |name: &Name| self.params.get_value(name).is_some_and(|value| has_confusable_identifier(value));
        Ok(match reference.and_then(|reference| is_same_value(signal, &reference, &observed, &self.params)) {
            None => IdentityStatus::Unreadable,
            Some(false) => IdentityStatus::Mismatch,
            Some(true) if signal.params.is_empty() => compare_identifiers(&recorded, &current),
            Some(true) if signal.params.iter().any(is_confusable) => IdentityStatus::Unreadable,
            Some(true) => IdentityStatus::Verified,
        })
    }
}
