//! Translates key and mouse events on the triage screen.

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::screen::{ClickTarget, PromptPurpose, TriagePane, TriageScreen};
use crate::base::files::expand_home_directory;
use crate::base::text::generate_unique_name;
use crate::base::{Error, ErrorKind, FileHandle, Line, Result, TextRole};
use crate::debugger::{Debugger, EditorLocation};
use crate::run::Setup;
use crate::triage::{RunCategory, TriagedRun};
use crate::tui::help::list_definitions;
use crate::tui::keymap::get_scroll_delta;
use crate::tui::menu::OverlayResult;
use crate::tui::picker::Picker;
use crate::tui::settings::format_key_name;
use crate::tui::widgets::insert_pasted_text;

/// The keys of the triage screen, each with its help text.
pub const TRIAGE_KEYS: [(&str, &str); 11] = [
    ("↑ ↓ j k", "Move in the pane. PgUp, PgDn, Home and End go further."),
    ("Tab 1-5", "Go to the next pane, or to one by its number. ← goes to the causes, and → to their runs."),
    ("Enter", "Open the group's example, or the selected run, at its halt. q comes back."),
    ("/", "Filter by words, such as `survey clinic=West -running since:12h`."),
    ("e", "Edit the group's program. Each save is checked against the group and the good runs."),
    ("r R", "List the rows of the group; or of all listed runs."),
    ("w", "Write the listed rows that are certainly not done as a worklist."),
    ("v O", "Show the frame as an image, or as text again; open it in the system's viewer."),
    ("z", "Maximize the pane, or restore it."),
    ("Esc", "Go back to the causes, and then clear the filter."),
    ("q", "Quit."),
];

/// An operation that the triage screen requests from the event loop.
pub enum TriageRequest {
    OpenRun(Arc<TriagedRun>),
    OpenEditor(EditorLocation),
    OpenImage(FileHandle),
    QueryGraphics,
    Suspend,
    Redraw,
    Quit,
}

fn build_help() -> Picker {
    let categories = RunCategory::ALL.map(|category| (category.get_symbol().1, category.get_description()));
    let symbols = [
        ("▂▅▇", "When the runs happened, from the first listed run to the last."),
        ("✎ 12/14", "The runs that your edit gets past their halt."),
    ];
    Picker::from_list(
        "Help",
        [list_definitions("Keys", &TRIAGE_KEYS), list_definitions("Symbols", &[&categories[..], &symbols].concat())]
            .concat(),
    )
}

