//! A fork's hazards: those that were recorded, and those detected in saved frames.

use std::collections::BTreeSet;

use serde::Serialize;

use super::MomentContext;
use crate::base::{Line, Name, Result, TextRole};
use crate::engine::HazardKind;
use crate::run::{MomentFlags, Run};

/// OCR takes about a second per frame, so only this many of the latest moments are scanned for hazards.
const MAX_SCANNED_MOMENTS: usize = 12;
/// This many older moments are scanned too if their OCR results are cached. Each lookup hashes the frame.
const MAX_CACHED_MOMENTS: usize = 100;

#[derive(Debug, Clone, Serialize)]
pub struct ListedHazard {
    pub kind: HazardKind,
    pub moment: u32,
    pub message: Name,
}

#[derive(Default)]
pub struct HazardList {
    /// In moment order.
    pub listed: Vec<ListedHazard>,
    /// The number of moments with hazards that are not in `listed`.
    pub omitted_count: usize,
    /// The number of moments whose frames were not scanned, and may show more hazards.
    pub unscanned_count: usize,
}

/// An incremental scan of an OpenAdapt run's frames, updated as the fork grows and its frames are read.
#[derive(Default)]
pub struct HazardScan {
    last_moment_id: u32,
    /// The ids of the latest moments that evaluated text checks, oldest first.
    candidate_ids: Vec<u32>,
    /// The ids of the moments at which the scan detected a hazard.
    pub hazard_moment_ids: BTreeSet<u32>,
    unscanned_count: usize,
}

impl ListedHazard {
    pub fn format_line(&self) -> Line {
        Line::new(TextRole::Warning, self.kind.get_name())
            .with_span(TextRole::Muted, format!(" at #{}: ", self.moment))
            .with_span(TextRole::Text, &self.message)
            .with_prefix(TextRole::Warning, "! ")
    }
}

impl HazardScan {
    /// Adds the moments up to `last_moment_id`, and rescans those whose frames may have been read in the meantime.
    pub fn scan_moments(&mut self, run: &Run, last_moment_id: u32, cursor: u32) -> Result<()> {
        let previous_last_id = std::mem::replace(&mut self.last_moment_id, last_moment_id);
        if run.get_openadapt_directory().is_none() {
            return Ok(());
        }
        // Include the previous head, since it may have been replaced.
        for moment_id in previous_last_id..=last_moment_id {
            if self.candidate_ids.last() != Some(&moment_id)
                && !MomentContext::from_run(run, moment_id)?.list_reported_text_checks().is_empty()
            {
                self.candidate_ids.push(moment_id);
            }
        }
        let older_ids: Vec<_> =
            self.candidate_ids.drain(..self.candidate_ids.len().saturating_sub(MAX_SCANNED_MOMENTS)).collect();
        self.unscanned_count += older_ids.len();
        for &moment_id in older_ids.iter().rev().take(MAX_CACHED_MOMENTS) {
            let context = MomentContext::from_run(run, moment_id)?;
            if run.get_frames().has_cached_text(context.get_moment().get_screen_before_action(), &context.setup) {
                self.hazard_moment_ids.extend((!context.list_hazards().is_empty()).then_some(moment_id));
                self.unscanned_count -= 1;
            }
        }
        // The most recently requested frame is read first, so request the cursor's frame last.
        for moment_id in self.candidate_ids.iter().copied().chain([cursor]) {
            self.hazard_moment_ids
                .extend((!MomentContext::from_run(run, moment_id)?.list_hazards().is_empty()).then_some(moment_id));
        }
        Ok(())
    }

    pub fn has_candidates(&self) -> bool {
        !self.candidate_ids.is_empty()
    }

    /// Returns the hazards of the latest `max_moments` moments that have any.
    pub fn list_hazards(&self, run: &Run, max_moments: usize) -> Result<HazardList> {
        let is_stored = |moment_id: &u32| run.get_moment_flags()[*moment_id as usize].contains_any(MomentFlags::HAZARD);
        let detected_ids: Vec<_> =
            self.hazard_moment_ids.iter().copied().filter(|moment_id| !is_stored(moment_id)).collect();
        let mut moment_ids: Vec<_> = run
            .iter_flagged_moments(MomentFlags::HAZARD, ..=self.last_moment_id)
            .rev()
            .take(max_moments)
            .chain(detected_ids.iter().copied())
            .collect();
        moment_ids.sort_unstable();
        let mut hazards = HazardList {
            listed: Vec::new(),
            omitted_count: (run.count_flagged_moments(MomentFlags::HAZARD, self.last_moment_id) + detected_ids.len())
                .saturating_sub(max_moments),
            unscanned_count: self.unscanned_count,
        };
        for &moment_id in &moment_ids[moment_ids.len().saturating_sub(max_moments)..] {
            let moment_hazards = MomentContext::from_run(run, moment_id)?.list_hazards().into_iter();
            hazards.listed.extend(moment_hazards.map(|hazard| ListedHazard {
                kind: hazard.get_kind(),
                moment: moment_id,
                message: hazard.format_message().into(),
            }));
        }
        Ok(hazards)
    }
}

impl HazardList {
    /// Returns all hazards up to and including `last_moment_id`.
    pub fn from_run(run: &Run, last_moment_id: u32) -> Result<Self> {
        let mut scan = HazardScan::default();
        scan.scan_moments(run, last_moment_id, last_moment_id)?;
        scan.list_hazards(run, usize::MAX)
    }
}
