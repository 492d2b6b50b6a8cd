//! The benchmarks. `benches/run` installs the peers first; the arguments select benchmark groups by name.

mod commands;
#[cfg(target_os = "linux")]
mod key_latency;
mod peers;
#[cfg(target_os = "linux")]
#[path = "../../tests/suite/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;
mod workload;

/// The allocator of the `flowstep` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let requested_groups: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let groups: &[(&str, fn())] = &[
        ("peers", peers::run_benchmarks),
        #[cfg(target_os = "linux")]
        ("keys", key_latency::run_benchmarks),
        ("commands", commands::run_benchmarks),
    ];
    groups
        .iter()
        .filter(|(name, _)| requested_groups.is_empty() || requested_groups.iter().any(|argument| argument == name))
        .for_each(|(_, run_group)| run_group());
}
