//! Overlays drawn above the panes: a text page, a picker, and the decision dialog.

use std::mem::Discriminant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::advice::AdviceFormatter;
use super::keymap::get_scroll_delta;
use super::menu::{Menu, OverlayResult};
use super::picker::Picker;
use super::theme::Theme;
use super::widgets::{count_wrapped_rows, draw_popup_box, draw_scrollbar, draw_wrapped_lines, split_off_top};
use crate::base::text::{format_list, quote_text};
use crate::base::{Line, TextRole};
use crate::debugger::view::View;
use crate::debugger::{ActionMode, CommandResult, ListItem};
use crate::program::Decision;

/// The variant of the result that an overlay shows.
type ResultKind = Discriminant<CommandResult>;

pub enum Overlay {
    Page { result_kind: ResultKind, title: &'static str, lines: Vec<Line>, top_row: usize },
    Picker { result_kind: Option<ResultKind>, picker: Box<Picker> },
    Decision { question: Vec<Line>, menu: Menu },
}

impl Overlay {
    pub fn from_picker(picker: Picker) -> Self {
        Self::Picker { result_kind: None, picker: Box::new(picker) }
    }

    /// Builds a picker if `result` is a list, and otherwise a page.
    pub fn from_result(title: &'static str, result: &CommandResult) -> Self {
        let result_kind = std::mem::discriminant(result);
        match result.list_items() {
            Some(items) => {
                Self::Picker { result_kind: Some(result_kind), picker: Box::new(Picker::from_list(title, items)) }
            }
            None => Self::Page { result_kind, title, lines: result.format_lines(), top_row: 0 },
        }
    }

    /// Replaces the content with that of `result`, if the overlay shows a result of the same kind.
    pub fn refresh_content(&mut self, result: &CommandResult) {
        let new_kind = std::mem::discriminant(result);
        match self {
            Self::Page { result_kind, lines, .. } if *result_kind == new_kind => *lines = result.format_lines(),
            Self::Picker { result_kind, picker } if *result_kind == Some(new_kind) => {
                picker.replace_items(result.list_items().unwrap_or_default())
            }
            _ => {}
        }
    }

    pub fn from_decision(pending_decision: &Decision, view: &View) -> Self {
        let scope = view.current_setup.build_scope(&view.visited_path.stack);
        let row_fields = scope.iter_rows().flat_map(|row| scope.iter_cells(row));
        let values = format_list(
            row_fields.map(|(name, value)| format!("{name} {}", quote_text(scope.get_value(name).unwrap_or(value)))),
        );
        let context = view
            .row_label
            .as_ref()
            .map(|row| Line::new(TextRole::Muted, format!("{row}: ")).with_span(TextRole::Value, values));
        let question = [Line::new(TextRole::Strong, &pending_decision.question)].into_iter().chain(context).chain([
            Line::new(TextRole::Muted, format!("for: {}", format_list(&pending_decision.roles))),
            Line::default(),
        ]);
        let options = pending_decision.options.iter().zip(1..).map(|(option, option_number)| {
            let line = Line::new(TextRole::Accent, format!("{option_number}  "))
                .with_span(TextRole::Strong, &option.label)
                .with_annotation(TextRole::Muted, format!("→ {}", option.target));
            let evidence = option.evidence.iter().map(|id| format!(" --evidence {id}=")).collect::<String>();
            let (flags, mode) = match &pending_decision.roles[..] {
                _ if !view.are_answers_binding => (String::new(), ActionMode::Run),
                [role] => {
                    let suffix = if evidence.is_empty() { " " } else { &evidence };
                    (format!(" --role {}{suffix}", shell_words::quote(role)), ActionMode::Complete)
                }
                _ => (format!("{evidence} --role "), ActionMode::Complete),
            };
            ListItem::from_line(line).with_default_action("answer", format!("answer {}{flags}", option.id), mode)
        });
        Self::Decision { question: question.collect(), menu: Menu::new(options.collect()).with_clipped_lines() }
    }

