//! A moment's screenshots before and after its input, with the relevant regions highlighted.

use std::collections::HashSet;
use std::sync::Arc;

use super::MomentContext;
use super::screen_changes::{ScreenLine, find_unmatched_lines};
use crate::base::text::to_compact_lowercase;
use crate::base::{FileHandle, Line, Name, Region, Span, TextRole};
use crate::engine::AccessibleElement;
use crate::engine::HaltKind;
use crate::engine::{CheckId, CheckSubject, ClauseEvidence, Evaluation, FrameReadError, Input, Screen, Truth, Verdict};
use crate::program::PostconditionKind;
use crate::vision::OcrPage;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HighlightKind {
    /// The region in which pixels changed.
    Changed,
    /// The region that a postcondition compares.
    Expected,
    /// A line that only the screen before the input has.
    Removed,
    /// A line that only the screen after the input has.
    Added,
    OtherCandidate,
    Target,
    /// The line that matches an expected text, or is most similar to it.
    Line,
    Click,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Highlight {
    pub kind: HighlightKind,
    pub region: Region,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Screenshot {
    pub title: &'static str,
    pub file: Option<FileHandle>,
    /// The region of the image to display, or `None` for the whole image.
    pub crop: Option<Region>,
    /// The text lines of the frame, with their positions.
    pub page: Option<Arc<OcrPage>>,
    /// The text lines and targets of a screen without a frame, each with its highlights.
    pub plain_text: Vec<(Name, Vec<HighlightKind>)>,
    pub highlights: Vec<Highlight>,
    /// The reason why no text could be read.
    pub read_error: Option<FrameReadError>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScreenshotSet {
    /// The screens before and after the input, or a single screen if the moment sent no input.
    pub screens: Vec<Screenshot>,
    /// The recorded template, and the corresponding region of the moment's frame.
    pub comparison: Vec<Screenshot>,
    /// The accessibility tree of a desktop at the end of the moment.
    pub tree: Option<Screenshot>,
}

impl HighlightKind {
    /// Formats a line of `text` in the role of the last of its `kinds`, after a sign if it is new or gone.
    pub fn format_text(text: &str, kinds: &[Self]) -> Vec<Span> {
        let sign = kinds.iter().find_map(|kind| Some(Span::new(kind.get_legend().0, kind.get_sign()?)));
        let kind = kinds.iter().filter(|kind| kind.is_visible(false)).max();
        sign.into_iter().chain([Span::new(kind.map_or(TextRole::Text, |kind| kind.get_legend().0), text)]).collect()
    }

    /// A large region is only outlined in an image, and a changed line is only marked in text.
    pub fn is_visible(self, is_image: bool) -> bool {
        match self {
            Self::Changed | Self::Expected => is_image,
            Self::Removed | Self::Added => !is_image,
            Self::OtherCandidate | Self::Target | Self::Line | Self::Click => true,
        }
    }

    /// Returns the sign that precedes a text line of this kind.
    pub fn get_sign(self) -> Option<&'static str> {
        match self {
            Self::Removed => Some("- "),
            Self::Added => Some("+ "),
            _ => None,
        }
    }

    pub fn get_legend(self) -> (TextRole, &'static str) {
        match self {
            Self::Changed => (TextRole::Value, "changed"),
            Self::Expected => (TextRole::Unknown, "compared region"),
            Self::Removed => (TextRole::Bad, "gone"),
            Self::Added => (TextRole::Good, "new"),
            Self::OtherCandidate => (TextRole::Unknown, "rival"),
            Self::Target => (TextRole::Accent, "target"),
            Self::Line => (TextRole::Warning, "matched or nearest line"),
            Self::Click => (TextRole::Accent, "click"),
        }
    }
}

fn list_matched_lines(verdict: &Verdict) -> Vec<Name> {
    match &verdict.evidence {
        ClauseEvidence::Text { expected, lines, presence, .. } => {
            Vec::from_iter(lines.find_matching_line(expected, *presence).1.cloned())
        }
        _ => Vec::new(),
    }
}

/// Lists the elements of `after`, and marks those that `before` lacks, and the target among `highlights`.
fn build_tree(before: &Screen, after: &Screen, highlights: &[Highlight]) -> Option<Screenshot> {
    let elements = Some(&after.get_desktop_snapshot()?.elements).filter(|elements| !elements.is_empty())?;
    let get_key = |element: &AccessibleElement| (element.name.clone(), element.id.clone(), element.value.clone());
    let previous_keys: Option<HashSet<_>> =
        before.get_desktop_snapshot().map(|snapshot| snapshot.elements.iter().map(get_key).collect());
    let build_line = |element: &AccessibleElement| {
        let is_new = previous_keys.as_ref().is_some_and(|keys| !keys.contains(&get_key(element)));
        let is_clicked = |highlight: &Highlight| {
            highlight.kind == HighlightKind::Click && highlight.region.get_centre() == element.region.get_centre()
        };
        let marks = [(is_new, HighlightKind::Added), (highlights.iter().any(is_clicked), HighlightKind::Target)];
        let line = format!("{}{}", "│ ".repeat(element.depth.into()), element.format_line());
        (line.into(), marks.into_iter().filter_map(|(is_marked, kind)| is_marked.then_some(kind)).collect())
    };
    Some(Screenshot {
        title: "accessibility tree",
        plain_text: elements.iter().map(build_line).collect(),
        ..Screenshot::default()
    })
}

impl MomentContext {
    pub fn build_screenshots(&self) -> ScreenshotSet {
        let moment = self.get_moment();
        let mut screenshots = ScreenshotSet::default();
        let mut before = self.build_screenshot(
            if moment.has_sent_input() { "before" } else { "screen" },
            if moment.has_sent_input() { moment.get_screen_before_action() } else { moment.get_last_screen() },
        );
        let mut after = moment.has_sent_input().then(|| self.build_screenshot("after", moment.get_last_screen()));
        for judgement in moment
            .iter_check_results()
            .filter(|judgement| !matches!(judgement.check_id, CheckId::Detect(_) | CheckId::Dismiss(_)))
        {
            let screenshot = after.as_mut().filter(|_| !judgement.check_id.is_before_action()).unwrap_or(&mut before);
            self.highlight_check(screenshot, judgement.check_id, judgement.truth, &mut screenshots.comparison);
        }
        self.highlight_target(&mut before, &mut screenshots.comparison);
        if let (Some(after), Some(reader_before), Some(reader)) =
            (&mut after, self.build_reader_before(), self.build_reader_after())
        {
            after.highlights.extend(
                reader
                    .compute_diff_from(&reader_before)
                    .ok()
                    .and_then(|change| change.region)
                    .map(|region| Highlight { kind: HighlightKind::Changed, region }),
            );
        }
        if let Some(after) = &mut after {
            mark_changed_lines(&mut before, after, moment.get_last_screen().get_page_text().is_none());
        }
        screenshots.tree = build_tree(moment.get_screen_before_action(), moment.get_last_screen(), &before.highlights);
        screenshots.screens = std::iter::once(before).chain(after).collect();
        screenshots
            .screens
            .iter_mut()
            .for_each(|screenshot| screenshot.highlights.sort_by_key(|highlight| highlight.kind));
        screenshots
    }

    /// Builds a set that contains only the moment's last screen.
    pub fn build_current_screenshot(&self) -> ScreenshotSet {
        ScreenshotSet {
            screens: vec![self.build_screenshot("the app now", self.get_moment().get_last_screen())],
            ..ScreenshotSet::default()
        }
    }

    fn build_screenshot(&self, title: &'static str, screen: &Screen) -> Screenshot {
        let reader = self.build_frame_reader(screen, &self.setup);
        let page =
            reader.as_ref().map_or(Err(FrameReadError::NotRecorded), |reader| Self::read_screen_text(screen, reader));
        let targets =
            screen.targets.iter().flat_map(|targets| targets.iter()).map(|target| format!("[{target}]").into());
        let plain_text: Vec<_> = screen
            .text
            .iter()
            .flat_map(|text| text.get_lines().to_vec())
            .chain(targets)
            .map(|line| (line, Vec::new()))
            .collect();
        let read_error = page.as_ref().err().copied().filter(|_| screen.targets.is_none());
        Screenshot {
            title,
            file: reader.and_then(|reader| reader.get_file().cloned()),
            page: page.ok(),
            plain_text,
            read_error,
            ..Screenshot::default()
        }
    }

    fn highlight_check(
        &self,
        screenshot: &mut Screenshot,
        check_id: CheckId,
        truth: Truth,
        comparison: &mut Vec<Screenshot>,
    ) {
        let Some(check) = self.resolve_check(&self.setup, check_id) else { return };
        match (self.evaluate_check(&self.setup, &check), check.subject) {
            (Evaluation::Verdict(verdict), _) => verdict
                .list_causes()
                .into_iter()
                .flat_map(list_matched_lines)
                .for_each(|line| screenshot.highlight_text(&line, HighlightKind::Line)),
            (Evaluation::Target(Some(name)), _) => {
                screenshot.highlight_text(&format!("[{name}]"), HighlightKind::Target)
            }
            (_, CheckSubject::Check(PostconditionKind::RegionStable(Some(expected)))) => {
                screenshot.highlights.push(Highlight { kind: HighlightKind::Expected, region: expected.region });
                if truth == Truth::False && comparison.is_empty() {
                    *comparison = self.build_comparison(
                        expected.template.as_deref().unwrap_or_default(),
                        screenshot,
                        expected.region,
                    );
                }
            }
            _ => {}
        }
    }

    /// Highlights the target at its resolved position, or else at its recorded position.
    fn highlight_target(&self, screenshot: &mut Screenshot, comparison: &mut Vec<Screenshot>) {
        let point = self.find_resolution().map(|(_, point)| point);
        let is_clicked =
            self.get_moment().iter_inputs().any(|input| !matches!(input, Input::Key(_) | Input::Scroll { .. }));
        screenshot.highlights.extend(
            point.filter(|_| is_clicked).map(|[x, y]| Highlight {
                kind: HighlightKind::Click,
                region: Region::from([x, y, 0, 0]).with_margin(4),
            }),
        );
        let Some(anchor) = self
            .get_anchor()
            .filter(|anchor| (anchor.region.width > 0 || point.is_some()) && screenshot.file.is_some())
        else {
            return;
        };
        let was_searched = self.get_moment().find_check_result(CheckId::Target).is_some()
            || self.get_failure().is_some_and(|failure| failure.check_id == Some(CheckId::Target));
        let Some(check) = self.resolve_check(&self.setup, CheckId::Target).filter(|_| was_searched) else { return };
        if let Evaluation::Visual(Ok(visual_match)) = self.evaluate_check(&self.setup, &check) {
            screenshot.highlights.extend(
                visual_match
                    .competing_regions
                    .iter()
                    .map(|region| Highlight { kind: HighlightKind::OtherCandidate, region: *region }),
            );
        }
        // A report gives only the number of the elements that matched, so those with the same label are marked.
        if self.get_failure().is_some_and(|failure| failure.get_halt_kind() == HaltKind::TargetAmbiguous)
            && screenshot.highlights.iter().all(|highlight| highlight.kind != HighlightKind::OtherCandidate)
        {
            screenshot.highlight_text(&anchor.get_label(), HighlightKind::OtherCandidate);
        }
        let region = point.map_or(anchor.region, |point| {
            anchor.region.with_offset([point[0] - anchor.point[0], point[1] - anchor.point[1]])
        });
        // A hand-written anchor has an empty region, so use a default size.
        let region = if region.width > 0 {
            region
        } else {
            Region { x: region.x - 60, y: region.y - 20, width: 120, height: 40 }
        };
        screenshot.highlights.push(Highlight { kind: HighlightKind::Target, region });
        if comparison.is_empty() {
            *comparison = self.build_comparison(&anchor.template, screenshot, region);
        }
    }

    fn build_comparison(&self, template: &str, screenshot: &Screenshot, region: Region) -> Vec<Screenshot> {
        let Some(reader) = self
            .build_reader_after()
            .map(|reader| reader.build_template_reader(template))
            .filter(|reader| reader.get_file().is_some())
        else {
            return Vec::new();
        };
        let recorded = Screenshot {
            title: "recorded",
            file: reader.get_file().cloned(),
            page: reader.read_template_page().ok(),
            ..Screenshot::default()
        };
        vec![
            recorded,
            Screenshot {
                title: "now",
                crop: Some(region),
                highlights: Vec::new(),
                plain_text: Vec::new(),
                read_error: None,
                ..screenshot.clone()
            },
        ]
    }
}

/// Highlights the lines that only `before` has, and those that only `after` has. `is_ocr` is true if their pages
/// were read from pixels.
fn mark_changed_lines(before: &mut Screenshot, after: &mut Screenshot, is_ocr: bool) {
    let is_comparable = before.page.is_some() == after.page.is_some()
        && (before.page.is_some() || before.read_error.is_none() && after.read_error.is_none());
    if !is_comparable {
        return;
    }
    let [removed, added] = find_unmatched_lines([before.list_lines(), after.list_lines()], is_ocr);
    for (screenshot, line_indices, kind) in
        [(before, removed, HighlightKind::Removed), (after, added, HighlightKind::Added)]
    {
        for line_index in line_indices {
            match &screenshot.page {
                Some(page) => screenshot.highlights.push(Highlight { kind, region: page.lines[line_index].region }),
                None => screenshot.plain_text[line_index].1.push(kind),
            }
        }
    }
}

impl Screenshot {
    fn list_lines(&self) -> Vec<ScreenLine<'_>> {
        match &self.page {
            Some(page) => page.lines.iter().map(|line| (&*line.text, Some(line.region))).collect(),
            None => self.plain_text.iter().map(|(text, _)| (&**text, None)).collect(),
        }
    }

    pub fn highlight_text(&mut self, text: &str, kind: HighlightKind) {
        let page_lines = self.page.iter().flat_map(|page| &page.lines);
        let equal_lines = page_lines.filter(|line| to_compact_lowercase(&line.text) == to_compact_lowercase(text));
        self.highlights.extend(equal_lines.map(|line| Highlight { kind, region: line.region }));
        if let Some((_, kinds)) = self.plain_text.iter_mut().find(|(line, _)| **line == *text) {
            kinds.push(kind);
        }
    }

    pub fn format_plain_lines(&self) -> impl Iterator<Item = Line> {
        self.plain_text
            .iter()
            .map(|(text, kinds)| Line { spans: HighlightKind::format_text(text, kinds), ..Line::default() })
    }

    /// Yields the kind of each highlight.
    pub fn iter_highlight_kinds(&self) -> impl Iterator<Item = HighlightKind> {
        self.highlights
            .iter()
            .map(|highlight| highlight.kind)
            .chain(self.plain_text.iter().flat_map(|(_, kinds)| kinds.iter().copied()))
    }
}
