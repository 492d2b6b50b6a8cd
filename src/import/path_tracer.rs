//! Converts a report's flat lists of states, results and transitions into moments with call stacks.

use std::collections::VecDeque;
use std::sync::Arc;

use super::moment_builder::MomentBuilder;
use crate::base::Name;
use crate::engine::{
    Assignment, AssignmentSource, Cause, CheckId, Fact, Failure, HaltKind, Hazard, Machine, Moment, Pause,
    ReportedFact, ResumePoint, RowCursor, Screen, ScreenSource, ScreenText, StackFrame, StepStatus, Stop,
    WriteApproval,
};
use crate::openadapt::report::{
    RawAnswer, RawException, RawIteration, RawReport, RawScopeFrame, RawStepResult, RawTransition,
};
use crate::openadapt::{RunAssessment, cause};
use crate::program::{State, StateKind, TerminalOutcome};
use crate::run::Setup;

/// Returns each moment from the start of the run, and whether it sent a write.
pub fn build_moments(report: &RawReport, setup: &Setup) -> Vec<(Moment, bool)> {
    let step_ids: Vec<_> = report.iter_step_results().map(|result| result.step_id.clone()).collect();
    let visited = if setup.program.is_linear { &step_ids } else { &report.visited_states };
    let mut tracer = PathTracer {
        report,
        setup,
        is_in_previous_attempt: false,
        results: report.iter_step_results().collect(),
        transition_groups: report
            .program_transition_evidence
            .chunk_by(|a, b| a.decision_index == b.decision_index)
            .collect(),
        exceptions: report.program_exception_evidence.iter().collect(),
        iterations: report.loop_iterations.iter().collect(),
        answers: report.business_decision_evidence.iter().collect(),
        machine: Machine {
            next_state: visited.first().or(setup.program.main.entry.as_ref()).cloned(),
            ..Machine::default()
        },
    };
    let mut start_builder = MomentBuilder {
        moment: Moment { machine_after: tracer.machine.clone(), ..Moment::default() },
        setup,
        is_desktop: false,
    };
    if visited.is_empty() {
        tracer.apply_outcome(&mut start_builder, None, tracer.machine.clone());
    }
    let state_moments = visited.iter().enumerate().map(|(index, id)| tracer.build_moment(id, visited.get(index + 1)));
    let mut moments: Vec<_> = std::iter::once((start_builder.moment, false)).chain(state_moments).collect();
    // No input is sent between steps, so a moment without a frame has the screen of the previous moment.
    let mut previous_frame =
        moments.iter().find_map(|(moment, _)| moment.screens.iter().find(|screen| screen.name.is_some())).cloned();
    for (moment, _) in &mut moments {
        let last_frame = moment.screens.last().filter(|screen| screen.name.is_some()).cloned();
        match (&last_frame, &previous_frame) {
            (None, Some(frame)) if !moment.has_sent_input() => assign_frame(moment, frame),
            _ => previous_frame = last_frame,
        }
    }
    moments
}

fn assign_frame(moment: &mut Moment, frame: &Screen) {
    if moment.screens.is_empty() {
        moment.screens.push(Arc::default());
        moment.facts.push(Fact::ScreenChanged { elapsed_seconds: 0.0 });
        if let ResumePoint::Edge { fact_count: facts } | ResumePoint::Checks { fact_count: facts, .. } =
            &mut moment.resume_point
        {
            moment.facts.rotate_right(1);
            *facts += 1;
        }
    }
    for screen in moment.screens.iter_mut().map(Arc::make_mut) {
        screen.name = frame.name.clone();
        screen.source = if screen.text.is_some() { ScreenSource::HaltReport } else { ScreenSource::Frame };
    }
}

struct PathTracer<'r> {
    report: &'r RawReport,
    setup: &'r Setup,
    results: VecDeque<&'r RawStepResult>,
    /// The evaluated transitions, grouped by `decision_index`.
    transition_groups: VecDeque<&'r [RawTransition]>,
    exceptions: VecDeque<&'r RawException>,
    iterations: VecDeque<&'r RawIteration>,
    answers: VecDeque<&'r RawAnswer>,
    machine: Machine,
    is_in_previous_attempt: bool,
}

