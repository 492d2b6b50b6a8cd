//! Compares the text that was read back from the screen with an expected value.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::similarity::find_longest_common_block;
use crate::base::text::to_compact_lowercase;
use crate::program::ReadbackValueKind;

const UNAMBIGUOUS_DATE_FORMATS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValueComparison {
    Equal,
    /// Enough of the text is there for the runtime to accept it.
    MostlyEqual,
    Different,
    /// They differ only in characters that OCR confuses, or a date can be read in two ways.
    Ambiguous,
    /// An element has the value, and other text too.
    AmongOtherText,
    NoText,
}

pub(super) fn normalize_text(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fold_confusable_characters(text: &str) -> String {
    text.replace('o', "0").replace(['l', 'i', '|'], "1")
}

fn parse_dates(text: &str, is_day_first: Option<bool>) -> BTreeSet<Date> {
    let orders = [(true, ["%d", "%m", "%Y"]), (false, ["%m", "%d", "%Y"])].into_iter();
    let orders = orders.filter(|(has_day_first, _)| is_day_first.is_none_or(|required| required == *has_day_first));
    let numeric_formats = orders.flat_map(|(_, parts)| ["/", "-", "."].map(|separator| parts.join(separator)));
    let formats = UNAMBIGUOUS_DATE_FORMATS.map(str::to_owned).into_iter().chain(numeric_formats);
    formats.filter_map(|format| Date::strptime(format, text).ok()).filter(|date| date.year() >= 1000).collect()
}

/// Returns the amount in `text`, without the zeros that do not change its value. Parentheses make it negative.
fn parse_amount(text: &str) -> Option<String> {
    let is_numeric = |character: char| character.is_ascii_digit() || ".,".contains(character) || character == ' ';
    let unsigned = text.trim_start_matches(|character: char| !character.is_ascii_digit() && !"-(".contains(character));
    let unsigned = unsigned.strip_prefix('(').unwrap_or(unsigned);
    let is_negative = unsigned.starts_with('-') || text.starts_with('(');
    let unsigned = unsigned.strip_prefix('-').unwrap_or(unsigned);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|character| !is_numeric(character)).unwrap_or(unsigned.len()));
    let number = number.replace(' ', "");
    let has_decimal_comma = !number.contains('.') && number.split_once(',').is_some_and(|(_, cents)| cents.len() == 2);
    let number = number.replace(',', if has_decimal_comma { "." } else { "" });
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let has_digit = |text: &str| text.contains(|character: char| character.is_ascii_digit());
    let magnitude = format!("{}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if is_negative && magnitude != "." { "-" } else { "" };
    (has_digit(&number) && !has_digit(suffix) && !fraction.contains('.')).then(|| format!("{sign}{magnitude}"))
}

/// Compares normalized texts. For a text or a code, `is_match` decides whether the first has the second.
fn compare_normalized(
    observed: &str,
    expected: &str,
    kind: ReadbackValueKind,
    is_match: fn(&str, &str) -> bool,
) -> ValueComparison {
    let remove_separators = |code: &str| code.replace([' ', '-', '.', '/'], "");
    let is_equal = match kind {
        ReadbackValueKind::Text => is_match(observed, expected),
        ReadbackValueKind::Code => is_match(&remove_separators(observed), &remove_separators(expected)),
        ReadbackValueKind::Currency => {
            parse_amount(expected).is_some_and(|amount| parse_amount(observed) == Some(amount))
        }
        ReadbackValueKind::Date { is_day_first } => {
            let [observed_dates, expected_dates] = [observed, expected].map(|text| parse_dates(text, is_day_first));
            let has_common_date = !observed_dates.is_disjoint(&expected_dates);
            if has_common_date && observed_dates.len() + expected_dates.len() > 2 {
                return ValueComparison::Ambiguous;
            }
            has_common_date
        }
    };
    if is_equal { ValueComparison::Equal } else { ValueComparison::Different }
}

fn contains_value(observed: &str, expected: &str) -> bool {
    !expected.is_empty() && observed.contains(expected)
}

