//! File patterns, with the rules of `pathlib.Path.glob` in Python 3.11.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::Pattern;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct FilePattern(Vec<PatternComponent>);

#[derive(Debug, Clone, PartialEq)]
enum PatternComponent {
    Literal(String),
    Wildcard(Pattern),
    /// `**`: a directory and all below it, without following symbolic links.
    Descendants,
}

/// Escapes each `[` that starts no character class.
fn normalize_wildcards(component: &str) -> String {
    let mut normalized = String::new();
    let mut rest = component;
    while let Some(character) = rest.chars().next() {
        let members_start = if rest.starts_with("[!") { 2 } else { 1 };
        let find_class_end = || rest[members_start..].char_indices().skip(1).find(|(_, member)| *member == ']');
        let (token, length) = match character {
            '[' => {
                find_class_end().map_or(("[[]", 1), |(end, _)| (&rest[..=members_start + end], members_start + end + 1))
            }
            _ => (&rest[..character.len_utf8()], character.len_utf8()),
        };
        normalized += token;
        rest = &rest[length..];
    }
    normalized
}

/// Lists the entries of `directory`. One that is missing, or may not be read, has none.
fn list_entries(directory: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match std::fs::read_dir(directory) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => Ok(Vec::new()),
        result => result?.collect(),
    }
}

impl FilePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        if pattern.is_empty() || Path::new(pattern).has_root() {
            return Err("a file pattern must be a relative path".to_owned());
        }
        let parse_component = |component: &str| match component {
            "**" => Ok(PatternComponent::Descendants),
            _ if component.contains("**") => Err("`**` must be a whole component of the pattern".to_owned()),
            _ if component.contains(['*', '?', '[']) => Pattern::new(&normalize_wildcards(component))
                .map(PatternComponent::Wildcard)
                .map_err(|cause| cause.to_string()),
            _ => Ok(PatternComponent::Literal(component.to_owned())),
        };
        let components = pattern.split(std::path::is_separator).filter(|component| !matches!(*component, "" | "."));
        components.map(parse_component).collect::<Result<_, _>>().map(Self)
    }

    /// Lists the regular files below `root` that match, in sorted order.
    pub fn list_files(&self, root: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = BTreeSet::from([root.to_owned()]);
        for component in &self.0 {
            let mut pending = Vec::from_iter(std::mem::take(&mut paths));
            while let Some(path) = pending.pop() {
                match component {
                    PatternComponent::Literal(name) => drop(paths.insert(path.join(name))),
                    PatternComponent::Wildcard(pattern) => {
                        let entries = list_entries(&path)?.into_iter();
                        let matches = entries.filter(|entry| pattern.matches(&entry.file_name().to_string_lossy()));
                        paths.extend(matches.map(|entry| entry.path()));
                    }
                    PatternComponent::Descendants if path.is_dir() && paths.insert(path.clone()) => {
                        let entries = list_entries(&path)?.into_iter();
                        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                        pending.extend(directories.map(|entry| entry.path()));
                    }
                    PatternComponent::Descendants => {}
                }
            }
        }
        Ok(paths.into_iter().filter(|path| path.is_file()).collect())
    }
}
