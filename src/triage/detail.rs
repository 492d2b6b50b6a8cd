//! What a group's frames show: its example's screen, and the lines that the good runs do not have at that step.

use std::sync::Arc;

use super::facts::TriagedRun;
use super::groups::RunGroup;
use super::reader::RunReader;
use super::shared_traits::{SharedTrait, list_shared_lines};
use crate::analysis::{HighlightKind, MomentContext, Screenshot};
use crate::base::Result;
use crate::engine::{RunOutcome, ScreenText};
use crate::run::{MomentFlags, Run};

/// Each screen may need OCR, so only this many of a group's runs and of the good runs are read.
const MAX_SAMPLED_RUNS: usize = 5;
const MAX_SAMPLED_GOOD_RUNS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DetailLevel {
    SharedLines,
    /// Also the example's screenshot, and advice.
    Screenshot,
}

#[derive(Debug, Clone, Default)]
pub struct GroupDetail {
    pub shared_lines: Vec<SharedTrait>,
    pub advice: Vec<String>,
    /// `None` unless it was requested, and the example has a screen.
    pub screenshot: Option<Screenshot>,
}

/// Yields up to `max_count` of `runs`, evenly spaced.
fn iter_sample(runs: &[Arc<TriagedRun>], max_count: usize) -> impl Iterator<Item = &Arc<TriagedRun>> {
    runs.iter().step_by(runs.len().div_ceil(max_count).max(1))
}

/// Returns the head or, for a success, its first hazard or else its last write.
fn find_notable_moment(run: &Run) -> u32 {
    let is_success = run.get_head().moment.get_outcome().0 == RunOutcome::Success;
    let hazard_id = run.iter_flagged_moments(MomentFlags::HAZARD, ..).next();
    let moment_id = hazard_id.or(run.iter_flagged_moments(MomentFlags::WRITE, ..).next_back());
    moment_id.filter(|_| is_success).unwrap_or(run.get_head_id())
}

/// Returns the text that `good_run` had at the state of `halt`, before its input and, if the halt came after one,
/// after it too.
fn read_corresponding_text(reader: &RunReader, good_run: &TriagedRun, halt: &MomentContext) -> Option<Arc<ScreenText>> {
    let run = reader.open_source(&good_run.source).ok()?.run;
    let (state_ids, state_indices) = run.get_state_indices();
    let state_index = state_ids.get_index_of(halt.get_moment().state.as_ref()?)? as u32;
    let context =
        MomentContext::from_run(&run, state_indices.iter().position(|index| *index == state_index)? as u32).ok()?;
    let moment = context.get_moment();
    let screens = [moment.get_screen_before_action()]
        .into_iter()
        .chain(halt.get_moment().has_acted().then(|| moment.get_last_screen()));
    let texts = screens.map(|screen| context.attach_frame_reader(screen, &context.setup, false).read_any_text().ok());
    let texts = texts.collect::<Option<Vec<_>>>()?;
    Some(Arc::new(ScreenText::new(texts.iter().flat_map(|text| text.get_lines().to_vec()).collect())))
}

impl GroupDetail {
    pub fn from_group(
        reader: &RunReader,
        group: &RunGroup,
        good_runs: &[Arc<TriagedRun>],
        level: DetailLevel,
    ) -> Result<Self> {
        let run = reader.open_source(&group.example.source)?.run;
        let context = MomentContext::from_run(&run, find_notable_moment(&run))?;
        let mut detail = Self::default();
        if context.get_moment().get_halt().is_some() {
            let read_text = |run: &Arc<TriagedRun>| {
                let run = reader.open_source(&run.source).ok()?.run;
                MomentContext::from_run(&run, run.get_head_id()).ok()?.build_last_screen().read_any_text().ok()
            };
            let good_screens: Vec<_> = iter_sample(good_runs, MAX_SAMPLED_GOOD_RUNS)
                .filter_map(|good_run| read_corresponding_text(reader, good_run, &context))
                .collect();
            if !good_screens.is_empty() {
                let screens: Vec<_> = iter_sample(&group.runs, MAX_SAMPLED_RUNS).filter_map(read_text).collect();
                detail.shared_lines = list_shared_lines(&screens, &good_screens, &group.runs[0].facts.values);
            }
        }
        if level == DetailLevel::Screenshot {
            detail.advice = context.list_advice();
            let screenshot = context.build_screenshots().screens.pop();
            detail.screenshot =
                screenshot.filter(|screenshot| screenshot.file.is_some() || !screenshot.plain_text.is_empty());
            detail.highlight_shared_lines();
        }
        Ok(detail)
    }

    fn highlight_shared_lines(&mut self) {
        for shared in &self.shared_lines {
            if let (Some(screenshot), super::shared_traits::TraitSubject::ScreenLine { text }) =
                (&mut self.screenshot, &shared.subject)
            {
                screenshot.highlight_text(text, HighlightKind::Line);
            }
        }
    }
}
