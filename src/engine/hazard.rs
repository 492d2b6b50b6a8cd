//! Cases in which a verdict matches the runtime's but is dangerous. A hazard never changes a verdict.

use serde::{Deserialize, Serialize};

use super::{ClauseEvidence, HazardKind, Obstruction, TextPresence, Verdict};
use crate::base::text::quote_text;
use crate::base::{Name, Point};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hazard {
    /// `line` is `None` if the match spans several lines.
    LooseMatch {
        expected: Name,
        line: Option<Name>,
        score: f64,
    },
    MaskedWrite {
        step_id: Name,
    },
    OmittedWrite {
        step_id: Name,
    },
    StaleConfirmation {
        step_id: Name,
    },
    UncheckedWrite {
        step_id: Name,
    },
    BlindClick {
        label: Name,
        point: Point,
    },
    /// If `is_decided` is false, the guard could not be evaluated; otherwise it is false.
    IgnoredGuard {
        state_id: Name,
        is_decided: bool,
    },
    /// The loader's warning about the key.
    MisspeltKey {
        warning: Name,
    },
    AlreadyWritten {
        step_id: Name,
    },
    ExampleValue {
        step_id: Name,
        param: Name,
        value: Name,
        source: IntendedSource,
    },
    /// A message from a format-1 run that has no typed form. It is for display only.
    Untyped {
        kind: HazardKind,
        message: Name,
    },
    /// A visual rung chose a point at which the target is disabled or covered.
    ObstructedClick {
        label: Name,
        obstruction: Obstruction,
    },
    /// The click was on `field`, and `focused_field` has the focus.
    WrongField {
        field: Name,
        focused_field: Name,
    },
    /// The runtime accepts `value`, which has only a part of the text that was typed into `field`.
    PartialText {
        field: Name,
        value: Name,
    },
}

/// The input that was probably meant to give a parameter its value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum IntendedSource {
    MissingCell { relation: Name, row_index: u32 },
    UnreadColumn { relation: Name, column: Name },
    UnreadParam { name: Name },
}

impl Hazard {
    pub fn get_kind(&self) -> HazardKind {
        match self {
            Self::LooseMatch { .. } => HazardKind::LooseMatch,
            Self::MaskedWrite { .. } => HazardKind::MaskedWrite,
            Self::OmittedWrite { .. } => HazardKind::OmittedWrite,
            Self::StaleConfirmation { .. } => HazardKind::StaleConfirmation,
            Self::UncheckedWrite { .. } => HazardKind::UncheckedWrite,
            Self::BlindClick { .. } => HazardKind::BlindClick,
            Self::IgnoredGuard { .. } => HazardKind::IgnoredGuard,
            Self::MisspeltKey { .. } => HazardKind::MisspeltKey,
            Self::AlreadyWritten { .. } => HazardKind::AlreadyWritten,
            Self::ExampleValue { .. } => HazardKind::ExampleValue,
            Self::ObstructedClick { .. } | Self::WrongField { .. } | Self::PartialText { .. } => {
                HazardKind::MisdirectedInput
            }
            Self::Untyped { kind, .. } => *kind,
        }
    }

