//! Replaces one value in a file's text, and preserves the rest, including layout and comments.

use std::ops::Range;

use serde_json::Value;

use super::extent::Extent;
use super::{Format, Problems, SourceFile, parse_source};
use crate::base::text::quote_json;
use crate::base::{Error, Result};

/// The keys and list indices from the root of a file to a value.
pub type KeyPath = Vec<String>;

/// Parses `source` into JSON values. In YAML, every scalar other than null becomes a string.
pub fn parse_values(source: &SourceFile) -> Result<Value> {
    let mut problems = Problems::default();
    let root = parse_source(source, &mut problems);
    problems.check_no_errors(source).map(|()| root.unwrap_or_default().to_json())
}

pub fn get_value_at<'v>(root: &'v Value, path: &[String]) -> &'v Value {
    path.iter().fold(root, |node, segment| match node {
        Value::Array(items) => segment.parse().ok().and_then(|index: usize| items.get(index)).unwrap_or(&Value::Null),
        _ => &node[segment],
    })
}

/// Returns `source` with `value` at `path`, whose last key may be new. Parses the result again, and
/// fails if any other value has changed.
pub fn splice_value(source: &SourceFile, path: &[String], value: &Value) -> Result<SourceFile> {
    let build_error = || {
        Error::from_file_error("edit", &source.path, format!("`{}` cannot be changed on its own", path.join(".")))
            .with_hint("it may be shared through a YAML alias; change it in your editor")
    };
    let (range, replacement) = Extent::from_source(source, path)
        .and_then(|root| compute_replacement(source, &root, path, value))
        .ok_or_else(build_error)?;
    let replacement = if source.text.contains("\r\n") { replacement.replace('\n', "\r\n") } else { replacement };
    let edited =
        SourceFile::new(&source.path, [&source.text[..range.start], &replacement, &source.text[range.end..]].concat());

    let mut expected = parse_values(source)?;
    let slot = path.iter().try_fold(&mut expected, |node, segment| match node {
        Value::Array(items) => items.get_mut(segment.parse::<usize>().ok()?),
        _ => Some(node.as_object_mut()?.entry(segment).or_insert(Value::Null)),
    });
    let value_source = SourceFile::new(
        &source.path,
        if source.format == Format::Json { value.to_string() } else { format_yaml_flow(value) },
    );
    *slot.ok_or_else(build_error)? = parse_values(&value_source)?;
    if parse_values(&edited).is_ok_and(|actual| actual == expected) { Ok(edited) } else { Err(build_error()) }
}

/// Returns the byte range to replace, and its replacement text.
fn compute_replacement(
    source: &SourceFile,
    root: &Extent,
    path: &[String],
    value: &Value,
) -> Option<(Range<usize>, String)> {
    let text = &*source.text;
    let (name, parent_path) = path.split_last()?;
    let match_name = |name: &String| {
        let name = name.clone();
        move |child: &&super::extent::ChildExtent| child.name == name
    };
    let parent = parent_path
        .iter()
        .try_fold(root, |node, segment| Some(&node.children.iter().find(match_name(segment))?.value))?;
    let find_line_start = |offset: usize| text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let get_indent = |offset: usize| {
        &text[find_line_start(offset)..offset][..text[find_line_start(offset)..offset]
            .find(|c: char| !c.is_whitespace())
            .unwrap_or(offset - find_line_start(offset))]
    };
    let is_multiline = text[parent.range.clone()].contains('\n');
    let format_json = |offset: usize| match is_multiline {
        true => format_pretty_json(value, get_indent(root.children.first().map_or(0, |first| first.value.range.start)))
            .replace('\n', &format!("\n{}", get_indent(offset))),
        false => value.to_string(),
    };
    let format_after_key = |column: usize| {
        if parent.is_block { format_yaml_block(value, column) } else { format!(" {}", format_yaml_flow(value)) }
    };

    Some(match (parent.children.iter().find(match_name(name)), parent.children.last(), source.format) {
        (Some(child), _, Format::Json) => (child.value.range.clone(), format_json(child.value.range.start)),
        (Some(child), ..) if child.key_range.is_empty() => (child.value.range.clone(), format_yaml_flow(value)),
        (Some(child), ..) => {
            let colon = child.key_range.end + text[child.key_range.end..].find(':')? + 1;
            let was_flow_style = !child.value.is_block && text[child.value.range.clone()].starts_with(['{', '[']);
            let replacement = if was_flow_style {
                format!(" {}", format_yaml_flow(value))
            } else {
                format_after_key(child.key_range.start - find_line_start(child.key_range.start))
            };
            (colon..child.value.range.end.max(colon), replacement)
        }
        (None, Some(last), Format::Json) => {
            let Range { start, end } = last.value.range;
            let separator = if is_multiline { format!("\n{}", get_indent(start)) } else { " ".to_owned() };
            (end..end, format!(",{separator}{}: {}", quote_json(name), format_json(start)))
        }
        (None, Some(last), Format::Yaml) if parent.is_block => {
            let end =
                parent.range.end + text[parent.range.end..].find(['\r', '\n']).unwrap_or(text.len() - parent.range.end);
            let column = last.key_range.start - find_line_start(last.key_range.start);
            (end..end, format!("\n{:column$}{}:{}", "", format_yaml_scalar(name, true), format_after_key(column)))
        }
        (None, Some(last), Format::Yaml) => (
            last.value.range.end..last.value.range.end,
            format!(", {}:{}", format_yaml_scalar(name, true), format_after_key(0)),
        ),
        (None, None, _) => (parent.range.start + 1..parent.range.start + 1, format!("{}: {value}", quote_json(name))),
    })
}

