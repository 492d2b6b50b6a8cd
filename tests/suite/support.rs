//! A temporary directory for each test, and utilities that run the debugger and the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command as Process, Output};

use clap::Parser;
use flowstep::base::{Line, Result};
use flowstep::debugger::{Command, DebugTarget, Debugger, RunFlags, split_script};
use flowstep::run::DataDirectory;
use flowstep::vision::models;
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_flowstep");

pub fn get_project_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative_path)
}

pub fn read_json_lines(file_name: &str) -> Vec<Value> {
    fs::read_to_string(get_project_path("tests/data").join(file_name))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn copy_directory(source: &Path, destination: &Path) {
    for entry in walkdir::WalkDir::new(source).into_iter().map(std::result::Result::unwrap) {
        let target_path = destination.join(entry.path().strip_prefix(source).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target_path)
        } else {
            fs::write(target_path, fs::read(entry.path()).unwrap())
        }
        .unwrap();
    }
}

/// Polls `condition` every 10 ms until it returns `Some`, and returns that value. Panics after about 30 seconds.
pub fn wait_until<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    for _ in 0..3000 {
        if let Some(value) = condition() {
            return value;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never came about")
}

#[cfg(unix)]
pub fn send_signal(process_id: u32, signal_kind: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(process_id as i32).unwrap(), signal_kind).unwrap();
}

/// A temporary directory for one test. Its `home` subdirectory is flowstep's data directory.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Creates a sandbox that contains `program` as `program.yaml` and `app` as `app.yaml`.
    pub fn from_program_and_app(program: &str, app: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write_file("program.yaml", program);
        sandbox.write_file("app.yaml", app);
        sandbox
    }

    pub fn from_sample(name: &str) -> Self {
        let sandbox = Self::new();
        copy_directory(&get_project_path("samples").join(name), &sandbox.get_path(""));
        sandbox
    }

    /// Creates a sandbox with a program that has nested loops and a shared subflow, and halts in row 4.
    pub fn from_orders() -> Self {
        let sandbox = Self::new();
        copy_directory(&get_project_path("tests/data/orders"), &sandbox.get_path(""));
        sandbox
    }

    /// Creates a sandbox with the `intake` sample, whose deliberate typo is fixed.
    pub fn from_fixed_intake() -> Self {
        let sandbox = Self::from_sample("intake");
        sandbox.edit_file("program.yaml", "Flga", "Flag");
        sandbox
    }

    /// Creates a sandbox with a copy of the OCR models that are installed on this machine.
    pub fn with_ocr_models() -> Self {
        let sandbox = Self::new();
        sandbox.add_ocr_models();
        sandbox
    }

    /// Like `with_ocr_models`, but all such sandboxes share one cache, so that OCR runs once on each corpus frame.
    pub fn with_shared_ocr_cache() -> Self {
        #[cfg(unix)]
        static CACHE_DIRECTORY: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
            let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("readings");
            // The directory exists only after a previous test run.
            let _ = fs::remove_dir_all(&directory);
            fs::create_dir_all(&directory).unwrap();
            directory
        });
        let sandbox = Self::with_ocr_models();
        #[cfg(unix)]
        std::os::unix::fs::symlink(&*CACHE_DIRECTORY, sandbox.get_path("home/cache")).unwrap();
        sandbox
    }

    pub fn add_ocr_models(&self) {
        let models_directory = DataDirectory::from_environment().unwrap().resolve_path("models");
        copy_directory(
            &models::find_ocr_models(&models_directory).expect("run `flowstep models install`"),
            &self.get_path("home/models"),
        );
    }

    pub fn get_path(&self, relative_path: &str) -> PathBuf {
        self.0.path().join(relative_path)
    }

    pub fn get_data_directory(&self) -> DataDirectory {
        DataDirectory::from_path(self.get_path("home"))
    }

    /// Returns true if a file in the data directory, other than a model, contains `text` as plain UTF-8.
    pub fn has_stored_text(&self, text: &str) -> bool {
        let files = walkdir::WalkDir::new(self.get_path("home"))
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "models")
            .flatten();
        files.filter_map(|file| fs::read(file.path()).ok()).any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    pub fn write_file(&self, relative_path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.get_path(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read_file(&self, relative_path: &str) -> String {
        fs::read_to_string(self.get_path(relative_path)).unwrap()
    }

    pub fn edit_file(&self, relative_path: &str, old_text: &str, new_text: &str) {
        let content = fs::read_to_string(self.get_path(relative_path)).unwrap();
        assert!(content.contains(old_text), "{relative_path} has no {old_text}");
        self.write_file(relative_path, content.replace(old_text, new_text));
    }

    /// Opens a debugger on `target`: a path relative to the sandbox, an absolute path, or a run id.
    pub fn try_open_target(&self, target: &str, flags: &[&str]) -> Result<Debugger> {
        let path = Some(self.get_path(target)).filter(|path| path.exists()).unwrap_or(target.into());
        let flags = RunFlags::parse_from([&["flowstep"], flags].concat());
        Debugger::open_target(
            &self.get_data_directory(),
            &DebugTarget::resolve_name(&self.get_data_directory(), &path)?,
            None,
            &flags,
        )
    }

    pub fn open_program(&self) -> Debugger {
        self.try_open_target("program.yaml", &[]).unwrap()
    }

    pub fn build_process(&self, arguments: &[&str]) -> Process {
        let mut process = Process::new(BINARY);
        process
            .args(arguments)
            .current_dir(self.get_path(""))
            .env("FLOWSTEP_HOME", self.get_path("home"))
            .env("NO_COLOR", "1")
            .env_remove("FLOWSTEP_MODELS");
        process
    }

    pub fn run_flowstep(&self, arguments: &[&str]) -> ProcessOutput {
        self.build_process(arguments).output().unwrap().into()
    }
}

pub struct ProcessOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for ProcessOutput {
    fn from(output: Output) -> Self {
        let decode_utf8 = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            exit_code: output.status.code().unwrap(),
            stdout: decode_utf8(output.stdout),
            stderr: decode_utf8(output.stderr),
        }
    }
}

