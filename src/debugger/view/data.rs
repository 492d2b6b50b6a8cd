//! Everything that the interface shows for one cursor position, as plain data.

use std::sync::Arc;

use super::records::LazyLines;
use super::timeline::Timeline;
use super::visited_path::VisitedPath;
use crate::analysis::ScreenshotSet;
use crate::base::{Line, Name, RunId, TextRole};
use crate::debugger::cursor::Position;
use crate::debugger::results::editing::TeachProgress;
use crate::debugger::results::list::ListItem;
use crate::engine::{HaltKind, Stop};
use crate::program::Decision;
use crate::run::Setup;

pub struct View {
    pub position: Position,
    pub last_moment_id: u32,
    pub is_forced: bool,
    /// The name of the run directory, or else of the program.
    pub title: String,
    pub run_id: Option<RunId>,
    /// The last setup that loaded, which new moments run under.
    pub current_setup: Arc<Setup>,
    /// The setup to draw: the current one at the head, and the moment's setup before the head.
    pub displayed_setup: Arc<Setup>,
    pub source_line: usize,
    /// How the moment at the cursor stopped, if it did.
    pub stop: Option<Stop>,
    /// The kind of the halt, unless the program escalated.
    pub halt_kind: Option<HaltKind>,
    pub status: (TextRole, String),
    /// Why the moment stopped or failed, or else what it did.
    pub summary: Line,
    pub row_label: Option<String>,
    /// The decision that waits at the head.
    pub decision: Option<Decision>,
    /// True if the check that caused the stop would pass under the current program.
    pub is_cause_fixed: bool,
    pub visited_path: VisitedPath,
    /// States with a breakpoint, and whether it has a condition or a hit count.
    pub breakpoints: Vec<(Name, bool)>,
    pub checkpoints: Vec<Name>,
    pub fork_name: Option<Name>,
    /// The name of each fork, or else its number.
    pub fork_selectors: Vec<String>,
    pub state_lines: Vec<Line>,
    pub guard_lines: Vec<Line>,
    pub timeline: Timeline,
    pub screenshots: ScreenshotSet,
    /// True if the run has frames, even if this moment has none.
    pub has_frames: bool,
    /// The host of the live app that new moments run on.
    pub live_host: Option<String>,
    pub has_prior_writes: bool,
    /// True while frames are being read in the background.
    pub is_reading_frames: bool,
    /// The downloaded fraction of the OCR models, from 0 to 1, during a download.
    pub download_progress: Option<f64>,
    pub record_lines: LazyLines,
    pub network_lines: Vec<Line>,
    pub problem_items: Vec<ListItem>,
    pub problem_count: usize,
    pub has_load_error: bool,
    /// True if the head's position does not exist in the current program.
    pub is_position_lost: bool,
    /// A short label for the review of the last edit: its divergence, or its progress.
    pub review_status: Option<(TextRole, String)>,
    pub has_divergence: bool,
    pub needs_confirmation: bool,
    pub can_fix: bool,
    pub teach_session: Option<TeachProgress>,
    /// True if an answer must include its role and evidence.
    pub are_answers_binding: bool,
    pub can_undo: bool,
    /// The predicate that `guard` would replace.
    pub guard_text: String,
}
