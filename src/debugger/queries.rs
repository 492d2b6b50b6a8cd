//! Typed queries about the moment at the cursor and the current program.

use super::results::execution::PriorWriteList;
use super::session::Debugger;
use crate::analysis::{Clause, ListedHazard, MomentContext, format_origin};
use crate::base::text::format_suggestion;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::Problem;
use crate::engine::{Scope, Verdict};
use crate::program::{Predicate, StateSlot};
use crate::verification::SafetyWarning;

/// The maximum length of any one list in a pane.
pub(super) const MAX_LISTED_ITEMS: usize = 200;

/// `get_problems` lists the hazards of at most this many moments.
const MAX_HAZARD_MOMENTS: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub struct VariableValue {
    pub name: Name,
    pub content: VariableContent,
    /// True if the value differs from the previous moment's.
    pub is_changed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum VariableContent {
    /// `origin` describes where the value came from, for display.
    Text {
        value: Name,
        origin: String,
    },
    Secret,
    Unset,
}

#[derive(Debug)]
pub enum DebugProblem {
    LoadError(Error),
    RelatedLoadError(Error),
    /// The head's position does not exist in the current program.
    PositionLost(Error),
    RunRemark(String),
    UnusedInput(String),
    UnsafeEdit(SafetyWarning),
    InProgram(Problem),
    RunHazard(ListedHazard),
}

#[derive(Debug)]
pub struct ProblemList {
    pub problems: Vec<DebugProblem>,
    /// The number of moments with hazards that are not in `problems`.
    pub omitted_hazard_count: usize,
}

impl Debugger {
    /// Returns the problems of the files, the last edit and the program, then the fork's hazards, latest first.
    pub fn get_problems(&self) -> Result<ProblemList> {
        let hazards = self.cursor.get_hazard_scan().list_hazards(&self.run, MAX_HAZARD_MOMENTS)?;
        let mut problems = Vec::new();
        if let Some(error) = self.edits.get_load_error() {
            problems.push(DebugProblem::LoadError(error.clone()));
            problems.extend(error.related_errors.iter().cloned().map(DebugProblem::RelatedLoadError));
        }
        problems.extend(find_position_error(self).map(DebugProblem::PositionLost));
        problems.extend(self.run.get_remarks().iter().map(|remark| DebugProblem::RunRemark(remark.to_string())));
        problems.extend(self.setup.describe_unused_inputs().into_iter().map(DebugProblem::UnusedInput));
        let warnings = self.review.get_safety_warnings().iter();
        problems.extend(warnings.take(MAX_LISTED_ITEMS).cloned().map(DebugProblem::UnsafeEdit));
        let program_problems = self.edits.get_program_problems(&self.run, &self.setup).list_sorted();
        problems.extend(program_problems.into_iter().take(MAX_LISTED_ITEMS).cloned().map(DebugProblem::InProgram));
        problems.extend(hazards.listed.into_iter().rev().map(DebugProblem::RunHazard));
        Ok(ProblemList { problems, omitted_hazard_count: hazards.omitted_count })
    }
}

/// Lists the parameters of `scope`, then the secrets of the program that the moment in `context` ran under.
pub(super) fn list_variables(
    debugger: &Debugger,
    context: &MomentContext,
    scope: &Scope,
) -> Result<Vec<VariableValue>> {
    let secrets = &context.setup.program.secrets;
    let previous_context = MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id().saturating_sub(1))?;
    let previous_scope = previous_context.get_scope();
    let build_variable = |name: &str| {
        let content = match scope.get_value(name) {
            _ if secrets.contains(name) => VariableContent::Secret,
            Some(value) => VariableContent::Text { value: value.into(), origin: format_origin(scope, name) },
            None => VariableContent::Unset,
        };
        VariableValue {
            name: name.into(),
            content,
            is_changed: scope.get_value(name) != previous_scope.get_value(name),
        }
    };
    Ok(scope.list_names().into_iter().chain(secrets.iter().map(|name| &**name)).map(build_variable).collect())
}

