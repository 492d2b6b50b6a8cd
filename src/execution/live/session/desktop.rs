//! The checks that only a desktop needs: which window takes the input, and whether a remote session is ready.

use super::app_session::AppSession;
use crate::base::text::is_equivalent_text;
use crate::base::{Name, Region};
use crate::drivers::InputConditions;
use crate::engine::{Cause, Control, Delivery, InputRefusal, Pause};
use crate::program::{PostconditionKind, Step, StepAction};

/// The runtime looks for typed text this far around a field that a locator found, or else in a region of this size.
const FIELD_MARGIN: i64 = 16;
const FIELD_REGION_SIZE: [i64; 2] = [640, 240];

impl AppSession {
    pub(super) fn is_on_desktop(&self) -> bool {
        self.screen.get_desktop_snapshot().is_some()
    }

    /// Fails if a window other than the bound one takes the input, unless its title is one of `accepted_titles`.
    fn check_input_window<'t>(&self, mut accepted_titles: impl Iterator<Item = &'t Name>) -> Result<(), Cause> {
        match self.screen.get_desktop_snapshot().and_then(|snapshot| snapshot.foreign_window.as_ref()) {
            Some(window) if !accepted_titles.any(|title| is_equivalent_text(title, &window.title)) => {
                Err(Cause::ForeignWindow(window.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Checks that the input of `step` is meant for the window that takes it, and tells the driver what to guard.
    pub(super) fn prepare_desktop_input(&mut self, step: &Step, target_region: Option<Region>) -> Result<(), Cause> {
        let window_name = step.anchor.as_ref().and_then(|anchor| anchor.get_window_name());
        match (&step.action, &step.anchor) {
            (StepAction::Wait | StepAction::Read(_), _) => {}
            (StepAction::Key(Some(chord)), None) if is_equivalent_text(chord, "Escape") => {}
            (_, Some(_)) => self.check_input_window(window_name.into_iter())?,
            (_, None) => self.check_input_window(self.options.desktop_rules.iter_accepted_titles(step))?,
        }
        let expected_regions = step.iter_stable_regions().map(|snapshot| snapshot.region);
        let identifier_region = step
            .anchor
            .as_ref()
            .and_then(|anchor| Some(anchor.identifier_region?.with_offset(anchor.compute_offset(self.pointer))));
        self.expects_ocr = self.is_on_desktop()
            && match step.action {
                StepAction::Type { .. } => step.anchor.is_none() && self.driver.get_element_tree().is_none(),
                _ => step.expect.iter().any(|expected| matches!(expected.check, PostconditionKind::Text(_))),
            };
        self.driver.set_input_conditions(InputConditions {
            window_name: window_name.cloned(),
            program_titles: self.options.desktop_rules.list_titles(),
            target_point: target_region.map(Region::get_centre),
            evidence_regions: expected_regions.chain(target_region).chain(identifier_region).collect(),
            is_consequential: step.is_write()
                || step.selection.is_some()
                || self.options.desktop_rules.consequential_step_ids.contains(&step.id),
            has_identity: step.anchor.as_ref().is_some_and(|anchor| anchor.has_identity()),
            follows_pause: std::mem::take(&mut self.has_paused),
        });
        Ok(())
    }

    /// Fails if the input of `step` has led to a dialog, or a title, that the program does not name.
    pub(super) fn verify_desktop_window(&mut self, step: &Step) -> Result<(), Cause> {
        if !self.is_on_desktop() || !step.can_commit() {
            return Ok(());
        }
        self.capture_screen();
        self.check_input_window(self.options.desktop_rules.iter_accepted_titles(step))
    }

    /// Returns why no input may be sent, if a marker of the remote session is not on the screen.
    pub(super) fn find_missing_marker(&mut self) -> Option<Delivery> {
        if self.options.desktop_rules.markers.is_empty() {
            return None;
        }
        let Ok(lines) = self.capture_screen().read_lines() else {
            return Some(Delivery::from_stop(Pause::Undecided(crate::engine::CheckId::Target)));
        };
        let is_missing = |(text, min_similarity): &&(Name, f64)| {
            lines.find_nearest_line(text).is_none_or(|(_, similarity)| similarity < *min_similarity)
        };
        let (text, _) = self.options.desktop_rules.markers.iter().find(is_missing)?;
        Some(InputRefusal::MarkerMissing { text: text.clone() }.into())
    }

    pub(super) fn compute_typing_region(&self) -> Region {
        let bounds = self.screen.get_ui_snapshot().map(|snapshot| snapshot.bounds).unwrap_or_default();
        match (self.clicked_point, self.located_region) {
            (Some(point), Some(region)) if region.get_centre() == point => region.with_margin(FIELD_MARGIN),
            (Some(point), _) => {
                let size = [bounds.width, bounds.height];
                let [width, height] = [0, 1].map(|axis| FIELD_REGION_SIZE[axis].min(size[axis]));
                let clamp_start = |axis: usize, length: i64| (point[axis] - length / 2).clamp(0, size[axis] - length);
                [clamp_start(0, width), clamp_start(1, height), width, height].into()
            }
            (None, _) => bounds,
        }
    }

    /// Lists each line of the screen's text as a control, for a desktop whose elements cannot be listed.
    pub(super) fn list_text_controls(&self) -> Vec<Control> {
        let page = self.build_frame_reader(&self.screen).and_then(|reader| reader.read_page());
        let lines = page.iter().flat_map(|page| &page.lines);
        lines.map(|line| Control { label: line.text.clone(), region: line.region, ..Control::default() }).collect()
    }
}
