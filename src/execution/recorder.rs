//! Runs states on a backend and appends their moments to a run.

use std::sync::Arc;

use super::live::{AppConnection, Consent, LiveRunner};
use super::moment_writer::MomentWriter;
use crate::backends::RestorableBackend;
use crate::backends::sim::SimBackend;
use crate::backends::{DryBackend, RecordedBackend};
use crate::base::{Error, ErrorKind, Result};
use crate::engine::{
    self, AuxiliaryStep, Backend, Control, ExecutionContext, Machine, Moment, Records, Secrets, Stack, StepOverrides,
};
use crate::program::State;
use crate::run::{BackendOptions, MomentEntry, Run, Setup};

/// Extends the current fork from its head.
pub struct Recorder {
    writer: MomentWriter,
    backend: ActiveBackend,
}

/// The result of a step that the user demonstrated.
pub struct TaughtStep {
    pub moment: Moment,
    /// The controls on the screen after the step.
    pub controls: Vec<Control>,
    pub has_written: bool,
}

enum ActiveBackend {
    /// A backend that can be restored to any checkpoint.
    Restorable(Box<dyn RestorableBackend>),
    Live(Box<LiveRunner>),
}

impl Recorder {
    /// Records moment 0 of a fork that has no moments, or only a start moment. A live app is not contacted.
    pub fn record_start(run: &mut Run, setup: &Arc<Setup>, secrets: Secrets, stack: Arc<Stack>) -> Result<()> {
        let mut backend = build_backend(run, setup, None, &secrets)?;
        run.truncate_fork(0)?;
        let mut writer = MomentWriter::new(run, setup, secrets, Machine::default())?;
        let moment = engine::start_run(writer.build_context(run.get_confirmed_effects()), stack, &mut *backend);
        writer.record_with_backend(run, moment, &*backend)
    }

    /// Resumes at the head of the current fork, under `setup`, which may differ from the head's setup.
    pub fn from_head(
        run: &mut Run,
        setup: &Arc<Setup>,
        secrets: Secrets,
        connection: &mut AppConnection,
    ) -> Result<Self> {
        let machine = run.relocate_head_position(setup)?;
        let writer = MomentWriter::new(run, setup, secrets, machine)?;
        let active_backend = match setup.options.backend {
            BackendOptions::Live(_) => ActiveBackend::Live(Box::new(LiveRunner::from_head(run, &writer, connection)?)),
            _ => ActiveBackend::Restorable(build_backend(run, setup, Some(run.get_head()), &writer.secrets)?),
        };
        Ok(Self { writer, backend: active_backend })
    }

    /// Runs the next state, or continues the paused moment at the head and replaces it.
    pub fn run_next_state(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        overrides: &StepOverrides,
    ) -> Result<()> {
        let (writer, backend) = match &mut self.backend {
            ActiveBackend::Live(runner) => return runner.run_next_state(&mut self.writer, run, connection, overrides),
            ActiveBackend::Restorable(backend) => (&mut self.writer, &mut **backend),
        };
        let paused_entry = writer.take_paused_entry(run)?;
        let paused_moment = paused_entry.as_ref().map(|entry| &entry.moment);
        let moment = engine::run_state(
            writer.build_context(run.get_confirmed_effects()),
            &writer.machine,
            paused_moment,
            backend,
            overrides,
        );
        writer.record_with_backend(run, moment, backend)
    }

