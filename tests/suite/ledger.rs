//! The ledger across runs: which writes block a run, the effect of each consent, and the row counts.

use serde_json::{Value, json};

use crate::api::{build_api_sandbox, start_faulty_server};
use crate::mock_server::{FRONT_DESK_ROWS, MockServer, handle_default_request};
use crate::support::{ProcessOutput, Sandbox, ScriptRunner, copy_directory};

const WORKLIST: &str = "chart,note\nA,one\nB,two\nC,three\n";

pub fn run_worklist(server: &MockServer, sandbox: &Sandbox, worklist: &str, flags: &[&str]) -> ProcessOutput {
    let config = server.write_deployment(sandbox);
    let worklist_path = sandbox.write_file("rows.csv", worklist);
    sandbox.run_flowstep(
        &[&["run", "program.yaml", "--config", &config, "--worklist", &worklist_path, "--json"], flags].concat(),
    )
}

/// Runs `WORKLIST` on a server that rejects the third write. Returns the server, the sandbox and the run's report.
fn halt_in_third_row() -> (MockServer, Sandbox, Value) {
    let server = start_faulty_server(3, |_, _| (500, String::new()));
    let sandbox = build_api_sandbox();
    let report = run_worklist(&server, &sandbox, WORKLIST, &[]).parse_json();
    assert_eq!(
        (&report["halt_kind"], server.list_stored_notes()),
        (&json!("delivery_uncertain"), vec!["A one".into(), "B two".into()])
    );
    (server, sandbox, report)
}

fn assert_refused(output: &ProcessOutput) {
    assert!(
        output.exit_code == 2 && output.stderr.contains("resume") && output.stderr.contains("--again"),
        "{}{}",
        output.stdout,
        output.stderr
    );
}

#[test]
fn refuses_rerun_before_any_input_and_resends_with_again() {
    let (server, sandbox, report) = halt_in_third_row();
    let refused = run_worklist(&server, &sandbox, "chart,note\nNew,row\nA,one\n", &["--allow-hazard", "all"]);
    assert_refused(&refused);
    assert!(refused.stderr.contains(report["run"].as_str().unwrap()), "{}", refused.stderr);
    assert_eq!((server.list_stored_notes().len(), sandbox.get_data_directory().list_runs().len()), (2, 1));
    assert_eq!(run_worklist(&server, &sandbox, WORKLIST, &["--again"]).exit_code, 0);
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "A one", "B two", "C three"]);
    // Resuming the first run must not send row 3 again.
    let resumed = sandbox.run_flowstep(&["resume", report["run"].as_str().unwrap(), "--allow-hazard", "all", "--json"]);
    assert_eq!((&resumed.parse_json()["halt_kind"], server.list_stored_notes().len()), (&json!("standing_write"), 5));
}

#[test]
fn recognizes_write_after_edits_of_program_and_worklist() {
    let edits =
        [("save", "store"), ("/api/notes\n", "/api/v2/notes\n"), ("count_new_only: true", "count_new_only: false")];
    let worklists = [
        "chart,note\nB,two\n",
        "chart,note\nZ,nine\nB,two edited\n",
        "note,status,chart\ntwo,open,B\n",
        "chart,note\nb ,Two\n",
    ];
    for (edit, worklist) in edits.into_iter().cycle().zip(worklists) {
        let (server, sandbox, _) = halt_in_third_row();
        sandbox.edit_file("program.yaml", edit.0, edit.1);
        assert_refused(&run_worklist(&server, &sandbox, worklist, &["--allow-hazard", "all"]));
    }
}

#[test]
fn does_not_block_other_rows_or_other_systems() {
    let (server, sandbox, _) = halt_in_third_row();
    assert_eq!(run_worklist(&server, &sandbox, "chart,note\nX,one\nY,two\n", &[]).exit_code, 0);
    let other_server = MockServer::start_default();
    assert_eq!(run_worklist(&other_server, &sandbox, WORKLIST, &[]).exit_code, 0);
    assert_eq!((server.list_stored_notes().len(), other_server.list_stored_notes().len()), (4, 3));
}

