//! Encrypts a run once it has content of an encrypted bundle or run directory. It reuses the key of that source, so
//! that no further key has to be derived.

use super::Run;
use crate::base::encryption::DataKey;
use crate::base::{FileSource, Result};
use crate::run::{RunSummary, Setup};

/// Stands in a summary for text that only the run's store may have.
const PLACEHOLDER: &str = "(encrypted)";

impl Run {
    pub fn get_key(&self) -> Option<&DataKey> {
        self.store.key.as_ref()
    }

    pub fn is_encrypted(&self) -> bool {
        self.get_key().is_some()
    }

    /// Encrypts all that the run stores from now on with `key`, unless it already has a key.
    pub(crate) fn enable_encryption(&mut self, key: DataKey) -> Result<()> {
        self.store.key.get_or_insert(key);
        if self.is_persisted() { self.encrypt_run_directory() } else { Ok(()) }
    }

    /// Enables encryption if the program of `setup` is encrypted.
    pub(crate) fn inherit_encryption(&mut self, setup: &Setup) -> Result<()> {
        let source = &setup.program.source;
        if source.is_encrypted() && !self.is_encrypted() { self.enable_encryption(source.load_key()?) } else { Ok(()) }
    }

    /// If the run is encrypted, writes the header from which its key is derived when it is opened again.
    pub(super) fn encrypt_run_directory(&mut self) -> Result<()> {
        if let Some(key) = &self.store.key {
            self.run_files = FileSource::create_encrypted_directory(self.run_files.get_path(), key)?;
        }
        Ok(())
    }
}

/// Returns `summary` without any text of the program or the run, since a summary is read without a key.
pub(super) fn redact_summary(summary: RunSummary, setup: &Setup) -> RunSummary {
    RunSummary {
        program: if setup.is_program_inferred() { PLACEHOLDER.into() } else { setup.get_public_name() },
        question: summary.question.map(|_| PLACEHOLDER.to_owned()),
        declined_by: summary.declined_by.map(|_| PLACEHOLDER.to_owned()),
        is_encrypted: true,
        ..summary
    }
}
