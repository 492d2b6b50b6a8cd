//! Converts PostgreSQL's text output to the text that Python prints for the value that psycopg returns.

use postgres::types::{Kind, Type};

use crate::engine::RecordValue;
use crate::services::python_json::{
    convert_float, format_python_repr, parse_python_json, quote_python_string, to_record_value,
};

const MICROSECONDS_PER_DAY: i128 = 86_400_000_000;

/// The versions differ in the types that they parse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PythonDriver {
    Psycopg2,
    Psycopg3,
}

/// The element types of the arrays that psycopg2 converts to lists. It returns any other array as text.
const PSYCOPG2_ELEMENT_TYPES: &str = "bool bytea char name int2 int4 int8 oid text bpchar varchar float4 float8 numeric \
    date time timetz timestamp timestamptz interval json jsonb inet cidr macaddr int4range int8range numrange daterange \
    tsrange tstzrange";

/// Formats a number like Python's `Decimal`, which uses an exponent below 1E-6.
fn format_decimal(text: &str) -> String {
    let (sign, magnitude) = text.split_at(usize::from(text.starts_with('-')));
    let Some(fraction) = magnitude.strip_prefix("0.") else { return text.to_owned() };
    let zero_count = fraction.find(|digit| digit != '0').unwrap_or(fraction.len().saturating_sub(1));
    match fraction[zero_count..].split_at_checked(1) {
        Some((first, "")) if zero_count >= 6 => format!("{sign}{first}E-{}", zero_count + 1),
        Some((first, rest)) if zero_count >= 6 => format!("{sign}{first}.{rest}E-{}", zero_count + 1),
        _ => text.to_owned(),
    }
}

/// Splits a time or a timestamp into the part up to the seconds, the digits of the fraction, and the UTC offset.
fn split_time(text: &str) -> (&str, &str, &str) {
    let time_start = text.find(':').unwrap_or(text.len());
    let (time, offset) = text.split_at(text[time_start..].find(['+', '-']).map_or(text.len(), |end| time_start + end));
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    (whole, fraction, offset)
}

/// Formats a date, a time or a timestamp like Python's `isoformat`. psycopg2 clamps the values that Python lacks.
fn format_temporal_value(text: &str, value_type: &Type) -> String {
    let utc_offset = if *value_type == Type::TIMESTAMPTZ { "+00" } else { "" };
    let text = match (text, *value_type == Type::DATE) {
        ("infinity", true) => "9999-12-31".to_owned(),
        ("-infinity", true) => "0001-01-01".to_owned(),
        ("infinity", false) => format!("9999-12-31 23:59:59.999999{utc_offset}"),
        ("-infinity", false) => format!("0001-01-01 00:00:00{utc_offset}"),
        _ => text.strip_prefix("24:").map_or(text.to_owned(), |rest| format!("00:{rest}")),
    };
    let (whole, fraction, offset) = split_time(&text);
    let fraction = if fraction.is_empty() { String::new() } else { format!(".{fraction:0<6}") };
    format!("{whole}{fraction}{offset}{}", if offset.len() == 3 { ":00" } else { "" })
}

/// Parses `[-]HH:MM[:SS[.ffffff]]` as microseconds.
fn parse_clock_duration(text: &str) -> Option<i128> {
    let (whole, fraction, _) = split_time(text.trim_start_matches(['+', '-']));
    let mut microseconds: i128 = format!("{fraction:0<6}").parse().ok()?;
    for (count, unit_seconds) in whole.split(':').zip([3600, 60, 1]) {
        microseconds += count.parse::<i128>().ok()? * unit_seconds * 1_000_000;
    }
    Some(if text.starts_with('-') { -microseconds } else { microseconds })
}

/// Parses an interval as microseconds. To psycopg a year has 365 days, and a month 30.
fn parse_interval(text: &str) -> Option<i128> {
    let mut microseconds = 0;
    let mut tokens = text.split(' ');
    while let Some(token) = tokens.next() {
        microseconds += match tokens.next().map(|unit| unit.trim_end_matches('s')) {
            Some("year") => token.parse::<i128>().ok()? * 365 * MICROSECONDS_PER_DAY,
            Some("mon") => token.parse::<i128>().ok()? * 30 * MICROSECONDS_PER_DAY,
            Some(_) => token.parse::<i128>().ok()? * MICROSECONDS_PER_DAY,
            None => parse_clock_duration(token)?,
        };
    }
    Some(microseconds)
}

