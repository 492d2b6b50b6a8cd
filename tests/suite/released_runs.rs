//! Live runs that a released version stored load completely, resume, and block a repeat of their writes.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::mock_server::MockServer;
use crate::support::{Sandbox, copy_directory, get_project_path};

/// The JSON keys whose values are sentences, which may change between releases.
const MESSAGE_KEYS: [&str; 14] = [
    "summary", "message", "advice", "leads", "remarks", "reason", "hint", "status", "evidence", "recorded", "now",
    "left", "right", "format",
];

fn get_fixture_path(fixture: &str, name: &str) -> PathBuf {
    get_project_path("tests/data/format-1-live").join(fixture).join(name)
}

/// Copies the stored run, its export and its program into `sandbox`, and starts a server with the run's records.
fn restore_fixture(fixture: &str, sandbox: Sandbox) -> (Sandbox, MockServer) {
    copy_directory(&get_fixture_path(fixture, "runs"), &sandbox.get_path("home/runs"));
    for name in ["run.flowstep", "program.yaml"] {
        sandbox.write_file(name, std::fs::read(get_fixture_path(fixture, name)).unwrap());
    }
    let server = MockServer::start_default();
    *server.notes.lock().unwrap() =
        serde_json::from_slice(&std::fs::read(get_fixture_path(fixture, "records.json")).unwrap()).unwrap();
    (sandbox, server)
}

/// Asserts that `actual` has every key and value of `released`. It may have more keys.
fn assert_superset(actual: &Value, released: &Value, path: &str) {
    match released {
        Value::Object(entries) => {
            for (key, value) in entries {
                assert!(actual.get(key).is_some(), "{path}.{key} is missing");
                if !MESSAGE_KEYS.contains(&&**key) && key != "updated" {
                    assert_superset(&actual[key], value, &format!("{path}.{key}"));
                }
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_superset(&actual[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, released, "{path}"),
    }
}

fn assert_released_output(fixture: &str, sandbox: Sandbox) {
    let (sandbox, _) = restore_fixture(fixture, sandbox);
    for line in std::fs::read_to_string(get_fixture_path(fixture, "released.jsonl")).unwrap().lines() {
        let released: Value = serde_json::from_str(line).unwrap();
        let arguments: Vec<_> =
            released["arguments"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap()).collect();
        let output = sandbox.run_flowstep(&[&arguments[..], &["--json"]].concat());
        let json_lines: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(output.exit_code, released["status"], "{arguments:?}: {}", output.stderr);
        assert_superset(&json!(json_lines), &released["output"], &arguments.join(" "));
    }
}

/// Resumes the run and its export. Row 3 was stored just before the kill, so only row 4 may be sent, once.
fn assert_resumes_once(fixture: &str, sandbox: Sandbox) {
    let (sandbox, server) = restore_fixture(fixture, sandbox);
    let config = server.write_deployment(&sandbox);
    for target in ["last", "run.flowstep"] {
        let report = sandbox.run_flowstep(&["resume", target, "--config", &config, "--json"]).parse_json();
        assert_eq!(
            (&report["outcome"], &report["rows"]["total"]),
            (&json!("success"), &json!(4)),
            "{target}: {report}"
        );
        assert_eq!(
            server.list_requests("POST").iter().map(|request| request.body.contains("D-408")).collect::<Vec<_>>(),
            [true]
        );
    }
}

#[test]
fn prints_released_json_for_api_run() {
    assert_released_output("api", Sandbox::new());
}

#[test]
#[ignore = "needs the OCR models"]
fn prints_released_json_for_browser_run() {
    assert_released_output("browser", Sandbox::with_ocr_models());
}

#[test]
fn resumes_released_api_run_and_its_export() {
    assert_resumes_once("api", Sandbox::new());
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn resumes_released_browser_run_and_its_export() {
    assert_resumes_once("browser", Sandbox::with_ocr_models());
}

#[test]
fn blocks_new_run_with_writes_of_unopened_released_run() {
    let (sandbox, server) = restore_fixture("api", Sandbox::new());
    let output = sandbox.run_flowstep(&[
        "run",
        "program.yaml",
        "--config",
        &server.write_deployment(&sandbox),
        "--allow-hazard",
        "all",
    ]);
    assert!(
        output.exit_code == 2 && output.stderr.contains("20270106-064513-e1de99 did not succeed"),
        "{}",
        output.stderr
    );
    assert!(server.list_requests("POST").is_empty());
}
