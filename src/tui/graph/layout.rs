//! The layout of the whole program. Each subflow is drawn once, nested in a loop or call that enters it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use super::lane_layout::{LaneLayout, LaneRowKind};
use crate::base::Name;
use crate::program::{Program, State};

/// Bodies nested deeper than this are expanded by default only while the run is inside them.
const MAX_EXPANDED_DEPTH: usize = 4;
/// The columns that a state's id needs after it: for a tag such as `write`, and for the count of its visits.
pub const TAG_WIDTH: usize = 6;
pub const COUNT_WIDTH: usize = 6;
/// A longer intent does not widen the pane further.
const MAX_INTENT_WIDTH: usize = 32;

/// The size that the layout needs, without the gutter.
#[derive(Debug, Clone, Copy, Default)]
pub struct GraphSize {
    /// The width at which each state has its id, tag and count, aligned with the other states of its graph.
    pub aligned_width: u16,
    /// The width with each step's intent beside its id.
    pub width: u16,
    /// The size with each step's intent on a separate row.
    pub width_with_spacers: u16,
    pub height_with_spacers: u16,
}

/// The inputs that determine which rows the layout has.
#[derive(Clone, Default, PartialEq)]
pub struct FoldState {
    /// The loops and calls on the run's call stack. Their subflows are drawn nested in them.
    pub active_callers: Vec<Name>,
    /// The loops and calls that the user has expanded (true) or collapsed (false).
    pub overrides: HashMap<Name, bool>,
    pub show_spacers: bool,
}

/// A graph and its position in the program's layout.
pub struct PositionedGraph {
    pub lane_layout: Arc<LaneLayout>,
    /// The index of the enclosing graph, and the index of its placeholder row for this body.
    pub parent: Option<(usize, usize)>,
    /// The ids of the loops and calls that it is drawn in, outermost first.
    pub callers: Vec<Name>,
    /// The number of columns that the enclosing graphs take.
    indent: usize,
}

