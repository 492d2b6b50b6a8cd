//! The help page.

use serde_json::{Value, json};

use super::list::{ActionMode, ListItem};
use crate::base::{Line, TextRole};
use crate::debugger::command_table::{COMMANDS, CommandSpec};

/// The commands that are enough to step, explain, edit and rewind.
const ESSENTIAL_COMMANDS: [&str; 10] =
    ["step", "continue", "back", "toggle", "why", "edit", "redo", "rewind", "forks", "quit"];

/// Returns the key that is bound to a command.
pub type KeyFormatter<'f> = &'f dyn Fn(&CommandSpec) -> String;

fn build_command_item(spec: &CommandSpec, arguments: &str, format_key: KeyFormatter) -> ListItem {
    let line = Line::new(TextRole::Value, if arguments.is_empty() { String::new() } else { format!("{arguments}  ") })
        .with_span(TextRole::Text, spec.help)
        .with_prefix(TextRole::Strong, &format!("{:<13}", spec.name))
        .with_prefix(TextRole::Accent, &format!("{:>2}  ", format_key(spec)));
    ListItem::from_line(line).with_default_action("run", spec.name, ActionMode::Run)
}

/// Lists the commands that a new user needs, under one heading.
pub fn list_essential_commands(format_key: KeyFormatter) -> Vec<ListItem> {
    let specs = ESSENTIAL_COMMANDS.into_iter().filter_map(CommandSpec::find_by_name);
    std::iter::once(ListItem::from_heading("Start here"))
        .chain(specs.map(|spec| build_command_item(spec, "", format_key)))
        .collect()
}

/// Lists every command with its arguments, under a heading for each task.
pub fn list_commands_by_task(format_key: KeyFormatter) -> Vec<ListItem> {
    let mut items = Vec::new();
    for group in COMMANDS.chunk_by(|a, b| a.group == b.group) {
        items.push(ListItem::from_heading(group[0].group));
        items.extend(group.iter().map(|spec| build_command_item(spec, spec.arguments, format_key)));
    }
    items
}

pub fn build_help_json() -> Value {
    let entries = COMMANDS.iter().map(|spec| json!({"usage": spec.format_usage(), "key": spec.key, "help": spec.help}));
    json!({"commands": entries.collect::<Vec<_>>()})
}
