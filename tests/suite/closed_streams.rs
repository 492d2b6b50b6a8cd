//! A closed terminal, and output that cannot be written.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::support::{BINARY, Sandbox, wait_until};

/// Reads until the interface has drawn its first frame, then closes the terminal.
fn close_after_first_frame(master: Box<dyn MasterPty + Send>) {
    let mut reader = BufReader::new(master.try_clone_reader().unwrap());
    let mut output = Vec::new();
    // A frame ends with the sequence that hides the cursor.
    while !output.ends_with(b"\x1b[?25l") {
        assert_ne!(reader.read_until(b'l', &mut output).unwrap(), 0, "{}", String::from_utf8_lossy(&output));
    }
}

#[test]
fn exits_without_panic_when_terminal_closes() {
    for is_controlling_terminal in [true, false] {
        let sandbox = Sandbox::from_sample("intake");
        let pair = native_pty_system().openpty(PtySize { rows: 36, cols: 120, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.arg(sandbox.get_path(""));
        command.env("FLOWSTEP_HOME", sandbox.get_path("home"));
        // Without a controlling terminal, the process gets no SIGHUP.
        command.set_controlling_tty(is_controlling_terminal);
        let child = std::cell::RefCell::new(pair.slave.spawn_command(command).unwrap());
        drop(pair.slave);
        close_after_first_frame(pair.master);
        let status = wait_until(|| child.borrow_mut().try_wait().unwrap());
        assert!([0, 2].contains(&status.exit_code()), "{status}");
    }
}

#[test]
fn does_not_panic_on_unwritable_output() {
    let sandbox = Sandbox::from_sample("intake");
    let open_broken_pipe = || Stdio::from(std::io::pipe().unwrap().1);
    let open_full_device = || Stdio::from(File::create("/dev/full").unwrap());
    for command in [
        "run .",
        "run . --json",
        "why last",
        "check .",
        "test . last",
        "diff last last",
        "graph .",
        "induce last last --out induced",
        "seal .",
        "runs",
        "models",
        "schema",
        "man",
        "completions bash",
        "debug . -x continue",
        "--help",
        "--unknown-flag",
    ] {
        let openers: &[&dyn Fn() -> Stdio] =
            if cfg!(target_os = "linux") { &[&open_broken_pipe, &open_full_device] } else { &[&open_broken_pipe] };
        for open_stream in openers {
            let arguments: Vec<_> = command.split(' ').collect();
            let status =
                sandbox.build_process(&arguments).stdout(open_stream()).stderr(open_stream()).status().unwrap();
            assert!(matches!(status.code(), Some(0..=3)), "{command}: {status}");
        }
    }
}
