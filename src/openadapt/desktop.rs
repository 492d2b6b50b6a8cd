//! Parses what a report says about a desktop. Its own codes do not suffice: it files every refusal as an ambiguous
//! target, and some inputs that were never sent as uncertain.

use serde::{Deserialize, Serialize};

use super::report::{RawReport, RawStepResult};
use crate::base::{MAX_COORDINATE, Region};
use crate::engine::DesktopFault::{self, *};
use crate::engine::HaltKind;

/// How a desktop run could find its targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReportedDesktop {
    /// By UI Automation.
    Windows,
    /// By AT-SPI.
    Linux,
    Mac,
    /// By pixels alone.
    Remote,
}

/// The first match wins.
const FAULT_PHRASES: [(DesktopFault, &[&str]); 10] = [
    (
        StaleTarget,
        &["(stale_target)", "(target_not_found)", "between resolution and actuation", "target changed before"],
    ),
    (ActionFailed, &["(native_action_failed)"]),
    (ActionMissing, &["(native_action_unavailable)", "target has no native"]),
    (TextRejected, &["editable-text replacement was unavailable"]),
    (PhysicalInputDisabled, &["input is disabled for native", "synthesis is disabled", "fallback is disabled"]),
    (TextNotShown, &["the screen did not change where the text"]),
    (FocusChanged, &["(stale_focus)", "focused element changed"]),
    (SessionNotReady, &["readiness probe rejected", "RDP session identity"]),
    (WindowInactive, &["target window is not active"]),
    (WindowGone, &["no Linux window with exact"]),
];

impl ReportedDesktop {
    /// Returns `None` for a run in a browser.
    pub fn from_report(report: &RawReport) -> Option<Self> {
        match &*report.execution_target_kind {
            "windows" => Some(Self::Windows),
            "linux" => Some(Self::Linux),
            "macos" => Some(Self::Mac),
            "rdp" | "citrix" => Some(Self::Remote),
            _ => None,
        }
    }
}

fn parse_frame_change(result: &RawStepResult) -> Option<DesktopFault> {
    let events = &result.fresh_actuation_events;
    let phrases = ["frame content changed", "(stale_frame)", "frame changed after"];
    let is_cause =
        events.last().is_some_and(|event| !event.retried) || phrases.iter().any(|phrase| result.error.contains(phrase));
    let boxes = events.iter().filter_map(|event| event.changed_bbox);
    let corners = boxes
        .map(|values| values.map(|value| value.clamp(0, MAX_COORDINATE)))
        .map(|[x, y, width, height]| [x, y, x + width, y + height]);
    let union = corners.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
    is_cause.then(|| FrameChanged {
        region: union.map(|[left, top, right, bottom]| Region::from([left, top, right - left, bottom - top])),
        is_near_target: events.iter().any(|event| event.target_intersection || event.identity_intersection),
        attempt_count: events.len() as u32,
    })
}

/// The report retains only the type of the exception behind an uncertain delivery, so the rest is inferred.
fn parse_uncertain_delivery(result: &RawStepResult) -> Option<DesktopFault> {
    let details = result.delivery_uncertainty.as_ref()?;
    let (cause_type, operation) = (details["cause_type"].as_str()?, details["operation"].as_str()?);
    let handle = result.resolution.as_ref().and_then(|resolution| resolution.structural_handle.as_ref());
    match cause_type {
        "LinuxBackendError" if operation == "type" => Some(TextRejected),
        "LinuxBackendError" => handle?.supported_operations.is_empty().then_some(ActionMissing),
        _ if operation.starts_with("win_agent") || operation.starts_with("rdp_") => {
            Some(NoReceipt { status: cause_type.strip_prefix("HTTP").and_then(|status| status.parse().ok()) })
        }
        _ => None,
    }
}

/// Returns the fault behind the failed `result` of a desktop run.
pub fn parse_desktop_fault(result: &RawStepResult) -> Option<DesktopFault> {
    // The other messages quote the screen or the records, which may contain any phrase.
    let kinds = [HaltKind::TargetAmbiguous, HaltKind::Identity, HaltKind::Other];
    match super::cause::classify_error(&result.error) {
        HaltKind::DeliveryUncertain => parse_uncertain_delivery(result),
        kind if kinds.contains(&kind) => {
            let entry =
                FAULT_PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| result.error.contains(phrase)));
            entry.map(|(fault, _)| *fault).or_else(|| parse_frame_change(result))
        }
        _ => None,
    }
}

/// Returns the kind of halt that a live run has for `fault`, unless the report's own kind stands.
pub fn find_fault_kind(fault: DesktopFault, reported_kind: HaltKind) -> HaltKind {
    match fault {
        _ if reported_kind == HaltKind::DeliveryUncertain => reported_kind,
        StaleTarget | ActionFailed | ActionMissing => HaltKind::TargetUnactionable,
        PhysicalInputDisabled => HaltKind::Unsupported,
        TextRejected | TextNotShown => HaltKind::InputUnverified,
        FrameChanged { .. } => HaltKind::Unsettled,
        FocusChanged | SessionNotReady | WindowInactive | WindowGone => HaltKind::Surface,
        NoReceipt { .. } => reported_kind,
    }
}

/// True if the step ended in an exception. The runtime then saves the last frame that it had as the after-frame.
pub fn has_raised(result: &RawStepResult) -> bool {
    result.error.starts_with(&format!("Step '{}' raised ", result.step_id))
}
