//! OpenAdapt's sealed set: files that are encrypted under one key, with a header that has an encrypted index of them.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::base::Result;
use crate::base::encryption::{DataKey, DecryptionFailure, KeyDerivation, KeyProvider, decode_base64};

pub(super) const HEADER_FILE: &str = ".openadapt-sealed.json";
pub(super) const ENCRYPTED_SUFFIX: &str = ".enc";
const HEADER_FORMAT: &str = "openadapt-flow-sealed-set";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SealedSetKind {
    /// Its files must be exactly those of its index.
    Bundle,
    /// It may gain encrypted files and locks after its index was written, and a killed run has no index.
    Run,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FileCodec {
    /// A container under the set's key, whose stored name has the suffix `.enc`.
    Set,
    Plain,
    /// An envelope, which is listed under its stored name.
    External,
}

#[derive(Clone, Serialize, Deserialize)]
struct SealedFile {
    codec: FileCodec,
    /// The hash of the stored bytes.
    sha256: String,
}

#[derive(Deserialize)]
struct SealedIndex {
    files: BTreeMap<String, SealedFile>,
}

#[derive(Clone)]
pub struct SealedSet {
    kind: SealedSetKind,
    pub(super) key: DataKey,
    /// `None` in a set that was never finished.
    index: Option<BTreeMap<String, SealedFile>>,
}

fn hash_bytes(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl SealedSetKind {
    fn get_name(self) -> &'static str {
        match self {
            Self::Bundle => "bundle",
            Self::Run => "run",
        }
    }

    /// True for the files that OpenAdapt stores unencrypted, since they have only hashes, ids and locks.
    pub(super) fn is_structural_file(self, name: &str) -> bool {
        const RUN_FILES: [&str; 3] = [".durable_run.claim", ".attended_capability.key", ".attended_action.lease"];
        match self {
            Self::Bundle => name == "manifest.json",
            Self::Run => RUN_FILES.contains(&name) || name.ends_with(".lock"),
        }
    }

    fn build_index_label(self) -> Vec<u8> {
        format!("openadapt-flow/sealed-set/index/{}", self.get_name()).into_bytes()
    }

    fn build_file_label(self, name: &str) -> Vec<u8> {
        format!("openadapt-flow/sealed-set/file/{}/{name}", self.get_name()).into_bytes()
    }
}

impl SealedSet {
    /// Creates a set without files.
    pub fn new(kind: SealedSetKind, key: DataKey) -> Self {
        Self { kind, key, index: Some(BTreeMap::new()) }
    }

    /// Creates a run's set that has no index, so that adding a file does not change its header.
    pub(super) fn new_unindexed(key: DataKey) -> Self {
        Self { kind: SealedSetKind::Run, key, index: None }
    }

    pub(super) fn parse_header(bytes: &[u8], key_provider: &KeyProvider) -> Result<Self, DecryptionFailure> {
        let (derivation, header) = KeyDerivation::parse_header(bytes, HEADER_FORMAT)?;
        let kind =
            [SealedSetKind::Bundle, SealedSetKind::Run].into_iter().find(|kind| header["kind"] == kind.get_name());
        let kind = kind.ok_or_else(|| DecryptionFailure::Unsupported("kind", header["kind"].to_string()))?;
        let key = key_provider.derive_key(&derivation)?;
        let index = match (header.get("index"), kind) {
            (Some(index), _) => {
                let json =
                    key.decrypt_container(&decode_base64("index", index.as_str())?, &kind.build_index_label())?;
                Some(serde_json::from_slice::<SealedIndex>(&json).map_err(DecryptionFailure::from_damage)?.files)
            }
            (None, SealedSetKind::Run) => None,
            (None, SealedSetKind::Bundle) => {
                return Err(DecryptionFailure::from_damage("it has no index, so its encryption never finished"));
            }
        };
        Ok(Self { kind, key, index })
    }

    pub(super) fn has_index(&self) -> bool {
        self.index.is_some()
    }

    /// Fails if `stored_names` lacks a file that the set requires, or has one that it does not allow.
    pub(super) fn check_file_list(&self, mut stored_names: BTreeSet<String>) -> Result<(), DecryptionFailure> {
        let is_run = self.kind == SealedSetKind::Run;
        stored_names.remove(HEADER_FILE);
        for (name, file) in self.index.iter().flatten() {
            let is_container = file.codec == FileCodec::Set;
            let stored_name = if is_container { format!("{name}{ENCRYPTED_SUFFIX}") } else { name.clone() };
            if !stored_names.remove(&stored_name) && (is_container || !is_run) {
                return Err(DecryptionFailure::Malformed(format!("{stored_name} is in its index, and is missing")));
            }
        }
        // A running OpenAdapt writes each file through a temporary one.
        let is_allowed = |name: &str| {
            is_run && (name.ends_with(ENCRYPTED_SUFFIX) || name.ends_with(".tmp") || self.kind.is_structural_file(name))
        };
        match stored_names.iter().find(|name| !is_allowed(name)) {
            Some(name) => Err(DecryptionFailure::Malformed(format!("{name} was added, and is not in its index"))),
            None => Ok(()),
        }
    }

    /// Fails if `stored_bytes` are not those that a bundle's index lists for `name`. A run that is resumed replaces
    /// files before it updates its index, so only the cipher authenticates a run's files.
    pub(super) fn check_file_hash(&self, name: &str, stored_bytes: &[u8]) -> Result<(), DecryptionFailure> {
        let find_hash = || Some(&self.index.as_ref()?.get(name)?.sha256);
        if self.kind == SealedSetKind::Bundle && find_hash() != Some(&hash_bytes(stored_bytes)) {
            return Err(DecryptionFailure::from_damage("it was changed after the bundle was encrypted"));
        }
        Ok(())
    }

    pub(super) fn decrypt_file(&self, name: &str, container: &[u8]) -> Result<Vec<u8>, DecryptionFailure> {
        self.key.decrypt_container(container, &self.kind.build_file_label(name)).map_err(|failure| match failure {
            DecryptionFailure::NotAuthentic if self.has_index() => {
                DecryptionFailure::from_damage("it was changed or renamed after it was encrypted")
            }
            failure => failure,
        })
    }

    /// Adds the file `name` to the index, and returns the name and the bytes to store.
    pub fn add_file(&mut self, name: &str, content: &[u8]) -> Result<(String, Vec<u8>)> {
        if self.kind.is_structural_file(name) {
            self.add_plain_file(name, content);
            return Ok((name.to_owned(), content.to_vec()));
        }
        let container = self.key.encrypt_container(content, &self.kind.build_file_label(name))?;
        self.add_entry(name, FileCodec::Set, &container);
        Ok((format!("{name}{ENCRYPTED_SUFFIX}"), container))
    }

    /// Adds the file `name`, which is stored unencrypted, to the index.
    pub fn add_plain_file(&mut self, name: &str, content: &[u8]) {
        self.add_entry(name, FileCodec::Plain, content);
    }

    fn add_entry(&mut self, name: &str, codec: FileCodec, stored_bytes: &[u8]) {
        if let Some(index) = &mut self.index {
            index.insert(name.to_owned(), SealedFile { codec, sha256: hash_bytes(stored_bytes) });
        }
    }

    /// Returns the name and the bytes of the header file.
    pub fn encode_header(&self) -> Result<(String, Vec<u8>)> {
        let mut header = self.key.get_derivation().build_header(HEADER_FORMAT);
        header["kind"] = json!(self.kind.get_name());
        if let Some(files) = &self.index {
            let index = json!({"files": files, "kind": self.kind.get_name()}).to_string();
            let container = self.key.encrypt_container(index.as_bytes(), &self.kind.build_index_label())?;
            header["index"] = json!(BASE64_STANDARD.encode(container));
            header["set_digest"] = json!(hash_bytes(json!(files).to_string().as_bytes()));
        }
        Ok((HEADER_FILE.to_owned(), format!("{header:#}").into_bytes()))
    }
}
