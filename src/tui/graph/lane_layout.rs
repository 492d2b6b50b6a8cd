//! One graph laid out in rows and lanes.
//!
//! ```text
//! ◇◂──╮  the target of a back edge
//! ├─╮ │  a side edge opens a lane
//! ▾ │ │  the main edge continues in the state's lane
//! │ ○ │
//! ├─╯ │  edges to one state share a lane
//! ○   │
//! ├───╯  the back edge
//! ```

use std::collections::{BTreeMap, HashMap};

use super::order::{GraphLink, OrderedState, order_states};
use crate::program::{Graph, Program};

/// An edge for which none of these lanes is free is drawn as an arrow and its target's id.
const MAX_LANES: usize = 6;

pub struct LaneLayout {
    pub rows: Vec<LaneRow>,
    /// The column count of the widest row.
    pub width: usize,
    /// The length in characters of the longest state id.
    pub max_id_length: usize,
    pub states: Vec<OrderedState>,
    /// Maps a state's index in `Program::states` to its position in `states`.
    pub positions: HashMap<usize, usize>,
}

pub struct LaneRow {
    /// The position in `LaneLayout::states` of the state that this row belongs to.
    pub state_position: usize,
    pub kind: LaneRowKind,
    pub cells: Vec<LaneCell>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LaneRowKind {
    State,
    /// A placeholder for the rows of a loop's or a call's body.
    Body,
    /// Drawn only if the pane is tall enough for all rows.
    Spacer,
    Edge(GraphLink),
    /// An unlabelled row in which lanes merge.
    Join,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LaneCell {
    pub glyph: char,
    pub owner: CellOwner,
}

/// The graph element that a cell belongs to, which determines whether it is highlighted as part of the run's path.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CellOwner {
    Blank,
    State,
    /// The lane that leads down to the state `target`, or up to it if `is_back` is true.
    Lane {
        target: usize,
        is_back: bool,
    },
    /// One link of the row's state.
    Edge(GraphLink),
    /// The lane of the row's state, which carries that state's links from this index onward.
    SourceLane(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum LaneDirection {
    Down,
    Up,
}

#[derive(Clone, Copy)]
struct Lane {
    target: usize,
    /// For a lane of back edges, the number of edges that have yet to join it; `None` for a forward lane.
    pending_back_edges: Option<usize>,
    /// True if the lane carries only handler links.
    is_dashed: bool,
}

struct LaneLayoutBuilder<'p> {
    program: &'p Program,
    layout: LaneLayout,
    lanes: Vec<Option<Lane>>,
    /// The index of a handler that many states share. The leftmost lane, which no edge crosses, is reserved for it.
    shared_handler: Option<usize>,
    /// The position and the lane of the state being laid out.
    current_position: usize,
    current_lane: usize,
}

const BLANK_CELL: LaneCell = LaneCell { glyph: ' ', owner: CellOwner::Blank };

fn get_junction_glyph([up, down, left, right]: [bool; 4]) -> char {
    match (up, down, left, right) {
        (true, true, false, true) => '├',
        (true, true, true, false) => '┤',
        (true, false, false, true) => '╰',
        (true, false, true, false) => '╯',
        (false, true, false, true) => '╭',
        (false, true, true, false) => '╮',
        _ => '│',
    }
}

fn find_shared_handler(states: &[OrderedState]) -> Option<usize> {
    let mut use_counts = BTreeMap::<usize, usize>::new();
    let handlers =
        states.iter().flat_map(|ordered_state| &ordered_state.side_links).filter(|link| link.edge_index.is_none());
    handlers.for_each(|link| *use_counts.entry(link.target).or_default() += 1);
    use_counts
        .into_iter()
        .filter(|(_, use_count)| *use_count >= 3)
        .max_by_key(|(_, use_count)| *use_count)
        .map(|(handler, _)| handler)
}

impl LaneLayout {
    pub fn new(program: &Program, graph: &Graph) -> Self {
        let states = order_states(program, graph);
        let positions: HashMap<_, _> =
            states.iter().enumerate().map(|(position, ordered_state)| (ordered_state.state_index, position)).collect();
        let mut back_edge_counts = vec![0; states.len()];
        for (source_position, ordered_state) in states.iter().enumerate() {
            ordered_state
                .side_links
                .iter()
                .map(|link| positions[&link.target])
                .filter(|target| *target <= source_position)
                .for_each(|target| back_edge_counts[target] += 1);
        }
        let max_id_length = states
            .iter()
            .map(|ordered_state| program.states[ordered_state.state_index].id.chars().count())
            .max()
            .unwrap_or(0);
        let mut builder = LaneLayoutBuilder {
            program,
            layout: Self { rows: Vec::new(), width: 1, max_id_length, states: Vec::new(), positions },
            lanes: vec![None],
            shared_handler: find_shared_handler(&states),
            current_position: 0,
            current_lane: 0,
        };
        for (position, ordered_state) in states.iter().enumerate() {
            builder.current_position = position;
            builder.add_state(ordered_state, back_edge_counts[position]);
        }
        Self { states, ..builder.layout }
    }
}

impl LaneLayoutBuilder<'_> {
    fn add_state(&mut self, ordered_state: &OrderedState, back_edge_count: usize) {
        self.current_lane =
            self.find_lane(ordered_state.state_index, LaneDirection::Down).unwrap_or_else(|| self.allocate_lane());
        self.lanes[self.current_lane] =
            Some(Lane { target: ordered_state.state_index, pending_back_edges: None, is_dashed: false });
        let mut cells = self.build_vertical_cells(0);
        let mut side_links = &ordered_state.side_links[..];
        if back_edge_count > 0
            && let Some(lane) = self.open_lane(Lane {
                target: ordered_state.state_index,
                pending_back_edges: Some(back_edge_count),
                is_dashed: false,
            })
        {
            self.draw_connector(
                &mut cells,
                lane,
                [false, true],
                CellOwner::Lane { target: ordered_state.state_index, is_back: true },
                false,
            );
            let (arrow_column, arrow) = if lane > self.current_lane {
                (2 * self.current_lane + 1, '◂')
            } else {
                (2 * self.current_lane - 1, '▸')
            };
            cells[arrow_column].glyph = arrow;
        } else if let [rest @ .., handler @ GraphLink { edge_index: None, .. }] = side_links
            && let Some(lane) = self
                .find_lane(handler.target, LaneDirection::Down)
                .filter(|lane| self.lanes[*lane].is_some_and(|lane| lane.is_dashed))
        {
            // A handler link that joins an existing handler lane is drawn on the state's row, with no separate row.
            self.draw_connector(&mut cells, lane, [true, true], CellOwner::Edge(*handler), true);
            side_links = rest;
        }
        cells[2 * self.current_lane] = LaneCell { glyph: ' ', owner: CellOwner::State };
        self.push_row(LaneRowKind::State, cells);
        if side_links.is_empty() && ordered_state.main_link.is_none() {
            self.lanes[self.current_lane] = None;
        }
        let has_body = self.program.states[ordered_state.state_index].get_body_name().is_some();
        self.push_row(if has_body { LaneRowKind::Body } else { LaneRowKind::Spacer }, self.build_vertical_cells(0));
        for (link_index, link) in side_links.iter().enumerate() {
            self.add_side_edge(
                *link,
                link_index,
                link_index + 1 < side_links.len() || ordered_state.main_link.is_some(),
            );
        }
        if let Some(link) = ordered_state.main_link {
            self.add_main_edge(ordered_state, link);
        }
    }

    fn add_side_edge(&mut self, link: GraphLink, link_index: usize, source_lane_continues: bool) {
        let is_back = self.layout.positions[&link.target] <= self.current_position;
        let mut cells = self.build_vertical_cells(link_index);
        let direction = if is_back { LaneDirection::Up } else { LaneDirection::Down };
        let existing = self.find_lane(link.target, direction).filter(|lane| *lane != self.current_lane);
        let lane = match existing {
            None if !is_back => self.open_lane(Lane {
                target: link.target,
                pending_back_edges: None,
                is_dashed: link.edge_index.is_none(),
            }),
            existing => existing,
        };
        let to_right = lane.is_none_or(|lane| lane > self.current_lane);
        match lane {
            Some(lane) => {
                let lane_continues = self.join_lane(lane, link);
                self.draw_connector(
                    &mut cells,
                    lane,
                    [existing.is_some(), lane_continues],
                    CellOwner::Edge(link),
                    link.edge_index.is_none(),
                );
            }
            None => cells[2 * self.current_lane + 1] = LaneCell { glyph: '▸', owner: CellOwner::Edge(link) },
        }
        cells[2 * self.current_lane].glyph = get_junction_glyph([true, source_lane_continues, !to_right, to_right]);
        if !source_lane_continues {
            self.lanes[self.current_lane] = None;
        }
        self.push_row(LaneRowKind::Edge(link), cells);
    }

    fn add_main_edge(&mut self, ordered_state: &OrderedState, link: GraphLink) {
        let state = &self.program.states[ordered_state.state_index];
        let is_choice =
            state.edges.len() > 1 || link.edge_index.is_none_or(|edge_index| state.edges[edge_index].guard.is_some());
        let kind = if is_choice { LaneRowKind::Edge(link) } else { LaneRowKind::Join };
        let mut cells = self.build_vertical_cells(ordered_state.side_links.len());
        let current_lane = self.current_lane;
        let target_lane =
            Some(Lane { target: link.target, pending_back_edges: None, is_dashed: link.edge_index.is_none() });
        match self.find_lane(link.target, LaneDirection::Down).filter(|lane| *lane != current_lane) {
            // Merge into the left lane, so the layout stays narrow.
            Some(lane) if lane > current_lane => {
                self.draw_connector(
                    &mut cells,
                    lane,
                    [true, false],
                    CellOwner::Lane { target: link.target, is_back: false },
                    self.lanes[lane].is_some_and(|lane| lane.is_dashed),
                );
                cells[2 * current_lane] =
                    LaneCell { glyph: '├', owner: CellOwner::Lane { target: link.target, is_back: false } };
                self.lanes[current_lane] = target_lane;
                self.lanes[lane] = None;
            }
            Some(lane) => {
                self.join_lane(lane, link);
                self.draw_connector(&mut cells, lane, [true, true], CellOwner::Edge(link), link.edge_index.is_none());
                cells[2 * current_lane].glyph = '╯';
                self.lanes[current_lane] = None;
            }
            None if current_lane >= MAX_LANES && self.layout.positions[&link.target] != self.current_position + 1 => {
                return self.add_side_edge(link, ordered_state.side_links.len(), false);
            }
            None if is_choice => {
                self.lanes[current_lane] = target_lane;
                cells[2 * current_lane].glyph = '▾';
            }
            None => {
                self.lanes[current_lane] = target_lane;
                return;
            }
        }
        self.push_row(kind, cells);
    }

    /// Adds `link` to the lane at `lane_index`, and returns whether that lane continues below this row.
    fn join_lane(&mut self, lane_index: usize, link: GraphLink) -> bool {
        let joined = self.lanes[lane_index].map(|lane| Lane {
            pending_back_edges: lane.pending_back_edges.map(|remaining_count| remaining_count - 1),
            is_dashed: lane.is_dashed && link.edge_index.is_none(),
            ..lane
        });
        self.lanes[lane_index] = joined.filter(|lane| lane.pending_back_edges != Some(0));
        self.lanes[lane_index].is_some()
    }

    fn find_lane(&self, target: usize, direction: LaneDirection) -> Option<usize> {
        let is_back = direction == LaneDirection::Up;
        self.lanes.iter().position(|lane| {
            lane.is_some_and(|lane| lane.target == target && lane.pending_back_edges.is_some() == is_back)
        })
    }

    fn get_first_unreserved_lane(&self) -> usize {
        usize::from(self.shared_handler.is_some())
    }

    fn allocate_lane(&mut self) -> usize {
        (self.get_first_unreserved_lane()..self.lanes.len())
            .find(|lane_index| self.lanes[*lane_index].is_none())
            .unwrap_or_else(|| {
                self.lanes.push(None);
                self.lanes.len() - 1
            })
    }

    /// Stores `lane` in its reserved position, else in a free one right of the current lane, else in one left of it.
    /// Returns its index, or `None` if no position is free.
    fn open_lane(&mut self, lane: Lane) -> Option<usize> {
        let is_free = |lane_index: &usize| self.lanes.get(*lane_index).is_none_or(Option::is_none);
        let reserved = (self.shared_handler == Some(lane.target) && lane.pending_back_edges.is_none()).then_some(0);
        let others = (self.current_lane + 1..MAX_LANES)
            .chain((self.get_first_unreserved_lane()..self.current_lane.min(MAX_LANES)).rev());
        let lane_index = reserved.into_iter().chain(others).find(is_free)?;
        self.lanes.resize(self.lanes.len().max(lane_index + 1), None);
        self.lanes[lane_index] = Some(lane);
        Some(lane_index)
    }

    /// Builds a row in which every lane is vertical. `first_link_index` is the current state's first undrawn link.
    fn build_vertical_cells(&self, first_link_index: usize) -> Vec<LaneCell> {
        let build_cell = |(lane_index, lane): (usize, &Option<Lane>)| match lane {
            None => BLANK_CELL,
            Some(_) if lane_index == self.current_lane => {
                LaneCell { glyph: '│', owner: CellOwner::SourceLane(first_link_index) }
            }
            Some(lane) => LaneCell {
                glyph: if lane.is_dashed { '┆' } else { '│' },
                owner: CellOwner::Lane { target: lane.target, is_back: lane.pending_back_edges.is_some() },
            },
        };
        self.lanes.iter().enumerate().map(build_cell).flat_map(|cell| [cell, BLANK_CELL]).collect()
    }

    /// Draws a horizontal line from the current lane to `lane`, behind any lanes between them.
    fn draw_connector(
        &self,
        cells: &mut Vec<LaneCell>,
        lane: usize,
        [up, down]: [bool; 2],
        owner: CellOwner,
        is_dashed: bool,
    ) {
        cells.resize(cells.len().max(2 * lane + 2), BLANK_CELL);
        let between = &mut cells[2 * lane.min(self.current_lane) + 1..2 * lane.max(self.current_lane)];
        between
            .iter_mut()
            .filter(|cell| cell.owner == CellOwner::Blank)
            .for_each(|cell| *cell = LaneCell { glyph: if is_dashed { '┄' } else { '─' }, owner });
        let owner = if up && down { cells[2 * lane].owner } else { owner };
        cells[2 * lane] = LaneCell {
            glyph: get_junction_glyph([up, down, lane > self.current_lane, lane < self.current_lane]),
            owner,
        };
    }

    fn push_row(&mut self, kind: LaneRowKind, mut cells: Vec<LaneCell>) {
        cells.truncate(cells.iter().rposition(|cell| cell.owner != CellOwner::Blank).map_or(0, |last| last + 1));
        self.layout.width = self.layout.width.max(cells.len());
        self.layout.rows.push(LaneRow { state_position: self.current_position, kind, cells });
    }
}
