//! Control flow: runs one state for each moment, and selects the next state.

use std::sync::Arc;

use super::state_execution::StateExecution;
use super::{
    Assignment, AssignmentSource, Backend, Cause, CheckId, ExecutionContext, Fact, Failure, Hazard, Machine, Moment,
    Pause, ResumePoint, RowCursor, Stack, StackFrame, StepOverrides, StepStatus, Stop, Truth,
};
use crate::base::Name;

use crate::document::Format;
use crate::program::{Decision, Loop, Predicate, State, StateKind, Step, TerminalOutcome};

const MAX_STACK_DEPTH: usize = 64;

/// Where control goes after a state.
enum ControlTransfer<'p> {
    Goto(&'p Name),
    Enter(&'p State, Option<RowCursor>),
    /// The current graph has ended successfully.
    Return,
}

/// Builds moment 0: validates the parameters, and positions the machine before the entry state.
pub fn start_run(context: ExecutionContext, stack: Arc<Stack>, backend: &mut dyn Backend) -> Moment {
    let machine_after =
        Machine { stack: stack.clone(), next_state: context.program.main.entry.clone(), ..Machine::default() };
    let stop = match check_params(context, &stack).and_then(|()| check_budget(context, &machine_after)) {
        Err(cause) => Some(cause.into()),
        Ok(()) => machine_after.next_state.is_none().then_some(Stop::Success),
    };
    Moment {
        stack,
        screens: vec![backend.capture_screen()],
        facts: vec![Fact::ScreenChanged { elapsed_seconds: 0.0 }],
        stop,
        machine_after,
        ..Moment::default()
    }
}

/// Runs the next state of `machine`. If `previous_attempt` is an unfinished attempt at the same moment, execution
/// continues from its resume point, and repeats none of its inputs.
pub fn run_state<'a>(
    context: ExecutionContext<'a>,
    machine: &Machine,
    previous_attempt: Option<&'a Moment>,
    backend: &'a mut dyn Backend,
    overrides: &'a StepOverrides,
) -> Moment {
    let state = machine.next_state.as_ref().and_then(|id| context.program.get_state(id));
    let moment = Moment {
        state: machine.next_state.clone(),
        step: state.and_then(State::get_step).map(|step| step.id.clone()),
        stack: machine.stack.clone(),
        stop: None,
        machine_after: Machine { states_run: machine.states_run + 1, ..machine.clone() },
        ..previous_attempt
            .map_or_else(|| Moment { facts: Vec::with_capacity(8), ..Moment::default() }, Moment::build_retry_moment)
    };
    let mut execution = StateExecution::new(context, backend, overrides, moment, previous_attempt);
    execution.capture_screen();
    let stop = match state {
        Some(state) => execution.execute_state(state).err(),
        None => Some(Cause::MissingState.into()),
    };
    execution.capture_screen();
    let duration_seconds = execution.get_elapsed_seconds();
    let machine_after =
        if matches!(stop, None | Some(Stop::Success)) { execution.moment.machine_after } else { machine.clone() };
    Moment { stop, machine_after, duration_seconds, ..execution.moment }
}

/// The purpose of a step that runs outside the program's control flow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AuxiliaryStep {
    /// Sends only its input, to restore a live app.
    Repeat,
    /// Runs in full, to undo a write.
    Undo,
    /// Runs in full, as an action that the user teaches.
    Teach,
}

/// Runs the step of `state` in isolation. The returned moment is not part of any fork.
pub fn run_auxiliary_step<'a>(
    purpose: AuxiliaryStep,
    context: ExecutionContext<'a>,
    state: &'a State,
    stack: Arc<Stack>,
    backend: &'a mut dyn Backend,
    overrides: &'a StepOverrides,
) -> Moment {
    let step = state.get_step();
    let moment =
        Moment { state: Some(state.id.clone()), step: step.map(|step| step.id.clone()), stack, ..Moment::default() };
    let mut execution = StateExecution::new(context, backend, overrides, moment, None);
    execution.capture_screen();
    let stop = step.and_then(|step| match purpose {
        AuxiliaryStep::Repeat => execution.repeat_step(state, step).err(),
        AuxiliaryStep::Undo | AuxiliaryStep::Teach => execution.execute_step(state, step).err(),
    });
    execution.capture_screen();
    Moment { stop, ..execution.moment }
}

