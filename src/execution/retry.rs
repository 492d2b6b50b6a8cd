//! Predicts whether retrying a halt could have another result.

use super::recorder::build_backend;
use crate::base::Result;
use crate::engine::{self, ExecutionContext, Moment, Records, Secrets, StepOverrides};
use crate::run::{BackendOptions, Run, Setup};

/// True if the head is a halt on a scripted app or a dry run, nothing has changed since, and neither a retry nor a
/// later one would end differently. The retry is simulated, and nothing is recorded.
pub fn is_retry_futile(run: &Run, setup: &Setup, secrets: &Secrets, overrides: &StepOverrides) -> Result<bool> {
    let head = run.get_head();
    let halted_moment = &head.moment;
    if halted_moment.get_halt().is_none()
        || halted_moment.state.is_none()
        || !matches!(setup.options.backend, BackendOptions::Sim(_) | BackendOptions::Dry)
        || setup.options.recovery.is_some()
        || run.get_fork().imported
        || !setup.has_same_content(&*run.load_setup(head.setup_id)?)
    {
        return Ok(false);
    }
    let previous_attempt = Some(halted_moment).filter(|moment| moment.has_sent_input());
    let start_entry = run.load_entry(run.get_head_id() - u32::from(previous_attempt.is_none()))?;
    let mut backend = build_backend(run, setup, Some(&start_entry), secrets)?;
    // A retry after an input continues the app's clock, so a later retry may see a delayed change.
    if start_entry.records_version != head.records_version || previous_attempt.is_some() && backend.has_delayed_change()
    {
        return Ok(false);
    }
    let get_records_version = |records: Option<&Records>| records.map(Records::get_version);
    let records_version = get_records_version(backend.get_cached_records());
    let context = ExecutionContext {
        program: &setup.program,
        inputs: &setup.inputs,
        secrets,
        confirmed_effects: run.get_confirmed_effects(),
        model_budget: None,
    };
    let retry = engine::run_state(context, &halted_moment.machine_after, previous_attempt, &mut *backend, overrides);
    let get_outcome = |moment: &Moment| {
        (moment.get_halt().map(|failure| (failure.get_halt_kind(), failure.check_id)), moment.iter_inputs().count())
    };
    Ok(get_outcome(&retry) == get_outcome(halted_moment)
        && get_records_version(backend.get_cached_records()) == records_version)
}
