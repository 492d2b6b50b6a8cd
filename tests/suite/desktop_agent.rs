//! The Windows driver against a mock agent that fails in each way, and the settings of all desktops.

use std::sync::{Arc, Mutex};

use flowstep::vision::{ColorImage, decode_png, encode_png};
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::support::{ProcessOutput, Sandbox, ScriptRunner};

const FINGERPRINT: &str = "f00d";
const TYPE_STEP: &str = "{id: type, action: type, param: note, anchor: {structural: {automation_id: note}}}";
const SAVE_STEP: &str = "{id: save, action: click, anchor: {structural: {automation_id: save}}, risk: irreversible}";

#[derive(Default)]
struct AgentState {
    note: String,
    /// The number of characters that the field takes, if that is limited.
    max_length: Option<usize>,
    application: &'static str,
    /// The body of each request that acts.
    actions: Vec<Value>,
    /// The status and the body that answer a click on Save, in place of a receipt.
    save_reply: Option<(u16, String)>,
    stops_after_save: bool,
}

struct MockAgent {
    url: String,
    state: Arc<Mutex<AgentState>>,
    server: Arc<Server>,
}

fn build_receipt(operation: &str, fingerprint: Option<&str>) -> Value {
    json!({"status": "delivered", "operation": operation, "native": fingerprint.is_some(), "target_fingerprint": fingerprint})
}

impl AgentState {
    /// The frame has one black pixel for each character of the note.
    fn draw_frame(&self) -> Vec<u8> {
        let is_ink = |x, y| y == 20 && (10..10 + self.note.len()).contains(&(x as usize));
        encode_png(&ColorImage::from_fn(200, 100, |x, y| image::Rgb([if is_ink(x, y) { 0 } else { 255 }; 3])))
    }

    fn count_saves(&self) -> usize {
        self.actions.iter().filter(|action| action["locator"]["automation_id"] == "save").count()
    }

    fn handle_request(&mut self, path: &str, body: Value) -> (u16, Vec<u8>) {
        let input = if path == "/input/guarded" { &body["input"] } else { &body };
        if path.starts_with("/input") || path == "/uia/act" {
            self.actions.push(input.clone());
        }
        let reply = match (path, body["locator"]["automation_id"].as_str()) {
            ("/screenshot", _) if self.stops_after_save && self.count_saves() > 0 => return (503, Vec::new()),
            ("/screenshot", _) => return (200, self.draw_frame()),
            ("/context/identity", _) => json!({"application": self.application}),
            ("/uia/find", _) => {
                json!({"truncated": false, "candidates": [{"bounds": [5, 10, 195, 30], "fingerprint": FINGERPRINT}]})
            }
            ("/uia/read", _) => json!({"text": self.note}),
            ("/uia/act", Some("note")) => json!({"receipt": build_receipt("uia_focus", Some(FINGERPRINT))}),
            ("/uia/act", _) if let Some((status, text)) = self.save_reply.clone() => return (status, text.into()),
            ("/uia/act", _) => json!({"receipt": build_receipt("uia_invoke", Some(FINGERPRINT))}),
            _ => {
                self.note.push_str(input["text"].as_str().unwrap_or_default());
                self.note.truncate(self.max_length.unwrap_or(usize::MAX));
                build_receipt(&format!("physical_{}", input["action"].as_str().unwrap_or_default()), None)
            }
        };
        (200, reply.to_string().into())
    }
}

impl MockAgent {
    /// `on_request` runs before each reply.
    fn start_agent(state: AgentState, on_request: impl Fn(&AgentState) + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let agent = Self { url: format!("http://{}", server.server_addr()), state: Arc::new(state.into()), server };
        let (server, state) = (agent.server.clone(), agent.state.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body = serde_json::from_reader(request.as_reader()).unwrap_or_default();
                let mut state = state.lock().unwrap();
                let (status, reply) = state.handle_request(request.url(), body);
                on_request(&state);
                request.respond(Response::from_data(reply).with_status_code(status)).unwrap();
            }
        });
        agent
    }

    fn from_state(state: AgentState) -> Self {
        Self::start_agent(state, |_| {})
    }

    fn list_flags(&self) -> [&str; 4] {
        ["--backend", "windows", "--agent-url", &self.url]
    }

    /// Runs the sandbox's program, and returns the exit status and `why`.
    fn run_program(&self, sandbox: &Sandbox) -> (i32, Value) {
        let exit_code = sandbox.run_flowstep(&[&["run", "program.yaml"], &self.list_flags()[..]].concat()).exit_code;
        (exit_code, sandbox.run_flowstep(&["why", "last", "--json"]).parse_json())
    }
}

