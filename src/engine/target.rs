//! Resolves a step's target and, on a live surface, verifies its identity.

use std::sync::Arc;

use regex_lite::{NoExpand, RegexBuilder};

use super::check_execution::EvaluatedCheck;
use super::state_execution::StateExecution;
use super::{
    Cause, CheckId, Control, Evaluation, Fact, Failure, HaltKind, Hazard, IdentityStatus, Pause, Rung, Scope, Screen,
    StepDefect, Stop, VisualMatch,
};
use crate::base::text::to_compact_lowercase;
use crate::base::{Name, Point};
use crate::program::{Anchor, IdentityPolicy, Locator, OcrIdentity, State, Step, StepAction};

/// A step's target.
pub(super) struct ResolvedTarget {
    pub name: Name,
    /// On a live surface: how it was matched, and on which screen.
    pub live_match: Option<(Arc<VisualMatch>, Arc<Screen>)>,
}

/// Builds the anchor for the record that `param` names. Returns `None` if that is the recorded record.
fn build_anchor_for_param(anchor: &Anchor, param: &Name, scope: &Scope) -> Result<Option<Anchor>, Cause> {
    let value = scope.get_value(param).map(str::trim).filter(|value| !value.is_empty());
    let value = value.ok_or_else(|| Cause::TargetParamMissing { param: param.clone() })?;
    let example = scope.get_example(param).unwrap_or_default();
    let contains_example = |text: &Name| {
        to_compact_lowercase(example).len() >= 4 && to_compact_lowercase(text).contains(&to_compact_lowercase(example))
    };
    let is_in_identity = anchor.identity.as_deref().is_some_and(|identity| match identity {
        OcrIdentity::Plain(text) => contains_example(text),
        OcrIdentity::Hashed { params, .. } => params.iter().any(|(name, _)| name == param),
    });
    let is_in_row_identity = anchor
        .row_identity
        .as_ref()
        .is_some_and(|row_identity| row_identity.params.contains(param) || contains_example(&row_identity.text));
    if !is_in_identity && !is_in_row_identity {
        return Err(Cause::TargetParamUnverifiable { param: param.clone() });
    }
    if to_compact_lowercase(value) == to_compact_lowercase(example) {
        return Ok(None);
    }
    let pattern = RegexBuilder::new(&regex_lite::escape(example)).case_insensitive(true).build().ok();
    let label_pattern =
        anchor.text.as_ref().zip(pattern).filter(|(label, pattern)| pattern.find_iter(label).count() == 1);
    let text: Name =
        label_pattern.map_or(value.into(), |(label, pattern)| pattern.replace(label, NoExpand(value)).into());
    let named_locator = anchor.locator.as_deref().filter(|locator| {
        locator.role.is_some()
            && locator.name.as_ref().is_some_and(|name| to_compact_lowercase(name) == to_compact_lowercase(example))
    });
    Ok(Some(Anchor {
        names: vec![text.clone()],
        text: Some(text),
        template: "".into(),
        locator: named_locator.map(|locator| {
            Box::new(Locator { selector: None, automation_id: None, name: Some(value.into()), ..locator.clone() })
        }),
        ..anchor.clone()
    }))
}

impl<'a> StateExecution<'a> {
    /// The step's timeout is measured from the step's start, so a long `wait_until` leaves only one poll.
    pub(super) fn resolve_target(&mut self, state: &'a State, step: &'a Step) -> Result<Option<ResolvedTarget>, Stop> {
        let Some(anchor) = &step.anchor else {
            return if step.is_pointer_action() { Err(Cause::BadStep(StepDefect::Anchor).into()) } else { Ok(None) };
        };
        if let Some(param) = step.target_param.as_ref().filter(|_| self.backend.is_live()) {
            let bound_anchor = build_anchor_for_param(anchor, param, &self.context.build_scope(&self.moment.stack));
            self.bound_anchor = bound_anchor?.map(Box::new);
        }
        let evaluated = self.run_check_since(self.start_time, state, CheckId::Target)?;
        let target = self.select_target(CheckId::Target, evaluated, anchor);
        let control = self.needs_recovery(step, &target).then(|| self.query_model(step, anchor)).flatten();
        let target = control.as_ref().map_or(target, |control| Ok(self.select_control(control)))?;
        if let Some((visual_match, _)) = &target.live_match {
            self.verify_target(step, anchor, visual_match)?;
        }
        if let Some(control) = &control {
            self.check_control_approval(step, control)?;
        }
        Ok(Some(target))
    }

