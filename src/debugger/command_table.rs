//! The command table, from which the prompt, key bindings, hints, help, palette and manual are generated.

use super::approver::Approver;
use super::arguments::{
    ApprovalAction, Assumption, Direction, GuardEdit, HoldMode, MomentSelector, OnlyTarget, TeachCommand,
    TimelineFilter, VisitRequest, parse_consent,
};
use super::breakpoint::Breakpoint;
use super::command::{Command, UiCommand};
use super::flags::RunFlags;
use crate::base::files::expand_home_directory;
use crate::base::text::split_arguments;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::HazardSet;
use crate::program::{parse_leading_string, parse_predicate};

pub struct CommandSpec {
    pub name: &'static str,
    /// The argument syntax. Square brackets mark optional arguments.
    pub arguments: &'static str,
    /// The key that runs the command, or opens the prompt if it needs arguments. Empty if there is no key.
    pub key: &'static str,
    pub group: &'static str,
    pub help: &'static str,
    pub completion: CompletionKind,
    /// Parses the arguments. Returns `Ok(None)` if they do not match the syntax.
    pub(super) parse: fn(&str) -> Result<Option<Command>>,
}

/// The completions that the prompt offers for a command's argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompletionKind {
    Nothing,
    Keywords(&'static [&'static str]),
    /// State ids, and these keywords.
    States(&'static [&'static str]),
    Moments,
    /// The numbers or names of forks, and the names of checkpoints.
    Forks,
    Params,
    Options,
    Hazards,
    Themes,
    Paths,
}

impl CommandSpec {
    /// Finds the command called `name`, or else the one whose key is `name`, if that is a single letter.
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        let find_by_key = || {
            COMMANDS.iter().find(|spec| spec.key == name && name.chars().all(char::is_alphabetic) && name.len() == 1)
        };
        COMMANDS.iter().find(|spec| spec.name.eq_ignore_ascii_case(name)).or_else(find_by_key)
    }

    pub fn format_usage(&self) -> String {
        format!("{} {}", self.name, self.arguments).trim_end().to_owned()
    }

    pub fn needs_arguments(&self) -> bool {
        !self.arguments.is_empty() && !self.arguments.starts_with('[')
    }

    const fn with_completion(self, completion: CompletionKind) -> Self {
        Self { completion, ..self }
    }
}

const fn build_spec(
    [group, key, name, arguments]: [&'static str; 4],
    help: &'static str,
    parse: fn(&str) -> Result<Option<Command>>,
) -> CommandSpec {
    CommandSpec { name, arguments, key, group, help, completion: CompletionKind::Nothing, parse }
}

fn to_non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// Returns `Some(None)` if `text` is empty, and `None` if it is not a number.
fn parse_optional_number(text: &str) -> Option<Option<u32>> {
    to_non_empty(text).map_or(Some(None), |text| text.parse().ok().map(Some))
}

fn parse_repeat_count(text: &str) -> Option<u32> {
    parse_optional_number(text).map(|count| count.unwrap_or(1)).filter(|count| *count > 0)
}

fn unquote_text(text: &str) -> String {
    parse_leading_string(text).filter(|(_, rest)| rest.is_empty()).map_or(text.to_owned(), |(string, _)| string)
}

fn parse_path(text: &str) -> Option<String> {
    to_non_empty(text).map(|text| expand_home_directory(&unquote_text(text)))
}

fn parse_paths(text: &str) -> Option<Vec<String>> {
    split_arguments(text)
        .ok()
        .map(|arguments| arguments.iter().map(|argument| expand_home_directory(argument)).collect())
}

fn parse_assignment(text: &str) -> Option<Command> {
    let (name, value) = text.split_once('=')?;
    to_non_empty(name.trim()).map(|name| Command::Set(name.into(), unquote_text(value.trim()).into()))
}

fn parse_assumption(text: &str) -> Option<Assumption> {
    let keywords =
        [("true", Assumption::Truth(true)), ("false", Assumption::Truth(false)), ("fail", Assumption::StepFailure)];
    keywords.into_iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(text)).map(|(_, assumption)| assumption)
}

