//! The typed results of commands, with their lines and their JSON.

pub(super) mod command_result;
pub(super) mod editing;
pub(super) mod execution;
pub(super) mod forks;
pub(super) mod help;
pub(super) mod inspection;
pub(super) mod list;