/// How the run exited a state.
enum ReportedExit {
    Transition(Name),
    DeadEnd(Failure),
    /// No edge was taken, because the state's graph or the run ended.
    None,
}

impl<'r> PathTracer<'r> {
    fn build_moment(&mut self, id: &Name, next_id: Option<&Name>) -> (Moment, bool) {
        let state = self.setup.program.get_state(id);
        let step = state.and_then(State::get_step);
        let result = step.and_then(|step| self.results.pop_front_if(|result| result.step_id == step.id));
        if let Some(result) = result {
            self.align_rows(&result.program_scope);
        }
        let machine_before = Machine { next_state: Some(id.clone()), ..self.machine.clone() };
        let answered = state.and_then(|state| self.apply_answer(state));
        let moment = Moment {
            state: Some(id.clone()),
            step: step.map(|step| step.id.clone()),
            stack: self.machine.stack.clone(),
            facts: Vec::from_iter(answered),
            ..Moment::default()
        };
        let mut builder = MomentBuilder {
            moment,
            setup: self.setup,
            is_desktop: crate::openadapt::ReportedDesktop::from_report(self.report).is_some(),
        };
        // A resumed run's report retains the previous attempt's steps, without their durations or final frames.
        let is_from_previous_attempt = result.map(|result| {
            result.elapsed_ms == 0.0
                && result.before_png.is_some()
                && result.after_png.is_none()
                && !self.report.is_partial
        });
        if is_from_previous_attempt.is_some_and(|is_from_previous_attempt| {
            std::mem::replace(&mut self.is_in_previous_attempt, is_from_previous_attempt) && !is_from_previous_attempt
        }) {
            builder.add_fact(ReportedFact::Resumed);
        }
        let mut failure = step.zip(result).and_then(|(step, result)| builder.add_step_result(step, result));
        let has_written = builder.moment.has_acted()
            && step.zip(result).is_some_and(|(step, result)| step.is_write() || !result.effect_results.is_empty());
        if let Some(handled) = failure.take_if(|_| builder.moment.status == Some(StepStatus::Handled)) {
            if has_written {
                builder.add_fact(Hazard::MaskedWrite { step_id: step.map_or(id, |step| &step.id).clone() });
            }
            builder.moment.facts.push(Fact::Handled(handled));
        }
        self.machine.states_run += 1;
        if let Some(state) = state.filter(|_| failure.is_none()) {
            if result.is_some() {
                builder.moment.resume_point = ResumePoint::Edge { fact_count: builder.moment.facts.len() as u32 };
            }
            failure = self.advance_to_next_state(&mut builder, state, next_id);
        }
        self.machine.next_state = next_id.cloned().or(self.machine.next_state.take());
        builder.moment.machine_after = self.machine.clone();
        if next_id.is_none() {
            self.apply_outcome(&mut builder, failure, machine_before);
        }
        (builder.moment, has_written)
    }

    /// Sets the stack's row indices from `scope`, since a result's reported scope is authoritative.
    fn align_rows(&mut self, scope: &[RawScopeFrame]) {
        for reported in scope {
            let frames = &self.machine.stack.frames;
            let depth = frames.iter().rposition(|frame| Some(&frame.caller) == reported.loop_state_id.as_ref());
            if let Some((depth, index)) = depth.zip(reported.row_index)
                && let Some(row) = &mut Arc::make_mut(&mut self.machine.stack).frames[depth].row
            {
                row.index = index;
            }
        }
    }

    fn apply_answer(&mut self, state: &State) -> Option<Fact> {
        let answer = self.answers.pop_front_if(|answer| answer.state_id == state.id)?;
        if let StateKind::Decision(decision) = &state.kind
            && let Some(option) = decision.options.iter().find(|option| option.id == answer.option_id)
        {
            let depth = self.machine.stack.frames.len();
            Arc::make_mut(&mut self.machine.stack).assign_value(
                depth,
                Assignment {
                    name: decision.output_param.clone(),
                    value: option.value.clone(),
                    source: AssignmentSource::Decision,
                },
            );
        }
        Some(Fact::Answered(answer.option_id.clone()))
    }

