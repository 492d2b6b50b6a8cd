//! Parses the settings that the services share with the deployment file.

use url::{Host, Url};

use crate::document::{Node, Problem, Problems};

/// Parses a URL that the user entered. Rejects one that contains a password, since URLs are stored with the run.
pub fn parse_web_url(text: &str) -> Result<Url, String> {
    let parsed = Url::parse(text.trim()).ok().filter(|url| ["http", "https", "ws", "file"].contains(&url.scheme()));
    match parsed.ok_or("an address begins with http:// or https://")? {
        url if url.password().is_some() => {
            Err("an address is stored with the run, so it cannot contain a password".to_owned())
        }
        url => Ok(url),
    }
}

pub fn parse_url_node(node: &Node, problems: &mut Problems) -> Option<Url> {
    let result = parse_web_url(node.as_text().filter(|text| !text.is_empty())?);
    match result {
        Ok(url) => Some(url),
        Err(message) => {
            problems.add_problem(Problem::new_error("deployment", node.offset, message));
            None
        }
    }
}

pub fn build_unsupported_problem(node: &Node, feature: impl std::fmt::Display, hint: &str) -> Problem {
    Problem::new_error("unsupported", node.offset, format!("flowstep does not support {feature}")).with_hint(hint)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
