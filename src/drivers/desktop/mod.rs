//! Drivers for desktops: OpenAdapt's Windows agent, AT-SPI with X11, and RDP. `DesktopDriver` has the logic that they
//! share, and each implements `DesktopConnection`.

mod connection;
mod driver;
mod element_tree;
mod keys;
#[cfg(target_os = "linux")]
mod linux;
mod pixels;
#[cfg(feature = "rdp")]
mod rdp;
mod windows;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::connection::{DesktopConnection, Interrupt};
use self::driver::DesktopDriver;
use super::{Driver, DriverOptions};
use crate::base::{Error, ErrorKind, Result};
use crate::services::DesktopTarget;

pub(super) fn connect_desktop(
    target: &DesktopTarget,
    options: &DriverOptions,
    interrupt: Arc<AtomicBool>,
) -> Result<Box<dyn Driver>> {
    let interrupt = Interrupt(interrupt);
    let connection: Box<dyn DesktopConnection> = match target {
        DesktopTarget::Windows(agent) => Box::new(windows::WindowsDesktop::connect_agent(agent, interrupt.clone())?),
        #[cfg(target_os = "linux")]
        DesktopTarget::Linux(window) => Box::new(linux::LinuxDesktop::bind_window(window, interrupt.clone())?),
        #[cfg(feature = "rdp")]
        DesktopTarget::Rdp(remote) => {
            Box::new(rdp::RemoteDesktop::connect_host(remote, &options.pin_directory, interrupt.clone())?)
        }
        #[allow(unreachable_patterns)]
        _ => {
            let message = format!("this build has no driver for the backend {}", target.get_kind().get_name());
            let hint = "`linux` needs a build for Linux, and `rdp` the Cargo feature of that name";
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(hint));
        }
    };
    Ok(Box::new(DesktopDriver::new(connection, interrupt)))
}