/// Formats `value` as multi-line JSON, with `indent` for each nesting level.
fn format_pretty_json(value: &Value, indent: &str) -> String {
    let mut bytes = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
    // Writing to memory cannot fail.
    let _ = serde::Serialize::serialize(value, &mut serde_json::Serializer::with_formatter(&mut bytes, formatter));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Formats `text` as a YAML scalar: unquoted if it parses back to the same text, and quoted otherwise.
fn format_yaml_scalar(text: &str, is_flow_context: bool) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !text.ends_with([' ', ':'])
        && ![": ", " #"].iter().any(|indicator| text.contains(indicator))
        && !text.contains(|c: char| c.is_control() || is_flow_context && ",[]{}".contains(c))
        && !["null", "true", "false", "yes", "no", "on", "off"].contains(&&*text.to_lowercase());
    match is_plain {
        true => text.to_owned(),
        false if text.contains('"') && !text.contains(char::is_control) => format!("'{}'", text.replace('\'', "''")),
        false => quote_json(text),
    }
}

fn format_yaml_flow(value: &Value) -> String {
    match value {
        Value::String(text) => format_yaml_scalar(text, true),
        Value::Array(items) => format!("[{}]", items.iter().map(format_yaml_flow).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, item)| format!("{}: {}", format_yaml_scalar(key, true), format_yaml_flow(item)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// Formats the text after the colon of a key that starts at `column`. A short value stays on the key's line.
fn format_yaml_block(value: &Value, column: usize) -> String {
    const MAX_INLINE_LENGTH: usize = 80;
    let child_column = column + 2;
    let inline_text = format_yaml_flow(value);
    match value {
        Value::String(text) => format!(" {}", format_yaml_scalar(text, false)),
        Value::Object(entries) if inline_text.len() > MAX_INLINE_LENGTH => entries
            .iter()
            .map(|(key, item)| {
                format!(
                    "\n{:child_column$}{}:{}",
                    "",
                    format_yaml_scalar(key, true),
                    format_yaml_block(item, child_column)
                )
            })
            .collect(),
        Value::Array(items) if inline_text.len() > MAX_INLINE_LENGTH => {
            items.iter().map(|item| format!("\n{:child_column$}- {}", "", format_yaml_flow(item))).collect()
        }
        _ => format!(" {inline_text}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn splice_text(file: &str, text: &str, path: &str, value: Value) -> Result<String> {
        splice_value(&SourceFile::new(file, text), &path.split('.').map(str::to_owned).collect::<Vec<_>>(), &value)
            .map(|source| source.text)
    }

    #[test]
    fn changes_only_the_target_value() {
        let yaml = "# top\na:\n  b: old  # why\n  c: {d: 1}\n  e:\n    - x\n  f:\ng: |\n  é\nh: 2\n";
        let cases = [
            ("a.b", json!("text \"A, b\""), "b: old ", "b: text \"A, b\" "),
            ("a.c.n", json!("text \"A, b\""), "{d: 1}", "{d: 1, n: 'text \"A, b\"'}"),
            ("a.e", json!(null), "e:\n    - x", "e: null"),
            ("a.e.0", json!({"k": "no"}), "- x", "- {k: \"no\"}"),
            ("a.f", json!(3), "f:", "f: 3"),
            ("a.n", json!([1]), "f:\n", "f:\n  n: [1]\n"),
            ("g", json!("x"), "g: |\n  é", "g: x"),
        ];
        for (path, value, old, new) in cases {
            for line_ending in ["\n", "\r\n"] {
                let actual = splice_text("p.yaml", &yaml.replace('\n', line_ending), path, value.clone());
                assert_eq!(actual.unwrap(), yaml.replace(old, new).replace('\n', line_ending), "{path}");
            }
        }
        let json = "{\n\t\"a\": {\"b\": \"\\ud83d\\ude00\"},\n\t\"c\": {}\n}\n";
        assert_eq!(splice_text("p.json", json, "a.n", json!([1])).unwrap(), json.replace("\"}", "\", \"n\": [1]}"));
        assert_eq!(splice_text("p.json", json, "c", json!([1])).unwrap(), json.replace("{}", "[\n\t\t1\n\t]"));
    }

    #[test]
    fn rejects_value_shared_through_alias() {
        assert!(splice_text("p.yaml", "a: &x {b: 1}\nc: *x\n", "a.b", json!(2)).is_err());
        assert!(splice_text("p.yaml", "a: &x {b: 1}\nc: *x\n", "c.b", json!(2)).is_err());
    }
}
