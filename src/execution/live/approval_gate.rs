//! OpenAdapt's per-item approval: which steps of a live run wait for a person.

use std::collections::HashSet;

use crate::base::Name;
use crate::openadapt::ApprovalRequirement;
use crate::program::{State, Step, list_consequential_steps};
use crate::run::Setup;

/// The steps that each wait for a person's approval.
pub(super) struct ApprovalGate {
    reason: &'static str,
    step_ids: HashSet<Name>,
}

impl ApprovalGate {
    /// `requirement` is that of the OpenAdapt run which the run continues.
    pub(super) fn new(setup: &Setup, requirement: &ApprovalRequirement) -> Self {
        let reason = match setup.deployment.as_ref().is_some_and(|deployment| deployment.needs_approvals) {
            _ if *requirement != ApprovalRequirement::None => {
                "OpenAdapt ran this run with a person's approval of each write"
            }
            true => "the deployment's approval_mode needs a person's approval of each write",
            false => return Self { reason: "", step_ids: HashSet::new() },
        };
        let declared_writes = setup.program.states.values().filter_map(State::get_step).filter(|step| step.is_write());
        let step_ids = declared_writes.map(|step| step.id.clone()).chain(list_consequential_steps(&setup.program));
        Self { reason, step_ids: step_ids.collect() }
    }

    /// Returns why `step` needs an approval, if it does.
    pub(super) fn find_reason(&self, step: &Step) -> Option<&'static str> {
        self.step_ids.contains(&step.id).then_some(self.reason)
    }
}
