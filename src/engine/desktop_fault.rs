//! What OpenAdapt's report of a failed step says about a desktop.

use serde::{Deserialize, Serialize};

use crate::base::Region;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DesktopFault {
    /// The element moved or was replaced between its resolution and the input.
    StaleTarget,
    /// The element declined its native action.
    ActionFailed,
    /// The element offers no native action.
    ActionMissing,
    PhysicalInputDisabled,
    /// The field refused to have its text replaced.
    TextRejected,
    /// Keys were sent twice, and the screen did not change.
    TextNotShown,
    /// The pixels changed between the check of the target and the input. `region` includes the changes of all attempts.
    FrameChanged {
        region: Option<Region>,
        is_near_target: bool,
        attempt_count: u32,
    },
    FocusChanged,
    SessionNotReady,
    WindowInactive,
    WindowGone,
    /// The agent answered the input with this status, or else the connection failed.
    NoReceipt {
        status: Option<u16>,
    },
}
