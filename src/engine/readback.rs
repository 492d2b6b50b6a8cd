//! Verifies an effect on the screen: opens the saved record again, with inputs that cannot write, and reads it.

use std::collections::BTreeSet;

use super::readback_value::{ValueComparison, compare_element_text, compare_ocr_text, normalize_text};
use super::state_execution::StateExecution;
use super::verifier::{FieldReading, MoveFault, ReadbackFault};
use super::{
    CheckId, Delivery, Hazard, Input, Pause, Screen, Stop, Truth, VerifierFact, VerifierRules, evaluate_expression,
};
use crate::base::{Name, Point, Region};
use crate::program::{Effect, PythonRegex, ReadbackField, ReadbackMove, ReadbackSpec, ReadbackValueKind};

const DEFAULT_MIN_RATIO: f64 = 0.9;
/// A click this many pixels outside a line of text is on that line.
const LABEL_MARGIN: i64 = 4;
/// The runtime reads a label up to this many pixels to the left and right of a click, and above and below it.
const LABEL_REACH: Point = [120, 24];
const COMMIT_WORDS: &str =
    "save submit delete remove confirm sign send post finalize finalise approve discard overwrite";
const MODIFIER_KEYS: &str = "ctrl control ctl cmd command meta super win windows alt option opt altgr shift";

/// Ends a read-back early: as indeterminate, or by stopping the moment.
enum ReadbackExit {
    Fault(ReadbackFault),
    Stop(Stop),
}

