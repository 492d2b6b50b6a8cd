//! The built-in night of runs. They are real runs of a sample program, on a scripted app that changes during the night.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::parallel::map_in_parallel;
use crate::base::files::write_files;
use crate::base::{Error, Result};
use crate::debugger::samples::Sample;
use crate::debugger::{Debugger, InputFlags, ResendPolicy, RunFlags};
use crate::run::{DataDirectory, RunSummary};

pub const TRIAGE_SAMPLE: &str = "triage";

const RUN_INTERVAL_SECONDS: i64 = 13 * 60;
const ROWS_PER_RUN: usize = 3;
/// One letter for each run, in order: `.` is an ordinary run, and the others are explained in `find_app_rule`.
const NIGHT: &str = "....w....a.w...m..w.u.rr.rrurr.rrrr.rr";
const PATIENTS: [&str; 7] =
    ["Ada Park", "Ben Ortiz", "Cleo Singh", "Dev Malone", "Eve Tanaka", "Finn Adeyemi", "Gus Weber"];

/// Returns the rule that the scripted app gains in a run with `incident`.
fn find_app_rule(incident: char) -> Option<&'static str> {
    Some(match incident {
        // A release has renamed the form.
        'r' => "{action: key, key: Enter, goto: renamed_form}",
        // The record store fails during a save, which may or may not have landed.
        'u' => "{action: click, target: Send, nth: 2, goto: outage, fail: true, store: down}",
        // A save is lost, and the program's handler hides that.
        'm' => "{action: click, target: Send, nth: 3, goto: search}",
        // In `w` a row has an unknown clinic, and in `a` one needs an approval.
        _ => return None,
    })
}

fn build_rows(run_index: usize, incident: char) -> serde_json::Value {
    let build_row = |row_index: usize| {
        let number = run_index * ROWS_PER_RUN + row_index;
        let is_affected = row_index == 1;
        json!({
            "referral": format!("R-{}", 4100 + number),
            "patient": PATIENTS[number * 3 % PATIENTS.len()],
            "clinic": if incident == 'w' && is_affected { "West" } else { ["North", "South"][number % 2] },
            "cover": if incident == 'a' && is_affected { "none" } else { "insured" },
        })
    };
    (0..ROWS_PER_RUN).map(build_row).collect()
}

fn record_run(sample_directory: &Path, home: &DataDirectory, run_index: usize, incident: char) -> Result<()> {
    let app = String::from_utf8_lossy(&crate::base::files::read_file(&sample_directory.join("app.yaml"))?).into_owned();
    let app =
        find_app_rule(incident).map_or(app.clone(), |rule| app.replace("rules:\n", &format!("rules:\n  - {rule}\n")));
    let run_name = format!("batch-{:02}", run_index + 1);
    let input_directory = sample_directory.join("inputs").join(&run_name);
    write_files(
        &input_directory,
        [("app.yaml", app.into()), ("rows.json", build_rows(run_index, incident).to_string().into())],
    )?;
    let values = InputFlags {
        worklists: vec![input_directory.join("rows.json").display().to_string()],
        ..InputFlags::default()
    };
    let flags = RunFlags { app: Some(input_directory.join("app.yaml")), values, ..RunFlags::default() };
    let mut debugger = Debugger::start_unattended_run(home, sample_directory, &flags, ResendPolicy::Refuse)?;
    debugger.run_to_end(None, &mut |_| {})?;
    let run_id = debugger.get_run().get_id().clone();
    drop(debugger);
    let summary = home.resolve_run_name(&run_id)?;
    let age_seconds = (NIGHT.len() - run_index) as i64 * RUN_INTERVAL_SECONDS;
    home.write_summary(&RunSummary { updated: summary.updated - age_seconds * 1_000_000, ..summary })?;
    let directory = home.get_runs_directory().join(&*run_id);
    std::fs::rename(&directory, directory.with_file_name(run_name))
        .map_err(|cause| Error::from_file_error("rename", &directory, cause))
}

/// Returns the directory of the sample's runs, and records them unless an unedited copy of the sample has them.
pub fn create_sample_runs(data_directory: &DataDirectory) -> Result<PathBuf> {
    let sample_directory = Sample::from_name(TRIAGE_SAMPLE)?.create_copy(data_directory)?;
    let runs_directory = sample_directory.join("night");
    if !runs_directory.exists() {
        let build_error = |cause| Error::from_file_error("create", &runs_directory, cause);
        let temporary_directory = tempfile::tempdir_in(&sample_directory).map_err(build_error)?;
        let home = DataDirectory::from_path(temporary_directory.path());
        let incidents: Vec<_> = NIGHT.chars().enumerate().collect();
        let results = map_in_parallel(&incidents, |(run_index, incident)| {
            record_run(&sample_directory, &home, *run_index, *incident)
        });
        results.into_iter().collect::<Result<()>>()?;
        std::fs::rename(home.get_runs_directory(), &runs_directory).map_err(build_error)?;
    }
    Ok(runs_directory)
}
