//! Evidence derived from a moment's saved frames. It is computed on demand and never stored in the moment.

use std::sync::Arc;

use super::MomentContext;
use crate::base::text::{format_list, quote_text};
use crate::base::{Name, Point, compute_distance};
use crate::engine::{
    AppEvent, AppEventKind, Basis, CheckId, CheckSubject, Evaluation, Fact, FrameReadError, FrameReader, Hazard,
    IdentityStatus, Rung, Screen, compute_similarity,
};
use crate::program::{Anchor, PostconditionKind, RegionSnapshot};
use crate::run::{RunFrames, Setup};
use crate::vision::{CachedFrameReader, FrameIdentity, IdentityParams, MIN_TEXT_SIMILARITY, OcrPage, TextLine};

/// Two OCR results count as the same line if their similarity is at least this.
const MIN_LINE_SIMILARITY: f64 = 0.85;
const MAX_QUOTED_LINES: usize = 3;

pub(super) fn has_similar_line(page: &OcrPage, line: &TextLine) -> bool {
    let remove_whitespace = |text: &str| text.split_whitespace().collect::<String>();
    page.lines.iter().any(|other| {
        compute_similarity(&remove_whitespace(&other.text), &remove_whitespace(&line.text)) >= MIN_LINE_SIMILARITY
    })
}

/// Quotes up to `MAX_QUOTED_LINES` distinct lines. Omits what is usually a misread icon: a line of one or two
/// characters, or of the square characters that a window's buttons resemble.
fn format_line_sample<'l>(lines: impl IntoIterator<Item = &'l TextLine>) -> Option<String> {
    let texts: indexmap::IndexSet<_> = lines
        .into_iter()
        .filter(|line| line.text.chars().count() > 2 && !line.text.trim_matches(['口', '回']).is_empty())
        .map(|line| quote_text(line.get_display_text()))
        .collect();
    let suffix = if texts.len() > MAX_QUOTED_LINES { " and more" } else { "" };
    (!texts.is_empty()).then(|| format_list(texts.iter().take(MAX_QUOTED_LINES)) + suffix)
}

/// Describes the change in a region that was recorded only as a hash, without a template image.
fn describe_hashed_region_change(expected: &RegionSnapshot, reader: &CachedFrameReader, page: &OcrPage) -> String {
    let region = expected.region;
    let shift = reader
        .compare_region(expected, None)
        .ok()
        .and_then(|visual_match| visual_match.best_region)
        .map_or(0, |match_region| match_region.y - region.y);
    let above = format_line_sample(page.lines.iter().filter(|line| line.region.get_centre()[1] < region.y + shift));
    match shift {
        0 => format!("the region {region} differs from the recording, of which the bundle has only a hash"),
        1.. => format!(
            "the recorded content is now {shift} pixels lower, so something has been added above it{}",
            above.map(|lines| format!(" (there are {lines})")).unwrap_or_default()
        ),
        _ => format!("the recorded content is now {} pixels higher, so something above it has been removed", -shift),
    }
}

impl MomentContext {
    pub fn build_frame_reader(&self, screen: &Screen, setup: &Setup) -> Option<CachedFrameReader> {
        self.frames.build_reader(screen, setup)
    }

    /// Returns `screen` with a frame reader attached, so that checks can be evaluated on its frame.
    pub fn attach_frame_reader(&self, screen: &Arc<Screen>, setup: &Setup, is_thorough: bool) -> Arc<Screen> {
        let mut reader = self.build_frame_reader(screen, setup);
        if let Some(reader) = &mut reader {
            reader.retries_enlarged = is_thorough;
        }
        RunFrames::attach_reader(screen, reader)
    }

    /// Returns the DOM text of a live page, or else the OCR text of the frame.
    pub(super) fn read_screen_text(
        screen: &Screen,
        reader: &CachedFrameReader,
    ) -> Result<Arc<OcrPage>, FrameReadError> {
        let Some((dom, text)) = screen.get_ui_snapshot().zip(screen.get_page_text()) else { return reader.read_page() };
        let lines = text.get_lines().iter().zip(&dom.line_regions).map(|(text, region)| TextLine {
            text: text.clone(),
            spaced_text: None,
            region: *region,
            confidence: 1.0,
        });
        Ok(Arc::new(OcrPage { bounds: dom.bounds, lines: lines.collect() }))
    }

    pub(super) fn read_text_before(&self) -> Option<Arc<OcrPage>> {
        Self::read_screen_text(self.get_moment().get_screen_before_action(), &self.build_reader_before()?).ok()
    }

    pub(super) fn read_text_after(&self) -> Option<Arc<OcrPage>> {
        Self::read_screen_text(self.get_moment().get_last_screen(), &self.build_reader_after()?).ok()
    }

    pub fn build_last_screen(&self) -> Arc<Screen> {
        self.attach_frame_reader(self.get_moment().get_last_screen(), &self.setup, true)
    }

