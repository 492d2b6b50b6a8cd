//! The items of a list whose entries the user can select and act on.

use crate::base::{Line, TextRole};

/// What a front end does with an action's command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActionMode {
    /// Close the list, and run it.
    Run,
    /// Run it, and leave the list open.
    RunInPlace,
    /// As `RunInPlace`, once the user has confirmed it.
    Confirm,
    /// Close the list, and let the user complete it.
    Complete,
    /// Let the user complete it, and leave the list open.
    CompleteInPlace,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ItemAction {
    /// `None` stands for Enter.
    pub key: Option<char>,
    pub label: &'static str,
    pub command_line: String,
    pub mode: ActionMode,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ListItem {
    pub lines: Vec<Line>,
    pub actions: Vec<ItemAction>,
    /// A heading cannot be selected.
    pub is_heading: bool,
    /// True for the item that is selected when the list opens.
    pub is_initial: bool,
}

impl ListItem {
    pub fn from_line(line: Line) -> Self {
        Self { lines: vec![line], ..Self::default() }
    }

    pub fn from_heading(title: &str) -> Self {
        Self { is_heading: true, ..Self::from_line(Line::new(TextRole::Accent, title)) }
    }

    /// Adds the action of Enter.
    pub fn with_default_action(
        mut self,
        label: &'static str,
        command_line: impl Into<String>,
        mode: ActionMode,
    ) -> Self {
        self.actions.push(ItemAction { key: None, label, command_line: command_line.into(), mode });
        self
    }

    pub fn with_key_action(mut self, key: char, label: &'static str, command_line: String, mode: ActionMode) -> Self {
        self.actions.push(ItemAction { key: Some(key), label, command_line, mode });
        self
    }

    pub fn find_action(&self, key: Option<char>) -> Option<&ItemAction> {
        self.actions.iter().find(|action| action.key == key)
    }
}

/// Returns the lines of all `items`, with a blank line before each heading but the first.
pub fn format_list_items(items: Vec<ListItem>) -> Vec<Line> {
    let mut lines = Vec::new();
    for item in items {
        lines.extend((item.is_heading && !lines.is_empty()).then(Line::default));
        lines.extend(item.lines);
    }
    lines
}
