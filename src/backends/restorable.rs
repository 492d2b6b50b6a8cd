//! The backends that a rewind can return to any checkpoint.

use crate::engine::{Backend, Secrets};

pub trait RestorableBackend: Backend {
    /// Appends to `buffer` the state, other than the records, that is needed to restore this backend.
    fn write_checkpoint(&self, secrets: &Secrets, buffer: &mut Vec<u8>);

    /// True if the passing of time alone would change the screen or the records.
    fn has_delayed_change(&self) -> bool {
        false
    }
}
