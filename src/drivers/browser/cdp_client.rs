//! The CDP client: sends commands, and tracks the app's tabs, frames and requests from the browser's events.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::cdp_transport::{CdpTransport, build_auto_attach_params};
use super::event_log::{EventLog, TEXT_BINDING_NAME};
use super::probe_source::PROBE_SOURCE;
use crate::base::is_full_match;
use crate::drivers::{DialogRecord, RequestLog};
use crate::engine::AppEventKind;
use crate::engine::ElementSummary;
use crate::program::Dialog;

/// The name of the isolated world in which `probe.js` runs in each frame. The page's scripts cannot access it.
const ISOLATED_WORLD_NAME: &str = "flowstep";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// A page answers no command while it waits for its next document, so a command is then given this long.
pub const NAVIGATION_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct BrowserTab {
    pub session: String,
    pub opener: Option<String>,
    pub can_access_opener: bool,
    /// The id of the tab's browser context, which its shared workers and service workers also have.
    context_id: String,
    pub url: String,
    pub title: String,
    /// True once focus emulation is enabled for the tab.
    pub has_focus_emulation: bool,
}

pub struct CdpClient {
    transport: CdpTransport,
    /// The viewport size to set on each tab, or zeros to leave it unchanged.
    viewport: [u32; 2],
    /// The app's tabs by target id, in the order in which they opened.
    pub tabs: IndexMap<String, BrowserTab>,
    sessions: HashSet<String>,
    /// The session id and the isolated world's execution context id, by frame id.
    pub frame_contexts: HashMap<String, (String, i64)>,
    /// The requests and frame loads in progress, each with its session id and start time.
    pending_loads: HashMap<String, (String, Instant)>,
    /// The id and the start time of each frame's request for a document that has not been committed yet, by frame id.
    pending_navigations: HashMap<String, (String, Instant)>,
    /// The element from which the probe has withheld a click.
    pub click_interceptor: Option<ElementSummary>,
    /// The time of the last input, or of the last event that may have changed a page.
    pub last_event_time: Instant,
    /// The time of the last event about a request, a socket, a navigation or a new window.
    pub last_network_time: Instant,
    /// The number of events that may have changed a page, plus the number of mutating requests.
    pub event_count: u64,
    pub request_log: RequestLog,
    pub event_log: EventLog,
    pub dialogs: Vec<DialogRecord>,
    pub expected_dialog: Option<Dialog>,
    /// The reason that the browser is unusable, if it is.
    pub fatal_error: Option<String>,
    replies: HashMap<u64, Option<Value>>,
}

