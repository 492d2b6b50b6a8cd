//! One moment, with the data that is needed to evaluate its checks again.

use std::sync::{Arc, OnceLock};

use super::duplicate_write::{DuplicateWrite, find_duplicate_write};
use super::finding::Finding;
use super::locator_misses::LocatorMisses;
use crate::base::{Point, Result};
use crate::engine::{
    CheckEvidence, CheckId, CheckSubject, Evaluation, Fact, Failure, Moment, RecordReadResult, Records, ReportedFact,
    ReportedMessage, ReportedStop, ResolvedCheck, ResumePoint, Rung, Scope, ScreenSource, Stop, WriteTally,
};
use crate::program::State;
use crate::run::{BackendOptions, MomentEntry, Run, RunFrames, Setup};

/// The number of moments before a halt that are searched for its cause.
const MAX_PRECEDING_MOMENTS: u32 = 12;

#[derive(Clone)]
pub struct MomentContext {
    pub moment_id: u32,
    pub entry: Arc<MomentEntry>,
    /// The setup that the moment ran under.
    pub setup: Arc<Setup>,
    /// The records at the end of the moment.
    pub records: Records,
    pub(super) frames: RunFrames,
    /// For a moment that halted, the moments just before it, oldest first.
    pub(super) preceding: Vec<MomentContext>,
    /// For a halt at a missing target, where the state's previous visit found it.
    pub(super) previous_target_point: Option<Point>,
    /// For a halt at a refuted effect, the state's previous write of the same values.
    pub(super) duplicate_write: Option<DuplicateWrite>,
    /// For the end of a program that ran on a real app, the writes of the whole fork.
    pub(super) write_tally: Option<Arc<WriteTally>>,
    /// For the end of a program, the targets that were found without their locators.
    pub(super) locator_misses: Option<LocatorMisses>,
    /// True if the moment's screens are a desktop's.
    pub(super) is_desktop: bool,
    /// The result of `list_findings`.
    pub(super) findings: OnceLock<Vec<Finding>>,
}

impl MomentContext {
    pub fn from_run(run: &Run, moment_id: u32) -> Result<Self> {
        let mut context = Self::from_single_moment(run, moment_id)?;
        let moment = &context.entry.moment;
        let has_ended = moment.stop == Some(Stop::Success)
            || moment.find_reported_stop() == Some(&ReportedStop::CompletedUnverified);
        let is_real_app = matches!(context.setup.options.backend, BackendOptions::Live(_) | BackendOptions::Recorded);
        if has_ended && is_real_app && run.check_not_redacted().is_ok() {
            context.write_tally = Some(run.load_write_tally(moment_id)?);
            context.locator_misses = LocatorMisses::from_run(run, moment_id)?;
        }
        if moment.get_halt().is_none() && moment.find_rejection().is_none() {
            return Ok(context);
        }
        // A moment that cannot be read only limits the explanation.
        let load_context = |moment_id| Self::from_single_moment(run, moment_id).ok();
        let first_id = moment_id.saturating_sub(MAX_PRECEDING_MOMENTS);
        let is_same_attempt = |other: &Self| other.get_moment().find_rejection().is_none();
        context.preceding = (first_id..moment_id).rev().map_while(load_context).take_while(is_same_attempt).collect();
        context.preceding.reverse();
        context.duplicate_write = find_duplicate_write(run, moment_id, moment, &context.setup);
        if moment.find_inspection().is_some_and(|inspection| !inspection.controls.is_empty()) {
            let (_, state_indices) = run.get_state_indices();
            let previous_visit = state_indices[..moment_id as usize]
                .iter()
                .rposition(|index| *index == state_indices[moment_id as usize]);
            context.previous_target_point =
                previous_visit.and_then(|id| Some(load_context(id as u32)?.find_resolution()?.1));
        }
        Ok(context)
    }

    fn from_single_moment(run: &Run, moment_id: u32) -> Result<Self> {
        let entry = run.load_entry(moment_id)?;
        Ok(Self {
            moment_id,
            frames: run.get_frames(),
            preceding: Vec::new(),
            previous_target_point: None,
            duplicate_write: None,
            write_tally: None,
            locator_misses: None,
            is_desktop: run.get_origin().desktop.is_some(),
            findings: OnceLock::new(),
            setup: run.load_setup(entry.setup_id)?,
            records: run.load_records()?.to_version(entry.records_version),
            entry,
        })
    }

    /// Replaces the entry and the setup, retaining the moment id, the records and the frames.
    pub fn with_entry(self, entry: Arc<MomentEntry>, setup: Arc<Setup>) -> Self {
        Self { entry, setup, findings: OnceLock::new(), ..self }
    }

    pub fn get_moment(&self) -> &Moment {
        &self.entry.moment
    }

    pub fn get_state(&self) -> Option<&State> {
        self.setup.program.get_state(self.get_moment().state.as_ref()?)
    }

