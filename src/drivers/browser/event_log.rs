//! Collects a page's requests, errors, dialogs and new text from CDP events.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex_lite::{Captures, Regex};
use serde_json::Value;
use url::Url;

use crate::base::Name;
use crate::engine::{AppEventKind, AppRequest, AppResponse, ResourceKind, Secrets};

/// The binding through which `probe/inspection.js` reports text that has become visible.
pub const TEXT_BINDING_NAME: &str = "flowstepOnText";

/// The log retains this many routine events, and as many notable ones, until it is taken.
const MAX_EVENT_COUNT: usize = 300;
/// A longer message is omitted entirely, since truncating it could leave a part of a secret that masking would miss.
const MAX_MESSAGE_LENGTH: usize = 2000;
/// A longer segment of a path is taken for a token. A UUID has 36 characters.
const MAX_SEGMENT_LENGTH: usize = 40;
/// A long poll is renewed within this time of its response.
const POLL_RENEWAL_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct EventLog {
    events: Vec<(Instant, AppEventKind)>,
    routine_count: usize,
    open_requests: HashMap<String, OpenRequest>,
    /// When each long poll was last answered, by its method and URL.
    answered_polls: HashMap<(Name, Name), Instant>,
}

struct OpenRequest {
    request: AppRequest,
    start_time: Instant,
    session: String,
    /// True if it had long been pending at an input, or renews a request that was.
    is_long_poll: bool,
    /// True once `take_events` has returned it as pending.
    was_reported: bool,
}

/// Removes the user name, password, fragment and path parameters of `url`, and masks query values and tokens.
fn sanitize_url(url: &str) -> Name {
    let Some(url) = Url::parse(url).ok().filter(Url::has_host) else {
        return url.split_inclusive(':').next().unwrap_or_default().into();
    };
    let sanitize_segment = |segment| {
        let name = str::split(segment, ';').next().unwrap_or_default();
        if name.len() > MAX_SEGMENT_LENGTH { Secrets::MASK } else { name }
    };
    let sanitize_pair = |pair: &str| match pair.split_once('=') {
        Some((name, _)) => format!("{name}={}", Secrets::MASK),
        None => Secrets::MASK.to_owned(),
    };
    let path = url.path().split('/').map(sanitize_segment).collect::<Vec<_>>().join("/");
    let query =
        url.query().map(|query| format!("?{}", query.split('&').map(sanitize_pair).collect::<Vec<_>>().join("&")));
    format!("{}{path}{}", url.origin().ascii_serialization(), query.unwrap_or_default()).into()
}

/// Sanitizes the URLs in a script's `message`, and masks bearer tokens and JSON objects, which may be bodies.
fn sanitize_message(message: &str) -> Name {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)(https?://[^\s"')]+)|\b(?:Bearer|Basic) [\w.~+/=-]{8,}|\beyJ[\w.-]{16,}|\{\s*".*\}"#)
            .expect("the pattern is valid")
    });
    if message.len() > MAX_MESSAGE_LENGTH {
        return format!("({} bytes)", message.len()).into();
    }
    let replace_match =
        |captures: &Captures| captures.get(1).map_or(Secrets::MASK.into(), |url| sanitize_url(url.as_str()));
    PATTERN.replace_all(message, replace_match).trim().into()
}

/// Formats a CDP `RemoteObject`: a primitive's value, an error's message without its stack, or an object's class.
fn format_remote_object(object: &Value) -> String {
    match (&object["value"], object["description"].as_str()) {
        (Value::String(text), _) => text.clone(),
        (_, Some(description)) => description.split("\n    at ").next().unwrap_or_default().to_owned(),
        (value, None) => value.to_string(),
    }
}

fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl EventLog {
    pub fn handle_event(&mut self, session: &str, method: &str, event: &Value, arrival_time: Instant) {
        let request_id = get_text(&event["requestId"]);
        let parse_status =
            |response: &Value| response["status"].as_u64().map(|status| AppResponse::Status(status as u16));
        let kind = match method {
            "Network.requestWillBeSent" => {
                self.close_request(request_id, parse_status(&event["redirectResponse"]), arrival_time);
                return self.open_request(session, event, arrival_time);
            }
            "Network.responseReceived" => {
                if let Some((open, status)) =
                    self.open_requests.get_mut(request_id).zip(parse_status(&event["response"]))
                {
                    open.request.response = status;
                }
                return;
            }
            "Network.loadingFinished" => return self.close_request(request_id, None, arrival_time),
            "Network.loadingFailed" => {
                let response = match event["canceled"] == true {
                    true => AppResponse::Cancelled,
                    false => AppResponse::Failed(get_text(&event["errorText"]).into()),
                };
                return self.close_request(request_id, Some(response), arrival_time);
            }
            "Runtime.exceptionThrown" => {
                let details = &event["exceptionDetails"];
                let message =
                    details.get("exception").map_or(get_text(&details["text"]).to_owned(), format_remote_object);
                AppEventKind::ScriptError(sanitize_message(&message))
            }
            "Runtime.consoleAPICalled" if matches!(get_text(&event["type"]), "error" | "assert") => {
                let arguments: Vec<_> =
                    event["args"].as_array().into_iter().flatten().map(format_remote_object).collect();
                AppEventKind::ConsoleError(sanitize_message(&arguments.join(" ")))
            }
            "Runtime.bindingCalled" if event["name"] == TEXT_BINDING_NAME => {
                AppEventKind::TransientText(get_text(&event["payload"]).into())
            }
            "Page.windowOpen" => AppEventKind::WindowOpened { url: sanitize_url(get_text(&event["url"])) },
            _ => return,
        };
        self.push_event(arrival_time, kind);
    }

    pub fn push_event(&mut self, start_time: Instant, kind: AppEventKind) {
        let is_routine = match &kind {
            AppEventKind::Request(request) => !request.is_mutating() && !request.has_failed(),
            AppEventKind::TransientText(_) | AppEventKind::ConsoleError(_) => true,
            AppEventKind::ScriptError(_) | AppEventKind::Dialog { .. } | AppEventKind::WindowOpened { .. } => false,
        };
        let retained_count = if is_routine { self.routine_count } else { self.events.len() - self.routine_count };
        if retained_count < MAX_EVENT_COUNT {
            self.routine_count += usize::from(is_routine);
            self.events.push((start_time, kind));
        }
    }

    fn open_request(&mut self, session: &str, event: &Value, start_time: Instant) {
        let url = get_text(&event["request"]["url"]);
        if !url.starts_with("http") {
            return;
        }
        let request = AppRequest {
            method: get_text(&event["request"]["method"]).into(),
            url: sanitize_url(url),
            resource: match get_text(&event["type"]) {
                "Document" => ResourceKind::Document,
                "XHR" | "Fetch" | "EventSource" => ResourceKind::Fetch,
                _ => ResourceKind::Asset,
            },
            response: AppResponse::Pending,
            duration_seconds: 0.0,
        };
        let answer_time = self.answered_polls.remove(&(request.method.clone(), request.url.clone()));
        let is_long_poll = answer_time.is_some_and(|answer_time| start_time - answer_time < POLL_RENEWAL_TIMEOUT);
        let open = OpenRequest { request, start_time, session: session.to_owned(), is_long_poll, was_reported: false };
        self.open_requests.insert(get_text(&event["requestId"]).to_owned(), open);
    }

    /// A status that has already arrived takes precedence over `response`.
    fn close_request(&mut self, request_id: &str, response: Option<AppResponse>, end_time: Instant) {
        let Some(OpenRequest { mut request, start_time, is_long_poll, .. }) = self.open_requests.remove(request_id)
        else {
            return;
        };
        if request.response == AppResponse::Pending {
            request.response = response.unwrap_or(AppResponse::Cancelled);
        }
        if is_long_poll && request.resource == ResourceKind::Fetch && request.response != AppResponse::Cancelled {
            self.answered_polls.insert((request.method.clone(), request.url.clone()), end_time);
        }
        request.duration_seconds = (end_time - start_time).as_secs_f32();
        self.push_event(start_time, AppEventKind::Request(request));
    }

    /// Forgets the open requests of `session`, whose end will not be reported.
    pub fn remove_session(&mut self, session: &str) {
        self.open_requests.retain(|_, open| open.session != session);
    }

    /// Must be called just before an input is sent. A request that has long been pending is not one that it causes.
    pub fn begin_input(&mut self) {
        self.answered_polls.clear();
        for open in self.open_requests.values_mut() {
            open.is_long_poll |= open.start_time.elapsed() > POLL_RENEWAL_TIMEOUT;
        }
    }

    /// True if the page is not waiting for the request `request_id`, and so has settled regardless of it.
    pub fn is_long_poll(&self, request_id: &str) -> bool {
        self.open_requests.get(request_id).is_some_and(|open| open.is_long_poll)
    }

    /// Returns the events since the previous call, ordered by their start. A request that is still open is returned now
    /// and, if it was pending, again when it ends.
    pub fn take_events(&mut self) -> Vec<(Instant, AppEventKind)> {
        self.routine_count = 0;
        let mut events = std::mem::take(&mut self.events);
        for open in self.open_requests.values_mut().filter(|open| !open.was_reported).take(MAX_EVENT_COUNT) {
            open.was_reported = true;
            let duration_seconds = open.start_time.elapsed().as_secs_f32();
            events.push((
                open.start_time,
                AppEventKind::Request(AppRequest { duration_seconds, ..open.request.clone() }),
            ));
        }
        events.sort_by_key(|(start_time, _)| *start_time);
        events
    }
}

#[test]
fn removes_credentials_from_urls_and_messages() {
    let token = "t".repeat(41);
    for (text, expected) in [
        ("https://ann:pw@host.test/a;jsessionid=1/b?key=k&bare#access_token=x", "https://host.test/a/b?key=***&***"),
        (&format!("GET http://host.test:81/reset/{token} failed"), "GET http://host.test:81/reset/*** failed"),
        ("401 for Bearer abc.def-123", "401 for ***"),
        ("rejected {\"name\": \"Ann\"} twice", "rejected *** twice"),
        (&"x".repeat(2001), "(2001 bytes)"),
    ] {
        assert_eq!(&*sanitize_message(text), expected);
    }
    assert_eq!(&*sanitize_url("data:text/html,Ann"), "data:");
}
