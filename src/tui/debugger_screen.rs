//! The state of the debugger screen: the focus, the open overlay or prompt, and the last reply.

use crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::graph::GraphPane;
use super::help::list_help_items;
use super::layout::{Pane, ScreenLayout};
use super::menu::Menu;
use super::overlay::Overlay;
use super::picker::Picker;
use super::prompt::Prompt;
use super::screenshots::ScreenshotPane;
use super::settings::KeyBindings;
use super::source::SourcePane;
use super::theme::Theme;
use super::timeline::TimelinePane;
use super::tour::Tour;
use crate::analysis::format_run_outcome;
use crate::base::{Error, ErrorKind, FileHandle, Line, Result, RunId, TextRole};
use crate::debugger::view::View;
use crate::debugger::{Command, CommandResult, PANE_NAMES, UiCommand, WorkerUpdate};
use crate::run::{DataDirectory, RunSummary};

/// An operation that the screen requests from the event loop.
#[derive(Debug, PartialEq)]
pub enum UiRequest {
    RunCommand(Command),
    Interrupt,
    SetMouseCapture(bool),
    /// Query which graphics protocol the terminal supports.
    QueryGraphics,
    /// Open the file in the system's image viewer.
    OpenImage(FileHandle),
    /// Close this run, and open that stored one.
    OpenRun(RunId),
    Suspend,
    Redraw,
    Quit,
}

/// The element that receives mouse events in a region of the screen.
#[derive(Clone, Copy)]
pub(super) enum MouseTarget {
    Tab(Pane),
    PaneContent(Pane),
    /// The hint of the command with this name.
    Command(&'static str),
    /// The hint of a key that is not a command.
    Key(KeyCode),
}

pub struct DebuggerScreen {
    pub(super) view: View,
    pub(super) theme: Theme,
    pub(super) key_bindings: KeyBindings,
    pub(super) home: DataDirectory,
    pub(super) is_running: bool,
    /// True if another process had recently written to the run when it was opened.
    pub(super) is_run_active: bool,
    /// True if the run was opened from the triage screen, to which quitting returns.
    pub(super) returns_to_list: bool,
    /// The last reply. If `None`, the summary of the moment under the cursor is shown instead.
    pub(super) message: Option<Line>,
    /// All panes, most recently focused first. Each tab group shows the first of its tabs in this order.
    pub(super) focus_order: Vec<Pane>,
    pub(super) is_zoomed: bool,
    pub(super) layout: ScreenLayout,
    /// The index of the first visible row of each text pane, indexed by `Pane`.
    pub(super) top_rows: [usize; Pane::ALL.len()],
    pub(super) graph: GraphPane,
    pub(super) source: SourcePane,
    pub(super) screenshots: ScreenshotPane,
    pub(super) timeline: TimelinePane,
    pub(super) problems: Menu,
    pub(super) overlay: Option<Overlay>,
    pub(super) prompt: Option<Prompt>,
    pub(super) prompt_history: Vec<String>,
    pub(super) tour: Option<Tour>,
    /// The program's latest stored run, if the screen opened on a new run.
    stored_run: Option<RunSummary>,
    is_mouse_enabled: bool,
    /// The mouse regions of the last drawn frame, topmost last.
    pub(super) mouse_regions: Vec<(Rect, MouseTarget)>,
}

fn find_stored_run(home: &DataDirectory, view: &View) -> Option<RunSummary> {
    home.find_latest_run(view.current_setup.options.program.as_ref()?, view.run_id.as_ref())
}

impl DebuggerScreen {
    pub fn new(view: View, theme: Theme, home: DataDirectory) -> Self {
        let mut focus_order = vec![Pane::Graph, Pane::Guards, Pane::Timeline, Pane::State];
        focus_order.extend(view.has_frames.then_some(Pane::Screen));
        let other_panes: Vec<_> = Pane::ALL.into_iter().filter(|pane| !focus_order.contains(pane)).collect();
        focus_order.extend(other_panes);
        let is_new_run = view.run_id.is_none() && view.last_moment_id == 0;
        Self {
            stored_run: is_new_run.then(|| find_stored_run(&home, &view)).flatten(),
            overlay: view.decision.as_ref().map(|decision| Overlay::from_decision(decision, &view)),
            view,
            theme,
            home,
            key_bindings: KeyBindings::default(),
            is_running: false,
            is_run_active: false,
            returns_to_list: false,
            message: None,
            focus_order,
            is_zoomed: false,
            layout: ScreenLayout::default(),
            top_rows: Default::default(),
            graph: GraphPane::default(),
            source: SourcePane::default(),
            screenshots: ScreenshotPane::default(),
            timeline: TimelinePane::default(),
            problems: Menu::default(),
            prompt: None,
            prompt_history: Vec::new(),
            tour: None,
            is_mouse_enabled: true,
            mouse_regions: Vec::new(),
        }
    }

