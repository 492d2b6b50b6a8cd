//! Runs the next state of a live fork, restoring the app first if necessary, and stores its moment.

use crate::base::Result;
use crate::engine::{self, Fact, Hazard, Moment, Pause, ResumePoint, StepOverrides, Stop};
use crate::ledger::AppLocation;
use crate::run::{Run, encode_postcard};

use super::approvals;
use super::connection::{AppConnection, LiveCheckpoint};
use super::runner::LiveRunner;
use crate::execution::moment_writer::MomentWriter;

impl LiveRunner {
    /// Returns `overrides` with the hazards and approvals that block the next state of `writer`.
    fn build_overrides(&self, writer: &MomentWriter, run: &Run, overrides: &StepOverrides) -> Result<StepOverrides> {
        let setup = &writer.setup;
        let machine = &writer.machine;
        let is_blocking =
            |hazard: &&Hazard| overrides.is_unattended && !overrides.allowed_hazards.contains_kind(hazard.get_kind());
        let next_state = machine.next_state.as_ref().and_then(|id| setup.program.get_state(id));
        let scope = setup.build_scope(&machine.stack);
        Ok(StepOverrides {
            blocking_hazard: self.fork_state.pending_hazards.iter().find(is_blocking).cloned(),
            approval_reason: next_state
                .and_then(|state| approvals::find_approval_reason(run, &self.approval_gate, state, &scope)),
            ignores_listed_answers: approvals::are_listed_answers_void(run, setup, machine)?,
            ..overrides.clone()
        })
    }

    /// Runs the next state. If it needs the screen and the app is out of sync, the app is restored first.
    pub(in crate::execution) fn run_next_state(
        &mut self,
        writer: &mut MomentWriter,
        run: &mut Run,
        connection: &mut AppConnection,
        overrides: &StepOverrides,
    ) -> Result<()> {
        let paused_entry = writer.take_paused_entry(run)?;
        let mut paused_moment = paused_entry.as_ref().map(|entry| entry.moment.clone());
        let overrides = &self.build_overrides(writer, run, overrides)?;
        let mut restore_facts = Vec::new();
        let mut moment = loop {
            let mut moment = self.run_attempt(run, connection, writer, |context, backend| {
                engine::run_state(context, &writer.machine, paused_moment.as_ref(), backend, overrides)
            })?;
            if moment.get_pause() != Some(Pause::OutOfSync) {
                break moment;
            }
            let is_manual_restore =
                paused_entry.as_ref().is_some_and(|entry| entry.moment.get_pause() == Some(Pause::OutOfSync));
            match self.restore_app(run, connection, writer, &moment, is_manual_restore)? {
                Ok(message) => restore_facts.extend(message.map(|message| Fact::Restored(message.into()))),
                Err(message) => {
                    moment.facts.push(Fact::Note { check_id: None, text: message.into() });
                    moment.stop = Some(
                        if self.session_options.is_interrupted() { Pause::Interrupted } else { Pause::OutOfSync }
                            .into(),
                    );
                    break moment;
                }
            }
            if moment.resume_point != ResumePoint::Start {
                paused_moment = Some(moment);
            }
        };
        moment.facts.extend(restore_facts);
        self.commit_moment(writer, run, connection, moment)
    }

    fn commit_moment(
        &mut self,
        writer: &mut MomentWriter,
        run: &mut Run,
        connection: &AppConnection,
        moment: Moment,
    ) -> Result<()> {
        let has_written = moment.iter_write_numbers().next().is_some();
        let (_, mut write_list) = run.borrow_write_list();
        if moment.ends_row() && moment.find_rejection().is_none() {
            let write_numbers: Vec<_> =
                self.fork_state.row_writes.iter().copied().chain(moment.iter_write_numbers()).collect();
            let first_id = write_numbers
                .first()
                .and_then(|write_number| write_list.get_write(*write_number))
                .map(|write| write.id.clone());
            self.guard.update_numbered_writes(&write_numbers, &mut write_list, |write| {
                write.completed_row = first_id.clone()
            })?;
        }
        // The ledger is committed first: a run that is stored as a success cannot be resumed to release its writes.
        if moment.stop == Some(Stop::Success) {
            self.guard.record_run_success(&mut write_list)?;
        }
        self.fork_state.apply_moment(&moment, &writer.setup.build_scope(&moment.stack), has_written);
        self.guard.index.row_writes.clone_from(&self.fork_state.row_writes);
        if moment.get_pause().is_none() {
            self.guard.index.consented_id = None;
            self.skip_limit = None;
        }
        let mut checkpoint = Vec::new();
        encode_postcard(
            &LiveCheckpoint {
                stamp: (!self.is_out_of_sync).then_some(connection.input_token),
                start: self.get_start_url().cloned(),
            },
            &mut checkpoint,
        );
        writer.record_moment(run, moment, Some(&self.records), Some(has_written), checkpoint)?;
        run.commit_changes()
    }

    /// Captures the page again after a pause. Marks the app out of sync if the driver is disconnected, or if a form
    /// has lost its content and no person can have changed it.
    pub(in crate::execution) fn refresh_after_pause(&mut self, run: &Run, connection: &mut AppConnection) {
        let Some(session) = connection.get_session() else { return };
        session.resume_after_pause();
        let build_location = |screen| AppLocation::from_screen(screen, self.get_start_url());
        let current_screen = self.session_options.secrets.mask_screen(&session.capture_screen());
        let has_lost_content = build_location(run.get_head().moment.get_last_screen())
            .zip(build_location(&current_screen))
            .is_some_and(|(recorded, current)| recorded.has_lost_content(&current));
        self.is_out_of_sync |=
            session.get_fatal_error().is_some() || has_lost_content && !session.get_status().is_user_visible;
    }
}
