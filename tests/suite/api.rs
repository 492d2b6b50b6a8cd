//! The API tier, and the ledger of writes that it shares with the browser. No browser is needed.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::mock_server::{FRONT_DESK_ROWS, MockServer, build_front_desk_sandbox, handle_default_request};
use crate::support::{Sandbox, ScriptRunner};

/// Creates a sandbox with the `front-desk` sample, reduced to its API write.
pub fn build_api_sandbox() -> Sandbox {
    let sandbox = build_front_desk_sandbox();
    sandbox.edit_file("program.yaml", "  file_message:\n", "  file_message:\n    entry: save\n");
    sandbox.edit_file("program.yaml", "expect: [text \"that is stored\"]", "");
    sandbox
}

/// Starts a server on which `fault_handler` handles the POST request with the 1-based index `write_ordinal`.
pub fn start_faulty_server(
    write_ordinal: usize,
    fault_handler: fn(
        &crate::mock_server::MockRequest,
        &crate::mock_server::SharedNotes,
    ) -> crate::mock_server::MockResponse,
) -> MockServer {
    let next_ordinal = AtomicUsize::new(1);
    MockServer::from_handler(move |request, notes| {
        (request.line.starts_with("POST") && next_ordinal.fetch_add(1, Ordering::SeqCst) == write_ordinal)
            .then(|| fault_handler(request, notes))
    })
}

fn build_single_request_sandbox(binding: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let effects = "[{kind: record_written, match: {note: x}, expected_count: 0, count_new_only: true}]";
    sandbox.write_file(
        "program.yaml",
        format!("steps:\n- action: wait\n  api_binding: {{on_unavailable: halt, effects: {effects}, {binding}}}\n"),
    );
    sandbox
}

#[test]
fn encodes_values_for_path_query_header_and_body() {
    let server = MockServer::from_handler(|request, _| request.line.starts_with("PUT").then(|| (204, String::new())));
    let sandbox = build_single_request_sandbox(
        r#"method: put, url_template: "/a/{v}/b", query: {q: "{v}"}, headers: {X-Who: "{w}"}, body_template: {list: ["{v}", 2], text: "{{{w}}}"}"#,
    );
    let value = "é/../?&#\" {w}";
    let mut debugger =
        server.open_attended(&sandbox, "program.yaml", &["--param", &format!("v={value}"), "--param", "w=me"]);
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    let [request] = &server.list_requests("PUT")[..] else { panic!("not one request") };
    assert_eq!(request.line, "PUT /a/%C3%A9%2F..%2F%3F%26%23%22%20%7Bw%7D/b?q=%C3%A9%2F..%2F%3F%26%23%22+%7Bw%7D");
    assert_eq!(request.body, r#"{"list": ["\u00e9/../?&#\" {w}", 2], "text": "{me}"}"#);
    assert!(request.headers.contains(&("x-who".into(), "me".into())));
}

#[test]
fn sends_nothing_for_value_invalid_in_url_or_header() {
    let server = MockServer::start_default();
    for (binding, value) in [
        (r#"url_template: "/a/{v}/b""#, ".."),
        (r#"url_template: /a, headers: {X-Who: "{v}"}"#, "a\r\nB: c"),
        (r#"url_template: "{v}""#, "0"),
    ] {
        let sandbox = build_single_request_sandbox(binding);
        let report = server
            .open_attended(&sandbox, "program.yaml", &["--param", &format!("v={value}")])
            .run_script("continue; report");
        assert_eq!(report["halt_kind"], "unsupported", "{binding}");
    }
    assert!(server.list_requests("POST").is_empty());
}

#[test]
fn does_not_repeat_request_on_redirect() {
    let server = start_faulty_server(1, |_, _| (307, "/api/notes".into()));
    let sandbox = build_api_sandbox();
    assert_eq!(
        server.open_attended(&sandbox, "program.yaml", &[]).run_script("continue; report")["halt_kind"],
        "delivery_uncertain"
    );
    assert_eq!(server.list_requests("POST").len(), 1);
}

#[test]
fn skips_failed_but_stored_write_on_resume() {
    let server = start_faulty_server(2, |request, notes| (500, handle_default_request(request, notes).1));
    let sandbox = build_api_sandbox();
    let report = sandbox
        .run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox), "--json"])
        .parse_json();
    assert_eq!(report["halt_kind"], "delivery_uncertain");
    assert!(report["reason"].as_str().unwrap().contains("500"), "{report}");
    assert_eq!(sandbox.run_flowstep(&["resume", "last"]).exit_code, 0);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn requires_interactive_consent_for_write_missing_from_records() {
    let server = start_faulty_server(2, |_, _| (500, String::new()));
    let sandbox = build_api_sandbox();
    sandbox.run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox)]);
    assert_eq!(sandbox.run_flowstep(&["resume", "last", "--json"]).parse_json()["halt_kind"], "standing_write");
    for (script, expected_message) in
        [("continue", "write 2 was sent before (refuted)"), ("consent again 2", "typed by a person")]
    {
        let output = sandbox.run_flowstep(&["debug", "last", "-x", script]);
        assert!(output.exit_code == 1 && output.stderr.contains(expected_message), "{}", output.stderr);
    }
    assert_eq!(server.list_requests("POST").len(), 2);
    let mut debugger = server.open_attended(&sandbox, "last", &[]);
    assert!(debugger.try_command("consent again 1").is_err());
    assert_eq!(debugger.run_script("consent again 2; continue; rewind 0; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn marks_write_done_with_consent() {
    let server = start_faulty_server(1, |_, _| (500, String::new()));
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    assert_eq!(debugger.run_script("continue; continue; consent done 1; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[1..]);
}

#[test]
fn identifies_writes_by_content_after_state_rename_and_row_reorder() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let worklist_path = sandbox.write_file("rows.csv", "chart,note\nA,one\nB,two\nA,one\n");
    let mut debugger = server.open_attended(
        &sandbox,
        "program.yaml",
        &["--worklist", &worklist_path, "--allow-hazard", "already_written"],
    );
    debugger.run_script("continue");
    sandbox.write_file("rows.csv", "chart,note\nC,new\nA,one\nA,one\nA,one\nB,two\n");
    sandbox.edit_file("program.yaml", "save", "store");
    assert_eq!(debugger.run_script("reload; rewind 0")["writes_ahead"], json!([1, 2, 3]));
    assert!(debugger.try_command("continue").unwrap_err().message.contains("needs confirmation"));
    debugger.run_script("confirm");
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "A one", "C new", "A one"]);
}

