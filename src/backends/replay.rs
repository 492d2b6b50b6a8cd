//! Runs one recorded moment again under another program, using only its recorded evidence. No input is sent.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use super::segment::{Segment, is_same_time, split_into_segments};
use super::sim::TICK_SECONDS;
use crate::base::Result;
use crate::engine::{
    self, ApiAccess, ApiResponse, AppKind, Backend, Basis, CheckId, CheckSubject, Delivery, EffectKey,
    ExecutionContext, Fact, FormAccess, HaltKind, Input, LiveApp, Machine, Moment, Pause, PriorWrite, RecordAccess,
    RecordReadResult, RecordRow, Records, ResolvedCheck, Scope, Screen, Secrets, StepOverrides, StepStatus, Truth,
    WriteLog,
};
use crate::program::{ApiBinding, ApiRequest, Step, WebForm};
use crate::run::{Run, RunFrames, Setup};

pub struct ReplayedMoment {
    pub moment: Moment,
    /// The input that the replay tried to send, and that the recorded moment did not send at that point.
    pub unexpected_input: Option<Input>,
    /// The first recorded input that the replay did not reach.
    pub omitted_input: Option<Input>,
    pub gap: Option<EvidenceGap>,
}

/// Why the recorded evidence is insufficient to complete a replay.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EvidenceGap {
    /// The replay would wait for this check longer than the recorded run did.
    LongerWait(CheckId),
    /// The replay continues before the recorded run did, when the app may not have been ready.
    ShorterWait,
    /// Only the live page could locate the anchor.
    MissingUiSnapshot,
    MissingRecords,
}

struct ReplayBackend<'a> {
    moment: &'a Moment,
    recorded_setup: &'a Setup,
    /// The moment's screens, with frame readers attached.
    screens: Vec<Arc<Screen>>,
    records: Records,
    /// The remaining segments, starting with the current one. The last one is never removed.
    segments: VecDeque<Segment<'a>>,
    clock: f64,
    screen_index: u32,
    /// True if the current check must not be evaluated on a frame.
    is_frame_hidden: bool,
    current_check: CheckId,
    unexpected_input: Option<Input>,
    gap: Option<EvidenceGap>,
}

/// Replays the moment `moment_id` under `setup`. `machine` is its starting position, mapped to `setup`.
pub fn replay_moment(
    run: &Run,
    moment_id: u32,
    setup: &Setup,
    machine: &Machine,
    confirmed: &HashSet<EffectKey>,
) -> Result<ReplayedMoment> {
    let entry = run.load_entry(moment_id)?;
    let unrejected_moment = entry.moment.build_unrejected_moment();
    let moment = unrejected_moment.as_ref().unwrap_or(&entry.moment);
    let recorded_setup = run.load_setup(entry.setup_id)?;
    let frames = run.get_frames();
    let mut backend = ReplayBackend {
        moment,
        recorded_setup: &recorded_setup,
        screens: moment
            .screens
            .iter()
            .map(|screen| RunFrames::attach_reader(screen, frames.build_reader(screen, setup)))
            .collect(),
        records: run.load_records()?.to_version(entry.records_version),
        segments: split_into_segments(moment, &recorded_setup).into(),
        clock: 0.0,
        screen_index: 0,
        is_frame_hidden: false,
        current_check: CheckId::Guard,
        unexpected_input: None,
        gap: None,
    };
    let secrets = Secrets::new(setup.program.secrets.iter().map(|name| (name.clone(), Secrets::MASK.into())));
    let context = ExecutionContext {
        program: &setup.program,
        inputs: &setup.inputs,
        secrets: &secrets,
        confirmed_effects: confirmed,
        model_budget: None,
    };
    let overrides = StepOverrides {
        force_failure: moment.find_failure().is_some_and(|failure| failure.get_halt_kind() == HaltKind::Forced),
        answer: moment.find_answer().cloned(),
        skip_row: moment.facts.contains(&Fact::RowDeduplicated),
        ..StepOverrides::default()
    };
    let replayed_moment = match moment_id {
        0 => engine::start_run(context, machine.stack.clone(), &mut backend),
        _ => engine::run_state(context, machine, None, &mut backend, &overrides),
    };
    let segment = &backend.segments[0];
    let is_early = replayed_moment.stop.is_none()
        && !is_same_time(backend.clock, segment.end_time)
        && moment_id < run.get_head_id();
    Ok(ReplayedMoment {
        moment: replayed_moment,
        omitted_input: segment
            .next_input
            .filter(|_| !recorded_setup.is_program_inferred())
            .map(|(input, _)| input.clone()),
        gap: backend.gap.or(is_early.then_some(EvidenceGap::ShorterWait)),
        unexpected_input: backend.unexpected_input,
    })
}