    /// Follows the run from `state` to `next_id`, into and out of graphs. Returns a failure if no transition applied.
    fn advance_to_next_state(
        &mut self,
        builder: &mut MomentBuilder,
        mut state: &'r State,
        next_id: Option<&Name>,
    ) -> Option<Failure> {
        self.machine.next_state = None;
        if self.enter_body(builder, state, 0, next_id) {
            return None;
        }
        loop {
            match self.resolve_exit(builder, state, next_id) {
                ReportedExit::Transition(to) => {
                    builder.moment.facts.push(Fact::Transitioned { from: state.id.clone(), to: to.clone() });
                    self.machine.next_state = Some(to);
                    return None;
                }
                ReportedExit::DeadEnd(failure) => return Some(failure),
                ReportedExit::None
                    if next_id.is_none() && !self.report.success && self.transition_groups.is_empty() =>
                {
                    // If the run ended here, only an unguarded edge determines the next state.
                    self.machine.next_state =
                        state.edges.first().filter(|edge| edge.guard.is_none()).map(|edge| edge.target.clone());
                    return None;
                }
                ReportedExit::None => {}
            }
            let frame = Arc::make_mut(&mut self.machine.stack).frames.pop()?;
            state = self.setup.program.get_state(&frame.caller)?;
            if frame.row.is_some_and(|row| self.enter_body(builder, state, row.index + 1, next_id)) {
                return None;
            }
        }
    }

    /// Enters the body of the loop or call `caller`, if the run did. Returns true in that case.
    fn enter_body(&mut self, builder: &mut MomentBuilder, caller: &State, index: u32, next_id: Option<&Name>) -> bool {
        if next_id.is_none()
            || self.setup.program.find_body_graph(caller).is_none_or(|body| body.entry.as_ref() != next_id)
        {
            return false;
        }
        let row = if let StateKind::Loop(spec) = &caller.kind {
            Some(RowCursor { relation: spec.relation.clone(), index })
        } else {
            None
        };
        if row.is_some() {
            let started = self
                .iterations
                .pop_front_if(|iteration| iteration.loop_state_id == caller.id && iteration.row_index == index);
            if started.is_none()
                && self.transition_groups.front().is_some_and(|transitions| transitions[0].state_id == caller.id)
            {
                return false;
            }
            builder.moment.facts.push(Fact::NextRow(index));
        }
        Arc::make_mut(&mut self.machine.stack).frames.push(StackFrame {
            caller: caller.id.clone(),
            row,
            assignments: Vec::new(),
        });
        true
    }

    fn resolve_exit(&mut self, builder: &mut MomentBuilder, state: &State, next_id: Option<&Name>) -> ReportedExit {
        let depth = self.machine.stack.frames.len() as u32;
        let exception_index = self
            .exceptions
            .front()
            .filter(|exception| exception.state_id == state.id)
            .map(|exception| exception.decision_index);
        let transitions = self.transition_groups.pop_front_if(|transitions| {
            transitions[0].state_id == state.id
                && exception_index.is_none_or(|index| transitions[0].decision_index < index)
        });
        builder
            .add_frame(transitions.and_then(|transitions| {
                transitions.iter().find_map(|edge| edge.observed_frame_inventory_ref.as_ref())
            }));
        for edge in transitions.into_iter().flatten().filter(|edge| edge.guard_evidence_kind != "unconditional") {
            builder.add_judgement(CheckId::Edge { depth, index: edge.transition_index }, edge.guard_verdict);
        }
        if let Some(target) =
            transitions.and_then(|transitions| transitions.iter().find_map(|edge| edge.selected_target.clone()))
        {
            return ReportedExit::Transition(target);
        }
        let dead_end = Failure::from_check(Cause::NoTransition, CheckId::Edge { depth, index: 0 });
        if let Some(exception) = self.exceptions.pop_front_if(|exception| exception.state_id == state.id) {
            if builder.moment.find_handled_failure().is_none() {
                builder.moment.facts.push(Fact::Handled(if matches!(state.kind, StateKind::Loop(_)) {
                    Cause::Unspecified(HaltKind::LoopBound).into()
                } else {
                    dead_end
                }));
            }
            return ReportedExit::Transition(exception.target_state_id.clone());
        }

        match next_id {
            _ if transitions.is_some() => ReportedExit::DeadEnd(dead_end),
            Some(next_id) if state.iter_targets().any(|target| target == next_id) => {
                ReportedExit::Transition(next_id.clone())
            }
            _ => ReportedExit::None,
        }
    }

