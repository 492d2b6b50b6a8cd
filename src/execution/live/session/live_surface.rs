//! Implements `LiveSurface` for the active window: target resolution on all rungs, identity checks, and heals.

use std::sync::Arc;

use super::app_session::AppSession;
use crate::base::text::format_count;
use crate::base::{Point, Region};
use crate::drivers::HitTestResult;
use crate::engine::{
    Cause, Control, Element, ElementLookup, ElementSummary, FocusedField, FrameReadError, FrameReader, Heal,
    IdentityResult, LiveSurface, Obstruction, PageActivity, RowMembership, Rung, RungAttempt, Scope, Screen, Stop,
    SubmitProperties, TargetCandidate, Via, VisualMatch,
};
use crate::program::{Anchor, HoverEvidence, Locator, SignalQuorum, Step};
use crate::vision::{CachedFrameReader, IdentityParams, propose_heal};

impl AppSession {
    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        self.driver.get_element_tree().map(|tree| tree.hit_test_point(point)).unwrap_or_default()
    }

    pub(super) fn build_frame_reader(&self, screen: &Screen) -> Result<CachedFrameReader, FrameReadError> {
        Ok(self.options.frame_store.build_frame_reader(
            screen.name.as_ref().ok_or(FrameReadError::NoFrame)?,
            self.options.bundle_files.as_ref(),
        ))
    }

    /// Returns `anchor` with its latest heal applied, or `None` if it has no heal.
    pub(super) fn find_healed_anchor(&self, anchor: &Anchor) -> Option<Anchor> {
        self.options.heals.get(&anchor.compute_digest()).map(|heal| heal.apply_to_anchor(anchor))
    }

    /// Runs the structural rung. `Err` has the reason that it found no match, and the visual rungs are tried next.
    fn resolve_by_locator(&mut self, anchor: &Anchor, via: Via) -> Result<VisualMatch, String> {
        let locator = anchor.locator.as_ref().ok_or("it has no locator")?;
        if via == Via::Visual {
            return Err("--via visual excludes it".to_owned());
        }

        match self.locate_element(locator).ok_or_else(|| format!("the app cannot be queried for {locator}"))? {
            ElementLookup::Missing => Err(format!("nothing matches {locator}")),
            ElementLookup::Invalid(message) => Err(format!("{locator} is invalid: {message}")),
            // As in the runtime, a disabled element is found, and is given time to become enabled before the click.
            ElementLookup::Unique { obstruction: Some(obstruction), .. } if obstruction != Obstruction::Disabled => {
                Err(format!("{locator} {obstruction}"))
            }
            ElementLookup::Unique { region, .. } => Ok(VisualMatch {
                is_match: true,
                rung: Some(Rung::Structural),
                point: Some(region.get_centre()),
                best_region: Some(region),
                confidence: 1.0,
                attempts: vec![RungAttempt::new(Rung::Structural, locator.to_string())],
                ..VisualMatch::default()
            }),
            ElementLookup::Ambiguous { regions, .. } => Ok(VisualMatch {
                is_ambiguous: true,
                attempts: vec![RungAttempt::from_ambiguity(
                    Rung::Structural,
                    format!("{} match {locator}", format_count(regions.len(), "element")),
                )],
                competing_regions: regions,
                ..VisualMatch::default()
            }),
        }
    }
}

impl LiveSurface for AppSession {
    fn resolve_target(&mut self, anchor: &Anchor, via: Via) -> Result<Arc<VisualMatch>, FrameReadError> {
        let structural_attempt = match self.resolve_by_locator(anchor, via) {
            Ok(visual_match) => {
                self.located_region = visual_match.best_region;
                return Ok(Arc::new(visual_match));
            }
            Err(reason) => RungAttempt::new(Rung::Structural, reason),
        };
        let frame_reader = self.build_frame_reader(&self.screen)?;
        let mut visual_match = match self.find_healed_anchor(anchor) {
            Some(healed) => frame_reader.with_run_templates().resolve_anchor(&healed),
            None => frame_reader.resolve_anchor(anchor),
        }?;
        Arc::make_mut(&mut visual_match).attempts.insert(0, structural_attempt);
        self.move_to_recorded_row(anchor, Arc::make_mut(&mut visual_match));
        Ok(visual_match)
    }

    fn verify_identity(
        &mut self,
        anchor: &Anchor,
        point: Point,
        rung: &Rung,
        scope: &Scope,
    ) -> Result<Option<IdentityResult>, FrameReadError> {
        self.check_identity(anchor, point, rung, IdentityParams::from_scope(scope))
    }

    fn verify_signals(
        &mut self,
        quorum: &SignalQuorum,
        anchor: &Anchor,
        point: Point,
        scope: &Scope,
    ) -> Result<IdentityResult, FrameReadError> {
        self.check_signals(quorum, anchor, point, IdentityParams::from_scope(scope))
    }

    fn verify_hover(&mut self, evidence: &HoverEvidence, point: Point) -> Result<IdentityResult, FrameReadError> {
        self.check_hover(evidence, point)
    }

    fn find_row_membership(&mut self, point: Point) -> Option<RowMembership> {
        let is_page = !self.is_on_desktop();
        Some(self.driver.get_element_tree().filter(|_| is_page)?.describe_row(point).membership)
    }

    fn observe_submit_control(&mut self, point: Point) -> Option<SubmitProperties> {
        self.driver.get_element_tree()?.describe_submit_control(point)
    }

    fn has_asset(&self, path: &str) -> bool {
        self.options.bundle_files.as_ref().is_some_and(|files| files.find_file(path).is_some())
    }

    fn has_control_at(&mut self, point: Point) -> bool {
        self.hit_test_point(point).is_control
    }

