//! Opens the user's editor at a line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::session::Debugger;
use crate::analysis::MomentContext;
use crate::base::text::split_arguments;
use crate::base::{Error, ErrorKind, Name, Result, strip_encrypted_suffix};
use crate::run::{Setup, StateRenames};

#[derive(Debug, Clone, PartialEq)]
pub struct EditorLocation {
    pub file: PathBuf,
    pub line: usize,
}

/// The standard input of the editor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EditorInput {
    Terminal,
    Closed,
}

impl Debugger {
    /// Returns the line of the current program for the moment at the cursor: the line of the clause that stopped
    /// the moment, or else of its state.
    pub fn get_editor_location(&self) -> Result<EditorLocation> {
        let file = self.setup.options.program.clone().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "this run's bundle was not found, so there is nothing to edit")
                .with_hint("name it with `reload DIR`")
        })?;
        Ok(EditorLocation {
            file,
            line: find_source_line(
                &MomentContext::from_run(&self.run, self.cursor.get_moment_id())?,
                &self.setup,
                &self.renames,
            ),
        })
    }
}

pub(super) fn find_source_line(context: &MomentContext, setup: &Setup, renames: &StateRenames) -> usize {
    let moment = context.get_moment();
    let program = &setup.program;
    let check_id = moment.get_undecided_check().or_else(|| context.get_failure()?.check_id);
    let find_state = |id: Option<&Name>| program.get_state(renames.find_id_in(id?, program));
    let find_state_offset =
        || Some(find_state(moment.state.as_ref().or(moment.machine_after.next_state.as_ref()))?.offset);
    let offset = check_id
        .and_then(|check_id| check_id.resolve_check(program, find_state(moment.get_check_owner(check_id))?))
        .map(|check| check.offset)
        .or_else(find_state_offset);
    program.source.compute_position(offset.unwrap_or(0)).0
}

impl EditorLocation {
    /// Replaces the line with `line`, if that is given.
    pub fn with_line(self, line: Option<u32>) -> Self {
        Self { line: line.map_or(self.line, |line| line as usize), ..self }
    }

    /// Runs `$VISUAL` or `$EDITOR`, without a shell, and waits for it.
    pub fn run_editor(&self, input: EditorInput) -> Result<()> {
        if strip_encrypted_suffix(&self.file).is_some() {
            return Err(Error::new(
                ErrorKind::Refused,
                "the bundle is encrypted, and an editor needs an unencrypted file",
            )
            .with_hint("`fix`, `guard` and `teach` edit it without one"));
        }
        let configured_editor = ["VISUAL", "EDITOR"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.trim().is_empty()));
        let editor = configured_editor.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.to_owned());
        let build_error = |cause: String| {
            Error::new(ErrorKind::Io, format!("cannot run the editor `{editor}`: {cause}"))
                .with_source(cause)
                .with_hint(format!("set EDITOR, or open {} yourself; saves are reloaded", self.file.display()))
        };
        let command_line = split_arguments(&editor).map_err(|cause| build_error(cause.to_string()))?;
        let (program, options) =
            command_line.split_first().ok_or_else(|| build_error("it names no program".to_owned()))?;
        // On Windows, `Command` alone would not find a script such as `code.cmd`.
        let executable = which::which(program).map_err(|cause| build_error(cause.to_string()))?;
        let mut command = std::process::Command::new(executable);
        // Without stdin, an editor that needs a terminal exits instead of blocking on input.
        if input == EditorInput::Closed {
            command.stdin(Stdio::null()).stdout(std::io::stderr());
        }
        command
            .args(options)
            .args(self.build_arguments(program))
            .status()
            .map(drop)
            .map_err(|cause| build_error(cause.to_string()))
    }

    fn build_arguments(&self, program: &str) -> Vec<OsString> {
        let mut file_and_line = self.file.clone().into_os_string();
        file_and_line.push(format!(":{}", self.line));
        match Path::new(program).file_stem().and_then(|name| name.to_str()) {
            Some("code" | "codium" | "cursor") => vec!["--goto".into(), file_and_line],
            Some("subl" | "zed" | "hx") => vec![file_and_line],
            Some("notepad") => vec![self.file.clone().into()],
            _ => vec![format!("+{}", self.line).into(), self.file.clone().into()],
        }
    }
}
