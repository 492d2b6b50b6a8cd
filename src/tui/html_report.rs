//! Renders one moment's explanation as a self-contained HTML page without scripts.

use std::fmt::Write;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use html_escape::encode_safe as escaped;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use unicode_width::UnicodeWidthStr;

use super::graph::GraphPane;
use super::screenshots::{frame_image, list_mark_kinds};
use super::theme::Theme;
use crate::analysis::{Explanation, Screenshot};
use crate::base::text::to_printable;
use crate::base::{Line, Result, TextRole};
use crate::debugger::view::View;

const GRAPH_AREA: Rect = Rect::new(0, 0, 64, 400);

/// Returns a whole page, which may load no resource and run no script. `title` and `subtitle` are text.
pub(super) fn render_page(title: &str, subtitle: &str, body: &str) -> String {
    let [title, subtitle] = [title, subtitle].map(|text| escaped(&to_printable(text)).into_owned());
    let style = include_str!("html_style.css");
    format!(include_str!("html_page.html"), title = title, subtitle = subtitle, style = style, body = body)
}

pub(super) fn render_spans(line: &Line) -> String {
    line.iter_spans().map(|(role, text)| format!("<span class={role:?}>{}</span>", escaped(text))).collect()
}

pub(super) fn render_lines(styled_lines: impl IntoIterator<Item = Line>) -> String {
    let rows: String = styled_lines.into_iter().map(|line| render_spans(&line) + "\n").collect();
    format!("<pre>{rows}</pre>")
}

fn render_graph(view: &View) -> Result<String> {
    let mut buffer = Buffer::empty(GRAPH_AREA);
    let extent = GraphPane::default().draw_pane(view, &Theme::load_built_in("light")?, GRAPH_AREA, &mut buffer);
    let mut html = String::new();
    for row in buffer.content.chunks(GRAPH_AREA.width.into()).take(extent.total_count) {
        let mut covered_cell_count = 0;
        for color_run in row.chunk_by(|a, b| a.fg == b.fg) {
            // Skip the cell after a double-width character, which is only padding.
            let symbols = color_run.iter().map(|cell| cell.symbol()).filter(|symbol| {
                let is_visible = covered_cell_count == 0;
                covered_cell_count = if is_visible { symbol.width().max(1) } else { covered_cell_count } - 1;
                is_visible
            });
            let color =
                if let Color::Rgb(..) = color_run[0].fg { color_run[0].fg.to_string() } else { "inherit".to_owned() };
            // Writing to a `String` cannot fail.
            let _ = write!(html, "<span style=color:{color}>{}</span>", escaped(&symbols.collect::<String>()));
        }
        html.push('\n');
    }
    Ok(format!("<pre class=graph>{html}</pre>"))
}

pub(super) fn render_figure(screenshot: &Screenshot) -> String {
    let mut png = Cursor::new(Vec::new());
    let body = match frame_image::render_marked_frame(screenshot, 900)
        .map(|frame| frame.write_to(&mut png, image::ImageFormat::Png))
    {
        Some(Ok(())) => format!(
            "<img alt=\"{}\" src=\"data:image/png;base64,{}\">",
            screenshot.title,
            BASE64_STANDARD.encode(png.get_ref())
        ),
        _ => render_lines(
            screenshot
                .read_error
                .map(|read_error| Line::new(TextRole::Muted, read_error.get_message()))
                .into_iter()
                .chain(screenshot.format_plain_lines()),
        ),
    };
    format!("<figure><figcaption>{}</figcaption>{body}</figure>", screenshot.title)
}

pub fn render_html_report(view: &View, explanation: &Explanation) -> Result<String> {
    let render_figures = |screenshots: &[Screenshot]| {
        format!("<div class=pair>{}</div>", screenshots.iter().map(render_figure).collect::<String>())
    };
    let legend_items = list_mark_kinds(&view.screenshots, true).into_iter().map(|kind| {
        let [red, green, blue] = frame_image::get_mark_color(kind);
        format!("<b style=color:rgb({red},{green},{blue})>■</b> {} &ensp;", kind.get_legend().1)
    });
    let path_lines = view.timeline.rows.iter().filter(|row| row.moment_id <= view.position.moment).map(|row| {
        let row_label = row.row_path.format_label("", "  ");
        row.line.clone().with_prefix(TextRole::Strong, &format!("#{:<4} {row_label}{}  ", row.moment_id, row.state))
    });
    let body = format!(
        include_str!("html_report.html"),
        summary = escaped(&to_printable(&explanation.summary)),
        why = render_lines(explanation.format_lines()),
        screens = render_figures(&view.screenshots.screens),
        key = legend_items.collect::<String>(),
        comparison = render_figures(&view.screenshots.comparison),
        graph = render_graph(view)?,
        path = render_lines(path_lines),
    );
    Ok(render_page(&view.title, "", &body))
}