fn to_text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl CdpClient {
    pub fn new(transport: CdpTransport, viewport: [u32; 2]) -> Self {
        Self {
            transport,
            viewport,
            tabs: IndexMap::new(),
            sessions: HashSet::new(),
            frame_contexts: HashMap::new(),
            pending_loads: HashMap::new(),
            pending_navigations: HashMap::new(),
            click_interceptor: None,
            last_event_time: Instant::now(),
            last_network_time: Instant::now(),
            event_count: 0,
            request_log: RequestLog::default(),
            event_log: EventLog::default(),
            dialogs: Vec::new(),
            expected_dialog: None,
            fatal_error: None,
            replies: HashMap::new(),
        }
    }

    /// Sends a command without waiting for its reply.
    pub fn send_command(&mut self, session: &str, method: &str, params: Value) {
        self.transport.send_command(session, method, params);
    }

    pub fn call_method(&mut self, session: &str, method: &str, params: Value) -> Result<Value, String> {
        let id = self.start_call(session, method, params);
        self.wait_for_reply(COMMAND_TIMEOUT, session, id).unwrap_or_else(|| {
            let message = match self.find_navigation_deadline() {
                Some(_) => format!("the app's server has not sent its page within {} s", NAVIGATION_TIMEOUT.as_secs()),
                None => format!("the browser has not answered for {} s", COMMAND_TIMEOUT.as_secs()),
            };
            Err(self.fatal_error.insert(message).clone())
        })
    }

    fn find_navigation_deadline(&self) -> Option<Instant> {
        self.pending_navigations.values().map(|(_, start_time)| *start_time + NAVIGATION_TIMEOUT).max()
    }

    /// True if `frame_id` is waiting for the server to send a document.
    pub fn is_navigating(&self, frame_id: &str) -> bool {
        self.pending_navigations.contains_key(frame_id)
    }

    /// Sends a command, and returns the id to pass to either `wait_for_reply` or `end_call`.
    pub fn start_call(&mut self, session: &str, method: &str, params: Value) -> u64 {
        let id = self.transport.send_command(session, method, params);
        self.replies.insert(id, None);
        id
    }

    pub fn has_reply(&self, id: u64) -> bool {
        self.replies.get(&id).is_some_and(Option::is_some)
    }

    /// Returns the reply to call `id` if it has arrived. One that arrives later is discarded.
    pub fn end_call(&mut self, id: u64) -> Option<Value> {
        self.replies.remove(&id).flatten()
    }

    /// Returns `None` after `timeout`, which a navigation defers.
    pub fn wait_for_reply(&mut self, timeout: Duration, session: &str, id: u64) -> Option<Result<Value, String>> {
        let mut deadline = Instant::now() + timeout;
        let is_open = |client: &Self| session.is_empty() || client.sessions.contains(session);
        while !self.has_reply(id) && is_open(self) {
            let navigation_deadline = self.find_navigation_deadline().filter(|time| *time > Instant::now());
            if !self.handle_next_message(navigation_deadline.map_or(deadline, |time| time.max(deadline))) {
                break;
            }
            if navigation_deadline.is_some() {
                deadline = Instant::now() + timeout;
            }
        }
        match self.end_call(id) {
            Some(reply) if reply["error"].is_object() => Some(Err(to_text(&reply["error"]["message"]))),
            Some(mut reply) => Some(Ok(reply["result"].take())),
            None => self.fatal_error.clone().or((!is_open(self)).then(|| "the tab has closed".to_owned())).map(Err),
        }
    }

    /// Receives and handles one message. Returns false if none arrives before `deadline`, or after a fatal error.
    pub fn handle_next_message(&mut self, deadline: Instant) -> bool {
        match self.transport.receive_message(deadline) {
            _ if self.fatal_error.is_some() => return false,
            Ok((_, message)) if let Some(id) = message["id"].as_u64() => {
                if let Some(reply) = self.replies.get_mut(&id) {
                    *reply = Some(message);
                }
            }
            Ok((arrival_time, message)) => {
                if self.handle_event(
                    &to_text(&message["sessionId"]),
                    &to_text(&message["method"]),
                    &message["params"],
                    arrival_time,
                ) {
                    self.last_event_time = self.last_event_time.max(arrival_time);
                    self.event_count += 1;
                }
            }
            Err(RecvTimeoutError::Timeout) => return false,
            Err(RecvTimeoutError::Disconnected) => self.fatal_error = Some("the browser has closed".to_owned()),
        }
        self.fatal_error.is_none()
    }

    /// True if a request or a frame load is in progress. One older than `timeout` is ignored, since it may never end.
    pub fn is_loading(&self, timeout: Duration) -> bool {
        let mut pending_loads = self.pending_loads.iter();
        pending_loads.any(|(id, (_, start_time))| start_time.elapsed() < timeout && !self.event_log.is_long_poll(id))
    }

    /// True if the app has one document and no worker, so that no other script can send it a message.
    pub fn has_single_context(&self) -> bool {
        self.sessions.len() == 1 && self.frame_contexts.len() == 1
    }

    pub fn attach_tab(&mut self, target_id: &str) -> Result<(), String> {
        self.tabs.insert(target_id.to_owned(), BrowserTab::default());
        self.call_method("", "Target.attachToTarget", json!({"targetId": target_id, "flatten": true}))?;
        // New tabs and shared workers are children of the browser target, not of the tab that starts them.
        self.call_method(
            "",
            "Target.setAutoAttach",
            build_auto_attach_params(&["page", "shared_worker", "service_worker"]),
        )?;
        Ok(())
    }

    /// Updates the tracked state from `event`. Returns true if a page may have changed.
    fn handle_event(&mut self, session: &str, method: &str, event: &Value, arrival_time: Instant) -> bool {
        if self.sessions.contains(session) {
            self.event_log.handle_event(session, method, event, arrival_time);
            if ["Network.", "Page."].iter().any(|domain| method.starts_with(domain)) {
                self.last_network_time = arrival_time;
            }
        }
        match method {
            "Runtime.bindingCalled" if event["name"] == TEXT_BINDING_NAME => return false,
            "Target.targetCreated" | "Target.targetInfoChanged" => return self.update_tab(&event["targetInfo"]),
            "Target.targetDestroyed" => return self.tabs.shift_remove(&to_text(&event["targetId"])).is_some(),
            "Target.attachedToTarget" => return self.attach_session(session, event),
            "Target.detachedFromTarget" => self.remove_session(&to_text(&event["sessionId"])),
            "Inspector.targetCrashed" if self.tabs.values().any(|tab| tab.session == session) => {
                self.fatal_error = Some("the browser's tab has crashed".to_owned())
            }
            "Runtime.executionContextCreated" if event["context"]["name"] == ISOLATED_WORLD_NAME => {
                let context = &event["context"];
                self.frame_contexts.insert(
                    to_text(&context["auxData"]["frameId"]),
                    (session.to_owned(), context["id"].as_i64().unwrap_or(0)),
                );
            }
            "Runtime.executionContextDestroyed" => self
                .frame_contexts
                .retain(|_, (owner_session, id)| owner_session != session || event["executionContextId"] != *id),
            "Runtime.executionContextsCleared" => {
                self.frame_contexts.retain(|_, (owner_session, _)| owner_session != session)
            }
            _ if method.starts_with("Network.") && !self.sessions.contains(session) => return false,
            "Network.requestWillBeSent" => self.handle_request_event(session, event, arrival_time),
            // A one-character message is a Socket.IO heartbeat.
            "Network.webSocketFrameSent" if to_text(&event["response"]["payloadData"]).len() > 1 => {
                self.record_request("WebSocket message".to_owned());
                return false;
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.pending_navigations.retain(|_, (request_id, _)| event["requestId"] != **request_id);
                self.pending_loads.remove(&to_text(&event["requestId"]));
            }
            "Page.frameStartedLoading" => {
                self.pending_loads.insert(to_text(&event["frameId"]), (session.to_owned(), arrival_time));
            }
            "Page.frameNavigated" => {
                self.pending_navigations.remove(&to_text(&event["frame"]["id"]));
            }
            "Page.frameStoppedLoading" | "Page.frameDetached" => {
                self.pending_navigations.remove(&to_text(&event["frameId"]));
                self.pending_loads.remove(&to_text(&event["frameId"]));
            }
            "Page.frameRequestedNavigation" => {
                // A form's request may start before its new tab does.
                if event["reason"] == "formSubmissionPost" {
                    self.record_http_request("POST", &event["url"]);
                }
            }
            "Page.javascriptDialogOpening" => self.handle_dialog(session, event),
            "Runtime.bindingCalled" if event["payload"] != "" => {
                self.click_interceptor = serde_json::from_str(&to_text(&event["payload"])).ok()
            }
            "Runtime.bindingCalled" | "Page.navigatedWithinDocument" => {}
            _ => return false,
        }
        true
    }

    /// Adds a tab that a tracked tab opened, and updates a tracked tab's title and URL. True if the URL changed.
    fn update_tab(&mut self, target_info: &Value) -> bool {
        let id = to_text(&target_info["targetId"]);
        let opener = target_info["openerId"].as_str();
        if target_info["type"] == "page"
            && !self.tabs.contains_key(&id)
            && opener.is_some_and(|opener| self.tabs.contains_key(opener))
        {
            let tab = BrowserTab {
                opener: opener.map(str::to_owned),
                can_access_opener: target_info["canAccessOpener"] == true,
                ..BrowserTab::default()
            };
            self.tabs.insert(id.clone(), tab);
        }
        let Some(tab) = self.tabs.get_mut(&id) else { return false };
        tab.title = to_text(&target_info["title"]);
        std::mem::replace(&mut tab.url, to_text(&target_info["url"])) != tab.url
    }

    /// True if a shared worker or a service worker has the browser context of a tracked tab and, in an attached
    /// browser, also its origin.
    fn is_app_worker(&self, target_info: &Value) -> bool {
        let parse_origin = |url: &str| url::Url::parse(url).ok().map(|url| url.origin());
        let origin = parse_origin(&to_text(&target_info["url"]));
        let is_launched = self.viewport != [0, 0];
        let is_owner = |tab: &BrowserTab| {
            target_info["browserContextId"] == *tab.context_id && (is_launched || parse_origin(&tab.url) == origin)
        };
        self.tabs.values().any(is_owner)
    }

    /// Tracks the session in `event` if its target belongs to the app, and else detaches it. Returns true if it is a
    /// tracked tab or frame.
    fn attach_session(&mut self, parent_session: &str, event: &Value) -> bool {
        let session = to_text(&event["sessionId"]);
        let target_info = &event["targetInfo"];
        self.update_tab(target_info);
        let (is_tracked, has_document) = match target_info["type"].as_str() {
            Some("page") => {
                (self.tabs.get(&to_text(&target_info["targetId"])).is_some_and(|tab| tab.session.is_empty()), true)
            }
            Some("shared_worker" | "service_worker") => (self.is_app_worker(target_info), false),
            target_type => (self.sessions.contains(parent_session), target_type == Some("iframe")),
        };
        if !is_tracked {
            self.send_command(parent_session, "Target.detachFromTarget", json!({"sessionId": session}));
        } else if has_document {
            self.initialize_session(session, target_info);
        } else {
            self.send_command(&session, "Network.enable", json!({"maxPostDataSize": 0}));
            self.sessions.insert(session);
        }
        is_tracked && has_document
    }

    /// Enables events and injects `probe.js` in the `session` of a tab or an out-of-process frame.
    fn initialize_session(&mut self, session: String, target_info: &Value) {
        let [width, height] = self.viewport;
        if let Some(tab) = self.tabs.get_mut(&to_text(&target_info["targetId"])) {
            tab.session = session.clone();
            tab.url = to_text(&target_info["url"]);
            tab.context_id = to_text(&target_info["browserContextId"]);
            let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
            self.send_command(&session, "Emulation.setDeviceMetricsOverride", metrics);
        }
        let commands = [
            ("Page.enable", json!({})),
            ("Network.enable", json!({"maxPostDataSize": 0})),
            ("Runtime.enable", json!({})),
            ("Runtime.addBinding", json!({"name": "flowstepOnChange", "executionContextName": ISOLATED_WORLD_NAME})),
            (
                "Page.addScriptToEvaluateOnNewDocument",
                json!({"source": PROBE_SOURCE, "worldName": ISOLATED_WORLD_NAME, "runImmediately": true}),
            ),
            ("Runtime.addBinding", json!({"name": TEXT_BINDING_NAME, "executionContextName": ISOLATED_WORLD_NAME})),
            (
                "Page.addScriptToEvaluateOnNewDocument",
                json!({"source": include_str!("debounce.js"), "runImmediately": true}),
            ),
            ("Page.addScriptToEvaluateOnNewDocument", json!({"source": include_str!("scheduled_work.js")})),
            ("Target.setAutoAttach", build_auto_attach_params(&["iframe", "worker"])),
        ];
        commands.into_iter().for_each(|(method, params)| self.send_command(&session, method, params));
        self.sessions.insert(session);
    }

    fn remove_session(&mut self, session: &str) {
        self.sessions.remove(session);
        self.event_log.remove_session(session);
        self.frame_contexts.retain(|_, (owner_session, _)| owner_session != session);
        self.pending_loads.retain(|_, (owner_session, _)| owner_session != session);
    }

    fn handle_request_event(&mut self, session: &str, event: &Value, arrival_time: Instant) {
        let method = to_text(&event["request"]["method"]);
        let resource_type = to_text(&event["type"]);
        if !["GET", "HEAD", "OPTIONS"].contains(&&*method) && resource_type != "CSPViolationReport" {
            self.record_http_request(&method, &event["request"]["url"]);
        }
        self.request_log.has_get_request |=
            ["Document", "XHR", "Fetch", "Ping", "Image", "Other"].contains(&&*resource_type);
        if resource_type == "Document" && self.tabs.contains_key(&to_text(&event["frameId"])) {
            self.request_log.has_direct_navigation = event["redirectResponse"].is_null();
        }
        if resource_type == "Document" {
            self.pending_navigations.insert(to_text(&event["frameId"]), (to_text(&event["requestId"]), arrival_time));
        }
        // A document's load is tracked by frame events, since the frame may move to another process before it ends.
        if !["Document", "EventSource", "Media", "Ping"].contains(&&*resource_type) {
            self.pending_loads.insert(to_text(&event["requestId"]), (session.to_owned(), arrival_time));
        }
    }

    fn record_http_request(&mut self, method: &str, url: &Value) {
        self.record_request(format!("{method} {}", url::Url::parse(&to_text(url)).as_ref().map_or("", url::Url::path)));
    }

    fn record_request(&mut self, description: String) {
        self.event_count += 1;
        if !self.request_log.mutating_requests.contains(&description) && self.request_log.mutating_requests.len() < 16 {
            self.request_log.mutating_requests.push(description);
        }
    }

    /// Answers a dialog as the step declares. Any other dialog is dismissed, except `beforeunload` if none is declared.
    fn handle_dialog(&mut self, session: &str, event: &Value) {
        let message = to_text(&event["message"]);
        let is_match = |dialog: &Dialog| match (&dialog.pattern, &dialog.message) {
            (Some(pattern), _) => is_full_match(pattern, &message),
            (None, expected) => expected.as_ref().is_none_or(|expected| **expected == message),
        };
        let has_expectation = self.expected_dialog.is_some();
        let matched_dialog = self.expected_dialog.take().filter(is_match);
        let accept =
            matched_dialog.as_ref().map_or(!has_expectation && event["type"] == "beforeunload", |dialog| dialog.accept);
        self.send_command(session, "Page.handleJavaScriptDialog", json!({"accept": accept}));
        if event["type"] != "beforeunload" {
            let kind = AppEventKind::Dialog { message: (&*message).into(), was_accepted: accept };
            self.event_log.push_event(Instant::now(), kind);
        }
        self.dialogs.push(DialogRecord { message, was_expected: matched_dialog.is_some() });
    }
}
