//! The backend of a recorded run. It returns the recorded answers for as long as it receives the recorded inputs.

use std::sync::Arc;

use crate::backends::RestorableBackend;
use crate::base::Result;
use crate::engine::{
    ApiAccess, AppKind, Backend, CheckId, Delivery, Fact, FormAccess, HaltKind, Input, LiveApp, Pause, RecordAccess,
    Records, ResolvedCheck, Scope, Screen, Secrets, Truth, UnobservedStore, WriteLog,
};
use crate::run::ReplayPosition;
use crate::run::{MomentEntry, Run, Setup, build_corruption_error, encode_postcard};

/// The screen and the answers between two inputs.
#[derive(Default)]
struct RecordedSegment {
    /// The segment's last screen, which is the settled one.
    screen: Arc<Screen>,
    answers: Vec<(Arc<MomentEntry>, Arc<Setup>, CheckId, Truth)>,
    next_input: Option<(Input, Delivery)>,
}

pub struct RecordedBackend {
    segments: Vec<RecordedSegment>,
    /// `None` if the recorded run had no verifier.
    store: Option<UnobservedStore>,
    position: ReplayPosition,
}

impl RecordedBackend {
    /// An empty `checkpoint` denotes the start of the recording.
    pub fn from_checkpoint(run: &Run, current_setup: &Setup, checkpoint: &[u8]) -> Result<Self> {
        let position = if checkpoint.is_empty() {
            ReplayPosition::default()
        } else {
            postcard::from_bytes(checkpoint).map_err(build_corruption_error)?
        };
        let mut segments = Vec::new();
        let mut segment = RecordedSegment::default();
        let mut has_verifier = true;
        let frames = run.get_frames();
        let attach_reader = |screen: &Arc<Screen>| frames.attach_blocking_reader(screen, current_setup);
        for entry in run.load_first_fork()?.into_iter().map(Arc::new) {
            let moment = &entry.moment;
            let setup = run.load_setup(entry.setup_id)?;
            has_verifier &= moment.find_failure().is_none_or(|failure| failure.get_halt_kind() != HaltKind::NoVerifier);
            let mut screens = moment.screens.iter();
            for fact in &moment.facts {
                match fact {
                    Fact::ScreenChanged { .. } => {
                        segment.screen = screens.next().map(attach_reader).unwrap_or_default()
                    }
                    Fact::Checked(judgement) => {
                        segment.answers.push((entry.clone(), setup.clone(), judgement.check_id, judgement.truth))
                    }
                    Fact::Sent { input, failed } => {
                        segment.next_input =
                            Some((input.clone(), if *failed { Delivery::Uncertain } else { Delivery::Received }));
                        segments.push(std::mem::take(&mut segment));
                    }
                    _ => {}
                }
            }
        }
        segments.push(segment);
        if position.inputs >= segments.len() {
            return Err(build_corruption_error("a fork extends past its recording"));
        }
        Ok(Self { segments, store: has_verifier.then_some(UnobservedStore), position })
    }

    fn get_current_segment(&self) -> &RecordedSegment {
        &self.segments[self.position.inputs]
    }
}

impl Backend for RecordedBackend {
    fn get_app_kind(&self) -> AppKind {
        AppKind::Absent
    }

    fn capture_screen(&mut self) -> Arc<Screen> {
        self.get_current_segment().screen.clone()
    }

    fn send_input(&mut self, input: &Input) -> Result<Delivery, Pause> {
        let (_, delivery) = self
            .get_current_segment()
            .next_input
            .clone()
            .filter(|(sent, _)| sent.could_equal(input))
            .ok_or(Pause::PastRecording)?;
        self.position = ReplayPosition { inputs: self.position.inputs + 1, answers: 0 };
        Ok(delivery)
    }

    /// A check that was evaluated several times gets its recorded answers in order, and then the last one repeatedly.
    fn recall_check_result(&mut self, check: &ResolvedCheck, scope: &Scope, _: f64) -> Option<Truth> {
        let answers = &self.get_current_segment().answers;
        let mut matching_indices = (0..answers.len()).filter(|&index| {
            let (entry, setup, check_id, _) = &answers[index];
            setup.resolve_check(&entry.moment, *check_id).is_some_and(|(recorded_check, recorded_scope)| {
                check.is_equivalent(scope, &recorded_check, &recorded_scope)
            })
        });
        let index = matching_indices
            .clone()
            .find(|&index| index >= self.position.answers)
            .or_else(|| matching_indices.next_back())?;
        let truth = answers[index].3;
        self.position.answers = self.position.answers.max(index + 1);
        Some(truth)
    }

    fn get_time(&self) -> f64 {
        0.0
    }

    fn wait_for_change(&mut self, _: f64) -> Result<u32, Pause> {
        Ok(0)
    }

    fn get_assumed_result(&self, _: CheckId) -> Option<Truth> {
        None
    }

    fn get_cached_records(&self) -> Option<&Records> {
        None
    }

    fn get_record_store(&mut self) -> Option<&mut dyn RecordAccess> {
        Some(self.store.as_mut()?)
    }

    fn get_api_client(&mut self) -> Option<&mut dyn ApiAccess> {
        None
    }

    fn get_form_access(&mut self) -> Option<&mut dyn FormAccess> {
        None
    }

    fn get_write_log(&mut self) -> Option<&mut dyn WriteLog> {
        None
    }

    fn get_live_app(&mut self) -> Option<&mut dyn LiveApp> {
        None
    }
}

impl RestorableBackend for RecordedBackend {
    fn write_checkpoint(&self, _: &Secrets, buffer: &mut Vec<u8>) {
        encode_postcard(&self.position, buffer);
    }
}