    pub fn format_message(&self) -> String {
        match self {
            Self::LooseMatch { expected, line, score } => {
                let line = line.as_deref().map_or("text across lines".to_owned(), quote_text);
                format!("{} is not on screen, but counts as present: {line} scores {score:.2}", quote_text(expected))
            }
            Self::MaskedWrite { step_id } => {
                format!("the write {step_id} failed after its input was sent, and a handler continued the run")
            }
            Self::OmittedWrite { step_id } => format!(
                "the write {step_id} was skipped, because an equal one was confirmed earlier in this durable run"
            ),
            Self::StaleConfirmation { step_id } => {
                format!("the write {step_id} was confirmed only by records that were there before it")
            }
            Self::UncheckedWrite { step_id } => {
                format!("the write {step_id} is sent although its effect is a placeholder")
            }
            Self::BlindClick { label, point: [x, y] } => {
                format!("the landmarks of {} point at {x},{y}, where the page has no control", quote_text(label))
            }
            Self::IgnoredGuard { state_id, is_decided } => {
                let guard_state = if *is_decided { "is false" } else { "cannot be evaluated" };
                format!("the API binding of {state_id} is sent although its guard {guard_state}")
            }
            Self::AlreadyWritten { step_id } => {
                format!("the records already satisfy every effect of {step_id}, so sending it may store a duplicate")
            }
            Self::ExampleValue { step_id, param, value, source } => {
                let source = match source {
                    IntendedSource::MissingCell { relation, row_index } => format!(
                        "row {} of {relation} has no `{param}`, which other rows have",
                        u64::from(*row_index) + 1
                    ),
                    IntendedSource::UnreadColumn { relation, column } => {
                        format!("nothing reads the column `{column}` of {relation}")
                    }
                    IntendedSource::UnreadParam { name } => format!("nothing reads the given parameter `{name}`"),
                };
                format!("{step_id} would send the program's {} as `{param}`, and {source}", quote_text(value))
            }
            Self::ObstructedClick { label, obstruction } => {
                format!("{} {obstruction}, so a click would not operate it", quote_text(label))
            }
            Self::WrongField { field, focused_field } => {
                format!("the text for {field} would go to {focused_field}, which took the focus after the click")
            }
            Self::PartialText { field, value } => {
                format!("{field} contains {}, which is only a part of the typed text", quote_text(value))
            }
            Self::MisspeltKey { warning: message } | Self::Untyped { message, .. } => message.to_string(),
        }
    }

    /// Returns every text field, for masking and redaction. The patterns name every variant and every field, so that
    /// a new one does not compile until it is listed.
    pub fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::LooseMatch { expected, line, score: _ } => line.iter_mut().chain([expected]).collect(),
            Self::MaskedWrite { step_id: text }
            | Self::OmittedWrite { step_id: text }
            | Self::StaleConfirmation { step_id: text }
            | Self::UncheckedWrite { step_id: text }
            | Self::BlindClick { label: text, point: _ }
            | Self::IgnoredGuard { state_id: text, is_decided: _ }
            | Self::MisspeltKey { warning: text }
            | Self::AlreadyWritten { step_id: text }
            | Self::Untyped { kind: _, message: text } => vec![text],
            Self::ObstructedClick { label, obstruction } => {
                obstruction.list_texts_mut().into_iter().chain([label]).collect()
            }
            Self::WrongField { field, focused_field } => vec![field, focused_field],
            Self::PartialText { field, value } => vec![field, value],
            Self::ExampleValue { step_id, param, value, source } => {
                let mut texts = match source {
                    IntendedSource::MissingCell { relation: text, row_index: _ }
                    | IntendedSource::UnreadParam { name: text } => vec![text],
                    IntendedSource::UnreadColumn { relation, column } => vec![relation, column],
                };
                texts.extend([step_id, param, value]);
                texts
            }
        }
    }

    /// True if both describe the same finding. Scores are ignored, since a format-1 run has only rounded ones.
    pub fn is_duplicate_of(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::LooseMatch { expected, line, .. },
                Self::LooseMatch { expected: other_expected, line: other_line, .. },
            ) => expected == other_expected && line == other_line,
            _ => self == other,
        }
    }

    /// Returns a hazard for each text in `verdict` that counted as present only through a fuzzy match.
    pub fn list_loose_matches(verdict: &Verdict) -> Vec<Self> {
        let ClauseEvidence::Text {
            expected,
            lines,
            presence: presence @ (TextPresence::SimilarLine | TextPresence::LongSubstring),
            page_text,
        } = &verdict.evidence
        else {
            return verdict.operands.iter().flat_map(Self::list_loose_matches).collect();
        };
        if page_text.as_ref().is_some_and(|page_text| page_text.compute_presence(expected) == TextPresence::Exact) {
            return Vec::new();
        }
        let (score, line) = lines.find_matching_line(expected, *presence);
        vec![Self::LooseMatch { expected: Name::from(&**expected), line: line.cloned(), score }]
    }
}
