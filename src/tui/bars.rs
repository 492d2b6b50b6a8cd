//! The header, the message area and the key hints.

use crossterm::event::KeyCode;
use indexmap::IndexSet;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::advice::AdviceFormatter;
use super::debugger_screen::{DebuggerScreen, MouseTarget};
use super::layout::Pane;
use super::widgets::{KeyHint, draw_key_hints, draw_line, draw_spans};
use crate::base::{ForkId, Line, Span, TextRole, clip_spans};
use crate::engine::{FrameReadError, Pause, Stop};
use crate::run::BackendOptions;

impl DebuggerScreen {
    pub(super) fn draw_header(&self, area: Rect, buffer: &mut Buffer) {
        buffer.set_style(area, self.theme.bar);
        let area = self.draw_live_indicator(area, buffer);
        let view = &self.view;
        let width = usize::from(area.width);
        let (role, badge) = match (&view.stop, &view.status) {
            _ if let Some(fraction) = view.download_progress => {
                (TextRole::Accent, format!("FETCHING MODELS {:.0}%", fraction * 100.0))
            }
            _ if self.is_running => (TextRole::Accent, "RUNNING".to_owned()),
            _ if self.is_following() => (TextRole::Accent, "FOLLOWING".to_owned()),
            _ if view.is_position_lost => (TextRole::Bad, "POSITION LOST".to_owned()),
            _ if view.teach_session.is_some() => (TextRole::Warning, "TEACHING".to_owned()),
            (Some(_), (role, _)) if let Some(kind) = view.halt_kind => (*role, format!("HALTED {}", kind.get_name())),
            (Some(_), (role, description)) => (*role, description.to_uppercase()),
            (None, _) if view.position.moment < view.last_moment_id => (TextRole::Muted, "PAST".to_owned()),
            (None, _) => (TextRole::Accent, if view.last_moment_id == 0 { "READY" } else { "PAUSED" }.to_owned()),
        };
        let row_label = view
            .row_label
            .as_ref()
            .filter(|_| width >= 70)
            .map(|row_label| format!("{row_label}   "))
            .unwrap_or_default();
        let position_label = Line::new(TextRole::Text, row_label)
            .with_span(TextRole::Strong, format!("#{}", view.position.moment))
            .with_span(TextRole::Muted, format!(" of {} ", view.last_moment_id));
        let position_width = position_label.to_string().width().min(width);
        let badge_width = (badge.width() + 2).min(width - position_width);
        let title_width = (width - position_width - badge_width).saturating_sub(2);
        draw_spans(&clip_spans(self.build_title_line(title_width).spans, title_width), &self.theme, area, buffer);
        let badge_area = Rect { x: area.x + title_width as u16, width: badge_width as u16, ..area };
        draw_line(&Line::new(role, format!(" {badge} ")), &self.theme, badge_area, buffer);
        buffer.set_style(badge_area, Style::new().reversed().bold());
        draw_line(
            &position_label,
            &self.theme,
            Rect { x: area.right() - position_width as u16, width: position_width as u16, ..area },
            buffer,
        );
    }

    /// True if the cursor is at the head of a run that has no result, and that another process may be extending.
    fn is_following(&self) -> bool {
        let view = &self.view;
        self.is_run_active
            && view.run_id.is_none()
            && view.position.moment == view.last_moment_id
            && matches!(view.stop, None | Some(Stop::Pause(Pause::Interrupted)))
    }

    /// Draws the live indicator leftmost, so a narrow header never omits it. Returns the remaining area.
    fn draw_live_indicator(&self, area: Rect, buffer: &mut Buffer) -> Rect {
        let Some(app) = &self.view.live_host else { return area };
        let indicator =
            Line::new(TextRole::Bad, if area.width >= 90 { format!(" LIVE {app} ") } else { " LIVE ".to_owned() });
        let [indicator_area, remaining_area] =
            Layout::horizontal([Constraint::Length(indicator.to_string().width() as u16), Constraint::Fill(1)])
                .areas(area);
        draw_line(&indicator, &self.theme, indicator_area, buffer);
        buffer.set_style(indicator_area, Style::new().reversed().bold());
        remaining_area
    }

