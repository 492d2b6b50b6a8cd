//! SMART Backend Services: exchanges a signed assertion for a FHIR server's access token.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde_json::{Value, json};
use url::Url;

use super::options::{build_setting_problem, read_env_variable};
use super::smart_key::SmartKey;
use crate::base::{Name, is_full_match, to_duration};
use crate::document::{Node, Problem};
use crate::services::http::{self, HttpRequest, HttpSession, RedirectPolicy};
use crate::services::settings::{build_unsupported_problem, is_loopback};

const ASSERTION_LIFETIME_SECONDS: i64 = 240;
/// A token is renewed this long before it expires, or after four fifths of its lifetime if that is later.
const RENEWAL_MARGIN_SECONDS: f64 = 30.0;
const READ_SCOPE_PATTERN: &str = r"(system|user|patient)/(\*|[A-Z][A-Za-z]*)\.(read|rs|r|s)(\?\S+)?";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct SmartTokenSource {
    client_id: Name,
    scope: Name,
    key_location: KeyLocation,
    key_id: Option<Name>,
    algorithm: Option<Name>,
    key_set_url: Option<Name>,
    /// If `None`, the server's SMART configuration gives it.
    token_url: Option<Name>,
    fhir_base_url: Url,
    timeout_seconds: f64,
    verifies_certificate: bool,
    cache: TokenCache,
}

#[derive(Debug, Clone, PartialEq)]
enum KeyLocation {
    PemFile(PathBuf),
    PemVariable(Name),
    KeySetFile(PathBuf),
}

/// The current token and the time of its renewal. It is never printed or compared.
#[derive(Clone, Default)]
struct TokenCache(Arc<Mutex<Option<(Name, Instant)>>>);

impl PartialEq for TokenCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for TokenCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("TokenCache")
    }
}

impl SmartTokenSource {
    pub fn from_node(node: &Node, fhir_base_url: &Url, base_directory: &Path) -> Result<Self, Problem> {
        if let Some(password) = node["private_key_password_env"].as_option() {
            let hint = "give the decrypted key in the variable that private_key_env names";
            return Err(build_unsupported_problem(password, "an encrypted private key", hint));
        }
        let key_id = node["kid"].to_name();
        let key_location = match ["private_key_file", "private_key_env", "jwks_file"].map(|key| node[key].to_name()) {
            [Some(file), None, None] if key_id.is_some() => KeyLocation::PemFile(base_directory.join(&*file)),
            [None, Some(variable), None] if key_id.is_some() => KeyLocation::PemVariable(variable),
            [None, None, Some(file)] => KeyLocation::KeySetFile(base_directory.join(&*file)),
            _ => {
                return Err(build_setting_problem(node, "smart_backend takes just one key")
                    .with_hint("jwks_file, or kid with private_key_file or private_key_env"));
            }
        };
        let scope = node["scope"].as_str();
        if scope.trim().is_empty() || !scope.split_whitespace().all(|name| is_full_match(READ_SCOPE_PATTERN, name)) {
            return Err(build_setting_problem(&node["scope"], "smart_backend takes only read scopes")
                .with_hint("such as system/Observation.rs"));
        }
        let source = Self {
            client_id: node["client_id"].as_str().into(),
            scope: scope.into(),
            key_location,
            key_id,
            algorithm: node["alg"].to_name(),
            key_set_url: node["jku"].to_name(),
            token_url: node["token_url"].to_name(),
            fhir_base_url: fhir_base_url.clone(),
            timeout_seconds: node["timeout_s"].as_number().unwrap_or(0.0),
            verifies_certificate: node["verify_tls"].is_true(),
            cache: TokenCache::default(),
        };
        for url in source.token_url.as_deref().into_iter().chain([fhir_base_url.as_str()]) {
            source.build_request("GET", url).map_err(|cause| build_setting_problem(node, cause))?;
        }
        Ok(source)
    }

    /// Fails if `url` is not on loopback, and the request would not use TLS with a verified certificate.
    fn build_request(&self, method: &str, url: &str) -> Result<HttpRequest, String> {
        let is_secure = |url: &Url| is_loopback(url) || url.scheme() == "https" && self.verifies_certificate;
        let parsed = Url::parse(url).ok().filter(is_secure);
        let url = parsed.ok_or_else(|| format!("smart_backend needs https and verify_tls for {url}"))?;
        Ok(HttpRequest {
            headers: vec![("Accept".to_owned(), "application/json".to_owned())],
            redirect_policy: RedirectPolicy::Never,
            verifies_certificate: self.verifies_certificate,
            ..HttpRequest::new(method, url, self.timeout_seconds)
        })
    }

