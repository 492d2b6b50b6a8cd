//! The one-sentence summary of a moment's result and its cause.

use super::describe::format_input;
use super::finding::Finding;
use super::{MomentContext, describe_moment};
use crate::base::text::{format_count, format_list, quote_text};
use crate::engine::{
    Cause, CheckId, Fact, Failure, FrameReadError, HaltKind, Hazard, Input, Pause, ReportedFact, StepStatus, Stop,
    TypingFault, plan_inputs,
};
use crate::program::StateKind;

const MAX_SUMMARY_FINDINGS: usize = 2;

impl MomentContext {
    pub fn format_summary(&self) -> String {
        let sentence = self.describe_result();
        let row_path = self.get_moment().stack.get_row_path();
        let names_row = !row_path.is_empty()
            && self.get_failure().is_some_and(|failure| failure.get_halt_kind() != HaltKind::RowsRejected);
        let sentence = if names_row { format!("Row {row_path}: {sentence}") } else { sentence };
        if sentence.trim_end_matches(['"', '\'']).ends_with(['.', '?', '!']) { sentence } else { sentence + "." }
    }

    /// Returns the summary without its row.
    pub(super) fn describe_result(&self) -> String {
        let moment = self.get_moment();
        let name = self.get_state_name();
        match (&moment.stop, moment.find_handled_failure()) {
            _ if let Some(sentence) = self.describe_reported_stop() => sentence,
            (Some(Stop::Halt(failure)), _) if let Cause::RowsRejected { row_count } = *failure.cause => {
                format!("The program reached its end, but without {}", format_count(row_count, "rejected row"))
            }
            (None | Some(Stop::Pause(Pause::Retry)), _) if let Some(original) = self.build_unrejected_context() => {
                format!("The row was rejected here. {}", original.format_summary())
            }
            (Some(Stop::Halt(failure)), _) => self.explain_failure(failure),
            (Some(Stop::Pause(pause)), _) => self.describe_pause(*pause),
            (Some(Stop::Success), _) => self.describe_success(),
            (None, Some(failure)) => format!(
                "{}; the handler {} took over",
                self.explain_failure(failure),
                self.get_state().and_then(|state| state.handler.as_deref()).unwrap_or("state")
            ),
            _ if moment.state.is_none() => "Nothing has run yet".to_owned(),
            _ if moment.has_reported_fact(&ReportedFact::ResultMissing) => {
                format!("The result of {name} is unknown: only its frames were saved")
            }
            _ if moment.status == Some(StepStatus::Skipped) && moment.find_form_step().is_none() => {
                format!("{name} was skipped, as its guard is unmet{}", self.format_reason_suffix(CheckId::Guard))
            }
            _ => format!("{name}: {}", describe_moment(moment, &self.setup)),
        }
    }

    pub(super) fn get_state_name(&self) -> &str {
        self.get_moment().state.as_deref().unwrap_or("the start")
    }

    fn describe_pause(&self, pause: Pause) -> String {
        let name = self.get_state_name();
        let note = self.get_moment().find_stop_note().map_or("", |message| message);
        match (pause, self.get_state().map(|state| &state.kind)) {
            (Pause::Decision, Some(StateKind::Decision(decision))) => {
                format!("{name} waits for a person to answer {}", quote_text(&decision.question))
            }
            (Pause::Decision, _) => format!("{name} waits for a person's decision"),
            (Pause::Undecided(_), _) if self.get_moment().get_last_screen().get_ui_snapshot().is_some() => {
                format!("{name} has to read the screen, and {}", FrameReadError::NoModels.get_message())
            }
            (Pause::Undecided(check_id), _) => {
                format!(
                    "{name} is undecided: no observation determines whether {} is true",
                    self.format_check_subject(check_id)
                )
            }
            (Pause::Hazard, _) => format!(
                "{name} is paused before its input: {}",
                self.get_moment()
                    .find_stop_note()
                    .map(ToString::to_string)
                    .or_else(|| self.get_moment().iter_hazards().last().map(Hazard::format_message))
                    .unwrap_or_default()
            ),
            (Pause::PastRecording, _) => {
                format!("{name} would now send input that the recorded run did not, so what follows is unknown")
            }
            (Pause::Interrupted, _) if self.get_moment().has_reported_fact(&ReportedFact::ResultMissing) => format!(
                "The run left no readable report; its last frames are of {name}, whose input may have been sent"
            ),
            (Pause::Interrupted, _) => format!("{name} was interrupted"),
            (Pause::BeforeInput, _) => {
                format!("{name} is paused before its input, and has sent nothing: {}", self.describe_planned_input())
            }
            (Pause::TargetProposed, _) => format!(
                "{name} may write, and waits for a person to approve {}, which a model picked for its unresolved target",
                self.get_moment()
                    .find_model_call()
                    .and_then(|advice| advice.get_chosen_control())
                    .map(|control| quote_text(&control.label))
                    .unwrap_or_default()
            ),
            (Pause::Unapproved, _) => {
                format!("{name} has sent nothing, and waits for approval to {}: {note}", self.describe_planned_input())
            }
            (Pause::PriorWrite(_), _) => format!("{name} needs your consent: {note}"),
            (Pause::OutOfSync, _) => {
                format!("{name} cannot start, as the app state differs from the checkpoint: {note}")
            }
            (Pause::Retry, _) => {
                format!("{name} has sent its input, and will resume without sending it again")
            }
        }
    }

