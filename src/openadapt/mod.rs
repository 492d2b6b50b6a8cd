//! Reads the files of OpenAdapt's run directories, and parses the text in them. It never writes to one, and does not
//! depend on stored runs.

mod assessment;
pub mod bundle;
mod bundle_cache;
pub mod cause;
pub mod desktop;
mod item_approval;
mod key_ledger;
mod load;
mod origin;
mod parent_run;
mod partial_run;
pub mod report;
mod worklist_queue;

pub use assessment::{
    RunAssessment, RunVerdict, TransactionOutcome, assess_result, is_reported_write, parse_effect_verdict,
};
pub use bundle_cache::BundleCache;
pub use desktop::ReportedDesktop;
pub use key_ledger::{check_key_unused, list_key_ledgers};
pub use load::is_run_directory;
pub use origin::{RunOrigin, hash_idempotency_key, read_origin};
pub use parent_run::{
    ChildRun, ChildState, ParentKind, ParentRun, find_enclosing_directory, is_parent_directory, list_nested_runs,
};
pub use report::ApprovalRequirement;
