//! What is known of the writes of OpenAdapt's production runs and of live runs, and directories of several runs.

use flowstep::base::FileSource;
use flowstep::openadapt::RunAssessment;
use flowstep::openadapt::report::RawReport;
use serde_json::{Value, json};

use crate::api::{build_api_sandbox, start_faulty_server};
use crate::mock_server::handle_default_request;
use crate::support::{Sandbox, ScriptRunner, get_project_path};

fn merge_objects(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

fn build_evidence(tier: u8, verdict: &str) -> Value {
    json!({"substrate": "rest", "verification_tier": tier, "final_verdict": verdict})
}

/// Writes a run of one step, `save`. Each argument overrides fields of a success with one confirmed write.
fn write_run(sandbox: &Sandbox, directory: &str, report: Value, result: Value) {
    let confirmed = json!({
        "step_id": "save", "intent": "save", "ok": true, "risk": "irreversible", "delivery_attempted": true,
        "effect_evidence": [build_evidence(1, "confirmed")],
    });
    let success = json!({"workflow_name": "memo", "success": true, "results": [merge_objects(confirmed, result)]});
    sandbox.write_file(&format!("{directory}/report.json"), merge_objects(success, report).to_string());
}

fn explain_run(sandbox: &Sandbox, directory: &str) -> Value {
    sandbox.run_flowstep(&["why", directory, "--json"]).parse_json()
}

#[track_caller]
fn assert_summary(explanation: &Value, expected_cause: Value, expected_text: &str) {
    assert_eq!(explanation["cause"], expected_cause, "{explanation}");
    assert!(explanation["summary"].as_str().unwrap().contains(expected_text), "{explanation}");
}

#[test]
fn qualifies_success_in_first_line_and_gives_same_code_from_report_alone() {
    let timeout = json!({"cause_type": "TimeoutError", "resolved_by_contract": true});
    let mixed_tiers = [build_evidence(1, "confirmed"), build_evidence(3, "confirmed")];
    let handled =
        |verdict| json!({"ok": false, "exception_handled": true, "effect_evidence": [build_evidence(1, verdict)]});
    for (result, code, expected_text) in [
        (json!({}), None, "after 1 moment."),
        (json!({"effect_evidence": [build_evidence(2, "confirmed")]}), None, "after 1 moment."),
        (json!({"delivery_uncertainty": timeout}), None, "uncertain until the records confirmed it"),
        (json!({"effect_evidence": mixed_tiers}), Some("write_screen_only"), "reopened record (tier 3)"),
        (
            json!({"effect_evidence": [build_evidence(4, "confirmed")]}),
            Some("write_screen_only"),
            "same screen (tier 4)",
        ),
        (
            json!({"effect_evidence": []}),
            Some("write_unchecked"),
            "unverified: the write of save was sent with no effect checked",
        ),
        (json!({"effect_evidence": [], "delivery_uncertainty": timeout}), Some("write_uncertain"), "possibly sent"),
        (handled("refuted"), Some("write_refuted"), "refuted"),
        (handled("indeterminate"), Some("write_indeterminate"), "could not be read"),
        (json!({"effect_evidence": [], "risk": "reversible"}), None, "only its screens were checked"),
    ] {
        let sandbox = Sandbox::new();
        write_run(&sandbox, "run", json!({}), result);
        assert_summary(&explain_run(&sandbox, "run"), json!(code), expected_text);
        let report =
            RawReport::load_from_source(&FileSource::from_directory(&sandbox.get_path("run")), &mut Vec::new());
        assert_eq!(RunAssessment::from_report(&report.unwrap()).writes.find_doubt_code(), code);
    }
}

#[test]
fn explains_stops_that_no_failed_check_accounts_for() {
    let refusal = |step_id| json!({"step_id": step_id, "ok": false, "error": "refused", "effect_evidence": []});
    let deferred = merge_objects(build_evidence(1, "indeterminate"), json!({"deferred_check": "nightly"}));
    for (report, result, code, expected_text) in [
        (json!({"idempotency_key": "k-1"}), refusal("<idempotency>"), "idempotency_key_used", "key \"k-1\""),
        (json!({}), refusal("<authorization>"), "authorization_refused", "refused"),
        (json!({}), refusal("<managed-result-loss>"), "result_lost", "may have been sent"),
        (
            json!({"execution_profile": "standard", "execution_outcome": "COMPLETED_UNVERIFIED"}),
            json!({"effect_evidence": [build_evidence(3, "confirmed")]}),
            "completed_unverified",
            "only a verified run as a success: the write of save was seen only on the screen",
        ),
        (
            json!({"transaction_outcome": "SAVED_AWAITING_CHECK"}),
            json!({"ok": false, "effect_evidence": [deferred]}),
            "awaiting_check",
            "later report",
        ),
    ] {
        let sandbox = Sandbox::new();
        write_run(&sandbox, "run", merge_objects(json!({"success": false}), report), result);
        assert_summary(&explain_run(&sandbox, "run"), json!(code), expected_text);
    }
}

#[test]
fn reads_approval_from_files_that_are_newer_than_report() {
    let sandbox = Sandbox::new();
    let gate = json!({"mode": "each_item", "decision": "approval_required", "gated_step_id": "save"});
    let result = json!({"ok": false, "delivery_attempted": false, "effect_evidence": [], "error": "it is waiting"});
    write_run(&sandbox, "run", json!({"success": false, "approval": gate}), result);
    let write_file =
        |name: &str, content: Value| sandbox.write_file(&format!("run/item-approval/{name}"), content.to_string());
    write_file(
        "request-1.json",
        json!({"step_id": "save", "step_class": "irreversible", "expires_at": "2020-01-01T00:00:00Z"}),
    );
    write_file("approver-policy.json", json!({"allowed": {"irreversible": ["person", "agent"]}}));
    let waiting = explain_run(&sandbox, "run");
    assert_summary(&waiting, json!("approval_pending"), "by a person or an agent (the request expired at 2020");
    assert_eq!(
        (&waiting["halt_kind"], &waiting["writes"][0]["status"]),
        (&json!("approval_pending"), &json!("not_sent"))
    );

    write_file("answer-1.json", json!({"decision": "decline", "decline_reason": "wrong_record", "approver_id": "kim"}));
    let declined = explain_run(&sandbox, "run");
    assert_summary(&declined, json!("approval_declined"), "declined by kim (wrong_record)");
    assert_eq!(declined["evidence"]["reported"], Value::Null);

    write_file("answer-1.json", json!({"decision": "approve", "attestation": {"signer": "pat"}}));
    assert_summary(&explain_run(&sandbox, "run"), json!("approval_unused"), "approved by pat");

    // A resumed attempt has used the approval, and was killed before it replaced the report.
    write_file("consumed-1", json!({}));
    sandbox.write_file("run/steps/save_before.png", "");
    let killed = explain_run(&sandbox, "run");
    assert_summary(&killed, json!("run_unfinished"), "may have been sent");
    assert_eq!(killed["writes"][0]["approval"], json!({"state": "approved", "by": "pat"}));

    write_run(&sandbox, "run", json!({}), json!({}));
    assert_eq!(explain_run(&sandbox, "run")["writes"][0]["approval"]["by"], "pat");
}

#[test]
fn applies_profile_of_run_when_it_is_replayed() {
    let step = json!({"id": "save", "intent": "save", "action": "key", "key": "Enter", "expect": [{"kind": "text_present", "text": "Saved"}]});
    let states = json!({
        "save": {"id": "save", "kind": "action", "step": step, "on_exception": "done", "transitions": [{"target": "done"}]},
        "done": {"id": "done", "kind": "terminal", "outcome": "success"},
    });
    let error = "Postconditions failed for step 'save' (save) — failed: text_present 'Saved' — run aborted";
    for (profile, expected_outcome) in [("demo", "success"), ("standard", "halt")] {
        let sandbox = Sandbox::new();
        sandbox.write_file(
            "bundle/workflow.json",
            json!({"name": "memo", "program": {"entry": "save", "states": states}}).to_string(),
        );
        let report = json!({"success": false, "execution_profile": profile, "visited_states": ["save"]});
        write_run(
            &sandbox,
            "run",
            report,
            json!({"ok": false, "error": error, "postconditions_ok": false, "effect_evidence": []}),
        );
        let mut debugger = sandbox.try_open_target("run", &[]).unwrap();
        debugger.run_script("reload; rewind 0; continue");
        // The first `continue` may stop at the handled failure's hazard.
        let _ = debugger.try_command("continue");
        assert_eq!(debugger.run_script("report")["outcome"], expected_outcome, "{profile}");
    }
}

#[test]
fn finds_bundle_of_nested_trial_by_contract_digest() {
    // openadapt-flow 2.4.0 gives this digest for the bundle.
    const CONTRACT_DIGEST: &str = "c7af0f7438c674c057d2ad07dd4bd64d531b4c6b4131323e50081e23dbdebf7c";
    let sandbox = Sandbox::new();
    crate::support::copy_directory(
        &get_project_path("tests/data/encrypted/bundles/sealed"),
        &sandbox.get_path("out/bundle"),
    );
    let trial = json!({"case_id": "fault", "trial": 1, "expected": "HALTED", "execution_outcome": "HALTED"});
    sandbox.write_file("out/campaign-summary.json", json!([trial]).to_string());
    let report = json!({
        "success": false, "workflow_name": "warfarin-note", "bundle_content_digest": "0", "workflow_contract_sha256": CONTRACT_DIGEST,
        "governed_qualification_case_kind": "wrong_identity",
    });
    write_run(
        &sandbox,
        "out/cases/fault/trial-01/run",
        report,
        json!({"step_id": "open", "ok": false, "error": "Identity check failed"}),
    );
    sandbox.write_file("out/cases/fault/trial-01/case-input.json", "{}");
    let mut process = sandbox.build_process(&["why", "out/cases/fault/trial-01"]);
    let output =
        String::from_utf8(process.env("OPENADAPT_BUNDLE_KEY", "test-passphrase").output().unwrap().stdout).unwrap();
    assert!(output.starts_with("Qualification trial") && output.contains("Warfarin chart"), "{output}");
    assert_summary(&explain_run(&sandbox, "out"), Value::Null, "ended as expected");
}

#[test]
fn explains_killed_pool_from_its_queue_and_leaves_directory_unchanged() {
    let sandbox = Sandbox::new();
    write_run(&sandbox, "pool/items/00000", json!({}), json!({}));
    sandbox.write_file("pool/items/00001/steps/save_before.png", "");
    let queue = rusqlite::Connection::open(sandbox.get_path("pool/worklist_queue.sqlite3")).unwrap();
    let items = r#"(0, '{}', 'completed', 'a'), (1, '{"note": "Knee"}', 'claimed', 'b'), (2, '{}', 'pending', NULL)"#;
    queue
        .execute_batch(&format!("PRAGMA journal_mode = WAL; CREATE TABLE items (idx, row_json, state, worker); INSERT INTO items VALUES {items}"))
        .unwrap();
    let list_files = || FileSource::from_directory(&sandbox.get_path("pool")).list_files("");
    let files_before = list_files();
    let explanation = explain_run(&sandbox, "pool");
    assert_summary(&explanation, json!("run_unfinished"), "item 2 (b) is unfinished");
    assert_eq!(
        (&explanation["outcome"], &explanation["parent"]["children"][1]["row"]["note"]),
        (&json!("unfinished"), &json!("Knee"))
    );
    assert!(sandbox.run_flowstep(&["debug", "pool", "-x", "why"]).stdout.replace('\\', "/").contains("items/00001"));
    let refusal = sandbox.run_flowstep(&["resume", "pool"]);
    let message = refusal.stderr.replace('\\', "/");
    assert!(refusal.exit_code == 2 && message.contains("pool/items/00001"), "{message}");
    assert_eq!(list_files(), files_before);
}

#[test]
fn explains_compositions_processes_and_variants() {
    let children =
        json!([{"child": "first", "outcome": "VERIFIED"}, {"child": "second", "outcome": "COMPLETED_UNVERIFIED"}]);
    let outside = json!([{"child": "../../other", "outcome": "HALTED"}]);
    for (file_name, parent, expected_text) in [
        ("composition-report.json", json!({"success": true, "children": children}), "but it is unverified"),
        ("process-report.json", json!({"success": false, "reason": "no admission"}), "stopped: no admission"),
        ("process-report.json", json!({"success": false, "children": outside}), "other is halted."),
        ("process-execution.json", json!({"waiting_child": "review"}), "review is unfinished"),
        ("variant-report.json", json!({"outcome": "HALTED", "detail": "no variant matches"}), "no variant matches"),
        ("unrelated.json", json!({}), "still running or was killed"),
    ] {
        let sandbox = Sandbox::new();
        write_run(&sandbox, "other", json!({"success": false}), json!({}));
        write_run(&sandbox, "parent/children/first", json!({}), json!({}));
        write_run(
            &sandbox,
            "parent/children/second",
            json!({}),
            json!({"effect_evidence": [build_evidence(4, "confirmed")]}),
        );
        sandbox.write_file(&format!("parent/{file_name}"), parent.to_string());
        let explanation = explain_run(&sandbox, "parent");
        let code = match (parent["success"].as_bool(), parent["outcome"].is_string()) {
            (Some(true), _) => "write_screen_only",
            (None, false) => "run_unfinished",
            _ => "parent_stopped",
        };
        assert_summary(&explanation, json!(code), expected_text);
    }
}

#[test]
fn reports_confirmed_skipped_and_marked_writes_of_live_run() {
    let server = start_faulty_server(2, |request, notes| (500, handle_default_request(request, notes).1));
    let sandbox = build_api_sandbox();
    let halted = server.open_attended(&sandbox, "program.yaml", &[]).run_script("continue; why");
    let list_statuses = |explanation: &Value| -> Vec<_> {
        explanation["writes"].as_array().unwrap().iter().map(|write| write["status"].clone()).collect()
    };
    assert_eq!(list_statuses(&halted), ["confirmed"; 2]);
    assert_eq!([0, 1].map(|index| halted["writes"][index]["delivery_uncertain"].clone()), [false, true]);
    let resumed = sandbox.run_flowstep(&["resume", "last"]);
    assert!(resumed.stdout.lines().next().unwrap().ends_with("moments."), "{}", resumed.stdout);
    assert_eq!(list_statuses(&explain_run(&sandbox, "last")), ["confirmed"; 3]);

    let server = start_faulty_server(2, |_, _| (500, String::new()));
    let sandbox = build_api_sandbox();
    let mut debugger = server.open_attended(&sandbox, "program.yaml", &[]);
    let explanation = debugger.run_script("continue; continue; consent done 2; continue; why");
    assert_summary(&explanation, json!("write_marked_done"), "but it is unverified: the write of save was marked done");
}
