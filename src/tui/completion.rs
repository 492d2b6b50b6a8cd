//! The completion candidates for the token that is being typed at the prompt.

use std::path::PathBuf;

use indexmap::IndexSet;

use super::theme::BUILT_IN_THEMES;
use crate::base::files::expand_home_directory;
use crate::base::text::quote_json;
use crate::debugger::view::View;
use crate::debugger::{COMMANDS, CommandSpec, CompletionKind};
use crate::engine::HazardSet;
use crate::program::StateKind;
use crate::run::Setup;

/// A space within an argument, as `split_arguments` reads it.
const ESCAPED_SPACE: &str = if cfg!(windows) { "\" \"" } else { "\\ " };
const MAX_COMPLETIONS: usize = 100;
/// A parameter's values are collected from at most this many rows of each worklist.
const MAX_SCANNED_ROWS: usize = 1000;
const FILE_FLAGS: [&str; 4] = ["--app ", "--config ", "--worklist ", "--params-file "];

/// Returns the byte offset in `line` of the token being typed, and the completion candidates for that token.
pub fn list_completions(line: &str, view: &View) -> (usize, Vec<String>) {
    let Some((name, _)) = line.split_once(' ') else {
        return filter_candidates(line, 0, COMMANDS.iter().map(|spec| spec.name.to_owned()).collect());
    };
    let start = line.rfind([' ', '(']).map_or(0, |offset| offset + 1);
    let Some(spec) = CommandSpec::find_by_name(name) else { return (start, Vec::new()) };
    let setup = &view.current_setup;
    let to_strings = |keywords: &[&str]| keywords.iter().map(ToString::to_string).collect::<Vec<_>>();
    let iter_checkpoints = || view.checkpoints.iter().map(ToString::to_string);
    let candidates = match (spec.name, spec.completion) {
        (_, CompletionKind::States(_)) if line.contains(" if ") => list_predicate_terms(&line[..start], view),
        ("break", _) if line[..start].split_whitespace().count() > 1 => to_strings(&["if", "hit"]),
        (_, CompletionKind::States(keywords)) => {
            setup.program.states.keys().map(ToString::to_string).chain(to_strings(keywords)).collect()
        }
        ("set", _) => return list_assignment_completions(line, start, view),
        ("backend", _) if line[..start].ends_with("--param ") => return list_assignment_completions(line, start, view),
        (_, CompletionKind::Params) => list_predicate_terms(&line[..start], view),
        ("propose", _) => return list_path_completions(line, find_shell_token_start(line), ESCAPED_SPACE),
        (_, CompletionKind::Paths) => return list_path_completions(line, name.len() + 1, " "),
        ("backend", _) if FILE_FLAGS.iter().any(|flag| line[..find_shell_token_start(line)].ends_with(flag)) => {
            return list_path_completions(line, find_shell_token_start(line), ESCAPED_SPACE);
        }
        (_, CompletionKind::Keywords(keywords)) => to_strings(keywords),
        (_, CompletionKind::Moments | CompletionKind::Forks) if start > name.len() + 1 => Vec::new(),
        (_, CompletionKind::Moments) => iter_checkpoints().chain(to_strings(&["row", "start", "end"])).collect(),
        (_, CompletionKind::Forks) => view.fork_selectors.iter().cloned().chain(iter_checkpoints()).collect(),
        (_, CompletionKind::Options) => {
            match view.position.next.as_ref().and_then(|id| setup.program.get_state(id)).map(|state| &state.kind) {
                Some(StateKind::Decision(decision)) => {
                    decision.options.iter().map(|option| option.id.to_string()).collect()
                }
                _ => Vec::new(),
            }
        }
        (_, CompletionKind::Hazards) => HazardSet::iter_names().map(str::to_owned).collect(),
        (_, CompletionKind::Themes) => to_strings(&BUILT_IN_THEMES.map(|(name, _)| name)),
        (_, CompletionKind::Nothing) => Vec::new(),
    };
    filter_candidates(line, start, candidates)
}

/// Retains the `candidates` that start with `line[start..]`, with or without their opening quote.
fn filter_candidates(line: &str, start: usize, candidates: Vec<String>) -> (usize, Vec<String>) {
    let is_match = |candidate: &String| {
        [candidate, candidate.trim_start_matches('"')].iter().any(|text| text.starts_with(&line[start..]))
    };
    (start, candidates.into_iter().filter(is_match).take(MAX_COMPLETIONS).collect())
}