    pub fn get_scope(&self) -> Scope<'_> {
        self.setup.build_scope(&self.get_moment().stack)
    }

    /// Returns the failure that halted the moment, or else the one that a handler caught.
    pub fn get_failure(&self) -> Option<&Failure> {
        self.get_moment().find_failure()
    }

    /// Resolves `check_id` in the program of `setup`, which may differ from the moment's setup.
    pub fn resolve_check<'s>(&self, setup: &'s Setup, check_id: CheckId) -> Option<ResolvedCheck<'s>> {
        check_id.resolve_check(&setup.program, setup.program.get_state(self.get_moment().get_check_owner(check_id)?)?)
    }

    /// Evaluates `check` on the evidence that it had in this moment, or would have had if it had been reached.
    pub fn evaluate_check<'s>(&self, setup: &'s Setup, check: &ResolvedCheck<'s>) -> Evaluation<'s> {
        let recorded_truth = self
            .get_moment()
            .find_check_result(check.check_id)
            .filter(|_| std::ptr::eq(setup, &*self.setup))
            .map(|judgement| judgement.truth);
        // The frame is irrelevant if the structural rung found the target, or if an interstitial covered it.
        let is_structural_match = check.check_id == CheckId::Target
            && self.find_resolution().is_some_and(|(rung, _)| *rung == Rung::Structural);
        let screen = self
            .get_moment()
            .find_check_result(check.check_id)
            .map(|judgement| self.get_moment().get_screen(judgement.screen_index));
        let is_frame_irrelevant = screen.is_some_and(|screen| match screen.source {
            ScreenSource::Frame | ScreenSource::HaltReport => {
                is_structural_match || matches!(check.check_id, CheckId::Dismiss(_))
            }
            // On a live page, the result of each rung is stored in the moment's facts.
            ScreenSource::Live(_) | ScreenSource::Desktop(_) => matches!(check.subject, CheckSubject::Anchor(_)),
            ScreenSource::Unobserved | ScreenSource::Scripted => false,
        });
        if recorded_truth.is_some() && is_frame_irrelevant {
            return Evaluation::Undecided;
        }
        // A second OCR pass at twice the size is slow, so skip it if the first pass reproduces the recorded verdict.
        let quick_evaluation = recorded_truth
            .map(|_| self.evaluate_on_evidence(setup, check, false))
            .filter(|quick_evaluation| quick_evaluation.get_truth() == recorded_truth);
        quick_evaluation.unwrap_or_else(|| self.evaluate_on_evidence(setup, check, true))
    }

    fn evaluate_on_evidence<'s>(
        &self,
        setup: &'s Setup,
        check: &ResolvedCheck<'s>,
        is_thorough: bool,
    ) -> Evaluation<'s> {
        let moment = self.get_moment();
        let check_id = check.check_id;
        let judgement = moment.find_check_result(check_id);
        let screen = match judgement {
            Some(judgement) => moment.get_screen(judgement.screen_index),
            None if check_id.is_before_action() && moment.has_sent_input() => moment.get_screen_before_action(),
            None => moment.get_last_screen(),
        };
        let records = match judgement.map(|judgement| judgement.records_version) {
            _ if !self.setup.has_records() || self.is_screen_readback(check_id) => RecordReadResult::Unobserved,
            None if self.setup.script.is_none() => RecordReadResult::Unobserved,
            Some(Some(version)) => RecordReadResult::Read(self.records.to_version(version)),
            Some(None) => RecordReadResult::Unreadable,
            None => RecordReadResult::Read(self.records.clone()),
        };
        let before = if let ResumePoint::Checks { screen_before: before, .. } = moment.resume_point {
            moment.get_screen(before)
        } else {
            moment.get_screen_before_action()
        };
        let baseline = moment.find_baseline_version().map(|version| self.records.to_version(version));
        let scope = check_id.narrow_scope(setup.build_scope(&moment.stack));
        let screen = &self.attach_frame_reader(screen, setup, is_thorough);
        CheckEvidence {
            scope,
            screen,
            screen_before: before,
            baseline: baseline.as_ref(),
            records: &records,
            elements: None,
            page_zoom: moment.infer_page_zoom(&setup.program),
        }
        .evaluate_subject(check.subject)
    }

    /// Yields the notes that a live backend recorded for `check_id`.
    pub(super) fn iter_live_notes(&self, check_id: CheckId) -> impl Iterator<Item = &str> {
        self.get_moment().facts.iter().filter_map(move |fact| match fact {
            Fact::Note { check_id: Some(note_check_id), text } if *note_check_id == check_id => Some(&**text),
            _ => None,
        })
    }

    /// Returns the verifier's finding for `check_id` in OpenAdapt's report, and whether any record matched.
    pub(super) fn find_reported_finding(&self, check_id: CheckId) -> Option<(&ReportedMessage, bool)> {
        self.get_moment().iter_reported_facts().find_map(|reported| match reported {
            ReportedFact::EffectFinding { effect_index, message, has_matching_records }
                if check_id == CheckId::Effect(*effect_index) =>
            {
                Some((message, *has_matching_records))
            }
            _ => None,
        })
    }

    /// Returns the type of the exception that OpenAdapt reported for the delivery, and whether a package was missing.
    pub(super) fn find_reported_delivery_error(&self) -> Option<(&str, bool)> {
        self.get_moment().iter_reported_facts().find_map(|reported| match reported {
            ReportedFact::DeliveryError { type_name, is_missing_package } => Some((&**type_name, *is_missing_package)),
            _ => None,
        })
    }
}
