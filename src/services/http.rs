//! The HTTP client of the API tier and the record stores. Their requests are never retried or redirected cross-origin.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cookie_store::CookieStore;
use flate2::read::{DeflateDecoder, ZlibDecoder};
use serde_json::Value;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};
use ureq::{Agent, Body};
use url::Url;

use super::proxy::select_proxy;
use super::python_json::{decode_json_body, format_python_json, parse_python_json};
use super::tls::CertificatePin;
use crate::base::to_duration;

const MAX_REDIRECTS: usize = 30;
const MAX_RESPONSE_BYTES: u64 = 256 << 20;
/// The limit on a whole exchange. A request's own timeout applies to each read and write.
const MAX_EXCHANGE_SECONDS: f64 = 600.0;

/// Which redirects on the same origin are followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RedirectPolicy {
    Never,
    /// Those that need only a GET, so that a write is sent once.
    WithGet,
    /// Also those that repeat the request, which must be read-only.
    WithRepeat,
}

#[derive(Clone)]
pub struct HttpRequest {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// The media type and the content.
    pub body: Option<(&'static str, String)>,
    pub timeout_seconds: f64,
    pub redirect_policy: RedirectPolicy,
    pub verifies_certificate: bool,
    /// If set, the request goes directly to its host over TLS, and only this certificate is trusted.
    pub certificate_pin: Option<CertificatePin>,
}

/// The cookies of a sequence of requests. Clones share them. They are never stored, printed or compared.
#[derive(Clone, Default)]
pub struct HttpSession(Arc<Mutex<CookieStore>>);

impl PartialEq for HttpSession {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for HttpSession {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("HttpSession")
    }
}

/// Trusts the certificates in the file that `requests` would use, or else those of the system.
fn load_root_certificates() -> Result<RootCerts, String> {
    let read_variable = |name| std::env::var(name).ok().filter(|path| !path.is_empty());
    let Some(path) = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().find_map(read_variable) else {
        return Ok(RootCerts::PlatformVerifier);
    };
    let pem = std::fs::read(&path).map_err(|cause| format!("the CA bundle {path} cannot be read: {cause}"))?;
    let get_certificate =
        |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    Ok(RootCerts::new_with_certs(&ureq::tls::parse_pem(&pem).filter_map(get_certificate).collect::<Vec<_>>()))
}

/// Returns a reader for the public file at `url`. Follows redirects to any origin.
pub fn download_file(url: &str) -> Result<impl Read + use<>, String> {
    let proxy = select_proxy(&Url::parse(url).map_err(|cause| cause.to_string())?)?;
    let agent = Agent::config_builder()
        .proxy(proxy)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(to_duration(1800.0)))
        .timeout_connect(Some(to_duration(30.0)));
    Ok(agent.build().new_agent().get(url).call().map_err(|cause| cause.to_string())?.into_body().into_reader())
}

impl HttpRequest {
    pub fn new(method: &str, url: Url, timeout_seconds: f64) -> Self {
        Self {
            method: method.to_owned(),
            url,
            headers: Vec::new(),
            body: None,
            timeout_seconds,
            redirect_policy: RedirectPolicy::WithGet,
            verifies_certificate: true,
            certificate_pin: None,
        }
    }

    pub fn with_json_body(self, body: Option<&Value>) -> Self {
        Self { body: body.map(|body| ("application/json", format_python_json(body))), ..self }
    }

