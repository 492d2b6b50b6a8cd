//! Finds many runs, groups them by cause, checks an edit against a group, and lists the rows that remain. It neither
//! draws nor prints, and never writes to a run's directory or takes its locks.

mod detail;
mod discovery;
mod facts;
mod facts_cache;
mod filter;
mod fix_check;
mod follower;
mod groups;
mod index;
mod parallel;
mod reader;
mod report;
mod rows;
mod sample;
mod shared_traits;
mod text;
mod timeline;
mod worker;
mod write_status;

pub use detail::{DetailLevel, GroupDetail};
pub use discovery::{RunSource, SourceKind, discover_runs};
pub use facts::{RunCategory, RunFacts, TriagedRun};
pub use filter::RunFilter;
pub use fix_check::{FixCheck, FixVerdict};
pub use follower::{RunChangeHandler, follow_run};
pub use groups::{RunGroup, Triage, TriageProgress};
pub use index::TriageIndex;
pub use reader::RunReader;
pub use report::GroupReport;
pub use rows::{ListedRow, RowInputs, RowList, RowStatus, format_exports, write_remaining_rows};
pub use sample::{TRIAGE_SAMPLE, create_sample_runs};
pub use shared_traits::{SharedTrait, list_shared_values};
pub use text::{format_group_facts, format_group_lines, format_group_title, format_run_row, format_totals};
pub use timeline::{TimeRange, format_time};
pub use worker::{TriageUpdate, TriageWorker};
