//! The single evaluator: evaluates any check on a screen and on the records. Execution, previews and
//! explanations all use it.

use std::sync::Arc;

use super::{
    BoundEffect, CheckSubject, EffectResult, Element, FrameReadError, RecordReadResult, Records, Scope, Screen,
    ScreenSource, Truth, Verdict, VisualMatch, bind_effect,
};
use crate::base::Name;
use crate::base::dates::extract_dates;
use crate::base::text::is_equivalent_text;
use crate::program::{PostconditionKind, Predicate};

pub struct CheckEvidence<'a> {
    pub scope: Scope<'a>,
    pub screen: &'a Screen,
    /// The screen and the records from just before the action.
    pub screen_before: &'a Screen,
    pub baseline: Option<&'a Records>,
    pub records: &'a RecordReadResult,
    /// The elements that a check selects, if a live surface was queried. The inner `None` means that the query failed.
    pub elements: Option<Option<&'a [Element]>>,
    /// The factor by which the page has been zoomed since the recording, if the step's target shows that it has.
    pub page_zoom: Option<f64>,
}

#[derive(Debug)]
pub enum Evaluation<'p> {
    /// The evidence does not decide the check.
    Undecided,
    Boolean(bool),
    Verdict(Verdict<'p>),
    Target(Option<Name>),
    Visual(Result<Arc<VisualMatch>, FrameReadError>),
    Effect(Box<BoundEffect>, EffectResult),
}

impl Evaluation<'_> {
    /// True if polling again is unnecessary.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Visual(visual_match) => {
                visual_match.as_ref().is_ok_and(|visual_match| visual_match.is_match || visual_match.is_ambiguous)
            }
            _ => self.get_truth() == Some(Truth::True),
        }
    }

    /// Returns `None` if undecided. `Some(Truth::Unknown)` is a decided result: an indeterminate effect.
    pub fn get_truth(&self) -> Option<Truth> {
        match self {
            Self::Undecided => None,
            Self::Boolean(is_true) => Some((*is_true).into()),
            Self::Verdict(verdict) => Some(verdict.truth).filter(|truth| *truth != Truth::Unknown),
            Self::Target(target) => Some(target.is_some().into()),
            Self::Visual(visual_match) => visual_match.as_ref().ok().map(|visual_match| visual_match.is_match.into()),
            Self::Effect(_, effect_result) => Some(effect_result.get_truth()),
        }
    }
}

impl<'a> CheckEvidence<'a> {
    /// Builds evidence without a baseline or a previous screen.
    pub fn from_screen(scope: Scope<'a>, screen: &'a Screen, records: &'a RecordReadResult) -> Self {
        Self { scope, screen, screen_before: screen, baseline: None, records, elements: None, page_zoom: None }
    }

