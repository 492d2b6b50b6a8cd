//! Edits while a run is open.

use std::sync::mpsc;
use std::time::Duration;

use flowstep::debugger::{Debugger, FileWatcher};

use crate::support::{Sandbox, ScriptRunner};

fn format_guards_pane(debugger: &mut Debugger) -> String {
    debugger.build_view().unwrap().guard_lines.iter().map(|line| format!("{line}\n")).collect()
}

#[test]
fn shows_edited_guard_verdict_beside_recorded_verdict() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "Flga", "Flag");
    debugger.run_script("reload");
    insta::assert_snapshot!(format_guards_pane(&mut debugger));
    debugger.run_script("continue; forks 1; back");
    assert!(debugger.build_view().unwrap().displayed_setup.program.source.text.contains("Flga"));
}

#[test]
fn evaluates_edited_guard_of_renamed_state() {
    let sandbox = Sandbox::from_orders();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "save_order", "store_order");
    debugger.run_script("reload");
    assert!(!format_guards_pane(&mut debugger).contains("as edited"));
    debugger.run_script("guard region == \"EU \" or region == EU or region == US");
    assert!(format_guards_pane(&mut debugger).contains("as edited, on this same screen\n✓ or"));
}

#[test]
fn retains_last_valid_program_after_invalid_save() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("step 4");
    sandbox.edit_file("program.yaml", "[filed]", "[fled]");
    assert_eq!(
        debugger.try_command("reload").unwrap_err().format_line(),
        "program.yaml:56:23: there is no state `fled` in this graph; did you mean `filed`?"
    );
    assert!(debugger.build_view().unwrap().has_load_error);
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    sandbox.edit_file("program.yaml", "[fled]", "[filed]");
    debugger.run_script("reload");
    assert!(!debugger.build_view().unwrap().has_load_error);
}

#[test]
fn reports_lost_position_when_state_is_removed() {
    let sandbox = Sandbox::from_fixed_intake();
    let mut debugger = sandbox.open_program();
    debugger.run_script("step 4");
    debugger.run_script("break type_note");
    sandbox.edit_file("program.yaml", "type_note", "write_note");
    sandbox.edit_file("program.yaml", "anchor: Note, param: note", "anchor: Chart, param: note");
    assert_eq!(debugger.run_script("reload")["position_lost"], true);
    assert!(debugger.try_command("step").unwrap_err().message.contains("`type_note`"));
    assert_eq!(debugger.run_script("break")["breakpoints"][0]["active"], false);
    debugger.run_script("rewind");
    assert_eq!(debugger.get_position().unwrap().moment, 3);
    assert_eq!(debugger.run_script("step")["stopped"], serde_json::Value::Null);
    assert_eq!(debugger.get_position().unwrap().next.as_deref(), Some("write_note"));
}

#[test]
fn carries_position_and_breakpoints_over_renames() {
    let all_ids = ["save_order", "each_order", "each_line", "type_sku", "line_done", "audit_order", "enter_line"];
    for ids in all_ids.iter().map(std::slice::from_ref).chain([&all_ids[..]]) {
        let sandbox = Sandbox::from_orders();
        let mut debugger = sandbox.open_program();
        debugger.run_script("break row 2.2; continue; delete; break type_sku hit 6; break save_order");
        ids.iter().for_each(|id| sandbox.edit_file("program.yaml", id, &format!("{id}_2")));
        let reply = debugger.run_script("reload");
        assert_eq!((&reply["position_lost"], &reply["verdict"]), (&false.into(), &"same".into()), "{ids:?}");
        let moment_ids = ["continue", "continue", "reverse", "reverse", "continue; continue; continue"].map(|script| {
            debugger.run_script(script);
            debugger.get_position().unwrap().moment
        });
        assert_eq!(moment_ids, [25, 27, 25, 13, 41], "{ids:?}");
        assert_eq!(debugger.get_run().iter_forks().count(), 1);
    }
}

