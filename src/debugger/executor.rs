//! Executes states at the head of a fork, and owns the connection to the app.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arguments::HoldMode;
use crate::base::{Name, Result};
use crate::engine::{Secrets, StepOverrides};
use crate::execution;
use crate::execution::{AppConnection, Consent, Recorder};
use crate::run::{MomentEntry, Run, Setup};

pub(super) struct Executor {
    /// Executes states at the head. `None` until one has run there.
    recorder: Option<Recorder>,
    connection: AppConnection,
    interrupt_flag: Arc<AtomicBool>,
    /// Ids of writes already sent to a live app that this fork has not reached.
    prior_writes: Vec<u32>,
    hold_mode: HoldMode,
    /// Ids of the steps that have sent input in an interactive session since `hold_mode` was set.
    executed_steps: HashSet<Name>,
    /// True in an interactive session.
    is_attended: bool,
    /// The value of any secret that has no environment variable.
    fallback_secret: Option<Name>,
}

impl Executor {
    pub fn new(fallback_secret: Option<Name>) -> Self {
        let interrupt_flag = Arc::<AtomicBool>::default();
        Self {
            recorder: None,
            connection: AppConnection::new(interrupt_flag.clone()),
            interrupt_flag,
            prior_writes: Vec::new(),
            hold_mode: HoldMode::default(),
            executed_steps: HashSet::new(),
            is_attended: false,
            fallback_secret,
        }
    }

    pub fn get_connection_mut(&mut self) -> &mut AppConnection {
        &mut self.connection
    }

    pub fn get_interrupt_flag(&self) -> &Arc<AtomicBool> {
        &self.interrupt_flag
    }

    pub fn clear_interrupt(&self) {
        self.interrupt_flag.store(false, Ordering::Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt_flag.load(Ordering::Relaxed)
    }

    pub fn is_attended(&self) -> bool {
        self.is_attended
    }

    pub fn set_attended(&mut self) {
        self.is_attended = true;
    }

    pub fn get_prior_writes(&self) -> &[u32] {
        &self.prior_writes
    }

    pub fn set_hold_mode(&mut self, mode: HoldMode) {
        self.hold_mode = mode;
        self.executed_steps.clear();
    }

    pub fn has_recorder(&self) -> bool {
        self.recorder.is_some()
    }

    /// Call this when the head or the setup has changed by other means than `run_next_state`.
    pub fn discard_recorder(&mut self) {
        self.recorder = None;
    }

    /// Returns the recorder at the head, which is created if there is none, and the connection that it runs on.
    fn ensure_recorder(&mut self, run: &mut Run, setup: &Arc<Setup>) -> Result<(&mut Recorder, &mut AppConnection)> {
        if self.recorder.is_none() {
            self.recorder = Some(self.resume_recorder(run, setup)?);
        }
        Ok((self.recorder.as_mut().expect("the recorder was just created"), &mut self.connection))
    }

    /// Restores the backend to the head, and persists `run`, so that states can be executed.
    pub fn start_recording(&mut self, run: &mut Run, setup: &Arc<Setup>) -> Result<()> {
        let recorder = self.resume_recorder(run, setup)?;
        run.persist_to_disk()?;
        self.recorder = Some(recorder);
        Ok(())
    }

    /// Returns true if the moment in `entry` is unfinished, and the live app is no longer where its input left it.
    pub fn must_restart_state(&mut self, entry: &MomentEntry, setup: &Setup) -> bool {
        setup.options.backend.is_live() && self.connection.must_restart_state(entry)
    }

    pub fn refresh_after_pause(&mut self, run: &Run) {
        if let Some(recorder) = &mut self.recorder {
            recorder.refresh_after_pause(run, &mut self.connection);
        }
    }

    pub fn run_next_state(&mut self, run: &mut Run, setup: &Arc<Setup>, overrides: &StepOverrides) -> Result<()> {
        let (recorder, connection) = self.ensure_recorder(run, setup)?;
        recorder.run_next_state(run, connection, overrides)?;
        let moment = &run.get_head().moment;
        if self.is_attended && moment.has_acted() {
            self.executed_steps.extend(moment.step.clone());
        }
        Ok(())
    }

    /// Applies `consent` at the head, and returns a description of its effect.
    pub fn apply_consent(&mut self, run: &mut Run, setup: &Arc<Setup>, consent: Consent) -> Result<String> {
        let (recorder, connection) = self.ensure_recorder(run, setup)?;
        let outcome = recorder.apply_consent(run, connection, consent);
        self.refresh_prior_writes(run, setup)?;
        outcome
    }

    pub fn can_skip_row(&mut self, run: &mut Run, setup: &Arc<Setup>) -> Result<bool> {
        let (recorder, connection) = self.ensure_recorder(run, setup)?;
        Ok(recorder.can_skip_row(run, connection))
    }

    pub fn load_secrets(&self, setup: &Arc<Setup>) -> Secrets {
        let find_value = |name: &Name| {
            std::env::var(Secrets::format_variable_name(name)).ok().map(Name::from).or(self.fallback_secret.clone())
        };
        Secrets::new(setup.program.secrets.iter().filter_map(|name| Some((name.clone(), find_value(name)?))))
    }

    /// Creates a recorder whose backend is restored to the head.
    pub fn resume_recorder(&mut self, run: &mut Run, setup: &Arc<Setup>) -> Result<Recorder> {
        let secrets = self.load_secrets(setup);
        Recorder::from_head(run, setup, secrets, &mut self.connection)
    }

    /// Returns the host of the live app, if new moments run on one.
    pub fn get_live_host(&self, setup: &Arc<Setup>) -> Option<String> {
        let requested_options = setup.options.backend.get_live_options()?;
        let live_options = setup.deployment.as_ref().map_or(requested_options, |deployment| &deployment.options);
        if let Some(desktop) = setup.deployment.as_ref().and_then(|deployment| deployment.desktop.as_ref()) {
            return Some(desktop.get_display_name().to_owned());
        }
        let url = self
            .connection
            .get_sample_url()
            .or(live_options.url.as_ref())
            .or(live_options.page_url.as_ref())
            .or(live_options.api_base_url.as_ref());
        Some(url.map_or(if live_options.sample_app { "sample app" } else { "" }, |url| url.authority()).to_owned())
    }

    /// Returns true if the next state must pause before its input.
    pub fn should_hold_next_step(&self, run: &Run, setup: &Arc<Setup>) -> bool {
        let find_next_step = || setup.program.find_step(&run.get_position().1.next_state);
        match self.hold_mode {
            HoldMode::First if self.is_attended && setup.options.backend.is_live() => {
                find_next_step().is_some_and(|step| step.irreversible && !self.executed_steps.contains(&step.id))
            }
            HoldMode::Writes => find_next_step().is_some_and(|step| step.is_write()),
            mode => mode == HoldMode::All,
        }
    }

    /// Recomputes `prior_writes` for the current fork.
    pub fn refresh_prior_writes(&mut self, run: &mut Run, setup: &Arc<Setup>) -> Result<()> {
        if setup.options.backend.is_live() {
            execution::import_writes(run, setup)?;
        }
        self.prior_writes = run.list_prior_writes(setup)?;
        Ok(())
    }
}
