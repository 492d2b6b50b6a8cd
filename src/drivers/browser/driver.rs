//! Implements `Driver` and all its capabilities, other than navigation, for Chromium.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde_json::json;

use super::chromium::Browser;
use super::input::{CdpInputEvent, build_hover_event, build_input_events};
use super::keyboard::KeyDefinition;
use super::launch::find_browser_executable;
use crate::base::{Point, Region, Result};
use crate::drivers::{
    CaptureOptions, CaptureStatus, CapturedFrame, DeviceInput, DialogRecord, Driver, DriverFactory, DriverOptions,
    DriverStatus, ElementTree, HitTestResult, InputConditions, Navigator, RequestLog, RequestMonitor, RowDescription,
    WindowInfo, WindowManager,
};
use crate::engine::{
    AppEventKind, Control, Delivery, Element, ElementLookup, ElementSummary, FocusedField, PageActivity,
    ScreenInspection, SubmitProperties, TargetCandidate,
};
use crate::program::{Dialog, Locator};

pub struct BrowserFactory;

impl DriverFactory for BrowserFactory {
    fn check_available(&self, options: &DriverOptions) -> Result<()> {
        if options.endpoint.is_none() {
            find_browser_executable()?;
        }
        Ok(())
    }

    fn connect_driver(&self, options: &DriverOptions, interrupt: Arc<AtomicBool>) -> Result<Box<dyn Driver>> {
        Ok(Box::new(Browser::launch_or_attach(options, interrupt)?))
    }
}

impl Browser {
    /// The delivery is certain if the page acknowledges every event, or if the step may close its tab and the browser
    /// still runs.
    fn dispatch_events(&mut self, events: Vec<CdpInputEvent>) -> Delivery {
        let session = self.get_active_session();
        let is_acknowledged =
            events.into_iter().all(|(method, event)| self.client.call_method(&session, method, event).is_ok());
        self.record_input_time();
        if is_acknowledged || self.may_close_tab && self.client.fatal_error.is_none() {
            Delivery::Received
        } else {
            Delivery::Uncertain
        }
    }
}

impl Driver for Browser {
    fn get_status(&self) -> DriverStatus {
        DriverStatus {
            is_user_visible: self.is_user_visible,
            is_attached: self.process.is_none(),
            has_window: !self.initial_tab.is_empty(),
        }
    }

    fn get_fatal_error(&self) -> Option<&str> {
        let is_closed = self.get_status().has_window && !self.client.tabs.contains_key(&self.initial_tab);
        self.client.fatal_error.as_deref().or(is_closed.then_some("the browser's tab was closed"))
    }

    fn capture_frame(
        &mut self,
        options: &CaptureOptions,
        on_frame: &mut dyn FnMut(CapturedFrame) -> Result<()>,
    ) -> Result<CaptureStatus> {
        let status = if self.client.tabs.contains_key(&self.active_tab) {
            self.capture_settled_frame(options, on_frame)
        } else {
            Ok(CaptureStatus::NoWindow)
        };
        self.captured_event_time = self.client.last_event_time;
        status
    }

    fn poll_changes(&mut self) -> bool {
        self.handle_pending_events()
    }

    /// The reply to an empty evaluation follows all the page's pending events.
    fn flush_events(&mut self) {
        // Only the round trip matters. The client records a lost connection itself.
        let _ = self.client.call_method(&self.get_active_session(), "Runtime.evaluate", json!({"expression": "0"}));
    }

    fn wait_for_change(&mut self, timeout: Duration) {
        self.wait_for_page_event(timeout);
    }

    fn take_events(&mut self) -> Vec<(Instant, AppEventKind)> {
        self.client.event_log.take_events()
    }

    fn is_valid_chord(&self, chord: &str) -> bool {
        KeyDefinition::parse_chord(chord).is_some()
    }

    fn set_input_conditions(&mut self, _: InputConditions) {}

    fn send_input(&mut self, input: DeviceInput) -> Delivery {
        self.client.event_log.begin_input();
        let hover_point = self.hover.take().map(|(point, _)| point);
        self.dispatch_events(build_input_events(input, hover_point))
    }

    fn set_highlight(&mut self, region: Option<Region>) {
        if !self.is_user_visible || !self.get_status().has_window {
            return;
        }
        let session = self.get_active_session();
        let Some(Region { x, y, width, height }) = region.map(|region| region.with_margin(2)) else {
            return self.client.send_command(&session, "Overlay.disable", json!({}));
        };
        for method in ["DOM.enable", "Overlay.enable"] {
            self.client.send_command(&session, method, json!({}));
        }
        let [outline, fill] = [1.0, 0.2].map(|alpha| json!({"r": 255, "g": 120, "b": 0, "a": alpha}));
        let highlight =
            json!({"x": x, "y": y, "width": width, "height": height, "outlineColor": outline, "color": fill});
        self.client.send_command(&session, "Overlay.highlightRect", highlight);
    }

