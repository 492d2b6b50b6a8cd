//! The triage screen, in a pseudo-terminal.

use std::num::NonZeroU16;

use portable_pty::PtySize;

use crate::pty::PseudoTerminal;
use crate::support::{Sandbox, ScriptRunner};
use crate::triage_fixture::{RowFate, build_memo_sandbox, build_night_sandbox, write_memo_run};

const DOWN: &str = "\x1b[B";

fn open_directory(sandbox: &Sandbox, directory: &str, environment: &[(&str, &str)]) -> PseudoTerminal {
    PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &[directory], &[&[("TZ", "UTC")], environment].concat())
}

fn resize_terminal(terminal: &mut PseudoTerminal, (cols, rows): (u16, u16)) {
    terminal.parser = vt100::Parser::new(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap(), 0);
    terminal.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
}

#[test]
fn renders_groups_and_opens_a_run_at_its_halt() {
    let sandbox = build_night_sandbox();
    let mut terminal = open_directory(&sandbox, "runs/", &[]);
    let is_complete =
        |screen: &vt100::Screen| !screen.contents().contains("finding") && screen.contents().contains("10 runs");
    terminal
        .wait_for_screen("all causes", is_complete)
        .send_keys(&DOWN.repeat(3))
        .wait_for_text("guard_false")
        .wait_for_text("»");
    insta::assert_snapshot!("triage_120x36", terminal.parser.screen().contents());
    resize_terminal(&mut terminal, (80, 24));
    insta::assert_snapshot!("triage_80x24", terminal.wait_for_text("q quit").parser.screen().contents());
    terminal.send_keys(&format!("4{DOWN}\r")).wait_for_text("HALTED guard").wait_for_text("q list");
    terminal.wait_for_text("guard-2 · recorded").send_keys("q").wait_for_text("❯ ✗ 2020-03-04  late/guard-2");
    terminal.send_keys("/masked\r").wait_for_text("1 run · 1 for a person").send_keys("?").wait_for_text("Help");
    // No size may cause a panic.
    for size in [(1, 1), (7, 3), (30, 13), (200, 5), (116, 27)] {
        resize_terminal(&mut terminal, size);
        terminal.wait_for_raw_output("\x1b[2J");
    }
    terminal.wait_for_text("Help").send_keys("qq").assert_clean_exit();
}

#[test]
fn checks_each_save_and_writes_the_remaining_rows() {
    let sandbox = build_night_sandbox();
    let editor = sandbox.write_file("editor.sh", "sed -i.old s/West/North/ \"$2\"");
    let mut terminal = open_directory(&sandbox, "runs/", &[("EDITOR", &format!("sh {editor}"))]);
    terminal.wait_for_text("10 runs").send_keys("/guard_false\r").wait_for_text("3 runs · 3 halted");
    terminal.send_keys("e").wait_for_text("5 of 5 good runs would change");
    sandbox.edit_file("bundles/memo/workflow.json", "North", "East");
    terminal.wait_for_text("✎ 3 of 3 runs would get past the halt; 5 good runs unchanged");
    terminal.send_keys("r").wait_for_text("9 rows · 3 done · 6 not done · 0 unknown");
    terminal.send_keys("w\r").wait_for_text("Wrote 6 rows of memo to remaining.json");
    assert!(sandbox.read_file("remaining.json").contains(r#"{"note":"west 1","clinic":"West"}"#));
    sandbox.write_file("bundles/memo/workflow.json", "{");
    terminal.send_keys("1").wait_for_text("Not loaded").send_keys("q").assert_clean_exit();
}

#[test]
fn follows_the_list_and_an_open_run_as_they_grow() {
    let sandbox = build_memo_sandbox();
    std::fs::create_dir(sandbox.get_path("runs")).unwrap();
    let mut terminal = open_directory(&sandbox, "runs/", &[]);
    terminal.wait_for_text("no runs here yet");
    sandbox.write_file("runs/night/one/steps/type_note_before.png", "");
    terminal.wait_for_text("at type_note").wait_for_text("Whether its process is alive");
    terminal.send_keys("\r").wait_for_text("FOLLOWING").wait_for_text("#1 of 1");
    sandbox.write_file("runs/night/one/steps/save_before.png", "");
    terminal.wait_for_text("#2 of 2");
    write_memo_run(&sandbox, "runs/night/one", 0, &["a"], &[RowFate::DeliveryUncertain]);
    terminal.wait_for_text("HALTED delivery_uncertain").send_keys("q").wait_for_text("1 NEEDS A PERSON");
    terminal.send_keys("q").assert_clean_exit();
}

#[test]
fn follows_a_stored_run_that_another_process_has_open() {
    let sandbox = Sandbox::from_sample("intake");
    let mut debugger = sandbox.open_program();
    debugger.run_script("step");
    let mut terminal = open_directory(&sandbox, "last", &[]);
    terminal.wait_for_text("FOLLOWING").wait_for_text("#1 of 1").send_keys("s").wait_for_text("read-only copy");
    debugger.run_script("continue");
    terminal.wait_for_text("HALTED guard").send_keys("q").assert_clean_exit();
}

#[test]
fn opens_the_sample_night() {
    let sandbox = Sandbox::new();
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["demo", "triage"], &[]);
    terminal.wait_for_text("38 runs · 4 for a person · 15 halted · 19 succeeded").send_keys("/guard\r");
    terminal.wait_for_text("on screen \"Referral intake\"").send_keys("q").assert_clean_exit();
}
