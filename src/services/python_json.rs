//! JSON as Python reads, writes and prints it. The runtime compares a record's values in their printed form.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::document::format_python_float;
use crate::engine::{Record, RecordValue};

/// The number that represents `NaN` in a parsed document, since JSON has no such value.
const NAN_LITERAL: &str = "0e+00000000000";

/// Matches the literals that are not JSON, and each string, so that nothing inside one is taken for a literal.
static EXTENSION_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|Infinity"#).expect("the pattern is valid"));

/// Matches each escape, or a surrogate pair. The group is a surrogate without its other half.
static ESCAPE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.").expect("the pattern is valid")
});

/// Equivalent to `json.loads`, which also accepts `NaN`, `Infinity` and lone surrogates. Those become U+FFFD.
pub fn parse_python_json(text: &str) -> Option<Value> {
    let replace_escape = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned();
    let replace_extension = |token: &Captures| match &token[0] {
        "NaN" => NAN_LITERAL.to_owned(),
        "Infinity" => "1e999".to_owned(),
        string => ESCAPE_PATTERN.replace_all(string, replace_escape).into_owned(),
    };
    let parse_extended = |_| serde_json::from_str(&EXTENSION_PATTERN.replace_all(text, replace_extension));
    serde_json::from_str(text).or_else(parse_extended).ok()
}

/// Decodes a response's body. `httpx` detects a Unicode encoding; for other bytes, `requests` uses `content_type`.
pub fn decode_json_body<'b>(bytes: &'b [u8], content_type: &str) -> Cow<'b, str> {
    let content_type = content_type.to_lowercase();
    let charset = content_type.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let default_charset = if content_type.contains("text") { "latin1" } else { "utf-8" };
    let charset = match bytes {
        [0, ..] | [0xfe, 0xff, ..] => "utf-16be",
        [_, 0, ..] | [0xff, 0xfe, ..] => "utf-16le",
        _ if str::from_utf8(bytes).is_ok() => "utf-8",
        _ => charset.map_or(default_charset, |charset| charset.trim_matches(['"', '\''])),
    };
    match charset {
        // To `encoding_rs`, as to a browser, these labels mean Windows-1252.
        "iso-8859-1" | "latin1" | "latin-1" => encoding_rs::mem::decode_latin1(bytes),
        _ => encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap_or(encoding_rs::UTF_8).decode(bytes).0,
    }
}

/// Formats a list or an object with Python's separators. Keys are passed to `format_scalar` as strings.
fn format_nested_value(value: &Value, format_scalar: &dyn Fn(&Value) -> String) -> String {
    let format_item = |item| format_nested_value(item, format_scalar);
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(format_item).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries =
                entries.iter().map(|(key, item)| format!("{}: {}", format_scalar(&(&**key).into()), format_item(item)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        scalar => format_scalar(scalar),
    }
}

/// Equivalent to `json.dumps`. The result is ASCII, so a server reads it correctly in any character set.
pub fn format_python_json(value: &Value) -> String {
    format_nested_value(value, &|scalar| match scalar {
        Value::Number(_) => to_record_value(scalar).to_text().into_owned(),
        _ => crate::base::text::escape_non_ascii(&scalar.to_string()),
    })
}

/// Quotes and escapes `text` like Python's `repr`.
pub fn quote_python_string(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    // `escape_debug` escapes the Unicode categories that Python does, and also a combining mark that starts a string.
    let is_printable = |character: char| format!(" {character}").escape_debug().nth(1) == Some(character);
    let escape_character = |character: char| match character {
        '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ if character == quote => format!("\\{quote}"),
        _ if matches!(character, '\'' | '"') || is_printable(character) => character.to_string(),
        ..='\u{ff}' => format!("\\x{:02x}", u32::from(character)),
        '\u{100}'..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("{quote}{}{quote}", text.chars().map(escape_character).collect::<String>())
}

/// Formats `value` like Python's `repr`.
pub fn format_python_repr(value: &Value) -> String {
    format_nested_value(value, &|scalar| match scalar {
        Value::String(text) => quote_python_string(text),
        _ => to_record_value(scalar).to_text().into_owned(),
    })
}

pub fn convert_float(float: f64) -> RecordValue {
    RecordValue::Text(if float.is_nan() { "nan".into() } else { format_python_float(float).into() })
}

pub fn to_record_value(value: &Value) -> RecordValue {
    match value {
        Value::Null => RecordValue::Null,
        Value::Bool(boolean) => RecordValue::Bool(*boolean),
        Value::Number(number) => match number.as_str() {
            NAN_LITERAL => convert_float(f64::NAN),
            digits if digits.contains(['.', 'e', 'E']) => convert_float(digits.parse().unwrap_or(f64::NAN)),
            digits => digits.parse().map_or_else(|_| RecordValue::Text(digits.into()), RecordValue::Int),
        },
        Value::String(text) => RecordValue::Text(text.as_str().into()),
        nested => RecordValue::Text(format_python_repr(nested).into()),
    }
}

pub fn to_record(entries: &Map<String, Value>) -> Record {
    Record(entries.iter().map(|(name, value)| (name.as_str().into(), to_record_value(value))).collect())
}

/// Returns the value at the dot-separated `path` of object keys, or null.
pub fn get_by_dotted_path<'v>(root: &'v Value, path: &str) -> &'v Value {
    path.split('.').fold(root, |node, key| &node[key])
}

