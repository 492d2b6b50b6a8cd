//! Queries a recovery model for a target that no rung resolved.

use super::state_execution::StateExecution;
use super::{CheckId, Control, ControlEvidence, Fact, ModelCall, ModelChoice, Pause, Rung, RungAttempt, Stop};
use crate::base::Name;
use crate::base::text::format_count;
use crate::program::{Anchor, Step, StepAction};

/// Returns the intent of `step`, with the label of `anchor` appended if the intent does not contain it.
fn format_intent(step: &Step, anchor: &Anchor) -> String {
    let label = anchor.text.as_ref().or(anchor.locator.as_ref().and_then(|locator| locator.name.as_ref()));
    label
        .filter(|label| !step.intent.contains(&***label))
        .map_or(step.intent.to_string(), |label| format!("{} '{label}'", step.intent))
}

impl StateExecution<'_> {
    fn list_candidates(&mut self, step: &Step) -> Vec<Control> {
        let mut controls = self.backend.list_controls();
        let secrets = self.context.secrets;
        let needs_field = matches!(step.action, StepAction::Type { .. }) && self.backend.is_live();
        controls.retain(|control| !control.label.is_empty() && (control.is_field || !needs_field));
        controls.iter_mut().for_each(|control| secrets.mask_control(control));
        controls
    }

    /// Returns the control that the model chooses instead of `anchor`. A retry reuses the previous attempt's call.
    pub(super) fn query_model(&mut self, step: &Step, anchor: &Anchor) -> Option<Control> {
        let budget = self.context.model_budget?;
        let controls = self.list_candidates(step);
        if controls.is_empty() {
            return None;
        }
        let has_same_candidates =
            |model_call: &&ModelCall| model_call.candidates.iter().map(|(control, _)| control).eq(&controls);
        let model_call = match self
            .moment
            .find_model_call()
            .or(self.previous_attempt.and_then(|previous| previous.find_model_call()))
            .filter(has_same_candidates)
        {
            Some(model_call) => model_call.clone(),
            // At most one call for each moment, even if the page has changed since that call.
            None if self.moment.find_model_call().is_some() => return None,
            None if budget.call_count >= budget.max_call_count => {
                let note = format!(
                    "not called, as the budget of {} is exhausted",
                    format_count(budget.max_call_count, "call")
                );
                let attempt = Box::new(RungAttempt::new(Rung::Model, note));
                self.record_fact(Fact::RungTried { check_id: CheckId::Target, attempt });
                return None;
            }
            None => {
                let labels: Vec<_> = controls.iter().map(|control| control.label.clone()).collect();
                let evidence = ControlEvidence::compare_controls(anchor, &controls, &self.backend.capture_screen());
                let intent = self.context.secrets.mask_text(&format_intent(step, anchor).into());
                let ModelChoice { scores, choice } = budget.model.choose_label(&intent, &labels, &evidence);
                let is_unique_label =
                    |index: &usize| labels.iter().filter(|label| Some(*label) == labels.get(*index)).count() == 1;
                let choice = choice.and_then(|index| {
                    Some(index).filter(is_unique_label).ok_or("its choice is not one control".to_owned())
                });
                let candidates =
                    controls.into_iter().zip(scores.into_iter().map(Some).chain(std::iter::repeat(None))).collect();
                ModelCall {
                    model: budget.model.get_name(),
                    number_and_budget: [budget.call_count + 1, budget.max_call_count],
                    candidates,
                    choice: choice.map(|index| index as u32).map_err(Name::from),
                }
            }
        };
        let chosen = model_call.get_chosen_control().cloned();
        self.moment.facts.retain(|fact| !matches!(fact, Fact::ModelCalled(_)));
        self.record_fact(Fact::ModelCalled(Box::new(model_call)));
        chosen
    }

    /// Pauses unless a write's `control` is approved. Compilers mislabel risk, so submitting a form counts as a write.
    pub(super) fn check_control_approval(&self, step: &Step, control: &Control) -> Result<(), Stop> {
        let is_approved = self.overrides.approved_control.as_ref() == Some(control);
        if (step.is_write() || step.needs_risk_review || control.submits) && !is_approved {
            Err(Pause::TargetProposed.into())
        } else {
            Ok(())
        }
    }
}
