//! Draws the content of the triage screen's panes.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use super::screen::{ClickTarget, TriagePane, TriageScreen, format_error};
use crate::analysis::ScreenshotSet;
use crate::base::text::format_count;
use crate::base::{Line, TextRole};
use crate::triage::{
    RunCategory, Triage, TriageProgress, format_group_facts, format_group_lines, format_run_row, format_time,
};
use crate::tui::widgets::{
    ScrollExtent, compute_top_row, count_wrapped_rows, draw_line, draw_wrapped_lines, split_off_top,
};

/// One row of the Causes pane.
#[derive(Clone, Copy)]
enum CauseRow {
    Heading(RunCategory),
    /// A group's index, and the index of one of its lines.
    Group(usize, usize),
}

fn list_cause_rows(triage: &Triage) -> Vec<CauseRow> {
    let mut rows = Vec::new();
    for (index, group) in triage.groups.iter().enumerate() {
        let is_first = index == 0 || triage.groups[index - 1].category != group.category;
        rows.extend(is_first.then_some(CauseRow::Heading(group.category)));
        rows.extend((0..=usize::from(group.has_cause())).map(|line_index| CauseRow::Group(index, line_index)));
    }
    rows
}

pub(super) fn count_cause_rows(triage: &Triage) -> usize {
    list_cause_rows(triage).len()
}

impl TriageScreen {
    /// Returns the short annotation for the right end of `pane`'s top border.
    pub(super) fn format_annotation(&self, pane: TriagePane) -> String {
        let Some(group) = self.get_selected_group() else { return String::new() };
        let time_range = self.triage.time_range;
        match pane {
            TriagePane::Causes => format!("{} to {}", time_range.format_start(), format_time(time_range.end)),
            TriagePane::Group if group.has_cause() => group.get_cause().to_owned(),
            TriagePane::Group => String::new(),
            TriagePane::Screen => group.example.source.path.file_name().unwrap_or_default().display().to_string(),
            TriagePane::Runs => format_count(group.runs.len(), "run"),
            TriagePane::Rows => if self.shows_all_rows { "of all runs" } else { "of this group" }.to_owned(),
        }
    }

    pub(super) fn draw_pane(&mut self, pane: TriagePane, area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        let text_area = area.inner(Margin::new(1, 0));
        let triage = self.triage.clone();
        let Some(group) = triage.groups.get(self.selections[TriagePane::Causes as usize]) else {
            let note = match triage.progress {
                _ if pane != TriagePane::Causes => "",
                TriageProgress::Searching | TriageProgress::ReadingReports(..) => "Reading…",
                _ if !self.all_runs.groups.is_empty() => "No run matches the filter.",
                _ => "There are no runs here yet. They are listed as they appear.",
            };
            return self.draw_note(Line::new(TextRole::Muted, note), text_area, buffer);
        };
        let detail = self.details.get(&group.id);
        match (pane, detail) {
            (TriagePane::Causes, _) => self.draw_causes(area, buffer),
            (TriagePane::Group, _) => {
                let mut lines = self.format_group_pane(text_area.width);
                if count_wrapped_rows(&lines, text_area.width) > text_area.height {
                    lines.retain(|line| *line != Line::default());
                }
                draw_wrapped_lines(&lines, &mut self.top_rows[pane as usize], &self.theme, text_area, buffer)
            }
            (TriagePane::Screen, Some(Ok(detail))) if let Some(screenshot) = &detail.screenshot => {
                let screenshots = ScreenshotSet { screens: vec![screenshot.clone()], ..Default::default() };
                self.screenshots.draw_pane(&screenshots, &self.key_bindings, &self.theme, text_area, buffer);
                ScrollExtent::default()
            }
            (TriagePane::Screen, Some(Err(error))) => self.draw_note(format_error(error), text_area, buffer),
            (TriagePane::Screen, detail) => {
                let is_pending = detail.is_none() && group.category != RunCategory::Unreadable;
                let note = if is_pending { "Reading the frames…" } else { "No screen was recorded." };
                self.draw_note(Line::new(TextRole::Muted, note), text_area, buffer)
            }
            (TriagePane::Runs, _) => {
                let lines = self.list_visible_lines(pane, area, |screen, index| {
                    let run = &group.runs[index];
                    let check = screen.fix_checks.get(&group.id).and_then(|check| check.as_ref().ok());
                    let (role, label) = check
                        .and_then(|check| check.verdicts.get(&run.source.path))
                        .map_or((TextRole::Muted, ""), |verdict| verdict.get_label());
                    format_run_row(&triage, group, run).with_annotation(role, label)
                });
                self.draw_items(pane, lines, area, buffer)
            }
            (TriagePane::Rows, _) => self.draw_rows(area, buffer),
        }
    }

