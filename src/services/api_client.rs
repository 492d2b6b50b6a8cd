//! The API tier: HTTP requests to the app's API.

use url::Url;

use super::http::{self, HttpRequest, HttpSession};
use crate::engine::ApiAccess;
use crate::program::{ApiRequest, fill_url};

#[derive(Debug, Clone, PartialEq)]
pub struct ApiClient {
    pub base_url: Option<Url>,
    pub timeout_seconds: f64,
    /// A binding sends the cookies that previous bindings received.
    pub session: HttpSession,
}

impl ApiClient {
    pub fn new(base_url: Option<Url>, timeout_seconds: f64) -> Self {
        Self { base_url, timeout_seconds, session: HttpSession::default() }
    }

    fn build_http_request(&self, request: &ApiRequest, url: Url) -> HttpRequest {
        let timeout_seconds = if request.timeout > 0.0 { request.timeout } else { self.timeout_seconds };
        HttpRequest {
            headers: request.headers.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
            ..HttpRequest::new(&request.method, url, timeout_seconds).with_json_body(request.body.as_ref())
        }
    }

    /// Sends a DELETE request to `path`, with its `{id}` placeholder replaced by `id`.
    pub fn delete_record(&mut self, path: &str, id: &str) -> Result<(), String> {
        let url = fill_url(path, &|name| (name == "id").then(|| id.to_owned()))?;
        let request = self.resolve_request(ApiRequest { method: "DELETE".into(), url, ..ApiRequest::default() })?;
        match self.send_request(&request)? {
            200..300 => Ok(()),
            status => Err(format!("DELETE {path} returned {status}")),
        }
    }
}

impl ApiAccess for ApiClient {
    /// The resolved URL includes the query.
    fn resolve_request(&self, request: ApiRequest) -> Result<ApiRequest, String> {
        let mut url = match (Url::parse(&request.url), &self.base_url) {
            (Ok(absolute_url), _) if matches!(absolute_url.scheme(), "http" | "https") => absolute_url,
            (_, Some(base_url)) => http::join_url(base_url, &request.url)?,
            (_, None) => return Err("no --api-base-url was given".to_owned()),
        };
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        self.build_http_request(&request, url.clone()).encode_request()?;
        Ok(ApiRequest { url: url.into(), query: Vec::new(), ..request })
    }

    fn send_request(&mut self, request: &ApiRequest) -> Result<u16, String> {
        let url = Url::parse(&request.url).map_err(|cause| cause.to_string())?;
        self.session.send_request(&self.build_http_request(request, url)).map(|response| response.status().as_u16())
    }
}
