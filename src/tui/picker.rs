//! A popup list whose items can be searched, selected and acted on.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::keymap::get_scroll_delta;
use super::menu::{Menu, OverlayResult};
use super::theme::Theme;
use super::widgets::{draw_line, draw_popup_box, draw_scrollbar, draw_text_input, insert_pasted_text, split_off_top};
use crate::base::{Line, TextRole};
use crate::debugger::{ActionMode, ItemAction, ListItem};

const FINDER_SIZE: (u16, u16) = (84, 16);
/// The minimum and the maximum width of a list's content.
const LIST_WIDTHS: (usize, usize) = (76, 110);
/// The width of a list is that of this many of its first items.
const MAX_MEASURED_ITEMS: usize = 200;

/// Builds an item from the query, which is listed after the matches.
type FallbackBuilder = fn(&str) -> ListItem;

enum PickerKind {
    /// `/` starts a search, which retains the items' order. Other letters are the keys of actions.
    List,
    /// All typing is a fuzzy search, which lists the best matches first.
    Finder(Option<FallbackBuilder>),
}

pub struct Picker {
    title: &'static str,
    kind: PickerKind,
    all_items: Vec<ListItem>,
    menu: Menu,
    /// `Some` while typing goes to the search.
    query: Option<Input>,
    unconfirmed_action: Option<ItemAction>,
}

impl Picker {
    pub fn from_list(title: &'static str, all_items: Vec<ListItem>) -> Self {
        let menu = Menu::new(all_items.clone());
        Self { title, kind: PickerKind::List, all_items, menu, query: None, unconfirmed_action: None }
    }

    /// The first span of each item is its name.
    pub fn from_candidates(title: &'static str, all_items: Vec<ListItem>, fallback: Option<FallbackBuilder>) -> Self {
        let list = Self::from_list(title, all_items);
        Self {
            kind: PickerKind::Finder(fallback),
            query: Some(Input::default()),
            menu: list.menu.with_clipped_lines(),
            ..list
        }
    }

    pub fn replace_items(&mut self, all_items: Vec<ListItem>) {
        self.all_items = all_items;
        self.menu.replace_items(self.list_matches());
    }

    fn list_matches(&self) -> Vec<ListItem> {
        match (self.query.as_ref().map_or("", Input::value).trim(), &self.kind) {
            ("", _) => self.all_items.clone(),
            (query, PickerKind::List) => list_substring_matches(query, &self.all_items),
            (query, PickerKind::Finder(fallback)) => {
                list_fuzzy_matches(query, &self.all_items).chain(fallback.map(|build_item| build_item(query))).collect()
            }
        }
    }

    fn apply_query(&mut self) {
        let menu = Menu::new(self.list_matches());
        self.menu = if matches!(self.kind, PickerKind::List) { menu } else { menu.with_clipped_lines() };
    }

    /// Inserts `text` into the query. Returns false if there is no search.
    pub fn paste_text(&mut self, text: &str) -> bool {
        let Some(query) = &mut self.query else { return false };
        insert_pasted_text(query, text);
        self.apply_query();
        true
    }

    pub fn handle_key(&mut self, key_event: KeyEvent) -> OverlayResult {
        let code = key_event.code;
        if let Some(action) = self.unconfirmed_action.take() {
            return if code == KeyCode::Char('y') { OverlayResult::Selected(action) } else { OverlayResult::StayOpen };
        }
        if let Some(result) = self.menu.handle_key(code) {
            let has_no_action = code == KeyCode::Enter && matches!(result, OverlayResult::StayOpen);
            return if has_no_action { OverlayResult::Close } else { result };
        }
        match (code, &mut self.query) {
            (KeyCode::Esc, Some(_)) if matches!(self.kind, PickerKind::List) => self.query = None,
            (KeyCode::Esc, _) | (KeyCode::Char('q'), None) => return OverlayResult::Close,
            (_, Some(query)) => drop(query.handle_event(&Event::Key(key_event))),
            _ if key_event.modifiers.contains(KeyModifiers::CONTROL) => return OverlayResult::ForwardKey,
            (KeyCode::Char('/'), None) => self.query = Some(Input::default()),
            (_, None) => return self.handle_list_key(code),
        }
        self.apply_query();
        OverlayResult::StayOpen
    }

    fn handle_list_key(&mut self, code: KeyCode) -> OverlayResult {
        let has_key_actions = self.all_items.iter().flat_map(|item| &item.actions).any(|action| action.key.is_some());
        match code {
            _ if let Some(delta) = get_scroll_delta(code) => self.menu.move_selection(delta),
            KeyCode::Home => self.menu.move_selection(isize::MIN),
            KeyCode::End => self.menu.move_selection(isize::MAX),
            // A letter that acts on some items must not run a command when another item is selected.
            KeyCode::Char(key) if has_key_actions && key.is_alphabetic() => {
                match self.menu.get_selected_item().and_then(|item| item.find_action(Some(key))).cloned() {
                    Some(action) if action.mode != ActionMode::Confirm => return OverlayResult::Selected(action),
                    action => self.unconfirmed_action = action,
                }
            }
            _ => return OverlayResult::ForwardKey,
        }
        OverlayResult::StayOpen
    }

