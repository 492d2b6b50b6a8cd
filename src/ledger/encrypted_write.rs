//! The form in which the ledger stores a write of an encrypted run. The ledger is shared with runs that have another
//! key or none, so it retains in the clear only what identifies the step and the system. Such a run treats the write
//! as one that may have had any values.

use super::{Write, WriteIdentity};
use crate::base::encryption::KeyProvider;
use crate::base::{Error, ErrorKind, Result};

fn build_label(write: &Write) -> String {
    format!("flowstep/ledger/{}", write.id.0)
}

pub(super) fn encode_write(write: &Write) -> Result<String> {
    serde_json::to_string(write)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot encode a write: {cause}")).with_source(cause))
}

impl Write {
    /// True if its values, and the hashes of them, are unknown to this run.
    pub fn is_encrypted(&self) -> bool {
        self.envelope.is_some()
    }

    /// Returns the form to store, or `None` if that is `self`.
    pub(super) fn encrypt_values(&self) -> Result<Option<Self>> {
        let Some(derivation) = self.sender.key_derivation.as_ref().filter(|_| !self.is_encrypted()) else {
            return Ok(None);
        };
        let key = KeyProvider::from_environment().derive_key(derivation);
        let key = key.map_err(|failure| failure.into_error(format!("the run {}", self.sender.run_id).as_ref()))?;
        let envelope = key.encrypt_envelope(encode_write(self)?.as_bytes(), &build_label(self))?;
        // A hash of a short value, such as a record number, reveals that value.
        let identity = WriteIdentity {
            rows: Vec::new(),
            inputs: Vec::new(),
            values: None,
            effects: Vec::new(),
            ..self.identity.clone()
        };
        let mut stored =
            Self { identity, envelope: Some(envelope), is_declared: !self.is_only_possible(), ..self.clone() };
        stored.redact_values();
        Ok(Some(stored))
    }

    /// Returns the write with its values, or unchanged if it has no envelope or the key is not its key.
    pub(super) fn decrypt_values(self) -> Self {
        let decrypt = || {
            let envelope = self.envelope.as_ref()?.as_bytes();
            let (json, _) =
                KeyProvider::from_environment().decrypt_envelope(envelope, build_label(&self).as_bytes()).ok()?;
            serde_json::from_slice::<Self>(&json).ok()
        };
        let Some(decrypted) = decrypt() else { return self };
        // A run without the key may have changed these fields.
        let Self { released_at, disposition, requires_equal_values, .. } = self;
        Self { released_at, disposition, requires_equal_values, ..decrypted }
    }
}
