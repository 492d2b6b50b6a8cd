//! Runs the stages of one step in the runtime's order. The first failure ends the step.

use std::ops::ControlFlow;

use super::check_execution::EvaluatedCheck;
use super::state_execution::StateExecution;
use super::{
    Cause, CheckId, Delivery, EffectKey, Evaluation, Fact, Failure, Hazard, Input, InterstitialFault, ResumePoint,
    StepStatus, Stop, Truth, UnsupportedAction, VerifierKind, bind_effect, effects,
};
use crate::program::{DismissAction, Effect, EffectKind, State, Step, StepAction};

impl<'a> StateExecution<'a> {
    pub fn execute_step(&mut self, state: &'a State, step: &'a Step) -> Result<StepStatus, Stop> {
        if self.overrides.force_failure {
            return Err(Cause::Forced.into());
        }
        let mut status = StepStatus::Ok;
        let mut target = None;
        if self.moment.resume_point == ResumePoint::Start {
            if self.was_confirmed_before(step) {
                self.record_hazard(Hazard::OmittedWrite { step_id: step.id.clone() });
                return Ok(StepStatus::Omitted);
            }
            if let Some(gate) = &step.read_gate {
                self.check_read_gate(gate)?;
            }
            let skip_status = match self.run_form_step(state, step)? {
                ControlFlow::Break(status) => status,
                ControlFlow::Continue(()) => match self.build_api_request(step)? {
                    Some(request) => self.execute_api_request(state, step, &request)?,
                    None => self.check_preconditions(state, step)?,
                },
            };
            status = skip_status.unwrap_or(status);
            if skip_status.is_none() {
                if !self.by_api {
                    target = self.resolve_target(state, step)?;
                    self.prepare_effects(state, step)?;
                    target = self.revalidate_target(state, step, target)?;
                    target = self.wait_until_actionable(state, step, target)?;
                }
                let screen_before = self.get_screen_index();
                if !self.by_api {
                    self.execute_checked_action(state, step, &mut target)?;
                }
                self.moment.resume_point =
                    ResumePoint::Checks { fact_count: self.moment.facts.len() as u32, screen_before };
            }
        }
        match status {
            StepStatus::Skipped => return Ok(status),
            StepStatus::Ok => {
                self.verify_step(state, step)?;
                self.heal_anchor(step, target.as_ref())?;
            }
            _ => {}
        }
        let keys = if self.is_durable() { self.compute_effect_keys(step.get_effects(self.by_api)) } else { None };
        self.moment.facts.extend(keys.into_iter().flatten().map(Fact::EffectConfirmed));
        Ok(status)
    }

    /// Runs the checks that precede target resolution. Returns the step's status if it ends without acting.
    fn check_preconditions(&mut self, state: &'a State, step: &'a Step) -> Result<Option<StepStatus>, Stop> {
        self.check_action_supported(step)?;
        self.dismiss_interstitials(state)?;
        if !self.run_check(state, CheckId::Guard)?.is_true() {
            let should_skip = step.guard.as_ref().is_some_and(|guard| guard.skip_if_unmet);
            return if should_skip {
                Ok(Some(StepStatus::Skipped))
            } else {
                Err(Failure::from_check(Cause::GuardFalse, CheckId::Guard).into())
            };
        }
        self.require_check(state, CheckId::Wait, Cause::WaitTimeout)?;
        Ok(self.deduplicate_write(step)?.then_some(StepStatus::Deduplicated))
    }

    /// Sends the input of `step` again, to restore the app. The guard, postconditions and effects are not evaluated
    /// again, but the target must resolve and pass its identity check.
    pub fn repeat_step(&mut self, state: &'a State, step: &'a Step) -> Result<(), Stop> {
        self.dismiss_interstitials(state)?;
        self.require_check(state, CheckId::Wait, Cause::WaitTimeout)?;
        let target = self.resolve_target(state, step)?;
        let mut target = self.wait_until_actionable(state, step, target)?;
        self.execute_checked_action(state, step, &mut target)
    }

    fn require_check(&mut self, state: &'a State, check_id: CheckId, cause: Cause) -> Result<(), Stop> {
        if self.run_check(state, check_id)?.is_true() {
            Ok(())
        } else {
            Err(Failure::from_check(cause, check_id).into())
        }
    }

    /// True if confirmed writes are skipped, which the runtime does only for graph programs.
    fn is_durable(&self) -> bool {
        self.context.inputs.policy.is_durable && !self.context.program.is_linear
    }

    fn compute_effect_keys(&self, effects: &[Effect]) -> Option<Vec<EffectKey>> {
        let scope = self.context.build_scope(&self.moment.stack);
        effects
            .iter()
            .map(|effect| bind_effect(effect, &scope).ok().map(|bound| effects::compute_effect_key(&bound)))
            .collect()
    }

