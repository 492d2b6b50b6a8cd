//! Proxy selection from environment variables, by the rules of Python's `requests`, which OpenAdapt uses.

use std::net::Ipv4Addr;

use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

use super::settings::is_loopback;

/// The names and values of environment variables.
struct ProxyEnvironment(Vec<(String, String)>);

/// Returns the proxy for `url`, or `None` for a direct connection. A loopback address is always direct.
pub fn select_proxy(url: &Url) -> Result<Option<Proxy>, String> {
    let variables =
        std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    ProxyEnvironment(variables.collect()).select_proxy(url)
}

impl ProxyEnvironment {
    fn get_variable(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// Returns the name and value of `<prefix>_proxy`, in any letter case. The lower-case name takes
    /// precedence, and if it is empty it disables the others.
    fn get_proxy_variable(&self, prefix: &str) -> Option<&(String, String)> {
        let name = format!("{prefix}_proxy");
        if let Some(variable) = self.0.iter().find(|(key, _)| *key == name) {
            return (!variable.1.is_empty()).then_some(variable);
        }
        // Under CGI, a client's `Proxy` header sets HTTP_PROXY.
        if prefix == "http" && self.get_variable("REQUEST_METHOD").is_some() {
            return None;
        }
        self.0.iter().rfind(|(key, value)| key.eq_ignore_ascii_case(&name) && !value.is_empty())
    }

    fn is_excluded(&self, url: &Url) -> bool {
        let entries = match self.get_proxy_variable("no") {
            Some((_, value)) if value == "*" => return true,
            Some((_, value)) => value,
            None => self.get_variable("NO_PROXY").unwrap_or_default(),
        };
        entries.replace(' ', "").to_lowercase().split(',').any(|entry| matches_entry(url, entry))
    }

    fn select_proxy(&self, url: &Url) -> Result<Option<Proxy>, String> {
        if is_loopback(url) || self.is_excluded(url) {
            return Ok(None);
        }
        let Some((name, value)) = self.get_proxy_variable(url.scheme()).or(self.get_proxy_variable("all")) else {
            return Ok(None);
        };
        match Proxy::new(value) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
            // The value may contain a password, so the message omits it.
            _ => {
                Err(format!("{name} is not the URL of an HTTP or HTTPS proxy; correct it, or add the host to NO_PROXY"))
            }
        }
    }
}

/// Whether one lower-case entry of NO_PROXY matches the host of `url`. An IPv4 address matches itself or a
/// CIDR block. Any other host matches itself or a parent domain, with or without the URL's port.
fn matches_entry(url: &Url, entry: &str) -> bool {
    if let Some(Host::Ipv4(address)) = url.host() {
        let (network, prefix_length) = entry.split_once('/').unwrap_or((entry, "32"));
        return match (network.parse::<Ipv4Addr>(), prefix_length.parse::<u32>()) {
            (Ok(network), Ok(length @ 1..=32)) => (address.to_bits() ^ network.to_bits()).leading_zeros() >= length,
            _ => false,
        };
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let suffix = format!(".{}", entry.trim_start_matches('.'));
    suffix != "."
        && (format!(".{host}").ends_with(&suffix)
            || url.port().is_some_and(|port| format!(".{host}:{port}").ends_with(&suffix)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the host of the proxy that `assignments`, separated by `;`, select for `url`. Opens no connection.
    fn select_proxy_host(assignments: &str, url: &str) -> Result<Option<String>, String> {
        let variables = assignments.split(';').filter_map(|assignment| assignment.split_once('='));
        let environment = ProxyEnvironment(variables.map(|(name, value)| (name.into(), value.into())).collect());
        Ok(environment.select_proxy(&Url::parse(url).unwrap())?.map(|proxy| proxy.host().to_owned()))
    }

    #[test]
    fn selects_variable_by_scheme_and_letter_case() {
        for (assignments, url, expected) in [
            ("HTTPS_PROXY=http://a", "http://app.test", None),
            ("HTTP_PROXY=http://a", "https://app.test", None),
            ("HTTPS_PROXY=a:3128", "https://app.test", Some("a")),
            ("ALL_PROXY=http://a;HTTP_PROXY=http://b", "http://app.test", Some("b")),
            ("ALL_PROXY=http://a;HTTP_PROXY=http://b", "https://app.test", Some("a")),
            ("http_proxy=http://a;HTTP_PROXY=http://b", "http://app.test", Some("a")),
            ("http_proxy=;HTTP_PROXY=http://b", "http://app.test", None),
            ("Http_Proxy=http://a", "http://app.test", Some("a")),
            ("HTTP_PROXY=http://a;REQUEST_METHOD=GET", "http://app.test", None),
            ("ALL_PROXY=http://a", "http://localhost:8000", None),
            ("ALL_PROXY=http://a", "http://[::1]", None),
        ] {
            assert_eq!(select_proxy_host(assignments, url).unwrap().as_deref(), expected, "{assignments} {url}");
        }
    }

    #[test]
    fn bypasses_hosts_in_no_proxy() {
        for (assignments, url, is_direct) in [
            ("NO_PROXY=*", "http://app.test", true),
            ("NO_PROXY=x,*", "http://app.test", false),
            ("NO_PROXY=*.test", "http://app.test", false),
            ("NO_PROXY=x, APP.test", "http://api.app.test:81", true),
            ("NO_PROXY=.app.test", "http://app.test", true),
            ("NO_PROXY=app.test", "http://myapp.test", false),
            ("NO_PROXY=app.test:81", "http://api.app.test:81", true),
            ("NO_PROXY=app.test:81", "http://app.test:82", false),
            ("NO_PROXY=192.0.2.0/25", "http://192.0.2.127", true),
            ("NO_PROXY=192.0.2.0/25", "http://192.0.2.128", false),
            ("NO_PROXY=192.0.2.1", "http://192.0.2.1:81", true),
            ("NO_PROXY=2001:db8::1", "http://[2001:db8::1]:81", true),
            ("no_proxy=x;NO_PROXY=app.test", "http://app.test", false),
            ("no_proxy=;NO_PROXY=app.test", "http://app.test", true),
            ("NO_PROXY=,", "http://app.test.", false),
        ] {
            let proxy_host = select_proxy_host(&format!("ALL_PROXY=http://a;{assignments}"), url).unwrap();
            assert_eq!(proxy_host.is_none(), is_direct, "{assignments} {url}");
        }
    }

    #[test]
    fn rejects_unsupported_proxy_without_printing_its_password() {
        let message = select_proxy_host("ALL_PROXY=socks5://user:hunter2@a", "http://app.test").unwrap_err();
        assert!(message.starts_with("ALL_PROXY is not") && !message.contains("hunter2"), "{message}");
    }
}
