//! Draws a moment's screenshots side by side.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::image_cache::ImageCache;
use super::text;
use crate::analysis::{HighlightKind, Screenshot, ScreenshotSet};
use crate::base::{Line, TextRole};
use crate::engine::FrameReadError;
use crate::tui::settings::KeyBindings;
use crate::tui::theme::Theme;
use crate::tui::widgets::{
    compute_top_row, draw_line, draw_spans, draw_wrapped_lines, split_off_bottom, split_off_top,
};

#[derive(Default)]
pub struct ScreenshotPane {
    pub image_cache: ImageCache,
    pub show_images: bool,
    /// True once `show_images` has been set from the terminal's capabilities.
    pub is_graphics_checked: bool,
    /// The scroll distance in rows from the default position, which shows the first changed or marked line.
    pub scroll_offset: isize,
    /// The lowest and the highest `scroll_offset` that moves any screenshot of the last drawn frame.
    scroll_limits: [isize; 2],
    /// The app's controls, listed while teaching.
    pub control_menu: crate::tui::menu::Menu,
}

/// Returns the kinds of the marks that `screenshots` show as images, or as text.
pub fn list_mark_kinds(screenshots: &ScreenshotSet, is_image: bool) -> Vec<HighlightKind> {
    let mut kinds: Vec<_> = screenshots.screens.iter().flat_map(Screenshot::iter_highlight_kinds).collect();
    kinds.retain(|kind| kind.is_visible(is_image));
    kinds.sort_unstable();
    kinds.dedup();
    kinds
}

fn format_legend(screenshots: &ScreenshotSet, show_images: bool) -> Line {
    let is_image = show_images && screenshots.screens.iter().any(|screenshot| screenshot.file.is_some());
    list_mark_kinds(screenshots, is_image).into_iter().fold(Line::default(), |line, kind| {
        let (role, label) = kind.get_legend();
        let (role, symbol) = match kind {
            HighlightKind::Click if is_image => (TextRole::Good, "■"),
            HighlightKind::OtherCandidate if is_image => (TextRole::Bad, "■"),
            HighlightKind::Click => (role, text::CLICK_SYMBOL),
            _ => (role, kind.get_sign().map_or("■", str::trim_end)),
        };
        line.with_span(role, format!("{symbol} ")).with_span(TextRole::Muted, format!("{label}  "))
    })
}

fn split_columns(area: Rect, column_count: usize) -> std::rc::Rc<[Rect]> {
    Layout::horizontal(vec![Constraint::Fill(1); column_count]).spacing(3).split(area)
}

impl ScreenshotPane {
    pub fn draw_pane(
        &mut self,
        screenshots: &ScreenshotSet,
        key_bindings: &KeyBindings,
        theme: &Theme,
        mut area: Rect,
        buffer: &mut Buffer,
    ) {
        let show_images = self.show_images;
        self.scroll_offset = self.scroll_offset.clamp(self.scroll_limits[0], self.scroll_limits[1]);
        self.scroll_limits = [0, 0];
        let legend = format_legend(screenshots, show_images);
        let [models_key, picture_key, open_key] =
            ["models", "picture", "open"].map(|name| key_bindings.format_shortcut(name));
        let key_hints = match screenshots.screens.iter().any(|screenshot| screenshot.file.is_some()) {
            _ if screenshots
                .screens
                .iter()
                .any(|screenshot| screenshot.read_error == Some(FrameReadError::NoModels)) =>
            {
                format!("{models_key} fetch the OCR models")
            }
            true => format!("{picture_key} {}  {open_key} open", if show_images { "text" } else { "image" }),
            false => String::new(),
        };
        let footer_height = u16::from(area.height > 3);
        draw_line(
            &legend.with_annotation(TextRole::Muted, key_hints),
            theme,
            split_off_bottom(&mut area, footer_height),
            buffer,
        );
        if let Some(tree) = &screenshots.tree {
            let [frames_area, tree_area] =
                Layout::horizontal([Constraint::Fill(screenshots.screens.len() as u16), Constraint::Fill(1)])
                    .spacing(3)
                    .areas(area);
            self.draw_screenshot(tree, theme, tree_area, buffer);
            area = frames_area;
        }
        if !screenshots.comparison.is_empty() && area.height >= 10 {
            let comparison_height = if show_images { (area.height / 4).clamp(3, 7) } else { 2 };
            let comparison_area = split_off_bottom(&mut area, comparison_height);
            for (screenshot, area) in
                screenshots.comparison.iter().zip(&*split_columns(comparison_area, screenshots.comparison.len()))
            {
                self.draw_screenshot(screenshot, theme, *area, buffer);
            }
        }
        for (screenshot, area) in screenshots.screens.iter().zip(&*split_columns(area, screenshots.screens.len())) {
            self.draw_screenshot(screenshot, theme, *area, buffer);
        }
    }

    fn draw_screenshot(&mut self, screenshot: &Screenshot, theme: &Theme, mut area: Rect, buffer: &mut Buffer) {
        let rule = "─".repeat(usize::from(area.width));
        let heading = Line::new(TextRole::Accent, format!("{} ", screenshot.title)).with_span(TextRole::Muted, rule);
        draw_spans(&heading.spans, theme, split_off_top(&mut area, 1), buffer);
        if self.show_images && screenshot.file.is_some() && self.image_cache.draw_image(screenshot, area, buffer) {
            return;
        }
        if let Some(read_error) = screenshot.read_error {
            let note = [Line::new(TextRole::Unknown, read_error.get_message())];
            let extent = draw_wrapped_lines(&note, &mut 0, theme, area, buffer);
            split_off_top(&mut area, extent.total_count as u16);
        }
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        let rows: Vec<_> =
            text::lay_out_text(screenshot, width, height).iter().flat_map(|line| line.wrap_to_width(width)).collect();
        let find_row = |is_marked: &dyn Fn(TextRole) -> bool| {
            rows.iter().position(|row| row.iter().any(|span| is_marked(span.role) && !span.text.trim().is_empty()))
        };
        let change_roles = [HighlightKind::Added, HighlightKind::Removed].map(|kind| kind.get_legend().0);
        // The first changed line is near the top, so that the lines after it are visible too.
        let default_top_row = match find_row(&|role| change_roles.contains(&role)) {
            Some(row_index) => row_index.saturating_sub(height / 6),
            None => compute_top_row(0, find_row(&|role| role != TextRole::Text), rows.len(), height),
        };
        let default_top_row = compute_top_row(default_top_row, None, rows.len(), height);
        let max_top_row = rows.len().saturating_sub(height);
        self.scroll_limits[0] = self.scroll_limits[0].min(-(default_top_row as isize));
        self.scroll_limits[1] = self.scroll_limits[1].max((max_top_row - default_top_row) as isize);
        let top_row = default_top_row.saturating_add_signed(self.scroll_offset);
        let visible_rows = rows.iter().skip(compute_top_row(top_row, None, rows.len(), height));
        visible_rows.zip(area.rows()).for_each(|(row, area)| draw_spans(row, theme, area, buffer));
    }
}
