//! The settings and helpers that all kinds of record store share.

use std::path::Path;

use url::Url;

use crate::base::Name;
use crate::document::{Node, Problem};
use crate::engine::{Record, UnreadPage};
use crate::program::PythonRegex;

/// The command-line flags that override the deployment file's `effects` section.
pub struct StoreOverrides<'a> {
    pub kind: Option<&'a str>,
    pub base_url: Option<&'a Url>,
    pub root: Option<&'a Path>,
    /// The directory against which the file's relative paths are resolved.
    pub base_directory: &'a Path,
}

pub enum StoreAddress<'s> {
    Url(&'s Url),
    Path(&'s Path),
    /// A database server's hosts and ports, and the database's name.
    Database(String),
}

/// The result of one read of a store.
#[derive(Debug, Default)]
pub struct RecordListing {
    pub records: Vec<Record>,
    pub unread_page: Option<UnreadPage>,
}

impl From<Vec<Record>> for RecordListing {
    fn from(records: Vec<Record>) -> Self {
        Self { records, unread_page: None }
    }
}

/// The fields whose values may not be stored or shown.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct RedactionRule {
    redacted_fields: Vec<Name>,
    /// If it is set, all other fields are redacted.
    allowed_fields: Option<Vec<Name>>,
}

impl RedactionRule {
    /// Returns `None` if `effects` redacts no field.
    pub fn from_node(effects: &Node) -> Option<Self> {
        let list_names = |node: &Node| node.get_items().iter().filter_map(Node::to_name).collect::<Vec<_>>();
        let redacted_fields = list_names(&effects["evidence_redact_fields"]);
        let allowed_fields = effects["evidence_keep_fields"].as_option().map(list_names);
        (!redacted_fields.is_empty() || allowed_fields.is_some()).then_some(Self { redacted_fields, allowed_fields })
    }

    pub fn covers_field(&self, field: &str) -> bool {
        let has_field = |names: &Vec<Name>| names.iter().any(|name| **name == *field);
        has_field(&self.redacted_fields) || !self.allowed_fields.as_ref().is_none_or(has_field)
    }
}

pub(super) type StoreParams = [(Name, String)];

pub(super) fn find_param_value<'p>(params: &'p StoreParams, name: &str) -> Option<&'p str> {
    params.iter().find(|(param_name, _)| **param_name == *name).map(|(_, value)| &**value)
}

pub(super) fn build_setting_problem(node: &Node, message: impl Into<String>) -> Problem {
    Problem::new_error("deployment", node.offset, message)
}

pub(super) fn build_missing_setting_problem(effects: &Node, setting: &str) -> Problem {
    build_setting_problem(&effects["kind"], format!("the record store needs {setting}"))
}

/// Compiles the regular expression in `node`, if it has one.
pub(super) fn parse_pattern_node(node: &Node) -> Result<Option<PythonRegex>, Problem> {
    let result = node.as_text().map(PythonRegex::new).transpose();
    result.map_err(|cause| build_setting_problem(node, format!("this is not a valid pattern: {cause}")))
}

pub(super) fn parse_text_map(node: &Node) -> Vec<(Name, Name)> {
    node.iter_entries().map(|(key, value)| (key.into(), value.as_str().into())).collect()
}

pub(super) fn read_env_variable(variable: &str) -> Result<String, String> {
    let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
    value.ok_or_else(|| format!("the variable {variable}, which the deployment names, is not set"))
}

pub(super) type SqlResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) fn get_query_param<'p>(params: &'p StoreParams, name: &str) -> SqlResult<&'p str> {
    Ok(find_param_value(params, name).ok_or_else(|| format!("sql_query_params has no {name}"))?)
}
