//! Checks a step's effects by the rules of the run's verifier.

use super::check_execution::EvaluatedCheck;
use super::page_evidence::find_partial_field;
use super::state_execution::StateExecution;
use super::{Basis, CheckId, CheckResult, Evaluation, Fact, RecordValue, Stop, Truth, VerifierFact, VerifierKind};
use crate::program::{Effect, State, Step};

impl<'a> StateExecution<'a> {
    /// True if the effects of `step` are read back from the screen, and not from a record store.
    pub(super) fn uses_screen_verifier(&mut self, step: &Step) -> bool {
        match (self.context.inputs.policy.verifier, self.backend.get_live_app()) {
            (VerifierKind::Screen, _) => true,
            (VerifierKind::Absent, Some(_)) => {
                let reloads_record = |effect| step.find_readback(effect).is_some_and(|spec| spec.reloads_record);
                !self.by_api && step.effects.iter().all(reloads_record)
            }
            // A replay has a verifier if the recorded moment had one.
            (VerifierKind::Absent, None) => self.backend.get_record_store().is_some(),
            (VerifierKind::Backend | VerifierKind::Store | VerifierKind::Session, _) => false,
        }
    }

    /// Checks `effect`, which is the subject of `check_id` in `step`. On a live app no result is forced or recalled.
    pub(super) fn run_effect_check(
        &mut self,
        state: &'a State,
        step: &Step,
        check_id: CheckId,
        effect: &Effect,
    ) -> Result<EvaluatedCheck<'a>, Stop> {
        let Some(app) = self.backend.get_live_app() else { return self.run_check(state, check_id) };
        let (rules, spec) = (app.get_verifier_rules().clone(), step.find_readback(effect).cloned());
        let start_time = self.backend.get_time();
        if self.uses_screen_verifier(step) {
            let truth = self.read_back_effect(check_id, effect, &spec.unwrap_or_default(), &rules)?;
            self.record_fact(Fact::Checked(CheckResult {
                check_id,
                truth,
                basis: Basis::Evidence,
                screen_index: self.get_screen_index(),
                records_version: None,
                poll_count: 1,
                wait_seconds: (self.backend.get_time() - start_time) as f32,
            }));
            return Ok(EvaluatedCheck { truth, evaluation: Evaluation::Undecided });
        }
        let unused_seconds = rules.max_wait_seconds.map_or(0.0, |limit| (effect.timeout - limit).max(0.0));
        let mut evaluated = self.run_check_since(start_time - unused_seconds, state, check_id)?;
        if let (Some(rule), Evaluation::Effect(_, result), Truth::True) =
            (rules.freshness, &evaluated.evaluation, evaluated.truth)
            && let Some(app) = self.backend.get_live_app()
            && let Some(time) = rule.find_stale_time(&result.counted_rows, app.get_current_time())
        {
            let time = (*time != RecordValue::Null).then(|| time.to_text().into());
            self.mark_indeterminate(&mut evaluated, VerifierFact::StaleRecord { check_id, rule, time });
        }
        if self.context.inputs.policy.verifier == VerifierKind::Session
            && evaluated.truth != Truth::Unknown
            && let (Evaluation::Effect(bound, _), Some(records)) =
                (&evaluated.evaluation, self.backend.get_cached_records())
        {
            let partial_field = find_partial_field(bound, records);
            if partial_field.is_some() || evaluated.is_true() && records.list_rows().is_empty() {
                self.mark_indeterminate(&mut evaluated, VerifierFact::InconclusivePage { check_id, partial_field });
            }
        }
        Ok(evaluated)
    }

    /// Makes the latest check, which gave `evaluated`, indeterminate for `reason`.
    fn mark_indeterminate(&mut self, evaluated: &mut EvaluatedCheck, reason: VerifierFact) {
        evaluated.truth = Truth::Unknown;
        if let Some(Fact::Checked(result)) = self.moment.facts.last_mut() {
            result.truth = Truth::Unknown;
        }
        self.record_fact(reason.into());
    }
}