    /// Shows the hint line of the guided tour.
    pub fn start_tour(&mut self) {
        self.tour = Some(Tour::default());
    }

    /// Returns the stored run that is offered until the first state has run.
    pub(super) fn get_offered_run(&self) -> Option<&RunSummary> {
        self.stored_run.as_ref().filter(|_| self.view.run_id.is_none() && self.tour.is_none())
    }

    /// Returns the last reply; else the offer of a stored run; else the summary of the moment at the cursor.
    pub(super) fn format_message(&self) -> Line {
        match (&self.message, self.get_offered_run()) {
            (Some(message), _) => message.clone(),
            (None, Some(run)) => {
                let (role, outcome) = format_run_outcome(run);
                Line::new(TextRole::Text, "This program has a stored run, ").with_span(role, outcome).with_span(
                    TextRole::Text,
                    format!(" at #{}. `last` opens it, and `step` starts a new one.", run.moments),
                )
            }
            (None, None) => self.view.summary.clone(),
        }
    }

    pub(super) fn focus_pane(&mut self, pane: Pane) {
        self.focus_order.retain(|other| *other != pane);
        self.focus_order.insert(0, pane);
    }

    pub fn apply_update(&mut self, worker_update: WorkerUpdate) {
        match worker_update {
            WorkerUpdate::IdleView(view) => {
                self.set_view(*view);
                self.is_running = false;
            }
            WorkerUpdate::RunningView(view) => {
                self.set_view(*view);
                self.is_running = true;
            }
            WorkerUpdate::Finished(result) => self.show_result(result),
            WorkerUpdate::ShowDecision => self.show_decision(),
            WorkerUpdate::Refreshed(result) => {
                if let Some(overlay) = &mut self.overlay {
                    overlay.refresh_content(&result);
                }
            }
            WorkerUpdate::OpenEditor(_) => {}
        }
    }

    /// Opens the decision dialog, if a decision is pending.
    pub(super) fn show_decision(&mut self) {
        if let Some(decision) = &self.view.decision {
            self.overlay = Some(Overlay::from_decision(decision, &self.view));
        }
    }

    fn set_view(&mut self, view: View) {
        if view.position != self.view.position {
            self.graph.follow_cursor();
            self.source.reset_scroll();
            self.screenshots.scroll_offset = 0;
            self.top_rows[Pane::Guards as usize] = 0;
            self.top_rows[Pane::Records as usize] = 0;
            self.top_rows[Pane::Network as usize] = 0;
        }
        if let Some(progress) = view.teach_session.as_ref().filter(|_| view.teach_session != self.view.teach_session) {
            self.screenshots.control_menu = super::screenshots::teach_view::build_control_menu(&progress.controls);
            self.focus_pane(Pane::Screen);
        }
        self.view = view;
    }

    pub(super) fn show_result(&mut self, result: Result<CommandResult>) {
        self.message = match result {
            Ok(result) if let Some(title) = result.get_page_title() => {
                if let Some(tour) = &mut self.tour {
                    tour.has_opened_why |= matches!(result, CommandResult::Explained(_));
                }
                self.overlay = Some(match result {
                    CommandResult::Help => {
                        Overlay::from_picker(Picker::from_list(title, list_help_items(&self.key_bindings)))
                    }
                    _ => Overlay::from_result(title, &result),
                });
                None
            }
            Ok(result) => result.format_lines().into_iter().next(),
            Err(Error { message, hint, .. }) => Some(
                Line::new(TextRole::Bad, message)
                    .with_span(TextRole::Text, hint.map(|hint| format!("; {hint}")).unwrap_or_default()),
            ),
        };
    }