    /// Moves the selection by `delta` items, which cancels a pending confirmation.
    pub fn scroll_by(&mut self, delta: isize) {
        self.unconfirmed_action = None;
        self.menu.move_selection(delta);
    }

    pub fn handle_click(&mut self, point: Position) -> Option<OverlayResult> {
        self.unconfirmed_action = None;
        self.menu.handle_click(point)
    }

    fn format_key_hints(&self) -> Line {
        if let Some(action) = &self.unconfirmed_action {
            let question = format!("{} this permanently? y yes · n no", action.label);
            return Line::new(TextRole::Bad, question[..1].to_uppercase() + &question[1..]);
        }
        let actions = self.menu.get_selected_item().into_iter().flat_map(|item| &item.actions);
        let action_hints = actions
            .filter(|action| action.key.is_none() || self.query.is_none())
            .map(|action| format!("{} {}", action.key.map_or("Enter".to_owned(), String::from), action.label));
        let other_hints: &[_] = match (&self.kind, &self.query) {
            (PickerKind::List, None) => &["/ search", "Esc close"],
            (PickerKind::List, Some(_)) => &["Esc show all"],
            (PickerKind::Finder(_), _) => &["Esc close"],
        };
        let hints =
            std::iter::once("↑↓".to_owned()).chain(action_hints).chain(other_hints.iter().map(ToString::to_string));
        Line::new(TextRole::Muted, hints.collect::<Vec<_>>().join(" · "))
    }

    fn compute_size(&self, screen_area: Rect) -> (u16, u16) {
        if matches!(self.kind, PickerKind::Finder(_)) {
            return FINDER_SIZE;
        }
        let lines = self.all_items.iter().take(MAX_MEASURED_ITEMS).flat_map(|item| &item.lines);
        let text_width = lines.map(|line| line.to_string().chars().count() + 2).max().unwrap_or(0);
        let width = (text_width.clamp(LIST_WIDTHS.0, LIST_WIDTHS.1) as u16).min(screen_area.width.saturating_sub(4));
        let query_height = if self.query.is_some() { screen_area.height } else { 0 };
        (width, self.menu.count_rows(width, screen_area.height).max(query_height))
    }

    /// Returns the text cursor's position during a search.
    pub fn draw_popup(&mut self, theme: &Theme, screen_area: Rect, buffer: &mut Buffer) -> Option<Position> {
        let size = self.compute_size(screen_area);
        let (area, mut inner) = draw_popup_box(self.title, self.format_key_hints(), size, theme, screen_area, buffer);
        let query_area = split_off_top(&mut inner, if self.query.is_some() { 2 } else { 0 });
        if self.menu.get_items().is_empty() {
            draw_line(&Line::new(TextRole::Muted, "  Nothing matches."), theme, inner, buffer);
        }
        draw_scrollbar(self.menu.draw_items(theme, inner, buffer), theme, area, buffer);
        let label = if matches!(self.kind, PickerKind::List) { "/ " } else { "> " };
        draw_text_input(label, self.query.as_ref()?, theme, query_area, buffer)
    }
}

/// Returns the items that contain every word of `query`, in their text or in their heading, under those headings.
fn list_substring_matches(query: &str, all_items: &[ListItem]) -> Vec<ListItem> {
    let query = query.to_lowercase();
    let format_text =
        |item: &ListItem| item.lines.iter().map(|line| format!("{line}\n").to_lowercase()).collect::<String>();
    let mut matches = Vec::new();
    for section in all_items.chunk_by(|_, item| !item.is_heading) {
        let (heading, items) = section.split_at(usize::from(section[0].is_heading));
        let heading_text: String = heading.iter().map(format_text).collect();
        let is_match = |item: &&ListItem| {
            let text = format_text(item) + &heading_text;
            query.split_whitespace().all(|word| text.contains(word))
        };
        let items: Vec<_> = items.iter().filter(is_match).collect();
        matches.extend(heading.iter().filter(|_| !items.is_empty()).cloned());
        matches.extend(items.into_iter().map(|item| ListItem { is_initial: false, ..item.clone() }));
    }
    matches
}

/// Yields the items that fuzzy-match `query`, best first. A match in an item's name scores twice as much as one in
/// its description, and a shorter name wins a tie.
fn list_fuzzy_matches(query: &str, all_items: &[ListItem]) -> impl Iterator<Item = ListItem> {
    let pattern = Pattern::parse(query, CaseMatching::Ignore, Normalization::Smart);
    let mut matcher = Matcher::new(Config::DEFAULT);
    let mut buffer = Vec::new();
    let mut compute_score = |text: &str| pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher);
    let scored = all_items.iter().filter_map(|item| {
        let [name, description @ ..] = &item.lines.first()?.spans[..] else { return None };
        let name = name.text.trim_end();
        let description_score = description.iter().filter_map(|span| compute_score(&span.text)).max();
        let score = compute_score(name).map(|score| score * 2).max(description_score)?;
        Some(((std::cmp::Reverse(score), name.len()), item))
    });
    let mut scored: Vec<_> = scored.collect();
    scored.sort_by_key(|(rank, _)| *rank);
    scored.into_iter().map(|(_, item)| item.clone())
}
