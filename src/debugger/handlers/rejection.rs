//! The `reject` command, which leaves out the current row.

use super::run_loop::{RunGoal, advance_to_goal, build_overrides};
use super::step::build_stop_result;
use crate::base::{Error, ErrorKind, Name, Result, TextRole};
use crate::debugger::event::EventHandler;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::session::Debugger;
use crate::execution;

impl Debugger {
    /// Makes the next step leave the outermost row at the head of the fork.
    pub fn reject_row(&mut self, reason: Option<&str>) -> Result<()> {
        self.run.check_not_redacted()?;
        self.check_edit_confirmed()?;
        self.run.relocate_head_position(&self.setup)?;
        let secrets = self.executor.load_secrets(&self.setup);
        let result = execution::reject_row(&mut self.run, reason.map(|reason| secrets.mask_text(&reason.into())));
        self.reset_fork_state()?;
        result
    }
}

/// Rejects the row, and runs the first state of the next one.
pub(super) fn execute_reject_command(
    debugger: &mut Debugger,
    reason: Option<&Name>,
    on_event: EventHandler,
) -> Result<CommandResult> {
    if !debugger.is_at_head() {
        return Err(Error::new(ErrorKind::InvalidState, "only the row at the head of a fork can be rejected")
            .with_hint("`goto end`, or `rewind` to here first"));
    }
    debugger.reject_row(reason.map(|reason| &**reason))?;
    let row_number = debugger
        .run
        .get_head()
        .moment
        .stack
        .frames
        .iter()
        .find_map(|frame| frame.row.as_ref())
        .map_or(0, |row| row.index + 1);
    let goal = RunGoal::Steps(2);
    let overrides = build_overrides(debugger, &goal);
    let stop_reason = advance_to_goal(debugger, goal, overrides, on_event)?;
    Ok(match build_stop_result(debugger, stop_reason)? {
        CommandResult::Moved => CommandResult::from_message(
            TextRole::Warning,
            format!("Row {row_number} is rejected. `continue` runs the rest."),
        ),
        result => result,
    })
}