    /// Returns the result of an edit, if there is one, and the facts of the selected group.
    pub(super) fn format_group_pane(&self, width: u16) -> Vec<Line> {
        let Some(group) = self.get_selected_group() else { return Vec::new() };
        let detail = self.get_detail().and_then(|detail| detail.as_ref().ok());
        let fix_check = self.fix_checks.get(&group.id).and_then(|check| check.as_ref().ok());
        let fix_lines = fix_check.map(|check| [check.format_lines(), vec![Line::default()]].concat());
        let facts = format_group_facts(
            self.triage.time_range,
            group,
            &self.good_runs,
            &self.shared_values,
            detail,
            width.into(),
        );
        [fix_lines.unwrap_or_default(), facts].concat()
    }

    fn draw_note(&self, note: Line, area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        draw_wrapped_lines(&[note], &mut 0, &self.theme, area, buffer)
    }

    fn draw_causes(&mut self, area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        let (triage, pane) = (self.triage.clone(), TriagePane::Causes);
        let rows = list_cause_rows(&triage);
        let selected_index = self.selections[pane as usize];
        let selected_row =
            rows.iter().position(|row| matches!(row, CauseRow::Group(index, _) if *index == selected_index));
        let top_row = compute_top_row(self.top_rows[pane as usize], selected_row, rows.len(), area.height.into());
        self.top_rows[pane as usize] = top_row;
        for (row, row_area) in rows[top_row..].iter().zip(area.rows()) {
            match *row {
                CauseRow::Heading(category) => {
                    draw_line(
                        &Line::new(TextRole::Accent, format!(" {}", category.get_title())),
                        &self.theme,
                        row_area,
                        buffer,
                    );
                }
                CauseRow::Group(index, line_index) => {
                    let group = &triage.groups[index];
                    let mut line = format_group_lines(&triage, group).swap_remove(line_index);
                    if let Some(Ok(check)) = self.fix_checks.get(&group.id).filter(|_| line_index == 1) {
                        line.annotation.splice(..0, check.format_badge());
                    }
                    self.draw_item_row(pane, index, line, line_index == 0, row_area, buffer);
                }
            }
        }
        ScrollExtent { first_index: top_row, visible_count: area.height.into(), total_count: rows.len() }
    }

    /// Draws one row of the item `index` of `pane`, with the cursor if that item is selected.
    fn draw_item_row(
        &mut self,
        pane: TriagePane,
        index: usize,
        line: Line,
        is_first_row: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let is_selected =
            index == self.selections[pane as usize] && (pane == TriagePane::Causes || pane == self.focus_order[0]);
        let line = line.with_prefix(TextRole::Accent, if is_selected && is_first_row { "❯ " } else { "  " });
        draw_line(&line, &self.theme, Rect { width: area.width.saturating_sub(1), ..area }, buffer);
        if is_selected {
            buffer.set_style(area, self.theme.cursor);
        }
        self.click_regions.push((area, ClickTarget::Item(pane, index)));
    }

    /// Scrolls `pane` to its selection, and formats only the items that fit in `area`.
    fn list_visible_lines(
        &mut self,
        pane: TriagePane,
        area: Rect,
        format_item: impl Fn(&Self, usize) -> Line,
    ) -> Vec<Line> {
        let (item_count, height) = (self.count_items(pane), usize::from(area.height));
        let top_row =
            compute_top_row(self.top_rows[pane as usize], Some(self.selections[pane as usize]), item_count, height);
        self.top_rows[pane as usize] = top_row;
        (top_row..item_count).take(height).map(|index| format_item(self, index)).collect()
    }

    fn draw_items(&mut self, pane: TriagePane, lines: Vec<Line>, area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        let first_index = self.top_rows[pane as usize];
        for ((line, row_area), index) in lines.into_iter().zip(area.rows()).zip(first_index..) {
            self.draw_item_row(pane, index, line, true, row_area, buffer);
        }
        ScrollExtent { first_index, visible_count: area.height.into(), total_count: self.count_items(pane) }
    }

    fn draw_rows(&mut self, mut area: Rect, buffer: &mut Buffer) -> ScrollExtent {
        let heading: Vec<_> = match &self.rows {
            None => vec![Line::new(TextRole::Muted, "Reading the rows…")],
            Some(Err(error)) => vec![format_error(error)],
            Some(Ok(list)) => [list.format_totals()].into_iter().chain(list.format_notes()).collect(),
        };
        let heading_height = count_wrapped_rows(&heading, area.width.saturating_sub(2)).min(area.height.div_ceil(2));
        draw_wrapped_lines(
            &heading,
            &mut 0,
            &self.theme,
            split_off_top(&mut area, heading_height).inner(Margin::new(1, 0)),
            buffer,
        );
        let lines = self.list_visible_lines(TriagePane::Rows, area, |screen, index| {
            let list = screen.rows.as_ref().and_then(|rows| rows.as_ref().ok());
            list.map(|list| list.rows[index].format_line()).unwrap_or_default()
        });
        self.draw_items(TriagePane::Rows, lines, area, buffer)
    }
}
