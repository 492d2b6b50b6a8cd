//! Appends finished moments to a run.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::{RecordsVersion, Result, SetupId};
use crate::engine::{
    EffectKey, ExecutionContext, Machine, ModelBudget, Moment, Records, RecoveryModel, Secrets, SlotChange,
};
use crate::run::{BackendOptions, MomentEntry, Run, Setup};

use crate::backends::RestorableBackend;

/// Holds the setup, secrets and machine that the next moment runs with, and appends finished moments to the run.
pub struct MomentWriter {
    pub setup: Arc<Setup>,
    setup_id: SetupId,
    pub secrets: Secrets,
    pub machine: Machine,
    model: Option<Arc<dyn RecoveryModel>>,
    model_call_count: u32,
}

impl MomentWriter {
    pub fn new(run: &mut Run, setup: &Arc<Setup>, secrets: Secrets, machine: Machine) -> Result<Self> {
        let model = setup
            .options
            .recovery
            .as_ref()
            .map(|recovery| recovery.build_model(run.get_vision_cache().get_models_directory()))
            .transpose()?;
        Ok(Self {
            setup: setup.clone(),
            setup_id: run.add_setup(setup)?,
            secrets,
            machine,
            model,
            model_call_count: run.get_model_call_count(),
        })
    }

    pub fn build_context<'a>(&'a self, confirmed: &'a HashSet<EffectKey>) -> ExecutionContext<'a> {
        let model_budget = self.model.as_deref().zip(self.setup.options.recovery.as_ref()).map(|(model, recovery)| {
            ModelBudget { model, call_count: self.model_call_count, max_call_count: recovery.budget }
        });
        ExecutionContext {
            program: &self.setup.program,
            inputs: &self.setup.inputs,
            secrets: &self.secrets,
            confirmed_effects: confirmed,
            model_budget,
        }
    }

    /// If the head is a paused moment, removes it from the current fork, so that it can be replaced, and returns it.
    pub fn take_paused_entry(&self, run: &mut Run) -> Result<Option<Arc<MomentEntry>>> {
        let paused_entry = run.get_head().moment.get_pause().map(|_| run.get_head().clone());
        if paused_entry.is_some() {
            run.truncate_fork(run.get_head_id())?;
        }
        Ok(paused_entry)
    }

    pub fn record_with_backend(
        &mut self,
        run: &mut Run,
        moment: Moment,
        backend: &dyn RestorableBackend,
    ) -> Result<()> {
        let mut checkpoint = Vec::with_capacity(64);
        backend.write_checkpoint(&self.secrets, &mut checkpoint);
        self.record_moment(run, moment, backend.get_cached_records(), None, checkpoint)
    }

    /// Appends `moment`. If `has_written` is `None`, it is derived from the step and the changes to `records`.
    pub fn record_moment(
        &mut self,
        run: &mut Run,
        mut moment: Moment,
        records: Option<&Records>,
        has_written: Option<bool>,
        backend_checkpoint: Vec<u8>,
    ) -> Result<()> {
        self.machine = moment.machine_after.clone();
        self.secrets.mask_moment(&mut moment);
        if let Some(advice) = self.model.as_ref().and_then(|_| moment.find_model_call()) {
            self.model_call_count = self.model_call_count.max(advice.number_and_budget[0]);
            run.set_model_call_count(self.model_call_count);
        }
        let base_version = run.get_head().records_version;
        let conceal_change = |change: SlotChange| change.map_text(|text| self.secrets.conceal_text(text));
        let changes = records
            .filter(|records| records.get_version() > base_version)
            .map(|records| records.list_changes_since(base_version))
            .unwrap_or_default();
        let changes: Vec<_> =
            if self.secrets.is_empty() { changes } else { changes.into_iter().map(conceal_change).collect() };
        let is_write = || self.setup.program.find_step(&moment.state).is_some_and(|step| step.is_write());
        let has_written = has_written.unwrap_or_else(|| {
            moment.has_acted()
                && (!changes.is_empty() || is_write())
                && self.setup.options.backend != BackendOptions::Dry
        });
        run.append_entry(
            MomentEntry {
                moment,
                setup_id: self.setup_id,
                records_version: RecordsVersion(base_version.0 + changes.len() as u32),
                has_written,
                backend_checkpoint,
            },
            changes,
        )
    }
}