#[test]
fn requires_consent_for_row_edited_after_its_write() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "Order knee imaging", "Order hip imaging");
    assert_eq!(debugger.run_script("reload; rewind 0; continue; report")["halt_kind"], "standing_write");
    assert_eq!(debugger.run_script("consent undo 2; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), [FRONT_DESK_ROWS[0], FRONT_DESK_ROWS[2], "B-221 Order hip imaging"]);
}

#[test]
fn halts_at_confirmed_write_whose_record_was_deleted() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("continue");
    server.notes.lock().unwrap().remove(1);
    assert_eq!(debugger.run_script("rewind 1; skip")["rows"], 1);
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "standing_write");
    assert_eq!(server.list_requests("POST").len(), 3);
}

#[test]
fn deletes_only_duplicate_record_on_compensation() {
    let server = start_faulty_server(2, |request, notes| {
        // Store the note twice.
        handle_default_request(request, notes);
        handle_default_request(request, notes)
    });
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &["--delete-path", "/api/notes/{id}"]);
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "effect_refuted");
    assert!(debugger.try_command("consent compensate 1").is_err());
    assert_eq!(debugger.run_script("consent compensate 2; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn halts_unattended_run_on_false_guard_that_api_tier_ignores() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    sandbox.edit_file("program.yaml", "risk: irreversible", "risk: irreversible\n          guard: chart == \"A-104\"");
    let report = sandbox
        .run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox), "--json"])
        .parse_json();
    assert_eq!((&report["halt_kind"], &report["hazards"][0]["kind"]), (&json!("hazard"), &json!("ignored_guard")));
    assert_eq!(sandbox.run_flowstep(&["resume", "last"]).exit_code, 1);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    assert_eq!(sandbox.run_flowstep(&["resume", "last", "--allow-hazard", "ignored_guard"]).exit_code, 0);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn blocks_next_input_after_hazard() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let worklist_path = sandbox.write_file("rows.csv", "chart,note\nA,one\nA,one\nB,two\n");
    let report = sandbox
        .run_flowstep(&[
            "run",
            "program.yaml",
            "--config",
            &server.write_deployment(&sandbox),
            "--worklist",
            &worklist_path,
            "--durable",
            "--json",
        ])
        .parse_json();
    assert_eq!((&report["halt_kind"], &report["hazards"][0]["kind"]), (&json!("hazard"), &json!("omitted_write")));
    assert_eq!(server.list_stored_notes(), ["A one"]);
}

