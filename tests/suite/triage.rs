//! `flowstep triage`, and the other commands that take many runs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Sandbox, ScriptRunner, copy_directory, get_project_path};
use crate::triage_fixture::{RowFate, backdate_directory, build_memo_sandbox, build_night_sandbox, write_memo_run};

pub fn run_triage(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    sandbox.run_flowstep(&[&["triage", "--json"], arguments].concat()).parse_json()
}

/// Returns the values of `keys` in each element of `list`, joined with spaces. Paths get `/` as their separator.
pub fn list_fields(list: &Value, keys: &[&str]) -> Vec<String> {
    let format_value =
        |value: &Value| value.as_str().map_or(value.to_string(), |text| text.replace(std::path::MAIN_SEPARATOR, "/"));
    let format_item = |item: &Value| {
        keys.iter().map(|key| format_value(item.pointer(&format!("/{key}")).unwrap())).collect::<Vec<_>>().join(" ")
    };
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(format_item).collect()
}

#[test]
fn groups_runs_by_cause_in_order_of_urgency_with_the_codes_of_why() {
    let sandbox = build_night_sandbox();
    sandbox.write_file("runs/damaged/report.json", "{\"workflow_name\": ");
    #[cfg(unix)]
    for (target, link) in [("late/guard-1", "runs/latest"), ("..", "runs/late/cycle")] {
        std::os::unix::fs::symlink(target, sandbox.get_path(link)).unwrap();
    }
    let result = run_triage(&sandbox, &["runs", "runs/late"]);
    assert_eq!(
        list_fields(&result["groups"], &["category", "cause", "count"]),
        [
            "unknown_write delivery_uncertain 1",
            "doubtful_success write_refuted 1",
            "waiting approval_pending 1",
            "halted guard_false 3"
        ]
    );
    assert_eq!(list_fields(&result["unreadable"], &["path"]), ["runs/damaged"]);
    assert_eq!(result["runs"].as_array().unwrap().len(), 10);
    assert_eq!(result["groups"][3]["first_seen"], "2020-03-04T01:41:00Z");
    assert_eq!(
        result["groups"][3]["shared"],
        json!([{"kind": "parameter", "name": "clinic", "value": "West", "runs": [3, 3], "good_runs": [0, 5]}])
    );
    let explanations = sandbox.run_flowstep(&["why", "runs", "--json"]);
    let message = explanations.stderr.replace('\\', "/");
    assert!(explanations.exit_code == 2 && message.contains("runs/damaged"), "{message}");
    let find_cause = |run: &Value| {
        let group = result["groups"].as_array().unwrap().iter().find(|group| group["id"] == run["group"]);
        json!({"path": run["path"], "outcome": run["outcome"], "cause": group.map(|group| &group["cause"])})
    };
    let causes: Value = result["runs"].as_array().unwrap().iter().map(find_cause).collect();
    let keys = ["path", "outcome", "cause"];
    assert_eq!(list_fields(&causes, &keys), list_fields(&explanations.parse_json()["runs"], &keys));
    for (arguments, exit_code) in
        [(["runs", "--filter=-guard"], 1), (["runs/good-1", "runs/good-2"], 0), (["nowhere", "--json"], 2)]
    {
        assert_eq!(sandbox.run_flowstep(&[&["triage"], &arguments[..]].concat()).exit_code, exit_code, "{arguments:?}");
    }
}

#[test]
fn filters_by_value_exclusion_age_and_group() {
    let sandbox = build_night_sandbox();
    let list_paths =
        |arguments: &[&str]| list_fields(&run_triage(&sandbox, &[&["runs"], arguments].concat())["runs"], &["path"]);
    assert_eq!(list_paths(&["--filter", "CLINIC=west -guard-2"]), ["runs/late/guard-1", "runs/late/guard-3"]);
    assert_eq!(list_paths(&["--filter", "since:12h"]), [""; 0]);
    let group_id = run_triage(&sandbox, &["runs"])["groups"][0]["id"].take();
    assert_eq!(list_paths(&["--group", group_id.as_str().unwrap()]), ["runs/uncertain"]);
}

#[test]
fn reads_changed_run_again_and_reports_running_until_its_files_are_old() {
    let sandbox = build_memo_sandbox();
    let describe_runs = || {
        let result = run_triage(&sandbox, &["runs"]);
        [list_fields(&result["runs"], &["outcome"]), list_fields(&result["groups"], &["category"])].concat()
    };
    std::fs::create_dir_all(sandbox.get_path("runs/one/steps")).unwrap();
    assert_eq!(describe_runs(), ["running", "running"]);
    write_memo_run(&sandbox, "runs/one", 0, &["a"], &[RowFate::Killed]);
    assert_eq!(describe_runs(), ["unfinished", "unknown_write"]);
    sandbox.write_file("runs/one/steps/type_note_before.png", "");
    assert_eq!(describe_runs(), ["running", "running"]);
    write_memo_run(&sandbox, "runs/one", 0, &["a"], &[]);
    assert_eq!(describe_runs(), ["success"]);
}

