//! The updates that the command loop sends to a front end.

use super::command::{Command, UiCommand};
use super::editor::EditorLocation;
use super::event::DebugEvent;
use super::results::command_result::CommandResult;
use super::results::execution::StopKind;
use super::session::Debugger;
use super::view::data::View;
use crate::base::Result;

pub enum WorkerUpdate {
    /// The view after a batch of jobs.
    IdleView(Box<View>),
    /// The view while a command is running.
    RunningView(Box<View>),
    Finished(Result<CommandResult>),
    /// The run has paused, so the decision dialog opens if a decision is pending.
    ShowDecision,
    OpenEditor(EditorLocation),
    /// A result that may be on display, recomputed after a command has changed it or more frames have been read.
    Refreshed(CommandResult),
}

/// Executes `command`, passes the resulting updates to `send_update`, and returns whether the run paused.
pub fn execute_and_report(
    debugger: &mut Debugger,
    command: &Command,
    send_update: &mut dyn FnMut(WorkerUpdate),
) -> bool {
    if let Command::Ui(UiCommand::Edit(line)) = command {
        send_update(
            debugger
                .get_editor_location()
                .map(|location| location.with_line(*line))
                .map_or_else(|error| WorkerUpdate::Finished(Err(error)), WorkerUpdate::OpenEditor),
        );
        return false;
    }
    let result = debugger.execute_command(command, &mut |event| send_update(convert_event(event)));
    let has_paused = matches!(&result, Ok(CommandResult::Stopped(stop) | CommandResult::WalkStopped { stop, .. }) if stop.kind == StopKind::Pause);
    send_update(WorkerUpdate::Finished(result));
    if let Some(list_command) = command.get_affected_list()
        && let Ok(list) = debugger.execute_command(&list_command, &mut |_| {})
    {
        send_update(WorkerUpdate::Refreshed(list));
    }
    has_paused
}

pub fn build_view_update(debugger: &mut Debugger) -> WorkerUpdate {
    match debugger.build_view() {
        Ok(view) => WorkerUpdate::IdleView(Box::new(view)),
        Err(error) => WorkerUpdate::Finished(Err(error)),
    }
}

fn convert_event(event: DebugEvent) -> WorkerUpdate {
    let (view_builder, download_progress) = match event {
        DebugEvent::Progress { view, .. } => (view, None),
        DebugEvent::Download { fraction, view } => (view, Some(fraction)),
    };
    match view_builder.build_view() {
        Ok(view) => WorkerUpdate::RunningView(Box::new(View { download_progress, ..view })),
        Err(error) => WorkerUpdate::Finished(Err(error)),
    }
}
