//! The Graph pane's selection, folds and scroll position.

use std::collections::HashMap;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::layout::{FoldState, GraphSize, LayoutRowKind, ProgramLayout};
use super::renderer::{GUTTER_WIDTH, GraphRenderer};
use crate::base::{Name, Result};
use crate::debugger::view::View;
use crate::program::{Program, State};
use crate::tui::menu::SELECTION_MARKER;
use crate::tui::theme::Theme;
use crate::tui::widgets::{ScrollExtent, compute_top_row};

#[derive(Default)]
pub struct GraphPane {
    layout: Option<ProgramLayout>,
    fold_overrides: HashMap<Name, bool>,
    /// The state that the user has selected. If `None`, the pane follows the cursor.
    selected_state: Option<Name>,
    top_row: usize,
    /// True if the user has scrolled or clicked, so the pane does not scroll to the focused state.
    is_manually_scrolled: bool,
}

impl GraphPane {
    pub fn follow_cursor(&mut self) {
        self.selected_state = None;
        self.is_manually_scrolled = false;
    }

    /// Returns the state that keys act on: the selected one, else the one under the cursor, else the next one.
    pub fn get_focused_state<'v>(&'v self, view: &'v View) -> Option<&'v Name> {
        let visited_path = &view.visited_path;
        self.selected_state.as_ref().or(visited_path.cursor_state.as_ref()).or(visited_path.next_state.as_ref())
    }

    pub fn has_selection(&self) -> bool {
        self.selected_state.is_some()
    }

    /// Returns the loops and calls that the state `id` is drawn in, or `None` if it is not drawn.
    pub fn find_call_site(&self, id: &str) -> Option<Vec<Name>> {
        let layout = self.layout.as_ref()?;
        layout.find_callers(layout.program.states.get_index_of(id)?).map(<[Name]>::to_vec)
    }

    /// Selects the state `id`, or that of the step `id`, and unfolds the loops and calls that hide it.
    pub fn select_state(&mut self, id: &str, view: &View) -> Result<()> {
        let program = &view.displayed_setup.program;
        let mut state = program.resolve_state(id)?;
        self.selected_state = Some(state.id.clone());
        self.is_manually_scrolled = false;
        let mut entered_subflows = Vec::new();
        while let Some(subflow) =
            program.find_subflow_name(&state.id).filter(|_| self.find_call_site(&state.id).is_none())
        {
            entered_subflows.push(subflow);
            let is_outer_caller = |caller: &&State| {
                caller.get_body_name() == Some(subflow)
                    && program.find_subflow_name(&caller.id).is_none_or(|name| !entered_subflows.contains(&name))
            };
            let active_callers =
                view.visited_path.stack.frames.iter().filter_map(|frame| program.get_state(&frame.caller));
            let Some(caller) = active_callers.chain(program.states.values()).find(is_outer_caller) else { break };
            self.set_fold(caller, true, program);
            state = caller;
        }
        Ok(())
    }

    /// A subflow is drawn once, so no other caller of the same subflow stays expanded.
    fn set_fold(&mut self, caller: &State, is_expanded: bool, program: &Program) {
        self.fold_overrides.retain(|id, is_other_expanded| {
            !*is_other_expanded
                || program.get_state(id).is_none_or(|other| other.get_body_name() != caller.get_body_name())
        });
        self.fold_overrides.insert(caller.id.clone(), is_expanded);
    }

    fn get_focused_row(&self, layout: &ProgramLayout, view: &View) -> usize {
        let callers = view.visited_path.stack.frames.iter().rev().map(|frame| &frame.caller);
        let find_row = |id: &Name| layout.row_by_state.get(&layout.program.states.get_index_of(id)?).copied();
        self.get_focused_state(view).into_iter().chain(callers).find_map(find_row).unwrap_or(0)
    }

    /// Moves the selection by `delta` states.
    pub fn move_selection(&mut self, view: &View, delta: isize) {
        let Some(layout) = &self.layout else { return };
        let start_row = self.get_focused_row(layout, view);
        let candidate_rows = std::iter::successors(start_row.checked_add_signed(delta.signum()), |row_index| {
            row_index.checked_add_signed(delta.signum())
        })
        .map_while(|row_index| Some((row_index, layout.find_state_at(row_index)?)));
        let reached = candidate_rows
            .filter(|(row_index, state_index)| layout.row_by_state.get(state_index) == Some(row_index))
            .take(delta.unsigned_abs())
            .last();
        self.selected_state = reached
            .map(|(_, state_index)| layout.program.states[state_index].id.clone())
            .or(self.selected_state.take());
        self.is_manually_scrolled = false;
    }