    pub(super) fn build_reader_before(&self) -> Option<CachedFrameReader> {
        self.build_frame_reader(self.get_moment().get_screen_before_action(), &self.setup)
    }

    pub(super) fn build_reader_after(&self) -> Option<CachedFrameReader> {
        self.build_frame_reader(self.get_moment().get_last_screen(), &self.setup)
    }

    /// Returns the rung that found the target, and the resolved point.
    pub(super) fn find_resolution(&self) -> Option<(&Rung, Point)> {
        self.get_moment().facts.iter().find_map(|fact| {
            if let Fact::Resolved { rung, point, .. } = fact { Some((rung, point.map(i64::from))) } else { None }
        })
    }

    pub(super) fn get_anchor(&self) -> Option<&Anchor> {
        self.get_state()?.get_step()?.anchor.as_ref()
    }

    /// Describes the text that appeared and disappeared during the step's action.
    pub(super) fn describe_text_changes(&self) -> Vec<String> {
        let compute_changes = || {
            let before = self.read_text_before()?;
            let after = self.read_text_after()?;
            let format_difference = |page: &OcrPage, other_page: &OcrPage| {
                format_line_sample(page.lines.iter().filter(|line| !has_similar_line(other_page, line)))
            };
            let descriptions =
                [("appeared", format_difference(&after, &before)), ("vanished", format_difference(&before, &after))];
            let descriptions: Vec<_> =
                descriptions.into_iter().filter_map(|(verb, lines)| Some(format!("{verb}: {}", lines?))).collect();
            let is_transient_text = |event: &AppEvent| matches!(event.kind, AppEventKind::TransientText(_));
            Some(if descriptions.is_empty() && !self.get_moment().iter_app_events().any(is_transient_text) {
                vec!["the action changed no text on screen".to_owned()]
            } else {
                descriptions
            })
        };
        compute_changes().unwrap_or_default()
    }

    /// Returns the first new line of text, if the action dimmed the screen. Lines that `is_expected` accepts are ignored.
    fn find_dialog_title(&self, is_expected: impl Fn(&TextLine) -> bool) -> Option<Name> {
        self.build_reader_after()?
            .compute_diff_from(&self.build_reader_before()?)
            .ok()
            .filter(|change| change.dimmed)?;
        let before = self.read_text_before()?;
        let after = self.read_text_after()?;
        let title = after.lines.iter().find(|line| !has_similar_line(&before, line) && !is_expected(line))?;
        Some(title.get_display_text().clone())
    }

    fn read_recorded_region(&self, expected: &RegionSnapshot) -> Option<Arc<OcrPage>> {
        self.build_reader_after()?.build_template_reader(expected.template.as_ref()?).read_template_page().ok()
    }

    /// True if the action opened a dialog whose text is not that of `expected_region`.
    pub(super) fn has_unexpected_dialog(&self, expected_region: Option<&RegionSnapshot>) -> bool {
        let recorded = expected_region.and_then(|region| self.read_recorded_region(region));
        self.find_dialog_title(|line| recorded.as_ref().is_some_and(|recorded| has_similar_line(recorded, line)))
            .is_some()
    }

    /// Describes how the text in the region of `expected` differs from the recorded text.
    pub(super) fn describe_region_change(&self, expected: &RegionSnapshot) -> Option<String> {
        let reader = self.build_reader_after()?;
        let after = self.read_text_after()?;
        let recorded = self.read_recorded_region(expected);
        let is_expected = |line: &TextLine| recorded.as_ref().is_some_and(|recorded| has_similar_line(recorded, line));
        if let Some(title) = self.find_dialog_title(is_expected) {
            return Some(format!("a dialog {} appeared", quote_text(&title)));
        }
        let Some(recorded) = &recorded else { return Some(describe_hashed_region_change(expected, &reader, &after)) };
        let extra = format_line_sample(after.lines.iter().filter(|line| {
            expected.region.with_margin(8).find_intersection(line.region).is_some() && !is_expected(line)
        }));
        Some(match (extra, format_line_sample(recorded.lines.iter().filter(|line| !has_similar_line(&after, line)))) {
            (Some(extra), Some(missing)) => format!("it shows {extra} where the recording shows {missing}"),
            (Some(extra), None) => format!("it shows {extra} where the recording does not"),
            (None, Some(missing)) => format!("the recording shows {missing}, and it does not"),
            (None, None) => "it has the recording's text, but not its appearance or layout".to_owned(),
        })
    }

    /// Quotes the first lines of the last screen, to distinguish it from the run's other screens.
    pub(super) fn describe_last_screen(&self) -> Option<String> {
        let page = self.read_text_after()?;
        // Skip the top sixteenth of the screen, where an app has the same banner on every page.
        format_line_sample(page.lines.iter().filter(|line| line.region.y > page.bounds.height / 16))
            .map(|lines| format!("the screen shows {lines}"))
    }

