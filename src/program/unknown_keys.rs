//! Reports unknown keys, which OpenAdapt ignores silently.

use super::Program;
use crate::document::{Format, Problem, Problems, UnknownKey};

/// A probable misspelling of a field is an error. Any other unknown key is a warning, and only in
/// YAML, since other releases of OpenAdapt write additional keys to JSON.
pub fn report_unknown_keys(unknown_keys: &[UnknownKey], format: Format, problems: &mut Problems) {
    for unknown_key in unknown_keys {
        let message = format!("the runtime ignores `{}`", unknown_key.key);
        match unknown_key.suggestion {
            Some(suggestion) => problems.add_problem(
                Problem::new_nonfatal_error("misspelt_key", unknown_key.offset, message)
                    .with_hint(format!("did you mean `{suggestion}`?")),
            ),
            None if format == Format::Yaml => problems.add_problem(
                Problem::new_warning("unknown_key", unknown_key.offset, message)
                    .with_hint("remove it, or make it a comment"),
            ),
            None => {}
        }
    }
}

/// Attaches each misspelt key to the state that contains it, which raises the hazard when it runs.
/// `find_state` returns the id of the state that contains a key.
pub fn attach_misspelt_keys<'a>(
    program: &mut Program,
    unknown_keys: &[UnknownKey],
    find_state: impl Fn(&UnknownKey) -> Option<&'a str>,
) {
    for unknown_key in unknown_keys {
        let Some(suggestion) = unknown_key.suggestion else { continue };
        let (line, _) = program.source.compute_position(unknown_key.offset);
        let message =
            format!("`{}` on line {line} is ignored; `{suggestion}` was probably meant", unknown_key.key).into();
        match find_state(unknown_key).and_then(|id| program.states.get_mut(id)) {
            Some(state) => state.misspelt_keys.push(message),
            None => program.misspelt_keys.push(message),
        }
    }
}
