//! Connects the terminal's events and the debugger's updates to the screens.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::debugger_screen::{DebuggerScreen, UiRequest};
use super::session::{TriageSession, TuiSession, TuiTarget};
use super::settings::{KeyBindings, UserSettings};
use super::start_screen::{StartScreen, StartScreenAction};
use super::terminal::ManagedTerminal;
use super::theme::Theme;
use super::triage::{TriageEvent, TriageRequest, TriageScreen};
use super::{screenshots, source};
use crate::base::{Error, ErrorKind, Result, RunId, TextRole};
use crate::debugger::{CommandResult, DebuggerWorker, EditorInput, WorkerUpdate};
use crate::run::DataDirectory;
use crate::triage::{RunChangeHandler, follow_run};

/// What all screens of one process share.
struct TuiContext<'h> {
    terminal: ManagedTerminal,
    home: &'h DataDirectory,
    theme: Theme,
    key_bindings: KeyBindings,
    /// The last run that the user has extended or opened as a stored run.
    stored_run_id: Option<RunId>,
}

/// Runs the interface on `target`, or shows the start screen first if `target` is `None`. Returns the id of the last
/// run that was persisted.
pub fn run_tui(home: &DataDirectory, target: Option<TuiTarget>, theme_name: Option<&str>) -> Result<Option<RunId>> {
    let settings = UserSettings::load_config(home)?;
    let theme = Theme::resolve_theme(home, theme_name, settings.theme.as_deref())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start: {cause}")).with_source(cause))?;
    runtime.block_on(async {
        let mut terminal = ManagedTerminal::acquire_terminal()?;
        let target = if target.is_some() { target } else { run_start_screen(&mut terminal, home, &theme).await? };
        let mut context = TuiContext { terminal, home, theme, key_bindings: settings.keys, stored_run_id: None };
        match target {
            Some(TuiTarget::Debugger(session)) => context.run_debugger(*session, false).await?,
            Some(TuiTarget::Triage(session)) => context.run_triage(*session).await?,
            None => {}
        }
        Ok(context.stored_run_id)
    })
}

impl TuiContext<'_> {
    /// Runs the debugger screen on `session`, and on each run that the user switches to, until the user quits.
    async fn run_debugger(&mut self, session: TuiSession, returns_to_list: bool) -> Result<()> {
        let mut next_session = Some(session);
        while let Some(session) = next_session {
            let (sender, updates) = unbounded_channel();
            let (worker, view) = DebuggerWorker::spawn_thread(session.debugger, move |update| {
                // Sending fails only after the event loop has exited.
                let _ = sender.send(update);
            })?;
            let mut screen = DebuggerScreen::new(view, self.theme.clone(), self.home.clone());
            if session.show_tour {
                screen.start_tour();
            }
            screen.key_bindings = self.key_bindings.clone();
            screen.returns_to_list = returns_to_list;
            let replace_run = worker.build_run_replacer();
            let on_change: Arc<RunChangeHandler> = Arc::new(move |opened| replace_run(opened.run, opened.setup));
            if let Some((reader, source)) = session.followed_run {
                screen.is_run_active = source.is_recently_modified();
                follow_run(reader, source, Arc::downgrade(&on_change));
            }
            let loop_result = run_event_loop(&mut self.terminal, &mut screen, &worker, updates).await;
            let debugger = worker.shut_down()?;
            let run = debugger.get_run();
            self.stored_run_id = run.is_persisted().then(|| run.get_id().clone()).or(self.stored_run_id.take());
            self.theme = screen.theme;
            next_session = loop_result?;
        }
        Ok(())
    }

    async fn run_triage(&mut self, session: TriageSession) -> Result<()> {
        let (mut screen, mut events) =
            TriageScreen::new(self.home, session, self.theme.clone(), self.key_bindings.clone());
        let image_ready = screen.screenshots.image_cache.image_ready.clone();
        while !self.terminal.is_closed() {
            while let Some(Some(event)) = events.recv().now_or_never() {
                screen.apply_event(event);
            }
            self.terminal.draw_frame(|buffer| screen.draw_frame(buffer))?;
            screen.send_requests();
            if screen.has_frame() && self.terminal.enable_graphics(&mut screen.screenshots) {
                continue;
            }
            let request = tokio::select! {
                () = image_ready.notified() => None,
                event = self.terminal.read_event() => event.and_then(|event| screen.handle_event(event)),
                Some(event) = events.recv() => {
                    screen.apply_event(event);
                    None
                }
            };
            let result = match request {
                None => Ok(()),
                Some(TriageRequest::Quit) => break,
                Some(request) => self.handle_triage_request(request, &mut screen).await,
            };
            if let Err(error) = result {
                screen.show_error(&error);
            }
        }
        Ok(())
    }

    async fn handle_triage_request(&mut self, request: TriageRequest, screen: &mut TriageScreen) -> Result<()> {
        match request {
            TriageRequest::OpenRun(run) => {
                self.run_debugger(TuiSession::from_triaged_run(self.home, screen.get_reader(), &run)?, true).await?;
                screen.theme = self.theme.clone();
            }
            TriageRequest::OpenEditor(location) => {
                self.terminal.run_with_terminal_restored(|| location.run_editor(EditorInput::Terminal))??;
                screen.apply_event(TriageEvent::ProgramSaved);
            }
            TriageRequest::OpenImage(file) => screenshots::frame_image::open_in_viewer(&file)?,
            TriageRequest::QueryGraphics => screen.screenshots.image_cache.picker = self.terminal.query_graphics(),
            TriageRequest::Suspend => self.terminal.suspend_process()?,
            TriageRequest::Redraw | TriageRequest::Quit => self.terminal.invalidate_screen()?,
        }
        Ok(())
    }
}

