//! The `front-desk` app on either driver: in Chromium, or in memory. Both store their notes in one mock server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flowstep::debugger::Debugger;
use flowstep::drivers::fake::{FakeCapabilities, FakeDriver, FakeElement, FakeEvent, FakePage};
use serde_json::json;

use crate::mock_server::{MockRequest, MockResponse, MockServer, SharedNotes, handle_default_request};
use crate::support::Sandbox;

const CLEAR_BUTTON: &str = "<button id=clear style='position: fixed; top: 0; right: 0' onclick=\"fetch('/clear', {method: 'POST'})\">Clear</button>";

#[derive(Clone, Copy)]
pub enum DriverKind {
    Chromium,
    Fake(FakeCapabilities),
}

pub struct TestApp {
    pub server: MockServer,
    pub fake_driver: Option<FakeDriver>,
    pub state: Arc<TestAppState>,
}

#[derive(Default)]
pub struct TestAppState {
    /// If true, the app shows a sign-in form, whose POST request starts a session.
    pub requires_sign_in: AtomicBool,
    /// If true, the fake driver's connection is lost once the next note has been stored.
    pub disconnects_after_save: AtomicBool,
    /// The method and path of each write that the app has received, in order.
    pub writes: std::sync::Mutex<Vec<&'static str>>,
    is_signed_in: AtomicBool,
}

impl TestAppState {
    /// Applies the write with this `request_line`, other than the storing of a note.
    fn apply_write(&self, request_line: &'static str, notes: &SharedNotes) {
        self.writes.lock().unwrap().push(request_line);
        if request_line == "POST /clear" {
            notes.lock().unwrap().pop();
        }
    }

    fn handle_request(&self, request: &MockRequest, notes: &SharedNotes) -> Option<MockResponse> {
        let is_signed_out =
            self.requires_sign_in.load(Ordering::SeqCst) && request.headers.iter().all(|(name, _)| name != "cookie");
        let (write, page) = match &*request.line {
            "GET /" if is_signed_out => {
                (None, "<form method=post action=/in><button>Sign in</button></form>".to_owned())
            }
            "GET /" => (None, handle_default_request(request, notes).1 + CLEAR_BUTTON + "<a id=pay href=/pay>Pay</a>"),
            "POST /in" => (Some("POST /in"), "<script>document.cookie = 'in=1'; location = '/'</script>".to_owned()),
            "POST /clear" => (Some("POST /clear"), String::new()),
            "GET /pay" => (Some("GET /pay"), "Paid <a id=back href=/>Back</a>".to_owned()),
            _ => return None,
        };
        if let Some(request_line) = write {
            self.apply_write(request_line, notes);
        }
        Some((200, page))
    }

    fn handle_event(&self, event: FakeEvent, page: &mut FakePage, notes: &SharedNotes) {
        let mut send_post = |request_line: &'static str| {
            page.request_log.mutating_requests.push(request_line.to_owned());
            self.apply_write(request_line, notes);
        };
        let next_address = match event {
            FakeEvent::Reset => return self.is_signed_in.store(false, Ordering::SeqCst),
            FakeEvent::Load => return self.render_page(page, notes),
            FakeEvent::Click("new") => "/#new",
            FakeEvent::Click("pay") => "/pay",
            FakeEvent::Click("back") => "/",
            FakeEvent::Click("clear") => return send_post("POST /clear"),
            FakeEvent::Click("in") => {
                send_post("POST /in");
                self.is_signed_in.store(true, Ordering::SeqCst);
                "/"
            }
            FakeEvent::Click("save") | FakeEvent::Key("Enter") => {
                send_post("POST /api/notes");
                let get_value = |id: &str| page.elements.iter().find(|element| &*element.id == id)?.value.clone();
                let note = json!({"id": fastrand::u32(..), "chart": get_value("chart"), "note": get_value("note")});
                notes.lock().unwrap().push(note);
                page.is_disconnected = self.disconnects_after_save.swap(false, Ordering::SeqCst);
                "/#filed"
            }
            FakeEvent::Click(_) | FakeEvent::Key(_) => return,
        };
        page.url = page.url.as_ref().and_then(|url| url.join(next_address).ok());
        page.focused_id = None;
        self.render_page(page, notes);
    }

    fn render_page(&self, page: &mut FakePage, notes: &SharedNotes) {
        let url = page.url.clone().unwrap();
        let is_signed_out = self.requires_sign_in.load(Ordering::SeqCst) && !self.is_signed_in.load(Ordering::SeqCst);
        let mut elements =
            vec![("new", "link", "Start an entry"), ("clear", "button", "Clear"), ("pay", "link", "Pay")];
        match (url.path(), url.fragment()) {
            _ if is_signed_out => elements = vec![("in", "button", "Sign in")],
            ("/pay", _) => {
                page.request_log.has_direct_navigation = true;
                self.apply_write("GET /pay", notes);
                elements = vec![("back", "link", "Back")];
            }
            (_, Some("new")) => elements.extend([
                ("title", "heading", "For the care team"),
                ("chart", "textbox", "Chart number"),
                ("note", "textbox", "Message"),
                ("save", "button", "File it"),
            ]),
            (_, Some("filed")) => elements.push(("status", "status", "Thank you, that is stored.")),
            _ => {}
        }
        let build_element = |(id, role, label): (&str, &str, &str)| FakeElement {
            id: id.into(),
            role: role.into(),
            label: label.into(),
            value: (role == "textbox").then(String::new),
        };
        page.elements = elements.into_iter().map(build_element).collect();
    }
}

impl TestApp {
    pub fn new(driver_kind: DriverKind) -> Self {
        let state = Arc::<TestAppState>::default();
        let server_state = state.clone();
        let server = MockServer::from_handler(move |request, notes| server_state.handle_request(request, notes));
        let fake_driver = match driver_kind {
            DriverKind::Chromium => None,
            DriverKind::Fake(capabilities) => {
                let state = state.clone();
                let notes = server.notes.clone();
                let driver = FakeDriver::new(capabilities, move |event, page| state.handle_event(event, page, &notes));
                driver.open_page(server.url.parse().unwrap());
                Some(driver)
            }
        };
        Self { server, fake_driver, state }
    }

    /// Opens `target` in attended mode, with every step on the screen.
    pub fn open_target(&self, sandbox: &Sandbox, target: &str) -> Debugger {
        let mut debugger = self.server.open_attended(sandbox, target, &["--via", "dom"]);
        if let Some(driver) = &self.fake_driver {
            debugger.get_app_connection_mut().set_driver_factory(Arc::new(driver.clone()));
        }
        debugger
    }

    pub fn count_writes(&self, request_line: &str) -> usize {
        self.state.writes.lock().unwrap().iter().filter(|write| **write == request_line).count()
    }
}
