//! Fixes that the user demonstrates at a halt, with `teach`.

use serde_json::json;

use crate::corpus::get_corpus_directory;
use crate::demo_app::{DemoApp, format_corpus_path};
use crate::support::{Sandbox, ScriptRunner, copy_directory};

/// Stores a successful run of the `intake` sample, then adds `screen` to its app. `entry_rule` leads to that screen,
/// and `exit_rules` leave it.
fn build_drifted_sandbox(entry_rule: &str, screen: &str, exit_rules: &str) -> Sandbox {
    let sandbox = Sandbox::from_fixed_intake();
    assert_eq!(sandbox.run_flowstep(&["run", "."]).exit_code, 0);
    sandbox.edit_file(
        "app.yaml",
        "rules:\n",
        &format!("  extra: {screen}\nrules:\n  - {{{entry_rule}, goto: extra}}\n{exit_rules}"),
    );
    sandbox
}

const SECOND_SAVE_CLICK: &str = "action: click, target: Save, screen: form, nth: [2]";
const INSERT_NOTE: &str = "insert: {chart: \"{Chart}\", note: \"{Note}\"}";

#[test]
fn converts_single_taught_click_to_interstitial() {
    let sandbox = build_drifted_sandbox(
        &format!("{SECOND_SAVE_CLICK}, {INSERT_NOTE}"),
        "{text: [Open tasks, Tip 7, Rate your visit], targets: [Later, Stars]}",
        "  - {action: click, target: Later, goto: tasks}\n",
    );
    let mut debugger = sandbox.open_program();
    assert!(debugger.try_command("teach").is_err());
    debugger.run_script("continue; teach; pick Stars");
    assert!(debugger.try_command("propose").unwrap_err().message.contains("no text distinguishes the halting screen"));
    let proposal = debugger.run_script("teach; pick 1; propose");
    assert_eq!(proposal, json!({"patch": "\"Rate your visit\" is dismissed wherever it appears", "missing": []}));
    assert_eq!(debugger.run_script("accept; redo")["stopped"], "end");
    assert_eq!(debugger.list_field_values("chart").len(), 5);
}

#[test]
fn converts_taught_steps_to_branch_that_successful_runs_skip() {
    let exit_rules = "  - {action: key, key: Enter, screen: extra, goto: tasks}\n";
    let sandbox = build_drifted_sandbox(
        &format!("{SECOND_SAVE_CLICK}, {INSERT_NOTE}"),
        "{text: [Confirm your clinic], targets: [Clinic]}",
        exit_rules,
    );
    let mut debugger = sandbox.open_program();
    assert_eq!(
        debugger.run_script("continue; teach; pick Clinic; type North; press Enter; propose")["missing"],
        json!([])
    );
    assert_eq!(debugger.run_script("accept; redo")["stopped"], "end");
    assert!(["# A loop of notes", "param: clinic"].iter().all(|text| sandbox.read_file("program.yaml").contains(text)));
    let first_run_id = sandbox.get_data_directory().list_runs().pop().unwrap().run;
    assert_eq!(
        sandbox.run_flowstep(&["test", ".", &first_run_id, "--json"]).parse_json()["runs"][0]["verdict"],
        "same"
    );
}

#[test]
fn allows_taught_write_only_if_first_attempt_changed_no_record() {
    for (rule, is_safe) in
        [(SECOND_SAVE_CLICK.to_owned(), true), (format!("{SECOND_SAVE_CLICK}, insert: {{chart: half}}"), false)]
    {
        let sandbox = build_drifted_sandbox(
            &rule,
            "{text: [Are you sure], targets: [Sure]}",
            "  - {action: click, target: Sure, goto: form}\n",
        );
        sandbox.edit_file(
            "program.yaml",
            "        on_exception: ask_staff\n      ask_staff: {outcome: escalate, reason: the note was not stored}\n",
            "",
        );
        let mut debugger = sandbox.open_program();
        let incomplete_proposal = debugger.run_script("continue; teach; pick Sure; propose");
        assert!(
            incomplete_proposal["missing"][0].as_str().unwrap().contains("does not get past"),
            "{incomplete_proposal}"
        );
        assert!(debugger.try_command("accept").is_err());
        assert_eq!(debugger.try_command("pick Save").is_ok(), is_safe);
        if is_safe {
            assert_eq!(debugger.run_script("propose")["missing"], json!([]));
            assert_eq!(debugger.run_script("accept; allow masked_write; redo")["stopped"], "end");
            assert_eq!(debugger.list_field_values("chart").len(), 5);
        }
    }
}

#[test]
fn fixes_anchor_with_mend_command() {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.edit_file("program.yaml", "anchor: Note,", "anchor: Remarks,");
    assert_eq!(sandbox.open_program().run_script("continue; teach; mend Note; redo")["stopped"], "end");
}

#[test]
#[ignore = "needs the corpus, openadapt-flow, Chromium and the OCR models"]
fn teaches_demo_app_drifts_and_runs_sealed_bundle() {
    let app = DemoApp::start_server();
    for (drift, teach_commands) in
        [("notice", "pick Continue to tasks"), ("modal-once", "pick Maybe later; pick Save Encounter")]
    {
        let sandbox = Sandbox::with_shared_ocr_cache();
        let entry_path = format!("?drift={drift}");
        copy_directory(&get_corpus_directory().join("bundles/triage"), &sandbox.get_path("bundle"));
        let script = format!(
            "allow all; continue; teach; {teach_commands}; propose {}; accept; seal",
            format_corpus_path("runs/triage-ok")
        );
        let output = app.run_flowstep(&sandbox, &entry_path, &["debug", "bundle", "-x", &script]);
        assert_eq!(output.exit_code, 0, "{}{}", output.stdout, output.stderr);
        crate::demo_app::assert_openadapt_loads(&sandbox.get_path("bundle"));
        let report = app
            .run_flowstep(&sandbox, &entry_path, &["run", "bundle", "--again", "--allow-hazard", "all"])
            .parse_json();
        assert_eq!(report["outcome"], "success", "{report}");
    }
}
