//! A terminal debugger for OpenAdapt workflow programs.
//!
//! Each layer imports only from the layers above it in the table in `docs/architecture.md`.

pub mod analysis;
pub mod authoring;
pub mod backends;
pub mod base;
pub mod cli;
pub mod dap;
pub mod debugger;
pub mod document;
pub mod drivers;
pub mod engine;
pub mod execution;
pub mod import;
pub mod ledger;
pub mod openadapt;
pub mod program;
pub mod run;
pub mod services;
pub mod triage;
pub mod tui;
pub mod verification;
pub mod vision;
