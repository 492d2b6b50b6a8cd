//! The OCR tier: tests whether a row's text is the recorded one. A compiled bundle stores only hashes of that row's
//! words, so a row can be tested but the recorded text cannot be recovered.

use std::collections::{HashMap, HashSet};

use super::params::{IdentityParams, list_compact_chars, remove_carets, substitute_value};
use super::row_lines::MIN_ROW_LENGTH;
use super::token_match::{ExpectedRow, MIN_WORD_LENGTH, RowAlignment, TokenMatch, build_joined_tokens};
use super::tokens::{build_hasher, build_token, fold_glyphs, has_confusable_glyph, is_date_shaped, split_words};
use crate::base::Name;
use crate::engine::{IdentityStatus, compute_ratio, find_longest_common_block, split_ascii_words};
use crate::program::{IdentityToken, OcrIdentity};

const MIN_COVERAGE: f64 = 0.8;
/// In characters: the longest unmatched run, and the longest part of a parameter's value that must be read intact.
const MAX_GAP_LENGTH: usize = 4;
const MAX_REQUIRED_RUN: usize = 16;
/// An unmatched word that is this similar to a recorded one is another value, and not a misreading.
const MIN_CONTRADICTING_SIMILARITY: f64 = 0.62;
/// Words that have the shape of a name but are too common to identify a row.
const STOP_WORDS: &str = "active inactive pending open closed male female unknown discharged admitted scheduled cancelled canceled completed review results records patient status search demo chart charts appointment";

#[derive(Debug, Clone, PartialEq)]
pub struct OcrIdentityCheck {
    pub status: IdentityStatus,
    /// The fraction of the recorded row's characters that were matched.
    pub coverage: f64,
    /// True for a mismatch that OCR's omission of words cannot explain.
    pub is_contradiction: bool,
}

/// The kinds of token that distinguish one record from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TokenKind {
    Identifier,
    Date,
    PersonName,
}

impl OcrIdentityCheck {
    pub(super) const UNREADABLE: Self =
        Self { status: IdentityStatus::Unreadable, coverage: 0.0, is_contradiction: false };

    /// Checks `row` against `identity`, in which this run's values replace the recorded examples.
    pub fn from_row(identity: &OcrIdentity, row: &str, params: &IdentityParams) -> Self {
        let row = remove_carets(row, &params.values);
        let embedded = params.list_embedded(identity);
        let Some(expected) = ExpectedRow::new(identity, &embedded, params).filter(|_| !row.trim().is_empty()) else {
            return Self::UNREADABLE;
        };
        let row_chars = list_compact_chars(&row);
        let absent_value = embedded.iter().find_map(|(_, value)| {
            let value_chars = list_compact_chars(value);
            let required_length = (value_chars.len() * 4).div_ceil(5).clamp(MIN_WORD_LENGTH, MAX_REQUIRED_RUN);
            let length = find_longest_common_block(&value_chars, &row_chars).size;
            (length < required_length).then(|| (value.to_string(), length as f64 / required_length as f64))
        });
        let (expected_text, status, coverage) = match absent_value {
            Some((value, coverage)) => (value, IdentityStatus::Mismatch, coverage),
            None => {
                let (status, coverage) = expected.check_row(&row);
                (expected.tokens.iter().map(|token| &*token.exact_hash).collect::<Vec<_>>().join(" "), status, coverage)
            }
        };
        let words = split_ascii_words(&row);
        let is_partial = expected.is_plain && !words.is_empty() && words.is_subset(&split_ascii_words(&expected_text));
        Self { status, coverage, is_contradiction: status == IdentityStatus::Mismatch && !is_partial }
    }
}

fn is_significant_word(token: &IdentityToken) -> bool {
    token.length >= MIN_WORD_LENGTH && token.mostly_letters
}

/// True if the folded word `observed` extends or shortens `expected` by a letter, or is similar to it.
fn is_variant_spelling(expected: &str, observed: &str) -> bool {
    let (shorter, longer) = if expected.len() <= observed.len() { (expected, observed) } else { (observed, expected) };
    let is_extension = shorter.chars().count() >= MIN_WORD_LENGTH
        && longer.contains(shorter)
        && longer.replacen(shorter, "", 1).contains(char::is_alphabetic);
    let similarity = compute_ratio(&list_compact_chars(expected), &list_compact_chars(observed));
    expected != observed && (is_extension || similarity >= MIN_CONTRADICTING_SIMILARITY)
}