    fn build_title_line(&self, width: usize) -> Line {
        let view = &self.view;
        let backend = match view.current_setup.options.backend {
            BackendOptions::Dry => (TextRole::Warning, "dry run"),
            ref backend => (TextRole::Value, backend.get_name()),
        };
        let fork =
            view.fork_name.as_ref().map_or(format!("fork {}", view.position.fork), |name| format!("fork {name}"));
        let tags = [
            Some(backend),
            (view.position.fork > ForkId::FIRST || view.fork_name.is_some()).then_some((TextRole::Text, &*fork)),
            view.is_forced.then_some((TextRole::Warning, "forced")),
            view.current_setup.is_edited.then_some((TextRole::Warning, "edited")),
            view.review_status.as_ref().map(|(role, description)| (*role, &**description)),
            view.needs_confirmation.then_some((TextRole::Bad, "edit not confirmed")),
            view.has_load_error.then_some((TextRole::Bad, "save not loaded")),
            view.is_reading_frames.then_some((TextRole::Unknown, "reading frames")),
        ];
        let line = Line::new(TextRole::Accent, if width >= 44 { " flowstep " } else { "" })
            .with_span(TextRole::Strong, format!(" {}", view.title));
        tags.into_iter()
            .flatten()
            .fold(line, |line, (role, tag)| line.with_span(TextRole::Muted, " · ").with_span(role, tag))
    }

    pub(super) fn draw_message(&self, area: Rect, buffer: &mut Buffer) {
        let width = usize::from(area.width);
        let mut rows: Vec<_> = match &self.prompt {
            Some(prompt) => prompt.format_help_lines(&self.view).iter().map(|line| line.clip_to_width(width)).collect(),
            None if self.is_running && self.message.is_none() => Vec::new(),
            None => AdviceFormatter::new(&self.key_bindings, &self.view)
                .add_keys(&self.format_message())
                .wrap_to_width(width),
        };
        if let Some(last_row) = usize::from(area.height)
            .checked_sub(1)
            .filter(|last_row| self.prompt.is_none() && rows.len() > last_row + 1)
        {
            let overflow: Vec<Span> = rows.drain(last_row..).flatten().collect();
            rows.push(clip_spans(overflow, width));
        }
        rows.iter().zip(area.rows()).for_each(|(row, area)| draw_spans(row, &self.theme, area, buffer));
    }

