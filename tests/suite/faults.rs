//! Environment failures: kills, a full disk, a corrupt store, a closed pipe and oversized input.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::{BINARY, ProcessOutput, Sandbox, copy_directory};

const RUN_ARGUMENTS: [&str; 4] = ["run", "program.yaml", "--worklist", "rows.csv"];

fn build_worklist_sandbox(row_count: usize) -> Sandbox {
    let sandbox = Sandbox::from_fixed_intake();
    sandbox.edit_file("program.yaml", "body: file_note", "body: file_note, max_iterations: 100000");
    sandbox.write_file(
        "rows.csv",
        format!("chart,note\n{}", (0..row_count).map(|row| format!("{row},n\n")).collect::<String>()),
    );
    sandbox
}

fn assert_resumes_to_success(sandbox: &Sandbox, row_count: usize) {
    let report = sandbox.run_flowstep(&["resume", "last", "--json"]).parse_json();
    assert_eq!(
        (report["outcome"].as_str(), report["moments"].as_u64()),
        (Some("success"), Some(3 + 6 * row_count as u64))
    );
    let records = report["records"].as_array().unwrap().iter();
    assert!(records.map(|record| record["chart"].as_str().unwrap().parse::<usize>().unwrap()).eq(0..row_count));
    assert!(!sandbox.run_flowstep(&["why", "last"]).stdout.contains("damaged"));
}

/// Runs flowstep with `arguments` under the resource limit `ulimit_options`, such as `-f 3000`.
fn run_with_ulimit(sandbox: &Sandbox, ulimit_options: &str, arguments: &[&str]) -> ProcessOutput {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("trap '' XFSZ; ulimit {ulimit_options}; exec \"$0\" \"$@\""), BINARY]).args(arguments);
    shell.current_dir(sandbox.get_path("")).env("FLOWSTEP_HOME", sandbox.get_path("home")).output().unwrap().into()
}

#[test]
fn retains_acknowledged_moments_across_200_kills() {
    const ROW_COUNT: usize = 3000;
    let sandbox = build_worklist_sandbox(ROW_COUNT);
    let mut random = fastrand::Rng::with_seed(7);
    let mut acknowledged_moment_id = 1;
    assert_eq!(sandbox.run_flowstep(&["program.yaml", "--worklist", "rows.csv", "-x", "step"]).exit_code, 0);
    for _ in 0..200 {
        let script = format!("where; {}", format!("step {}; ", random.usize(1..9)).repeat(10));
        let mut child =
            sandbox.build_process(&["last", "--json", "-x", &script]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut received_lines: Vec<_> = lines.by_ref().take(random.usize(..4)).collect();
        std::thread::sleep(Duration::from_micros(random.u64(..if received_lines.is_empty() { 20_000 } else { 3000 })));
        child.kill().unwrap();
        child.wait().unwrap();
        received_lines.extend(lines);
        for reply in received_lines.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let moment_id = reply["at"]["moment"].as_u64().unwrap_or_default();
            assert!(
                reply["ok"] == true && moment_id >= acknowledged_moment_id,
                "{reply} after #{acknowledged_moment_id}"
            );
            acknowledged_moment_id = moment_id;
        }
    }
    assert!(acknowledged_moment_id > 200);
    assert_resumes_to_success(&sandbox, ROW_COUNT);
}

