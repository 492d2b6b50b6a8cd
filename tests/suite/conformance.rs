//! Conformance with the results of OpenAdapt's runtime.

use flowstep::base::FileSource;
use flowstep::document::SourceFile;
use flowstep::program::LoadedProgram;
use serde_json::Value;

use crate::support::{ProcessOutput, Sandbox, ScriptRunner, read_json_lines};

/// Writes the files of `case` to `sandbox`, and returns the flags that run it.
pub fn write_case_files(case: &Value, sandbox: &Sandbox) -> Vec<String> {
    sandbox.write_file("bundle/workflow.json", case["workflow"].to_string());
    let mut flags = vec![
        format!("--app={}", sandbox.write_file("app.json", case["app"].to_string())),
        format!("--params-file={}", sandbox.write_file("params.json", case["params"].to_string())),
        format!("--step-budget={}", case["step_budget"]),
        "--allow-hazard=all".to_owned(),
    ];
    for (relation, rows) in case["worklists"].as_object().unwrap() {
        flags.push(format!(
            "--worklist={relation}={}",
            sandbox.write_file(&format!("{relation}.rows.json"), rows.to_string())
        ));
    }
    flags.extend(
        case["answers"].as_array().unwrap().iter().map(|answer| format!("--answer={}", answer.as_str().unwrap())),
    );
    flags
}

fn assert_result(case: &Value, result: &Value, context: &str) {
    let secrets = case["secrets"].as_object().unwrap().values();
    let expected_json =
        secrets.fold(case["expected"].to_string(), |text, secret| text.replace(secret.as_str().unwrap(), "***"));
    for (key, expected) in serde_json::from_str::<Value>(&expected_json).unwrap().as_object().unwrap() {
        assert_eq!(&result[key], expected, "{key} of {} {context}", case["name"]);
    }
}

#[test]
fn matches_openadapt_result_for_every_case() {
    for case in read_json_lines("cases.jsonl") {
        let sandbox = Sandbox::new();
        let mut process = sandbox.build_process(&["run", "bundle", "--json"]);
        process.args(write_case_files(&case, &sandbox));
        for (name, value) in case["secrets"].as_object().unwrap() {
            process.env(flowstep::engine::Secrets::format_variable_name(name), value.as_str().unwrap());
        }
        let output = ProcessOutput::from(process.output().unwrap());
        assert_result(&case, &output.parse_json(), "");
        assert_eq!(output.exit_code, i32::from(case["expected"]["outcome"] != "success"), "{}", case["name"]);
    }
}

#[test]
fn explains_moments_and_reproduces_result_after_random_rewind_and_reopen() {
    let mut random = fastrand::Rng::with_seed(1);
    for case in read_json_lines("cases.jsonl").iter().filter(|case| case["secrets"].as_object().unwrap().is_empty()) {
        let sandbox = Sandbox::new();
        let visited_count = case["expected"]["visited"].as_array().unwrap().len();
        if visited_count < 2 {
            continue;
        }
        let flags = write_case_files(case, &sandbox);
        let mut debugger =
            sandbox.try_open_target("bundle", &flags.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        debugger.run_script("continue");
        for moment_id in (0..=visited_count).rev().take(40) {
            let explanation = debugger.run_script(&format!("goto {moment_id}; why"));
            assert!(
                !explanation["evidence"].to_string().contains("the opposite verdict"),
                "{} at {moment_id}: {explanation}",
                case["name"]
            );
            debugger.build_view().unwrap();
        }
        let moment_id = random.usize(..visited_count - 1);
        debugger.run_script(&format!("rewind {moment_id}; step"));
        drop(debugger);
        let result = sandbox.try_open_target("last", &[]).unwrap().run_script("continue; report");
        assert_result(case, &result, &format!("after rewind {moment_id}"));
    }
}

#[test]
fn rejects_invalid_programs_with_openadapt_error_code() {
    for case in read_json_lines("invalid.jsonl") {
        let sandbox = Sandbox::new();
        let loaded = LoadedProgram::new(
            SourceFile::new("workflow.json", format!("{:#}", case["workflow"])),
            Some(&FileSource::from_directory(&sandbox.get_path(""))),
        );
        let expected_code =
            case["code"].as_str().unwrap_or(if case["stage"] == "schema" { "schema" } else { "stale_digest" });
        let matching_problem = loaded.problems.list_sorted().into_iter().find(|problem| problem.code == expected_code);
        assert!(
            matching_problem.is_some_and(|problem| loaded.source.compute_position(problem.offset).0 > 1),
            "{}: {:?}",
            case["name"],
            loaded.problems
        );
    }
}