/// Compares the OCR text of a region with `expected`. A text also matches if `min_ratio` of it is read without a gap.
pub(super) fn compare_ocr_text(
    observed: &str,
    expected: &str,
    kind: ReadbackValueKind,
    min_ratio: f64,
) -> ValueComparison {
    let [observed, expected] = [observed, expected].map(normalize_text);
    let is_confusable = || {
        let folded_expected = match kind {
            ReadbackValueKind::Text | ReadbackValueKind::Code => fold_confusable_characters(&expected),
            ReadbackValueKind::Currency if parse_amount(&observed).is_some() => return false,
            _ => expected.clone(),
        };
        let folded = compare_normalized(&fold_confusable_characters(&observed), &folded_expected, kind, contains_value);
        folded != ValueComparison::Different
    };
    match compare_normalized(&observed, &expected, kind, contains_value) {
        _ if observed.is_empty() => ValueComparison::NoText,
        ValueComparison::Different if is_confusable() => ValueComparison::Ambiguous,
        ValueComparison::Different if kind == ReadbackValueKind::Text && !expected.is_empty() => {
            let [observed, expected] =
                [observed, expected].map(|text| Vec::from_iter(to_compact_lowercase(&text).chars()));
            match find_longest_common_block(&expected, &observed).size {
                size if size == expected.len() => ValueComparison::Equal,
                size if size as f64 >= min_ratio * expected.len() as f64 => ValueComparison::MostlyEqual,
                _ => ValueComparison::Different,
            }
        }
        comparison => comparison,
    }
}

/// Compares the text of an element with `expected`, which must be all of it.
pub(super) fn compare_element_text(observed: &str, expected: &str, kind: ReadbackValueKind) -> ValueComparison {
    let [observed, expected] = [observed, expected].map(normalize_text);
    let is_contained = || compare_normalized(&observed, &expected, kind, contains_value) == ValueComparison::Equal;
    match compare_normalized(&observed, &expected, kind, |observed, expected| {
        !expected.is_empty() && observed == expected
    }) {
        _ if observed.is_empty() => ValueComparison::NoText,
        ValueComparison::Different if is_contained() => ValueComparison::AmongOtherText,
        comparison => comparison,
    }
}

#[test]
fn compares_each_kind_of_value_as_the_runtime_does() {
    use ReadbackValueKind::{Code, Currency, Text};
    use ValueComparison::{Ambiguous, AmongOtherText, Different, Equal, MostlyEqual, NoText};
    let date = |is_day_first| ReadbackValueKind::Date { is_day_first };
    for (observed, expected, kind, by_ocr, by_element) in [
        ("Note: Recheck  BP", "recheck bp", Text, Equal, AmongOtherText),
        ("Recheckpressure", "Recheck pressure", Text, Equal, Different),
        ("Reduce dose to 50", "Reduce dose to 55", Text, MostlyEqual, Different),
        ("Reduce to 50 mg", "Reduce to 5 mg", Text, Different, Different),
        ("room 1O", "room 10", Text, Ambiguous, Different),
        (" ", "a", Text, NoText, NoText),
        ("ab 12.3", "AB-123", Code, Equal, Equal),
        ("AB-l23", "AB-123", Code, Ambiguous, Different),
        ("$1,200.50", "1200,50 EUR", Currency, Equal, Equal),
        ("(12)", "-12.00", Currency, Equal, Equal),
        ("$12", "-12", Currency, Different, Different),
        ("$1O5", "105", Currency, Ambiguous, Different),
        ("Jan 5, 2027", "2027-01-05", date(None), Equal, Equal),
        ("05/01/2027", "2027-01-05", date(None), Ambiguous, Ambiguous),
        ("05/01/2027", "2027-01-05", date(Some(true)), Equal, Equal),
        ("05/01/2027", "2027-01-05", date(Some(false)), Different, Different),
        ("2o27-01-05", "2027-01-05", date(None), Ambiguous, Different),
    ] {
        assert_eq!(compare_ocr_text(observed, expected, kind, 0.9), by_ocr, "{observed}");
        assert_eq!(compare_element_text(observed, expected, kind), by_element, "{observed}");
    }
}