    /// Returns the names of the commands most relevant to the current view, in descending priority.
    fn get_hinted_commands(&self) -> &'static [&'static str] {
        match &self.view.stop {
            _ if self.view.is_position_lost => &["rewind", "undo", "edit", "review", "back", "forks"],
            _ if self.view.teach_session.is_some() => &["propose", "accept", "type", "press", "picture", "why"],
            _ if self.view.needs_confirmation => &["review", "confirm", "undo", "edit", "back", "why"],
            _ if self.view.has_divergence => &["redo", "review", "undo", "edit", "rewind", "back", "why"],
            Some(Stop::Halt(_)) if self.view.can_fix => {
                &["why", "fix", "edit", "guard", "rewind", "reject", "back", "eval", "reverse", "search"]
            }
            Some(Stop::Pause(Pause::TargetProposed)) => &["approve", "decline", "why", "fix", "teach", "back"],
            Some(Stop::Pause(Pause::Decision)) => &["answer", "back", "why", "rewind", "edit"],
            Some(Stop::Halt(_)) if self.view.is_cause_fixed => {
                &["rewind", "continue", "why", "edit", "back", "reverse", "forks"]
            }
            Some(Stop::Halt(_)) => &[
                "why", "edit", "guard", "back", "rewind", "reject", "forks", "teach", "eval", "reverse", "search",
                "toggle",
            ],
            Some(Stop::Pause(Pause::BeforeInput)) => &["step", "continue", "why", "edit", "rewind", "back"],
            Some(Stop::Pause(Pause::PriorWrite(_) | Pause::OutOfSync)) => {
                &["why", "consent", "writes", "continue", "rewind", "back"]
            }
            Some(Stop::Pause(Pause::Undecided(_))) if self.view.live_host.is_none() => {
                &["why", "assume", "backend", "edit", "rewind", "back"]
            }
            Some(Stop::Pause(Pause::Unapproved)) => &["why", "approve", "decline", "rewind", "back"],
            Some(Stop::Pause(Pause::PastRecording)) => &["why", "backend", "edit", "rewind", "back"],
            Some(Stop::Pause(_)) => &["why", "continue", "edit", "rewind", "back"],
            Some(Stop::Success) => &["back", "reverse", "goto", "forks", "search", "failure-back", "diff", "path"],
            None if self.view.position.moment < self.view.last_moment_id => {
                &["back", "forward", "why", "rewind", "checkpoint", "continue", "failure", "goto", "search"]
            }
            None if self.view.has_prior_writes => {
                &["step", "continue", "writes", "aim", "back", "rewind", "edit", "toggle"]
            }
            None if self.view.live_host.is_some() => {
                &["step", "aim", "continue", "back", "toggle", "out", "rewind", "edit", "why"]
            }
            None => &["step", "next", "continue", "back", "toggle", "out", "rewind", "edit", "why", "checkpoint"],
        }
    }

    fn build_command_hint(&self, name: &'static str) -> KeyHint<MouseTarget> {
        let key = self.key_bindings.format_shortcut(name);
        let label = match name {
            _ if key.strip_prefix(':') == Some(name) => "",
            "quit" if self.returns_to_list => "list",
            "toggle" => "break",
            "models" => "fetch OCR models",
            "last" => "open the stored run",
            "visit-back" => "previous visit",
            "visit-next" => "next visit",
            name => name,
        };
        (key, label, MouseTarget::Command(name))
    }

    /// Returns the hints for the focused pane's selection, and then those for the run, in descending priority.
    fn list_hints(&self) -> Vec<KeyHint<MouseTarget>> {
        let build_key_hint = |key: &str, label, code| (key.to_owned(), label, MouseTarget::Key(code));
        if self.is_running {
            return vec![build_key_hint("Esc", "interrupt", KeyCode::Esc)];
        }
        let mut hints = Vec::new();
        let mut names = Vec::new();
        match self.focus_order[0] {
            Pane::Graph if self.graph.has_selection() => {
                hints.push(build_key_hint("Enter", "latest visit", KeyCode::Enter));
                names.extend(["visit-back", "visit-next", "toggle"]);
            }
            Pane::Problems => {
                let action = self.problems.get_selected_item().and_then(|item| item.find_action(None));
                hints.extend(action.map(|action| build_key_hint("Enter", action.label, KeyCode::Enter)));
            }
            _ => {}
        }
        let screens = &self.view.screenshots.screens;
        let lacks_models = screens.iter().any(|screenshot| screenshot.read_error == Some(FrameReadError::NoModels));
        names.extend(lacks_models.then_some("models"));
        names.extend(self.get_offered_run().map(|_| "last"));
        names.extend(self.get_hinted_commands().iter().filter(|name| match **name {
            "undo" => self.view.can_undo,
            "reject" => {
                self.view.row_label.is_some() && self.view.current_setup.options.backend != BackendOptions::Recorded
            }
            _ => true,
        }));
        hints.extend(names.into_iter().collect::<IndexSet<_>>().into_iter().map(|name| self.build_command_hint(name)));
        hints
    }

    pub(super) fn draw_hints(&mut self, area: Rect, buffer: &mut Buffer) {
        let fixed_hints = [
            (":".to_owned(), "command", MouseTarget::Key(KeyCode::Char(':'))),
            self.build_command_hint("help"),
            self.build_command_hint("quit"),
        ];
        let regions = draw_key_hints(self.list_hints(), &fixed_hints, &self.theme, area, buffer);
        self.mouse_regions.extend(regions);
    }
}
