//! Connects stored runs to the ledger: their identity, the import of their writes, and the check before a new run.

use super::moment_tree::MigrationMode;
use super::{DataDirectory, Deployment, Run, RunSummary, Setup};
use crate::base::text::{format_list, quote_text};
use crate::base::{Error, ErrorKind, Result, RunId};
use crate::ledger::{
    Ledger, RunIdentity, RunRegistration, SystemKeys, Write, WriteMatcher, list_program_actions, predict_first_match,
};
use crate::services::DesktopTarget;
use crate::services::StoreAddress;

/// Returns the keys of the system that `setup` writes to. Each `run_id` has its own sample app.
fn build_system_keys(setup: &Setup, run_id: &RunId) -> SystemKeys {
    let mut keys = SystemKeys::default();
    let Some(live_options) = setup.options.backend.get_live_options() else { return keys };
    if live_options.sample_app {
        keys.add_name(run_id);
        return keys;
    }
    let deployment = setup.deployment.as_deref().cloned().or_else(|| Deployment::from_options(live_options).ok());
    let effective_options = deployment.as_ref().map_or(live_options, |deployment| &deployment.options);
    let api_url = deployment.as_ref().and_then(|deployment| deployment.api_client.as_ref()?.base_url.as_ref());
    for url in effective_options
        .url
        .iter()
        .chain(&effective_options.page_url)
        .chain(&effective_options.api_base_url)
        .chain(api_url)
    {
        keys.add_url(url);
    }
    match deployment.as_ref().and_then(|deployment| deployment.desktop.as_ref()) {
        Some(DesktopTarget::Windows(agent)) => keys.add_url(&agent.url),
        Some(DesktopTarget::Rdp(remote)) => keys.add_url(&remote.address),
        Some(DesktopTarget::Linux(window)) => keys.add_name(&window.app_name.to_lowercase()),
        None => {}
    }
    match deployment.as_ref().and_then(|deployment| deployment.record_store.as_ref()).map(|store| store.get_address()) {
        Some(StoreAddress::Url(url)) => keys.add_url(url),
        Some(StoreAddress::Path(path)) => keys.add_path(path),
        Some(StoreAddress::Database(name)) => keys.add_name(&name),
        None => {}
    }
    keys
}

impl DataDirectory {
    /// Opens the ledger, and imports the writes of each stored run that is not registered, except `open_run_id`.
    /// Returns the ledger, and the unfinished live runs that could not be read.
    pub(super) fn open_ledger(&self, open_run_id: Option<&RunId>) -> Result<(Ledger, Vec<(RunSummary, Error)>)> {
        let mut ledger = Ledger::open_or_create(&self.resolve_path(""))?;
        ledger.decrypts_writes = true;
        let mut unreadable_runs = Vec::new();
        for summary in self
            .list_runs()
            .into_iter()
            .filter(|summary| Some(&summary.run) != open_run_id && summary.may_have_writes())
        {
            let registration = ledger.get_reader().find_registration(&summary.run)?;
            // A release without the ledger omits `uses_ledger`, and may have added writes since the import.
            let is_current =
                |existing: RunRegistration| summary.uses_ledger.is_some() || existing.commit_count >= summary.commits;
            if registration.is_some_and(is_current) || !self.has_store(&summary) {
                continue;
            }
            match Run::open_stored(self.clone(), &summary, MigrationMode::InMemory) {
                Ok(run) => run.register_writes(&mut ledger)?,
                Err(error) if summary.is_live() && !summary.has_succeeded() => {
                    unreadable_runs.push((summary, error));
                }
                Err(_) => {}
            }
        }
        Ok((ledger, unreadable_runs))
    }

    /// True if `write` is the input that an open run is sending now, and may still prove not to be a write.
    pub(crate) fn is_input_in_flight(&self, write: &Write) -> bool {
        const MAX_STEP_MICROSECONDS: i64 = 60_000_000;
        !write.is_declared
            && write.result.is_none()
            && jiff::Timestamp::now().as_microsecond() - write.sent_at < MAX_STEP_MICROSECONDS
            && self.is_run_open(&write.sender.run_id)
    }
}

impl Run {
    /// Returns this run's identity when it runs under `setup`.
    pub(crate) fn build_identity(&self, setup: &Setup) -> RunIdentity {
        let origin = self.get_origin();
        RunIdentity {
            run_id: self.get_id().clone(),
            lineage: origin.lineage.clone(),
            started_at: origin.started_at,
            systems: build_system_keys(setup, self.get_id()),
            key_derivation: self.get_key().map(|key| key.get_derivation().clone()),
        }
    }

