//! Draws the rows of the program's layout, and highlights the run's path.

use std::collections::HashMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::lane_layout::{CellOwner, LaneLayout, LaneRow, LaneRowKind};
use super::layout::{COUNT_WIDTH, LayoutRow, LayoutRowKind, ProgramLayout, TAG_WIDTH};
use super::order::GraphLink;
use crate::base::{Line, TextRole};
use crate::debugger::view::View;
use crate::engine::{StepStatus, Stop};
use crate::program::{Program, State, StateKind, TerminalOutcome};
use crate::tui::theme::Theme;
use crate::tui::widgets::draw_spans;

/// The columns reserved for the markers of a breakpoint, the next state and the selection.
pub const GUTTER_WIDTH: u16 = 3;
/// An intent is omitted if fewer of its columns would be visible.
const MIN_INTENT_WIDTH: usize = 12;

pub struct GraphRenderer<'a> {
    layout: &'a ProgramLayout,
    program: &'a Program,
    view: &'a View,
    theme: &'a Theme,
    /// Maps a state's index to the indices of the states from which the current worklist row's path entered it.
    predecessors: HashMap<usize, Vec<usize>>,
    /// True if the pane is too narrow to align the texts of a graph, so that each follows its own row's lanes.
    is_compact: bool,
}

impl<'a> GraphRenderer<'a> {
    pub fn new(layout: &'a ProgramLayout, view: &'a View, theme: &'a Theme, pane_width: u16) -> Self {
        let program = &*layout.program;
        let mut predecessors = HashMap::<_, Vec<_>>::new();
        let taken_edges = view
            .visited_path
            .taken_edges
            .iter()
            .filter_map(|(from, to)| program.states.get_index_of(from).zip(program.states.get_index_of(to)));
        for (from, to) in taken_edges {
            let callers = layout.find_callers(from).unwrap_or_default();
            if !view.visited_path.has_run_only_elsewhere(&program.states[from].id, callers) {
                predecessors.entry(to).or_default().push(from);
            }
        }
        let is_compact = layout.size.aligned_width > pane_width.saturating_sub(GUTTER_WIDTH);
        Self { layout, program, view, theme, predecessors, is_compact }
    }

    fn count_visits(&self, state_index: usize) -> u32 {
        let callers = self.layout.find_callers(state_index).unwrap_or_default();
        self.view.visited_path.visit_counts.get_count(&self.program.states[state_index].id, callers)
    }

    /// Returns the step status of the state's visit in the current row, or `None` if it has no such visit.
    fn find_row_visit(&self, state_index: usize) -> Option<Option<StepStatus>> {
        let visited_path = &self.view.visited_path;
        let id = &self.program.states[state_index].id;
        let is_active_caller = visited_path.stack.frames.iter().any(|frame| frame.caller == *id);
        let visit = visited_path.find_row_visit(id, self.layout.find_callers(state_index).unwrap_or_default());
        visit.or(is_active_caller.then_some(None))
    }

    fn was_taken(&self, from: usize, link: &GraphLink) -> bool {
        self.predecessors.get(&link.target).is_some_and(|predecessors| predecessors.contains(&from))
    }

    fn compute_cell_style(&self, lane_layout: &LaneLayout, row: &LaneRow, cell_owner: CellOwner) -> Style {
        let ordered_state = &lane_layout.states[row.state_position];
        let is_on_path = match cell_owner {
            CellOwner::Blank | CellOwner::State => false,
            CellOwner::Edge(link) => self.was_taken(ordered_state.state_index, &link),
            CellOwner::SourceLane(first_link_index) => ordered_state
                .side_links
                .iter()
                .chain(&ordered_state.main_link)
                .skip(first_link_index)
                .any(|link| self.was_taken(ordered_state.state_index, link)),
            CellOwner::Lane { target, is_back } => {
                let mut source_positions = self
                    .predecessors
                    .get(&target)
                    .into_iter()
                    .flatten()
                    .filter_map(|source| lane_layout.positions.get(source).copied());
                let has_joined = matches!(row.kind, LaneRowKind::Join | LaneRowKind::Edge(_));
                source_positions.any(|position| {
                    if is_back {
                        position >= row.state_position
                    } else {
                        position < lane_layout.positions[&target]
                            && (position < row.state_position || position == row.state_position && has_joined)
                    }
                })
            }
        };
        if is_on_path { self.theme.path } else { self.theme.unvisited }
    }

