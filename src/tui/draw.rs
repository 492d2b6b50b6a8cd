//! Draws one frame of the debugger screen.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};

use super::advice::AdviceFormatter;
use super::debugger_screen::{DebuggerScreen, MouseTarget};
use super::layout::{LayoutInputs, Pane, TabGroup};
use super::widgets::{
    TabTitle, draw_border, draw_line, draw_scrollbar, draw_tab_titles, draw_wrapped_lines, split_off_bottom,
    split_off_top,
};
use crate::base::text::format_count;
use crate::base::{Line, TextRole};

impl DebuggerScreen {
    /// Draws the whole screen. Returns the text cursor's position if a text input is active.
    pub fn draw_frame(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let mut area = buffer.area;
        let height = area.height;
        buffer.set_style(area, self.theme.page);
        self.mouse_regions.clear();
        let bottom_bar = split_off_bottom(&mut area, u16::from(height >= 4 || self.prompt.is_some()));
        self.draw_header(split_off_top(&mut area, 1), buffer);
        if let Some(tour) = self.tour.as_ref().filter(|_| height >= 12) {
            let row = split_off_bottom(&mut area, 1);
            buffer.set_style(row, self.theme.cursor);
            draw_line(&tour.format_hint(&self.view, &self.key_bindings), &self.theme, row, buffer);
        }
        let message_area = split_off_bottom(&mut area, if height >= 20 { 2 } else { u16::from(height >= 8) });
        self.draw_message(message_area.inner(Margin::new(1, 0)), buffer);
        let graph_size = self.graph.measure_content(&self.view);
        let tab_groups = if self.is_zoomed {
            vec![TabGroup { area, tabs: &Pane::ALL }]
        } else {
            let inputs = LayoutInputs { view: &self.view, graph_size, focus_order: &self.focus_order };
            self.layout.compute_tab_groups(area, &inputs)
        };
        for tab_group in &tab_groups {
            self.draw_tab_group(tab_group, buffer);
        }
        buffer.set_style(bottom_bar, self.theme.bar);
        let cursor_position = match &self.prompt {
            Some(prompt) => prompt.draw_input(&self.theme, bottom_bar, buffer),
            None => {
                self.draw_hints(bottom_bar, buffer);
                None
            }
        };
        let advice = AdviceFormatter::new(&self.key_bindings, &self.view);
        let overlay_position =
            self.overlay.as_mut().and_then(|overlay| overlay.draw_popup(advice, &self.theme, area, buffer));
        cursor_position.or(overlay_position)
    }

    fn draw_tab_group(&mut self, tab_group: &TabGroup, buffer: &mut Buffer) {
        let Some(pane) = self.focus_order.iter().copied().find(|pane| tab_group.tabs.contains(pane)) else { return };
        let border_style = if pane == self.focus_order[0] { self.theme.focus } else { self.theme.border };
        let inner_area = draw_border(border_style, tab_group.area, buffer);
        let content_area = if pane == Pane::Graph {
            Rect { width: inner_area.width.saturating_sub(1), ..inner_area }
        } else {
            inner_area.inner(Margin::new(1, 0))
        };
        self.mouse_regions.push((content_area, MouseTarget::PaneContent(pane)));
        self.draw_tabs(tab_group, pane, buffer);
        if content_area.is_empty() {
            return;
        }
        let view = &self.view;
        let theme = &self.theme;
        let top_row = &mut self.top_rows[pane as usize];
        let advice = AdviceFormatter::new(&self.key_bindings, view);
        let mut draw_text = |lines: &[Line]| draw_wrapped_lines(lines, top_row, theme, content_area, buffer);
        let scroll_extent = match pane {
            Pane::State => draw_text(&view.state_lines),
            Pane::Guards => draw_text(&view.guard_lines.iter().map(|line| advice.add_keys(line)).collect::<Vec<_>>()),
            Pane::Problems => {
                self.problems.replace_items(view.problem_items.iter().map(|item| advice.add_item_keys(item)).collect());
                self.problems.is_selection_hidden = pane != self.focus_order[0];
                self.problems.draw_items(theme, content_area, buffer)
            }
            Pane::Graph => self.graph.draw_pane(view, theme, content_area, buffer),
            Pane::Source => self.source.draw_pane(
                &view.displayed_setup.program.source,
                view.source_line,
                theme,
                content_area,
                buffer,
            ),
            Pane::Network => draw_text(&view.network_lines),
            Pane::Records => draw_text(&view.record_lines),
            Pane::Screen if let Some(teach_state) = &view.teach_session => {
                return self.screenshots.draw_teach_view(
                    &view.screenshots,
                    teach_state,
                    &self.key_bindings,
                    theme,
                    content_area,
                    buffer,
                );
            }
            Pane::Screen => {
                return self.screenshots.draw_pane(&view.screenshots, &self.key_bindings, theme, content_area, buffer);
            }
            Pane::Timeline => return self.timeline.draw_pane(view, theme, content_area, buffer),
        };
        draw_scrollbar(scroll_extent, &self.theme, tab_group.area, buffer);
    }

    fn draw_tabs(&mut self, tab_group: &TabGroup, active_pane: Pane, buffer: &mut Buffer) {
        let build_title = |&pane: &Pane| TabTitle {
            number: pane as usize + 1,
            name: match self.view.problem_count {
                count @ 1.. if pane == Pane::Problems => format!("Problems ({count})"),
                _ => pane.format_title(),
            },
            role: match pane {
                _ if pane == self.focus_order[0] => TextRole::Accent,
                Pane::Problems if self.view.has_load_error => TextRole::Bad,
                _ if pane == active_pane => TextRole::Strong,
                _ => TextRole::Muted,
            },
            is_active: pane == active_pane,
        };
        let titles: Vec<_> = tab_group.tabs.iter().map(build_title).collect();
        let areas =
            draw_tab_titles(&titles, &self.format_pane_annotation(active_pane), &self.theme, tab_group.area, buffer);
        self.mouse_regions.extend(areas.into_iter().zip(tab_group.tabs.iter().copied().map(MouseTarget::Tab)));
    }

    /// Returns the short annotation for the right end of `pane`'s top border, or an empty string.
    fn format_pane_annotation(&self, pane: Pane) -> String {
        let view = &self.view;
        let is_previous_version = view.displayed_setup.program.source.text != view.current_setup.program.source.text;
        match pane {
            Pane::Graph if view.visited_path.is_coverage => "coverage".to_owned(),
            Pane::Graph if view.displayed_setup.is_program_inferred() => "from the report".to_owned(),
            Pane::Graph if is_previous_version => "as it ran".to_owned(),
            Pane::Source => format!(
                "{}:{}{}",
                view.displayed_setup.program.source.get_file_name(),
                view.source_line,
                if is_previous_version { ", as it ran" } else { "" }
            ),
            Pane::Guards => view.position.state.as_deref().unwrap_or_default().to_owned(),
            Pane::Timeline if let Some(filter) = &view.timeline.filter => format!("only {filter}"),
            Pane::Timeline => match view.timeline.overview.iter().map(|bucket| bucket.write_count).sum::<usize>() {
                0 => String::new(),
                write_count => format_count(write_count, "write"),
            },
            _ => String::new(),
        }
    }
}
