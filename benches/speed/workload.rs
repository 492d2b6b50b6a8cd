//! The workloads and the timing functions.

use serde_json::json;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const APP_YAML: &str = "{start: a, screens: {a: {text: [Ready], targets: [Note, Save, Store]}},
  rules: [{action: click, target: Store, insert: {note: '{Note}'}}]}";

/// A loop that runs five states per row, one of which has a guarded edge.
const LOOP_PROGRAM_YAML: &str = "
params: {mode: go}
program:
  states:
    each: {loop: {relation: rows, body: body, max_iterations: 1000000}, transitions: [done]}
    done: {outcome: success}
subflows:
  body:
    states:
      open: {step: {action: click, anchor: Note}, transitions: [fill]}
      fill: {step: {action: type, param: note}, transitions: [check]}
      check: {transitions: [{guard: mode == go, target: save}]}
      save: {step: {action: click, anchor: Save}, transitions: [end]}
      end: {outcome: success}
";

pub const RUN_COMMAND: &str = "run . --worklist rows.csv --step-budget 4000000000";

/// A temporary directory with a program, its scripted app and a data directory for its runs.
pub struct Workload(tempfile::TempDir);

impl Workload {
    fn from_program(program: &str) -> Self {
        let workload = Self(tempfile::tempdir().unwrap());
        [("program.yaml", program), ("app.yaml", APP_YAML)]
            .iter()
            .for_each(|(name, text)| workload.write_file(name, text));
        workload
    }

    pub fn create_loop(row_count: usize) -> Self {
        let workload = Self::from_program(LOOP_PROGRAM_YAML);
        workload.write_file(
            "rows.csv",
            &(0..row_count).fold("note".to_owned(), |text, row| text + &format!("\nrow-{row}")),
        );
        workload
    }

    /// Creates a loop in which each row inserts a record and verifies it.
    pub fn create_verified_loop(row_count: usize) -> Self {
        let workload = Self::create_loop(row_count);
        let store = "anchor: Store, effects: [{kind: record_written, match: {note: {param: note}}}]";
        workload.write_file(
            "program.yaml",
            &LOOP_PROGRAM_YAML.replace("anchor: Save", store).replace("type, param", "type, anchor: Note, param"),
        );
        workload
    }

    /// Creates a linear program with a guard on every hundredth edge. The sealed program is in `bundle`.
    pub fn create_chain(state_count: usize) -> Self {
        let format_state = |index: usize| {
            let guard = if index.is_multiple_of(100) { "guard: mode == go, " } else { "" };
            format!(
                "    s{index}: {{step: {{action: key, key: Enter}}, transitions: [{{{guard}target: s{}}}]}}\n",
                index + 1
            )
        };
        let chain: String = (1..state_count).map(format_state).collect();
        let workload = Self::from_program(&format!(
            "params: {{mode: go}}\nprogram:\n  states:\n{chain}    s{state_count}: {{outcome: success}}"
        ));
        workload.measure_command("seal . --out bundle");
        workload
    }

    /// Creates an OpenAdapt run directory, `ran`, beside its bundle. Each step has a text guard and a frame.
    pub fn create_openadapt_run(step_count: usize) -> Self {
        let format_step = |index| format!("- {{id: s{index}, intent: s{index}, action: wait, guard: text 'Ready'}}\n");
        let workload = Self::from_program(&format!("steps:\n{}", (0..step_count).map(format_step).collect::<String>()));
        workload.measure_command("seal . --out bundle");
        fs::create_dir(workload.get_directory().join("ran")).unwrap();
        let write_step_result = |index| {
            image::GrayImage::new(16, 16).save(workload.get_directory().join(format!("ran/{index}.png"))).unwrap();
            json!({"step_id": format!("s{index}"), "intent": format!("s{index}"), "ok": true, "before_png": format!("{index}.png")})
        };
        let results: Vec<_> = (0..step_count).map(write_step_result).collect();
        workload.write_file(
            "ran/report.json",
            &json!({"workflow_name": "program", "success": true, "results": results}).to_string(),
        );
        workload
    }

    pub fn get_directory(&self) -> &Path {
        self.0.path()
    }

    pub fn write_file(&self, name: &str, text: &str) {
        fs::write(self.get_directory().join(name), text).unwrap();
    }

    /// Runs flowstep with `command_line` and returns its duration in milliseconds. Panics unless it exits with 0.
    pub fn measure_command(&self, command_line: &str) -> f64 {
        let mut process = Command::new(env!("CARGO_BIN_EXE_flowstep"));
        process.args(shell_words::split(command_line).unwrap()).current_dir(self.get_directory());
        process.env("FLOWSTEP_HOME", self.get_directory().join("home")).stdout(Stdio::null()).stderr(Stdio::null());
        measure_millis(|| assert_eq!(process.status().unwrap().code(), Some(0), "{command_line}"))
    }
}

pub fn measure_millis(operation: impl FnOnce()) -> f64 {
    let start_time = Instant::now();
    operation();
    start_time.elapsed().as_secs_f64() * 1000.0
}

/// Calls `measure` `sample_count` times, and returns the `percent`th percentile of the results.
pub fn measure_percentile(percent: usize, sample_count: usize, measure: impl FnMut(usize) -> f64) -> f64 {
    let mut samples: Vec<_> = (0..sample_count).map(measure).collect();
    samples.sort_by(f64::total_cmp);
    samples[sample_count * percent / 100]
}
