//! The `diff` and `coverage` commands.

use crate::base::{Result, TextRole};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::inspection::DiffReport;
use crate::debugger::run_comparison::RunComparison;
use crate::debugger::session::Debugger;

/// If `name` is `None`, shows the next difference from the previous target, or the first from this fork's parent.
pub(super) fn execute_diff_command(debugger: &mut Debugger, name: Option<&str>) -> Result<CommandResult> {
    let report = debugger.comparison.find_next_difference(&debugger.run, name)?;
    if let DiffReport::Found { moment_id, .. } = &report {
        debugger.cursor.move_to(*moment_id);
    }
    Ok(CommandResult::Compared(report))
}

/// Computes the coverage of this run's unforced forks and of `run_names`. The graph shows it until `coverage off`.
pub(super) fn execute_coverage_command(debugger: &mut Debugger, run_names: &[String]) -> Result<CommandResult> {
    debugger.comparison = RunComparison::default();
    if run_names == ["off"] {
        return Ok(CommandResult::from_message(TextRole::Text, "The graph shows this fork again."));
    }
    let Debugger { comparison, run, setup, executor, .. } = debugger;
    executor.clear_interrupt();
    let coverage = comparison.compute_coverage(run, setup, run_names, &|| executor.is_interrupted())?;
    Ok(CommandResult::Coverage(Box::new(coverage.clone())))
}
