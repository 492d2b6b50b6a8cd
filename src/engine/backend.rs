//! The interpreter's interface to the app, the clock and the system of record.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    Cause, CheckId, Control, Failure, Input, InputRefusal, LiveSurface, Pause, RecordRow, Records, ResolvedCheck,
    Scope, Screen, Stop, Truth,
};
use crate::base::Name;
use crate::program::{ApiBinding, ApiRequest, Step, WebForm};

/// The result of reading the system of record.
#[derive(Debug, Clone)]
pub enum RecordReadResult {
    Read(Records),
    Unreadable,
    /// This backend cannot read records.
    Unobserved,
}

impl RecordReadResult {
    pub fn get_records(&self) -> Option<&Records> {
        if let Self::Read(records) = self { Some(records) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Delivery {
    Received,
    /// A field took the focus through the accessibility interface, which cannot commit anything.
    Focused,
    /// The app reported an error, so the input may or may not have arrived.
    Uncertain,
    /// It is certain that nothing was sent, for this reason.
    Withheld(Box<Stop>),
}

impl Delivery {
    pub fn from_stop(stop: impl Into<Stop>) -> Self {
        Self::Withheld(Box::new(stop.into()))
    }
}

impl From<InputRefusal> for Delivery {
    fn from(refusal: InputRefusal) -> Self {
        Self::from_stop(Cause::InputRefused(refusal))
    }
}

/// Whether a step's input has already been sent to the app, on another fork or before a crash.
pub enum PriorWrite {
    Unsent,
    /// The write with this number is confirmed.
    Confirmed(u32),
    /// The write with this number is equal or similar to the step's. The message describes what is uncertain.
    Uncertain(u32, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppKind {
    /// Inputs reach no app, so secrets need no value, and every action is supported.
    Absent,
    Scripted,
    /// A real app, which cannot be rewound.
    Live,
}

/// A real or simulated app, with its clock. No method has a default, so that no backend omits a safety duty silently.
pub trait Backend: Send {
    fn get_app_kind(&self) -> AppKind;
    /// Returns the seconds on the backend's clock. Time spent paused in the debugger does not count toward a timeout.
    fn get_time(&self) -> f64;
    /// Returns the settled screen. An unchanged screen should be the same `Arc` as before.
    fn capture_screen(&mut self) -> Arc<Screen>;
    /// Waits until something may have changed, at the latest until `deadline`. Returns how many times the runtime
    /// polls in that time; 0 means that waiting cannot change anything.
    fn wait_for_change(&mut self, deadline: f64) -> Result<u32, Pause>;
    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause>;

    /// Returns the result of `check` if it is decided without evidence, as by a recorded run that evaluated the same
    /// check at this point with `timeout` seconds left.
    fn recall_check_result(&mut self, check: &ResolvedCheck, scope: &Scope, timeout: f64) -> Option<Truth>;
    /// Returns the result to assume for a check that the evidence does not decide.
    fn get_assumed_result(&self, check_id: CheckId) -> Option<Truth>;
    /// Returns the latest records, without reading the store. Each version extends all previous ones.
    fn get_cached_records(&self) -> Option<&Records>;

    /// Returns `None` if the run has no verifier.
    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess>;
    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess>;
    /// Returns `None` if there is no browser session in which to post a form.
    fn get_form_access(&mut self) -> Option<&mut dyn FormAccess>;
    /// Returns `None` if the app can be rewound, so that no write can be repeated.
    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog>;
    /// Returns `None` unless the app is live.
    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp>;
}

/// The system of record.
pub trait RecordAccess {
    fn read_records(&mut self) -> RecordReadResult;
    /// Deletes the `surplus` records. Returns false if the run has no compensator.
    fn delete_surplus_records(&mut self, surplus: &[RecordRow]) -> bool;
}

pub struct ApiResponse {
    pub status: u16,
    /// True if it is the response that the binding expects.
    pub is_accepted: bool,
}

/// The API tier.
pub trait ApiAccess {
    /// Returns `request` with an absolute URL, or the reason why it cannot be sent.
    fn resolve_request(&self, request: ApiRequest) -> Result<ApiRequest, String>;
    /// Sends `request`, and returns the response's status or an error message.
    fn send_request(&mut self, request: &ApiRequest) -> Result<u16, String>;
}

/// The browser's session, in which a form is read and posted without the page.
pub trait FormAccess {
    /// True if a form has replaced the previous step.
    fn has_replaced_previous_step(&self) -> bool;
    /// Reads the form, and keeps its request for `post_form`. The error is the reason why it cannot be posted.
    fn prepare_form(&mut self, binding: &ApiBinding, form: &WebForm, scope: &Scope) -> Result<(), String>;
    fn post_form(&mut self) -> Result<ApiResponse, String>;
}

/// The writes that have been sent to the app, by any fork or run.
pub trait WriteLog {
    fn find_prior_write(&mut self, step: &Step, by_api: bool, scope: &Scope) -> Result<PriorWrite, Failure>;
    /// Returns the numbers of the current row's writes, if a previous fork finished the row and all are confirmed.
    fn find_prior_row_writes(&mut self, scope: &Scope) -> Option<Vec<u32>>;
    /// True if the latest records already satisfy the step's effects, and nobody has consented to repeating it.
    fn is_already_written(&mut self, step: &Step, by_api: bool, scope: &Scope) -> bool;
    /// Stores on disk that the step's input is about to be sent. Returns `PriorWrite::Uncertain`, and stores nothing,
    /// if another process has sent the same write since `find_prior_write`.
    fn record_intent(&mut self, step: &Step, by_api: bool, scope: &Scope) -> Result<PriorWrite, Failure>;
}

pub trait LiveApp {
    /// Fails if the app is out of sync with the run, or if the driver's connection is lost.
    fn check_ready(&mut self) -> Result<(), Stop>;
    /// Returns `None` while the app is out of sync with the run.
    fn get_surface(&mut self) -> Option<&mut dyn LiveSurface>;
    /// Returns the fields that `read` steps have read, and whether each value was valid.
    fn get_read_fields(&self) -> &IndexMap<Name, bool>;
    fn get_verifier_rules(&self) -> &super::VerifierRules;

    /// Returns the time of day, against which the age of a record is measured.
    fn get_current_time(&self) -> jiff::Timestamp;
}

impl dyn Backend + '_ {
    pub fn has_app(&self) -> bool {
        self.get_app_kind() != AppKind::Absent
    }

    pub fn is_live(&self) -> bool {
        self.get_app_kind() == AppKind::Live
    }

    pub(super) fn check_ready(&mut self) -> Result<(), Stop> {
        match self.get_live_app() {
            Some(app) => app.check_ready(),
            None => Ok(()),
        }
    }

    pub(super) fn get_surface(&mut self) -> Option<&mut dyn LiveSurface> {
        self.get_live_app()?.get_surface()
    }

    /// Lists the controls on the current screen.
    pub fn list_controls(&mut self) -> Vec<Control> {
        if self.is_live() {
            return self.get_surface().map(|surface| surface.list_controls()).unwrap_or_default();
        }
        let targets = self.capture_screen().targets.clone().unwrap_or_default();
        targets.iter().map(|label| Control { label: label.clone(), ..Control::default() }).collect()
    }
}

/// The store of a backend that has a verifier, and whose records cannot be observed.
#[derive(Default)]
pub struct UnobservedStore;

impl RecordAccess for UnobservedStore {
    fn read_records(&mut self) -> RecordReadResult {
        RecordReadResult::Unobserved
    }

    fn delete_surplus_records(&mut self, _: &[RecordRow]) -> bool {
        false
    }
}
