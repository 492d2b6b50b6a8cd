//! Finds text that distinguishes one set of screens from another, using the runtime's text matching.

use std::sync::Arc;

use crate::base::Name;
use crate::base::text::to_compact_lowercase;
use crate::engine::{Screen, ScreenText, TextPresence};

/// Returns the first line that is on all `positive_screens` and on no `negative_screens`. Lines that contain digits
/// or one of the run's `values` are excluded, because they identify a record rather than a screen.
pub fn find_screen_marker(
    positive_screens: &[Arc<Screen>],
    negative_screens: &[Arc<Screen>],
    values: &[Name],
) -> Option<Name> {
    let contains_line = |text: &ScreenText, line: &str| text.compute_presence(line) != TextPresence::Absent;
    let contains_value = |line: &str| {
        values
            .iter()
            .map(|value| to_compact_lowercase(value))
            .any(|value| value.len() > 2 && to_compact_lowercase(line).contains(&value))
    };
    let first_text = positive_screens.first()?.read_any_text().ok()?;
    let mut candidates: Vec<_> = first_text
        .get_lines()
        .iter()
        .filter(|line| {
            (4..=80).contains(&line.chars().count()) && !line.contains(char::is_numeric) && !contains_value(line)
        })
        .collect();
    for screen in negative_screens {
        let text = screen.read_any_text().ok()?;
        candidates.retain(|line| !contains_line(&text, line));
    }
    candidates
        .into_iter()
        .find(|line| {
            positive_screens
                .iter()
                .all(|screen| screen.read_lines().is_ok_and(|text| text.compute_presence(line) == TextPresence::Exact))
        })
        .cloned()
}