#[test]
fn does_not_take_moved_state_for_renamed_one() {
    let sandbox = Sandbox::from_orders();
    let mut debugger = sandbox.open_program();
    debugger.run_script("break save_order; continue");
    sandbox.edit_file("program.yaml", "[save_order]", "[audit_order]");
    sandbox.edit_file("program.yaml", "transitions: [audit_order]\n", "transitions: [order_done]\n");
    sandbox.edit_file(
        "program.yaml",
        "write_audit, transitions: [order_done]",
        "write_audit, transitions: [save_order]",
    );
    sandbox.edit_file("program.yaml", "save_order", "store_order");
    assert_eq!(debugger.run_script("reload")["position_lost"], true);
}

#[test]
fn rewinds_to_latest_valid_moment_after_loop_is_removed() {
    let sandbox = Sandbox::from_orders();
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    sandbox.edit_file("program.yaml", "{loop: {relation: orders, body: enter_order},", "{subflow: enter_order,");
    assert_eq!(debugger.run_script("reload")["position_lost"], true);
    debugger.run_script("rewind");
    assert_eq!(debugger.get_position().unwrap().moment, 4);
}

#[test]
fn tracks_current_row_by_content_after_worklist_edit() {
    let continue_after_edit = |rows: &str| {
        let sandbox = Sandbox::from_fixed_intake();
        let format_csv = |rows: &str| {
            format!("chart,note\n{}", rows.chars().map(|row| format!("{row},{row}\n")).collect::<String>())
        };
        let mut debugger = sandbox
            .try_open_target("program.yaml", &["--worklist", &sandbox.write_file("rows.csv", format_csv("abc"))])
            .unwrap();
        debugger.run_script("break row 2; continue; delete");
        sandbox.write_file("rows.csv", format_csv(rows));
        debugger.run_script("reload");
        debugger
            .try_command("continue")
            .map(|_| debugger.list_field_values("note").concat())
            .unwrap_or_else(|error| error.message)
    };
    let edits = ["abcd", "bc", "aXc", "aXcd", "zabc", "ac", "a", "bca"];
    insta::assert_snapshot!(edits.map(|rows| format!("{rows}: {}\n", continue_after_edit(rows))).concat());
}

#[test]
fn continues_from_same_position_after_app_edit() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("continue");
    sandbox.edit_file("app.yaml", "\", Flag, Save]", "\", Flga, Save]");
    assert_eq!(debugger.run_script("reload; continue")["stopped"], "end");
    assert_eq!(debugger.list_field_values("chart"), ["A-104", "B-221", "C-317", "D-452", "E-590"]);
}

#[test]
fn detects_every_file_save_method() {
    let sandbox = Sandbox::new();
    let file = sandbox.write_file("p.yaml", "0");
    let (sender, notifications) = mpsc::channel();
    let (_watcher, start_result) = FileWatcher::new(vec![file.clone().into()], move || {
        // The receiver is dropped when the test ends.
        let _ = sender.send(());
    });
    start_result.unwrap();
    let save_by_rename = || std::fs::rename(sandbox.write_file(".swap", "1"), &file).unwrap();
    let save_by_overwrite = || std::fs::write(&file, "2").unwrap();
    let save_with_backup = || {
        std::fs::rename(&file, sandbox.get_path("p.yaml~")).unwrap();
        save_by_overwrite();
    };
    let save_after_delete = || {
        std::fs::remove_file(&file).unwrap();
        save_by_overwrite();
    };
    for (index, save) in
        [&save_by_rename as &dyn Fn(), &save_by_rename, &save_by_overwrite, &save_with_backup, &save_after_delete]
            .into_iter()
            .enumerate()
    {
        save();
        assert!(notifications.recv_timeout(Duration::from_secs(20)).is_ok(), "save {index}");
        while notifications.recv_timeout(Duration::from_millis(150)).is_ok() {}
    }
}

#[test]
fn requires_rewind_of_row_that_used_edited_value() {
    let sandbox = Sandbox::from_fixed_intake();
    let worklist_path = sandbox.write_file("rows.csv", "chart,note\nA,one\nB,two\n");
    let mut debugger = sandbox.try_open_target("program.yaml", &["--worklist", &worklist_path]).unwrap();
    debugger.run_script("break save hit 2; continue; delete");
    sandbox.edit_file("rows.csv", "two", "three");
    debugger.run_script("reload");
    assert!(debugger.try_command("step").unwrap_err().message.contains("row 2 has already used its old note"));
    debugger.run_script("rewind row 2; continue");
    assert_eq!(debugger.list_field_values("note"), ["one", "three"]);
}
