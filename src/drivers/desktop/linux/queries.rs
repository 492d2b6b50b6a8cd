//! Answers queries on the windows that a run may use: the one that it is bound to, its popups, and the app's dialogs.

use atspi::{ObjectRefOwned, Role, State};

use super::tree::{AccessibleNode, AccessibleTree};
use crate::base::{Name, Point, Region};
use crate::drivers::desktop::connection::{Accessibility, FrameContent};
use crate::drivers::{HitTestResult, RowDescription};
use crate::engine::{
    AccessibleElement, Control, ElementLookup, FieldState, FocusedField, ForeignWindow, Obstruction, Secrets,
};
use crate::program::Locator;

/// The limits on what a screen stores of the tree.
const MAX_ELEMENT_COUNT: usize = 2000;
const MAX_VALUE_LENGTH: usize = 2000;
const MAX_DIALOG_LABEL_COUNT: usize = 8;

pub(super) struct BoundWindow {
    pub object: ObjectRefOwned,
    pub title: Name,
    /// Its last known region on the screen, which is that of the frames.
    pub region: Region,
    pub tree: AccessibleTree,
    /// The result of the last lookup, if that was unique, with its locator.
    pub located: Option<(Locator, AccessibleNode)>,
    /// The field that was focused natively, until an input may have moved the focus.
    pub focused_field: Option<ObjectRefOwned>,
}

/// Letter case is ignored, as is the mark that an editor adds to the title of a changed document.
pub(super) fn is_same_title(left: &str, right: &str) -> bool {
    let [left, right] = [left, right].map(|title| title.trim_matches(['*', '•', ' ']));
    caseless::default_caseless_match_str(left, right)
}

impl BoundWindow {
    pub fn to_screen_point(&self, [x, y]: Point) -> Point {
        [x + self.region.x, y + self.region.y]
    }

    fn get_frame_offset(&self) -> Point {
        [-self.region.x, -self.region.y]
    }

    /// True for a window whose descendants are read.
    pub fn is_related_window(&self, window: &AccessibleNode) -> bool {
        window.object == self.object || window.is_dialog() || window.role == Role::Window
    }

    /// Returns the dialog that takes the input of the bound window.
    pub fn find_blocking_dialog(&self) -> Option<usize> {
        let is_blocking = |index: &usize| {
            let node = &self.tree.nodes[*index];
            let takes_input = node.states.contains(State::Modal) || node.states.contains(State::Active);
            node.object != self.object && node.is_dialog() && takes_input
        };
        let dialogs = self.tree.iter_windows().filter(is_blocking);
        dialogs.max_by_key(|index| self.tree.nodes[*index].states.contains(State::Active))
    }

    /// Returns the window that takes the input.
    pub fn find_input_window(&self) -> Option<usize> {
        self.find_blocking_dialog().or_else(|| self.tree.find_object(&self.object))
    }

