//! Waits for a page to settle, and captures its screen.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::cdp_client::NAVIGATION_TIMEOUT;
use super::chromium::Browser;
use super::probe::DomSnapshot;
use crate::base::Result;
use crate::drivers::{CaptureOptions, CaptureStatus, CapturedFrame};
use crate::engine::{Screen, ScreenSource, ScreenText, Secrets, UiSnapshot};

/// A page is settled after this long without an event, or sooner if nothing can cause one. Its frame is captured
/// during this period.
const SETTLE_PERIOD: Duration = Duration::from_millis(100);
/// An input's events usually follow immediately, so the page is read only after this long without an event.
const CAPTURE_DEBOUNCE: Duration = Duration::from_millis(12);
/// The least time that any capture allows for settling.
const MIN_SETTLE_TIMEOUT: Duration = Duration::from_millis(300);
/// Scripts can change a field's value or a canvas without any event, so a wait also polls at this interval.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The interval at which a wait checks for an interrupt from the user.
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(20);

impl Browser {
    /// Handles the events that have arrived, and returns whether the page had one since the last capture.
    pub(super) fn handle_pending_events(&mut self) -> bool {
        let now = Instant::now();
        while self.client.handle_next_message(now) && now.elapsed() < INTERRUPT_CHECK_INTERVAL {}
        self.client.last_event_time > self.captured_event_time
    }

    /// Blocks until the page has had an event since the last capture, for at most `timeout` or `POLL_INTERVAL`.
    pub(super) fn wait_for_page_event(&mut self, timeout: Duration) {
        self.wait_until(Instant::now() + timeout.min(POLL_INTERVAL), |browser| {
            browser.client.last_event_time > browser.captured_event_time
        });
    }

    /// Handles at most one message. Returns false at `deadline`, an interrupt or a fatal error.
    pub(super) fn wait_for_message(&mut self, deadline: Instant) -> bool {
        if Instant::now() >= deadline || self.is_interrupted() || self.client.fatal_error.is_some() {
            return false;
        }
        self.client.handle_next_message(deadline.min(Instant::now() + INTERRUPT_CHECK_INTERVAL));
        true
    }

    /// Handles events until `condition` is true. Returns false if the wait ends before that.
    fn wait_until(&mut self, deadline: Instant, condition: impl Fn(&Self) -> bool) -> bool {
        while !condition(self) {
            if !self.wait_for_message(deadline) {
                return false;
            }
        }
        true
    }

