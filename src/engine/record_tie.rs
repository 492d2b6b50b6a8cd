//! Checks that a write's target belongs to a record: by its row, or by the submit binding that ties an unlabelled
//! control to the fields that the run filled.

use super::state_execution::StateExecution;
use super::{Cause, RowMembership, Rung, SubmitProperties, TieFault};
use crate::base::{Name, Point};
use crate::program::{Step, StepAction};

fn compare_submit_binding(recorded: &[(&str, Name)], observed: Option<SubmitProperties>) -> Option<TieFault> {
    let Some(observed) = observed else { return Some(TieFault::NoControl) };
    recorded.iter().find_map(|(property, recorded)| {
        let observed = observed.get(*property).cloned().unwrap_or_default();
        (observed != *recorded).then(|| TieFault::SubmitMismatch {
            property: (*property).into(),
            recorded: recorded.clone(),
            observed,
        })
    })
}

impl StateExecution<'_> {
    /// `rung` found the target of `step` at `point`. A locator that found it is a sufficient tie for a left click.
    pub(super) fn check_record_tie(&mut self, step: &Step, rung: &Rung, point: Point) -> Result<(), Cause> {
        let Some(surface) = self.backend.get_surface().filter(|_| step.needs_record_tie) else { return Ok(()) };
        let is_left_click = matches!(step.action, StepAction::Click | StepAction::DoubleClick);
        let fault = match (&step.unbound_reason, &step.submit_binding) {
            (Some(reason), _) if is_left_click => Some(TieFault::Unbound { reason: reason.clone() }),
            (_, Some(binding)) => compare_submit_binding(binding, surface.observe_submit_control(point)),
            (Some(_), None) => None,
            _ if is_left_click && matches!(rung, Rung::Structural | Rung::Model) => None,
            _ => match (&step.action, surface.find_row_membership(point)) {
                (StepAction::Type { .. } | StepAction::Key(_), Some(RowMembership::Outside))
                | (
                    StepAction::Click | StepAction::DoubleClick | StepAction::RightClick,
                    Some(RowMembership::Outside | RowMembership::Content),
                ) => Some(TieFault::NoRow),
                _ => None,
            },
        };
        fault.map_or(Ok(()), |fault| Err(Cause::RecordTie(fault)))
    }
}