#[test]
fn resumes_to_success_after_kill_during_run() {
    let sandbox = build_worklist_sandbox(12_000);
    let mut child = sandbox.build_process(&RUN_ARGUMENTS).stdout(Stdio::null()).spawn().unwrap();
    while sandbox.get_data_directory().list_runs().first().is_none_or(|run| run.moments == 0) {
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_resumes_to_success(&sandbox, 12_000);
}

#[test]
fn reports_full_disk_and_resumes_when_space_is_available() {
    let sandbox = build_worklist_sandbox(12_000);
    assert_eq!(sandbox.run_flowstep(&["program.yaml", "--worklist", "rows.csv", "-x", "step 9"]).exit_code, 0);
    let output = run_with_ulimit(&sandbox, "-f 3000", &["resume", "last"]);
    assert!(
        output.exit_code == 2 && output.stderr.contains("free space") && !output.stderr.contains("panic"),
        "{}",
        output.stderr
    );
    assert_resumes_to_success(&sandbox, 12_000);
}

#[test]
fn detects_store_corruption_that_changes_report() {
    let sandbox = build_worklist_sandbox(300);
    let mut random = fastrand::Rng::with_seed(8);
    sandbox.run_flowstep(&["program.yaml", "--worklist", "rows.csv", "-x", "step 500; step 500; rewind 900; continue"]);
    let run_directory = sandbox.get_path(&format!("home/runs/{}", sandbox.get_data_directory().list_runs()[0].run));
    let run_report = || sandbox.run_flowstep(&["last", "--json", "-x", "report"]);
    copy_directory(&run_directory, &sandbox.get_path("whole"));
    let intact_report = run_report().stdout;
    let mut detected_count = 0;
    for _ in 0..40 {
        fs::remove_dir_all(&run_directory).unwrap();
        copy_directory(&sandbox.get_path("whole"), &run_directory);
        let mut bytes = fs::read(run_directory.join("store/db")).unwrap();
        let offset = random.usize(..=bytes.iter().rposition(|byte| *byte > 4).unwrap());
        if random.bool() {
            bytes.truncate(offset)
        } else {
            bytes[offset] ^= 1 << random.u8(..8)
        }
        fs::write(run_directory.join("store/db"), bytes).unwrap();
        let output = sandbox.run_flowstep(&["why", "last"]);
        let is_detected = (output.stdout + &output.stderr).contains("damaged");
        assert!(
            !output.stderr.contains("panic") && (is_detected || run_report().stdout == intact_report),
            "at {offset}: {}",
            output.stderr
        );
        detected_count += usize::from(is_detected);
    }
    assert!(detected_count > 10, "{detected_count}");
}

#[test]
fn succeeds_and_stores_run_when_stdout_pipe_closes() {
    let sandbox = build_worklist_sandbox(3000);
    let mut process = sandbox.build_process(&[&RUN_ARGUMENTS[..], &["--json"]].concat());
    let mut child = process.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = ProcessOutput::from(child.wait_with_output().unwrap());
    assert_eq!((output.exit_code, &*output.stderr), (0, ""));
    assert_resumes_to_success(&sandbox, 3000);
}

#[test]
fn halts_infinite_cycle_at_step_budget() {
    let program = "program: {states: {spin: {transitions: [{guard: text_absent 'Never', target: spin}]}}}";
    let output = Sandbox::from_program_and_app(program, "{start: a, screens: {a: }}").run_flowstep(&["run", "."]);
    assert!(output.exit_code == 1 && output.stdout.contains("--step-budget"), "{}", output.stdout);
}

#[test]
fn rejects_oversized_input_within_memory_limit() {
    let sandbox = build_worklist_sandbox(1);
    fs::File::create(sandbox.get_path("huge.csv")).unwrap().set_len(1 << 32).unwrap();
    sandbox.write_file("deep.json", "[".repeat(5_000_000));
    sandbox.write_file("deep.yaml", "- ".repeat(2_000_000));
    let aliases = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    sandbox.write_file("wide.yaml", format!("a0: &a0 x\n{}", String::from_iter(aliases)));
    for (file, expected_message) in
        [("huge.csv", "256 MiB"), ("deep.json", "128"), ("deep.yaml", "128"), ("wide.yaml", "alias")]
    {
        let flags = ["--app", "--params-file", "--config", "--worklist", "--bundle"];
        for flag in flags.into_iter().filter(|flag| *flag != "--worklist" || !file.ends_with("yaml")) {
            let arguments = if flag == "--bundle" { vec!["run", file] } else { vec!["run", ".", flag, file] };
            let output = run_with_ulimit(&sandbox, "-d 400000", &arguments);
            assert!(
                output.exit_code == 2 && output.stderr.contains(expected_message),
                "{arguments:?}: {:.400}",
                output.stderr
            );
        }
    }
}

#[test]
fn does_not_read_paths_outside_bundle_or_run_directory() {
    let sandbox = Sandbox::new();
    let private_file = sandbox.write_file("private.png", "not for the ticket");
    for path in ["../private.png", &private_file, "link.png"] {
        let anchor = format!("{{template: '{path}', region: [0, 0, 9, 9], click_point: [4, 4]}}");
        sandbox.write_file("run/program.yaml", format!("steps: [{{action: click, anchor: {anchor}}}]"));
        let step = serde_json::json!({"step_id": "a", "ok": true, "before_png": path, "after_png": path});
        sandbox
            .write_file("run/report.json", serde_json::json!({"workflow_name": "memo", "results": [step]}).to_string());
        // The link exists after the first iteration.
        let _ = std::os::unix::fs::symlink(&private_file, sandbox.get_path("run/link.png"));
        assert_eq!(sandbox.run_flowstep(&["seal", "run/program.yaml", "--out", "sealed"]).exit_code, 2, "{path}");
        // There is no export in the first iteration.
        let _ = fs::remove_file(sandbox.get_path("run.flowstep"));
        assert_eq!(sandbox.run_flowstep(&["runs", "export", "run", "run.flowstep"]).exit_code, 0);
        assert_eq!(sandbox.run_flowstep(&["runs", "import", "run.flowstep"]).exit_code, 0);
        assert!(!sandbox.has_stored_text("not for the ticket") && !sandbox.get_path("sealed").exists(), "{path}");
    }
}

#[test]
fn resumes_after_kill_during_store_open() {
    let sandbox = build_worklist_sandbox(9);
    sandbox.run_flowstep(&["program.yaml", "--worklist", "rows.csv", "-x", "step 9"]);
    sandbox.write_file(
        &format!(
            "home/runs/{}/store/snap.0000000000FFFFFF.generating",
            sandbox.get_data_directory().list_runs()[0].run
        ),
        "",
    );
    assert_resumes_to_success(&sandbox, 9);
}