impl ReplayBackend<'_> {
    fn record_gap(&mut self, gap: EvidenceGap) -> Pause {
        self.gap.get_or_insert(gap);
        Pause::PastRecording
    }

    fn advance_segment(&mut self) {
        self.segments.pop_front();
        let first_screen = self.segments[0].screens.first().filter(|(time, _)| *time <= self.clock + 1e-3);
        self.screen_index = first_screen.map_or(self.screen_index, |(_, screen_index)| *screen_index);
    }

    /// Returns the recorded answer to the same check at the current time, marks it used, and advances the clock.
    fn take_recorded_answer(&mut self, check: &ResolvedCheck, scope: &Scope, timeout: f64) -> Option<Truth> {
        let moment = self.moment;
        let recorded_setup = self.recorded_setup;
        let clock = self.clock;
        let answer = self.segments[0].answers.iter_mut().find(|answer| {
            let judgement = answer.judgement;
            !answer.is_used
                && is_same_time(answer.start_time, clock)
                && recorded_setup.resolve_check(moment, judgement.check_id).is_some_and(
                    |(recorded_check, recorded_scope)| {
                        let wait_time = answer.end_time - answer.start_time;
                        let has_same_timeout = check.timeout == recorded_check.timeout;
                        let is_applicable = match judgement.truth {
                            Truth::True if judgement.basis != Basis::Evidence => {
                                check.timeout >= recorded_check.timeout
                            }
                            Truth::True => wait_time <= timeout.max(0.0) || has_same_timeout && timeout > 0.0,
                            // A live page can fail a check immediately, regardless of the timeout.
                            _ => {
                                has_same_timeout
                                    && ((wait_time > 0.0) == (timeout > 0.0)
                                        || wait_time == 0.0 && recorded_setup.script.is_none())
                            }
                        };
                        is_applicable && check.has_same_subject(scope, &recorded_check, &recorded_scope)
                    },
                )
        })?;
        answer.is_used = true;
        self.clock = answer.end_time;
        self.screen_index = answer.judgement.screen_index;
        Some(answer.judgement.truth)
    }

    /// For an inferred program: each check that frames cannot decide is assumed to have its reported result.
    fn find_reported_answer(&mut self, check_id: CheckId) -> Option<Truth> {
        let failure = self.moment.find_failure();
        match check_id {
            CheckId::Guard | CheckId::Wait | CheckId::Edge { .. } => None,
            CheckId::Expect(_) if failure.is_some_and(|failure| failure.get_halt_kind() == HaltKind::Postcondition) => {
                None
            }
            CheckId::Detect(_) => Some(Truth::False),
            _ => Some(self.moment.find_check_result(check_id).map_or(Truth::True, |judgement| judgement.truth)),
        }
    }
}

impl Backend for ReplayBackend<'_> {
    fn get_app_kind(&self) -> AppKind {
        if self.recorded_setup.script.is_some() || self.moment.has_used_api() {
            AppKind::Scripted
        } else {
            AppKind::Absent
        }
    }

    fn get_time(&self) -> f64 {
        self.clock
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        let recorded_screen = self.moment.get_screen(self.screen_index);
        self.screens
            .get(self.screen_index as usize)
            .filter(|_| !self.is_frame_hidden)
            .unwrap_or(recorded_screen)
            .clone()
    }

    fn wait_for_change(&mut self, deadline: f64) -> Result<u32, Pause> {
        let segment = &self.segments[0];
        let deadline = if self.recorded_setup.script.is_some() {
            (deadline / TICK_SECONDS).ceil() * TICK_SECONDS
        } else {
            deadline
        };
        let times =
            segment.screens.iter().map(|(time, _)| *time).chain(segment.answers.iter().map(|answer| answer.end_time));
        let next_time = times.filter(|time| *time > self.clock + 1e-3).fold(deadline, f64::min);
        if next_time > segment.end_time + 1e-3 {
            return Err(self.record_gap(EvidenceGap::LongerWait(self.current_check)));
        }
        let visible_screen = segment.screens.iter().rfind(|(time, _)| *time <= next_time + 1e-3);
        self.screen_index =
            visible_screen.map_or(self.screen_index, |(_, screen_index)| *screen_index).max(self.screen_index);
        self.clock = if is_same_time(next_time, deadline) { deadline } else { next_time };
        Ok(1)
    }

    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause> {
        let segment = &self.segments[0];
        let accepts_any_input = self.recorded_setup.is_program_inferred() && self.moment.has_acted();
        let Some((_, failed)) = segment.next_input.filter(|(sent, _)| sent.could_equal(input) || accepts_any_input)
        else {
            self.unexpected_input = (!accepts_any_input).then(|| input.clone());
            return if accepts_any_input { Ok(Delivery::Received) } else { Err(Pause::PastRecording) };
        };
        if !is_same_time(self.clock, segment.end_time) {
            return Err(self.record_gap(EvidenceGap::ShorterWait));
        }
        self.advance_segment();
        Ok(if failed { Delivery::Uncertain } else { Delivery::Received })
    }

    fn recall_check_result(&mut self, check: &ResolvedCheck, scope: &Scope, timeout: f64) -> Option<Truth> {
        self.current_check = check.check_id;
        self.is_frame_hidden = false;
        // Reading the records again gives the effects their baseline.
        if check.subject == CheckSubject::Store
            && self.recorded_setup.has_records()
            && self.moment.find_check_result(CheckId::Store).is_some_and(|judgement| judgement.basis == Basis::Evidence)
        {
            return None;
        }
        let recorded_truth = self.take_recorded_answer(check, scope, timeout);
        if let Some(truth) = recorded_truth
            .or_else(|| self.find_reported_answer(check.check_id).filter(|_| self.recorded_setup.is_program_inferred()))
        {
            return Some(truth);
        }
        let is_edge = |check_id| matches!(check_id, CheckId::Edge { .. });
        let corresponding_answer = self.segments[0].answers.iter().find(|answer| {
            let check_id = answer.judgement.check_id;
            (check_id == check.check_id || is_edge(check_id) && is_edge(check.check_id))
                && is_same_time(answer.end_time, self.clock)
        });
        self.screen_index = corresponding_answer.map_or(self.screen_index, |answer| answer.judgement.screen_index);
        if let CheckSubject::Anchor(anchor) = check.subject
            && self.recorded_setup.script.is_none()
            && (anchor.locator.is_some()
                || self.moment.find_check_result(check.check_id).is_none_or(|judgement| judgement.truth == Truth::True))
        {
            self.record_gap(EvidenceGap::MissingUiSnapshot);
            self.is_frame_hidden = true;
        }
        None
    }

    fn get_assumed_result(&self, _: CheckId) -> Option<Truth> {
        None
    }

    fn get_cached_records(&self) -> Option<&Records> {
        None
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        self.moment.find_failure().is_none_or(|failure| failure.get_halt_kind() != HaltKind::NoVerifier).then_some(self)
    }

    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess> {
        self.moment.has_used_api().then_some(self)
    }

    fn get_form_access(&mut self) -> Option<&mut dyn FormAccess> {
        (self.moment.has_used_api() || self.moment.find_form_step().is_some()).then_some(self)
    }

    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog> {
        Some(self)
    }

    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp> {
        None
    }
}

