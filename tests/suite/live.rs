//! Live runs that need a real Chromium.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::mock_server::{FRONT_DESK_ROWS, MockServer, build_front_desk_sandbox};
use crate::support::{Sandbox, ScriptRunner};

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn stores_same_records_via_api_dom_and_visual() {
    for (via, clause_index) in [("api", 0), ("dom", 1), ("visual", 2)] {
        let server = MockServer::start_default();
        let sandbox = Sandbox::with_ocr_models();
        sandbox.write_file("program.yaml", std::fs::read(build_front_desk_sandbox().get_path("program.yaml")).unwrap());
        let mut debugger = server.open_attended(&sandbox, "program.yaml", &["--via", via]);
        let reply = debugger.run_script("continue");
        assert_eq!(
            (&reply["stopped"], server.list_stored_notes()),
            (&json!("end"), FRONT_DESK_ROWS.map(String::from).into()),
            "{via}: {reply}"
        );
        let route_clauses = debugger.run_script("goto 5; why")["evidence"]["judgements"][0]["clauses"].take();
        assert_eq!(
            (&route_clauses[clause_index]["clause"], &route_clauses[clause_index]["truth"]),
            (&json!(via), &json!("true")),
            "{route_clauses}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn attaches_to_running_browser_and_leaves_it_open() {
    let server = MockServer::start_default();
    let sandbox = build_front_desk_sandbox();
    let browser_flags = "--headless --window-size=1280,900 --no-first-run --disable-background-networking --disable-component-update --disable-sync --remote-debugging-port=0";
    let mut command = Command::new(flowstep::drivers::browser::find_browser_executable().unwrap());
    command.args(browser_flags.split(' ')).args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let mut browser = command
        .arg(format!("--user-data-dir={}", sandbox.get_path("profile").display()))
        .arg(&server.url)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let port = crate::support::wait_until(|| {
        let port_file_text = std::fs::read_to_string(sandbox.get_path("profile/DevToolsActivePort"))
            .ok()
            .filter(|_| !server.list_requests("GET /api").is_empty())?;
        Some(port_file_text.lines().next()?.to_owned())
    });
    let flags = ["--via", "dom", "--browser-cdp-endpoint", &format!("http://127.0.0.1:{port}")];
    let reply = server.open_attended(&sandbox, "program.yaml", &flags).run_script("step 9; rewind 3; continue");
    let is_running = browser.try_wait().unwrap().is_none();
    crate::support::send_signal(browser.id(), rustix::process::Signal::TERM);
    browser.wait().unwrap();
    assert_eq!(
        (&reply["stopped"], is_running, server.list_stored_notes()),
        (&json!("end"), true, FRONT_DESK_ROWS.map(String::from).into()),
        "{reply}"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn runs_live_demo_with_only_a_browser() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_flowstep(&["demo", "front-desk", "-x", "step 9"]).exit_code, 0);
    let resumed = sandbox.run_flowstep(&["resume", "last"]);
    assert_eq!(resumed.exit_code, 0, "{}{}", resumed.stdout, resumed.stderr);
    assert_eq!(sandbox.run_flowstep(&["debug", "last", "-x", "writes"]).stdout.matches("confirmed").count(), 3);
}
