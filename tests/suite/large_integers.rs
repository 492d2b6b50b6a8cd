//! Integers too large for 64 bits or for a float preserve all their digits.

use serde_json::Value;

use crate::demo_app::assert_openadapt_loads;
use crate::mock_server::MockServer;
use crate::support::{Sandbox, ScriptRunner};

const INTEGERS: [&str; 4] =
    ["9007199254740993", "18446744073709551615", "89014103211118510721", "-1234567890123456789012345678901234567891"];

#[test]
fn preserves_digits_in_worklists_and_parameter_files() {
    let sandbox = Sandbox::from_fixed_intake();
    let rows = [&INTEGERS[..], &["-0", "1.50", "1E2"]].concat().into_iter();
    let rows: Vec<_> = rows.map(|number| format!(r#"{{"chart": "A", "note": {number}}}"#)).collect();
    let flag = format!("--worklist={}", sandbox.write_file("rows.json", format!("[{}]", rows.join(","))));
    let mut debugger = sandbox.try_open_target("program.yaml", &[&flag]).unwrap();
    debugger.run_script("continue");
    assert_eq!(debugger.list_field_values("note"), [&INTEGERS[..], &["0", "1.5", "100.0"]].concat());

    for integer in INTEGERS {
        for file in ["params.json", "params.yaml"] {
            let flag = format!("--params-file={}", sandbox.write_file(file, format!(r#"{{"note": {integer}}}"#)));
            assert_eq!(
                sandbox.try_open_target("program.yaml", &[&flag]).unwrap().run_script("where")["params"]["note"],
                integer
            );
        }
        let stdout = sandbox.run_flowstep(&["check", ".", "--params-file", "params.json"]).stdout;
        assert!(stdout.contains("OpenAdapt would refuse `note`"), "{stdout}");
    }
}

#[test]
fn preserves_digits_in_request_bodies_and_rest_records() {
    for integer in INTEGERS {
        let server = MockServer::start_default();
        let sandbox = Sandbox::new();
        let effect = format!("{{kind: record_written, match: {{sim: {integer}}}, timeout_s: 0.2}}");
        let binding = format!("{{url_template: /api/notes, body_template: {{sim: {integer}}}, effects: [{effect}]}}");
        sandbox.write_file("program.yaml", format!("steps: [{{action: wait, api_binding: {binding}}}]"));
        assert_eq!(sandbox.run_flowstep(&["seal", "program.yaml", "--out", "bundle"]).exit_code, 0);
        assert_eq!(server.open_attended(&sandbox, "bundle", &[]).run_script("continue; report")["outcome"], "success");
        assert_eq!(server.list_requests("POST")[0].body, format!(r#"{{"sim": {integer}}}"#));
    }
}

/// Seals a JSON program with `integer` as an example, in a request body, in an integer field and in an unknown field.
fn seal_program(integer: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let step = format!(
        r#"{{"id": "a", "intent": "a", "action": "wait", "scroll_dx": {integer},
            "api_binding": {{"url_template": "/a", "body_template": {{"sim": {integer}}}}}}}"#
    );
    let workflow = format!(
        r#"{{"name": "n", "created_at": "2027-01-01", "vendor_id": {integer}, "steps": [{step}],
            "param_specs": {{"sim": {{"name": "sim", "type": "number", "example": {integer}}}}}}}"#
    );
    sandbox.write_file("source/workflow.json", workflow);
    assert_eq!(sandbox.run_flowstep(&["seal", "source", "--out", "bundle"]).exit_code, 0);
    sandbox
}

#[test]
fn preserves_digits_in_sealed_bundle_and_digest() {
    let digests = ["89014103211118510720", "89014103211118510721"].map(|integer| {
        let sandbox = seal_program(integer);
        let sealed = sandbox.read_file("bundle/workflow.json");
        assert_eq!(sealed.matches(integer).count(), 4, "{sealed}");
        assert_eq!(
            sandbox.try_open_target("bundle", &["--dry"]).unwrap().run_script("where")["params"]["sim"],
            integer
        );
        serde_json::from_str::<Value>(&sealed).unwrap()["manifest"]["content_digest"].take()
    });
    assert_ne!(digests[0], digests[1]);
}

#[test]
#[ignore = "needs openadapt-flow"]
fn computes_digest_of_large_integers_that_openadapt_accepts() {
    for integer in INTEGERS {
        assert_openadapt_loads(&seal_program(integer).get_path("bundle"));
    }
}

#[test]
fn preserves_digits_in_parameters_of_openadapt_report() {
    for integer in INTEGERS {
        let sandbox = Sandbox::new();
        let results = r#"[{"step_id": "a", "intent": "a", "ok": true, "elapsed_ms": 1e-05}]"#;
        sandbox.write_file(
            "run/report.json",
            format!(
                r#"{{"workflow_name": "n", "success": true, "params": {{"sim": {integer}}}, "results": {results}}}"#
            ),
        );
        assert_eq!(sandbox.try_open_target("run", &[]).unwrap().run_script("where")["params"]["sim"], integer);
    }
}
