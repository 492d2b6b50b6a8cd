//! Continuing an OpenAdapt run directory on a live app loses no row and repeats no write.

use serde_json::{Value, json};

use crate::mock_server::MockServer;
use crate::support::Sandbox;

const PROGRAM: &str = r#"name: notes
data_sources: {rows: {rows: []}}
program:
  states:
    each: {loop: {relation: rows, body: one}, transitions: [done]}
    done: {outcome: success}
subflows:
  one:
    states:
      save:
        step:
          intent: save
          action: wait
          api_binding:
            url_template: /api/notes
            body_template: {chart: "{chart}", note: x}
            effects: [{kind: record_written, match: {chart: {param: chart}}, timeout_s: 0}]
        transitions: [end]
      end: {outcome: success}
"#;

/// Returns a sandbox with the sealed bundle, its digest, and a server that has the record of chart A.
fn seal_bundle() -> (Sandbox, Value, MockServer) {
    let sandbox = Sandbox::new();
    let server = MockServer::start_default();
    sandbox.write_file("program.yaml", PROGRAM);
    let digest =
        sandbox.run_flowstep(&["seal", "program.yaml", "--out", "bundle", "--json"]).parse_json()["digest"].take();
    server.notes.lock().unwrap().push(json!({"id": 1, "chart": "A", "note": "x"}));
    server.write_deployment(&sandbox);
    (sandbox, digest, server)
}

fn build_sent_result() -> Value {
    let effects = ["[api] actuated POST /api/notes -> 200", "record_written: CONFIRMED"];
    json!({"step_id": "save", "intent": "save", "ok": true, "actuation": "api", "effect_results": effects})
}

#[test]
fn requires_whole_worklist_and_recognizes_renamed_directory() {
    let (sandbox, digest, server) = seal_bundle();
    let iterations = ["A", "B"]
        .iter()
        .zip(0..)
        .map(|(chart, index)| json!({"loop_state_id": "each", "row_index": index, "params": {"chart": chart}}));
    let failure = json!({"step_id": "save", "intent": "save", "ok": false, "delivery_attempted": false, "error": "unreachable before actuation"});
    let report = json!({"workflow_name": "notes", "run_id_sha256": "one-run", "bundle_content_digest": digest, "results": [build_sent_result(), failure],
        "visited_states": ["each", "save", "end", "save"], "loop_iterations": iterations.collect::<Vec<_>>()});
    sandbox.write_file("monday/report.json", report.to_string());
    let listing = sandbox.run_flowstep(&["monday", "-x", "writes"]).stdout;
    assert!(listing.contains("save at #2 (row 1): confirmed") && !listing.contains("No write"), "{listing}");
    let output = sandbox.run_flowstep(&["resume", "monday", "--config", "deploy.yaml"]);
    assert!(output.exit_code == 2 && output.stderr.contains("--worklist"), "{}{}", output.stdout, output.stderr);
    sandbox.write_file("rows.csv", "chart\nA\nB\nC\n");
    sandbox.write_file("ticket/report.json", report.to_string());
    for (directory, skipped_count) in [("monday", 0), ("ticket", 2)] {
        let report = sandbox
            .run_flowstep(&["resume", directory, "--config", "deploy.yaml", "--worklist", "rows.csv", "--json"])
            .parse_json();
        assert_eq!(
            (&report["outcome"], &report["rows"]["skipped"]),
            (&json!("success"), &json!(skipped_count)),
            "{report}"
        );
        assert_eq!(server.list_stored_notes(), ["A x", "B x", "C x"]);
    }
}

#[test]
fn requires_consent_for_write_after_last_checkpoint_of_killed_run() {
    let (sandbox, digest, server) = seal_bundle();
    let rows = json!([{"chart": "A"}, {"chart": "B"}]);
    let manifest = json!({"run_id": "killed", "workflow_name": "notes", "bundle_dir": sandbox.get_path("bundle"), "worklists": {"rows": rows}});
    sandbox.write_file("run/checkpoints/_manifest.json", manifest.to_string());
    let mut checkpoint = build_sent_result();
    checkpoint["bundle_version"] = json!(format!("sha256:{}", digest.as_str().unwrap()));
    checkpoint["visited_states_delta"] = json!(["each", "save"]);
    checkpoint["frames"] = json!([{"graph_id": "one", "loop": {"loop_state_id": "each", "relation": "rows", "row_index": 0, "rows": rows}}]);
    sandbox.write_file(
        "run/checkpoints/pstate_1.json",
        checkpoint.to_string().replacen('{', r#"{"elapsed_ms": 1.50, "#, 1),
    );
    let report = sandbox.run_flowstep(&["resume", "run", "--config", "deploy.yaml", "--json"]).parse_json();
    assert!(
        report["halt_kind"] == "standing_write" && report["reason"].as_str().unwrap().contains(r#"unknown) with "B""#),
        "{report}"
    );
    assert!(server.list_requests("POST").is_empty());
}
