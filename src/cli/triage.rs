//! `flowstep triage`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::arguments::TriageArguments;
use super::output::{ExitStatus, Output, build_progress_style};
use crate::base::files::{check_extension, write_file_atomically};
use crate::base::{Error, Line, Result, TextRole};
use crate::debugger::InputFlags;
use crate::run::{DataDirectory, Deployment, RunOptions, Setup};
use crate::triage::{
    DetailLevel, FixCheck, GroupReport, RowInputs, RowList, RunCategory, RunFilter, RunReader, Triage, TriageIndex,
    TriageProgress, format_exports, format_group_lines, format_run_row, format_totals, write_remaining_rows,
};

/// Loads the record store of the deployment file `config`, and resolves the `--worklist` flags.
pub fn load_row_inputs(config: Option<&Path>, worklists: &[String]) -> Result<RowInputs> {
    let mut options = RunOptions::default();
    InputFlags { worklists: worklists.to_vec(), ..InputFlags::default() }.apply_to_options(&mut options)?;
    let load_store = |config: &Path| {
        Deployment::load_record_store(config)?.ok_or_else(|| {
            Error::from_file_error("use", config, "it names no record store").with_hint("give it an `effects` section")
        })
    };
    Ok(RowInputs { record_store: config.map(load_store).transpose()?, worklists: options.worklists })
}

/// Fails if any of `roots` does not exist.
pub fn check_roots(roots: &[PathBuf]) -> Result<()> {
    roots
        .iter()
        .try_for_each(|root| root.metadata().map(drop).map_err(|cause| Error::from_file_error("open", root, cause)))
}

/// Reads every run under `roots`, with a progress bar if stderr is a terminal.
fn read_runs(reader: &Arc<RunReader>, roots: Vec<PathBuf>) -> Triage {
    let bar = ProgressBar::no_length().with_style(build_progress_style("{bar:32.green} {wide_msg:.dim}"));
    let mut index = TriageIndex::new(reader.clone(), roots);
    index.scan_directories();
    while index.read_next_batch() {
        let progress = index.get_progress();
        if let TriageProgress::ReadingReports(read_count, total_count)
        | TriageProgress::ReadingFrames(read_count, total_count) = progress
        {
            bar.set_length(total_count as u64);
            bar.set_position(read_count as u64);
            bar.set_message(progress.format_status().unwrap_or_default());
        }
    }
    bar.finish_and_clear();
    index.build_triage()
}

fn format_report(triage: &Triage, report: &GroupReport, lists_runs: bool) -> Vec<Line> {
    let group = report.group;
    let mut lines = format_group_lines(triage, group);
    let indent = lines[0].hanging_indent.clone();
    // A long title wraps, so its histogram goes on the next line.
    if let [title, location] = &mut lines[..] {
        location.annotation.append(&mut title.annotation);
    }
    let example = Line::new(TextRole::Muted, format!("{} · group {} · such as ", group.get_cause(), group.id))
        .with_span(TextRole::Text, group.example.source.path.display());
    let lists_runs = lists_runs || group.category == RunCategory::Unreadable;
    let details =
        report.iter_shared_traits().map(|shared| shared.format_line().with_prefix(TextRole::Muted, "shared: "));
    let details = details
        .chain(group.has_cause().then_some(example))
        .chain(report.fix_check.iter().flat_map(FixCheck::format_lines));
    let details = details.chain(group.runs.iter().filter(|_| lists_runs).map(|run| format_run_row(triage, group, run)));
    lines.extend(details.map(|line| line.with_prefix(TextRole::Text, &indent)));
    lines
}

fn format_reports(triage: &Triage, reports: &[GroupReport], lists_runs: bool) -> Vec<Line> {
    let format_category = |reports: &[GroupReport]| {
        let heading = [Line::default(), Line::new(TextRole::Accent, reports[0].group.category.get_title())];
        heading
            .into_iter()
            .chain(reports.iter().flat_map(|report| format_report(triage, report, lists_runs)))
            .collect::<Vec<_>>()
    };
    let categories = reports.chunk_by(|a, b| a.group.category == b.group.category).flat_map(format_category);
    [format_totals(triage)].into_iter().chain(categories).collect()
}

