//! Replay checks: recorded moments, evaluated again under an edited program.

use flowstep::debugger::Debugger;
use serde_json::{Value, json};

use crate::conformance::write_case_files;
use crate::corpus::get_corpus_directory;
use crate::support::{Sandbox, ScriptRunner, copy_directory, read_json_lines};

/// Returns each moment's observable behaviour: its state, inputs, result and next position.
fn list_moment_behaviours(debugger: &Debugger) -> Vec<String> {
    let run = debugger.get_run();
    let format_moment = |moment_id| {
        let moment = run.load_entry(moment_id).unwrap().moment.clone();
        let next_position = moment
            .stop
            .is_none()
            .then(|| (moment.machine_after.next_state.clone(), moment.machine_after.stack.get_row_path()));
        let result =
            (moment.status, moment.get_outcome(), moment.find_handled_failure().map(|failure| failure.get_halt_kind()));
        format!("{:?} {:?} {result:?} {next_position:?}", moment.state, moment.iter_inputs().collect::<Vec<_>>())
    };
    (0..=run.get_head_id()).map(format_moment).collect()
}

fn collect_json_pointers(node: &Value, path: String, pointers: &mut Vec<String>) {
    match node {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| collect_json_pointers(item, format!("{path}/{index}"), pointers)),
        Value::Object(entries) => {
            entries.iter().for_each(|(key, item)| collect_json_pointers(item, format!("{path}/{key}"), pointers))
        }
        _ => {}
    }
    pointers.push(path);
}

/// Returns the workflow of `case` with one value replaced, by a new value or by one from another key of the same name.
fn mutate_workflow(case: &Value, random: &mut fastrand::Rng) -> Option<Value> {
    let mut workflow = case["workflow"].clone();
    let mut pointers = Vec::new();
    collect_json_pointers(&workflow, String::new(), &mut pointers);
    let path = random.choice(&pointers)?;
    let key = path.rsplit('/').next()?;
    let screen_texts =
        case["app"]["screens"].as_object()?.values().filter_map(|screen| screen["text"].as_array()).flatten();
    let text = random.choice(
        screen_texts.map(|item| item.get("text").unwrap_or(item).clone()).chain([json!("Zebra")]).collect::<Vec<_>>(),
    )?;
    let same_key_value = workflow
        .pointer(random.choice(pointers.iter().filter(|other| other.ends_with(key)).collect::<Vec<_>>())?)?
        .clone();
    let node = workflow.pointer_mut(path)?;
    match key {
        "text" | "ocr_text" | "literal" => *node = if random.bool() { text } else { same_key_value },
        "timeout_s" => *node = json!(random.choice([0.0, 0.3, 1.0, 2.0, 7.0])?),
        "expected_count" | "max_iterations" => *node = json!(random.u32(0..4)),
        "on_unmet" => *node = json!(random.choice(["skip", "halt"])?),
        "guard" | "wait_until" | "on_exception" if random.bool() => *node = Value::Null,
        "expect" | "effects" | "operands" | "transitions" | "rows" | "interstitials" => {
            drop(node.as_array_mut()?.pop())
        }
        "target" | "value" | "kind" | "param" | "guard" | "key" | "outcome" | "on_exception" | "entry" => {
            *node = same_key_value
        }
        _ if node["action"].is_string() => {
            let predicate = json!({"kind": random.choice(["text_present", "text_absent"])?, "text": text, "timeout_s": random.choice([0.5, 5.0])?});
            let (key, value) = random.choice([
                ("guard", json!({"predicate": predicate})),
                ("wait_until", predicate.clone()),
                ("expect", json!([predicate])),
            ])?;
            node[key] = value;
        }
        _ => return None,
    }
    Some(workflow).filter(|edited| *edited != case["workflow"])
}

