//! The writes that all runs have sent to live apps: their identity, their results, and the SQLite database that
//! stores them. This layer does not depend on sled, on drivers or on runs; it takes ids and paths.

mod database;
mod encrypted_write;
mod evidence;
mod identity;
mod input_trace;
mod location;
mod matching;
mod prediction;
mod repeatable;
mod system;
mod write;

pub use database::{Ledger, LedgerReader, RunRegistration};
pub use evidence::{RecordChange, RecordEvidence, RecordVersions};
pub use identity::{WriteIdentity, hash_rows, hash_value, list_program_actions};
pub use input_trace::InputTrace;
pub use location::AppLocation;
pub use matching::{PendingWrite, WriteMatch, WriteMatcher, WriteOrigin};
pub use prediction::predict_first_match;
pub use repeatable::RepeatableSteps;
pub use system::SystemKeys;
pub use write::{RunIdentity, Write, WriteDisposition, WriteId, WriteResult};