    /// An interrupt is deferred until `MIN_SETTLE_TIMEOUT` after the last input, so that its effect is observed.
    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed) && self.last_input_time.elapsed() > MIN_SETTLE_TIMEOUT
    }

    /// Waits until `duration` after `since`, and returns true if the page had no event after `since`.
    fn wait_for_idle(&mut self, since: Instant, duration: Duration) -> bool {
        !self.wait_until(since + duration, |browser| browser.client.last_event_time > since) && {
            self.handle_pending_events();
            self.client.last_event_time <= since
        }
    }

    /// True if the page has had no event after `since`, and nothing can cause one within `SETTLE_PERIOD`.
    fn is_page_idle(&mut self, since: Instant) -> bool {
        let is_quiet = |Self { client, .. }: &Self| {
            client.has_single_context()
                && client.last_network_time + SETTLE_PERIOD < since
                && client.last_event_time <= since
        };
        let Some(id) = is_quiet(self).then(|| self.client.start_probe_call(&self.active_tab, "isPageIdle")).flatten()
        else {
            return false;
        };
        // The last input may just be starting a navigation, during which the page does not reply.
        self.wait_until(Instant::now() + SETTLE_PERIOD, |browser| browser.client.has_reply(id) || !is_quiet(browser));
        self.client.end_call(id).is_some_and(|reply| reply["result"]["result"]["value"] == true) && is_quiet(self)
    }

    /// Returns true once the page has had no event for `SETTLE_PERIOD` after `since`, or cannot have one in that period.
    fn wait_for_settle_period(&mut self, since: Instant) -> bool {
        let is_idle = since.elapsed() < SETTLE_PERIOD && self.is_page_idle(since);
        self.wait_for_idle(since, if is_idle { Duration::ZERO } else { SETTLE_PERIOD })
    }

    /// Waits for the page to settle, and passes each frame that may be the settled one to `on_frame`.
    pub(super) fn capture_settled_frame(
        &mut self,
        options: &CaptureOptions,
        on_frame: &mut dyn FnMut(CapturedFrame) -> Result<()>,
    ) -> Result<CaptureStatus> {
        let timeout = options.get_settle_timeout();
        let mut deadline = (self.last_input_time + timeout).max(Instant::now() + MIN_SETTLE_TIMEOUT);
        let mut previous_png = None;
        loop {
            self.wait_until(deadline, |browser| !browser.client.is_loading(timeout));
            // The probe would block until the next document arrives, and could not be interrupted.
            let is_navigating = |browser: &Self| browser.client.is_navigating(&browser.active_tab);
            if is_navigating(self) {
                self.wait_until(self.last_input_time + NAVIGATION_TIMEOUT, |browser| !is_navigating(browser));
                if is_navigating(self) && self.is_interrupted() {
                    return Ok(CaptureStatus::Failed);
                }
                deadline = Instant::now() + timeout;
            }
            let since = self.client.last_event_time;
            let is_timed_out = Instant::now() >= deadline || self.is_interrupted();
            // The screenshot is the slowest part, so it starts before the debounce if no event is expected.
            let early_request = self.is_page_idle(since).then(|| self.prepare_and_request_screenshot()).flatten();
            if !self.wait_for_idle(since, CAPTURE_DEBOUNCE) && !is_timed_out {
                early_request.and_then(|id| self.client.end_call(id));
                continue;
            }
            let Some((snapshot, png)) = self.capture_page(early_request) else {
                // During a navigation there is no document to capture until the next one loads.
                let should_abort =
                    self.is_interrupted() || Instant::now() >= deadline + CaptureOptions::STRICT_SETTLE_TIMEOUT;
                if should_abort || self.client.fatal_error.is_some() || !self.client.tabs.contains_key(&self.active_tab)
                {
                    return Ok(CaptureStatus::Failed);
                }
                self.wait_until(Instant::now() + POLL_INTERVAL, |browser| browser.client.last_event_time > since);
                continue;
            };
            let is_animating = snapshot.is_animating;
            let has_canvas = snapshot.has_canvas;
            self.handle_pending_events();
            if self.client.last_event_time > since && !is_timed_out {
                continue;
            }
            let canvas_png = has_canvas.then(|| png.clone());
            on_frame(self.build_frame(snapshot, png, options.secrets))?;
            let is_idle = self.wait_for_settle_period(since) && !self.client.is_loading(timeout) && !is_animating;
            let is_settled = is_idle && (!has_canvas || previous_png == canvas_png);
            if is_settled || is_timed_out {
                return Ok(if is_settled { CaptureStatus::Settled } else { CaptureStatus::Unsettled });
            }
            self.wait_until(Instant::now() + SETTLE_PERIOD, |browser| {
                !has_canvas && browser.client.last_event_time > since
            });
            previous_png = canvas_png;
        }
    }

    /// Starts a screenshot of a tab that has one document, before its snapshot. `None` if it has no document.
    fn prepare_and_request_screenshot(&mut self) -> Option<u64> {
        self.client.call_probe::<()>(&self.active_tab, "prepareScreenshot", &[])?;
        self.request_screenshot()
    }

    /// Starts a screenshot of a tab that has a document, and returns the call's id.
    fn request_screenshot(&mut self) -> Option<u64> {
        let session = self.get_active_session();
        // Chromium's renderer crashes if it receives this command before its first document.
        if !std::mem::replace(&mut self.client.tabs.get_mut(&self.active_tab)?.has_focus_emulation, true) {
            self.client.send_command(&session, "Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        }
        Some(self.client.start_call(&session, "Page.captureScreenshot", json!({"optimizeForSpeed": true})))
    }

    /// `request` is a screenshot that has been started already. A single document is read while the browser draws and
    /// encodes it. Several are read first, since each reports all its changes only from then on.
    fn capture_page(&mut self, mut request: Option<u64>) -> Option<(DomSnapshot, Vec<u8>)> {
        if request.is_none() && self.client.has_single_context() {
            request = Some(self.prepare_and_request_screenshot()?);
        }
        let Some(snapshot) = self.client.capture_snapshot(&self.active_tab) else {
            request.and_then(|id| self.client.end_call(id));
            return None;
        };
        let request = request.or_else(|| self.request_screenshot())?;
        let screenshot =
            self.client.wait_for_reply(CaptureOptions::SETTLE_TIMEOUT, &self.get_active_session(), request);
        if self.is_user_visible {
            self.client.show_carets();
        }
        Some((snapshot, BASE64_STANDARD.decode(screenshot?.ok()?["data"].as_str()?).ok()?))
    }

    fn build_frame(&mut self, mut snapshot: DomSnapshot, png: Vec<u8>, secrets: &Secrets) -> CapturedFrame {
        let mut secret_regions = Vec::new();
        for line in &snapshot.lines {
            let occurrences: Vec<_> = secrets.find_occurrences(&line.text).map(|range| &line.text[range]).collect();
            if !occurrences.is_empty() {
                secret_regions.extend(self.client.locate_substrings(line, &occurrences).unwrap_or(vec![line.region]));
            }
        }
        snapshot.lines.retain(|line| line.exposed_point.is_some());
        snapshot.lines.sort_by_key(|line| (line.region.get_centre()[1] / 8, line.region.x));
        let (text, line_regions) = snapshot.lines.into_iter().map(|line| (line.text, line.region)).unzip();
        let ui_snapshot = UiSnapshot {
            bounds: snapshot.bounds,
            line_regions,
            fields: snapshot.fields,
            is_in_list: snapshot.is_in_list,
            is_settled: false,
        };
        let screen = Screen {
            source: ScreenSource::Live(Arc::new(ui_snapshot)),
            text: Some(Arc::new(ScreenText::new(text))),
            url: Some(snapshot.url),
            title: Some(snapshot.title),
            tab_count: Some(self.client.tabs.len() as u32),
            focus: snapshot.focus,
            ..Screen::default()
        };
        CapturedFrame { png, secret_regions, screen }
    }
}
