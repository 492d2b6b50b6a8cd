//! An in-memory app behind the `Driver` trait, for testing live runs without a browser. A handler supplies the app's
//! behaviour, and each capability can be turned off.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use url::Url;

use super::capabilities::{
    ElementTree, HitTestResult, Navigator, RequestLog, RequestMonitor, RowDescription, WindowManager,
};
use super::driver::{
    CaptureOptions, CaptureStatus, CapturedFrame, DeviceInput, Driver, DriverFactory, DriverOptions, DriverStatus,
    InputConditions,
};
use crate::base::{Error, ErrorKind, Name, Point, Region, Result};
use crate::engine::{
    AppEventKind, Control, Delivery, Element, ElementLookup, ElementSummary, FieldState, FocusedField, PageActivity,
    Screen, ScreenInspection, ScreenSource, ScreenText, SubmitProperties, TargetCandidate, UiSnapshot,
};
use crate::program::Locator;

const LINE_HEIGHT: i64 = 20;
const BOUNDS: Region = Region { x: 0, y: 0, width: 400, height: 400 };

/// One line of the page. A locator matches it by the selector `#id`, or by its role and label.
#[derive(Debug, Clone)]
pub struct FakeElement {
    pub id: Name,
    pub role: Name,
    pub label: Name,
    /// The content of a text field; `None` for any other element.
    pub value: Option<String>,
}

