//! The real binary in a pseudo-terminal.

use std::time::Duration;

use crate::pty::PseudoTerminal;
use crate::support::{Sandbox, copy_directory, get_project_path};

#[test]
fn completes_tour_from_start_screen_with_external_editor() {
    let sandbox = Sandbox::new();
    let editor = format!(
        "sh {}",
        sandbox.write_file("editor.sh", "echo \"$1\" > line; sed 's/Flga/Flag/' \"$2\" > new && mv new \"$2\"")
    );
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &[], &[("EDITOR", &editor)]);
    terminal
        .wait_for_text("two-minute tour")
        .send_keys("\r")
        .wait_for_text("1/4 Step")
        .send_keys("ssc")
        .wait_for_text("0.75 < 0.80");
    terminal.send_keys("w").wait_for_text("What to try").send_keys("e").wait_for_text("The new guard is true");
    terminal
        .send_keys("r")
        .wait_for_text("Fork 2 starts at #18")
        .send_keys("c")
        .wait_for_text("SUCCEEDED")
        .send_keys("q")
        .assert_clean_exit();
    assert_eq!(std::fs::read_to_string(sandbox.get_path("line")).unwrap(), "+46\n");
    assert_eq!(sandbox.run_flowstep(&["why", "last", "--json"]).parse_json()["outcome"], "success");
}

#[test]
fn reloads_program_on_each_save() {
    let sandbox = Sandbox::from_sample("intake");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal.wait_for_text("READY").send_keys("c").wait_for_text("HALTED");
    sandbox.edit_file("program.yaml", "\"Flga\"", "\"Flga");
    terminal.wait_for_text("Not loaded: program.yaml:46");
    sandbox.edit_file("program.yaml", "\"Flga", "\"Save\"");
    terminal.wait_for_text("✓ text \"Save\"").send_keys("\x03").assert_clean_exit();
}

#[test]
fn interrupts_and_quits_infinite_run() {
    let program = "program: {states: {spin: {transitions: [{guard: text_absent 'Never', target: spin}]}}}";
    let sandbox = Sandbox::from_program_and_app(program, "{start: a, screens: {a: }}");
    let mut terminal =
        PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &[".", "--step-budget", "4000000000"], &[]);
    terminal
        .wait_for_text("READY")
        .send_keys("c")
        .wait_for_text("RUNNING")
        .send_keys("\x1b")
        .wait_for_text("Interrupted.")
        .send_keys("c")
        .wait_for_text("RUNNING")
        .send_keys("q")
        .assert_clean_exit();
    assert!(sandbox.get_data_directory().list_runs()[0].moments > 0);
}

#[test]
fn restores_terminal_on_termination_signals() {
    for signal in ["-TERM", "-HUP", "-INT"] {
        let sandbox = Sandbox::from_sample("intake");
        let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
        terminal.wait_for_text("READY").send_keys("s").wait_for_text("#1 of 1").send_signal(signal);
        terminal.assert_clean_exit();
    }
}

#[test]
fn honours_no_color_unless_theme_is_specified() {
    for (arguments, expects_color) in [(&["."][..], false), (&[".", "--theme", "light"], true)] {
        let sandbox = Sandbox::from_sample("intake");
        let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), arguments, &[("NO_COLOR", "1")]);
        let screen = terminal
            .wait_for_text("READY")
            .send_keys("c5")
            .wait_for_text("HALTED")
            .wait_for_text("program.yaml:46")
            .parser
            .screen();
        let mut cells = (0..36).flat_map(|row| (0..120).filter_map(move |column| screen.cell(row, column)));
        assert_eq!(
            cells.any(|cell| (cell.fgcolor(), cell.bgcolor()) != (vt100::Color::Default, vt100::Color::Default)),
            expects_color
        );
    }
}

#[test]
fn restores_terminal_on_sigtstp_and_redraws_on_sigcont() {
    let sandbox = Sandbox::from_sample("intake");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal.wait_for_text("READY").send_signal("-TSTP");
    while terminal.parser.screen().alternate_screen() {
        terminal.parser.process(&terminal.output.recv_timeout(Duration::from_secs(30)).unwrap());
    }
    // flowstep restores the terminal just before it suspends itself, so the first SIGCONT may arrive too early.
    while !terminal.parser.screen().alternate_screen() {
        terminal.send_signal("-CONT");
        terminal.parser.process(&terminal.output.recv_timeout(Duration::from_millis(50)).unwrap_or_default());
    }
    terminal.wait_for_text("READY").send_keys("q").assert_clean_exit();
}