    /// Builds the cells left of `layout_row`'s text: the lanes and brackets of each graph, outermost first.
    pub fn build_row_prefix(&self, layout_row: LayoutRow) -> Vec<(char, Style)> {
        let graph = &self.layout.graphs[layout_row.graph_index];
        let mut prefix = graph
            .parent
            .map(|(parent_index, row_index)| {
                self.build_row_prefix(LayoutRow { graph_index: parent_index, kind: LayoutRowKind::Content(row_index) })
            })
            .unwrap_or_default();
        let bracket = match layout_row.kind {
            LayoutRowKind::BodyStart => ['╭', '╴'],
            LayoutRowKind::BodyEnd => ['╰', '╴'],
            LayoutRowKind::Content(_) => ['│', ' '],
        };
        if graph.parent.is_some() {
            prefix.extend(bracket.map(|glyph| (glyph, self.theme.body)));
        }
        if let LayoutRowKind::Content(row_index) = layout_row.kind {
            let lane_layout = &graph.lane_layout;
            let row = &graph.lane_layout.rows[row_index];
            let end = prefix.len()
                + if row.kind == LaneRowKind::Body || self.is_compact {
                    row.cells.len().max(1)
                } else {
                    lane_layout.width
                }
                + 1;
            prefix.extend(row.cells.iter().map(|cell| {
                if cell.owner == CellOwner::State {
                    self.get_state_symbol(lane_layout.states[row.state_position].state_index)
                } else {
                    (cell.glyph, self.compute_cell_style(lane_layout, row, cell.owner))
                }
            }));
            prefix.resize(end, (' ', Style::new()));
        }
        prefix
    }

    /// Returns the glyph and the style of a state: its result in the current row if it has one, and else its kind.
    fn get_state_symbol(&self, state_index: usize) -> (char, Style) {
        let state = &self.program.states[state_index];
        let theme = self.theme;
        let is_at_cursor = self.view.visited_path.cursor_state.as_ref() == Some(&state.id);
        let kind_glyph = match state.kind {
            StateKind::Action(_) => '○',
            StateKind::Branch => '◇',
            StateKind::Decision(_) => '◈',
            StateKind::Loop(_) => '↻',
            StateKind::Call(_) => '▣',
            StateKind::Terminal { .. } => '□',
        };
        match (self.view.stop.as_ref().filter(|_| is_at_cursor), self.find_row_visit(state_index)) {
            (Some(Stop::Halt(_)), _) => ('✗', theme.bad),
            (Some(Stop::Pause(_)), _) => ('?', theme.unknown),
            (_, Some(Some(StepStatus::Handled | StepStatus::Failed))) => ('✗', theme.warning),
            (_, Some(Some(StepStatus::Skipped | StepStatus::Omitted | StepStatus::Deduplicated))) => ('↷', theme.path),
            (_, Some(Some(StepStatus::Ok))) => ('✓', theme.path),
            (_, Some(None)) => (kind_glyph, theme.path),
            _ if self.count_visits(state_index) == 0 => (kind_glyph, theme.unvisited),
            _ => (kind_glyph, if self.view.visited_path.is_coverage { theme.path } else { theme.visited }),
        }
    }

    pub fn draw_row(&self, layout_row: LayoutRow, horizontal_offset: usize, area: Rect, buffer: &mut Buffer) {
        let prefix = self.build_row_prefix(layout_row);
        let prefix = &prefix[horizontal_offset.min(prefix.len())..];
        for ((glyph, style), x) in prefix.iter().zip(area.x + GUTTER_WIDTH..area.right()) {
            buffer[(x, area.y)].set_char(*glyph).set_style(*style);
        }
        let prefix_width = (GUTTER_WIDTH + prefix.len() as u16).min(area.width);
        let area = Rect { x: area.x + prefix_width, width: area.width - prefix_width, ..area };
        draw_spans(
            &self.format_row_text(layout_row, usize::from(area.width)).clip_to_width(usize::from(area.width)),
            self.theme,
            area,
            buffer,
        );
    }

