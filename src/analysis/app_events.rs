//! Formats a moment's requests, errors and dialogs as lines and as JSON.

use serde_json::{Value, json};

use crate::base::text::quote_text;
use crate::base::{Line, TextRole};
use crate::engine::{AppEvent, AppEventKind, AppRequest, AppResponse, ResourceKind};

/// Formats the method, the path and the query.
pub(super) fn format_request_line(request: &AppRequest) -> String {
    let path_start = request.url.match_indices('/').nth(2).map_or(0, |(index, _)| index);
    format!("{} {}", request.method, &request.url[path_start..])
}

pub(super) fn format_response(response: &AppResponse) -> String {
    match response {
        AppResponse::Status(status) => status.to_string(),
        AppResponse::Failed(error) => error.to_string(),
        AppResponse::Cancelled => "cancelled".to_owned(),
        AppResponse::Pending => "pending".to_owned(),
    }
}

/// False for a successful request that only reads, and for any request of an asset.
pub(super) fn is_notable_event(event: &AppEvent) -> bool {
    let AppEventKind::Request(request) = &event.kind else { return true };
    request.resource != ResourceKind::Asset && (request.is_mutating() || request.has_failed())
}

/// Formats `event` as a row of a table. A request's origin is omitted if `page_url` has the same one.
pub fn format_event_line(event: &AppEvent, page_url: Option<&str>) -> Line {
    let time = Line::new(TextRole::Muted, format!("{:>+6.2} s  ", event.elapsed_seconds));
    let (role, label, text) = match &event.kind {
        AppEventKind::Request(request) => {
            let role = match &request.response {
                _ if request.has_failed() => TextRole::Bad,
                AppResponse::Status(_) => TextRole::Good,
                _ => TextRole::Unknown,
            };
            let is_same_origin = page_url.is_some_and(|url| url.split('/').take(3).eq(request.url.split('/').take(3)));
            let target = if is_same_origin {
                format_request_line(request)
            } else {
                format!("{} {}", request.method, request.url)
            };
            let target_role = match request.resource {
                ResourceKind::Asset => TextRole::Muted,
                _ if request.is_mutating() => TextRole::Strong,
                _ => TextRole::Text,
            };
            return time
                .with_span(role, format!("{:<7} ", format_response(&request.response)))
                .with_span(target_role, target)
                .with_span(TextRole::Muted, format!("  {:.0} ms", request.duration_seconds * 1000.0));
        }
        AppEventKind::ScriptError(message) => (TextRole::Bad, "thrown", quote_text(message)),
        AppEventKind::ConsoleError(message) => (TextRole::Warning, "console", quote_text(message)),
        AppEventKind::Dialog { message, was_accepted } => {
            let response = if *was_accepted { "accepted" } else { "dismissed" };
            (TextRole::Warning, "dialog", format!("{}, {response}", quote_text(message)))
        }
        AppEventKind::WindowOpened { url } => (TextRole::Accent, "new tab", url.to_string()),
        AppEventKind::TransientText(text) => (TextRole::Accent, "text", format!("{}, then gone", quote_text(text))),
    };
    time.with_span(role, format!("{label:<7} ")).with_span(TextRole::Text, text)
}

pub(super) fn build_event_json(event: &AppEvent) -> Value {
    let to_milliseconds = |seconds: f32| (seconds * 1000.0).round() as i64;
    let mut fields = match &event.kind {
        AppEventKind::Request(request) => {
            let (status, error) = match &request.response {
                AppResponse::Status(status) => (Some(status), None),
                response => (None, Some(format_response(response))),
            };
            json!({
                "kind": "request", "method": request.method, "url": request.url, "resource": request.resource,
                "status": status, "error": error, "duration_ms": to_milliseconds(request.duration_seconds),
            })
        }
        AppEventKind::ScriptError(message) => json!({"kind": "script_error", "text": message}),
        AppEventKind::ConsoleError(message) => json!({"kind": "console_error", "text": message}),
        AppEventKind::Dialog { message, was_accepted } => {
            json!({"kind": "dialog", "text": message, "accepted": was_accepted})
        }
        AppEventKind::WindowOpened { url } => json!({"kind": "window_opened", "url": url}),
        AppEventKind::TransientText(text) => json!({"kind": "transient_text", "text": text}),
    };
    fields["at_ms"] = to_milliseconds(event.elapsed_seconds).into();
    fields
}
