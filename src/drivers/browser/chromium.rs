//! A launched or attached Chromium: its start, its initial tab and its navigation.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use serde_json::{Value, json};
use url::Url;

use super::cdp_client::CdpClient;
use super::cdp_transport::CdpTransport;
use super::launch::{BrowserProcess, CREDENTIALS_VARIABLE};
use crate::base::{Error, ErrorKind, Point, Result};
use crate::drivers::{DriverOptions, Navigator};

/// The viewport size that OpenAdapt's browser uses.
const VIEWPORT: [u32; 2] = [1280, 800];

/// Leaves room for the tab strip and the toolbar.
const HEADED_WINDOW_SIZE: [u32; 2] = [VIEWPORT[0], VIEWPORT[1] + 140];
/// The viewport is emulated, so it does not depend on the window, which Chromium composites in software at each frame.
const HEADLESS_WINDOW_SIZE: [u32; 2] = [500, 200];

pub struct Browser {
    pub(super) client: CdpClient,
    pub(super) interrupt: Arc<AtomicBool>,
    /// `None` for an attached browser, which flowstep did not launch and does not close.
    pub(super) process: Option<BrowserProcess>,
    /// The id of the browser context (cookies and storage) of the current attempt. Only in a launched browser.
    context_id: Option<Value>,
    /// True if the browser is headed or attached.
    pub(super) is_user_visible: bool,
    /// The CDP target ids of the run's initial tab and of the active tab.
    pub(super) initial_tab: String,
    pub(super) active_tab: String,
    pub(super) may_close_tab: bool,
    /// The pointer's position and the target's frame id, from `hover_element` until the next input.
    pub(super) hover: Option<(Point, String)>,
    pub(super) last_input_time: Instant,
    /// The value of `client.last_event_time` at the last capture.
    pub(super) captured_event_time: Instant,
}

fn build_driver_error(message: String) -> Error {
    Error::new(ErrorKind::Driver, message)
}

/// Returns `url` with the credentials of `CREDENTIALS_VARIABLE`, or `None` if that is not set.
fn add_credentials(url: &Url) -> Option<Url> {
    // `Url` leaves a percent sign as it is, and the browser would decode it.
    let credentials = std::env::var(CREDENTIALS_VARIABLE).ok().filter(|text| !text.is_empty())?.replace('%', "%25");
    let (user, password) = credentials.split_once(':').unwrap_or((&credentials, ""));
    let mut url = url.clone();
    url.set_username(user).and(url.set_password(Some(password))).ok()?;
    Some(url)
}

impl Browser {
    /// Navigates the active tab to `url`. An error names `displayed_url`.
    fn navigate_tab(&mut self, url: &str, displayed_url: &str) -> Result<()> {
        self.hover = None;
        let reply = self.client.call_method(&self.get_active_session(), "Page.navigate", json!({"url": url}));
        self.record_input_time();
        match reply.map_err(build_driver_error)?["errorText"].as_str() {
            None => Ok(()),
            Some("net::ERR_INVALID_AUTH_CREDENTIALS") => {
                let problem = if url == displayed_url { "asks for a" } else { "refuses the" };
                Err(build_driver_error(format!("{displayed_url} {problem} user name and password (HTTP 401)"))
                    .with_hint(format!("set {CREDENTIALS_VARIABLE} to user:password")))
            }
            Some(cause) => Err(build_driver_error(format!("{displayed_url} does not load ({cause})"))),
        }
    }

    /// Attaches to `options.endpoint`, or launches a browser, which has no tab until `reset_app`.
    pub(super) fn launch_or_attach(options: &DriverOptions, interrupt: Arc<AtomicBool>) -> Result<Self> {
        let (process, client) = match &options.endpoint {
            Some(endpoint) => {
                let transport = CdpTransport::connect_websocket(endpoint).map_err(|cause| {
                    Error::new(ErrorKind::Driver, format!("cannot attach to the browser at {endpoint}: {cause}"))
                        .with_source(cause)
                        .with_hint("start it with --remote-debugging-port and a --user-data-dir of its own")
                })?;
                (None, CdpClient::new(transport, [0, 0]))
            }
            None => BrowserProcess::launch_browser(options.is_headed)
                .map(|(process, transport)| (Some(process), CdpClient::new(transport, VIEWPORT)))?,
        };
        let mut browser = Self {
            interrupt,
            client,
            is_user_visible: options.is_headed || process.is_none(),
            process,
            context_id: None,
            initial_tab: String::new(),
            active_tab: String::new(),
            may_close_tab: false,
            hover: None,
            last_input_time: Instant::now(),
            captured_event_time: Instant::now(),
        };
        if let Err(cause) = browser.client.call_method("", "Target.setDiscoverTargets", json!({"discover": true})) {
            let stderr =
                browser.process.as_ref().map(BrowserProcess::read_stderr_tail).filter(|stderr| !stderr.is_empty());
            return Err(Error::new(
                ErrorKind::Driver,
                format!("the browser did not start: {}", stderr.unwrap_or(cause)),
            )
            .with_hint(if options.is_headed {
                "--headed needs a display"
            } else {
                "set FLOWSTEP_BROWSER to use another browser"
            }));
        }
        if browser.process.is_none() {
            browser.attach_to_app_tab(options)?;
        }
        Ok(browser)
    }