fn check_params(context: ExecutionContext, stack: &Stack) -> Result<(), Cause> {
    let scope = context.build_scope(stack);
    let specs = &context.program.param_specs;
    let missing: Vec<_> = specs
        .iter()
        .filter(|(name, spec)| spec.required && scope.get_value(name).is_none_or(str::is_empty))
        .map(|(name, _)| name.clone())
        .collect();
    if !missing.is_empty() {
        return Err(Cause::MissingParam(missing));
    }
    let date_specs = specs.iter().filter(|(_, spec)| &*spec.kind == "date");
    let invalid = Vec::from_iter(date_specs.filter_map(|(name, spec)| {
        scope
            .get_value(name)
            .filter(|value| spec.describe_mismatch(value).is_some())
            .map(|value| (name.clone(), value.into()))
    }));
    if invalid.is_empty() { Ok(()) } else { Err(Cause::InvalidParam(invalid)) }
}

/// The runtime decrements the step budget before each state, and halts if it reaches zero.
fn check_budget(context: ExecutionContext, machine: &Machine) -> Result<(), Cause> {
    let budget = context.inputs.step_budget;
    let is_exhausted = !context.program.is_linear && machine.states_run.saturating_add(1) >= budget;
    if is_exhausted { Err(Cause::StepBudget(budget)) } else { Ok(()) }
}

impl<'a> StateExecution<'a> {
    fn execute_state(&mut self, state: &'a State) -> Result<(), Stop> {
        let program_warnings =
            if self.moment.machine_after.states_run == 1 { &self.context.program.misspelt_keys[..] } else { &[] };
        program_warnings
            .iter()
            .chain(&state.misspelt_keys)
            .for_each(|warning| self.record_hazard(Hazard::MisspeltKey { warning: warning.clone() }));
        let transfer = match &state.kind {
            _ if self.previous_attempt.is_some_and(|attempt| attempt.find_rejection().is_some()) => {
                self.moment.machine_after.reject_row();
                ControlTransfer::Return
            }
            _ if self.overrides.skip_row => self.deduplicate_row()?,
            StateKind::Action(step) => self.execute_action_state(state, step)?,
            StateKind::Branch => self.execute_branch_state(state)?,
            StateKind::Loop(spec) => self.start_loop(state, spec)?,
            StateKind::Call(_) => ControlTransfer::Enter(state, None),
            StateKind::Decision(decision) => self.execute_decision_state(state, decision)?,
            StateKind::Terminal { outcome: TerminalOutcome::Success, .. } => ControlTransfer::Return,
            StateKind::Terminal { outcome: TerminalOutcome::Halt, reason } => {
                return Err(Cause::Terminal { reason: reason.clone() }.into());
            }
            StateKind::Terminal { outcome: TerminalOutcome::Escalate, reason } => {
                return Err(Cause::Escalate { reason: reason.clone() }.into());
            }
        };
        self.moment.machine_after.next_state = self.resolve_next_state(transfer)?;
        match self.moment.machine_after.next_state {
            Some(_) => Ok(check_budget(self.context, &self.moment.machine_after)?),
            None if self.moment.machine_after.has_compensated => Err(Cause::RolledBack.into()),
            None if let row_count @ 1.. = self.moment.machine_after.rejected_row_count => {
                Err(Cause::RowsRejected { row_count }.into())
            }
            None => Err(Stop::Success),
        }
    }

