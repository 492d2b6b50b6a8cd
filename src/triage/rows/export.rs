//! Writes the remaining rows as worklists that OpenAdapt and flowstep read back unchanged.

use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::attempts::list_row_cells;
use super::job::{ListedRow, RowJob, list_outer_loops, list_reachable_states};
use super::list::RowList;
use crate::base::text::{escape_non_ascii, format_count, quote_text};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::program::{State, read_worklist};

/// The most characters that Python's `csv` module reads into one cell.
const MAX_CSV_CELL_LENGTH: usize = 131_072;

/// One file that was written.
#[derive(Debug, Serialize)]
pub struct WorklistExport {
    pub file: PathBuf,
    #[serde(rename = "rows")]
    row_count: usize,
    program: String,
    /// The flags with which `flowstep run` and `openadapt-flow replay` run its rows. Empty without a loop.
    flags: Vec<String>,
    /// True if that run would also repeat work outside these rows.
    repeats_other_work: bool,
}

fn encode_json(rows: &[&ListedRow]) -> String {
    // OpenAdapt reads the file in the locale's encoding, so it is ASCII.
    let lines = rows.iter().map(|row| escape_non_ascii(&serde_json::json!(row.build_values()).to_string()));
    format!("[\n  {}\n]\n", lines.collect::<Vec<_>>().join(",\n  "))
}

/// True if a spreadsheet may evaluate `value`. A number or a telephone number is harmless.
fn is_formula(value: &str) -> bool {
    let value = value.trim_start();
    value.starts_with(['=', '@']) || value.starts_with(['+', '-']) && value.contains(char::is_alphabetic)
}

fn encode_csv(rows: &[&ListedRow]) -> Result<String, String> {
    let mut values = rows.iter().flat_map(|row| &row.cells).map(|(_, value)| value);
    if let Some(value) =
        values.find(|value| is_formula(value) || value.contains('\0') || value.len() > MAX_CSV_CELL_LENGTH)
    {
        return Err(format!("CSV cannot hold {} as plain text", quote_text(value)));
    }
    let columns: Vec<_> = rows[0].cells.iter().map(|(name, _)| name).collect();
    let quote_cells = |cells: Vec<&str>| {
        cells.iter().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).collect::<Vec<_>>().join(",") + "\r\n"
    };
    let encode_row = |row: &&ListedRow| {
        let values = row.build_values();
        quote_cells(columns.iter().map(|column| values.get(column).map_or("", |value| &***value)).collect())
    };
    Ok(quote_cells(columns.iter().map(|column| &***column).collect())
        + &rows.iter().map(encode_row).collect::<String>())
}

/// Returns a private temporary file beside `file` that has `rows`, after checking that they are read back unchanged.
fn write_temporary_file(rows: &[&ListedRow], file: &Path) -> Result<tempfile::NamedTempFile> {
    let build_error =
        |cause: String| Error::from_file_error("write", file, cause).with_hint("name a file that ends in .json");
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let text = match &*extension {
        "json" => encode_json(rows),
        "csv" => encode_csv(rows).map_err(build_error)?,
        _ => return Err(build_error("OpenAdapt takes only .json and .csv worklists".to_owned())),
    };
    let directory = file.parent().filter(|directory| *directory != Path::new("")).unwrap_or(Path::new("."));
    let temporary_file = tempfile::Builder::new().suffix(&format!(".{extension}")).tempfile_in(directory);
    let temporary_file = temporary_file.and_then(|mut created| created.write_all(text.as_bytes()).map(|()| created));
    let temporary_file =
        temporary_file.map_err(|cause| Error::from_file_error("write", file, std::io::Error::from(cause.kind())))?;
    let column_names: Vec<_> = rows[0].cells.iter().map(|(name, _)| &**name).collect();
    let is_unchanged = read_worklist(temporary_file.path(), &column_names, &[]).is_ok_and(|worklist| {
        let is_equal = |(index, row): (usize, &&ListedRow)| {
            let mut cells = list_row_cells(&worklist, index);
            cells.sort();
            cells == row.list_sorted_cells()
        };
        worklist.len() == rows.len() && rows.iter().enumerate().all(is_equal)
    });
    is_unchanged
        .then_some(temporary_file)
        .ok_or_else(|| build_error("its rows would not be read back unchanged".to_owned()))
}