    fn is_disabled_at(&mut self, point: Point) -> bool {
        self.hit_test_point(point).is_disabled
    }

    fn locate_element(&mut self, locator: &Locator) -> Option<ElementLookup> {
        Some(self.driver.get_element_tree()?.locate_element(locator))
    }

    fn describe_candidate(&mut self, point: Point) -> Option<TargetCandidate> {
        self.driver.get_element_tree()?.describe_candidate(point)
    }

    fn find_unfocused_field(&mut self) -> Option<FocusedField> {
        self.driver.get_element_tree().filter(|_| self.has_just_clicked)?.find_unfocused_field(self.pointer)
    }

    fn select_elements(&mut self, locator: &Locator) -> Option<Vec<Element>> {
        self.driver.get_element_tree()?.select_elements(locator)
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        self.driver.get_element_tree()?.get_focused_field()
    }

    fn read_region_text(&mut self, region: Region) -> Result<(String, f32), FrameReadError> {
        let page = self.build_frame_reader(&self.screen)?.read_region(region, 1)?;
        let confidence = page.lines.iter().map(|line| line.confidence).reduce(f32::min);
        Ok((page.get_text_in(region), confidence.unwrap_or(0.0)))
    }

    /// The characters of a line are taken to have equal widths.
    fn read_region_lines(&mut self, region: Region) -> Result<Vec<(crate::base::Name, Region)>, FrameReadError> {
        let page = self.build_frame_reader(&self.screen)?.read_area(region)?;
        let clip_text = |text: &str, line: Region| {
            let step = line.width as f64 / text.chars().count() as f64;
            let get_centre = |index: usize| [line.x + (step * (index as f64 + 0.5)) as i64, line.get_centre()[1]];
            let inside = text.chars().enumerate().filter(|(index, _)| region.contains_point(get_centre(*index)));
            inside.map(|(_, character)| character).collect::<String>()
        };
        let lines = page.lines.iter().map(|line| (clip_text(&line.text, line.region), line.region));
        Ok(lines.filter(|(text, _)| !text.trim().is_empty()).map(|(text, line)| (text.trim().into(), line)).collect())
    }

    fn list_controls(&mut self) -> Vec<Control> {
        match self.driver.get_element_tree().map(|tree| tree.list_controls()).unwrap_or_default() {
            controls if controls.is_empty() && self.is_on_desktop() => self.list_text_controls(),
            controls => controls,
        }
    }

    fn get_typing_region(&self) -> Region {
        self.compute_typing_region()
    }

    fn has_region_changed(&self, before: &Screen, region: Region) -> Result<bool, FrameReadError> {
        self.build_frame_reader(&self.screen)?.has_region_changed(&self.build_frame_reader(before)?, region)
    }

    fn is_remote(&mut self) -> bool {
        self.driver.get_element_tree().is_none()
    }

    fn get_activity(&mut self) -> Option<PageActivity> {
        self.refresh_screen();
        Some(self.driver.get_request_monitor()?.get_activity())
    }

    fn refresh_screen(&mut self) {
        self.driver.flush_events();
        self.poll_changes();
    }

    fn highlight_region(&mut self, region: Region) {
        self.driver.set_highlight(Some(region));
    }

    fn set_pointer(&mut self, point: Point) {
        self.pointer = point;
        self.is_target_hovered = false;
    }

    fn hover_target(&mut self, locator: &Locator) -> Option<Obstruction> {
        let obstruction = match self.driver.get_element_tree()?.hover_element(locator, self.pointer) {
            ElementLookup::Unique { region, obstruction } if region.contains_point(self.pointer) => obstruction,
            ElementLookup::Missing => Some(Obstruction::Hidden),
            _ => Some(Obstruction::Moving),
        };
        self.is_target_hovered = obstruction.is_none();
        obstruction
    }

    /// The page reports an interception before it settles.
    fn take_click_interceptor(&mut self) -> Option<ElementSummary> {
        if !std::mem::take(&mut self.was_click_guarded) {
            return None;
        }
        self.capture_screen();
        self.driver.get_element_tree()?.take_click_interceptor()
    }

    fn set_drag_end(&mut self, end: Point) {
        self.drag_end = end;
    }

    fn is_pointer_on_field(&mut self) -> bool {
        self.hit_test_point(self.pointer).is_field
    }

    fn begin_action(&mut self, step: &Step, target_region: Option<Region>) -> Result<(), Cause> {
        self.prepare_desktop_input(step, target_region)?;
        self.prepare_step_surface(step)
    }

    fn end_action(&mut self, step: &Step) -> Result<(), Stop> {
        self.verify_step_surface(step)
    }

    fn check_resulting_window(&mut self, step: &Step) -> Result<(), Cause> {
        self.verify_desktop_window(step)
    }

    fn heal_anchor(
        &mut self,
        anchor: &Anchor,
        visual_match: &VisualMatch,
        screen: &Screen,
    ) -> Result<Option<Heal>, Cause> {
        let current = self.find_healed_anchor(anchor).unwrap_or_else(|| anchor.clone());
        let Some(proposal) = self
            .build_frame_reader(screen)
            .ok()
            .and_then(|frame_reader| propose_heal(&frame_reader, &current, visual_match))
        else {
            return Ok(None);
        };
        if let Some(identity_loss) = proposal.identity_loss {
            return Err(Cause::HealRejected(identity_loss));
        }
        let template_path = self
            .options
            .frame_store
            .store_image(&proposal.template_png)
            .map_err(|error| Cause::Unrecorded { error: error.message.into() })?;
        let heal = Heal { anchor_digest: anchor.compute_digest(), template_file: template_path, ..proposal.heal };
        self.options.heals.insert(heal.anchor_digest.clone(), heal.clone());
        Ok(Some(heal))
    }
}
