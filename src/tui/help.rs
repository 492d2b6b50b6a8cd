//! The items of the help popup: the commands, the interface's keys, the symbols and the terms.

use super::keymap::NAVIGATION_KEYS;
use super::settings::KeyBindings;
use crate::base::{Line, TextRole};
use crate::debugger::{CommandSpec, ListItem, list_commands_by_task, list_essential_commands};

/// Every symbol that the panes use, with its one meaning.
pub const SYMBOLS: [(&str, &str); 20] = [
    ("✓ ✗", "True or passed; false or failed. In the Graph, a step's result in the current row."),
    ("? · ↷", "Unknown or unfinished; not reached; skipped."),
    ("◀ decides", "The clause that decided the verdict."),
    ("■■■■·│·", "A text's score, against the threshold of 0.80."),
    ("○ ◇ ◈", "An action; a branch; a business decision."),
    ("↻ ▣ □", "A loop; a call; a terminal state."),
    ("×12", "The state's visits up to the cursor, in the call that it is drawn in."),
    ("▶", "The state that runs next."),
    ("❯", "The selected item, state or source line."),
    ("● ◉", "A breakpoint; one with a condition or a hit count."),
    ("▾ ◂ ▸", "The direction of an edge."),
    ("┄", "An edge to a handler."),
    ("⊞", "A folded loop or call."),
    ("W !", "A write; a hazard or a warning."),
    ("◆ ┿", "On the Timeline's strip: the cursor; the start of a row."),
    ("▁▂▃▄▅", "On the strip: the density of writes, where they are too many to mark."),
    ("⚑", "A named checkpoint."),
    ("*", "A parameter whose value changed in this moment."),
    ("+ - ⊕", "A line or a record that is new; one that is gone; the point of a click."),
    ("✎ ⚠ »", "The result of your edit; a concern of the safety gate; advice."),
];

const TERMS: [(&str, &str); 10] = [
    ("state", "One node of the program: an action, a branch, a loop, a call or an end."),
    ("guard", "A test that must be true before a step acts or an edge is taken. Its parts are clauses."),
    ("moment", "One state, run once. Moments are numbered from #1."),
    ("cursor", "The moment that the panes show. Moving it runs nothing."),
    ("row", "One pass of a loop. Row 3.2 is row 2 of the loop inside row 3."),
    ("fork", "One branch of the run. Rewinding starts another, and erases nothing."),
    ("checkpoint", "A moment that you have named."),
    ("write", "A step that changes the app's records."),
    ("hazard", "A verdict that OpenAdapt would give too, but that is dangerous."),
    ("safety gate", "The check for what an edit newly lets a write do."),
];

pub(super) fn list_definitions(title: &str, definitions: &[(&str, &str)]) -> Vec<ListItem> {
    let build_item = |(term, definition): &(&str, &str)| {
        ListItem::from_line(
            Line::new(TextRole::Text, definition).with_prefix(TextRole::Strong, &format!("    {term:<13}")),
        )
    };
    std::iter::once(ListItem::from_heading(title)).chain(definitions.iter().map(build_item)).collect()
}

pub(super) fn list_help_items(key_bindings: &KeyBindings) -> Vec<ListItem> {
    let format_key = |spec: &CommandSpec| key_bindings.get_bound_key(spec);
    [
        list_essential_commands(&format_key),
        list_definitions("Use the interface", &NAVIGATION_KEYS),
        list_commands_by_task(&format_key),
        list_definitions("Symbols", &SYMBOLS),
        list_definitions("Terms", &TERMS),
    ]
    .concat()
}
