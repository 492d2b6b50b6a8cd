//! A run's local list of writes, across all its forks. Moments and users refer to a write by its number in this list.
//! The list is a copy of the ledger's entries, so that a run can be read and exported without the ledger.

use super::store::{RunStore, StoreKey, encode_json};
use crate::base::Result;
use crate::ledger::Write;

/// The list, with the store that persists it.
pub struct WriteList<'h> {
    pub writes: &'h mut Vec<Write>,
    pub(super) store: &'h mut RunStore,
}

/// Returns the write with this `write_number`, counted from 1.
pub(super) fn find_numbered_write(writes: &[Write], write_number: u32) -> Option<&Write> {
    writes.get((write_number as usize).checked_sub(1)?)
}

impl WriteList<'_> {
    pub fn get_write(&self, write_number: u32) -> Option<&Write> {
        find_numbered_write(self.writes, write_number)
    }

    /// Appends `write`, flushes the store, and returns the write's number.
    pub fn append_write(&mut self, write: Write) -> Result<u32> {
        let write_number = self.writes.len() as u32 + 1;
        self.store.write_values(&[(StoreKey::Write(write_number), encode_json(&write)?)])?;
        self.writes.push(write);
        self.store.flush_to_disk()?;
        Ok(write_number)
    }

    /// Replaces the write with this `write_number`. The run's next commit persists it.
    pub fn replace_write(&mut self, write_number: u32, write: Write) -> Result<()> {
        if let Some(stored) =
            self.writes.get_mut((write_number as usize).wrapping_sub(1)).filter(|stored| **stored != write)
        {
            self.store.write_values(&[(StoreKey::Write(write_number), encode_json(&write)?)])?;
            *stored = write;
        }
        Ok(())
    }

    /// Removes the last entry, whose input proved not to be a write.
    pub fn remove_last_write(&mut self) -> Result<Option<Write>> {
        self.store.remove_value(StoreKey::Write(self.writes.len() as u32))?;
        Ok(self.writes.pop())
    }
}
