//! Loads the parameters and worklists that a user gives a run, and validates them against the program before it runs.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{BackendOptions, RunOptions, WorklistFile};
use crate::base::text::{find_closest_match, format_list, quote_text, to_compact_lowercase};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{Inputs, Secrets};
use crate::program::{Program, Worklist, read_params, read_worklist};

/// The options of the previous setup, and the inputs that were loaded from them.
#[derive(Clone, Copy)]
pub(super) struct PreviousInputs<'s> {
    pub options: &'s RunOptions,
    pub inputs: &'s Inputs,
}

/// Returns the parameters of `options.params_file`, overridden by `options.params`. Secret values are masked in the
/// result and in `options`.
pub(super) fn load_params(
    options: &mut RunOptions,
    program: &Program,
    previous: Option<PreviousInputs>,
) -> Result<IndexMap<Name, Name>> {
    let mut params = match &options.params_file {
        Some(path)
            if let Some(previous) = previous
                && previous.options.is_file_missing(path) =>
        {
            previous.inputs.params.clone()
        }
        Some(path) => read_params(path, &list_names(program.list_param_names()))?,
        None => IndexMap::new(),
    };
    mask_secret_params(&mut params, program)?;
    mask_secret_params(&mut options.params, program)?;
    params.extend(options.params.clone());
    if options.backend != BackendOptions::Recorded && !params.is_empty() {
        let declared_names = list_names(program.list_param_names());
        let missing_names: Vec<_> = declared_names.iter().copied().filter(|name| !params.contains_key(*name)).collect();
        let is_new_and_undeclared = |name: &&Name| {
            !declared_names.contains(&&***name)
                && previous.is_none_or(|previous| !previous.inputs.params.contains_key(*name))
        };
        params
            .keys()
            .filter(is_new_and_undeclared)
            .try_for_each(|name| check_name_spelling("parameter", name, &missing_names))?;
        params.iter().try_for_each(|(name, value)| check_choice_spelling(program, name, value))?;
    }
    Ok(params)
}

pub(super) fn load_worklists(
    options: &RunOptions,
    program: &Program,
    params: &IndexMap<Name, Name>,
    previous: Option<PreviousInputs>,
) -> Result<IndexMap<Name, Arc<Worklist>>> {
    let mut worklists = previous.map(|previous| previous.inputs.worklists.clone()).unwrap_or_default();
    for file in &options.worklists {
        if previous.is_some_and(|previous| previous.options.is_file_missing(&file.path)) {
            continue;
        }
        let relation = file.resolve_relation(program)?;
        let rows = file.read_rows(&relation, program, params)?;
        worklists.insert(relation, Arc::new(rows));
    }
    Ok(worklists)
}

impl WorklistFile {
    pub fn resolve_relation(&self, program: &Program) -> Result<Name> {
        let relations: IndexSet<_> =
            program.iter_loops().map(|spec| &spec.relation).chain(program.relations.keys()).collect();
        match (&self.relation, relations.first()) {
            (Some(relation), _) => {
                check_name_spelling("relation", relation, &list_names(relations)).map(|()| relation.clone())
            }
            (None, None) => {
                Err(Error::new(ErrorKind::InvalidInput, "a worklist was given, but the program has no loop")
                    .with_hint("leave out --worklist"))
            }
            (None, Some(only_relation)) if relations.len() == 1 => Ok((*only_relation).clone()),
            (None, _) => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("the program has several relations: {}", format_list(relations)),
            )
            .with_hint("write --worklist RELATION=FILE")),
        }
    }

    fn read_rows(&self, relation: &str, program: &Program, params: &IndexMap<Name, Name>) -> Result<Worklist> {
        let mut row_params = program.list_row_params(relation);
        // If the user gave every parameter that the loop reads, no row can fall back to a default of the program.
        if row_params.iter().all(|name| params.contains_key(*name)) {
            row_params.clear();
        }
        let rows = read_worklist(&self.path, &list_names(program.list_param_names()), &list_names(row_params))?;
        for row_index in (0..rows.len()).filter(|_| program.param_specs.values().any(|spec| !spec.choices.is_empty())) {
            rows.iter_row(row_index)
                .try_for_each(|(name, value)| check_choice_spelling(program, name, value))
                .map_err(|error| Error {
                    message: format!("{}: in row {}, {}", self.path.display(), row_index + 1, error.message),
                    ..error
                })?;
        }
        let secret = rows.iter_columns().find_map(|column| program.secrets.get(column));
        match secret {
            Some(secret) => Err(Error::from_file_error(
                "use",
                &self.path,
                format!("its column {secret} is a secret, and worklists are stored with the run"),
            )
            .with_hint(format!("remove the column, and export {}", Secrets::format_variable_name(secret)))),
            None => Ok(rows),
        }
    }
}

fn list_names<'a>(names: impl IntoIterator<Item = &'a Name>) -> Vec<&'a str> {
    names.into_iter().map(|name| &**name).collect()
}

/// Fails if `name` resembles one of `declared_names`. The runtime ignores an unknown name and uses the program's
/// defaults, so a typo would run on the wrong data. Names that differ only in their digits do not count as typos.
fn check_name_spelling(kind: &str, name: &str, declared_names: &[&str]) -> Result<()> {
    let strip_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    match find_closest_match(name, declared_names.iter().copied())
        .filter(|suggestion| !declared_names.contains(&name) && strip_digits(suggestion) != strip_digits(name))
    {
        Some(suggestion) => Err(Error::new(ErrorKind::Usage, format!("the program has no {kind} `{name}`"))
            .with_hint(format!("did you mean `{suggestion}`?"))),
        None => Ok(()),
    }
}

/// Guards compare exactly, so `south` instead of `South` would silently take another branch.
fn check_choice_spelling(program: &Program, name: &str, value: &str) -> Result<()> {
    let choices = program.param_specs.get(name).map_or(&[][..], |spec| &spec.choices);
    let normalize_text = |text: &str| to_compact_lowercase(text).trim_end_matches('.').to_owned();
    match choices
        .iter()
        .all(|choice| **choice != *value)
        .then(|| choices.iter().find(|choice| normalize_text(choice) == normalize_text(value)))
    {
        Some(Some(choice)) => Err(Error::new(
            ErrorKind::InvalidInput,
            format!("{} is not one of the choices of `{name}`", quote_text(value)),
        )
        .with_hint(format!("did you mean {}?", quote_text(choice)))),
        _ => Ok(()),
    }
}

/// A secret step never reads parameters, so the value given for a secret can be masked. Fails if another step reads it.
fn mask_secret_params(params: &mut IndexMap<Name, Name>, program: &Program) -> Result<()> {
    for (name, value) in params.iter_mut().filter(|(name, value)| program.secrets.contains(*name) && !value.is_empty())
    {
        if program.states.values().any(|state| state.list_params().contains(&name)) && **value != *Secrets::MASK {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("{name} is a secret, and parameters are stored with the run"),
            )
            .with_hint(format!(
                "mark the steps that type it `secret: true`, and export {}",
                Secrets::format_variable_name(name)
            )));
        }
        *value = Secrets::MASK.into();
    }
    Ok(())
}
