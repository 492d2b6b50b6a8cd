//! The command handlers. Each coordinates the components of a `Debugger`, and returns a `CommandResult`.

mod approvals;
mod breakpoints;
mod compare;
mod dispatch;
mod edits;
mod explore;
mod follow;
mod forks;
mod head;
mod inspection;
mod live;
mod navigation;
pub(super) mod open;
mod rejection;
mod reload;
mod review;
mod run_loop;
mod step;
mod teach;
mod teach_steps;
