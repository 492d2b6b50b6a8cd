//! The debugger: a cursor on a run, and the commands that move it or change the run. It returns
//! plain data, and neither draws nor prints.

mod approver;
mod arguments;
mod breakpoint;
mod breakpoints;
mod call_frame;
mod command;
mod command_loop;
mod command_parser;
mod command_table;
mod cursor;
mod edit_review;
mod edit_state;
mod editor;
mod event;
mod executor;
mod file_watcher;
mod flag_values;
mod flags;
mod fork_list;
mod handlers;
mod live_flags;
mod pending_frames;
mod queries;
mod results;
mod run_comparison;
pub mod samples;
mod session;
mod target;
mod teach_state;
pub mod view;
mod visits;
mod worker;
mod worker_update;

pub use self::approver::Approver;
pub use self::arguments::{
    ApprovalAction, Assumption, Direction, GuardEdit, HoldMode, MomentSelector, OnlyTarget, TeachCommand,
    TimelineFilter, VisitRequest,
};
pub use self::call_frame::CallFrame;
pub use self::command::{Command, UiCommand};
pub use self::command_parser::split_script;
pub use self::command_table::{COMMANDS, CommandSpec, CompletionKind, PANE_NAMES};
pub use self::cursor::Position;
pub use self::editor::{EditorInput, EditorLocation};
pub use self::event::{DebugEvent, EventHandler, HeadProgress, ViewBuilder};
pub use self::file_watcher::FileWatcher;
pub use self::flag_values::convert_usage_error;
pub use self::flags::{InputFlags, RunFlags};
pub use self::handlers::open::ResendPolicy;
pub use self::pending_frames::{CheckTiming, PendingFrame, StateChecks};
pub use self::queries::{DebugProblem, ProblemList, VariableContent, VariableValue};
pub use self::results::command_result::CommandResult;
pub use self::results::editing::{ReloadResult, ReviewReport, ReviewVerdict, TeachProgress, format_seal_result};
pub use self::results::execution::{
    ApprovalList, PriorWriteList, ResumeAction, RewindReport, StopKind, StopReport, WriteEntry, WriteTable,
};
pub use self::results::forks::{CheckpointEntry, ForkEntry, ForkList};
pub use self::results::help::{list_commands_by_task, list_essential_commands};
pub use self::results::inspection::{DiffReport, ForkReport, LocationReport, PathEntry, PathReport, PredicateReport};
pub use self::results::list::{ActionMode, ItemAction, ListItem};
pub use self::run_comparison::replay_with_setup;
pub use self::session::Debugger;
pub use self::target::{DebugTarget, open_run, open_second_run};
pub use self::worker::DebuggerWorker;
pub use self::worker_update::{WorkerUpdate, build_view_update, execute_and_report};
