//! Reads a run's input files: parameters and worklists.

use std::path::Path;

use indexmap::IndexMap;

use super::parameter_names::match_param_name;
use super::{Worklist, parse, worklist_csv};
use crate::base::{Error, Name, Result};
use crate::document::{self, Format, Node, NodeValue, Problem, Problems, SourceFile, format_python_float};

/// Returns the parameter name that `key` matches, or `key` itself if none does or `object` also has that exact name.
fn resolve_key<'a>(key: &'a str, object: &Node, param_names: &[&'a str]) -> &'a str {
    if param_names.contains(&key) {
        key
    } else {
        match_param_name(key, param_names).filter(|name| object.find_child(name).is_none()).unwrap_or(key)
    }
}

fn parse_input_file<T>(source: &SourceFile, read_root: impl FnOnce(Node, &mut Problems) -> T) -> Result<T> {
    let mut problems = Problems::default();
    let root = document::parse_source(source, &mut problems);
    problems.check_no_errors(source)?;
    let result = read_root(root.unwrap_or_default(), &mut problems);
    problems.check_no_errors(source).map(|()| result)
}

fn build_non_scalar_error(key: &str, node: &Node) -> Problem {
    Problem::new_error("schema", node.offset, format!("`{key}` contains {}", node.describe_type()))
        .with_hint("give it text, a number, true or false")
}

/// Reads an object of parameter values. `param_names` are the names that the program uses.
pub fn read_params(path: &Path, param_names: &[&str]) -> Result<IndexMap<Name, Name>> {
    parse_input_file(&SourceFile::load_file(path)?, |root, problems| {
        if !matches!(root.value, NodeValue::Map(_)) {
            problems.add_problem(
                Problem::new_error(
                    "schema",
                    root.offset,
                    format!("the file contains {}, not parameters", root.describe_type()),
                )
                .with_hint(r#"write {"name": "value"}"#),
            );
        }
        let values = root.iter_entries().filter_map(|(key, node)| {
            let value = parse::format_param_value(node)
                .ok_or_else(|| problems.add_problem(build_non_scalar_error(key, node)))
                .ok()?;
            Some((resolve_key(key, &root, param_names).into(), value))
        });
        values.collect()
    })
}

/// Reads rows from CSV or JSON. `param_names` are the names that the program uses. If `row_params` is not
/// empty, a CSV file must have a column for at least one of `row_params`.
pub fn read_worklist(path: &Path, param_names: &[&str], row_params: &[&str]) -> Result<Worklist> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ["xlsx", "xls", "ods"].iter().any(|spreadsheet| extension == *spreadsheet) {
        return Err(Error::from_file_error("read", path, "it is a spreadsheet").with_hint("save it as CSV"));
    }
    let source = SourceFile::load_file(path)?;
    if source.format != Format::Json {
        return worklist_csv::parse_csv(&source, param_names, row_params);
    }
    parse_input_file(&source, |root, problems| {
        let rows = if let NodeValue::List(rows) = &root.value { rows } else { std::slice::from_ref(&root) };
        let mut worklist = Worklist::default();
        for row in rows {
            if !matches!(row.value, NodeValue::Map(_)) {
                problems.add_problem(
                    Problem::new_error("schema", row.offset, format!("a row is {}", row.describe_type()))
                        .with_hint(r#"write [{"name": "value"}, …]"#),
                );
            }
            let cells = row.iter_entries().filter_map(|(key, cell)| {
                let text = format_python_text(cell)
                    .ok_or_else(|| problems.add_problem(build_non_scalar_error(key, cell)))
                    .ok()?;
                Some((resolve_key(key, row, param_names), text))
            });
            worklist.push_row(cells);
        }
        worklist
    })
}

/// Formats a value of a JSON worklist as Python's `str` does in OpenAdapt. Returns `None` for a null, which
/// OpenAdapt would type as the text "None".
fn format_python_text(node: &Node) -> Option<String> {
    Some(match node.value {
        NodeValue::Bool(boolean) => if boolean { "True" } else { "False" }.to_owned(),
        NodeValue::Int(number) => number.to_string(),
        NodeValue::BigInt(ref number) => number.to_string(),
        NodeValue::Float(number) => format_python_float(number),
        _ => node.as_text()?.to_owned(),
    })
}
