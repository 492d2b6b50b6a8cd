//! An answer applies only to the write that it approved, and a decline persists across rewinds and copies.

use serde_json::{Value, json};

use crate::api::build_api_sandbox;
use crate::mock_server::MockServer;
use crate::support::{Sandbox, ScriptRunner};

const EFFECTS: &str = "[{kind: record_written, match: {chart: A-104}, timeout_s: 0}]";

/// Creates a sandbox whose program has a decision, a step that sends nothing, and a write of `dose`.
fn build_dose_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let program = format!(
        r#"params: {{dose: 5 mg}}
param_specs: {{verdict: {{type: enum, choices: [approved, declined], required: false}}}}
program:
  states:
    first: {{step: {{action: wait}}, transitions: [review]}}
    review:
      decision:
        question: File this dose?
        authorized_roles: [nurse]
        output_param: verdict
        revalidation: [text "On record"]
        options:
          - {{id: file, label: File, value: approved, target: pause}}
          - {{id: drop, label: Drop, value: declined, target: done}}
    pause: {{step: {{action: wait, timeout_s: 1}}, transitions: [save]}}
    save:
      step:
        action: wait
        api_binding: {{url_template: /api/notes, body_template: {{chart: A-104, note: "{{dose}} daily"}}, effects: {EFFECTS}}}
      transitions: [done]
    done: {{outcome: success}}
"#
    );
    sandbox.write_file("program.yaml", program);
    sandbox.add_ocr_models();
    sandbox
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn voids_answer_when_approved_write_or_value_changes() {
    let changes: [(&str, &str, &str, bool); 5] = [
        ("daily", "hourly", "reload; confirm", true),
        ("5 mg", "500 mg", "reload; confirm", true),
        ("first", "first", "set dose=500 mg", true),
        ("/api/notes", "/api/other", "reload; confirm", true),
        ("timeout_s: 1", "timeout_s: 2", "reload; confirm", false),
    ];
    for (old_text, new_text, commands, is_void) in changes {
        let server = MockServer::start_default();
        let sandbox = build_dose_sandbox();
        let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
        debugger.run_script("continue; answer file --role nurse");
        sandbox.edit_file("program.yaml", old_text, new_text);
        let report = debugger.run_script(&format!("{commands}; continue; report"));
        let expected = if is_void { (json!("decision_pending"), 0) } else { (Value::Null, 1) };
        assert_eq!(
            (report["halt_kind"].clone(), server.list_requests("POST").len()),
            expected,
            "{new_text}, {commands}"
        );
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn voids_listed_answer_after_edit() {
    let server = MockServer::start_default();
    let sandbox = build_dose_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &["--answer", "file", "--role", "nurse"]);
    debugger.run_script("step");
    sandbox.edit_file("program.yaml", "5 mg", "500 mg");
    assert_eq!(debugger.run_script("reload; confirm; continue; report")["halt_kind"], "decision_pending");
    drop(debugger);
    assert_eq!(sandbox.run_flowstep(&["resume", "last", "--answer", "file", "--role", "nurse"]).exit_code, 0);
    assert_eq!(server.list_stored_notes(), ["A-104 500 mg daily"]);
}

#[test]
fn retains_decline_after_rewind() {
    let server = MockServer::start_default();
    let sandbox = build_api_sandbox();
    sandbox.edit_file("program.yaml", "risk: irreversible", "risk: irreversible\n          guard: chart != \"B-221\"");
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    debugger.run_script("continue; decline; allow all; rewind 0");
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "approval_pending");
    assert_eq!(server.list_stored_notes().len(), 1);
    assert_eq!(debugger.run_script("approve; continue")["stopped"], "end");
}

/// Writes an OpenAdapt run directory of a program with two API writes, which halted before the first.
fn write_gated_run(sandbox: &Sandbox, answer: Option<&str>) {
    let format_step = |id: &str| {
        let effects = json!([{"kind": "record_written", "match": {"chart": id}}]);
        let binding =
            json!({"url_template": "/api/notes", "body_template": {"chart": id, "note": "x"}, "effects": effects});
        json!({"id": id, "intent": id, "action": "wait", "api_binding": binding})
    };
    sandbox.write_file(
        "bundle/workflow.json",
        json!({"schema_version": 2, "name": "gated", "steps": [format_step("a"), format_step("b")]}).to_string(),
    );
    let result = json!({"step_id": "a", "intent": "a", "ok": false, "delivery_attempted": false, "error": "Approval mode: waiting"});
    let report = json!({"workflow_name": "gated", "started_at": "2027-01-05T10:00:00+00:00", "approval": {"mode": "each_item"}, "results": [result]});
    sandbox.write_file("run/report.json", report.to_string());
    if let Some(decision) = answer {
        sandbox.write_file(
            "run/item-approval/answer-1.json",
            json!({"decision": decision, "decline_reason": "wrong_values"}).to_string(),
        );
    }
}

#[test]
fn waits_for_approval_of_each_write_of_gated_openadapt_run() {
    let server = MockServer::start_default();
    let sandbox = Sandbox::new();
    write_gated_run(&sandbox, None);
    let resume_arguments = [
        "resume",
        "run",
        "--bundle",
        "bundle",
        "--config",
        &server.write_deployment(&sandbox),
        "--allow-hazard",
        "all",
        "--json",
    ];
    assert_eq!(sandbox.run_flowstep(&resume_arguments).parse_json()["halt_kind"], "approval_pending");
    assert_eq!(sandbox.run_flowstep(&["debug", "last", "-x", "step"]).exit_code, 1);
    assert!(server.list_stored_notes().is_empty());
    assert_eq!(sandbox.run_flowstep(&["approve", "last", "--json"]).parse_json()["halt_kind"], "approval_pending");
    assert_eq!(server.list_stored_notes(), ["a x"]);
    // An answer file that is written after the run was imported also applies.
    write_gated_run(&sandbox, Some("decline"));
    assert!(sandbox.run_flowstep(&["approve", "last"]).stderr.contains("a person declined"));
    assert_eq!(server.list_stored_notes(), ["a x"]);
}

#[test]
fn refuses_declined_openadapt_run_and_its_export() {
    let server = MockServer::start_default();
    let sandbox = Sandbox::new();
    write_gated_run(&sandbox, Some("decline"));
    assert_eq!(sandbox.run_flowstep(&["runs", "export", "run", "run.flowstep", "--bundle", "bundle"]).exit_code, 0);
    let config = server.write_deployment(&sandbox);
    for (command, target) in [("resume", "run"), ("approve", "run"), ("resume", "run.flowstep")] {
        let output = sandbox.run_flowstep(&[command, target, "--bundle", "bundle", "--config", &config]);
        assert!(
            output.exit_code == 2 && output.stderr.contains("declined this run's save in OpenAdapt (wrong_values)"),
            "{}",
            output.stderr
        );
    }
    assert!(server.list_requests("POST").is_empty());
}