    /// Sets the run's outcome on its last moment. `machine_before` is the position before that moment.
    fn apply_outcome(&self, builder: &mut MomentBuilder, failure: Option<Failure>, machine_before: Machine) {
        let report = self.report;
        if let Some(stop) = RunAssessment::from_report(report).stop {
            builder.add_fact(ReportedFact::Stop(stop));
        }
        if report.is_partial {
            // Frames do not show whether the last step completed.
            if report.results.last().is_some_and(|result| result.is_unreported) {
                builder.moment.stop = Some(Pause::Interrupted.into());
                builder.moment.resume_point = ResumePoint::Start;
                builder.moment.machine_after = machine_before;
            }
            return;
        }
        if report.success {
            builder.moment.stop = Some(Stop::Success);
            builder.moment.machine_after.next_state = None;
            return;
        }
        let is_error_quoted = builder.moment.status == Some(StepStatus::Failed);
        if !is_error_quoted && !report.get_last_error().is_empty() {
            builder.add_fact(cause::parse_error(report.get_last_error()));
        }
        let failure =
            self.apply_approval(&mut builder.moment).or(failure).unwrap_or_else(|| self.infer_failure(&builder.moment));
        let awaits_decision = failure.get_halt_kind() == HaltKind::DecisionPending;
        builder.moment.stop = Some(if awaits_decision { Pause::Decision.into() } else { failure.into() });
        builder.moment.machine_after = machine_before;
        if !report.halt.observed_texts.is_empty() {
            self.add_halt_text(builder);
        }
    }

    /// Returns the failure of a run that stopped for an approval. An answer makes a report of waiting obsolete.
    fn apply_approval(&self, moment: &mut Moment) -> Option<Failure> {
        let (_, approval) = self.report.stopping_approval.as_ref()?;
        let was_waiting = self.report.approval.as_ref().is_some_and(|gate| gate.decision == "approval_required");
        if was_waiting && !matches!(approval, WriteApproval::Waiting { .. }) {
            moment.facts.retain(
                |fact| !matches!(fact, Fact::Reported(reported) if matches!(**reported, ReportedFact::Error(_))),
            );
        }
        let is_declined = matches!(approval, WriteApproval::Declined { .. });
        Some(Cause::from_halt_kind(if is_declined { HaltKind::Refused } else { HaltKind::ApprovalPending }).into())
    }

    fn infer_failure(&self, moment: &Moment) -> Failure {
        let error = self.report.get_last_error();
        let kind = match (
            moment.state.as_ref().and_then(|id| self.setup.program.get_state(id)).map(|state| &state.kind),
            cause::classify_error(error),
        ) {
            (Some(StateKind::Terminal { outcome: TerminalOutcome::Halt, reason }), _) => {
                return Cause::Terminal { reason: reason.clone() }.into();
            }
            (Some(StateKind::Terminal { outcome: TerminalOutcome::Escalate, reason }), _) => {
                return Cause::Escalate { reason: reason.clone() }.into();
            }
            _ if self.report.execution_outcome == "ROLLED_BACK" => HaltKind::RolledBack,
            (None, kind)
                if moment.state.is_none() && !matches!(kind, HaltKind::MissingParam | HaltKind::InvalidParam) =>
            {
                HaltKind::Refused
            }
            (_, kind) => kind,
        };
        cause::build_failure(kind, None, moment)
    }

    /// Adds the report's observed text, which is used if the last frame cannot be read.
    fn add_halt_text(&self, builder: &mut MomentBuilder) {
        let text = Some(Arc::new(ScreenText::new(self.report.halt.observed_texts.clone())));
        let name = builder.moment.get_last_screen().name.clone();
        builder.add_screen(Screen { source: ScreenSource::HaltReport, name, text, ..Screen::default() });
        let moment = &mut builder.moment;
        let screen_index = moment.screens.len() as u32 - 1;
        let previous_index = screen_index.checked_sub(1);
        for fact in moment.facts.iter_mut().rev().take_while(|fact| !matches!(fact, Fact::Sent { .. })) {
            if let Fact::Checked(judgement) = fact
                && Some(judgement.screen_index) == previous_index
            {
                judgement.screen_index = screen_index;
            }
        }
    }
}
