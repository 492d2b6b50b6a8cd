//! Bundles that openadapt-flow 2.4.0 compiled, on variants of their pages, with the results that it gave.

use serde_json::{Map, Value, json};

use crate::mock_server::MockServer;
use crate::support::{Sandbox, copy_directory, get_project_path};

fn copy_bundle(sandbox: &Sandbox, name: &str) {
    copy_directory(&get_project_path(&format!("tests/data/compiled/{name}")), &sandbox.get_path("bundle"));
}

/// Serves `page`, and stores each form that is posted with its cookie and without a stale token.
fn serve_form_page(page: String) -> MockServer {
    MockServer::from_handler(move |request, records| match &*request.line {
        "GET /" => Some((200, format!("{page}<script>document.cookie = 'session=1'</script>"))),
        "POST /save" => {
            let find_header = |name| request.headers.iter().find(|(key, _)| key == name).map(|(_, value)| &**value);
            if find_header("cookie") != Some("session=1") || request.body.contains("csrf_token=stale") {
                return Some((403, "Forbidden".to_owned()));
            }
            let fields = url::form_urlencoded::parse(request.body.as_bytes());
            let mut record: Map<_, _> = fields.map(|(name, value)| (name.into_owned(), json!(value))).collect();
            let mut records = records.lock().unwrap();
            record.insert("id".to_owned(), json!(records.len() + 1));
            record.insert("from_page".to_owned(), json!(find_header("sec-fetch-mode").is_some()));
            records.push(record.into());
            Some((200, format!("{}<h3>Request stored</h3>", page.split_once("</script>")?.0.to_owned() + "</script>")))
        }
        _ => None,
    })
}

fn assert_recorded_cases(name: &str) {
    let sandbox = Sandbox::with_ocr_models();
    copy_bundle(&sandbox, name);
    for case in serde_json::from_str::<Vec<Value>>(&sandbox.read_file("bundle/cases.json")).unwrap() {
        let server = serve_form_page(case["page"].as_str().unwrap().to_owned());
        let config = server.write_deployment(&sandbox);
        let params = sandbox.write_file("params.json", case["params"].to_string());
        let output = sandbox.run_flowstep(&["run", "bundle", "--config", &config, "--params-file", &params, "--json"]);
        let report = output.parse_json();
        let actual = json!([report["outcome"] == "success", *server.notes.lock().unwrap()]);
        assert_eq!(actual, case["expected"], "{}: {}", case["variant"], report["reason"]);
    }
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn posts_web_form_or_falls_back_to_screen() {
    assert_recorded_cases("web-form");
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn moves_to_row_with_recorded_key() {
    assert_recorded_cases("record-key");
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn clicks_unlabelled_control_only_with_recorded_binding() {
    assert_recorded_cases("submit-binding");
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn halts_at_other_hover_response() {
    assert_recorded_cases("hover");
}

#[test]
fn names_attestations_that_edit_has_voided() {
    let sandbox = Sandbox::new();
    copy_bundle(&sandbox, "web-form");
    assert_eq!(sandbox.run_flowstep(&["seal", "bundle", "--json"]).parse_json()["changed"], false);
    sandbox.edit_file("bundle/workflow.json", "#a", "#title");
    let voided = sandbox.run_flowstep(&["seal", "bundle", "--json"]).parse_json()["voided"].take();
    let expected = json!([
        {"kind": "api_proposal", "step": "step_002", "renewal": "api propose BUNDLE --recording RECORDING"},
        {"kind": "api_admission", "step": "step_002", "renewal": "api admit BUNDLE"},
    ]);
    assert_eq!(voided, expected);
}

#[test]
fn declares_relation_of_sealed_loop() {
    let sandbox = Sandbox::new();
    let program = "program: {states: {each: {loop: {relation: notes, body: enter}}}}
subflows: {enter: {states: {done: {outcome: success}}}}";
    sandbox.write_file("program.yaml", program);
    let result = sandbox.run_flowstep(&["seal", "program.yaml", "--out", "bundle", "--json"]).parse_json();
    assert_eq!(result["worklists_needed"], json!(["notes"]));
    let workflow: Value = serde_json::from_str(&sandbox.read_file("bundle/workflow.json")).unwrap();
    assert_eq!(workflow["data_sources"], json!({"notes": {"name": "notes", "rows": []}}));
}

/// OpenAdapt's loader refuses each of these.
#[test]
fn refuses_specs_that_contradict_each_other() {
    let sandbox = Sandbox::new();
    let surfaces = "surfaces: [{id: main, kind: web}, {id: side, kind: web}]";
    for (header, step, expected) in [
        ("", "action: key, key: a, surface: side", "does not declare side"),
        (surfaces, "action: key, key: a, surface: side", "no step has switched"),
        (surfaces, "action: switch_surface, surface: main", "already active"),
        (surfaces, "action: key, key: a, surface: main, closes_surface: true", "only a surface that a step opened"),
        ("", "action: key, key: a, dialog: {response: accept}", "either `message` or `message_pattern`"),
        ("", "action: key, key: a, dialog: {response: accept, message_pattern: '('}", "not a valid regular expression"),
        (
            "",
            "action: read, read: {schema_name: s, field: {name: a, kind: enum}, region: [0, 0, 9, 9]}",
            "needs `choices`",
        ),
    ] {
        sandbox.write_file("program.yaml", format!("{header}\nsteps: [{{{step}}}]"));
        let output = sandbox.run_flowstep(&["check", "program.yaml"]);
        assert!(
            output.exit_code == 1 && output.stdout.contains(expected),
            "{step}: {}{}",
            output.stdout,
            output.stderr
        );
    }
}
