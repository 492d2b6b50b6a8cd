//! Detects a step that would send the recording's example although the user gave a value for it.

use super::{Hazard, IntendedSource, Scope, ValueOrigin};
use crate::base::text::find_closest_match;
use crate::program::Step;

/// True if `given_name` is a misspelling of `param`, or one has all words of the other, as `note_text` and `note` do.
fn is_similar_name(given_name: &str, param: &str) -> bool {
    let split_words = |name: &str| -> Vec<String> {
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let given_words = split_words(given_name);
    let param_words = split_words(param);
    let contains_words =
        |all: &[String], part: &[String]| !part.is_empty() && part.iter().all(|word| all.contains(word));
    let given_letters = given_words.concat();
    let param_letters = param_words.concat();
    find_closest_match(&given_letters, [&*param_letters]).is_some()
        || find_closest_match(&param_letters, [&*given_letters]).is_some()
        || contains_words(&given_words, &param_words)
        || contains_words(&param_words, &given_words)
}

/// Returns the given name or the worklist column that was probably meant for `param`.
fn find_intended_source(param: &str, scope: &Scope) -> Option<IntendedSource> {
    let declared_params = scope.program.list_param_names();
    let is_misspelling =
        |name: &&str| is_similar_name(name, param) && declared_params.iter().all(|declared| ***declared != **name);
    for row in scope.iter_rows() {
        let worklist = scope.inputs.find_worklist(scope.program, &row.relation)?;
        if worklist.iter_columns().any(|column| column == param) {
            return Some(IntendedSource::MissingCell { relation: row.relation.clone(), row_index: row.index });
        }
        if let Some(column) = worklist.iter_columns().find(is_misspelling) {
            return Some(IntendedSource::UnreadColumn { relation: row.relation.clone(), column: column.into() });
        }
    }
    let given_name = scope.inputs.params.keys().map(|name| &**name).find(is_misspelling)?;
    Some(IntendedSource::UnreadParam { name: given_name.into() })
}

pub(super) fn find_example_hazards(step: &Step, is_api_request: bool, scope: &Scope) -> Vec<Hazard> {
    let build_hazard = |param: &crate::base::Name| {
        let (value, ValueOrigin::Example | ValueOrigin::Default, _) = scope.trace_value(param)? else { return None };
        let source = find_intended_source(param, scope)?;
        Some(Hazard::ExampleValue { step_id: step.id.clone(), param: param.clone(), value: value.into(), source })
    };
    step.list_sent_params(is_api_request).filter_map(build_hazard).collect()
}
