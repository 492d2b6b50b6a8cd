//! Writes to stdout and stderr. Colour is used only on a terminal that has it enabled.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressStyle;
use serde::Serialize;

use crate::base::text::to_printable;
use crate::base::{Error, ErrorKind, Line, Result, TextRole};

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    /// The run halted, the check found errors, or a command failed.
    Failed = 1,
    InvalidInput = 2,
    Hazards = 3,
    /// The status that shells report for a process ended by Ctrl-C.
    Interrupted = 130,
}

pub fn has_terminal() -> bool {
    std::io::stdout().is_terminal() && std::io::stdin().is_terminal()
}

/// Returns the JSON of an error that ends a command.
pub fn build_error_json(error: &Error) -> serde_json::Value {
    serde_json::json!({"error": error.message, "hint": error.hint, "kind": error.kind})
}

fn get_ansi_style(role: TextRole) -> Style {
    match role {
        TextRole::Text => Style::new(),
        TextRole::Muted => Style::new().dimmed(),
        TextRole::Strong => Style::new().bold(),
        TextRole::Good => AnsiColor::Green.on_default(),
        TextRole::Bad => AnsiColor::Red.on_default(),
        TextRole::Unknown => AnsiColor::Magenta.on_default(),
        TextRole::Warning => AnsiColor::Yellow.on_default(),
        TextRole::Value => AnsiColor::Cyan.on_default(),
        TextRole::Accent => AnsiColor::Blue.on_default().bold(),
    }
}

fn format_ansi_line<'a>(spans: impl Iterator<Item = (TextRole, &'a str)>) -> String {
    spans.map(|(role, text)| format!("{}{text}{:#}", get_ansi_style(role), get_ansi_style(role))).collect::<String>()
        + "\n"
}

pub fn build_progress_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸ ")
}

/// Converts a write error to an `Error`. A broken pipe, as caused by `head`, is not an error.
fn check_write_result(result: io::Result<()>) -> Result<()> {
    result.or_else(|cause| {
        if cause.kind() == io::ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Io, format!("cannot write the output: {cause}")).with_source(cause))
        }
    })
}

impl Output {
    /// Prints `data` as one line of JSON with `--json`, and otherwise the result of `build_lines`.
    pub fn print_result(self, data: &impl Serialize, build_lines: impl FnOnce() -> Vec<Line>) -> Result<()> {
        if !self.is_json {
            return self.print_lines(&build_lines());
        }
        let mut writer = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        check_write_result(
            serde_json::to_writer(&mut writer, data)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(writer))
                .and_then(|()| writer.flush()),
        )
    }

    /// Prints `lines`, wrapped to the terminal's width. For a pipe, only two-column lines are wrapped.
    pub fn print_lines(self, styled_lines: &[Line]) -> Result<()> {
        let columns = io::stdout()
            .is_terminal()
            .then(crossterm::terminal::size)
            .and_then(Result::ok)
            .map(|(columns, _)| usize::from(columns).clamp(20, 100));
        let get_wrap_width = |line: &Line| match line.right_column {
            Some(_) => columns.or(Some(100)),
            None => columns.filter(|columns| line.to_string().chars().count() > *columns),
        };
        let render_line = |line: &Line| match get_wrap_width(line) {
            Some(columns) => line
                .wrap_to_width(columns)
                .iter()
                .map(|row| format_ansi_line(row.iter().map(|span| (span.role, &*span.text))))
                .collect(),
            None => format_ansi_line(line.iter_spans()),
        };
        self.print_text(&styled_lines.iter().map(render_line).collect::<String>())
    }

    /// Prints `text`, which must already be styled and safe to print.
    pub fn print_text(self, text: &str) -> Result<()> {
        check_write_result(anstream::stdout().write_all(text.as_bytes()))
    }

    pub fn print_note(self, message: &str) {
        let styled_line = format_ansi_line([(TextRole::Muted, &*to_printable(message))].into_iter());
        // A failure to write to stderr cannot be reported anywhere.
        let _ = anstream::stderr().write_all(styled_line.as_bytes());
    }

    /// Prints `error` to stderr. With `--json` it also goes to stdout, so that stdout always contains JSON.
    pub fn report_error(self, command_error: &Error) {
        if self.is_json {
            self.print_json_error(command_error);
        }
        self.print_error(command_error);
    }

    pub fn print_json_error(self, error: &Error) {
        // The error also goes to stderr, so a failure to write to stdout is ignored.
        let _ = self.print_result(&build_error_json(error), Vec::new);
    }

    pub fn print_error(self, error: &Error) {
        let format_labelled_line = |role, label, message: &str| {
            format_ansi_line([(role, label), (TextRole::Text, &*to_printable(message))].into_iter())
        };
        let text = error.excerpt.as_ref().map_or_else(
            || {
                format_labelled_line(TextRole::Bad, "error: ", &error.message)
                    + &error
                        .hint
                        .as_ref()
                        .map(|hint| format_labelled_line(TextRole::Accent, " hint: ", hint))
                        .unwrap_or_default()
            },
            |excerpt| format!("{excerpt}\n"),
        );
        // A failure to write to stderr cannot be reported anywhere.
        let _ = anstream::stderr().write_all(text.as_bytes());
    }
}