/// Returns the days, seconds and microseconds of a `timedelta`. Only the days can be negative.
fn split_duration(microseconds: i128) -> [i128; 3] {
    let rest = microseconds.rem_euclid(MICROSECONDS_PER_DAY);
    [microseconds.div_euclid(MICROSECONDS_PER_DAY), rest / 1_000_000, rest % 1_000_000]
}

fn format_duration(microseconds: i128) -> String {
    let [days, seconds, microseconds] = split_duration(microseconds);
    let days = match days {
        0 => String::new(),
        1 | -1 => format!("{days} day, "),
        _ => format!("{days} days, "),
    };
    let fraction = if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") };
    format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn format_duration_repr(microseconds: i128) -> String {
    let parts = ["days", "seconds", "microseconds"].into_iter().zip(split_duration(microseconds));
    let arguments: Vec<_> =
        parts.filter(|(_, count)| *count != 0).map(|(unit, count)| format!("{unit}={count}")).collect();
    format!("datetime.timedelta({})", if arguments.is_empty() { "0".to_owned() } else { arguments.join(", ") })
}

/// Formats the `isoformat` text of an object of the `datetime` module's `class` as its `repr`.
fn format_temporal_repr(class: &str, text: &str) -> String {
    let (whole, fraction, offset) = split_time(text);
    let numbers = whole.split(['-', ' ', ':']).chain([fraction]).filter_map(|number| number.parse::<u32>().ok());
    let mut arguments: Vec<_> = numbers.map(|number| number.to_string()).collect();
    arguments.pop_if(|seconds| seconds == "0");
    arguments.extend(Some(offset).filter(|offset| !offset.is_empty()).and_then(parse_clock_duration).map(|offset| {
        match offset {
            0 => "tzinfo=datetime.timezone.utc".to_owned(),
            _ => format!("tzinfo=datetime.timezone({})", format_duration_repr(offset)),
        }
    }));
    format!("datetime.{class}({})", arguments.join(", "))
}

/// Removes one item of an array, a range or a row from the start of `rest`, up to one of `terminators`. Returns its
/// text, and whether it was quoted.
fn take_item(rest: &mut &str, terminators: &[char]) -> (String, bool) {
    let Some(quoted) = rest.strip_prefix('"') else {
        let (item, after) = rest.split_at(rest.find(terminators).unwrap_or(rest.len()));
        *rest = after;
        return (item.to_owned(), false);
    };
    let mut item = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' if !characters.as_str().starts_with('"') => break,
            '"' | '\\' => item.extend(characters.next()),
            _ => item.push(character),
        }
    }
    *rest = characters.as_str();
    (item, true)
}

/// Splits a range or a row, without its brackets, into its items. An unquoted empty item is null.
fn split_items(text: &str) -> Vec<Option<String>> {
    let mut rest = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
    let mut items = Vec::new();
    loop {
        let (item, is_quoted) = take_item(&mut rest, &[',']);
        items.push((is_quoted || !item.is_empty()).then_some(item));
        match rest.strip_prefix(',') {
            Some(after) => rest = after,
            None => return items,
        }
    }
}

fn is_builtin_type(value_type: &Type) -> bool {
    value_type.schema() == "pg_catalog"
}

