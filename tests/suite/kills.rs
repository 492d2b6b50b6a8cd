//! flowstep, or its browser, is killed at each stage of a write, and the run is resumed.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use rustix::process::{Pid, Signal, test_kill_process};

use crate::mock_server::{
    MockRequest, MockResponse, MockServer, SharedNotes, build_front_desk_sandbox, handle_default_request,
};
use crate::support::{ProcessOutput, ScriptRunner, send_signal, wait_until};

/// The stage of the second row's write at which the process is killed.
#[derive(Debug, Clone, Copy, PartialEq)]
enum KillStage {
    /// The form is half filled.
    Typing,
    /// The records are being read, and nothing has been sent.
    Baseline,
    /// The write request is in flight, and the server will not store it.
    InFlight,
    /// The record is stored, and the response has not arrived.
    Stored,
    /// The page has navigated, and the records are being read again.
    Verifying,
}

impl KillStage {
    fn is_reached(self, request: &MockRequest, note_count: usize) -> bool {
        let is_record_query =
            request.line == "GET /api/notes" && request.headers.iter().any(|(_, value)| value.starts_with("ureq"));
        match self {
            Self::Typing => request.line == "GET /typing?Order",
            Self::Baseline => is_record_query && note_count == 1,
            Self::InFlight | Self::Stored => request.line.starts_with("POST") && note_count == 1,
            Self::Verifying => is_record_query && note_count == 2,
        }
    }
}

/// Starts a server that blocks at the first request of `stage`, until the test has waited on `barrier` twice.
fn start_blocking_server(stage: KillStage, barrier: Arc<Barrier>) -> MockServer {
    let has_typed = AtomicBool::new(false);
    let has_blocked = AtomicBool::new(false);
    let has_queried = AtomicBool::new(false);
    MockServer::from_handler(move |request: &MockRequest, notes: &SharedNotes| -> Option<MockResponse> {
        if request.line == "GET /" {
            return Some((
                200,
                handle_default_request(request, notes).1
                    + "<script>oninput = ({target}) => target.value == 'Order' && fetch('/typing?Order')</script>",
            ));
        }
        has_typed.fetch_or(request.line.starts_with("GET /typing"), Ordering::SeqCst);
        let is_at_stage = has_typed.load(Ordering::SeqCst) && stage.is_reached(request, notes.lock().unwrap().len());
        // The first query checks whether the request that typing caused has changed the records.
        let is_typing_check = is_at_stage && stage == KillStage::Baseline && !has_queried.swap(true, Ordering::SeqCst);
        if !is_at_stage || is_typing_check || has_blocked.swap(true, Ordering::SeqCst) {
            return None;
        }
        let response =
            if stage == KillStage::InFlight { (503, String::new()) } else { handle_default_request(request, notes) };
        barrier.wait();
        barrier.wait();
        Some(response)
    })
}

fn kill_and_resume(stage: KillStage, kills_browser: bool) {
    let barrier = Arc::new(Barrier::new(2));
    let sandbox = build_front_desk_sandbox();
    let server = start_blocking_server(stage, barrier.clone());
    let browser_path = flowstep::drivers::browser::find_browser_executable().unwrap();
    let wrapper_path = sandbox.write_file(
        "browser.sh",
        format!("#!/bin/sh\necho $$ > browser.pid\nexec '{}' \"$@\"\n", browser_path.display()),
    );
    std::fs::set_permissions(&wrapper_path, PermissionsExt::from_mode(0o700)).unwrap();
    let mut process = sandbox.build_process(&[
        "run",
        "program.yaml",
        "--config",
        &server.write_deployment(&sandbox),
        "--via",
        "dom",
        "--json",
    ]);
    let child = process.env("FLOWSTEP_BROWSER", &wrapper_path).stdout(Stdio::piped()).spawn().unwrap();
    barrier.wait();
    let browser_pid: u32 = std::fs::read_to_string(sandbox.get_path("browser.pid")).unwrap().trim().parse().unwrap();
    send_signal(if kills_browser { browser_pid } else { child.id() }, Signal::KILL);
    barrier.wait();
    let output = child.wait_with_output().unwrap();
    if kills_browser {
        assert_eq!(ProcessOutput::from(output).parse_json()["halt_kind"], "browser_lost", "{stage:?}");
    }
    // The browser exits whenever flowstep does. A zombie process has an empty command line.
    let has_browser_exited = || {
        test_kill_process(Pid::from_raw(browser_pid as i32).unwrap()).is_err()
            || std::fs::read(format!("/proc/{browser_pid}/cmdline")).is_ok_and(|line| line.is_empty())
    };
    wait_until(|| has_browser_exited().then_some(()));

    let report = sandbox.run_flowstep(&["resume", "last", "--json"]).parse_json();
    if matches!(stage, KillStage::Typing | KillStage::InFlight) {
        assert!(
            report["halt_kind"] == "standing_write" && report["reason"].as_str().unwrap().contains("outcome unknown"),
            "{stage:?}: {report}"
        );
        assert_eq!(server.list_stored_notes(), crate::mock_server::FRONT_DESK_ROWS[..1], "{stage:?}");
        assert_eq!(
            server.open_attended(&sandbox, "last", &[]).run_script("consent again 2; continue")["stopped"],
            "end",
            "{stage:?}"
        );
    } else {
        assert_eq!(report["outcome"], "success", "{stage:?}: {report}");
    }
    assert_eq!(server.list_stored_notes(), crate::mock_server::FRONT_DESK_ROWS, "{stage:?}");
}

const STAGES: [KillStage; 5] =
    [KillStage::Typing, KillStage::Baseline, KillStage::InFlight, KillStage::Stored, KillStage::Verifying];

#[test]
#[ignore = "needs Chromium"]
fn resumes_without_duplicate_or_blank_record_after_flowstep_is_killed() {
    STAGES.into_iter().for_each(|stage| kill_and_resume(stage, false));
}

#[test]
#[ignore = "needs Chromium"]
fn resumes_without_duplicate_or_blank_record_after_browser_is_killed() {
    STAGES.into_iter().for_each(|stage| kill_and_resume(stage, true));
}