impl TriageScreen {
    pub fn handle_event(&mut self, input_event: Event) -> Option<TriageRequest> {
        match input_event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.handle_key(key),
            Event::Mouse(mouse) => self.handle_mouse(mouse),
            Event::Paste(text) => {
                insert_pasted_text(&mut self.prompt.as_mut()?.1, &text);
                self.apply_prompt_text();
                None
            }
            _ => None,
        }
    }

    fn handle_key(&mut self, key: KeyEvent) -> Option<TriageRequest> {
        self.has_user_acted = true;
        let has_modal = self.prompt.is_some() || self.help.is_some();
        match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
            (true, KeyCode::Char('c')) if has_modal => return self.handle_key(KeyCode::Esc.into()),
            (true, KeyCode::Char('c')) => return Some(TriageRequest::Quit),
            (true, KeyCode::Char('z')) => return Some(TriageRequest::Suspend),
            (true, KeyCode::Char('l')) => return Some(TriageRequest::Redraw),
            _ if self.prompt.is_some() => self.handle_prompt_key(key),
            _ if let Some(help) = &mut self.help => {
                if !matches!(help.handle_key(key), OverlayResult::StayOpen) {
                    self.help = None;
                }
            }
            _ => {
                self.message.clear();
                return self.handle_pane_key(key).unwrap_or_else(|error| {
                    self.show_error(&error);
                    None
                });
            }
        }
        None
    }

    fn apply_prompt_text(&mut self) {
        if let Some((PromptPurpose::Filter, input)) = &self.prompt {
            self.query = input.value().to_owned();
            self.apply_filter();
        }
    }

    fn handle_prompt_key(&mut self, key: KeyEvent) {
        let Some((purpose, input)) = &mut self.prompt else { return };
        match (key.code, *purpose) {
            (KeyCode::Esc, _) => input.reset(),
            (KeyCode::Enter, PromptPurpose::WorklistFile) if !input.value().trim().is_empty() => {
                // The rows are read again, since a run or the system of record may have changed.
                self.sent_requests.worklist_file = Some(expand_home_directory(input.value().trim()).into());
                self.sent_requests.rows.push_str(" outdated");
                self.message = vec![Line::new(TextRole::Muted, "Checking the rows again…")];
            }
            (KeyCode::Up, _) => return self.move_in_pane(TriagePane::Causes, -1),
            (KeyCode::Down, _) => return self.move_in_pane(TriagePane::Causes, 1),
            _ => drop(input.handle_event(&Event::Key(key))),
        }
        self.apply_prompt_text();
        self.prompt.take_if(|_| matches!(key.code, KeyCode::Esc | KeyCode::Enter));
    }

    fn move_in_pane(&mut self, pane: TriagePane, delta: isize) {
        match pane {
            TriagePane::Group => {
                self.top_rows[pane as usize] = self.top_rows[pane as usize].saturating_add_signed(delta)
            }
            TriagePane::Screen => self.screenshots.scroll_offset = self.screenshots.scroll_offset.saturating_add(delta),
            _ => self.select_item(pane, self.selections[pane as usize].saturating_add_signed(delta)),
        }
    }

    fn handle_pane_key(&mut self, key: KeyEvent) -> Result<Option<TriageRequest>> {
        let pane = self.focus_order[0];
        let cycle_pane = |offset| TriagePane::ALL[(pane as usize + offset) % TriagePane::ALL.len()];
        match key.code {
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => return self.run_key_binding(key),
            code if let Some(delta) = get_scroll_delta(code) => self.move_in_pane(pane, delta),
            KeyCode::Home => self.move_in_pane(pane, i32::MIN as isize),
            KeyCode::End => self.move_in_pane(pane, i32::MAX as isize),
            KeyCode::Tab => self.focus_pane(cycle_pane(1)),
            KeyCode::BackTab => self.focus_pane(cycle_pane(TriagePane::ALL.len() - 1)),
            KeyCode::Char(digit @ '1'..='5') => self.focus_pane(TriagePane::ALL[digit as usize - '1' as usize]),
            KeyCode::Right => self.focus_pane(TriagePane::Runs),
            KeyCode::Esc if pane == TriagePane::Causes && !self.is_zoomed => {
                self.query.clear();
                self.apply_filter();
            }
            KeyCode::Esc | KeyCode::Left => {
                self.is_zoomed = false;
                self.focus_pane(TriagePane::Causes);
            }
            KeyCode::Enter => return Ok(self.get_selected_run().cloned().map(TriageRequest::OpenRun)),
            KeyCode::Char('z') => self.is_zoomed = !self.is_zoomed,
            KeyCode::Char(letter @ ('r' | 'R')) => {
                self.shows_all_rows = letter == 'R';
                self.focus_pane(TriagePane::Rows);
            }
            KeyCode::Char('w') => {
                self.focus_pane(TriagePane::Rows);
                let name = generate_unique_name("remaining", '_', |name| {
                    std::path::Path::new(&format!("{name}.json")).exists()
                });
                self.prompt = Some((PromptPurpose::WorklistFile, Input::new(format!("{name}.json"))));
            }
            _ => return self.run_key_binding(key),
        }
        Ok(None)
    }

    /// Runs the debugger's commands that apply to a group, under the keys that the user has given them.
    fn run_key_binding(&mut self, key: KeyEvent) -> Result<Option<TriageRequest>> {
        let key_name = format_key_name(key).unwrap_or_default();
        match self.key_bindings.find_command_line(&key_name).filter(|_| !key_name.is_empty()) {
            Some("quit") => return Ok(Some(TriageRequest::Quit)),
            Some("help") => self.help = Some(build_help()),
            Some("search") => self.prompt = Some((PromptPurpose::Filter, Input::new(self.query.clone()))),
            Some("edit") => return self.find_editor_location().map(|location| location.map(TriageRequest::OpenEditor)),
            Some("open") => {
                let detail = self.get_detail().and_then(|detail| detail.as_ref().ok());
                let file = detail.and_then(|detail| detail.screenshot.as_ref()?.file.clone());
                return Ok(Some(TriageRequest::OpenImage(
                    file.ok_or(Error::new(ErrorKind::NotFound, "this group has no frame"))?,
                )));
            }
            Some("picture") => {
                self.screenshots.show_images = !self.screenshots.show_images;
                let pane = self.focus_order[0];
                self.focus_pane(TriagePane::Screen);
                self.focus_pane(pane);
                return Ok(self.screenshots.image_cache.picker.is_none().then_some(TriageRequest::QueryGraphics));
            }
            Some("models") => {
                return Err(Error::new(ErrorKind::InvalidState, "the models are not fetched from this list")
                    .with_hint("run `flowstep models install`, and open the list again"));
            }
            _ => {}
        }
        Ok(None)
    }

    fn get_selected_run(&self) -> Option<&Arc<TriagedRun>> {
        let pane = self.focus_order[0];
        let index = self.selections[pane as usize];
        match pane {
            TriagePane::Runs => self.get_selected_group()?.runs.get(index),
            TriagePane::Rows => Some(&self.rows.as_ref()?.as_ref().ok()?.rows.get(index)?.run),
            _ => Some(&self.get_selected_group()?.example),
        }
    }

    /// Returns the line of the group's program, as it is on disk now, at which its example stopped.
    fn find_editor_location(&self) -> Result<Option<EditorLocation>> {
        let Some(group) = self.get_selected_group() else { return Ok(None) };
        let opened = self.get_reader().open_source(&group.example.source)?;
        let file = opened.setup.options.program.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "this group's bundle was not found").with_hint("name it with --bundle DIR")
        })?;
        let setup = Setup::load_program(file)
            .map_or(opened.setup.clone(), |current| Arc::new(opened.setup.with_program(&current)));
        Debugger::from_run(opened.run, setup).get_editor_location().map(Some)
    }

    fn handle_mouse(&mut self, mouse: MouseEvent) -> Option<TriageRequest> {
        let point = Position::new(mouse.column, mouse.row);
        let delta = match mouse.kind {
            MouseEventKind::ScrollUp => Some(-1),
            MouseEventKind::ScrollDown => Some(1),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return None,
        };
        self.has_user_acted = true;
        if let Some(help) = &mut self.help {
            match delta {
                Some(delta) => help.scroll_by(delta),
                None => self.help = None,
            }
            return None;
        }
        match (self.click_regions.iter().rfind(|(area, _)| area.contains(point))?.1, delta) {
            (ClickTarget::PaneContent(pane) | ClickTarget::Item(pane, _), Some(delta)) => {
                self.move_in_pane(pane, delta)
            }
            (ClickTarget::Item(pane, index), None)
                if pane == self.focus_order[0] && index == self.selections[pane as usize] =>
            {
                return self.handle_key(KeyCode::Enter.into());
            }
            (ClickTarget::Item(pane, index), None) => {
                self.focus_pane(pane);
                self.select_item(pane, index);
            }
            (ClickTarget::Tab(pane) | ClickTarget::PaneContent(pane), None) => self.focus_pane(pane),
            (ClickTarget::Key(code), None) => return self.handle_key(code.into()),
            _ => {}
        }
        None
    }
}
