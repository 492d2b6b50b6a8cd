//! The binary's output and exit statuses.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn returns_documented_exit_statuses() {
    let get_exit_code = |sample, arguments: &[&str]| Sandbox::from_sample(sample).run_flowstep(arguments).exit_code;
    assert_eq!(get_exit_code("refunds", &["run", ".", "--answer", "approve"]), 0);
    assert_eq!(get_exit_code("refunds", &["run", ".", "--answer", "decline"]), 1);
    assert_eq!(get_exit_code("hazards", &["run", "."]), 3);
    assert_eq!(get_exit_code("hazards", &["run", ".", "--allow-hazard", "all"]), 0);
    assert_eq!(get_exit_code("intake", &["check", "."]), 0);
    assert_eq!(get_exit_code("intake", &["check", "app.yaml"]), 1);
    for invalid_arguments in [
        &["run", ".", "--dry"][..],
        &["run", "nothing"],
        &["why", "last"],
        &["why", "."],
        &["."],
        &["demo", "nope"],
        &["run", ".", "--param", "x"],
    ] {
        assert_eq!(get_exit_code("intake", invalid_arguments), 2, "{invalid_arguments:?}");
    }
}

#[test]
fn explains_halt_and_selected_moment() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.run_flowstep(&["run", "."]);
    assert_snapshot!(
        sandbox.run_flowstep(&["why", "last"]).stdout
            + "\n"
            + &sandbox.run_flowstep(&["why", "last", "--at", "7"]).stdout
    );
    assert_eq!(
        sandbox.run_flowstep(&["why", "last", "--json"]).parse_json()["halted_at"],
        json!({"step": "flag", "state": "flag", "row_index": 2})
    );
}

#[test]
fn resumes_with_answer_and_only_reports_after_success() {
    let sandbox = Sandbox::from_sample("refunds");
    assert_eq!(
        sandbox.run_flowstep(&["run", ".", "--answer", "aprove", "--json"]).parse_json()["halt_kind"],
        "decision_pending"
    );
    assert!(sandbox.run_flowstep(&["resume", "last", "--answer", "approve"]).stderr.contains("is for: supervisor"));
    let submit_answer = || sandbox.run_flowstep(&["answer", "last", "approve", "--role", "supervisor", "--json"]);
    let resumed = submit_answer();
    assert!(submit_answer().stderr.contains("already succeeded"));
    assert_eq!((resumed.exit_code, &resumed.parse_json()["outcome"]), (0, &json!("success")));
    assert_eq!(sandbox.run_flowstep(&["resume", "last", "--json"]).stdout, resumed.stdout);
    assert_eq!(sandbox.run_flowstep(&["why", "last@1", "--json"]).parse_json()["outcome"], "halt");
}

#[test]
fn skips_rest_of_script_after_failed_command() {
    let output = Sandbox::from_sample("intake").run_flowstep(&[".", "--json", "-x", "step; break svae; continue"]);
    let lines: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (output.exit_code, lines.iter().map(|line| line["ok"] == true).collect::<Vec<_>>()),
        (1, vec![true, false, false])
    );
    assert_eq!(
        lines[2]["at"],
        json!({"moment": 1, "fork": 1, "state": "open_tasks", "next": "each_task", "row_index": null, "row_path": []})
    );
}

#[test]
fn prints_source_line_of_check_problem() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.edit_file("program.yaml", "guard: text", "gaurd: text");
    assert_snapshot!(sandbox.run_flowstep(&["check", "program.yaml"]).stdout);
}

#[test]
fn does_not_overwrite_edited_sample_copy() {
    let sandbox = Sandbox::new();
    let run_demo = |name| sandbox.run_flowstep(&["demo", name, "-x", "continue"]).stdout;
    assert!(run_demo("sign-in").contains("succeeded") && run_demo("intake").contains("Flga"));
    sandbox.edit_file("home/samples/intake/program.yaml", "Flga", "Mine");
    assert!(run_demo("intake").contains("Flga"));
    sandbox.edit_file("home/samples/intake/program.yaml", "Mine", "Still mine");
}

