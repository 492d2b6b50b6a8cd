//! Explanations, reports and diffs of runs, computed from their stored facts. Sends no input to any app.

mod advice;
mod app_events;
mod cause_code;
mod clause;
mod describe;
mod desktop_diagnosis;
mod desktop_finding;
mod diagnosis;
mod display_text;
mod duplicate_write;
mod edge_choice;
mod explanation;
mod finding;
mod fix;
mod frame_analysis;
mod hazards;
mod headline;
mod locator_misses;
mod moment_context;
mod parent_explanation;
mod path_summary;
mod reasons;
mod record_miss;
mod rejected_rows;
mod related_moments;
mod reported_stop;
mod row_counts;
mod run_diff;
mod run_report;
mod screen_changes;
mod screenshots;
mod sections;
mod summary;
mod target_control;
mod value_difference;
mod write_findings;
mod write_report;

pub use app_events::format_event_line;
pub use clause::{Clause, format_effect, get_truth_symbol};
pub use describe::{
    describe_moment, format_approval_line, format_input, format_moment_status, format_origin, format_record,
    format_run_line, format_run_outcome, format_write_line,
};
pub use explanation::Explanation;
pub use fix::{Fix, format_fix_advice};
pub use hazards::{HazardList, HazardScan, ListedHazard};
pub use moment_context::MomentContext;
pub use parent_explanation::ParentExplanation;
pub use rejected_rows::RejectedRow;
pub use row_counts::RowCounts;
pub use run_diff::{Difference, RunDiff, align_sequences};
pub use run_report::RunReport;
pub use screenshots::{Highlight, HighlightKind, Screenshot, ScreenshotSet};
pub use sections::{Section, build_preview};
pub use target_control::TargetControl;
pub use write_report::WriteReport;
