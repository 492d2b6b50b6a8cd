//! The connection to a live app, which outlasts forks, and the checkpoint that refers to it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::engine::{Fact, ResumePoint};
use crate::ledger::Write;
use crate::run::MomentEntry;
use crate::services::http::HttpSession;

use super::session::AppSession;
use crate::drivers::{DefaultDriverFactory, DriverFactory, DriverOptions};
use crate::execution::demo_server::DemoServer;

/// The driver and the sample app's server, which persist across rewinds and reloads.
pub struct AppConnection {
    /// The driver, with the options that it was opened with.
    pub(super) session: Option<(AppSession, DriverOptions)>,
    pub(super) driver_factory: Arc<dyn DriverFactory>,
    pub(super) demo_server: Option<DemoServer>,
    /// The API tier's cookies.
    pub(super) api_session: HttpSession,
    /// A random value that is regenerated whenever anything is sent to the driver.
    pub(super) input_token: u64,
    /// The latest input, if it proved not to be a write. A request that starts later makes it one.
    pub(super) cancelled_input: Option<Write>,
    pub(super) interrupt: Arc<AtomicBool>,
    pub(super) epoch: Instant,
}

/// A live moment's checkpoint. Nothing has been sent since the moment while `stamp` equals the connection's
/// `input_token`. `start` is the app's start URL.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LiveCheckpoint {
    pub(super) stamp: Option<u64>,
    pub(super) start: Option<Url>,
}

impl AppConnection {
    pub fn new(interrupt: Arc<AtomicBool>) -> Self {
        Self {
            session: None,
            driver_factory: Arc::new(DefaultDriverFactory),
            demo_server: None,
            api_session: HttpSession::default(),
            input_token: fastrand::u64(..),
            cancelled_input: None,
            interrupt,
            epoch: Instant::now(),
        }
    }

    /// Replaces the factory of all drivers that are connected from now on.
    pub fn set_driver_factory(&mut self, driver_factory: Arc<dyn DriverFactory>) {
        self.driver_factory = driver_factory;
    }

    pub(super) fn get_session(&mut self) -> Option<&mut AppSession> {
        self.session.as_mut().map(|(session, _)| session)
    }

    /// True if nothing has been sent to the driver since `entry`, and the driver is still connected.
    pub(super) fn is_unchanged_since(&mut self, entry: &MomentEntry) -> bool {
        let is_alive = |session: &mut AppSession| {
            session.poll_changes();
            session.get_fatal_error().is_none()
        };
        LiveCheckpoint::from_entry(entry).stamp == Some(self.input_token) && self.get_session().is_some_and(is_alive)
    }

    /// True if `entry` is unfinished and has sent input that a retry cannot continue from. The retry then restarts the
    /// state, and treats that input, if it was a write, as already sent.
    pub fn must_restart_state(&mut self, entry: &MomentEntry) -> bool {
        let moment = &entry.moment;
        let is_delivery_certain = !moment.facts.iter().any(|fact| matches!(fact, Fact::Sent { failed: true, .. }));
        moment.is_unfinished()
            && moment.has_acted()
            && match moment.resume_point {
                ResumePoint::Start => true,
                ResumePoint::Checks { .. } => !is_delivery_certain || !self.is_unchanged_since(entry),
                ResumePoint::Edge { .. } => false,
            }
    }

    /// Returns the URL of the sample app, while it is served.
    pub fn get_sample_url(&self) -> Option<&Url> {
        self.demo_server.as_ref().map(|demo_server| &demo_server.url)
    }
}

impl LiveCheckpoint {
    pub(super) fn from_entry(entry: &MomentEntry) -> Self {
        postcard::from_bytes(&entry.backend_checkpoint).unwrap_or_default()
    }
}
