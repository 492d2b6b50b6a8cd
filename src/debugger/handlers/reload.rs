//! Reloads edited files. Recorded moments retain their setups, and a file that fails to load changes nothing.

use std::path::Path;
use std::sync::Arc;

use super::approvals::authorize_listed_answers;
use super::breakpoints::persist_breakpoints;
use super::head::restart_run;
use super::review::review_loaded_edit;
use crate::base::{Result, TextRole};
use crate::debugger::event::EventHandler;
use crate::debugger::flag_values::resolve_absolute_path;
use crate::debugger::flags::RunFlags;
use crate::debugger::queries::{find_position_error, list_prior_writes};
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::editing::ReloadResult;
use crate::debugger::session::Debugger;
use crate::engine::HazardSet;
use crate::program::resolve_program_file;
use crate::run::{BackendOptions, RunOptions, Setup, StateRenames};

/// Loads the setup for `options` and makes it current. Returns true if it differs from the previous setup.
pub(super) fn load_setup(debugger: &mut Debugger, options: RunOptions) -> Result<bool> {
    let Some(setup) = debugger.edits.load_changed_setup(options, &debugger.setup)? else { return Ok(false) };
    replace_setup(debugger, setup)?;
    Ok(true)
}

fn replace_setup(debugger: &mut Debugger, setup: Setup) -> Result<()> {
    let is_edit = setup.is_edit_of(&debugger.setup);
    let renames = StateRenames::from_programs(&debugger.setup.program, &setup.program);
    debugger.setup = Arc::new(setup);
    debugger.refresh_renames()?;
    debugger.cursor.apply_renames(&renames);
    if debugger.breakpoints.apply_renames(&renames) {
        persist_breakpoints(debugger)?;
    }
    debugger.executor.discard_recorder();
    debugger.teach_state = None;
    debugger.edits.clear_problems();
    if debugger.run.get_head_id() == 0 && !debugger.run.get_fork().imported {
        restart_run(debugger)?;
    } else {
        debugger.executor.refresh_prior_writes(&mut debugger.run, &debugger.setup)?;
    }
    debugger.comparison.discard_stale_coverage(&debugger.setup.program);
    if is_edit { debugger.review.start_review(&debugger.run, &debugger.setup) } else { Ok(()) }
}

/// Reloads the files, from `program` if given. If they have changed, the result starts with `description`.
pub(super) fn reload_files(
    debugger: &mut Debugger,
    description: &str,
    program: Option<&Path>,
    on_event: EventHandler,
) -> Result<CommandResult> {
    let program = program.map(|path| resolve_absolute_path(&resolve_program_file(path)?)).transpose()?;
    let had_load_error = debugger.edits.get_load_error().is_some();
    let previous_setup = debugger.setup.clone();
    let has_changed = load_setup(
        debugger,
        RunOptions { program: program.or(debugger.setup.options.program.clone()), ..debugger.setup.options.clone() },
    )?;
    let missing_files: Vec<_> = debugger.setup.options.iter_files().filter(|file| !file.exists()).cloned().collect();
    if !missing_files.is_empty() {
        return Ok(CommandResult::Reloaded(ReloadResult::FilesMissing(missing_files)));
    }
    if !has_changed {
        return Ok(CommandResult::Reloaded(if had_load_error {
            ReloadResult::Recovered
        } else {
            ReloadResult::Unchanged
        }));
    }
    let position_error = find_position_error(debugger);
    let review =
        if debugger.setup.is_edit_of(&previous_setup) { Some(review_loaded_edit(debugger, on_event)?) } else { None };
    let renames = StateRenames::from_programs(&previous_setup.program, &debugger.setup.program);
    let description = description.to_owned();
    Ok(CommandResult::Reloaded(ReloadResult::Changed { description, position_error, renames, review }))
}

pub(super) fn change_backend(debugger: &mut Debugger, flags: &RunFlags) -> Result<CommandResult> {
    let previous_backend_name = debugger.setup.options.backend.get_name();
    let previous_options = debugger.setup.options.clone();
    let options = flags.apply_to_options(previous_options.clone(), debugger.run.get_position().1.answers_used)?;
    load_setup(debugger, options)?;
    if let Err(authorization_error) = authorize_listed_answers(debugger, &flags.answers, &flags.signer) {
        // A failure to restore the previous options is ignored, so that the original error is returned.
        let _ = load_setup(debugger, previous_options);
        return Err(authorization_error);
    }
    let backend = &debugger.setup.options.backend;
    let is_app_restarted = matches!(backend, BackendOptions::Sim(_)) && previous_backend_name != backend.get_name();
    Ok(CommandResult::BackendChanged {
        backend_name: backend.get_name(),
        is_app_restarted,
        prior_writes: list_prior_writes(debugger),
    })
}

pub(super) fn allow_hazards(debugger: &mut Debugger, kinds: HazardSet) -> Result<CommandResult> {
    let mut setup = (*debugger.setup).clone();
    setup.options.allowed = setup.options.allowed.with_kinds(kinds);
    replace_setup(debugger, setup)?;
    Ok(CommandResult::from_message(TextRole::Text, "Such hazards are still listed, and no longer stop the run."))
}
