//! Draws the frame of the triage screen: its bars, its layout and its tabs.

use crossterm::event::KeyCode;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Position, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::screen::{ClickTarget, PromptPurpose, TriagePane, TriageScreen, format_error};
use crate::base::{Line, TextRole};
use crate::triage::{RunCategory, format_totals};
use crate::tui::widgets::{
    KeyHint, TabTitle, count_wrapped_rows, draw_border, draw_key_hints, draw_line, draw_scrollbar, draw_tab_titles,
    draw_text_input, draw_wrapped_lines, split_off_bottom, split_off_top,
};

/// From this size on, the panes are in two columns.
const MIN_TWO_COLUMN_SIZE: (u16, u16) = (116, 24);

/// Enough for most groups, so that the Screen pane below rarely moves.
const MIN_GROUP_HEIGHT: u16 = 17;

impl TriageScreen {
    /// Draws the whole screen. Returns the text cursor's position if a text input is active.
    pub fn draw_frame(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let mut area = buffer.area;
        buffer.set_style(area, self.theme.page);
        self.click_regions.clear();
        let bottom_bar = split_off_bottom(&mut area, 1);
        self.draw_header(split_off_top(&mut area, 1), buffer);
        let message = self.format_message();
        let message_height =
            count_wrapped_rows(&message, area.width.saturating_sub(2)).clamp(1, 1.max(area.height / 4));
        let message_area = split_off_bottom(&mut area, message_height).inner(Margin::new(1, 0));
        draw_wrapped_lines(&message, &mut 0, &self.theme, message_area, buffer);
        for (tabs, area) in self.compute_layout(area) {
            self.draw_tab_group(tabs, area, buffer);
        }
        buffer.set_style(bottom_bar, self.theme.bar);
        let cursor_position = match &self.prompt {
            Some((PromptPurpose::Filter, input)) => {
                draw_text_input(" filter: ", input, &self.theme, bottom_bar, buffer)
            }
            Some((PromptPurpose::WorklistFile, input)) => {
                draw_text_input(" write to: ", input, &self.theme, bottom_bar, buffer)
            }
            None => {
                self.draw_hints(bottom_bar, buffer);
                None
            }
        };
        cursor_position.or(self.help.as_mut().and_then(|help| help.draw_popup(&self.theme, area, buffer)))
    }

    fn compute_layout(&self, area: Rect) -> Vec<(&'static [TriagePane], Rect)> {
        use TriagePane::*;
        if self.is_zoomed || area.height < 12 {
            return vec![(&TriagePane::ALL, area)];
        }
        // The list's height does not change with each letter of a filter, and it gives way to the rows.
        let listed_runs = if self.prompt.is_some() { &self.all_runs } else { &self.triage };
        let list_height = u16::try_from(super::panes::count_cause_rows(listed_runs) + 2).unwrap_or(u16::MAX);
        let list_height = if self.focus_order[0] == Rows { 0 } else { list_height };
        let split_column = |area: Rect, top_height: u16| {
            Layout::vertical([Constraint::Length(top_height), Constraint::Fill(1)]).areas(area)
        };
        if area.width < MIN_TWO_COLUMN_SIZE.0 || area.height < MIN_TWO_COLUMN_SIZE.1 {
            let [top, bottom] = split_column(area, list_height.clamp(area.height / 4, area.height * 11 / 20));
            return vec![(&[Causes], top), (&[Group, Screen, Runs, Rows], bottom)];
        }
        let [left, right] = Layout::horizontal([Constraint::Percentage(54), Constraint::Fill(1)]).areas(area);
        let [causes, runs] = split_column(left, list_height.clamp(area.height / 3, area.height * 7 / 10));
        let text_width = right.width.saturating_sub(4);
        let group_height = count_wrapped_rows(&self.format_group_pane(text_width), text_width).saturating_add(2);
        let [group, screen] = split_column(right, group_height.max(MIN_GROUP_HEIGHT).min(area.height * 7 / 10));
        vec![(&[Causes], causes), (&[Runs, Rows], runs), (&[Group], group), (&[Screen], screen)]
    }

    fn draw_header(&self, area: Rect, buffer: &mut Buffer) {
        buffer.set_style(area, self.theme.bar);
        let triage = &self.triage;
        let (role, badge) = match (triage.count_runs(RunCategory::needs_person), triage.groups.first()) {
            (0, None) => (TextRole::Muted, "NO RUNS".to_owned()),
            (0, Some(group)) if group.category >= RunCategory::Running => (TextRole::Good, "ALL CLEAR".to_owned()),
            (0, _) => {
                (TextRole::Bad, format!("{} FAILED", triage.count_runs(|category| category < RunCategory::Running)))
            }
            (1, _) => (TextRole::Warning, "1 NEEDS A PERSON".to_owned()),
            (run_count, _) => (TextRole::Warning, format!("{run_count} NEED A PERSON")),
        };
        let badge = Line::new(role, format!(" {badge} "));
        let badge_width = badge.to_string().width() as u16;
        let [title_area, badge_area] =
            Layout::horizontal([Constraint::Fill(1), Constraint::Length(badge_width)]).spacing(1).areas(area);
        let tags = [
            (!self.query.trim().is_empty()).then(|| (TextRole::Value, format!("only {}", self.query.trim()))),
            triage.progress.format_status().map(|status| (TextRole::Unknown, status)),
        ];
        let title = Line::new(TextRole::Accent, " flowstep ")
            .with_span(TextRole::Strong, format!(" {}", triage.format_title()));
        let title = tags
            .into_iter()
            .flatten()
            .fold(title, |line, (role, tag)| line.with_span(TextRole::Muted, " · ").with_span(role, tag));
        draw_line(&title, &self.theme, title_area, buffer);
        if triage.progress != crate::triage::TriageProgress::Searching {
            draw_line(&badge, &self.theme, badge_area, buffer);
            buffer.set_style(badge_area, Style::new().reversed().bold());
        }
    }