    pub fn evaluate_subject<'p>(&self, subject: CheckSubject<'p>) -> Evaluation<'p> {
        match (subject, self.records) {
            (CheckSubject::Predicate(predicate), _) => {
                Evaluation::Verdict(Verdict::from_predicate(predicate, &self.scope, self.screen))
            }
            (CheckSubject::Check(PostconditionKind::Text(predicate)), _) => self.evaluate_text(predicate),
            (CheckSubject::Anchor(anchor), _) => self.screen.find_target(anchor).map_or_else(
                || {
                    Evaluation::Visual(
                        self.screen.frame_reader.get_reader().and_then(|reader| reader.resolve_anchor(anchor)),
                    )
                },
                Evaluation::Target,
            ),
            (CheckSubject::Check(check), _) if self.screen.source == ScreenSource::Scripted => {
                self.evaluate_postcondition(check)
            }
            (CheckSubject::Check(PostconditionKind::RegionStable(Some(snapshot))), _) => Evaluation::Visual(
                self.screen
                    .frame_reader
                    .get_reader()
                    .and_then(|reader| reader.compare_region(snapshot, self.page_zoom)),
            ),
            (CheckSubject::Check(check), _)
                if self.screen.get_ui_snapshot().is_some()
                    && (check.get_locator().is_none() || self.elements.is_some()) =>
            {
                self.evaluate_postcondition(check)
            }
            (CheckSubject::Check(_), _) | (_, RecordReadResult::Unobserved) => Evaluation::Undecided,
            (CheckSubject::Store, records) => Evaluation::Boolean(records.get_records().is_some()),
            (CheckSubject::Effect(effect), records) => {
                bind_effect(effect, &self.scope).map_or(Evaluation::Undecided, |bound| {
                    let effect_result = EffectResult::evaluate_effect(&bound, self.baseline, records.get_records());
                    Evaluation::Effect(Box::new(bound), effect_result)
                })
            }
        }
    }

    fn evaluate_text<'p>(&self, predicate: &'p Predicate) -> Evaluation<'p> {
        let page_verdict = Verdict::from_page_text(predicate, self.screen);
        Evaluation::Verdict(
            page_verdict.unwrap_or_else(|| Verdict::from_predicate(predicate, &self.scope, self.screen)),
        )
    }

    /// True if one of `rows` contains all words, or the date, of the value of one of `params`.
    fn is_listed(&self, rows: &[Element], params: &[Name]) -> bool {
        let row_contains = |value: &str, row: &Element| {
            let row_words = split_ascii_words(&row.text);
            let date = value.trim().parse().ok();
            split_ascii_words(value).is_subset(&row_words)
                || date.is_some_and(|date| extract_dates(&row.text).contains(&date))
        };
        params
            .iter()
            .filter_map(|param| self.scope.get_value(param))
            .any(|value| rows.iter().any(|row| row_contains(value, row)))
    }

    /// Evaluates `postcondition`. A scripted screen has no pixels or elements, so checks of those are true.
    fn evaluate_postcondition<'p>(&self, postcondition: &'p PostconditionKind) -> Evaluation<'p> {
        let before = self.screen_before;
        let current = self.screen;
        let has_changed = |before: &Option<Name>, current: &Option<Name>| Some(before.as_ref()? != current.as_ref()?);
        let url_changed = has_changed(&before.url, &current.url);
        let title_changed = has_changed(&before.title, &current.title);
        let tab_counts = before.tab_count.zip(current.tab_count);
        // The runtime has current parameter values only while it runs a graph program.
        let get_current_value =
            |param: &Option<Name>| self.scope.get_value(param.as_ref()?).filter(|_| !self.scope.program.is_linear);
        let is_searchable = |param: &Name| {
            self.scope.get_value(param).is_some_and(|value| value.contains(|c: char| c.is_ascii_alphanumeric()))
        };
        Evaluation::Boolean(match postcondition {
            PostconditionKind::RegionStable(_) => true,
            PostconditionKind::UrlChanged => url_changed.unwrap_or(true),
            PostconditionKind::TitleChanged => title_changed.unwrap_or(true),
            PostconditionKind::NewTab => tab_counts.is_none_or(|(before, current)| current > before),
            PostconditionKind::LocalEdit(_) => {
                self.elements
                    .is_none_or(|fields| fields.is_some_and(|fields| fields.iter().any(|field| field.has_focus)))
                    && url_changed == Some(false)
                    && title_changed == Some(false)
                    && tab_counts.is_some_and(|(before, current)| before == current)
            }
            PostconditionKind::FieldValue(param) => {
                get_current_value(param).zip(current.focus.as_ref()).is_some_and(|(expected, focus)| {
                    *focus.value == *expected
                        || current.get_ui_snapshot().is_some_and(|snapshot| snapshot.is_in_list)
                            && is_equivalent_text(&focus.value, expected)
                })
            }
            PostconditionKind::NoDuplicate { params, empty: Some(predicate), .. }
                if params.iter().all(is_searchable) =>
            {
                match self.elements {
                    None | Some(Some([])) => return self.evaluate_text(predicate),
                    Some(rows) => rows.is_some_and(|rows| !self.is_listed(rows, params)),
                }
            }
            PostconditionKind::NoDuplicate { .. } => false,
            PostconditionKind::Text(predicate) => return self.evaluate_text(predicate),
        })
    }
}

pub fn split_ascii_words(text: &str) -> std::collections::HashSet<String> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
