//! Compares the selected fork with other runs: their differences, and their combined coverage of the program.

use std::collections::HashMap;
use std::sync::Arc;

use super::results::inspection::DiffReport;
use super::target::open_other_run;
use crate::analysis::RunDiff;
use crate::base::{Error, ErrorKind, Result};
use crate::program::Program;
use crate::run::{Run, Setup};
use crate::verification::{Coverage, ReplayCheck};

/// The run last passed to `diff`, and the index of the aligned moment pair at which the next search starts.
struct DiffTarget {
    name: String,
    run: Run,
    next_pair_index: usize,
}

/// Re-evaluates `run` under the program of `setup`, and adds what it exercises to `coverage`.
pub fn replay_with_setup(run: &Run, setup: &Setup, coverage: &mut Coverage) -> Result<ReplayCheck> {
    replay_from_moment(run, 0, setup, coverage, &|| false)
}

fn replay_from_moment(
    run: &Run,
    first_moment_id: u32,
    setup: &Setup,
    coverage: &mut Coverage,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<ReplayCheck> {
    run.check_not_redacted()?;
    let mut replay_check =
        ReplayCheck::new(run, &Arc::new(run.load_setup(run.get_head().setup_id)?.with_program(setup)))?;
    replay_check.coverage = Some(coverage.clone());
    replay_check.skip_to_moment(run, first_moment_id)?;
    replay_check.run_until_interrupted(run, is_interrupted)?;
    if let Some(updated_coverage) = replay_check.coverage.take() {
        *coverage = updated_coverage;
    }
    Ok(replay_check)
}

#[derive(Default)]
pub(super) struct RunComparison {
    diff_target: Option<DiffTarget>,
    /// If set, the graph shows this coverage instead of this fork's visit counts.
    coverage: Option<Coverage>,
}

impl RunComparison {
    pub fn get_coverage(&self) -> Option<&Coverage> {
        self.coverage.as_ref()
    }

    pub fn discard_diff_target(&mut self) {
        self.diff_target = None;
    }

    /// Discards the coverage unless it is of `program`.
    pub fn discard_stale_coverage(&mut self, program: &Arc<Program>) {
        self.coverage.take_if(|coverage| !Arc::ptr_eq(&coverage.program, program));
    }

    /// Finds the first difference from the run `name`, or the next one from the previous target if `name` is `None`.
    pub fn find_next_difference(&mut self, current_run: &Run, name: Option<&str>) -> Result<DiffReport> {
        let parent =
            current_run.get_fork().parent.filter(|_| self.diff_target.is_none()).map(|parent| format!("fork {parent}"));
        if let Some(name) = name.map(str::to_owned).or(parent) {
            self.diff_target = None;
            let run = open_other_run(current_run, &name)?;
            let name = if run.get_id() == current_run.get_id() { format!("fork {}", run.get_fork_id()) } else { name };
            self.diff_target = Some(DiffTarget { run, name, next_pair_index: 0 });
        }
        let diff_target = self.diff_target.as_mut().ok_or_else(|| {
            Error::new(ErrorKind::InvalidState, "there is nothing to compare with yet")
                .with_hint("write `diff RUN`, or `diff N` for a fork")
        })?;
        let diff = RunDiff::from_runs([current_run, &diff_target.run])?;
        let Some(difference) = diff.find_next_difference(diff_target.next_pair_index)? else {
            let is_repeated = std::mem::take(&mut diff_target.next_pair_index) > 0;
            return Ok(DiffReport::NotFound { target_name: diff_target.name.clone(), is_repeated });
        };
        diff_target.next_pair_index = difference.pair_index + 1;
        let moment_id =
            diff.pairs[..=difference.pair_index].iter().rev().find_map(|[moment_id, _]| *moment_id).unwrap_or(0);

        let comparison_lines =
            diff.format_lines(&difference, [&format!("this fork ({})", current_run.get_fork_id()), &diff_target.name])?;
        Ok(DiffReport::Found { moment_id, difference, comparison_lines })
    }

    /// Computes and stores the coverage of the unforced forks of `run`, and of the runs `run_names`. The moments that
    /// forks share are replayed once.
    pub fn compute_coverage(
        &mut self,
        run: &Run,
        setup: &Setup,
        run_names: &[String],
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<&Coverage> {
        let mut coverage = Coverage::new(setup.program.clone());
        // For each replayed fork, the id of its last moment whose outcome is unchanged.
        let mut last_matching_ids = HashMap::new();
        for (fork_id, fork) in run.iter_forks().filter(|(_, fork)| !fork.forced) {
            let last_shared_id = fork.first.saturating_sub(1);
            let first_moment_id = match last_matching_ids.get(&run.find_owner(fork_id, last_shared_id)).copied() {
                Some(last_matching_id) if last_matching_id < last_shared_id => {
                    last_matching_ids.insert(fork_id, last_matching_id);
                    continue;
                }
                Some(_) => fork.first,
                None => 0,
            };
            let view = (fork_id != run.get_fork_id()).then(|| run.open_fork_view(fork_id)).transpose()?;
            let replay_check = replay_from_moment(
                view.as_ref().unwrap_or(run),
                first_moment_id,
                setup,
                &mut coverage,
                is_interrupted,
            )?;
            last_matching_ids.insert(fork_id, replay_check.count_matching_moments());
        }
        for name in run_names {
            replay_from_moment(&open_other_run(run, name)?, 0, setup, &mut coverage, is_interrupted)?;
        }
        Ok(self.coverage.insert(coverage))
    }
}