/// Lists the parameters in scope at the cursor, then the program's other ones and the worklists' columns.
fn list_param_names(view: &View) -> IndexSet<&str> {
    let setup = &view.current_setup;
    let mut names = setup.build_scope(&view.visited_path.stack).list_names();
    names.extend(setup.program.list_param_names().into_iter().map(|name| &**name));
    names.extend(iter_worklists(setup).flat_map(|rows| rows.iter_columns()));
    names.retain(|name| !setup.program.secrets.contains(*name));
    names
}

fn iter_worklists(setup: &Setup) -> impl Iterator<Item = &crate::program::Worklist> {
    setup.program.iter_loops().filter_map(|spec| setup.get_worklist(&spec.relation)).map(|rows| &**rows)
}

/// Lists, as quoted strings, the value of the parameter `name`, its declared choices and its values in worklists.
fn list_param_values(name: &str, view: &View) -> Vec<String> {
    let setup = &view.current_setup;
    if setup.program.secrets.contains(name) {
        return Vec::new();
    }
    let mut values = IndexSet::<&str>::from_iter(setup.build_scope(&view.visited_path.stack).get_value(name));
    values
        .extend(setup.program.param_specs.get(name).into_iter().flat_map(|spec| &spec.choices).map(|choice| &**choice));
    for rows in iter_worklists(setup) {
        let cells = (0..rows.len().min(MAX_SCANNED_ROWS)).flat_map(|row_index| rows.iter_row(row_index));
        values.extend(cells.filter(|(column, _)| *column == name).map(|(_, value)| value));
    }
    values.into_iter().map(quote_json).collect()
}

/// Lists the terms that may follow `prefix` in a predicate.
fn list_predicate_terms(prefix: &str, view: &View) -> Vec<String> {
    let names = list_param_names(view);
    let mut tokens = prefix.rsplit([' ', '(']).filter(|token| !token.is_empty());
    let terms: Vec<_> = match (tokens.next(), tokens.next()) {
        (Some("==" | "!="), Some(name)) => return list_param_values(name, view),
        (Some(name), Some(previous)) if names.contains(name) && !previous.ends_with('=') => vec!["==", "!="],
        _ => names.into_iter().chain(["text", "text_absent", "anchor", "not", "and", "or"]).collect(),
    };
    terms.into_iter().map(str::to_owned).collect()
}

/// Completes the name or the value of the `NAME=VALUE` at `start`.
fn list_assignment_completions(line: &str, start: usize, view: &View) -> (usize, Vec<String>) {
    match line[start..].split_once('=') {
        Some((name, _)) => filter_candidates(line, start + name.len() + 1, list_param_values(name, view)),
        None => filter_candidates(line, start, list_param_names(view).iter().map(|name| format!("{name}=")).collect()),
    }
}

fn find_shell_token_start(line: &str) -> usize {
    // The replacement has the same length, so offsets are unchanged.
    line.replace(ESCAPED_SPACE, &"_".repeat(ESCAPED_SPACE.len())).rfind(' ').map_or(0, |offset| offset + 1)
}

/// Returns `start` and the file and directory paths that begin with `line[start..]`. In both the line and the paths,
/// a space is written as `space_encoding`.
fn list_path_completions(line: &str, start: usize, space_encoding: &str) -> (usize, Vec<String>) {
    let path_prefix = &line[start..];
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let pattern = glob::Pattern::escape(&expand_home_directory(&path_prefix.replace(space_encoding, " "))) + "*";
    let directory_prefix = &path_prefix[..path_prefix.rfind(std::path::is_separator).map_or(0, |offset| offset + 1)];
    let format_candidate = |path: PathBuf| {
        Some(format!(
            "{directory_prefix}{}{}",
            path.file_name()?.to_str()?.replace(' ', space_encoding),
            if path.is_dir() { "/" } else { "" }
        ))
    };
    (
        start,
        glob::glob_with(&pattern, options)
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_COMPLETIONS)
            .filter_map(format_candidate)
            .collect(),
    )
}
