//! Utilities for every layer: the error type, pixel geometry, safe file access, encryption and styled text.

pub mod dates;
mod duration;
pub mod encryption;
mod error;
mod file_source;
pub mod files;
mod ids;
mod patterns;
mod region;
mod row_path;
mod styled_text;
pub mod text;
mod wrap;

pub use duration::to_duration;
pub use error::{Error, ErrorKind, Result};
pub use file_source::{FileHandle, FileSource, SealedSet, SealedSetKind, strip_encrypted_suffix};
pub use ids::{ForkId, RecordsVersion, RunId, SetupId};
pub use patterns::{compile_pattern, is_full_match};
pub use region::{MAX_COORDINATE, Point, Region, compute_distance};
pub use row_path::RowPath;
pub use styled_text::{Line, Span, TextRole};
pub use wrap::clip_spans;

/// Shared, immutable text: an id, a parameter's value, a line on a screen.
pub type Name = std::sync::Arc<str>;
