//! Loads a run from a store of any supported format, and migrates it in memory.

use super::{Run, RunMetadata};
use crate::base::{Error, ErrorKind, Result, RunId};
use crate::run::FORMAT_VERSION;
use crate::run::migration::{derive_lineage, migrate_batches, migrate_writes};
use crate::run::store::{StoreKey, build_corruption_error, encode_json};

pub(super) fn check_format_version(run_id: &RunId, format: u32) -> Result<()> {
    if format > FORMAT_VERSION {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("the run {run_id} was stored in format {format}, and this flowstep reads up to {FORMAT_VERSION}"),
        )
        .with_hint("upgrade flowstep"));
    }
    Ok(())
}

impl RunMetadata {
    pub(super) fn ensure_lineage(&mut self) {
        if self.origin.lineage.is_empty() {
            self.origin.lineage = derive_lineage(&self.run, self.openadapt_directory.as_deref());
        }
    }
}

impl Run {
    /// Loads the current fork and the writes. The migrated values of a format-1 store are only buffered, with the new
    /// format number, so they reach the disk together or not at all. `updated_at` is when the run was last changed, in
    /// microseconds since 1970.
    pub(super) fn load_contents(&mut self, updated_at: i64) -> Result<()> {
        let is_outdated = self.metadata.format < FORMAT_VERSION;
        if is_outdated {
            migrate_batches(&mut self.store, self.metadata.forks.len())?;
        }
        self.load_fork(self.metadata.fork)?;
        self.store.visit_range(StoreKey::Write(0), StoreKey::Write(u32::MAX), |bytes| {
            self.writes.push(serde_json::from_slice(bytes).map_err(build_corruption_error)?);
            Ok(())
        })?;
        if is_outdated {
            self.writes = migrate_writes(self, &self.store, updated_at)?;
            for (write, write_number) in self.writes.iter().zip(1..) {
                self.store.buffer_value(StoreKey::Write(write_number), &encode_json(write)?);
            }
            self.metadata.format = FORMAT_VERSION;
            self.store.buffer_value(StoreKey::Metadata, &encode_json(&self.metadata)?);
        }
        Ok(())
    }
}