impl WorklistExport {
    fn new(file: PathBuf, job: &RowJob, row_count: usize) -> Self {
        let program = &job.setup.program;
        let has_other_loop =
            list_outer_loops(program).iter().any(|(_, relation)| Some(*relation) != job.relation.as_ref());
        let outer_states = list_reachable_states(program, [&program.main].into_iter(), false);
        let has_outer_write = outer_states.into_iter().filter_map(State::get_step).any(|step| step.is_write());
        let worklist_flag =
            job.relation.iter().map(|relation| ("--worklist", format!("{relation}={}", file.display())));
        let flags = worklist_flag.chain(job.params.iter().map(|(name, value)| ("--param", format!("{name}={value}"))));
        Self {
            row_count,
            program: program.name.to_string(),
            flags: flags.flat_map(|(flag, value)| [flag.to_owned(), value]).collect(),
            repeats_other_work: job.relation.is_some() && (has_other_loop || has_outer_write),
            file,
        }
    }

    fn format_lines(&self) -> Vec<Line> {
        let summary =
            format!("Wrote {} of {} to {}.", format_count(self.row_count, "row"), self.program, self.file.display());
        let usage = match self.flags.is_empty() {
            true => Line::new(TextRole::Text, "The program has no loop, so each row has the parameters of one run."),
            false => {
                Line::new(TextRole::Text, "Run it with ").with_span(TextRole::Value, shell_words::join(&self.flags))
            }
        };
        let warning = "That run also repeats the program's other loops, and its writes outside this loop.";
        let warning =
            self.repeats_other_work.then(|| Line::new(TextRole::Text, warning).with_prefix(TextRole::Warning, "! "));
        [Line::new(TextRole::Good, summary), usage.with_prefix(TextRole::Accent, "» ")]
            .into_iter()
            .chain(warning)
            .collect()
    }
}

/// Describes the result of `write_remaining_rows`.
pub fn format_exports(exports: &[WorklistExport]) -> Vec<Line> {
    let placeholder = exports
        .is_empty()
        .then(|| Line::new(TextRole::Text, "No row remains that is certainly not done, so no file was written."));
    let heading = format!("The rows are of different programs or parameters, so there are {} files.", exports.len());
    let heading = (exports.len() > 1).then(|| Line::new(TextRole::Strong, heading));
    heading.into_iter().chain(exports.iter().flat_map(WorklistExport::format_lines)).chain(placeholder).collect()
}

/// Writes the remaining rows of `list` to the new `file`. Rows of different programs, relations or parameters go to
/// files of their own, which are numbered from 2. Fails, with nothing written, if any of the files exists.
pub fn write_remaining_rows(list: &RowList, file: &Path) -> Result<Vec<WorklistExport>> {
    let mut batches = IndexMap::<_, Vec<_>>::new();
    for row in list.rows.iter().filter(|row| row.is_remaining()) {
        let job = &row.job;
        batches.entry((job.is_simulated(), &job.setup.program.name, &job.relation, &job.params)).or_default().push(row);
    }
    let build_exists_error =
        |file: &Path| Error::new(ErrorKind::Refused, format!("{} exists", file.display())).with_hint("name a new file");
    let prepare_batch = |(rows, number): (&Vec<&ListedRow>, usize)| {
        let name = format!(
            "{}-{number}.{}",
            file.file_stem().unwrap_or_default().display(),
            file.extension().unwrap_or_default().display()
        );
        let file = if number == 1 { file.to_owned() } else { file.with_file_name(name) };
        if file.exists() {
            return Err(build_exists_error(&file));
        }
        Ok((write_temporary_file(rows, &file)?.into_temp_path(), WorklistExport::new(file, &rows[0].job, rows.len())))
    };
    // A file of an earlier export must not be taken for the result of this one.
    if file.exists() {
        return Err(build_exists_error(file));
    }
    let prepared = batches.values().zip(1..).map(prepare_batch).collect::<Result<Vec<_>>>()?;
    let persist_batch = |(temporary_path, export): (tempfile::TempPath, WorklistExport)| {
        temporary_path
            .persist_noclobber(&export.file)
            .map_err(|failure| Error::from_file_error("write", &export.file, failure.error))?;
        Ok(export)
    };
    prepared.into_iter().map(persist_batch).collect()
}
