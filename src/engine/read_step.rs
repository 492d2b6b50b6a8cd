//! `read` steps, and the read gates that check the grade of their values.

use super::read_value::parse_read_value;
use super::state_execution::StateExecution;
use super::{Cause, CheckId, Fact, Pause, StepDefect, Stop};
use crate::base::Point;
use crate::program::{ReadGate, ReadSpec};

/// The confidence of a value that only OCR has read is this fraction of OCR's own.
const OCR_CONFIDENCE_FACTOR: f64 = 0.6;

impl StateExecution<'_> {
    /// Reads and parses the text in the region of `spec`. `shift` is how far its anchor has moved.
    pub(super) fn read_field(&mut self, spec: &ReadSpec, shift: Point) -> Result<(), Stop> {
        let region = spec.region.with_offset(shift);
        if spec.is_double_read {
            return Err(Cause::BadStep(StepDefect::Clipboard).into());
        }
        if region.x.min(region.y) < 0 || region.width.min(region.height) <= 0 {
            return Err(Cause::BadStep(StepDefect::ReadRegion).into());
        }
        self.capture_screen();
        let reading = self.backend.get_surface().map(|surface| surface.read_region_text(region));
        self.backend.check_ready()?;
        let (text, ocr_confidence) = reading.and_then(Result::ok).ok_or(Pause::Undecided(CheckId::Target))?;
        let value = parse_read_value(spec, &text);
        let field = spec.field.clone();
        let confidence = (OCR_CONFIDENCE_FACTOR * f64::from(ocr_confidence) * 1e4).round() / 1e4;
        let review_cause = match &value {
            Some(value) => (confidence < spec.min_confidence).then(|| Cause::ReadUnconfident {
                field: field.clone(),
                value: value.as_str().into(),
                confidence,
                min_confidence: spec.min_confidence,
            }),
            None => (spec.required || !text.is_empty()).then(|| Cause::ReadInvalid {
                field: field.clone(),
                kind: spec.kind.get_keyword().into(),
                value: text.as_str().into(),
            }),
        };
        self.record_fact(Fact::Read {
            field,
            value: value.unwrap_or(text).into(),
            needs_review: review_cause.is_some(),
        });
        review_cause.filter(|_| spec.halts_for_review).map_or(Ok(()), |cause| Err(cause.into()))
    }

    /// A value that was read from one screen capture has at most the grade `unchecked`.
    pub(super) fn check_read_gate(&mut self, gate: &ReadGate) -> Result<(), Cause> {
        let Some(read_fields) = self.backend.get_live_app().map(|app| app.get_read_fields()) else { return Ok(()) };
        let fields: Vec<_> =
            if gate.fields.is_empty() { read_fields.keys().collect() } else { gate.fields.iter().collect() };
        if fields.is_empty() {
            return Err(Cause::ReadGateEmpty);
        }
        let is_failing =
            |field: &&crate::base::Name| &*gate.grade != "unchecked" || read_fields.get(*field) != Some(&true);
        let fields: Vec<_> = fields.into_iter().filter(is_failing).cloned().collect();
        if fields.is_empty() { Ok(()) } else { Err(Cause::ReadGateUnmet { grade: gate.grade.clone(), fields }) }
    }
}