    /// Returns the last reply; else help for the prompt; else the result of an edit; else the totals.
    fn format_message(&self) -> Vec<Line> {
        let fix_check = self.get_selected_group().and_then(|group| self.fix_checks.get(&group.id));
        vec![match (&self.prompt, fix_check) {
            (Some((PromptPurpose::Filter, _)), _) if self.query.is_empty() => {
                Line::new(TextRole::Muted, "Words of a cause, a step, a path or name=value; -word excludes; since:12h.")
            }
            (Some((PromptPurpose::WorklistFile, _)), _) => Line::new(
                TextRole::Muted,
                "A new .json or .csv file. It gets only the rows that are certainly not done.",
            ),
            _ if !self.message.is_empty() => return self.message.clone(),
            (None, Some(Ok(check))) => check.format_summary(),
            (None, Some(Err(error))) => format_error(error).with_prefix(TextRole::Bad, "Not loaded: "),
            _ => format_totals(&self.triage),
        }]
    }

    fn draw_hints(&mut self, area: Rect, buffer: &mut Buffer) {
        let build_hint = |key: &str, label, code| (key.to_owned(), label, ClickTarget::Key(code));
        let build_letter_hint = |letter: char, label| build_hint(&letter.to_string(), label, KeyCode::Char(letter));
        let build_command_hint = |name, label| -> KeyHint<ClickTarget> {
            let key = self.key_bindings.format_shortcut(name);
            build_hint(&key, label, key.parse().map_or(KeyCode::Null, KeyCode::Char))
        };
        let open_hint = build_hint("Enter", "open", KeyCode::Enter);
        let mut hints = match self.focus_order[0] {
            TriagePane::Rows if self.shows_all_rows => {
                vec![build_letter_hint('w', "write worklist"), build_letter_hint('r', "this group"), open_hint]
            }
            TriagePane::Rows => {
                vec![build_letter_hint('w', "write worklist"), build_letter_hint('R', "all runs"), open_hint]
            }
            _ => vec![
                open_hint,
                build_command_hint("edit", "edit"),
                build_letter_hint('r', "rows"),
                build_command_hint("search", "filter"),
            ],
        };
        hints.push(match self.focus_order[0] {
            TriagePane::Causes if self.query.is_empty() => build_hint("→", "runs", KeyCode::Right),
            TriagePane::Causes => build_hint("Esc", "show all", KeyCode::Esc),
            _ => build_hint("Esc", "causes", KeyCode::Esc),
        });
        hints.extend([build_hint("Tab", "pane", KeyCode::Tab), build_letter_hint('z', "zoom")]);
        let fixed_hints = [build_command_hint("help", "help"), build_command_hint("quit", "quit")];
        self.click_regions.extend(draw_key_hints(hints, &fixed_hints, &self.theme, area, buffer));
    }

    fn draw_tab_group(&mut self, tabs: &[TriagePane], area: Rect, buffer: &mut Buffer) {
        let Some(pane) = self.focus_order.iter().copied().find(|pane| tabs.contains(pane)) else { return };
        let is_focused = pane == self.focus_order[0];
        let content_area = draw_border(if is_focused { self.theme.focus } else { self.theme.border }, area, buffer);
        self.click_regions.push((content_area, ClickTarget::PaneContent(pane)));
        let build_title = |tab: &TriagePane| TabTitle {
            number: *tab as usize + 1,
            name: format!("{tab:?}"),
            role: match *tab == pane {
                true if is_focused => TextRole::Accent,
                true => TextRole::Strong,
                false => TextRole::Muted,
            },
            is_active: *tab == pane,
        };
        let titles: Vec<_> = tabs.iter().map(build_title).collect();
        let title_areas = draw_tab_titles(&titles, &self.format_annotation(pane), &self.theme, area, buffer);
        self.click_regions.extend(title_areas.into_iter().zip(tabs.iter().copied().map(ClickTarget::Tab)));
        if !content_area.is_empty() {
            let extent = self.draw_pane(pane, content_area, buffer);
            draw_scrollbar(extent, &self.theme, area, buffer);
        }
    }
}
