//! Execution on a live app, whose state cannot be rolled back. Writes are recorded in the ledger and never repeated
//! without consent, and the screen is restored before a fork continues.

mod approval_gate;
mod approvals;
mod attempt;
mod confirmation;
mod connection;
mod consent;
mod form_access;
mod idempotency;
mod intent;
mod live_backend;
mod omissions;
mod preconditions;
mod restore;
mod restore_checks;
mod restore_desktop;
mod restore_plan;
mod runner;
mod session;
mod start;
mod stepping;
mod write_guard;

pub use approvals::find_void_answer;
pub use connection::AppConnection;
pub use consent::Consent;
pub(super) use runner::LiveRunner;
