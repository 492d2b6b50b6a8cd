//! A record store that reads a JSON list from a REST endpoint, with optional pagination.

use serde_json::Value;
use ureq::http::{HeaderMap, header};

use super::endpoint::{MAX_PAGES, StoreEndpoint, check_total};
use super::options::{RecordListing, StoreOverrides, StoreParams, find_param_value};
use crate::base::Name;
use crate::base::text::format_list;
use crate::document::{Node, Problem};
use crate::engine::UnreadPage;
use crate::program::fill_url;
use crate::services::http::{self, RedirectPolicy};
use crate::services::python_json::{get_by_dotted_path, to_record};

/// How deep in a response's objects a link to the next page is searched for.
const MAX_LINK_DEPTH: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct RestRecordStore {
    pub endpoint: StoreEndpoint,
    path: String,
    /// The locations in a response of the record list, the next page's link, and the total record count.
    records_key: Option<Name>,
    next_link_path: Option<Name>,
    total_path: Option<Name>,
}

/// Returns the keys that lead to a non-empty string in `node`, of which one contains "next".
fn find_next_link_keys(node: &Value, is_below_next: bool, depth: usize) -> Option<Vec<&str>> {
    match node {
        Value::String(link) if is_below_next && link.contains(['/', '?']) => Some(Vec::new()),
        Value::Object(entries) if depth < MAX_LINK_DEPTH => entries.iter().find_map(|(key, child)| {
            let keys = find_next_link_keys(child, is_below_next || key.to_lowercase().contains("next"), depth + 1)?;
            Some([vec![&**key], keys].concat())
        }),
        _ => None,
    }
}

/// Finds a link to a further page in the last response of a read.
fn find_unread_page(body: &Value, headers: &HeaderMap) -> Option<UnreadPage> {
    let is_next_link = |value: &header::HeaderValue| {
        String::from_utf8_lossy(value.as_bytes()).replace('"', "").to_lowercase().contains("rel=next")
    };
    match find_next_link_keys(body, false, 0) {
        Some(keys) if keys.iter().any(|key| key.contains('.')) => Some(UnreadPage::DottedKey(keys.join(".").into())),
        Some(keys) => Some(UnreadPage::OtherPath(keys.join(".").into())),
        None => headers.get_all(header::LINK).iter().any(is_next_link).then_some(UnreadPage::LinkHeader),
    }
}

impl RestRecordStore {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        Ok(Self {
            endpoint: StoreEndpoint::from_node(effects, overrides)?,
            path: effects["records_path"].as_str().to_owned(),
            records_key: effects["records_key"].to_name(),
            next_link_path: effects["records_next_path"].to_name(),
            total_path: effects["records_total_path"].to_name(),
        })
    }

    fn get_items<'v>(&self, body: &'v Value) -> Result<&'v Vec<Value>, String> {
        let items = self.records_key.as_ref().map_or(body, |key| &body[&**key]).as_array();
        items.ok_or_else(|| match body {
            Value::Array(_) => "returned a bare list, which needs `records_key: null`".to_owned(),
            Value::Object(entries) => {
                format!("returned no list at records_key; its keys are: {}", format_list(entries.keys()))
            }
            _ => "returned no list at records_key".to_owned(),
        })
    }

    pub fn read_records(&self, params: &StoreParams) -> Result<RecordListing, String> {
        // Without parameters the path is no template, so its braces are literal.
        let path = match params {
            [] => self.path.clone(),
            _ => fill_url(&self.path, &|name| find_param_value(params, name).map(str::to_owned))?,
        };
        let mut request = self.endpoint.build_request("GET", http::join_url(&self.endpoint.base_url, &path)?)?;
        if self.endpoint.auth.is_some() {
            request.redirect_policy = RedirectPolicy::Never;
        }
        let mut records = Vec::new();
        let mut listed_count = 0;
        let mut total = None;
        for page_index in 0..MAX_PAGES {
            let response = self.endpoint.session.fetch_response(&request)?;
            let body = request.parse_response(&response)?;
            let items = self.get_items(&body).map_err(|problem| request.format_error(problem))?;
            records.extend(items.iter().filter_map(Value::as_object).map(to_record));
            listed_count += items.len();
            if let Some(path) = self.total_path.as_ref().filter(|_| page_index == 0) {
                let stated_total = get_by_dotted_path(&body, path).as_i64();
                total =
                    Some(stated_total.ok_or_else(|| format!("the reply has no total at records_total_path, {path}"))?);
            }
            let link = self.next_link_path.as_ref().map(|path| get_by_dotted_path(&body, path));
            let Some(link) = link.filter(|link| !link.is_null() && *link != "") else {
                let unread_page = find_unread_page(&body, response.headers());
                check_total(total, listed_count).map_err(|problem| match &unread_page {
                    Some(page) => format!("{problem}: {}", page.format_message()),
                    None => problem,
                })?;
                return Ok(RecordListing { records, unread_page });
            };
            request.url = self.endpoint.check_next_url(link.as_str().and_then(|link| request.url.join(link).ok()))?;
        }
        Err(format!("there are more than {MAX_PAGES} pages"))
    }
}
