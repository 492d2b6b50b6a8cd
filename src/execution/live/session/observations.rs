//! Adds to a finished moment what the app did during it and, if its step failed, what the screen shows.

use std::time::Instant;

use super::app_session::AppSession;
use crate::base::text::to_compact_lowercase;
use crate::engine::{AppEvent, AppEventKind, Fact, HaltKind, Moment, Screen};

const MAX_TRANSIENT_TEXTS: usize = 8;

fn join_page_text(screen: &Screen) -> String {
    to_compact_lowercase(&screen.get_page_text().map(|text| text.get_lines().concat()).unwrap_or_default())
}

impl AppSession {
    pub fn add_observations(&mut self, moment: &mut Moment) {
        self.poll_changes();
        let end_time = Instant::now();
        let has_failed = moment.find_failure().is_some();
        let mut events = self.driver.take_events();
        let mut seen_texts =
            [moment.get_screen(0), moment.get_last_screen()].map(|screen| join_page_text(screen)).to_vec();
        events.retain(|(_, kind)| {
            let AppEventKind::TransientText(text) = kind else { return true };
            let text = to_compact_lowercase(text);
            // Only a failed step has waited long enough to tell transient text from text that has just appeared.
            let is_transient = has_failed
                && seen_texts.len() < 2 + MAX_TRANSIENT_TEXTS
                && !seen_texts.iter().any(|seen_text| seen_text.contains(&text));
            seen_texts.extend(is_transient.then_some(text));
            is_transient
        });
        let origin_age = self.input_time.take().map_or(moment.duration_seconds, |time| (end_time - time).as_secs_f32());
        for (start_time, kind) in events {
            let elapsed_seconds = origin_age - (end_time - start_time).as_secs_f32();
            moment.facts.push(Fact::Observed(Box::new(AppEvent { elapsed_seconds, kind })));
        }
        if has_failed
            && self.get_fatal_error().is_none()
            && moment.get_last_screen().get_ui_snapshot().is_some()
            && let Some(tree) = self.driver.get_element_tree()
        {
            let mut inspection = tree.inspect_screen();
            let halt_kind = moment.find_failure().map(|failure| failure.get_halt_kind());
            if matches!(halt_kind, Some(HaltKind::TargetNotFound | HaltKind::WeakRung)) {
                inspection.controls = tree.list_controls();
            }
            moment.facts.push(Fact::Inspected(Box::new(inspection)));
        }
    }
}