    /// Describes the text at the resolved target point.
    pub(super) fn describe_target_point(&self) -> Option<String> {
        let point = self.find_resolution()?.1;
        let page = self.read_text_before()?;
        let nearest_line = page
            .lines
            .iter()
            .filter(|line| line.region.with_margin(12).contains_point(point))
            .min_by_key(|line| compute_distance(line.region.get_centre(), point) as i64);
        let anchor = self.get_anchor()?;
        let is_label_absent = |_: &&Name| {
            page.lines.iter().all(|line| compute_similarity(&line.text, &anchor.get_label()) < MIN_TEXT_SIMILARITY)
        };
        let label = anchor
            .text
            .as_ref()
            .filter(is_label_absent)
            .map(|label| format!(", and {} is not on screen", quote_text(label)));
        Some(
            nearest_line.map_or("there is no text at that point".to_owned(), |line| {
                format!("that point reads {}", quote_text(&line.text))
            }) + &label.unwrap_or_default(),
        )
    }

    /// Describes the OCR text of the target's row, and whether any row on the screen passes the identity check.
    pub(super) fn describe_target_row(&self) -> Option<String> {
        let anchor = self.get_anchor()?;
        let point = self.find_resolution()?.1;
        let reader = self.build_reader_before()?;
        let identity =
            FrameIdentity { frame_reader: &reader, anchor, params: IdentityParams::from_scope(&self.get_scope()) };
        let check_row_at = |y| identity.estimate_row([point[0], y]).ok();
        let (row, target_check) =
            check_row_at(point[1]).filter(|(_, check)| check.status != IdentityStatus::Unreadable)?;
        let mut other_rows = reader
            .read_page()
            .ok()?
            .lines
            .clone()
            .into_iter()
            .filter_map(|line| check_row_at(line.region.get_centre()[1]));
        let is_match = |status| matches!(status, IdentityStatus::Verified | IdentityStatus::Abstain);
        let verdict = match other_rows.find(|(_, check)| is_match(check.status)) {
            _ if is_match(target_check.status) => "which matches the recorded row".to_owned(),
            Some((other, _)) => format!("and the recorded row is elsewhere: {}", quote_text(&other)),
            None => format!(
                "with {:.0}% of the recorded row's text, and no row on screen is the recorded one",
                target_check.coverage * 100.0
            ),
        };
        Some(format!("its row reads {}, {verdict}", quote_text(&row)))
    }

    /// Describes the similar rows that contain the target's label, if there are several.
    pub(super) fn describe_ambiguous_rows(&self) -> Option<String> {
        let anchor = self.get_anchor()?;
        let reader = self.build_reader_before()?;
        let identity =
            FrameIdentity { frame_reader: &reader, anchor, params: IdentityParams::from_scope(&self.get_scope()) };
        let page = reader.read_page().ok()?;
        let labelled =
            page.lines.iter().filter(|line| compute_similarity(&line.text, &anchor.get_label()) >= MIN_TEXT_SIMILARITY);
        let rows = labelled.filter_map(|line| identity.estimate_row(line.region.get_centre()).ok());
        let matching_rows: Vec<_> =
            rows.filter(|(_, check)| check.coverage >= 0.5).map(|(row, _)| quote_text(&row)).collect();
        (matching_rows.len() > 1).then(|| format!("these rows are similar: {}", format_list(matching_rows)))
    }

    /// Lists the recorded hazards, and the loose matches found in the frames of an OpenAdapt run. A postcondition
    /// is evaluated on the DOM text first, which OpenAdapt does not save, so the postconditions of a successful
    /// step are not examined.
    pub fn list_hazards(&self) -> Vec<Hazard> {
        let mut hazards: Vec<_> = self.get_moment().iter_hazards().cloned().collect();
        for check_id in self.list_reported_text_checks() {
            let (Some(check), Some(judgement)) =
                (self.resolve_check(&self.setup, check_id), self.get_moment().find_check_result(check_id))
            else {
                continue;
            };
            if let Evaluation::Verdict(verdict) = self.evaluate_check(&self.setup, &check)
                && verdict.truth == judgement.truth
            {
                hazards.extend(
                    Hazard::list_loose_matches(&verdict)
                        .into_iter()
                        .filter(|hazard| !hazards.iter().any(|listed| listed.is_duplicate_of(hazard)))
                        .collect::<Vec<_>>(),
                );
            }
        }
        hazards
    }

    /// Lists the text checks whose results came from OpenAdapt's report.
    pub(super) fn list_reported_text_checks(&self) -> Vec<CheckId> {
        let reads_text =
            |check_id: &CheckId| match self.resolve_check(&self.setup, *check_id).map(|check| check.subject) {
                Some(CheckSubject::Predicate(predicate)) => {
                    predicate.reads_text() && !matches!(check_id, CheckId::Detect(_))
                }
                Some(CheckSubject::Check(PostconditionKind::Text(_))) => self.get_failure().is_some(),
                _ => false,
            };
        self.get_moment()
            .iter_check_results()
            .filter(|judgement| matches!(judgement.basis, Basis::Reported | Basis::Recalled))
            .map(|judgement| judgement.check_id)
            .filter(reads_text)
            .collect()
    }
}
