//! Runs that wait for a decision or an approval, which a user gives from another process.

use serde_json::json;

use crate::mock_server::{FRONT_DESK_ROWS, MockServer, build_front_desk_sandbox};
use crate::support::Sandbox;

fn run_until_decision() -> Sandbox {
    let sandbox = Sandbox::from_sample("refunds");
    sandbox.edit_file("program.yaml", "target: pay_large}", "target: pay_large, required_evidence: [receipt]}");
    sandbox.edit_file("program.yaml", "          options:", "          evidence_requirements: [{id: receipt, label: The receipt}]\n          expires_after_s: 30\n          options:");
    assert_eq!(sandbox.run_flowstep(&["run", "."]).exit_code, 1);
    sandbox
}

#[test]
fn requires_role_and_evidence_for_answer_and_records_it() {
    let sandbox = run_until_decision();
    assert!(sandbox.run_flowstep(&["runs"]).stdout.contains("Pay it? (review in row 2: approve or"));
    let rejected_commands = [
        (&["answer", "last", "approve"][..], "is for: supervisor"),
        (&["answer", "last", "approve", "--role", "clerk"], "may not decide"),
        (&["answer", "last", "approve", "--role", "supervisor"], "needs evidence: The receipt"),
        (&["debug", "last", "-x", "answer approve"], "is for: supervisor"),
        (&["approve", "last"], "answered, not approved"),
        (&["decline", "last"], "is for: supervisor"),
    ];
    for (arguments, expected_message) in rejected_commands {
        assert!(sandbox.run_flowstep(arguments).stderr.contains(expected_message), "{arguments:?}");
    }
    sandbox.write_file("receipt.txt", "paid");
    let report = sandbox
        .run_flowstep(&[
            "answer",
            "last",
            "approve",
            "--role",
            "supervisor",
            "--by",
            "kim",
            "--evidence",
            "receipt=receipt.txt",
            "--json",
        ])
        .parse_json();
    let approval = &report["approvals"][0];
    assert_eq!(
        [&report["outcome"], &approval["by"], &approval["options"]],
        [&json!("success"), &json!("kim"), &json!(["approve"])]
    );
    assert!(
        approval["evidence"][0][1].as_str().unwrap().contains("sha256:")
            && approval["digest"].as_str().unwrap().len() == 64
    );
    assert!(!sandbox.run_flowstep(&["runs"]).stdout.contains("Pay it?"));
}

#[test]
fn rejects_answer_to_expired_or_edited_question_and_halts_on_stale_screen() {
    let sandbox = run_until_decision();
    let submit_answer = || {
        sandbox.run_flowstep(&[
            "answer",
            "last",
            "approve",
            "--role",
            "supervisor",
            "--evidence",
            "receipt=R1",
            "--json",
        ])
    };
    // The run's metadata is JSON under the key `a`. Move its `stopped_at` 60 seconds into the past.
    let store_directory =
        sandbox.get_path(&format!("home/runs/{}/store", sandbox.get_data_directory().list_runs()[0].run));
    let store = sled::open(store_directory).unwrap();
    let mut metadata: serde_json::Value =
        serde_json::from_slice(&lz4_flex::block::decompress_size_prepended(&store.get("a").unwrap().unwrap()).unwrap())
            .unwrap();
    metadata["stopped_at"] = json!(metadata["stopped_at"].as_i64().unwrap() - 60);
    store.insert("a", lz4_flex::block::compress_prepend_size(metadata.to_string().as_bytes())).unwrap();
    store.flush().unwrap();
    drop(store);
    assert!(submit_answer().stderr.contains("expired"));
    sandbox.run_flowstep(&["resume", "last"]);
    sandbox.edit_file("program.yaml", "Pay it?", "Pay it twice?");
    assert!(submit_answer().stderr.contains("edited since"));
    sandbox.run_flowstep(&["resume", "last"]);
    sandbox.edit_file("app.yaml", "Refund desk", "Signed out");
    assert_eq!(submit_answer().parse_json()["halt_kind"], "decision_stale");
}

#[test]
fn blocks_resume_of_declined_run_until_approved() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["run", "."]);
    assert_eq!(sandbox.run_flowstep(&["decline", "last", "--by", "kim"]).exit_code, 0);
    sandbox.edit_file("program.yaml", "Flga", "Flag");
    assert!(sandbox.run_flowstep(&["runs"]).stdout.contains("declined by kim"));
    assert!(sandbox.run_flowstep(&["resume", "last"]).stderr.contains("kim declined this"));
    assert_eq!(
        sandbox.run_flowstep(&["approve", "last", "--json"]).parse_json()["records"].as_array().unwrap().len(),
        5
    );
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn answers_live_run_from_second_process_and_writes_once() {
    let server = MockServer::start_default();
    let sandbox = build_front_desk_sandbox();
    sandbox.add_ocr_models();
    sandbox.edit_file("program.yaml", "        transitions: [save]", "        transitions: [{guard: chart == \"B-221\", target: ask}, save]
      ask:
        decision:
          question: File it?
          authorized_roles: [nurse]
          output_param: verdict
          revalidation: [text \"Order knee imaging\"]
          options: [{id: file, label: File, value: file, target: save}, {id: drop, label: Drop, value: drop, target: filed}]");
    sandbox.edit_file(
        "program.yaml",
        "\nsubflows:",
        "\nparam_specs: {verdict: {type: enum, choices: [file, drop], required: false}}\nsubflows:",
    );
    let run_arguments =
        ["run", "program.yaml", "--config", &server.write_deployment(&sandbox), "--via", "dom", "--json"];
    assert!(
        sandbox.run_flowstep(&[&run_arguments[..], &["--answer", "file"]].concat()).stderr.contains("is for: nurse")
    );
    assert_eq!(sandbox.run_flowstep(&run_arguments).parse_json()["halt_kind"], "decision_pending");
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    for expected_exit_code in [0, 2] {
        let output = sandbox.run_flowstep(&["answer", "last", "file", "--role", "nurse"]);
        assert_eq!(
            (output.exit_code, server.list_stored_notes()),
            (expected_exit_code, FRONT_DESK_ROWS.map(String::from).to_vec()),
            "{}{}",
            output.stdout,
            output.stderr
        );
    }
}