impl ExpectedRow {
    /// Returns `None` if the recorded row is too short to identify a record.
    fn new(identity: &OcrIdentity, embedded: &[(&Name, &Name)], params: &IdentityParams) -> Option<Self> {
        let (salt, length, tokens, recorded_joins, param_indices) = match identity {
            OcrIdentity::Hashed { salt, length, tokens, joined_tokens, params } => {
                (salt, *length, tokens, joined_tokens, params)
            }
            OcrIdentity::Plain(text) => {
                let row = embedded.iter().fold(remove_carets(text, &params.examples), |row, (name, value)| {
                    substitute_value(&row, &params.examples[*name], value)
                });
                let words = split_words(&row);
                let hash = Box::new(str::to_owned);
                let tokens = words.iter().map(|word| build_token(word, &hash)).collect();
                let expected =
                    Self { tokens, joins: build_joined_tokens(&words, MIN_WORD_LENGTH, &hash), hash, is_plain: true };
                return (list_compact_chars(text).len() >= MIN_ROW_LENGTH).then_some(expected);
            }
        };
        let full_hash = build_hasher(salt)?;
        let hash = Box::new(move |word: &str| full_hash(word)[..16].to_owned());
        let is_retained = |index: &usize| {
            param_indices.iter().all(|(name, indices)| params.get_value(name).is_none() || !indices.contains(index))
        };
        let retained_tokens = (0..tokens.len()).filter(is_retained).map(|index| tokens[index].clone());
        let value_tokens =
            embedded.iter().flat_map(|(_, value)| split_words(value)).map(|word| build_token(&word, &hash));
        let intact_joins = recorded_joins.iter().filter(|(first, size, _)| {
            first + size <= tokens.len() && (*first..first + size).all(|index| is_retained(&index))
        });
        let joins = intact_joins
            .map(|(first, size, token)| ((0..*first).filter(is_retained).count(), *size, token.clone()))
            .collect();
        let tokens: Vec<_> = retained_tokens.chain(value_tokens).collect();
        (length >= MIN_ROW_LENGTH as i64).then_some(Self { tokens, joins, hash, is_plain: false })
    }

    /// Returns the status, and the fraction of the recorded characters that `row` has.
    fn check_row(&self, row: &str) -> (IdentityStatus, f64) {
        let words = split_words(row);
        let observed: Vec<_> = words.iter().map(|word| build_token(word, &self.hash)).collect();
        let alignment = self.align_words(&words, &observed);
        let pairs: Vec<_> = self.tokens.iter().zip(alignment.matches.iter().copied()).collect();
        let sum_lengths = |pairs: &[(&IdentityToken, _)]| pairs.iter().map(|(token, _)| token.length).sum::<usize>();
        let gaps: Vec<_> = pairs.split(|(_, quality)| *quality != TokenMatch::Missing).map(sum_lengths).collect();
        let coverage = (sum_lengths(&pairs) - gaps.iter().sum::<usize>()) as f64 / sum_lengths(&pairs).max(1) as f64;
        let status = if coverage < MIN_COVERAGE
            || gaps.iter().any(|gap| *gap > MAX_GAP_LENGTH)
            || alignment.matches.contains(&TokenMatch::Suspicious)
            || self.has_contradicting_word(row, &observed, &alignment)
            || self.has_replaced_initial(&words, &observed)
        {
            IdentityStatus::Mismatch
        } else if pairs.iter().any(|(token, quality)| token.is_confusable && *quality == TokenMatch::Exact)
            || self.has_weak_evidence(&pairs)
        {
            IdentityStatus::Abstain
        } else {
            IdentityStatus::Verified
        };
        (status, coverage)
    }

