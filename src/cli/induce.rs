//! `flowstep induce`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{ExitStatus, Output};
use super::run_batch::{BatchErrors, NamedRun, RunOpener, expand_all_directories};
use crate::authoring::{Demonstration, induce_program};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::format_seal_result;
use crate::program::check_directory_empty;
use crate::run::DataDirectory;

pub fn execute_induce_command(
    data_directory: &DataDirectory,
    runs: &[PathBuf],
    output_directory: &Path,
    output: Output,
) -> Result<ExitStatus> {
    check_directory_empty(output_directory)?;
    let mut key = None;
    let opener = RunOpener::new(data_directory, None);
    let mut load_demonstration = |named_run: &NamedRun| {
        let (run, _) = opener.open_named_run(named_run)?;
        key = key.take().or(run.get_key().cloned());
        Demonstration::from_run(named_run.name.display().to_string(), &run)
    };
    let mut errors = BatchErrors::default();
    let named_runs = expand_all_directories(runs, &mut errors);
    let demonstrations: Vec<_> =
        named_runs.iter().filter_map(|run| errors.record_result(&run.name, load_demonstration(run))).collect();
    if demonstrations.len() < 2 {
        errors.check_sole_error(0)?;
        errors.report_errors(ExitStatus::InvalidInput, output);
        return Err(
            Error::new(ErrorKind::Usage, "a program is induced from at least 2 runs").with_hint("name more runs")
        );
    }
    let status = match induce_program(&demonstrations) {
        Ok((draft, report)) => {
            let sealed = draft.with_key(key.as_ref()).seal_into_directory(output_directory)?;
            output.print_result(&json!({"induced": true, "digest": sealed.digest, "account": report}), || {
                [report.format_lines(), vec![Line::default()], format_seal_result(&sealed, output_directory)].concat()
            })?;
            Ok(ExitStatus::Success)
        }
        Err(error) => {
            let lines = vec![
                Line::new(TextRole::Bad, format!("The runs do not determine a program: {}.", error.message)),
                Line::new(TextRole::Text, error.hint.as_deref().unwrap_or_default())
                    .with_prefix(TextRole::Accent, "Next: "),
            ];
            output
                .print_result(&json!({"induced": false, "reason": error.message, "next": error.hint}), || lines)
                .map(|()| ExitStatus::Failed)
        }
    };
    status.map(|status| errors.report_errors(status, output))
}