impl Drop for MockAgent {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn build_sandbox(note: &str, steps: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", format!("params: {{note: {note}}}\nsteps: [{}]", steps.join(", ")));
    sandbox
}

fn list_write_statuses(sandbox: &Sandbox) -> String {
    sandbox.run_flowstep(&["debug", "last", "-x", "writes"]).stdout
}

#[test]
fn forgets_refused_write_and_never_repeats_uncertain_one() {
    let build_error = |code: &str| json!({"status": "error", "code": code, "error": "no"}).to_string();
    let other_receipt = json!({"receipt": build_receipt("uia_invoke", Some("beef"))}).to_string();
    for (save_reply, expected_cause) in [
        ((409, build_error("stale_target")), "target_stale"),
        ((409, build_error("native_action_failed")), "native_action_failed"),
        ((400, build_error("invalid_schema")), "agent_rejection"),
        ((409, "<html>from a proxy</html>".to_owned()), "delivery_uncertain"),
        ((500, build_error("operation_failed")), "delivery_uncertain"),
        ((200, other_receipt), "delivery_uncertain"),
    ] {
        let agent = MockAgent::from_state(AgentState { save_reply: Some(save_reply), ..AgentState::default() });
        let sandbox = build_sandbox("unused", &[SAVE_STEP]);
        let (exit_code, explanation) = agent.run_program(&sandbox);
        assert_eq!((exit_code, &explanation["cause"]), (1, &json!(expected_cause)));
        assert_eq!(agent.state.lock().unwrap().count_saves(), 1);

        agent.state.lock().unwrap().save_reply = None;
        sandbox.run_flowstep(&["resume", "last"]);
        let expected_count = if expected_cause == "delivery_uncertain" { 1 } else { 2 };
        assert_eq!(agent.state.lock().unwrap().count_saves(), expected_count, "{explanation}");
    }
}

#[test]
fn leaves_outcome_unknown_if_agent_dies_during_write() {
    let save_reply = Some((503, String::new()));
    let agent = MockAgent::from_state(AgentState { save_reply, stops_after_save: true, ..AgentState::default() });
    let sandbox = build_sandbox("unused", &[SAVE_STEP]);
    assert_eq!(agent.run_program(&sandbox).0, 1);
    assert!(list_write_statuses(&sandbox).contains("outcome unknown"), "{}", list_write_statuses(&sandbox));
    assert_eq!(agent.run_program(&sandbox).0, 2);
    assert_eq!(agent.state.lock().unwrap().count_saves(), 1);
}

#[test]
fn counts_typing_as_possible_write_and_native_focus_as_none() {
    let agent = MockAgent::from_state(AgentState::default());
    let focus_step = "{id: focus, action: click, anchor: {structural: {automation_id: note}}}";
    let sandbox = build_sandbox("Reorder the brass hinges", &[focus_step, "{id: type, action: type, param: note}"]);
    assert_eq!(agent.run_program(&sandbox).0, 0);
    assert_eq!(agent.state.lock().unwrap().note, "Reorder the brass hinges");
    let statuses = list_write_statuses(&sandbox);
    assert!(statuses.matches("possible write").count() == 1 && !statuses.contains("focus"), "{statuses}");
}

#[test]
fn withholds_save_after_field_truncated_text() {
    let agent = MockAgent::from_state(AgentState { max_length: Some(20), ..AgentState::default() });
    let (exit_code, explanation) =
        agent.run_program(&build_sandbox("Reorder the brass hinges", &[TYPE_STEP, SAVE_STEP]));
    assert_eq!((exit_code, &explanation["hazards"][0]["kind"]), (1, &json!("misdirected_input")), "{explanation}");
    assert_eq!(agent.state.lock().unwrap().count_saves(), 0);
}

#[test]
fn withholds_key_from_other_application() {
    let agent = MockAgent::from_state(AgentState { application: "stockroom", ..AgentState::default() });
    let sandbox = build_sandbox("Reorder", &[TYPE_STEP, "{action: key, key: ControlOrMeta+S}"]);
    let mut debugger = sandbox.try_open_target("program.yaml", &agent.list_flags()).unwrap();
    debugger.run_script("step");
    agent.state.lock().unwrap().application = "terminal";
    assert_eq!(debugger.run_script("step; why")["cause"], "wrong_window");
    agent.state.lock().unwrap().application = "stockroom";
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    let state = agent.state.lock().unwrap();
    let chords: Vec<_> = state.actions.iter().filter_map(|action| action.get("keys")).collect();
    assert_eq!(chords, [&json!(["ctrl", "s"])]);
}

#[test]
fn stops_typing_at_interrupt() {
    let interrupt = Arc::new(std::sync::OnceLock::<Arc<std::sync::atomic::AtomicBool>>::new());
    let agent_interrupt = interrupt.clone();
    let agent = MockAgent::start_agent(AgentState::default(), move |state| {
        let flag = agent_interrupt.get().filter(|_| !state.note.is_empty());
        flag.inspect(|flag| flag.store(true, std::sync::atomic::Ordering::Relaxed));
    });
    let sandbox = build_sandbox("Reorder the brass hinges", &[TYPE_STEP, SAVE_STEP]);
    let mut debugger = sandbox.try_open_target("program.yaml", &agent.list_flags()).unwrap();
    interrupt.set(debugger.get_interrupt_flag()).unwrap();
    debugger.run_script("continue");
    let state = agent.state.lock().unwrap();
    assert_eq!((&*state.note, state.count_saves()), ("Reorder the brass hi", 0));
}

#[test]
fn blanks_echo_of_secret_in_stored_frames() {
    let agent = MockAgent::from_state(AgentState::default());
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "program.yaml",
        format!("steps: [{}, {SAVE_STEP}]", TYPE_STEP.replace("param:", "secret: true, param:")),
    );
    let mut process = sandbox.build_process(&[&["run", "program.yaml", "--json"], &agent.list_flags()[..]].concat());
    let output = ProcessOutput::from(process.env("OPENADAPT_FLOW_SECRET_NOTE", "qzx-71-wvk").output().unwrap());
    assert_eq!((output.exit_code, &*agent.state.lock().unwrap().note), (0, "qzx-71-wvk"), "{}", output.stdout);
    let frame_directory =
        sandbox.get_path(&format!("home/runs/{}/frames", output.parse_json()["run"].as_str().unwrap()));
    let frames = std::fs::read_dir(frame_directory).unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    let darkest_values: Vec<_> = frames.map(|png| *decode_png(&png).unwrap().iter().min().unwrap()).collect();
    assert_eq!(darkest_values.iter().min(), Some(&128));
    assert!(!sandbox.has_stored_text("qzx-71"));
}