impl From<ReadbackFault> for ReadbackExit {
    fn from(fault: ReadbackFault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Stop> for ReadbackExit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

fn is_listed_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// True if `chord` saves or deletes in common apps.
fn is_commit_chord(chord: &str) -> bool {
    let chord = chord.to_lowercase();
    let keys: Vec<_> = chord.split(|character: char| "+-".contains(character) || character.is_whitespace()).collect();
    let has_key_in = |list| keys.iter().any(|key| is_listed_word(list, key));
    has_key_in("delete del backspace") || has_key_in(MODIFIER_KEYS) && has_key_in("s enter return kp_enter")
}

fn is_commit_label(label: &str, declared_labels: &[Name]) -> bool {
    let label = normalize_text(label);
    declared_labels.iter().any(|declared| normalize_text(declared) == label)
        || label.split(|character: char| !character.is_ascii_lowercase()).any(|word| is_listed_word(COMMIT_WORDS, word))
}

/// Returns the page's lines of text at the centre of `region`, or else those whose own centres are in it.
fn read_element_text(screen: &Screen, region: Region) -> String {
    let Some((snapshot, text)) = screen.get_ui_snapshot().zip(screen.get_page_text()) else { return String::new() };
    let join_lines = |is_selected: &dyn Fn(Region) -> bool| {
        let lines = text.get_lines().iter().zip(&snapshot.line_regions).filter(|(_, line)| is_selected(**line));
        Some(lines.map(|(text, _)| &**text).collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    };
    join_lines(&|line| line.contains_point(region.get_centre()))
        .or_else(|| join_lines(&|line| region.contains_point(line.get_centre())))
        .unwrap_or_default()
}

/// A field that cannot be read makes the result indeterminate, even if another differs.
fn combine_readings(readings: &[FieldReading]) -> Truth {
    let to_truth = |reading: &FieldReading| match reading.comparison {
        ValueComparison::Equal | ValueComparison::MostlyEqual => Truth::True,
        ValueComparison::Different => Truth::False,
        ValueComparison::Ambiguous | ValueComparison::AmongOtherText | ValueComparison::NoText => Truth::Unknown,
    };
    let has_truth = |truth: &Truth| readings.iter().any(|reading| to_truth(reading) == *truth);
    [Truth::Unknown, Truth::False].into_iter().find(has_truth).unwrap_or(Truth::True)
}

impl StateExecution<'_> {
    /// Reads `effect` back as `spec` describes, and records what was read.
    pub(super) fn read_back_effect(
        &mut self,
        check_id: CheckId,
        effect: &Effect,
        spec: &ReadbackSpec,
        rules: &VerifierRules,
    ) -> Result<Truth, Stop> {
        let result = match self.run_readback(check_id, effect, spec, rules) {
            Ok(readings) => Ok(readings),
            Err(ReadbackExit::Fault(fault)) => Err(fault),
            Err(ReadbackExit::Stop(stop)) => return Err(stop),
        };
        let truth = result.as_deref().map_or(Truth::Unknown, combine_readings);
        for reading in result.iter().flatten().filter(|_| truth == Truth::True) {
            self.detect_loose_reading(reading);
        }
        self.record_fact(VerifierFact::ScreenRead { check_id, reloads_record: spec.reloads_record, result }.into());
        Ok(truth)
    }

    fn detect_loose_reading(&mut self, reading: &FieldReading) {
        let screen = self.moment.get_last_screen();
        let is_on_page =
            screen.get_page_text().is_some_and(|text| text.contains_ignoring_punctuation(&reading.expected));
        if reading.comparison == ValueComparison::MostlyEqual && !is_on_page {
            let score = super::compute_similarity(&reading.observed, &reading.expected);
            let (expected, line) = (reading.expected.clone(), Some(reading.observed.clone()));
            self.record_hazard(Hazard::LooseMatch { expected, line, score });
        }
    }

    fn run_readback(
        &mut self,
        check_id: CheckId,
        effect: &Effect,
        spec: &ReadbackSpec,
        rules: &VerifierRules,
    ) -> Result<Vec<FieldReading>, ReadbackExit> {
        let scope = self.context.build_scope(&self.moment.stack);
        let evaluate_value = |value| evaluate_expression(value, &scope).ok().filter(|text| !text.is_empty());
        let mut values = effect.value.iter().chain(effect.selector.iter().map(|(_, value)| value));
        let expected = values.find_map(evaluate_value).ok_or(ReadbackFault::NoExpectedValue)?;
        let field_values: Option<Vec<_>> = spec.fields.iter().map(|field| evaluate_value(&field.value)).collect();
        if spec.lacks_admission {
            return Err(ReadbackFault::NotAdmitted.into());
        }
        let reference = self.capture_reference(check_id, spec)?;
        self.send_moves(check_id, spec, reference.as_ref())?;
        let min_ratio = rules.readback_min_ratio.unwrap_or(DEFAULT_MIN_RATIO);
        let mut readings = Vec::new();
        for (field, expected) in spec.fields.iter().zip(field_values.ok_or(ReadbackFault::NoExpectedValue)?) {
            readings.push(self.read_marked_field(check_id, field, expected, min_ratio)?);
        }
        if readings.is_empty() {
            let region = spec.region.or(rules.readback_region).ok_or(ReadbackFault::NoRegion)?;
            let observed = self.read_ocr_text(check_id, region)?;
            let comparison = compare_ocr_text(&observed, &expected, ReadbackValueKind::Text, min_ratio);
            readings.push(FieldReading { field: None, expected, observed, comparison });
        }
        if combine_readings(&readings) == Truth::True && spec.searches_by_param() {
            self.check_reference_shown(check_id, spec, reference)?;
        }
        Ok(readings)
    }

    /// Returns the parts of the OCR lines that are in `region` of the settled screen, each with its line's region.
    fn read_ocr_lines(&mut self, check_id: CheckId, region: Region) -> Result<Vec<(Name, Region)>, Stop> {
        self.capture_screen();
        self.backend.check_ready()?;
        let lines = self.backend.get_surface().and_then(|surface| surface.read_region_lines(region).ok());
        Ok(lines.ok_or(Pause::Undecided(check_id))?)
    }

    fn read_ocr_text(&mut self, check_id: CheckId, region: Region) -> Result<Name, Stop> {
        let texts: Vec<_> = self.read_ocr_lines(check_id, region)?.into_iter().map(|(text, _)| text).collect();
        Ok(texts.join(" ").into())
    }

    fn read_marked_field(
        &mut self,
        check_id: CheckId,
        field: &ReadbackField,
        expected: Name,
        min_ratio: f64,
    ) -> Result<FieldReading, Stop> {
        let observed = match field.is_structural {
            true => read_element_text(&self.capture_screen(), field.region).into(),
            false => self.read_ocr_text(check_id, field.region)?,
        };
        let comparison = match field.is_structural {
            true => compare_element_text(&observed, &expected, field.value_kind),
            false => compare_ocr_text(&observed, &expected, field.value_kind, min_ratio),
        };
        Ok(FieldReading { field: Some(field.name.clone()), expected, observed, comparison })
    }

    /// Lists the distinct texts that the group of `pattern` matches in `region`.
    fn list_references(&mut self, check_id: CheckId, region: Region, pattern: &str) -> Result<Vec<Name>, Stop> {
        let lines = self.read_ocr_lines(check_id, region)?;
        let Ok(regex) = PythonRegex::new(pattern) else { return Ok(Vec::new()) };
        let references: BTreeSet<_> = lines.iter().flat_map(|(text, _)| regex.list_first_groups(text)).collect();
        Ok(references.into_iter().filter(|reference| !reference.is_empty()).map(Into::into).collect())
    }

    /// Returns the save's reference number, if `spec` has one. A retry uses the number that was read first.
    fn capture_reference(&mut self, check_id: CheckId, spec: &ReadbackSpec) -> Result<Option<Name>, ReadbackExit> {
        let Some((region, pattern)) = &spec.reference else { return Ok(None) };
        let previous_reference = self.moment.iter_verifier_facts().find_map(|fact| match fact {
            VerifierFact::ReferenceRead { check_id: id, reference } if *id == check_id => Some(reference.clone()),
            _ => None,
        });
        if previous_reference.is_some() {
            return Ok(previous_reference);
        }
        match &self.list_references(check_id, *region, pattern)?[..] {
            [reference] => {
                self.record_fact(VerifierFact::ReferenceRead { check_id, reference: reference.clone() }.into());
                Ok(Some(reference.clone()))
            }
            references => Err(ReadbackFault::ReferenceCount(references.len()).into()),
        }
    }

    /// Fails unless the screen shows `reference`, and no other reference number.
    fn check_reference_shown(
        &mut self,
        check_id: CheckId,
        spec: &ReadbackSpec,
        reference: Option<Name>,
    ) -> Result<(), ReadbackExit> {
        let ((_, pattern), reference) = spec.reference.as_ref().zip(reference).ok_or(ReadbackFault::NotTiedToSave)?;
        let bounds = self.capture_screen().get_ui_snapshot().map(|snapshot| snapshot.bounds).unwrap_or_default();
        let is_tied = self.list_references(check_id, bounds, pattern)? == [reference];
        if is_tied { Ok(()) } else { Err(ReadbackFault::NotTiedToSave.into()) }
    }

    /// Sends the moves of `spec` that no previous attempt at this moment sent.
    fn send_moves(
        &mut self,
        check_id: CheckId,
        spec: &ReadbackSpec,
        reference: Option<&Name>,
    ) -> Result<(), ReadbackExit> {
        let move_sent = VerifierFact::MoveSent { check_id };
        let sent_count = self.moment.iter_verifier_facts().filter(|fact| **fact == move_sent).count();
        for (index, next_move) in spec.moves.iter().enumerate().skip(sent_count) {
            self.capture_screen();
            self.backend.check_ready()?;
            let input = match next_move {
                ReadbackMove::Click(point) => self.aim_click(check_id, *point, spec)?,
                _ => self.build_keyboard_input(next_move, reference),
            };
            let input = input.map_err(|fault| ReadbackFault::Move(index, fault))?;
            let delivery = self.backend.send_input(&input).map_err(Stop::from)?;
            if delivery == Delivery::Uncertain {
                return Err(ReadbackFault::Move(index, MoveFault::Failed).into());
            }
            self.record_fact(move_sent.clone().into());
        }
        Ok(())
    }

    /// Moves the pointer to `point` and returns the click, if the label there shows that it does not write.
    fn aim_click(
        &mut self,
        check_id: CheckId,
        point: Point,
        spec: &ReadbackSpec,
    ) -> Result<Result<Input, MoveFault>, Stop> {
        let ([x, y], [reach_x, reach_y]) = (point, LABEL_REACH);
        let lines = self.read_ocr_lines(check_id, [x - reach_x, y - reach_y, 2 * reach_x, 2 * reach_y].into())?;
        let labels = lines.into_iter().filter(|(_, region)| region.with_margin(LABEL_MARGIN).contains_point(point));
        let label: Name = labels.map(|(text, _)| text).collect::<Vec<_>>().join(" ").into();
        if label.is_empty() {
            return Ok(Err(MoveFault::NoLabel));
        }
        if is_commit_label(&label, &spec.commit_labels) {
            return Ok(Err(MoveFault::WouldWrite(label)));
        }
        self.backend.get_surface().ok_or(Pause::OutOfSync)?.set_pointer(point);
        Ok(Ok(Input::Click(label)))
    }

    fn build_keyboard_input(&self, next_move: &ReadbackMove, reference: Option<&Name>) -> Result<Input, MoveFault> {
        let text = match next_move {
            ReadbackMove::Key(chord) if is_commit_chord(chord) => return Err(MoveFault::WouldWrite(chord.clone())),
            ReadbackMove::Key(chord) => return Ok(Input::Key(chord.clone())),
            ReadbackMove::Text(text) => Some(text.clone()),
            ReadbackMove::Param(name) => self.context.build_scope(&self.moment.stack).get_value(name).map(Into::into),
            ReadbackMove::Reference => reference.cloned(),
            ReadbackMove::Click(_) | ReadbackMove::Invalid => None,
        };
        text.map(|text| Input::Type { text, secret: None }).ok_or(MoveFault::Invalid)
    }
}

#[test]
fn recognizes_keys_and_labels_that_write() {
    assert_eq!(
        ["Ctrl+S", "shift-Enter", "Delete", "Enter", "s", "ctrl+f"].map(is_commit_chord),
        [true, true, true, false, false, false]
    );
    let is_commit = |label| is_commit_label(label, &["File  note".into()]);
    assert_eq!(["Save & close", "file note", "Saved notes", "Reload"].map(is_commit), [true, true, false, false]);
}
