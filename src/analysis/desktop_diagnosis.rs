//! Explains a desktop run, from the faults in OpenAdapt's report and from the frames.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::MomentContext;
use super::desktop_finding::DesktopFinding;
use super::frame_analysis::has_similar_line;
use crate::base::Region;
use crate::base::text::quote_text;
use crate::engine::{CheckId, DesktopFault, Failure, HaltKind, ReportedFact, Truth, compute_similarity};
use crate::vision::{MIN_TEXT_SIMILARITY, OcrPage, TextLine};

static DIALOG_BUTTON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^([o0]k|cancel|yes|no|retry|abort|ignore|close|dismiss|continue)$").expect("the pattern is valid")
});
/// A label is greyed out if it has at most this part of its recorded contrast.
const MAX_DIMMED_CONTRAST: f64 = 0.65;
/// With fewer lines of text, an empty screen is no evidence that a window has closed.
const MIN_WINDOW_LINES: usize = 4;

fn is_inside(line: &TextLine, region: Region) -> bool {
    region.contains_point(line.region.get_centre())
}

/// Returns the dialog's title, which is its first line or a larger repetition of that, and its other text.
fn read_dialog(page: &OcrPage, outline: Region, was_open_before: bool) -> Option<DesktopFinding> {
    let is_text = |line: &&TextLine| line.text.chars().count() > 2 && !DIALOG_BUTTON.is_match(line.text.trim());
    // OCR reads the buttons at the right end of a title bar as a few characters.
    let is_icons =
        |line: &TextLine| line.text.chars().count() <= 4 && line.region.x > outline.x + outline.width * 2 / 3;
    let lines = page.lines.iter().filter(|line| is_inside(line, outline) && !is_icons(line));
    let lines: Vec<_> = lines.filter(is_text).collect();
    let first_line = lines.iter().min_by_key(|line| line.region.y)?;
    let is_title = |line: &&&TextLine| compute_similarity(&line.text, &first_line.text) >= MIN_TEXT_SIMILARITY;
    let title = lines.iter().filter(is_title).max_by_key(|line| line.region.height)?.get_display_text().clone();
    let message: Vec<_> = lines.iter().filter(|line| !is_title(line)).map(|line| &**line.get_display_text()).collect();
    Some(DesktopFinding::Dialog { title, message: message.join(" "), was_open_before })
}

impl MomentContext {
    fn find_desktop_fault(&self) -> Option<DesktopFault> {
        self.get_moment().iter_reported_facts().find_map(|fact| match fact {
            ReportedFact::DesktopFault(fault) => Some(*fault),
            _ => None,
        })
    }

    /// Returns the step's anchor or, for keys that go to the focused field, that of the previous step.
    fn find_input_anchor(&self) -> Option<&crate::program::Anchor> {
        self.get_anchor().or_else(|| self.preceding.last()?.get_anchor())
    }

    /// Finds a window with a dialog's button that covers other text, and that the step does not act in.
    fn find_pixel_dialog(&self) -> Option<DesktopFinding> {
        let (reader, page, before) = (self.build_reader_after()?, self.read_text_after()?, self.read_text_before()?);
        let anchor = self.find_input_anchor();
        page.lines.iter().filter(|line| DIALOG_BUTTON.is_match(line.text.trim())).find_map(|button| {
            let outline = reader.find_window_outline(button.region)?;
            let was_open_before = before
                .lines
                .iter()
                .any(|line| is_inside(line, button.region) && DIALOG_BUTTON.is_match(line.text.trim()));
            let has_target = anchor.is_none_or(|anchor| {
                let is_label =
                    |line: &TextLine| compute_similarity(&line.text, &anchor.get_label()) >= MIN_TEXT_SIMILARITY;
                outline.contains_point(anchor.point)
                    && page.lines.iter().any(|line| is_inside(line, outline) && is_label(line))
            });
            let covers_text = page.lines.iter().filter(|line| !is_inside(line, outline)).count() >= 2;
            read_dialog(&page, outline, was_open_before).filter(|_| covers_text && !(was_open_before && has_target))
        })
    }