#[test]
fn blocks_after_run_is_removed_and_can_skip_its_rows() {
    let (server, sandbox, _) = halt_in_third_row();
    assert_eq!(sandbox.run_flowstep(&["runs", "remove", "last"]).exit_code, 0);
    assert_refused(&run_worklist(&server, &sandbox, WORKLIST, &[]));
    let mut debugger =
        server.open_attended(&sandbox, "program.yaml", &["--worklist", &sandbox.write_file("rows.csv", WORKLIST)]);
    assert_eq!(debugger.run_script("step; skip")["rows"], 2);
    let report = debugger.run_script("continue; consent again 3; continue; report");
    assert_eq!((&report["rows"]["skipped"], &report["rows"]["written"]), (&json!(2), &json!(1)), "{report}");
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "C three"]);
}

#[test]
fn raises_already_written_after_success_even_for_single_step() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    assert_eq!(run_worklist(&server, &sandbox, WORKLIST, &[]).exit_code, 0);
    let report = run_worklist(&server, &sandbox, WORKLIST, &[]).parse_json();
    assert_eq!((&report["halt_kind"], &report["hazards"][0]["kind"]), (&json!("hazard"), &json!("already_written")));
    let mut debugger =
        server.open_attended(&sandbox, "program.yaml", &["--worklist", &sandbox.write_file("rows.csv", WORKLIST)]);
    assert_eq!(debugger.run_script("step; step")["stopped"], "hazard");
    assert_eq!(server.list_stored_notes().len(), 3);
    // An effect that ignores a sent value is no evidence of a duplicate.
    sandbox.edit_file(
        "program.yaml",
        "match: {chart: {param: chart}, note: {param: note}}\n",
        "match: {chart: {param: chart}}\n",
    );
    assert_eq!(run_worklist(&server, &sandbox, "chart,note\nA,another\n", &[]).exit_code, 0);
}

#[test]
fn skips_writes_of_copied_run_after_original_succeeds_and_is_pruned() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    server.open_attended(&sandbox, "program.yaml", &[]).run_script("step 3");
    let run_id = sandbox.get_data_directory().list_runs()[0].run.clone();
    sandbox.run_flowstep(&["runs", "export", "last", "run.flowstep"]);
    copy_directory(&sandbox.get_path(&format!("home/runs/{run_id}")), &sandbox.get_path("copied-run"));
    assert_eq!(sandbox.run_flowstep(&["resume", "last"]).exit_code, 0);
    assert_eq!(
        sandbox.run_flowstep(&["runs", "prune", "--older-than", "0", "--json"]).parse_json()["removed"],
        json!([&*run_id])
    );
    assert!(!sandbox.has_stored_text("Order knee imaging"));
    copy_directory(&sandbox.get_path("copied-run"), &sandbox.get_path("home/runs/renamed"));
    for copy in ["renamed", "run.flowstep"] {
        let report = sandbox
            .run_flowstep(&["resume", copy, "--config", "deploy.yaml", "--allow-hazard", "all", "--json"])
            .parse_json();
        assert_eq!(
            (&report["rows"]["skipped"], server.list_stored_notes()),
            (&json!(2), FRONT_DESK_ROWS.map(String::from).into()),
            "{report}"
        );
    }
}

#[test]
fn sends_each_row_once_when_two_processes_race() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let config = server.write_deployment(&sandbox);
    let spawn_run = || {
        let mut process = sandbox.build_process(&[
            "run",
            "program.yaml",
            "--config",
            &config,
            "--allow-hazard",
            "stale_confirmation",
        ]);
        process.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap()
    };
    let exit_codes = [spawn_run(), spawn_run(), spawn_run()].map(|mut process| process.wait().unwrap().code().unwrap());
    assert_eq!(
        (exit_codes.iter().filter(|exit_code| **exit_code == 0).count(), server.list_stored_notes()),
        (1, FRONT_DESK_ROWS.map(String::from).into())
    );
}

