//! The cached screen of a live app, and the conversion of a step's inputs to device inputs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use url::Url;

use crate::base::{Error, ErrorKind, FileSource, Name, Point, Region, Result};
use crate::drivers::{
    CaptureOptions, CaptureStatus, CapturedFrame, DeviceInput, Driver, DriverStatus, MouseButton, Navigator, RequestLog,
};
use crate::engine::{Delivery, FrameReader, FrameReaderHandle, Heal, Input, Screen, Secrets};
use crate::program::{RegionSnapshot, Surface};
use crate::services::BrowserSession;
use crate::vision::FrameStore;

/// The settings and shared state that a run passes to its session.
#[derive(Clone)]
pub struct SessionOptions {
    pub frame_store: FrameStore,
    /// The source that template paths are relative to.
    pub bundle_files: Option<FileSource>,
    pub secrets: Secrets,
    pub surfaces: Vec<Surface>,
    /// Keyed by the digest of the anchor that each heal replaces.
    pub heals: HashMap<Name, Heal>,
    pub requires_settled: bool,
    /// How long the app must be idle after an input, if the deployment sets that.
    pub quiet_period: Option<Duration>,
    pub desktop_rules: super::DesktopRules,
    pub interrupt: Arc<AtomicBool>,
}

pub struct AppSession {
    pub options: SessionOptions,
    pub(super) driver: Box<dyn Driver>,
    /// The id of each opened surface's window.
    pub(super) surface_windows: HashMap<Name, String>,
    /// The regions that the step's postconditions compare. Their results are precomputed while the app settles.
    pub(super) expected_regions: Vec<RegionSnapshot>,
    /// True if the next screen will be read by OCR, which then starts while the app settles.
    pub(super) expects_ocr: bool,
    pub(super) pointer: Point,
    pub(super) drag_end: Point,
    /// Where the app last saw the pointer.
    pub(super) device_pointer: Point,
    /// True if the target at `pointer` has passed its last check, so that the next click is guarded.
    pub(super) is_target_hovered: bool,
    /// True if the last input was a click, and whether that was guarded.
    pub(super) has_just_clicked: bool,
    pub(super) was_click_guarded: bool,
    pub(super) screen: Arc<Screen>,
    /// When the running step last began to send an input.
    pub(super) input_time: Option<Instant>,
    /// The point of the last input, if that was a click, and the region of the last target that a locator found.
    pub(super) clicked_point: Option<Point>,
    pub(super) located_region: Option<Region>,
    pub(super) has_paused: bool,
    /// True if an input other than a native focus has been sent since the request log was last taken.
    may_have_committed: bool,
    is_stale: bool,
    /// Why a frame could not be stored. It ends the session.
    storage_error: Option<String>,
}

impl SessionOptions {
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    /// Stores the pixels of `frame` with its secrets blanked, and returns its screen with a reader for them.
    /// It fills the caches that the checks of `expected_regions`, and OCR if `expects_ocr`, will use.
    fn store_frame(
        &self,
        frame: CapturedFrame,
        expected_regions: &[RegionSnapshot],
        expects_ocr: bool,
    ) -> Result<Screen> {
        let name = self.frame_store.store_frame(frame.png, &frame.secret_regions)?;
        let frame_reader = self.frame_store.build_frame_reader(&name, self.bundle_files.as_ref());
        // Each check reports its own error when it runs.
        rayon::in_place_scope(|scope| {
            for region in expected_regions {
                scope.spawn(|_| drop(frame_reader.compare_region(region, None)));
            }
            let _ = expects_ocr.then(|| frame_reader.prepare_ocr());
        });
        Ok(Screen { name: Some(name), frame_reader: FrameReaderHandle(Some(Arc::new(frame_reader))), ..frame.screen })
    }
}

impl BrowserSession for AppSession {
    fn list_session_headers(&mut self, url: &Url) -> Vec<(String, String)> {
        self.driver.get_navigator().map(|navigator| navigator.list_session_headers(url)).unwrap_or_default()
    }

