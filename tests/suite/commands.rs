//! Commands that navigate, rewind and modify a run. A transcript writes a position as `fork#moment`.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Sandbox, ScriptRunner};

const FORM_APP: &str = "
start: form
screens: {form: {text: [Form], targets: [Save]}, saved: {text: [Stored]}}
rules: [{action: click, target: Save, insert: {by: save}, goto: saved}]
";

#[test]
fn steps_over_into_and_out_of_loop() {
    let script = "step; next; back 100; step 3; out; out; goto row 4; forward; goto end; step";
    assert_snapshot!(Sandbox::from_fixed_intake().open_program().record_transcript(script));
}

#[test]
fn executes_nothing_when_inspecting_or_replaying() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("step 8; forward 50; reverse; why; eval text 'Open tasks'; step 8");
    assert_eq!((debugger.get_run().get_head_id(), debugger.list_field_values("chart")), (8, vec!["A-104".to_owned()]));
}

#[test]
fn restores_app_on_rewind_and_retains_previous_fork() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    let script = "step 9; checkpoint second-row; continue; rewind second-row; set note=changed; out; forks 1; goto second-row; rewind 0; goto second-row";
    assert_snapshot!(debugger.record_transcript(script));
    debugger.run_script("forks 2; continue");
    assert_eq!(
        debugger.list_field_values("note")[..3],
        ["Recheck blood pressure", "changed", "Call about lab results"]
    );
    debugger.run_script("forks 1");
    assert_eq!(debugger.list_field_values("note")[1], "Order knee imaging");
}

#[test]
fn reevaluates_edited_check_or_edge_without_resending_input() {
    let program = "
program:
  states:
    save: {step: {action: click, anchor: Save, expect: [text 'Done']}, transitions: [{guard: text 'Thanks', target: end}]}
    end: {outcome: success}
";
    let sandbox = Sandbox::from_program_and_app(program, FORM_APP);
    let mut debugger = sandbox.open_program();
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "postcondition");
    sandbox.edit_file("program.yaml", "Done", "Stored");
    assert_eq!(debugger.run_script("reload; continue; report")["halt_kind"], "no_transition");
    sandbox.edit_file("program.yaml", "Thanks", "Stored");
    debugger.run_script("reload; rewind");
    drop(debugger);
    let report = sandbox.try_open_target("last", &[]).unwrap().run_script("continue; report");
    assert_eq!(
        (&report["outcome"], &report["fork"], &report["visited"]),
        (&json!("success"), &json!(3), &json!(["save", "end"]))
    );
    assert_eq!(
        (&report["actions"], &report["records"]),
        (&json!([{"action": "click", "target": "Save"}]), &json!([{"id": 1, "by": "save"}]))
    );
}