    fn was_confirmed_before(&self, step: &Step) -> bool {
        let confirmed_effects = self.context.confirmed_effects;
        if !self.is_durable() || confirmed_effects.is_empty() {
            return false;
        }
        let paths = [&step.effects, step.get_api_effects()].into_iter().filter(|effects| !effects.is_empty());
        let keys: Option<Vec<_>> = paths.map(|effects| self.compute_effect_keys(effects)).collect();
        keys.unwrap_or_default().iter().any(|path| path.iter().all(|key| confirmed_effects.contains(key)))
    }

    fn check_action_supported(&mut self, step: &Step) -> Result<(), Cause> {
        let action = match step.action {
            _ if !self.backend.has_app() => return Ok(()),
            // A live app that is out of sync has no surface yet. The step runs again once it is restored.
            StepAction::Type { select: true, .. }
                if !self.backend.is_live()
                    || self.backend.get_surface().is_some_and(|surface| !surface.is_remote()) =>
            {
                UnsupportedAction::SelectOption
            }
            _ if self.backend.is_live() => return self.check_page_settled(),
            StepAction::Read(_) => UnsupportedAction::ScriptedRead,
            StepAction::SwitchSurface => UnsupportedAction::ScriptedSwitch,
            _ => return Ok(()),
        };
        Err(Cause::Unsupported(action))
    }

    fn check_page_settled(&self) -> Result<(), Cause> {
        let is_unsettled = self.moment.get_last_screen().get_ui_snapshot().is_some_and(|snapshot| !snapshot.is_settled);
        if is_unsettled && self.context.inputs.policy.requires_settled {
            return Err(Cause::Unsettled);
        }
        Ok(())
    }

    fn dismiss_interstitials(&mut self, state: &'a State) -> Result<(), Stop> {
        let mut dismissed = Vec::new();
        while let Some(index) = self.detect_interstitial(state)? {
            let build_error = |check_id, fault| Err(Failure::from_check(Cause::Interstitial(fault), check_id).into());
            let input = match &self.context.program.interstitials[index as usize].dismissal {
                _ if dismissed.contains(&index) => {
                    return build_error(CheckId::Detect(index), InterstitialFault::Reappeared);
                }
                None => {
                    return build_error(CheckId::Detect(index), InterstitialFault::NoDismissal);
                }
                Some((DismissAction::Escape, _)) => Input::Key("Escape".into()),
                Some((DismissAction::Click(anchor), _)) => match self.run_check(state, CheckId::Dismiss(index))? {
                    evaluated if evaluated.is_true() => {
                        Input::Click(self.select_target(CheckId::Dismiss(index), evaluated, anchor)?.name)
                    }
                    _ => {
                        return build_error(CheckId::Dismiss(index), InterstitialFault::ControlMissing);
                    }
                },
            };
            if self.send_input(input)? == Delivery::Uncertain {
                return build_error(CheckId::Detect(index), InterstitialFault::DismissalFailed);
            }
            if !self.run_check(state, CheckId::Clearance(index))?.is_true() {
                return build_error(CheckId::Clearance(index), InterstitialFault::ClearanceFalse);
            }
            if self.run_check(state, CheckId::Detect(index))?.is_true() {
                return build_error(CheckId::Detect(index), InterstitialFault::StillPresent);
            }
            dismissed.push(index);
        }
        Ok(())
    }

