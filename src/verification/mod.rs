//! Checks of programs and edits: lints, the safety gate, replay checks and coverage.

mod chart;
mod check_report;
mod coverage;
mod decision_diagram;
mod edit_safety;
mod lint;
mod pairing;
mod path_finder;
mod replay_check;

pub use chart::{ChartFormat, render_chart};
pub use check_report::CheckReport;
pub use coverage::Coverage;
pub use edit_safety::protection_losses::{has_identity_check, list_identity_losses, list_write_losses};
pub use edit_safety::{SafetyWarning, SafetyWarningKind, list_safety_warnings};
pub use lint::lint_program;
pub use pairing::Pairing;
pub use path_finder::{PathFinder, StateExit, describe_requirements, format_path_lines};
pub use replay_check::{Divergence, ReplayCheck};
