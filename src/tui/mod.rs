//! The terminal interface. It draws views and sends commands, and contains no workflow semantics.

mod bars;
mod debugger_screen;
mod draw;
mod event_loop;
mod event_reader;
mod graph;
mod html_report;
mod input;
mod keymap;
mod layout;
mod menu;
mod overlay;
mod prompt;
mod screenshots;
mod session;
mod settings;
mod signals;
mod source;
mod start_screen;
mod terminal;
mod theme;
mod timeline;
mod tour;
mod widgets;

pub use self::debugger_screen::{DebuggerScreen, UiRequest};
pub use self::event_loop::run_tui;
pub use self::html_report::render_html_report;
pub use self::keymap::NAVIGATION_KEYS;
pub use self::session::TuiSession;
pub use self::start_screen::StartScreen;
pub use self::theme::Theme;
