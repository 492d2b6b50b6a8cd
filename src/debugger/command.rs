//! The command types. Keys, mouse events, the prompt and scripts all produce a [`Command`].

use std::path::PathBuf;

use super::approver::Approver;
use super::arguments::{
    ApprovalAction, Assumption, Direction, GuardEdit, HoldMode, MomentSelector, OnlyTarget, TeachCommand,
    TimelineFilter, VisitRequest,
};
use super::breakpoint::Breakpoint;
use super::flags::RunFlags;
use crate::base::Name;
use crate::engine::HazardSet;
use crate::execution::Consent;
use crate::program::Predicate;

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Step(u32),
    Next,
    Out,
    Continue(Direction),
    MoveCursor(Direction, u32),
    Goto(MomentSelector),
    Visit(VisitRequest),
    Failure(Direction),
    Search(Option<String>),
    Filter(Option<TimelineFilter>),
    /// Adds a breakpoint. `None` lists the breakpoints.
    Break(Option<Breakpoint>),
    /// Sets an unconditional breakpoint on a state, or removes the state's breakpoints if it has any.
    Toggle(Name),
    Delete(Option<String>),
    Allow(HazardSet),
    Why,
    Eval(Predicate),
    Watch(Option<Predicate>),
    Unwatch(Option<u32>),
    Checkpoint(Name),
    Rewind(Option<MomentSelector>),
    /// Switches to the fork with this number or name. `None` lists the forks and the checkpoints.
    Forks(Option<String>),
    /// Gives a fork or a checkpoint a new name.
    Rename(String, Name),
    /// Deletes a fork or a checkpoint.
    Drop(String),
    Set(Name, Name),
    Reload(Option<PathBuf>),
    Fix(Option<u32>),
    Guard(GuardEdit),
    Undo,
    Review,
    Redo,
    Confirm,
    Seal(Option<PathBuf>),
    Path(Name),
    Walk(Name),
    Only(OnlyTarget),
    Diff(Option<String>),
    Coverage(Vec<String>),
    Decide(ApprovalAction, Approver),
    Approvals,
    Teach(TeachCommand),
    Assume(Assumption),
    Backend(Box<RunFlags>),
    Aim,
    Hold(HoldMode),
    Writes,
    Consent(Consent),
    Skip,
    Reject(Option<Name>),
    Repeatable(Name),
    SaveHealed(PathBuf),
    Where,
    Report,
    Models,
    Help,
    /// Executed by the front end.
    Ui(UiCommand),
}

impl Command {
    /// Returns the command that lists the items that this one removes or renames.
    pub(super) fn get_affected_list(&self) -> Option<Self> {
        match self {
            Self::Rename(..) | Self::Drop(_) => Some(Self::Forks(None)),
            Self::Delete(_) => Some(Self::Break(None)),
            Self::Unwatch(_) => Some(Self::Watch(None)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum UiCommand {
    /// Opens the editor at this line, or else at the line of the moment at the cursor.
    Edit(Option<u32>),
    /// Selects a state in the graph.
    Select(String),
    /// Opens the program's latest stored run instead of this one.
    Last,
    Theme(Option<String>),
    Pane(String),
    Mouse,
    /// Switches between showing frames as images and as text.
    Picture,
    Open,
    Quit,
}
