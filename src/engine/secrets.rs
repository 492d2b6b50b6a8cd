//! Secret values, and their redaction from everything that is stored or displayed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use regex::Regex;

use super::secret_encodings::build_secret_pattern;
use crate::base::Name;

/// Private-use characters that delimit a secret's name where it replaces the secret's value.
const NAME_START: char = '\u{f8f0}';
const NAME_END: char = '\u{f8f1}';

#[derive(Clone, Default)]
pub struct Secrets {
    /// Names and values, longest value first.
    entries: Vec<(Name, Name)>,
    /// Matches any value in any encoding. It is compiled on first use.
    pattern: Arc<OnceLock<Regex>>,
}

impl Secrets {
    pub const MASK: &str = "***";

    /// A secret with an empty value counts as unbound.
    pub fn new(entries: impl IntoIterator<Item = (Name, Name)>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        entries.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self { entries, pattern: Arc::default() }
    }

    /// Returns the name of the environment variable for the secret `name`.
    pub fn format_variable_name(name: &str) -> String {
        let sanitized: String = name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        format!("OPENADAPT_FLOW_SECRET_{}", sanitized.to_uppercase())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get_value(&self, name: &str) -> Option<&Name> {
        self.entries.iter().find(|(entry_name, _)| **entry_name == *name).map(|(_, value)| value)
    }

    /// Returns the byte range of each occurrence of a secret in `text`, in any encoding.
    pub fn find_occurrences<'t>(&'t self, text: &'t str) -> impl Iterator<Item = Range<usize>> + 't {
        let compile_pattern = || build_secret_pattern(self.entries.iter().map(|(_, value)| &**value));
        let pattern = (!self.is_empty()).then(|| self.pattern.get_or_init(compile_pattern));
        pattern.into_iter().flat_map(move |pattern| pattern.find_iter(text)).map(|occurrence| occurrence.range())
    }

    /// Replaces each secret's value with its name, which [`Self::reveal_text`] undoes. An encoded value is replaced
    /// with the empty name, and is revealed as the mask.
    pub fn conceal_text(&self, text: &Name) -> Name {
        let mut concealed = String::new();
        let mut copied_length = 0;
        for range in self.find_occurrences(text) {
            let secret = self.entries.iter().find(|(_, value)| **value == text[range.clone()]);
            let name = secret.map_or("", |(name, _)| name);
            concealed += &format!("{}{NAME_START}{name}{NAME_END}", &text[copied_length..range.start]);
            copied_length = range.end;
        }
        if copied_length == 0 { text.clone() } else { (concealed + &text[copied_length..]).into() }
    }

    /// True if `text` equals `expected`, or could before its secrets were concealed.
    pub fn could_equal(text: &str, expected: &str) -> bool {
        text == expected
            || Self::is_concealed(text) && Self::could_equal_masked(&Self::mask_concealed_text(&text.into()), expected)
    }

    /// True if `expected` results from `masked` when each mask is replaced with some text.
    pub fn could_equal_masked(masked: &str, expected: &str) -> bool {
        let Some((prefix, rest)) = masked.split_once(Self::MASK) else { return masked == expected };
        let (middle, suffix) = rest.rsplit_once(Self::MASK).unwrap_or(("", rest));
        let remainder = expected.strip_prefix(prefix).and_then(|remainder| remainder.strip_suffix(suffix));
        remainder.filter(|remainder| !remainder.is_empty()).is_some_and(|remainder| {
            let mut parts = middle.split(Self::MASK);
            parts.try_fold(remainder, |remainder, part| Some(remainder.split_once(part)?.1)).is_some()
        })
    }

    pub(super) fn is_concealed(text: &str) -> bool {
        text.contains(NAME_START)
    }

    /// Replaces each concealed name with its value. The error is the name of a secret that is not bound.
    pub fn reveal_text(&self, text: &Name) -> Result<Name, Name> {
        replace_names(text, |name| match self.get_value(name) {
            Some(value) => Ok(&**value),
            None if name.is_empty() => Ok(Self::MASK),
            None => Err(name.into()),
        })
    }

    /// Reveals the secrets in `text`, or leaves it concealed if one is not bound.
    pub fn reveal_if_bound(&self, text: &Name) -> Name {
        self.reveal_text(text).unwrap_or_else(|_| text.clone())
    }

    /// Replaces each concealed name in `text` with the mask, for display.
    pub fn mask_concealed_text(text: &Name) -> Name {
        replace_names(text, |_| Ok(Self::MASK)).unwrap_or_else(|name| name)
    }

    pub fn mask_text(&self, text: &Name) -> Name {
        Self::mask_concealed_text(&self.conceal_text(text))
    }

    pub fn is_present_in(&self, text: &str) -> bool {
        self.find_occurrences(text).next().is_some()
    }
}

fn replace_names<'v>(text: &Name, get_replacement: impl Fn(&str) -> Result<&'v str, Name>) -> Result<Name, Name> {
    let mut replaced = String::new();
    let mut rest = &**text;
    while let Some((before, (name, after))) =
        rest.split_once(NAME_START).and_then(|(before, after)| Some((before, after.split_once(NAME_END)?)))
    {
        replaced.extend([before, get_replacement(name)?]);
        rest = after;
    }
    Ok(if rest.len() == text.len() { text.clone() } else { (replaced + rest).into() })
}
