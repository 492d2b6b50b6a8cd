//! The code of a moment's cause, refined by its evidence. Codes are a public interface: never change or reuse one.

use super::MomentContext;
use crate::engine::{Basis, Cause, CheckId, CheckSubject, EffectFault, Evaluation, Failure, Obstruction, Pause};
use crate::program::{PostconditionKind, Predicate};

impl MomentContext {
    /// Returns the code of the moment's halt or pause, of the failure that a handler caught, or of a success's most
    /// doubtful write.
    pub fn find_cause_code(&self) -> Option<&'static str> {
        if let Some(code) = self.find_write_code() {
            return Some(code);
        }
        let get_failure_code =
            |failure: &Failure| self.refine_failure_code(failure).unwrap_or(failure.cause.get_code());
        self.get_moment().get_pause().map(Pause::get_code).or_else(|| self.get_failure().map(get_failure_code))
    }

    /// Returns `None` if the evidence shows no more than the stored cause, or did not decide the check.
    fn refine_failure_code(&self, failure: &Failure) -> Option<&'static str> {
        // A hidden target is usually on another screen of the app, which a finding explains.
        let is_hidden = matches!(*failure.cause, Cause::TargetObstructed { obstruction: Obstruction::Hidden, .. });
        if failure.cause.is_about_locator() && !is_hidden {
            return None;
        }
        if let Some(finding) = self.list_findings().first() {
            return Some(finding.get_code());
        }
        let check_id = failure.check_id?;
        if self.get_moment().find_check_result(check_id)?.basis == Basis::Forced {
            return None;
        }
        match *failure.cause {
            Cause::Postcondition => self.refine_postcondition_code(check_id),
            Cause::EffectRefuted => self.refine_effect_code(check_id),
            _ => None,
        }
    }

    fn refine_postcondition_code(&self, check_id: CheckId) -> Option<&'static str> {
        let CheckSubject::Check(check) = self.resolve_check(&self.setup, check_id)?.subject else { return None };
        let expected_region = if let PostconditionKind::RegionStable(region) = check { region.as_ref() } else { None };
        match check {
            _ if self.has_unexpected_dialog(expected_region) => Some("dialog_appeared"),
            PostconditionKind::Text(Predicate::Text(_)) => Some("expected_text_missing"),
            PostconditionKind::Text(Predicate::TextAbsent(_)) => Some("forbidden_text_present"),
            PostconditionKind::RegionStable(_) => Some("region_changed"),
            _ => None,
        }
    }

    fn refine_effect_code(&self, check_id: CheckId) -> Option<&'static str> {
        let check = self.resolve_check(&self.setup, check_id);
        let Some(Evaluation::Effect(effect, result)) = check.map(|check| self.evaluate_check(&self.setup, &check))
        else {
            let (_, has_matching_records) = self.find_reported_finding(check_id)?;
            return (!has_matching_records).then_some("record_missing");
        };
        let row_count = result.counted_rows.len() as i64;
        match result.faults.first()? {
            EffectFault::Count if row_count == 0 || row_count < effect.count => Some("record_missing"),
            EffectFault::Count => Some("record_surplus"),
            EffectFault::Field { .. } => Some("record_field_mismatch"),
            EffectFault::Lost(_) => Some("record_lost"),
            EffectFault::Changed(_) => Some("record_changed"),
            EffectFault::Member { .. } | EffectFault::Undeclared(_) => Some("record_set_mismatch"),
            EffectFault::Unreadable | EffectFault::NoBaseline | EffectFault::NoIdentity => None,
        }
    }
}
