//! Converts a step's action to inputs, and sends them to the app.

use super::check_id::iter_following_steps;
use super::state_execution::StateExecution;
use super::target::ResolvedTarget;
use super::{
    Cause, CheckId, CheckSubject, Delivery, Evaluation, Failure, Input, InputRefusal, Rung, Scope, Screen, Secrets,
    StepDefect, Stop,
};
use crate::base::{Name, Point};
use crate::program::{State, Step, StepAction};

/// How long the runtime waits for the view to move after a scroll.
const SCROLL_SETTLE_SECONDS: f64 = 10.0;
/// The runtime scrolls at most 2.5 times the recorded distance, in multiples of that distance.
const MAX_SCROLL_COUNT: usize = 2;
/// How many times the runtime starts over after a remote screen has changed just before an input.
const MAX_REACQUISITION_COUNT: usize = 2;

/// True if `evaluation` found the target more than a quarter of `screen` before `recorded_point`, in the direction of
/// `scroll_delta`. The runtime then scrolls on, since the steps that follow were recorded at that scroll position.
fn is_short_of_point(evaluation: &Evaluation, recorded_point: Point, scroll_delta: Point, screen: &Screen) -> bool {
    let (Evaluation::Visual(Ok(visual_match)), Some(snapshot)) = (evaluation, screen.get_ui_snapshot()) else {
        return false;
    };
    let size = [snapshot.bounds.width, snapshot.bounds.height];
    visual_match.point.is_some_and(|point| {
        (0..2).any(|axis| (point[axis] - recorded_point[axis]) * scroll_delta[axis].signum() > size[axis] / 4)
    })
}

/// An ambiguous locator halts a scroll. Ambiguous OCR text does not, since scrolling may resolve that.
fn is_locator_ambiguous(evaluation: &Evaluation) -> bool {
    let Evaluation::Visual(Ok(visual_match)) = evaluation else { return false };
    visual_match.attempts.last().is_some_and(|attempt| attempt.is_ambiguous && attempt.rung == Rung::Structural)
}

/// Returns the inputs that `step` sends to `target`, with any secret masked. A drag ends at the label of its end
/// anchor, and a scroll is listed once.
pub fn plan_inputs(step: &Step, scope: &Scope, target: Option<Name>) -> Result<Vec<Input>, Cause> {
    let main_input = match (&step.action, target.clone()) {
        (StepAction::Click, Some(target)) => Input::Click(target),
        (StepAction::DoubleClick, Some(target)) => Input::DoubleClick(target),
        (StepAction::RightClick, Some(target)) => Input::RightClick(target),
        (StepAction::Drag { to }, Some(from)) => {
            Input::Drag { from, to: to.as_ref().ok_or(Cause::BadStep(StepDefect::DragEnd))?.get_label() }
        }
        (StepAction::Key(key), _) => Input::Key(key.clone().ok_or(Cause::BadStep(StepDefect::Key))?),
        (StepAction::Scroll { dx, dy }, _) => Input::Scroll { dx: *dx, dy: *dy },
        (StepAction::Type { secret: true, param, .. }, _) => Input::Type {
            text: Secrets::MASK.into(),
            secret: Some(param.clone().ok_or(Cause::BadStep(StepDefect::SecretParam))?),
        },
        (StepAction::Type { param: Some(param), .. }, _) => {
            let build_cause = || Cause::MissingText { param: param.clone() };
            Input::Type { text: scope.get_value(param).ok_or_else(build_cause)?.into(), secret: None }
        }
        (StepAction::Type { text, .. }, _) => {
            Input::Type { text: text.clone().ok_or(Cause::BadStep(StepDefect::Text))?, secret: None }
        }
        (StepAction::SwitchSurface, _) => {
            let surface = step.surface.as_ref().and_then(|staging| staging.surface_id.clone());
            Input::Switch(surface.ok_or(Cause::BadStep(StepDefect::Surface))?)
        }
        _ => return Ok(Vec::new()),
    };
    let focus_click = target.filter(|_| matches!(main_input, Input::Type { .. })).map(Input::Click);
    Ok(focus_click.into_iter().chain([main_input]).collect())
}

impl<'a> StateExecution<'a> {
    /// Sends the inputs of `step`. On a live surface, it also runs the surface's checks before and after them.
    fn execute_action(
        &mut self,
        state: &'a State,
        step: &'a Step,
        target: Option<&ResolvedTarget>,
    ) -> Result<(), Stop> {
        if !self.backend.is_live() {
            return self.send_inputs(state, step, target);
        }
        if step.action != StepAction::Wait || !step.expect.is_empty() {
            self.backend.check_ready()?;
        }
        if let Some(surface) = self.backend.get_surface() {
            surface.begin_action(step, self.target_region)?;
        }
        if let StepAction::Read(read) = &step.action {
            let point = target.and_then(|resolved| resolved.live_match.as_ref()?.0.point);
            let shift =
                point.zip(step.anchor.as_ref()).map(|([x, y], anchor)| [x - anchor.point[0], y - anchor.point[1]]);
            return self.read_field(read, shift.unwrap_or_default());
        }
        self.send_inputs(state, step, target)?;
        match self.backend.get_surface() {
            Some(surface) => surface.end_action(step),
            None => Ok(()),
        }
    }

