//! Assigns the panes to areas of the screen, by the sizes of their contents.

use ratatui::layout::{Constraint, Layout, Rect};

use super::graph::GraphSize;
use super::widgets::{count_wrapped_rows, split_off_bottom, split_off_top};
use crate::debugger::view::View;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Graph,
    State,
    Guards,
    Timeline,
    Source,
    Records,
    Problems,
    Screen,
    Network,
}

use Pane::*;

impl Pane {
    /// In the order of `debugger::PANE_NAMES`, and of the digit keys from 1.
    pub const ALL: [Self; 9] = [Graph, State, Guards, Timeline, Source, Records, Problems, Screen, Network];

    pub fn from_digit(digit: char) -> Option<Self> {
        Self::ALL.get((digit.to_digit(10)? as usize).checked_sub(1)?).copied()
    }

    pub fn format_title(self) -> String {
        format!("{self:?}")
    }
}

static ALL_PANES: &[Pane] = &Pane::ALL;
/// The index in `Pane::ALL` of the first pane that is drawn below State and Guards.
const LOWER_START: usize = Timeline as usize;
const BORDER_HEIGHT: u16 = 2;
const TEXT_BORDER_WIDTH: u16 = 4;
const GRAPH_BORDER_WIDTH: u16 = 3;
const MIN_GRAPH_WIDTH: u16 = 28;
const MIN_TIMELINE_HEIGHT: u16 = 7;

/// A bordered area, and the panes that share it as tabs.
pub struct TabGroup {
    pub area: Rect,
    pub tabs: &'static [Pane],
}

/// What the layout depends on, other than the screen's size.
pub struct LayoutInputs<'a> {
    pub view: &'a View,
    pub graph_size: GraphSize,
    /// All panes, most recently focused first.
    pub focus_order: &'a [Pane],
}

#[derive(Default)]
pub struct ScreenLayout {
    area: Rect,
    /// The largest height that State or Guards has needed in `area`. It never shrinks, so stepping moves no border
    /// back and forth.
    text_height: u16,
}

fn compute_percentage(length: u16, percent: u32) -> u16 {
    (u32::from(length) * percent / 100) as u16
}

/// Returns the height that the lower groups need to show the Screen pane. With the focus, it needs room for all its
/// lines, and frames take all that they can get.
fn measure_screen_pane(inputs: &LayoutInputs, has_separate_timeline: bool) -> u16 {
    const MIN_LINE_COUNT: usize = 12;
    /// The border, the heading and the legend.
    const FRAME_HEIGHT: u16 = BORDER_HEIGHT + 2;
    let line_counts = inputs.view.screenshots.screens.iter().map(|screen| screen.plain_text.len());
    let line_count = match inputs.focus_order[0] {
        Screen if inputs.view.has_frames => usize::MAX,
        Screen => line_counts.fold(MIN_LINE_COUNT, usize::max),
        _ => MIN_LINE_COUNT,
    };
    u16::try_from(line_count)
        .unwrap_or(u16::MAX)
        .saturating_add(FRAME_HEIGHT + if has_separate_timeline { MIN_TIMELINE_HEIGHT } else { 0 })
}

