//! Builds the steps that a teach session runs on the app.

use serde_json::{Value, json};

use crate::base::{Error, ErrorKind, Result};
use crate::debugger::session::Debugger;
use crate::debugger::teach_state::TeachState;
use crate::engine::{Pause, ResumePoint, Secrets};
use crate::program::{ProgramEditor, State, StateKind};

pub(super) fn get_halted_state(debugger: &Debugger) -> Result<&State> {
    let moment = &debugger.run.get_head().moment;
    let id = moment
        .state
        .as_ref()
        .filter(|_| moment.get_halt().is_some() || moment.get_pause() == Some(Pause::TargetProposed));
    id.and_then(|id| debugger.setup.program.get_state(id)).ok_or_else(|| {
        Error::new(ErrorKind::InvalidState, "`teach` needs a halted run").with_hint("`continue` to the halt first")
    })
}

/// Builds a step that types `text`. The value of a parameter or a secret becomes a reference to it.
pub(super) fn build_type_step(debugger: &Debugger, text: &str) -> Value {
    let scope = debugger.setup.build_scope(&debugger.run.get_head().moment.stack);
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    let secret = debugger.setup.program.secrets.iter().find(|name| {
        secrets.get_value(name).is_some_and(|value| text.contains(&**value)) || text == format!("<{name}>")
    });
    match (
        secret,
        scope
            .list_names()
            .into_iter()
            .find(|name| scope.get_value(name) == Some(text) && text != Secrets::MASK || text == format!("<{name}>")),
    ) {
        (Some(name), _) => {
            json!({"intent": format!("type <{name}>"), "action": "type", "param": name, "secret": true})
        }
        (_, Some(name)) => json!({"intent": format!("type <{name}>"), "action": "type", "param": name}),
        _ => json!({"intent": format!("type '{text}'"), "action": "type", "text": text}),
    }
}

/// Returns the halted step's JSON from the program's source.
pub(super) fn read_halted_step(debugger: &Debugger) -> Result<Value> {
    let edit = ProgramEditor::from_program(&debugger.setup.program)?;
    Ok(edit.get_value(&edit.build_path(&get_halted_state(debugger)?.id, &["step"])?).clone())
}

/// Builds a step that sends no input, and evaluates the checks at which the halted state stopped.
pub(super) fn build_probe_step(debugger: &Debugger) -> Result<Value> {
    let state = get_halted_state(debugger)?;
    let halted_step = read_halted_step(debugger)?;
    let mut probe = json!({"id": "lesson", "action": "wait", "timeout_s": 1});
    let is_retry = debugger.teach_state.as_ref().is_some_and(TeachState::is_last_action_retry);
    let keys: &[_] = match debugger.run.get_head().moment.resume_point {
        ResumePoint::Start => &["guard", "wait_until", "anchor"],
        // The effects were verified when the step was retried.
        _ if is_retry => &["expect"],
        _ => &["expect", "effects"],
    };
    for key in keys.iter().filter(|key| !halted_step[**key].is_null()) {
        probe[*key] = halted_step[*key].clone();
    }
    // A step that sends no input cannot satisfy a check for a change.
    let is_change_check = |check: &Value| {
        ["url_changed", "title_changed", "new_tab_opened"].iter().any(|kind| check == kind || check["kind"] == *kind)
    };
    if let Some(checks) = probe.get_mut("expect").and_then(Value::as_array_mut) {
        checks.retain(|check| !is_change_check(check));
    }
    if matches!(state.kind, StateKind::Branch) {
        probe["guard"] = json!(
            state
                .edges
                .iter()
                .filter_map(|edge| Some(format!("({})", edge.guard.as_ref()?)))
                .collect::<Vec<_>>()
                .join(" or ")
        );
    }
    Ok(probe)
}
