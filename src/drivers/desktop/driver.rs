//! Implements `Driver` for any desktop: it settles by comparing frames, and checks the frame again before an input.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use super::connection::{DesktopConnection, DesktopFrame, FrameContent, InputRequest, Interrupt};
use super::keys::DesktopKey;
use super::pixels::{SecretEcho, find_changed_region};
use crate::base::{Point, Region, Result};
use crate::drivers::{
    CaptureOptions, CaptureStatus, CapturedFrame, DeviceInput, Driver, DriverStatus, ElementTree, InputConditions,
    MouseButton, Navigator, RequestMonitor, WindowManager,
};
use crate::engine::{AppEventKind, Delivery, InputRefusal, Pause, Screen, ScreenSource, Secrets};
use crate::program::Locator;
use crate::vision::{ColorImage, compute_perceptual_hash, encode_png, get_bounds, to_greyscale};

/// A desktop is settled when its frame has not changed for this long.
const SETTLE_PERIOD: Duration = Duration::from_millis(100);
/// A frame that has lasted this long is probably the settled one. A remote desktop draws a change in several parts.
const CANDIDATE_PERIOD: Duration = Duration::from_millis(70);
/// After this long, it is enough, as in the runtime, that the perceptual hash has not changed. A clock passes that.
const EXACT_SETTLE_TIMEOUT: Duration = Duration::from_millis(300);
/// A frame that an input has not changed is settled only this long after it, since a remote screen answers late.
const RESPONSE_PERIOD: Duration = Duration::from_millis(250);
/// A guarded input needs a frame that has not changed for this long.
const GUARD_PERIOD: Duration = Duration::from_millis(150);

/// The latest frame, with the start of the first and the last grab that returned it, and the end of the last.
struct ObservedFrame {
    frame: DesktopFrame,
    first_time: Instant,
    last_time: Instant,
    end_time: Instant,
    /// The encoding of a frame that did not arrive as a PNG.
    encoded_png: OnceCell<Vec<u8>>,
}

impl ObservedFrame {
    fn build_captured_frame(&self, mut content: FrameContent) -> CapturedFrame {
        content.snapshot.ui.bounds = get_bounds(&self.frame.image);
        let encode_once = || self.encoded_png.get_or_init(|| encode_png(&self.frame.image));
        let source = ScreenSource::Desktop(content.snapshot.into());
        CapturedFrame {
            png: self.frame.png.as_ref().unwrap_or_else(encode_once).clone(),
            secret_regions: content.secret_regions,
            screen: Screen { source, focus: content.focus, ..Screen::default() },
        }
    }
}

pub(super) struct DesktopDriver {
    pub connection: Box<dyn DesktopConnection>,
    /// The element that was last found since the last input, with its region.
    pub located_element: Option<(Locator, Region)>,
    interrupt: Interrupt,
    fatal_error: Option<String>,
    latest: Option<ObservedFrame>,
    /// The frame that the steps have seen.
    captured_image: ColorImage,
    is_captured_image_settled: bool,
    /// The time of an input that no capture has followed.
    input_time: Option<Instant>,
    conditions: InputConditions,
    secrets: Secrets,
    secret_echoes: Vec<SecretEcho>,
    /// The frame from before the last input, if that typed a secret. Its echo is the last of `secret_echoes`.
    image_before_secret: Option<ColorImage>,
}

fn grab_timed_frame(connection: &mut dyn DesktopConnection) -> Result<ObservedFrame, String> {
    let start_time = Instant::now();
    let frame = connection.grab_frame()?;
    let (end_time, encoded_png) = (Instant::now(), OnceCell::new());
    Ok(ObservedFrame { frame, first_time: start_time, last_time: start_time, end_time, encoded_png })
}

fn list_points(input: DeviceInput) -> Vec<Point> {
    match input {
        DeviceInput::Click { point, .. } | DeviceInput::Move(point) => vec![point],
        DeviceInput::Drag { from, to } => vec![from, to],
        DeviceInput::Text(_) | DeviceInput::Key(_) | DeviceInput::Scroll { .. } => Vec::new(),
    }
}

impl DesktopDriver {
    pub fn new(connection: Box<dyn DesktopConnection>, interrupt: Interrupt) -> Self {
        Self {
            connection,
            located_element: None,
            interrupt,
            fatal_error: None,
            latest: None,
            captured_image: ColorImage::default(),
            is_captured_image_settled: false,
            input_time: None,
            conditions: InputConditions::default(),
            secrets: Secrets::default(),
            secret_echoes: Vec::new(),
            image_before_secret: None,
        }
    }

    /// Grabs a frame into `latest`. Returns `None` if the connection is lost.
    fn update_frame(&mut self) -> Option<&ObservedFrame> {
        if self.fatal_error.is_some() {
            return None;
        }
        let grabbed = grab_timed_frame(&mut *self.connection);
        self.record_frame(grabbed)
    }

