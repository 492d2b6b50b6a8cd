//! Parses a source file in either format.

use super::{Format, Node, Problem, Problems, SourceFile, json, yaml};

/// Parses `source`. On a syntax error, adds it to `problems` and returns `None`.
pub fn parse_source<'a>(source: &'a SourceFile, problems: &mut Problems) -> Option<Node<'a>> {
    let parsed = match source.format {
        Format::Json => json::parse_json(source),
        Format::Yaml => yaml::parse_yaml(&source.text),
    };
    let add_hint = |problem: Problem| match source.find_syntax_hint(problem.offset).filter(|_| problem.code == "syntax")
    {
        Some(hint) => problem.with_hint(hint),
        None => problem,
    };
    let mut root = parsed.map_err(|problem| problems.add_problem(add_hint(problem))).ok()?;
    root.remove_duplicate_keys(&mut |key, offset| {
        let message = format!("`{key}` is given twice");
        problems.add_problem(match source.format {
            Format::Json => {
                Problem::new_warning("duplicate_key", offset, message).with_hint("only this occurrence is used")
            }
            Format::Yaml => {
                Problem::new_error("duplicate_key", offset, message).with_hint("rename or remove one of them")
            }
        });
    });
    Some(root)
}