    fn detect_interstitial(&mut self, state: &'a State) -> Result<Option<u32>, Stop> {
        for index in 0..self.context.program.interstitials.len() as u32 {
            if self.run_check(state, CheckId::Detect(index))?.is_true() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    pub(super) fn prepare_effects(&mut self, state: &'a State, step: &'a Step) -> Result<(), Stop> {
        if self.backend.is_live() {
            let scope = self.context.build_scope(&self.moment.stack);
            for hazard in super::example_value::find_example_hazards(step, self.by_api, &scope) {
                self.record_hazard(hazard);
            }
        }
        let effects = step.get_effects(self.by_api);
        if effects.is_empty() {
            return Ok(());
        }
        let scope = self.context.build_scope(&self.moment.stack);
        effects.iter().try_for_each(|effect| bind_effect(effect, &scope).map(drop))?;
        if !self.uses_screen_verifier(step) {
            self.read_baseline(state, effects)?;
        }
        if self.backend.get_write_log().is_some_and(|write_log| {
            write_log.is_already_written(step, self.by_api, &self.context.build_scope(&self.moment.stack))
        }) {
            self.record_hazard(Hazard::AlreadyWritten { step_id: step.id.clone() });
        }
        if effects.iter().any(|effect| effect.placeholder) {
            self.record_hazard(Hazard::UncheckedWrite { step_id: step.id.clone() });
        }
        Ok(())
    }

    /// Reads the records before the action. A deployment's store must be readable, whether or not `effects` need that.
    fn read_baseline(&mut self, state: &'a State, effects: &[Effect]) -> Result<(), Stop> {
        if self.backend.get_record_store().is_none() {
            return Err(Cause::NoVerifier.into());
        }
        let is_required =
            self.context.inputs.policy.verifier == VerifierKind::Store || effects.iter().any(Effect::needs_baseline);
        if !self.run_check(state, CheckId::Store)?.is_true() && is_required {
            return Err(Failure::from_check(Cause::StoreUnreachable, CheckId::Store).into());
        }
        if let Some(version) = self.moment.find_check_result(CheckId::Store).and_then(|result| result.records_version) {
            self.record_fact(Fact::Baseline(version));
        }
        Ok(())
    }

    /// Checks the postconditions and effects. After an uncertain delivery, the step must have both, and both must pass.
    fn verify_step(&mut self, state: &'a State, step: &'a Step) -> Result<(), Stop> {
        let last_input = self.moment.facts.iter().rfind(|fact| matches!(fact, Fact::Sent { .. }));
        let is_uncertain = matches!(last_input, Some(Fact::Sent { failed: true, .. }));
        if is_uncertain && !self.by_api {
            self.backend.check_ready()?;
        }
        let is_rejected = matches!(last_input, Some(Fact::Sent { input: Input::Request { status: Some(_), .. }, .. }));
        let mut failure = if self.by_api && !is_uncertain { None } else { self.check_postconditions(state, step)? };
        if failure.is_none() || is_uncertain {
            failure = failure.or(self.verify_effects(state, step)?);
        }
        if is_uncertain
            && (failure.is_some() || is_rejected || step.expect.is_empty() || step.get_effects(self.by_api).is_empty())
        {
            return Err(Failure {
                check_id: failure.and_then(|failure| failure.check_id),
                cause: Box::new(Cause::DeliveryUncertain),
            }
            .into());
        }
        match failure {
            Some(failure) => Err(failure.into()),
            None => Ok(()),
        }
    }

    /// Polls each postcondition in order. If one times out, all are evaluated once more, without waiting.
    fn check_postconditions(&mut self, state: &'a State, step: &Step) -> Result<Option<Failure>, Stop> {
        if let Some(Err(cause)) = self.backend.get_surface().map(|surface| surface.check_resulting_window(step)) {
            self.capture_screen();
            return Ok(Some(cause.into()));
        }
        let check_ids = (0..step.expect.len() as u32).map(CheckId::Expect);
        for check_id in check_ids.clone() {
            if self.run_check(state, check_id)?.is_true() {
                continue;
            }
            let mut first_failure = None;
            for check_id in check_ids {
                if !self.run_check_once(state, check_id)?.is_true() {
                    first_failure.get_or_insert(Failure::from_check(Cause::Postcondition, check_id));
                }
            }
            return Ok(first_failure);
        }
        Ok(None)
    }

    fn verify_effects(&mut self, state: &'a State, step: &Step) -> Result<Option<Failure>, Stop> {
        let first_index = if self.by_api { step.effects.len() as u32 } else { 0 };
        for (effect, check_id) in step.get_effects(self.by_api).iter().zip((first_index..).map(CheckId::Effect)) {
            if effect.placeholder {
                return Ok(Some(Failure::from_check(Cause::EffectPlaceholder, check_id)));
            }
            let evaluated = self.run_effect_check(state, step, check_id, effect)?;
            match evaluated.truth {
                Truth::True => self.detect_stale_confirmation(step, effect, &evaluated),
                Truth::Unknown => return Ok(Some(Failure::from_check(Cause::EffectIndeterminate, check_id))),
                Truth::False
                    if self.compensate_effect(effect, &evaluated) && self.run_check(state, check_id)?.is_true() => {}
                Truth::False => return Ok(Some(Failure::from_check(Cause::EffectRefuted, check_id))),
            }
        }
        Ok(None)
    }

    fn detect_stale_confirmation(&mut self, step: &Step, effect: &Effect, evaluated: &EvaluatedCheck) {
        if let (Evaluation::Effect(_, effect_result), Some(baseline)) =
            (&evaluated.evaluation, self.moment.find_baseline_version())
            && effect_result.is_stale(effect, baseline)
        {
            self.record_hazard(Hazard::StaleConfirmation { step_id: step.id.clone() });
        }
    }

    /// Deletes all matched records except the one with the lowest id, regardless of `effect.count`. Returns true if
    /// compensation ran.
    fn compensate_effect(&mut self, effect: &Effect, evaluated: &EvaluatedCheck) -> bool {
        let Evaluation::Effect(_, effect_result) = &evaluated.evaluation else { return false };
        if !effect.irreversible
            || effect.kind == EffectKind::FieldEquals
            || effect_result.counted_rows.len() as i64 <= effect.count
        {
            return false;
        }
        let mut rows = effect_result.counted_rows.clone();
        rows.sort_by_key(|row| if let super::RecordValue::Int(id) = row.record.get_field("id") { *id } else { 0 });
        let surplus = rows.get(1..).unwrap_or_default();
        let is_compensated = self.backend.get_record_store().is_some_and(|store| store.delete_surplus_records(surplus));
        if is_compensated {
            self.record_fact(Fact::Compensated { deleted_count: surplus.len() as u32 });
        }
        is_compensated
    }
}
