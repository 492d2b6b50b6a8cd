//! Text formatting, comparison and spelling suggestions.

use std::borrow::Cow;
use std::fmt::Display;

/// Whether Unicode reserves `c` as a noncharacter. HTML forbids all of them, and XML forbids U+FFFE and U+FFFF.
fn is_noncharacter(c: char) -> bool {
    matches!(c, '\u{fdd0}'..='\u{fdef}') || u32::from(c) & 0xfffe == 0xfffe
}

/// Makes text valid in a terminal, in XML and in HTML: control characters, direction overrides and
/// noncharacters are replaced with visible symbols.
pub fn to_printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || is_noncharacter(c) || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let to_symbol = |c: char| match c {
        '\0'..='\u{1f}' => char::from_u32(0x2400 + c as u32).unwrap_or('\u{fffd}'),
        _ if is_unsafe(c) => '\u{fffd}',
        _ => c,
    };
    text.chars().map(to_symbol).collect()
}

/// Formats `text` as a JSON string literal, which the one-line syntax also parses.
pub fn quote_json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Replaces each character of `json` that is not printable ASCII with an escape, as Python's `json.dumps` does.
pub fn escape_non_ascii(json: &str) -> String {
    let escape_unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape_unit).collect()
}

/// Truncates `text` and encloses it in double quotes, for use in a message.
pub fn quote_text(text: &str) -> String {
    format!("\"{}\"", truncate_text(text))
}

/// The number of characters after which `truncate_text` truncates.
pub const MAX_DISPLAY_LENGTH: usize = 200;

/// Splits `line` into arguments as a POSIX shell does. On Windows a backslash separates paths, and escapes nothing.
pub fn split_arguments(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    if !cfg!(windows) {
        return shell_words::split(line);
    }
    let arguments = shell_words::split(&line.replace('\\', "\0"))?;
    Ok(arguments.iter().map(|argument| argument.replace('\0', "\\")).collect())
}

/// Truncates `text` to `MAX_DISPLAY_LENGTH` characters, and replaces leading and trailing spaces with `␣`.
pub fn truncate_text(text: &str) -> String {
    let trimmed = text.trim_matches(' ');
    let leading_count = text.len() - text.trim_start_matches(' ').len();
    let trailing_count = text.len() - leading_count - trimmed.len();
    let marked = format!("{}{trimmed}{}", "␣".repeat(leading_count), "␣".repeat(trailing_count));
    match marked.char_indices().nth(MAX_DISPLAY_LENGTH) {
        Some((end, _)) => format!("{}…", &marked[..end]),
        None => marked,
    }
}

/// Whether `a` and `b` are equal, ignoring case and the length of whitespace runs.
pub fn is_equivalent_text(a: &str, b: &str) -> bool {
    a.to_lowercase().split_whitespace().eq(b.to_lowercase().split_whitespace())
}

/// Converts `text` to lower case and removes all whitespace.
pub fn to_compact_lowercase(text: &str) -> String {
    text.to_lowercase().replace(is_space, "")
}

/// Whether `c` is whitespace in Python, which includes the separator controls U+001C to U+001F.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&c)
}

/// Formats `count` with `noun` in the singular or the plural: `1 record`, `2 records`.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the first of `name`, `name_2`, `name_3`, … for which `is_taken` is false, with `separator` as the `_`.
pub fn generate_unique_name(name: &str, separator: char, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// Joins the first `MAX_ITEMS` of `items` with commas, and appends the count of the rest.
pub fn format_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_ITEMS: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MAX_ITEMS).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
    }
}

/// Returns the candidate with the smallest edit distance to `query`, if `query` could be a misspelling of it.
pub fn find_closest_match<'a>(query: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let query = query.to_lowercase();
    let max_distance = match query.chars().count() {
        0..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    let similar_length =
        candidates.into_iter().filter(|candidate| candidate.len().abs_diff(query.len()) <= max_distance);
    let scored = similar_length.map(|candidate| (strsim::osa_distance(&query, &candidate.to_lowercase()), candidate));
    scored
        .filter(|(distance, _)| *distance <= max_distance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, found)| found)
}

/// Formats a hint that names the closest match to `query`, or else lists `candidates`.
pub fn format_suggestion<'a>(query: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match (find_closest_match(query, candidates.clone()), format_list(candidates)) {
        (Some(closest), _) => format!("did you mean `{closest}`?"),
        (None, all) if all.is_empty() => "there are none".to_owned(),
        (None, all) => format!("choose from: {all}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_control_characters_with_symbols() {
        assert_eq!(to_printable("a\u{1b}[2J\n\u{9b}\u{202e}é"), "a␛[2J␊\u{fffd}\u{fffd}é");
    }

    #[test]
    fn marks_leading_and_trailing_spaces() {
        assert_eq!(quote_text(" a b  "), "\"␣a b␣␣\"");
        assert_eq!(quote_text("  "), "\"␣␣\"");
    }

    #[test]
    fn suggests_only_close_matches() {
        assert_eq!(find_closest_match("gaurd", ["guard", "expect"]), Some("guard"));
        assert_eq!(find_closest_match("comment", ["guard", "expect"]), None);
    }
}
