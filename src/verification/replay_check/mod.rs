//! Replays a fork's moments under another program, up to the first moment whose outcome would differ.

mod divergence;
mod edit_impact;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::divergence::Divergence;
use self::divergence::{MomentComparison, ReplayResult};
use self::edit_impact::EditImpact;
use super::Coverage;
use crate::backends::replay_moment;
use crate::base::{Error, ErrorKind, Result, SetupId};
use crate::engine::{EffectKey, Fact, Machine, Moment};
use crate::run::{Run, Setup};

const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct ReplayCheck {
    setup: Arc<Setup>,
    /// True if the parameters or worklists of `setup` differ from those at the fork's head.
    has_new_inputs: bool,
    /// Keyed by the id of the setup that the moments ran under.
    impacts: HashMap<SetupId, EditImpact>,
    confirmed_effects: HashSet<EffectKey>,
    /// The id of the next moment to check. `previous_machine` is the machine after the moment before it.
    next_moment_id: u32,
    previous_machine: Machine,
    pub divergence: Option<Divergence>,
    /// True if the check is blocked until a frame has been read.
    pub is_waiting: bool,
    pub coverage: Option<Coverage>,
}

impl ReplayCheck {
    pub fn new(run: &Run, setup: &Arc<Setup>) -> Result<Self> {
        Ok(Self {
            has_new_inputs: !setup.has_same_inputs(&*run.load_setup(run.get_head().setup_id)?),
            setup: setup.clone(),
            impacts: HashMap::new(),
            confirmed_effects: HashSet::new(),
            next_moment_id: 0,
            previous_machine: Machine::default(),
            divergence: None,
            is_waiting: false,
            coverage: None,
        })
    }

    /// Skips the moments before `moment_id`, which are known to be unchanged.
    pub fn skip_to_moment(&mut self, run: &Run, moment_id: u32) -> Result<()> {
        if let Some(previous_id) = moment_id.checked_sub(1) {
            self.previous_machine = run.load_entry(previous_id)?.moment.machine_after.clone();
        }
        self.confirmed_effects = run.iter_confirmed_effects(moment_id).collect();
        self.next_moment_id = moment_id;
        Ok(())
    }

    /// Returns the number of moments, excluding moment 0, whose outcome was found to be unchanged.
    pub fn count_matching_moments(&self) -> u32 {
        self.next_moment_id.saturating_sub(1)
    }

    pub fn is_finished(&self, run: &Run) -> bool {
        self.divergence.is_some() || self.next_moment_id > run.get_head_id()
    }

    /// Checks moments until the check is finished, `deadline` passes, or a frame is still being read.
    pub fn advance_until(&mut self, run: &Run, deadline: Option<Instant>) -> Result<()> {
        self.is_waiting = false;
        while !self.is_finished(run) && !self.is_waiting && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.check_next_moment(run)?;
        }
        if self.divergence.is_none()
            && self.is_finished(run)
            && self.impacts.values().any(|impact| impact.old_setup.is_program_inferred())
        {
            self.divergence = Some(Divergence::from_missing_bundle(run)?);
        }
        Ok(())
    }

    /// Checks all remaining moments, blocking while frames are being read.
    pub fn run_to_completion(&mut self, run: &Run) -> Result<()> {
        self.run_until_interrupted(run, &|| false)
    }

    /// Like `run_to_completion`, but fails soon after `is_interrupted` returns true.
    pub fn run_until_interrupted(&mut self, run: &Run, is_interrupted: &dyn Fn() -> bool) -> Result<()> {
        while !self.is_finished(run) {
            if is_interrupted() {
                return Err(Error::new(ErrorKind::Interrupted, "the replay was interrupted"));
            }
            self.advance_until(run, Some(Instant::now() + INTERRUPT_CHECK_INTERVAL))?;
            std::thread::sleep(Duration::from_millis(if self.is_waiting { 10 } else { 0 }));
        }
        Ok(())
    }

    fn check_next_moment(&mut self, run: &Run) -> Result<()> {
        let moment_id = self.next_moment_id;
        let entry = run.load_entry(self.next_moment_id)?;
        let unrejected_moment = entry.moment.build_unrejected_moment();
        let moment = unrejected_moment.as_ref().unwrap_or(&entry.moment);
        let old_setup = run.load_setup(entry.setup_id)?;
        let impact = self.impacts.entry(entry.setup_id).or_insert_with(|| {
            let new_setup =
                if self.has_new_inputs { self.setup.clone() } else { Arc::new(old_setup.with_program(&self.setup)) };
            EditImpact::from_setups(old_setup, new_setup)
        });
        let mut machine =
            Machine { stack: moment.stack.clone(), next_state: moment.state.clone(), ..self.previous_machine.clone() };
        if moment.find_answer().is_some() {
            Arc::make_mut(&mut machine.stack).remove_last_assignment();
        }
        let was_reading = run.get_vision_cache().is_busy();
        let replayed = (moment_id == 0 || impact.affects_moment(moment))
            .then(|| {
                replay_moment(
                    run,
                    moment_id,
                    &impact.new_setup,
                    &impact.translate_machine(&machine),
                    &self.confirmed_effects,
                )
            })
            .transpose()?
            .map(|replayed| impact.skip_new_branches(replayed, moment, run));
        if let Some(replayed) = &replayed {
            let comparison = MomentComparison { run, moment_id, recorded: moment, replayed, impact };
            let replay_unchanged =
                || replay_moment(run, moment_id, &impact.old_setup, &machine, &self.confirmed_effects);
            match comparison.compare_outcomes(replay_unchanged)? {
                ReplayResult::Same => {}
                ReplayResult::Unknown(_) if was_reading || run.get_vision_cache().is_busy() => {
                    self.is_waiting = true;
                    return Ok(());
                }
                result => self.divergence = Some(comparison.build_divergence(result)?),
            }
        }
        let effective_moment: &Moment = replayed
            .as_ref()
            .filter(|replayed| self.divergence.is_some() || !replayed.moment.is_unfinished())
            .map_or(moment, |replayed| &replayed.moment);
        if let Some(coverage) = &mut self.coverage {
            let pairing = std::ptr::eq(effective_moment, moment).then_some(&impact.pairing);
            coverage.add_moment(
                effective_moment,
                pairing.map_or(&impact.new_setup, |_| &impact.old_setup),
                pairing,
                &run.get_frames(),
            );
        }
        self.confirmed_effects.extend(
            effective_moment
                .facts
                .iter()
                .filter_map(|fact| if let Fact::EffectConfirmed(key) = fact { Some(*key) } else { None }),
        );
        self.previous_machine = entry.moment.machine_after.clone();
        self.next_moment_id += u32::from(self.divergence.is_none());
        Ok(())
    }
}
