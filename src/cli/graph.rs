//! `flowstep graph`.

use std::path::PathBuf;

use serde_json::json;

use super::output::{ExitStatus, Output};
use super::run_batch::{BatchErrors, NamedRun, RunOpener, expand_all_directories};
use crate::base::Result;
use crate::debugger::{DebugTarget, replay_with_setup};
use crate::program::resolve_program_file;
use crate::run::{DataDirectory, Setup};
use crate::triage::discover_runs;
use crate::verification::{ChartFormat, Coverage, render_chart};

/// Prints the graph of the first target's program, with the path of each run in `targets`.
pub fn execute_graph_command(
    data_directory: &DataDirectory,
    targets: &[PathBuf],
    notation: ChartFormat,
    output: Output,
) -> Result<ExitStatus> {
    let create_coverage = |setup: Setup| {
        let coverage = Coverage::new(setup.program.clone());
        (setup, coverage)
    };
    let is_program = |path: &&PathBuf| {
        matches!(DebugTarget::resolve_name(data_directory, path), Ok(DebugTarget::Program(_)))
            && (resolve_program_file(path).is_ok() || discover_runs(std::slice::from_ref(path)).sources.is_empty())
    };
    let program_path = targets.first().filter(is_program);
    let mut graph_source = program_path.map(|path| Setup::load_program(path)).transpose()?.map(create_coverage);
    let mut errors = BatchErrors::default();
    let opener = RunOpener::new(data_directory, None);
    // Returns the state at which the run halted, if its path is drawn.
    let mut add_run = |named_run: &NamedRun| {
        let (run, _) = opener.open_named_run(named_run)?;
        let run_setup = run.load_setup(run.get_head().setup_id)?;
        let (setup, coverage) = graph_source.get_or_insert_with(|| create_coverage((*run_setup).clone()));
        if run_setup.program.source.text == setup.program.source.text {
            coverage.add_run(&run)?;
        } else if named_run.is_discovered && run_setup.program.name != setup.program.name
            || replay_with_setup(&run, setup, coverage)?.divergence.is_some()
        {
            return Ok(None);
        }
        let head = &run.get_head().moment;
        Ok(head.get_halt().and(head.state.clone()))
    };
    let named_runs = expand_all_directories(&targets[usize::from(program_path.is_some())..], &mut errors);
    let halted_states: Vec<_> =
        named_runs.iter().filter_map(|run| errors.record_result(&run.name, add_run(run))?).collect();
    errors.check_sole_error(graph_source.iter().count())?;
    let text = graph_source
        .map(|(setup, coverage)| render_chart(&setup.program, &coverage, &halted_states, notation))
        .unwrap_or_default();
    let json = json!({"graph": text, "unreadable": errors.build_json()});
    if output.is_json { output.print_result(&json, Vec::new) } else { output.print_text(&text) }
        .map(|()| errors.report_errors(ExitStatus::Success, output))
}