#[test]
fn reads_stored_runs_and_exports_without_locking_or_changing_them() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["run", "."]);
    sandbox.run_flowstep(&["runs", "export", "last", "sent.flowstep"]);
    let mut halted = sandbox.open_program();
    halted.run_script("continue");
    let mut paused = sandbox.open_program();
    paused.run_script("step");
    let read_files = || -> BTreeMap<_, _> {
        let entries = walkdir::WalkDir::new(sandbox.get_path("home/runs")).into_iter().flatten();
        entries.map(|entry| (entry.path().to_owned(), std::fs::read(entry.path()).ok())).collect()
    };
    let files = read_files();
    let result = run_triage(&sandbox, &["."]);
    assert_eq!(list_fields(&result["groups"], &["cause", "count"]), ["guard_false 3", "run_unfinished 1"], "{result}");
    assert!(files == read_files());
    drop((halted, paused));
    copy_directory(&sandbox.get_path("home/runs"), &sandbox.get_path("elsewhere"));
    backdate_directory(&sandbox, "elsewhere");
    let example = run_triage(&sandbox, &["elsewhere"])["groups"][0]["example"].take();
    assert!(sandbox.run_flowstep(&["why", example.as_str().unwrap()]).stdout.contains("Flga"));
    assert!(sandbox.run_flowstep(&[example.as_str().unwrap(), "-x", "rewind 2"]).stderr.contains("read-only"));
}

#[test]
fn counts_runs_that_an_edit_fixes_and_good_runs_that_it_changes() {
    let sandbox = build_night_sandbox();
    copy_directory(&sandbox.get_path("bundles/memo"), &sandbox.get_path("drafts/memo"));
    let check_edit = |old_text, new_text| {
        sandbox.edit_file("drafts/memo/workflow.json", old_text, new_text);
        let groups =
            run_triage(&sandbox, &["runs", "--filter", "guard_false", "--program", "drafts/memo"])["groups"].take();
        list_fields(
            &groups,
            &["edit/runs/passes", "edit/runs/differs", "edit/good_runs/same", "edit/good_runs/differs"],
        )
    };
    assert_eq!(check_edit("West", "West"), ["0 0 5 0"]);
    assert_eq!(check_edit("West", "East"), ["3 0 5 0"]);
    assert_eq!(check_edit("East", "North"), ["0 3 0 5"]);
}

#[test]
fn escapes_text_in_page_and_stores_nothing_of_encrypted_runs() {
    let sandbox = build_memo_sandbox();
    write_memo_run(&sandbox, "runs/markup", 0, &["<script>alert(1)</script>"], &[RowFate::DeliveryUncertain]);
    copy_directory(&get_project_path("tests/data/encrypted"), &sandbox.get_path(""));
    backdate_directory(&sandbox, "runs");
    assert_eq!(list_fields(&run_triage(&sandbox, &["runs"])["unreadable"], &["path"]), ["runs/halted", "runs/killed"]);
    let mut process = sandbox.build_process(&[
        "triage",
        "runs/halted",
        "runs/markup",
        "--json",
        "--html",
        "page.html",
        "--remaining",
        "rest.json",
    ]);
    let output: crate::support::ProcessOutput =
        process.env("OPENADAPT_BUNDLE_KEY", "test-passphrase").output().unwrap().into();
    let (result, page) = (output.parse_json(), sandbox.read_file("page.html"));
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<img"), "{page}");
    let group = result["groups"].as_array().unwrap().iter().find(|group| group["example"] == "runs/halted").unwrap();
    let headline = group["headline"].as_str().unwrap();
    let quoted_word = headline.split('"').nth(1).unwrap_or(headline);
    assert!(!page.contains(quoted_word) && !sandbox.has_stored_text(quoted_word), "{quoted_word}");
    assert!(list_fields(&result["rows"], &["excluded"]).contains(&"encrypted".to_owned()), "{result}");
    assert!(!sandbox.get_path("rest.json").exists());
}

#[test]
fn reports_bad_run_and_continues_with_the_others() {
    let sandbox = Sandbox::from_sample("intake");
    let run_id = sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["run"].as_str().unwrap().to_owned();
    sandbox.run_flowstep(&["runs", "export", "last", "sent.flowstep"]);
    sandbox.write_file("damaged/report.json", "[");
    for (command, good_name, expected_text) in [
        (&["why"][..], &*run_id, "Flga"),
        (&["test", ".", "--junit", "report.xml"], &run_id, "1 same"),
        (&["graph", "."], &run_id, "find_chart"),
        (&["runs", "import"], "sent.flowstep", "intake"),
        (&["runs", "remove"], &run_id, "Removed"),
    ] {
        let output = sandbox.run_flowstep(&[command, &["damaged", good_name]].concat());
        assert_eq!(output.exit_code, 2, "{command:?}");
        assert!(
            output.stdout.contains(expected_text) && output.stderr.contains("damaged"),
            "{}{}",
            output.stdout,
            output.stderr
        );
    }
    assert!(sandbox.read_file("report.xml").contains("errors=\"1\""));
}

#[test]
fn tests_only_the_runs_of_the_program_in_a_directory() {
    let sandbox = build_night_sandbox();
    sandbox.write_file("runs/other/report.json", r#"{"workflow_name": "other", "success": true}"#);
    let output = sandbox.run_flowstep(&["test", "bundles/memo", "runs"]);
    assert!(
        output.stdout.contains("10 runs: 10 same") && output.stderr.contains("Skipped 1 run"),
        "{}{}",
        output.stdout,
        output.stderr
    );
}
