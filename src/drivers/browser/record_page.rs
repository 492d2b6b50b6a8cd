//! Reads record pages in a second browser, which shares nothing with the run's. Every request of that browser is
//! intercepted, and one that could write is blocked.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use url::Url;

use super::cdp_transport::CdpTransport;
use super::launch::BrowserProcess;
use crate::services::{PageContent, RecordPage, RecordPageReader};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Launches its browser at the first read.
#[derive(Default)]
pub struct BrowserPageReader {
    session: Option<ReadOnlySession>,
}

struct ReadOnlySession {
    transport: CdpTransport,
    _process: BrowserProcess,
    page: RecordPage,
    /// The CDP session id of the only tab.
    tab_session: String,
    is_signed_in: bool,
    /// The method and path of the first request that was blocked since the record page began to load.
    blocked_request: Option<String>,
}

impl RecordPageReader for BrowserPageReader {
    fn read_page(&mut self, page: &RecordPage, url: &Url) -> Result<PageContent, String> {
        // The previous session may have expired, so its failure is not final.
        if let Some(content) = self.session.as_mut().and_then(|session| session.read_page(url).ok()) {
            return Ok(content);
        }
        self.session = None;
        let mut session = ReadOnlySession::from_page(page)?;
        session.submit_sign_in().map_err(|cause| format!("the second browser cannot sign in: {cause}"))?;
        let content = session.read_page(url).map_err(|cause| format!("the record page cannot be read: {cause}"))?;
        self.session = Some(session);
        Ok(content)
    }
}

