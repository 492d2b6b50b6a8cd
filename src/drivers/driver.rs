//! The interface between the live backend and one kind of app.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use url::Url;

use super::capabilities::{ElementTree, Navigator, RequestMonitor, WindowManager};
use crate::base::{Name, Point, Region, Result};
use crate::engine::{AppEventKind, Delivery, Screen, Secrets};
use crate::services::DesktopTarget;

/// What a driver connects to. A driver is reused for as long as these are unchanged.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DriverOptions {
    /// The app's start page.
    pub url: Option<Url>,
    pub is_headed: bool,
    /// The debugging URL of a running app to attach to, and the URL of the window to use.
    pub endpoint: Option<Url>,
    pub page_url: Option<Url>,
    /// If set, the app is on this desktop, and has no address.
    pub desktop: Option<DesktopTarget>,
    /// The directory with the hash of each remote desktop's certificate.
    pub pin_directory: PathBuf,
}

/// What a desktop driver needs to know of a step to guard its first input.
#[derive(Debug, Default)]
pub struct InputConditions {
    /// The title of the window that the step's locator names.
    pub window_name: Option<Name>,
    /// The titles of all windows that the program names.
    pub program_titles: Vec<Name>,
    pub target_point: Option<Point>,
    /// The regions of the target, its identifier and its postconditions.
    pub evidence_regions: Vec<Region>,
    pub is_consequential: bool,
    pub has_identity: bool,
    /// True for the first step since the run started or was paused.
    pub follows_pause: bool,
}

pub trait DriverFactory: Send + Sync {
    /// Fails if `connect_driver` would fail for lack of an installed program. It starts nothing.
    fn check_available(&self, options: &DriverOptions) -> Result<()>;
    /// Starts or attaches to the app. The driver's waits end early once `interrupt` is set.
    fn connect_driver(&self, options: &DriverOptions, interrupt: Arc<AtomicBool>) -> Result<Box<dyn Driver>>;
}

#[derive(Debug, Clone, Copy)]
pub struct DriverStatus {
    /// True if the user can see the app and operate it.
    pub is_user_visible: bool,
    /// True if the app was already running, so that flowstep neither started it nor closes it.
    pub is_attached: bool,
    /// False until the app has been opened.
    pub has_window: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MouseButton {
    Left,
    Right,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DeviceInput<'a> {
    Click {
        point: Point,
        button: MouseButton,
        click_count: u32,
    },
    Drag {
        from: Point,
        to: Point,
    },
    Move(Point),
    Text(&'a str),
    /// A chord such as `Control+a`.
    Key(&'a str),
    Scroll {
        point: Point,
        dx: i64,
        dy: i64,
    },
}

pub struct CaptureOptions<'a> {
    /// The values whose regions are reported in `CapturedFrame::secret_regions`.
    pub secrets: &'a Secrets,
    /// If true, the app is given longer to settle.
    pub requires_settled: bool,
}

impl CaptureOptions<'_> {
    pub const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);
    pub const STRICT_SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

    /// Returns the time that the app is given to settle after an input.
    pub fn get_settle_timeout(&self) -> Duration {
        if self.requires_settled { Self::STRICT_SETTLE_TIMEOUT } else { Self::SETTLE_TIMEOUT }
    }
}

pub struct CapturedFrame {
    pub png: Vec<u8>,
    pub secret_regions: Vec<Region>,
    /// All that the driver knows of the frame other than its pixels. It has no name and no frame reader.
    pub screen: Screen,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaptureStatus {
    Settled,
    /// The app was still changing at the timeout.
    Unsettled,
    /// The window shows nothing that can be captured.
    Failed,
    /// There is no active window.
    NoWindow,
}

/// A connection to one live app. No method has a default, so that each driver states which capabilities it lacks.
pub trait Driver: Send {
    fn get_status(&self) -> DriverStatus;
    /// Returns why the connection is unusable, if it is.
    fn get_fatal_error(&self) -> Option<&str>;

    /// Waits for the app to settle. Each candidate frame is passed to `on_frame`, which may use the remaining wait to
    /// process it. The last one is the result, unless the status is `Failed` or `NoWindow`.
    fn capture_frame(
        &mut self,
        options: &CaptureOptions,
        on_frame: &mut dyn FnMut(CapturedFrame) -> Result<()>,
    ) -> Result<CaptureStatus>;
    /// Handles the events that have arrived, and returns whether the app may have changed since the last capture.
    fn poll_changes(&mut self) -> bool;
    /// Waits until the app has reported all that it did before this call.
    fn flush_events(&mut self);
    /// Returns when the app may have changed since the last capture, and at the latest after `timeout`.
    fn wait_for_change(&mut self, timeout: Duration);
    /// Returns what the app has done since the previous call, with the time at which each event began.
    fn take_events(&mut self) -> Vec<(Instant, AppEventKind)>;

    fn is_valid_chord(&self, chord: &str) -> bool;
    fn set_input_conditions(&mut self, conditions: InputConditions);
    fn send_input(&mut self, input: DeviceInput) -> Delivery;
    /// Outlines `region` for a user who can see the app, or removes the outline.
    fn set_highlight(&mut self, region: Option<Region>);

    /// Without it, targets and text are found in the frame's pixels.
    fn get_element_tree(&mut self) -> Option<&mut dyn ElementTree>;
    /// Without it, the user restores the app after a rewind.
    fn get_navigator(&mut self) -> Option<&mut dyn Navigator>;
    /// Without it, every click and key is a possible write, and no text is typed twice.
    fn get_request_monitor(&mut self) -> Option<&mut dyn RequestMonitor>;
    /// Without it, steps cannot declare surfaces or dialogs.
    fn get_window_manager(&mut self) -> Option<&mut dyn WindowManager>;
}
