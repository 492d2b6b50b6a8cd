//! The writes that OpenAdapt sent, or may have sent, in the run directory from which a run was imported.

use std::collections::HashSet;
use std::sync::Arc;

use crate::backends::DryBackend;
use crate::base::{ForkId, Result, SetupId};
use crate::engine::{self, ExecutionContext, Machine, Scope, Secrets, StepOverrides};
use crate::ledger::{InputTrace, RunIdentity, Write, WriteResult, list_program_actions};
use crate::run::derive_imported_id;
use crate::run::{MomentEntry, Run, Setup, combine_effect_verdicts};

/// Bounds the search for the steps that can follow the last checkpoint of a killed run.
const MAX_SEARCHED_STATES: usize = 10_000;

/// Returns each position at which the run can next reach a step from `start`. With `skips_first_step`, the state at
/// `start` counts as already run.
fn find_next_steps(setup: &Setup, start: &Machine, skips_first_step: bool) -> Vec<Machine> {
    let secrets = Secrets::default();
    let confirmed = HashSet::new();
    let context = ExecutionContext {
        program: &setup.program,
        inputs: &setup.inputs,
        secrets: &secrets,
        confirmed_effects: &confirmed,
        model_budget: None,
    };
    let mut pending = vec![(start.clone(), StepOverrides::default(), skips_first_step)];
    let mut positions = Vec::new();
    for _ in 0..MAX_SEARCHED_STATES {
        let Some((machine, overrides, is_reported)) = pending.pop() else { break };
        if !is_reported && setup.program.find_step(&machine.next_state).is_some() {
            if !positions.iter().any(|existing: &Machine| {
                (&existing.next_state, &existing.stack) == (&machine.next_state, &machine.stack)
            }) {
                positions.push(machine);
            }
            continue;
        }
        let moment = engine::run_state(context, &machine, None, &mut DryBackend::default(), &overrides);
        if let Some(check_id) = moment.get_undecided_check() {
            for is_true in [true, false] {
                let forced = [&overrides.forced_results[..], &[(check_id, is_true)]].concat();
                pending.push((
                    machine.clone(),
                    StepOverrides { forced_results: forced, ..StepOverrides::default() },
                    is_reported,
                ));
            }
        } else if moment.stop.is_none() {
            pending.push((moment.machine_after, StepOverrides::default(), false));
        }
    }
    positions
}

/// Builds the writes of an OpenAdapt run from its moments.
struct WriteImporter {
    /// The run's inputs, with the program that describes its steps best.
    setup: Setup,
    sender: RunIdentity,
    program_actions: Vec<u32>,
    trace: InputTrace,
    writes: Vec<Write>,
    /// The index in `writes` of the current row's first write.
    row_start: usize,
}

impl WriteImporter {
    fn add_write(&mut self, write: Write, moment_id: u32) {
        let id = derive_imported_id(&self.sender.lineage, moment_id, &write.step);
        let sent_at = self.sender.started_at + self.writes.len() as i64;
        let sender = self.sender.clone();
        self.writes.push(Write {
            id,
            sender,
            sent_at,
            is_declared: true,
            is_imported: true,
            fork: ForkId::FIRST,
            moment: moment_id,
            ..write
        });
    }

    /// `recorded_setup` is the setup that the state ids of `entry` refer to.
    fn add_entry(&mut self, entry: &MomentEntry, moment_id: u32, recorded_setup: &Setup) {
        let moment = &entry.moment;
        let program = self.setup.program.clone();
        let inputs = self.setup.inputs.clone();
        let scope = Scope::new(&program, &inputs, &moment.stack);
        let step = moment.step.as_ref().and_then(|id| program.find_state_or_step(id)?.get_step());
        // Only the frames of such a step were saved, so it may have been sent.
        let is_unreported = moment.status.is_none();
        let step = step.or(recorded_setup.program.find_step(&moment.state));
        if let Some(step) = step.filter(|step| entry.has_written || is_unreported && step.is_write()) {
            let is_api_request = moment.has_used_api() || !step.can_commit();
            let mut write = self.trace.build_write(step, is_api_request, &scope, &self.program_actions);
            let verdict = combine_effect_verdicts(moment, write.effects.len());
            write.result = (!is_unreported).then(|| WriteResult { verdict, ..WriteResult::default() });
            self.add_write(write, moment_id);
        }
        self.trace.add_moment(moment, &scope, entry.has_written);
        if moment.ends_row() {
            let first_id = self.writes.get(self.row_start).map(|write| write.id.clone());
            for write in &mut self.writes[self.row_start..] {
                write.completed_row = first_id.clone();
            }
        }
        if moment.ends_row() || moment.stack.get_innermost_row().is_none() {
            self.row_start = self.writes.len();
        }
    }

    /// A killed run may have sent the step after its last checkpoint. A linear run's frames show such a step, unless
    /// it went through the API tier.
    fn add_possible_next_writes(&mut self, entries: &[MomentEntry]) {
        let (start, skips_first_step) = match entries {
            [.., previous, last] if last.moment.machine_after.next_state.is_none() => {
                (&previous.moment.machine_after, true)
            }
            [.., last] => (&last.moment.machine_after, false),
            [] => return,
        };
        let setup = self.setup.clone();
        for machine in find_next_steps(&setup, start, skips_first_step) {
            let step = setup.program.find_step(&machine.next_state);
            if let Some(step) = step.filter(|step| step.is_write() && (!setup.program.is_linear || step.api.is_some()))
            {
                let scope = setup.build_scope(&machine.stack);
                let write = self.trace.build_write(step, !step.can_commit(), &scope, &self.program_actions);
                self.add_write(write, entries.len() as u32);
            }
        }
    }
}

/// Adds the writes of the OpenAdapt run from which this run was imported, unless it already has writes.
/// `current_setup` is the live setup that it continues under.
pub fn import_writes(run: &mut Run, current_setup: &Arc<Setup>) -> Result<()> {
    if run.get_openadapt_directory().is_none() || !run.get_writes().is_empty() {
        return Ok(());
    }
    let entries = run.load_first_fork()?;
    let recorded_setup = run.load_setup(SetupId::FIRST)?;
    let setup = if recorded_setup.is_program_inferred() {
        recorded_setup.with_program(current_setup)
    } else {
        (*recorded_setup).clone()
    };
    let mut importer = WriteImporter {
        program_actions: list_program_actions(&setup.program),
        setup,
        sender: run.build_identity(current_setup),
        trace: InputTrace::default(),
        writes: Vec::new(),
        row_start: 0,
    };
    for (entry, moment_id) in entries.iter().zip(0..) {
        importer.add_entry(entry, moment_id, &recorded_setup);
    }
    if entries.last().is_some_and(|entry| entry.moment.stop.is_none()) {
        importer.add_possible_next_writes(&entries);
    }
    let (_, mut write_list) = run.borrow_write_list();
    importer.writes.into_iter().try_for_each(|write| write_list.append_write(write).map(drop))
}