    /// Runs the step of `state`, which the user demonstrates, outside the program's control flow.
    pub fn run_taught_step(
        &mut self,
        run: &mut Run,
        connection: &mut AppConnection,
        state: &State,
    ) -> Result<TaughtStep> {
        let previous_write_count = run.get_writes().len();
        let mut has_written = false;
        let writer = &self.writer;
        let overrides = StepOverrides::default();
        let mut screen_controls = Vec::new();
        let inputs = engine::Inputs { via: engine::Via::Dom, ..writer.setup.inputs.clone().with_durability(false) };
        let mut execute_step = |context: ExecutionContext, backend: &mut dyn Backend| {
            let context = ExecutionContext { inputs: &inputs, model_budget: None, ..context };
            let records_version = backend.get_cached_records().map(Records::get_version);
            let moment = engine::run_auxiliary_step(
                AuxiliaryStep::Teach,
                context,
                state,
                writer.machine.stack.clone(),
                backend,
                &overrides,
            );
            screen_controls = backend.list_controls();
            has_written =
                !backend.is_live() && backend.get_cached_records().map(Records::get_version) != records_version;
            moment
        };
        let mut moment = match &mut self.backend {
            ActiveBackend::Live(runner) => {
                runner.run_auxiliary_step(AuxiliaryStep::Teach, run, connection, writer, |context, backend| {
                    execute_step(context, backend)
                })?
            }
            ActiveBackend::Restorable(backend) => {
                execute_step(writer.build_context(run.get_confirmed_effects()), &mut **backend)
            }
        };
        writer.secrets.mask_moment(&mut moment);
        screen_controls.iter_mut().for_each(|control| writer.secrets.mask_control(control));
        has_written |= run.get_writes().iter().skip(previous_write_count).any(|write| !write.is_only_possible());
        Ok(TaughtStep { moment, controls: screen_controls, has_written })
    }

    /// Must be called after the run was paused, since a live app may have changed in the meantime.
    pub fn refresh_after_pause(&mut self, run: &Run, connection: &mut AppConnection) {
        if let ActiveBackend::Live(runner) = &mut self.backend {
            runner.refresh_after_pause(run, connection);
        }
    }

    pub fn apply_consent(&mut self, run: &mut Run, connection: &mut AppConnection, consent: Consent) -> Result<String> {
        match &mut self.backend {
            ActiveBackend::Live(runner) => runner.apply_consent(&self.writer, run, connection, consent),
            ActiveBackend::Restorable(_) => Err(Error::new(ErrorKind::InvalidState, "only a live app needs consent")),
        }
    }

    /// True if the row that starts at the head was already sent to a live app, and the records confirm its writes.
    pub fn can_skip_row(&mut self, run: &mut Run, connection: &mut AppConnection) -> bool {
        if let ActiveBackend::Live(runner) = &mut self.backend {
            runner.can_skip_row(&self.writer, run, connection)
        } else {
            false
        }
    }
}

/// Builds the backend in its state after `entry`, or in its initial state if `entry` is `None` or ran on another
/// kind of backend.
pub(super) fn build_backend(
    run: &Run,
    setup: &Setup,
    entry: Option<&MomentEntry>,
    secrets: &Secrets,
) -> Result<Box<dyn RestorableBackend>> {
    let previous_kind = entry
        .map(|entry| run.load_setup(entry.setup_id))
        .transpose()?
        .map(|previous_setup| previous_setup.options.backend.get_name());
    let checkpoint = entry
        .filter(|_| previous_kind == Some(setup.options.backend.get_name()))
        .map(|entry| &entry.backend_checkpoint[..]);
    let load_records = || if entry.is_some() { run.load_records().cloned() } else { Ok(Records::default()) };
    Ok(match (&setup.script, checkpoint) {
        (Some(script), Some(checkpoint)) => {
            Box::new(SimBackend::from_checkpoint(script.clone(), checkpoint, &load_records()?, secrets)?)
        }
        (Some(script), None) => Box::new(SimBackend::from_script(script.clone(), load_records()?)),
        (None, None) if setup.options.backend == BackendOptions::Recorded && entry.is_some() => {
            return Err(Error::new(ErrorKind::InvalidState, "this fork has left the recording")
                .with_hint("rewind to a recorded moment first"));
        }
        (None, _) if setup.options.backend == BackendOptions::Recorded => {
            Box::new(RecordedBackend::from_checkpoint(run, setup, checkpoint.unwrap_or_default())?)
        }
        (None, _) => Box::new(DryBackend::default()),
    })
}
