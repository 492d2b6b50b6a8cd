//! A mock web app on loopback. A test can inspect, delay or fail each request.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::{Sandbox, get_project_path};

#[derive(Debug, Clone)]
pub struct MockRequest {
    /// The method and the URL, as in `GET /path?query`.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

pub type SharedNotes = Arc<Mutex<Vec<Value>>>;
/// A status code, and the body or, for a redirect, the `Location` header.
pub type MockResponse = (u16, String);

pub struct MockServer {
    pub url: String,
    pub notes: SharedNotes,
    request_log: Arc<Mutex<Vec<MockRequest>>>,
    listener: Arc<Server>,
}

pub const FRONT_DESK_ROWS: [&str; 3] =
    ["A-104 Recheck blood pressure", "B-221 Order knee imaging", "C-317 Call about lab results"];

/// Handles `request` as the app of the `front-desk` sample does.
pub fn handle_default_request(request: &MockRequest, notes: &SharedNotes) -> MockResponse {
    let mut notes = notes.lock().unwrap();
    let body = match request.line.split('?').next().unwrap() {
        "GET /" => std::fs::read_to_string(get_project_path("samples/front-desk/app.html")).unwrap(),
        "GET /api/notes" => json!({"records": *notes}).to_string(),
        "POST /api/notes" => {
            let mut note: Value = serde_json::from_str(&request.body).unwrap();
            note["id"] = json!(fastrand::u32(..));
            notes.push(note);
            "{}".to_owned()
        }
        line if let Some(id) = line.strip_prefix("DELETE /api/notes/") => {
            notes.retain(|note| note["id"].as_u64() != id.parse().ok());
            "{}".to_owned()
        }
        _ => return (404, String::new()),
    };
    (200, body)
}

impl MockServer {
    /// Starts a server. A request for which `handler` returns `None` goes to `handle_default_request`.
    pub fn from_handler(
        handler: impl Fn(&MockRequest, &SharedNotes) -> Option<MockResponse> + Send + Sync + 'static,
    ) -> Self {
        let listener = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let server = Self {
            url: format!("http://{}/", listener.server_addr()),
            notes: SharedNotes::default(),
            request_log: Arc::default(),
            listener,
        };
        let listener = server.listener.clone();
        let notes = server.notes.clone();
        let request_log = server.request_log.clone();
        let handler = Arc::new(handler);
        std::thread::spawn(move || {
            for mut http_request in listener.incoming_requests() {
                let notes = notes.clone();
                let request_log = request_log.clone();
                let handler = handler.clone();
                std::thread::spawn(move || {
                    let request = MockRequest {
                        line: format!("{} {}", http_request.method(), http_request.url()),
                        headers: http_request
                            .headers()
                            .iter()
                            .map(|header| (header.field.to_string().to_lowercase(), header.value.to_string()))
                            .collect(),
                        body: std::io::read_to_string(http_request.as_reader()).unwrap_or_default(),
                    };
                    request_log.lock().unwrap().push(request.clone());
                    let (status, body) =
                        handler(&request, &notes).unwrap_or_else(|| handle_default_request(&request, &notes));
                    let header = if status / 100 == 3 {
                        ("Location", &*body)
                    } else if status == 401 {
                        ("WWW-Authenticate", "Basic realm=\"staff\"")
                    } else if request.line.ends_with(".js") {
                        ("Content-Type", "text/javascript")
                    } else {
                        ("Content-Type", "text/html; charset=utf-8")
                    };
                    let header = Header::from_bytes(header.0, header.1).unwrap();
                    let response = Response::from_string(body).with_status_code(status).with_header(header);
                    // The client may have disconnected or been killed.
                    let _ = http_request.respond(response);
                });
            }
        });
        server
    }

    pub fn start_default() -> Self {
        Self::from_handler(|_, _| None)
    }

    /// Starts a server with `pages`, which are pairs of path and HTML body. The request method is ignored.
    pub fn from_pages(pages: &'static [(&str, &str)]) -> Self {
        Self::from_handler(|request, _| {
            let path = request.line.split([' ', '?']).nth(1)?;
            pages
                .iter()
                .find(|(page_path, _)| *page_path == path)
                .map(|(_, page)| (200, format!("<!doctype html><body style='font: 20px sans-serif'>{page}")))
        })
    }

    pub fn list_requests(&self, line_prefix: &str) -> Vec<MockRequest> {
        self.request_log
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.line.starts_with(line_prefix))
            .cloned()
            .collect()
    }

    /// Returns each stored note as `CHART TEXT`.
    pub fn list_stored_notes(&self) -> Vec<String> {
        let format_note =
            |note: &Value| format!("{} {}", note["chart"].as_str().unwrap(), note["note"].as_str().unwrap());
        self.notes.lock().unwrap().iter().map(format_note).collect()
    }

    /// Writes `deploy.yaml` with this server as the app, the API and the record store. Returns the file's path.
    pub fn write_deployment(&self, sandbox: &Sandbox) -> String {
        let url = &self.url;
        let effects = format!("{{kind: rest, base_url: {url:?}, records_path: /api/notes, poll_interval_s: 0.02}}");
        sandbox.write_file(
            "deploy.yaml",
            format!("backend: {{url: {url:?}}}\nactuation: {{api: true, base_url: {url:?}}}\neffects: {effects}\n"),
        )
    }

    /// Opens `target` against this server in attended mode, with `hold off` so that it does not pause before writes.
    pub fn open_attended(&self, sandbox: &Sandbox, target: &str, flags: &[&str]) -> flowstep::debugger::Debugger {
        let mut debugger =
            sandbox.try_open_target(target, &[&["--config", &self.write_deployment(sandbox)], flags].concat()).unwrap();
        debugger.set_attended();
        crate::support::ScriptRunner::run_script(&mut debugger, "hold off");
        debugger
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.listener.unblock();
    }
}

/// Creates a sandbox with the `front-desk` sample, whose effect checks time out after 0.2 seconds.
pub fn build_front_desk_sandbox() -> Sandbox {
    let sandbox = Sandbox::from_sample("front-desk");
    sandbox.edit_file("program.yaml", "count_new_only: true", "count_new_only: true\n              timeout_s: 0.2");
    sandbox
}