fn draw_first_frame(terminal: &mut ManagedTerminal, screen: &mut DebuggerScreen) -> Result<()> {
    terminal.draw_frame(|buffer| screen.draw_frame(buffer))?;
    if screen.view.has_frames && terminal.enable_graphics(&mut screen.screenshots) {
        terminal.draw_frame(|buffer| screen.draw_frame(buffer))?;
    }
    let format = screen.view.current_setup.program.source.format;
    std::thread::spawn(move || source::precompile_grammar(format));
    Ok(())
}

async fn run_start_screen(
    terminal: &mut ManagedTerminal,
    home: &DataDirectory,
    theme: &Theme,
) -> Result<Option<TuiTarget>> {
    let mut start_screen = StartScreen::new(home);
    loop {
        terminal.draw_frame(|buffer| {
            start_screen.draw_frame(theme, buffer);
            None
        })?;
        match terminal
            .read_event()
            .await
            .map_or(StartScreenAction::Quit, |event| start_screen.handle_event(home, event))
        {
            StartScreenAction::StayOpen => {}
            StartScreenAction::Quit => return Ok(None),
            StartScreenAction::Open(target) => return Ok(Some(target)),
        }
    }
}

/// Redraws only after an event, an update or an image notification, so an idle screen uses no CPU. Returns the
/// session to continue with, or `None` if the user quits.
async fn run_event_loop(
    terminal: &mut ManagedTerminal,
    screen: &mut DebuggerScreen,
    worker: &DebuggerWorker,
    mut updates: UnboundedReceiver<WorkerUpdate>,
) -> Result<Option<TuiSession>> {
    draw_first_frame(terminal, screen)?;
    let image_ready = screen.screenshots.image_cache.image_ready.clone();
    loop {
        let should_continue = tokio::select! {
            () = image_ready.notified() => true,
            event = terminal.read_event() => match event.map(|event| screen.handle_event(event)) {
                None | Some(Some(UiRequest::Quit)) => false,
                Some(None) => true,
                Some(Some(request)) => {
                    if let Some(session) = handle_request(request, terminal, screen, worker)? {
                        return Ok(Some(session));
                    }
                    true
                }
            },
            update = updates.recv() => match update {
                Some(update) => {
                    handle_update(update, terminal, screen, worker)?;
                    true
                }
                None => false,
            },
        };
        if !should_continue {
            return Ok(None);
        }
        while let Some(Some(update)) = updates.recv().now_or_never() {
            handle_update(update, terminal, screen, worker)?;
        }
        terminal.draw_frame(|buffer| screen.draw_frame(buffer))?;
    }
}

/// Returns the session that replaces the current one, if `request` has opened one.
fn handle_request(
    request: UiRequest,
    terminal: &mut ManagedTerminal,
    screen: &mut DebuggerScreen,
    worker: &DebuggerWorker,
) -> Result<Option<TuiSession>> {
    match request {
        UiRequest::OpenRun(run_id) => match TuiSession::from_stored_run(&screen.home, &run_id) {
            Ok(session) => return Ok(Some(session)),
            Err(error) => screen.show_result(Err(error)),
        },
        UiRequest::RunCommand(command) => worker.send_command(command),
        UiRequest::Interrupt | UiRequest::Quit => worker.request_interrupt(),
        UiRequest::SetMouseCapture(enabled) => terminal.set_mouse_capture(enabled)?,
        UiRequest::OpenImage(file) => screen.show_result(screenshots::frame_image::open_in_viewer(&file).map(|()| {
            CommandResult::from_message(
                TextRole::Text,
                format!("Sent {} to the system's viewer.", file.get_stored_path().display()),
            )
        })),
        UiRequest::QueryGraphics => screen.screenshots.image_cache.picker = terminal.query_graphics(),
        UiRequest::Suspend => terminal.suspend_process()?,
        UiRequest::Redraw => terminal.invalidate_screen()?,
    }
    Ok(None)
}

fn handle_update(
    update: WorkerUpdate,
    terminal: &mut ManagedTerminal,
    screen: &mut DebuggerScreen,
    worker: &DebuggerWorker,
) -> Result<()> {
    match update {
        WorkerUpdate::OpenEditor(location) => {
            match terminal.run_with_terminal_restored(|| location.run_editor(EditorInput::Terminal))? {
                Ok(()) => worker.notify_file_saved(),
                Err(error) => screen.apply_update(WorkerUpdate::Finished(Err(error))),
            }
        }
        update => screen.apply_update(update),
    }
    Ok(())
}