    /// Like `execute_action`. If the screen changes between the target's check and the first input, which is then
    /// withheld, the target is resolved and checked again. `target` becomes the one that was acted on.
    pub(super) fn execute_checked_action(
        &mut self,
        state: &'a State,
        step: &'a Step,
        target: &mut Option<ResolvedTarget>,
    ) -> Result<(), Stop> {
        self.pending_step = Some(step);
        for _ in 0..MAX_REACQUISITION_COUNT {
            match self.execute_action(state, step, target.as_ref()) {
                Err(Stop::Halt(failure))
                    if matches!(*failure.cause, Cause::InputRefused(InputRefusal::FrameChanged { .. }))
                        && !self.moment.has_acted() =>
                {
                    *target = self.revalidate_target(state, step, target.take())?;
                    self.capture_screen();
                }
                result => return result,
            }
        }
        self.execute_action(state, step, target.as_ref())
    }

    pub(super) fn is_on_desktop(&self) -> bool {
        self.backend.is_live() && self.moment.get_last_screen().get_desktop_snapshot().is_some()
    }

    /// If the app reports an error, the remaining inputs are not sent.
    fn send_inputs(&mut self, state: &'a State, step: &'a Step, target: Option<&ResolvedTarget>) -> Result<(), Stop> {
        let target = target.map(|resolved| resolved.name.clone());
        let mut inputs = plan_inputs(step, &self.context.build_scope(&self.moment.stack), target)?;
        match (inputs.last_mut(), &step.action) {
            (Some(Input::Type { text, secret: Some(name) }), _) if self.backend.has_app() => {
                *text = self.get_secret(name)?
            }
            (Some(Input::Drag { to, .. }), StepAction::Drag { to: Some(anchor) }) => {
                let evaluated = self.run_check(state, CheckId::DragEnd)?;
                *to = self.select_target(CheckId::DragEnd, evaluated, anchor)?.name;
            }
            (Some(Input::Scroll { .. }), StepAction::Scroll { dx, dy })
                if (*dx, *dy) != (0, 0) && CheckId::ScrollGoal.resolve_check(self.context.program, state).is_some() =>
            {
                return self.scroll_to_goal(state, step, [*dx, *dy]);
            }
            _ => {}
        }
        for input in inputs {
            let delivery = match &input {
                Input::Type { text, .. } if self.is_on_desktop() => self.type_on_desktop(step, &input, text)?,
                Input::Type { text, .. } if self.backend.is_live() => self.type_and_read_back(step, &input, text)?,
                _ => self.send_input(input)?,
            };
            if delivery == Delivery::Uncertain {
                break;
            }
        }
        Ok(())
    }

    fn get_secret(&self, name: &str) -> Result<Name, Cause> {
        let build_cause = || Cause::MissingSecret { name: name.into() };
        self.context.secrets.get_value(name).cloned().ok_or_else(build_cause)
    }

    fn scroll_to_goal(&mut self, state: &'a State, step: &Step, [dx, dy]: Point) -> Result<(), Stop> {
        let program = self.context.program;
        let next_anchor = match CheckId::ScrollGoal.resolve_check(program, state).map(|check| check.subject) {
            Some(CheckSubject::Anchor(anchor)) => Some(anchor),
            _ => None,
        };
        // Once the view has stopped moving, a visible target is enough.
        let mut recorded_point = next_anchor.map(|anchor| anchor.point).filter(|point| *point != [0, 0]);
        let mut was_located = false;
        for scroll_count in 0..=MAX_SCROLL_COUNT {
            let evaluated = self.run_check(state, CheckId::ScrollGoal)?;
            let before = self.capture_screen();
            let is_short =
                recorded_point.is_some_and(|point| is_short_of_point(&evaluated.evaluation, point, [dx, dy], &before));
            if evaluated.is_true() && !is_short {
                return Ok(());
            }
            if let Some(anchor) = next_anchor.filter(|_| is_locator_ambiguous(&evaluated.evaluation)) {
                self.select_target(CheckId::ScrollGoal, evaluated, anchor)?;
            }
            was_located = was_located || is_short || next_anchor.is_some_and(|anchor| self.is_out_of_view(anchor));
            if scroll_count < MAX_SCROLL_COUNT {
                if self.send_input(Input::Scroll { dx, dy })? == Delivery::Uncertain {
                    return Ok(());
                }
                if !self.wait_for_movement(&before)? {
                    recorded_point = None;
                }
            }
        }
        let defers_to_next_step = iter_following_steps(program, state).next().is_some_and(|next| match next.action {
            StepAction::Scroll { .. } => true,
            StepAction::Click | StepAction::DoubleClick | StepAction::RightClick => {
                let is_read_only = !step.is_write() && !step.needs_risk_review;
                program.is_linear && step.wait.is_none() && next.anchor.is_some() && is_read_only && !was_located
            }
            _ => false,
        });
        if defers_to_next_step {
            Ok(())
        } else {
            Err(Failure::from_check(Cause::ScrollExhausted, CheckId::ScrollGoal).into())
        }
    }

    /// Returns false if the screen is still as `before` after `SCROLL_SETTLE_SECONDS`.
    fn wait_for_movement(&mut self, before: &Screen) -> Result<bool, Stop> {
        let deadline = self.backend.get_time() + SCROLL_SETTLE_SECONDS;
        loop {
            let current = self.capture_screen();
            let has_moved = (&current.text, &current.targets, current.get_ui_snapshot())
                != (&before.text, &before.targets, before.get_ui_snapshot())
                || self.is_on_desktop() && current.name != before.name;
            if has_moved || self.backend.get_time() >= deadline || self.backend.wait_for_change(deadline)? == 0 {
                return Ok(has_moved);
            }
        }
    }
}
