//! Parsing of numeric dates in screen text.

use jiff::civil::Date;

pub const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Returns `None` unless the numbers are a date in Python's calendar, which starts with the year 1.
pub fn build_date(year: i16, month: i16, day: i16) -> Option<Date> {
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok().filter(|_| year > 0)
}

/// Parses `token` as three numbers, and returns each valid date among the orders Y-M-D, M-D-Y and D-M-Y.
fn parse_date_candidates(token: &str) -> Vec<Date> {
    let numbers: Option<Vec<i16>> = token.split(['-', '/', '.']).map(|part| part.parse().ok()).collect();
    let Some([a, b, c]) = numbers.and_then(|numbers| <[i16; 3]>::try_from(numbers).ok()) else { return Vec::new() };

    [(a, b, c), (c, a, b), (c, b, a)]
        .into_iter()
        .filter_map(|(year, month, day)| build_date(if year < 100 { year + 2000 } else { year }, month, day))
        .filter(|date| (1900..=2100).contains(&date.year()))
        .collect()
}

pub fn extract_dates(text: &str) -> Vec<Date> {
    text.split(|c: char| !c.is_ascii_digit() && !"-/.".contains(c)).flat_map(parse_date_candidates).collect()
}