#[test]
fn reports_same_first_divergence_as_fresh_run() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut verdict_counts = std::collections::BTreeMap::<_, u32>::new();
    let edit_count = std::env::var("FLOWSTEP_TEST_EDITS").map_or(4, |edit_count| edit_count.parse().unwrap());
    for case in read_json_lines("cases.jsonl")
        .iter()
        .filter(|case| case["secrets"] == json!({}) && case["expected"]["visited"] != json!([]))
    {
        let sandbox = Sandbox::new();
        let flags = write_case_files(case, &sandbox);
        let run_bundle = || {
            let mut debugger =
                sandbox.try_open_target("bundle", &flags.iter().map(String::as_str).collect::<Vec<_>>()).ok()?;
            debugger.run_to_end(None, &mut |_| {}).ok().map(|()| debugger)
        };
        let mut recorded = run_bundle().unwrap();
        sandbox.write_file("bundle/workflow.json", format!("{:#}", case["workflow"]));
        assert_eq!(recorded.run_script("reload")["verdict"], "same", "{}", case["name"]);
        let recorded_behaviours = list_moment_behaviours(&recorded);
        for edited in (0..edit_count * 20).filter_map(|_| mutate_workflow(case, &mut random)).take(edit_count) {
            sandbox.write_file("bundle/workflow.json", edited.to_string());
            let (Ok(reply), Some(fresh)) = (recorded.try_command("reload"), run_bundle()) else { continue };
            let Some(verdict) = reply.data["verdict"].as_str() else { continue };
            let fresh_behaviours = list_moment_behaviours(&fresh);
            let first_difference = (0..recorded_behaviours.len().max(fresh_behaviours.len()))
                .find(|moment_id| recorded_behaviours.get(*moment_id) != fresh_behaviours.get(*moment_id));
            let reported = reply.data["at"]["moment"].as_u64().map(|moment_id| moment_id as usize);
            let is_correct = if verdict == "unknown" {
                first_difference.is_none_or(|first_difference| reported <= Some(first_difference))
            } else {
                reported == first_difference
            };
            assert!(
                is_correct,
                "{}: {} for {first_difference:?}\n{}\n{edited}\n{recorded_behaviours:#?}\n{fresh_behaviours:#?}",
                case["name"], reply.data, case["workflow"]
            );
            *verdict_counts.entry(verdict.to_owned()).or_default() += 1;
        }
    }
    println!("{verdict_counts:?}");
    assert!(
        verdict_counts["differs"] > verdict_counts["unknown"] && verdict_counts["same"] > verdict_counts["unknown"],
        "{verdict_counts:?}"
    );
}

#[test]
fn applies_checks_and_redoes_suggested_fix() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    let original = sandbox.read_file("program.yaml");
    let reply = debugger.run_script("continue; fix");
    assert_eq!(sandbox.read_file("program.yaml"), original.replace("Flga", "Flag"));
    assert_eq!(
        (&reply["at"]["moment"], &reply["at"]["summary"]),
        (&json!(19), &json!("the guard was false and is now true"))
    );
    assert_eq!(debugger.run_script("undo")["verdict"], "same");
    assert_eq!(sandbox.read_file("program.yaml"), original);
    assert_eq!(debugger.run_script("fix; redo")["stopped"], "end");
    assert_eq!(debugger.list_field_values("chart").len(), 5);
}

#[test]
fn reports_no_divergence_for_renamed_states() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    for (old_id, new_id) in
        [("each_task", "every_task"), ("type_note", "fill"), ("filed", "stored"), ("file_note", "body")]
    {
        sandbox.edit_file("program.yaml", old_id, new_id);
        let reply = debugger.run_script("reload");
        assert_eq!((&reply["verdict"], &reply["concerns"]), (&json!("same"), &json!([])), "{old_id}");
    }
}

