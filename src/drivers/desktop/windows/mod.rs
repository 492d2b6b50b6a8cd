//! The client of OpenAdapt's Windows agent.

mod agent;
mod automation;
mod desktop;

pub(super) use desktop::WindowsDesktop;
