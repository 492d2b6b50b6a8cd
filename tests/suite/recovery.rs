//! Recovery models, which choose a control when a step's target is not found.

use serde_json::{Value, json};

use crate::corpus::get_corpus_directory;
use crate::demo_app::{DemoApp, assert_openadapt_loads};
use crate::mock_server::MockServer;
use crate::support::{Sandbox, ScriptRunner, copy_directory};

/// Creates a sandbox with the `intake` sample, in whose app the control `old_label` is renamed to `new_label`.
fn build_renamed_control_sandbox(old_label: &str, new_label: &str) -> Sandbox {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.edit_file("app.yaml", &format!("{old_label}]"), &format!("{new_label}]"));
    sandbox.edit_file("app.yaml", &format!("target: {old_label},"), &format!("target: {new_label},"));
    sandbox
}

fn start_model_endpoint(status: u16, answer: &'static str) -> MockServer {
    MockServer::from_handler(move |_, _| {
        Some((status, json!({"choices": [{"message": {"content": answer}}]}).to_string()))
    })
}

fn run_with_recovery(sandbox: &Sandbox, server: &MockServer) -> Value {
    sandbox
        .run_flowstep(&["run", ".", "--json", "--recover", &format!("{}v1", server.url), "--recover-model", "m"])
        .parse_json()
}

#[test]
fn sends_only_intent_and_control_labels_to_model() {
    let sandbox = build_renamed_control_sandbox("Tasks", "Worklist");
    let server = start_model_endpoint(200, " 1.");
    assert_eq!(sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["halt_kind"], "target_not_found");
    let report = run_with_recovery(&sandbox, &server);
    assert_eq!((&report["outcome"], &report["model_calls"]), (&json!("success"), &json!(1)));
    let body: Value = serde_json::from_str(&server.list_requests("POST /v1/chat/completions")[0].body).unwrap();
    assert_eq!(
        body["messages"][1]["content"],
        json!({"intent": "click 'Tasks'", "controls": {"1": "Worklist"}}).to_string()
    );
    sandbox.try_open_target("last", &[]).unwrap().run_script("goto 1; fix");
    assert!(sandbox.read_file("program.yaml").contains("anchor: Worklist,"));
}

#[test]
fn treats_errors_and_invalid_answers_as_abstentions() {
    for (status, answer) in [(500, "1"), (200, "0"), (200, "2"), (200, "Click Worklist, then Save"), (200, "")] {
        let report = run_with_recovery(
            &build_renamed_control_sandbox("Tasks", "Worklist"),
            &start_model_endpoint(status, answer),
        );
        assert_eq!((&report["halt_kind"], &report["actions"]), (&json!("target_not_found"), &json!([])), "{answer}");
    }
}

#[test]
fn requires_approval_for_each_recovered_write_until_budget_is_exhausted() {
    let sandbox = build_renamed_control_sandbox("Save", "Store");
    let server = start_model_endpoint(200, "3");
    let summarize_report = |report: Value| {
        format!("{} {} {}", report["halt_kind"], report["records"].as_array().unwrap().len(), report["model_calls"])
    };
    assert_eq!(summarize_report(run_with_recovery(&sandbox, &server)), "\"weak_rung\" 0 1");
    assert_eq!(summarize_report(sandbox.run_flowstep(&["resume", "last", "--json"]).parse_json()), "\"weak_rung\" 0 1");
    assert!(sandbox.run_flowstep(&["runs"]).stdout.contains("May save in row 1 act on \"Store\""));
    assert_eq!(
        summarize_report(sandbox.run_flowstep(&["approve", "last", "--json"]).parse_json()),
        "\"weak_rung\" 1 2"
    );
    assert_eq!(sandbox.run_flowstep(&["approve", "last", "--json"]).parse_json()["outcome"], "escalate");
    assert_eq!(server.list_requests("POST").len(), 3);
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn checks_identity_of_model_choice_and_saves_complete_anchor() {
    let app = DemoApp::start_server();
    let sandbox = Sandbox::with_ocr_models();
    copy_directory(&get_corpus_directory().join("bundles/note-effects"), &sandbox.get_path("bundle"));
    for (label, expected_halt_kind) in [("Submit feedback", "identity"), ("Submit to chart", "weak_rung")] {
        let server = MockServer::from_handler(move |request, _| {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            let question: Value = serde_json::from_str(body["messages"][1]["content"].as_str()?).unwrap();
            let (control_key, _) =
                question["controls"].as_object()?.iter().find(|(_, control_label)| *control_label == label)?;
            Some((200, json!({"choices": [{"message": {"content": control_key}}]}).to_string()))
        });
        let run_arguments = ["run", "bundle", "--recover", &server.url, "--recover-model", "m"];
        let paused = app.run_flowstep(&sandbox, "?fault=ok&drift=redesign#tasks", &run_arguments).parse_json();
        assert_eq!((&paused["halt_kind"], app.fetch_notes().len()), (&json!(expected_halt_kind), 0), "{paused}");
    }
    let approved = sandbox.run_flowstep(&["approve", "last", "--json"]).parse_json();
    assert_eq!((app.fetch_notes().len(), &approved["model_calls"]), (1, &json!(1)), "{approved}");
    assert_eq!(sandbox.run_flowstep(&["debug", "last", "-x", "fix; seal"]).exit_code, 0);
    assert_openadapt_loads(&sandbox.get_path("bundle"));
    assert!(
        ["taught_", "\"relation\"", "identity_template"]
            .iter()
            .all(|text| sandbox.read_file("bundle/workflow.json").contains(text))
    );
}
