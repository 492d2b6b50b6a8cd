//! Ensures that a pointer input on a live surface reaches its target, and finds the cause if it cannot.

use super::state_execution::StateExecution;
use super::target::ResolvedTarget;
use super::{Cause, CheckId, ElementLookup, Failure, Hazard, Obstruction, Rung, Stop, Via, VisualMatch};
use crate::base::Point;
use crate::program::{Anchor, Locator, State, Step, StepAction};

/// How long the runtime waits for a target to be enabled, stationary and uncovered under the pointer.
const ACTIONABILITY_TIMEOUT_SECONDS: f64 = 1.0;
const MAX_CANDIDATE_COUNT: usize = 8;

fn build_obstruction_cause(locator: &Locator, obstruction: Obstruction, was_resolved: bool) -> Cause {
    Cause::TargetObstructed { locator: locator.to_string().into(), obstruction, was_resolved }
}

fn is_structural(target: &Option<ResolvedTarget>) -> bool {
    let live_match = target.as_ref().and_then(|target| target.live_match.as_ref());
    live_match.is_some_and(|(visual_match, _)| visual_match.rung == Some(Rung::Structural))
}

impl<'a> StateExecution<'a> {
    /// Returns the lookup of the locator of `anchor`, or `None` if the structural rung does not apply.
    fn locate_anchor<'b>(&mut self, anchor: &'b Anchor) -> Option<(&'b Locator, ElementLookup)> {
        let locator = anchor.locator.as_deref().filter(|_| self.context.inputs.via != Via::Visual)?;
        Some((locator, self.backend.get_surface()?.locate_element(locator)?))
    }

    pub(super) fn is_out_of_view(&mut self, anchor: &Anchor) -> bool {
        matches!(
            self.locate_anchor(anchor),
            Some((_, ElementLookup::Unique { obstruction: Some(Obstruction::OutOfView), .. }))
        )
    }

    /// Returns why no rung resolved `anchor`. `visual_match` has the rungs' attempts.
    pub(super) fn diagnose_target(&mut self, anchor: &Anchor, visual_match: &VisualMatch) -> Cause {
        let ambiguous_attempt = visual_match.attempts.last().filter(|attempt| attempt.is_ambiguous).cloned();
        let regions = &visual_match.competing_regions;
        match (ambiguous_attempt, self.locate_anchor(anchor)) {
            (attempt @ Some(_), Some((_, ElementLookup::Ambiguous { regions, candidates }))) => {
                Cause::TargetAmbiguous { candidate_count: Some(regions.len() as u32), attempt, candidates }
            }
            (attempt @ Some(_), _) => {
                let points = regions.iter().take(MAX_CANDIDATE_COUNT).map(|region| region.get_centre());
                let candidates =
                    points.filter_map(|point| self.backend.get_surface()?.describe_candidate(point)).collect();
                Cause::TargetAmbiguous { candidate_count: None, attempt, candidates }
            }
            (None, Some((locator, ElementLookup::Unique { obstruction: Some(obstruction), .. }))) => {
                build_obstruction_cause(locator, obstruction, false)
            }
            (None, Some((locator, ElementLookup::Invalid(message)))) => {
                Cause::LocatorInvalid { locator: locator.to_string().into(), message }
            }
            (None, _) => Cause::TargetNotFound,
        }
    }

    /// Raises a hazard if a visual rung chose `point`, where the runtime would click a disabled control or a cover.
    pub(super) fn detect_ineffective_click(&mut self, step: &Step, anchor: &Anchor, point: Point) {
        if !matches!(step.action, StepAction::Click | StepAction::DoubleClick) {
            return;
        }
        let obstruction = match self.locate_anchor(anchor) {
            Some((_, ElementLookup::Unique { region, obstruction: Some(cover @ Obstruction::Covered(_)) }))
                if region.contains_point(point)
                    && !self.backend.get_surface().is_some_and(|surface| surface.has_control_at(point)) =>
            {
                cover
            }
            _ if self.backend.get_surface().is_some_and(|surface| surface.is_disabled_at(point)) => {
                Obstruction::Disabled
            }
            _ => return,
        };
        self.record_hazard(Hazard::ObstructedClick { label: anchor.get_label(), obstruction });
    }

    /// Moves the pointer over a target that its locator found, and waits until a click would operate it. After each
    /// change of the page, the target is resolved and its identity is verified again.
    pub(super) fn wait_until_actionable(
        &mut self,
        state: &'a State,
        step: &'a Step,
        mut target: Option<ResolvedTarget>,
    ) -> Result<Option<ResolvedTarget>, Stop> {
        let starts_with_click =
            matches!(step.action, StepAction::Click | StepAction::DoubleClick | StepAction::Type { .. });
        if !starts_with_click || !is_structural(&target) || self.should_pause_before_input() {
            return Ok(target);
        }
        let anchor = self.bound_anchor.as_deref().or(step.anchor.as_ref());
        let Some(locator) = anchor.and_then(|anchor| anchor.locator.clone()) else { return Ok(target) };
        let deadline = self.backend.get_time() + ACTIONABILITY_TIMEOUT_SECONDS;
        loop {
            let is_last = self.backend.get_time() >= deadline;
            let Some(obstruction) = self.backend.get_surface().and_then(|surface| surface.hover_target(&locator))
            else {
                return Ok(target);
            };
            let failure = Failure::from_check(build_obstruction_cause(&locator, obstruction, true), CheckId::Target);
            if is_last {
                return Err(failure.into());
            }
            self.backend.wait_for_change(deadline)?;
            target = self.revalidate_target(state, step, target)?;
            if !is_structural(&target) {
                return Err(failure.into());
            }
        }
    }
}
