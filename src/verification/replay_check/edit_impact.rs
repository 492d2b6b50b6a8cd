//! Determines which moments an edit can affect. The other moments need no replay.

use std::sync::Arc;

use crate::backends::ReplayedMoment;
use crate::base::Name;
use crate::engine::{Machine, Moment, Truth, Verdict};
use crate::program::{Edge, State, StateKind};
use crate::run::{Run, Setup};
use crate::verification::Pairing;

const MAX_SKIPPED_BRANCHES: usize = 16;

pub struct EditImpact {
    pub old_setup: Arc<Setup>,
    pub new_setup: Arc<Setup>,
    pub pairing: Pairing,
    /// Indexed by the old program's state index.
    is_changed: Vec<bool>,
    has_new_values: bool,
    /// True if a durable run's confirmed effects, and therefore the writes that it deduplicates, may differ.
    has_new_writes: bool,
    has_new_interstitials: bool,
}

impl EditImpact {
    pub fn from_setups(old_setup: Arc<Setup>, new_setup: Arc<Setup>) -> Self {
        let pairing = Pairing::from_programs(&old_setup.program, &new_setup.program);
        let iter_old_states = || old_setup.program.states.values();
        let is_changed: Vec<_> =
            iter_old_states().map(|state| old_setup.is_program_inferred() || !pairing.is_unchanged(state)).collect();
        let [old, new] = [&old_setup.program, &new_setup.program].map(|program| {
            (
                &program.params,
                &program.relations,
                program.param_specs.iter().map(|(name, spec)| (name, &spec.example)).collect::<Vec<_>>(),
            )
        });
        let has_new_values = old != new || !old_setup.has_same_inputs(&new_setup);
        let is_write = |state: &State| state.get_step().is_some_and(|step| step.is_write());
        let has_new_effects = iter_old_states().zip(&is_changed).any(|(state, is_changed)| {
            *is_changed && (is_write(state) || pairing.find_new_state(&state.id).is_some_and(is_write))
        });
        Self {
            has_new_writes: new_setup.inputs.policy.is_durable != old_setup.inputs.policy.is_durable
                || new_setup.inputs.policy.is_durable && (has_new_effects || has_new_values),
            has_new_interstitials: !pairing.has_same_interstitials(),
            has_new_values,
            is_changed,
            pairing,
            old_setup,
            new_setup,
        }
    }

    fn affects_state(&self, id: &str, moment: &Moment) -> bool {
        let Some((index, _, state)) = self.old_setup.program.states.get_full(id) else { return true };
        let reads_new_value = || {
            let stack = self.translate_machine(&Machine { stack: moment.stack.clone(), ..Machine::default() }).stack;
            let old_scope = self.old_setup.build_scope(&moment.stack);
            let new_scope = self.new_setup.build_scope(&stack);
            matches!(state.kind, StateKind::Loop(_))
                || state.list_params().into_iter().any(|name| old_scope.get_value(name) != new_scope.get_value(name))
        };
        self.is_changed[index]
            || self.has_new_values && reads_new_value()
            || state.get_step().is_some_and(|step| self.has_new_interstitials || self.has_new_writes && step.is_write())
    }

    /// The last moment of a body also chooses the edges of the loops and calls that it returns to.
    pub fn affects_moment(&self, moment: &Moment) -> bool {
        let id = moment.state.as_deref().unwrap_or_default();
        let may_return = self.old_setup.program.get_state(id).is_some_and(State::is_exit)
            || !moment.machine_after.stack.shares_frames(&moment.stack, moment.stack.frames.len());
        self.affects_state(id, moment)
            || may_return && moment.stack.frames.iter().any(|frame| self.affects_state(&frame.caller, moment))
    }

    /// Advances `replayed` past new branch states if they lead to the recorded next state, since they send no input.
    pub fn skip_new_branches(&self, mut replayed: ReplayedMoment, recorded: &Moment, run: &Run) -> ReplayedMoment {
        let Some(recorded_target) = recorded
            .machine_after
            .next_state
            .as_ref()
            .and_then(|id| self.pairing.find_new_state(id))
            .filter(|_| replayed.moment.stop.is_none())
        else {
            return replayed;
        };
        let screen = recorded.get_last_screen();
        let scope = self.new_setup.build_scope(&replayed.moment.machine_after.stack);
        let is_new_branch = |state: &&State| {
            matches!(state.kind, StateKind::Branch) && self.pairing.find_old_state(&state.id).is_none()
        };
        let choose_target = |id: &&Name| {
            let screen = run.get_frames().attach_blocking_reader(screen, &self.new_setup);
            let evaluate_guard = |edge: &Edge| {
                edge.guard.as_ref().map_or(Truth::True, |guard| Verdict::from_predicate(guard, &scope, &screen).truth)
            };
            let edge = self
                .new_setup
                .program
                .get_state(id)
                .filter(is_new_branch)?
                .edges
                .iter()
                .find(|edge| evaluate_guard(edge) != Truth::False)?;
            (evaluate_guard(edge) == Truth::True).then_some(&edge.target)
        };
        if std::iter::successors(replayed.moment.machine_after.next_state.as_ref(), choose_target)
            .take(MAX_SKIPPED_BRANCHES)
            .any(|id| *id == recorded_target.id)
        {
            replayed.moment.machine_after.next_state = Some(recorded_target.id.clone());
        }
        replayed
    }

    /// Returns `machine` with its state ids translated to those of the new program.
    pub fn translate_machine(&self, machine: &Machine) -> Machine {
        let mut translated = machine.clone();
        for frame in &mut Arc::make_mut(&mut translated.stack).frames {
            let Some(caller) = self.pairing.find_new_state(&frame.caller) else { continue };
            frame.caller = caller.id.clone();
            if let (Some(row), StateKind::Loop(spec)) = (&mut frame.row, &caller.kind) {
                row.relation = spec.relation.clone();
            }
        }
        translated.next_state =
            machine.next_state.as_ref().map(|id| self.pairing.find_new_state(id).map_or(id, |state| &state.id).clone());
        translated
    }
}
