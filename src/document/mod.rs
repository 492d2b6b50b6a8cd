//! JSON and YAML files as trees with source offsets, validated against a field table.
//! Independent of workflows.

mod extent;
mod json;
mod json_schema;
mod node;
mod parse;
mod problem;
pub mod schema;
mod source;
mod splice;
mod validate;
mod yaml;

pub use json_schema::DialectRules;
pub use node::{Node, NodeValue, format_python_float, is_unsafe_integer};
pub use parse::parse_source;
pub use problem::{Problem, Problems, Severity};
pub use source::{Format, Offset, SourceFile};
pub use splice::{KeyPath, get_value_at, parse_values, splice_value};
pub use validate::{UnknownKey, ValidationHooks, validate_tree};
