//! Times each command, as a whole process, on one workload and on another ten times as large.

use crate::workload::{RUN_COMMAND, Workload};

const RUN_COMMANDS: [&str; 14] = [
    RUN_COMMAND,
    "resume last --json",
    "why last",
    "why last --html page.html",
    "test . last --coverage",
    "diff last last",
    "graph last",
    "runs export last run.flowstep",
    "runs export last bare.flowstep --no-values",
    "runs import run.flowstep",
    "last -x 'goto start; search row-1999'",
    "last -x 'break save if mode == stop; reverse'",
    "last -x 'filter writes; back 100; coverage'",
    "last -x 'reload program.yaml; guard of check edge 1 mode != stop; review'",
];

const PROGRAM_COMMANDS: [&str; 8] = [
    "check bundle",
    "check .",
    "seal bundle",
    "graph bundle",
    "run .",
    "why last --html page.html",
    ". -x 'path s999'",
    "last -x 'guard of s500 mode != stop; review'",
];

fn compare_workloads(title: &str, workloads: [Workload; 2], command_lines: &[&str]) {
    println!("\n{title:76}{:>10}{:>10}{:>8}", "small, ms", "large, ms", "ratio");
    for command_line in command_lines {
        let [small_ms, large_ms] = workloads.each_ref().map(|workload| workload.measure_command(command_line));
        println!("{command_line:76}{small_ms:10.1}{large_ms:10.1}{:8.1}", large_ms / small_ms);
    }
}

pub fn run_benchmarks() {
    compare_workloads(
        "2,000 and 20,000 rows, each with a verified write",
        [2000, 20_000].map(Workload::create_verified_loop),
        &RUN_COMMANDS,
    );
    compare_workloads("1,000 and 10,000 states", [1000, 10_000].map(Workload::create_chain), &PROGRAM_COMMANDS);
}
