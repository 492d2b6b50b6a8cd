//! `flowstep runs`.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::arguments::{ExportArguments, RunsCommand};
use super::output::{ExitStatus, Output};
use super::run_batch::BatchErrors;
use crate::analysis::format_run_line;
use crate::base::{Error, Line, Result, TextRole};
use crate::debugger::{DebugTarget, open_run};
use crate::run::{DataDirectory, ExportOptions, PruneOptions, RunSummary};

pub fn execute_runs_command(
    data_directory: &DataDirectory,
    subcommand: Option<RunsCommand>,
    output: Output,
) -> Result<ExitStatus> {
    match subcommand.unwrap_or(RunsCommand::List) {
        RunsCommand::List => print_runs(data_directory, output),
        RunsCommand::Export(arguments) => export_run(data_directory, &arguments, output),
        RunsCommand::Import { files } => return import_runs(data_directory, &files, output),
        RunsCommand::Remove { runs } => return remove_runs(data_directory, &runs, output),
        RunsCommand::Prune { older_than, dry_run, include_checkpoints } => {
            let min_age = Duration::from_secs(u64::from(older_than) * 86_400);
            let options = PruneOptions { min_age, is_dry_run: dry_run, includes_checkpoints: include_checkpoints };
            prune_runs(data_directory, options, output)
        }
    }
    .map(|()| ExitStatus::Success)
}

fn print_runs(data_directory: &DataDirectory, output: Output) -> Result<()> {
    let runs = data_directory.list_runs();
    let placeholder =
        runs.is_empty().then(|| Line::new(TextRole::Muted, "There are no runs yet. Try `flowstep demo`."));
    output.print_result(&json!({"runs": runs}), || runs.iter().map(format_run_line).chain(placeholder).collect())
}

fn export_run(data_directory: &DataDirectory, arguments: &ExportArguments, output: Output) -> Result<()> {
    let file = &arguments.file;
    if file.exists() {
        return Err(Error::from_file_error("write", file, "it exists").with_hint("name a new file"));
    }
    let (run, _) = open_run(
        data_directory,
        &DebugTarget::resolve_name(data_directory, &arguments.run)?,
        arguments.bundle.as_deref(),
    )?;
    let (export_options, contents) = match (arguments.no_values, arguments.no_frames) {
        (true, _) => {
            (ExportOptions::WithoutValues, "the path, the verdicts, and the program's structure and identifiers")
        }
        (_, true) => {
            (ExportOptions::WithoutFrames, "the run's values, the records that it touched, and the text of its screens")
        }
        _ => (ExportOptions::Full, "the run's values, the records that it touched, and its screens"),
    };
    run.export_archive(file, export_options)?;
    let message = format!("Wrote {}. It contains {contents}.", file.display());
    output.print_result(&json!({"file": file.to_string_lossy()}), || vec![Line::new(TextRole::Text, message)])
}

fn import_runs(data_directory: &DataDirectory, files: &[PathBuf], output: Output) -> Result<ExitStatus> {
    let mut errors = BatchErrors::default();
    let runs: Vec<_> =
        files.iter().filter_map(|file| errors.record_result(file, data_directory.import_archive(file))).collect();
    errors.check_sole_error(runs.len())?;
    let json = if files.len() == 1 { json!(runs[0]) } else { json!({"runs": runs, "unreadable": errors.build_json()}) };
    output.print_result(&json, || runs.iter().map(format_run_line).collect())?;
    Ok(errors.report_errors(ExitStatus::Success, output))
}

/// Resolves all `names` first, so that `last` always means the same run.
fn remove_runs(data_directory: &DataDirectory, names: &[String], output: Output) -> Result<ExitStatus> {
    let mut errors = BatchErrors::default();
    let mut runs: Vec<_> =
        names.iter().filter_map(|name| errors.record_result(name, data_directory.resolve_run_name(name))).collect();
    runs.sort_by(|a, b| a.run.cmp(&b.run));
    runs.dedup_by(|a, b| a.run == b.run);
    let mut results = data_directory.remove_runs(&runs)?.into_iter();
    runs.retain(|run| results.next().and_then(|result| errors.record_result(&*run.run, result)).is_some());
    errors.check_sole_error(runs.len())?;
    print_removed_runs(&runs, "Removed", Vec::new(), output)?;
    Ok(errors.report_errors(ExitStatus::Success, output))
}

fn prune_runs(data_directory: &DataDirectory, options: PruneOptions, output: Output) -> Result<()> {
    let (removed, retained) = data_directory.prune_runs(options)?;
    print_removed_runs(&removed, if options.is_dry_run { "Would remove" } else { "Removed" }, retained, output)
}

fn print_removed_runs(
    runs: &[RunSummary],
    verb: &str,
    retained: Vec<(RunSummary, &str)>,
    output: Output,
) -> Result<()> {
    let ids: Vec<_> = runs.iter().map(|summary| &summary.run).collect();
    let reasons: Vec<_> = retained.iter().map(|(run, reason)| json!({"run": run.run, "reason": reason})).collect();
    output.print_result(&json!({"removed": ids, "kept": reasons}), || {
        let removed_lines = ids.iter().map(|id| Line::new(TextRole::Text, format!("{verb} {id}.")));
        let placeholder = ids.is_empty().then(|| Line::new(TextRole::Text, "There is no run to remove."));
        let retained_lines =
            retained.iter().map(|(run, reason)| Line::new(TextRole::Muted, format!("Kept {}: {reason}.", run.run)));
        removed_lines.chain(placeholder).chain(retained_lines).collect()
    })
}
