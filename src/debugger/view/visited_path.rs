//! The states and edges that the run has visited, for the graph.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::MomentContext;
use crate::base::{Name, Result};
use crate::debugger::session::Debugger;
use crate::debugger::visits::VisitCounts;
use crate::engine::{Fact, Stack, StepStatus};
use crate::program::Program;
use crate::run::Run;

/// The path is traced back over at most this many moments.
const MAX_TRACED_MOMENTS: u32 = 400;

/// A stack that a state ran in, and the status of its step.
type StateVisit = (Arc<Stack>, Option<StepStatus>);

/// All ids are those of the displayed program.
#[derive(Default)]
pub struct VisitedPath {
    /// The state of the moment at the cursor.
    pub cursor_state: Option<Name>,
    pub next_state: Option<Name>,
    /// The visits up to the cursor.
    pub visit_counts: VisitCounts,
    /// The visits in the current row, or outside any loop, latest first.
    row_visits: HashMap<Name, Vec<StateVisit>>,
    pub taken_edges: HashSet<(Name, Name)>,
    pub stack: Arc<Stack>,
    /// True if `visit_counts` and `taken_edges` are the coverage of several runs.
    pub is_coverage: bool,
}

impl VisitedPath {
    /// Returns the status of the latest visit of the state `id` in the current row, if it was inside `callers`.
    pub fn find_row_visit(&self, id: &str, callers: &[Name]) -> Option<Option<StepStatus>> {
        // A recursive call is drawn as the outermost one, so deeper frames are not compared.
        let is_at_site = |stack: &Stack| stack.frames.iter().map(|frame| &frame.caller).take(callers.len()).eq(callers);
        self.row_visits.get(id)?.iter().find(|(stack, _)| is_at_site(stack)).map(|(_, status)| *status)
    }

    /// True if the state `id` has run in the current row, but never inside `callers`.
    pub fn has_run_only_elsewhere(&self, id: &str, callers: &[Name]) -> bool {
        self.row_visits.contains_key(id) && self.find_row_visit(id, callers).is_none()
    }
}

fn map_callers(stack: &Arc<Stack>, map_id: impl Fn(&Name) -> Name) -> Arc<Stack> {
    let mut mapped_stack = stack.clone();
    for (frame_index, frame) in stack.frames.iter().enumerate() {
        if let Some(caller) = Some(map_id(&frame.caller)).filter(|caller| *caller != frame.caller) {
            Arc::make_mut(&mut mapped_stack).frames[frame_index].caller = caller;
        }
    }
    mapped_stack
}

pub(super) fn build_visited_path(
    debugger: &mut Debugger,
    context: &MomentContext,
    program: &Arc<Program>,
) -> Result<VisitedPath> {
    let position = debugger.get_position()?;
    let map_id = |id: &Name| debugger.renames.find_id_in(id, program).clone();
    let mut visited_path = VisitedPath {
        cursor_state: position.state.as_ref().map(map_id),
        next_state: position.next.as_ref().map(map_id),
        stack: map_callers(&context.get_moment().stack, map_id),
        ..VisitedPath::default()
    };
    match debugger.comparison.get_coverage().filter(|coverage| Arc::ptr_eq(&coverage.program, program)) {
        Some(coverage) => {
            let counts = program.states.keys().zip(&coverage.visit_counts);
            visited_path.visit_counts = counts.map(|(id, count)| (id.clone(), None, *count)).collect();
            visited_path.taken_edges = coverage.taken_edges.clone();
            visited_path.is_coverage = true;
        }
        None => {
            debugger.visits.index_moments(&debugger.run, &debugger.setup.program, &debugger.renames);
            visited_path.visit_counts = debugger.visits.count_visits(position.moment, map_id);
            trace_visited_path(&debugger.run, position.moment, map_id, &mut visited_path)?;
        }
    }
    Ok(visited_path)
}

/// Fills `visited_path` by scanning backward from `cursor_id`, skipping the moments of rows that have ended.
fn trace_visited_path(
    run: &Run,
    cursor_id: u32,
    map_id: impl Fn(&Name) -> Name + Copy,
    visited_path: &mut VisitedPath,
) -> Result<()> {
    for moment_id in (cursor_id.saturating_sub(MAX_TRACED_MOMENTS).max(1)..=cursor_id).rev() {
        let entry = run.load_entry(moment_id)?;
        let moment = &entry.moment;
        let stack = map_callers(&moment.stack, map_id);
        let is_current = stack.is_row_prefix_of(&visited_path.stack);
        if let Some(id) = moment.state.as_ref().filter(|_| is_current) {
            visited_path.row_visits.entry(map_id(id)).or_default().push((stack, moment.status));
        }
        let has_returned_to_path = || {
            let stack_after = map_callers(&moment.machine_after.stack, map_id);
            stack_after.shares_frames(&visited_path.stack, stack_after.frames.len())
        };
        for fact in &moment.facts {
            if let Fact::Transitioned { from, to } = fact
                && (is_current || moment.state.as_ref() != Some(from) && has_returned_to_path())
            {
                visited_path.taken_edges.insert((map_id(from), map_id(to)));
            }
        }
    }
    Ok(())
}
