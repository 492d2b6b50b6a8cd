//! A fact about a desktop app that explains a failure, with its code, its clause and its advice.

use crate::base::Name;
use crate::base::text::quote_text;
use crate::engine::DesktopFault;

#[derive(Debug, Clone, PartialEq)]
pub enum DesktopFinding {
    Dialog {
        title: Name,
        message: String,
        was_open_before: bool,
    },
    /// The target's label has much less contrast than in the recording.
    DimmedTarget,
    /// The frame after the input has no text where the app was.
    WindowVanished,
    Reported(DesktopFault),
}

impl DesktopFinding {
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::Dialog { .. } => "dialog_open",
            Self::DimmedTarget => "target_disabled",
            Self::WindowVanished | Self::Reported(DesktopFault::WindowGone) => "window_closed",
            Self::Reported(DesktopFault::StaleTarget) => "target_stale",
            Self::Reported(DesktopFault::ActionFailed) => "native_action_failed",
            Self::Reported(DesktopFault::ActionMissing) => "native_action_unavailable",
            Self::Reported(DesktopFault::PhysicalInputDisabled) => "physical_input_disabled",
            Self::Reported(DesktopFault::TextRejected) => "field_read_only",
            Self::Reported(DesktopFault::TextNotShown) => "typing_no_effect",
            Self::Reported(DesktopFault::FrameChanged { .. }) => "frame_changed",
            Self::Reported(DesktopFault::FocusChanged) => "focus_changed",
            Self::Reported(DesktopFault::SessionNotReady) => "session_not_ready",
            Self::Reported(DesktopFault::WindowInactive) => "window_inactive",
            Self::Reported(DesktopFault::NoReceipt { .. }) => "receipt_missing",
        }
    }

    pub fn format_clause(&self) -> String {
        match self {
            Self::Dialog { title, message, was_open_before } => format!(
                "a dialog {} {}{}",
                quote_text(title),
                if *was_open_before { "was already open in front of the app" } else { "appeared" },
                if message.is_empty() { String::new() } else { format!(", reading {}", quote_text(message)) }
            ),
            Self::DimmedTarget => "the control is disabled: its label is greyed out in the frame".to_owned(),
            Self::WindowVanished => format_fault(DesktopFault::WindowGone),
            Self::Reported(fault) => format_fault(*fault),
        }
    }

    pub fn get_advice(&self) -> &'static str {
        use DesktopFault::*;
        match self {
            Self::Dialog { .. } => {
                "Deal with what the dialog says. If it may appear at any time, declare it under `interstitials`."
            }
            Self::DimmedTarget | Self::Reported(ActionFailed | ActionMissing) => {
                "Check what the form still needs, and the account's permissions. If it is only slow, give the step a `wait_until`."
            }
            Self::WindowVanished | Self::Reported(WindowGone) => "Check the app's log, and start it again.",
            Self::Reported(StaleTarget) => {
                "Give the step a `wait_until` that is true once the app has rebuilt its window."
            }
            Self::Reported(PhysicalInputDisabled) => "Give the anchor a locator, or add --linux-allow-physical-input.",
            Self::Reported(TextRejected | TextNotShown | FocusChanged) => {
                "Check that the record can be edited, and that the step before it focuses the field."
            }
            Self::Reported(FrameChanged { .. }) => {
                "On a remote desktop, list a clock or a counter under `volatile_regions` in `remote_frame_contract`."
            }
            Self::Reported(SessionNotReady) => "Compare the screen with the readiness text and the session's markers.",
            Self::Reported(WindowInactive) => {
                "Look at the app, or debug it live: the run has no frame of that other window."
            }
            Self::Reported(NoReceipt { .. }) => "Check the log of the agent, and the connection to it.",
        }
    }
}

fn format_fault(fault: DesktopFault) -> String {
    match fault {
        DesktopFault::StaleTarget => "the target was stale: its element moved or was replaced after it was found",
        DesktopFault::ActionFailed => {
            "its native action failed, as it does if the control is disabled or behind a dialog"
        }
        DesktopFault::ActionMissing => "the control offers no native action, as if it is disabled",
        DesktopFault::PhysicalInputDisabled => "it needs the real pointer or keyboard, which the run did not permit",
        DesktopFault::TextRejected => "the field took no text: it is read-only, or had lost the focus",
        DesktopFault::TextNotShown => "the field took no text in two attempts: it is read-only, or had lost the focus",
        DesktopFault::FrameChanged { region: Some(region), is_near_target, attempt_count } => {
            let location = if is_near_target { "at the target or its row" } else { "away from the target" };
            let attempts = crate::base::text::format_count(attempt_count, "attempt");
            return format!(
                "the screen kept changing in {region}, {location}, between the check and the input ({attempts})"
            );
        }
        DesktopFault::FrameChanged { .. } => "the screen changed between the check and the input",
        DesktopFault::FocusChanged => "the field lost the focus between the check and the input",
        DesktopFault::SessionNotReady => {
            "the remote session was not ready: its readiness text or a marker was not on screen"
        }
        DesktopFault::WindowInactive => {
            "another window, probably a dialog, took the focus, so no frame could be captured"
        }
        DesktopFault::WindowGone => "the app's window is gone, as after a crash or an exit",
        DesktopFault::NoReceipt { status: Some(status) } => {
            return format!("the agent answered with HTTP {status} and no receipt, so its delivery is uncertain");
        }
        DesktopFault::NoReceipt { status: None } => "the connection failed, so its delivery is uncertain",
    }
    .to_owned()
}