#[test]
fn stops_at_hazards_before_input_when_possible() {
    let sandbox = Sandbox::from_sample("hazards");
    let mut debugger = sandbox.open_program();
    assert_eq!(debugger.run_script("continue; report")["actions"], json!([]));
    assert_snapshot!(
        debugger
            .record_transcript("continue; continue; continue; continue; reverse; allow stale_confirmation; reverse")
    );
    let hazards = debugger.run_script("report")["hazards"].clone();
    let kinds: Vec<_> = hazards.as_array().unwrap().iter().map(|hazard| hazard["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["loose_match", "stale_confirmation", "unchecked_write", "masked_write"]);
}

#[test]
fn reports_misspelled_key_and_omitted_write_as_hazards() {
    let program = "
data_sources: {rows: {rows: [{}, {}]}}
program: {states: {each: {loop: {relation: rows, body: body}}}}
subflows: {body: {states: {save: {step: {action: click, anchor: Save, gaurd: text 'x', effects: [{kind: record_written}]}}}}}
";
    let report = Sandbox::from_program_and_app(program, FORM_APP)
        .try_open_target("program.yaml", &["--durable", "--allow-hazard=all"])
        .unwrap()
        .run_script("continue; report");
    assert_snapshot!(format!("{:#}", report["hazards"]));
}

#[test]
fn pauses_at_decision_and_forks_on_different_answer() {
    let script = "answer approve; continue; answer maybe; answer Pay it; continue; goto 7; answer decline; continue";
    assert_snapshot!(Sandbox::from_sample("refunds").open_program().record_transcript(script));
}

#[test]
fn pauses_dry_run_at_checks_that_need_a_screen() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.try_open_target("program.yaml", &["--dry"]).unwrap();
    assert_snapshot!(debugger.record_transcript(
        "continue; continue; assume true; assume true; assume fail; continue; rewind 3; continue; assume false"
    ));
    let report = debugger.run_script("report");
    assert_eq!((&report["forced"], &report["actions"], &report["records"]), (&json!(true), &json!([]), &json!(null)));
    assert_eq!(debugger.run_script("forks 3; report")["forced"], false);
}

#[test]
fn retries_start_after_missing_parameter_is_set() {
    let sandbox = Sandbox::from_program_and_app(
        "param_specs: {day: {type: date}}\nsteps: [{action: type, param: day}]",
        FORM_APP,
    );
    assert_snapshot!(
        sandbox
            .open_program()
            .record_transcript("step; set dya=1; set day=2027-02-30; step; set day = '2027-02-28'; step")
    );
}

#[test]
fn finds_moments_by_failure_search_and_filter() {
    let script = "continue; goto start; failure; failure; search f5; again; filter retry; back; forward 9; filter; search nothing; filter nope";
    assert_snapshot!(Sandbox::from_sample("recovery").open_program().record_transcript(script));
}

#[test]
fn evaluates_predicates_and_watches_at_cursor() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    assert_eq!(debugger.run_script("step 5; watch text 'New note' and chart == A-104")["truth"], "true");
    assert_eq!(debugger.run_script("back 2; watch")["verdicts"][0]["operands"][0]["decides"], true);
    assert_eq!(debugger.run_script("eval anchor 'Chart'")["truth"], "true");
    assert_eq!(debugger.run_script("unwatch 1; watch")["verdicts"], json!([]));
}

#[test]
fn reports_usage_hints_for_invalid_commands() {
    let script = "stpe; step 0; next 3; goto; goto 9; goto nowhere; checkpoint 12; eval txet 'a'; eval text; set x; assume; backend --ap x; forks 4; delete save; theme";
    assert_snapshot!(Sandbox::from_sample("intake").open_program().record_transcript(script));
}

#[test]
fn splits_script_only_outside_quotes() {
    assert_eq!(
        flowstep::debugger::split_script("eval text 'a; b' ;; search it's; step\nwhy"),
        ["eval text 'a; b'", "search it's", "step", "why"]
    );
}

#[test]
fn retains_set_value_after_rewind_to_its_checkpoint() {
    let sandbox = Sandbox::from_sample("refunds");
    let mut debugger = sandbox.open_program();
    let (param_name, _) =
        debugger.run_script("where")["params"].as_object().unwrap().clone().into_iter().next().unwrap();
    debugger.run_script(&format!("set {param_name}=changed; checkpoint here; step; rewind here"));
    assert_eq!(debugger.run_script("where")["params"][&param_name], "changed");
}

#[test]
fn rejects_breakpoint_on_misspelled_parameter() {
    let sandbox = Sandbox::from_sample("intake");
    let error = sandbox.open_program().try_command("break save if chrat == A").unwrap_err();
    assert_eq!(error.format_line(), "the program has no parameter chrat; did you mean `chart`?");
}

#[test]
fn returns_typed_frames_variables_and_problems() {
    use flowstep::debugger::DebugProblem;

    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("break row 2; continue; step");
    let frames = debugger.get_stack_frames().unwrap();
    assert_eq!(frames.iter().map(|frame| Some(frame.row?.0)).collect::<Vec<_>>(), [None, Some(1)]);
    let find_chart = |frame_index| {
        let variables = debugger.get_variables(frame_index).unwrap();
        variables.into_iter().find(|variable| &*variable.name == "chart").map(|variable| variable.content)
    };
    assert!(
        matches!(find_chart(0), Some(flowstep::debugger::VariableContent::Text { value, .. }) if &*value == "B-221")
    );
    assert_eq!(find_chart(1), find_chart(0));
    assert!(debugger.get_variables(2).is_err());
    sandbox.write_file("program.yaml", "program: [");
    debugger.try_command("reload").unwrap_err();
    assert!(matches!(debugger.get_problems().unwrap().problems[0], DebugProblem::LoadError(_)));
}
