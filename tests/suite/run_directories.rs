//! OpenAdapt run directories, with small synthetic reports. The `corpus` module tests real ones.

use serde_json::{Value, json};

use crate::support::{Sandbox, ScriptRunner};

fn format_workflow(guard_text: &str) -> String {
    let build_step = |id: &str| json!({"id": id, "intent": format!("do {id}"), "action": "key", "key": "Enter"});
    let mut guarded_step = build_step("save");
    guarded_step["guard"] = json!({"predicate": {"kind": "text_present", "text": guard_text}});
    json!({"name": "memo", "steps": [build_step("open"), guarded_step]}).to_string()
}

fn build_halted_run_sandbox() -> Sandbox {
    let error = "Guard precondition for step 'save' (do save) is unmet on the current screen (text_present('Mmeo')) — refusing to act; run aborted";
    let results = json!([
        {"step_id": "open", "intent": "do open", "ok": true, "error": null},
        {"step_id": "save", "intent": "do save", "ok": false, "error": error, "delivery_attempted": false},
    ]);
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "runs/one/report.json",
        json!({"workflow_name": "memo", "results": results, "halt": {"observed_texts": ["Memo"]}}).to_string(),
    );
    sandbox
}

#[test]
fn explains_halt_without_bundle() {
    let sandbox = build_halted_run_sandbox();
    let mut debugger = sandbox.try_open_target("runs/one", &[]).unwrap();
    let explanation = debugger.run_script("why");
    assert_eq!(explanation["halted_at"], json!({"step": "save", "state": null, "row_index": null}));
    assert_eq!(explanation["evidence"]["judgements"][0]["clauses"][0]["score"], 0.75);
    assert!(debugger.try_command("step").unwrap_err().message.contains("bundle"));
    assert_eq!(debugger.run_script("back; eval text 'Memo'")["truth"], "unknown");
    assert!(sandbox.get_data_directory().list_runs().is_empty());
}

#[test]
fn evaluates_fork_on_recording_until_input_differs() {
    let sandbox = build_halted_run_sandbox();
    sandbox.write_file("bundles/memo/workflow.json", format_workflow("Mmeo"));
    let mut debugger = sandbox.try_open_target("runs/one", &[]).unwrap();
    assert_eq!(debugger.run_script("rewind 0; continue; report")["halt_kind"], "guard");
    sandbox.write_file("bundles/memo/workflow.json", format_workflow("Memo"));
    assert!(
        debugger.run_script("reload; continue")["message"]
            .as_str()
            .unwrap()
            .contains("input that the recorded run did not")
    );
    drop(debugger);
    let app_path = sandbox.write_file("app.yaml", "{start: a, screens: {a: {text: [Memo]}}}");
    let mut reopened = sandbox.try_open_target("last", &[]).unwrap();
    assert_eq!(reopened.run_script(&format!("backend --app {app_path}; continue; report"))["outcome"], "success");
    assert_eq!(reopened.run_script("forks 1; report")["halt_kind"], "guard");
    assert_eq!(std::fs::read_dir(sandbox.get_path("runs/one")).unwrap().count(), 1);
}

#[test]
fn opens_run_with_truncated_report_from_its_frames() {
    let sandbox = Sandbox::new();
    for frame in ["a_before", "a_after", "b_before"] {
        sandbox.write_file(&format!("run/steps/{frame}.png"), "");
    }
    sandbox.write_file("run/report.json", "{\"workflow_na");
    let report = sandbox.try_open_target("run", &[]).unwrap().run_script("report");
    assert_eq!((&report["outcome"], &report["visited"]), (&json!("unfinished"), &json!(["a", "b"])));
}

#[test]
fn reports_no_halt_location_for_missing_parameter() {
    let sandbox = Sandbox::new();
    let failed_result =
        json!({"step_id": "<params>", "ok": false, "error": "Required workflow parameter(s) not supplied: day"});
    sandbox.write_file("run/report.json", json!({"workflow_name": "memo", "results": [failed_result]}).to_string());
    let explanation = sandbox.run_flowstep(&["why", "run", "--json"]).parse_json();
    assert_eq!((&explanation["halt_kind"], &explanation["halted_at"]), (&json!("missing_param"), &Value::Null));
}
