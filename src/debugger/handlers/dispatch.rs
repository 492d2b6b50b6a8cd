//! Dispatches each command to its handler.

use super::approvals::{execute_approval_command, list_approvals};
use super::breakpoints::{
    add_breakpoint, delete_breakpoints, execute_watch_command, list_breakpoints, remove_watches, toggle_breakpoint,
};
use super::compare::{execute_coverage_command, execute_diff_command};
use super::edits::{apply_fix, seal_bundle, set_guard, undo_edit};
use super::explore::{execute_only_command, execute_walk_command, show_path};
use super::forks::{
    create_checkpoint, execute_assume_command, execute_drop_command, execute_rename_command, execute_rewind_command,
    select_fork, set_parameter,
};
use super::inspection::{evaluate_predicates, execute_report_command, execute_where_command, execute_why_command};
use super::live::{
    execute_aim_command, execute_consent_command, list_writes, set_hold_mode, skip_rows, toggle_repeatable,
};
use super::navigation::{go_to_moment, go_to_visit, search_timeline, set_filter};
use super::rejection::execute_reject_command;
use super::reload::{allow_hazards, change_backend, reload_files};
use super::review::{execute_redo_command, show_review};
use super::run_loop::RunGoal;
use super::step::{continue_backward, run_to_goal, step_out, step_over};
use super::teach::execute_teach_command;
use crate::base::{Error, ErrorKind, Result, TextRole};
use crate::debugger::arguments::Direction;
use crate::debugger::command::Command;
use crate::debugger::event::{EventHandler, report_download};
use crate::debugger::fork_list::build_fork_list;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::session::Debugger;
use crate::vision::models;

impl Debugger {
    pub fn execute_command(&mut self, command: &Command, on_event: EventHandler) -> Result<CommandResult> {
        match command {
            Command::Step(repeat_count) => run_to_goal(self, RunGoal::Steps(*repeat_count), on_event),
            Command::Next => step_over(self, on_event),
            Command::Out => step_out(self, on_event),
            Command::Continue(Direction::Forward) => run_to_goal(self, RunGoal::End, on_event),
            Command::Continue(Direction::Backward) => continue_backward(self, on_event),
            Command::MoveCursor(direction, repeat_count) => self
                .cursor
                .move_cursor(&self.run, &self.renames, *direction, *repeat_count)
                .map(|()| CommandResult::Moved),
            Command::Goto(selector) => go_to_moment(self, selector).map(|()| CommandResult::Moved),
            Command::Visit(request) => go_to_visit(self, request),
            Command::Failure(direction) => {
                self.cursor.go_to_failure(&self.run, *direction).map(|()| CommandResult::Moved)
            }
            Command::Search(text) => search_timeline(self, text.as_deref(), on_event).map(|()| CommandResult::Moved),
            Command::Filter(filter) => set_filter(self, filter.clone()),
            Command::Break(Some(breakpoint)) => add_breakpoint(self, breakpoint.clone()),
            Command::Break(None) => Ok(list_breakpoints(self)),
            Command::Toggle(id) => toggle_breakpoint(self, id),
            Command::Delete(selector) => delete_breakpoints(self, selector.as_deref()),
            Command::Allow(kinds) => allow_hazards(self, *kinds),
            Command::Why => execute_why_command(self),
            Command::Eval(predicate) => {
                evaluate_predicates(self, std::slice::from_ref(predicate)).map(CommandResult::Evaluated)
            }
            Command::Watch(predicate) => execute_watch_command(self, predicate.clone()),
            Command::Unwatch(watch_number) => remove_watches(self, *watch_number),
            Command::Checkpoint(name) => create_checkpoint(self, name),
            Command::Rewind(selector) => execute_rewind_command(self, selector.as_ref()),
            Command::Forks(None) => build_fork_list(&self.run).map(CommandResult::Forks),
            Command::Forks(Some(selector)) => select_fork(self, selector),
            Command::Rename(selector, name) => execute_rename_command(self, selector, name),
            Command::Drop(selector) => execute_drop_command(self, selector),
            Command::Set(name, value) => set_parameter(self, name, value),
            Command::Reload(program) => reload_files(self, "Reloaded", program.as_deref(), on_event),
            Command::Fix(fix_number) => apply_fix(self, *fix_number, on_event),
            Command::Guard(guard) => set_guard(self, guard, on_event),
            Command::Undo => undo_edit(self, on_event),
            Command::Review => show_review(self, on_event),
            Command::Redo => execute_redo_command(self, on_event),
            Command::Confirm => Ok(self.confirm_edit()),
            Command::Seal(directory) => seal_bundle(self, directory.as_deref()),
            Command::Path(id) => show_path(self, id),
            Command::Walk(id) => execute_walk_command(self, id, on_event),
            Command::Only(target) => execute_only_command(self, target, on_event),
            Command::Diff(name) => execute_diff_command(self, name.as_deref()),
            Command::Coverage(run_names) => execute_coverage_command(self, run_names),
            Command::Decide(action, approver) => execute_approval_command(self, action, approver, on_event),
            Command::Approvals => Ok(list_approvals(self)),
            Command::Teach(teach_command) => execute_teach_command(self, teach_command, on_event),
            Command::Assume(assumption) => execute_assume_command(self, *assumption, on_event),
            Command::Backend(flags) => change_backend(self, flags),
            Command::Aim => execute_aim_command(self, on_event),
            Command::Hold(mode) => Ok(set_hold_mode(self, *mode)),
            Command::Writes => list_writes(self),
            Command::Consent(consent) => execute_consent_command(self, *consent, on_event),
            Command::Reject(reason) => execute_reject_command(self, reason.as_ref(), on_event),
            Command::Skip => skip_rows(self, on_event),
            Command::Repeatable(id) => toggle_repeatable(self, id),
            Command::SaveHealed(directory) => self.save_healed_bundle(directory),
            Command::Where => execute_where_command(self),
            Command::Report => execute_report_command(self),
            Command::Models => install_models(self, on_event),
            Command::Help => Ok(CommandResult::Help),
            Command::Ui(_) => Err(Error::new(ErrorKind::Usage, "that command needs the terminal interface")),
        }
    }
}

fn install_models(debugger: &mut Debugger, on_event: EventHandler) -> Result<CommandResult> {
    let vision_cache = debugger.run.get_vision_cache().clone();
    debugger.executor.clear_interrupt();
    if models::find_ocr_models(vision_cache.get_models_directory())
        .is_none_or(|directory| models::read_ocr_models(&directory).is_err())
    {
        models::install_ocr_models(vision_cache.get_models_directory(), None, &mut |bytes| {
            report_download(debugger, (bytes as f64 / models::DOWNLOAD_BYTES as f64).min(1.0), on_event);
            !debugger.executor.is_interrupted()
        })?;
    }

    vision_cache.clear_cached_errors();
    Ok(CommandResult::from_message(TextRole::Good, "The OCR models are installed."))
}
