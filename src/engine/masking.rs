//! Masks secrets in moments, screens and controls before they are stored or shown.

use std::sync::Arc;

use super::{Control, Fact, FieldState, Input, Moment, Screen, ScreenSource, ScreenText, Secrets, Stop, UiSnapshot};
use crate::base::Name;

/// Returns the fields of `fact` that may contain a secret. The others are identifiers from the program, or numbers.
fn list_maskable_texts(fact: &mut Fact) -> Vec<&mut Name> {
    match fact {
        Fact::Sent { input, .. } => match input {
            Input::Type { text, .. } | Input::Click(text) | Input::DoubleClick(text) | Input::RightClick(text) => {
                vec![text]
            }
            Input::Drag { from, to } => vec![from, to],
            Input::Key(_) | Input::Scroll { .. } | Input::Other(_) | Input::Switch(_) | Input::Request { .. } => {
                Vec::new()
            }
        },
        Fact::Note { text, .. }
        | Fact::Read { value: text, .. }
        | Fact::Restored(text)
        | Fact::ApiUnavailable(text) => vec![text],
        Fact::Healed(heal) => heal.text.iter_mut().chain(&mut heal.context).collect(),
        Fact::Observed(event) => event.kind.list_texts_mut(),
        Fact::Inspected(inspection) => inspection.list_texts_mut(),
        Fact::RowRejected(rejection) => rejection.list_texts_mut(),
        Fact::Verifier(fact) => fact.list_texts_mut(),
        Fact::Hazard(hazard) => hazard.list_texts_mut(),
        Fact::Handled(failure) => failure.cause.list_texts_mut(),
        Fact::RungTried { attempt, .. } => vec![&mut attempt.note],
        Fact::IdentityChecked(result) => vec![&mut result.row_text],
        // The candidates are masked before the model receives them.
        Fact::ModelCalled(model_call) => Vec::from_iter(model_call.choice.as_mut().err()),
        Fact::Reported(reported) => reported.list_texts_mut(),
        Fact::ScreenChanged { .. }
        | Fact::Checked(_)
        | Fact::Baseline(_)
        | Fact::Compensated { .. }
        | Fact::EffectConfirmed(_)
        | Fact::Answered(_)
        | Fact::ReplacedByForm(_)
        | Fact::Transitioned { .. }
        | Fact::NextRow(_)
        | Fact::Resolved { .. }
        | Fact::WriteSent(_)
        | Fact::Deduplicated { .. }
        | Fact::RowDeduplicated => Vec::new(),
    }
}

impl Secrets {
    /// Irreversibly masks the text in `moment` that was read from the app or sent to it.
    pub fn mask_moment(&self, moment: &mut Moment) {
        if self.is_empty() {
            return;
        }
        moment.screens.iter_mut().for_each(|screen| *screen = Arc::new(self.mask_screen(screen)));
        let mut texts: Vec<_> = moment.facts.iter_mut().flat_map(list_maskable_texts).collect();
        if let Some(Stop::Halt(failure)) = &mut moment.stop {
            texts.extend(failure.cause.list_texts_mut());
        }
        for text in texts {
            *text = self.mask_text(text);
        }
    }

    pub fn mask_control(&self, control: &mut Control) {
        control.label = self.mask_text(&control.label);
        control.row = control.row.as_ref().map(|row| self.mask_text(row));
    }

    pub fn mask_screen(&self, screen: &Screen) -> Screen {
        let mask = |text: &Name| self.mask_text(text);
        let mask_field = |field: &FieldState| FieldState { field: mask(&field.field), value: mask(&field.value) };
        Screen {
            source: match &screen.source {
                ScreenSource::Live(snapshot) => ScreenSource::Live(Arc::new(UiSnapshot {
                    fields: snapshot.fields.iter().map(mask_field).collect(),
                    ..(**snapshot).clone()
                })),
                ScreenSource::Desktop(snapshot) => {
                    let mut snapshot = (**snapshot).clone();
                    snapshot.list_texts_mut().into_iter().for_each(|text| *text = mask(text));
                    ScreenSource::Desktop(Arc::new(snapshot))
                }
                source => source.clone(),
            },
            text: screen
                .text
                .as_ref()
                .map(|text| Arc::new(ScreenText::new(text.get_lines().iter().map(mask).collect()))),
            url: screen.url.as_ref().map(mask),
            // The frame reader may have the unredacted frame.
            frame_reader: Default::default(),
            title: screen.title.as_ref().map(mask),
            focus: screen.focus.as_ref().map(mask_field),
            ..screen.clone()
        }
    }
}
