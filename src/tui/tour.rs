//! The hint line that guides a new user through the first sample. It depends on the run's state, not on key presses,
//! so it is correct whichever commands led there.

use super::settings::KeyBindings;
use crate::base::{ForkId, Line, TextRole};
use crate::debugger::view::View;
use crate::engine::Stop;

#[derive(Default)]
pub struct Tour {
    pub has_opened_why: bool,
}

impl Tour {
    pub fn format_hint(&self, view: &View, key_bindings: &KeyBindings) -> Line {
        let is_past = view.position.moment < view.last_moment_id;
        let is_fixed = !view.current_setup.program.source.text.contains("Flga");
        let [edit_key, redo_key, fix_key, why_key, continue_key, step_key] =
            ["edit", "redo", "fix", "why", "continue", "step"].map(|name| key_bindings.format_shortcut(name));
        let fix_instruction = format!("to change \"Flga\" to \"Flag\", or {edit_key} for your editor.");
        let (stage, prefix, key, suffix) = match &view.stop {
            _ if view.has_load_error => ("3/4 Edit", "That save has an error. Press", &*edit_key, "and fix it."),
            Some(Stop::Success) => {
                ("Done", "Press", "7", "for the safety gate, a check of what your edit lets a step save.")
            }
            Some(Stop::Halt(_)) if view.is_cause_fixed => {
                ("4/4 Rewind", "The new guard is true. Press", &*redo_key, "to go back before it and resume.")
            }
            Some(Stop::Halt(_)) if self.has_opened_why => ("3/4 Edit", "Press", &*fix_key, &*fix_instruction),
            Some(Stop::Halt(_)) => {
                ("2/4 Why", "A guard, the test before a step, was false. Press", &*why_key, "to see why.")
            }
            _ if is_past => ("History", "This is the past, where nothing runs. Press", "End", "to return."),
            _ if is_fixed && view.position.fork > ForkId::FIRST => {
                ("4/4 Rewind", "This is a fork, a new branch of the run. Press", &*continue_key, "to resume.")
            }
            _ if view.last_moment_id < 4 => {
                ("1/4 Step", "Press", &*step_key, "a few times. Each runs one state, a node of the Graph.")
            }
            _ => ("1/4 Step", "Each # is a moment, one run of a state. Press", &*continue_key, "to continue."),
        };
        Line::new(TextRole::Accent, format!(" {stage}  "))
            .with_span(TextRole::Text, format!("{prefix} "))
            .with_span(TextRole::Warning, key)
            .with_span(TextRole::Text, format!(" {suffix}"))
    }
}
