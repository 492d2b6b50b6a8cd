//! Classifies and hashes the words of a row.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::program::IdentityToken;

/// Groups of glyphs that OCR confuses. The first of each is canonical.
const GLYPH_GROUPS: [&str; 6] = ["l1i|!", "o0", "s5", "z2", "b8", "g9"];
const GLYPH_PAIRS: [(&str, &str); 3] = [("rn", "m"), ("cl", "d"), ("vv", "w")];

/// Returns the keyed hash function (HMAC-SHA256, in hex) with which a bundle hashes its identity evidence.
pub(super) fn build_hasher(salt: &str) -> Option<impl Fn(&str) -> String + use<>> {
    let env_salt =
        std::env::var("OPENADAPT_FLOW_IDENTITY_SALT").ok().filter(|salt| !salt.is_empty()).map(String::into_bytes);
    let key = env_salt.unwrap_or_else(|| hex::decode(salt).unwrap_or_else(|_| salt.as_bytes().to_vec()));
    let hmac = Hmac::<Sha256>::new_from_slice(&key).ok()?;
    Some(move |text: &str| hex::encode(hmac.clone().chain_update(text).finalize().into_bytes()))
}

/// Lower-cases `text`, and replaces each group of glyphs that OCR confuses with one canonical glyph.
pub fn fold_glyphs(text: &str) -> String {
    let text = GLYPH_PAIRS.iter().fold(text.to_lowercase(), |text, (pair, glyph)| text.replace(pair, glyph));
    let fold_glyph = |c| GLYPH_GROUPS.iter().find(|group| group.contains(c)).and_then(|group| group.chars().next());
    text.chars().map(|c| fold_glyph(c).unwrap_or(c)).collect()
}

pub(super) fn has_confusable_glyph(word: &str) -> bool {
    word.contains(|c| GLYPH_GROUPS.iter().any(|group| group.contains(c)))
        || GLYPH_PAIRS.iter().any(|(pair, glyph)| word.contains(pair) || word.contains(glyph))
}

pub(super) fn split_words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_lowercase).collect()
}

/// True if `word` is three numbers in the ranges of a date, after letters that resemble digits are replaced.
pub(super) fn is_date_shaped(word: &str) -> bool {
    let digits = word.replace('o', "0").replace(['l', '|', '!'], "1");
    let parse_number = |part: &str, max_length| {
        part.parse::<u32>().ok().filter(|_| part.len() <= max_length && !part.starts_with('+'))
    };
    let [first, second, third] = digits.split(['-', '/', '.']).collect::<Vec<_>>()[..] else { return false };
    let (Some(a), Some(b), Some(c)) = (parse_number(first, 4), parse_number(second, 2), parse_number(third, 4)) else {
        return false;
    };
    [(a, b, c), (c, a, b), (c, b, a)].iter().any(|date| matches!(date, (0..=99 | 1900..=2100, 1..=12, 1..=31)))
}

/// Builds the token of the lower-case `word`, with `hash` applied to its exact and its folded spelling.
pub(super) fn build_token(word: &str, hash: &dyn Fn(&str) -> String) -> IdentityToken {
    let length = word.chars().count();
    let folded = fold_glyphs(word);
    let has_digit = word.contains(char::is_numeric);
    let unpunctuated = word.replace(['-', '/', '.'], "");
    let is_identifier = has_digit
        && !is_date_shaped(word)
        && unpunctuated.chars().count() >= 3
        && unpunctuated.chars().all(char::is_alphanumeric);
    IdentityToken {
        exact_hash: hash(word).into(),
        length,
        mostly_letters: word.chars().filter(|c| c.is_alphabetic()).count() * 2 >= length,
        could_be_name: !word.contains(|c: char| c.is_ascii_digit() || "|!".contains(c)),
        has_digit,
        is_identifier,
        is_confusable: is_identifier && word.contains(['o', 'l', 'i', '|', '!', '0', '1']),
        is_suffix: ["jr", "jr.", "sr", "sr.", "ii", "iii", "iv"].iter().any(|suffix| fold_glyphs(suffix) == folded),
        folded_hash: hash(&folded).into(),
    }
}

/// True if `text` has an identifier in which OCR could confuse O with 0, or l with 1.
pub(super) fn has_confusable_identifier(text: &str) -> bool {
    split_words(text).iter().any(|word| build_token(word, &|_| String::new()).is_confusable)
}
