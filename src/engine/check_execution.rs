//! Decides every guard, target, postcondition and effect. In order of precedence, the result is the forced one, the
//! recorded one, the one from the evidence, or the one that the backend assumes. Without any, the moment pauses.

use super::state_execution::StateExecution;
use super::{
    Basis, CheckEvidence, CheckId, CheckResult, CheckSubject, Evaluation, Fact, Failure, Hazard, Pause,
    RecordReadResult, ResolvedCheck, ResumePoint, Stop, Truth,
};
use crate::program::State;

pub(super) struct EvaluatedCheck<'p> {
    pub truth: Truth,
    pub evaluation: Evaluation<'p>,
}

impl EvaluatedCheck<'_> {
    pub fn is_true(&self) -> bool {
        self.truth == Truth::True
    }
}

impl<'a> StateExecution<'a> {
    /// Polls the check for the timeout that the program sets. A check that `state` does not define is true.
    pub fn run_check(&mut self, state: &'a State, check_id: CheckId) -> Result<EvaluatedCheck<'a>, Stop> {
        self.run_check_since(self.backend.get_time(), state, check_id)
    }

    /// Evaluates the check once, regardless of its timeout.
    pub fn run_check_once(&mut self, state: &'a State, check_id: CheckId) -> Result<EvaluatedCheck<'a>, Stop> {
        self.run_check_since(f64::NEG_INFINITY, state, check_id)
    }

    /// Polls the check until its timeout, measured from `timeout_start`, has expired.
    pub fn run_check_since(
        &mut self,
        timeout_start: f64,
        state: &'a State,
        check_id: CheckId,
    ) -> Result<EvaluatedCheck<'a>, Stop> {
        let Some(resolved_check) = check_id.resolve_check(self.context.program, state) else {
            return Ok(EvaluatedCheck { truth: Truth::True, evaluation: Evaluation::Undecided });
        };
        let start_time = self.backend.get_time();
        let mut result = CheckResult {
            check_id,
            truth: Truth::Unknown,
            basis: Basis::Evidence,
            screen_index: 0,
            records_version: None,
            poll_count: 1,
            wait_seconds: 0.0,
        };
        let (decided, evaluation) =
            match self.find_preset_result(&resolved_check, timeout_start + resolved_check.timeout - start_time) {
                Some(preset) => (Some(preset), Evaluation::Undecided),
                None => {
                    let evaluation =
                        self.poll_check(&resolved_check, timeout_start + resolved_check.timeout, &mut result)?;
                    let get_assumed = || self.backend.get_assumed_result(check_id).map(|truth| (truth, Basis::Assumed));
                    (evaluation.get_truth().map(|truth| (truth, Basis::Evidence)).or_else(get_assumed), evaluation)
                }
            };
        let ambiguity = if let Evaluation::Verdict(verdict) = &evaluation { verdict.find_ambiguity() } else { None };
        if let Some(cause) = ambiguity {
            return Err(Failure::from_check(cause, check_id).into());
        }
        let (truth, basis) = decided.ok_or(Pause::Undecided(check_id))?;
        self.capture_screen();
        self.record_fact(Fact::Checked(CheckResult {
            truth,
            basis,
            screen_index: self.get_screen_index(),
            wait_seconds: (self.backend.get_time() - start_time) as f32,
            ..result
        }));
        if let Evaluation::Verdict(verdict) = &evaluation {
            Hazard::list_loose_matches(verdict).into_iter().for_each(|hazard| self.record_hazard(hazard));
        }
        Ok(EvaluatedCheck { truth, evaluation })
    }

    /// Returns a forced or recorded result, which needs no evidence. A result forced in the previous attempt persists.
    fn find_preset_result(&mut self, resolved_check: &ResolvedCheck, timeout: f64) -> Option<(Truth, Basis)> {
        let forced = self
            .overrides
            .forced_results
            .iter()
            .find(|(check_id, _)| *check_id == resolved_check.check_id)
            .map(|(_, is_true)| Truth::from(*is_true));
        let find_previously_forced = || {
            self.previous_attempt?
                .find_check_result(resolved_check.check_id)
                .filter(|result| result.basis == Basis::Forced)
                .map(|result| result.truth)
        };
        if let Some(truth) = forced.or_else(find_previously_forced) {
            return Some((truth, Basis::Forced));
        }
        let scope = resolved_check.check_id.narrow_scope(self.context.build_scope(&self.moment.stack));
        self.backend.recall_check_result(resolved_check, &scope, timeout).map(|truth| (truth, Basis::Recalled))
    }

    /// Evaluates `resolved_check` after each change, until the evaluation is final or `deadline` has passed.
    fn poll_check(
        &mut self,
        resolved_check: &ResolvedCheck<'a>,
        deadline: f64,
        result: &mut CheckResult,
    ) -> Result<Evaluation<'a>, Stop> {
        loop {
            // Reading a frame can take longer than the timeout, so the last poll must start after the deadline.
            let is_last = self.backend.get_time() >= deadline;
            let evaluation = self.evaluate_check(resolved_check, result);
            if resolved_check.subject.reads_screen() {
                self.backend.check_ready()?;
            }
            if evaluation.is_final() || is_last {
                return Ok(evaluation);
            }
            match self.backend.wait_for_change(deadline)? {
                0 => return Ok(evaluation),
                poll_count => result.poll_count = result.poll_count.saturating_add(poll_count),
            }
        }
    }

