//! `flowstep dap`, driven through its standard streams as an editor drives it.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::build_api_sandbox;
use crate::mock_server::{FRONT_DESK_ROWS, MockServer};
use crate::support::{Sandbox, wait_until};

const PROGRAM: &str = r#"data_sources:
  rows: {rows: [{memo: first}, {memo: second}, {memo: third}]}
program:
  states:
    each_row:
      loop: {relation: rows, body: add_memo}
      transitions: [done]
    done: {outcome: success}
subflows:
  add_memo:
    states:
      fill:
        step: {action: type, param: memo}
        transitions: [add]
      add:
        step:
          action: wait
          guard: memo == "first" or memo == "second"
        transitions: [added]
      added: {outcome: success}
"#;

struct DapClient {
    adapter: Child,
    messages: Receiver<Value>,
    events: VecDeque<Value>,
    last_sequence_number: u32,
}

impl DapClient {
    fn launch_program(sandbox: &Sandbox, program: &str, flags: &[&str]) -> Self {
        let mut adapter = sandbox.build_process(&["dap"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(adapter.stdout.take().unwrap());
        let (sender, messages) = channel();
        std::thread::spawn(move || -> Option<()> {
            loop {
                let headers: Vec<_> = output.by_ref().lines().take(2).map_while(Result::ok).collect();
                let mut body = vec![0; headers.first()?.strip_prefix("Content-Length: ")?.parse().ok()?];
                output.read_exact(&mut body).ok()?;
                sender.send(serde_json::from_slice(&body).ok()?).ok()?;
            }
        });
        let mut client = Self { adapter, messages, events: VecDeque::new(), last_sequence_number: 0 };
        client.call_request("initialize", json!({"adapterID": "flowstep"}));
        client.call_request("launch", json!({"program": program, "args": flags}));
        client.wait_for_event("initialized");
        client
    }

    fn send_request(&mut self, command: &str, arguments: Value) {
        self.last_sequence_number += 1;
        let request =
            json!({"seq": self.last_sequence_number, "type": "request", "command": command, "arguments": arguments});
        let body = request.to_string();
        write!(self.adapter.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    fn receive_message(&self) -> Value {
        self.messages.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    fn try_request(&mut self, command: &str, arguments: Value) -> Value {
        self.send_request(command, arguments);
        loop {
            match self.receive_message() {
                message if message["request_seq"] == self.last_sequence_number => return message,
                message => self.events.push_back(message),
            }
        }
    }

    #[track_caller]
    fn call_request(&mut self, command: &str, arguments: Value) -> Value {
        let mut response = self.try_request(command, arguments);
        assert_eq!(response["success"], true, "{response}");
        response["body"].take()
    }

    fn wait_for_event(&mut self, name: &str) -> Value {
        loop {
            let mut event = self.events.pop_front().unwrap_or_else(|| self.receive_message());
            if event["event"] == name {
                return event["body"].take();
            }
        }
    }

    /// Waits for a stop, and returns its reason and its frames with their lines.
    fn describe_stop(&mut self) -> String {
        let reason = self.wait_for_event("stopped")["reason"].take();
        let trace = self.call_request("stackTrace", json!({"threadId": 1}));
        let frames = trace["stackFrames"].as_array().unwrap().iter();
        let frames: Vec<_> =
            frames.map(|frame| format!("{}:{}", frame["name"].as_str().unwrap(), frame["line"])).collect();
        format!("{} at {}", reason.as_str().unwrap(), frames.join(" < "))
    }

    fn resume_with(&mut self, command: &str) -> String {
        self.call_request(command, json!({"threadId": 1, "frameId": 2}));
        self.describe_stop()
    }

    fn set_breakpoints(&mut self, sandbox: &Sandbox, breakpoints: Value) -> Vec<bool> {
        let source = json!({"path": sandbox.get_path("program.yaml")});
        let body = self.call_request("setBreakpoints", json!({"source": source, "breakpoints": breakpoints}));
        body["breakpoints"].as_array().unwrap().iter().map(|breakpoint| breakpoint["verified"] == true).collect()
    }

    fn evaluate_in(&mut self, context: &str, expression: &str) -> Value {
        self.try_request("evaluate", json!({"expression": expression, "context": context}))
    }

    /// Formats the variables under `parent`, recursively.
    fn format_variables(&mut self, parent: &Value) -> String {
        if parent["variablesReference"] == 0 {
            return String::new();
        }
        let body = self.call_request("variables", json!({"variablesReference": parent["variablesReference"]}));
        let variables = body["variables"].as_array().unwrap().iter();
        let get_text = |text: &Value| text.as_str().unwrap().to_owned();
        variables
            .map(|child| {
                format!(
                    "[{} = {}{}]",
                    get_text(&child["name"]),
                    get_text(&child["value"]),
                    self.format_variables(child)
                )
            })
            .collect()
    }

    fn format_scope(&mut self, scope_index: usize) -> String {
        let body = self.call_request("scopes", json!({"frameId": 1}));
        self.format_variables(&body["scopes"][scope_index])
    }
}

impl Drop for DapClient {
    fn drop(&mut self) {
        drop(self.adapter.stdin.take());
        let _ = self.adapter.wait();
    }
}

#[test]
fn steps_in_both_directions_and_resumes_after_saved_fix() {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", PROGRAM);
    let mut client = DapClient::launch_program(&sandbox, "program.yaml", &["--dry"]);
    let breakpoints = json!([
        {"line": 14, "condition": "memo == \"second\""}, {"line": 15, "hitCondition": ">= 3"}, {"line": 9},
        {"line": 12, "condition": "meno == 1"}, {"line": 99},
    ]);
    assert_eq!(client.set_breakpoints(&sandbox, breakpoints), [true, true, false, false, false]);
    assert_eq!(client.resume_with("configurationDone"), "breakpoint at fill:12 < each_row, row 2 of 3:5");
    assert_eq!(client.format_scope(0), r#"[memo = "second"]"#);
    assert!(client.evaluate_in("watch", "memo == \"second\"")["body"]["result"].as_str().unwrap().starts_with("true"));
    assert_eq!(client.resume_with("continue"), "breakpoint at add:15 < each_row, row 3 of 3:5");
    assert_eq!(client.resume_with("stepIn"), "exception at add:18 < each_row, row 3 of 3:5");
    assert_eq!(client.call_request("exceptionInfo", json!({"threadId": 1}))["exceptionId"], "guard_false");
    let guards = client.format_scope(1);
    assert!(guards.contains(r#"[memo == "second" = false"#), "{guards}");
    assert_eq!(client.resume_with("stepBack"), "step at add:15 < each_row, row 3 of 3:5");
    assert_eq!(client.resume_with("reverseContinue"), "breakpoint at fill:12 < each_row, row 2 of 3:5");
    assert_eq!(client.resume_with("stepOut"), "step at fill:12 < each_row, row 3 of 3:5");
    assert_eq!(client.resume_with("next"), "step at add:15 < each_row, row 3 of 3:5");

    sandbox.write_file("program.yaml", format!("# Fixed.\n{}", PROGRAM.replace("== \"second\"", "!= \"\"")));
    assert_eq!(client.describe_stop(), "step at add:16 < each_row, row 3 of 3:6");
    client.set_breakpoints(&sandbox, json!([]));
    assert_eq!(client.resume_with("restartFrame"), "restart at fill:13 < each_row, row 3 of 3:6");
    assert_eq!(client.resume_with("continue"), "end at done:9");
    client.call_request("continue", json!({"threadId": 1}));
    client.wait_for_event("terminated");
    client.call_request("disconnect", json!({}));
    assert!(client.adapter.wait().unwrap().success());
}

#[test]
fn pauses_endless_run_and_opens_it_again_without_running() {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", "program:\n  states:\n    spin: {step: {action: wait}, transitions: [{guard: not (mode == \"a\"), target: spin}]}\nparams: {mode: b}");
    let mut client = DapClient::launch_program(&sandbox, "program.yaml", &["--dry", "--step-budget", "4000000000"]);
    client.call_request("configurationDone", json!({}));
    wait_until(|| sandbox.get_data_directory().list_runs().pop());
    assert_eq!(client.resume_with("pause"), "pause at spin:3");
    assert_eq!(client.resume_with("stepIn"), "step at spin:3");
    assert_eq!(client.try_request("goto", json!({}))["success"], false);
    drop(client);
    assert_eq!(DapClient::launch_program(&sandbox, "last", &[]).resume_with("configurationDone"), "entry at spin:3");
}

#[test]
fn takes_approval_only_from_console() {
    let (server, sandbox) = (MockServer::start_default(), build_api_sandbox());
    server.write_deployment(&sandbox);
    sandbox.edit_file("deploy.yaml", "effects:", "runtime: {approval_mode: each_item}\neffects:");
    let mut client = DapClient::launch_program(&sandbox, "program.yaml", &["--config", "deploy.yaml"]);
    client.evaluate_in("repl", "hold off");
    assert!(client.resume_with("configurationDone").starts_with("pause"));
    assert!(client.resume_with("continue").starts_with("pause"));
    for context in ["watch", "hover", "variables"] {
        assert_eq!(client.evaluate_in(context, "approve")["success"], false);
    }
    assert!(server.list_stored_notes().is_empty());
    assert_eq!(client.evaluate_in("repl", "approve")["success"], true);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    assert!(client.format_scope(2).contains("write 1"));
}

#[test]
fn sends_no_queued_or_further_write_after_disconnect() {
    let (release_sender, release_receiver) = channel::<()>();
    let (arrival_sender, arrival_receiver) = channel();
    let release_receiver = std::sync::Mutex::new(release_receiver);
    let server = MockServer::from_handler(move |request, _| {
        if request.line.starts_with("POST") {
            arrival_sender.send(()).unwrap();
            let _ = release_receiver.lock().unwrap().recv();
        }
        None
    });
    let sandbox = build_api_sandbox();
    let mut client =
        DapClient::launch_program(&sandbox, "program.yaml", &["--config", &server.write_deployment(&sandbox)]);
    client.evaluate_in("repl", "hold off");
    client.call_request("configurationDone", json!({}));
    arrival_receiver.recv().unwrap();
    client.send_request("continue", json!({"threadId": 1}));
    client.send_request("disconnect", json!({}));
    std::thread::sleep(Duration::from_millis(500));
    drop(release_sender);
    assert!(client.adapter.wait().unwrap().success());
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
}
