//! Leaving a row out, on a scripted app and through the API tier. `live_rules.rs` covers restoring a live screen.

use serde_json::json;

use crate::api::build_api_sandbox;
use crate::mock_server::{FRONT_DESK_ROWS, MockServer, handle_default_request};
use crate::support::{Sandbox, ScriptRunner};

const APP: &str = "
start: list
screens: {list: {targets: [New]}, form: {targets: [Note, Save]}}
rules:
  - {action: click, target: New, goto: form}
  - {action: click, target: Save, insert: {note: '{Note}'}, goto: list}
";

/// Creates a program with one row for each of `notes`, whose save is refused for the note `bad`.
fn build_sandbox(notes: &[&str]) -> Sandbox {
    let rows = json!(notes.iter().map(|note| json!({"note": note})).collect::<Vec<_>>());
    let program = format!(
        "
data_sources: {{notes: {{rows: {rows}}}}}
program: {{states: {{each: {{loop: {{relation: notes, body: add}}}}}}}}
subflows:
  add:
    states:
      open: {{step: {{action: click, anchor: New}}, transitions: [type]}}
      type: {{step: {{action: type, anchor: Note, param: note}}, transitions: [save]}}
      save: {{step: {{action: click, anchor: Save, guard: not note == 'bad'}}}}
"
    );
    Sandbox::from_program_and_app(&program, APP)
}

#[test]
fn continues_from_start_screen_of_rejected_row() {
    let sandbox = build_sandbox(&["a", "bad", "c", "bad"]);
    let mut debugger = sandbox.open_program();
    assert!(debugger.try_command("reject").is_err());
    debugger.run_script("continue; reject not ours");
    assert_eq!(debugger.get_position().unwrap().next.as_deref(), Some("type"));
    let report = debugger.run_script("continue; reject; report");
    assert_eq!(debugger.list_field_values("note"), ["a", "c"]);
    assert_eq!((&report["outcome"], &report["halt_kind"]), (&json!("halt"), &json!("rows_rejected")));
    let list_values =
        |key: &str| json!(report["rejected_rows"].as_array().unwrap().iter().map(|row| &row[key]).collect::<Vec<_>>());
    assert_eq!(list_values("row_index"), json!([1, 3]));
    assert_eq!(list_values("reason"), json!(["not ours", null]));
    assert_eq!(list_values("cause"), json!(["guard_false", "guard_false"]));
    assert_eq!(list_values("has_written"), json!([false, false]));
    assert!(debugger.try_command("reject").is_err());
    assert_eq!(debugger.run_script("continue; report")["rejected_rows"], report["rejected_rows"]);
}

#[test]
fn rejects_row_that_has_not_halted() {
    let sandbox = build_sandbox(&["a", "b"]);
    let mut debugger = sandbox.open_program();
    debugger.run_script("step 3; reject; continue");
    assert_eq!(debugger.list_field_values("note"), ["b"]);
    assert_eq!(debugger.run_script("rewind row 1; continue; report")["outcome"], "success");
}

#[test]
fn replays_rejected_row_as_its_halt() {
    let sandbox = build_sandbox(&["bad", "b"]);
    sandbox.run_flowstep(&["run", "."]);
    let report = sandbox.run_flowstep(&["resume", "last", "--reject", "--json"]).parse_json();
    assert_eq!(report["records"].as_array().unwrap().len(), 1);
    let test_program = || sandbox.run_flowstep(&["test", ".", "last", "--json"]).parse_json()["runs"][0].take();
    sandbox.edit_file("program.yaml", "== 'bad'", "== 'bad' and not note == 'worse'");
    assert_eq!(test_program()["verdict"], "same");
    sandbox.edit_file("program.yaml", "not note == 'bad' and ", "");
    assert_eq!(test_program()["at"]["moment"], report["rejected_rows"][0]["moment"]);
}

#[test]
fn retains_writes_of_run_with_rejected_row_in_ledger() {
    let server = MockServer::from_handler(|request, notes| {
        let response = request.body.contains("B-221").then(|| handle_default_request(request, notes));
        response.map(|_| (500, String::new()))
    });
    let sandbox = build_api_sandbox();
    let run_program = || sandbox.run_flowstep(&["run", "program.yaml", "--config", &server.write_deployment(&sandbox)]);
    run_program();
    let report = sandbox.run_flowstep(&["resume", "last", "--reject=server error", "--json"]).parse_json();
    assert_eq!(report["halt_kind"], "rows_rejected", "{report}");
    assert_eq!(report["rejected_rows"][0]["has_written"], true);
    assert_eq!((&report["rows"]["written"], &report["rows"]["uncertain"]), (&json!(2), &json!(1)));
    run_program();
    assert_eq!(server.list_stored_notes(), FRONT_DESK_ROWS);
}