/// Like [`get_by_dotted_path`], but a list before the end of `path` represents its first item.
pub fn get_through_lists<'v>(root: &'v Value, path: &str) -> &'v Value {
    path.split('.').fold(root, |node, key| &get_first_item(node)[key])
}

/// Returns the first item of a list, or any other `value` itself.
pub fn get_first_item(value: &Value) -> &Value {
    if value.is_array() { &value[0] } else { value }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quotes_nested_strings_like_python_repr() {
        for (value, expected) in [
            (json!(["O'Brien", "a\"b", "'\""]), r#"["O'Brien", 'a"b', '\'"']"#),
            (json!({"it's": "C:\\a\r\n\tb"}), r#"{"it's": 'C:\\a\r\n\tb'}"#),
            (json!(["\0\u{7f}\u{a0}\u{200b}\u{f0000}"]), r"['\x00\x7f\xa0\u200b\U000f0000']"),
            (json!(["e\u{301} 診"]), "['e\u{301} 診']"),
        ] {
            assert_eq!(format_python_repr(&value), expected);
        }
    }

    #[test]
    fn parses_literals_and_surrogates_that_python_accepts() {
        let text = r#"[NaN, -Infinity, "NaN \" \ud83c", "\ud83c\udf89\\ud83c", 1E2, -0, 1e400, 89014103211118510720]"#;
        let expected = "[nan, -inf, 'NaN \" \u{fffd}', '🎉\\\\ud83c', 100.0, 0, inf, 89014103211118510720]";
        assert_eq!(format_python_repr(&parse_python_json(text).unwrap()), expected);
        assert_eq!(parse_python_json("[nan]"), None);
    }

    #[test]
    fn decodes_body_by_content_before_declared_charset() {
        for (bytes, content_type, expected) in [
            (&b"\"\xfc\x80\""[..], "application/json; Charset=\"ISO-8859-1\"", "\"ü\u{80}\""),
            (b"\"\x80\"", "application/json;charset=windows-1252", "\"€\""),
            (b"\"\xfc\"", "text/plain", "\"ü\""),
            (b"\"\xfc\"", "application/json", "\"\u{fffd}\""),
            (b"\xef\xbb\xbf\"\xc3\xbc\"", "text/html", "\"ü\""),
            (b"\"\0\xfc\0\"\0", "", "\"ü\""),
            (b"\xfe\xff\0\"\0\xfc\0\"", "", "\"ü\""),
        ] {
            assert_eq!(decode_json_body(bytes, content_type), expected, "{content_type}");
        }
    }

    #[test]
    fn writes_json_like_python_dumps() {
        let value = json!({"é": ["🎉\n\u{7f}", 1e-7, 2, null, true]});
        assert_eq!(format_python_json(&value), r#"{"\u00e9": ["\ud83c\udf89\n\u007f", 1e-07, 2, null, true]}"#);
    }
}
