//! The interface that each kind of desktop implements.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::base::{Name, Point, Region};
use crate::drivers::{DeviceInput, HitTestResult, InputConditions, RowDescription};
use crate::engine::{Control, Delivery, DesktopSnapshot, ElementLookup, FieldState, FocusedField, Secrets};
use crate::program::Locator;
use crate::services::FrameContract;
use crate::vision::ColorImage;

/// The distance that one notch of the wheel stands for.
const PIXELS_PER_NOTCH: f64 = 100.0;
const MAX_NOTCH_COUNT: i64 = 1000;
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The flag by which the user stops input and waits.
#[derive(Clone)]
pub(super) struct Interrupt(pub Arc<AtomicBool>);

pub(super) struct DesktopFrame {
    pub image: ColorImage,
    /// The image as the desktop encoded it, if it did.
    pub png: Option<Vec<u8>>,
}

/// What the accessibility interface shows of the latest frame.
#[derive(Default)]
pub(super) struct FrameContent {
    pub snapshot: DesktopSnapshot,
    pub focus: Option<FieldState>,
    pub secret_regions: Vec<Region>,
}

/// One input, with what must hold when it is sent.
pub(super) struct InputRequest<'a> {
    pub input: DeviceInput<'a>,
    pub conditions: &'a InputConditions,
    /// True for a left click on the element that `locate_element` last found.
    pub is_on_located_element: bool,
    /// True if the frame was just compared with the one that the step checked.
    pub is_frame_verified: bool,
}

pub(super) trait DesktopConnection: Send {
    /// The error describes why the connection is lost.
    fn grab_frame(&mut self) -> Result<DesktopFrame, String>;
    /// Returns how long a grabbed frame counts as current when no input is about to be sent.
    fn get_poll_interval(&self) -> Duration;
    /// Called before the frames of a capture are grabbed.
    fn prepare_capture(&mut self);
    fn describe_frame(&mut self, secrets: &Secrets) -> FrameContent;
    fn get_frame_contract(&self) -> Option<&FrameContract>;
    fn deliver_input(&mut self, request: InputRequest) -> Delivery;
    /// Returns `None` if only the pixels are known.
    fn get_accessibility(&mut self) -> Option<&mut dyn Accessibility>;
}

/// The queries that an accessibility interface answers. A failed query has the empty result.
pub(super) trait Accessibility {
    fn locate_element(&mut self, locator: &Locator) -> ElementLookup;
    fn hit_test_point(&mut self, point: Point) -> HitTestResult;
    fn describe_row(&mut self, point: Point) -> RowDescription;
    fn list_controls(&mut self) -> Vec<Control>;
    /// Returns the field that typed text would go to, if that is known and its value can be read.
    fn get_focused_field(&mut self) -> Option<FocusedField>;
    fn find_dialog_title(&mut self) -> Option<Name>;
}

impl Interrupt {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns false if the flag is set before `deadline`.
    pub fn sleep_until(&self, deadline: Instant) -> bool {
        while !self.is_set() {
            match deadline.checked_duration_since(Instant::now()) {
                Some(remaining) => std::thread::sleep(remaining.min(INTERRUPT_CHECK_INTERVAL)),
                None => return true,
            }
        }
        false
    }

    pub fn sleep_for(&self, duration: Duration) -> bool {
        self.sleep_until(Instant::now() + duration)
    }
}

/// Returns the signed number of notches for `pixel_count`, which is not 0 unless that is.
pub(super) fn count_notches(pixel_count: i64) -> i64 {
    let notch_count = (pixel_count.unsigned_abs() as f64 / PIXELS_PER_NOTCH).round_ties_even() as i64;
    notch_count.clamp(1, MAX_NOTCH_COUNT) * pixel_count.signum()
}
