//! Typing and option selection on a desktop. The text is sent once, since nothing can prove that it had no effect.

use super::state_execution::StateExecution;
use super::typing::{MIN_READABLE_LENGTH, check_field};
use super::{Cause, Delivery, FrameReadError, Hazard, Input, Pause, Screen, ScreenText, Stop, TypingFault};
use crate::base::text::to_compact_lowercase;
use crate::base::{Name, Region};
use crate::program::{OptionSelection, Step};

/// The runtime accepts a run of four fifths of the text, or of this many characters.
const SUFFICIENT_RUN_LENGTH: usize = 16;
/// How many more letters and digits the region of a password field may show after it is filled.
const MASKED_TEXT_TOLERANCE: usize = 3;
/// A remote screen may show the text only after it has seemed settled.
const ECHO_TIMEOUT_SECONDS: f64 = 2.0;

/// True if `lines` contain enough consecutive characters of `text` for the runtime.
fn shows_text(lines: Vec<Name>, text: &str) -> bool {
    let length = to_compact_lowercase(text).chars().count();
    let run_length = (ScreenText::new(lines).measure_longest_substring(text).0 * length as f64).round() as usize;
    run_length >= (length * 4).div_ceil(5).clamp(3, SUFFICIENT_RUN_LENGTH).min(length)
}

/// A field may add or remove separators, as in a phone number.
fn contains_alphanumerics(value: &str, text: &str) -> bool {
    let [value, text] = [value, text].map(|text| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""));
    value.contains(&text)
}

fn count_alphanumerics(lines: &[Name]) -> usize {
    let is_mask =
        |line: &&Name| line.chars().count() >= MIN_READABLE_LENGTH && line.chars().all(|c| line.starts_with(c));
    lines.iter().filter(|line| !is_mask(line)).flat_map(|line| line.chars()).filter(|c| c.is_alphanumeric()).count()
}

impl StateExecution<'_> {
    pub(super) fn type_on_desktop(&mut self, step: &Step, input: &Input, text: &str) -> Result<Delivery, Stop> {
        let before = self.capture_screen();
        if let Some(field) = self.backend.get_surface().and_then(|surface| surface.get_focused_field()) {
            check_field(&field, text)?;
            if field.is_read_only {
                return Err(Cause::Typing(TypingFault::ReadOnly { field: field.name }).into());
            }
        }
        let commit_key = step.selection.iter().map(|selection| Input::Key(selection.commit_key.clone()));
        for input in std::iter::once(input.clone()).chain(commit_key) {
            if self.send_input(input)? == Delivery::Uncertain {
                return Ok(Delivery::Uncertain);
            }
        }
        let deadline = self.backend.get_time() + ECHO_TIMEOUT_SECONDS;
        loop {
            let is_last = self.backend.get_time() >= deadline;
            self.capture_screen();
            self.backend.check_ready()?;
            let fault = match &step.selection {
                Some(selection) => self.find_selection_fault(step, selection, text),
                None => self.find_typing_fault(step, text, &before),
            };
            match fault.map_err(|_| Pause::Undecided(super::CheckId::Target))? {
                None => return Ok(Delivery::Received),
                Some(fault) if is_last => return Err(Cause::Typing(fault).into()),
                Some(_) => self.backend.wait_for_change(deadline)?,
            };
        }
    }

    /// Returns the lines of the latest screen in `region`. With `is_cropped`, OCR reads that region alone.
    fn read_field_lines(&mut self, region: Region, is_cropped: bool) -> Result<Vec<Name>, FrameReadError> {
        let surface = self.backend.get_surface().ok_or(FrameReadError::NoFrame)?;
        if is_cropped {
            return Ok(vec![surface.read_region_text(region)?.0.into()]);
        }
        Ok(surface.read_region_lines(region)?.into_iter().map(|(text, _)| text).collect())
    }

    fn find_typing_fault(
        &mut self,
        step: &Step,
        text: &str,
        before: &Screen,
    ) -> Result<Option<TypingFault>, FrameReadError> {
        let surface = self.backend.get_surface().ok_or(FrameReadError::NoFrame)?;
        let region = surface.get_typing_region();
        match surface.get_focused_field() {
            Some(field) if shows_text(vec![field.value.as_str().into()], text) => {
                if !contains_alphanumerics(&field.value, text) {
                    // The value of a secret's field would reveal a part of the secret.
                    let value = step.get_secret_param().map_or(field.value.into(), |_| super::Secrets::MASK.into());
                    self.record_hazard(Hazard::PartialText { field: field.name, value });
                }
                return Ok(None);
            }
            _ => {}
        }
        let has_changed = surface.has_region_changed(before, region)?;
        if to_compact_lowercase(text).chars().count() < MIN_READABLE_LENGTH {
            return Ok((!has_changed && !text.is_empty()).then_some(TypingFault::NoEffect));
        }
        let lines = self.read_field_lines(region, false)?;
        let is_masked = has_changed
            && step.get_secret_param().is_some()
            && count_alphanumerics(self.capture_screen().read_lines()?.get_lines())
                <= count_alphanumerics(before.read_lines()?.get_lines()) + MASKED_TEXT_TOLERANCE;
        if is_masked || shows_text(lines, text) {
            return Ok(None);
        }
        if !has_changed {
            return Ok(Some(TypingFault::NoEffect));
        }
        Ok((!shows_text(self.read_field_lines(region, true)?, text)).then_some(TypingFault::Unreadable { region }))
    }

    /// The selected option must be a whole line of the selection's region, which moves with the target.
    fn find_selection_fault(
        &mut self,
        step: &Step,
        selection: &OptionSelection,
        text: &str,
    ) -> Result<Option<TypingFault>, FrameReadError> {
        let regions = self.target_region.zip(step.anchor.as_ref().map(|anchor| anchor.region));
        let offset = regions.map(|(current, recorded)| [current.x - recorded.x, current.y - recorded.y]);
        let region = selection.region.with_offset(offset.unwrap_or_default());
        for is_cropped in [false, true] {
            let is_option = |line: &Name| to_compact_lowercase(line) == to_compact_lowercase(text);
            if self.read_field_lines(region, is_cropped)?.iter().any(is_option) {
                return Ok(None);
            }
        }
        Ok(Some(TypingFault::Unreadable { region }))
    }
}
