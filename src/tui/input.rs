//! Translates key and mouse events into commands.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::advice::AdviceFormatter;
use super::debugger_screen::{DebuggerScreen, MouseTarget, UiRequest};
use super::keymap::get_scroll_delta;
use super::layout::Pane;
use super::menu::OverlayResult;
use super::overlay::Overlay;
use super::palette::{build_palette, build_state_finder};
use super::prompt::Prompt;
use super::settings::format_key_name;
use crate::debugger::{ActionMode, Command, CommandSpec, Direction, MomentSelector, VisitRequest};

impl DebuggerScreen {
    pub fn handle_event(&mut self, input_event: Event) -> Option<UiRequest> {
        match input_event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.handle_key_event(key),
            Event::Mouse(mouse) => self.handle_mouse_event(mouse),
            // Pasted text goes to a picker's query or to the prompt, and is never interpreted as key presses.
            Event::Paste(text) => {
                if self.prompt.is_some() || !self.overlay.as_mut().is_some_and(|overlay| overlay.paste_text(&text)) {
                    self.prompt.get_or_insert_default().paste_text(&text);
                }
                None
            }
            _ => None,
        }
    }

    fn handle_key_event(&mut self, key_event: KeyEvent) -> Option<UiRequest> {
        let has_modal = self.prompt.is_some() || self.overlay.is_some();
        match (key_event.modifiers.contains(KeyModifiers::CONTROL), key_event.code) {
            (true, KeyCode::Char('c')) if has_modal || self.is_running => {
                return self.handle_key_event(KeyCode::Esc.into());
            }
            (true, KeyCode::Char('c')) => return Some(UiRequest::Quit),
            (true, KeyCode::Char('z')) => return Some(UiRequest::Suspend),
            (true, KeyCode::Char('l')) => return Some(UiRequest::Redraw),
            (true, KeyCode::Char('p')) => {
                self.prompt = None;
                self.overlay = Some(Overlay::from_picker(build_palette(&self.view, &self.key_bindings)));
            }
            _ if self.prompt.is_some() => return self.handle_prompt_key(key_event),
            (false, code @ (KeyCode::Tab | KeyCode::Char(':')))
                if matches!(self.overlay, Some(Overlay::Page { .. })) =>
            {
                self.open_prompt_with_suggestions(code == KeyCode::Tab)
            }
            _ if let Some(overlay) = &mut self.overlay => {
                let result = overlay.handle_key(key_event);
                let should_forward = matches!(result, OverlayResult::ForwardKey);
                let request = self.apply_overlay_result(result);
                return if should_forward { self.handle_key_event(key_event) } else { request };
            }
            (true, _) => return self.run_key_binding(key_event),
            (false, code) => return self.handle_pane_key(code),
        }
        None
    }

    fn handle_prompt_key(&mut self, key: KeyEvent) -> Option<UiRequest> {
        let mut prompt = self.prompt.take()?;
        match key.code {
            KeyCode::Esc => {}
            KeyCode::Backspace | KeyCode::Enter if prompt.get_text().trim().is_empty() => {}
            KeyCode::Enter => {
                self.prompt_history.retain(|previous| previous != prompt.get_text());
                self.prompt_history.push(prompt.get_text().to_owned());
                return self.submit_command_line(prompt.get_text());
            }
            _ => {
                prompt.handle_key(key, &self.view, &self.prompt_history);
                self.prompt = Some(prompt);
            }
        }
        None
    }

    /// Opens the prompt, whose first completions are the commands that the open page or the panes advise.
    fn open_prompt_with_suggestions(&mut self, inserts_first: bool) {
        let advice = AdviceFormatter::new(&self.key_bindings, &self.view);
        let suggestions = match self.overlay.take() {
            Some(Overlay::Page { lines, .. }) => advice.list_commands(&lines),
            _ => advice.list_commands(std::iter::once(&self.format_message()).chain(&self.view.guard_lines)),
        };
        if inserts_first && suggestions.is_empty() {
            return;
        }
        let prompt = self.prompt.insert(Prompt::from_suggestions(suggestions));
        if inserts_first {
            prompt.cycle_completion(&self.view, 1);
        }
    }

    fn apply_overlay_result(&mut self, result: OverlayResult) -> Option<UiRequest> {
        let action = match result {
            OverlayResult::StayOpen => return None,
            OverlayResult::Close | OverlayResult::ForwardKey => {
                self.overlay = None;
                return None;
            }
            OverlayResult::Selected(action) => action,
        };
        if matches!(action.mode, ActionMode::Run | ActionMode::Complete) {
            self.overlay = None;
        }
        if matches!(action.mode, ActionMode::Complete | ActionMode::CompleteInPlace) {
            self.prompt = Some(Prompt::from_text(action.command_line));
            return None;
        }
        self.invoke_command(&action.command_line)
    }

    fn handle_pane_key(&mut self, code: KeyCode) -> Option<UiRequest> {
        let focused_pane = self.focus_order[0];
        match code {
            KeyCode::Esc if self.is_running => return Some(UiRequest::Interrupt),
            KeyCode::Esc
                if self.returns_to_list && self.message.is_none() && !self.is_zoomed && !self.graph.has_selection() =>
            {
                return Some(UiRequest::Quit);
            }
            KeyCode::Esc => {
                self.message = None;
                self.is_zoomed = false;
                self.graph.follow_cursor();
            }
            KeyCode::Tab => self.focus_pane(Pane::ALL[(focused_pane as usize + 1) % Pane::ALL.len()]),
            KeyCode::BackTab => {
                self.focus_pane(Pane::ALL[(focused_pane as usize + Pane::ALL.len() - 1) % Pane::ALL.len()])
            }
            KeyCode::Char(digit) if let Some(pane) = Pane::from_digit(digit) => self.focus_pane(pane),
            KeyCode::Char('z') => self.is_zoomed = !self.is_zoomed,
            KeyCode::Char(' ') => self.graph.toggle_fold(&self.view),
            KeyCode::Enter | KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown
                if focused_pane == Pane::Screen && self.view.teach_session.is_some() =>
            {
                return self
                    .screenshots
                    .control_menu
                    .handle_key(code)
                    .and_then(|result| self.apply_overlay_result(result));
            }
            KeyCode::Enter if focused_pane == Pane::Graph && self.graph.has_selection() => {
                return self.invoke_command("visit");
            }
            KeyCode::Enter if focused_pane == Pane::Problems => {
                return self.problems.handle_key(code).and_then(|result| self.apply_overlay_result(result));
            }
            KeyCode::Home => return self.dispatch_command(Command::Goto(MomentSelector::Moment(0))),
            KeyCode::End => return self.dispatch_command(Command::Goto(MomentSelector::End)),
            _ if let Some(delta) = get_scroll_delta(code) => {
                if focused_pane != Pane::Graph {
                    return self.scroll_pane(focused_pane, delta);
                }
                self.graph.move_selection(&self.view, delta);
            }
            KeyCode::Char(':') => self.open_prompt_with_suggestions(false),
            _ => return self.run_key_binding(code.into()),
        }
        None
    }

    fn run_key_binding(&mut self, key: KeyEvent) -> Option<UiRequest> {
        let command_line = self.key_bindings.find_command_line(&format_key_name(key)?)?.to_owned();
        self.invoke_command(&command_line)
    }

    /// Runs `command_line`. A bare command name takes its argument from the selection, or opens the prompt for it.
    fn invoke_command(&mut self, command_line: &str) -> Option<UiRequest> {
        match CommandSpec::find_by_name(command_line).map(|spec| (spec.name, spec.needs_arguments())) {
            None => return self.submit_command_line(command_line),
            Some((name @ ("toggle" | "path" | "visit" | "visit-back" | "visit-next"), _)) => {
                let state = self.graph.get_focused_state(&self.view)?.clone();
                let call_site = self.graph.find_call_site(&state);
                let build_visit = |state, direction| Command::Visit(VisitRequest { state, call_site, direction });
                return self.dispatch_command(match name {
                    "toggle" => Command::Toggle(state),
                    "path" => Command::Path(state),
                    "visit-back" => build_visit(state, Some(Direction::Backward)),
                    "visit-next" => build_visit(state, Some(Direction::Forward)),
                    _ => build_visit(state, None),
                });
            }
            Some((name @ ("search" | "select"), _)) if name == "select" || self.focus_order[0] == Pane::Graph => {
                self.overlay = Some(Overlay::from_picker(build_state_finder(&self.view)))
            }
            Some(("guard", _)) => self.prompt = Some(Prompt::from_text(format!("guard {}", self.view.guard_text))),
            Some(("answer", _)) if self.view.decision.is_some() => self.show_decision(),
            // One key must not leave a row out, so Enter confirms it, with or without a reason.
            Some((name, true) | (name @ "reject", _)) => self.prompt = Some(Prompt::from_text(format!("{name} "))),
            Some((name, false)) => return self.submit_command_line(name),
        }
        None
    }

    fn scroll_pane(&mut self, pane: Pane, delta: isize) -> Option<UiRequest> {
        match pane {
            Pane::Graph => self.graph.scroll_by(delta),
            Pane::Source => self.source.scroll_by(delta),
            Pane::Screen => self.screenshots.scroll_offset += delta,
            Pane::Problems => self.problems.move_selection(delta),
            Pane::Timeline => {
                return self.dispatch_command(Command::MoveCursor(
                    if delta < 0 { Direction::Backward } else { Direction::Forward },
                    delta.unsigned_abs() as u32,
                ));
            }
            _ => self.top_rows[pane as usize] = self.top_rows[pane as usize].saturating_add_signed(delta),
        }
        None
    }

    fn handle_mouse_event(&mut self, mouse_event: MouseEvent) -> Option<UiRequest> {
        let point = Position::new(mouse_event.column, mouse_event.row);
        let hit = self.mouse_regions.iter().rfind(|(area, _)| area.contains(point)).copied();
        let wheel_delta = [(MouseEventKind::ScrollUp, -1), (MouseEventKind::ScrollDown, 1)]
            .into_iter()
            .find(|(kind, _)| *kind == mouse_event.kind)
            .map(|(_, delta)| delta);
        let is_click = mouse_event.kind == MouseEventKind::Down(MouseButton::Left);
        if let Some(overlay) = &mut self.overlay {
            let result = wheel_delta
                .map(|delta| overlay.scroll_by(delta))
                .or_else(|| is_click.then(|| overlay.handle_click(point)))?;
            return self.apply_overlay_result(result);
        }
        match (hit?, wheel_delta) {
            ((_, MouseTarget::PaneContent(pane)), Some(delta)) => {
                self.scroll_pane(pane, if matches!(pane, Pane::Timeline | Pane::Problems) { delta } else { delta * 3 })
            }
            ((_, MouseTarget::PaneContent(Pane::Timeline)), _)
                if is_click || mouse_event.kind == MouseEventKind::Drag(MouseButton::Left) =>
            {
                self.focus_pane(Pane::Timeline);
                self.timeline
                    .find_moment_at(&self.view, point)
                    .and_then(|moment_id| self.dispatch_command(Command::Goto(MomentSelector::Moment(moment_id))))
            }
            _ if !is_click => None,
            ((_, MouseTarget::PaneContent(Pane::Screen)), _) if self.view.teach_session.is_some() => {
                self.focus_pane(Pane::Screen);
                self.screenshots.control_menu.handle_click(point).and_then(|result| self.apply_overlay_result(result))
            }
            ((_, MouseTarget::PaneContent(Pane::Problems)), _) if self.focus_order[0] == Pane::Problems => {
                self.problems.handle_click(point).and_then(|result| self.apply_overlay_result(result))
            }
            ((area, MouseTarget::PaneContent(Pane::Graph)), _) => {
                self.focus_pane(Pane::Graph);
                let previous_state = self.graph.get_focused_state(&self.view).cloned();
                let clicked_state = self.graph.select_row(usize::from(point.y - area.y))?;
                if point.x < area.x + 2 {
                    return self.dispatch_command(Command::Toggle(clicked_state));
                }
                if previous_state.as_ref() == Some(&clicked_state)
                    && self.view.displayed_setup.program.get_state(&clicked_state)?.get_body_name().is_some()
                {
                    self.graph.toggle_fold(&self.view);
                }
                None
            }
            ((_, MouseTarget::Tab(pane) | MouseTarget::PaneContent(pane)), _) => {
                self.focus_pane(pane);
                None
            }
            ((_, MouseTarget::Key(code)), _) => self.handle_pane_key(code),
            ((_, MouseTarget::Command(name)), _) => self.invoke_command(name),
        }
    }
}