    pub(crate) fn register_writes(&self, ledger: &mut Ledger) -> Result<()> {
        let registration = RunRegistration { commit_count: self.get_commit_count(), is_complete: !self.is_truncated() };
        ledger.register_run(self.get_id(), &self.get_origin().lineage, registration, self.get_writes())
    }

    /// Opens the ledger for a live run under `setup`. Fails if a stored run of the same program cannot be imported.
    pub(crate) fn open_ledger(&self, setup: &Setup) -> Result<Ledger> {
        let (mut ledger, unreadable_runs) = self.get_data_directory().open_ledger(Some(self.get_id()))?;
        ledger.decrypts_writes = self.is_encrypted();
        // The summary of an encrypted run does not have its program's name.
        let is_relevant = |(run, _): &(RunSummary, Error)| {
            (run.is_encrypted || run.program == setup.program.name) && self.get_resend_time().is_none()
        };
        match unreadable_runs.into_iter().find(is_relevant) {
            Some((run, error)) => Err(Error::new(
                ErrorKind::Corrupt,
                format!("cannot determine which writes the run {} sent: {}", run.run, error.message),
            )
            .with_hint(format!("check the system of record, and then `flowstep runs remove {}`", run.run))),
            None => Ok(ledger),
        }
    }

    pub(crate) fn build_matcher(&self, setup: &Setup) -> Result<WriteMatcher> {
        let list_worklists = |setup: &Setup| {
            setup
                .program
                .iter_loops()
                .filter_map(|spec| setup.get_worklist(&spec.relation))
                .cloned()
                .collect::<Vec<_>>()
        };
        let previous_setups =
            if self.get_writes().is_empty() && self.get_head_id() == 0 { Vec::new() } else { self.list_setups()? };
        let previous_worklists = previous_setups.iter().map(|setup| list_worklists(setup)).collect();
        Ok(WriteMatcher::new(list_program_actions(&setup.program), list_worklists(setup), previous_worklists))
    }

    /// Fails if this new run, under the live `setup`, would repeat a write of a run that has not succeeded.
    pub fn check_blocking_writes(&self, setup: &Setup) -> Result<()> {
        let ledger = self.open_ledger(setup)?;
        let run = self.build_identity(setup);
        let repeatable = self.load_repeatable_steps(setup);
        let mut writes = ledger.get_reader().list_changed_writes(&run, &mut 0)?;
        writes.retain(|write| {
            write.blocks_run(&run)
                && !repeatable.covers_write(write)
                && !self.get_data_directory().is_input_in_flight(write)
        });
        // The message names a declared write if there is one.
        writes.sort_by_key(Write::is_only_possible);
        match predict_first_match(&writes, &self.build_matcher(setup)?, &setup.program, &setup.inputs) {
            Some(write) => Err(self.build_blocking_write_error(write, setup)),
            None => Ok(()),
        }
    }

    fn build_blocking_write_error(&self, write: &Write, setup: &Setup) -> Error {
        let run_id = &write.sender.run_id;
        let values = format_list(write.list_display_values().into_iter().map(|value| quote_text(value)));
        let run_status =
            if self.get_data_directory().is_run_open(run_id) { "is still open" } else { "did not succeed" };
        let message = format!(
            "nothing was sent: the run {run_id} {run_status}, and has already sent {}{}{} ({})",
            write.step,
            write.get_row_path().format_label(" in ", ""),
            if values.is_empty() { values } else { format!(" with {values}") },
            write.format_status(),
        );
        let resume_hint = match self.get_data_directory().resolve_run_name(run_id) {
            Ok(_) => format!("`flowstep resume {run_id}` finishes that run"),
            Err(_) => "that run was removed, so it cannot be resumed: take its rows off the worklist".to_owned(),
        };
        let repeatable_hint = write.is_only_possible().then(|| {
            let program = setup.program.source.path.display();
            format!(
                "; if {0} is always safe to repeat: `flowstep debug {program} --dry -x 'repeatable {0}'`",
                write.step
            )
        });
        Error::new(ErrorKind::Refused, message)
            .with_hint(format!("{resume_hint}; --again sends its writes again{}", repeatable_hint.unwrap_or_default()))
    }
}
