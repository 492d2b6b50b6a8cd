//! The migration from stored format 1 to format 2. Only moments change their encoding, and writes from before the
//! ledger gain fields. `moment_tree/upgrade` converts a run in memory, and `StoreSwap` then replaces its store.

mod format_1;
mod sentences;
mod swap;
mod writes;

pub use format_1::migrate_batches;
pub use swap::{StoreSwap, find_store_directory};
pub use writes::{derive_lineage, migrate_writes};
