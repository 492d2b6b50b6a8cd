//! Parses the text that a `read` step finds on the screen, by its field's kind.

use regex_lite::Regex;

use crate::base::dates::{MONTH_NAMES, build_date};
use crate::base::is_full_match;
use crate::program::{DateOrder, ReadKind, ReadSpec};

/// The layouts of a date: `Y`, `m` and `d` are numbers, and `b` and `B` are a month's abbreviation and its name.
const UNAMBIGUOUS_LAYOUTS: [&str; 10] =
    ["Y-m-d", "Y/m/d", "b d, Y", "B d, Y", "d b Y", "d B Y", "b d Y", "B d Y", "d-b-Y", "Ymd"];
const DAY_FIRST_LAYOUTS: [&str; 3] = ["d/m/Y", "d-m-Y", "d.m.Y"];
const MONTH_FIRST_LAYOUTS: [&str; 3] = ["m/d/Y", "m-d-Y", "m.d.Y"];

/// Returns the value that `text` has as the field of `spec`, or `None` if it is invalid. The field's pattern applies
/// to the normalized form: in lower case, without a code's separators, and with a date as `YYYY-MM-DD`.
pub fn parse_read_value(spec: &ReadSpec, text: &str) -> Option<String> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let lowercase = text.to_lowercase();
    let digits = text.replace([',', ' '], "");
    let is_one_of = |words: &str| words.split(' ').any(|word| word == lowercase);
    let normalized = match spec.kind {
        ReadKind::Text => lowercase,
        ReadKind::Code => lowercase.replace([' ', '-', '.', '/'], ""),
        ReadKind::Date => parse_date(&lowercase, spec.date_order)?,
        ReadKind::Currency => parse_amount(&text)?,
        ReadKind::Integer if is_full_match("-?[0-9]+", &digits) => {
            format_decimal(digits.starts_with('-'), digits.trim_start_matches('-'))?
        }
        ReadKind::Decimal if is_full_match(r"-?\d+(\.\d+)?", &digits) => digits,
        ReadKind::Boolean if is_one_of("true yes y 1 checked on") => "true".to_owned(),
        ReadKind::Boolean if is_one_of("false no n 0 unchecked off") => "false".to_owned(),
        ReadKind::Enum => spec.choices.iter().find(|choice| choice.to_lowercase() == lowercase)?.to_string(),
        ReadKind::Integer | ReadKind::Decimal | ReadKind::Boolean => return None,
    };
    let is_valid =
        !normalized.is_empty() && spec.pattern.as_ref().is_none_or(|pattern| is_full_match(pattern, &normalized));
    is_valid.then_some(if matches!(spec.kind, ReadKind::Text | ReadKind::Code) { text } else { normalized })
}

/// Returns `None` unless all the layouts that fit the lower-case `text` give the same date.
fn parse_date(text: &str, order: Option<DateOrder>) -> Option<String> {
    let day_first = DAY_FIRST_LAYOUTS.iter().filter(|_| order != Some(DateOrder::MonthFirst));
    let month_first = MONTH_FIRST_LAYOUTS.iter().filter(|_| order != Some(DateOrder::DayFirst));
    let layouts = UNAMBIGUOUS_LAYOUTS.iter().chain(day_first).chain(month_first);
    let mut dates = layouts.filter_map(|layout| parse_date_layout(text, layout));
    let first = dates.next()?;
    dates.all(|date| date == first).then(|| first.to_string())
}

/// Unlike jiff's `strptime`, Python's takes only a year of four digits, and splits `202715` as a month and a day.
fn parse_date_layout(text: &str, layout: &str) -> Option<jiff::civil::Date> {
    let translate_field = |field| match field {
        'Y' => r"(?<year>\d{4})".to_owned(),
        'm' => "(?<month>1[0-2]|0?[1-9])".to_owned(),
        'd' => r"(?<day>3[01]|[12]\d|[0 ]?[1-9])".to_owned(),
        'b' => format!("(?<month>{})", MONTH_NAMES.map(|name| &name[..3]).join("|")),
        'B' => format!("(?<month>{})", MONTH_NAMES.join("|")),
        separator => format!("[{separator}]"),
    };
    let pattern = Regex::new(&format!("^{}", layout.chars().map(translate_field).collect::<String>())).ok()?;
    let fields = pattern.captures(text).filter(|fields| fields[0].len() == text.len())?;
    let month_index = MONTH_NAMES.iter().position(|name| name.starts_with(&fields["month"]));
    let month = month_index.map(|index| index as i16 + 1).or(fields["month"].parse().ok())?;
    build_date(fields["year"].parse().ok()?, month, fields["day"].trim().parse().ok()?)
}

/// Parses an amount between any symbols. Parentheses negate it, and a lone comma before two digits is a decimal point.
fn parse_amount(text: &str) -> Option<String> {
    let parts = Regex::new(r"^[^\d\-(]*\(?(-?)([\d., ]+)\D*$").ok()?.captures(text)?;
    let digits = parts[2].replace(' ', "");
    let is_decimal_comma = !digits.contains('.')
        && matches!(digits.split(',').collect::<Vec<_>>()[..], [_, fraction] if fraction.len() == 2);
    let is_negative = !parts[1].is_empty() || text.starts_with('(');
    format_decimal(is_negative, &digits.replace(',', if is_decimal_comma { "." } else { "" }))
}

/// Formats `digits`, with at most one decimal point, without redundant zeros.
fn format_decimal(is_negative: bool, digits: &str) -> Option<String> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if fraction.contains('.') || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let sign = if is_negative && !(whole.is_empty() && fraction.is_empty()) { "-" } else { "" };
    Some(format!("{sign}{whole:0>1}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}