    pub fn handle_key(&mut self, key_event: KeyEvent) -> OverlayResult {
        match (self, key_event.code) {
            (Self::Picker { picker, .. }, _) => picker.handle_key(key_event),
            (_, KeyCode::Esc) | (Self::Page { .. }, KeyCode::Enter | KeyCode::Char('q')) => OverlayResult::Close,
            (page @ Self::Page { .. }, code) => {
                get_scroll_delta(code).map_or(OverlayResult::ForwardKey, |delta| page.scroll_by(delta))
            }
            (Self::Decision { menu, .. }, KeyCode::Char(digit @ '1'..='9')) => {
                menu.activate_item(digit as usize - '1' as usize)
            }
            (Self::Decision { .. }, KeyCode::Char('s' | 'n' | 'o' | 'c')) => OverlayResult::StayOpen,
            (Self::Decision { menu, .. }, code) => menu.handle_key(code).unwrap_or(OverlayResult::ForwardKey),
        }
    }

    /// Inserts `text` into a picker's query. Returns false if the overlay has no text input.
    pub fn paste_text(&mut self, text: &str) -> bool {
        if let Self::Picker { picker, .. } = self { picker.paste_text(text) } else { false }
    }

    pub fn scroll_by(&mut self, delta: isize) -> OverlayResult {
        match self {
            Self::Page { top_row, .. } => *top_row = top_row.saturating_add_signed(delta),
            Self::Picker { picker, .. } => picker.scroll_by(delta),
            Self::Decision { menu, .. } => menu.move_selection(delta),
        }
        OverlayResult::StayOpen
    }

    pub fn handle_click(&mut self, point: Position) -> OverlayResult {
        let result = match self {
            Self::Page { .. } => None,
            Self::Picker { picker, .. } => picker.handle_click(point),
            Self::Decision { menu, .. } => menu.handle_click(point),
        };
        result.unwrap_or(OverlayResult::Close)
    }

    /// Draws the overlay. Returns the text cursor's position if the overlay has a text input.
    pub fn draw_popup(
        &mut self,
        advice: AdviceFormatter,
        theme: &Theme,
        screen_area: Rect,
        buffer: &mut Buffer,
    ) -> Option<Position> {
        let clamp_width = |max_width: usize| (max_width as u16).min(screen_area.width.saturating_sub(4));
        match self {
            Self::Picker { picker, .. } => return picker.draw_popup(theme, screen_area, buffer),
            Self::Page { title, lines, top_row, .. } => {
                let suggestion = advice.list_commands(&*lines).into_iter().next();
                let lines: Vec<_> = lines.iter().map(|line| advice.add_keys(line)).collect();
                let width = clamp_width(lines.iter().map(compute_page_width).max().unwrap_or(0));
                let row_count = count_wrapped_rows(&lines, width);
                let hints = [
                    (row_count.saturating_add(2) > screen_area.height).then(|| "↑↓ scroll".to_owned()),
                    Some("Esc close".to_owned()),
                    suggestion.map(|command_line| format!("Tab :{command_line}")),
                ];
                let hints = Line::new(TextRole::Muted, hints.into_iter().flatten().collect::<Vec<_>>().join(" · "));
                let (area, inner) = draw_popup_box(title, hints, (width, row_count), theme, screen_area, buffer);
                draw_scrollbar(draw_wrapped_lines(&lines, top_row, theme, inner, buffer), theme, area, buffer);
            }
            Self::Decision { question, menu } => {
                let width = clamp_width(60);
                let row_count = count_wrapped_rows(question, width);
                let size = (width, row_count.saturating_add(menu.count_rows(width, screen_area.height)));
                let hints = Line::new(TextRole::Muted, "↑↓ choose · Enter answer · Esc later");
                let (_, mut inner) = draw_popup_box("Decision", hints, size, theme, screen_area, buffer);
                draw_wrapped_lines(question, &mut 0, theme, split_off_top(&mut inner, row_count), buffer);
                menu.draw_items(theme, inner, buffer);
            }
        }
        None
    }
}

fn compute_page_width(line: &Line) -> usize {
    if line.right_column.is_some() { 140 } else { line.to_string().chars().count().clamp(40, 100) }
}