    fn execute_action_state(&mut self, state: &'a State, step: &'a Step) -> Result<ControlTransfer<'a>, Stop> {
        if !matches!(self.moment.resume_point, ResumePoint::Edge { .. }) {
            let version_before = self.backend.get_cached_records().map(|records| records.get_version());
            let status = match self.execute_step(state, step) {
                Ok(status) => status,
                Err(Stop::Halt(failure))
                    if failure.get_halt_kind().is_catchable(self.context.inputs.policy)
                        && !self.by_api
                        && state.handler.is_some() =>
                {
                    let has_changed_records =
                        self.backend.get_cached_records().map(|records| records.get_version()) != version_before;
                    if self.moment.has_acted() && (step.is_write() || has_changed_records) {
                        self.record_hazard(Hazard::MaskedWrite { step_id: step.id.clone() });
                    }
                    self.record_fact(Fact::Handled(failure));
                    StepStatus::Handled
                }
                Err(stop) => {
                    self.moment.status = matches!(stop, Stop::Halt(_)).then_some(StepStatus::Failed);
                    return Err(stop);
                }
            };
            self.moment.status = Some(status);
            self.moment.resume_point = ResumePoint::Edge { fact_count: self.moment.facts.len() as u32 };
        }
        self.moment.machine_after.has_compensated |= self.was_compensated();
        match self.moment.find_handled_failure().cloned() {
            Some(failure) => self.go_to_handler(state, failure),
            None => self.select_edge(state),
        }
    }

    fn deduplicate_row(&mut self) -> Result<ControlTransfer<'a>, Stop> {
        let write_numbers = self
            .backend
            .get_write_log()
            .and_then(|write_log| write_log.find_prior_row_writes(&self.context.build_scope(&self.moment.stack)))
            .ok_or(Pause::Interrupted)?;
        self.moment
            .facts
            .extend(write_numbers.into_iter().map(|write_number| Fact::Deduplicated { write_number, by_api: false }));
        self.record_fact(Fact::RowDeduplicated);
        self.moment.step = None;
        Ok(ControlTransfer::Return)
    }

    /// True if compensation deleted records, and the effect was then confirmed.
    fn was_compensated(&self) -> bool {
        let mut has_deleted = false;
        self.moment.facts.iter().any(|fact| match fact {
            Fact::Compensated { deleted_count: record_count } => {
                has_deleted = *record_count > 0;
                false
            }
            Fact::Checked(result) if matches!(result.check_id, CheckId::Effect(_)) => {
                std::mem::take(&mut has_deleted) && result.truth == Truth::True
            }
            _ => false,
        })
    }

    fn execute_branch_state(&mut self, state: &'a State) -> Result<ControlTransfer<'a>, Stop> {
        match self.select_edge(state) {
            Err(Stop::Halt(failure)) if *failure.cause == Cause::NoTransition => self.catch_failure(state, failure),
            transfer => transfer,
        }
    }

    fn catch_failure(&mut self, state: &'a State, failure: Failure) -> Result<ControlTransfer<'a>, Stop> {
        if state.handler.is_some() {
            self.record_fact(Fact::Handled(failure.clone()));
        }
        self.go_to_handler(state, failure)
    }

    fn go_to_handler(&mut self, state: &'a State, failure: Failure) -> Result<ControlTransfer<'a>, Stop> {
        Ok(self.record_transition(state, state.handler.as_ref().ok_or(failure)?))
    }

    fn record_transition(&mut self, from: &State, to: &'a Name) -> ControlTransfer<'a> {
        self.record_fact(Fact::Transitioned { from: from.id.clone(), to: to.clone() });
        ControlTransfer::Goto(to)
    }

    /// Takes the first edge whose guard is absent or true. A state without edges ends its graph.
    fn select_edge(&mut self, state: &'a State) -> Result<ControlTransfer<'a>, Stop> {
        let depth = self.moment.machine_after.stack.frames.len() as u32;
        for (edge, index) in state.edges.iter().zip(0..) {
            let check_id = CheckId::Edge { depth, index };
            let is_true = self.run_check(state, check_id)?.is_true();
            if let Some(path) = edge.guard.as_ref().and_then(|guard| self.find_missing_template(guard)) {
                return Err(Failure::from_check(Cause::MissingTemplate { path }, check_id).into());
            }
            if is_true {
                return Ok(self.record_transition(state, &edge.target));
            }
        }
        if state.edges.is_empty() {
            Ok(ControlTransfer::Return)
        } else {
            Err(Failure::from_check(Cause::NoTransition, CheckId::Edge { depth, index: 0 }).into())
        }
    }

    /// Returns a template of `guard` that a live run's bundle lacks. A YAML program needs none: sealing adds them.
    fn find_missing_template(&mut self, guard: &Predicate) -> Option<Name> {
        match guard {
            Predicate::Resolves(Some(anchor)) => {
                let is_required = self.context.program.source.format == Format::Json && !anchor.template.is_empty();
                (is_required && !self.backend.get_surface()?.has_asset(&anchor.template))
                    .then(|| anchor.template.clone())
            }
            _ => guard.get_operands().iter().find_map(|operand| self.find_missing_template(operand)),
        }
    }

    fn count_worklist_rows(&self, relation: &str) -> Option<usize> {
        self.context.inputs.find_worklist(self.context.program, relation).map(|rows| rows.len())
    }

    fn start_loop(&mut self, state: &'a State, spec: &Loop) -> Result<ControlTransfer<'a>, Stop> {
        let row_count = self
            .count_worklist_rows(&spec.relation)
            .ok_or_else(|| Cause::NoWorklist { relation: spec.relation.clone() })?;
        if row_count as i64 > spec.max_iterations {
            let cause =
                Cause::LoopBound { relation: spec.relation.clone(), row_count, max_iterations: spec.max_iterations };
            return self.catch_failure(state, cause.into());
        }
        if row_count == 0 {
            self.select_edge(state)
        } else {
            Ok(ControlTransfer::Enter(state, Some(RowCursor { relation: spec.relation.clone(), index: 0 })))
        }
    }

    fn execute_decision_state(&mut self, state: &'a State, decision: &Decision) -> Result<ControlTransfer<'a>, Stop> {
        let listed_answer = self.context.inputs.answers.get(self.moment.machine_after.answers_used as usize);
        let listed_answer = listed_answer.filter(|_| !self.overrides.ignores_listed_answers);
        let is_listed = self.overrides.answer.is_none() && listed_answer.is_some();
        let find_previous_answer = || self.previous_attempt?.find_answer();
        let answer =
            self.overrides.answer.as_ref().or(listed_answer).or_else(find_previous_answer).ok_or(Pause::Decision)?;
        let Some(option) = decision.options.iter().find(|option| option.id == *answer) else {
            let options = decision.options.iter().map(|option| option.id.clone()).collect();
            return Err(Cause::UnknownAnswer { answer: answer.clone(), options }.into());
        };
        self.moment.machine_after.answers_used += u32::from(is_listed);
        self.record_fact(Fact::Answered(option.id.clone()));
        let depth = self.moment.stack.frames.len();
        Arc::make_mut(&mut self.moment.stack).assign_value(
            depth,
            Assignment {
                name: decision.output_param.clone(),
                value: option.value.clone(),
                source: AssignmentSource::Decision,
            },
        );
        self.moment.machine_after.stack = self.moment.stack.clone();
        self.select_edge(state).map_err(|stop| match stop {
            Stop::Halt(failure) if *failure.cause == Cause::NoTransition => {
                let index = decision.options.iter().position(|other| other == option).unwrap_or(0) as u32;
                Failure::from_check(Cause::DecisionStale, CheckId::Edge { depth: depth as u32, index }).into()
            }
            stop => stop,
        })
    }

    /// Applies `transfer`, entering and leaving graphs, and returns the next state; `None` if the program has ended.
    fn resolve_next_state(&mut self, mut transfer: ControlTransfer<'a>) -> Result<Option<Name>, Stop> {
        let program = self.context.program;
        loop {
            transfer = match transfer {
                ControlTransfer::Goto(id) => return Ok(Some(id.clone())),
                ControlTransfer::Enter(caller, row) => self.enter_body(caller, row)?,
                ControlTransfer::Return => {
                    let Some(frame) = Arc::make_mut(&mut self.moment.machine_after.stack).frames.pop() else {
                        return Ok(None);
                    };
                    let caller = program.get_state(&frame.caller).ok_or(Cause::MissingCaller)?;
                    let next_row = frame.row.map(|row| RowCursor { index: row.index + 1, ..row });
                    match next_row.filter(|row| {
                        self.count_worklist_rows(&row.relation)
                            .is_some_and(|row_count| (row.index as usize) < row_count)
                    }) {
                        Some(row) => ControlTransfer::Enter(caller, Some(row)),
                        None => self.select_edge(caller)?,
                    }
                }
            };
        }
    }

    fn enter_body(&mut self, caller: &'a State, row: Option<RowCursor>) -> Result<ControlTransfer<'a>, Stop> {
        if self.moment.machine_after.stack.frames.len() >= MAX_STACK_DEPTH {
            return Err(Cause::DepthLimit(MAX_STACK_DEPTH).into());
        }
        let entry = self.context.program.find_body_graph(caller).and_then(|body| body.entry.as_ref());
        let entry = entry.ok_or(Cause::MissingSubflow)?;
        if let Some(row) = &row {
            self.moment.facts.push(Fact::NextRow(row.index));
        }
        Arc::make_mut(&mut self.moment.machine_after.stack).frames.push(StackFrame {
            caller: caller.id.clone(),
            row,
            assignments: Vec::new(),
        });
        Ok(ControlTransfer::Goto(entry))
    }
}
