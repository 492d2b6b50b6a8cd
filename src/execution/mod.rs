//! Executes states and records their moments: the recorder, rewinding, and the live backend.

mod demo_server;
mod imported_writes;
mod live;
mod moment_writer;
mod recorder;
mod rejection;
mod retry;
mod rewind;

pub use imported_writes::import_writes;
pub use live::{AppConnection, Consent, find_void_answer};
pub use recorder::{Recorder, TaughtStep};
pub use rejection::reject_row;
pub use retry::is_retry_futile;
pub use rewind::{assign_parameter, restore_position_override, rewind_to_moment, set_position};
