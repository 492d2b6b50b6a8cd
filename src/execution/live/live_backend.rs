//! The backend for a live app. No input is sent before its intent is in the ledger.

use std::sync::Arc;

use indexmap::IndexMap;

use super::session::AppSession;
use super::{AppConnection, LiveRunner};
use crate::base::{Error, Name, Result, to_duration};
use crate::engine::{
    ApiAccess, AppKind, Backend, Cause, CheckId, Delivery, Failure, FormAccess, Input, LiveApp, LiveSurface, Pause,
    PriorWrite, RecordAccess, RecordReadResult, RecordRow, Records, ResolvedCheck, Scope, Screen, Stop, Truth,
    VerifierRules, WriteLog, are_effects_satisfied,
};
use crate::program::Step;
use crate::run::WriteList;

pub(super) struct LiveBackend<'a> {
    pub connection: &'a mut AppConnection,
    pub runner: &'a mut LiveRunner,
    pub write_list: WriteList<'a>,
}

impl LiveBackend<'_> {
    /// Returns the driver, unless its screen is out of sync with the fork's position.
    pub(super) fn get_synced_session(&mut self) -> Option<&mut AppSession> {
        self.connection.get_session().filter(|_| !self.runner.is_out_of_sync)
    }
}

/// Nothing is sent unless the ledger can be read and written.
fn convert_ledger_error(error: Error) -> Failure {
    Cause::Unrecorded { error: error.format_line().into() }.into()
}

impl Backend for LiveBackend<'_> {
    fn get_app_kind(&self) -> AppKind {
        AppKind::Live
    }

    fn get_time(&self) -> f64 {
        self.connection.epoch.elapsed().as_secs_f64()
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        self.get_synced_session().map(AppSession::capture_screen).unwrap_or_default()
    }

    fn wait_for_change(&mut self, deadline: f64) -> Result<u32, Pause> {
        let timeout = to_duration(deadline - self.get_time());
        let timeout = self.runner.store.as_ref().map_or(timeout, |reader| timeout.min(reader.store.poll_interval));
        match self.get_synced_session() {
            Some(session) => session.wait_for_change(timeout),
            None => std::thread::sleep(timeout.min(to_duration(0.2))),
        }
        if self.runner.session_options.is_interrupted() { Err(Pause::Interrupted) } else { Ok(1) }
    }

    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause> {
        self.connection.input_token = fastrand::u64(..);
        let delivery = self.get_synced_session().ok_or(Pause::OutOfSync)?.send_input(input);
        if let Some(intent) = &mut self.runner.open_intent {
            *intent.may_have_arrived.get_or_insert(false) |= !matches!(delivery, Delivery::Withheld(_));
        }
        Ok(delivery)
    }

    fn get_cached_records(&self) -> Option<&Records> {
        Some(&self.runner.records)
    }

    fn recall_check_result(&mut self, _: &ResolvedCheck, _: &Scope, _: f64) -> Option<Truth> {
        None
    }

    fn get_assumed_result(&self, _: CheckId) -> Option<Truth> {
        None
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        self.runner.store.is_some().then_some(self)
    }

    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess> {
        let client = self.runner.deployment.api_client.as_mut()?;
        client.session = self.connection.api_session.clone();
        Some(client)
    }

    fn get_form_access(&mut self) -> Option<&mut dyn FormAccess> {
        Some(self)
    }

    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog> {
        Some(self)
    }

    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp> {
        Some(self)
    }
}

impl RecordAccess for LiveBackend<'_> {
    fn read_records(&mut self) -> RecordReadResult {
        let runner = &mut *self.runner;
        let Some(result) = runner.store.as_mut().map(|reader| reader.read_records()) else {
            return RecordReadResult::Unobserved;
        };
        runner.read_error = result.as_ref().err().cloned();
        let Ok(listing) = result else { return RecordReadResult::Unreadable };
        runner.unread_page = listing.unread_page;
        runner.records.sync_records(&listing.records);
        RecordReadResult::Read(runner.records.clone())
    }

    /// On a live app, only `consent compensate` deletes records.
    fn delete_surplus_records(&mut self, _: &[RecordRow]) -> bool {
        false
    }
}

impl WriteLog for LiveBackend<'_> {
    fn find_prior_write(&mut self, step: &Step, by_api: bool, scope: &Scope) -> Result<PriorWrite, Failure> {
        if let Some(reader) = &mut self.runner.store {
            reader.add_expected_values(step, scope);
        }
        let pending = self.build_pending_write(step, by_api, scope);
        let sent_match = self.find_match(&pending, by_api).map_err(convert_ledger_error)?;
        self.runner.is_repeat_allowed =
            self.runner.auxiliary_step.is_some() || sent_match.as_ref().is_some_and(|sent_match| sent_match.is_waived);
        let Some(sent_match) = sent_match.filter(|sent_match| !sent_match.is_waived) else {
            return Ok(PriorWrite::Unsent);
        };
        let prior_write = self.resolve_match(&sent_match, &pending.write).map_err(convert_ledger_error)?;
        if matches!(prior_write, PriorWrite::Confirmed(_)) && !by_api {
            self.runner.has_just_skipped_write = !self.runner.is_out_of_sync;
            self.runner.is_out_of_sync = true;
        }
        Ok(prior_write)
    }

    fn find_prior_row_writes(&mut self, scope: &Scope) -> Option<Vec<u32>> {
        let writes = self.find_confirmed_row(scope)?;
        let write_numbers =
            writes.iter().map(|write| self.runner.guard.assign_number(write, &mut self.write_list).ok()).collect();
        self.runner.has_just_skipped_write = false;
        self.runner.is_out_of_sync = true;
        write_numbers
    }

    fn is_already_written(&mut self, step: &Step, by_api: bool, scope: &Scope) -> bool {
        let write = self.build_pending_write(step, by_api, scope).write;
        (by_api || step.can_commit())
            && !self.runner.is_repeat_allowed
            && self.runner.read_error.is_none()
            && are_effects_satisfied(&write.effects, &write.values, &self.runner.records)
    }

    fn record_intent(&mut self, step: &Step, by_api: bool, scope: &Scope) -> Result<PriorWrite, Failure> {
        self.open_intent(step, by_api, scope).map_err(convert_ledger_error)
    }
}

impl LiveApp for LiveBackend<'_> {
    fn check_ready(&mut self) -> Result<(), Stop> {
        if let Some(loss) = self.get_synced_session().ok_or(Pause::OutOfSync)?.get_fatal_error() {
            return Err(Cause::DriverLost { error: loss.into() }.into());
        }
        if self.runner.session_options.is_interrupted() && self.runner.open_intent.is_none() {
            return Err(Pause::Interrupted.into());
        }
        Ok(())
    }

    fn get_surface(&mut self) -> Option<&mut dyn LiveSurface> {
        self.get_synced_session().map(|session| session as _)
    }

    fn get_read_fields(&self) -> &IndexMap<Name, bool> {
        &self.runner.fork_state.reads
    }

    fn get_verifier_rules(&self) -> &VerifierRules {
        &self.runner.deployment.verifier_rules
    }

    fn get_current_time(&self) -> jiff::Timestamp {
        jiff::Timestamp::now()
    }
}
