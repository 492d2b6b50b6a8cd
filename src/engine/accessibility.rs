//! The elements and the windows that a desktop's accessibility interface reports.

use serde::{Deserialize, Serialize};

use crate::base::text::quote_text;
use crate::base::{Name, Region};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AccessibleElement {
    pub depth: u16,
    pub role: Name,
    pub name: Name,
    /// The value of a locator's `automation_id`.
    pub id: Name,
    /// The content of a field.
    pub value: Option<Name>,
    pub region: Region,
    pub is_enabled: bool,
    pub has_focus: bool,
}

/// A window that receives the app's input in place of the one that the run is bound to: a dialog, or that window
/// under another title.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForeignWindow {
    pub title: Name,
    /// The text of a dialog's labels.
    pub text: Name,
    pub is_dialog: bool,
}

impl AccessibleElement {
    /// Formats one line of the tree, without its indentation.
    pub fn format_line(&self) -> String {
        let parts = [
            Some(self.role.to_string()),
            (!self.name.is_empty()).then(|| quote_text(&self.name)),
            (!self.id.is_empty()).then(|| format!("#{}", self.id)),
            self.value.as_ref().map(|value| format!("= {}", quote_text(value))),
            (!self.is_enabled).then(|| "(disabled)".to_owned()),
            self.has_focus.then(|| "(focused)".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl ForeignWindow {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        let Self { title, text, is_dialog: _ } = self;
        vec![title, text]
    }

    pub(super) fn format_detail(&self) -> String {
        let title = quote_text(&self.title);
        match (self.is_dialog, &*self.text) {
            (false, _) => format!("the app's window now has the title {title}, which the program does not name"),
            (true, "") => format!("the dialog {title} is open"),
            (true, text) => format!("the dialog {title} is open, and reads {}", quote_text(text)),
        }
    }
}