#[test]
fn rejects_live_execution_after_simulated_or_forced_moments() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let backend_command = format!("backend --config {}", server.write_deployment(&sandbox));
    let mut debugger = sandbox.open_program();
    debugger.run_script(&format!("step 3; {backend_command}"));
    assert!(debugger.try_command("continue").unwrap_err().message.contains("never reached the live app"));
    assert!(debugger.try_command("assume fail").is_err());
    assert!(server.list_requests("POST").is_empty());
}

/// After any sequence of steps, rewinds, skips and reopens, each row is stored exactly once.
#[test]
fn stores_each_row_once_under_random_commands() {
    for seed in 0..12 {
        let server = MockServer::start_default();
        let sandbox = build_api_sandbox();
        let mut random = fastrand::Rng::with_seed(seed);
        let rows: Vec<_> = (0..5).map(|_| format!("A,{}", random.u8(..3))).collect();
        let worklist_path = sandbox.write_file("rows.csv", format!("chart,note\n{}\n", rows.join("\n")));
        let mut debugger = server.open_attended(
            &sandbox,
            "program.yaml",
            &["--worklist", &worklist_path, "--allow-hazard", "already_written"],
        );
        debugger.run_script("step");
        for _ in 0..20 {
            let last_moment_id = debugger.get_run().get_head_id();
            match random.u8(..7) {
                0 | 1 => drop(debugger.run_script(&format!("step {}", random.u8(1..5)))),
                2 => drop(debugger.run_script(&format!("rewind {}", random.u32(..=last_moment_id)))),
                3 => drop(debugger.try_command("skip")),
                4 => drop(debugger.try_command("aim")),
                5 => drop(
                    debugger
                        .run_script(&format!("forks {}", random.usize(1..=debugger.get_run().iter_forks().count()))),
                ),
                _ => {
                    drop(debugger);
                    debugger = server.open_attended(&sandbox, "last", &[]);
                }
            }
        }
        assert_eq!(debugger.run_script("continue")["stopped"], "end", "seed {seed}");
        assert_eq!(
            server.list_stored_notes(),
            rows.iter().map(|row| row.replace(',', " ")).collect::<Vec<_>>(),
            "seed {seed}"
        );
    }
}

#[test]
fn halts_without_retry_on_server_timeout() {
    for (slow_method, expected_halt_kind, expected_write_count) in
        [("POST", "delivery_uncertain", 1), ("GET", "store_unreachable", 0)]
    {
        let server = MockServer::from_handler(move |request, _| {
            std::thread::sleep(std::time::Duration::from_secs(if request.line.starts_with(slow_method) {
                2
            } else {
                0
            }));
            None
        });
        let sandbox = build_single_request_sandbox("method: post, url_template: /hang, timeout_s: 0.2");
        server.write_deployment(&sandbox);
        sandbox.edit_file("deploy.yaml", "poll_interval_s", "timeout_s: 0.2, poll_interval_s");
        let report = sandbox.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml", "--json"]).parse_json();
        assert_eq!(
            (report["halt_kind"].as_str(), report["actions"].as_array().unwrap().len()),
            (Some(expected_halt_kind), expected_write_count),
            "{report}"
        );
    }
}

#[test]
fn resumes_truncated_store_only_while_ledger_has_its_writes() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    server.open_attended(&sandbox, "program.yaml", &[]).run_script("step 2");
    let store_directory =
        sandbox.get_path(&format!("home/runs/{}/store", sandbox.get_data_directory().list_runs()[0].run));
    crate::support::copy_directory(&store_directory, &sandbox.get_path("earlier"));
    server.open_attended(&sandbox, "last", &[]).run_script("step 2");
    std::fs::remove_dir_all(&store_directory).unwrap();
    std::fs::rename(sandbox.get_path("earlier"), &store_directory).unwrap();
    let stored_notes = server.list_stored_notes();
    assert!(sandbox.run_flowstep(&["why", "last"]).stdout.contains("damaged and truncated"));
    std::fs::rename(sandbox.get_path("home/ledger.sqlite3"), sandbox.get_path("ledger.backup")).unwrap();
    assert!(sandbox.run_flowstep(&["resume", "last"]).stderr.contains("it is unknown which writes were sent"));
    assert_eq!(server.list_stored_notes(), stored_notes);
    std::fs::rename(sandbox.get_path("ledger.backup"), sandbox.get_path("home/ledger.sqlite3")).unwrap();
    assert_eq!(sandbox.run_flowstep(&["resume", "last"]).exit_code, 0);
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}
