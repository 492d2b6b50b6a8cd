//! What a live app did and showed besides its frames. It explains a failure, and never decides a check.

use serde::{Deserialize, Serialize};

use super::Control;
use crate::base::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppEvent {
    /// When it began, relative to its moment's last input or, without one, its start. It is negative if it began before that.
    pub elapsed_seconds: f32,
    pub kind: AppEventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AppEventKind {
    Request(AppRequest),
    /// An exception that no script caught.
    ScriptError(Name),
    /// A message that a script logged as an error.
    ConsoleError(Name),
    /// An `alert`, `confirm` or `prompt`.
    Dialog {
        message: Name,
        was_accepted: bool,
    },
    WindowOpened {
        url: Name,
    },
    /// Text that became visible, and is on neither the first nor the last screen of the moment.
    TransientText(Name),
}

/// A request without its headers, its bodies, and any part of its URL that may be a credential.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AppRequest {
    pub method: Name,
    pub url: Name,
    pub resource: ResourceKind,
    pub response: AppResponse,
    /// For a pending request, its age at the end of the moment.
    pub duration_seconds: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResourceKind {
    Document,
    /// A request that a script made for data.
    Fetch,
    /// A script, style sheet, image, font or the like.
    Asset,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AppResponse {
    Status(u16),
    /// The browser's name for the network error.
    Failed(Name),
    Cancelled,
    Pending,
}

/// The state of the screen when a step failed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScreenInspection {
    /// The messages that the markup designates as errors or alerts.
    pub messages: Vec<ScreenMessage>,
    pub has_sign_in_form: bool,
    /// The title of the open modal dialog.
    pub modal_title: Option<Name>,
    /// The usable controls. They are listed only if the step's target was not found.
    pub controls: Vec<Control>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScreenMessage {
    pub text: Name,
    /// The label of the invalid field that it belongs to.
    pub field: Option<Name>,
    pub is_error: bool,
}

impl AppRequest {
    /// True unless the method is one that HTTP defines as safe.
    pub fn is_mutating(&self) -> bool {
        !matches!(&*self.method, "GET" | "HEAD" | "OPTIONS")
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.response, AppResponse::Status(400..) | AppResponse::Failed(_))
    }
}

impl AppEventKind {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::Request(AppRequest { url: text, .. })
            | Self::ScriptError(text)
            | Self::ConsoleError(text)
            | Self::Dialog { message: text, .. }
            | Self::WindowOpened { url: text }
            | Self::TransientText(text) => vec![text],
        }
    }
}

impl ScreenInspection {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        let mut texts = Vec::from_iter(&mut self.modal_title);
        for message in &mut self.messages {
            texts.push(&mut message.text);
            texts.extend(&mut message.field);
        }
        for control in &mut self.controls {
            texts.push(&mut control.label);
            texts.extend(control.row.iter_mut().chain(&mut control.selector));
        }
        texts
    }
}
