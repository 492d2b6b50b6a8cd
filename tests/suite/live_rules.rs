//! The rules for rewinding, consent and restoring. Each runs on the fake driver, and also in Chromium.

use std::sync::atomic::Ordering;

use flowstep::drivers::fake::{FakeCapabilities, FakeEvent};

use crate::mock_server::{FRONT_DESK_ROWS, build_front_desk_sandbox};
use crate::support::{Sandbox, ScriptRunner};
use crate::test_app::{DriverKind, TestApp};

/// Declares a test on each driver for each of the functions.
macro_rules! test_on_both_drivers {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use super::*;

            #[test]
            fn on_fake() {
                $name(&TestApp::new(DriverKind::Fake(FakeCapabilities::ALL)));
            }

            #[test]
            #[ignore = "needs Chromium"]
            fn on_chromium() {
                $name(&TestApp::new(DriverKind::Chromium));
            }
        }
    )*};
}

test_on_both_drivers!(
    does_not_resend_write_after_rewind_within_row,
    pauses_once_before_irreversible_step_with_hold_first,
    restores_half_filled_form_on_resume,
    repeats_sign_in_post_only_if_marked_repeatable,
    continues_from_current_screen_on_consent_here,
    does_not_reload_page_whose_request_was_the_write,
    undoes_write_through_step_on_screen,
    asks_for_consent_if_record_has_disappeared,
    restores_signed_in_app_after_rejected_row,
);

fn does_not_resend_write_after_rewind_within_row(app: &TestApp) {
    let sandbox = build_front_desk_sandbox();
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    debugger.run_script("step 11");
    for moment_id in [10, 9, 8, 6] {
        let report = debugger.run_script(&format!("rewind {moment_id}; step {}; report", 12 - moment_id));
        assert_eq!(report["visited"].as_array().unwrap().last().unwrap(), "open_form", "{report}");
        assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS[..2]);
    }
    assert_eq!(debugger.run_script("rewind 1; skip")["rows"], 2);
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

