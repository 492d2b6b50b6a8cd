//! Measures the interface through a pseudo-terminal: the latency from a key press to the frame that shows its effect.

use std::time::{Duration, Instant};

use crate::pty::PseudoTerminal;
use crate::workload::{RUN_COMMAND, Workload, measure_millis, measure_percentile};

fn print_row(label: &str, value: f64) {
    println!("{label:68}{value:10.2}");
}

/// Opens `target`. Returns the terminal and the milliseconds until the first frame, which contains `expected_text`.
fn measure_open(workload: &Workload, target: &str, expected_text: &str) -> (PseudoTerminal, f64) {
    let start_time = Instant::now();
    let mut terminal = PseudoTerminal::spawn_flowstep(workload.get_directory(), &[target], &[]);
    terminal.wait_for_text(expected_text);
    (terminal, start_time.elapsed().as_secs_f64() * 1000.0)
}

fn measure_key_latency(terminal: &mut PseudoTerminal, keys: &str, expected_text: &str) -> f64 {
    std::thread::sleep(Duration::from_millis(2));
    measure_millis(|| {
        terminal.send_keys(keys).wait_for_text(expected_text);
    })
}

/// Sums the numeric `field` of the `status` files in the `/proc` directories that match `directory_pattern`.
fn sum_proc_status_field(directory_pattern: &str, field: &str) -> f64 {
    let read_field = |file| {
        let text = std::fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse::<f64>().ok()
    };
    glob::glob(&format!("{directory_pattern}/status")).unwrap().flatten().filter_map(read_field).sum()
}

fn benchmark_million_moments(title: &str, workload: Workload) {
    workload.measure_command(RUN_COMMAND);
    let (mut terminal, startup_ms) = measure_open(&workload, "last", "#1000002 of");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut moment_id = 1_000_002;
    let process_directory = format!("/proc/{}", terminal.child.process_id().unwrap());
    print_row(&format!("{title}: start to first frame, ms"), startup_ms);
    print_row("  peak memory, MB", sum_proc_status_field(&process_directory, "VmHWM:") / 1024.0);
    for pane in 1..=8 {
        let measure_back = |_| {
            moment_id -= 1;
            measure_key_latency(terminal.send_keys(&pane.to_string()), "\x1b[D", &format!("#{moment_id} of"))
        };
        print_row(
            &format!("  a moment back, with pane {pane} in front, p99 ms"),
            measure_percentile(99, 300, measure_back),
        );
    }
    let measure_goto = |_| {
        moment_id = rng.usize(..1_000_000);
        measure_key_latency(
            terminal.send_keys(&format!(":goto {moment_id}")).wait_for_text(&format!("goto {moment_id}")),
            "\r",
            &format!("#{moment_id} of"),
        )
    };
    print_row("  to a random moment, p99 ms", measure_percentile(99, 300, measure_goto));
    print_row(
        "  rewind, ms",
        measure_key_latency(
            terminal.send_keys(":rewind 900000").wait_for_text("rewind 900000"),
            "\r",
            "#900000 of 900000",
        ),
    );
    print_row(
        "  step, p99 ms",
        measure_percentile(99, 300, |iteration| {
            measure_key_latency(&mut terminal, "s", &format!("#{} of", 900_001 + iteration))
        }),
    );
    std::thread::sleep(Duration::from_secs(1));
    let count_wakeups = || sum_proc_status_field(&format!("{process_directory}/task/*"), "voluntary_ctxt_switches:");
    let read_cpu_nanoseconds = || {
        let read_first_field = |file| std::fs::read_to_string(file).ok()?.split(' ').next()?.parse::<f64>().ok();
        glob::glob(&format!("{process_directory}/task/*/schedstat"))
            .unwrap()
            .flatten()
            .filter_map(read_first_field)
            .sum::<f64>()
    };
    let baseline = [count_wakeups(), read_cpu_nanoseconds()];
    std::thread::sleep(Duration::from_secs(3));
    print_row("  when idle: wakings of any thread, a second", (count_wakeups() - baseline[0]).max(0.0) / 3.0);
    print_row("  when idle: ms of CPU, a second", (read_cpu_nanoseconds() - baseline[1]).max(0.0) / 3e6);
}

