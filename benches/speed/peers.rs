//! Compares flowstep with XState, LangGraph and OpenAdapt.

use std::path::{Path, PathBuf};
use std::process::Command as Process;

use flowstep::debugger::{Command, DebugTarget, Debugger, RunFlags};
use flowstep::run::DataDirectory;
use serde_json::Value;

use crate::workload::{RUN_COMMAND, Workload, measure_millis, measure_percentile};

/// Runs `script` from `benches/peers` and returns its JSON output, or `NodeValue::Null` if `FLOWSTEP_PEERS` is unset.
fn run_peer_script(script: &str, arguments: &[&str]) -> Value {
    let Some(peers_directory) = std::env::var_os("FLOWSTEP_PEERS").map(PathBuf::from) else { return Value::Null };
    let interpreter = if script.ends_with(".py") { peers_directory.join("bin/python") } else { "node".into() };
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers").join(script);
    let output = Process::new(interpreter).arg(script).args(arguments).current_dir(peers_directory).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn print_row(label: &str, flowstep_value: f64, peers: &[(&str, &Value)]) {
    let format_comparison = |(name, peer_value): &(&str, &Value)| {
        peer_value.as_f64().map(|peer_value| {
            format!("  {name} {peer_value:.2} (ours is {:.3} times that)", flowstep_value / peer_value)
        })
    };
    println!("{label:44}{flowstep_value:12.2}{}", peers.iter().filter_map(format_comparison).collect::<String>());
}

/// Each of `rounds` measures both flowstep and a peer. Returns the round with the median ratio of the two values.
fn select_median_round<T>(mut rounds: Vec<T>, get_values: fn(&T) -> (f64, &Value)) -> T {
    let compute_ratio = |round: &T| get_values(round).0 / get_values(round).1.as_f64().unwrap_or(1.0);
    rounds.sort_by(|a, b| compute_ratio(a).total_cmp(&compute_ratio(b)));
    rounds.swap_remove(rounds.len() / 2)
}

fn measure_rewind_and_step(workload: &Workload, moment_count: usize) -> f64 {
    let home = DataDirectory::from_path(workload.get_directory().join("home"));
    let last_run = DebugTarget::resolve_name(&home, Path::new("last")).unwrap();
    let mut debugger = Debugger::open_target(&home, &last_run, None, &RunFlags::default()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut run_command = |command_line: &str| {
        drop(debugger.execute_command(&Command::parse_line(command_line).unwrap(), &mut |_| {}).unwrap())
    };
    measure_percentile(50, 101, |_| {
        ["forks 1", "where"].into_iter().for_each(&mut run_command);
        measure_millis(|| {
            [&format!("rewind {}", rng.usize(1..moment_count)), "step"].into_iter().for_each(&mut run_command)
        })
    })
}

pub fn run_benchmarks() {
    let langgraph = run_peer_script("peers.py", &["langgraph", "1000"]);
    let loop_workload = Workload::create_loop(1);
    loop_workload.measure_command("seal . --out bundle");
    let openadapt =
        run_peer_script("peers.py", &["replay", loop_workload.get_directory().join("bundle").to_str().unwrap()]);
    for row_count in [20_000, 200_000] {
        let moment_count = 5 * row_count;
        println!("\n{moment_count} moments (LangGraph has 5000, OpenAdapt 500)");
        let run_round = |_| {
            let workload = Workload::create_loop(row_count);
            let xstate = run_peer_script("xstate.mjs", &[&row_count.to_string()]);
            (moment_count as f64 * 1000.0 / workload.measure_command(RUN_COMMAND), xstate, workload)
        };
        let (rate, xstate, workload) =
            &select_median_round((0..5).map(run_round).collect(), |(flowstep_value, xstate, _)| {
                (*flowstep_value, &xstate["steps_per_s"])
            });
        let get_peer_values =
            |key: &str| [("XState", &xstate[key]), ("LangGraph", &langgraph[key]), ("OpenAdapt", &openadapt[key])];
        let files = walkdir::WalkDir::new(workload.get_directory().join("home")).into_iter().flatten();
        let bytes: u64 = files.map(|file| file.metadata().unwrap().len()).sum();
        print_row("Recorded moments a second, whole process", *rate, &get_peer_values("steps_per_s"));
        print_row("Bytes a moment", bytes as f64 / moment_count as f64, &get_peer_values("bytes_per_step"));
        print_row(
            "Open the run, whole process, ms",
            measure_percentile(50, 5, |_| workload.measure_command("last -x where")),
            &get_peer_values("open_ms"),
        );
        print_row(
            "Rewind to a random moment and step, ms",
            measure_rewind_and_step(workload, moment_count),
            &get_peer_values("rewind_and_step_ms_p50"),
        );
    }
    let verified_workload = Workload::create_verified_loop(200_000);
    println!("\nA million moments with 200000 verified records");
    print_row("Recorded moments a second, whole process", 1e9 / verified_workload.measure_command(RUN_COMMAND), &[]);
    print_row(
        "Open the run, whole process, ms",
        measure_percentile(50, 5, |_| verified_workload.measure_command("last -x where")),
        &[],
    );
    print_row("Rewind to a random moment and step, ms", measure_rewind_and_step(&verified_workload, 1_000_000), &[]);
    let chain_workload = Workload::create_chain(10_000);
    let run_round = |_| {
        let openadapt =
            run_peer_script("peers.py", &["load", chain_workload.get_directory().join("bundle").to_str().unwrap()]);
        (measure_percentile(50, 9, |_| chain_workload.measure_command("check bundle")), openadapt)
    };
    let (flowstep_value, openadapt) = select_median_round((0..5).map(run_round).collect(), |(flowstep_value, peer)| {
        (*flowstep_value, &peer["load_ms"])
    });
    println!("\n10000 states");
    print_row("Load and check, whole process, ms", flowstep_value, &[("OpenAdapt", &openadapt["load_ms"])]);
}