    /// Attaches to the tab at `page_url`, or else on the origin of `url`. Fails unless exactly one tab matches.
    fn attach_to_app_tab(&mut self, options: &DriverOptions) -> Result<()> {
        let targets = self.client.call_method("", "Target.getTargets", json!({})).map_err(build_driver_error)?;
        let is_app_tab = |info: &&Value| {
            let url = info["url"].as_str().and_then(|url| Url::parse(url).ok()).filter(|_| info["type"] == "page");
            url.is_some_and(|url| match (&options.page_url, &options.url) {
                (Some(page_url), _) => url == *page_url,
                (None, app_url) => app_url.as_ref().is_some_and(|app_url| app_url.origin() == url.origin()),
            })
        };
        match targets["targetInfos"].as_array().into_iter().flatten().filter(is_app_tab).collect::<Vec<_>>()[..] {
            [tab_info] => self.set_initial_tab(&tab_info["targetId"]).map_err(build_driver_error),
            [] => Err(Error::new(ErrorKind::Driver, "the browser has no tab on the app")
                .with_hint("open the app there, and give its address with --url")),
            _ => Err(Error::new(ErrorKind::Driver, "the browser has several tabs on the app")
                .with_hint("name one by its address, with --browser-page-url")),
        }
    }

    fn set_initial_tab(&mut self, target_id: &Value) -> Result<(), String> {
        self.initial_tab = target_id.as_str().unwrap_or_default().to_owned();
        self.active_tab = self.initial_tab.clone();
        self.client.attach_tab(&self.initial_tab)
    }

    pub(super) fn get_active_session(&self) -> String {
        self.client.tabs.get(&self.active_tab).map_or("closed".to_owned(), |tab| tab.session.clone())
    }

    pub(super) fn record_input_time(&mut self) {
        self.last_input_time = Instant::now();
        self.client.last_event_time = Instant::now();
    }
}

impl Navigator for Browser {
    fn reset_app(&mut self, url: &Url) -> Result<()> {
        if self.process.is_none() {
            for tab_id in self.client.tabs.keys().skip(1).cloned().collect::<Vec<_>>() {
                self.client.tabs.shift_remove(&tab_id);
                self.client.send_command("", "Target.closeTarget", json!({"targetId": tab_id}));
            }
            self.active_tab = self.initial_tab.clone();
            return self.load_url(url.as_str(), true);
        }
        let context_id = self
            .client
            .call_method("", "Target.createBrowserContext", json!({}))
            .map_err(build_driver_error)?["browserContextId"]
            .take();
        // Like Playwright, this keeps downloads out of the user's directories, and deletes them with the profile.
        let download_directory = self.process.as_ref().map(BrowserProcess::get_download_directory);
        let download_behavior =
            json!({"behavior": "allowAndName", "browserContextId": context_id, "downloadPath": download_directory});
        self.client.send_command("", "Browser.setDownloadBehavior", download_behavior);
        let [width, height] = if self.is_user_visible { HEADED_WINDOW_SIZE } else { HEADLESS_WINDOW_SIZE };
        let target_params = json!({"url": "about:blank", "browserContextId": context_id, "newWindow": true, "width": width, "height": height});
        let created_target =
            self.client.call_method("", "Target.createTarget", target_params).map_err(build_driver_error)?;
        self.client.tabs.clear();
        if let Some(previous_id) = self.context_id.replace(context_id) {
            self.client.send_command("", "Target.disposeBrowserContext", json!({"browserContextId": previous_id}));
        }
        self.set_initial_tab(&created_target["targetId"]).map_err(build_driver_error)?;
        // The browser retains the credentials for the origin, but a page that has them in its URL cannot fetch relative URLs.
        let authenticated_url = add_credentials(url);
        if let Some(authenticated_url) = &authenticated_url {
            self.navigate_tab(authenticated_url.as_str(), url.as_str())?;
        }
        self.load_url(url.as_str(), authenticated_url.is_some())
    }

    fn list_session_headers(&mut self, url: &Url) -> Vec<(String, String)> {
        self.client.list_session_headers(&self.get_active_session(), url)
    }

    fn store_cookie(&mut self, url: &Url, set_cookie: &str) {
        self.client.store_cookie(&self.get_active_session(), url, set_cookie);
    }

    fn load_url(&mut self, url: &str, force_reload: bool) -> Result<()> {
        force_reload.then_some("about:blank").into_iter().chain([url]).try_for_each(|url| self.navigate_tab(url, url))
    }
}