impl ReadOnlySession {
    fn from_page(page: &RecordPage) -> Result<Self, String> {
        let (process, transport) = BrowserProcess::launch_browser(page.is_headed).map_err(|error| error.message)?;
        let mut session = Self {
            transport,
            _process: process,
            page: page.clone(),
            tab_session: String::new(),
            is_signed_in: false,
            blocked_request: None,
        };
        // On the browser's own session, this also covers workers, frames and new tabs.
        session.call_method("Fetch.enable", json!({}))?;
        session.call_method("Browser.setDownloadBehavior", json!({"behavior": "deny"}))?;
        let target = session.call_method("Target.createTarget", json!({"url": "about:blank"}))?;
        let tab =
            session.call_method("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}))?;
        session.tab_session = tab["sessionId"].as_str().unwrap_or_default().to_owned();
        session.call_method("Page.enable", json!({}))?;
        session.call_method("Network.enable", json!({}))?;
        session.call_method("Network.setCacheDisabled", json!({"cacheDisabled": true}))?;
        session.call_method("Network.setBypassServiceWorker", json!({"bypass": true}))?;
        Ok(session)
    }

    fn is_request_allowed(&self, method: &str, url: &Url) -> bool {
        let page = &self.page;
        let is_sign_in = !self.is_signed_in && url.origin() == page.sign_in.url.origin();
        let is_declared_read = url.origin() == page.base_url.origin()
            && page.read_post_paths.iter().any(|prefix| url.path().starts_with(&**prefix));
        ["GET", "HEAD", "OPTIONS"].contains(&method) || method == "POST" && (is_sign_in || is_declared_read)
    }

    fn handle_event(&mut self, event: &Value) {
        let params = &event["params"];
        if event["method"] == "Page.javascriptDialogOpening" {
            let answer = json!({"accept": params["type"] == "beforeunload"});
            self.transport.send_command(&self.tab_session, "Page.handleJavaScriptDialog", answer);
        } else if event["method"] == "Fetch.requestPaused" {
            let method = params["request"]["method"].as_str().unwrap_or_default();
            let url = params["request"]["url"].as_str().and_then(|url| Url::parse(url).ok());
            if url.as_ref().is_some_and(|url| self.is_request_allowed(method, url)) {
                self.transport.send_command("", "Fetch.continueRequest", json!({"requestId": params["requestId"]}));
            } else {
                let refusal = json!({"requestId": params["requestId"], "errorReason": "BlockedByClient"});
                self.transport.send_command("", "Fetch.failRequest", refusal);
                self.blocked_request.get_or_insert(format!("{method} {}", url.as_ref().map_or("", Url::path)));
            }
        }
    }

    /// Handles events until the reply with `command_id` arrives. Returns `None` at `deadline`.
    fn wait_for_reply(&mut self, command_id: Option<u64>, deadline: Instant) -> Result<Option<Value>, String> {
        while Instant::now() < deadline {
            match self.transport.receive_message(deadline) {
                Ok((_, reply)) if command_id.is_some() && reply["id"].as_u64() == command_id => return Ok(Some(reply)),
                Ok((_, event)) => self.handle_event(&event),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return Err("the second browser has closed".to_owned()),
            }
        }
        Ok(None)
    }

    /// Returns the whole reply, which has a `result` or an `error`.
    fn send_and_wait(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let command_id = self.transport.send_command(&self.tab_session, method, params);
        let reply = self.wait_for_reply(Some(command_id), Instant::now() + self.page.timeout)?;
        reply.ok_or_else(|| format!("there was no response within {} s", self.page.timeout.as_secs_f64()))
    }

    fn call_method(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let mut reply = self.send_and_wait(method, params)?;
        match reply["error"]["message"].as_str().or(reply["result"]["errorText"].as_str()) {
            Some(message) => Err(message.to_owned()),
            None => Ok(reply["result"].take()),
        }
    }

    /// Calls `function` of `record_page.js` until it returns a value. `subject` names what it waits for.
    fn poll_function(&mut self, function: &str, arguments: Value, subject: &str) -> Result<Value, String> {
        let expression = format!("{}.{function}(...{arguments})", include_str!("record_page.js").trim_end());
        let deadline = Instant::now() + self.page.timeout;
        while Instant::now() < deadline {
            // A navigation makes the command fail, and the next poll reaches the new document.
            let mut reply =
                self.send_and_wait("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))?;
            if let Some(error) = reply["result"]["exceptionDetails"]["exception"]["description"].as_str() {
                return Err(error.lines().next().unwrap_or_default().to_owned());
            }
            match reply["result"]["result"]["value"].take() {
                Value::Null => self.wait_for_reply(None, Instant::now() + POLL_INTERVAL)?,
                value => return Ok(value),
            };
        }
        Err(format!("{subject} did not appear within {} s", self.page.timeout.as_secs_f64()))
    }

    fn submit_sign_in(&mut self) -> Result<(), String> {
        let form = self.page.sign_in.clone();
        self.call_method("Page.navigate", json!({"url": form.url}))?;
        for (selector, value) in form.read_credentials()? {
            self.poll_function("operateControl", json!([selector, true]), selector)?;
            self.call_method("Input.insertText", json!({"text": value}))?;
        }
        self.poll_function("operateControl", json!([form.submit_selector, false]), &form.submit_selector)?;
        self.poll_function("findElement", json!([form.signed_in_selector]), &form.signed_in_selector)?;
        self.is_signed_in = true;
        Ok(())
    }

    fn read_page(&mut self, url: &Url) -> Result<PageContent, String> {
        // Without this, a URL with a fragment would not load its document again.
        self.call_method("Page.navigate", json!({"url": "about:blank"}))?;
        self.blocked_request = None;
        self.call_method("Page.navigate", json!({"url": url}))?;
        let content = self.poll_function("readContent", json!([self.page.layout]), "the element of ready_selector");
        // A request that the page has just made may not have been intercepted yet.
        self.wait_for_reply(None, Instant::now() + POLL_INTERVAL)?;
        match self.blocked_request.take() {
            Some(request) => Err(format!("its request {request} was blocked, since it is not in read_post_paths")),
            None => serde_json::from_value(content?).map_err(|cause| cause.to_string()),
        }
    }
}
