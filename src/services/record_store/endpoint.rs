//! The address, the credential and the session of a record store that is read over HTTP.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use url::Url;

use super::options::{StoreOverrides, build_missing_setting_problem, build_setting_problem, read_env_variable};
use crate::base::Name;
use crate::document::{Node, Problem};
use crate::services::http::{HttpRequest, HttpSession};
use crate::services::settings::parse_web_url;

/// The runtime fails a read that has more pages.
pub(super) const MAX_PAGES: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct StoreEndpoint {
    pub base_url: Url,
    pub auth: Option<EndpointAuth>,
    pub session: HttpSession,
    timeout_seconds: f64,
}

/// The last field of each variant is the name of the environment variable that contains the credential.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum EndpointAuth {
    Bearer(Name),
    Basic(Name),
    Header(Name, Name),
}

impl StoreEndpoint {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        let auth = match ["bearer_env", "basic_env", "header", "value_env"].map(|key| effects["auth"][key].to_name()) {
            _ if !effects["auth"].is_present() => None,
            [Some(token_variable), None, None, None] => Some(EndpointAuth::Bearer(token_variable)),
            [None, Some(credentials_variable), None, None] => Some(EndpointAuth::Basic(credentials_variable)),
            [None, None, Some(header), Some(value)] => Some(EndpointAuth::Header(header, value)),
            _ => {
                return Err(build_setting_problem(&effects["auth"], "`auth` takes just one style")
                    .with_hint("bearer_env, basic_env, or header with value_env"));
            }
        };
        let base_url = match (overrides.base_url, effects["base_url"].as_str()) {
            (Some(url), _) => url.clone(),
            (None, "") => {
                return Err(build_missing_setting_problem(effects, "an address")
                    .with_hint("give base_url, or --effects-base-url"));
            }
            (None, text) => parse_web_url(text).map_err(|cause| build_setting_problem(&effects["base_url"], cause))?,
        };
        let timeout_seconds = effects["timeout_s"].as_number().unwrap_or(0.0);
        Ok(Self { base_url, auth, session: HttpSession::default(), timeout_seconds })
    }

    /// Fails if the variable that contains the credential is not set.
    pub fn build_auth_header(&self) -> Result<Option<(String, String)>, String> {
        let (name, value) = match &self.auth {
            None => return Ok(None),
            Some(EndpointAuth::Bearer(variable)) => {
                ("Authorization", format!("Bearer {}", read_env_variable(variable)?))
            }
            Some(EndpointAuth::Basic(variable)) => {
                ("Authorization", format!("Basic {}", BASE64_STANDARD.encode(read_env_variable(variable)?)))
            }
            Some(EndpointAuth::Header(header, variable)) => (&**header, read_env_variable(variable)?),
        };
        Ok(Some((name.to_owned(), value)))
    }

    pub fn build_request(&self, method: &str, url: Url) -> Result<HttpRequest, String> {
        let headers = Vec::from_iter(self.build_auth_header()?);
        Ok(HttpRequest { headers, ..HttpRequest::new(method, url, self.timeout_seconds) })
    }

    /// Accepts the URL of the next page only on the store's origin, since the credential is sent there.
    pub fn check_next_url(&self, url: Option<Url>) -> Result<Url, String> {
        match url {
            Some(url) if url.origin() == self.base_url.origin() => Ok(url),
            Some(url) => Err(format!(
                "the link to the next page leads to {}, and the store's origin is {}",
                url.origin().ascii_serialization(),
                self.base_url.origin().ascii_serialization()
            )),
            None => Err("the link to the next page is not a URL".to_owned()),
        }
    }
}

/// Fails if a store's stated `total` differs from the number of records in its pages.
pub(super) fn check_total(total: Option<i64>, listed_count: usize) -> Result<(), String> {
    match total.filter(|total| *total != listed_count as i64) {
        Some(total) => Err(format!("the total is {total}, and {listed_count} were listed")),
        None => Ok(()),
    }
}
