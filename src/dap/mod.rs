//! The Debug Adapter Protocol server. It translates requests to debugger commands and queries, and adds no rule of
//! its own.

mod breakpoints;
mod inspection;
mod launch;
mod server;
mod session;
mod stepping;
mod transport;
mod variable_tree;

pub use server::serve_client;
