//! Runs one state or auxiliary step on the live backend.

use crate::base::Result;
use crate::engine::{self, AuxiliaryStep, Backend, Moment};
use crate::run::Run;

use super::connection::AppConnection;
use super::live_backend::LiveBackend;
use super::runner::LiveRunner;
use crate::execution::moment_writer::MomentWriter;

impl LiveRunner {
    /// Runs one state or auxiliary step through `execute`, and records the result of its input in the ledger.
    pub(super) fn run_attempt(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        execute: impl FnOnce(engine::ExecutionContext, &mut LiveBackend) -> Moment,
    ) -> Result<Moment> {
        self.fork_and_moment_id = (run.get_fork_id(), run.get_head_id() + 1);
        if let Some(session) = connection.get_session() {
            session.poll_changes();
        }
        let (confirmed, write_list) = run.borrow_write_list();
        let mut backend = LiveBackend { connection, runner: self, write_list };
        let mut moment = execute(writer.build_context(confirmed), &mut backend);
        if let Some(session) = backend.get_synced_session() {
            session.add_observations(&mut moment);
        }
        backend.close_intent(&mut moment).map(|()| moment)
    }

    /// Like `run_attempt`, for a step outside the program's control flow.
    pub(in crate::execution) fn run_auxiliary_step(
        &mut self,
        auxiliary_step: AuxiliaryStep,
        run: &mut Run,
        connection: &mut AppConnection,
        writer: &MomentWriter,
        execute: impl FnOnce(engine::ExecutionContext, &mut dyn Backend) -> Moment,
    ) -> Result<Moment> {
        self.auxiliary_step = Some(auxiliary_step);
        let moment = self.run_attempt(run, connection, writer, |context, backend| execute(context, backend));
        self.auxiliary_step = None;
        moment
    }
}