impl PythonDriver {
    /// Converts a non-null `text` of `value_type`. A type that the driver does not parse stays text.
    pub fn convert_value(self, text: &str, value_type: &Type) -> RecordValue {
        RecordValue::Text(match *value_type {
            Type::BOOL => return RecordValue::Bool(text == "t"),
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID if let Ok(integer) = text.parse() => {
                return RecordValue::Int(integer);
            }
            Type::FLOAT4 | Type::FLOAT8 if let Ok(float) = text.parse() => return convert_float(float),
            Type::JSON | Type::JSONB if let Some(value) = parse_python_json(text) => return to_record_value(&value),
            Type::NUMERIC => format_decimal(text).into(),
            Type::BYTEA => text.replacen('\\', "0", 1).into(),
            Type::DATE | Type::TIME | Type::TIMETZ | Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                format_temporal_value(text, value_type).into()
            }
            Type::INTERVAL if let Some(microseconds) = parse_interval(text) => format_duration(microseconds).into(),
            _ => self.format_collection(text, value_type).map_or_else(|| text.into(), Into::into),
        })
    }

    fn format_collection(self, text: &str, value_type: &Type) -> Option<String> {
        match (value_type.kind(), self) {
            _ if !is_builtin_type(value_type) => None,
            (Kind::Array(element_type), _) => {
                let is_parsed =
                    self == Self::Psycopg3 || PSYCOPG2_ELEMENT_TYPES.split(' ').any(|name| name == element_type.name());
                is_parsed.then(|| self.format_array(text, element_type))
            }
            (Kind::Range(bound_type), _) if text != "empty" => {
                let format_bound = |bound: Option<String>| {
                    bound
                        .map_or(RecordValue::Null, |bound| self.convert_value(&bound, bound_type))
                        .to_text()
                        .into_owned()
                };
                let bounds: Vec<_> = split_items(text).into_iter().map(format_bound).collect();
                Some(format!("{}{}{}", text.chars().next()?, bounds.join(", "), text.chars().next_back()?))
            }
            (_, Self::Psycopg3) if *value_type == Type::RECORD => {
                let format_item =
                    |item: Option<String>| item.map_or("None".to_owned(), |item| quote_python_string(&item));
                let items: Vec<_> = split_items(text).into_iter().map(format_item).collect();
                Some(format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" }))
            }
            _ => None,
        }
    }

    /// Formats an array of any dimension as nested lists. Its lower bounds, if it states them, are omitted.
    fn format_array(self, text: &str, element_type: &Type) -> String {
        let mut list = String::new();
        let mut rest = &text[text.find('{').unwrap_or(0)..];
        while !rest.is_empty() {
            let mut punctuation = [("{", "["), ("}", "]"), (",", ", ")].into_iter();
            if let Some((after, symbol)) = punctuation.find_map(|(from, to)| Some((rest.strip_prefix(from)?, to))) {
                list += symbol;
                rest = after;
                continue;
            }
            match take_item(&mut rest, &[',', '}']) {
                (item, false) if item == "NULL" => list += "None",
                (item, _) => list += &self.format_element_repr(&item, element_type),
            }
        }
        list
    }

    /// Formats an element of a list, which Python prints with `repr`.
    fn format_element_repr(self, text: &str, element_type: &Type) -> String {
        let value = self.convert_value(text, element_type);
        let printed = value.to_text();
        let ip_version = if text.contains(':') { 6 } else { 4 };
        match (element_type, self) {
            (&Type::BOOL | &Type::INT2 | &Type::INT4 | &Type::INT8 | &Type::OID | &Type::FLOAT4 | &Type::FLOAT8, _) => {
                printed.into_owned()
            }
            (&Type::JSON | &Type::JSONB, _) if let Some(value) = parse_python_json(text) => format_python_repr(&value),
            (&Type::INTERVAL, _) if let Some(microseconds) = parse_interval(text) => format_duration_repr(microseconds),
            (&Type::NUMERIC, _) => format!("Decimal('{printed}')"),
            (&Type::DATE, _) => format_temporal_repr("date", &printed),
            (&Type::TIME | &Type::TIMETZ, _) => format_temporal_repr("time", &printed),
            (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, _) => format_temporal_repr("datetime", &printed),
            (&Type::UUID, Self::Psycopg3) => format!("UUID('{text}')"),
            (&Type::CIDR, Self::Psycopg3) => format!("IPv{ip_version}Network('{text}')"),
            (&Type::INET, Self::Psycopg3) if text.contains('/') => format!("IPv{ip_version}Interface('{text}')"),
            (&Type::INET, Self::Psycopg3) => format!("IPv{ip_version}Address('{text}')"),
            _ => quote_python_string(&printed),
        }
    }
}
