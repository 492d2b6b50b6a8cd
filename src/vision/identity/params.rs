//! The parameter values that a row may contain: those of the recording, and those of this run.

use fancy_regex::{Captures, NoExpand, Regex, escape};
use indexmap::IndexMap;

use crate::base::Name;
use crate::base::text::to_compact_lowercase;
use crate::engine::{Scope, compute_ratio, list_matching_blocks};
use crate::program::OcrIdentity;

/// A shorter value could occur in a row by chance.
pub(super) const MIN_VALUE_LENGTH: usize = 4;
const MIN_EMBEDDED_COVERAGE: f64 = 0.8;
const MIN_BLOCK_LENGTH: usize = 3;
const MIN_WORD_SIMILARITY: f64 = 0.7;

#[derive(Default)]
pub struct IdentityParams {
    pub values: IndexMap<Name, Name>,
    pub examples: IndexMap<Name, Name>,
    /// True if equal pixels verify an identifier.
    pub trusts_pixels: bool,
}

pub(super) fn list_compact_chars(text: &str) -> Vec<char> {
    to_compact_lowercase(text).chars().collect()
}

/// Removes a text caret that OCR read as a character directly after one of `values`.
pub(super) fn remove_carets(row: &str, values: &IndexMap<Name, Name>) -> String {
    let lowercase_row = row.to_lowercase();
    let is_candidate = |value: &&Name| {
        list_compact_chars(value).len() >= MIN_VALUE_LENGTH && lowercase_row.contains(&value.to_lowercase())
    };
    let patterns = values.values().filter(is_candidate);
    let patterns =
        patterns.filter_map(|value| Regex::new(&format!(r"(?i)(?<!\S)({})[|li1!](?!\S)", escape(value))).ok());
    patterns.fold(row.to_owned(), |row, pattern| {
        let replaced = pattern.try_replacen(&row, 0, |captures: &Captures<str>| captures[1].to_owned());
        replaced.map_or_else(|_| row.clone(), Into::into)
    })
}

/// Replaces `example` in `row` with `value`. If OCR misread the example, the words that resemble it are replaced.
pub(super) fn substitute_value(row: &str, example: &str, value: &str) -> String {
    let pattern = Regex::new(&format!("(?i){}", escape(example))).ok();
    if let Some(pattern) = pattern.filter(|pattern| pattern.is_match(row).unwrap_or(false))
        && let Ok(replaced) = pattern.try_replacen(row, 0, NoExpand(value))
    {
        return replaced.into_owned();
    }
    let compact_example = to_compact_lowercase(example);
    let is_other_word = |word: &&str| {
        let word = word.to_lowercase();
        !compact_example.contains(&word)
            && !word.contains(&compact_example)
            && compute_ratio(&list_compact_chars(&word), &list_compact_chars(example)) < MIN_WORD_SIMILARITY
    };
    row.split_whitespace().filter(is_other_word).chain([value]).collect::<Vec<_>>().join(" ")
}

impl IdentityParams {
    pub fn from_scope(scope: &Scope) -> Self {
        let values =
            scope.list_names().into_iter().filter_map(|name| Some((name.into(), scope.get_value(name)?.into())));
        Self {
            values: values.collect(),
            examples: scope.program.params.clone(),
            trusts_pixels: scope.inputs.policy.trusts_pixel_identity,
        }
    }

    pub(super) fn get_value(&self, name: &str) -> Option<&Name> {
        self.values.get(name).or(self.examples.get(name))
    }

    /// Returns the names and the current values of the parameters whose examples are part of `identity`.
    pub(super) fn list_embedded<'p>(&'p self, identity: &'p OcrIdentity) -> Vec<(&'p Name, &'p Name)> {
        let names: Vec<_> = match identity {
            OcrIdentity::Hashed { params, .. } => params.iter().map(|(name, _)| name).collect(),
            OcrIdentity::Plain(text) => {
                let row = list_compact_chars(&remove_carets(text, &self.examples));
                let is_embedded = |example: Vec<char>| {
                    let sizes = list_matching_blocks(&example, &row, false).into_iter().map(|block| block.size);
                    let matched_count: usize = sizes.filter(|size| *size >= MIN_BLOCK_LENGTH).sum();
                    example.len() >= MIN_VALUE_LENGTH
                        && matched_count as f64 / example.len() as f64 >= MIN_EMBEDDED_COVERAGE
                };
                let embedded = self.examples.iter().filter(|(_, example)| is_embedded(list_compact_chars(example)));
                embedded.map(|(name, _)| name).collect()
            }
        };
        names.into_iter().filter_map(|name| Some((name, self.get_value(name)?))).collect()
    }
}
