//! The Screen pane while teaching: the app's screenshot beside a menu of its controls.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::ScreenshotPane;
use crate::analysis::{Highlight, HighlightKind, ScreenshotSet};
use crate::base::{Line, TextRole};
use crate::debugger::{ActionMode, ListItem, TeachProgress};
use crate::engine::Control;
use crate::tui::menu::Menu;
use crate::tui::settings::KeyBindings;
use crate::tui::theme::Theme;
use crate::tui::widgets::{draw_line, draw_wrapped_lines, split_off_bottom, split_off_top};

pub fn build_control_menu(controls: &[Control]) -> Menu {
    let build_item = |(control, control_number): (&Control, usize)| {
        let line = Line::new(TextRole::Strong, &control.label)
            .with_span(TextRole::Muted, control.row.as_ref().map(|row| format!("  {row}")).unwrap_or_default());
        ListItem::from_line(
            line.with_prefix(TextRole::Accent, &format!("{control_number:>2}  "))
                .with_annotation(TextRole::Muted, control.role.as_deref().unwrap_or_default()),
        )
        .with_default_action("click", format!("pick {control_number}"), ActionMode::Run)
    };
    Menu::new(controls.iter().zip(1..).map(build_item).collect()).with_clipped_lines()
}

impl ScreenshotPane {
    pub fn draw_teach_view(
        &mut self,
        screenshots: &ScreenshotSet,
        TeachProgress { controls, actions }: &TeachProgress,
        key_bindings: &KeyBindings,
        theme: &Theme,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let [screenshot_area, mut list_area] = Layout::horizontal([3, 2].map(Constraint::Fill)).spacing(3).areas(area);
        let mut screenshots = screenshots.clone();
        if let (Some(screenshot), Some(control)) =
            (screenshots.screens.first_mut(), controls.get(self.control_menu.get_selected_index()))
        {
            screenshot.highlights.push(Highlight { kind: HighlightKind::Target, region: control.region });
            screenshot.highlight_text(&format!("[{}]", control.label), HighlightKind::Target);
        }
        self.draw_pane(&screenshots, key_bindings, theme, screenshot_area, buffer);
        draw_line(
            &Line::new(TextRole::Accent, "controls").with_annotation(TextRole::Muted, "↑↓ choose · Enter click"),
            theme,
            split_off_top(&mut list_area, 1),
            buffer,
        );
        let action_lines: Vec<_> =
            actions.iter().map(|action| Line::new(TextRole::Text, action).with_prefix(TextRole::Good, "✓ ")).collect();
        let row_count = (action_lines.len().min(100) as u16).min(list_area.height / 2);
        draw_wrapped_lines(
            &action_lines,
            &mut action_lines.len(),
            theme,
            split_off_bottom(&mut list_area, row_count),
            buffer,
        );
        self.control_menu.draw_items(theme, list_area, buffer);
    }
}
