//! Switches the terminal to raw mode and the alternate screen, and restores it on every exit path.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event};
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode,
    enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Position;
use ratatui_image::picker::Picker;
use ratatui_image::picker::cap_parser::QueryStdioOptions;

use super::event_reader::TerminalEventReader;
use super::screenshots::ScreenshotPane;
use super::signals::SignalListener;
use crate::base::{Error, ErrorKind, Result};

pub struct ManagedTerminal {
    /// Never dropped: ratatui's destructor panics if the terminal is closed. `restore_terminal` restores the cursor.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    event_reader: TerminalEventReader,
    signals: SignalListener,
    is_mouse_enabled: bool,
    is_closed: bool,
    /// The result of the graphics query, once it has been made.
    graphics: Option<Option<Picker>>,
}

fn build_terminal_error(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the terminal: {cause}")).with_source(cause)
}

/// Ignores errors, so the second step runs even if the first fails: the terminal may be partly closed.
fn restore_terminal() {
    let _ = execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

fn create_ratatui_terminal() -> io::Result<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
}

impl ManagedTerminal {
    pub fn acquire_terminal() -> Result<Self> {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore_terminal();
            previous_hook(panic);
        }));
        // Only the theme decides whether color is used, so an explicitly requested theme overrides NO_COLOR.
        crossterm::style::force_color_output(true);
        let mut terminal = Self {
            inner: ManuallyDrop::new(create_ratatui_terminal().map_err(build_terminal_error)?),
            event_reader: TerminalEventReader::new(),
            signals: SignalListener::new().map_err(build_terminal_error)?,
            is_mouse_enabled: true,
            is_closed: false,
            graphics: None,
        };
        terminal.enter_fullscreen()?;
        Ok(terminal)
    }

    fn enter_fullscreen(&mut self) -> Result<()> {
        enable_raw_mode()
            .and_then(|()| execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste))
            .map_err(build_terminal_error)?;
        self.set_mouse_capture(self.is_mouse_enabled)?;
        self.invalidate_screen()
    }

    pub fn set_mouse_capture(&mut self, enabled: bool) -> Result<()> {
        self.is_mouse_enabled = enabled;
        if enabled { execute!(io::stdout(), EnableMouseCapture) } else { execute!(io::stdout(), DisableMouseCapture) }
            .map_err(build_terminal_error)
    }

    /// Queries the terminal's graphics support. The response arrives on stdin, so the event reader is stopped first.
    pub fn query_graphics(&mut self) -> Option<Picker> {
        self.event_reader.stop_reading();
        let options = QueryStdioOptions { timeout_ms: 1000, ..QueryStdioOptions::default() };
        let picker = Picker::from_query_stdio_with_options(options).ok();
        self.graphics = Some(picker.clone());
        self.invalidate_screen().ok()?;
        picker
    }

    /// Makes `screenshots` show images if the terminal has pixel graphics, which is queried once. Returns true if the
    /// screen must be drawn again. tmux may drop the response, so there, and on a terminal that does not
    /// answer a probe, the query waits until an image is requested.
    pub fn enable_graphics(&mut self, screenshots: &mut ScreenshotPane) -> bool {
        if std::mem::replace(&mut screenshots.is_graphics_checked, true) || std::env::var_os("TMUX").is_some() {
            return false;
        }
        screenshots.image_cache.picker = self.graphics.clone().unwrap_or_else(|| {
            self.graphics = Some(None);
            self.event_reader.probe_terminal().unwrap_or(false).then(|| self.query_graphics())?
        });
        screenshots.show_images = screenshots.image_cache.has_pixel_graphics();
        true
    }

    /// True once `read_event` has returned `None`.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Makes the next frame redraw every cell.
    pub fn invalidate_screen(&mut self) -> Result<()> {
        self.inner.size().and_then(|size| self.inner.resize(size.into())).map_err(build_terminal_error)
    }

    /// Draws the frame as a synchronized update, so that a terminal which supports those never shows half of it.
    pub fn draw_frame(&mut self, render: impl FnOnce(&mut Buffer) -> Option<Position>) -> Result<()> {
        queue!(self.inner.backend_mut(), BeginSynchronizedUpdate).map_err(build_terminal_error)?;
        let result = self.inner.draw(|frame| {
            if let Some(cursor) = render(frame.buffer_mut()) {
                frame.set_cursor_position(cursor);
            }
        });
        result.map_err(build_terminal_error)?;
        execute!(self.inner.backend_mut(), EndSynchronizedUpdate).map_err(build_terminal_error)
    }

    /// Returns the next input event, or `None` once the terminal is closed or a termination signal arrives.
    pub async fn read_event(&mut self) -> Option<Event> {
        let event = tokio::select! {
            event = self.event_reader.read_event() => event,
            key = self.signals.wait_for_signal() => key,
        };
        self.is_closed |= event.is_none();
        event
    }

    /// Restores the terminal, runs `operation`, and enters fullscreen mode again.
    pub fn run_with_terminal_restored<T>(&mut self, operation: impl FnOnce() -> T) -> Result<T> {
        self.event_reader.stop_reading();
        restore_terminal();
        let result = self.signals.run_with_terminal_released(operation);
        self.enter_fullscreen()?;
        Ok(result)
    }

    /// Stops the process, as Ctrl-Z does in a shell.
    pub fn suspend_process(&mut self) -> Result<()> {
        #[cfg(unix)]
        self.run_with_terminal_restored(|| signal_hook::low_level::raise(signal_hook::consts::SIGTSTP))?
            .map_err(build_terminal_error)?;
        Ok(())
    }
}

impl Drop for ManagedTerminal {
    fn drop(&mut self) {
        restore_terminal();
    }
}