    /// Returns the key and its id.
    fn load_key(&self) -> Result<(SmartKey, String), String> {
        let read_file = |file: &Path| std::fs::read(file).map_err(|cause| format!("{}: {cause}", file.display()));
        let load_pem = |pem: &[u8]| {
            SmartKey::from_pem(pem).map(|key| (key, self.key_id.as_deref().unwrap_or_default().to_owned()))
        };
        let (key, key_id) = match &self.key_location {
            KeyLocation::PemFile(file) => load_pem(&read_file(file)?),
            KeyLocation::PemVariable(variable) => load_pem(read_env_variable(variable)?.as_bytes()),
            KeyLocation::KeySetFile(file) => SmartKey::from_key_set(&read_file(file)?, self.key_id.as_deref()),
        }?;
        match self.algorithm.as_deref().filter(|algorithm| *algorithm != key.get_algorithm()) {
            Some(algorithm) => Err(format!("`alg` is {algorithm}, and the key is for {}", key.get_algorithm())),
            None => Ok((key, key_id)),
        }
    }

    pub fn check_key(&self) -> Result<(), String> {
        self.load_key().map(drop)
    }

    fn discover_token_url(&self, algorithm: &str) -> Result<Name, String> {
        let url = http::join_url(&self.fhir_base_url, "/.well-known/smart-configuration")?;
        let configuration = HttpSession::default().fetch_json(&self.build_request("GET", url.as_str())?)?;
        for (key, required) in [
            ("token_endpoint_auth_methods_supported", "private_key_jwt"),
            ("token_endpoint_auth_signing_alg_values_supported", algorithm),
        ] {
            if configuration[key].as_array().is_some_and(|values| values.iter().all(|value| value != required)) {
                return Err(format!("the SMART configuration does not list {required}"));
            }
        }
        Ok(configuration["token_endpoint"].as_str().ok_or("the SMART configuration has no token_endpoint")?.into())
    }

    /// Returns a new token, and its lifetime in seconds.
    fn request_token(&self) -> Result<(Name, f64), String> {
        let (key, key_id) = self.load_key()?;
        let token_url = self.token_url.clone().map_or_else(|| self.discover_token_url(key.get_algorithm()), Ok)?;
        let mut header = json!({"alg": key.get_algorithm(), "kid": key_id, "typ": "JWT"});
        if let Some(key_set_url) = &self.key_set_url {
            header["jku"] = json!(key_set_url);
        }
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({
            "iss": self.client_id, "sub": self.client_id, "aud": token_url,
            "iat": now, "exp": now + ASSERTION_LIFETIME_SECONDS, "jti": format!("{:032x}", fastrand::u128(..)),
        });
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("scope", &self.scope)
            .append_pair("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
            .append_pair("client_assertion", &key.sign_token(&header, &claims)?)
            .finish();
        let body = Some(("application/x-www-form-urlencoded", form));
        let request = HttpRequest { body, ..self.build_request("POST", &token_url)? };
        let grant = HttpSession::default().fetch_json(&request)?;
        parse_grant(&grant).ok_or_else(|| request.format_error("returned no bearer token with a positive expires_in"))
    }

    fn lock_cache(&self) -> MutexGuard<'_, Option<(Name, Instant)>> {
        self.cache.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the cached token, or requests one if that is missing or about to expire.
    pub fn fetch_access_token(&self) -> Result<Name, String> {
        let mut cache = self.lock_cache();
        if let Some((token, _)) = cache.as_ref().filter(|(_, renewal_time)| Instant::now() < *renewal_time) {
            return Ok(token.clone());
        }
        let (token, lifetime) =
            self.request_token().map_err(|cause| format!("no access token was granted: {cause}"))?;
        *cache =
            Some((token.clone(), Instant::now() + to_duration(lifetime - RENEWAL_MARGIN_SECONDS.min(lifetime / 5.0))));
        Ok(token)
    }

    pub fn discard_token(&self) {
        *self.lock_cache() = None;
    }
}

fn parse_grant(grant: &Value) -> Option<(Name, f64)> {
    let token = grant["access_token"].as_str().filter(|token| !token.is_empty())?;
    let lifetime = grant["expires_in"].as_f64().filter(|seconds| *seconds > 0.0)?;
    grant["token_type"].as_str()?.eq_ignore_ascii_case("bearer").then(|| (token.into(), lifetime))
}