    /// Describes the input that the step would send.
    fn describe_planned_input(&self) -> String {
        let Some(step) = self.get_state().and_then(|state| state.get_step()) else { return String::new() };
        let inputs = plan_inputs(step, &self.get_scope(), step.anchor.as_ref().map(|anchor| anchor.get_label()))
            .unwrap_or_default();
        let location = self
            .find_resolution()
            .map(|(rung, [x, y])| format!(", found at {x},{y} by the {rung} rung"))
            .unwrap_or_default();
        match step.api.as_ref().filter(|_| self.uses_api_tier()) {
            Some(binding) => format!("API request {} {}", binding.template.method, binding.template.url),
            None => format_list(inputs.iter().map(format_input)) + &location,
        }
    }

    /// Whether the step used the API tier, or was about to use it.
    pub(super) fn uses_api_tier(&self) -> bool {
        let moment = self.get_moment();
        let binding = self.get_state().and_then(|state| state.get_step()?.api.as_ref());
        // A form's steps run on the screen if their first step could not prepare the form.
        let has_binding = binding.is_some_and(|binding| {
            binding.web_form.is_none()
                || moment.find_check_result(CheckId::Target).is_none() && moment.iter_inputs().next().is_none()
        });
        let was_refused = moment.facts.iter().any(|fact| matches!(fact, Fact::ApiUnavailable(_)));
        moment.has_used_api() || self.setup.options.backend.is_live() && has_binding && !was_refused
    }

    /// Describes `failure`, and whether its write landed if the records were queried for that.
    fn explain_failure(&self, failure: &Failure) -> String {
        self.describe_findings(failure)
            + &format_extra_clause(self.find_write_landing().map(|landing| landing.format_clause()))
    }

    /// Describes `failure` with the findings that explain it.
    fn describe_findings(&self, failure: &Failure) -> String {
        let name = self.get_state_name();
        let clauses: Vec<_> =
            self.list_findings().iter().take(MAX_SUMMARY_FINDINGS).map(Finding::format_clause).collect();
        let findings = clauses.join(", and ");
        match (failure.get_halt_kind(), failure.check_id) {
            (HaltKind::Terminal | HaltKind::Escalate, _) => {
                self.describe_failure(failure) + &format_extra_clause(self.describe_latest_choice(true))
            }
            _ if let [Finding::Desktop(finding)] = self.list_findings() => {
                self.describe_desktop_failure(failure, finding)
            }
            _ if clauses.is_empty() => self.describe_failure(failure),
            (HaltKind::Postcondition, Some(check_id)) => {
                format!("{name} acted, but {findings}; the check {} is unmet", self.format_check_subject(check_id))
            }
            (HaltKind::TargetNotFound, check_id) if !failure.cause.is_about_locator() => {
                format!("{name} could not find {}: {findings}", self.format_target_label(check_id))
            }
            _ => format!("{}; {findings}", self.describe_failure(failure)),
        }
    }

