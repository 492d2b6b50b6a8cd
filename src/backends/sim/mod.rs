//! The scripted app: screens, rules and records defined in one file, with a simulated clock.

mod sim_backend;
mod state;

pub use self::sim_backend::{SimBackend, TICK_SECONDS};
