//! Checks that a fork may continue on a live app, and prepares its runner.

use crate::base::{Error, ErrorKind, ForkId, Result};
use crate::engine::RecordAccess;
use crate::execution::demo_server::DemoServer;
use crate::run::Run;
use crate::services::StoreReader;

use super::approval_gate::ApprovalGate;
use super::connection::AppConnection;
use super::live_backend::LiveBackend;
use super::runner::LiveRunner;
use super::runner::build_driver_options;
use super::session::{DesktopRules, SessionOptions};
use super::write_guard::WriteGuard;
use super::{idempotency, omissions, preconditions};
use crate::execution::moment_writer::MomentWriter;
use crate::run::ForkState;

impl LiveRunner {
    pub(in crate::execution) fn from_head(
        run: &mut Run,
        writer: &MomentWriter,
        connection: &mut AppConnection,
    ) -> Result<Self> {
        let setup = &writer.setup;
        let build_unloaded_error = || {
            Error::new(ErrorKind::InvalidState, "the run's deployment is not loaded")
                .with_hint("fix its files, and `reload`")
        };
        run.inherit_encryption(setup)?;
        let mut deployment = setup.deployment.as_deref().cloned().ok_or_else(build_unloaded_error)?;
        let approval_requirement = preconditions::read_approval_requirement(run)?;
        let ledger = run.open_ledger(setup)?;
        preconditions::check_fork(run, setup, &ledger)?;
        let stack = Default::default();
        let scope = setup.build_scope(&stack);
        let store = deployment.record_store.as_ref().map(|store| store.bind_params(&scope)).transpose()?;
        // A run through the API tier may never need the screen, so its driver is looked for only when a step does.
        let uses_api_tier = deployment.api_client.is_some() && setup.inputs.via == crate::engine::Via::Api;
        if !uses_api_tier && deployment.options.url.is_some() || deployment.options.sample_app {
            connection.driver_factory.check_available(&build_driver_options(&deployment, run))?;
        }
        crate::execution::import_writes(run, setup)?;
        let fork_state = ForkState::from_run(run)?;
        let guard = WriteGuard::new(ledger, run, setup, fork_state.row_writes.clone())?;
        preconditions::check_past_writes(run, setup)?;
        omissions::check_finished_loops(run, setup)?;
        omissions::check_bypassed_writes(run, setup)?;
        idempotency::reserve_keys(run, &deployment)?;
        run.persist_as_live()?;
        if deployment.options.sample_app {
            let demo_server = connection
                .demo_server
                .take()
                .map_or_else(|| DemoServer::start_server(run.get_frame_store().run_files.get_path()), Ok)?;
            deployment = connection.demo_server.insert(demo_server).override_deployment(&deployment);
        }
        let desktop_rules = deployment.desktop.as_ref().map(|target| DesktopRules::new(&setup.program, target));
        let session_options = SessionOptions {
            frame_store: run.get_frame_store(),
            bundle_files: setup.get_bundle_files().cloned(),
            secrets: writer.secrets.clone(),
            surfaces: setup.program.surfaces.clone(),
            heals: fork_state.heals.clone(),
            requires_settled: setup.inputs.policy.requires_settled,
            quiet_period: deployment.quiet_period,
            desktop_rules: desktop_rules.unwrap_or_default(),
            interrupt: connection.interrupt.clone(),
        };
        let driver_options = build_driver_options(&deployment, run);
        connection.session.take_if(|(_, previous_options)| *previous_options != driver_options);
        if let Some(session) = connection.get_session() {
            session.options = session_options.clone();
        }
        let load_key = || run.get_data_directory().load_redaction_key();
        let build_reader = |store| StoreReader::new(store, &scope, crate::drivers::build_page_reader(), load_key);
        let mut runner = Self {
            store: store.or(deployment.record_store.clone()).map(build_reader).transpose()?,
            deployment,
            driver_options,
            session_options,
            fork_state,
            records: match run.load_records()? {
                records if records.has_concealed_secrets() => {
                    records.map_text(|text| writer.secrets.reveal_if_bound(text))
                }
                records => records.clone(),
            },
            guard,
            approval_gate: ApprovalGate::new(setup, &approval_requirement),
            unread_page: None,

            is_out_of_sync: !connection.is_unchanged_since(run.get_head()),
            has_just_skipped_write: false,
            skip_limit: None,
            is_repeat_allowed: false,
            fork_and_moment_id: (ForkId::FIRST, 0),
            open_intent: None,
            read_error: Some("the run has no record store".to_owned()),
            auxiliary_step: None,
            prepared_form: None,
        };
        // This initial read is the baseline for detecting whether a step without effects changed the records.
        let mut backend = LiveBackend { connection, runner: &mut runner, write_list: run.borrow_write_list().1 };
        backend.read_records();
        backend.record_late_requests()?;
        Ok(runner)
    }
}
