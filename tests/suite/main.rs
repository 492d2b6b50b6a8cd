mod api;
mod approvals;
mod breakpoints;
mod browser;
mod causes;
mod cli;
#[cfg(unix)]
mod closed_streams;
mod commands;
mod compiled_bundles;
mod conformance;
mod corpus;
mod dap;
mod demo_app;
mod desktop_agent;
#[cfg(target_os = "linux")]
mod desktop_rig;
mod desktop_runs;
#[cfg(target_os = "linux")]
mod desktops;
mod diagnosis;
mod edit_safety;
mod effect_checks;
mod encryption;
mod engine;
mod exploration;
#[cfg(unix)]
mod faults;
#[cfg(unix)]
mod file_watcher;
mod forks;
mod frames;
mod fuzz;
mod hostile_inputs;
mod identity_policies;
mod imported_runs;
mod induction;
mod input_delivery;
mod inputs;
#[cfg(unix)]
mod interactions;
#[cfg(unix)]
mod kills;
mod large_integers;
mod layers;
mod ledger;
mod ledger_property;
#[cfg(unix)]
mod live;
mod live_approvals;
mod live_rules;
mod loading;
mod manual;
mod migration;
mod mock_server;
mod nested_loops;
mod oracle;
mod page_writes;
mod postgres;
mod privacy;
mod production_runs;
#[cfg(unix)]
mod pty;
mod record_stores;
mod recovery;
mod recovery_accuracy;
mod redaction;
mod rejected_rows;
mod released_runs;
mod reload;
mod replay_check;
mod run_directories;
mod run_gate;
mod screens;
mod seal_and_export;
mod source_graph;
mod store;
mod support;
mod teaching;
#[cfg(unix)]
mod terminal;
mod test_app;
mod triage;
mod triage_fixture;
mod triage_rows;
#[cfg(unix)]
mod triage_screen;
mod vision;
mod worklist_columns;
