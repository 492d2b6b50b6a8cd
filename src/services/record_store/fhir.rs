//! A record store that searches a FHIR server for one type of resource.

use serde_json::Value;
use url::Url;

use super::endpoint::{EndpointAuth, MAX_PAGES, StoreEndpoint, check_total};
use super::options::{StoreOverrides, StoreParams, build_setting_problem, find_param_value, parse_text_map};
use super::smart_auth::SmartTokenSource;
use crate::base::Name;
use crate::document::{Node, Problem};
use crate::engine::{Record, RecordValue};
use crate::services::http::{self, HttpRequest, RedirectPolicy};
use crate::services::python_json::{get_first_item, get_through_lists, to_record_value};

const DEFAULT_FIELD_PATHS: [(&str, &str); 5] = [
    ("id", "id"),
    ("patient", "subject.reference"),
    ("status", "status"),
    ("note", "valueString"),
    ("code", "code.text"),
];

#[derive(Debug, Clone, PartialEq)]
pub(super) struct FhirRecordStore {
    pub endpoint: StoreEndpoint,
    resource_type: Name,
    search_params: Vec<(Name, Name)>,
    /// Each field of a record, and its dotted path in a resource.
    field_paths: Vec<(Name, Name)>,
    /// The token in the deployment file. The endpoint's credential takes precedence.
    access_token: Option<Name>,
    token_source: Option<Box<SmartTokenSource>>,
    verifies_certificate: bool,
}

fn find_next_link(bundle: &Value) -> Option<&str> {
    let link = bundle["link"].as_array()?.iter().find(|link| link["relation"] == "next")?;
    link["url"].as_str().filter(|url| !url.is_empty())
}

impl FhirRecordStore {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        let get_setting = |key| effects[key].to_name().filter(|text| !text.is_empty());
        let mut endpoint = StoreEndpoint::from_node(effects, overrides)?;
        endpoint.auth = get_setting("access_token_env").map(EndpointAuth::Bearer);
        let access_token = get_setting("access_token").filter(|_| endpoint.auth.is_none());
        let smart_backend = effects["smart_backend"].as_option();
        if let Some(node) = smart_backend.filter(|_| endpoint.auth.is_some() || access_token.is_some()) {
            return Err(build_setting_problem(node, "smart_backend excludes access_token and access_token_env"));
        }
        let token_source = smart_backend
            .map(|node| SmartTokenSource::from_node(node, &endpoint.base_url, overrides.base_directory).map(Box::new));
        let mut field_paths = parse_text_map(&effects["field_paths"]);
        if field_paths.is_empty() {
            field_paths.extend(DEFAULT_FIELD_PATHS.map(|(field, path)| (field.into(), path.into())));
        }
        Ok(Self {
            endpoint,
            resource_type: effects["resource_type"].as_str().into(),
            search_params: parse_text_map(&effects["search_params"]),
            field_paths,
            access_token,
            token_source: token_source.transpose()?,
            verifies_certificate: effects["verify_tls"].is_true(),
        })
    }

    pub fn check_credentials(&self) -> Result<(), String> {
        self.endpoint.build_auth_header()?;
        self.token_source.iter().try_for_each(|source| source.check_key())
    }

    /// `params` take precedence over the literal search parameters.
    fn build_search_request(&self, params: &StoreParams) -> Result<HttpRequest, String> {
        let mut url = http::join_url(&self.endpoint.base_url, &format!("/{}", self.resource_type))?;
        let literals = self.search_params.iter().filter(|(name, _)| find_param_value(params, name).is_none());
        let bound = params.iter().map(|(name, value)| (name, &**value));
        for (name, value) in literals.map(|(name, value)| (name, &**value)).chain(bound) {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.endpoint.build_request("GET", url)?;
        let granted_token = self.token_source.as_ref().map(|source| source.fetch_access_token()).transpose()?;
        let token = granted_token.or(self.access_token.clone());
        request.headers.extend(token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))));
        request.headers.push(("Accept".to_owned(), "application/fhir+json".to_owned()));
        Ok(HttpRequest {
            redirect_policy: RedirectPolicy::Never,
            verifies_certificate: self.verifies_certificate,
            ..request
        })
    }

    fn fetch_bundle(&self, request: &HttpRequest) -> Result<Value, String> {
        let response = self.endpoint.session.fetch_response(request)?;
        if let Some(source) = self.token_source.as_ref().filter(|_| response.status() == 401) {
            source.discard_token();
        }
        let body = request.parse_response(&response)?;
        match body["resourceType"].as_str() {
            Some("Bundle") => Ok(body),
            Some(other) => Err(request.format_error(format!("returned the resource type {other}, not a Bundle"))),
            None => Err(request.format_error("returned no Bundle")),
        }
    }

    fn flatten_resource(&self, resource: &Value) -> Record {
        let read_field = |(field, path): &(Name, Name)| {
            (field.clone(), to_record_value(get_first_item(get_through_lists(resource, path))))
        };
        let mut record = Record(self.field_paths.iter().map(read_field).collect());
        if *record.get_field("id") == RecordValue::Null {
            record.set_field(&"id".into(), to_record_value(&resource["id"]));
        }
        record
    }

    pub fn read_records(&self, params: &StoreParams) -> Result<Vec<Record>, String> {
        let mut request = self.build_search_request(params)?;
        let mut records = Vec::new();
        let mut match_count = 0;
        let mut total = None;
        for _ in 0..MAX_PAGES {
            let bundle = self.fetch_bundle(&request)?;
            let total = *total.get_or_insert(bundle["total"].as_i64());
            let entries = bundle.get("entry").map_or(Some(&[][..]), |entries| entries.as_array().map(Vec::as_slice));
            for entry in entries.ok_or("the Bundle's `entry` is not a list")? {
                if !entry["resource"].is_object() {
                    return Err("an entry of the Bundle has no resource".to_owned());
                }
                match_count += usize::from(!matches!(entry["search"]["mode"].as_str(), Some("include" | "outcome")));
                records.push(self.flatten_resource(&entry["resource"]));
            }
            match find_next_link(&bundle) {
                Some(link) => request.url = self.endpoint.check_next_url(Url::parse(link).ok())?,
                None => return check_total(total, match_count).map(|()| records),
            }
        }
        Err(format!("there are more than {MAX_PAGES} pages"))
    }
}
