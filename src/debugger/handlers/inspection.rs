//! Commands that inspect the moment at the cursor, and its fork.

use crate::analysis::{Explanation, MomentContext, RunReport};
use crate::base::{Name, Result};
use crate::debugger::call_frame::list_call_frames;
use crate::debugger::queries::{evaluate_predicate, get_scope_at_cursor};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::inspection::{ForkReport, LocationReport, PredicateReport};
use crate::debugger::session::Debugger;
use crate::engine::{FrameReadError, Secrets, Truth};
use crate::program::Predicate;

pub(super) fn evaluate_predicates(debugger: &Debugger, predicates: &[Predicate]) -> Result<PredicateReport> {
    let context = MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?;
    let clauses: Vec<_> =
        predicates.iter().map(|predicate| evaluate_predicate(debugger, &context, predicate)).collect();

    let is_unknown = clauses.iter().any(|clause| clause.truth == Some(Truth::Unknown));
    let caveat = context
        .format_caveat(&clauses, context.get_moment().get_last_screen())
        .or_else(|| is_unknown.then(|| FrameReadError::NotRecorded.get_message().to_owned()));
    Ok(PredicateReport { clauses, caveat })
}

pub(super) fn execute_why_command(debugger: &Debugger) -> Result<CommandResult> {
    Ok(CommandResult::Explained(Box::new(Explanation::from_run(
        &debugger.run,
        debugger.cursor.get_moment_id(),
        Some(&debugger.setup),
    )?)))
}

pub(super) fn execute_report_command(debugger: &Debugger) -> Result<CommandResult> {
    let report = RunReport::from_run(&debugger.run)?;
    let summary = MomentContext::from_run(&debugger.run, debugger.run.get_head_id())?.format_summary();
    Ok(CommandResult::Report(Box::new(ForkReport { summary, report })))
}

pub(super) fn execute_where_command(debugger: &Debugger) -> Result<CommandResult> {
    let context = MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?;
    let scope = get_scope_at_cursor(debugger, &context);
    let get_masked_value = |name: &str| {
        if context.setup.program.secrets.contains(name) { Some(Secrets::MASK) } else { scope.get_value(name) }
    };
    let params = scope.list_names().into_iter().map(|name| (name.into(), get_masked_value(name).map(Name::from)));
    Ok(CommandResult::Location(LocationReport {
        heading: context.format_heading(),
        run_id: debugger.run.get_id().clone(),
        position: debugger.get_position()?,
        frames: list_call_frames(&context),
        params: params.collect(),
    }))
}
