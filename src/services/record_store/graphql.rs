//! A record store that runs one GraphQL query.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::endpoint::StoreEndpoint;
use super::options::{StoreOverrides, StoreParams, build_missing_setting_problem, build_setting_problem};
use crate::base::Name;
use crate::base::text::quote_text;
use crate::document::{Node, Problem};
use crate::engine::Record;
use crate::services::http::RedirectPolicy;
use crate::services::python_json::{get_by_dotted_path, to_record};

/// Matches a comment, a block string, a string, a name or a brace.
static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"#[^\r\n]*|"""(?s:\\"""|.)*?"""|"(?s:[^"\\]|\\.)*"|[_A-Za-z][_0-9A-Za-z]*|[{}]"#)
        .expect("the pattern is valid")
});

#[derive(Debug, Clone, PartialEq)]
pub(super) struct GraphqlRecordStore {
    pub endpoint: StoreEndpoint,
    query: String,
    records_path: Name,
}

/// Returns the keyword of the first definition in `document` that is not read-only.
fn find_writing_operation(document: &str) -> Option<&str> {
    let mut depth = 0_usize;
    let mut is_definition_start = true;
    for token in TOKEN_PATTERN.find_iter(document).map(|token| token.as_str()) {
        match token {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            _ if token.starts_with(['#', '"']) => continue,
            _ if is_definition_start && ["mutation", "subscription"].contains(&&*token.to_lowercase()) => {
                return Some(token);
            }
            _ => {}
        }
        is_definition_start = token == "}" && depth == 0;
    }
    None
}

/// True if Python converts `value` to `True`.
fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(boolean) => *boolean,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

impl GraphqlRecordStore {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        let endpoint = StoreEndpoint::from_node(effects, overrides)?;
        let query = effects["graphql_query"].as_str();
        if query.trim().is_empty() {
            return Err(build_missing_setting_problem(effects, "graphql_query"));
        }
        if let Some(keyword) = find_writing_operation(query) {
            return Err(build_setting_problem(&effects["graphql_query"], format!("the query contains a {keyword}"))
                .with_hint("a record store is read-only"));
        }
        Ok(Self { endpoint, query: query.to_owned(), records_path: effects["graphql_records_path"].as_str().into() })
    }

    pub fn read_records(&self, params: &StoreParams) -> Result<Vec<Record>, String> {
        let variables: Map<_, _> = params.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
        let payload = json!({"query": self.query, "variables": variables});
        let mut request =
            self.endpoint.build_request("POST", self.endpoint.base_url.clone())?.with_json_body(Some(&payload));
        request.redirect_policy = RedirectPolicy::WithRepeat;
        let body = self.endpoint.session.fetch_json(&request)?;
        if is_truthy(&body["errors"]) {
            let message =
                body["errors"][0]["message"].as_str().map_or_else(|| body["errors"].to_string(), str::to_owned);
            return Err(request.format_error(format!("returned the GraphQL error {}", quote_text(&message))));
        }
        let items = get_by_dotted_path(&body, &self.records_path).as_array();
        let records = items.and_then(|items| items.iter().map(|item| item.as_object().map(to_record)).collect());
        records.ok_or_else(|| {
            request.format_error(format!("returned no list of objects at graphql_records_path, {}", self.records_path))
        })
    }
}

#[test]
fn finds_writing_operation_only_at_start_of_definition() {
    for (document, expected) in [
        ("query mutation { mutation(a: \"} mutation\") { id } }", None),
        ("# mutation\n{ a(b: \"\"\" \\\"\"\" } mutation \"\"\") }", None),
        ("{ a }, Mutation { b }", Some("Mutation")),
        ("# a\rsubscription { b }", Some("subscription")),
    ] {
        assert_eq!(find_writing_operation(document), expected, "{document}");
    }
}