    fn store_cookie(&mut self, url: &Url, set_cookie: &str) {
        if let Some(navigator) = self.driver.get_navigator() {
            navigator.store_cookie(url, set_cookie);
        }
    }
}

impl AppSession {
    pub fn new(driver: Box<dyn Driver>, options: SessionOptions) -> Self {
        Self {
            options,
            driver,
            surface_windows: HashMap::new(),
            expected_regions: Vec::new(),
            expects_ocr: false,
            pointer: [0, 0],
            drag_end: [0, 0],
            device_pointer: [0, 0],
            is_target_hovered: false,
            has_just_clicked: false,
            was_click_guarded: false,
            screen: Arc::default(),
            input_time: None,
            clicked_point: None,
            located_region: None,
            has_paused: false,
            may_have_committed: false,
            is_stale: true,
            storage_error: None,
        }
    }

    pub fn get_status(&self) -> DriverStatus {
        self.driver.get_status()
    }

    /// Returns why the session is unusable, if it is.
    pub fn get_fatal_error(&self) -> Option<&str> {
        self.storage_error.as_deref().or(self.driver.get_fatal_error())
    }

    /// Returns the settled screen, which is cached until an input, a wait or a change that `poll_changes` finds.
    pub fn capture_screen(&mut self) -> Arc<Screen> {
        if std::mem::take(&mut self.is_stale) {
            let mut result = self.capture_new_screen();
            while result.is_ok() && self.wait_for_late_change() {
                result = self.capture_new_screen();
            }
            match result {
                Ok(Some(screen)) if screen != *self.screen => self.screen = Arc::new(screen),
                Ok(_) => {}
                Err(error) => self.storage_error = Some(error.message),
            }
        }
        self.screen.clone()
    }

    /// Waits for the deployment's quiet period after a capture, if it is longer than a driver's, which may end early.
    /// Returns true if the app changes in that time.
    fn wait_for_late_change(&mut self) -> bool {
        const DRIVER_QUIET_PERIOD: Duration = Duration::from_millis(100);
        let is_settling = self.input_time.is_some_and(|time| time.elapsed() < CaptureOptions::SETTLE_TIMEOUT);
        let Some(period) = self.options.quiet_period.filter(|period| is_settling && *period > DRIVER_QUIET_PERIOD)
        else {
            return false;
        };
        let deadline = Instant::now() + period;
        while Instant::now() < deadline && !self.options.is_interrupted() && self.get_fatal_error().is_none() {
            self.driver.wait_for_change(deadline.saturating_duration_since(Instant::now()));
            if self.driver.poll_changes() {
                return true;
            }
        }
        false
    }

    /// Returns `None` if the app has no window, and an unobserved screen if no frame can be captured.
    fn capture_new_screen(&mut self) -> Result<Option<Screen>> {
        let options =
            CaptureOptions { secrets: &self.options.secrets, requires_settled: self.options.requires_settled };
        let expects_ocr = std::mem::take(&mut self.expects_ocr);
        let mut screen = Screen::default();
        let status = self.driver.capture_frame(&options, &mut |frame| {
            screen = self.options.store_frame(frame, &self.expected_regions, expects_ocr)?;
            Ok(())
        })?;
        match status {
            CaptureStatus::NoWindow => Ok(None),
            CaptureStatus::Failed => Ok(Some(Screen::default())),
            CaptureStatus::Settled | CaptureStatus::Unsettled => {
                screen.set_settled(status == CaptureStatus::Settled);
                self.expected_regions.clear();
                Ok(Some(screen))
            }
        }
    }

    /// Invalidates the cached screen if the app has reported a change since it was captured.
    pub fn poll_changes(&mut self) {
        self.is_stale |= self.driver.poll_changes();
    }

    /// Blocks until the app may have changed, for at most `timeout`, and invalidates the cached screen.
    pub fn wait_for_change(&mut self, timeout: Duration) {
        self.driver.wait_for_change(timeout);
        self.is_stale = true;
    }