fn pauses_once_before_irreversible_step_with_hold_first(app: &TestApp) {
    let sandbox = build_front_desk_sandbox();
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    let reply = debugger.run_script("hold first; continue");
    assert!(reply["stopped"] == "aimed" && reply["message"].as_str().unwrap().contains("structural rung"), "{reply}");
    assert!(app.server.list_stored_notes().is_empty());
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

fn restores_half_filled_form_on_resume(app: &TestApp) {
    let sandbox = build_front_desk_sandbox();
    app.open_target(&sandbox, "program.yaml").run_script("step 8");
    assert_eq!(app.open_target(&sandbox, "last").run_script("continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

/// Runs `step_count` states of a program that starts by signing in, and leaves the run stored.
fn start_run_with_sign_in(app: &TestApp, step_count: u32) -> Sandbox {
    let sandbox = build_sandbox_with_sign_in(app);
    app.open_target(&sandbox, "program.yaml").run_script(&format!("step {step_count}"));
    sandbox
}

fn build_sandbox_with_sign_in(app: &TestApp) -> Sandbox {
    app.state.requires_sign_in.store(true, Ordering::SeqCst);
    let sandbox = build_front_desk_sandbox();
    let sign_in_state = "    sign_in:\n      step: {action: click, anchor: {structural: {role: button, name: Sign in}}}\n      transitions: [each_message]\n";
    sandbox.edit_file("program.yaml", "    each_message:\n", &format!("{sign_in_state}    each_message:\n"));
    sandbox.edit_file("program.yaml", "action: click\n", "action: click\n          timeout_s: 0.3\n");
    sandbox
}

fn repeats_sign_in_post_only_if_marked_repeatable(app: &TestApp) {
    let sandbox = start_run_with_sign_in(app, 10);
    let mut debugger = app.open_target(&sandbox, "last");
    let report = debugger.run_script("continue; report");
    assert!(report["halt_kind"] == "app_astray" && report["reason"].as_str().unwrap().contains("sign_in"), "{report}");
    assert_eq!(app.count_writes("POST /in"), 1);
    assert!(debugger.try_command("repeatable save").is_err());
    assert_eq!(debugger.run_script("repeatable sign_in; continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

fn restores_signed_in_app_after_rejected_row(app: &TestApp) {
    let sandbox = build_sandbox_with_sign_in(app);
    sandbox.edit_file(
        "program.yaml",
        "risk: irreversible\n",
        "risk: irreversible\n          guard: chart == 'C-317'\n",
    );
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    let report = debugger.run_script("continue; reject; continue; reject; continue; report");
    assert_eq!((&report["halt_kind"], &report["rows"]["rejected"]), (&"rows_rejected".into(), &2.into()), "{report}");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS[2..]);
    assert_eq!(app.count_writes("POST /in"), 1);
}

fn continues_from_current_screen_on_consent_here(app: &TestApp) {
    let sandbox = start_run_with_sign_in(app, 7);
    let mut debugger = app.open_target(&sandbox, "last");
    assert!(debugger.try_command("consent here").is_err());
    assert_eq!(debugger.run_script("step; report")["halt_kind"], "app_astray");
    let report = debugger.run_script("consent here; report");
    assert!(
        report["halt_kind"] != "app_astray" && report["reason"].as_str().unwrap().contains("open_form"),
        "{report}"
    );
    assert_eq!((app.count_writes("POST /in"), app.server.list_stored_notes().len()), (1, 1));
}

fn does_not_reload_page_whose_request_was_the_write(app: &TestApp) {
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", "steps:\n- {action: click, risk: irreversible, anchor: {structural: {selector: '#pay'}}}\n- {action: click, anchor: {structural: {selector: '#back'}}}\n");
    let reply = app.open_target(&sandbox, "program.yaml").run_script("continue; rewind 1; continue");
    assert!(reply["message"].as_str().unwrap().contains("could repeat the write"), "{reply}");
    assert_eq!(app.count_writes("GET /pay"), 1);
}

fn undoes_write_through_step_on_screen(app: &TestApp) {
    let sandbox = build_front_desk_sandbox();
    let program = sandbox
        .read_file("program.yaml")
        .replace("action: wait", "action: click\n        anchor: {structural: {selector: '#clear'}}");
    sandbox.write_file("program.yaml", program.rsplit_once("        api_binding:").unwrap().0);
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    debugger.run_script("step 6; rewind 1");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS[..1]);
    debugger.run_script("consent undo 1");
    assert!(app.server.list_stored_notes().is_empty() && app.count_writes("POST /clear") == 1);
    debugger.run_script("continue");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

fn asks_for_consent_if_record_has_disappeared(app: &TestApp) {
    let sandbox = build_front_desk_sandbox();
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    debugger.run_script("step 6; rewind 1");
    app.server.notes.lock().unwrap().clear();
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "standing_write");
    assert!(app.server.list_stored_notes().is_empty());
    assert_eq!(debugger.run_script("consent again 1; continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn confirms_write_from_records_after_lost_connection() {
    let app = TestApp::new(DriverKind::Fake(FakeCapabilities::ALL));
    let sandbox = build_front_desk_sandbox();
    app.state.disconnects_after_save.store(true, Ordering::SeqCst);
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    assert_eq!(debugger.run_script("continue; report")["halt_kind"], "browser_lost");
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn treats_every_input_as_possible_write_without_request_monitor() {
    let app = TestApp::new(DriverKind::Fake(FakeCapabilities { has_request_monitor: false, ..FakeCapabilities::ALL }));
    let sandbox = build_front_desk_sandbox();
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    let report = debugger.run_script("step 3; rewind 1; continue; report");
    assert!(report["halt_kind"] == "standing_write" && report["halted_at"] == "open_form", "{report}");
    debugger.run_script("repeatable open_form; repeatable type_chart");
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn restores_app_by_its_steps_without_navigator() {
    let app = TestApp::new(DriverKind::Fake(FakeCapabilities { has_navigator: false, ..FakeCapabilities::ALL }));
    let sandbox = build_front_desk_sandbox();
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    assert_eq!(debugger.run_script("step 4; rewind 2; step 7; rewind 7; continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn waits_for_user_if_restoring_steps_are_possible_writes() {
    let capabilities = FakeCapabilities { has_navigator: false, has_request_monitor: false, ..FakeCapabilities::ALL };
    let app = TestApp::new(DriverKind::Fake(capabilities));
    let sandbox = build_front_desk_sandbox();
    app.open_target(&sandbox, "program.yaml").run_script("step 3");
    app.fake_driver.as_ref().unwrap().dispatch_event(FakeEvent::Click("new"));
    let mut debugger = app.open_target(&sandbox, "last");
    for _ in 0..2 {
        let report = debugger.run_script("continue; report");
        assert!(
            report["halt_kind"] == "app_astray" && report["reason"].as_str().unwrap().contains("by hand"),
            "{report}"
        );
    }
    assert!(app.server.list_stored_notes().is_empty());
    assert_eq!(debugger.run_script("repeatable open_form; repeatable type_chart; continue")["stopped"], "end");
    assert_eq!(app.server.list_stored_notes(), FRONT_DESK_ROWS);
}

#[test]
fn repeats_no_key_without_any_capability() {
    let capabilities = FakeCapabilities { has_element_tree: false, has_navigator: false, has_request_monitor: false };
    let app = TestApp::new(DriverKind::Fake(capabilities));
    let sandbox = Sandbox::new();
    sandbox.write_file("program.yaml", "steps: [{action: key, key: Enter}]");
    let mut debugger = app.open_target(&sandbox, "program.yaml");
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(debugger.run_script("rewind 0; continue; report")["halt_kind"], "standing_write");
    assert_eq!(app.count_writes("POST /api/notes"), 1);
}
