//! `flowstep diff`.

use std::path::Path;

use serde_json::json;

use super::output::{ExitStatus, Output};
use crate::analysis::RunDiff;
use crate::base::text::format_count;
use crate::base::{Line, Result, TextRole};
use crate::debugger::{DebugTarget, open_run, open_second_run};
use crate::run::DataDirectory;

/// Reading frames is slow, so the search ends after this many differences.
const MAX_DIFFERENCES: usize = 20;

pub fn execute_diff_command(
    data_directory: &DataDirectory,
    names: [&str; 2],
    bundle: Option<&Path>,
    output: Output,
) -> Result<ExitStatus> {
    let (left, _) = open_run(data_directory, &DebugTarget::resolve_name(data_directory, Path::new(names[0]))?, bundle)?;
    let right = open_second_run(&left, names[1], bundle)?;
    let diff = RunDiff::from_runs([&left, &right])?;
    let mut differences = Vec::new();
    let mut next = diff.find_next_difference(0)?;
    while let Some(difference) = next.take_if(|_| differences.len() < MAX_DIFFERENCES) {
        next = diff.find_next_difference(difference.pair_index + 1)?;
        differences.push(difference);
    }
    let lines = match &differences[..] {
        [] => {
            vec![Line::new(TextRole::Good, format!("No difference in {}.", format_count(left.get_head_id(), "moment")))]
        }
        [first, later @ ..] => {
            let heading = vec![
                Line::new(TextRole::Warning, format!("The first difference is at {}", first.format_sentence())),
                Line::default(),
            ];
            let later = later.iter().map(|difference| {
                Line::new(TextRole::Text, difference.format_sentence()).with_prefix(TextRole::Warning, "≠ ")
            });
            let later: Vec<_> = later.chain(next.as_ref().map(|_| Line::new(TextRole::Muted, "and more"))).collect();
            let title = if later.is_empty() {
                Vec::new()
            } else {
                vec![Line::default(), Line::new(TextRole::Accent, "Later ones")]
            };
            [heading, diff.format_lines(first, names)?, title, later].concat()
        }
    };
    output.print_result(
        &json!({"same": differences.is_empty(), "differences": differences, "more": next.is_some()}),
        || lines,
    )?;
    Ok(if differences.is_empty() { ExitStatus::Success } else { ExitStatus::Failed })
}