    fn format_row_text(&self, layout_row: LayoutRow, width: usize) -> Line {
        let graph = &self.layout.graphs[layout_row.graph_index];
        let LayoutRowKind::Content(row_index) = layout_row.kind else {
            let caller = graph.parent.map(|(parent_index, row_index)| {
                &self.layout.graphs[parent_index].lane_layout.states
                    [self.layout.graphs[parent_index].lane_layout.rows[row_index].state_position]
            });
            let caller = caller.map(|ordered_state| &self.program.states[ordered_state.state_index]);
            let end_label = if caller.is_some_and(|caller| matches!(caller.kind, StateKind::Loop(_))) {
                "next row"
            } else {
                "return"
            };
            return Line::new(
                TextRole::Muted,
                if layout_row.kind == LayoutRowKind::BodyEnd {
                    end_label
                } else {
                    caller.and_then(State::get_body_name).map_or("", |body| body)
                },
            );
        };
        let row = &graph.lane_layout.rows[row_index];
        let state_index = graph.lane_layout.states[row.state_position].state_index;
        let state = &self.program.states[state_index];
        match row.kind {
            LaneRowKind::State => self.format_state_text(state_index, graph.lane_layout.max_id_length, width),
            LaneRowKind::Edge(link) => self.format_edge_text(
                state_index,
                &link,
                graph.lane_layout.positions[&link.target].cmp(&(row.state_position + 1)),
            ),
            LaneRowKind::Spacer | LaneRowKind::Join if self.layout.fold_state.show_spacers => {
                Line::new(TextRole::Muted, state.get_step().map_or("", |step| &step.intent))
            }
            LaneRowKind::Body | LaneRowKind::Spacer | LaneRowKind::Join => Line::default(),
        }
    }

    /// Formats a state's id and count, and as many of its tags as fit whole in `width` columns. If there is room, a
    /// step's intent follows, aligned after `max_id_length` columns and, in a wide pane, a tag.
    fn format_state_text(&self, state_index: usize, max_id_length: usize, width: usize) -> Line {
        let state = &self.program.states[state_index];
        let role = match self.count_visits(state_index) {
            _ if self.find_row_visit(state_index).is_some() => TextRole::Strong,
            0 => TextRole::Muted,
            _ => TextRole::Text,
        };
        let (count_role, count) = self.format_count_label(state_index);
        let text_width = width.saturating_sub(if count.is_empty() { 0 } else { count.width() + 1 });
        let mut line = Line::new(role, &state.id);
        for (role, tag) in self.list_state_tags(state_index) {
            if line.to_string().width() + 1 + tag.width() <= text_width {
                line = line.with_span(role, format!(" {tag}"));
            }
        }
        let has_room = |intent_column: &usize| intent_column + MIN_INTENT_WIDTH + COUNT_WIDTH <= width;
        let intent_column = [max_id_length + TAG_WIDTH + 1, max_id_length + 1].into_iter().find(has_room);
        if let Some(step) = state.get_step().filter(|step| step.intent != state.id)
            && let Some(intent_column) = intent_column
            && !self.is_compact
            && !self.layout.fold_state.show_spacers
        {
            let gap = intent_column.saturating_sub(line.to_string().width()).max(1);
            line = line.with_span(TextRole::Muted, format!("{:gap$}{}", "", step.intent));
        }
        line.with_annotation(count_role, count)
    }

