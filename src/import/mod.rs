//! Converts an OpenAdapt run directory to a run. The report is authoritative, and anything that it omits is unknown.

mod inferred_program;
mod moment_builder;
mod path_tracer;

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::base::text::format_list;
use crate::base::{Error, FileSource, Name, Result};
use crate::engine::Secrets;
use crate::openadapt::bundle::{self, BundleMatch};
use crate::openadapt::report::{self, RawReport};
use crate::openadapt::{BundleCache, RunOrigin, find_enclosing_directory, list_nested_runs};
use crate::program::{Program, StateKind, Worklist};
use crate::run::ReplayPosition;
use crate::run::{BackendOptions, DataDirectory, MomentEntry, Run, RunOptions, Setup, encode_postcard, new_run_id};

pub struct ImportedRun {
    pub run: Run,
    /// The setup to resume it under, which is the recorded setup unless the bundle has changed.
    pub setup: Arc<Setup>,
    pub report: RawReport,
}

/// Builds the setup of the program of `bundle_match`.
fn build_setup(bundle_match: &BundleMatch, options: RunOptions, previous: Option<&Setup>) -> Result<Setup> {
    let options = RunOptions { program: Some(bundle_match.file.clone()), ..options };
    let setup = Setup::from_program(bundle_match.program.clone(), options);
    Setup { problems: bundle_match.problems.clone(), is_edited: bundle_match.is_edited, ..setup }
        .load_input_files(previous)
}

pub fn import_run(
    data_directory: DataDirectory,
    run_directory: &Path,
    bundle: Option<&Path>,
    bundle_cache: &BundleCache,
) -> Result<ImportedRun> {
    let run_directory =
        std::path::absolute(run_directory).map_err(|cause| Error::from_file_error("open", run_directory, cause))?;
    let mut remarks = Vec::new();
    let run_files = FileSource::from_directory(&run_directory);
    let report = RawReport::load_from_source(&run_files, &mut remarks)?;
    run_files.verify_files("steps")?;
    let origin = RunOrigin::from_report(&run_files, &report);
    remarks.extend(describe_surroundings(&run_directory, &origin));
    let bundle_match = bundle::find_bundle(&run_directory, &report, bundle, bundle_cache, &mut remarks)?;
    let options = RunOptions {
        backend: BackendOptions::Recorded,
        params: report.format_params(),
        durable: report.durable,
        is_governed: origin.verdict.is_production(),
        ..RunOptions::default()
    };
    let mut recorded_setup = match &bundle_match {
        Some(bundle_match) if bundle_match.is_exact => build_setup(bundle_match, options, None)?,
        _ => {
            remarks.push(match &bundle_match {
                Some(bundle_match) => format!(
                    "{} is not the program that this run used, so its moments are built from the report alone",
                    bundle_match.file.display()
                )
                .into(),
                None => "its bundle was not found, so the program that it ran under is inferred from the run directory"
                    .into(),
            });
            let mut inferred_setup = Setup::from_program(inferred_program::infer_program(&report), options);
            inferred_setup.inputs.run_id = new_run_id();
            inferred_setup
        }
    };
    recorded_setup.inputs.worklists = build_worklists(&report, &recorded_setup.program, &mut remarks);
    let recorded_setup = Arc::new(recorded_setup);
    let mut run = Run::new(data_directory, recorded_setup.inputs.run_id.clone());
    // Without a key, nothing that is encrypted has been read.
    if let Ok(Some(key)) = run_files.load_key() {
        run.enable_encryption(key)?;
    }
    let setup_id = run.add_setup(&recorded_setup)?;
    let mut position = ReplayPosition::default();
    for (moment, has_written) in path_tracer::build_moments(&report, &recorded_setup) {
        position = position.advance_past_moment(&moment);
        let mut entry = MomentEntry { moment, setup_id, has_written, ..MomentEntry::default() };
        encode_postcard(&position, &mut entry.backend_checkpoint);
        run.append_entry(entry, Vec::new())?;
    }
    run.mark_imported(origin, run_files, remarks);
    run.commit_changes()?;
    let setup = match bundle_match.filter(|bundle_match| !bundle_match.is_exact) {
        Some(edited) => Arc::new(build_setup(&edited, recorded_setup.options.clone(), Some(&recorded_setup))?),
        None => recorded_setup,
    };
    Ok(ImportedRun { run, setup, report })
}

/// Returns remarks on the runs that contain `run_directory` or that it contains, and on a fault that was injected.
fn describe_surroundings(run_directory: &Path, origin: &RunOrigin) -> impl Iterator<Item = Name> {
    let fault = origin
        .verdict
        .find_injected_fault()
        .map(|kind| format!("qualification injected the fault {kind} on purpose, so it is meant to halt"));
    let parent = find_enclosing_directory(run_directory).and_then(|parent| {
        Some(format!("it is {} of the run in {}", run_directory.strip_prefix(parent).ok()?.display(), parent.display()))
    });
    let nested = format_list(list_nested_runs(run_directory).iter().map(|path| path.display()));
    let nested = (!nested.is_empty()).then(|| format!("it contains further runs: {nested}"));
    [fault, parent, nested].into_iter().flatten().map(Name::from)
}

/// A durable run stores its complete worklists. Any other run reports only the rows that it started.
fn build_worklists(report: &RawReport, program: &Program, remarks: &mut Vec<Name>) -> IndexMap<Name, Arc<Worklist>> {
    let mut rows = report.worklists.clone();
    for iteration in &report.loop_iterations {
        let Some(StateKind::Loop(spec)) = program.get_state(&iteration.loop_state_id).map(|state| &state.kind) else {
            continue;
        };
        let existing_rows = rows.entry(spec.relation.clone()).or_default();
        if existing_rows.len() == iteration.row_index as usize {
            existing_rows.push(iteration.params.clone());
        }
    }
    let mut worklists = IndexMap::new();
    for (relation, rows) in rows {
        let mut worklist = Worklist::default();
        for row in &rows {
            worklist.push_row(row.iter().map(|(name, value)| {
                (
                    &**name,
                    if program.secrets.contains(name) {
                        Secrets::MASK.into()
                    } else {
                        report::format_param_value(value)
                    },
                )
            }));
        }
        let is_complete = report.success || report.worklists.contains_key(&relation);
        let is_prefix_of_declared = program.relations.get(&relation).is_some_and(|declared_rows| {
            (0..rows.len()).all(|index| declared_rows.iter_row(index).eq(worklist.iter_row(index)))
        });
        if !is_complete && !is_prefix_of_declared {
            remarks.push(format!("the report contains only the rows of `{relation}` that were started").into());
        }
        if is_complete || !is_prefix_of_declared {
            worklists.insert(relation, Arc::new(worklist));
        }
    }
    worklists
}
