//! An action that the user demonstrated, and its conversion to a step.

use serde_json::{Value, json};

use crate::analysis::TargetControl;

/// One action that the user demonstrated.
#[derive(Clone)]
pub enum TaughtAction {
    /// The `bool` is true if the click was observed to write.
    Click(Box<TargetControl>, bool),
    /// Sends the halted step's input again.
    RepeatStep,
    /// A typing step as JSON, with the keys that specify the text.
    Type(Value),
    Press(String),
}

impl TaughtAction {
    /// Converts the action to a step as JSON, without assigning an id.
    pub fn build_step(&self, halted_step: Value, build_anchor: impl FnOnce(&TargetControl) -> Value) -> Value {
        match self {
            Self::Click(target, wrote) => {
                let risk = if *wrote { "irreversible" } else { "reversible" };
                json!({"intent": format!("click '{}'", target.control.label), "action": "click", "anchor": build_anchor(target), "risk": risk})
            }
            Self::RepeatStep => halted_step,
            Self::Type(step) => step.clone(),
            Self::Press(key) => json!({"intent": format!("press {key}"), "action": "key", "key": key}),
        }
    }

    pub fn format_intent(&self) -> String {
        self.build_step(json!({"intent": "the halted step, again"}), |_| Value::Null)["intent"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }
}
