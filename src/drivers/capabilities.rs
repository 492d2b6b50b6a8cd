//! The optional capabilities of a driver.

use std::time::Instant;

use serde::Deserialize;
use url::Url;

use crate::base::{Point, Result};
use crate::engine::{
    Control, Delivery, Element, ElementLookup, ElementSummary, FocusedField, PageActivity, RowMembership,
    ScreenInspection, SubmitProperties, TargetCandidate,
};
use crate::program::{Dialog, Locator};

/// Describes the element at a point.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HitTestResult {
    pub is_control: bool,
    pub is_field: bool,
    pub is_disabled: bool,
}

/// Describes the row that contains a point.
#[derive(Default, Deserialize)]
pub struct RowDescription {
    /// The text that identifies the record. A field outside any row has the text of its labelled group.
    pub text: String,
    pub membership: RowMembership,
    /// This row, and then the others with the same text. `None` if the window has too many rows to compare.
    pub equal_rows: Option<Vec<EqualRow>>,
}

#[derive(Deserialize)]
pub struct EqualRow {
    /// The record ids in its markup.
    pub record_key: String,
    /// Its position relative to the described row. `None` in a nested frame.
    pub offset: Option<Point>,
}

/// The structure of the active window, such as a DOM or an accessibility tree.
pub trait ElementTree {
    /// Returns `None` if `locator` cannot be evaluated.
    fn select_elements(&mut self, locator: &Locator) -> Option<Vec<Element>>;
    fn locate_element(&mut self, locator: &Locator) -> ElementLookup;
    /// Moves the pointer to `point`, and then evaluates `locator`.
    fn hover_element(&mut self, locator: &Locator, point: Point) -> ElementLookup;
    /// Withholds the next click from any element other than that of the last `hover_element`.
    fn guard_click(&mut self);
    /// Returns the element from which a click has been withheld since the previous call.
    fn take_click_interceptor(&mut self) -> Option<ElementSummary>;
    fn describe_candidate(&mut self, point: Point) -> Option<TargetCandidate>;
    fn hit_test_point(&mut self, point: Point) -> HitTestResult;
    fn describe_row(&mut self, point: Point) -> RowDescription;
    /// Describes the control at `point` in relation to the fields that have been typed into.
    fn describe_submit_control(&mut self, point: Point) -> Option<SubmitProperties>;
    fn list_controls(&mut self) -> Vec<Control>;
    /// Describes the screen after a failure, without its controls.
    fn inspect_screen(&mut self) -> ScreenInspection;
    fn get_focused_field(&mut self) -> Option<FocusedField>;
    /// Returns the focused field, and withholds keys from the app once the focus leaves it, until the next capture.
    fn guard_typing(&mut self) -> Option<FocusedField>;
    /// Returns the writable field that the last click hit at `click_point`, if that does not have the focus.
    fn find_unfocused_field(&mut self, click_point: Point) -> Option<FocusedField>;
    /// Selects the option at `option_index` of the focused list, without passing through any other option.
    fn select_option(&mut self, option_index: usize) -> Delivery;
}

pub trait Navigator {
    /// Opens the app at `url` in one window. A driver that started the app also clears its cookies and storage.
    fn reset_app(&mut self, url: &Url) -> Result<()>;
    /// Loads `url` in the active window. With `force_reload`, loads the document even if only the fragment differs.
    fn load_url(&mut self, url: &str, force_reload: bool) -> Result<()>;
    /// Returns the headers, such as `Cookie`, that identify the active window's session to `url`.
    fn list_session_headers(&mut self, url: &Url) -> Vec<(String, String)>;
    /// Applies a `Set-Cookie` header of a response from `url`.
    fn store_cookie(&mut self, url: &Url, set_cookie: &str);
}

/// The app's requests since the log was last taken.
#[derive(Debug, Default)]
pub struct RequestLog {
    /// The method and path of each distinct request other than GET, HEAD and OPTIONS, and any WebSocket message.
    pub mutating_requests: Vec<String>,
    /// True if a document, a script or a beacon made a GET request.
    pub has_get_request: bool,
    /// True if the window's last document was loaded without a redirect, so a reload would repeat its request.
    pub has_direct_navigation: bool,
}

/// Observes every request of the app. Only this can prove that an input was not a write.
pub trait RequestMonitor {
    /// Returns the log, and starts a new one.
    fn take_request_log(&mut self) -> RequestLog;
    fn get_activity(&mut self) -> PageActivity;
}

#[derive(Debug, Clone, Default)]
pub struct WindowInfo {
    pub id: String,
    pub url: String,
    pub title: String,
    pub opener_id: Option<String>,
    pub can_access_opener: bool,
}

#[derive(Debug, Clone)]
pub struct DialogRecord {
    pub message: String,
    /// False if the dialog was dismissed because it did not match the expected one.
    pub was_expected: bool,
}

/// The app's windows or tabs, and its dialogs.
pub trait WindowManager {
    /// Returns the windows in the order in which they opened.
    fn list_windows(&self) -> Vec<WindowInfo>;
    fn get_active_window_id(&self) -> &str;
    fn activate_window(&mut self, window_id: &str) -> Delivery;
    /// Sets the dialog to answer, and clears the list of dialogs. Any other dialog is dismissed. With `may_close_window`,
    /// an input that closes its window counts as received.
    fn expect_responses(&mut self, dialog: Option<Dialog>, may_close_window: bool);
    fn list_dialogs(&self) -> &[DialogRecord];
    /// Handles at most one event. Returns false at `deadline`, an interrupt or a fatal error.
    fn wait_for_event(&mut self, deadline: Instant) -> bool;
}