#[derive(Clone, Copy)]
pub struct LayoutRow {
    pub graph_index: usize,
    pub kind: LayoutRowKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LayoutRowKind {
    BodyStart,
    Content(usize),
    BodyEnd,
}

pub struct ProgramLayout {
    pub program: Arc<Program>,
    /// Cached layouts by subflow name; the main graph's key is `None`.
    lane_layouts: HashMap<Option<Name>, Arc<LaneLayout>>,
    pub fold_state: FoldState,
    pub graphs: Vec<PositionedGraph>,
    pub rows: Vec<LayoutRow>,
    pub size: GraphSize,
    /// Maps the index in `Program::states` of each drawn state to its index in `rows`.
    pub row_by_state: HashMap<usize, usize>,
    /// The state indices of the loops and calls whose bodies are drawn.
    pub expanded_states: HashSet<usize>,
}

impl ProgramLayout {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            program,
            lane_layouts: HashMap::new(),
            fold_state: FoldState::default(),
            graphs: Vec::new(),
            rows: Vec::new(),
            size: GraphSize::default(),
            row_by_state: HashMap::new(),
            expanded_states: HashSet::new(),
        }
    }

    pub fn apply_fold_state(&mut self, fold_state: FoldState) {
        if fold_state == self.fold_state && !self.graphs.is_empty() {
            return;
        }
        self.fold_state = fold_state;
        self.graphs = Vec::new();
        self.rows = Vec::new();
        self.size = GraphSize::default();
        self.row_by_state = Default::default();
        self.expanded_states = Default::default();
        let program = self.program.clone();
        let expanded_callers =
            self.fold_state.overrides.iter().filter(|(_, is_expanded)| **is_expanded).map(|(id, _)| id);
        // A later pair overwrites an earlier one, so the outermost call of a recursion comes last.
        let subflow_hosts = expanded_callers
            .chain(self.fold_state.active_callers.iter().rev())
            .filter_map(|id| Some((program.get_state(id)?.get_body_name()?.clone(), id.clone())));
        self.add_graph(None, None, &mut subflow_hosts.collect(), 0);
    }

    /// Appends the rows of `subflow`, or of the main graph if it is `None`. `subflow_hosts` maps each subflow
    /// assigned so far to the loop or call in which it is drawn.
    fn add_graph(
        &mut self,
        subflow: Option<&Name>,
        parent: Option<(usize, usize)>,
        subflow_hosts: &mut HashMap<Name, Name>,
        depth: usize,
    ) {
        let program = self.program.clone();
        let Some(graph) = subflow.map_or(Some(&program.main), |name| program.subflows.get(name)) else { return };
        let lane_layout = self
            .lane_layouts
            .entry(subflow.cloned())
            .or_insert_with(|| Arc::new(LaneLayout::new(&program, graph)))
            .clone();
        let graph_index = self.graphs.len();
        let (callers, indent) = parent.map_or_else(Default::default, |(parent_index, row_index)| {
            let parent = &self.graphs[parent_index];
            let row = &parent.lane_layout.rows[row_index];
            let caller = &program.states[parent.lane_layout.states[row.state_position].state_index];
            (
                [&parent.callers[..], std::slice::from_ref(&caller.id)].concat(),
                parent.indent + row.cells.len().max(1) + 3,
            )
        });
        self.graphs.push(PositionedGraph { lane_layout: lane_layout.clone(), parent, callers, indent });
        if parent.is_some() {
            self.push_row(graph_index, LayoutRowKind::BodyStart);
        }
        for (row_index, row) in lane_layout.rows.iter().enumerate() {
            let state_index = lane_layout.states[row.state_position].state_index;
            let state = &program.states[state_index];
            match (row.kind, state.get_body_name()) {
                (LaneRowKind::Body, Some(body)) => {
                    let should_expand =
                        self.fold_state.overrides.get(&state.id).copied().unwrap_or(
                            depth < MAX_EXPANDED_DEPTH || self.fold_state.active_callers.contains(&state.id),
                        );
                    if should_expand
                        && *subflow_hosts.entry(body.clone()).or_insert_with(|| state.id.clone()) == state.id
                        && self.expanded_states.insert(state_index)
                    {
                        self.add_graph(Some(body), Some((graph_index, row_index)), subflow_hosts, depth + 1);
                    }
                }
                (LaneRowKind::Spacer, _)
                    if state.get_step().is_none()
                        || lane_layout.rows.get(row_index + 1).is_some_and(|next| next.kind == LaneRowKind::Join) => {}
                (LaneRowKind::Spacer, _) if !self.fold_state.show_spacers => self.add_row_height(),
                (kind, _) => {
                    if kind == LaneRowKind::State {
                        self.row_by_state.insert(state_index, self.rows.len());
                        self.widen_for_state(state, indent + lane_layout.width + 1, lane_layout.max_id_length);
                    }
                    self.push_row(graph_index, LayoutRowKind::Content(row_index));
                }
            }
        }
        if parent.is_some() {
            self.push_row(graph_index, LayoutRowKind::BodyEnd);
        }
    }

    fn push_row(&mut self, graph_index: usize, kind: LayoutRowKind) {
        self.rows.push(LayoutRow { graph_index, kind });
        self.add_row_height();
    }

    fn add_row_height(&mut self) {
        self.size.height_with_spacers = self.size.height_with_spacers.saturating_add(1);
    }

    /// Widens `size` to fit `state`, whose text starts at `text_column` in a graph with ids of up to `max_id_length`.
    fn widen_for_state(&mut self, state: &State, text_column: usize, max_id_length: usize) {
        let intent_width = state.get_step().map_or(0, |step| step.intent.width().min(MAX_INTENT_WIDTH));
        let label_width = state.id.width() + TAG_WIDTH + COUNT_WIDTH;
        let size = &mut self.size;
        for (width, text_width) in [
            (&mut size.aligned_width, label_width),
            (&mut size.width, max_id_length + TAG_WIDTH + 1 + intent_width + COUNT_WIDTH),
            (&mut size.width_with_spacers, label_width.max(intent_width)),
        ] {
            *width = (*width).max((text_column + text_width).try_into().unwrap_or(u16::MAX));
        }
    }

    /// Returns the loops and calls that the state at `state_index` is drawn in, or `None` if it is not drawn.
    pub fn find_callers(&self, state_index: usize) -> Option<&[Name]> {
        Some(&self.graphs[self.rows[*self.row_by_state.get(&state_index)?].graph_index].callers)
    }

    /// Returns the index of the state that row `row_index` belongs to; for a body's start or end, its loop or call.
    pub fn find_state_at(&self, row_index: usize) -> Option<usize> {
        let LayoutRow { graph_index, kind } = *self.rows.get(row_index)?;
        let (graph_index, lane_row_index) = if let LayoutRowKind::Content(lane_row_index) = kind {
            (graph_index, lane_row_index)
        } else {
            self.graphs[graph_index].parent?
        };
        let lane_layout = &self.graphs[graph_index].lane_layout;
        Some(lane_layout.states[lane_layout.rows[lane_row_index].state_position].state_index)
    }
}
