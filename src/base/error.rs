//! The error type of all user-facing failures.

use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// A command line or a command is malformed.
    Usage,
    /// The content of a file or a value cannot be used.
    InvalidInput,
    /// The command does not apply to the run's current state.
    InvalidState,
    /// A safety rule forbids the operation.
    Refused,
    NotFound,
    /// Another process holds the run.
    Locked,
    Corrupt,
    /// The data is encrypted, and no key is set.
    MissingKey,
    /// The key is wrong, or the encrypted data is damaged or has an unknown format.
    Decryption,
    Unsupported,
    Interrupted,
    Io,
    /// The driver of a live app failed.
    Driver,
    /// A record store, an API or a model failed.
    Service,
}

/// States what failed and where, with a hint for the fix. A failure of the debugged workflow is never an
/// `Error`: it is recorded as a moment.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The source lines that contain the error, formatted for printing below `message`.
    pub excerpt: Option<String>,
    /// Further errors in the same file.
    pub related_errors: Vec<Error>,
    /// The lower-level error, which `message` already describes.
    #[source]
    pub source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, excerpt: None, related_errors: Vec::new(), source: None }
    }

    /// Builds the error "cannot `verb` `path`: `cause`". A `cause` that is not an I/O error is about the file's content.
    pub fn from_file_error(verb: &str, path: &Path, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let cause = cause.into();
        let kind = match cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
            Some(std::io::ErrorKind::NotFound) => ErrorKind::NotFound,
            Some(_) => ErrorKind::Io,
            None => ErrorKind::InvalidInput,
        };
        Self::new(kind, format!("cannot {verb} {}: {cause}", path.display())).with_source(cause)
    }

    pub fn with_hint(mut self, text: impl Into<String>) -> Self {
        self.hint = Some(text.into());
        self
    }

    pub fn with_source(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.source = Some(Arc::from(source.into()));
        self
    }

    /// Formats the message and the hint as one line.
    pub fn format_line(&self) -> String {
        match &self.hint {
            Some(hint) => format!("{}; {hint}", self.message),
            None => self.message.clone(),
        }
    }
}
