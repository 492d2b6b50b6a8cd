//! The state of the program's files: whether they load, their problems, and the edits that can be undone.

use std::cell::OnceCell;

use crate::base::{Error, ErrorKind, Result};
use crate::document::{Problems, SourceFile};
use crate::program::EditedProgram;
use crate::run::{Run, RunOptions, Setup};
use crate::verification::lint_program;

/// An edit that can be undone.
struct UndoEntry {
    edited_source: SourceFile,
    previous_text: String,
    description: String,
}

#[derive(Default)]
pub(super) struct EditState {
    /// The error from loading the files on disk, if they no longer load.
    load_error: Option<Error>,
    /// The current program's problems, including lints. Computed on first use.
    problems: OnceCell<Problems>,
    undo_stack: Vec<UndoEntry>,
}

impl EditState {
    pub fn get_load_error(&self) -> Option<&Error> {
        self.load_error.as_ref()
    }

    pub fn check_files_load(&self) -> Result<()> {
        match &self.load_error {
            Some(load_error) => Err(Error::new(
                ErrorKind::InvalidState,
                format!("the files on disk do not load: {}", load_error.message),
            )
            .with_hint("fix that first; `edit` opens the program")),
            None => Ok(()),
        }
    }

    /// Loads the setup for `options`. Returns `None` if it equals `current_setup`.
    pub fn load_changed_setup(&mut self, options: RunOptions, current_setup: &Setup) -> Result<Option<Setup>> {
        let has_same_options = options == current_setup.options;
        let loaded = Setup::load_options(options, Some(current_setup));
        if has_same_options || loaded.is_ok() {
            self.load_error = loaded.as_ref().err().cloned();
        }
        let setup = loaded?;
        let is_unchanged = setup.has_same_content(current_setup) && setup.is_edited == current_setup.is_edited;
        Ok((!is_unchanged).then_some(setup))
    }

    /// Returns the problems of `setup`, which are cached until `clear_problems`.
    pub fn get_program_problems(&self, run: &Run, setup: &Setup) -> &Problems {
        self.problems.get_or_init(|| {
            let mut problems = (*setup.problems).clone();
            if !setup.is_program_inferred() && run.check_not_redacted().is_ok() {
                lint_program(&setup.program, &setup.inputs, &mut problems);
            }
            problems
        })
    }

    pub fn clear_problems(&mut self) {
        self.problems.take();
    }

    /// Replaces the file of `source` with the `edited` program, and records the edit.
    pub fn write_program(&mut self, source: &SourceFile, edited: EditedProgram, description: &str) -> Result<()> {
        let text = &edited.program.source.text;
        source.write_sibling_files(edited.files)?;
        source.replace_file(text)?;
        self.record_edit(source, SourceFile::new(&source.path, text), description);
        Ok(())
    }

    /// Records that `previous_source` was replaced with `edited_source`, so that the edit can be undone.
    pub fn record_edit(&mut self, previous_source: &SourceFile, edited_source: SourceFile, description: &str) {
        self.undo_stack.push(UndoEntry {
            edited_source,
            previous_text: previous_source.text.clone(),
            description: description.to_owned(),
        });
    }

    pub fn can_undo(&self) -> bool {
        !self.undo_stack.is_empty()
    }

    /// Restores the file to its text before the last edit, and returns that edit's description.
    pub fn undo_last_edit(&mut self) -> Result<String> {
        let entry = self
            .undo_stack
            .last()
            .ok_or_else(|| Error::new(ErrorKind::InvalidState, "the debugger has made no edit to undo"))?;
        entry
            .edited_source
            .replace_file(&entry.previous_text)
            .map_err(|error| error.with_hint("nothing was written; undo it in your editor"))?;
        let description = entry.description.clone();
        self.undo_stack.pop();
        Ok(description)
    }
}