fn parse_filter(text: &str) -> Option<TimelineFilter> {
    match text {
        "" | "off" => None,
        "writes" => Some(TimelineFilter::Writes),
        "failures" => Some(TimelineFilter::Failures),
        "hazards" => Some(TimelineFilter::Hazards),
        state => Some(TimelineFilter::State(state.into())),
    }
}

/// Parses the name of a checkpoint or a fork. Returns `Ok(None)` if `text` is empty.
fn parse_name(text: &str) -> Result<Option<Name>> {
    match MomentSelector::parse_argument(text) {
        Some(MomentSelector::Checkpoint(name)) => Ok(Some(name)),
        _ if text.is_empty() => Ok(None),
        _ => Err(Error::new(ErrorKind::Usage, format!("`goto` would parse {text} as a moment or a row"))
            .with_hint("choose another name")),
    }
}

fn parse_rename_command(text: &str) -> Result<Option<Command>> {
    let split_at_space = || text.split_once(' ').map(|(selector, name)| (selector.to_owned(), name));
    let Some((selector, name)) = parse_leading_string(text).or_else(split_at_space) else { return Ok(None) };
    Ok(parse_name(name.trim())?.map(|name| Command::Rename(selector, name)))
}

fn parse_visit_command(text: &str, direction: Option<Direction>) -> Option<Command> {
    to_non_empty(text)
        .map(|id| Command::Visit(VisitRequest { state: unquote_text(id).into(), call_site: None, direction }))
}

fn parse_only_target(text: &str) -> Option<OnlyTarget> {
    match MomentSelector::parse_argument(text) {
        Some(MomentSelector::Row(row)) => Some(OnlyTarget::Row(row)),
        _ => to_non_empty(text).map(|id| OnlyTarget::State(id.into())),
    }
}

fn parse_approval_command(action: ApprovalAction, text: &str) -> Result<Option<Command>> {
    Approver::parse_arguments(text).map(|(rest, approver)| rest.is_empty().then_some(Command::Decide(action, approver)))
}

const RUN: &str = "Run the program";
const NAVIGATE: &str = "Move through the run";
const STOP: &str = "Choose where it stops";
const INSPECT: &str = "Find out why";
const CHANGE: &str = "Rewind and try something else";
const EDIT: &str = "Edit the program";
const EXPLORE: &str = "Compare runs and reach other states";
const DECIDE: &str = "Approve and decide";
const TEACH: &str = "Teach a fix";
const LIVE: &str = "Work on a live app";
const SCREEN: &str = "Adjust the screen";

pub const PANE_NAMES: &[&str] =
    &["graph", "state", "guards", "timeline", "source", "records", "problems", "screen", "network"];

