//! The watched program's directories are removed or replaced.

use std::fs;

use flowstep::debugger::{CommandResult, DebuggerWorker, ReloadResult, WorkerUpdate};

use crate::pty::PseudoTerminal;
use crate::support::Sandbox;

fn save_program(sandbox: &Sandbox, directory: &str, state_id: &str) {
    let states = format!("{{{state_id}: {{step: {{action: wait}}, transitions: [done]}}, done: {{outcome: success}}}}");
    sandbox.write_file(&format!("{directory}/program.yaml"), format!("program: {{states: {states}}}"));
}

#[test]
fn reloads_after_directories_are_removed_and_recreated() {
    let sandbox = Sandbox::new();
    save_program(&sandbox, "a/b/c/d", "initial");
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["a/b/c/d", "--dry"], &[]);
    terminal.wait_for_text("initial");
    for (index, directory) in ["a/b/c/d", "a/b/c", "a"].into_iter().enumerate() {
        fs::remove_dir_all(sandbox.get_path(directory)).unwrap();
        terminal.wait_for_text("is missing");
        for state_id in [format!("restored{index}"), format!("saved{index}")] {
            save_program(&sandbox, "a/b/c/d", &state_id);
            terminal.wait_for_text(&state_id);
        }
    }
    save_program(&sandbox, "staging/b/c/d", "renamed");
    fs::rename(sandbox.get_path("a"), sandbox.get_path("previous")).unwrap();
    fs::rename(sandbox.get_path("staging"), sandbox.get_path("a")).unwrap();
    terminal.wait_for_text("renamed");
}

#[test]
fn reloads_after_the_target_of_a_link_is_recreated() {
    let sandbox = Sandbox::new();
    save_program(&sandbox, "a/b", "initial");
    std::os::unix::fs::symlink("a/b/program.yaml", sandbox.get_path("link.yaml")).unwrap();
    let mut terminal = PseudoTerminal::spawn_flowstep(&sandbox.get_path(""), &["link.yaml", "--dry"], &[]);
    terminal.wait_for_text("initial");
    fs::remove_dir_all(sandbox.get_path("a")).unwrap();
    terminal.wait_for_text("is missing");
    save_program(&sandbox, "a/b", "restored");
    terminal.wait_for_text("restored");
}

/// Opens a sample, calls `change_files`, and returns the results that a worker sends without any command.
fn list_startup_results(change_files: impl FnOnce(&Sandbox)) -> Vec<CommandResult> {
    let sandbox = Sandbox::from_sample("intake");
    let debugger = sandbox.open_program();
    change_files(&sandbox);
    let (sender, receiver) = std::sync::mpsc::channel();
    let (worker, _) = DebuggerWorker::spawn_thread(debugger, move |update| {
        if let WorkerUpdate::Finished(result) = update {
            sender.send(result.unwrap()).unwrap();
        }
    })
    .unwrap();
    worker.shut_down().unwrap();
    receiver.try_iter().collect()
}

#[test]
fn reports_changes_made_before_first_watcher() {
    assert!(list_startup_results(|_| {}).is_empty());
    let results = list_startup_results(|sandbox| {
        sandbox.edit_file("program.yaml", "Flga", "Flag");
    });
    assert!(matches!(results[..], [CommandResult::Reloaded(ReloadResult::Changed { .. })]));
    let results = list_startup_results(|sandbox| fs::remove_file(sandbox.get_path("program.yaml")).unwrap());
    assert!(matches!(results[..], [CommandResult::Reloaded(ReloadResult::FilesMissing(_))]));
}
