//! Asks the worker for what the selection needs: its frames, the check of its edited program, and its rows.

use std::path::Path;

use super::screen::{TriageEvent, TriagePane, TriageScreen};
use crate::debugger::FileWatcher;
use crate::triage::{RunCategory, RunGroup, TriageProgress};

/// Stores `description`, and returns true if it is new.
fn replace_request(previous: &mut String, description: String) -> bool {
    std::mem::replace(previous, description) != *previous
}

impl TriageScreen {
    /// Sends each request whose inputs have changed since it was last sent.
    pub fn send_requests(&mut self) {
        let is_reading_reports =
            matches!(self.triage.progress, TriageProgress::Searching | TriageProgress::ReadingReports(..));
        let Some(group) = self.get_selected_group().filter(|_| !is_reading_reports).cloned() else { return };
        if group.is_provisional() {
            self.worker.prioritize_run(&group.example.source.path);
        } else if group.category != RunCategory::Unreadable {
            self.request_detail(&group);
            self.request_fix_check(&group);
        }
        self.request_rows(group);
    }

    fn request_detail(&mut self, group: &RunGroup) {
        let example = &group.example;
        // The runs that are compared change until all causes are known.
        let is_complete = self.triage.progress == TriageProgress::Complete;
        let description = format!("{} {:?} {} {is_complete}", group.id, example.source.path, example.facts.summary);
        if replace_request(&mut self.sent_requests.detail, description) {
            self.worker.request_detail(self.all_runs.clone(), group.clone());
        }
    }

    fn request_fix_check(&mut self, group: &RunGroup) {
        let is_checked = group.has_cause() && group.category != RunCategory::Running;
        let Some(file) = group.example.facts.program_file.clone().filter(|_| is_checked) else { return };
        self.watch_program(&file);
        let success_count = self.all_runs.count_runs(|category| category == RunCategory::Succeeded);
        let description = format!("{} {} {success_count}", group.id, group.runs.len());
        if replace_request(&mut self.sent_requests.fix, description) && file.exists() {
            self.worker.request_fix_check(self.all_runs.clone(), group.clone(), file);
        }
    }

    /// Adds `file` to the watched programs, so that no group's result outlasts a save of its program.
    fn watch_program(&mut self, file: &Path) {
        let mut files = self.program_watcher.as_ref().map(|watcher| watcher.files.clone()).unwrap_or_default();
        if files.iter().any(|watched| watched == file) {
            return;
        }
        files.push(file.to_owned());
        let sender = self.event_sender.clone();
        // Sending fails only after the event loop has exited.
        let (watcher, result) = FileWatcher::new(files, move || drop(sender.send(TriageEvent::ProgramSaved)));
        self.program_watcher = Some(watcher);
        if let Err(error) = result {
            self.show_error(&error.with_hint("a save is checked when the editor exits"));
        }
    }

    /// The rows are read only while their pane is shown, since that may query the system of record.
    fn request_rows(&mut self, group: RunGroup) {
        if !self.is_pane_shown(TriagePane::Rows) && self.sent_requests.worklist_file.is_none() {
            return;
        }
        let scope_name = format!("{} {}:", if self.shows_all_rows { "all" } else { &group.id }, self.query);
        let run_counts = [true, false]
            .map(|is_running| self.all_runs.count_runs(|category| (category == RunCategory::Running) == is_running));
        let requests = &mut self.sent_requests;
        if !requests.rows.starts_with(&scope_name) {
            self.rows = None;
        }
        if replace_request(&mut requests.rows, format!("{scope_name} {run_counts:?}")) {
            requests.rows_number += 1;
            let scope = if self.shows_all_rows { self.triage.groups.clone() } else { vec![group] };
            self.worker.request_rows(requests.rows_number, self.all_runs.clone(), scope, self.row_inputs.clone());
        }
    }

    fn is_pane_shown(&self, pane: TriagePane) -> bool {
        let is_content = |target| matches!(target, super::screen::ClickTarget::PaneContent(shown) if shown == pane);
        self.focus_order[0] == pane || self.click_regions.iter().any(|(_, target)| is_content(*target))
    }
}
