//! Matches the keys and column headings of input files to a program's parameters.

/// Returns the name in `param_names` that `key`, a JSON key or a column heading, refers to. Differences of case, and
/// spaces or hyphens for underscores, are ignored unless they distinguish two parameters.
pub(super) fn match_param_name<'a>(key: &str, param_names: &[&'a str]) -> Option<&'a str> {
    let normalize_name = |name: &str| name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_");
    let normalized = normalize_name(key);
    let mut candidates = param_names.iter().copied().filter(|name| normalize_name(name) == normalized);
    param_names
        .iter()
        .copied()
        .find(|name| *name == key)
        .or_else(|| candidates.next().filter(|_| candidates.next().is_none()))
}
