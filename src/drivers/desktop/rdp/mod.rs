//! A remote desktop over RDP, of which only the pixels are known.

mod desktop;
mod handshake;
mod session;

pub(super) use desktop::RemoteDesktop;
