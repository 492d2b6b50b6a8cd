//! Typing on a live page, with the runtime's read-back.

use super::state_execution::StateExecution;
use super::{
    Cause, Delivery, FieldState, FocusedField, Hazard, Input, PageActivity, Screen, Stop, TextPresence, TypingFault,
};
use crate::base::Name;
use crate::program::Step;

/// OCR cannot verify fewer characters than this.
pub(super) const MIN_READABLE_LENGTH: usize = 4;

enum TypingResult {
    Verified,
    /// The field, the page and the network activity are all unchanged.
    NoEffect,
    Unverified(TypingFault),
}

/// The page just before the text is typed.
struct TypingBaseline {
    screen: std::sync::Arc<Screen>,
    field: Option<FocusedField>,
    activity: Option<PageActivity>,
}

fn fail_typing<T>(fault: TypingFault) -> Result<T, Stop> {
    Err(Cause::Typing(fault).into())
}

fn build_segmented_fault(field: &FocusedField, field_type: &Name) -> TypingFault {
    TypingFault::SegmentedField { field: field.name.clone(), field_type: field_type.clone() }
}

/// Fails, before anything is typed, if `field` cannot accept `text`.
pub(super) fn check_field(field: &FocusedField, text: &str) -> Result<(), Stop> {
    if field.is_one_line && text.contains(['\n', '\r']) {
        return fail_typing(TypingFault::MultilineText);
    }
    if field.is_list && !text.is_empty() && field.find_option(text).is_none() {
        let options = field.options.iter().map(|option| option.as_str().into()).collect();
        return fail_typing(TypingFault::OptionMissing { text: text.into(), options });
    }
    // Only a time can have the same form as keys and as a value, and only in a 24-hour locale.
    let is_time_value =
        || text.split(':').all(|part| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_digit()));
    if let Some(field_type) = &field.segmented_type
        && !text.is_empty()
        && !(&**field_type == "time" && is_time_value())
    {
        return fail_typing(build_segmented_fault(field, field_type));
    }
    Ok(())
}

impl StateExecution<'_> {
    /// Types `text`, and verifies it. The field is focused again and its content replaced, once, only if the first
    /// input certainly had no effect and `step` is not a write.
    pub(super) fn type_and_read_back(&mut self, step: &Step, input: &Input, text: &str) -> Result<Delivery, Stop> {
        let mut fault = TypingFault::NoEffect;
        for is_retry in [false, true] {
            if is_retry {
                // Clicking the last position again is safe only if that is a field.
                if step.is_write() || !self.backend.get_surface().is_some_and(|surface| surface.is_pointer_on_field()) {
                    break;
                }
                if self.send_input(Input::Click("the field".into()))? == Delivery::Uncertain {
                    return Ok(Delivery::Uncertain);
                }
            }
            let mut baseline = self.capture_typing_baseline();
            if let Some(field) = self.check_focus(baseline.field.as_ref())? {
                fault = TypingFault::FocusElsewhere { field, focused_field: None };
                continue;
            }
            if let Some(field) = &baseline.field {
                check_field(field, text)?;
            }
            if is_retry {
                if self.send_input(Input::Key("ControlOrMeta+a".into()))? == Delivery::Uncertain {
                    return Ok(Delivery::Uncertain);
                }
                baseline = self.capture_typing_baseline();
                baseline.field.iter_mut().for_each(|field| field.value.clear());
            }
            if self.send_input(input.clone())? == Delivery::Uncertain {
                return Ok(Delivery::Uncertain);
            }
            fault = match (self.verify_typing(text, &baseline)?, &baseline.field) {
                (TypingResult::Verified, _) => return Ok(Delivery::Received),
                (_, Some(field)) if let Some(field_type) = &field.segmented_type => {
                    return fail_typing(build_segmented_fault(field, field_type));
                }
                (TypingResult::Unverified(fault), _) => return fail_typing(fault),
                (TypingResult::NoEffect, Some(field)) if field.is_read_only => {
                    TypingFault::ReadOnly { field: field.name.clone() }
                }
                (TypingResult::NoEffect, _) => TypingFault::NoEffect,
            };
        }
        fail_typing(fault)
    }

    /// Compares `focused` with the field that was just clicked. Returns that field's name if no field has the focus.
    ///
    /// The runtime appends the text to the clicked field's value, and compares the result with the focused field. It
    /// therefore accepts text in the wrong field if both had the same value, which is a hazard here.
    fn check_focus(&mut self, focused: Option<&FocusedField>) -> Result<Option<Name>, Stop> {
        let surface = self.backend.get_surface().filter(|_| !focused.is_some_and(|field| field.is_clicked));
        let Some(clicked) = surface.and_then(|surface| surface.find_unfocused_field()) else { return Ok(None) };
        let Some(focused) = focused else { return Ok(Some(clicked.name)) };
        let (field, focused_field) = (clicked.name, focused.name.clone());
        if !clicked.is_list && clicked.value != focused.value {
            return fail_typing(TypingFault::FocusElsewhere { field, focused_field: Some(focused_field) });
        }
        if !focused.is_revealed {
            self.record_hazard(Hazard::WrongField { field, focused_field });
        }
        Ok(None)
    }

    fn capture_typing_baseline(&mut self) -> TypingBaseline {
        let screen = self.capture_screen();
        let surface = self.backend.get_surface();
        let (field, activity) =
            surface.map(|surface| (surface.get_focused_field(), surface.get_activity())).unwrap_or_default();
        TypingBaseline { screen, field, activity }
    }

    fn verify_typing(&mut self, text: &str, before: &TypingBaseline) -> Result<TypingResult, Stop> {
        let after = self.capture_typing_baseline();
        self.backend.check_ready()?;
        let is_readable = || match after.screen.read_lines() {
            Ok(lines) if text.chars().count() >= MIN_READABLE_LENGTH => {
                lines.compute_presence(text) != TextPresence::Absent
            }
            _ => text.chars().count() < MIN_READABLE_LENGTH,
        };
        let is_selected =
            |field: &FocusedField| field.find_option(text).is_some_and(|index| field.options[index] == field.value);
        let is_same_screen = before.screen == after.screen;
        Ok(match (&before.field, &after.field) {
            (_, Some(field)) if field.is_list && is_selected(field) => TypingResult::Verified,
            (Some(old), Some(new)) if new.value == format!("{}{text}", old.value) => TypingResult::Verified,
            (None, _) if !is_same_screen && is_readable() => TypingResult::Verified,
            (Some(old), Some(new))
                if old.name == new.name
                    && !old.value.is_empty()
                    && old.value != new.value
                    && new.value.contains(text) =>
            {
                TypingResult::Unverified(TypingFault::NotAppended {
                    previous_value: before.screen.focus.as_ref().map(|focus| focus.value.clone()).unwrap_or_default(),
                    focus_after: after
                        .screen
                        .focus
                        .clone()
                        .unwrap_or(FieldState { field: new.name.clone(), value: Name::default() }),
                })
            }
            (old, new)
                if old == new && is_same_screen && after.activity.is_some() && before.activity == after.activity =>
            {
                TypingResult::NoEffect
            }
            _ => {
                let requests = after.activity.iter().flat_map(|activity| &activity.requests);
                TypingResult::Unverified(TypingFault::Mismatch {
                    field_before: before.screen.focus.as_ref().map(|focus| focus.field.clone()),
                    focus_after: after.screen.focus.clone(),
                    requests: requests.map(|request| Name::from(request.as_str())).collect(),
                })
            }
        })
    }
}