    fn evaluate_check(&mut self, resolved_check: &ResolvedCheck<'a>, result: &mut CheckResult) -> Evaluation<'a> {
        let screen = self.capture_screen();
        // A visual rung could find a lookalike of a target that the page reports as out of view.
        if let (CheckId::ScrollGoal, CheckSubject::Anchor(anchor)) = (resolved_check.check_id, resolved_check.subject)
            && self.is_out_of_view(anchor)
        {
            return Evaluation::Boolean(false);
        }
        if let (CheckSubject::Anchor(anchor), Some(surface)) = (resolved_check.subject, self.backend.get_surface()) {
            let anchor =
                self.bound_anchor.as_deref().filter(|_| resolved_check.check_id == CheckId::Target).unwrap_or(anchor);
            let visual_match = surface.resolve_target(anchor, self.context.inputs.via);
            // Landmarks can locate a target that has not scrolled into view.
            let is_unreliable = resolved_check.check_id == CheckId::ScrollGoal
                && visual_match.as_ref().is_ok_and(|visual_match| visual_match.is_weak());
            return if is_unreliable { Evaluation::Boolean(false) } else { Evaluation::Visual(visual_match) };
        }
        let elements = if let CheckSubject::Check(check) = resolved_check.subject { check.get_locator() } else { None };
        let elements = elements.and_then(|locator| Some(self.backend.get_surface()?.select_elements(locator)));
        let records = if matches!(resolved_check.subject, CheckSubject::Store | CheckSubject::Effect(_)) {
            self.backend.get_record_store().map_or(RecordReadResult::Unobserved, |store| store.read_records())
        } else {
            RecordReadResult::Unobserved
        };
        result.records_version = records.get_records().map(|records| records.get_version());
        let baseline = records
            .get_records()
            .zip(self.moment.find_baseline_version())
            .map(|(records, version)| records.to_version(version));
        let screen_index = if let ResumePoint::Checks { screen_before: screen_index, .. } = self.moment.resume_point {
            screen_index
        } else {
            0
        };
        let scope = resolved_check.check_id.narrow_scope(self.context.build_scope(&self.moment.stack));
        CheckEvidence {
            scope,
            screen: &screen,
            screen_before: self.moment.get_screen(screen_index),
            baseline: baseline.as_ref(),
            records: &records,
            elements: elements.as_ref().map(Option::as_deref),
            page_zoom: self.moment.infer_page_zoom(self.context.program),
        }
        .evaluate_subject(resolved_check.subject)
    }
}
