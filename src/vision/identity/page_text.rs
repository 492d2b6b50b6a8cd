//! The first tier: compares a row's DOM text, and the ids in its markup, with the recorded `RowIdentity`.

use fancy_regex::{NoExpand, Regex, escape};

use super::params::{IdentityParams, MIN_VALUE_LENGTH, list_compact_chars};
use super::tokens::build_hasher;
use crate::base::Name;
use crate::program::RowIdentity;

fn normalize_text(text: &str) -> String {
    caseless::default_case_fold_str(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Replaces each whole-word occurrence of the value of one of `names` in `row` with a placeholder. Returns `None` if a
/// value is unset, absent from `row`, or shorter than `MIN_VALUE_LENGTH`.
pub(super) fn replace_param_values<'v>(
    row: &str,
    names: &[Name],
    get_value: impl Fn(&str) -> Option<&'v Name>,
    ignores_case: bool,
) -> Option<String> {
    let flags = if ignores_case { "(?i)" } else { "" };
    let mut values: Vec<_> = names.iter().map(|name| Some((name, get_value(name)?))).collect::<Option<_>>()?;
    values.sort_by_key(|(_, value)| std::cmp::Reverse(value.chars().count()));
    values.into_iter().try_fold(row.to_owned(), |row, (name, value)| {
        let pattern = Regex::new(&format!(r"{flags}(?<!\w){}(?!\w)", escape(value))).ok()?;
        let replaced = pattern.try_replacen(&row, 0, NoExpand(&format!("__OPENADAPT_PARAM_{name}__"))).ok()?;
        (replaced != row && list_compact_chars(value).len() >= MIN_VALUE_LENGTH).then(|| replaced.into_owned())
    })
}

pub fn is_recorded_row(identity: &RowIdentity, row: &str, params: &IdentityParams) -> bool {
    match identity.salt.as_deref().and_then(build_hasher) {
        Some(hash) => replace_param_values(row, &identity.params, |name| params.get_value(name), true)
            .is_some_and(|row| hash(&normalize_text(&row))[..16] == *identity.text),
        None => normalize_text(row) == normalize_text(&identity.text),
    }
}

/// True if `record_key` is the one that `identity` recorded, or if it recorded none.
pub fn is_recorded_key(identity: &RowIdentity, record_key: &str) -> bool {
    let recorded = identity.record_key.as_ref().zip(identity.salt.as_deref().and_then(build_hasher));
    recorded.is_none_or(|(expected_hash, hash)| hash(&format!("record_key|{record_key}")) == **expected_hash)
}