/// Checks the program at `path` against each group of a program with its name.
fn check_program(reader: &RunReader, reports: &mut [GroupReport], path: &Path) -> Result<()> {
    let edited = Setup::load_program(path)?;
    let is_checked = |report: &&mut GroupReport| {
        let group = report.group;
        group.has_cause()
            && group.category != RunCategory::Running
            && group.example.facts.program == edited.program.name
    };
    let mut result =
        Err(Error::from_file_error("check", path, format!("no group is of a program called {}", edited.program.name)));
    for report in reports.iter_mut().filter(is_checked) {
        report.fix_check =
            Some(FixCheck::from_group(
                reader,
                report.group,
                &report.good_runs,
                &edited,
                |_| ControlFlow::Continue(()),
            )?);
        result = Ok(());
    }
    result
}

/// Lists the rows, and writes the remaining ones to `file` if that is given. Adds their keys to `json`.
fn report_rows(list: &RowList, file: Option<&Path>, json: &mut Value) -> Result<Vec<Line>> {
    let exports = file.map(|file| write_remaining_rows(list, file)).transpose()?;
    json["rows"] = list.rows.iter().map(|row| row.build_json()).collect();
    json["notes"] = json!(list.notes);
    json["worklists"] = json!(exports.as_deref().unwrap_or_default());
    let mut lines = Vec::new();
    for rows in list.rows.chunk_by(|a, b| a.get_status() == b.get_status()).rev() {
        let label = rows[0].get_status().get_label().2;
        lines.push(Line::new(TextRole::Accent, label[..1].to_uppercase() + &label[1..]));
        lines.extend(rows.iter().map(|row| row.format_line()).chain([Line::default()]));
    }
    lines.push(list.format_totals());
    lines.extend(list.format_notes().chain(exports.as_deref().map(format_exports).unwrap_or_default()));
    Ok(lines)
}

pub fn execute_triage_command(
    data_directory: &DataDirectory,
    arguments: TriageArguments,
    output: Output,
) -> Result<ExitStatus> {
    arguments.html.iter().try_for_each(|file| check_extension(file, &["html", "htm"]))?;
    let row_inputs = load_row_inputs(arguments.config.as_deref(), &arguments.worklists)?;
    let mut roots = arguments.directories;
    match roots.len() {
        0 => roots.push(data_directory.create_private_directory("runs")?),
        1 => check_roots(&roots)?,
        _ => {}
    }
    let reader = Arc::new(RunReader::new(data_directory, arguments.bundle));
    let all_runs = read_runs(&reader, roots);
    let mut triage = RunFilter::from_query(arguments.filter.as_deref().unwrap_or_default()).apply_to_triage(&all_runs);
    if let Some(id) = &arguments.group {
        triage.groups = vec![triage.resolve_group(id)?.clone()];
    }
    let lists_rows = arguments.rows
        || arguments.remaining.is_some()
        || arguments.config.is_some()
        || !arguments.worklists.is_empty();
    let detail_level = match arguments.html {
        Some(_) => Some(DetailLevel::Screenshot),
        None => (!lists_rows).then_some(DetailLevel::SharedLines),
    };
    let mut reports = GroupReport::list_reports(&reader, &all_runs, &triage.groups, detail_level);
    if let Some(path) = &arguments.program {
        check_program(&reader, &mut reports, path)?;
    }
    if let Some(file) = &arguments.html {
        write_file_atomically(file, crate::tui::render_triage_page(&triage, &reports).as_bytes())?;
        output.print_note(&format!("Wrote {}. It shows screens, and the values of rows.", file.display()));
    }
    let mut json = if output.is_json { triage.build_runs_json() } else { json!({}) };
    json["groups"] = reports.iter().filter(|report| report.group.has_cause()).map(GroupReport::build_json).collect();
    let lines = match lists_rows {
        true => report_rows(
            &RowList::from_runs(&reader, &all_runs, &triage.groups, &row_inputs)?,
            arguments.remaining.as_deref(),
            &mut json,
        )?,
        false => format_reports(&triage, &reports, arguments.group.is_some()),
    };
    output.print_result(&json, || lines)?;
    let is_clear = triage.groups.iter().all(|group| group.category == RunCategory::Succeeded);
    Ok(if is_clear { ExitStatus::Success } else { ExitStatus::Failed })
}
