//! The keys of the system that a write goes to.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::hash_value;

/// Hashes of the addresses of a system of record and of its app, without credentials. Two runs that share any key
/// write to the same system, so that adding or removing a record store does not hide a write. An empty set
/// is an unknown system.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemKeys(BTreeSet<u64>);

impl SystemKeys {
    /// Adds the host and the explicit port of `url`. All loopback names count as one host.
    pub fn add_url(&mut self, url: &Url) {
        let host = match url.host() {
            Some(Host::Ipv4(address)) if address.is_loopback() => "localhost".to_owned(),
            Some(Host::Ipv6(address)) if address.is_loopback() => "localhost".to_owned(),
            Some(host) => host.to_string(),
            None => return self.add_path(Path::new(url.path())),
        };
        self.0.insert(hash_value(&(host, url.port())));
    }

    pub fn add_path(&mut self, path: &Path) {
        self.add_name(&path.canonicalize().unwrap_or_else(|_| path.to_owned()).to_string_lossy());
    }

    pub fn add_name(&mut self, name: &str) {
        self.0.insert(hash_value(&name));
    }

    pub fn add_keys(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// True if the sets share a key, or if either is empty, since an unknown system may be any system.
    pub fn could_be_same_system(&self, other: &Self) -> bool {
        self.0.is_empty() || other.0.is_empty() || !self.0.is_disjoint(&other.0)
    }
}
