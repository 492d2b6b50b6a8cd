//! The API tier: sends a step's API binding instead of its action. No handler catches a failure here.

use super::state_execution::StateExecution;
use super::{
    ApiAccess, ApiResponse, Cause, CheckEvidence, CheckId, Fact, Hazard, Input, RecordReadResult, StepStatus, Stop,
    Truth, UnsupportedAction, Via,
};
use crate::program::{ApiRequest, State, Step};

impl<'a> StateExecution<'a> {
    fn get_api_client(&mut self) -> Result<&mut dyn ApiAccess, &'static str> {
        let reason = if self.backend.is_live() { "no --api-base-url was given" } else { "there is no API tier" };
        self.backend.get_api_client().ok_or(reason)
    }

    /// Builds the API request for `step`. Returns `None` if the step runs on the screen instead.
    pub(super) fn build_api_request(&mut self, step: &Step) -> Result<Option<ApiRequest>, Cause> {
        let Some(binding) = step.api.as_ref().filter(|binding| binding.web_form.is_none() && self.backend.has_app())
        else {
            return Ok(None);
        };
        let scope = self.context.build_scope(&self.moment.stack);
        let request = match self.context.inputs.via {
            Via::Api => binding
                .build_request(&|name| scope.get_value(name).map(str::to_owned))
                .and_then(|request| self.get_api_client()?.resolve_request(request)),
            via => Err(format!("--via {} excludes it", via.get_name())),
        };
        match request {
            Ok(request) => Ok(Some(request)),
            Err(reason) if binding.is_required => Err(Cause::ApiUnavailable { reason: reason.into() }),
            Err(reason) => {
                if self.backend.is_live() {
                    self.record_fact(Fact::ApiUnavailable(reason.into()));
                }
                Ok(None)
            }
        }
    }

    /// Sends `request`, and returns `None`; or returns the step's status if it ends without sending.
    pub(super) fn execute_api_request(
        &mut self,
        state: &'a State,
        step: &'a Step,
        request: &ApiRequest,
    ) -> Result<Option<StepStatus>, Stop> {
        if let Some(status) = self.prepare_api_write(state, step)? {
            return Ok(Some(status));
        }
        self.send_api_write(step, |execution| {
            let status = execution.get_api_client()?.send_request(request)?;
            let is_accepted = match &request.expected_statuses[..] {
                [] => (200..300).contains(&status),
                expected => expected.contains(&status.into()),
            };
            Ok(ApiResponse { status, is_accepted })
        })?;
        Ok(None)
    }

    /// Runs the checks that precede the request of `step`. Returns the step's status if it ends without sending.
    pub(super) fn prepare_api_write(&mut self, state: &'a State, step: &'a Step) -> Result<Option<StepStatus>, Stop> {
        self.by_api = true;
        if step.get_api_effects().is_empty() {
            return Err(Cause::Unsupported(UnsupportedAction::ApiWithoutEffects).into());
        }
        if self.deduplicate_write(step)? {
            return Ok(Some(StepStatus::Deduplicated));
        }
        self.detect_ignored_guard(state)?;
        self.prepare_effects(state, step)?;
        Ok(None)
    }

    /// Stores the intent of `step`, calls `send_request` once, and records the response.
    pub(super) fn send_api_write(
        &mut self,
        step: &'a Step,
        send_request: impl FnOnce(&mut Self) -> Result<ApiResponse, String>,
    ) -> Result<(), Stop> {
        self.pending_step = Some(step);
        self.check_before_input()?;
        let response = send_request(self);
        let request_line = step.api.as_ref().map(|api| format!("{} {}", api.template.method, api.template.url));
        let input = Input::Request {
            request_line: request_line.unwrap_or_default().into(),
            status: response.as_ref().ok().map(|response| response.status),
        };
        self.record_fact(Fact::Sent { input, failed: !response.as_ref().is_ok_and(|response| response.is_accepted) });
        if let Err(cause) = response {
            self.record_stop_note(&cause);
        }
        Ok(())
    }

    /// The runtime ignores the guard of an API step, so this records only a hazard, and no check result.
    fn detect_ignored_guard(&mut self, state: &'a State) -> Result<(), Stop> {
        let Some(resolved_check) = CheckId::Guard.resolve_check(self.context.program, state) else { return Ok(()) };
        let screen = self.capture_screen();
        let truth = CheckEvidence::from_screen(
            self.context.build_scope(&self.moment.stack),
            &screen,
            &RecordReadResult::Unobserved,
        )
        .evaluate_subject(resolved_check.subject)
        .get_truth();
        if resolved_check.subject.reads_screen() {
            self.backend.check_ready()?;
        }
        if truth != Some(Truth::True) {
            self.record_hazard(Hazard::IgnoredGuard { state_id: state.id.clone(), is_decided: truth.is_some() });
        }
        Ok(())
    }
}
