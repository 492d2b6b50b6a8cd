//! `flowstep test`.

use std::path::Path;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;
use serde_json::json;

use super::arguments::TestArguments;
use super::output::{ExitStatus, Output};
use super::run_batch::{BatchErrors, NamedRun, RunOpener, expand_all_directories};
use crate::base::files::{check_extension, write_file_atomically};
use crate::base::text::{format_count, to_printable};
use crate::base::{Error, ErrorKind, Line, Result, TextRole};
use crate::debugger::replay_with_setup;
use crate::run::{DataDirectory, Setup};
use crate::verification::{Coverage, Divergence};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum TestVerdict {
    Same,
    Differs,
    Unknown,
}

#[derive(Serialize)]
struct RunTestResult {
    run: String,
    verdict: TestVerdict,
    /// The number of moments whose results are unchanged.
    moments: u32,
    at: Option<Divergence>,
    /// True if `at` has content of an encrypted run or bundle, which no file may have.
    #[serde(skip)]
    is_encrypted: bool,
}

pub fn execute_test_command(
    data_directory: &DataDirectory,
    arguments: &TestArguments,
    output: Output,
) -> Result<ExitStatus> {
    if let Some(file) = &arguments.junit {
        check_extension(file, &["xml"])?;
    }
    let setup = Setup::load_program(&arguments.program)?;
    let mut coverage = Coverage::new(setup.program.clone());
    let mut results = Vec::new();
    let mut errors = BatchErrors::default();
    let opener = RunOpener::new(data_directory, arguments.bundle.as_deref());
    let named_runs = expand_all_directories(&arguments.runs, &mut errors);
    let mut skipped_count = 0;
    for named_run in &named_runs {
        let result = errors.record_result(&named_run.name, test_run(&opener, named_run, &setup, &mut coverage));
        skipped_count += usize::from(matches!(result, Some(None)));
        results.extend(result.flatten());
    }
    errors.check_sole_error(results.len())?;
    if skipped_count == named_runs.len() && skipped_count > 0 {
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("none of the runs is of a program called {}", setup.program.name),
        )
        .with_hint("name each run, to test it whatever its program"));
    } else if skipped_count > 0 {
        output.print_note(&format!("Skipped {} of other programs.", format_count(skipped_count, "run")));
    }
    if let Some(file) = &arguments.junit {
        write_junit_report(&setup.get_public_name(), &results, &errors, arguments, file)?;
    }
    let count_verdict = |verdict| results.iter().filter(|result| result.verdict == verdict).count();
    output.print_result(
        &json!({"runs": results, "coverage": coverage.to_json(), "unreadable": errors.build_json()}),
        || {
            let total = format!(
                "{}: {} same, {} differ, {} unknown",
                format_count(results.len(), "run"),
                count_verdict(TestVerdict::Same),
                count_verdict(TestVerdict::Differs),
                count_verdict(TestVerdict::Unknown)
            );
            let footer = [Line::default(), Line::new(TextRole::Strong, total)];
            results
                .iter()
                .flat_map(format_test_result)
                .chain([Line::default()])
                .chain(coverage.format_lines(if arguments.coverage { usize::MAX } else { 0 }))
                .chain(footer)
                .collect()
        },
    )?;
    let has_failed =
        count_verdict(TestVerdict::Differs) > 0 || arguments.strict && count_verdict(TestVerdict::Unknown) > 0;
    Ok(errors.report_errors(if has_failed { ExitStatus::Failed } else { ExitStatus::Success }, output))
}

/// Returns `None` for a run of another program that was found in a directory.
fn test_run(
    opener: &RunOpener,
    named_run: &NamedRun,
    setup: &Setup,
    coverage: &mut Coverage,
) -> Result<Option<RunTestResult>> {
    let (run, run_setup) = opener.open_named_run(named_run)?;
    if named_run.is_discovered && run.load_setup(run.get_head().setup_id)?.program.name != setup.program.name {
        return Ok(None);
    }
    let replay_check = replay_with_setup(&run, setup, coverage)?;
    Ok(Some(RunTestResult {
        run: named_run.name.display().to_string(),
        verdict: match &replay_check.divergence {
            None => TestVerdict::Same,
            Some(divergence) if divergence.is_certain => TestVerdict::Differs,
            Some(_) => TestVerdict::Unknown,
        },
        moments: replay_check.count_matching_moments(),
        at: replay_check.divergence,
        is_encrypted: run.is_encrypted() || [setup, &run_setup].iter().any(|setup| setup.program.source.is_encrypted()),
    }))
}

fn format_test_result(result: &RunTestResult) -> Vec<Line> {
    let name = Line::new(TextRole::Strong, format!("{}  ", result.run));
    match &result.at {
        None => vec![
            name.with_span(TextRole::Text, format!("no change in {}", format_count(result.moments, "moment")))
                .with_prefix(TextRole::Good, "✓ "),
        ],
        Some(divergence) => {
            let (role, marker) =
                if divergence.is_certain { (TextRole::Bad, "✗ ") } else { (TextRole::Unknown, "? ") };
            let comparison_lines = divergence.lines.iter().map(|line| line.clone().with_prefix(TextRole::Text, "    "));
            [name.with_span(role, divergence.format_sentence()).with_prefix(role, marker)]
                .into_iter()
                .chain(comparison_lines)
                .collect()
        }
    }
}

/// Writes `results` to `file` as JUnit XML. An unknown verdict is a skipped test, or a failure with `--strict`.
/// A run that cannot be read is a test with an error.
fn write_junit_report(
    program: &str,
    results: &[RunTestResult],
    errors: &BatchErrors,
    arguments: &TestArguments,
    file: &Path,
) -> Result<()> {
    let program = &*to_printable(program);
    let build_test_case = |result: &RunTestResult| {
        let mut status = match &result.at {
            None => TestCaseStatus::success(),
            Some(divergence) if divergence.is_certain || arguments.strict => {
                TestCaseStatus::non_success(NonSuccessKind::Failure)
            }
            Some(_) => TestCaseStatus::skipped(),
        };
        if result.at.is_some() && result.is_encrypted {
            status.set_message("the details are encrypted; `flowstep test` prints them");
        } else if let Some(divergence) = &result.at {
            status.set_message(to_printable(&divergence.format_sentence())).set_description(format!(
                "recorded: {}\nnow: {}",
                to_printable(&divergence.recorded),
                to_printable(&divergence.now)
            ));
        }
        let mut case = TestCase::new(to_printable(&result.run), status);
        case.set_classname(program);
        case
    };
    let mut report = Report::new("flowstep test");
    let mut suite = TestSuite::new(program);
    suite.add_test_cases(results.iter().map(build_test_case));
    suite.add_test_cases(errors.iter_names().map(|name| {
        TestCase::new(to_printable(&name.to_string_lossy()), TestCaseStatus::non_success(NonSuccessKind::Error))
    }));
    let xml = report.add_test_suite(suite).to_string().map_err(|cause| Error::from_file_error("write", file, cause))?;
    write_file_atomically(file, xml.as_bytes())
}
