//! The state of the triage screen: the runs, the selection, and the results that the worker has sent for it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::KeyCode;
use ratatui::layout::Rect;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tui_input::Input;

use crate::base::{Error, Line, Name, Result, TextRole};
use crate::debugger::FileWatcher;
use crate::run::DataDirectory;
use crate::triage::{
    FixCheck, GroupDetail, RowInputs, RowList, RunFilter, RunGroup, RunReader, SharedTrait, Triage, TriageUpdate,
    TriageWorker, TriagedRun, list_shared_values, write_remaining_rows,
};
use crate::tui::picker::Picker;
use crate::tui::screenshots::ScreenshotPane;
use crate::tui::session::TriageSession;
use crate::tui::settings::KeyBindings;
use crate::tui::theme::Theme;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TriagePane {
    Causes,
    Group,
    Screen,
    Runs,
    Rows,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PromptPurpose {
    Filter,
    WorklistFile,
}

#[derive(Clone, Copy)]
pub(super) enum ClickTarget {
    Tab(TriagePane),
    PaneContent(TriagePane),
    /// The item of a pane's list with this index.
    Item(TriagePane, usize),
    Key(KeyCode),
}

pub enum TriageEvent {
    Update(Box<TriageUpdate>),
    ProgramSaved,
}

/// For each kind of request, a description of the last one, so that a request is sent only when its inputs change.
#[derive(Default)]
pub(super) struct SentRequests {
    pub detail: String,
    pub fix: String,
    pub rows: String,
    pub rows_number: u64,
    /// The file to write when the rows arrive.
    pub worklist_file: Option<PathBuf>,
}

pub struct TriageScreen {
    pub(in crate::tui) theme: Theme,
    pub(in crate::tui) screenshots: ScreenshotPane,
    pub(super) key_bindings: KeyBindings,
    pub(super) worker: TriageWorker,
    pub(super) event_sender: UnboundedSender<TriageEvent>,
    pub(super) row_inputs: RowInputs,
    pub(super) all_runs: Arc<Triage>,
    /// The runs that match `query`.
    pub(super) triage: Arc<Triage>,
    pub(super) query: String,
    /// All panes, most recently focused first.
    pub(super) focus_order: Vec<TriagePane>,
    pub(super) is_zoomed: bool,
    /// The index of each pane's selected item and of its first visible row, indexed by `TriagePane`.
    pub(super) selections: [usize; 5],
    pub(super) top_rows: [usize; 5],
    /// Until the user acts, the most urgent group stays selected while the groups change.
    pub(super) has_user_acted: bool,
    /// The good runs of the selected group's program, and what distinguishes the group from them.
    pub(super) good_runs: Vec<Arc<TriagedRun>>,
    pub(super) shared_values: Vec<SharedTrait>,
    pub(super) details: HashMap<Name, Result<GroupDetail>>,
    pub(super) fix_checks: HashMap<Name, Result<FixCheck>>,
    pub(super) program_watcher: Option<FileWatcher>,
    pub(super) rows: Option<Result<RowList>>,
    /// True if the rows are those of all listed runs, and not of the selected group.
    pub(super) shows_all_rows: bool,
    pub(super) sent_requests: SentRequests,
    pub(super) prompt: Option<(PromptPurpose, Input)>,
    pub(super) help: Option<Picker>,
    pub(super) message: Vec<Line>,
    pub(super) click_regions: Vec<(Rect, ClickTarget)>,
}

impl TriagePane {
    pub const ALL: [Self; 5] = [Self::Causes, Self::Group, Self::Screen, Self::Runs, Self::Rows];
}

pub(super) fn format_error(error: &Error) -> Line {
    let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
    Line::new(TextRole::Bad, &error.message).with_span(TextRole::Text, hint)
}

impl TriageScreen {
    /// Starts to read the runs of `session`. Each event of the returned channel must be passed to `apply_event`.
    pub fn new(
        home: &DataDirectory,
        session: TriageSession,
        theme: Theme,
        key_bindings: KeyBindings,
    ) -> (Self, UnboundedReceiver<TriageEvent>) {
        let (event_sender, events) = unbounded_channel();
        let update_sender = event_sender.clone();
        let triage = Arc::new(Triage::from_roots(&session.roots));
        let reader = Arc::new(RunReader::new(home, session.bundle_path));
        let worker = TriageWorker::spawn_threads(reader, session.roots, move |update| {
            // Sending fails only after the event loop has exited.
            let _ = update_sender.send(TriageEvent::Update(Box::new(update)));
        });
        let screen = Self {
            theme,
            screenshots: ScreenshotPane::default(),
            key_bindings,
            worker,
            event_sender,
            row_inputs: session.row_inputs,
            all_runs: triage.clone(),
            triage,
            query: String::new(),
            focus_order: TriagePane::ALL.to_vec(),
            is_zoomed: false,
            selections: [0; 5],
            top_rows: [0; 5],
            has_user_acted: false,
            good_runs: Vec::new(),
            shared_values: Vec::new(),
            details: HashMap::new(),
            fix_checks: HashMap::new(),
            program_watcher: None,
            rows: None,
            shows_all_rows: false,
            sent_requests: SentRequests::default(),
            prompt: None,
            help: None,
            message: Vec::new(),
            click_regions: Vec::new(),
        };
        (screen, events)
    }

    pub fn get_reader(&self) -> &Arc<RunReader> {
        &self.worker.reader
    }

    pub fn show_error(&mut self, error: &Error) {
        self.message = vec![format_error(error)];
    }

    pub(super) fn get_selected_group(&self) -> Option<&RunGroup> {
        self.triage.groups.get(self.selections[TriagePane::Causes as usize])
    }

    pub(super) fn get_detail(&self) -> Option<&Result<GroupDetail>> {
        self.details.get(&self.get_selected_group()?.id)
    }

    /// True if the selected group's screen is a frame, which can be shown as an image.
    pub fn has_frame(&self) -> bool {
        matches!(self.get_detail(), Some(Ok(GroupDetail { screenshot: Some(screenshot), .. })) if screenshot.file.is_some())
    }

    pub(super) fn count_items(&self, pane: TriagePane) -> usize {
        match (pane, &self.rows) {
            (TriagePane::Causes, _) => self.triage.groups.len(),
            (TriagePane::Runs, _) => self.get_selected_group().map_or(0, |group| group.runs.len()),
            (TriagePane::Rows, Some(Ok(list))) => list.rows.len(),
            _ => 0,
        }
    }

    pub(super) fn focus_pane(&mut self, pane: TriagePane) {
        self.focus_order.retain(|other| *other != pane);
        self.focus_order.insert(0, pane);
    }

    pub(super) fn select_item(&mut self, pane: TriagePane, index: usize) {
        let index = index.min(self.count_items(pane).saturating_sub(1));
        if std::mem::replace(&mut self.selections[pane as usize], index) != index && pane == TriagePane::Causes {
            self.reset_group_panes();
            self.update_shared_values();
        }
    }

    fn reset_group_panes(&mut self) {
        self.selections[1..].fill(0);
        self.top_rows[1..].fill(0);
        self.screenshots.scroll_offset = 0;
    }

    fn update_shared_values(&mut self) {
        let group = self.get_selected_group().filter(|group| group.has_cause());
        let good_runs = group.map(|group| self.all_runs.list_good_runs(group)).unwrap_or_default();
        self.shared_values = group.map(|group| list_shared_values(&group.runs, &good_runs)).unwrap_or_default();
        self.good_runs = good_runs;
    }

    /// Recomputes the listed runs. The selection stays on its group or, if that is gone, follows its selected run.
    pub(super) fn apply_filter(&mut self) {
        let previous = self.get_selected_group().map(|group| {
            let run = group.runs.get(self.selections[TriagePane::Runs as usize]).unwrap_or(&group.example);
            (group.id.clone(), run.source.path.clone())
        });
        self.triage = match self.query.trim() {
            "" => self.all_runs.clone(),
            query => Arc::new(RunFilter::from_query(query).apply_to_triage(&self.all_runs)),
        };
        let groups = &self.triage.groups;
        let (previous_id, run_path) = previous.filter(|_| self.has_user_acted).unzip();
        let find_run = |group: &RunGroup| group.runs.iter().position(|run| Some(&run.source.path) == run_path.as_ref());
        let group_index = groups.iter().position(|group| Some(&group.id) == previous_id.as_ref());
        let index = group_index.or_else(|| groups.iter().position(|group| find_run(group).is_some())).unwrap_or(0);
        let run_index = groups.get(index).and_then(find_run).unwrap_or(0);
        if group_index.is_none() {
            self.reset_group_panes();
        }
        self.selections[TriagePane::Causes as usize] = index;
        self.selections[TriagePane::Runs as usize] = run_index;
        self.update_shared_values();
    }

    pub fn apply_event(&mut self, event: TriageEvent) {
        match event {
            TriageEvent::Update(update) => self.apply_update(*update),
            TriageEvent::ProgramSaved => {
                // The save may have replaced a watched directory.
                self.program_watcher = None;
                self.fix_checks.clear();
                self.sent_requests.fix.clear();
            }
        }
    }

    fn apply_update(&mut self, update: TriageUpdate) {
        match update {
            TriageUpdate::Runs(triage) => {
                self.all_runs = triage;
                self.apply_filter();
            }
            TriageUpdate::Detail(id, detail) => drop(self.details.insert(id, detail)),
            TriageUpdate::Fix(id, Some(check)) => drop(self.fix_checks.insert(id, check)),
            TriageUpdate::Fix(id, None) => drop(self.fix_checks.remove(&id)),
            TriageUpdate::Rows(number, rows) if number == self.sent_requests.rows_number => self.apply_rows(rows),
            TriageUpdate::Rows(..) => {}
        }
    }

    fn apply_rows(&mut self, rows: Result<RowList>) {
        if let Some(file) = self.sent_requests.worklist_file.take() {
            self.message = match rows.as_ref().map_err(Error::clone).and_then(|list| write_remaining_rows(list, &file))
            {
                Ok(exports) => crate::triage::format_exports(&exports),
                Err(error) => vec![format_error(&error)],
            };
        }
        self.rows = Some(rows);
        self.select_item(TriagePane::Rows, self.selections[TriagePane::Rows as usize]);
    }
}
