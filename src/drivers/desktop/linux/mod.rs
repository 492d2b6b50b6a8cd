//! One window of a Linux application: its elements through AT-SPI, and its pixels and physical input through X11.

mod bus;
mod desktop;
mod keyboard;
mod physical_input;
mod queries;
mod rows;
mod tree;
mod x11;

pub(super) use desktop::LinuxDesktop;
