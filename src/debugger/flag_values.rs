//! Parsers and conversions shared by the groups of flags.

use std::path::{Path, PathBuf};

use crate::base::{Error, ErrorKind, Name, Result};

pub(super) fn parse_param_assignment(text: &str) -> Result<(Name, Name), &'static str> {
    text.split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}

/// Converts a clap error to an `Error`, without its usage lines.
pub fn convert_usage_error(error: &clap::Error) -> Error {
    Error::new(ErrorKind::Usage, error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
}

pub(super) fn resolve_absolute_path(path: &Path) -> Result<PathBuf> {
    path.metadata().and_then(|_| std::path::absolute(path)).map_err(|cause| Error::from_file_error("read", path, cause))
}
