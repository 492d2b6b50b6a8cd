//! Opens a program, an OpenAdapt run directory or a stored run.

use std::path::Path;
use std::sync::Arc;

use super::approvals::authorize_listed_answers;
use super::reload::load_setup;
use crate::base::Result;
use crate::debugger::flag_values::resolve_absolute_path;
use crate::debugger::flags::RunFlags;
use crate::debugger::session::Debugger;
use crate::debugger::target::{DebugTarget, open_run};
use crate::execution::Recorder;
use crate::program::resolve_program_file;
use crate::run::{BackendOptions, DataDirectory, Run, RunOptions, Setup};

/// Whether a new run may repeat a write of a run that has not succeeded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResendPolicy {
    Refuse,
    Allow,
}

impl Debugger {
    /// Opens `target` with the cursor at the head. If `target` is a run, `bundle` overrides its program.
    pub fn open_target(
        data_directory: &DataDirectory,
        target: &DebugTarget,
        bundle: Option<&Path>,
        flags: &RunFlags,
    ) -> Result<Self> {
        if let DebugTarget::Program(path) = target {
            let mut debugger = start_run(data_directory, path, flags)?;
            authorize_listed_answers(&mut debugger, &flags.answers, &flags.signer)?;
            return Ok(debugger);
        }
        let (run, setup) = open_run(data_directory, target, bundle)?;
        if matches!(target, DebugTarget::ForeignRun(_)) {
            return Ok(Self::from_run(run, setup));
        }
        let mut options = flags.apply_to_options(setup.options.clone(), run.get_position().1.answers_used)?;
        if let (DebugTarget::StoredRun(..), Some(bundle)) = (target, bundle) {
            options.program = Some(resolve_absolute_path(&resolve_program_file(bundle)?)?);
        }
        let mut debugger = Self::from_run(run, setup);
        // The recorded moments stay viewable if the files on disk do not load. Invalid flags fail immediately.
        if matches!(target, DebugTarget::StoredRun(..)) || *flags != RunFlags::default() {
            let has_new_options = options != debugger.setup.options;
            if let Err(error) = load_setup(&mut debugger, options)
                && has_new_options
            {
                return Err(error);
            }
        }
        let head_setup = debugger.run.load_setup(debugger.run.get_head().setup_id)?;
        if !debugger.review.has_replay_check()
            && (head_setup.program.source.text != debugger.setup.program.source.text
                || debugger.run.iter_forks().count() > 1 && head_setup.options.backend == BackendOptions::Recorded)
        {
            debugger.review.start_review(&debugger.run, &debugger.setup)?;
        }
        authorize_listed_answers(&mut debugger, &flags.answers, &flags.signer)?;
        debugger.executor.refresh_prior_writes(&mut debugger.run, &debugger.setup)?;
        Ok(debugger)
    }

    /// Starts a non-interactive run of `program`. Fails, with nothing stored, if it would repeat a write of a
    /// run that has not succeeded, unless `resend_policy` allows that.
    pub fn start_unattended_run(
        data_directory: &DataDirectory,
        program: &Path,
        flags: &RunFlags,
        resend_policy: ResendPolicy,
    ) -> Result<Self> {
        let mut debugger = start_run(data_directory, program, flags)?;
        if resend_policy == ResendPolicy::Allow {
            debugger.run.allow_resending();
        } else if debugger.setup.options.backend.is_live() {
            debugger.run.check_blocking_writes(&debugger.setup)?;
        }
        authorize_listed_answers(&mut debugger, &flags.answers, &flags.signer)?;
        Ok(debugger)
    }
}

fn start_run(data_directory: &DataDirectory, path: &Path, flags: &RunFlags) -> Result<Debugger> {
    let program = resolve_absolute_path(&resolve_program_file(path)?)?;
    let default_app = Some(program.with_file_name("app.yaml")).filter(|app| app.is_file());
    let options = RunOptions {
        program: Some(program),
        backend: default_app.map_or(BackendOptions::Dry, BackendOptions::Sim),
        ..RunOptions::default()
    };
    let setup = Arc::new(Setup::load_options(flags.apply_to_options(options, 0)?, None)?);
    let mut debugger = Debugger::from_run(Run::new(data_directory.clone(), setup.inputs.run_id.clone()), setup);
    let secrets = debugger.executor.load_secrets(&debugger.setup);
    Recorder::record_start(&mut debugger.run, &debugger.setup, secrets, Arc::default())?;
    Ok(debugger)
}
