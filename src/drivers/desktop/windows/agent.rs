//! The HTTP protocol of OpenAdapt's Windows agent. No action is ever repeated after it may have arrived.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, StatusCode};

use crate::base::text::truncate_text;
use crate::engine::InputRefusal;
use crate::services::AgentTarget;
use crate::services::http::{HttpRequest, HttpSession, RedirectPolicy, join_url};

const TIMEOUT_SECONDS: f64 = 30.0;

pub(super) struct AgentClient(pub AgentTarget);

pub(super) enum ActionError {
    Refused(InputRefusal),
    /// The agent's screenshot differs from the one that the request names, and nothing was sent.
    StaleFrame,
    /// The action may or may not have been performed.
    Uncertain,
}

#[derive(Deserialize)]
pub(super) struct Receipt {
    status: String,
    pub operation: String,
    #[serde(rename = "native")]
    pub is_native: bool,
    pub target_fingerprint: Option<String>,
}

#[derive(Deserialize)]
struct ErrorReply {
    code: Option<String>,
    error: String,
}

impl Receipt {
    pub fn is_delivered(&self) -> bool {
        self.status == "delivered"
    }
}

/// Only the agent's own error for a 4xx status proves that it did not act.
fn classify_error(response: &Response<Vec<u8>>) -> ActionError {
    let reply = serde_json::from_slice::<ErrorReply>(response.body());
    let Some(reply) = reply.ok().filter(|_| response.status().is_client_error()) else { return ActionError::Uncertain };
    ActionError::Refused(match reply.code.as_deref().filter(|_| response.status() == StatusCode::CONFLICT) {
        Some("stale_frame") => return ActionError::StaleFrame,
        Some("target_not_found" | "ambiguous_target" | "stale_target") => InputRefusal::StaleTarget,
        Some("native_action_failed") => InputRefusal::NativeActionFailed,
        Some("native_action_unavailable") => InputRefusal::NoNativeAction,
        Some("stale_focus" | "stale_context") => InputRefusal::FocusChanged,
        _ => InputRefusal::AgentRejection {
            status: response.status().as_u16(),
            message: truncate_text(&reply.error).into(),
        },
    })
}

impl AgentClient {
    /// Sends a POST if there is a `body`, and else a GET.
    fn send_request(&self, path: &str, body: Option<&Value>) -> Result<Response<Vec<u8>>, String> {
        let method = if body.is_some() { "POST" } else { "GET" };
        let request = HttpRequest {
            headers: self.0.token.iter().map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))).collect(),
            redirect_policy: RedirectPolicy::Never,
            certificate_pin: self.0.pin.clone(),
            ..HttpRequest::new(method, join_url(&self.0.url, path)?, TIMEOUT_SECONDS)
        };
        HttpSession::default().send_request(&request.with_json_body(body))
    }

    pub fn fetch_screenshot(&self) -> Result<Vec<u8>, String> {
        let response = self.send_request("/screenshot", None)?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            StatusCode::UNAUTHORIZED => Err("it does not accept the token".to_owned()),
            status => Err(format!("it answered {status} for a screenshot")),
        }
    }

    /// As in the runtime, a read that fails in any way has no answer.
    pub fn read_reply<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Option<T> {
        let response = self.send_request(path, Some(body)).ok().filter(|response| response.status().is_success())?;
        serde_json::from_slice(response.body()).ok()
    }

    pub fn send_action<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T, ActionError> {
        let response = self.send_request(path, Some(body)).map_err(|_| ActionError::Uncertain)?;
        if response.status() != StatusCode::OK {
            return Err(classify_error(&response));
        }
        serde_json::from_slice(response.body()).map_err(|_| ActionError::Uncertain)
    }
}
