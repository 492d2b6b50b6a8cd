//! Matches the tokens of a recorded row with the words that OCR read. OCR joins and splits words, so concatenations on
//! either side are tried too.

use super::tokens::{build_token, fold_glyphs};
use crate::program::IdentityToken;

/// In characters: the shortest word that is significant on its own.
pub(super) const MIN_WORD_LENGTH: usize = 3;

/// The start index and the word count of a concatenation of adjacent words, and its token.
pub(super) type JoinedToken = (usize, usize, IdentityToken);

/// How a recorded token was matched. Of several matches, the greatest applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TokenMatch {
    Missing,
    Folded,
    /// A name or a number that matches only after confusable glyphs are folded.
    Suspicious,
    Exact,
}

/// The recorded tokens, the concatenations of adjacent ones, and the hash function that produced both.
pub(super) struct ExpectedRow {
    pub tokens: Vec<IdentityToken>,
    pub joins: Vec<JoinedToken>,
    pub hash: Box<dyn Fn(&str) -> String>,
    /// True if `hash` is the identity function, so that the tokens' spellings are known.
    pub is_plain: bool,
}

pub(super) struct RowAlignment {
    /// One for each recorded token.
    pub matches: Vec<TokenMatch>,
    /// For each observed word, whether a recorded token matched it.
    pub is_explained: Vec<bool>,
}

/// Returns each concatenation of two to four adjacent `words` that has at least `min_length` folded characters.
pub(super) fn build_joined_tokens(
    words: &[String],
    min_length: usize,
    hash: &dyn Fn(&str) -> String,
) -> Vec<JoinedToken> {
    let runs = (0..words.len()).flat_map(|first| (2..=4.min(words.len() - first)).map(move |size| (first, size)));
    runs.map(|(first, size)| (first, size, words[first..first + size].concat()))
        .filter(|(.., joined)| fold_glyphs(joined).chars().count() >= min_length)
        .map(|(first, size, joined)| (first, size, build_token(&joined, hash)))
        .collect()
}

fn compare_tokens(expected: &IdentityToken, observed: &IdentityToken) -> TokenMatch {
    let are_names = expected.length >= MIN_WORD_LENGTH && expected.could_be_name && observed.could_be_name;
    match expected {
        _ if expected.folded_hash != observed.folded_hash => TokenMatch::Missing,
        _ if expected.exact_hash == observed.exact_hash => TokenMatch::Exact,
        _ if expected.has_digit || are_names => TokenMatch::Suspicious,
        _ => TokenMatch::Folded,
    }
}

impl ExpectedRow {
    /// `observed` has the token of each of `words`.
    pub fn align_words(&self, words: &[String], observed: &[IdentityToken]) -> RowAlignment {
        let mut matches = vec![TokenMatch::Missing; self.tokens.len()];
        let mut is_explained = vec![false; observed.len()];
        let single_tokens = self.tokens.iter().enumerate().map(|(index, token)| (index..index + 1, token));
        let joined_tokens = self.joins.iter().map(|(first, size, token)| (*first..first + size, token));
        for (range, expected) in single_tokens.chain(joined_tokens) {
            if !matches[range.clone()].contains(&TokenMatch::Missing) {
                continue;
            }
            for (token, is_explained) in observed.iter().zip(&mut is_explained) {
                let quality = compare_tokens(expected, token);
                matches[range.clone()].iter_mut().for_each(|best| *best = quality.max(*best));
                *is_explained |= quality != TokenMatch::Missing;
            }
        }
        let observed_joins = build_joined_tokens(words, 0, &self.hash);
        for (expected, quality) in
            self.tokens.iter().zip(&mut matches).filter(|(token, _)| token.length >= MIN_WORD_LENGTH)
        {
            let join = observed_joins.iter().find(|(.., token)| token.folded_hash == expected.folded_hash);
            if let (TokenMatch::Missing, Some((first, size, token))) = (*quality, join) {
                *quality = compare_tokens(expected, token);
                is_explained[*first..first + size].fill(true);
            }
        }
        RowAlignment { matches, is_explained }
    }
}