#[test]
fn watches_directory_after_it_is_replaced() {
    let sandbox = Sandbox::new();
    let copy_sample = |directory| copy_directory(&get_project_path("samples/intake"), &sandbox.get_path(directory));
    copy_sample("live");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["live"], &[]);
    terminal.wait_for_text("READY").send_keys("c").wait_for_text("HALTED");
    copy_sample("next");
    sandbox.edit_file("next/program.yaml", "Flga", "Save");
    [("live", "old"), ("next", "live")]
        .iter()
        .for_each(|(from, to)| std::fs::rename(sandbox.get_path(from), sandbox.get_path(to)).unwrap());
    terminal.wait_for_text("✓ text \"Save\"").send_keys("w").wait_for_text("What to try").send_keys("\x1b");
    sandbox.edit_file("live/program.yaml", "text \"Save\"", "text \"Flag\"");
    terminal.wait_for_text("✓ text \"Flag\"");
}

#[test]
fn renders_frames_with_graphics_protocol_that_terminal_reports() {
    let kitty = "\x1b_Gi=31;OK\x1b\\\x1b[?62c";
    let sixel = "\x1b[?62;4c";
    let plain = "\x1b[?62c";
    for (capability_response, term_program, expected_output) in
        [(kitty, "", "a=T"), (sixel, "", "\x1bP"), (plain, "iTerm.app", "]1337;File="), (plain, "", "▄")]
    {
        let sandbox = crate::frames::write_run_with_frame(Sandbox::new(), "Memo");
        let mut terminal = PseudoTerminal::spawn_flowstep(
            &sandbox.get_path(""),
            &["runs/one"],
            &[("TERM", "xterm-256color"), ("TERM_PROGRAM", term_program)],
        );
        terminal
            .wait_for_raw_output("\x1b[6n")
            .send_keys("\x1b[1;1R")
            .wait_for_raw_output("\x1b[5n")
            .send_keys(&format!("{capability_response}\x1b[6;20;10t\x1b[0n"))
            .wait_for_raw_output("\x1b[2J")
            .send_keys("v")
            .wait_for_raw_output(expected_output);
        terminal.send_keys("q").assert_clean_exit();
    }
}

#[test]
fn draws_first_frame_and_reads_keys_on_terminal_that_answers_no_query() {
    let sandbox = crate::frames::write_run_with_frame(Sandbox::new(), "Memo");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["runs/one"], &[]);
    assert!(terminal.wait_for_raw_output("\x1b[6n").parser.screen().contents().contains("HALTED"));
    terminal.send_keys("q").assert_clean_exit();
}

#[test]
fn shows_reported_halt_before_explanation() {
    let sandbox = crate::frames::write_run_with_frame(Sandbox::new(), "Memo");
    let environment = [("TERM", "xterm"), ("PATH", ""), ("FLOWSTEP_MODELS", "")];
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["why", "runs/one"], &environment);
    terminal.wait_for_raw_output("Reading the evidence").assert_clean_exit();
    let contents = terminal.parser.screen().contents();
    assert!(contents.contains("halted: guard") && !contents.contains("Reading the evidence"), "{contents}");
}

#[test]
fn reads_keys_after_each_editor_exit() {
    let sandbox = Sandbox::from_sample("intake");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[("EDITOR", "true")]);
    terminal.wait_for_text("READY");
    for moment_id in 1..=15 {
        terminal
            .send_keys("e")
            .wait_for_raw_output("\x1b[?1049h")
            .send_keys("s")
            .wait_for_text(&format!("#{moment_id} of {moment_id}"));
    }
    terminal.send_keys("q").assert_clean_exit();
}

#[test]
fn retains_loaded_program_when_file_is_deleted_or_truncated() {
    let sandbox = Sandbox::from_fixed_intake();
    let original = sandbox.read_file("program.yaml");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal.wait_for_text("READY").send_keys("s").wait_for_text("#1 of 1");
    std::fs::remove_file(sandbox.get_path("program.yaml")).unwrap();
    terminal.wait_for_text("is missing").send_keys("s").wait_for_text("#2 of 2");
    sandbox.write_file("program.yaml", &original[..original.len() / 2]);
    terminal.wait_for_text("Not loaded: program.yaml:").send_keys("s").wait_for_text("#3 of 3");
    sandbox.write_file("program.yaml", original.replace("every task", "each task"));
    terminal
        .wait_for_text("change in 3 moments")
        .send_keys("c")
        .wait_for_text("each task has its note")
        .send_keys("q")
        .assert_clean_exit();
}

#[test]
fn applies_key_bindings_from_settings() {
    let sandbox = Sandbox::from_sample("intake");
    sandbox.write_file("home/config.toml", "theme = 'light'\n[keys]\nf5 = 'step'\n'ctrl+g' = 'step 3'\nc = ''\n");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[]);
    terminal
        .wait_for_text("F5 step")
        .send_keys("c\x1b[15~")
        .wait_for_text("#1 of 1")
        .send_keys("\x07")
        .wait_for_text("#4 of 4")
        .send_keys("q")
        .assert_clean_exit();
    for (settings, expected_message) in
        [("[keys]\nF5 = 'stpe'", "step"), ("[keys]\nz = 'step'", "cannot be set"), ("\nthme = 1", "line 2")]
    {
        sandbox.write_file("home/config.toml", settings);
        PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["."], &[])
            .wait_for_text("config.toml")
            .wait_for_text(expected_message);
    }
}
