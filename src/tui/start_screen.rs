//! The start screen: the samples and the recent runs.

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::menu::{Menu, OverlayResult};
use super::session::{TuiSession, TuiTarget};
use super::theme::Theme;
use super::widgets::{
    count_wrapped_rows, draw_popup_box, draw_scrollbar, draw_wrapped_lines, split_off_bottom, split_off_top,
};
use crate::analysis::format_run_line;
use crate::base::{Error, Line, Result, TextRole};
use crate::debugger::samples::{SAMPLES, Sample};
use crate::debugger::{ActionMode, ListItem};
use crate::run::DataDirectory;

const MAX_LISTED_RUNS: usize = 200;
const MAX_WIDTH: u16 = 106;

pub struct StartScreen {
    menu: Menu,
    error: Option<Error>,
}

pub enum StartScreenAction {
    StayOpen,
    Quit,
    Open(TuiTarget),
}

impl StartScreen {
    pub fn new(home: &DataDirectory) -> Self {
        let build_item =
            |line: Line, name: &str| ListItem::from_line(line).with_default_action("open", name, ActionMode::Run);
        let name_width = SAMPLES.iter().map(|sample| sample.name.len()).max().unwrap_or(0);
        let mut items = vec![ListItem::from_heading("Samples")];
        items.extend(SAMPLES.iter().map(|sample| {
            let line = Line::new(TextRole::Muted, sample.get_description());
            build_item(line.with_prefix(TextRole::Strong, &format!("{:name_width$}  ", sample.name)), sample.name)
        }));
        let runs = home.list_runs();
        items.extend((!runs.is_empty()).then(|| ListItem::from_heading("Recent runs")));
        items.extend(runs.iter().take(MAX_LISTED_RUNS).map(|run| build_item(format_run_line(run), &run.run)));
        Self { menu: Menu::new(items), error: None }
    }

    pub fn handle_event(&mut self, home: &DataDirectory, input_event: Event) -> StartScreenAction {
        let result = match input_event {
            Event::Key(key) if key.kind != KeyEventKind::Release => match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return StartScreenAction::Quit,
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return StartScreenAction::Quit,
                KeyCode::Char('j') => self.menu.handle_key(KeyCode::Down),
                KeyCode::Char('k') => self.menu.handle_key(KeyCode::Up),
                code => self.menu.handle_key(code),
            },
            Event::Mouse(mouse) => match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => {
                    self.menu.handle_click(Position::new(mouse.column, mouse.row))
                }
                MouseEventKind::ScrollUp => self.menu.handle_key(KeyCode::Up),
                MouseEventKind::ScrollDown => self.menu.handle_key(KeyCode::Down),
                _ => None,
            },
            _ => None,
        };
        let Some(OverlayResult::Selected(item)) = result else { return StartScreenAction::StayOpen };
        match open_session(home, &item.command_line) {
            Ok(target) => StartScreenAction::Open(target),
            Err(error) => {
                self.error = Some(error);
                StartScreenAction::StayOpen
            }
        }
    }

    pub fn draw_frame(&mut self, theme: &Theme, buffer: &mut Buffer) {
        let screen_area: Rect = buffer.area;
        buffer.set_style(screen_area, theme.page);
        let introduction = [
            Line::new(TextRole::Good, "✓──✓──◇──").with_span(TextRole::Bad, "✗").with_span(TextRole::Muted, "┄┄○┄┄□"),
            Line::new(
                TextRole::Text,
                "Step through an OpenAdapt workflow, see why a guard blocked, fix it, rewind and resume.",
            ),
            Line::new(TextRole::Muted, "New here? The first sample is a two-minute tour."),
            Line::default(),
        ];
        let usage = Line::new(TextRole::Muted, "Your own: ")
            .with_span(TextRole::Text, "flowstep BUNDLE")
            .with_span(TextRole::Muted, ", ")
            .with_span(TextRole::Text, "flowstep RUN-DIR")
            .with_span(TextRole::Muted, " or ")
            .with_span(TextRole::Text, "flowstep DIR-OF-RUNS");
        let footer = self.error.as_ref().map_or(usage, |error| Line::new(TextRole::Bad, error.format_line()));
        let footer = [Line::default(), footer];
        let width = MAX_WIDTH.min(screen_area.width.saturating_sub(4));
        let [introduction_height, footer_height] =
            [&introduction[..], &footer].map(|lines| count_wrapped_rows(lines, width));
        let height = self
            .menu
            .count_rows(width, screen_area.height)
            .saturating_add(introduction_height)
            .saturating_add(footer_height);
        let hints = Line::new(TextRole::Muted, "↑↓ choose · Enter open · q quit");
        let (area, mut inner) = draw_popup_box("flowstep", hints, (width, height), theme, screen_area, buffer);
        draw_wrapped_lines(&introduction, &mut 0, theme, split_off_top(&mut inner, introduction_height), buffer);
        draw_wrapped_lines(&footer, &mut 0, theme, split_off_bottom(&mut inner, footer_height), buffer);
        draw_scrollbar(self.menu.draw_items(theme, inner, buffer), theme, area, buffer);
    }
}

fn open_session(home: &DataDirectory, name: &str) -> Result<TuiTarget> {
    match Sample::from_name(name) {
        Ok(sample) => TuiTarget::from_sample(home, sample),
        Err(_) => TuiSession::from_stored_run(home, name).map(|session| TuiTarget::Debugger(Box::new(session))),
    }
}
