//! OpenAdapt's encryption at rest: AES-256-GCM, under a key that scrypt derives from a passphrase. A *container* is
//! binary, and its key is stated elsewhere. An *envelope* is JSON that states how its own key is derived.

use std::collections::HashMap;
use std::fmt::{self, Debug, Display, Formatter};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Error, ErrorKind, Result};

pub const KEY_VARIABLE: &str = "OPENADAPT_BUNDLE_KEY";
const CONTAINER_SIGNATURE: &[u8] = b"OAFLOW-SEALED-1\n";
const ENVELOPE_FORMAT: &str = "openadapt-flow-enc";
const FORMAT_VERSION: u64 = 1;
const CIPHER_NAME: &str = "AES-256-GCM";
const KDF_NAME: &str = "scrypt";
/// The limit of `kdf_n * kdf_r * kdf_p`, which bounds both time and memory (1 GiB). It is 32 times OpenAdapt's value.
const MAX_KDF_COST: u64 = 1 << 23;

/// The public inputs from which scrypt derives a key.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyDerivation {
    kdf_n: u32,
    kdf_r: u32,
    kdf_p: u32,
    /// In base64.
    salt: String,
}

/// Derives keys from one passphrase, and caches them, since each derivation takes about 0.1 s.
pub struct KeyProvider {
    passphrase: Option<String>,
    keys: Mutex<HashMap<KeyDerivation, DataKey>>,
}

#[derive(Clone)]
pub struct DataKey {
    derivation: Arc<KeyDerivation>,
    cipher: Arc<RandomizedNonceKey>,
}

/// Why data could not be decrypted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DecryptionFailure {
    MissingKey,
    /// GCM cannot distinguish a wrong key from changed data.
    NotAuthentic,
    Malformed(String),
    /// The name and the value of a field that selects an unknown format.
    Unsupported(&'static str, String),
}

type DecryptionResult<T> = Result<T, DecryptionFailure>;

impl DecryptionFailure {
    pub fn from_damage(cause: impl Display) -> Self {
        Self::Malformed(cause.to_string())
    }

    pub fn into_error(self, path: &Path) -> Error {
        let (kind, reason, hint) = match self {
            Self::MissingKey => (
                ErrorKind::MissingKey,
                format!("it is encrypted, and {KEY_VARIABLE} is not set"),
                format!("set {KEY_VARIABLE} to the key that OpenAdapt encrypted it with"),
            ),
            Self::NotAuthentic => (
                ErrorKind::Decryption,
                format!("the key in {KEY_VARIABLE} is wrong, or the encrypted data is damaged"),
                "check the key; if it is right, restore the file from a copy".to_owned(),
            ),
            Self::Malformed(cause) => {
                (ErrorKind::Decryption, format!("it is damaged: {cause}"), "restore it from a copy".to_owned())
            }
            Self::Unsupported(field, value) => (
                ErrorKind::Decryption,
                format!("its encryption has the unsupported {field} {value}"),
                format!("flowstep reads version {FORMAT_VERSION}, with {CIPHER_NAME} and {KDF_NAME}"),
            ),
        };
        Error::new(kind, format!("cannot decrypt {}: {reason}", path.display())).with_hint(hint)
    }
}

pub fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(CONTAINER_SIGNATURE)
}

pub(super) fn decode_base64(field: &str, text: Option<&str>) -> DecryptionResult<Vec<u8>> {
    let bytes = text.and_then(|text| BASE64_STANDARD.decode(text).ok());
    bytes.ok_or_else(|| DecryptionFailure::Malformed(format!("its `{field}` is missing, or is not base64")))
}

fn build_cipher_error(_: aws_lc_rs::error::Unspecified) -> Error {
    Error::new(ErrorKind::Io, "cannot encrypt: the cryptographic library failed")
}

/// The defaults are OpenAdapt's, which also apply to an envelope that omits them.
impl Default for KeyDerivation {
    fn default() -> Self {
        Self { kdf_n: 1 << 15, kdf_r: 8, kdf_p: 1, salt: String::new() }
    }
}

impl KeyDerivation {
    /// Parses `bytes` as an envelope or a header whose `format` field is `format`. Also returns all its fields.
    pub(super) fn parse_header(bytes: &[u8], format: &str) -> DecryptionResult<(Self, Value)> {
        let header: Value = serde_json::from_slice(bytes).map_err(DecryptionFailure::from_damage)?;
        if header["format"] != format {
            return Err(DecryptionFailure::Malformed(format!("its `format` is not {format}")));
        }
        let expected_fields =
            [("version", json!(FORMAT_VERSION)), ("cipher", json!(CIPHER_NAME)), ("kdf", json!(KDF_NAME))];
        for (field, expected) in expected_fields {
            if let Some(actual) = header.get(field).filter(|actual| **actual != expected) {
                return Err(DecryptionFailure::Unsupported(field, actual.to_string()));
            }
        }
        Ok((Self::deserialize(&header).map_err(DecryptionFailure::from_damage)?, header))
    }

    /// Builds the fields that [`Self::parse_header`] reads.
    pub(super) fn build_header(&self, format: &str) -> Value {
        json!({
            "format": format, "version": FORMAT_VERSION, "cipher": CIPHER_NAME, "kdf": KDF_NAME,
            "kdf_n": self.kdf_n, "kdf_r": self.kdf_r, "kdf_p": self.kdf_p, "salt": self.salt,
        })
    }

