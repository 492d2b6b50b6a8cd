//! A scrollable list of items, one of which is selected.

use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::keymap::PAGE_SIZE;
use super::theme::Theme;
use super::widgets::{ScrollExtent, draw_spans, split_off_top};
use crate::base::{Span, TextRole};
use crate::debugger::{ItemAction, ListItem};

/// Marks the selected item of a list, or the selected line of a pane.
pub const SELECTION_MARKER: &str = "❯";
const GUTTER_WIDTH: u16 = 2;

/// The result of sending an input event to an overlay or a menu.
pub enum OverlayResult {
    StayOpen,
    Close,
    /// Close the overlay and forward the key to the panes.
    ForwardKey,
    Selected(ItemAction),
}

#[derive(Default)]
pub struct Menu {
    items: Vec<ListItem>,
    /// If true, long lines are clipped instead of wrapped.
    is_clipped: bool,
    pub is_selection_hidden: bool,
    selected_index: usize,
    top_index: usize,
    /// The rows and the index of each item in the last drawn frame.
    item_areas: Vec<(Rect, usize)>,
}

impl Menu {
    pub fn new(items: Vec<ListItem>) -> Self {
        let mut menu =
            Self { selected_index: items.iter().position(|item| item.is_initial).unwrap_or(0), ..Self::default() };
        menu.replace_items(items);
        menu
    }

    pub fn with_clipped_lines(self) -> Self {
        Self { is_clipped: true, ..self }
    }

    /// Replaces the items, and retains the selection's position.
    pub fn replace_items(&mut self, items: Vec<ListItem>) {
        self.items = items;
        self.move_selection(0);
    }

    pub fn get_items(&self) -> &[ListItem] {
        &self.items
    }

    /// Moves the selection by `delta` items, and then past any heading.
    pub fn move_selection(&mut self, delta: isize) {
        let target = self.selected_index.saturating_add_signed(delta).min(self.items.len().saturating_sub(1));
        let is_selectable = |index: &usize| !self.items[*index].is_heading;
        let next = (target..self.items.len()).find(is_selectable);
        let previous = (0..self.items.len().min(target + 1)).rfind(is_selectable);
        self.selected_index = if delta < 0 { previous.or(next) } else { next.or(previous) }.unwrap_or(0);
    }

    pub fn get_selected_index(&self) -> usize {
        self.selected_index
    }

    pub fn get_selected_item(&self) -> Option<&ListItem> {
        self.items.get(self.selected_index)
    }

    /// Selects the item at `index`, if there is one, and returns its default action.
    pub fn activate_item(&mut self, index: usize) -> OverlayResult {
        let Some(item) = self.items.get(index).filter(|item| !item.is_heading) else { return OverlayResult::StayOpen };
        self.selected_index = index;
        item.find_action(None).cloned().map_or(OverlayResult::StayOpen, OverlayResult::Selected)
    }

    pub fn handle_key(&mut self, key_code: KeyCode) -> Option<OverlayResult> {
        match key_code {
            KeyCode::Enter => return Some(self.activate_item(self.selected_index)),
            KeyCode::Up | KeyCode::BackTab => self.move_selection(-1),
            KeyCode::Down | KeyCode::Tab => self.move_selection(1),
            KeyCode::PageUp => self.move_selection(-PAGE_SIZE),
            KeyCode::PageDown => self.move_selection(PAGE_SIZE),
            _ => return None,
        }
        Some(OverlayResult::StayOpen)
    }

    /// Returns `None` if no item is at `point`.
    pub fn handle_click(&mut self, point: Position) -> Option<OverlayResult> {
        let (_, index) = self.item_areas.iter().find(|(area, _)| area.contains(point))?;
        Some(self.activate_item(*index))
    }

    /// Returns the rows of the item at `index` in a menu of `width` columns. A blank row precedes a later heading.
    fn lay_out_item(&self, index: usize, width: u16) -> Vec<Vec<Span>> {
        let item = &self.items[index];
        let width = usize::from(width.saturating_sub(GUTTER_WIDTH));
        let mut rows = Vec::from_iter((item.is_heading && index > 0).then(Vec::new));
        for line in &item.lines {
            rows.extend(if self.is_clipped { vec![line.clip_to_width(width)] } else { line.wrap_to_width(width) });
        }
        rows
    }

    /// Returns the number of rows that the items need in `width` columns, up to `max_count`.
    pub fn count_rows(&self, width: u16, max_count: u16) -> u16 {
        let indices = (0..self.items.len()).take(max_count.into());
        indices.map(|index| self.lay_out_item(index, width).len()).sum::<usize>().min(max_count.into()) as u16
    }

    /// Returns the lowest index from which all items up to `last_index` fit in `area`.
    fn find_first_fitting_index(&self, last_index: usize, area: Rect) -> usize {
        let mut row_count = 0;
        let fitting_indices = (0..=last_index).rev().take_while(|index| {
            row_count += self.lay_out_item(*index, area.width).len();
            row_count <= usize::from(area.height)
        });
        fitting_indices.last().unwrap_or(last_index)
    }

    /// Scrolls so that the selected item is visible, with its neighbours if they fit.
    fn scroll_to_selection(&mut self, area: Rect) {
        let last_index = self.items.len() - 1;
        let min_top_index = self.find_first_fitting_index(last_index.min(self.selected_index + 1), area);
        self.top_index = self
            .top_index
            .min(self.selected_index.saturating_sub(1))
            .min(self.find_first_fitting_index(last_index, area))
            .max(min_top_index.min(self.selected_index));
    }

    pub fn draw_items(&mut self, theme: &Theme, mut area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        self.item_areas.clear();
        if self.items.is_empty() {
            return ScrollExtent::default();
        }
        self.scroll_to_selection(area);
        let mut visible_count = 0;
        for index in self.top_index..self.items.len() {
            let rows = self.lay_out_item(index, area.width);
            let item_area = split_off_top(&mut area, rows.len().min(u16::MAX.into()) as u16);
            let is_heading = self.items[index].is_heading;
            let is_selected = index == self.selected_index && !is_heading && !self.is_selection_hidden;
            for (row_index, (row, row_area)) in rows.iter().zip(item_area.rows()).enumerate() {
                let marker = if is_selected && row_index == 0 { SELECTION_MARKER } else { " " };
                let gutter = Span::new(TextRole::Accent, if is_heading { String::new() } else { format!("{marker} ") });
                draw_spans(&[&[gutter], &row[..]].concat(), theme, row_area, buffer);
            }
            if is_selected {
                buffer.set_style(item_area, theme.cursor);
            }
            self.item_areas.push((item_area, index));
            visible_count += usize::from(usize::from(item_area.height) == rows.len());
            if area.is_empty() {
                break;
            }
        }
        ScrollExtent { first_index: self.top_index, visible_count, total_count: self.items.len() }
    }
}
