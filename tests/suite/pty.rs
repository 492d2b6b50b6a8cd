//! Runs the binary in a pseudo-terminal of 120 columns and 36 rows.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

/// The sequences of a synchronized update, which enclose each frame.
const FRAME_START: &[u8] = b"\x1b[?2026h";
const FRAME_END: &[u8] = b"\x1b[?2026l";

pub struct PseudoTerminal {
    pub child: Box<dyn Child + Send + Sync>,
    pub master: Box<dyn MasterPty + Send>,
    input: Box<dyn Write + Send>,
    pub output: Receiver<Vec<u8>>,
    pub parser: vt100::Parser,
    pub initial_termios: String,
    /// The output since the last `FRAME_START` or `FRAME_END`, including that.
    frame_tail: Vec<u8>,
}

impl PseudoTerminal {
    /// Spawns flowstep in `directory`, with `directory/home` as its data directory.
    pub fn spawn_flowstep(directory: &Path, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows: 36, cols: 120, ..PtySize::default() }).unwrap();
        let initial_termios = format!("{:?}", pair.master.get_termios());
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_flowstep"));
        command.args(arguments);
        command.cwd(directory);
        command.env("FLOWSTEP_HOME", directory.join("home"));
        ["VISUAL", "TMUX", "NO_COLOR", "FLOWSTEP_THEME"].iter().for_each(|name| command.env_remove(name));
        environment.iter().for_each(|(name, value)| command.env(name, value));
        let mut reader = pair.master.try_clone_reader().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while reader
                .read(&mut bytes)
                .is_ok_and(|byte_count| byte_count > 0 && sender.send(bytes[..byte_count].to_vec()).is_ok())
            {
            }
        });
        let parser = vt100::Parser::new(NonZeroU16::new(36).unwrap(), NonZeroU16::new(120).unwrap(), 0);
        Self {
            child: pair.slave.spawn_command(command).unwrap(),
            input: pair.master.take_writer().unwrap(),
            master: pair.master,
            output,
            parser,
            initial_termios,
            frame_tail: Vec::new(),
        }
    }

    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        self.input.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Passes the next bytes to the parser, and returns them. Panics, naming `description`, on timeout.
    fn read_output(&mut self, description: &str) -> Vec<u8> {
        let bytes = self.output.recv_timeout(Duration::from_secs(30));
        let bytes = bytes.unwrap_or_else(|_| panic!("no {description} in\n{}", self.parser.screen().contents()));
        self.parser.process(&bytes);
        self.frame_tail.extend(&bytes);
        let marker_index =
            self.frame_tail.windows(FRAME_END.len()).rposition(|window| [FRAME_START, FRAME_END].contains(&window));
        self.frame_tail.drain(..marker_index.unwrap_or(0));
        bytes
    }

    fn is_frame_incomplete(&self) -> bool {
        self.frame_tail.starts_with(FRAME_START)
    }

    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.wait_for_screen(&format!("{text:?}"), |screen| screen.contents().contains(text))
    }

    /// Waits until `condition` is true of the screen, and no frame is half drawn. `description` names what is expected,
    /// for the panic on timeout.
    pub fn wait_for_screen(&mut self, description: &str, condition: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        while self.is_frame_incomplete() || !condition(self.parser.screen()) {
            self.read_output(description);
        }
        self
    }

    /// Waits until the raw output contains `text`, which may be an escape sequence.
    pub fn wait_for_raw_output(&mut self, text: &str) -> &mut Self {
        let mut received = Vec::new();
        while !String::from_utf8_lossy(&received).contains(text) {
            received.extend(self.read_output(&format!("{text:?}")));
        }
        self
    }

    pub fn send_signal(&mut self, signal_flag: &str) {
        let kill_command = format!("kill {signal_flag} {}", self.child.process_id().unwrap());
        std::process::Command::new("sh").args(["-c", &kill_command]).status().unwrap();
    }

    pub fn assert_clean_exit(&mut self) {
        while let Ok(bytes) = self.output.recv_timeout(Duration::from_secs(30)) {
            self.parser.process(&bytes);
        }
        assert!(self.child.wait().unwrap().success());
        let screen = self.parser.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert_eq!(format!("{:?}", self.master.get_termios()), self.initial_termios);
    }
}

impl Drop for PseudoTerminal {
    fn drop(&mut self) {
        // The process may have exited already.
        let _ = self.child.kill();
    }
}