    fn get_element_tree(&mut self) -> Option<&mut dyn ElementTree> {
        Some(self)
    }

    fn get_navigator(&mut self) -> Option<&mut dyn Navigator> {
        Some(self)
    }

    fn get_request_monitor(&mut self) -> Option<&mut dyn RequestMonitor> {
        Some(self)
    }

    fn get_window_manager(&mut self) -> Option<&mut dyn WindowManager> {
        Some(self)
    }
}

impl ElementTree for Browser {
    fn select_elements(&mut self, locator: &Locator) -> Option<Vec<Element>> {
        self.client.select_elements(&self.active_tab, locator)
    }

    fn locate_element(&mut self, locator: &Locator) -> ElementLookup {
        self.client.locate_element(&self.active_tab, locator).0
    }

    fn hover_element(&mut self, locator: &Locator, point: Point) -> ElementLookup {
        let (method, event) = build_hover_event(point);
        // If this fails, so does the lookup.
        let _ = self.client.call_method(&self.get_active_session(), method, event);
        let (lookup, frame_id) = self.client.locate_element(&self.active_tab, locator);
        self.hover = frame_id.map(|frame_id| (point, frame_id));
        lookup
    }

    fn guard_click(&mut self) {
        self.client.click_interceptor = None;
        if let Some((_, frame_id)) = &self.hover {
            self.client.call_probe::<()>(frame_id, "guardClick", &[]);
        }
    }

    fn take_click_interceptor(&mut self) -> Option<ElementSummary> {
        self.client.click_interceptor.take()
    }

    fn describe_candidate(&mut self, point: Point) -> Option<TargetCandidate> {
        self.client.describe_candidate(&self.active_tab, point)
    }

    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        self.client.hit_test_point(&self.active_tab, point)
    }

    fn describe_row(&mut self, point: Point) -> RowDescription {
        self.client.describe_row(&self.active_tab, point)
    }

    fn describe_submit_control(&mut self, point: Point) -> Option<SubmitProperties> {
        self.client.describe_submit_control(&self.active_tab, point)
    }

    fn inspect_screen(&mut self) -> ScreenInspection {
        self.client.inspect_screen(&self.active_tab)
    }

    fn list_controls(&mut self) -> Vec<Control> {
        self.client.list_controls(&self.active_tab)
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        self.client.get_focused_field(&self.active_tab, false)
    }

    fn guard_typing(&mut self) -> Option<FocusedField> {
        self.client.get_focused_field(&self.active_tab, true)
    }

    fn find_unfocused_field(&mut self, click_point: Point) -> Option<FocusedField> {
        self.client.find_unfocused_field(&self.active_tab, click_point)
    }

    fn select_option(&mut self, option_index: usize) -> Delivery {
        let is_selected = self.client.select_option(&self.active_tab, option_index).is_some();
        self.record_input_time();
        if is_selected { Delivery::Received } else { Delivery::Uncertain }
    }
}

impl RequestMonitor for Browser {
    fn take_request_log(&mut self) -> RequestLog {
        std::mem::take(&mut self.client.request_log)
    }

    fn get_activity(&mut self) -> PageActivity {
        let requests = self.client.request_log.mutating_requests.clone();
        PageActivity { event_count: self.client.event_count, requests }
    }
}

impl WindowManager for Browser {
    fn list_windows(&self) -> Vec<WindowInfo> {
        let tabs = self.client.tabs.iter();
        tabs.map(|(id, tab)| WindowInfo {
            id: id.clone(),
            url: tab.url.clone(),
            title: tab.title.clone(),
            opener_id: tab.opener.clone(),
            can_access_opener: tab.can_access_opener,
        })
        .collect()
    }

    fn get_active_window_id(&self) -> &str {
        &self.active_tab
    }

    fn activate_window(&mut self, window_id: &str) -> Delivery {
        window_id.clone_into(&mut self.active_tab);
        self.dispatch_events(vec![("Page.bringToFront", json!({}))])
    }

    fn expect_responses(&mut self, dialog: Option<Dialog>, may_close_window: bool) {
        self.client.expected_dialog = dialog;
        self.client.dialogs.clear();
        self.may_close_tab = may_close_window;
    }

    fn list_dialogs(&self) -> &[DialogRecord] {
        &self.client.dialogs
    }

    fn wait_for_event(&mut self, deadline: Instant) -> bool {
        self.wait_for_message(deadline)
    }
}