impl RecordAccess for ReplayBackend<'_> {
    /// Only the last version of the records that each check read was stored.
    fn read_records(&mut self) -> RecordReadResult {
        let store_answer = self.segments[0].answers.iter().find(|answer| {
            matches!(answer.judgement.check_id, CheckId::Store | CheckId::Effect(_))
                && answer.judgement.basis == Basis::Evidence
                && is_same_time(answer.end_time, self.clock)
        });
        match store_answer.map(|answer| answer.judgement.records_version) {
            Some(Some(version)) => RecordReadResult::Read(self.records.to_version(version)),
            Some(None) => RecordReadResult::Unreadable,
            None => {
                self.record_gap(EvidenceGap::MissingRecords);
                RecordReadResult::Unobserved
            }
        }
    }

    fn delete_surplus_records(&mut self, _: &[RecordRow]) -> bool {
        self.record_gap(EvidenceGap::MissingRecords);
        false
    }
}

impl ApiAccess for ReplayBackend<'_> {
    fn resolve_request(&self, request: ApiRequest) -> Result<ApiRequest, String> {
        Ok(request)
    }

    fn send_request(&mut self, _: &ApiRequest) -> Result<u16, String> {
        self.replay_response().map(|response| response.status)
    }
}

impl ReplayBackend<'_> {
    fn replay_response(&mut self) -> Result<ApiResponse, String> {
        let Some((Input::Request { status, .. }, failed)) = self.segments[0].next_input else {
            return Err(String::new());
        };
        self.advance_segment();
        status.map(|status| ApiResponse { status, is_accepted: !failed }).ok_or_else(String::new)
    }
}

impl FormAccess for ReplayBackend<'_> {
    fn has_replaced_previous_step(&self) -> bool {
        true
    }

    fn prepare_form(&mut self, _: &ApiBinding, _: &WebForm, _: &Scope) -> Result<(), String> {
        Ok(())
    }

    fn post_form(&mut self) -> Result<ApiResponse, String> {
        self.replay_response()
    }
}

impl WriteLog for ReplayBackend<'_> {
    fn find_prior_write(&mut self, _: &Step, _: bool, _: &Scope) -> Result<PriorWrite, engine::Failure> {
        Ok(if self.moment.status == Some(StepStatus::Deduplicated) {
            PriorWrite::Confirmed(0)
        } else {
            PriorWrite::Unsent
        })
    }

    fn find_prior_row_writes(&mut self, _: &Scope) -> Option<Vec<u32>> {
        Some(Vec::new())
    }

    fn is_already_written(&mut self, _: &Step, _: bool, _: &Scope) -> bool {
        false
    }

    /// A replay sends nothing, so there is no intent to record.
    fn record_intent(&mut self, _: &Step, _: bool, _: &Scope) -> Result<PriorWrite, engine::Failure> {
        Ok(PriorWrite::Unsent)
    }
}
