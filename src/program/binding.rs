//! A step's API binding, and the request that it produces from a run's parameter values.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Effect, FormPrecheck, WebForm};
use crate::base::Name;
use crate::base::text::quote_text;

/// All characters except those that are unreserved in a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug)]
pub struct ApiBinding {
    /// The request, with a `{param}` placeholder for each value.
    pub template: ApiRequest,
    pub effects: Vec<Effect>,
    /// If true, the step halts when the API is unavailable, instead of falling back to the screen.
    pub is_required: bool,
    /// Present if the binding posts a web form in the browser's session, in place of a range of steps.
    pub web_form: Option<WebForm>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ApiRequest {
    pub method: Name,
    pub url: String,
    pub query: Vec<(Name, String)>,
    pub headers: Vec<(Name, String)>,
    pub body: Option<Value>,
    /// The accepted HTTP statuses. If empty, any 2xx status is accepted.
    pub expected_statuses: Vec<i64>,
    pub timeout: f64,
}

/// Returns the value of a parameter, given its name.
pub type ParamLookup<'v> = &'v dyn Fn(&str) -> Option<String>;

/// Replaces each `{name}` in `template`. A doubled brace is a literal brace, as in Python's `format`.
pub(super) fn fill_template(
    template: &str,
    get_value: &dyn Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some(offset) = rest.find(['{', '}']) {
        let brace = &rest[offset..=offset];
        let after = &rest[offset + 1..];
        filled += &rest[..offset];
        rest = match after.split_once('}') {
            _ if after.starts_with(brace) => {
                filled += brace;
                &after[1..]
            }
            Some((name, after)) if brace == "{" => {
                filled += &get_value(name)?;
                after
            }
            _ => return Err(format!("{} has an unmatched brace", quote_text(template))),
        };
    }
    Ok(filled + rest)
}

pub fn get_param_value(name: &str, lookup: ParamLookup) -> Result<String, String> {
    lookup(name).ok_or_else(|| format!("it needs the parameter {name}, which has no value"))
}

pub fn encode_url_component(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Fills `template` with percent-encoded values, so that no value can alter another component of the URL.
pub fn fill_url(template: &str, lookup: ParamLookup) -> Result<String, String> {
    fill_template(template, &|name| match get_param_value(name, lookup)? {
        dots if dots == "." || dots == ".." => {
            Err(format!("{name} is {}, which would lead to another path", quote_text(&dots)))
        }
        value => Ok(encode_url_component(&value)),
    })
}

fn fill_body(node: &Value, lookup: ParamLookup) -> Result<Value, String> {
    Ok(match node {
        Value::String(text) => fill_template(text, &|name| get_param_value(name, lookup))?.into(),
        Value::Array(items) => items.iter().map(|item| fill_body(item, lookup)).collect::<Result<_, _>>()?,
        Value::Object(entries) => {
            let filled = entries.iter().map(|(key, item)| Ok((key.clone(), fill_body(item, lookup)?)));
            Value::Object(filled.collect::<Result<_, String>>()?)
        }
        other => other.clone(),
    })
}

impl FormPrecheck {
    /// Returns the path with its query. A name whose value is empty gets no `=`.
    pub fn build_path(&self, lookup: ParamLookup) -> Result<String, String> {
        let format_pair = |(name, template): &(Name, Name)| {
            let value = fill_template(template, &|name| get_param_value(name, lookup))?;
            let separator = if value.is_empty() { "" } else { "=" };
            Ok([name, &*value].map(encode_url_component).join(separator))
        };
        let pairs = self.query.iter().map(format_pair).collect::<Result<Vec<_>, String>>()?;
        Ok(if pairs.is_empty() { self.path.to_string() } else { format!("{}?{}", self.path, pairs.join("&")) })
    }
}

impl ApiBinding {
    /// Fills the template with values from `lookup`. The error is the reason why the request cannot be built.
    pub fn build_request(&self, lookup: ParamLookup) -> Result<ApiRequest, String> {
        let template = &self.template;
        let fill_pairs = |templates: &[(Name, String)]| {
            let filled = templates
                .iter()
                .map(|(key, text)| Ok((key.clone(), fill_template(text, &|name| get_param_value(name, lookup))?)));
            filled.collect::<Result<Vec<_>, String>>()
        };
        Ok(ApiRequest {
            url: fill_url(&template.url, lookup)?,
            query: fill_pairs(&template.query)?,
            headers: fill_pairs(&template.headers)?,
            body: template.body.as_ref().map(|body| fill_body(body, lookup)).transpose()?,
            ..template.clone()
        })
    }

    /// Returns the values that the request sends: those in its URL, its query and its body.
    pub fn list_values(&self, lookup: ParamLookup) -> Vec<Name> {
        fn collect_leaves(node: &Value, leaves: &mut Vec<Name>) {
            match node {
                Value::Array(items) => items.iter().for_each(|item| collect_leaves(item, leaves)),
                Value::Object(entries) => entries.values().for_each(|item| collect_leaves(item, leaves)),
                Value::String(text) => leaves.push(text.as_str().into()),
                other => leaves.push(other.to_string().into()),
            }
        }
        let path_values = std::cell::RefCell::new(Vec::new());
        let record_value =
            |name: &str| lookup(name).inspect(|value| path_values.borrow_mut().push(Name::from(&**value)));
        let (Ok(_), Ok(request)) = (fill_url(&self.template.url, &record_value), self.build_request(lookup)) else {
            return Vec::new();
        };
        let mut sent_values = path_values.into_inner();
        sent_values.extend(request.query.iter().map(|(_, value)| Name::from(&**value)));
        if let Some(body) = &request.body {
            collect_leaves(body, &mut sent_values);
        }
        sent_values
    }

    /// Returns the names of the parameters that the request template references.
    pub(super) fn list_params(&self) -> Vec<Name> {
        let names = std::cell::RefCell::new(Vec::new());
        let record_name = |name: &str| {
            names.borrow_mut().push(name.into());
            Some(String::new())
        };
        // Only the lookups matter here. A malformed template is reported when the step runs.
        let _ = self.build_request(&record_name);
        names.into_inner()
    }
}
