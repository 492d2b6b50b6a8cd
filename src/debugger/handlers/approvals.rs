//! Approving, answering and declining a waiting run. Each action is recorded with the run.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::head::ensure_resumable_head;
use super::step::step_with_overrides;
use crate::base::files::read_file;
use crate::base::text::{format_list, format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, Name, Result, TextRole};
use crate::debugger::approver::Approver;
use crate::debugger::arguments::ApprovalAction;
use crate::debugger::event::EventHandler;
use crate::debugger::results::command_result::CommandResult;
use crate::debugger::results::execution::ApprovalList;
use crate::debugger::session::Debugger;
use crate::engine::{Pause, StepOverrides};
use crate::program::{BundleDraft, Decision, DecisionOption, StateKind};
use crate::run::{Approval, ApprovalVerdict};

enum ApproverResponse {
    Approved,
    Declined,
    Answered(Name),
    AnsweredInAdvance(Vec<Name>),
}

fn find_option<'d>(decision: &'d Decision, answer: &str) -> Result<&'d DecisionOption> {
    let options = &decision.options;
    let find_ignoring_case = || {
        options
            .iter()
            .find(|option| option.label.eq_ignore_ascii_case(answer) || option.id.eq_ignore_ascii_case(answer))
    };
    options.iter().find(|option| *option.id == *answer).or_else(find_ignoring_case).ok_or_else(|| {
        Error::new(ErrorKind::Usage, format!("{} is not an option of this decision", quote_text(answer)))
            .with_hint(format_suggestion(answer, options.iter().map(|option| &*option.id)))
    })
}

impl Debugger {
    /// Validates and records `action`. Returns the overrides for the next moment, or `None` for `Decline`.
    pub fn apply_approval_action(
        &mut self,
        action: &ApprovalAction,
        approver: &Approver,
    ) -> Result<Option<StepOverrides>> {
        let decision = find_next_decision(self)?.cloned();
        let moment = self.run.get_head().moment.clone();
        let is_waiting = self.is_at_head() && (moment.get_outcome().1.is_some() || self.run.find_decline().is_some());
        let mut overrides = StepOverrides { allowed_hazards: self.setup.options.allowed, ..StepOverrides::default() };
        match (action, &decision) {
            (ApprovalAction::Answer(answer), Some(decision)) => {
                let option = find_option(decision, answer)?;
                if self.are_answers_binding() || *approver != Approver::default() {
                    approver.check_role_and_evidence(decision, option)?;
                    check_decision_valid(self, decision)?;
                }
                self.check_edit_confirmed()?;
                ensure_resumable_head(self)?;
                overrides.answer = Some(option.id.clone());
            }
            (ApprovalAction::Answer(_), None) => {
                return Err(Error::new(
                    ErrorKind::InvalidState,
                    format!("{} is next, and it is not a business decision", self.get_next_state()?.id),
                )
                .with_hint("continue to one first"));
            }
            _ if !is_waiting => {
                return Err(Error::new(ErrorKind::InvalidState, "the run is not waiting for anyone here")
                    .with_hint("`goto end` moves to its head"));
            }
            (ApprovalAction::Decline, _) => {
                if let Some(decision) = &decision {
                    approver.check_role(decision)?;
                }
                record_approval(self, ApproverResponse::Declined, approver)?;
                return Ok(None);
            }
            (ApprovalAction::Approve, Some(decision)) if moment.is_awaiting_answer() => {
                return Err(Error::new(ErrorKind::InvalidState, "a decision is answered, not approved").with_hint(
                    format!("answer with one of: {}", format_list(decision.options.iter().map(|option| &option.id))),
                ));
            }
            (ApprovalAction::Approve, _) if matches!(moment.get_pause(), Some(Pause::PriorWrite(_))) => {
                return Err(Error::new(
                    ErrorKind::Refused,
                    "a write that may already have been sent needs typed consent, not approval",
                )
                .with_hint(format!("open the run with `flowstep {}`", self.run.get_id())));
            }
            (ApprovalAction::Approve, _) => {
                self.check_edit_confirmed()?;
                let head_setup = self.run.load_setup(self.run.get_head().setup_id)?;
                let pairing = crate::verification::Pairing::from_programs(&head_setup.program, &self.setup.program);
                let is_same_step = moment
                    .state
                    .as_ref()
                    .and_then(|id| head_setup.program.get_state(id))
                    .is_some_and(|state| pairing.is_unchanged(state));
                overrides.approved_control = moment
                    .find_model_call()
                    .and_then(|advice| advice.get_chosen_control())
                    .filter(|_| is_same_step)
                    .cloned();
                if moment.get_pause() == Some(Pause::Unapproved) {
                    if self.setup.is_edit_of(&head_setup) || *self.run.get_position().1 != moment.machine_after {
                        return Err(Error::new(
                            ErrorKind::InvalidState,
                            "the program or its values have changed since this write was shown",
                        )
                        .with_hint(format!("`flowstep resume {}`, or `continue`, shows it again", self.run.get_id())));
                    }
                    overrides.is_write_approved = true;
                }
            }
        }
        let response = overrides.answer.clone().map_or(ApproverResponse::Approved, ApproverResponse::Answered);
        record_approval(self, response, approver)?;
        Ok(Some(overrides))
    }
}

