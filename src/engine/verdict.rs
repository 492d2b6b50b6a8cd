//! Evaluates a predicate into a tree that has the result of each clause.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cause, FrameReadError, Rung, Scope, Screen, ScreenText, TextPresence, VisualMatch};
use crate::base::Name;
use crate::program::Predicate;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl From<bool> for Truth {
    fn from(is_true: bool) -> Self {
        if is_true { Self::True } else { Self::False }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
        }
    }
}

#[derive(Debug)]
pub struct Verdict<'p> {
    pub predicate: &'p Predicate,
    pub truth: Truth,
    pub evidence: ClauseEvidence,
    /// The operands that were evaluated, in order. Short-circuited operands are omitted.
    pub operands: Vec<Verdict<'p>>,
}

/// The evidence that a clause was evaluated on.
#[derive(Debug)]
pub enum ClauseEvidence {
    /// The clause depends only on its operands, or is constant.
    Logic,
    Unreadable(FrameReadError),
    /// Scores are expensive and rarely needed, so they are computed from `lines` on demand.
    Text {
        expected: Name,
        lines: Arc<ScreenText>,
        presence: TextPresence,
        /// The DOM text of a live page, if `lines` were read from its frame.
        page_text: Option<Arc<ScreenText>>,
    },
    Value(Option<Name>),
    Target(Option<Name>),
    Visual(Arc<VisualMatch>),
}

impl<'p> Verdict<'p> {
    pub fn from_predicate(predicate: &'p Predicate, scope: &Scope, screen: &Screen) -> Self {
        let build_leaf = |(truth, evidence)| Self { predicate, truth, evidence, operands: Vec::new() };
        match predicate {
            Predicate::Text(text) => build_leaf(evaluate_text_presence(text, screen)),
            Predicate::TextAbsent(text) => {
                let (truth, evidence) = evaluate_text_presence(text, screen);
                build_leaf((!truth, evidence))
            }
            Predicate::Equals { param, value } => {
                let actual = param.as_ref().and_then(|param| scope.get_value(param));
                build_leaf((
                    (actual.is_some() && actual == value.as_deref()).into(),
                    ClauseEvidence::Value(actual.map(Into::into)),
                ))
            }
            Predicate::Resolves(Some(anchor)) => build_leaf(match screen.find_target(anchor) {
                Some(target) => (target.is_some().into(), ClauseEvidence::Target(target)),
                None => match screen.frame_reader.get_reader().and_then(|reader| reader.resolve_anchor(anchor)) {
                    Ok(visual_match) => (visual_match.is_match.into(), ClauseEvidence::Visual(visual_match)),
                    Err(error) => (Truth::Unknown, ClauseEvidence::Unreadable(error)),
                },
            }),
            Predicate::Resolves(None) | Predicate::Not(None) => build_leaf((Truth::False, ClauseEvidence::Logic)),
            Predicate::Not(Some(operand)) => {
                let operand = Self::from_predicate(operand, scope, screen);
                Self { predicate, truth: !operand.truth, evidence: ClauseEvidence::Logic, operands: vec![operand] }
            }
            Predicate::And(_) => Self::evaluate_operands(Truth::False, predicate, scope, screen),
            Predicate::Or(_) => Self::evaluate_operands(Truth::True, predicate, scope, screen),
        }
    }

    /// Returns a true verdict if `predicate` is a `text_present` whose text is in the DOM text of `screen`.
    pub fn from_page_text(predicate: &'p Predicate, screen: &Screen) -> Option<Self> {
        let Predicate::Text(expected) = predicate else { return None };
        let lines = screen.get_page_text().filter(|lines| lines.contains_ignoring_punctuation(expected))?.clone();
        let evidence =
            ClauseEvidence::Text { expected: expected.clone(), lines, presence: TextPresence::Exact, page_text: None };
        Some(Self { predicate, truth: Truth::True, evidence, operands: Vec::new() })
    }

    /// Evaluates the operands in order until one equals `decisive`. An unknown operand does not short-circuit.
    fn evaluate_operands(decisive: Truth, predicate: &'p Predicate, scope: &Scope, screen: &Screen) -> Self {
        let mut verdict = Self { predicate, truth: !decisive, evidence: ClauseEvidence::Logic, operands: Vec::new() };
        for operand in predicate.get_operands() {
            let operand = Self::from_predicate(operand, scope, screen);
            if operand.truth != !decisive {
                verdict.truth = operand.truth;
            }
            verdict.operands.push(operand);
            if verdict.truth == decisive {
                break;
            }
        }
        verdict
    }

    /// Returns the cause with which the runtime halts if an evaluated `anchor_resolves` clause is ambiguous.
    pub(super) fn find_ambiguity(&self) -> Option<Cause> {
        match &self.evidence {
            ClauseEvidence::Visual(visual_match) => {
                let attempt = visual_match.attempts.last().filter(|attempt| attempt.is_ambiguous)?.clone();
                let candidate_count =
                    (attempt.rung == Rung::Structural).then_some(visual_match.competing_regions.len() as u32);
                Some(Cause::TargetAmbiguous { candidate_count, attempt: Some(attempt), candidates: Vec::new() })
            }
            _ => self.operands.iter().find_map(Self::find_ambiguity),
        }
    }

    /// Returns the single operand that decided this clause, if there is one.
    pub fn get_deciding_operand(&self) -> Option<&Self> {
        match (self.predicate, self.truth) {
            (Predicate::And(_), Truth::False) | (Predicate::Or(_), Truth::True) | (Predicate::Not(_), _) => {
                self.operands.last()
            }
            _ => None,
        }
    }

    /// Lists the leaf clauses that caused this verdict: under the deciding operand, or else all with the same result.
    pub fn list_causes(&self) -> Vec<&Self> {
        match self.get_deciding_operand() {
            Some(deciding_operand) => deciding_operand.list_causes(),
            None if self.operands.is_empty() => vec![self],
            None => {
                self.operands.iter().filter(|operand| operand.truth == self.truth).flat_map(Self::list_causes).collect()
            }
        }
    }
}

/// Searches `screen` for `text`. If OCR does not find it, the frame is read again at twice the size.
fn evaluate_text_presence(text: &Name, screen: &Screen) -> (Truth, ClauseEvidence) {
    if text.trim().is_empty() {
        return (Truth::False, ClauseEvidence::Logic);
    }
    let search = |lines: Arc<ScreenText>| (lines.compute_presence(text), lines);
    let found = screen.search_lines(text).map(search).and_then(|(presence, lines)| match presence {
        TextPresence::Absent if lines.is_from_ocr => {
            let upscaled = search(screen.frame_reader.get_reader()?.read_lines(true)?);
            Ok(if upscaled.0 == TextPresence::Absent { (presence, lines) } else { upscaled })
        }
        _ => Ok((presence, lines)),
    });
    match found {
        Ok((presence, lines)) => (
            (presence != TextPresence::Absent).into(),
            ClauseEvidence::Text {
                expected: text.clone(),
                lines,
                presence,
                page_text: screen.get_page_text().cloned(),
            },
        ),
        Err(error) => (Truth::Unknown, ClauseEvidence::Unreadable(error)),
    }
}