    /// Returns the short labels that follow a state's id, most important first.
    fn list_state_tags(&self, state_index: usize) -> Vec<(TextRole, &str)> {
        let is_folded = !self.layout.expanded_states.contains(&state_index);
        let fold_marker = is_folded.then_some((TextRole::Accent, "⊞"));
        let tags = match &self.program.states[state_index].kind {
            StateKind::Action(step) => vec![
                step.is_write().then_some((TextRole::Warning, "write")),
                step.guard.as_ref().map(|_| (TextRole::Value, "guard")),
                step.wait.as_ref().map(|_| (TextRole::Value, "wait")),
            ],
            StateKind::Loop(spec) => vec![fold_marker, Some((TextRole::Muted, &*spec.relation))],
            StateKind::Call(subflow) => vec![fold_marker, is_folded.then_some((TextRole::Muted, &**subflow))],
            StateKind::Decision(_) => vec![Some((TextRole::Unknown, "asks"))],
            StateKind::Terminal { outcome: outcome @ (TerminalOutcome::Halt | TerminalOutcome::Escalate), .. } => {
                vec![Some((TextRole::Bad, outcome.get_keyword()))]
            }
            _ => Vec::new(),
        };
        tags.into_iter().flatten().collect()
    }

    /// Formats a loop's row position, or another state's visit count. One visit that shows as a result is omitted.
    fn format_count_label(&self, state_index: usize) -> (TextRole, String) {
        let state = &self.program.states[state_index];
        let visited_path = &self.view.visited_path;
        if let StateKind::Loop(spec) = &state.kind {
            let worklist = self.view.displayed_setup.get_worklist(&spec.relation);
            let row_count = worklist.map_or("?".to_owned(), |worklist| worklist.len().to_string());
            let frame = visited_path.stack.frames.iter().rfind(|frame| frame.caller == state.id);
            let position =
                frame.and_then(|frame| frame.row.as_ref()).map(|row| format!("{}/{row_count}", row.index + 1));
            return (TextRole::Accent, position.unwrap_or_else(|| format!("{row_count} rows")));
        }
        match self.count_visits(state_index) {
            0 if visited_path.is_coverage => (TextRole::Warning, "never".to_owned()),
            0 => (TextRole::Muted, String::new()),
            1 if self.find_row_visit(state_index).flatten().is_some() => (TextRole::Muted, String::new()),
            visit_count => (TextRole::Muted, format!("×{visit_count}")),
        }
    }

    /// Formats an edge's label and its target's id. The id is omitted if there is a label and the target is drawn next.
    fn format_edge_text(&self, from: usize, link: &GraphLink, direction: std::cmp::Ordering) -> Line {
        let state = &self.program.states[from];
        let label = match link.edge_index.map(|edge_index| &state.edges[edge_index]) {
            None => "on failure".to_owned(),
            Some(edge) if !edge.label.is_empty() => edge.label.to_string(),
            Some(edge)
                if self.view.displayed_setup.is_program_inferred()
                    || edge.guard.is_none() && state.edges.len() == 1 =>
            {
                String::new()
            }
            Some(edge) => edge.guard.as_ref().map_or("otherwise".to_owned(), |guard| format!("if {guard}")),
        };
        let arrow = match direction {
            std::cmp::Ordering::Less => "↑",
            std::cmp::Ordering::Equal if !label.is_empty() => {
                return Line::new(if self.was_taken(from, link) { TextRole::Good } else { TextRole::Muted }, label);
            }
            _ => "→",
        };
        let role = if self.was_taken(from, link) { TextRole::Good } else { TextRole::Muted };
        Line::new(role, format!("{label} {arrow} {}", self.program.states[link.target].id).trim_start())
    }

    pub fn draw_state_markers(&self, state: &State, area: Rect, buffer: &mut Buffer) {
        let visited_path = &self.view.visited_path;
        let theme = self.theme;
        if let Some((_, is_conditional)) = self.view.breakpoints.iter().find(|(id, _)| *id == state.id) {
            buffer.set_stringn(
                area.x,
                area.y,
                if *is_conditional { "◉" } else { "●" },
                usize::from(area.width),
                theme.bad,
            );
        }
        if visited_path.next_state.as_ref() == Some(&state.id) && area.width > 1 {
            buffer.set_string(area.x + 1, area.y, "▶", theme.accent);
        }
        if visited_path.cursor_state.as_ref() == Some(&state.id) {
            buffer.set_style(area, theme.cursor);
        }
    }
}