fn find_next_decision(debugger: &Debugger) -> Result<Option<&Decision>> {
    Ok(if let StateKind::Decision(decision) = &debugger.get_next_state()?.kind { Some(decision) } else { None })
}

/// Fails if the question at the head has expired, or if `decision` has been edited since the run paused at it.
fn check_decision_valid(debugger: &Debugger, decision: &Decision) -> Result<()> {
    let head = debugger.run.get_head();
    if !debugger.is_at_head() || !head.moment.is_awaiting_answer() {
        return Ok(());
    }
    let hint = format!("`flowstep resume {}`, or `continue`, asks it again", debugger.run.get_id());
    let head_setup = debugger.run.load_setup(head.setup_id)?;
    let is_unchanged = head
        .moment
        .state
        .as_ref()
        .and_then(|id| head_setup.program.get_state(id))
        .is_some_and(|state| matches!(&state.kind, StateKind::Decision(previous) if previous == decision));
    match jiff::Timestamp::now().as_second() - debugger.run.get_stop_time() {
        age if age > decision.expiry_seconds => Err(Error::new(
            ErrorKind::InvalidState,
            format!("this question expired: it was asked {age} s ago, and is valid for {} s", decision.expiry_seconds),
        )
        .with_hint(hint)),
        _ if !is_unchanged => {
            Err(Error::new(ErrorKind::InvalidState, "this decision has been edited since it was asked").with_hint(hint))
        }
        _ => Ok(()),
    }
}

fn record_approval(debugger: &mut Debugger, response: ApproverResponse, approver: &Approver) -> Result<()> {
    let is_listed = matches!(response, ApproverResponse::AnsweredInAdvance(_));
    let (verdict, options) = match response {
        ApproverResponse::Approved => (ApprovalVerdict::Approved, Vec::new()),
        ApproverResponse::Declined => (ApprovalVerdict::Declined, Vec::new()),
        ApproverResponse::Answered(option) => (ApprovalVerdict::Answered, vec![option]),
        ApproverResponse::AnsweredInAdvance(options) => (ApprovalVerdict::Answered, options),
    };
    let encode_evidence = |(id, value): &(Name, Name)| match Path::new(&**value).is_file() {
        true => read_file(Path::new(&**value))
            .map(|bytes| (id.clone(), format!("{value} sha256:{}", hex::encode(Sha256::digest(bytes))).into())),
        false => Ok((id.clone(), debugger.executor.load_secrets(&debugger.setup).mask_text(value))),
    };
    let find_login_name = || ["USER", "USERNAME", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let applies_to_next_moment = debugger.run.get_head().moment.stop.is_none();
    let approval = Approval {
        verdict,
        options,
        by: approver.by.clone().or_else(find_login_name).unwrap_or_else(|| "an unnamed user".to_owned()),
        role: approver.role.clone(),
        evidence: approver.evidence.iter().map(encode_evidence).collect::<Result<_>>()?,
        note: approver
            .note
            .as_deref()
            .map(|note| debugger.executor.load_secrets(&debugger.setup).mask_text(&note.into()).to_string()),
        digest: BundleDraft::from_source(&debugger.setup.program.source)?.compute_digest()?,
        fork: debugger.run.get_fork_id(),
        moment: debugger.run.get_head_id() + u32::from(applies_to_next_moment),
        ..Approval::default()
    };
    debugger.run.record_approval(approval, &debugger.setup, is_listed)
}

/// Validates and records the `answers` listed in advance, if they are binding, by the same rules as other answers.
pub(super) fn authorize_listed_answers(debugger: &mut Debugger, answers: &[String], approver: &Approver) -> Result<()> {
    if answers.is_empty() || !debugger.are_answers_binding() {
        return Ok(());
    }
    for state in debugger.setup.program.states.values() {
        let StateKind::Decision(decision) = &state.kind else { continue };
        let mut selected_options =
            decision.options.iter().filter(|option| answers.iter().any(|answer| **answer == *option.id));
        selected_options.try_for_each(|option| approver.check_role_and_evidence(decision, option))?;
    }
    if let Ok(Some(decision)) = find_next_decision(debugger) {
        check_decision_valid(debugger, decision)?;
    }
    let options = answers.iter().map(|answer| answer.as_str().into()).collect();
    record_approval(debugger, ApproverResponse::AnsweredInAdvance(options), approver)
}

pub(super) fn execute_approval_command(
    debugger: &mut Debugger,
    action: &ApprovalAction,
    approver: &Approver,
    on_event: EventHandler,
) -> Result<CommandResult> {
    match debugger.apply_approval_action(action, approver)? {
        Some(overrides) => step_with_overrides(
            debugger,
            StepOverrides { allowed_hazards: crate::engine::HazardSet::ALL, ..overrides },
            on_event,
        ),
        None => Ok(CommandResult::from_message(
            TextRole::Warning,
            "Declined. The run does not continue unless someone later approves or answers.",
        )),
    }
}

pub(super) fn list_approvals(debugger: &Debugger) -> CommandResult {
    CommandResult::Approvals(ApprovalList {
        approvals: debugger.run.get_approvals().to_vec(),
        is_redacted: debugger.run.check_not_redacted().is_err(),
    })
}
