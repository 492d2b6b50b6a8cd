//! Converts one step result of a report into the facts of a moment.

use std::sync::Arc;

use crate::base::Name;

use crate::engine::{
    Basis, CheckId, CheckResult, Fact, Failure, HaltKind, Hazard, Input, Moment, ReportedFact, ResumePoint, Rung,
    Screen, ScreenSource, StepStatus, Truth, plan_inputs,
};
use crate::openadapt::report::RawStepResult;
use crate::openadapt::{assess_result, cause, desktop, is_reported_write, parse_effect_verdict};
use crate::program::{Anchor, DismissAction, PostconditionKind, Predicate, Step, parse_leading_string};
use crate::run::Setup;

/// Builds a moment from a report.
pub struct MomentBuilder<'a> {
    pub moment: Moment,
    pub setup: &'a Setup,
    pub is_desktop: bool,
}

impl MomentBuilder<'_> {
    pub fn add_screen(&mut self, screen: Screen) {
        self.moment.screens.push(Arc::new(screen));
        self.moment.facts.push(Fact::ScreenChanged { elapsed_seconds: 0.0 });
    }

    pub fn add_frame(&mut self, file: Option<&Name>) {
        if let Some(file) = file {
            self.add_screen(Screen { source: ScreenSource::Frame, name: Some(file.clone()), ..Screen::default() });
        }
    }

    pub fn add_judgement(&mut self, check_id: CheckId, truth: impl Into<Truth>) {
        if self.moment.screens.is_empty() {
            self.add_screen(Screen::default());
        }
        let screen_index = self.moment.screens.len() as u32 - 1;
        self.moment.facts.push(Fact::Checked(CheckResult {
            check_id,
            truth: truth.into(),
            basis: Basis::Reported,
            screen_index,
            records_version: None,
            poll_count: 0,
            wait_seconds: 0.0,
        }));
    }

    pub fn add_fact(&mut self, fact: impl Into<Fact>) {
        self.moment.facts.push(fact.into());
    }

    fn add_input(&mut self, input: Input, failed: bool) {
        self.moment.facts.push(Fact::Sent { input, failed });
    }

    /// Returns the step's failure, if it failed.
    pub fn add_step_result(&mut self, step: &Step, result: &RawStepResult) -> Option<Failure> {
        let failure = self.add_step_facts(step, result);
        if step.is_write() && !result.skipped || is_reported_write(result) {
            self.add_fact(ReportedFact::Write(assess_result(result)));
        }
        failure
    }

    fn add_step_facts(&mut self, step: &Step, result: &RawStepResult) -> Option<Failure> {
        self.moment.duration_seconds = result.elapsed_ms / 1000.0;
        self.add_frame(result.before_png.as_ref());
        if result.is_unreported {
            self.add_fact(ReportedFact::ResultMissing);
            self.add_frame(result.after_png.as_ref());
            return None;
        }
        if result.is_omitted() {
            self.add_fact(Hazard::OmittedWrite { step_id: step.id.clone() });
            self.moment.status = Some(StepStatus::Omitted);
            return None;
        }
        if let Some(step_id) = step.form_step_id.as_ref().filter(|_| result.actuation == "api_folded") {
            self.add_fact(Fact::ReplacedByForm(step_id.clone()));
            self.moment.status = Some(StepStatus::Skipped);
            return None;
        }
        let fault = (self.is_desktop && !result.ok).then(|| desktop::parse_desktop_fault(result)).flatten();
        let kind = (!result.ok).then(|| cause::classify_error(&result.error));
        let kind = kind.map(|kind| fault.map_or(kind, |fault| desktop::find_fault_kind(fault, kind)));
        if let Some(fault) = fault {
            self.add_fact(ReportedFact::DesktopFault(fault));
        }
        let by_api = result.actuation == "api" || result.error.starts_with("API delivery");
        let acted = result.has_acted()
            && !matches!(kind, Some(HaltKind::Interstitial | HaltKind::Guard | HaltKind::WaitTimeout));
        if !by_api {
            self.add_interstitials(result, kind);
            self.add_precondition_checks(step, result, kind, acted);
        }
        if acted || result.ok && !result.skipped {
            self.add_step_inputs(step, result, acted, by_api);
            // A step from before a resume names only its first frame, which is not the one that its checks ran on.
            let inferred_after_frame = result
                .before_png
                .as_ref()
                .map(|before| Name::from(format!("{}after.png", before.trim_end_matches("before.png"))));
            if self.is_desktop && desktop::has_raised(result) {
                self.add_fact(ReportedFact::LastFrameMissing);
            } else {
                self.add_frame(result.after_png.as_ref().or(inferred_after_frame.as_ref()));
            }
            self.add_postcondition_checks(step, result);
        }
        self.moment.status = Some(match (kind, result.exception_handled) {
            (None, _) if result.skipped => StepStatus::Skipped,
            (None, _) => StepStatus::Ok,
            (_, true) => StepStatus::Handled,
            (_, false) => StepStatus::Failed,
        });
        let is_cause = |judgement: &&CheckResult| match judgement.check_id {
            CheckId::Detect(_) => kind == Some(HaltKind::Interstitial) && judgement.truth == Truth::True,
            _ => judgement.truth != Truth::True,
        };
        let check_id = self.moment.iter_check_results().find(is_cause).map(|judgement| judgement.check_id);
        let check_id = check_id.or(matches!(
            kind,
            Some(HaltKind::Identity | HaltKind::WeakRung | HaltKind::TargetAmbiguous | HaltKind::TargetUnactionable)
        )
        .then_some(CheckId::Target));
        let error_type = result.delivery_uncertainty.as_ref().and_then(|details| details["cause_type"].as_str());
        if let Some(name) = error_type {
            self.add_fact(cause::parse_delivery_error(name));
        }
        if kind.is_some() {
            self.add_fact(cause::parse_error(&result.error));
        }
        kind.map(|kind| cause::build_failure(kind, check_id, &self.moment))
    }

    fn add_interstitials(&mut self, result: &RawStepResult, kind: Option<HaltKind>) {
        let declared = &self.setup.program.interstitials;
        for dismissal in result.interstitial_actions.iter().filter(|dismissal| dismissal.delivered) {
            let declared_index = declared.iter().position(|interstitial| interstitial.name == dismissal.interstitial);
            let interstitial_index = declared_index.unwrap_or(declared.len()) as u32;
            self.add_judgement(CheckId::Detect(interstitial_index), true);
            let input = match declared_index.and_then(|index| declared[index].dismissal.as_ref()) {
                Some((DismissAction::Click(anchor), _)) => {
                    self.add_judgement(CheckId::Dismiss(interstitial_index), true);
                    Input::Click(anchor.get_label())
                }
                _ if dismissal.action == "key" => Input::Key("Escape".into()),
                _ => Input::Other(format!("dismiss {}", dismissal.interstitial).into()),
            };
            self.add_input(input, false);
            self.add_judgement(CheckId::Clearance(interstitial_index), dismissal.clearance_ok);
        }
        if kind != Some(HaltKind::Interstitial) {
            (0..declared.len() as u32).for_each(|index| self.add_judgement(CheckId::Detect(index), false));
        }
    }

    /// A report omits the preconditions that were true, so they are inferred from the stage that the step reached.
    fn add_precondition_checks(&mut self, step: &Step, result: &RawStepResult, kind: Option<HaltKind>, acted: bool) {
        use HaltKind::*;
        let is_target_found = result.resolution.is_some();
        let has_passed_wait = acted
            || is_target_found
            || result.ok && !result.skipped
            || matches!(
                kind,
                Some(TargetNotFound | TargetAmbiguous | TargetUnactionable | NoVerifier | StoreUnreachable)
            );
        let has_passed_guard = has_passed_wait || kind == Some(WaitTimeout);
        if result.skipped || kind == Some(Guard) || step.guard.is_some() && has_passed_guard {
            self.add_judgement(CheckId::Guard, has_passed_guard);
        }
        if kind == Some(WaitTimeout)
            || has_passed_wait
                && step.wait.is_some()
                && !matches!(step.action, crate::program::StepAction::Scroll { .. })
        {
            self.add_judgement(CheckId::Wait, has_passed_wait);
        }
        if is_target_found || step.anchor.is_some() && (acted || kind == Some(TargetNotFound)) {
            self.add_judgement(CheckId::Target, is_target_found || acted);
        }
        if let Some(resolution) = &result.resolution {
            let rung = Rung::from_name(&resolution.rung);
            let point = resolution.point.map(|coordinate| coordinate as i32);
            self.moment.facts.push(Fact::Resolved {
                rung,
                point,
                confidence: resolution.confidence,
                healed: result.heal.is_some(),
            });
        }
        if let Some(identity) = &result.identity {
            self.add_fact(cause::parse_identity(&identity.status, &identity.observed));
        }
        if kind == Some(StoreUnreachable) || acted && !step.effects.is_empty() {
            self.add_judgement(CheckId::Store, acted);
        }
    }

    fn add_step_inputs(&mut self, step: &Step, result: &RawStepResult, acted: bool, by_api: bool) {
        let before_screen_index = self.moment.screens.len().saturating_sub(1) as u32;
        let planned =
            plan_inputs(step, &self.setup.build_scope(&self.moment.stack), step.anchor.as_ref().map(Anchor::get_label));
        let request = result.effect_results.iter().find_map(|line| line.strip_prefix("[api] actuated "));
        let inputs = match planned {
            _ if !acted => Vec::new(),
            _ if by_api => {
                let (line, status) = request.unwrap_or_default().split_once(" -> ").unwrap_or_default();
                vec![Input::Request { request_line: line.into(), status: status.trim().parse().ok() }]
            }
            Ok(inputs) if !self.setup.is_program_inferred() => inputs,
            _ => vec![Input::Other(step.intent.clone())],
        };
        let input_count = inputs.len();
        // A governed run also reports a delivery as uncertain when only its effect was refuted.
        let has_delivery_error = if result.ok {
            result.delivery_uncertainty.is_some()
        } else {
            cause::classify_error(&result.error) == HaltKind::DeliveryUncertain
        };
        inputs
            .into_iter()
            .zip(1..)
            .for_each(|(input, input_number)| self.add_input(input, input_number == input_count && has_delivery_error));
        self.moment.resume_point =
            ResumePoint::Checks { fact_count: self.moment.facts.len() as u32, screen_before: before_screen_index };
    }

    /// Only the error message identifies the failed postconditions; the report's list marks all of them as failed.
    fn add_postcondition_checks(&mut self, step: &Step, result: &RawStepResult) {
        let failed = cause::parse_failed_postconditions(&result.error);
        if result.postconditions_ok == Some(true) || !failed.is_empty() {
            for (expected, index) in step.expect.iter().zip(0..) {
                self.add_judgement(
                    CheckId::Expect(index),
                    !failed.iter().any(|(kind, rest)| describes_check(kind, rest, &expected.check)),
                );
            }
        }
        let lines = result.effect_results.iter().filter_map(|line| Some((line, parse_effect_verdict(line)?)));
        for ((line, truth), index) in lines.zip(0..) {
            let verifier_message = line.split_once(" — ").map_or(line.as_str(), |(_, message)| message);
            let finding = cause::extract_effect_finding(&result.error).filter(|_| truth != Truth::True);
            self.add_judgement(CheckId::Effect(index), truth);
            self.add_fact(cause::parse_effect_finding(index, finding.unwrap_or(verifier_message)));
        }
    }
}

fn describes_check(kind: &str, rest: &str, check: &PostconditionKind) -> bool {
    let quotes_text = |text: &Name| parse_leading_string(rest).is_some_and(|(quoted, _)| quoted == **text);
    match check {
        PostconditionKind::Text(Predicate::Text(text)) => kind == "text_present" && quotes_text(text),
        PostconditionKind::Text(Predicate::TextAbsent(text)) => kind == "text_absent" && quotes_text(text),
        PostconditionKind::RegionStable(region) => {
            kind == "region_stable"
                && region.as_ref().is_some_and(|snapshot| {
                    <[i64; 4]>::try_from(cause::parse_region(rest)).is_ok_and(|region| snapshot.region == region.into())
                })
        }
        _ => check.to_string().split(' ').next() == Some(kind),
    }
}