    /// True if a name or a suffix is absent or added, or if another word or identifier replaces a recorded one.
    fn has_contradicting_word(&self, row: &str, observed: &[IdentityToken], alignment: &RowAlignment) -> bool {
        let words = observed.iter().zip(row.split_whitespace()).zip(&alignment.is_explained);
        let extra_words: Vec<_> = words.filter(|(_, is_explained)| !**is_explained).map(|(word, _)| word).collect();
        let is_replaced = |expected: &IdentityToken| {
            let is_variant = |actual: &IdentityToken| {
                actual.length >= MIN_WORD_LENGTH && is_variant_spelling(&expected.folded_hash, &actual.folded_hash)
            };
            self.is_plain && observed.iter().any(is_variant)
                || extra_words.iter().any(|(actual, _)| {
                    expected.mostly_letters && is_significant_word(actual)
                        || !self.is_plain && expected.is_identifier && actual.is_identifier
                })
        };
        let mut missing =
            self.tokens.iter().zip(&alignment.matches).filter(|(_, quality)| **quality == TokenMatch::Missing);
        missing.any(|(expected, _)| {
            expected.is_suffix
                || expected.mostly_letters && expected.could_be_name && expected.length > MIN_WORD_LENGTH
                || expected.length >= MIN_WORD_LENGTH && is_replaced(expected)
        }) || extra_words.iter().any(|(actual, spelling)| {
            actual.is_suffix
                || is_significant_word(actual) && actual.could_be_name && spelling.starts_with(char::is_uppercase)
        })
    }

    /// True if the row has one fewer of a short word, such as an initial, and one more of another of the same length.
    fn has_replaced_initial(&self, words: &[String], observed: &[IdentityToken]) -> bool {
        let is_alphabetic = |word: &str| word.chars().all(char::is_alphabetic);
        let expected = self.tokens.iter().filter(|token| match self.is_plain {
            true => is_alphabetic(&token.exact_hash),
            false => token.mostly_letters,
        });
        let actual = observed.iter().zip(words).filter(|(_, word)| is_alphabetic(word));
        let changes = expected.map(|token| (token, -1)).chain(actual.map(|(token, _)| (token, 1)));
        let mut surplus_by_word = HashMap::<_, (usize, i32)>::new();
        for (token, change) in changes.filter(|(token, _)| token.length < MIN_WORD_LENGTH) {
            let length = if self.is_plain { token.folded_hash.chars().count() } else { token.length };
            surplus_by_word.entry(&token.folded_hash).or_insert((length, 0)).1 += change;
        }
        let has_surplus = |length| surplus_by_word.values().any(|other| other.0 == length && other.1 > 0);
        surplus_by_word.values().any(|(length, surplus)| *surplus < 0 && has_surplus(*length))
    }

    fn classify_token(&self, token: &IdentityToken) -> Option<TokenKind> {
        let is_date = match self.is_plain {
            true => is_date_shaped(&token.exact_hash),
            false => token.has_digit && !token.is_identifier && !token.mostly_letters && token.length >= 6,
        };
        let is_stop_word = || STOP_WORDS.split(' ').any(|word| (self.hash)(&fold_glyphs(word)) == *token.folded_hash);
        match token {
            _ if is_date => Some(TokenKind::Date),
            _ if token.is_identifier => Some(TokenKind::Identifier),
            _ => (token.mostly_letters && token.could_be_name && token.length > MIN_WORD_LENGTH && !is_stop_word())
                .then_some(TokenKind::PersonName),
        }
    }

    /// In a row that has an id, a date or a missing name: true unless an id or a name matches and, if anything is
    /// missing or could have been misread, a second kind of token does too.
    fn has_weak_evidence(&self, pairs: &[(&IdentityToken, TokenMatch)]) -> bool {
        let distinctive: Vec<_> =
            pairs.iter().filter_map(|(token, quality)| Some((self.classify_token(token)?, *token, *quality))).collect();
        let has_missing = distinctive.iter().any(|(.., quality)| *quality == TokenMatch::Missing);
        let matched = distinctive.iter().filter(|(kind, _, quality)| {
            *quality == TokenMatch::Exact || *quality != TokenMatch::Missing && *kind != TokenKind::Identifier
        });
        let matched_kinds: HashSet<_> = matched.clone().map(|(kind, ..)| *kind).collect();
        let needs_two_kinds = has_missing
            || matched.clone().any(|(_, token, _)| !self.is_plain || has_confusable_glyph(&token.exact_hash));
        (has_missing || distinctive.iter().any(|(kind, ..)| *kind != TokenKind::PersonName))
            && (matched_kinds.iter().all(|kind| *kind == TokenKind::Date) || needs_two_kinds && matched_kinds.len() < 2)
    }
}