#[test]
fn does_not_overwrite_external_edit() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "Renew", "Refill");
    assert!(debugger.try_command("fix").unwrap_err().message.contains("has changed since"));
    debugger.run_script("reload; guard text \"Flag\"");
    sandbox.edit_file("program.yaml", "Refill", "Review");
    assert!(debugger.try_command("undo").unwrap_err().message.contains("has changed since"));
    assert!(["Review", "guard: text \"Flag\"\n"].iter().all(|text| sandbox.read_file("program.yaml").contains(text)));
    assert!(debugger.try_command("guard of is_urgent edge 1 none").unwrap_err().message.contains("would break"));
}

#[test]
fn reports_coverage_junit_and_exit_status_of_test_command() {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.run_flowstep(&["run", "."]);
    let same = sandbox.run_flowstep(&["test", ".", "last", "--json"]);
    assert_eq!((same.exit_code, &same.parse_json()["coverage"]["states"]["missed"]), (0, &json!(["ask_staff"])));
    sandbox.edit_file("program.yaml", "urgent == \"yes\"", "urgent == \"<no>\"");
    let changed = sandbox.run_flowstep(&["test", ".", "last", "--json", "--junit", "out.xml"]);
    assert_eq!((changed.exit_code, &changed.parse_json()["runs"][0]["at"]["row_index"]), (1, &json!(2)));
    assert!(sandbox.read_file("out.xml").contains("<failure message=\"differs at #18, row 3"));
    sandbox.edit_file("program.yaml", "Open tasks", "Zebra");
    let exit_codes = [&[][..], &["--strict"]]
        .map(|extra_flags| sandbox.run_flowstep(&[&["test", ".", "last"], extra_flags].concat()).exit_code);
    assert_eq!(exit_codes, [0, 1]);
}

#[test]
#[ignore = "needs the corpus and the OCR models"]
fn reports_no_divergence_of_openadapt_runs_under_always_true_guard() {
    let index: Value =
        serde_json::from_slice(&std::fs::read(get_corpus_directory().join("index.json")).unwrap()).unwrap();
    let sandbox = Sandbox::with_shared_ocr_cache();
    for (name, run) in index["runs"].as_object().unwrap().iter().filter(|(_, run)| run["digest_matches_bundle"] == true)
    {
        let bundle = run["bundle"].as_str().unwrap();
        copy_directory(&get_corpus_directory().join("bundles").join(bundle), &sandbox.get_path(bundle));
        let mut workflow: Value = serde_json::from_str(&sandbox.read_file(&format!("{bundle}/workflow.json"))).unwrap();
        let mut pointers = Vec::new();
        collect_json_pointers(&workflow, String::new(), &mut pointers);
        for path in pointers {
            let Some(node) = workflow.pointer_mut(&path) else { continue };
            if node["action"].is_string() && node["guard"].is_null() && node["intent"].is_string() {
                node["guard"] = json!({"predicate": {"kind": "and"}});
            }
        }
        sandbox.write_file(&format!("{bundle}/workflow.json"), workflow.to_string());
        let output = sandbox.run_flowstep(&[
            "test",
            bundle,
            &get_corpus_directory().join("runs").join(name).display().to_string(),
            "--json",
        ]);
        let result = &output.parse_json()["runs"][0];
        // A report has too little data about a failure or an API call to replay it.
        let may_be_unknown = ["note-exception-handled", "note-api-ok"].contains(&&**name)
            || !run["truth"]["halted_at"].is_null() && result["at"]["step"] == run["truth"]["halted_at"]["step"];
        assert!(result["verdict"] == "same" || may_be_unknown && result["verdict"] == "unknown", "{name}: {result}");
    }
}

#[test]
fn covers_moments_that_forks_share_once() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    let single_fork = debugger.run_script("continue; coverage");
    debugger.run_script("rewind 5; continue; rewind 3; continue");
    assert_eq!(debugger.run_script("coverage"), single_fork);
    let command = flowstep::debugger::Command::Coverage(Vec::new());
    let result = debugger.execute_command(&command, &mut |_| {}).unwrap();
    let flowstep::debugger::CommandResult::Coverage(coverage) = result else { panic!("expected a coverage") };
    assert_eq!(coverage.visit_counts[0], 1);
}
