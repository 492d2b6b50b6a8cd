//! How a value that an app stored or shows differs from the expected one.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::base::text::{format_count, quote_text};

/// A shorter prefix is no evidence that a value was truncated.
const MIN_TRUNCATED_LENGTH: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueDifference {
    LineBreaks,
    Whitespace,
    LetterCase,
    CaseAndWhitespace,
    UnicodeForm,
    Accents,
    /// UTF-8 was decoded as Windows-1252, or characters were replaced with `?` or U+FFFD.
    Encoding,
    HtmlEscaping,
    /// The same number, truth value, missing value or date, in another type's form.
    Type,
    Punctuation,
    /// The actual value is the first `length` characters of the expected one.
    Truncated {
        length: usize,
    },
    /// The actual value contains the expected one.
    Extended,
    Content,
}

fn normalize_line_breaks(text: &str) -> String {
    text.split(['\r', '\n']).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn remove_whitespace(text: &str) -> String {
    text.replace(|character: char| character.is_whitespace() || "\u{200b}\u{feff}".contains(character), "")
}

/// Converts the printed forms of one value in different types to one text.
fn normalize_scalar(text: &str) -> String {
    let text = text.to_lowercase();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let is_number = whole.trim_start_matches('-').bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    match &*text {
        "" | "none" | "null" => String::new(),
        "true" => "1.".to_owned(),
        "false" => ".".to_owned(),
        _ if is_number => format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0')),
        _ => match text.parse::<jiff::civil::DateTime>() {
            Ok(time) => time.to_string(),
            Err(_) => {
                text.strip_prefix("['").and_then(|item| item.strip_suffix("']")).map_or(text.clone(), str::to_owned)
            }
        },
    }
}

fn is_misdecoded(expected: &str, actual: &str) -> bool {
    let replace_non_ascii = |replacement: &str| expected.replace(|character: char| !character.is_ascii(), replacement);
    [
        &encoding_rs::WINDOWS_1252.decode(expected.as_bytes()).0,
        &*replace_non_ascii("?"),
        &*replace_non_ascii("\u{fffd}"),
    ]
    .contains(&actual)
}

/// Quotes `text` with its line breaks, and with `escapes_non_ascii` its other characters too, as escapes.
fn quote_escaped(text: &str, escapes_non_ascii: bool) -> String {
    let escape_character = |character: char| match character {
        '\r' | '\n' | '\t' => character.escape_default().to_string(),
        _ if escapes_non_ascii && !character.is_ascii() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    quote_text(&text.chars().map(escape_character).collect::<String>())
}

impl ValueDifference {
    /// Returns the smallest change that turns `expected` into `actual`, which must differ from it.
    pub fn from_values(expected: &str, actual: &str) -> Self {
        let is_equal_after = |normalize: &dyn Fn(&str) -> String| normalize(expected) == normalize(actual);
        let retain_alphanumerics =
            |text: &str| text.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
        let length = actual.chars().count();
        match () {
            () if is_equal_after(&normalize_line_breaks) => Self::LineBreaks,
            () if is_equal_after(&remove_whitespace) => Self::Whitespace,
            () if is_equal_after(&str::to_lowercase) => Self::LetterCase,
            () if is_equal_after(&|text| remove_whitespace(text).to_lowercase()) => Self::CaseAndWhitespace,
            () if is_equal_after(&|text| text.nfkc().collect()) => Self::UnicodeForm,
            () if is_equal_after(&|text| text.nfkd().filter(|mark| !is_combining_mark(*mark)).collect()) => {
                Self::Accents
            }
            () if is_misdecoded(expected, actual) => Self::Encoding,
            () if html_escape::decode_html_entities(actual) == expected => Self::HtmlEscaping,
            () if is_equal_after(&normalize_scalar) => Self::Type,
            // A decimal point or a sign changes a number's value.
            () if [expected, actual].iter().all(|text| text.parse::<f64>().is_ok())
                && !expected.starts_with(actual) =>
            {
                Self::Content
            }
            () if length >= MIN_TRUNCATED_LENGTH && expected.starts_with(actual) => Self::Truncated { length },
            () if is_equal_after(&retain_alphanumerics) => Self::Punctuation,
            () if expected.chars().count() >= MIN_TRUNCATED_LENGTH && actual.contains(expected) => Self::Extended,
            () => Self::Content,
        }
    }

    /// True if both texts most likely represent the same value.
    pub fn is_cosmetic(self) -> bool {
        !matches!(self, Self::Truncated { .. } | Self::Extended | Self::Content)
    }

    /// Formats `actual` and `expected`, and how they differ.
    pub fn format_comparison(self, expected: &str, actual: &str) -> String {
        let escapes_non_ascii = matches!(self, Self::UnicodeForm | Self::Whitespace);
        let values =
            format!("{}, not {}", quote_escaped(actual, escapes_non_ascii), quote_escaped(expected, escapes_non_ascii));
        let aspect = match self {
            Self::LineBreaks => "line breaks",
            Self::Whitespace => "white space",
            Self::LetterCase => "letter case",
            Self::CaseAndWhitespace => "letter case and white space",
            Self::UnicodeForm => "Unicode normal form",
            Self::Accents => "accents",
            Self::Encoding => "character encoding",
            Self::HtmlEscaping => "HTML escaping",
            Self::Type => "type or number format",
            Self::Punctuation => "punctuation",
            Self::Truncated { length } => {
                return format!("{values} (truncated to {})", format_count(length, "character"));
            }
            Self::Extended => return format!("{values} (it has extra text)"),
            Self::Content => return values,
        };
        format!("{values} (they differ only in {aspect})")
    }
}

#[test]
fn classifies_each_kind_of_difference() {
    use ValueDifference::*;
    for (expected, actual, difference) in [
        ("a\r\nb", "a\n\nb", LineBreaks),
        ("a\nb", "a b", LineBreaks),
        ("a b", "a\u{a0}b ", Whitespace),
        ("Ada", "ADA", LetterCase),
        ("ab 12", "AB12", CaseAndWhitespace),
        ("Rene\u{301}e", "Renée", UnicodeForm),
        ("Renée", "Renee", Accents),
        ("Renée", "RenÃ©e", Encoding),
        ("Renée", "Ren?e", Encoding),
        ("O'Neil & co", "O&#39;Neil &amp; co", HtmlEscaping),
        ("12.50", "12.5", Type),
        ("007", "7", Type),
        ("1", "True", Type),
        ("", "None", Type),
        ("2027-01-05", "2027-01-05 00:00:00", Type),
        ("red", "['red']", Type),
        ("5551234567", "(555) 123-4567", Punctuation),
        ("1.5", "15", Content),
        ("Recheck pressure", "Recheck", Truncated { length: 7 }),
        ("final", "draftfinal", Extended),
        ("p1", "p2", Content),
    ] {
        assert_eq!(ValueDifference::from_values(expected, actual), difference, "{expected} and {actual}");
    }
}