#[test]
fn refuses_unusable_desktop_settings_before_connecting() {
    let contract = "remote_frame_contract: {frame_width: 80, frame_height: 60, volatile_regions: [[70, 0, 20, 9]]}";
    for (surface, backend, expected_message) in [
        ("null", "kind: macos, macos_app: Notes", "does not support the backend \"macos\""),
        ("citrix", "", "does not support the backend \"citrix\""),
        ("null", "kind: rdp, rdp_window: mstsc", "does not support `rdp_window`"),
        ("null", "kind: window", "did you mean `windows`"),
        ("linux", "linux_app: stockroom", "--linux-window-title"),
        ("null", "kind: windows, agent_url: 'http://desktop.invalid'", "needs an https address"),
        ("null", "kind: windows, agent_url: 'https://localhost', agent_tls_pin: abc", "is not a hash"),
        ("null", "kind: rdp, rdp_host: 'localhost:3390'", "backend.rdp_port"),
        ("null", &format!("kind: RDP, rdp_host: localhost, {contract}"), "is not inside the frame"),
        ("windows", "kind: rdp, rdp_host: localhost", "--allow-surface-override"),
        ("rdp", "kind: web, url: 'http://localhost'", "recorded on the surface rdp"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file("program.yaml", format!("surface: {surface}\nsteps: [{SAVE_STEP}]"));
        sandbox.write_file("deploy.yaml", format!("backend: {{{backend}}}"));
        let output = sandbox.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml"]);
        assert!(output.exit_code == 2 && output.stderr.contains(expected_message), "{backend}: {}", output.stderr);
    }
}