    fn iter_popups(&self) -> impl Iterator<Item = usize> + '_ {
        self.tree.iter_windows().filter(|index| self.tree.nodes[*index].role == Role::Window)
    }

    pub fn find_foreign_window(&self) -> Option<ForeignWindow> {
        let index = self.find_input_window()?;
        let window = &self.tree.nodes[index];
        let is_dialog = window.object != self.object;
        let labels = self.tree.iter_visible(index).map(|index| &self.tree.nodes[index]);
        let labels = labels.filter(|node| is_dialog && node.role == Role::Label && !node.name.is_empty());
        let text = labels.take(MAX_DIALOG_LABEL_COUNT).map(|node| &*node.name).collect::<Vec<_>>().join(" ");
        (is_dialog || !is_same_title(&window.name, &self.title)).then(|| ForeignWindow {
            title: window.name.clone(),
            text: text.into(),
            is_dialog,
        })
    }

    /// Without `window_name`, a locator selects only in the bound window.
    pub fn list_matches(&self, locator: &Locator) -> Vec<usize> {
        let is_searched = |index: &usize| {
            let window = &self.tree.nodes[*index];
            match &locator.window_name {
                Some(title) => self.is_related_window(window) && is_same_title(title, &window.name),
                None => window.object == self.object,
            }
        };
        let is_match = |index: &usize| {
            let node = &self.tree.nodes[*index];
            let has_role = locator.role.as_ref().is_none_or(|role| **role == *node.get_role_name());
            has_role
                && locator.automation_id.as_ref().map_or(locator.name.as_ref() == Some(&node.name), |id| *id == node.id)
        };
        let mut windows: Vec<_> = self.tree.iter_windows().filter(is_searched).collect();
        if !windows.is_empty() {
            windows.extend(self.iter_popups());
        }
        let mut matches: Vec<_> =
            windows.iter().flat_map(|index| self.tree.iter_visible(*index)).filter(is_match).collect();
        // A menu is a descendant of both its item and its popup.
        matches.dedup_by(|index, other| self.tree.nodes[*index].object == self.tree.nodes[*other].object);
        matches
    }

    /// The element that was just located is found even if a dialog covers it, so that its row is the one checked.
    fn find_node_at(&self, point: Point) -> Option<usize> {
        let point = self.to_screen_point(point);
        let located = self.located.as_ref().filter(|(_, node)| node.region.get_centre() == point);
        located.and_then(|(_, node)| self.tree.find_object(&node.object)).or_else(|| {
            let windows =
                self.iter_popups().chain(self.find_blocking_dialog()).chain(self.tree.find_object(&self.object));
            windows.into_iter().find_map(|window| self.tree.find_node_at(window, point))
        })
    }

    fn find_focused_node(&self) -> Option<&AccessibleNode> {
        let index = match &self.focused_field {
            Some(object) => self.tree.find_object(object),
            None => {
                let mut indices = self.tree.iter_visible(self.find_input_window()?);
                indices.find(|index| self.tree.nodes[*index].states.contains(State::Focused))
            }
        };
        Some(&self.tree.nodes[index?]).filter(|node| node.is_field())
    }

    pub fn describe_content(&self, secrets: &Secrets) -> FrameContent {
        let windows = self.tree.iter_windows().filter(|index| self.is_related_window(&self.tree.nodes[*index]));
        let mut elements: Vec<_> =
            windows.flat_map(|index| self.tree.list_elements(index, self.get_frame_offset())).collect();
        let shows_secret = |element: &&AccessibleElement| {
            element.value.iter().chain([&element.name]).any(|text| secrets.is_present_in(text))
        };
        let secret_regions = elements.iter().filter(shows_secret).map(|element| element.region).collect();
        // A secret is masked first, since a part of it would not be recognized.
        let limit_value = |value: &str| match secrets.mask_text(&value.into()) {
            masked if masked.chars().count() > MAX_VALUE_LENGTH => {
                masked.chars().take(MAX_VALUE_LENGTH).collect::<String>().into()
            }
            _ => Name::from(value),
        };
        elements.truncate(MAX_ELEMENT_COUNT);
        elements.iter_mut().for_each(|element| element.value = element.value.as_deref().map(limit_value));
        let build_field = |element: &AccessibleElement| {
            let label = [&element.name, &element.id].into_iter().find(|text| !text.is_empty()).unwrap_or(&element.role);
            Some(FieldState { field: label.clone(), value: element.value.clone()? })
        };
        let mut content = FrameContent { secret_regions, ..FrameContent::default() };
        content.focus =
            self.find_focused_node().map(|node| FieldState { field: node.get_label(), value: limit_value(&node.text) });
        content.snapshot.ui.fields = elements.iter().filter_map(build_field).collect();
        content.snapshot.elements = elements;
        content.snapshot.foreign_window = self.find_foreign_window();
        content
    }
}

impl Accessibility for BoundWindow {
    fn locate_element(&mut self, locator: &Locator) -> ElementLookup {
        let matches = self.list_matches(locator);
        let get_region = |index: &usize| self.tree.nodes[*index].region.with_offset(self.get_frame_offset());
        let (lookup, located) = match matches[..] {
            [] if !self.tree.is_truncated => (ElementLookup::Missing, None),
            [index] if !self.tree.is_truncated => {
                let node = &self.tree.nodes[index];
                let obstruction = (!node.is_enabled()).then_some(Obstruction::Disabled);
                (
                    ElementLookup::Unique { region: get_region(&index), obstruction },
                    Some((locator.clone(), node.clone())),
                )
            }
            _ => (
                ElementLookup::Ambiguous { regions: matches.iter().map(get_region).collect(), candidates: Vec::new() },
                None,
            ),
        };
        self.located = located;
        lookup
    }

    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        let node = self.find_node_at(point).map(|index| &self.tree.nodes[index]).filter(|node| node.is_control());
        node.map(|node| HitTestResult { is_control: true, is_field: node.is_field(), is_disabled: !node.is_enabled() })
            .unwrap_or_default()
    }

    fn describe_row(&mut self, point: Point) -> RowDescription {
        self.find_node_at(point).and_then(|index| self.tree.describe_row(index)).unwrap_or_default()
    }

    fn list_controls(&mut self) -> Vec<Control> {
        let Some(window) = self.find_input_window() else { return Vec::new() };
        let build_control = |index: usize| {
            let node = Some(&self.tree.nodes[index]).filter(|node| node.is_control() && node.is_enabled())?;
            Some(Control {
                label: node.get_label(),
                role: Some(node.get_role_name().into()),
                selector: Some(node.id.clone()).filter(|id| !id.is_empty()),
                frames: vec![self.tree.nodes[window].name.clone()],
                region: node.region.with_offset(self.get_frame_offset()),
                is_field: node.is_field(),
                submits: false,
                row: self.tree.describe_row(index).map(|row| row.text.into()).filter(|text: &Name| !text.is_empty()),
            })
        };
        self.tree.iter_visible(window).filter_map(build_control).take(MAX_ELEMENT_COUNT).collect()
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        self.find_focused_node().map(|node| FocusedField {
            name: node.get_label(),
            value: node.text.clone(),
            is_one_line: node.states.contains(State::SingleLine),
            is_read_only: !node.states.contains(State::Editable),
            ..FocusedField::default()
        })
    }

    fn find_dialog_title(&mut self) -> Option<Name> {
        self.find_blocking_dialog().map(|index| self.tree.nodes[index].name.clone())
    }
}