#[test]
fn sends_nothing_with_damaged_ledger_and_rebuilds_removed_one() {
    let (server, sandbox, _) = halt_in_third_row();
    for content in [
        "",
        "not a database, although it is long enough to have a header of one hundred bytes or so".repeat(9).as_str(),
    ] {
        sandbox.write_file("home/ledger.sqlite3", content);
        for output in
            [run_worklist(&server, &sandbox, WORKLIST, &["--again"]), sandbox.run_flowstep(&["resume", "last"])]
        {
            assert!(
                output.exit_code == 2 && output.stderr.contains("is damaged, so nothing is sent"),
                "{}",
                output.stderr
            );
        }
    }
    std::fs::remove_file(sandbox.get_path("home/ledger.sqlite3")).unwrap();
    assert_refused(&run_worklist(&server, &sandbox, WORKLIST, &[]));
    assert_eq!(server.list_requests("POST").len(), 3);
}

#[test]
fn does_not_skip_row_with_other_values_on_consent_done() {
    let server = start_faulty_server(1, |request, notes| (500, handle_default_request(request, notes).1));
    let sandbox = build_api_sandbox();
    run_worklist(&server, &sandbox, "chart,note\nA,one\nB,two\n", &[]);
    sandbox.write_file("rows.csv", "chart,note\nB,two\nC,new\n");
    let mut debugger = server.open_attended(&sandbox, "last", &[]);
    let prompt = debugger.run_script("rewind 0; continue")["message"].as_str().unwrap().to_owned();
    assert!(prompt.contains(r#"with "A", "one""#) && prompt.contains(r#"those: "C", "new""#), "{prompt}");
    assert_eq!(debugger.run_script("consent done 1; report")["halt_kind"], "standing_write");
    assert_eq!(debugger.run_script("consent again 1; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "C new"]);
}

#[test]
fn accepts_previous_write_for_edited_row_on_consent_skip() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "Order knee imaging", "Order hip imaging");
    assert_eq!(debugger.run_script("reload; rewind 0; continue; consent skip 2; continue")["stopped"], "end");
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn requires_consent_to_skip_write_whose_literal_changed() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    sandbox.edit_file("program.yaml", r#"note: "{note}"}"#, r#"note: "{note}", dose: 5 mg}"#);
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "5 mg", "500 mg");
    let reply = debugger.run_script("reload; confirm; rewind 0; continue");
    assert!(
        reply["message"].as_str().unwrap().contains(r#"now sends "A-104", "Recheck blood pressure", "500 mg""#),
        "{reply}"
    );
}

#[test]
fn refuses_to_delete_fork_that_has_sent_write() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("step; rewind 1; continue; rewind 1; continue");
    let note_count = server.list_stored_notes().len();
    assert!(debugger.try_command("drop 2").unwrap_err().message.contains("writes to a live app"));
    debugger.run_script("drop 3; rewind 0; continue");
    assert_eq!(server.list_stored_notes().len(), note_count);
}

#[test]
fn refuses_fork_whose_write_was_undone() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("step 3; rewind 1; consent undo 1; forks 1");
    assert!(debugger.try_command("continue").unwrap_err().message.contains("has since been undone"));
}

#[test]
fn counts_rows_at_halt_and_at_success() {
    let server = start_faulty_server(2, |request, notes| (500, handle_default_request(request, notes).1));
    let sandbox = build_api_sandbox();
    let halted = run_worklist(&server, &sandbox, WORKLIST, &[]).parse_json();
    let expected =
        json!({"total": 3, "written": 1, "skipped": 0, "refused": 0, "not_reached": 1, "uncertain": 1, "no_write": 0});
    assert_eq!(halted["rows"], expected);
    let resumed = sandbox.run_flowstep(&["resume", "last"]);
    assert!(
        resumed.stdout.contains("3 rows: 2 written, 1 skipped as already sent, 0 refused, 0 not reached."),
        "{}",
        resumed.stdout
    );
    assert_eq!(halt_in_third_row().2["rows"]["refused"], 1);
}

#[test]
fn raises_example_value_for_misspelled_or_missing_column() {
    let server = MockServer::start_default();
    for (file, content, expected_message) in [
        ("rows.csv", "chart,notes\nA,one\n", "the column `notes`"),
        ("rows.csv", "chart,Note text\nA,one\n", "the column `Note text`"),
        ("rows.json", r#"[{"chart": "A"}, {"chart": "B", "note": "two"}]"#, "has no `note`"),
    ] {
        let sandbox = build_api_sandbox();
        sandbox.edit_file("program.yaml", "name: front-desk", "name: front-desk\nparams: {note: Example}");
        let arguments = [
            "run",
            "program.yaml",
            "--config",
            &server.write_deployment(&sandbox),
            "--worklist",
            &sandbox.write_file(file, content),
            "--json",
        ];
        let hazard = &sandbox.run_flowstep(&arguments).parse_json()["hazards"][0];
        assert!(
            hazard["kind"] == "example_value" && hazard["message"].as_str().unwrap().contains(expected_message),
            "{hazard}"
        );
    }
    assert!(server.list_stored_notes().is_empty());
}

#[cfg(unix)]
#[test]
fn prints_resume_command_on_interrupt() {
    let barrier = std::sync::Arc::new(std::sync::Barrier::new(2));
    let server_barrier = barrier.clone();
    let server = MockServer::from_handler(move |request, _| {
        if request.body.contains("B-221") {
            server_barrier.wait();
            server_barrier.wait();
        }
        None
    });
    let sandbox = build_api_sandbox();
    let mut process = sandbox.build_process(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox)]);
    let process = process.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    barrier.wait();
    crate::support::send_signal(process.id(), rustix::process::Signal::INT);
    barrier.wait();
    let output = ProcessOutput::from(process.wait_with_output().unwrap());
    let run_id = sandbox.get_data_directory().list_runs()[0].run.clone();
    assert!(
        output.exit_code == 130 && output.stderr.contains(&format!("flowstep resume {run_id}")),
        "{}",
        output.stderr
    );
    assert_eq!(
        (sandbox.run_flowstep(&["resume", &run_id]).exit_code, server.list_stored_notes()),
        (0, FRONT_DESK_ROWS.map(String::from).into())
    );
}

