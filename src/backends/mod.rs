//! The backends that need no live app: dry, scripted, recorded and replayed.

mod dry;
mod recorded;
mod replay;
mod restorable;
mod segment;
pub mod sim;

pub use dry::{DryBackend, run_state_on_screen};
pub use recorded::RecordedBackend;
pub use replay::{EvidenceGap, ReplayedMoment, replay_moment};
pub use restorable::RestorableBackend;