fn benchmark_run_directory() {
    let workload = Workload::create_openadapt_run(10_000);
    let start_time = Instant::now();
    let mut terminal = PseudoTerminal::spawn_flowstep(workload.get_directory(), &["ran"], &[]);
    // A run with frames queries graphics support, so send the response that a real terminal would.
    terminal.wait_for_raw_output("\x1b[5n").send_keys("\x1b[0n").wait_for_text("#10000 of");
    let startup_ms = start_time.elapsed().as_secs_f64() * 1000.0;
    print_row("OpenAdapt's run of 10,000 guarded steps: start to first frame, ms", startup_ms);
    print_row(
        "  a moment back, p99 ms",
        measure_percentile(99, 300, |iteration| {
            measure_key_latency(&mut terminal, "\x1b[D", &format!("#{} of", 9999 - iteration))
        }),
    );
}

fn benchmark_input_while_running() {
    let workload = Workload::create_loop(1);
    workload.write_file(
        "program.yaml",
        "program: {states: {spin: {transitions: [{guard: text_absent 'Never', target: spin}]}}}",
    );
    let mut terminal =
        PseudoTerminal::spawn_flowstep(workload.get_directory(), &[".", "--step-budget", "4000000000"], &[]);
    terminal.wait_for_text("READY").send_keys("c").wait_for_text("RUNNING").send_keys(":");
    let measure_typing = |iteration| {
        measure_key_latency(&mut terminal, &format!("\x15{}", iteration % 10), &format!(":{}", iteration % 10))
    };
    print_row("While running at full speed: a key at the prompt, p99 ms", measure_percentile(99, 1000, measure_typing));
    print_row("  interrupt, ms", measure_key_latency(terminal.send_keys("\x15\x7f"), "\x03", "Interrupted"));
}

fn benchmark_save_review() {
    let workload = Workload::create_loop(2000);
    workload.measure_command(RUN_COMMAND);
    let text = std::fs::read_to_string(workload.get_directory().join("program.yaml")).unwrap();
    let measure_save = |iteration| {
        workload.write_file("program.yaml", &text);
        let (mut terminal, _) = measure_open(&workload, "last", "#10002 of");
        std::thread::sleep(Duration::from_millis(300));
        measure_millis(|| {
            workload.write_file(
                "program.yaml",
                &text.replace("mode == go", &format!("mode == go and mode != m{iteration}")),
            );
            terminal.wait_for_text("change in 10");
        })
    };
    print_row("10,000 moments: a saved guard to its verdict, median ms", measure_percentile(50, 9, measure_save));
}

pub fn run_benchmarks() {
    println!();
    let small = Workload::create_loop(5);
    let chain = Workload::create_chain(2000);
    for (name, workload, target) in [("7 states", &small, "."), ("2,000 states", &chain, "bundle")] {
        let measure_startup = |_| measure_open(workload, target, "READY").1;
        print_row(&format!("{name}: start to first frame, median ms"), measure_percentile(50, 21, measure_startup));
    }
    let (mut terminal, _) = measure_open(&chain, ".", "READY");
    print_row(
        "  step, p99 ms",
        measure_percentile(99, 1500, |iteration| {
            measure_key_latency(&mut terminal, "s", &format!("#{} of", iteration + 1))
        }),
    );
    drop(terminal);
    benchmark_million_moments("A million moments", Workload::create_loop(200_000));
    benchmark_million_moments("The same with 200,000 verified records", Workload::create_verified_loop(200_000));
    benchmark_run_directory();
    benchmark_input_while_running();
    benchmark_save_review();
}