    pub fn scroll_by(&mut self, delta: isize) {
        self.top_row = self.top_row.saturating_add_signed(delta);
        self.is_manually_scrolled = true;
    }

    /// Selects the state on `visible_row`, counted from the top of the pane, and returns its id.
    pub fn select_row(&mut self, visible_row: usize) -> Option<Name> {
        let layout = self.layout.as_ref()?;
        self.selected_state = Some(layout.program.states[layout.find_state_at(self.top_row + visible_row)?].id.clone());
        self.is_manually_scrolled = true;
        self.selected_state.clone()
    }

    /// Expands or collapses the focused loop or call. If another kind of state has focus, collapses the enclosing one.
    pub fn toggle_fold(&mut self, view: &View) {
        let Some(layout) = &self.layout else { return };
        let row_index = self.get_focused_row(layout, view);
        let focused_caller = layout
            .find_state_at(row_index)
            .filter(|state_index| layout.program.states[*state_index].get_body_name().is_some());
        let find_enclosing_caller = || {
            layout
                .rows
                .iter()
                .position(|other| {
                    other.graph_index == layout.rows[row_index].graph_index && other.kind == LayoutRowKind::BodyStart
                })
                .and_then(|start_row| layout.find_state_at(start_row))
        };
        let Some(caller) = focused_caller.or_else(find_enclosing_caller) else { return };
        let (program, is_expanded) = (layout.program.clone(), layout.expanded_states.contains(&caller));
        self.set_fold(&program.states[caller], !is_expanded, &program);
        self.selected_state = Some(program.states[caller].id.clone());
    }

    /// Returns the size that the pane's content needs for `view`.
    pub fn measure_content(&mut self, view: &View) -> GraphSize {
        let layout = self.take_updated_layout(view);
        let size = self.layout.insert(layout).size;
        GraphSize {
            width: size.width.saturating_add(GUTTER_WIDTH),
            width_with_spacers: size.width_with_spacers.saturating_add(GUTTER_WIDTH),
            ..size
        }
    }

    fn take_updated_layout(&mut self, view: &View) -> ProgramLayout {
        let mut layout = self
            .layout
            .take()
            .filter(|layout| Arc::ptr_eq(&layout.program, &view.displayed_setup.program))
            .unwrap_or_else(|| ProgramLayout::new(view.displayed_setup.program.clone()));
        self.selected_state.take_if(|id| layout.program.get_state(id).is_none());
        let active_callers = view.visited_path.stack.frames.iter().map(|frame| frame.caller.clone()).collect();
        layout.apply_fold_state(FoldState {
            active_callers,
            overrides: self.fold_overrides.clone(),
            show_spacers: layout.fold_state.show_spacers,
        });
        layout
    }

    pub fn draw_pane(&mut self, view: &View, theme: &Theme, area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        let mut layout = self.take_updated_layout(view);
        let height = usize::from(area.height);
        layout.apply_fold_state(FoldState {
            show_spacers: layout.size.height_with_spacers <= area.height,
            ..layout.fold_state.clone()
        });
        let focused_row = self.get_focused_row(&layout, view);
        self.top_row = compute_top_row(
            self.top_row,
            (!self.is_manually_scrolled).then_some(focused_row),
            layout.rows.len(),
            height,
        );

        let renderer = GraphRenderer::new(&layout, view, theme, area.width);
        // Deeply nested rows are scrolled left, so that the focused state has space for its id.
        let indent = layout.rows.get(focused_row).map_or(0, |layout_row| renderer.build_row_prefix(*layout_row).len());
        let horizontal_offset = (indent + 16).saturating_sub(usize::from(area.width));
        for (row_index, row_area) in (self.top_row..layout.rows.len()).zip(area.rows()) {
            let state = layout
                .find_state_at(row_index)
                .filter(|state_index| layout.row_by_state.get(state_index) == Some(&row_index))
                .map(|state_index| &layout.program.states[state_index]);
            renderer.draw_row(layout.rows[row_index], horizontal_offset, row_area, buffer);
            if let Some(state) = state {
                renderer.draw_state_markers(state, row_area, buffer);
                if self.selected_state.as_ref() == Some(&state.id) {
                    buffer.set_style(row_area, Style::new().underlined());
                    if row_area.width >= GUTTER_WIDTH {
                        buffer.set_string(row_area.x + GUTTER_WIDTH - 1, row_area.y, SELECTION_MARKER, theme.accent);
                    }
                }
            }
        }
        let scroll_extent =
            ScrollExtent { first_index: self.top_row, visible_count: height, total_count: layout.rows.len() };
        self.layout = Some(layout);
        scroll_extent
    }
}
