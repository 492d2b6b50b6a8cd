//! Recognises text that varies between runs and identifies no record: times, counts and recent dates.

use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use jiff::civil::Date;

use crate::base::dates::{MONTH_NAMES, build_date};
use crate::base::text::to_compact_lowercase;

const MAX_RECENT_DAYS: i64 = 366;

/// Clock times, relative times, counts and page numbers.
static VOLATILE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let dotted_time = r"(?:[01]?\d|2[0-3])\.[0-5]\d";
    let units = "seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|weeks?|wks?|months?|mos?|years?|yrs?|[smhdw]";
    let nouns = "entry|entries|matches|unread|(?:result|record|row|item|message|notification)s?";
    let alternatives = [
        r"(?<!\d)\d\d?:\d\d(?!\d)|(?<![\w:]):\d\d(?!\d)",
        &format!(r"(?<![\w.])(?:(?=\d\d){dotted_time}(?![\d.])|{dotted_time}\s*[ap]m\b)"),
        &format!(r"\b(?:at|update[ds]?|time|kl[.o]?)\s+{dotted_time}(?![\d.])"),
        &format!(r"\d\s*(?:{units})\s*ago(?![a-z])|\b(?:just\s*now|moments?\s*ago)\b"),
        &format!(r"\d,*\s*(?:of\s*\d|(?:(?:total|new|unread|more)\s*)?(?:{nouns})(?![a-z\d]))"),
        r"\bpage\s*\d|\(\s*\d+\s*\)",
    ];
    Regex::new(&format!("(?i){}", alternatives.join("|"))).ok()
});

static NUMERIC_DATE_PATTERN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?<!\d)(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})(?!\d)").ok());

/// Its groups are a day before the month, the month, a day after it, and the year.
static NAMED_DATE_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let weekday = "(?:mon|tues?|wed|wednes|thu|thurs?|fri|sat|satur|sun)(?:day)?";
    let months = MONTH_NAMES.map(|name| format!("{name}|{}", &name[..3])).join("|");
    let day = r"(\d\d?)(?:st|nd|rd|th)?";
    Regex::new(&format!(
        r"(?i)\b(?:{weekday}[,\s]*)?(?:(?<!\d){day}[\s.]*)?(sept|{months})\.?(?:\s*{day})?(?:,?\s*(\d{{4}}))?\b"
    ))
    .ok()
});

/// True if `line` has a time, a count, or a date that is invalid, has no year or is within a year of `today`.
pub fn is_volatile_line(line: &str, today: Date) -> bool {
    let is_recent = |date: Date| date.duration_since(today).as_hours().abs() <= MAX_RECENT_DAYS * 24;
    let has_recent_date = |pattern: &Option<Regex>, list_readings: fn(&Captures<str>) -> Option<Vec<Date>>| {
        let matches = pattern.iter().flat_map(|pattern| pattern.captures_iter(line).flatten());
        let mut readings = matches.filter_map(|captures| list_readings(&captures));
        readings.any(|dates| dates.is_empty() || dates.into_iter().any(is_recent))
    };
    let word = to_compact_lowercase(line);
    ["today", "yesterday", "tomorrow", "now"].contains(&word.trim_matches(['.', ',', ':', ';', '!', '?']))
        || VOLATILE_PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(line).unwrap_or(false))
        || has_recent_date(&NUMERIC_DATE_PATTERN, list_numeric_readings)
        || has_recent_date(&NAMED_DATE_PATTERN, list_named_readings)
}

/// Returns the dates that three numbers can mean, with the day and the month in either order.
fn list_numeric_readings(captures: &Captures<str>) -> Option<Vec<Date>> {
    let numbers: Vec<i16> = captures[0].split(['-', '/', '.']).filter_map(|part| part.parse().ok()).collect();
    let (year, a, b) = match numbers[..] {
        [year @ (1000..), a, b] | [a, b, year @ (100..)] => (year, a, b),
        [a, b, year] => (year + 2000, a, b),
        _ => return Some(Vec::new()),
    };
    Some([build_date(year, a, b), build_date(year, b, a)].into_iter().flatten().collect())
}

/// Returns the date, or the first and the 28th day if there is no day. `None` for a month's name on its own.
fn list_named_readings(captures: &Captures<str>) -> Option<Vec<Date>> {
    let parse_group = |index| captures.get(index)?.as_str().parse::<i16>().ok();
    let day = parse_group(1).or(parse_group(3));
    let Some(year) = parse_group(4) else { return day.map(|_| Vec::new()) };
    let name = captures[2].to_lowercase();
    let month = MONTH_NAMES.iter().position(|month| month.starts_with(&name))? as i16 + 1;
    Some(day.map_or(vec![1, 28], |day| vec![day]).into_iter().filter_map(|day| build_date(year, month, day)).collect())
}