    fn derive_cipher(&self, passphrase: &str) -> DecryptionResult<RandomizedNonceKey> {
        let Self { kdf_n, kdf_r, kdf_p, .. } = *self;
        let cost = u64::from(kdf_n).saturating_mul(kdf_r.into()).saturating_mul(kdf_p.into());
        let build_failure =
            || DecryptionFailure::Unsupported("scrypt parameters", format!("n={kdf_n}, r={kdf_r}, p={kdf_p}"));
        if kdf_n < 2 || !kdf_n.is_power_of_two() || cost > MAX_KDF_COST {
            return Err(build_failure());
        }
        let parameters = scrypt::Params::new(kdf_n.ilog2() as u8, kdf_r, kdf_p).map_err(|_| build_failure())?;
        let salt = decode_base64("salt", Some(&*self.salt).filter(|salt| !salt.is_empty()))?;
        let mut key = [0; 32];
        scrypt::scrypt(passphrase.as_bytes(), &salt, &parameters, &mut key).map_err(|_| build_failure())?;
        RandomizedNonceKey::new(&AES_256_GCM, &key).map_err(DecryptionFailure::from_damage)
    }
}

impl KeyProvider {
    pub fn new(passphrase: Option<String>) -> Self {
        Self { passphrase: passphrase.filter(|passphrase| !passphrase.is_empty()), keys: Mutex::default() }
    }

    /// Returns the process's provider, whose passphrase is `$OPENADAPT_BUNDLE_KEY`.
    pub fn from_environment() -> &'static Self {
        static PROVIDER: LazyLock<KeyProvider> = LazyLock::new(|| KeyProvider::new(std::env::var(KEY_VARIABLE).ok()));
        &PROVIDER
    }

    fn lock_keys(&self) -> MutexGuard<'_, HashMap<KeyDerivation, DataKey>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn derive_key(&self, derivation: &KeyDerivation) -> DecryptionResult<DataKey> {
        if let Some(key) = self.lock_keys().get(derivation) {
            return Ok(key.clone());
        }
        let cipher = derivation.derive_cipher(self.passphrase.as_deref().ok_or(DecryptionFailure::MissingKey)?)?;
        let key = DataKey { derivation: Arc::new(derivation.clone()), cipher: Arc::new(cipher) };
        self.lock_keys().insert(derivation.clone(), key.clone());
        Ok(key)
    }

    /// Returns the plaintext of `envelope`, and its key.
    pub fn decrypt_envelope(&self, envelope: &[u8], associated_data: &[u8]) -> DecryptionResult<(Vec<u8>, DataKey)> {
        let (derivation, fields) = KeyDerivation::parse_header(envelope, ENVELOPE_FORMAT)?;
        let nonce = decode_base64("nonce", fields["nonce"].as_str())?;
        let ciphertext = decode_base64("ciphertext", fields["ciphertext"].as_str())?;
        let key = self.derive_key(&derivation)?;
        Ok((key.decrypt_bytes(&nonce, ciphertext, associated_data)?, key))
    }
}

impl DataKey {
    pub fn get_derivation(&self) -> &KeyDerivation {
        &self.derivation
    }

    /// Returns a random nonce, and the ciphertext followed by its tag.
    fn encrypt_bytes(&self, plaintext: &[u8], associated_data: &[u8]) -> Result<([u8; NONCE_LEN], Vec<u8>)> {
        let mut buffer = plaintext.to_vec();
        let nonce = self.cipher.seal_in_place_append_tag(Aad::from(associated_data), &mut buffer);
        Ok((*nonce.map_err(build_cipher_error)?.as_ref(), buffer))
    }

    fn decrypt_bytes(&self, nonce: &[u8], mut buffer: Vec<u8>, associated_data: &[u8]) -> DecryptionResult<Vec<u8>> {
        let nonce = Nonce::try_assume_unique_for_key(nonce)
            .map_err(|_| DecryptionFailure::Malformed(format!("its nonce does not have {NONCE_LEN} bytes")))?;
        let plaintext = self.cipher.open_in_place(nonce, Aad::from(associated_data), &mut buffer);
        let length = plaintext.map_err(|_| DecryptionFailure::NotAuthentic)?.len();
        buffer.truncate(length);
        Ok(buffer)
    }

    pub fn encrypt_container(&self, plaintext: &[u8], associated_data: &[u8]) -> Result<Vec<u8>> {
        let (nonce, ciphertext) = self.encrypt_bytes(plaintext, associated_data)?;
        Ok([CONTAINER_SIGNATURE, &nonce, &ciphertext].concat())
    }

    pub fn decrypt_container(&self, container: &[u8], associated_data: &[u8]) -> DecryptionResult<Vec<u8>> {
        let body = container.strip_prefix(CONTAINER_SIGNATURE).and_then(|body| body.split_at_checked(NONCE_LEN));
        let (nonce, ciphertext) =
            body.ok_or_else(|| DecryptionFailure::from_damage("it does not start as an encrypted file does"))?;
        self.decrypt_bytes(nonce, ciphertext.to_vec(), associated_data)
    }

    pub fn encrypt_envelope(&self, plaintext: &[u8], associated_data: &str) -> Result<String> {
        let (nonce, ciphertext) = self.encrypt_bytes(plaintext, associated_data.as_bytes())?;
        let mut envelope = self.derivation.build_header(ENVELOPE_FORMAT);
        envelope["nonce"] = json!(BASE64_STANDARD.encode(nonce));
        envelope["aad"] = json!(associated_data);
        envelope["ciphertext"] = json!(BASE64_STANDARD.encode(ciphertext));
        Ok(envelope.to_string())
    }
}

impl Debug for DataKey {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.derivation.fmt(formatter)
    }
}
