//! Why a desktop driver did not send an input. In each case, it is certain that the app did not receive it.

use serde::{Deserialize, Serialize};

use crate::base::text::quote_text;
use crate::base::{Name, Region};
use crate::engine::HaltKind;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum InputRefusal {
    /// The element moved, was replaced or gained a duplicate after it was resolved.
    StaleTarget,
    /// The element declined its action, as a disabled one does.
    NativeActionFailed,
    NoNativeAction,
    PhysicalInputDisabled,
    /// The point is not on the screen, or not in the app's window.
    OutsideWindow,
    /// The input would go to the window or the application `name`.
    OtherWindow {
        name: Name,
    },
    /// The pixels changed after the target was checked. `region` is `None` if only the agent compared them.
    FrameChanged {
        region: Option<Region>,
    },
    FocusChanged,
    /// The readiness text or a marker of the remote session is not on the screen.
    MarkerMissing {
        text: Name,
    },
    /// A volatile region of the frame contract covers evidence of the step.
    EvidenceMasked {
        region: Region,
    },
    /// The frame does not have the size that the frame contract names.
    FrameSize {
        actual: [u32; 2],
        expected: [u32; 2],
    },
    HorizontalScroll,
    /// The keyboard layout has no key for a character of the input.
    UnmappedKey,
    /// Caps Lock is on, another keyboard layout is selected, or a modifier is pressed.
    ModifierActive,
    /// The agent rejected the request with this status and message.
    AgentRejection {
        status: u16,
        message: Name,
    },
}

impl InputRefusal {
    pub(super) fn get_kind_and_code(&self) -> (HaltKind, &'static str) {
        use HaltKind::{Surface, TargetUnactionable, Unsettled, Unsupported};
        match self {
            Self::StaleTarget => (TargetUnactionable, "target_stale"),
            Self::NativeActionFailed => (TargetUnactionable, "native_action_failed"),
            Self::NoNativeAction => (TargetUnactionable, "native_action_unavailable"),
            Self::PhysicalInputDisabled => (Unsupported, "physical_input_disabled"),
            Self::OutsideWindow => (Surface, "outside_window"),
            Self::OtherWindow { .. } => (Surface, "wrong_window"),
            Self::FrameChanged { .. } => (Unsettled, "frame_changed"),
            Self::FocusChanged => (Surface, "focus_changed"),
            Self::MarkerMissing { .. } => (Surface, "session_not_ready"),
            Self::EvidenceMasked { .. } => (Surface, "evidence_masked"),
            Self::FrameSize { .. } => (Surface, "frame_size"),
            Self::HorizontalScroll => (Unsupported, "horizontal_scroll_unsupported"),
            Self::UnmappedKey => (Unsupported, "key_unmapped"),
            Self::ModifierActive => (Surface, "modifier_active"),
            Self::AgentRejection { .. } => (Unsupported, "agent_rejection"),
        }
    }

    pub(super) fn format_detail(&self) -> String {
        let reason = match self {
            Self::StaleTarget => "its target moved or was replaced after it was found".to_owned(),
            Self::NativeActionFailed => "its target declined the action: it is disabled, or behind a dialog".to_owned(),
            Self::NoNativeAction => "its target has no native action for this input".to_owned(),
            Self::PhysicalInputDisabled => {
                "it needs the real pointer or keyboard, which --linux-allow-physical-input permits".to_owned()
            }
            Self::OutsideWindow => "its point is outside the app's window".to_owned(),
            Self::OtherWindow { name } => format!("its input would go to {}", quote_text(name)),
            Self::FrameChanged { region: Some(region) } => {
                format!("the screen keeps changing in {region} between the check and the input")
            }
            Self::FrameChanged { region: None } => {
                "the screen keeps changing between the check and the input".to_owned()
            }
            Self::FocusChanged => "the field that was clicked no longer has the focus".to_owned(),
            Self::MarkerMissing { text } => {
                format!("the remote session is not ready: {} is not on screen", quote_text(text))
            }
            Self::EvidenceMasked { region } => {
                format!("the volatile region {region} of remote_frame_contract covers its evidence")
            }
            Self::FrameSize { actual: [width, height], expected: [expected_width, expected_height] } => format!(
                "the screen is {width}×{height}, and remote_frame_contract names {expected_width}×{expected_height}"
            ),
            Self::HorizontalScroll => "a remote desktop cannot scroll horizontally".to_owned(),
            Self::UnmappedKey => "the keyboard layout has no key for a character of its input".to_owned(),
            Self::ModifierActive => "Caps Lock, a modifier key or another keyboard layout is active".to_owned(),
            Self::AgentRejection { status, message } => format!("the agent answered {status}: {message}"),
        };
        format!("{reason}, so nothing was sent")
    }

    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::OtherWindow { name: text }
            | Self::MarkerMissing { text }
            | Self::AgentRejection { status: _, message: text } => vec![text],
            Self::StaleTarget
            | Self::NativeActionFailed
            | Self::NoNativeAction
            | Self::PhysicalInputDisabled
            | Self::OutsideWindow
            | Self::FrameChanged { region: _ }
            | Self::FocusChanged
            | Self::EvidenceMasked { region: _ }
            | Self::FrameSize { actual: _, expected: _ }
            | Self::HorizontalScroll
            | Self::UnmappedKey
            | Self::ModifierActive => Vec::new(),
        }
    }
}
