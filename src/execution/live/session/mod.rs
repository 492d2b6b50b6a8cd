//! A driver with the logic that is the same for every driver: frame storage, target resolution, identity checks, heals,
//! and the checks of surfaces and dialogs.

mod app_session;
mod desktop;
mod desktop_rules;
mod identity;
mod live_surface;
mod observations;
mod surfaces;

pub use app_session::{AppSession, SessionOptions};
pub use desktop_rules::DesktopRules;
