//! A fact about the app that explains a failure, with its code and its sentence.

use super::app_events::{format_request_line, format_response};
use super::desktop_finding::DesktopFinding;
use crate::base::Name;
use crate::base::text::{format_list, quote_text};
use crate::engine::{AppRequest, AppResponse, ScreenMessage};

/// The variants are in descending order of how well they explain a failure.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Desktop(DesktopFinding),
    /// The text that the failed check looks for was visible for a while.
    ExpectedTextVanished(Name),
    DialogDismissed(Name),
    SignInPage {
        url: Option<Name>,
    },
    FormErrors(Vec<ScreenMessage>),
    RequestFailed(AppRequest),
    WindowOpened {
        url: Name,
    },
    ScriptError(Name),
    ModalOpen {
        title: Name,
    },
    MessageAppeared(Name),
    TextVanished(Name),
    RenamedControl {
        label: Name,
        basis: RenameBasis,
    },
}

/// Why a control is taken for the step's target under a new label.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RenameBasis {
    /// It is where the target was when it was recorded, or when the step last ran.
    Position,
    /// The step is a write, and this is the first button that submits the form.
    DefaultButton,
    SimilarLabel,
}

impl Finding {
    /// Returns the stable code that `why --json` gives as `cause`.
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::Desktop(finding) => finding.get_code(),
            Self::ExpectedTextVanished(_) => "expected_text_vanished",
            Self::DialogDismissed(_) => "dialog_dismissed",
            Self::SignInPage { .. } => "sign_in_page",
            Self::FormErrors(_) => "validation_error",
            Self::RequestFailed(request) if request.response == AppResponse::Pending => "request_pending",
            Self::RequestFailed(_) => "request_failed",
            Self::WindowOpened { .. } => "window_opened",
            Self::ScriptError(_) => "script_error",
            Self::ModalOpen { .. } => "dialog_appeared",
            Self::MessageAppeared(_) | Self::TextVanished(_) => "message_appeared",
            Self::RenamedControl { .. } => "control_renamed",
        }
    }

    pub fn format_clause(&self) -> String {
        match self {
            Self::Desktop(finding) => finding.format_clause(),
            Self::ExpectedTextVanished(text) | Self::TextVanished(text) => {
                format!("{} appeared and then vanished", quote_text(text))
            }
            Self::DialogDismissed(message) => {
                format!("the app opened the dialog {}, which was dismissed as undeclared", quote_text(message))
            }
            Self::SignInPage { url: Some(url) } => {
                format!("the app shows its sign-in page, {}", url.split(['?', '#']).next().unwrap_or_default())
            }
            Self::SignInPage { url: None } => "the app shows its sign-in page".to_owned(),
            Self::FormErrors(messages) => {
                let format_message = |message: &ScreenMessage| match &message.field {
                    Some(field) => format!("{} at {}", quote_text(&message.text), quote_text(field)),
                    None => quote_text(&message.text),
                };
                let noun = if messages.len() == 1 { "error" } else { "errors" };
                format!("the app shows the {noun} {}", format_list(messages.iter().take(3).map(format_message)))
            }
            Self::RequestFailed(request) => {
                let outcome = match &request.response {
                    AppResponse::Pending => format!("had no response after {:.0} s", request.duration_seconds),
                    AppResponse::Status(_) => format!("got the status {}", format_response(&request.response)),
                    response => format!("failed with {}", format_response(response)),
                };
                format!("{} {outcome}", format_request_line(request))
            }
            Self::WindowOpened { url } => format!("a new tab opened on {url}, while the run stayed in the old one"),
            Self::ScriptError(message) => format!("the page's script threw {}", quote_text(message)),
            Self::ModalOpen { title } => format!("a dialog {} is open", quote_text(title)),
            Self::MessageAppeared(text) => format!("the app shows the message {}", quote_text(text)),
            Self::RenamedControl { label, basis } => match basis {
                RenameBasis::Position => format!("the control at its position now reads {}", quote_text(label)),
                RenameBasis::DefaultButton => format!("the form's default button reads {}", quote_text(label)),
                RenameBasis::SimilarLabel => format!("the most similar control reads {}", quote_text(label)),
            },
        }
    }

    /// Returns advice that replaces the general advice for the kind of halt.
    pub fn get_advice(&self) -> Option<&'static str> {
        Some(match self {
            Self::Desktop(finding) => finding.get_advice(),
            Self::ExpectedTextVanished(_) => {
                "Expect something that stays on screen, or verify the write with an effect."
            }
            Self::DialogDismissed(_) => "To accept that dialog, declare it under `dialog` on the step that opens it.",
            Self::SignInPage { .. } => {
                "The session has probably expired. Sign in again, or give the step a handler that does."
            }
            Self::FormErrors(_) => "Correct the value with `set` or in the worklist, and rewind.",
            Self::RequestFailed(_) => "Check the app's server, and its log for that request.",
            Self::WindowOpened { .. } => "Declare the tab under `surfaces`, and enter it with a `switch_surface` step.",
            Self::ModalOpen { .. } => "If that dialog may appear at any time, declare it under `interstitials`.",
            Self::RenamedControl { .. } => "If that is the same control, `teach` the step its new target.",
            Self::ScriptError(_) | Self::MessageAppeared(_) | Self::TextVanished(_) => return None,
        })
    }
}
