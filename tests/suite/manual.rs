//! The manual's tables and examples match the code.

use std::fs;

use flowstep::debugger::COMMANDS;
use flowstep::tui::{NAVIGATION_KEYS, SYMBOLS, TRIAGE_KEYS};

use crate::support::{Sandbox, ScriptRunner, get_project_path};

fn assert_table(page_path: &str, marker_name: &str, heading: &str, rows: impl Iterator<Item = String>) {
    let path = get_project_path(page_path);
    let start_marker = format!("<!-- {marker_name} -->\n");
    let end_marker = format!("<!-- /{marker_name} -->");
    let text = fs::read_to_string(&path).unwrap();
    let before = text.split_once(&start_marker).unwrap().0;
    let after = text.split_once(&end_marker).unwrap().1;
    let expected = format!("{before}{start_marker}{heading}\n{}{end_marker}{after}", rows.collect::<String>());
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &expected).unwrap();
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), expected, "INSTA_UPDATE=always rewrites it");
}

#[test]
fn generates_same_command_and_key_tables_as_docs() {
    let key = |key: &str| if key.is_empty() { String::new() } else { format!("`{key}`") };
    let commands = COMMANDS
        .iter()
        .map(|spec| format!("| `{}` | {} | {} |\n", spec.format_usage().replace('|', "\\|"), key(spec.key), spec.help));
    assert_table("docs/commands.md", "commands", "| Command | Key | Does |\n|---|---|---|", commands);
    assert_table(
        "docs/screen.md",
        "keys",
        "| Keys | Do |\n|---|---|",
        NAVIGATION_KEYS.iter().map(|(keys, help)| format!("| {} | {help} |\n", key(keys))),
    );
    let triage_keys = TRIAGE_KEYS.iter().map(|(keys, help)| format!("| {} | {help} |\n", key(keys)));
    assert_table("docs/triage.md", "keys", "| Keys | Do |\n|---|---|", triage_keys);
    assert_table(
        "docs/screen.md",
        "symbols",
        "| Symbols | Mean |\n|---|---|",
        SYMBOLS.iter().map(|(symbols, meaning)| format!("| {} | {meaning} |\n", key(symbols))),
    );
}

/// Runs the page's commands in one shell. Each other line of a `console` block must be part of the preceding output.
#[cfg(unix)]
#[test]
fn prints_what_the_walkthrough_shows() {
    const SEPARATOR: &str = "<next command>";
    let page = fs::read_to_string(get_project_path("docs/walkthrough.md")).unwrap();
    let blocks: String = page.split("```").filter_map(|block| block.strip_prefix("console")).collect();
    let steps: Vec<_> = blocks.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))).collect();
    let script: String = steps.iter().map(|(command, _)| format!("{command} 2>&1; echo '{SEPARATOR}'\n")).collect();
    let sandbox = Sandbox::new();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("flowstep() {{ \"$0\" \"$@\"; }}\n{script}"), crate::support::BINARY]);
    let stdout = String::from_utf8(shell.current_dir(sandbox.get_path("")).output().unwrap().stdout).unwrap();
    assert_eq!(stdout.matches(SEPARATOR).count(), steps.len());
    for ((command, expected), output) in steps.iter().zip(stdout.split(SEPARATOR)) {
        let is_as_shown = expected.lines().all(|line| output.contains(line)) && !output.contains("error:");
        assert!(is_as_shown, "{command}\n{output}");
    }
}

#[test]
fn runs_example_program_on_example_app() {
    let read_example = |page_path| {
        fs::read_to_string(get_project_path(page_path))
            .unwrap()
            .split("```")
            .nth(1)
            .unwrap()
            .trim_start_matches("yaml")
            .to_owned()
    };
    let sandbox =
        Sandbox::from_program_and_app(&read_example("docs/programs.md"), &read_example("docs/scripted-apps.md"));
    let mut debugger = sandbox.open_program();
    assert_eq!(debugger.run_script("continue")["stopped"], "end");
    assert_eq!(debugger.list_field_values("note"), ["From last week", "Recheck blood pressure"]);
}
