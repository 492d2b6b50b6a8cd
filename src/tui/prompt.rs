//! The `:` prompt, with completion and history.

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::completion::list_completions;
use super::theme::Theme;
use super::widgets::{draw_text_input, insert_pasted_text};
use crate::base::{Line, TextRole};
use crate::debugger::CommandSpec;
use crate::debugger::view::View;

#[derive(Default)]
pub struct Prompt {
    input: Input,
    /// While Tab cycles through the completions: the line as typed, and the index of the inserted completion.
    completion_cycle: Option<(String, usize)>,
    /// The number of entries back in the history that the line was recalled from; 0 if it was not recalled.
    history_offset: usize,
    /// The command lines that the advice on the screen quotes. They are the completions of an empty line.
    suggestions: Vec<String>,
}

impl Prompt {
    pub fn from_text(text: String) -> Self {
        Self { input: Input::new(text), ..Self::default() }
    }

    pub fn from_suggestions(suggestions: Vec<String>) -> Self {
        Self { suggestions, ..Self::default() }
    }

    fn list_candidates(&self, typed_line: &str, view: &View) -> (usize, Vec<String>) {
        if typed_line.is_empty() && !self.suggestions.is_empty() {
            return (0, self.suggestions.clone());
        }
        list_completions(typed_line, view)
    }

    pub fn get_text(&self) -> &str {
        self.input.value()
    }

    pub fn handle_key(&mut self, key_event: KeyEvent, view: &View, history: &[String]) {
        match key_event.code {
            KeyCode::Tab => self.cycle_completion(view, 1),
            KeyCode::BackTab => self.cycle_completion(view, -1),
            KeyCode::Up | KeyCode::Down => {
                let history_offset = self
                    .history_offset
                    .saturating_add_signed(if key_event.code == KeyCode::Up { 1 } else { -1 })
                    .min(history.len());
                *self = Self {
                    history_offset,
                    ..Self::from_text(history.get(history.len() - history_offset).cloned().unwrap_or_default())
                };
            }
            _ => {
                self.input.handle_event(&Event::Key(key_event));
                self.completion_cycle = None;
            }
        }
    }

    pub fn paste_text(&mut self, text: &str) {
        insert_pasted_text(&mut self.input, text);
        self.completion_cycle = None;
    }

    pub fn cycle_completion(&mut self, view: &View, delta: isize) {
        let typed_line =
            self.completion_cycle.as_ref().map_or(self.get_text(), |(typed_line, _)| typed_line).to_owned();
        let (start, candidates) = self.list_candidates(&typed_line, view);
        if candidates.is_empty() {
            return;
        }
        let index = self
            .completion_cycle
            .as_ref()
            .map_or(delta.min(0), |(_, index)| *index as isize + delta)
            .rem_euclid(candidates.len() as isize) as usize;
        let candidate = &candidates[index];
        // A directory, and the name of an assignment, are followed by more of the same token.
        let is_prefix = candidate.ends_with(['=', '/']) && !["==", "!="].contains(&candidate.as_str());
        let suffix = if is_prefix { "" } else { " " };
        self.input = Input::new(format!("{}{candidate}{suffix}", &typed_line[..start]));
        self.completion_cycle = (candidates.len() > 1).then_some((typed_line, index));
    }

    /// Returns two lines: the typed command's usage, and the completion candidates.
    pub fn format_help_lines(&self, view: &View) -> Vec<Line> {
        let spec = self.get_text().split_whitespace().next().and_then(|name| {
            CommandSpec::find_by_name(name).filter(|spec| spec.name == name || self.get_text().contains(' '))
        });
        let usage = spec.map_or(Line::new(TextRole::Muted, "Tab completes, ↑ recalls, Esc closes."), |spec| {
            Line::new(TextRole::Value, spec.format_usage()).with_span(TextRole::Muted, format!("  {}", spec.help))
        });
        let (typed_line, selected_index) = self
            .completion_cycle
            .as_ref()
            .map_or((self.get_text(), None), |(typed_line, index)| (typed_line, Some(*index)));
        let candidates = self
            .list_candidates(typed_line, view)
            .1
            .into_iter()
            .enumerate()
            .skip(selected_index.unwrap_or(0).saturating_sub(3));
        vec![
            usage,
            candidates.fold(Line::default(), |line, (index, candidate)| {
                line.with_span(
                    if selected_index == Some(index) { TextRole::Accent } else { TextRole::Muted },
                    format!("{candidate}  "),
                )
            }),
        ]
    }

    pub fn draw_input(&self, theme: &Theme, area: Rect, buffer: &mut Buffer) -> Option<Position> {
        draw_text_input(" :", &self.input, theme, area, buffer)
    }
}