    fn record_frame(&mut self, grabbed: Result<ObservedFrame, String>) -> Option<&ObservedFrame> {
        let grabbed = grabbed.map_err(|error| self.fatal_error = Some(error)).ok()?;
        let ObservedFrame { last_time, end_time, .. } = grabbed;
        let equal = self.latest.take().filter(|latest| latest.frame.image == grabbed.frame.image);
        Some(self.latest.insert(ObservedFrame { last_time, end_time, ..equal.unwrap_or(grabbed) }))
    }

    fn has_recent_frame(&self) -> bool {
        let max_age = self.connection.get_poll_interval().min(SETTLE_PERIOD);
        self.input_time.is_none() && self.latest.as_ref().is_some_and(|latest| latest.end_time.elapsed() < max_age)
    }

    fn has_changed(&self) -> bool {
        self.fatal_error.is_some()
            || self.latest.as_ref().is_none_or(|latest| latest.frame.image != self.captured_image)
    }

    /// Returns whether the desktop settled before `timeout`, or `None` if the connection is lost. The first likely
    /// result of an input is passed to `on_candidate`, while the next frame is grabbed.
    fn wait_until_settled(&mut self, timeout: Duration, mut on_candidate: impl FnMut(&ObservedFrame)) -> Option<bool> {
        let start_time = Instant::now();
        if !self.has_recent_frame() {
            self.update_frame()?;
        }
        let input_time = self.input_time.take();
        if input_time.is_none() && self.is_captured_image_settled && !self.has_changed() {
            return Some(true);
        }
        let poll_interval = self.connection.get_poll_interval().min(SETTLE_PERIOD);
        let (mut needs_candidate, mut previous_hash) = (input_time.is_some(), None);
        loop {
            let (has_changed, latest) = (self.has_changed(), self.latest.as_ref()?);
            let quiet_time =
                latest.last_time - input_time.map_or(latest.first_time, |time| time.max(latest.first_time));
            let is_answered = has_changed || input_time.is_none_or(|time| latest.last_time >= time + RESPONSE_PERIOD);
            if quiet_time >= SETTLE_PERIOD && is_answered {
                return Some(true);
            }
            let hash = (start_time.elapsed() >= EXACT_SETTLE_TIMEOUT)
                .then(|| compute_perceptual_hash(&to_greyscale(&latest.frame.image)));
            if hash.is_some() && hash == std::mem::replace(&mut previous_hash, hash) {
                return Some(true);
            }
            // An interrupt takes effect only once the result of the last input has had time to appear.
            if start_time.elapsed() >= timeout || self.interrupt.is_set() && hash.is_some() {
                return Some(false);
            }
            let is_candidate = needs_candidate && has_changed && quiet_time + poll_interval > CANDIDATE_PERIOD;
            needs_candidate &= !is_candidate;
            let next_time = match hash {
                Some(_) => latest.last_time + SETTLE_PERIOD,
                None if is_candidate => latest.last_time + (SETTLE_PERIOD - quiet_time),
                None => latest.last_time + poll_interval,
            };
            let mut grab_next_frame = || {
                std::thread::sleep(next_time.saturating_duration_since(Instant::now()));
                grab_timed_frame(&mut *self.connection)
            };
            let grabbed = if is_candidate {
                std::thread::scope(|scope| {
                    let grabber = scope.spawn(grab_next_frame);
                    on_candidate(latest);
                    grabber.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
            } else {
                grab_next_frame()
            };
            self.record_frame(grabbed)?;
        }
    }

    fn list_echo_regions(&mut self) -> Vec<Region> {
        if let (Some(before), Some(echo)) = (&self.image_before_secret, self.secret_echoes.last_mut()) {
            *echo = SecretEcho::from_frames(before, &self.captured_image);
        }
        self.secret_echoes.iter().filter_map(|echo| echo.find_region(&self.captured_image)).collect()
    }

    /// Fails if a pixel outside the volatile regions differs from the frame that the step has checked.
    fn check_frame_unchanged(&mut self, conditions: &InputConditions) -> Result<(), Delivery> {
        let contract = self.connection.get_frame_contract().cloned();
        let actual = self.captured_image.dimensions().into();
        if let Some(expected) = contract.as_ref().map(|contract| contract.frame_size).filter(|size| *size != actual) {
            return Err(InputRefusal::FrameSize { actual, expected }.into());
        }
        let volatile_regions = contract.map(|contract| contract.volatile_regions).unwrap_or_default();
        let covers_evidence = |region: &&Region| {
            conditions.evidence_regions.iter().any(|evidence| evidence.find_intersection(**region).is_some())
        };
        if let Some(region) = volatile_regions.iter().find(covers_evidence) {
            return Err(InputRefusal::EvidenceMasked { region: *region }.into());
        }
        let check_time = self.latest.as_ref().map_or(Instant::now(), |latest| latest.first_time + GUARD_PERIOD);
        if !self.interrupt.sleep_until(check_time) {
            return Err(Delivery::from_stop(Pause::Interrupted));
        }
        let Some(latest) = self.update_frame().map(drop).and(self.latest.as_ref()) else { return Ok(()) };
        match find_changed_region(&self.captured_image, &latest.frame.image, &volatile_regions) {
            region @ Some(_) => Err(InputRefusal::FrameChanged { region }.into()),
            None => Ok(()),
        }
    }

    fn send_checked_input(&mut self, input: DeviceInput) -> Result<Delivery, Delivery> {
        let is_on_located_element = match (input, &self.located_element) {
            (DeviceInput::Click { point, button: MouseButton::Left, .. }, Some((_, region))) => {
                region.get_centre() == point
            }
            _ => false,
        };
        let bounds = get_bounds(&self.captured_image);
        let is_outside = |[x, y]: Point| bounds.find_intersection([x, y, 1, 1].into()).is_none();
        if !is_on_located_element && list_points(input).into_iter().any(is_outside) {
            return Err(InputRefusal::OutsideWindow.into());
        }
        let conditions = std::mem::take(&mut self.conditions);
        let is_frame_verified = match self.connection.get_accessibility() {
            Some(_) => conditions.is_consequential && conditions.has_identity && !is_on_located_element,
            None => conditions.is_consequential || conditions.has_identity,
        };
        if is_frame_verified {
            self.check_frame_unchanged(&conditions)?;
        }
        if let Some(error) = &self.fatal_error {
            return Err(Delivery::from_stop(crate::engine::Cause::DriverLost { error: error.as_str().into() }));
        }
        if self.interrupt.is_set() {
            return Err(Delivery::from_stop(Pause::Interrupted));
        }
        let request = InputRequest { input, conditions: &conditions, is_on_located_element, is_frame_verified };
        Ok(self.connection.deliver_input(request))
    }
}

impl Driver for DesktopDriver {
    fn get_status(&self) -> DriverStatus {
        DriverStatus { is_user_visible: true, is_attached: true, has_window: true }
    }

    fn get_fatal_error(&self) -> Option<&str> {
        self.fatal_error.as_deref()
    }

    fn capture_frame(
        &mut self,
        options: &CaptureOptions,
        on_frame: &mut dyn FnMut(CapturedFrame) -> Result<()>,
    ) -> Result<CaptureStatus> {
        self.secrets.clone_from(options.secrets);
        self.connection.prepare_capture();
        // The regions of secrets are known only for the last frame.
        let mut candidate_result = Ok(());
        let is_settled = self.wait_until_settled(options.get_settle_timeout(), |candidate| {
            if options.secrets.is_empty() {
                candidate_result = on_frame(candidate.build_captured_frame(FrameContent::default()));
            }
        });
        candidate_result?;
        let Some((is_settled, latest)) = is_settled.zip(self.latest.take()) else { return Ok(CaptureStatus::NoWindow) };
        self.captured_image.clone_from(&latest.frame.image);
        self.is_captured_image_settled = is_settled;
        let mut content = self.connection.describe_frame(options.secrets);
        content.secret_regions.extend(self.list_echo_regions());
        on_frame(self.latest.insert(latest).build_captured_frame(content))?;
        Ok(if is_settled { CaptureStatus::Settled } else { CaptureStatus::Unsettled })
    }

    fn poll_changes(&mut self) -> bool {
        let interval = self.connection.get_poll_interval();
        if self.input_time.is_none() && self.latest.as_ref().is_some_and(|latest| latest.last_time.elapsed() > interval)
        {
            self.update_frame();
        }
        self.has_changed()
    }

    fn flush_events(&mut self) {
        if !self.has_recent_frame() {
            self.update_frame();
        }
    }

    fn wait_for_change(&mut self, timeout: Duration) {
        self.interrupt.sleep_for(timeout.min(SETTLE_PERIOD));
    }

    fn take_events(&mut self) -> Vec<(Instant, AppEventKind)> {
        Vec::new()
    }

    fn is_valid_chord(&self, chord: &str) -> bool {
        DesktopKey::parse_chord(chord).is_some()
    }

    fn set_input_conditions(&mut self, conditions: InputConditions) {
        self.conditions =
            InputConditions { follows_pause: conditions.follows_pause || self.conditions.follows_pause, ..conditions };
    }

    fn send_input(&mut self, input: DeviceInput) -> Delivery {
        let delivery = self.send_checked_input(input).unwrap_or_else(|withheld| withheld);
        if !matches!(delivery, Delivery::Withheld(_)) {
            self.located_element = None;
            self.input_time = Some(Instant::now());
            let is_secret = matches!(input, DeviceInput::Text(text) if self.secrets.is_present_in(text));
            self.image_before_secret = is_secret.then(|| self.captured_image.clone());
            self.secret_echoes
                .extend(self.image_before_secret.iter().map(|image| SecretEcho::from_frames(image, image)));
        }
        delivery
    }

    fn set_highlight(&mut self, _: Option<Region>) {}

    fn get_element_tree(&mut self) -> Option<&mut dyn ElementTree> {
        self.connection.get_accessibility().is_some().then_some(self)
    }

    fn get_navigator(&mut self) -> Option<&mut dyn Navigator> {
        None
    }

    fn get_request_monitor(&mut self) -> Option<&mut dyn RequestMonitor> {
        None
    }

    fn get_window_manager(&mut self) -> Option<&mut dyn WindowManager> {
        None
    }
}
