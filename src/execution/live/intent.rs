//! The life cycle of one input's entry in the ledger: its intent before it is sent, and its result or its
//! cancellation afterwards.

use super::confirmation::format_sent_write;
use super::live_backend::LiveBackend;
use super::runner::OpenIntent;
use super::session::AppSession;
use super::write_guard::SentMatch;
use crate::base::{RecordsVersion, Result};
use crate::drivers::RequestLog;
use crate::engine::RecordAccess;
use crate::engine::{AuxiliaryStep, CheckId, Fact, Input, Moment, PriorWrite, Scope, Truth, VerifierFact};
use crate::ledger::{
    AppLocation, PendingWrite, RecordChange, RecordEvidence, Write, WriteDisposition, WriteMatch, WriteOrigin,
    WriteResult,
};
use crate::program::Step;
use crate::run::combine_effect_verdicts;

impl LiveBackend<'_> {
    pub(super) fn build_pending_write<'s>(&self, step: &'s Step, by_api: bool, scope: &Scope<'s>) -> PendingWrite<'s> {
        let program_actions = self.runner.guard.index.matcher.get_program_actions();
        PendingWrite::new(self.runner.fork_state.trace.build_write(step, by_api, scope, program_actions), step, *scope)
    }

    /// Returns the sent write that `pending` may repeat. An auxiliary step is never matched.
    pub(super) fn find_match(&mut self, pending: &PendingWrite, by_api: bool) -> Result<Option<SentMatch>> {
        if self.runner.auxiliary_step.is_some() || !(by_api || pending.step.can_commit()) {
            return Ok(None);
        }
        let session_options = &self.runner.session_options;
        self.runner.guard.find_match(pending, &mut self.write_list, &|| session_options.is_interrupted())
    }

    fn mask_requests(&self, request_log: &RequestLog) -> Vec<String> {
        request_log
            .mutating_requests
            .iter()
            .map(|post| self.runner.session_options.secrets.mask_text(&post.as_str().into()).to_string())
            .collect()
    }

    /// Attributes the requests that started since the previous input's moment ended to that input, as a debounced save
    /// requires. Other requests are discarded.
    pub(super) fn record_late_requests(&mut self) -> Result<()> {
        let request_log = self.connection.get_session().and_then(AppSession::take_request_log).unwrap_or_default();
        let Some(write) = self.connection.cancelled_input.take_if(|_| !request_log.mutating_requests.is_empty()) else {
            return Ok(());
        };
        let result =
            Some(WriteResult { requests: self.mask_requests(&request_log), ..write.result.unwrap_or_default() });
        let write = Write { result, is_late: true, ..write };
        self.runner.guard.record_intent(write, None, &mut self.write_list).map(drop)
    }

    /// Stores the intent to send `step`, unless another process has just sent the same write.
    pub(super) fn open_intent(&mut self, step: &Step, by_api: bool, scope: &Scope) -> Result<PriorWrite> {
        let pending = self.build_pending_write(step, by_api, scope);
        // A step with effects has just read the records.
        if pending.write.effects.is_empty() && pending.write.is_declared {
            self.read_records();
        }
        self.record_late_requests()?;
        let baseline = self.runner.read_error.is_none().then(|| self.runner.records.get_version());
        let evidence = baseline.map(|_| RecordEvidence::from_baseline(&pending.write.effects, &self.runner.records));
        let evidence = self.runner.conceal_evidence(&evidence.unwrap_or_default());
        let disposition = if self.runner.auxiliary_step == Some(AuxiliaryStep::Undo) {
            WriteDisposition::UndoStep
        } else {
            WriteDisposition::Sent
        };
        let (fork_id, moment_id) = self.runner.fork_and_moment_id;
        loop {
            let sent_match = self.find_match(&pending, by_api)?;
            if let Some(sent_match) = sent_match.as_ref().filter(|sent_match| !sent_match.is_waived) {
                let write_number = self.runner.guard.assign_number(&sent_match.write, &mut self.write_list)?;
                let sender = &sent_match.write.sender.run_id;
                return Ok(PriorWrite::Uncertain(
                    write_number,
                    format!("{}, by the run {sender}", format_sent_write(write_number, &sent_match.write)),
                ));
            }
            let replaces = sent_match
                .as_ref()
                .filter(|sent_match| is_repeat(sent_match))
                .map(|sent_match| sent_match.write.id.clone());
            let write = Write {
                fork: fork_id,
                moment: moment_id,
                disposition,
                replaces,
                evidence: evidence.clone(),
                ..pending.write.clone()
            };
            let is_checked = self.runner.auxiliary_step.is_none() && (by_api || step.can_commit());
            if let Some(write_number) =
                self.runner.guard.record_intent(write, is_checked.then_some(&pending), &mut self.write_list)?
            {
                self.runner.open_intent =
                    Some(OpenIntent { write_number, baseline, waived: sent_match, may_have_arrived: None });
                if !by_api {
                    self.connection.cancelled_input = None;
                }
                return Ok(PriorWrite::Unsent);
            }
        }
    }

    /// True if a GET request of `write` may have changed the records since `baseline`. Other users change them too,
    /// so a change counts only if it has one of the write's values, or if the write has none.
    fn has_written_by_get(&mut self, write: &Write, baseline: RecordsVersion) -> bool {
        self.read_records();
        let values: Vec<_> =
            write.values.iter().chain(write.rows.iter().flat_map(|(_, cells)| cells.values())).collect();
        let changes = RecordChange::list_since(&self.runner.records, baseline);
        let previous_effects = self.write_list.writes.iter().rev().take(2).flat_map(|previous| &previous.effects);
        let is_unexplained = |record: &&crate::engine::Record| {
            !previous_effects.clone().any(|effect| record.matches_selector(&effect.selector))
        };
        let mut records = changes.iter().flat_map(RecordChange::iter_records).filter(is_unexplained);
        records.any(|record| values.is_empty() || record.contains_any_value(&values))
    }

    /// Records the result of the input of `moment`, or cancels its intent if it was not a write.
    pub(super) fn close_intent(&mut self, moment: &mut Moment) -> Result<()> {
        let last_records_check = moment
            .iter_check_results()
            .rfind(|judgement| matches!(judgement.check_id, CheckId::Store | CheckId::Effect(_)));
        let last_records_check_is_refuted = last_records_check.is_some_and(|result| result.truth == Truth::False);
        let read_error = self.runner.read_error.as_deref().filter(|_| self.runner.store.is_some());
        if let Some((judgement, cause)) = last_records_check.zip(read_error) {
            moment.facts.push(Fact::Note { check_id: Some(judgement.check_id), text: cause.into() });
        }
        if last_records_check_is_refuted && let Some(page) = self.runner.unread_page.clone() {
            moment.facts.push(VerifierFact::UnreadPage(page).into());
        }
        let intent = self.runner.open_intent.take();
        let retried_write_number = moment
            .facts
            .iter()
            .rev()
            .find_map(|fact| if let Fact::WriteSent(write_number) = fact { Some(*write_number) } else { None });
        if intent.is_none() && self.runner.auxiliary_step.is_none() {
            self.record_late_requests()?;
        }
        let write_number = intent.as_ref().map(|intent| intent.write_number).or(retried_write_number);
        if let Some((write_number, write)) =
            write_number.and_then(|write_number| Some((write_number, self.write_list.get_write(write_number)?.clone())))
        {
            self.record_result(moment, write_number, &write, intent)?;
        }
        if moment.is_action_final() {
            let writes = moment.iter_write_numbers().filter_map(|write_number| self.write_list.get_write(write_number));
            self.runner.guard.index.reached_ids.extend(writes.map(|write| write.id.clone()));
        }
        Ok(())
    }

    /// `intent` is `None` if the checks of `write` were only evaluated again.
    fn record_result(
        &mut self,
        moment: &mut Moment,
        write_number: u32,
        write: &Write,
        intent: Option<OpenIntent>,
    ) -> Result<()> {
        if intent.as_ref().is_some_and(|intent| intent.may_have_arrived == Some(false)) {
            return self.runner.guard.cancel_intent(&mut self.write_list).map(drop);
        }
        let by_api = moment.has_used_api();
        let session = self.get_synced_session().filter(|_| intent.is_some() && !by_api);
        let request_log = session.and_then(AppSession::take_request_log);
        // Without a request log, only an input that cannot commit anything is known not to be a write.
        let is_observed = request_log.is_some()
            || moment.iter_inputs().all(|input| matches!(input, Input::Scroll { .. } | Input::Switch(_)));
        let request_log = request_log.unwrap_or_default();
        let is_lost = !by_api && self.get_synced_session().is_none_or(|session| session.get_fatal_error().is_some());
        let baseline = intent.as_ref().map_or(moment.find_baseline_version(), |intent| intent.baseline);
        let mut result = write.result.clone().unwrap_or_default();
        if !by_api && !is_lost {
            let screen = self.runner.session_options.secrets.mask_screen(moment.get_last_screen());
            result.location = AppLocation::from_screen(&screen, self.runner.get_start_url())
                .filter(|location| !location.is_error_page());
        }
        if intent.is_some() && !write.is_declared && !is_lost && is_observed && request_log.mutating_requests.is_empty()
        {
            if !baseline.is_some_and(|baseline| request_log.has_get_request && self.has_written_by_get(write, baseline))
            {
                let cancelled = self.runner.guard.cancel_intent(&mut self.write_list)?;
                let cancelled = cancelled.filter(|_| self.runner.auxiliary_step.is_none());
                self.connection.cancelled_input =
                    cancelled.map(|write| Write { result: Some(result), replaces: None, ..write });
                return Ok(());
            }
        } else if write.effects.is_empty()
            || moment.iter_check_results().all(|judgement| !matches!(judgement.check_id, CheckId::Effect(_)))
        {
            self.read_records();
        }
        let has_checked_effects =
            moment.iter_check_results().any(|result| matches!(result.check_id, CheckId::Effect(_)));
        if self.runner.store.is_some() && moment.find_failure().is_some() && !has_checked_effects {
            let version = self.runner.read_error.is_none().then(|| self.runner.records.get_version());
            moment.facts.push(VerifierFact::RecordsQueried { baseline, version }.into());
        }
        result.is_location_unsafe |= request_log.has_direct_navigation && request_log.mutating_requests.is_empty();
        result.is_unobserved |= intent.is_some() && !by_api && !is_observed;
        result.requests.extend(self.mask_requests(&request_log));
        result.verdict = combine_effect_verdicts(moment, write.effects.len()).or(result.verdict);
        let evidence = match baseline.filter(|_| self.runner.read_error.is_none()) {
            Some(baseline) => self.runner.build_evidence(
                write,
                RecordChange::list_since(&self.runner.records, baseline),
                result.verdict,
            ),
            None => write.evidence.clone(),
        };
        let is_unanswered = moment.iter_inputs().any(|input| matches!(input, Input::Request { status: None, .. }));
        let result = (!(is_lost || is_unanswered) || result.verdict == Some(Truth::True)).then_some(result);
        if intent.is_some() {
            moment.facts.push(Fact::WriteSent(write_number));
        }
        self.runner.guard.update_numbered_writes(&[write_number], &mut self.write_list, |write| {
            write.result = result.clone();
            write.evidence = evidence.clone();
        })?;
        let Some(waived) = intent.and_then(|intent| intent.waived) else { return Ok(()) };
        let is_repeat = is_repeat(&waived);
        self.runner.guard.update_writes(&[waived.write], &mut self.write_list, |write| {
            if is_repeat {
                write.disposition = WriteDisposition::SentAgain;
            } else {
                write.requires_equal_values = true;
            }
        })
    }
}

/// True if sending the pending write repeats `sent_match`. A write with other data stays in effect beside it.
fn is_repeat(sent_match: &SentMatch) -> bool {
    sent_match.closeness != WriteMatch::EditedData && sent_match.origin != WriteOrigin::MarkedInRow
}