#[test]
fn refuses_success_when_worklist_gains_row_after_its_loop() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    let mut debugger =
        server.open_attended(&sandbox, "program.yaml", &["--worklist", &sandbox.write_file("rows.csv", WORKLIST)]);
    debugger.run_script("break done; continue");
    sandbox.write_file("rows.csv", "chart,note\nA,one\nNew,row\nB,two\nC,three\n");
    debugger.run_script("reload");
    let error = debugger.try_command("continue").unwrap_err();
    assert!(error.format_line().contains("row 2 of `messages` is new"), "{error:?}");
    assert_eq!(debugger.run_script("delete; rewind 0; continue; report")["outcome"], "success");
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "C three", "New row"]);
}

#[test]
fn sends_write_that_edit_moves_before_position() {
    let program = |entry: &str, edges: [&str; 3]| {
        let [first_next, second_next, save_next] = edges;
        format!(
            r#"program:
  states:
    each: {{loop: {{relation: rows, body: one}}, transitions: [done]}}
    done: {{outcome: success}}
subflows:
  one:
    entry: {entry}
    states:
      first: {{step: {{action: wait}}, transitions: [{first_next}]}}
      second: {{step: {{action: wait}}, transitions: [{second_next}]}}
      save:
        step:
          action: wait
          api_binding:
            url_template: /api/notes
            body_template: {{chart: "{{chart}}", note: "{{note}}"}}
            effects: [{{kind: record_written, match: {{chart: {{param: chart}}}}}}]
        transitions: [{save_next}]
      end: {{outcome: success}}
"#
        )
    };
    let server = MockServer::start_default();
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", program("first", ["second", "save", "end"]));
    let mut debugger =
        server.open_attended(&sandbox, "program.yaml", &["--worklist", &sandbox.write_file("rows.csv", WORKLIST)]);
    debugger.run_script("step 2");
    sandbox.write_file("program.yaml", program("save", ["second", "end", "first"]));
    debugger.run_script("reload; confirm");
    let error = debugger.try_command("continue").unwrap_err();
    assert!(error.format_line().contains("`save` now precedes the position"), "{error:?}");
    assert_eq!(debugger.run_script("rewind 1; continue; report")["outcome"], "success");
    assert_eq!(server.list_stored_notes(), ["A one", "B two", "C three"]);
}
