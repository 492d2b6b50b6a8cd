//! The triage screen: many runs, grouped by cause.

mod draw;
mod html;
mod input;
mod panes;
mod requests;
mod screen;

pub use self::html::render_triage_page;
pub use self::input::TRIAGE_KEYS;
pub(super) use self::input::TriageRequest;
pub(super) use self::screen::{TriageEvent, TriageScreen};