    fn describe_failure(&self, failure: &Failure) -> String {
        let name = self.get_state_name();
        let detail = &*failure.cause.format_detail();
        let format_reasons =
            || failure.check_id.map(|check_id| self.format_reason_suffix(check_id)).unwrap_or_default();
        let format_subject =
            || failure.check_id.map_or("its target".to_owned(), |check_id| self.format_check_subject(check_id));
        let reported_error =
            self.get_moment().find_reported_error().filter(|_| detail.is_empty()).map(|error| &*error.summary);
        match (failure.get_halt_kind(), reported_error) {
            (HaltKind::Guard, _) => format!("The guard of {name} is unmet{}", format_reasons()),
            (HaltKind::WaitTimeout, _) => {
                let seconds =
                    self.resolve_check(&self.setup, CheckId::Wait).map(|check| format!(" {} s", check.timeout));
                format!("{name} waited{} and timed out{}", seconds.unwrap_or_default(), format_reasons())
            }
            (HaltKind::Postcondition, _) => {
                format!("{name} acted, but the screen is not as expected{}", self.format_unmet_postconditions())
            }
            _ if failure.cause.is_about_locator() => {
                format!("{name} cannot reach {}: {detail}", self.format_target_label(failure.check_id))
            }
            (HaltKind::TargetNotFound, _) if *failure.cause == Cause::ScrollExhausted => {
                format!("{name} scrolled twice, and {} did not come into view", format_subject())
            }
            (HaltKind::TargetNotFound, _) => {
                format!(
                    "{name} could not find {}{}",
                    self.format_target_label(failure.check_id),
                    format_extra_clause(self.describe_last_screen())
                )
            }
            (HaltKind::NoTransition, _) => self.describe_no_transition(failure),
            (HaltKind::EffectRefuted, _) if failure.check_id.is_some_and(|id| self.is_screen_readback(id)) => {
                format!("{name} was sent, but its value was not read back{}", format_reasons())
            }
            (HaltKind::InputUnverified, _)
                if matches!(*failure.cause, Cause::Typing(TypingFault::Mismatch { .. }))
                    && let Some(difference) = self.describe_typing_difference() =>
            {
                format!("{name} typed its text once, and the field changed it: {difference}")
            }
            (HaltKind::EffectRefuted, _) if let Some(duplicate) = &self.duplicate_write => {
                format!("{name} was sent, but {}{}", duplicate.format_clause(), format_reasons())
            }
            (HaltKind::EffectRefuted, _) => {
                format!("{name} was sent, but the records do not show what it should have written{}", format_reasons())
            }
            (HaltKind::EffectIndeterminate, _) => {
                format!(
                    "{name} was sent, and its data may have been saved, but that cannot be verified{}",
                    format_reasons()
                )
            }
            (HaltKind::EffectPlaceholder, _) => {
                format!("{name} was sent, but its effect is an unbound placeholder")
            }
            (HaltKind::DeliveryUncertain, _) => {
                format!(
                    "The input of {name} reported an error{}, and its checks do not prove that it arrived{}",
                    self.find_delivery_error().map(|error| format!(" ({error})")).unwrap_or_default(),
                    format_reasons()
                )
            }
            (HaltKind::StoreUnreachable, _) => {
                format!(
                    "The records could not be read before {name}, so nothing was sent{}",
                    format_extra_clause(
                        self.iter_live_notes(CheckId::Store)
                            .next()
                            .or(reported_error.map(|_| "the report does not say why"))
                            .map(str::to_owned)
                    )
                )
            }
            (HaltKind::NoVerifier, _) => {
                format!("{name} declares effects, and the run has no way to verify them, so nothing was sent")
            }
            (HaltKind::DecisionStale, _) => {
                format!("{name} was answered, but the screen fails the decision's revalidation{}", format_reasons())
            }
            (HaltKind::RolledBack, _) => {
                "The program reached its end, but compensation deleted records, so the run counts as failed".to_owned()
            }
            (HaltKind::Terminal | HaltKind::Escalate, _) => {
                let verb =
                    if failure.get_halt_kind() == HaltKind::Escalate { "escalates to a person" } else { "halts" };
                format!("The program {verb} at {name}{}{detail}", if detail.is_empty() { "" } else { ": " })
            }
            (HaltKind::WeakRung, _) => format!(
                "{name} is irreversible, and its target was found only by {}, which is too weak to act on{}",
                self.find_resolution().map_or("a weak rung", |(rung, _)| rung.get_name()),
                format_extra_clause(self.describe_target_point())
            ),
            (HaltKind::Identity, _)
                if let Cause::Identity(identity) = &*failure.cause
                    && identity.is_reported() =>
            {
                let explanation = self
                    .describe_target_row()
                    .unwrap_or_else(|| format!("the identity check gave {}", identity.format_result()));
                format!(
                    "{name} found {} on the wrong record, so nothing was sent: {explanation}",
                    self.format_target_label(failure.check_id)
                )
            }
            (HaltKind::TargetAmbiguous, _)
                if let Cause::TargetAmbiguous { candidate_count, attempt: None, .. } = *failure.cause =>
            {
                format!(
                    "The target of {name} is ambiguous: {} elements on the screen match it, so nothing was sent{}",
                    candidate_count.map_or("several".to_owned(), |count| count.to_string()),
                    format_extra_clause(self.describe_ambiguous_rows())
                )
            }
            (HaltKind::Identity | HaltKind::IdentityAmbiguous, None) if failure.check_id.is_some() => {
                format!("{name} found {}, but sent nothing: {detail}", self.format_target_label(failure.check_id))
            }
            (HaltKind::TargetAmbiguous, None) => {
                format!("The target of {name} is ambiguous, so nothing was sent ({detail})")
            }
            (HaltKind::DriverLost, _) => {
                format!(
                    "{name} was aborted, as {detail}{}",
                    if self.get_moment().has_acted() { "; its input may have arrived" } else { "" }
                )
            }
            (HaltKind::Forced, _) => format!("{name} was forced to fail"),
            (_, Some(error)) => error.to_owned(),
            (HaltKind::MissingParam, _) => format!("The run cannot start without a value for {detail}"),
            (HaltKind::InvalidParam, _) => {
                format!("The run cannot start: {detail}, and a date must be valid, written YYYY-MM-DD")
            }
            (HaltKind::NoWorklist, _) => {
                format!("{name} loops over {detail}, which neither the run nor the program gives")
            }
            (HaltKind::LoopBound, _) => format!(
                "{name} ran no row: {}",
                if detail.is_empty() { "there are more than its max_iterations" } else { detail }
            ),
            (HaltKind::DepthLimit, _) => format!("{name} would nest loops and calls more than {detail} deep"),
            (HaltKind::StepBudget, _) => format!("The budget of {detail} states was exhausted after {name}"),
            (HaltKind::Interstitial, _) => {
                format!("Before {name}, the interstitial {} {detail}", self.format_interstitial_name(failure))
            }
            (HaltKind::BadStep, _) => format!("The step of {name} {detail}"),
            _ if detail.is_empty() => format!("The run halted at {name}, and no cause was recorded"),
            _ => format!("{name} cannot continue: {detail}"),
        }
    }

    fn find_delivery_error(&self) -> Option<String> {
        let status = self
            .get_moment()
            .iter_inputs()
            .find_map(|input| if let Input::Request { status, .. } = input { *status } else { None });
        let error_text = self
            .find_reported_delivery_error()
            .map(|(type_name, _)| type_name)
            .or(self.get_moment().find_stop_note().map(|message| &**message));
        error_text.map(str::to_owned).or(status.map(|status| format!("the API returned {status}")))
    }

    fn format_interstitial_name(&self, failure: &Failure) -> String {
        let Some(CheckId::Detect(index) | CheckId::Dismiss(index) | CheckId::Clearance(index)) = failure.check_id
        else {
            return String::new();
        };
        self.setup
            .program
            .interstitials
            .get(index as usize)
            .map(|interstitial| quote_text(&interstitial.name))
            .unwrap_or_default()
    }
}

/// Returns `clause` preceded by a semicolon, or an empty string for `None`.
fn format_extra_clause(clause: Option<String>) -> String {
    clause.map(|clause| format!("; {clause}")).unwrap_or_default()
}
