//! A snapshot of an application's accessibility tree.

use std::ops::Range;

use atspi::{ObjectRefOwned, Role, State, StateSet};

use crate::base::{Name, Point, Region};
use crate::engine::AccessibleElement;

#[derive(Debug, Clone)]
pub(super) struct AccessibleNode {
    pub object: ObjectRefOwned,
    pub role: Role,
    pub states: StateSet,
    pub name: Name,
    pub id: Name,
    /// The content of a field, or of a row's child.
    pub text: String,
    /// Relative to the screen.
    pub region: Region,
    /// `None` for a window.
    pub parent_index: Option<usize>,
    pub depth: u16,
    /// The index that follows its last descendant.
    pub end_index: usize,
}

#[derive(Debug, Default)]
pub(super) struct AccessibleTree {
    /// In depth-first order.
    pub nodes: Vec<AccessibleNode>,
    /// True if nodes were omitted for the limit on their number.
    pub is_truncated: bool,
}

pub(super) fn normalize_space(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn is_row_role(role: Role) -> bool {
    matches!(role, Role::ListItem | Role::TableCell | Role::TableRow | Role::TreeItem)
}

impl AccessibleNode {
    pub fn is_field_role(role: Role) -> bool {
        matches!(role, Role::Text | Role::Entry | Role::PasswordText | Role::SpinButton)
    }

    pub fn is_field(&self) -> bool {
        Self::is_field_role(self.role)
    }

    /// Returns a locator's `role` for it. A role that the runtime does not map has its AT-SPI name.
    pub fn get_role_name(&self) -> &'static str {
        match self.role {
            Role::Button => "button",
            Role::MenuItem => "menuitem",
            Role::PageTab => "tab",
            Role::ListItem => "listitem",
            Role::CheckBox => "checkbox",
            Role::RadioButton => "radio",
            Role::Text | Role::Entry | Role::PasswordText => "textbox",
            Role::ComboBox => "combobox",
            role => role.name(),
        }
    }

    /// Returns the names of the actions that stand for a click on it. A field has none, and takes the focus.
    pub fn list_action_names(&self) -> &'static [&'static str] {
        match self.role {
            _ if self.is_field() => &[],
            Role::ComboBox => &[],
            Role::CheckBox => &["check", "toggle", "uncheck", "click"],
            Role::RadioButton | Role::PageTab | Role::ListItem => &["select", "click"],
            _ => &["activate", "click", "invoke", "open", "press"],
        }
    }

    pub fn is_control(&self) -> bool {
        use Role::*;
        self.is_field()
            || matches!(self.role, Button | ToggleButton | Link | PageTab | CheckBox | RadioButton | ComboBox)
            || matches!(self.role, Menu | MenuItem | CheckMenuItem | RadioMenuItem)
    }

    pub fn is_visible(&self) -> bool {
        self.states.contains(State::Visible | State::Showing) && self.region.width > 0 && self.region.height > 0
    }

    pub fn is_enabled(&self) -> bool {
        self.states.contains(State::Enabled)
    }

    pub fn is_dialog(&self) -> bool {
        use Role::*;
        self.states.contains(State::Modal) && self.role != Window
            || matches!(self.role, Dialog | Alert | FileChooser | ColorChooser | FontChooser)
    }

    pub fn get_label(&self) -> Name {
        [&self.name, &self.id].into_iter().find(|text| !text.is_empty()).cloned().unwrap_or(self.get_role_name().into())
    }

    /// Returns the content of a field, or the state of a check box or a radio button.
    pub fn get_value(&self) -> Option<Name> {
        match self.role {
            _ if self.is_field() => Some(self.text.as_str().into()),
            Role::CheckBox | Role::RadioButton => Some(self.states.contains(State::Checked).to_string().into()),
            _ => None,
        }
    }
}

impl AccessibleTree {
    pub fn new(mut nodes: Vec<AccessibleNode>, is_truncated: bool) -> Self {
        for index in (0..nodes.len()).rev() {
            nodes[index].end_index = nodes[index].end_index.max(index + 1);
            if let Some(parent_index) = nodes[index].parent_index {
                nodes[parent_index].end_index = nodes[parent_index].end_index.max(nodes[index].end_index);
            }
        }
        Self { nodes, is_truncated }
    }

    fn iter_siblings(&self, range: Range<usize>) -> impl Iterator<Item = usize> + '_ {
        let first_index = (!range.is_empty()).then_some(range.start);
        std::iter::successors(first_index, move |index| {
            Some(self.nodes[*index].end_index).filter(|next| *next < range.end)
        })
    }

    pub fn iter_windows(&self) -> impl Iterator<Item = usize> + '_ {
        self.iter_siblings(0..self.nodes.len()).filter(|index| self.nodes[*index].is_visible())
    }

    pub fn iter_children(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        self.iter_siblings(index + 1..self.nodes[index].end_index)
    }

    /// Iterates from `index` to its window.
    pub fn iter_ancestors(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(index), |index| self.nodes[*index].parent_index)
    }

    pub fn iter_visible(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        (index..self.nodes[index].end_index).filter(|index| self.nodes[*index].is_visible())
    }

    pub fn find_window_index(&self, index: usize) -> usize {
        self.iter_ancestors(index).last().unwrap_or(index)
    }

    pub fn find_object(&self, object: &ObjectRefOwned) -> Option<usize> {
        self.nodes.iter().position(|node| node.object == *object && node.is_visible())
    }

    /// Returns the deepest control of a window at `point` on the screen, or else its deepest node there.
    pub fn find_node_at(&self, window_index: usize, point: Point) -> Option<usize> {
        let indices = self.iter_visible(window_index).filter(|index| self.nodes[*index].region.contains_point(point));
        indices.max_by_key(|index| (self.nodes[*index].is_control(), self.nodes[*index].depth))
    }

    /// Lists a window's nodes that have a name, an id or a value, with their regions moved by `offset`.
    pub fn list_elements(&self, window_index: usize, offset: Point) -> impl Iterator<Item = AccessibleElement> + '_ {
        let is_listed = |index: &usize| {
            let node = &self.nodes[*index];
            !node.name.is_empty() || !node.id.is_empty() || node.is_control() || is_row_role(node.role)
        };
        self.iter_visible(window_index).filter(is_listed).map(move |index| {
            let node = &self.nodes[index];
            AccessibleElement {
                depth: self.iter_ancestors(index).skip(1).filter(is_listed).count() as u16,
                role: node.get_role_name().into(),
                name: node.name.clone(),
                id: node.id.clone(),
                value: node.get_value(),
                region: node.region.with_offset(offset),
                is_enabled: node.is_enabled() || !node.is_control(),
                has_focus: node.states.contains(State::Focused),
            }
        })
    }
}
