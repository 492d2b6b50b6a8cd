//! Parses CSV worklists, hand-written or exported from a spreadsheet. The header row and the separator
//! are detected by matching the program's parameter names.

use csv::StringRecord;

use super::Worklist;
use super::csv_quoting::check_quotes;
use super::parameter_names::match_param_name;
use crate::base::text::{format_count, format_list};
use crate::base::{Error, ErrorKind, Result};
use crate::document::SourceFile;

/// The number of non-blank rows that are searched for the header.
const MAX_HEADER_CANDIDATES: usize = 20;

struct CsvHeader {
    separator: u8,
    /// The number of non-blank rows before the header.
    row_index: usize,
    cells: StringRecord,
}

pub fn parse_csv(source: &SourceFile, param_names: &[&str], row_params: &[&str]) -> Result<Worklist> {
    let text = &*source.text;
    let build_error = |offset: usize, message: String| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("{}:{}: {message}", source.path.display(), get_line_number(text, offset)),
        )
    };
    let header = find_header(&source.text, param_names).ok_or_else(|| {
        build_error(0, "the file is empty".to_owned()).with_hint("its first line names the parameters")
    })?;
    let columns: Vec<_> =
        header.cells.iter().map(|cell| match_param_name(cell, param_names).unwrap_or(cell.trim())).collect();
    let iter_named_columns = || columns.iter().filter(|name| !name.is_empty());
    let header_offset = get_row_offset(text, &header.cells);
    if !row_params.is_empty() && !iter_named_columns().any(|name| row_params.contains(name)) {
        return Err(build_error(
            header_offset,
            format!("no column is a parameter of the loop; the columns are {}", format_list(iter_named_columns())),
        )
        .with_hint(format!("the header should name one of: {}", format_list(row_params))));
    }
    if super::spec_rules::has_duplicates(iter_named_columns()) {
        return Err(
            build_error(header_offset, "two columns have the same name".to_owned()).with_hint("rename or remove one")
        );
    }
    let column_count = columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    // If the header has a space after each separator, leading spaces in the rows are not part of the values.
    let is_spaced = header.cells.len() > 1 && header.cells.iter().skip(1).all(|cell| cell.starts_with(' '));
    let mut worklist = Worklist::default();
    let mut reader = build_reader(&source.text, header.separator);
    let mut row = StringRecord::new();
    let mut non_blank_count = 0;
    while reader.read_record(&mut row).map_err(|cause| Error::from_file_error("read", &source.path, cause))? {
        let has_content = !is_blank(&row);
        non_blank_count += usize::from(has_content);
        if !has_content || non_blank_count <= header.row_index {
            continue;
        }
        let row_offset = get_row_offset(text, &row);
        let row_text = text.get(row_offset..reader.position().byte() as usize).unwrap_or_default();
        check_quotes(row_text, header.separator.into(), is_spaced)
            .map_err(|error| build_error(row_offset + error.offset, error.message).with_hint(error.hint))?;
        if row_offset == header_offset {
            continue;
        }
        if row.len() < column_count || row.iter().skip(column_count).any(|cell| !cell.trim().is_empty()) {
            let message =
                format!("this row has {}, and the header has {column_count}", format_count(row.len(), "cell"));
            return Err(build_error(row_offset, message).with_hint(format!(
                "give each row every cell, and put quotes around a value that contains `{}`",
                header.separator.escape_ascii()
            )));
        }
        worklist.push_row(
            columns
                .iter()
                .copied()
                .zip(row.iter().map(|cell| if is_spaced { cell.trim_start_matches(' ') } else { cell }))
                .filter(|(name, _)| !name.is_empty()),
        );
    }
    Ok(worklist)
}

/// Parses `text` as OpenAdapt does: the separator is a comma, and the header is the first line.
pub fn parse_openadapt_csv(text: &str) -> Worklist {
    // The CSV reader would drop the byte-order mark.
    let bom = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let mut rows = build_reader(text, b',').into_records().flatten();
    let mut worklist = Worklist::default();
    let mut header: Vec<_> = rows.next().iter().flatten().map(str::to_owned).collect();
    if let Some(first) = header.first_mut() {
        first.insert_str(0, bom);
    }
    rows.for_each(|row| worklist.push_row(header.iter().map(String::as_str).zip(&row)));
    worklist
}

fn build_reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// Returns the byte offset of the row's first cell. The reader's position precedes the line endings that it skips.
fn get_row_offset(text: &str, row: &StringRecord) -> usize {
    let position = row.position().map_or(0, csv::Position::byte) as usize;
    text.len() - text.get(position..).unwrap_or_default().trim_start_matches(['\r', '\n']).len()
}

/// The line of a byte offset, from 1. A line ends with LF, CRLF or CR.
fn get_line_number(text: &str, offset: usize) -> usize {
    let prefix = &text[..offset];
    prefix.matches(['\r', '\n']).count() - prefix.matches("\r\n").count() + 1
}

fn is_blank(row: &StringRecord) -> bool {
    row.as_slice().trim_start().is_empty()
}

/// Finds the row and separator that match the most `param_names`. Ties prefer the earliest row, then the most cells.
fn find_header(text: &str, param_names: &[&str]) -> Option<CsvHeader> {
    let candidates = b",;\t|".iter().flat_map(|&separator| {
        let rows = build_reader(text, separator).into_records().flatten().filter(|row| !is_blank(row));
        rows.take(MAX_HEADER_CANDIDATES).enumerate().map(move |(row_index, cells)| CsvHeader {
            separator,
            row_index,
            cells,
        })
    });
    candidates.min_by_key(|header| {
        let names: std::collections::HashSet<_> =
            header.cells.iter().filter_map(|cell| match_param_name(cell, param_names)).collect();
        (std::cmp::Reverse(names.len()), get_row_offset(text, &header.cells), std::cmp::Reverse(header.cells.len()))
    })
}
