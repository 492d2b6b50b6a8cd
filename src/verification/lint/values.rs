//! Lints parameter values and worklists against what the program declares and reads.

use std::collections::{HashMap, HashSet};

use crate::base::Name;
use crate::base::text::{find_closest_match, format_count, quote_text};
use crate::document::{Offset, Problem, Problems};
use crate::engine::Inputs;
use crate::program::{Program, StateKind, Worklist};

pub fn lint_values(program: &Program, inputs: &Inputs, problems: &mut Problems) {
    for (name, spec) in &program.param_specs {
        let values = [
            (spec.example.as_ref(), spec.offset, "its example"),
            (program.params.get(name), program.param_offsets.get(name).copied().unwrap_or(spec.offset), "its value"),
            (inputs.params.get(name).filter(|_| !program.secrets.contains(name)), spec.offset, "the value given"),
        ];
        for (value, offset, source) in values {
            lint_param_value(program, name, value.map_or("", |value| value), offset, &|| source.to_owned(), problems);
        }
    }
    let mut columns_by_relation = HashMap::<_, HashSet<&str>>::new();
    let mut unresolved_params = HashSet::new();
    for state in program.states.values() {
        let StateKind::Loop(spec) = &state.kind else { continue };
        match inputs.find_worklist(program, &spec.relation).filter(|rows| !rows.is_empty()) {
            Some(rows) if rows.len() as i64 > spec.max_iterations => {
                let message = format!(
                    "`{}` has {}, and the loop takes at most {}",
                    spec.relation,
                    format_count(rows.len(), "row"),
                    spec.max_iterations
                );
                problems.add_problem(
                    Problem::new_warning("too_many_rows", state.offset, message)
                        .with_hint("raise `max_iterations`; as it is, no row would run"),
                );
            }
            Some(_) => {}
            None => unresolved_params.extend(program.list_row_params(&spec.relation)),
        }
        if let Some(rows) =
            inputs.find_worklist(program, &spec.relation).filter(|_| !columns_by_relation.contains_key(&spec.relation))
        {
            let row_offsets =
                program.row_offsets.get(&spec.relation).filter(|_| !inputs.worklists.contains_key(&spec.relation));
            lint_worklist(
                program,
                &spec.relation,
                rows,
                &|row| row_offsets.and_then(|offsets| offsets.get(row)).copied().unwrap_or(state.offset),
                problems,
            );
            columns_by_relation.insert(&spec.relation, rows.iter_columns().collect());
        }
    }
    let declared =
        program.param_specs.keys().chain(program.params.keys()).chain(inputs.params.keys()).chain(&program.secrets);
    let declared_params: HashSet<_> =
        declared.map(|name| &**name).chain(columns_by_relation.into_values().flatten()).chain(["__run_id__"]).collect();
    lint_undeclared_params(program, &declared_params, &unresolved_params, problems);
}

/// Reports `value` if it is invalid for the parameter `name`. Returns whether it is valid.
fn lint_param_value(
    program: &Program,
    name: &str,
    value: &str,
    offset: Offset,
    describe_source: &dyn Fn() -> String,
    problems: &mut Problems,
) -> bool {
    let Some((spec, expected_type)) =
        program.param_specs.get(name).and_then(|spec| Some((spec, spec.describe_mismatch(value)?)))
    else {
        return true;
    };
    let suggestion = find_closest_match(value.trim(), spec.choices.iter().map(|choice| &**choice))
        .map(|choice| format!("did you mean {}?", quote_text(choice)));
    let problem = Problem::new_nonfatal_error(
        "bad_value",
        offset,
        format!("`{name}` should be {expected_type}, and {} is {}", describe_source(), quote_text(value)),
    );
    problems.add_problem(
        problem.with_hint(suggestion.unwrap_or_else(|| "fix the value, or the parameter's type".to_owned())),
    );
    false
}

/// Reports each column at its first invalid row only.
fn lint_worklist(
    program: &Program,
    relation: &str,
    rows: &Worklist,
    get_row_offset: &dyn Fn(usize) -> Offset,
    problems: &mut Problems,
) {
    let used_params = program.list_row_params(relation);
    let missing_params: Vec<_> = used_params
        .iter()
        .map(|name| &***name)
        .filter(|name| rows.iter_columns().all(|column| column != *name))
        .collect();
    for column in rows.iter_columns() {
        let get_cell = |row| rows.iter_row(row).find(|(name, _)| *name == column).map(|(_, value)| value);
        let find_first_row = || (0..rows.len()).find(|row| get_cell(*row).is_some()).unwrap_or(0);
        let is_read = used_params.iter().any(|name| ***name == *column);
        if let Some(suggestion) = find_closest_match(column, missing_params.iter().copied()).filter(|_| !is_read) {
            let message =
                format!("nothing reads the column `{column}` of `{relation}`, and no column gives `{suggestion}`");
            problems.add_problem(
                Problem::new_nonfatal_error("column_misfit", get_row_offset(find_first_row()), message)
                    .with_hint(format!("did you mean `{suggestion}`?")),
            );
        } else if let Some(row) = (0..rows.len()).find(|row| is_read && get_cell(*row).is_none()) {
            let message = format!(
                "row {} of `{relation}` has no `{column}`, so it would run on the program's default, or on none",
                row + 1
            );
            problems.add_problem(
                Problem::new_warning("column_misfit", get_row_offset(row), message)
                    .with_hint("give every row every column"),
            );
        }
        if program.param_specs.contains_key(column) {
            (0..rows.len()).all(|row| {
                lint_param_value(
                    program,
                    column,
                    get_cell(row).unwrap_or_default(),
                    get_row_offset(row),
                    &|| format!("in row {} of `{relation}` it", row + 1),
                    problems,
                )
            });
        }
    }
    if !used_params.is_empty() && missing_params.len() == used_params.len() && rows.iter_columns().next().is_some() {
        let message = format!("the loop over `{relation}` reads none of its columns, so every row would do the same");
        problems.add_problem(
            Problem::new_warning("column_misfit", get_row_offset(0), message)
                .with_hint(format!("it reads {}", crate::base::text::format_list(&missing_params))),
        );
    }
}

/// `unresolved_params` are not reported, because a worklist that is unavailable or empty may supply them.
fn lint_undeclared_params(
    program: &Program,
    declared_params: &HashSet<&str>,
    unresolved_params: &HashSet<&Name>,
    problems: &mut Problems,
) {
    let mut reported = HashSet::new();
    for state in program.states.values() {
        for name in
            state.list_params().into_iter().filter(|name| !declared_params.contains(&***name) && reported.insert(*name))
        {
            let mut candidates: Vec<_> = declared_params.iter().copied().filter(|_| !problems.is_full()).collect();
            candidates.sort_unstable();
            let message = format!("`{}` reads the parameter `{name}`, which nothing declares", state.id);
            match find_closest_match(name, candidates)
                .filter(|suggestion| suggestion.replace(char::is_numeric, "") != name.replace(char::is_numeric, ""))
            {
                _ if unresolved_params.contains(name) => {}
                Some(suggestion) => problems.add_problem(
                    Problem::new_nonfatal_error("undeclared_param", state.offset, message)
                        .with_hint(format!("did you mean `{suggestion}`?")),
                ),
                None => problems.add_problem(
                    Problem::new_warning("undeclared_param", state.offset, message)
                        .with_hint("declare it under `param_specs`, so that a run without it is refused"),
                ),
            }
        }
    }
}
