//! The fuzzy finders: of commands, checkpoints and states, and of states alone.

use super::picker::Picker;
use super::settings::KeyBindings;
use crate::base::text::quote_json;
use crate::base::{Line, TextRole};
use crate::debugger::view::View;
use crate::debugger::{ActionMode, COMMANDS, ListItem};
use crate::program::{Program, State};

fn build_line(name: &str, description: &str) -> Line {
    Line::new(TextRole::Strong, format!("{name:<15} ")).with_span(TextRole::Muted, description)
}

fn iter_state_items(program: &Program) -> impl Iterator<Item = ListItem> {
    let build_item = |state: &State| {
        let graph_name = program.find_subflow_name(&state.id).map_or("main", |subflow| subflow);
        let line = build_line(&state.id, state.get_step().map_or("", |step| &step.intent));
        ListItem::from_line(line.with_annotation(TextRole::Value, format!("state in {graph_name}")))
            .with_default_action("select", format!("select {}", quote_json(&state.id)), ActionMode::Run)
    };
    program.states.values().map(build_item)
}

pub fn build_palette(view: &View, key_bindings: &KeyBindings) -> Picker {
    let commands = COMMANDS.iter().map(|spec| {
        let line = build_line(spec.name, spec.help).with_annotation(TextRole::Accent, key_bindings.get_bound_key(spec));
        ListItem::from_line(line).with_default_action("run", spec.name, ActionMode::Run)
    });
    let checkpoints = view.checkpoints.iter().flat_map(|name| {
        [("goto", "Go to this checkpoint."), ("rewind", "Start a fork at this checkpoint.")].map(|(verb, help)| {
            let command_line = format!("{verb} {name}");
            ListItem::from_line(build_line(&command_line, help)).with_default_action(
                "run",
                command_line,
                ActionMode::Run,
            )
        })
    });
    let items = commands.chain(checkpoints).chain(iter_state_items(&view.displayed_setup.program));
    Picker::from_candidates("Commands and states", items.collect(), None)
}

/// Its last item searches the timeline for the query instead.
pub fn build_state_finder(view: &View) -> Picker {
    let build_search_item = |query: &str| {
        let command_line = format!("search {}", quote_json(query));
        ListItem::from_line(build_line(&command_line, "Find this text in the timeline.")).with_default_action(
            "search",
            command_line,
            ActionMode::Run,
        )
    };
    Picker::from_candidates(
        "States",
        iter_state_items(&view.displayed_setup.program).collect(),
        Some(build_search_item),
    )
}