    /// True if a model is available, and the rungs found nothing or only a weak match that cannot be acted on. A model
    /// never chooses a record that `target_param` names.
    fn needs_recovery(&mut self, step: &Step, target: &Result<ResolvedTarget, Failure>) -> bool {
        self.context.model_budget.is_some()
            && step.target_param.is_none()
            && match target {
                Ok(target) => target
                    .live_match
                    .as_ref()
                    .and_then(|(visual_match, _)| visual_match.point.filter(|_| visual_match.is_weak()))
                    .is_some_and(|point| {
                        step.irreversible
                            || !self.backend.get_surface().is_some_and(|surface| surface.has_control_at(point))
                    }),
                Err(failure) => failure.get_halt_kind() == HaltKind::TargetNotFound,
            }
    }

    fn select_control(&mut self, control: &Control) -> ResolvedTarget {
        let screen = self.moment.get_last_screen().clone();
        let live_match = self.backend.get_surface().map(|surface| {
            surface.set_pointer(control.region.get_centre());
            (Arc::new(VisualMatch::from(control)), screen)
        });
        ResolvedTarget { name: control.label.clone(), live_match }
    }

    /// Resolves the target again if the screen has changed while a frame or the records were being read.
    pub(super) fn revalidate_target(
        &mut self,
        state: &'a State,
        step: &'a Step,
        target: Option<ResolvedTarget>,
    ) -> Result<Option<ResolvedTarget>, Stop> {
        if let Some(surface) = self.backend.get_surface() {
            surface.refresh_screen();
        }
        match target.as_ref().and_then(|target| target.live_match.as_ref()) {
            Some((_, screen)) if *screen != self.capture_screen() => {
                self.moment.facts.retain(|fact| !fact.is_about_target());
                self.resolve_target(state, step)
            }
            _ => Ok(target),
        }
    }

    /// Returns the target of `evaluated`, and sets the pointer to it on a live surface. For a forced or recorded
    /// result, the target is the label of `anchor`.
    pub(super) fn select_target(
        &mut self,
        check_id: CheckId,
        evaluated: EvaluatedCheck,
        anchor: &Anchor,
    ) -> Result<ResolvedTarget, Failure> {
        let visual_match = match (&evaluated.evaluation, self.backend.is_live()) {
            (Evaluation::Visual(Ok(visual_match)), true) => Some(visual_match.clone()),
            _ => None,
        };
        for attempt in visual_match.iter().flat_map(|visual_match| &visual_match.attempts) {
            self.record_fact(Fact::RungTried { check_id, attempt: Box::new(attempt.clone()) });
        }
        if !evaluated.is_true() {
            let bound_anchor = self.bound_anchor.clone().filter(|_| check_id == CheckId::Target);
            let cause = visual_match.map_or(Cause::TargetNotFound, |visual_match| {
                self.diagnose_target(bound_anchor.as_deref().unwrap_or(anchor), &visual_match)
            });
            return Err(Failure::from_check(cause, check_id));
        }
        if let (Some(point), Some(surface)) =
            (visual_match.as_ref().and_then(|visual_match| visual_match.point), self.backend.get_surface())
        {
            if check_id == CheckId::DragEnd { surface.set_drag_end(point) } else { surface.set_pointer(point) }
        }
        let bound_anchor = self.bound_anchor.as_deref().filter(|_| check_id == CheckId::Target);
        let name = if let Evaluation::Target(Some(name)) = evaluated.evaluation {
            name
        } else {
            bound_anchor.unwrap_or(anchor).get_label()
        };
        Ok(ResolvedTarget {
            name,
            live_match: visual_match.map(|visual_match| (visual_match, self.moment.get_last_screen().clone())),
        })
    }

