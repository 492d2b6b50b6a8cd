//! The items of the Problems pane.

use crate::base::{Error, Line, TextRole};
use crate::debugger::queries::{DebugProblem, ProblemList};
use crate::debugger::results::list::{ActionMode, ListItem};
use crate::document::{Severity, SourceFile};
use crate::program::Program;

/// Lists the problems of `list`, which concern `program`, each with the command that leads to it.
pub(super) fn list_problem_items(list: &ProblemList, program: &Program) -> Vec<ListItem> {
    let build_item = |problem: &DebugProblem| {
        let item = ListItem::from_line(format_problem(problem, &program.source));
        match find_problem_action(problem, &program.source) {
            Some((label, command_line)) => item.with_default_action(label, command_line, ActionMode::Run),
            None => item,
        }
    };
    let mut items: Vec<_> = list.problems.iter().map(build_item).collect();
    if list.omitted_hazard_count > 0 {
        let line = Line::new(TextRole::Muted, format!("and {} earlier hazards", list.omitted_hazard_count));
        items.push(ListItem::from_line(line).with_default_action("filter", "filter hazards", ActionMode::Run));
    }
    if items.is_empty() {
        let line = Line::new(TextRole::Muted, "No problems in the program, and no hazards on this fork.");
        items.push(ListItem { is_heading: true, ..ListItem::from_line(line) });
    }
    items
}

/// Returns the label and the command line of the action for `problem`.
fn find_problem_action(problem: &DebugProblem, source: &SourceFile) -> Option<(&'static str, String)> {
    Some(match problem {
        DebugProblem::LoadError(_) | DebugProblem::RelatedLoadError(_) => ("edit", "edit".to_owned()),
        DebugProblem::PositionLost(_) => ("rewind", "rewind".to_owned()),
        DebugProblem::UnsafeEdit(_) => ("review", "review".to_owned()),
        DebugProblem::InProgram(problem) => ("edit", format!("edit {}", source.compute_position(problem.offset).0)),
        DebugProblem::RunHazard(hazard) => ("go to", format!("goto {}", hazard.moment)),
        DebugProblem::RunRemark(_) | DebugProblem::UnusedInput(_) => return None,
    })
}

fn format_problem(problem: &DebugProblem, source: &SourceFile) -> Line {
    let format_message = |severity: Severity, message: &str, hint: Option<&str>| {
        let (role, marker) =
            if severity == Severity::Warning { (TextRole::Warning, "! ") } else { (TextRole::Bad, "✗ ") };
        let hint = hint.map(|hint| format!("  {hint}")).unwrap_or_default();
        Line::new(TextRole::Text, message).with_span(TextRole::Muted, hint).with_prefix(role, marker)
    };
    let format_error = |error: &Error| format_message(Severity::Error, &error.message, error.hint.as_deref());
    match problem {
        DebugProblem::LoadError(error) => format_error(error).with_annotation(TextRole::Bad, "not loaded"),
        DebugProblem::RelatedLoadError(error) | DebugProblem::PositionLost(error) => format_error(error),
        DebugProblem::RunRemark(message) | DebugProblem::UnusedInput(message) => {
            format_message(Severity::Warning, message, None)
        }
        DebugProblem::UnsafeEdit(warning) => warning.format_line(),
        DebugProblem::InProgram(problem) => {
            format_message(problem.severity, &problem.format_with_location(source), problem.hint.as_deref())
                .with_span(TextRole::Muted, format!("  [{}]", problem.code))
        }
        DebugProblem::RunHazard(hazard) => hazard.format_line(),
    }
}
