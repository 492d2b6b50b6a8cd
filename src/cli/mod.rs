//! The command line. It parses arguments, prints results and selects the exit status, and has no debugger logic.

mod arguments;
mod check;
mod diff;
mod dispatch;
mod graph;
mod induce;
mod manuals;
mod models;
mod output;
mod run;
mod run_batch;
mod runs;
mod script;
mod seal;
mod test;
mod triage;
mod why;

pub use self::dispatch::main;