impl ScreenLayout {
    /// From 100 columns up, Graph, State and Guards are side by side. In a smaller `area`, more panes share a tab
    /// group. The upper groups get the height that their contents need, unless a lower pane has the focus.
    pub fn compute_tab_groups(&mut self, area: Rect, inputs: &LayoutInputs) -> Vec<TabGroup> {
        if area.width < 60 || area.height < 6 {
            return vec![TabGroup { area, tabs: ALL_PANES }];
        }
        let is_large = area.width >= 140 && area.height >= 42;
        let graph_height = inputs.graph_size.height_with_spacers.saturating_add(BORDER_HEIGHT);
        let is_graph_short = graph_height <= compute_percentage(area.height, 60);
        let has_lower_groups = area.height >= 12;
        let upper_panes = if has_lower_groups { &ALL_PANES[..LOWER_START] } else { ALL_PANES };
        if !has_lower_groups {
            return split_upper_groups(area, inputs.graph_size.width, upper_panes);
        }
        let lower_panes = &ALL_PANES[LOWER_START + usize::from(is_large)..];
        let shows_screen = inputs.focus_order.iter().find(|pane| lower_panes.contains(pane)) == Some(&Screen);
        let min_height = match (is_graph_short, is_large) {
            (true, _) => graph_height.max(area.height * 2 / 5),
            (false, true) => area.height * 2 / 5,
            (false, false) => area.height - (area.height * 3 / 10).clamp(5, 20),
        };
        let max_height = match inputs.focus_order[0] {
            _ if shows_screen => area.height.saturating_sub(measure_screen_pane(inputs, is_large)).max(area.height / 3),
            pane if !upper_panes.contains(&pane) => compute_percentage(area.height, 45),
            _ if is_large => area.height - 17,
            _ => area.height - (area.height / 4).clamp(6, 20),
        };
        let has_spacers = is_graph_short && graph_height <= max_height;
        let graph_width = if has_spacers { inputs.graph_size.width_with_spacers } else { inputs.graph_size.width };
        let mut groups = split_upper_groups(area, graph_width, upper_panes);
        let upper_height = self.measure_text_panes(area, &groups, inputs.view).max(min_height).min(max_height);
        let mut lower_area = area;
        split_off_top(&mut lower_area, upper_height);
        // In a large area, a long graph takes the full height.
        let has_full_height_graph = is_large && !is_graph_short;
        if has_full_height_graph {
            lower_area = Rect { x: groups[1].area.x, width: area.width - groups[0].area.width, ..lower_area };
        }
        for group in &mut groups[usize::from(has_full_height_graph)..] {
            group.area.height = upper_height;
        }
        if is_large {
            let timeline_height =
                if shows_screen { MIN_TIMELINE_HEIGHT } else { compute_percentage(lower_area.height, 45) };
            let area = split_off_bottom(&mut lower_area, timeline_height);
            groups.push(TabGroup { area, tabs: &[Timeline] });
        }
        groups.push(TabGroup { area: lower_area, tabs: lower_panes });
        groups
    }

    /// Returns the height that State and Guards need in their `groups`. State claims at most half of `area`.
    fn measure_text_panes(&mut self, area: Rect, groups: &[TabGroup], view: &View) -> u16 {
        if self.area != area {
            *self = Self { area, text_height: 0 };
        }
        for (pane, lines, max_height) in
            [(State, &view.state_lines, area.height / 2), (Guards, &view.guard_lines, area.height)]
        {
            let Some(group) = groups.iter().find(|group| group.tabs.contains(&pane)) else { continue };
            let row_count = count_wrapped_rows(lines, group.area.width.saturating_sub(TEXT_BORDER_WIDTH));
            self.text_height = self.text_height.max(row_count.saturating_add(BORDER_HEIGHT).min(max_height));
        }
        self.text_height
    }
}

/// Splits `area` into columns for `panes`, of which the first is a graph that needs `graph_width` columns.
fn split_upper_groups(area: Rect, graph_width: u16, panes: &'static [Pane]) -> Vec<TabGroup> {
    let (max_percent, text_columns) = if area.width >= 100 {
        (33, vec![(Constraint::Fill(45), &panes[1..2]), (Constraint::Fill(55), &panes[2..])])
    } else {
        (47, vec![(Constraint::Fill(1), &panes[1..])])
    };
    let graph_width = graph_width.saturating_add(GRAPH_BORDER_WIDTH).max(MIN_GRAPH_WIDTH);
    let graph_width = Constraint::Length(graph_width.min(compute_percentage(area.width, max_percent)));
    let columns = [vec![(graph_width, &panes[..1])], text_columns].concat();
    let areas = Layout::horizontal(columns.iter().map(|(constraint, _)| *constraint)).split(area);
    areas.iter().zip(columns).map(|(area, (_, tabs))| TabGroup { area: *area, tabs }).collect()
}
