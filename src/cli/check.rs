//! `flowstep check`.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::output::{ExitStatus, Output};
use crate::base::text::format_count;
use crate::base::{Line, Result, TextRole};
use crate::debugger::InputFlags;
use crate::document::{Problem, Severity, SourceFile};
use crate::program::LoadedProgram;
use crate::run::RunOptions;
use crate::verification::CheckReport;

pub fn execute_check_command(program: &Path, input_flags: &InputFlags, output: Output) -> Result<ExitStatus> {
    let loaded = LoadedProgram::load_path(program)?;
    let source = loaded.source.clone();
    let mut options = RunOptions { program: Some(source.path.clone()), ..RunOptions::default() };
    input_flags.apply_to_options(&mut options)?;
    let CheckReport { problems, is_truncated } = CheckReport::from_loaded(loaded, options)?;
    let error_count = problems.iter().filter(|(_, problem)| problem.severity != Severity::Warning).count();
    if !output.is_json {
        output.print_text(
            &problems.iter().map(|(source, problem)| problem.render_snippet(source) + "\n\n").collect::<String>(),
        )?;
    }
    let build_problem_json = |(source, problem): &(Arc<SourceFile>, Problem)| {
        let (line, column) = source.compute_position(problem.offset);
        json!({"severity": problem.severity, "code": problem.code, "message": problem.message, "hint": problem.hint,
            "file": source.path.to_string_lossy(), "line": line, "column": column})
    };
    let summary = match (error_count, problems.len() - error_count) {
        (0, 0) => Line::new(TextRole::Good, "no problems"),
        (_, warning_count) => Line::new(
            if error_count > 0 { TextRole::Bad } else { TextRole::Warning },
            format!("{}, {}", format_count(error_count, "error"), format_count(warning_count, "warning")),
        ),
    };
    let summary = summary.with_span(TextRole::Muted, if is_truncated { "; any more are left out" } else { "" });
    let data = json!({"file": source.path.to_string_lossy(), "problems": problems.iter().map(build_problem_json).collect::<Vec<_>>()});
    output
        .print_result(&data, || vec![summary.with_prefix(TextRole::Text, &format!("{}: ", source.path.display()))])?;
    Ok(if error_count > 0 { ExitStatus::Failed } else { ExitStatus::Success })
}