impl ProcessOutput {
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {} {}", self.stdout, self.stderr))
    }
}

/// The lines and the JSON of a command's result.
#[derive(Debug)]
pub struct CommandReply {
    pub lines: Vec<Line>,
    pub data: Value,
}

pub trait ScriptRunner {
    fn try_command(&mut self, line: &str) -> Result<CommandReply>;

    /// Runs each command of `script`, and returns the last reply's data. Panics if a command fails.
    fn run_script(&mut self, script: &str) -> Value {
        let replies = split_script(script)
            .into_iter()
            .map(|line| self.try_command(line).unwrap_or_else(|error| panic!("{line}: {}", error.format_line())).data);
        replies.reduce(|_, last| last).unwrap()
    }

    /// Runs `script`, and returns one line per command: the cursor's position after it, or its error.
    fn record_transcript(&mut self, script: &str) -> String;

    /// Returns the value of `field` in each of the app's records.
    fn list_field_values(&mut self, field: &str) -> Vec<String> {
        self.run_script("report")["records"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record[field].as_str().unwrap().to_owned())
            .collect()
    }
}

impl ScriptRunner for Debugger {
    fn try_command(&mut self, line: &str) -> Result<CommandReply> {
        let result = self.execute_command(&Command::parse_line(line)?, &mut |_| {})?;
        Ok(CommandReply { lines: result.format_lines(), data: result.build_json() })
    }

    fn record_transcript(&mut self, script: &str) -> String {
        let run_line = |line: &str| {
            let outcome = self.try_command(line).map_or_else(
                |error| format!("error: {}", error.format_line()),
                |reply| {
                    let position = self.get_position().unwrap();
                    let row_suffix = position.row_path.format_label(" ", "");
                    let stop_suffix =
                        reply.data["stopped"].as_str().map(|reason| format!(" ({reason})")).unwrap_or_default();
                    format!(
                        "{}#{}{row_suffix} {} -> {}{stop_suffix}",
                        position.fork,
                        position.moment,
                        position.state.as_deref().unwrap_or("start"),
                        position.next.as_deref().unwrap_or("end")
                    )
                },
            );
            format!("{line}: {outcome}\n")
        };
        split_script(script).into_iter().map(run_line).collect()
    }
}