    /// Executes `command` if it concerns the interface. Returns any other as a request, unless a run is in progress.
    pub(super) fn dispatch_command(&mut self, parsed_command: Command) -> Option<UiRequest> {
        match parsed_command {
            Command::Ui(UiCommand::Quit) => return Some(UiRequest::Quit),
            Command::Ui(UiCommand::Mouse) => return Some(self.toggle_mouse()),
            Command::Ui(UiCommand::Picture) => return self.toggle_images(),
            Command::Ui(UiCommand::Open) => match self.get_frame_file() {
                Ok(file) => return Some(UiRequest::OpenImage(file)),
                Err(error) => self.show_result(Err(error)),
            },
            Command::Ui(UiCommand::Pane(name)) => {
                if let Some(index) = PANE_NAMES.iter().position(|pane_name| *pane_name == name) {
                    self.focus_pane(Pane::ALL[index]);
                }
            }
            Command::Ui(UiCommand::Select(id)) => self.select_state(&id),
            Command::Ui(UiCommand::Theme(name)) => self.switch_theme(name.as_deref()),
            Command::Help => self.show_result(Ok(CommandResult::Help)),
            _ if self.is_running => self.show_result(Ok(CommandResult::from_message(
                TextRole::Warning,
                "The run is executing; Esc interrupts it.",
            ))),
            Command::Ui(UiCommand::Last) => match find_stored_run(&self.home, &self.view) {
                Some(run) => return Some(UiRequest::OpenRun(run.run)),
                None => self.show_result(Err(Error::new(ErrorKind::NotFound, "this program has no other stored run"))),
            },
            command => return Some(UiRequest::RunCommand(command)),
        }
        None
    }

    fn select_state(&mut self, id: &str) {
        self.focus_pane(Pane::Graph);
        let result = self.graph.select_state(id, &self.view).map(|()| CommandResult::Moved);
        self.show_result(result);
    }

    fn toggle_mouse(&mut self) -> UiRequest {
        self.is_mouse_enabled = !self.is_mouse_enabled;
        let message = if self.is_mouse_enabled {
            "The mouse is on."
        } else {
            "The mouse is off, so the terminal can select text."
        };
        self.show_result(Ok(CommandResult::from_message(TextRole::Text, message)));
        UiRequest::SetMouseCapture(self.is_mouse_enabled)
    }

    fn toggle_images(&mut self) -> Option<UiRequest> {
        self.screenshots.show_images = !self.screenshots.show_images || self.focus_order[0] != Pane::Screen;
        self.focus_pane(Pane::Screen);
        (self.view.has_frames && self.screenshots.image_cache.picker.is_none()).then_some(UiRequest::QueryGraphics)
    }

    fn get_frame_file(&self) -> Result<FileHandle> {
        let file = self.view.screenshots.screens.iter().rev().find_map(|screenshot| screenshot.file.clone());
        file.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "this moment has no frame")
                .with_hint("OpenAdapt saves frames for the steps that it runs")
        })
    }

    fn switch_theme(&mut self, name: Option<&str>) {
        match Theme::load_theme(&self.home, name.unwrap_or(self.theme.get_next_name())) {
            Ok(theme) => {
                self.theme = theme;
                self.show_result(Ok(CommandResult::from_message(
                    TextRole::Text,
                    format!("The theme is {}.", self.theme.name),
                )));
            }
            Err(error) => self.show_result(Err(error)),
        }
    }

    pub(super) fn submit_command_line(&mut self, command_line: &str) -> Option<UiRequest> {
        match Command::parse_line(command_line) {
            Ok(command) => self.dispatch_command(command),
            Err(error) => {
                self.show_result(Err(error));
                None
            }
        }
    }
}
