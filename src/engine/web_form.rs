//! Runs a `web_form` binding in place of the steps that it replaces. The first of those steps decides: if the form can
//! be posted, all but the last are skipped, and the last posts it. Otherwise all run on the screen.

use std::ops::ControlFlow;

use super::state_execution::StateExecution;
use super::{Cause, Fact, StepStatus, Stop, Via};
use crate::program::{ApiBinding, State, Step, WebForm};

const NO_SESSION_REASON: &str = "there is no browser session";

impl<'a> StateExecution<'a> {
    /// Returns `Continue` if `step` runs as usual. Otherwise returns its status, or `None` if it has posted the form.
    pub(super) fn run_form_step(
        &mut self,
        state: &'a State,
        step: &'a Step,
    ) -> Result<ControlFlow<Option<StepStatus>>, Stop> {
        let last_step = self.context.program.find_step(&step.form_step_id);
        let binding = last_step.and_then(|last_step| last_step.api.as_deref());
        let (Some(last_step), Some(binding), Some(access)) = (last_step, binding, self.backend.get_form_access())
        else {
            return Ok(ControlFlow::Continue(()));
        };
        let is_first = binding.web_form.as_ref().is_some_and(|form| form.first_step_id == step.id);
        if !is_first && !access.has_replaced_previous_step() {
            return Ok(ControlFlow::Continue(()));
        }
        if is_first && let Some(reason) = self.find_form_obstacle(binding)? {
            self.record_fact(Fact::ApiUnavailable(reason.into()));
            return Ok(ControlFlow::Continue(()));
        }
        if step.id != last_step.id {
            self.record_fact(Fact::ReplacedByForm(last_step.id.clone()));
            return Ok(ControlFlow::Break(Some(StepStatus::Skipped)));
        }
        if let Some(status) = self.prepare_api_write(state, step)? {
            return Ok(ControlFlow::Break(Some(status)));
        }
        // The form is read again, since its token or the parameters may have changed during a pause.
        if !is_first && let Some(reason) = self.find_form_obstacle(binding)? {
            return Err(Cause::ApiUnavailable { reason: reason.into() }.into());
        }
        self.send_api_write(step, |execution| {
            execution.backend.get_form_access().ok_or(NO_SESSION_REASON)?.post_form()
        })?;
        Ok(ControlFlow::Break(None))
    }

    /// Prepares the form of `binding`, and returns why the steps must run on the screen instead, if they must.
    fn find_form_obstacle(&mut self, binding: &ApiBinding) -> Result<Option<String>, Stop> {
        let form = match (&binding.web_form, self.context.inputs.via) {
            (Some(WebForm { obstacle: Some(obstacle), .. }), _) => return Ok(Some((*obstacle).to_owned())),
            (Some(form), Via::Api) => form,
            (_, via) => return Ok(Some(format!("--via {} excludes it", via.get_name()))),
        };
        let scope = self.context.build_scope(&self.moment.stack);
        if let Some(param) = form.identity_params.iter().find(|param| scope.get_value(param).is_none_or(str::is_empty))
        {
            return Err(Cause::TargetParamMissing { param: param.clone() }.into());
        }
        self.backend.check_ready()?;
        let access = self.backend.get_form_access().ok_or(NO_SESSION_REASON.to_owned());
        match access.and_then(|access| access.prepare_form(binding, form, &scope)) {
            Err(reason) if binding.is_required => Err(Cause::ApiUnavailable { reason: reason.into() }.into()),
            result => Ok(result.err()),
        }
    }
}