/// The state of the app, which outlasts a driver's connection to it.
#[derive(Debug, Default)]
pub struct FakePage {
    pub url: Option<Url>,
    pub elements: Vec<FakeElement>,
    pub focused_id: Option<Name>,
    pub request_log: RequestLog,
    /// If set by the handler, the input is not acknowledged and the driver's connection is lost.
    pub is_disconnected: bool,
    event_count: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum FakeEvent<'a> {
    /// The app's cookies and storage are cleared.
    Reset,
    /// `FakePage::url` has been loaded.
    Load,
    /// The element with this id is clicked.
    Click(&'a str),
    Key(&'a str),
}

#[derive(Debug, Clone, Copy)]
pub struct FakeCapabilities {
    pub has_element_tree: bool,
    /// Without a navigator, the app is one that the user has opened and can operate.
    pub has_navigator: bool,
    pub has_request_monitor: bool,
}

type FakeHandler = dyn Fn(FakeEvent, &mut FakePage) + Send + Sync;

/// The driver, and its own factory: each connection is a clone that shares the page.
#[derive(Clone)]
pub struct FakeDriver {
    capabilities: FakeCapabilities,
    handler: Arc<FakeHandler>,
    page: Arc<Mutex<FakePage>>,
    has_window: bool,
    is_disconnected: bool,
    /// The page's `event_count` at the last capture.
    captured_event_count: u64,
}

impl FakeCapabilities {
    pub const ALL: Self = Self { has_element_tree: true, has_navigator: true, has_request_monitor: true };
}

fn get_line_region(index: usize) -> Region {
    Region { y: index as i64 * LINE_HEIGHT, height: LINE_HEIGHT, ..BOUNDS }
}

impl FakePage {
    fn find_element_at(&self, point: Point) -> Option<&FakeElement> {
        self.elements.get(usize::try_from(point[1] / LINE_HEIGHT).ok()?)
    }

    fn list_matching_indices(&self, locator: &Locator) -> Vec<usize> {
        let is_match = |element: &FakeElement| match &locator.selector {
            Some(selector) => selector.strip_prefix('#') == Some(&*element.id),
            None => locator.role.as_ref() == Some(&element.role) && locator.name.as_ref() == Some(&element.label),
        };
        (0..self.elements.len()).filter(|index| is_match(&self.elements[*index])).collect()
    }

    fn find_focused_element(&mut self) -> Option<&mut FakeElement> {
        self.elements.iter_mut().find(|element| Some(&element.id) == self.focused_id.as_ref())
    }

    fn build_screen(&mut self) -> Screen {
        let build_field_state = |element: &FakeElement| {
            Some(FieldState { field: element.label.clone(), value: element.value.as_deref()?.into() })
        };
        let snapshot = UiSnapshot {
            bounds: BOUNDS,
            line_regions: (0..self.elements.len()).map(get_line_region).collect(),
            fields: self.elements.iter().filter_map(build_field_state).collect(),
            ..UiSnapshot::default()
        };
        Screen {
            source: ScreenSource::Live(Arc::new(snapshot)),
            text: Some(Arc::new(ScreenText::new(self.elements.iter().map(|element| element.label.clone()).collect()))),
            url: self.url.as_ref().map(|url| url.as_str().into()),
            focus: self.find_focused_element().and_then(|element| build_field_state(element)),
            ..Screen::default()
        }
    }
}

impl FakeDriver {
    pub fn new(
        capabilities: FakeCapabilities,
        handler: impl Fn(FakeEvent, &mut FakePage) + Send + Sync + 'static,
    ) -> Self {
        Self {
            capabilities,
            handler: Arc::new(handler),
            page: Arc::default(),
            has_window: !capabilities.has_navigator,
            is_disconnected: false,
            captured_event_count: 0,
        }
    }

    fn lock_page(&self) -> MutexGuard<'_, FakePage> {
        self.page.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes `event` to the app's handler, as an input or a user's own action would.
    pub fn dispatch_event(&self, event: FakeEvent) {
        let mut page = self.lock_page();
        page.event_count += 1;
        (self.handler)(event, &mut page);
    }

    /// Loads `url`, as the navigator or a user would.
    pub fn open_page(&self, url: Url) {
        self.lock_page().url = Some(url);
        self.lock_page().focused_id = None;
        self.dispatch_event(FakeEvent::Load);
    }
}

impl DriverFactory for FakeDriver {
    fn check_available(&self, _: &DriverOptions) -> Result<()> {
        Ok(())
    }

    fn connect_driver(&self, _: &DriverOptions, _: Arc<AtomicBool>) -> Result<Box<dyn Driver>> {
        self.lock_page().request_log = RequestLog::default();
        Ok(Box::new(self.clone()))
    }
}

impl Driver for FakeDriver {
    fn get_status(&self) -> DriverStatus {
        let is_attached = !self.capabilities.has_navigator;
        DriverStatus { is_user_visible: is_attached, is_attached, has_window: self.has_window }
    }

    fn get_fatal_error(&self) -> Option<&str> {
        self.is_disconnected.then_some("the connection to the app was lost")
    }

    /// The frame is one blank pixel, so it shows no secret.
    fn capture_frame(
        &mut self,
        _: &CaptureOptions,
        on_frame: &mut dyn FnMut(CapturedFrame) -> Result<()>,
    ) -> Result<CaptureStatus> {
        if !self.has_window || self.is_disconnected {
            return Ok(CaptureStatus::NoWindow);
        }
        let event_count = self.lock_page().event_count;
        self.captured_event_count = event_count;
        let screen = self.lock_page().build_screen();
        let png = crate::vision::encode_png(&image::RgbImage::new(1, 1));
        on_frame(CapturedFrame { png, secret_regions: Vec::new(), screen })?;
        Ok(CaptureStatus::Settled)
    }

    fn poll_changes(&mut self) -> bool {
        self.lock_page().event_count != self.captured_event_count
    }

    /// The handler runs synchronously, so no event is ever in transit.
    fn flush_events(&mut self) {}

    fn wait_for_change(&mut self, timeout: Duration) {
        if !self.poll_changes() {
            std::thread::sleep(timeout.min(Duration::from_millis(20)));
        }
    }

    fn take_events(&mut self) -> Vec<(Instant, AppEventKind)> {
        Vec::new()
    }

    fn is_valid_chord(&self, chord: &str) -> bool {
        !chord.is_empty()
    }

    fn set_input_conditions(&mut self, _: InputConditions) {}

    fn send_input(&mut self, input: DeviceInput) -> Delivery {
        match input {
            DeviceInput::Click { point, .. } => {
                let element_id = self.lock_page().find_element_at(point).map(|element| element.id.clone());
                self.lock_page().focused_id.clone_from(&element_id);
                self.dispatch_event(FakeEvent::Click(element_id.as_deref().unwrap_or_default()));
            }
            DeviceInput::Text(text) => {
                let mut page = self.lock_page();
                if let Some(value) = page.find_focused_element().and_then(|element| element.value.as_mut()) {
                    value.push_str(text);
                    page.event_count += 1;
                }
            }
            DeviceInput::Key(chord) => self.dispatch_event(FakeEvent::Key(chord)),
            DeviceInput::Drag { .. } | DeviceInput::Move(_) | DeviceInput::Scroll { .. } => {}
        }
        let is_disconnected = std::mem::take(&mut self.lock_page().is_disconnected);
        self.is_disconnected |= is_disconnected;
        if self.is_disconnected { Delivery::Uncertain } else { Delivery::Received }
    }

    /// The page is never drawn.
    fn set_highlight(&mut self, _: Option<Region>) {}

    fn get_element_tree(&mut self) -> Option<&mut dyn ElementTree> {
        self.capabilities.has_element_tree.then_some(self)
    }

    fn get_navigator(&mut self) -> Option<&mut dyn Navigator> {
        self.capabilities.has_navigator.then_some(self)
    }

    fn get_request_monitor(&mut self) -> Option<&mut dyn RequestMonitor> {
        self.capabilities.has_request_monitor.then_some(self)
    }

    fn get_window_manager(&mut self) -> Option<&mut dyn WindowManager> {
        None
    }
}

impl ElementTree for FakeDriver {
    fn select_elements(&mut self, locator: &Locator) -> Option<Vec<Element>> {
        let page = self.lock_page();
        let build_element = |index: usize| Element {
            text: page.elements[index].label.clone(),
            has_focus: page.focused_id.as_ref() == Some(&page.elements[index].id),
        };
        Some(page.list_matching_indices(locator).into_iter().map(build_element).collect())
    }

    fn locate_element(&mut self, locator: &Locator) -> ElementLookup {
        let regions: Vec<_> =
            self.lock_page().list_matching_indices(locator).into_iter().map(get_line_region).collect();
        match regions[..] {
            [] => ElementLookup::Missing,
            [region] => ElementLookup::Unique { region, obstruction: None },
            _ => {
                let candidates =
                    regions.iter().filter_map(|region| self.describe_candidate(region.get_centre())).collect();
                ElementLookup::Ambiguous { regions, candidates }
            }
        }
    }

    fn hover_element(&mut self, locator: &Locator, _: Point) -> ElementLookup {
        self.locate_element(locator)
    }

    /// The page changes only in response to an input, so no input needs a guard.
    fn guard_click(&mut self) {}

    fn take_click_interceptor(&mut self) -> Option<ElementSummary> {
        None
    }

    fn describe_candidate(&mut self, point: Point) -> Option<TargetCandidate> {
        self.lock_page().find_element_at(point).map(|element| TargetCandidate {
            frames: Vec::new(),
            selector: format!("#{}", element.id).into(),
            text: element.label.clone(),
            is_visible: true,
        })
    }

    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        let page = self.lock_page();
        let element = page.find_element_at(point);
        let is_field = element.is_some_and(|element| element.value.is_some());
        HitTestResult { is_control: element.is_some(), is_field, ..HitTestResult::default() }
    }

    fn describe_row(&mut self, _: Point) -> RowDescription {
        RowDescription::default()
    }

    fn describe_submit_control(&mut self, _: Point) -> Option<SubmitProperties> {
        None
    }

    fn inspect_screen(&mut self) -> ScreenInspection {
        ScreenInspection::default()
    }

    fn list_controls(&mut self) -> Vec<Control> {
        let build_control = |(index, element): (usize, &FakeElement)| Control {
            label: element.label.clone(),
            role: Some(element.role.clone()),
            selector: Some(format!("#{}", element.id).into()),
            region: get_line_region(index),
            is_field: element.value.is_some(),
            ..Control::default()
        };
        self.lock_page().elements.iter().enumerate().map(build_control).collect()
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        let element = self.lock_page().find_focused_element()?.clone();
        Some(FocusedField { name: element.id, value: element.value?, is_one_line: true, ..FocusedField::default() })
    }

    fn guard_typing(&mut self) -> Option<FocusedField> {
        self.get_focused_field()
    }

    /// A click always focuses its element.
    fn find_unfocused_field(&mut self, _: Point) -> Option<FocusedField> {
        None
    }

    /// The page has no lists.
    fn select_option(&mut self, _: usize) -> Delivery {
        Delivery::Uncertain
    }
}

impl Navigator for FakeDriver {
    fn reset_app(&mut self, url: &Url) -> Result<()> {
        self.has_window = true;
        self.dispatch_event(FakeEvent::Reset);
        self.open_page(url.clone());
        Ok(())
    }

    fn list_session_headers(&mut self, _: &Url) -> Vec<(String, String)> {
        Vec::new()
    }

    fn store_cookie(&mut self, _: &Url, _: &str) {}

    fn load_url(&mut self, url: &str, _: bool) -> Result<()> {
        let build_error = |cause| Error::new(ErrorKind::Driver, format!("{url} does not load")).with_source(cause);
        self.open_page(Url::parse(url).map_err(build_error)?);
        Ok(())
    }
}

impl RequestMonitor for FakeDriver {
    fn take_request_log(&mut self) -> RequestLog {
        std::mem::take(&mut self.lock_page().request_log)
    }

    fn get_activity(&mut self) -> PageActivity {
        let page = self.lock_page();
        PageActivity { event_count: page.event_count, requests: page.request_log.mutating_requests.clone() }
    }
}
