//! Row paths in nested loops.

use serde_json::json;

use crate::support::{Sandbox, ScriptRunner};

#[test]
fn selects_rows_by_path_in_each_command() {
    let sandbox = Sandbox::from_orders();
    insta::assert_snapshot!(sandbox.open_program().record_transcript(
        "break row 2; break row 3.2; continue; continue; delete; continue; goto row 2; goto row 1.3; goto row 4.1; \
         goto row 5; goto row 2.4; goto row 0.1; goto end; only row 5.3; forks 1; only row 2; only row 2.4; \
         only row 1.1.1; forks 1; rewind row 2"
    ));
}

#[test]
fn finds_start_of_every_row_from_any_cursor() {
    let sandbox = Sandbox::from_orders();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    let mut random = fastrand::Rng::with_seed(1);
    for row in ["1", "2", "3", "4", "1.1", "1.3", "2.2", "3.1", "4.3"] {
        debugger.run_script(&format!("goto {}; goto row {row}; forward", random.u32(..50)));
        assert_eq!(debugger.get_position().unwrap().row_path.to_string(), row);
    }
}

#[test]
fn reports_row_path_beside_row_index() {
    let sandbox = Sandbox::from_orders();
    let output = sandbox.run_flowstep(&[".", "--json", "-x", "break row 3.2; continue; step"]);
    let reply: serde_json::Value = serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap();
    assert_eq!((&reply["at"]["row_index"], &reply["at"]["row_path"]), (&json!(1), &json!([2, 1])));
    assert_eq!(sandbox.run_flowstep(&["why", "last", "--json"]).parse_json()["row_path"], json!([2, 1]));
}