    fn verify_target(&mut self, step: &Step, anchor: &Anchor, visual_match: &VisualMatch) -> Result<(), Stop> {
        let (Some(rung), Some(point)) = (&visual_match.rung, visual_match.point) else { return Ok(()) };
        self.record_fact(Fact::Resolved {
            rung: rung.clone(),
            point: point.map(|coordinate| coordinate as i32),
            confidence: visual_match.confidence,
            healed: false,
        });
        self.target_region = visual_match.best_region;
        if visual_match.is_weak() && step.irreversible {
            return Err(Failure::from_check(Cause::WeakRung, CheckId::Target).into());
        }
        if visual_match.is_weak() && !self.backend.get_surface().is_some_and(|surface| surface.has_control_at(point)) {
            self.record_hazard(Hazard::BlindClick { label: anchor.get_label(), point });
        }
        if *rung != Rung::Structural {
            let bound_anchor = self.bound_anchor.clone();
            self.detect_ineffective_click(step, bound_anchor.as_deref().unwrap_or(anchor), point);
        }
        if anchor.has_identity() || step.identity_policy.is_some() {
            self.check_identity(step, anchor, rung, point)?;
        } else if *rung != Rung::Structural {
            self.check_hover(step, point)?;
        }
        self.check_record_tie(step, rung, point).map_err(|cause| Failure::from_check(cause, CheckId::Target).into())
    }

    /// Only a different response halts, since a page may show none.
    fn check_hover(&mut self, step: &Step, point: Point) -> Result<(), Stop> {
        let is_click = matches!(step.action, StepAction::Click | StepAction::DoubleClick | StepAction::RightClick);
        let Some(evidence) = step.hover.as_deref().filter(|_| is_click) else { return Ok(()) };
        let identity = self.backend.get_surface().map(|surface| surface.verify_hover(evidence, point));
        self.backend.check_ready()?;
        let identity = identity.and_then(Result::ok).ok_or(Pause::Undecided(CheckId::Target))?;
        self.record_fact(Fact::IdentityChecked(Box::new(identity.clone())));
        match identity.status {
            IdentityStatus::Mismatch => Err(Failure::from_check(Cause::Identity(identity), CheckId::Target).into()),
            _ => Ok(()),
        }
    }

    fn check_identity(&mut self, step: &Step, anchor: &Anchor, rung: &Rung, point: Point) -> Result<(), Stop> {
        let scope = self.context.build_scope(&self.moment.stack);
        let anchor = self.bound_anchor.as_deref().unwrap_or(anchor);
        let quorum = match step.identity_policy.as_deref() {
            Some(IdentityPolicy::Quorum(quorum)) => Some(quorum),
            Some(IdentityPolicy::Ladder) | None => None,
        };
        let identity = self.backend.get_surface().map(|surface| match quorum {
            Some(quorum) => surface.verify_signals(quorum, anchor, point, &scope).map(Some),
            None => surface.verify_identity(anchor, point, rung, &scope),
        });
        self.backend.check_ready()?;
        let identity = identity.and_then(Result::ok).ok_or(Pause::Undecided(CheckId::Target))?;
        let identity = identity.ok_or_else(|| Failure::from_check(Cause::RowsUncounted, CheckId::Target))?;

        let requires_verification = step.irreversible
            || step.target_param.is_some()
            || quorum.is_some()
            || self.context.inputs.policy.is_governed;
        let is_rejected = match identity.status {
            IdentityStatus::Verified => identity.is_ambiguous(),
            IdentityStatus::Mismatch => true,
            IdentityStatus::Abstain | IdentityStatus::Unreadable => requires_verification,
        };
        self.record_fact(Fact::IdentityChecked(Box::new(identity.clone())));
        if is_rejected { Err(Failure::from_check(Cause::Identity(identity), CheckId::Target).into()) } else { Ok(()) }
    }

    /// After a successful step, updates its anchor if only a fallback rung matched it.
    pub(super) fn heal_anchor(&mut self, step: &Step, target: Option<&ResolvedTarget>) -> Result<(), Failure> {
        let live_match =
            target.and_then(|target| target.live_match.as_ref()).filter(|(visual_match, _)| visual_match.needs_heal());
        let (Some((visual_match, screen)), Some(anchor), None, Some(surface)) =
            (live_match, &step.anchor, &step.target_param, self.backend.get_surface())
        else {
            return Ok(());
        };
        if let Some(heal) = surface.heal_anchor(anchor, visual_match, screen)? {
            for fact in &mut self.moment.facts {
                if let Fact::Resolved { healed, .. } = fact {
                    *healed = true;
                }
            }
            self.record_fact(Fact::Healed(Box::new(heal)));
        }
        Ok(())
    }
}
