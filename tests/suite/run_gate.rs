//! The settings of a production deployment file: its profile, policy, approval mode and idempotency key.

use flowstep::program::LoadedProgram;
use serde_json::json;

use crate::api::build_api_sandbox;
use crate::mock_server::{FRONT_DESK_ROWS, MockServer};
use crate::record_stores::load_deployment;
use crate::support::{Sandbox, ScriptRunner, read_json_lines};

/// `run_gate.jsonl` has generated programs and deployments, with the verdict of openadapt-flow 2.4.0's run gate.
#[test]
fn refuses_same_programs_as_openadapt() {
    let sandbox = Sandbox::new();
    let policy = json!({
        "name": "local", "require_identity_for": ["Chart"], "require_effects_for_irreversible": true,
        "require_screen_postconditions_for": ["key"], "max_unverified_steps": 1,
    });
    sandbox.write_file("local.yaml", policy.to_string());
    for case in read_json_lines("run_gate.jsonl") {
        let path = sandbox.write_file("program.json", case["program"].to_string());
        let (program, _) = LoadedProgram::load_path(path.as_ref()).unwrap().into_program().unwrap();
        let deployment = load_deployment(&sandbox, &case["deployment"].to_string()).unwrap();
        let result = deployment.check_run_allowed(&program, &Default::default()).map_err(|error| error.format_line());
        assert_eq!(json!(result.is_ok()), case["passes"], "{case} {result:?}");
    }
}

fn write_deployment_with(server: &MockServer, sandbox: &Sandbox, sections: &str) {
    server.write_deployment(sandbox);
    sandbox.edit_file("deploy.yaml", "effects:", &format!("{sections}\neffects:"));
}

const RUN_ARGUMENTS: [&str; 4] = ["run", "program.yaml", "--config", "deploy.yaml"];

#[test]
fn sends_each_write_only_after_its_approval() {
    for mode in ["each_item", "problems_only", "misspelt"] {
        let (server, sandbox) = (MockServer::start_default(), build_api_sandbox());
        write_deployment_with(&server, &sandbox, &format!("runtime: {{approval_mode: {mode}}}"));
        let report = sandbox.run_flowstep(&[&RUN_ARGUMENTS[..], &["--json"]].concat()).parse_json();
        assert_eq!(report["halt_kind"], "approval_pending", "{report}");
        assert!(server.list_requests("POST").is_empty());
        let mut debugger = sandbox.try_open_target(report["run"].as_str().unwrap(), &[]).unwrap();
        debugger.set_attended();
        debugger.run_script("hold off; approve; continue");
        assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    }
}

#[test]
fn refuses_recorded_input_if_writes_need_approval() {
    let (server, sandbox) = (MockServer::start_default(), Sandbox::new());
    sandbox.write_file("program.yaml", "params: {note: example}\nsteps: [{action: type, param: note}]");
    write_deployment_with(&server, &sandbox, "runtime: {approval_mode: each_item}");
    let output = sandbox.run_flowstep(&RUN_ARGUMENTS);
    assert!(output.exit_code == 2 && output.stderr.contains("from the recording: note"), "{}", output.stderr);
}

#[test]
fn refuses_key_that_is_or_may_be_in_openadapt_ledger() {
    let (server, sandbox) = (MockServer::start_default(), build_api_sandbox());
    write_deployment_with(&server, &sandbox, "idempotency: {key_env: VISIT_KEY}");
    // The name is the hash of the default namespace and `claimed`. The database lacks its row, as after a crash.
    let claim_name = "df2f84ca886dde9893c13f7961b64d9967019522e55d3b9d45006d11204a8a2a";
    sandbox.write_file(&format!(".keys.db.claims/{claim_name}.claim"), "{}");
    let schema = "CREATE TABLE ledger_metadata (namespace); INSERT INTO ledger_metadata VALUES ('x');
                  CREATE TABLE reservations (namespace, reservation_key);
                  INSERT INTO reservations VALUES ('x', 'reserved'), ('openadapt-hosted-runner/v1', 'tenant:hosted');";
    rusqlite::Connection::open(sandbox.get_path("keys.db")).unwrap().execute_batch(schema).unwrap();
    let damaged_ledger = sandbox.write_file("elsewhere/keys.db", "damaged");
    for (key, named_ledger, expected_message) in [
        ("claimed", "", "an OpenAdapt run has used this idempotency key"),
        ("reserved", "", "an OpenAdapt run has used this idempotency key"),
        ("hosted", "", "an OpenAdapt run has used this idempotency key"),
        ("unused", &damaged_ledger, "OpenAdapt may have used this idempotency key"),
        ("unused", "", ""),
    ] {
        let mut process = sandbox.build_process(&RUN_ARGUMENTS);
        let output = process.env("VISIT_KEY", key).env("FLOWSTEP_KEY_LEDGERS", named_ledger).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected_message), "{key}: {output:?}");
        assert_eq!(server.list_stored_notes().len(), if expected_message.is_empty() { 3 } else { 0 });
    }
}

#[test]
fn refuses_second_run_with_same_idempotency_key() {
    let (server, sandbox) = (MockServer::start_default(), build_api_sandbox());
    write_deployment_with(&server, &sandbox, "idempotency: {key_env: VISIT_KEY}");
    let run_with_key = |key| {
        server.notes.lock().unwrap().clear();
        let output = sandbox.build_process(&RUN_ARGUMENTS).env("VISIT_KEY", key).output().unwrap();
        (output.status.code().unwrap(), server.list_stored_notes().len())
    };
    assert_eq!(["visit-2041", "visit-2041", "visit-2042"].map(run_with_key), [(0, 3), (2, 0), (0, 3)]);
    assert!(!sandbox.has_stored_text("visit-2041"));
}

#[test]
#[ignore = "needs Chromium and the OCR models"]
fn waits_for_configured_quiet_period_after_input() {
    const LATE_PAGE: &str =
        "<button id=go onclick=\"setTimeout(() => document.body.append('Ready'), 900)\">Go</button>";
    let (server, sandbox) = (MockServer::from_pages(&[("/", LATE_PAGE)]), Sandbox::with_ocr_models());
    let steps = "[{action: click, anchor: {structural: {selector: '#go'}}}, {action: wait, guard: 'text \"Ready\"'}]";
    sandbox.write_file("program.yaml", format!("steps: {steps}"));
    sandbox.write_file("deploy.yaml", "runtime: {page_quiet_ms: 1500}");
    let output = sandbox.run_flowstep(&["run", "program.yaml", "--config", "deploy.yaml", "--url", &server.url]);
    assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
}
