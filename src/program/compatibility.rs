//! Warnings for files that flowstep accepts, and that OpenAdapt would reject or parse differently.

use super::{Worklist, read_params, read_worklist, worklist_csv};
use crate::base::Result;
use crate::base::files::read_file;
use crate::base::text::{format_count, format_list, quote_text};
use crate::document::{Format, Problem, SourceFile, is_unsafe_integer, parse_values};

const MAX_PARAM_COUNT: usize = 100;

fn build_warning(behaviour: &str, hint: &str) -> Problem {
    Problem::new_warning("read_differently", 0, format!("OpenAdapt would {behaviour}")).with_hint(hint)
}

pub fn find_encoding_problem(source: &SourceFile) -> Option<Problem> {
    let is_rejected = source.has_bom && source.format == Format::Json;
    is_rejected.then(|| build_warning("refuse this file, for its byte-order mark", "save it as UTF-8, without one"))
}

/// `param_names` are the names that the program uses.
pub fn find_params_problem(source: &SourceFile, param_names: &[&str]) -> Result<Option<Problem>> {
    let params = read_params(&source.path, param_names)?;
    let openadapt_params = read_params(&source.path, &[])?;
    Ok(match openadapt_params.keys().find(|key| !params.contains_key(*key)) {
        _ if serde_json::from_str::<serde::de::IgnoredAny>(&source.text).is_err() => {
            Some(build_warning("refuse this file, as it is not JSON", "write it as JSON"))
        }
        _ if params.len() > MAX_PARAM_COUNT => Some(build_warning("refuse more than 100 parameters", "leave some out")),
        Some(key) => Some(build_warning(&format!("ignore {}", quote_text(key)), "spell it as the program does")),
        None => find_inexact_integer(source)?.or(find_encoding_problem(source)),
    })
}

/// Reports the first integer of a parameter file that changes when it is converted to a float and printed.
fn find_inexact_integer(source: &SourceFile) -> Result<Option<Problem>> {
    for (name, value) in parse_values(source)?.as_object().into_iter().flatten() {
        if let Some(number) = value.as_number()
            && is_unsafe_integer(number.as_str())
            && number.as_f64().is_none_or(|float| ryu_js::Buffer::new().format(float) != number.as_str())
        {
            let message = format!("refuse `{name}`, as the integer {number} exceeds the precision of a float");
            return Ok(Some(build_warning(&message, "put it in quotes")));
        }
    }
    Ok(None)
}

/// `worklist` is the result of flowstep's parsing of `source`.
pub fn find_worklist_problem(
    source: &SourceFile,
    worklist: &Worklist,
    param_names: &[&str],
) -> Result<Option<Problem>> {
    let path = &source.path;
    let openadapt_worklist = match source.format {
        Format::Json => read_worklist(path, &[], &[])?,
        _ if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")) => {
            worklist_csv::parse_openadapt_csv(&String::from_utf8_lossy(&read_file(path)?))
        }
        _ => {
            return Ok(Some(build_warning(
                "refuse this file, as its name ends in neither .csv nor .json",
                "rename it",
            )));
        }
    };

    let list_used_cells = |rows: &Worklist, row| {
        rows.iter_row(row)
            .filter(|(name, _)| param_names.contains(name))
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
    };
    if worklist.len() == openadapt_worklist.len()
        && (0..worklist.len()).all(|row| list_used_cells(worklist, row) == list_used_cells(&openadapt_worklist, row))
    {
        return Ok(find_encoding_problem(source));
    }
    let columns = format_list(
        openadapt_worklist.iter_columns().map(|column| quote_text(&column.replace('\u{feff}', "<byte-order mark>"))),
    );
    let hint = "it takes UTF-8 without a byte-order mark, and exact names; a CSV has commas, and its header first";
    Ok(Some(build_warning(
        &format!("read {}, under the names {columns}", format_count(openadapt_worklist.len(), "row")),
        hint,
    )))
}
