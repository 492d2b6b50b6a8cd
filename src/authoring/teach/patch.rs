//! Writes taught actions into a program, as the smallest patch that applies where the run halted.

use serde_json::{Value, json};

use super::TaughtAction;
use crate::base::Result;
use crate::base::text::{generate_unique_name, quote_json};
use crate::program::{Program, ProgramEditor, State};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PatchKind {
    /// One click or Escape, sent whenever the marker is on the screen.
    Interstitial,
    /// A branch before the state.
    Branch,
    /// A handler for the state, whose last step repeats the state's checks.
    Handler,
}

pub struct PatchWriter<'a> {
    pub program: &'a Program,
    pub state: &'a State,
    pub marker: &'a str,
    pub actions: &'a [TaughtAction],
}

impl PatchWriter<'_> {
    /// Returns an id that ends in `suffix`, or in `suffix` and a number, and that no state or step uses.
    fn generate_id(&self, suffix: &str) -> String {
        generate_unique_name(&format!("{}_{suffix}", self.state.id), '_', |id| {
            self.program.find_state_or_step(id).is_some()
        })
    }

    fn build_step(&self, action: &TaughtAction, id: &str, edit: &mut ProgramEditor) -> Result<Value> {
        let halted_step = edit.get_value(&edit.build_path(&self.state.id, &["step"])?).clone();
        let mut step = action.build_step(halted_step, |target| target.build_anchor_for_edit(edit));
        step["id"] = json!(id);
        Ok(step)
    }

    pub fn write_patch(&self, patch_kind: PatchKind, edit: &mut ProgramEditor) -> Result<()> {
        let [present, absent] =
            ["text", "text_absent"].map(|kind| edit.build_predicate(&format!("{kind} {}", quote_json(self.marker))));
        let present = present?;
        let absent = absent?;
        let state_id = &*self.state.id;
        if patch_kind == PatchKind::Interstitial {
            let step = self.build_step(&self.actions[0], "", edit)?;
            let (key, dismissal) = if step["key"].is_string() {
                ("dismiss_key", &step["key"])
            } else {
                ("dismiss_anchor", &step["anchor"])
            };
            let mut interstitials =
                edit.get_value(&["interstitials".to_owned()]).as_array().cloned().unwrap_or_default();
            interstitials.push(json!({"name": self.marker, "detect": present, key: dismissal, "risk": "reversible", "consequential": false, "clearance": absent}));
            return edit.set_value(&["interstitials".to_owned()], &json!(interstitials));
        }
        let branch_id = self.generate_id("if_marked");
        let halt_id = self.generate_id("failed");
        let ids: Vec<_> =
            (1..=self.actions.len()).map(|step_number| self.generate_id(&format!("taught_{step_number}"))).collect();
        match patch_kind {
            PatchKind::Handler => edit.set_state_field(state_id, "on_exception", &json!(branch_id))?,
            _ => edit.redirect_edges(state_id, &branch_id)?,
        }
        let fallback_id = if patch_kind == PatchKind::Handler { &halt_id } else { state_id };
        edit.add_state(state_id, &json!({"id": branch_id, "kind": "branch", "transitions": [{"guard": present, "target": ids[0]}, {"target": fallback_id}]}))?;
        for (index, (action, id)) in self.actions.iter().zip(&ids).enumerate() {
            let mut step = self.build_step(action, id, edit)?;
            let transitions = match ids.get(index + 1) {
                None if patch_kind == PatchKind::Handler => {
                    for key in ["expect", "effects"] {
                        let checks = edit.get_value(&edit.build_path(state_id, &["step", key])?);
                        if !checks.is_null() {
                            step[key] = checks.clone();
                        }
                    }
                    Some(edit.get_value(&edit.build_path(state_id, &["transitions"])?).clone())
                        .filter(|edges| !edges.is_null())
                        .unwrap_or(json!([]))
                }
                next => json!([{"target": next.map_or(state_id, String::as_str)}]),
            };
            edit.add_state(state_id, &json!({"id": id, "kind": "action", "step": step, "transitions": transitions}))?;
        }
        if patch_kind == PatchKind::Handler {
            edit.add_state(state_id, &json!({"id": halt_id, "kind": "terminal", "outcome": "halt", "reason": format!("{state_id} failed, on a screen that nobody has taught")}))?;
        }
        Ok(())
    }
}
