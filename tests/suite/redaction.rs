//! `runs export --no-values`.

use flowstep::document::SourceFile;
use flowstep::program::{LoadedProgram, RedactedProgram};
use serde_json::Value;

use crate::support::{Sandbox, ScriptRunner, read_json_lines};

/// Every text that must not be exported contains `Canary`, and every number contains `4711`.
const PROGRAM: &str = r##"
name: Canary name
vendor_note: Canary unknown
params: {note: Canary default}
param_specs:
  limit: {type: number, example: 47114711}
  route: {type: enum, required: false, choices: [Canary yes, Canary no]}
data_sources: {tasks: {description: Canary description, rows: [{chart: Canary row}]}}
interstitials: [{name: Canary popup, detect: text "Canary modal"}]
program:
  states:
    fill:
      step: {action: type, text: Canary typed, anchor: Canary field, intent: Canary intent, guard: text "Canary title"}
      transitions: [{target: menu, label: Canary edge, guard: note == "Canary default"}]
    menu:
      step:
        action: right_click
        anchor:
          ocr_text: Canary button
          template: templates/Canary.png
          context_text: Canary context
          structural: {selector: "#Canary", frame_path: [Canary frame]}
          landmarks: [{relation: above, ocr_text: Canary landmark, distance_px: 3}]
          identity_template: {salt: Canary, band_len: 47114711}
      transitions: [move]
    move: {step: {action: drag, anchor: Canary field, drag_end_anchor: Canary button}, transitions: [press]}
    press: {step: {action: key, key: Canary key, expect: [text_absent "Canary error"]}, transitions: [save]}
    save:
      step:
        action: click
        anchor: Canary button
        effects: [{kind: record_written, match: {a: Canary literal, b: {param: note, map: {Canary default: Canary to}}}}]
        api_binding:
          url_template: /Canary
          query: {Canary: Canary}
          headers: {Canary: Canary}
          body_template: {Canary: [47114711]}
      transitions: [choose]
    choose:
      decision:
        question: Canary question
        authorized_roles: [Canary role]
        output_param: route
        revalidation: [text "Canary title"]
        options:
          - {id: accept, label: Canary accept, value: Canary yes, target: stop}
          - {id: reject, label: Canary reject, value: Canary no, target: stop}
    stop: {outcome: halt, reason: Canary reason}
"##;

const APP: &str = "
start: form
screens: {form: {text: [Canary title], targets: [Canary field, Canary button]}}
rules: [{action: click, target: Canary button, insert: {a: Canary literal, b: Canary to}}]
";

/// Exports `run` without values to `run.zip`, and asserts that no entry of the archive contains a canary.
fn export_without_values(sandbox: &Sandbox, run: &str) {
    assert_eq!(sandbox.run_flowstep(&["runs", "export", run, "run.zip", "--no-values"]).exit_code, 0);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(sandbox.get_path("run.zip")).unwrap()).unwrap();
    for index in 0..archive.len() {
        let mut bytes = Vec::new();
        std::io::copy(&mut archive.by_index(index).unwrap(), &mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("Canary") && !text.contains("47114711"), "{text}");
    }
}

#[test]
fn exports_path_and_verdicts_without_program_text() {
    let sandbox = Sandbox::from_program_and_app(PROGRAM, APP);
    let worklist_flag =
        format!("--worklist=tasks={}", sandbox.write_file("rows.csv", "note,Canary column\nCanary cell,1\n"));
    let flags = ["--answer=accept", "--answer=Canary", "--allow-hazard=all", &worklist_flag];
    let original = sandbox.try_open_target("program.yaml", &flags).unwrap().run_script("continue; report");
    assert_eq!(original["halted_at"], "stop", "{original}");
    export_without_values(&sandbox, "last");
    let mut imported = sandbox.try_open_target("run.zip", &[]).unwrap();
    assert_eq!(imported.get_load_error().map(|error| &error.message), None);
    let report = imported.run_script("report");
    for key in ["outcome", "halt_kind", "halted_at", "visited", "steps"] {
        assert!(!report[key].is_null() && report[key] == original[key], "{key}: {report}");
    }
}

#[test]
fn exports_run_without_bundle_and_omits_report_text() {
    let sandbox = Sandbox::new();
    let report = serde_json::json!({"workflow_name": "Canary", "params": {"note": "Canary"}, "results": [
        {"step_id": "open", "intent": "click 'Canary'", "ok": true, "identity": {"observed": "Canary"}},
        {"step_id": "fill", "intent": "type 'Canary'", "ok": false, "error": "Canary failed"},
    ]});
    sandbox.write_file("run/report.json", report.to_string());
    export_without_values(&sandbox, "run");
    assert_eq!(sandbox.run_flowstep(&["why", "run.zip", "--json"]).parse_json()["halted_at"]["step"], "fill");
}

#[test]
fn loads_redacted_conformance_programs_with_same_states() {
    let load_program = |workflow: &Value| {
        LoadedProgram::new(SourceFile::new("workflow.json", workflow.to_string()), None).into_program()
    };
    for case in read_json_lines("cases.jsonl") {
        let (program, _) = load_program(&case["workflow"]).unwrap();
        let (redacted, _) = load_program(&RedactedProgram::from_source(&program.source).workflow)
            .unwrap_or_else(|error| panic!("{}: {}", case["name"], error.format_line()));
        assert!(redacted.states.keys().eq(program.states.keys()), "{}", case["name"]);
    }
}