    fn is_target_dimmed(&self) -> Option<bool> {
        let (anchor, (_, point), reader) = (self.get_anchor()?, self.find_resolution()?, self.build_reader_before()?);
        let page = self.read_text_before()?;
        let label = page.lines.iter().find(|line| line.region.with_margin(4).contains_point(point))?.region;
        let recorded_label = label.with_offset(
            [0, 1].map(|axis| anchor.point[axis] - point[axis] - [anchor.region.x, anchor.region.y][axis]),
        );
        let recorded_contrast = reader.build_template_reader(&anchor.template).measure_contrast(recorded_label)?;
        Some(f64::from(reader.measure_contrast(label)?) <= MAX_DIMMED_CONTRAST * f64::from(recorded_contrast))
    }

    fn has_window_vanished(&self) -> Option<bool> {
        let (before, after) = (self.read_text_before()?, self.read_text_after()?);
        let vanished: Vec<_> =
            before.lines.iter().filter(|line| !has_similar_line(&after, line)).map(|line| line.region).collect();
        let [left, top] =
            [vanished.iter().map(|region| region.x).min()?, vanished.iter().map(|region| region.y).min()?];
        let right = vanished.iter().map(|region| region.x + region.width).max()?;
        let bottom = vanished.iter().map(|region| region.y + region.height).max()?;
        let area = Region::from([left, top, right - left, bottom - top]);
        Some(vanished.len() >= MIN_WINDOW_LINES && !after.lines.iter().any(|line| is_inside(line, area)))
    }

    /// Returns what best explains the failure of a step on a desktop.
    pub(super) fn find_desktop_finding(&self) -> Option<DesktopFinding> {
        use DesktopFault::{ActionFailed, ActionMissing, FocusChanged, TextNotShown};
        let kind = self.get_failure().filter(|_| self.is_desktop)?.get_halt_kind();
        let fault = self.find_desktop_fault();
        let is_unresponsive = matches!(fault, Some(ActionFailed | ActionMissing)) || kind == HaltKind::Postcondition;
        let may_be_covered = is_unresponsive
            || matches!(fault, Some(TextNotShown | FocusChanged))
            || fault.is_none() && self.is_failure_caused_by_app();
        let has_vanished = || kind == HaltKind::Postcondition && self.has_window_vanished() == Some(true);
        (may_be_covered.then(|| self.find_pixel_dialog()).flatten())
            .or_else(|| has_vanished().then_some(DesktopFinding::WindowVanished))
            .or_else(|| (is_unresponsive && self.is_target_dimmed()?).then_some(DesktopFinding::DimmedTarget))
            .or(fault.map(DesktopFinding::Reported))
    }

    /// True if OpenAdapt reports the delivery as uncertain, although the element could not have received the input.
    pub(super) fn is_input_unreceivable(&self) -> bool {
        matches!(self.find_desktop_fault(), Some(DesktopFault::ActionMissing | DesktopFault::TextRejected))
    }

    pub(super) fn describe_desktop_failure(&self, failure: &Failure, finding: &DesktopFinding) -> String {
        let (name, moment, clause) = (self.get_state_name(), self.get_moment(), finding.format_clause());
        let target = self.find_input_anchor().map_or("the app".to_owned(), |anchor| quote_text(&anchor.get_label()));
        if !moment.has_acted() {
            return format!("{name} could not act on {target}, so nothing was sent: {clause}");
        }
        if self.is_input_unreceivable() {
            return format!(
                "{name} could not act on {target}: {clause}; OpenAdapt reports that as an uncertain delivery"
            );
        }
        let is_refuted = moment
            .iter_check_results()
            .any(|result| matches!(result.check_id, CheckId::Effect(_)) && result.truth == Truth::False);
        let outcome = match failure.check_id {
            _ if is_refuted => "; the records do not show the write".to_owned(),
            _ if self.entry.has_written
                && *finding != DesktopFinding::DimmedTarget
                && self.find_write_landing().is_none() =>
            {
                "; the write may have landed, and no record was read".to_owned()
            }
            Some(check_id @ CheckId::Expect(_)) => {
                format!("; the check {} is unmet", self.format_check_subject(check_id))
            }
            _ => String::new(),
        };
        format!("{name} sent its input to {target}, but {clause}{outcome}")
    }
}