#[rustfmt::skip]
pub static COMMANDS: &[CommandSpec] = &[
    build_spec([RUN, "s", "step", "[N]"], "Run one state, or N. In the past, replay them.",
        |text| Ok(parse_repeat_count(text).map(Command::Step))),
    build_spec([RUN, "n", "next", ""], "Run one state, and all of a loop or call.",
        |_| Ok(Some(Command::Next))),
    build_spec([RUN, "o", "out", ""], "Run to the end of this row or subflow.",
        |_| Ok(Some(Command::Out))),
    build_spec([RUN, "c", "continue", ""], "Run to a breakpoint, a hazard, a halt or the end.",
        |_| Ok(Some(Command::Continue(Direction::Forward)))),
    build_spec([RUN, "C", "reverse", ""], "Go back to a breakpoint, a hazard or the start.",
        |_| Ok(Some(Command::Continue(Direction::Backward)))),
    build_spec([NAVIGATE, "←", "back", "[N]"], "Move the cursor back one moment, or N.",
        |text| Ok(parse_repeat_count(text).map(|count| Command::MoveCursor(Direction::Backward, count)))),
    build_spec([NAVIGATE, "→", "forward", "[N]"], "Move the cursor forward one moment, or N. Runs nothing.",
        |text| Ok(parse_repeat_count(text).map(|count| Command::MoveCursor(Direction::Forward, count)))),
    build_spec([NAVIGATE, "g", "goto", "N[@FORK]|NAME|row N[.M]|start|end"], "Go to a moment, a checkpoint or the start of a row.",
        |text| Ok(MomentSelector::parse_argument(text).map(Command::Goto))).with_completion(CompletionKind::Moments),
    build_spec([NAVIGATE, "", "select", "ID"], "Select a state in the Graph.",
        |text| Ok(to_non_empty(text).map(|id| Command::Ui(UiCommand::Select(unquote_text(id)))))).with_completion(CompletionKind::States(&[])),
    build_spec([NAVIGATE, "", "visit", "ID"], "Go to a state's latest visit. Enter does, for the selected state.",
        |text| Ok(parse_visit_command(text, None))).with_completion(CompletionKind::States(&[])),
    build_spec([NAVIGATE, "[", "visit-back", "ID"], "Go to a state's previous visit. The key takes the selected state.",
        |text| Ok(parse_visit_command(text, Some(Direction::Backward)))).with_completion(CompletionKind::States(&[])),
    build_spec([NAVIGATE, "]", "visit-next", "ID"], "Go to a state's next visit. The key takes the selected state.",
        |text| Ok(parse_visit_command(text, Some(Direction::Forward)))).with_completion(CompletionKind::States(&[])),
    build_spec([NAVIGATE, "f", "failure", ""], "Go to the next failure or hazard.",
        |_| Ok(Some(Command::Failure(Direction::Forward)))),
    build_spec([NAVIGATE, "F", "failure-back", ""], "Go to the previous failure or hazard.",
        |_| Ok(Some(Command::Failure(Direction::Backward)))),
    build_spec([NAVIGATE, "/", "search", "TEXT"], "Go to the next moment whose line in the timeline has this text.",
        |text| Ok(to_non_empty(text).map(|text| Command::Search(Some(unquote_text(text)))))),
    build_spec([NAVIGATE, "N", "again", ""], "Search again.",
        |_| Ok(Some(Command::Search(None)))),
    build_spec([NAVIGATE, "", "filter", "[writes|failures|hazards|ID]"], "Show only these moments in the timeline, or all again.",
        |text| Ok(Some(Command::Filter(parse_filter(text))))).with_completion(CompletionKind::States(&["writes", "failures", "hazards", "off"])),
    build_spec([STOP, "", "break", "[WHERE [hit N[+]] [if PREDICATE]]"], "Stop at an ID, `row N`, `write`, `guard` or `handled`; or list.",
        |text| Ok(Some(Command::Break(to_non_empty(text).map(Breakpoint::parse_arguments).transpose()?)))).with_completion(CompletionKind::States(&["row", "write", "guard", "handled"])),
    build_spec([STOP, "b", "toggle", "ID"], "Set or remove a breakpoint on the selected state.",
        |text| Ok(to_non_empty(text).map(|id| Command::Toggle(id.into())))).with_completion(CompletionKind::States(&[])),
    build_spec([STOP, "", "delete", "[WHERE|N]"], "Remove a breakpoint, or all.",
        |text| Ok(Some(Command::Delete(to_non_empty(text).map(str::to_owned))))).with_completion(CompletionKind::States(&["row", "write", "guard", "handled"])),
    build_spec([STOP, "", "allow", "KIND|all"], "Do not stop for this kind of hazard.",
        |text| Ok(HazardSet::from_name(text).map(Command::Allow))).with_completion(CompletionKind::Hazards),
    build_spec([INSPECT, "w", "why", ""], "Explain this moment.",
        |_| Ok(Some(Command::Why))),
    build_spec([INSPECT, "=", "eval", "PREDICATE"], "Evaluate a predicate at this moment.",
        |text| to_non_empty(text).map(|text| parse_predicate(text).map(Command::Eval)).transpose()).with_completion(CompletionKind::Params),
    build_spec([INSPECT, "", "watch", "[PREDICATE]"], "Watch a predicate, or evaluate all watches.",
        |text| Ok(Some(Command::Watch(to_non_empty(text).map(parse_predicate).transpose()?)))).with_completion(CompletionKind::Params),
    build_spec([INSPECT, "", "unwatch", "[N]"], "Remove a watch, or all.",
        |text| Ok(parse_optional_number(text).map(Command::Unwatch))),
    build_spec([INSPECT, "", "where", ""], "Show the position and the stack.",
        |_| Ok(Some(Command::Where))),
    build_spec([INSPECT, "", "report", ""], "Show this fork's result.",
        |_| Ok(Some(Command::Report))),
    build_spec([CHANGE, "r", "rewind", "[N|NAME|row N[.M]]"], "Start a fork at this moment. At a halt, try again.",
        |text| Ok(to_non_empty(text).map_or(Some(None), |text| MomentSelector::parse_argument(text).map(Some)).map(Command::Rewind))).with_completion(CompletionKind::Moments),
    build_spec([CHANGE, "m", "checkpoint", "NAME"], "Name this moment.",
        |text| Ok(parse_name(text)?.map(Command::Checkpoint))),
    build_spec([CHANGE, "K", "forks", "[N|NAME]"], "Pick from the forks and checkpoints, or switch to one.",
        |text| Ok(Some(Command::Forks(to_non_empty(text).map(unquote_text))))).with_completion(CompletionKind::Forks),
    build_spec([CHANGE, "", "rename", "N|NAME NEW"], "Name a fork, or rename a fork or a checkpoint.",
        parse_rename_command).with_completion(CompletionKind::Forks),
    build_spec([CHANGE, "", "drop", "N|NAME"], "Delete a checkpoint, or a fork that has sent no write.",
        |text| Ok(to_non_empty(text).map(|text| Command::Drop(unquote_text(text))))).with_completion(CompletionKind::Forks),
    build_spec([CHANGE, "l", "last", ""], "Open this program's latest stored run.",
        |_| Ok(Some(Command::Ui(UiCommand::Last)))),
    build_spec([CHANGE, "", "set", "NAME=VALUE"], "Change a parameter. In the past, that starts a fork.",
        |text| Ok(parse_assignment(text))).with_completion(CompletionKind::Params),
    build_spec([CHANGE, "", "assume", "true|false|fail"], "Force the current guard's verdict, or fail the step, on a forced fork.",
        |text| Ok(parse_assumption(text).map(Command::Assume))).with_completion(CompletionKind::Keywords(&["true", "false", "fail"])),
    build_spec([CHANGE, "", "backend", "FLAGS"], "Continue with `--url URL`, `--app FILE` or `--dry`, or with other inputs.",
        |text| to_non_empty(text).map(|text| RunFlags::parse_line(text).map(|flags| Command::Backend(Box::new(flags)))).transpose()).with_completion(CompletionKind::Keywords(&["--url", "--config", "--via", "--headed", "--app", "--dry", "--worklist", "--param"])),
    build_spec([EDIT, "e", "edit", "[LINE]"], "Open the program in your editor. Each save is loaded.",
        |text| Ok(parse_optional_number(text).map(|line| Command::Ui(UiCommand::Edit(line))))),
    build_spec([EDIT, "", "reload", "[FILE]"], "Load the files again, or another program.",
        |text| Ok(Some(Command::Reload(parse_path(text).map(Into::into))))).with_completion(CompletionKind::Paths),
    build_spec([EDIT, "x", "fix", "[N]"], "Make the edit that `why` suggests, in the program's file.",
        |text| Ok(parse_optional_number(text).map(Command::Fix))),
    build_spec([EDIT, "G", "guard", "[of ID [edge N]] PREDICATE|none"], "Replace the current guard, or another, in the program's file.",
        |text| to_non_empty(text).map(|text| GuardEdit::parse_arguments(text).map(Command::Guard)).transpose()).with_completion(CompletionKind::Params),
    build_spec([EDIT, "u", "undo", ""], "Revert the debugger's last edit.",
        |_| Ok(Some(Command::Undo))),
    build_spec([EDIT, "d", "review", ""], "Show where the edit first changes this fork, and the safety gate's concerns.",
        |_| Ok(Some(Command::Review))),
    build_spec([EDIT, "R", "redo", ""], "Rewind to where an edit first matters, and continue.",
        |_| Ok(Some(Command::Redo))),
    build_spec([EDIT, "", "confirm", ""], "Accept the safety gate's concerns, for a live app.",
        |_| Ok(Some(Command::Confirm))),
    build_spec([EDIT, "", "seal", "[DIR]"], "Seal the bundle for OpenAdapt, in place or in a new directory.",
        |text| Ok(Some(Command::Seal(parse_path(text).map(Into::into))))).with_completion(CompletionKind::Paths),
    build_spec([EXPLORE, "D", "diff", "[RUN|N]"], "Compare with a run or a fork; again, show the next difference.",
        |text| Ok(Some(Command::Diff(parse_path(text))))).with_completion(CompletionKind::Paths),
    build_spec([EXPLORE, "", "coverage", "[RUN...|off]"], "Show what this run, and others, have exercised.",
        |text| Ok(parse_paths(text).map(Command::Coverage))).with_completion(CompletionKind::Keywords(&["off"])),
    build_spec([EXPLORE, "p", "path", "ID"], "Show the shortest path to a state. The key takes the selected one.",
        |text| Ok(to_non_empty(text).map(|id| Command::Path(id.into())))).with_completion(CompletionKind::States(&[])),
    build_spec([EXPLORE, "", "walk", "ID"], "Follow that path, on a forced fork.",
        |text| Ok(to_non_empty(text).map(|id| Command::Walk(id.into())))).with_completion(CompletionKind::States(&[])),
    build_spec([EXPLORE, "", "only", "ID|row N[.M]"], "Run one state or one row alone, on a forced fork.",
        |text| Ok(parse_only_target(text).map(Command::Only))).with_completion(CompletionKind::States(&["row"])),
    build_spec([DECIDE, "a", "answer", "OPTION [--role R] [--evidence ID=X]"], "Decide the business decision that is next.",
        |text| Approver::parse_arguments(text).map(|(option, approver)| to_non_empty(&option).map(|option| Command::Decide(ApprovalAction::Answer(unquote_text(option).into()), approver)))).with_completion(CompletionKind::Options),
    build_spec([DECIDE, "A", "approve", "[--by NAME] [--note TEXT]"], "Let the run continue past a halt, a hazard or a model's choice.",
        |text| parse_approval_command(ApprovalAction::Approve, text)),
    build_spec([DECIDE, "", "decline", "[--role R] [--note TEXT]"], "Refuse that, or the decision.",
        |text| parse_approval_command(ApprovalAction::Decline, text)),
    build_spec([DECIDE, "", "approvals", ""], "List this run's approvals, answers and refusals.",
        |_| Ok(Some(Command::Approvals))),
    build_spec([TEACH, "L", "teach", "[off]"], "At a halt, start demonstrating a fix on the app; or cancel.",
        |text| Ok([("", TeachCommand::Begin), ("off", TeachCommand::End)].into_iter().find(|(keyword, _)| *keyword == text).map(|(_, command)| Command::Teach(command)))).with_completion(CompletionKind::Keywords(&["off"])),
    build_spec([TEACH, "", "pick", "N|LABEL"], "Click a control. Enter in the Screen pane does too.",
        |text| Ok(to_non_empty(text).map(|text| Command::Teach(TeachCommand::Pick(unquote_text(text)))))),
    build_spec([TEACH, "", "type", "TEXT"], "Type into the field that has the focus.",
        |text| Ok(to_non_empty(text).map(|text| Command::Teach(TeachCommand::Type(unquote_text(text)))))),
    build_spec([TEACH, "", "press", "KEY"], "Press a key, such as Escape or Tab.",
        |text| Ok(to_non_empty(text).map(|key| Command::Teach(TeachCommand::Press(key.to_owned()))))).with_completion(CompletionKind::Keywords(&["Escape", "Enter", "Tab"])),
    build_spec([TEACH, "", "mend", "N|LABEL"], "Give the halted step this control as its target.",
        |text| Ok(to_non_empty(text).map(|text| Command::Teach(TeachCommand::Mend(unquote_text(text)))))),
    build_spec([TEACH, "P", "propose", "[RUN...]"], "Show the smallest patch, checked against this run and others.",
        |text| Ok(parse_paths(text).map(|runs| Command::Teach(TeachCommand::Propose(runs))))).with_completion(CompletionKind::Paths),
    build_spec([TEACH, "Y", "accept", ""], "Write that patch into the program.",
        |_| Ok(Some(Command::Teach(TeachCommand::Accept)))),
    build_spec([LIVE, "t", "aim", ""], "Run the next step up to its input: the target is found, and nothing sent.",
        |_| Ok(Some(Command::Aim))),
    build_spec([LIVE, "", "hold", "first|writes|all|off"], "Choose the steps at which a run pauses before input.",
        |text| Ok(HoldMode::from_name(text).map(Command::Hold))).with_completion(CompletionKind::Keywords(&HoldMode::NAMES)),
    build_spec([LIVE, "W", "writes", ""], "List the writes sent to the app, on any fork.",
        |_| Ok(Some(Command::Writes))),
    build_spec([LIVE, "X", "reject", "[REASON]"], "Leave the current row out, restore the app, and start the next row.",
        |text| Ok(Some(Command::Reject((!text.is_empty()).then(|| text.into()))))),
    build_spec([LIVE, "", "skip", ""], "Skip the next rows whose writes are all sent and confirmed.",
        |_| Ok(Some(Command::Skip))),
    build_spec([LIVE, "", "consent", "again|done|skip|undo|compensate N | here"], "Resolve write N, or continue from the current screen.",
        |text| Ok(parse_consent(text).map(Command::Consent))),
    build_spec([LIVE, "", "repeatable", "ID"], "Mark a step, such as a sign-in, as safe to send again; or unmark it.",
        |text| Ok(to_non_empty(text).map(|id| Command::Repeatable(id.into())))).with_completion(CompletionKind::States(&[])),
    build_spec([LIVE, "", "healed", "DIR"], "Write the bundle, with this fork's heals, to a new directory.",
        |text| Ok(parse_path(text).map(|path| Command::SaveHealed(path.into())))).with_completion(CompletionKind::Paths),
    build_spec([SCREEN, "", "pane", "NAME"], "Go to a pane. Keys 1 to 9 do too.",
        |text| Ok(PANE_NAMES.contains(&text).then(|| Command::Ui(UiCommand::Pane(text.to_owned()))))).with_completion(CompletionKind::Keywords(PANE_NAMES)),
    build_spec([SCREEN, "v", "picture", ""], "Show the Screen pane's frames as images, or as text again.",
        |_| Ok(Some(Command::Ui(UiCommand::Picture)))),
    build_spec([SCREEN, "O", "open", ""], "Open this moment's frame in the system's viewer.",
        |_| Ok(Some(Command::Ui(UiCommand::Open)))),
    build_spec([SCREEN, "M", "models", ""], "Fetch the OCR models, if they are not installed.",
        |_| Ok(Some(Command::Models))),
    build_spec([SCREEN, "T", "theme", "[NAME|FILE]"], "Switch to a theme, or to the next.",
        |text| Ok(Some(Command::Ui(UiCommand::Theme(to_non_empty(text).map(unquote_text)))))).with_completion(CompletionKind::Themes),
    build_spec([SCREEN, "", "mouse", ""], "Turn the mouse off, to select text, or on again.",
        |_| Ok(Some(Command::Ui(UiCommand::Mouse)))),
    build_spec([SCREEN, "?", "help", ""], "List the commands, keys, symbols and terms.",
        |_| Ok(Some(Command::Help))),
    build_spec([SCREEN, "q", "quit", ""], "Quit. The run is saved.",
        |_| Ok(Some(Command::Ui(UiCommand::Quit)))),
];
