//! The keys that navigate the interface.

use crossterm::event::KeyCode;

/// The keys that only navigate the interface, and so are not commands, each with its help text.
pub const NAVIGATION_KEYS: [(&str, &str); 8] = [
    (":", "Type a command. Tab completes it, and ↑ recalls an earlier one."),
    ("Ctrl-P", "Find a command to run, or a state to select. In the Graph, / finds a state."),
    ("Tab 1-9", "Go to the next pane, or to one by its number."),
    ("↑ ↓ j k", "Move in the pane. PgUp and PgDn go further."),
    ("Home End", "Go to the start, or to the latest moment."),
    ("Space", "Fold or unfold the selected loop or call."),
    ("z", "Maximize the pane, or restore it."),
    ("Esc", "Interrupt the run, or close what is open."),
];

pub(super) const PAGE_SIZE: isize = 10;

pub(super) fn get_scroll_delta(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp => Some(-PAGE_SIZE),
        KeyCode::PageDown => Some(PAGE_SIZE),
        _ => None,
    }
}