#[test]
fn lists_runs_newest_first_and_removes_them() {
    let sandbox = Sandbox::new();
    ["intake", "recovery"].iter().for_each(|name| drop(sandbox.run_flowstep(&["demo", name, "-x", "continue"])));
    let list_programs = || {
        sandbox.run_flowstep(&["runs", "--json"]).parse_json()["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["program"].to_string())
            .collect::<String>()
    };
    assert_eq!(list_programs(), r#""recovery""intake""#);
    assert_eq!(sandbox.run_flowstep(&["runs", "remove", "last", "no-such-run"]).exit_code, 2);
    assert_eq!(list_programs(), r#""intake""#);
}

#[test]
fn escapes_control_characters_in_terminal_output() {
    let sandbox = Sandbox::from_program_and_app(
        r#"program: {states: {"a\e[2J": {outcome: halt, reason: "\e]0;x\a"}}}"#,
        r#"{start: a, screens: {a: {text: ["\e[31m"]}}}"#,
    );
    let output =
        sandbox.build_process(&["run", "."]).env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1").output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(stdout.contains("a␛[2J") && stdout.contains("␛]0;x␇") && stdout.contains("␛[31m"), "{stdout}");
}

#[test]
fn does_not_prune_recent_open_or_halted_runs() {
    let sandbox = Sandbox::from_fixed_intake();
    let succeeded_run_id = sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["run"].clone();
    sandbox.edit_file("program.yaml", "text \"Flag\"", "text \"Flga\"");
    assert_eq!(sandbox.run_flowstep(&["run", "."]).exit_code, 1);
    let mut debugger = sandbox.open_program();
    crate::support::ScriptRunner::run_script(&mut debugger, "step");
    let prune_runs = |flags: &[&str]| {
        sandbox.run_flowstep(&[&["runs", "prune", "--json", "--older-than"], flags].concat()).parse_json()
    };
    assert_eq!(prune_runs(&["1"]), serde_json::json!({"removed": [], "kept": []}));
    assert_eq!(
        (&prune_runs(&["0", "--dry-run"])["removed"][0], sandbox.get_data_directory().list_runs().len()),
        (&succeeded_run_id, 3)
    );
    assert_eq!(
        (prune_runs(&["0"])["kept"].as_array().unwrap().len(), sandbox.get_data_directory().list_runs().len()),
        (2, 2)
    );
}

#[test]
fn includes_commands_in_completions_and_man_page() {
    for arguments in [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]] {
        let text = Sandbox::new().run_flowstep(arguments).stdout;
        assert!(["induce", "prune", "worklist"].iter().all(|keyword| text.contains(keyword)), "{arguments:?}");
    }
}

#[test]
fn finds_run_by_export_id_and_directory() {
    let sandbox = Sandbox::from_fixed_intake();
    let run_id = sandbox.run_flowstep(&["run", ".", "--json"]).parse_json()["run"].as_str().unwrap().to_owned();
    let export_run = || sandbox.run_flowstep(&["runs", "export", &run_id, "a.flowstep"]).exit_code;
    assert_eq!([export_run(), export_run()], [0, 2]);
    assert_eq!(
        sandbox.run_flowstep(&["test", ".", "a.flowstep", &run_id, &format!("home/runs/{run_id}")]).exit_code,
        0
    );
    assert!(sandbox.run_flowstep(&["tset", "."]).stderr.contains("did you mean `test`"));
}

#[test]
fn includes_kind_in_error_json() {
    let sandbox = Sandbox::from_sample("intake");
    assert_eq!(sandbox.run_flowstep(&["demo", "missing", "--json"]).parse_json()["kind"], "not_found");
    let output = sandbox.run_flowstep(&["program.yaml", "-x", "undo", "--json"]);
    assert_eq!(output.parse_json()["result"]["kind"], "invalid_state");
}

#[test]
fn rejects_from_flag_for_recovery_model() {
    let output = Sandbox::new().run_flowstep(&["models", "install", "recovery", "--from", "model.whl", "--json"]);
    assert_eq!(output.exit_code, 2);
    assert_eq!(output.parse_json()["kind"], "usage");
}
