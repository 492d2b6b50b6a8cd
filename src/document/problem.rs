//! Errors and warnings found in a file, each with its offset.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;

use super::{Offset, SourceFile};
use crate::base::text::{format_count, to_printable};
use crate::base::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The file cannot be used.
    Error,
    /// An error for the `check` command, in a file that can still be debugged.
    #[serde(rename = "error")]
    NonFatalError,
    Warning,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
    pub offset: Offset,
}

impl Problem {
    pub fn new_error(code: &'static str, offset: Offset, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, message: message.into(), hint: None, offset }
    }

    pub fn new_nonfatal_error(code: &'static str, offset: Offset, message: impl Into<String>) -> Self {
        Self { severity: Severity::NonFatalError, ..Self::new_error(code, offset, message) }
    }

    pub fn new_warning(code: &'static str, offset: Offset, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::new_error(code, offset, message) }
    }

    pub fn with_hint(mut self, text: impl Into<String>) -> Self {
        self.hint = Some(text.into());
        self
    }

    /// Formats the problem as `file:line:column: message`.
    pub fn format_with_location(&self, source: &SourceFile) -> String {
        let (line, column) = source.compute_position(self.offset);
        format!("{}:{line}:{column}: {}", source.get_file_name(), self.message)
    }

    /// Renders the problem above its source line, in the style of a compiler diagnostic.
    pub fn render_snippet(&self, source: &SourceFile) -> String {
        let (line, column) = source.compute_position(self.offset);
        let text = to_printable(source.get_line(line));
        let start = text.char_indices().nth(column - 1).map_or(text.len(), |(offset, _)| offset);
        let token_length = text[start..].find([':', ',', ' ']).unwrap_or(text.len() - start);
        let path = source.path.to_string_lossy();
        let annotation =
            AnnotationKind::Primary.span(start..start + token_length).label(self.hint.as_deref().map(to_printable));
        let snippet = Snippet::source(&*text).line_start(line).path(to_printable(&path)).annotation(annotation);
        let level = if self.severity == Severity::Warning { Level::WARNING } else { Level::ERROR };
        Renderer::styled().render(&[level.primary_title(to_printable(&self.message)).id(self.code).element(snippet)])
    }
}

/// A file's problems, in the order found.
#[derive(Debug, Clone, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Beyond this count, a problem is added only if it is the first of its severity, to bound the time spent.
    const MAX_COUNT: usize = 1000;

    pub fn add_problem(&mut self, problem: Problem) {
        if !self.is_full() || !self.has_severity(problem.severity) {
            self.0.push(problem);
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= Self::MAX_COUNT
    }

    pub fn has_severity(&self, severity: Severity) -> bool {
        self.0.iter().rev().any(|problem| problem.severity == severity)
    }

    /// Returns the problems sorted by offset.
    pub fn list_sorted(&self) -> Vec<&Problem> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|problem| problem.offset);
        sorted
    }

    /// Fails if any problem has `Severity::Error`. The message is the first error's; the excerpt shows the first 20.
    pub fn check_no_errors(&self, source: &SourceFile) -> Result<()> {
        let mut errors = self.list_sorted();
        errors.retain(|problem| problem.severity == Severity::Error);
        let Some(first) = errors.first() else { return Ok(()) };
        let to_error = |problem: &&Problem| Error {
            hint: problem.hint.clone(),
            ..Error::new(ErrorKind::InvalidInput, problem.format_with_location(source))
        };
        let mut snippets: Vec<_> = errors.iter().take(20).map(|problem| problem.render_snippet(source)).collect();
        if errors.len() > snippets.len() {
            snippets.push(format!("and {}", format_count(errors.len() - snippets.len(), "more error")));
        }
        Err(Error {
            excerpt: Some(snippets.join("\n\n")),
            related_errors: errors[1..].iter().take(100).map(to_error).collect(),
            ..to_error(first)
        })
    }
}