/// Returns the parameters of the moment at the cursor, or those of the next moment if `set` has just changed one.
pub(super) fn get_scope_at_cursor<'s>(debugger: &'s Debugger, context: &'s MomentContext) -> Scope<'s> {
    if has_pending_assignment(debugger) {
        debugger.setup.build_scope(&debugger.run.get_position().1.stack)
    } else {
        context.get_scope()
    }
}

/// True if the cursor is at the head, and the next moment starts from another stack than the head's checkpoint.
pub(super) fn has_pending_assignment(debugger: &Debugger) -> bool {
    debugger.is_at_head() && debugger.run.get_position().1.stack != debugger.run.get_head().moment.machine_after.stack
}

/// Evaluates `predicate` on the last screen of the moment at the cursor.
pub(super) fn evaluate_predicate(debugger: &Debugger, context: &MomentContext, predicate: &Predicate) -> Clause {
    evaluate_in_scope(debugger, context, predicate, &get_scope_at_cursor(debugger, context))
}

pub(super) fn evaluate_in_scope(
    debugger: &Debugger,
    context: &MomentContext,
    predicate: &Predicate,
    scope: &Scope,
) -> Clause {
    let predicate = predicate.with_program_anchors(&debugger.setup.program);
    Clause::from_verdict(&Verdict::from_predicate(&predicate, scope, &context.build_last_screen()), scope)
}

/// Returns the error, if any, from mapping the head's position to the current program.
pub(super) fn find_position_error(debugger: &Debugger) -> Option<Error> {
    debugger
        .run
        .get_position()
        .1
        .next_state
        .as_ref()
        .and_then(|_| debugger.run.relocate_head_position(&debugger.setup).err())
}

/// Finds the predicate that stopped the moment at the cursor; or else its state's guard, or the next state's.
pub(super) fn find_current_guard(debugger: &Debugger, context: &MomentContext) -> Option<(Name, StateSlot)> {
    let moment = context.get_moment();
    let blocking_check = moment.get_undecided_check().or_else(|| context.get_failure()?.check_id);
    let cause = blocking_check
        .and_then(|check_id| moment.get_check_owner(check_id).cloned().zip(check_id.to_slot()))
        .filter(|(_, slot)| *slot != StateSlot::Anchor);
    cause.map(|(id, slot)| (debugger.renames.get_new_id(&id).clone(), slot)).or_else(|| {
        let id = moment.state.as_ref().or(moment.machine_after.next_state.as_ref())?;
        let state = debugger.setup.program.get_state(debugger.renames.get_new_id(id))?;
        Some((state.id.clone(), state.get_step().map_or(StateSlot::Edge(0), |_| StateSlot::Guard)))
            .filter(|_| state.get_step().is_some() || !state.edges.is_empty())
    })
}

/// Fails if one of `names` is not in scope, not a parameter of the program and not a worklist column.
pub(super) fn check_params_exist<'n>(debugger: &Debugger, names: impl IntoIterator<Item = &'n Name>) -> Result<()> {
    let entry = debugger.run.load_entry(debugger.cursor.get_moment_id())?;
    let setup = &debugger.setup;
    let mut declared_names = setup.build_scope(&entry.moment.machine_after.stack).list_names();
    declared_names.extend(setup.program.list_param_names().into_iter().map(|name| &**name));
    declared_names.extend(
        setup.inputs.worklists.values().chain(setup.program.relations.values()).flat_map(|rows| rows.iter_columns()),
    );
    let unknown = names.into_iter().find(|name| !declared_names.contains(&***name));
    if let Some(name) = unknown {
        let hint_text = format_suggestion(name, declared_names.iter().copied());
        return Err(
            Error::new(ErrorKind::NotFound, format!("the program has no parameter {name}")).with_hint(hint_text)
        );
    }
    Ok(())
}

pub(super) fn list_prior_writes(debugger: &Debugger) -> PriorWriteList {
    let load_write = |write_id: &u32| Some((*write_id, debugger.run.get_write(*write_id)?.clone()));
    PriorWriteList(debugger.executor.get_prior_writes().iter().filter_map(load_write).collect())
}