    /// Fails if the method, the URL or a header is not valid HTTP. Header values are Latin-1, as in Python.
    pub fn encode_request(&self) -> Result<Request<Vec<u8>>, String> {
        let mut headers = HeaderMap::new();
        headers.extend(self.body.iter().map(|(kind, _)| (header::CONTENT_TYPE, HeaderValue::from_static(kind))));
        for (name, value) in &self.headers {
            let bytes: Option<Vec<u8>> = value.chars().map(|character| u8::try_from(character).ok()).collect();
            let value = bytes.and_then(|bytes| HeaderValue::from_bytes(&bytes).ok());
            let value = value
                .ok_or_else(|| format!("its header {name} has a control character, or one that is not in Latin-1"))?;
            headers.insert(HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header's name"))?, value);
        }
        let body = self.body.as_ref().map(|(_, content)| content.as_bytes().to_vec()).unwrap_or_default();
        let request = Request::builder().method(&*self.method).uri(self.url.as_str()).body(body);
        let mut request = request.map_err(|cause| format!("its request cannot be written ({cause})"))?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    /// Each request gets a new connection, so that a stale pooled one cannot lose it.
    fn build_agent(&self) -> Result<Agent, String> {
        let needs_roots = self.url.scheme() == "https" && self.certificate_pin.is_none();
        let roots = if needs_roots { load_root_certificates()? } else { RootCerts::PlatformVerifier };
        let timeout = Some(to_duration(self.timeout_seconds));
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(0)
            .allow_non_standard_methods(true)
            .tls_config(TlsConfig::builder().root_certs(roots).disable_verification(!self.verifies_certificate).build())
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .timeout_global(Some(to_duration(self.timeout_seconds.max(MAX_EXCHANGE_SECONDS))));
        Ok(match self.certificate_pin.clone() {
            Some(pin) => {
                let connector = ().chain(TcpConnector::default()).chain(pin);
                Agent::with_parts(config.proxy(None).build(), connector, DefaultResolver::default())
            }
            None => config.proxy(select_proxy(&self.url)?).build().new_agent(),
        })
    }

    /// Returns the request that follows the redirect in `response`, if the policy allows one.
    fn build_redirected_request(&self, response: &Response<Body>) -> Option<Self> {
        let location = String::from_utf8_lossy(response.headers().get(header::LOCATION)?.as_bytes());
        let url = self.url.join(&location).ok().filter(|url| url.origin() == self.url.origin())?;
        match (self.redirect_policy, response.status().as_u16()) {
            (RedirectPolicy::Never, _) => None,
            (_, 301..=303) => {
                let mut request = Self { method: "GET".to_owned(), url, body: None, ..self.clone() };
                request.headers.retain(|(name, _)| !name.to_lowercase().starts_with("content-"));
                Some(request)
            }
            (policy, 307 | 308) if self.method == "GET" || policy == RedirectPolicy::WithRepeat => {
                Some(Self { url, ..self.clone() })
            }
            _ => None,
        }
    }

    /// Formats `problem` after the method and the path. The query is omitted, since it may contain personal data.
    pub fn format_error(&self, problem: impl std::fmt::Display) -> String {
        format!("{} {} {problem}", self.method, self.url.path())
    }

    /// Parses the JSON body of a successful `response` to this request.
    pub fn parse_response(&self, response: &Response<Vec<u8>>) -> Result<Value, String> {
        if !response.status().is_success() {
            return Err(self.format_error(format!("returned {}", response.status())));
        }
        let content_type = get_header_text(response.headers(), &header::CONTENT_TYPE);
        parse_python_json(&decode_json_body(response.body(), content_type)).ok_or_else(|| {
            let is_page = content_type.contains("html");
            self.format_error(if is_page {
                "returned a web page, not JSON"
            } else {
                "returned something other than JSON"
            })
        })
    }
}

fn get_header_text<'h>(headers: &'h HeaderMap, name: &HeaderName) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn read_limited_bytes(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_RESPONSE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_RESPONSE_BYTES {
        return Err(std::io::Error::other(format!("the response exceeds {} MiB", MAX_RESPONSE_BYTES >> 20)));
    }
    Ok(bytes)
}

fn read_response_body(response: Response<Body>) -> std::io::Result<Response<Vec<u8>>> {
    let (parts, body) = response.into_parts();
    let mut bytes = read_limited_bytes(body.into_reader())?;
    if get_header_text(&parts.headers, &header::CONTENT_ENCODING).eq_ignore_ascii_case("deflate") {
        // Servers disagree on whether this encoding has zlib's header.
        bytes = read_limited_bytes(ZlibDecoder::new(&*bytes))
            .or_else(|_| read_limited_bytes(DeflateDecoder::new(&*bytes)))?;
    }
    Ok(Response::from_parts(parts, bytes))
}

impl HttpSession {
    fn lock_cookies(&self) -> MutexGuard<'_, CookieStore> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `request` with the session's cookies, unless it has a `Cookie` header, and stores those of the response.
    fn send_once(&self, agent: &Agent, request: &HttpRequest) -> Result<Response<Body>, String> {
        let mut encoded = request.encode_request()?;
        let format_cookie = |(name, value)| format!("{name}={value}");
        let cookies: Vec<_> = self.lock_cookies().get_request_values(&request.url).map(format_cookie).collect();
        if let Some(value) = HeaderValue::from_str(&cookies.join("; ")).ok().filter(|value| !value.is_empty()) {
            encoded.headers_mut().entry(header::COOKIE).or_insert(value);
        }
        // Any other request states its length, even if that is 0, since servers may refuse a chunked body.
        let is_bodiless = request.body.is_none() && ["GET", "HEAD"].contains(&&*request.method);
        let result = if is_bodiless { agent.run(encoded.map(drop)) } else { agent.run(encoded) };
        let response = result.map_err(|cause| cause.to_string())?;
        for cookie in response.headers().get_all(header::SET_COOKIE) {
            // A malformed or foreign cookie is ignored.
            let _ = self.lock_cookies().parse(&String::from_utf8_lossy(cookie.as_bytes()), &request.url);
        }
        Ok(response)
    }

    /// Sends `request`, follows its redirects, and reads the whole response.
    pub fn send_request(&self, request: &HttpRequest) -> Result<Response<Vec<u8>>, String> {
        let agent = request.build_agent()?;
        let mut request = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&agent, &request)?;
            match request.build_redirected_request(&response) {
                Some(redirected) => request = redirected,
                None => return read_response_body(response).map_err(|cause| cause.to_string()),
            }
        }
        Err("it redirects too many times".to_owned())
    }

    /// Like [`Self::send_request`], with an error that names the request.
    pub fn fetch_response(&self, request: &HttpRequest) -> Result<Response<Vec<u8>>, String> {
        self.send_request(request).map_err(|cause| request.format_error(format!("failed ({cause})")))
    }

    pub fn fetch_json(&self, request: &HttpRequest) -> Result<Value, String> {
        request.parse_response(&self.fetch_response(request)?)
    }
}

/// Appends `path` to `base` by concatenation, as the runtime does. Fails if the result has a different origin.
pub fn join_url(base: &Url, path: &str) -> Result<Url, String> {
    let joined = Url::parse(&format!("{}{path}", base.as_str().trim_end_matches('/'))).ok();
    joined.filter(|url| url.origin() == base.origin()).ok_or_else(|| "its path does not begin with a slash".to_owned())
}