    /// Removes the target's highlight, and invalidates the cached screen.
    pub fn resume_after_pause(&mut self) {
        self.driver.set_highlight(None);
        self.has_paused = true;
        self.poll_changes();
        self.is_stale = true;
    }

    pub fn send_input(&mut self, input: &Input) -> Delivery {
        let delivery = self.find_missing_marker().unwrap_or_else(|| self.dispatch_input(input));
        self.may_have_committed |= matches!(delivery, Delivery::Received | Delivery::Uncertain);
        if !matches!(input, Input::Type { .. }) {
            self.clicked_point = self.has_just_clicked.then_some(self.pointer);
        }
        delivery
    }

    fn dispatch_input(&mut self, input: &Input) -> Delivery {
        self.input_time = Some(Instant::now());
        self.is_stale = true;
        let point = self.pointer;
        self.has_just_clicked = matches!(input, Input::Click(_) | Input::DoubleClick(_));
        self.was_click_guarded = std::mem::take(&mut self.is_target_hovered) && self.has_just_clicked;
        if let Some(tree) = self.driver.get_element_tree().filter(|_| self.was_click_guarded) {
            tree.guard_click();
        }
        let device_input = match input {
            Input::Click(_) => DeviceInput::Click { point, button: MouseButton::Left, click_count: 1 },
            Input::DoubleClick(_) => DeviceInput::Click { point, button: MouseButton::Left, click_count: 2 },
            Input::RightClick(_) => DeviceInput::Click { point, button: MouseButton::Right, click_count: 1 },
            Input::Drag { .. } => DeviceInput::Drag { from: point, to: self.drag_end },
            Input::Key(chord) => DeviceInput::Key(chord),
            Input::Scroll { dx, dy } => DeviceInput::Scroll { point, dx: *dx, dy: *dy },
            Input::Type { text, .. } => return self.type_text(text),
            Input::Switch(surface_id) => return self.switch_surface(surface_id),
            Input::Other(_) | Input::Request { .. } => return Delivery::Received,
        };
        self.send_device_input(device_input)
    }

    pub(super) fn send_device_input(&mut self, input: DeviceInput) -> Delivery {
        if let DeviceInput::Click { point, .. } | DeviceInput::Drag { to: point, .. } | DeviceInput::Move(point) = input
        {
            self.device_pointer = point;
        }
        self.is_stale = true;
        self.driver.send_input(input)
    }

    /// Typing into a list would select, and commit, each option that starts with the characters so far.
    fn type_text(&mut self, text: &str) -> Delivery {
        if let Some(tree) = self.driver.get_element_tree()
            && let Some(option_index) = tree.guard_typing().and_then(|field| field.find_option(text))
        {
            return tree.select_option(option_index);
        }
        self.driver.send_input(DeviceInput::Text(text))
    }

    /// Returns the requests since the previous call, or `None` if an input may have caused some that the driver
    /// cannot observe.
    pub fn take_request_log(&mut self) -> Option<RequestLog> {
        self.poll_changes();
        let may_have_committed = std::mem::take(&mut self.may_have_committed);
        match self.driver.get_request_monitor() {
            Some(monitor) => Some(monitor.take_request_log()),
            None => (!may_have_committed).then(RequestLog::default),
        }
    }

    pub fn can_navigate(&mut self) -> bool {
        self.driver.get_navigator().is_some()
    }

    fn begin_navigation(&mut self) -> Result<&mut dyn Navigator> {
        self.is_stale = true;
        let navigator = self.driver.get_navigator();
        navigator.ok_or_else(|| Error::new(ErrorKind::Unsupported, "the app has no address to load"))
    }

    pub fn reset_app(&mut self, url: &Url) -> Result<()> {
        self.surface_windows.clear();
        self.pointer = [0, 0];
        self.device_pointer = [0, 0];
        self.begin_navigation()?.reset_app(url)
    }

    pub fn load_url(&mut self, url: &str, force_reload: bool) -> Result<()> {
        self.begin_navigation()?.load_url(url, force_reload)
    }
}
