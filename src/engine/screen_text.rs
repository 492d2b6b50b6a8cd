//! The lines of text on a screen, and the runtime's rules for finding text in them.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::similarity::{SIMILARITY_THRESHOLD, compute_max_ratio, compute_ratio, find_longest_common_block};
use crate::base::Name;
use crate::base::text::{is_space, to_compact_lowercase};

/// Lines of text, top to bottom.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ScreenText {
    lines: Vec<Name>,
    #[serde(skip)]
    normalized: OnceLock<NormalizedText>,
    /// True if the lines come from OCR of a frame, and false if they were recorded as text.
    #[serde(skip)]
    pub is_from_ocr: bool,
}

#[derive(Debug)]
struct NormalizedText {
    lines: Vec<Vec<char>>,
    /// All lines joined, without white space.
    joined: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextPresence {
    Absent,
    /// Present, ignoring letter case, white space and the kind of dash.
    Exact,
    /// Counts as present because a whole line is similar to it.
    SimilarLine,
    /// Counts as present because a substring that covers `SIMILARITY_THRESHOLD` of it is present.
    LongSubstring,
}

fn normalize_text(text: &str) -> Vec<char> {
    text.to_lowercase().split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").chars().collect()
}

/// Returns the similarity of `line` to `expected`, from 0 to 1, ignoring letter case and repeated white space.
pub fn compute_similarity(line: &str, expected: &str) -> f64 {
    compute_ratio(&normalize_text(line), &normalize_text(expected))
}

/// Returns the letters and digits of `text` in lower case, with the punctuation that is part of a number.
fn strip_punctuation(text: &str) -> String {
    let chars: Vec<_> = text.to_lowercase().chars().collect();
    let is_number_punctuation = |index: usize| {
        ".,-/:+".contains(chars[index])
            && chars.get(index + 1).is_some_and(|next| next.is_numeric())
            && !index.checked_sub(1).is_some_and(|previous_index| chars[previous_index].is_alphabetic())
    };
    (0..chars.len())
        .filter(|index| chars[*index].is_alphanumeric() || is_number_punctuation(*index))
        .map(|index| chars[index])
        .collect()
}

fn normalize_dashes(text: &str) -> String {
    text.replace(|c| matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe58}' | '\u{fe63}' | '\u{ff0d}'), "-")
}

impl ScreenText {
    pub fn new(lines: Vec<Name>) -> Self {
        Self { lines, ..Self::default() }
    }

    pub fn from_ocr(lines: Vec<Name>) -> Self {
        Self { is_from_ocr: true, ..Self::new(lines) }
    }

    pub fn get_lines(&self) -> &[Name] {
        &self.lines
    }

    fn get_normalized(&self) -> &NormalizedText {
        self.normalized.get_or_init(|| NormalizedText {
            lines: self.lines.iter().map(|line| normalize_text(line)).collect(),
            joined: self.lines.iter().map(|line| to_compact_lowercase(line)).collect(),
        })
    }

    pub fn compute_presence(&self, text: &str) -> TextPresence {
        let expected = to_compact_lowercase(text);
        let normalized = self.get_normalized();
        if expected.is_empty() {
            return TextPresence::Absent;
        }
        if normalized.joined.contains(&expected) {
            return TextPresence::Exact;
        }
        let target = normalize_text(text);
        let is_similar = |line: &Vec<char>| {
            compute_max_ratio(line.len(), target.len()) >= SIMILARITY_THRESHOLD
                && compute_ratio(line, &target) >= SIMILARITY_THRESHOLD
        };
        let fuzzy_presence = if normalized.lines.iter().any(is_similar) {
            TextPresence::SimilarLine
        } else if self.find_longest_substring(text).chars().count() as f64
            >= SIMILARITY_THRESHOLD * expected.chars().count() as f64
        {
            TextPresence::LongSubstring
        } else {
            return TextPresence::Absent;
        };
        if normalize_dashes(&normalized.joined).contains(&normalize_dashes(&expected)) {
            TextPresence::Exact
        } else {
            fuzzy_presence
        }
    }

    /// True if `text` is present, ignoring letter case, spaces and punctuation. DOM text is searched this way.
    pub fn contains_ignoring_punctuation(&self, text: &str) -> bool {
        let expected = strip_punctuation(text);
        !expected.is_empty() && strip_punctuation(&self.lines.join(" ")).contains(&expected)
    }

    /// Returns the line that is most similar to `text`, with its score.
    pub fn find_nearest_line(&self, text: &str) -> Option<(&Name, f64)> {
        let target = normalize_text(text);
        self.lines.iter().zip(&self.get_normalized().lines).fold(None, |best, (line, normalized_line)| {
            let best_score = best.map_or(-1.0, |(_, score)| score);
            let score = if compute_max_ratio(normalized_line.len(), target.len()) > best_score {
                compute_ratio(normalized_line, &target)
            } else {
                best_score
            };
            if score > best_score { Some((line, score)) } else { best }
        })
    }

    /// Returns the longest substring of `text` that is present, ignoring white space.
    fn find_longest_substring(&self, text: &str) -> String {
        let (expected, joined): (Vec<_>, Vec<_>) =
            (to_compact_lowercase(text).chars().collect(), self.get_normalized().joined.chars().collect());
        let block = find_longest_common_block(&joined, &expected);
        expected[block.b_start..][..block.size].iter().collect()
    }

    /// Returns the fraction of `text` that its longest present substring covers, and a line that contains all of it.
    pub fn measure_longest_substring(&self, text: &str) -> (f64, Option<&Name>) {
        let substring = self.find_longest_substring(text);
        let fraction = substring.chars().count() as f64 / to_compact_lowercase(text).chars().count().max(1) as f64;
        (fraction, self.lines.iter().find(|line| to_compact_lowercase(line).contains(&substring)))
    }

    /// Returns the score of `text`, and the line that explains `presence` if a single line does.
    pub fn find_matching_line(&self, text: &str, presence: TextPresence) -> (f64, Option<&Name>) {
        match (presence, self.find_nearest_line(text)) {
            (TextPresence::Absent | TextPresence::SimilarLine, nearest) => {
                nearest.map_or((0.0, None), |(line, score)| (score, Some(line)))
            }
            (TextPresence::Exact, Some((line, _))) if to_compact_lowercase(line) == to_compact_lowercase(text) => {
                (1.0, Some(line))
            }
            (TextPresence::Exact, _) => (1.0, self.measure_longest_substring(text).1),
            (TextPresence::LongSubstring, _) => self.measure_longest_substring(text),
        }
    }
}

impl PartialEq for ScreenText {
    fn eq(&self, other: &Self) -> bool {
        self.lines == other.lines
    }
}
