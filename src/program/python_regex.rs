//! Regular expressions in the syntax of Python's `re` module.

use crate::base::compile_pattern;

#[derive(Debug, Clone)]
pub struct PythonRegex(fancy_regex::Regex);

impl PartialEq for PythonRegex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl PythonRegex {
    /// Compiles `pattern`. The error describes why it is invalid.
    pub fn new(pattern: &str) -> Result<Self, String> {
        compile_pattern(pattern).map(Self)
    }

    /// Equivalent to `re.search`. Fails if the search backtracks too often.
    pub fn has_match(&self, text: &str) -> Result<bool, String> {
        self.0.is_match(text).map_err(|cause| cause.to_string())
    }

    /// Returns each named group of the first match in `text`. A group that did not participate is empty.
    pub fn find_named_groups<'t>(&self, text: &'t str) -> Result<Option<Vec<(&str, &'t str)>>, String> {
        let captures = self.0.captures(text).map_err(|cause| cause.to_string())?;
        Ok(captures.map(|captures| {
            let names = self.0.capture_names().flatten();
            names.map(|name| (name, captures.name(name).map_or("", |group| group.as_str()))).collect()
        }))
    }

    /// Returns the first group of each match in `text`.
    pub fn list_first_groups<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let matches = self.0.captures_iter(text).map_while(Result::ok);
        matches.filter_map(|captures| Some(captures.get(1)?.as_str())).collect()
    }
}

#[test]
fn searches_as_python_does() {
    for (pattern, text, expected) in [
        ("END$", "a\nEND\n", true),
        ("END$", "END\n\n", false),
        (r"END\Z", "END\n", false),
        (r"(?m)^M\w+r$", "a\nMüller\nb", true),
        ("(?i)MÜLLER", "Müller", true),
        (r"(?<!un)paid(?=,)", "unpaid, paid.", false),
        (r"(?P<digit>\d)(?P=digit)", "122", true),
        (r"\<b\>", "<b>", true),
        (r#"{"id": \d{,2}}"#, r#"{"id": 12}"#, true),
        (r"^[][a&&b$]+$", "[&]$", true),
        (r"[^]]", "]", false),
        (r"(?x) a [ ] b", "a b", true),
    ] {
        assert_eq!(PythonRegex::new(pattern).unwrap().has_match(text), Ok(expected), "{pattern}");
    }
    assert!(PythonRegex::new("(").is_err());
}
