//! Commands that edit the program's file, undo those edits, and seal the bundle.

use std::path::Path;

use super::reload::{load_setup, reload_files};
use crate::analysis::MomentContext;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::debugger::arguments::GuardEdit;
use crate::debugger::edit_review::REVIEW_TIME_SLICE;
use crate::debugger::event::EventHandler;
use crate::debugger::queries::find_current_guard;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::session::Debugger;
use crate::document::SourceFile;
use crate::program::{BundleDraft, EditedProgram, Program, ProgramEditor, StateSlot, is_bundle_file};

/// Returns the current program. Fails if it has no file, or if the files on disk do not load.
pub(super) fn get_editable_program(debugger: &Debugger) -> Result<&Program> {
    debugger.get_editor_location()?;
    debugger.edits.check_files_load()?;
    Ok(&debugger.setup.program)
}

/// Applies `change`, writes the program's file and reloads it. `change` returns a description of the edit.
pub(super) fn apply_edit(
    debugger: &mut Debugger,
    change: impl FnOnce(&mut ProgramEditor) -> Result<String>,
    on_event: EventHandler,
) -> Result<CommandResult> {
    let mut edit = ProgramEditor::from_program(get_editable_program(debugger)?)?;
    let description = change(&mut edit)?;
    write_edit(debugger, edit.build_program()?, description, on_event)
}

pub(super) fn write_edit(
    debugger: &mut Debugger,
    edited: EditedProgram,
    description: String,
    on_event: EventHandler,
) -> Result<CommandResult> {
    let source = get_editable_program(debugger)?.source.clone();
    if edited.program.source.text == source.text {
        return Ok(CommandResult::from_message(TextRole::Muted, "The program already has that value."));
    }
    debugger.edits.write_program(&source, edited, &description)?;
    reload_files(debugger, &description, None, on_event)
}

pub(super) fn apply_fix(
    debugger: &mut Debugger,
    fix_number: Option<u32>,
    on_event: EventHandler,
) -> Result<CommandResult> {
    let mut fixes = MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?.list_fixes();
    fixes.retain(|fix| fix.can_be_applied());
    let fix = match (fix_number, &fixes[..]) {
        (_, []) if debugger.run.get_vision_cache().is_busy() => {
            return Err(
                Error::new(ErrorKind::InvalidState, "the frame is still being read").with_hint("try again in a moment")
            );
        }
        (_, []) => {
            return Err(Error::new(ErrorKind::InvalidState, "no edit is suggested for this moment")
                .with_hint("`guard PREDICATE` replaces the current guard, and `edit` opens your editor"));
        }
        (None, [only_fix]) => only_fix,
        _ => {
            let chosen = fix_number.and_then(|fix_number| fixes.get((fix_number as usize).checked_sub(1)?));
            chosen.ok_or_else(|| {
                Error::new(ErrorKind::Usage, format!("the suggested edits are numbered from 1 to {}", fixes.len()))
                    .with_hint("write `fix N`; `why` lists them")
            })?
        }
    };
    apply_edit(debugger, |edit| fix.apply_change(edit), on_event)
}

pub(super) fn set_guard(debugger: &mut Debugger, guard: &GuardEdit, on_event: EventHandler) -> Result<CommandResult> {
    let program = get_editable_program(debugger)?;
    let (id, slot) = match &guard.location {
        Some((id, edge)) => (id.clone(), edge.map_or(StateSlot::Guard, StateSlot::Edge)),
        None => find_current_guard(debugger, &MomentContext::from_run(&debugger.run, debugger.cursor.get_moment_id())?)
            .ok_or_else(|| {
                Error::new(ErrorKind::InvalidState, "this moment has no guard")
                    .with_hint("name a state: `guard of ID PREDICATE`")
            })?,
    };
    let state = program.resolve_state(&id)?;
    let (id, slot_name) = match slot {
        StateSlot::Edge(edge) if (edge as usize) < state.edges.len() && !program.is_linear => {
            (state.id.clone(), format!("guard of edge {}", edge + 1))
        }
        StateSlot::Wait | StateSlot::Guard | StateSlot::Expect(_) if state.get_step().is_some() => (
            state.id.clone(),
            match slot {
                StateSlot::Wait => "wait",
                StateSlot::Guard => "guard",
                _ => "postcondition",
            }
            .to_owned(),
        ),
        _ => {
            return Err(Error::new(ErrorKind::NotFound, format!("{id} has no such guard")).with_hint(format!(
                "write `guard of {id} edge N PREDICATE`; it has {}",
                crate::base::text::format_count(state.edges.len(), "edge")
            )));
        }
    };
    let description = format!(
        "The {slot_name} of {id} is {}",
        guard.predicate_text.as_ref().map_or("gone".to_owned(), |text| format!("now {text}"))
    );
    apply_edit(
        debugger,
        |edit| edit.set_predicate(&id, slot, guard.predicate_text.as_deref()).map(|()| description),
        on_event,
    )
}

pub(super) fn undo_edit(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    let description = format!("Undone: {}", debugger.edits.undo_last_edit()?);
    reload_files(debugger, &description, None, on_event)
}

pub(super) fn seal_bundle(debugger: &mut Debugger, directory: Option<&Path>) -> Result<CommandResult> {
    let source = get_editable_program(debugger)?.source.clone();
    let sealed = match directory {
        Some(directory) => BundleDraft::from_source(&source)?.seal_into_directory(directory)?,
        None => BundleDraft::seal_in_place(&source).map_err(|error| {
            if is_bundle_file(&source) { error } else { error.with_hint("name a new directory: `seal DIR`") }
        })?,
    };
    let edited_source = SourceFile::load_file(&source.path)?;
    if directory.is_none() && edited_source.text != source.text {
        debugger.edits.record_edit(&source, edited_source, "sealing");
        load_setup(debugger, debugger.setup.options.clone())?;
        // Sealing changes no verdict, so the review is finished here and its result is not reported.
        while debugger.review.is_reviewing(&debugger.run) {
            debugger.review.advance_review_for(&debugger.run, REVIEW_TIME_SLICE)?;
        }
    }
    let directory = directory.or(source.path.parent()).unwrap_or(&source.path).to_owned();
    Ok(CommandResult::Sealed { sealed, directory })
}
