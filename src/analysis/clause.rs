//! The display form of a verdict: a tree of clauses, each with its truth value and evidence.

use serde::Serialize;

use super::describe::{format_origin, format_record, format_selector};
use crate::base::text::{format_count, is_equivalent_text, quote_text, to_compact_lowercase};
use crate::base::{Line, Name, Span, TextRole};
use crate::engine::{
    Basis, BoundEffect, CheckSubject, ClauseEvidence, EffectFault, EffectResult, Evaluation, FrameReadError, RecordRow,
    SIMILARITY_THRESHOLD, Scope, ScreenText, Secrets, TextPresence, Truth, Verdict, bind_effect,
};
use crate::program::{Effect, EffectKind, Predicate};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Clause {
    pub clause: String,
    /// `None` if the clause was not reached.
    pub truth: Option<Truth>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub decides: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// A short note on how the truth value was determined.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remark: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operands: Vec<Clause>,
    /// `Ok` if the clause was evaluated on a frame, `Err` if the frame could not be read, and `None` otherwise.
    #[serde(skip)]
    pub frame_status: Option<Result<(), FrameReadError>>,
    /// The basis of the recorded result, if there is one.
    #[serde(skip)]
    pub basis: Option<Basis>,
}

pub fn get_truth_symbol(truth: Option<Truth>) -> (TextRole, &'static str) {
    match truth {
        Some(Truth::True) => (TextRole::Good, "✓"),
        Some(Truth::False) => (TextRole::Bad, "✗"),
        Some(Truth::Unknown) => (TextRole::Unknown, "?"),
        None => (TextRole::Muted, "·"),
    }
}

/// Formats `score` with two decimals. A score below `THRESHOLD` is never rounded up to it.
pub(super) fn format_score(score: f64) -> String {
    format!("{:.2}", if score < SIMILARITY_THRESHOLD { score.min(SIMILARITY_THRESHOLD - 0.01) } else { score })
}

/// Whether `a` and `b` differ, but only in case or whitespace.
pub(super) fn is_nearly_equal(a: &str, b: &str) -> bool {
    a != b && is_equivalent_text(a, b)
}

/// Describes how the page's DOM text differs from the OCR result for `expected`, if it does.
fn format_page_note(
    expected: &str,
    presence: TextPresence,
    ocr_line: Option<&Name>,
    page_text: &ScreenText,
) -> Option<String> {
    let page_presence = page_text.compute_presence(expected);
    let (_, line) = page_text.find_matching_line(expected, page_presence);
    match (page_presence == TextPresence::Exact, presence == TextPresence::Exact) {
        (true, true) => None,
        (true, false) => Some("the DOM text contains it; OCR, which decides, misreads it".to_owned()),
        (false, true) => Some("the DOM text does not contain it".to_owned()),
        (false, false) => line
            .filter(|line| ocr_line.is_none_or(|ocr_line| to_compact_lowercase(ocr_line) != to_compact_lowercase(line)))
            .map(|line| format!("the DOM text: {}", quote_text(line))),
    }
}

fn format_predicate_label(predicate: &Predicate) -> String {
    match predicate {
        Predicate::And(_) => "and".to_owned(),
        Predicate::Or(_) => "or".to_owned(),
        Predicate::Not(_) => "not".to_owned(),
        leaf => leaf.to_string(),
    }
}

impl Clause {
    pub fn new(clause: impl Into<String>, truth: Option<Truth>) -> Self {
        Self { clause: clause.into(), truth, ..Self::default() }
    }

    pub fn from_subject(subject: CheckSubject, scope: &Scope) -> Self {
        let clause = match subject {
            CheckSubject::Predicate(predicate) => predicate.to_string(),
            CheckSubject::Check(check) => check.to_string(),
            CheckSubject::Anchor(anchor) => format!("anchor {}", quote_text(&anchor.get_label())),
            CheckSubject::Store => "the records can be read".to_owned(),
            CheckSubject::Effect(effect) => bind_effect(effect, scope).map_or_else(
                |_| format_effect(effect, ToString::to_string),
                |bound| format_effect(&bound, |value| quote_text(value)),
            ),
        };
        Self::new(clause, None)
    }

    pub(super) fn from_evaluation(subject: CheckSubject, evaluation: &Evaluation, scope: &Scope) -> Self {
        let build_base_clause =
            || Self { truth: evaluation.get_truth().or(Some(Truth::Unknown)), ..Self::from_subject(subject, scope) };
        match evaluation {
            Evaluation::Verdict(verdict) => Self::from_verdict(verdict, scope),
            Evaluation::Effect(effect, finding) => {
                Self { notes: format_finding_notes(effect, finding), ..build_base_clause() }
            }
            Evaluation::Visual(Ok(visual_match)) => {
                Self { notes: visual_match.format_notes(), frame_status: Some(Ok(())), ..build_base_clause() }
            }
            Evaluation::Visual(Err(error)) => Self { frame_status: Some(Err(*error)), ..build_base_clause() },
            _ => build_base_clause(),
        }
    }

    pub fn from_verdict(verdict: &Verdict, scope: &Scope) -> Self {
        let mut tree = Self::build_subtree(verdict, scope);
        let mut decider = (verdict, &mut tree);
        while let Some(operand) = decider.0.get_deciding_operand() {
            decider = (operand, &mut decider.1.operands[decider.0.operands.len() - 1]);
        }
        decider.1.decides = !std::ptr::eq(decider.0, verdict) && verdict.truth != Truth::Unknown;
        tree
    }

    fn build_subtree(verdict: &Verdict, scope: &Scope) -> Self {
        let reached = verdict.operands.iter().map(|operand| Self::build_subtree(operand, scope));
        let unreached = verdict.predicate.get_operands()[verdict.operands.len()..]
            .iter()
            .map(|operand| Self::new(operand.to_string(), None));
        let mut clause = Self {
            operands: reached.chain(unreached).collect(),
            ..Self::new(format_predicate_label(verdict.predicate), Some(verdict.truth))
        };
        match (&verdict.evidence, verdict.predicate) {
            (ClauseEvidence::Text { expected, lines, presence, page_text: page }, _) => {
                let (score, line) = lines.find_matching_line(expected, *presence);
                clause.score = Some(score);
                clause.frame_status = lines.is_from_ocr.then_some(Ok(()));
                clause.notes.extend(format_text_note(expected, *presence, score, line.map(|line| &**line)));
                clause.notes.extend(page.as_ref().and_then(|page| format_page_note(expected, *presence, line, page)));
            }
            (ClauseEvidence::Visual(visual_match), _) => {
                (clause.notes, clause.frame_status) = (visual_match.format_notes(), Some(Ok(())))
            }
            (ClauseEvidence::Unreadable(error), _) => clause.frame_status = Some(Err(*error)),
            (ClauseEvidence::Value(actual), Predicate::Equals { param: Some(param), value }) => {
                let is_near_miss =
                    actual.as_ref().zip(value.as_ref()).is_some_and(|(actual, value)| is_nearly_equal(actual, value));
                let origin = format_origin(scope, param);
                clause.notes.push(actual.as_ref().map_or(format!("{param} has no value"), |actual| {
                    format!("{param} is {} ({origin})", quote_text(actual))
                }));
                clause.notes.extend(is_near_miss.then(|| "it differs only by case or spaces".to_owned()));
            }
            _ => {}
        }
        clause
    }

    pub fn format_lines(&self) -> Vec<Line> {
        self.format_subtree(true)
    }

    /// Only the root of an unreached subtree is labelled "not reached".
    fn format_subtree(&self, is_parent_reached: bool) -> Vec<Line> {
        let (role, symbol) = get_truth_symbol(self.truth);
        let text_role = if self.truth.is_none() {
            TextRole::Muted
        } else if self.decides {
            TextRole::Strong
        } else {
            TextRole::Text
        };
        let mut head = Line::new(text_role, &self.clause).with_prefix(role, &format!("{symbol} "));
        head = match (self.truth, self.score.filter(|_| self.notes.is_empty())) {
            (None, _) if self.remark.is_empty() && is_parent_reached => {
                head.with_annotation(TextRole::Muted, "not reached")
            }
            (_, Some(score)) => head.with_annotation(TextRole::Muted, format_score(score)),
            _ => head,
        };
        head = head
            .with_annotation(TextRole::Muted, &self.remark)
            .with_annotation(TextRole::Accent, if self.decides { "◀ decides" } else { "" });
        let connector = if self.operands.is_empty() { "  " } else { "│ " };
        let note_role =
            if self.truth == Some(Truth::False) || self.decides { TextRole::Value } else { TextRole::Muted };
        let mut lines = vec![Line { hanging_indent: connector.to_owned(), ..head }];
        lines.extend(self.notes.iter().map(|note| Line::new(note_role, note).with_tree_prefix(connector, connector)));
        if let Some((score, note)) = self.score.filter(|score| *score < 1.0).zip(lines.get_mut(1)) {
            note.decoration = render_gauge(score);
        }
        for (index, operand) in self.operands.iter().enumerate() {
            let (first_prefix, continuation_prefix) =
                if index + 1 == self.operands.len() { ("╰ ", "  ") } else { ("├ ", "│ ") };
            lines.extend(operand.format_subtree(self.truth.is_some()).into_iter().enumerate().map(|(row, line)| {
                line.with_tree_prefix(if row == 0 { first_prefix } else { continuation_prefix }, continuation_prefix)
            }));
        }
        lines
    }
}

/// Renders `score`, from 0 to 1, as a bar with a tick at `THRESHOLD`.
fn render_gauge(score: f64) -> Vec<Span> {
    const CELLS: usize = 10;
    let filled = (score * CELLS as f64 + 1e-9) as usize;
    let tick = (SIMILARITY_THRESHOLD * CELLS as f64) as usize;
    let render_cell = |index| {
        if index < filled {
            Span::new(if filled < tick { TextRole::Bad } else { TextRole::Warning }, "■")
        } else {
            Span::new(TextRole::Muted, "·")
        }
    };
    (0..tick).map(render_cell).chain([Span::new(TextRole::Text, "│")]).chain((tick..CELLS).map(render_cell)).collect()
}

fn format_text_note(expected: &str, presence: TextPresence, score: f64, line: Option<&str>) -> Option<String> {
    let format_comparison = |sign| format!("{} {sign} {SIMILARITY_THRESHOLD:.2}", format_score(score));
    Some(match (presence, line.map(quote_text)) {
        (TextPresence::Absent, None) => "the screen has no text".to_owned(),
        (TextPresence::Absent, Some(line)) => format!("nearest {line} {}", format_comparison('<')),
        (TextPresence::Exact, Some(quoted_line))
            if line.is_some_and(|line| line != expected && !is_nearly_equal(line, expected)) =>
        {
            format!("in {quoted_line}")
        }
        (TextPresence::Exact, _) => return None,
        (TextPresence::SimilarLine, line) => {
            format!("loosely matches {} {}", line.unwrap_or_default(), format_comparison('≥'))
        }
        (TextPresence::LongSubstring, line) => {
            format!("most of it is in {} {}", line.unwrap_or("adjoining lines".to_owned()), format_comparison('≥'))
        }
    })
}

pub fn format_effect<V>(effect: &Effect<V>, format_value: impl Fn(&V) -> String) -> String {
    let key = effect
        .key
        .iter()
        .filter(|_| effect.selector.iter().all(|(field, _)| *field != effect.key_field))
        .map(|key| (&effect.key_field, key));
    let pairs: Vec<_> = effect
        .selector
        .iter()
        .map(|(field, value)| (field, value))
        .chain(key)
        .map(|(field, value)| format!("{field}={}", format_value(value)))
        .collect();
    let selector_suffix = if pairs.is_empty() { String::new() } else { format!(" with {}", pairs.join(", ")) };
    match effect.kind {
        EffectKind::FieldEquals => {
            format!(
                "{} is {} in the record{selector_suffix}",
                effect.field.as_deref().unwrap_or("no field"),
                effect.value.as_ref().map_or(quote_text(""), &format_value)
            )
        }
        EffectKind::RecordWritten if !effect.new_only => {
            format!("{}{selector_suffix}", format_count(effect.count, "record"))
        }
        EffectKind::RecordWritten => format!("{}{selector_suffix}", format_count(effect.count, "new record")),
        EffectKind::ExactNewSet => {
            format!("exactly the {} listed{selector_suffix}", format_count(effect.count, "new record"))
        }
    }
}

pub(super) fn format_fault(effect: &BoundEffect, finding: &EffectResult, fault: &EffectFault) -> String {
    let expected = if effect.kind == EffectKind::FieldEquals { 1 } else { effect.count };
    match fault {
        EffectFault::Unreadable => "the records could not be read".to_owned(),
        EffectFault::NoBaseline => {
            "the records could not be read beforehand, so new records cannot be identified".to_owned()
        }
        EffectFault::NoIdentity => {
            format!("some records have no {}, so new records cannot be identified", effect.identity_field)
        }
        EffectFault::Count => {
            format!("expected {}, found {}", format_count(expected, "record"), finding.counted_rows.len())
        }
        EffectFault::Field { actual: found } => format!(
            "expected {}, found {}",
            quote_text(effect.value.as_deref().unwrap_or("")),
            quote_text(&Secrets::mask_concealed_text(found))
        ),
        EffectFault::Lost(rows) => format!("{} vanished", format_count(rows.len(), "earlier record")),
        EffectFault::Changed(rows) => format!("{} changed", format_count(rows.len(), "other record")),
        EffectFault::Member { selector, expected_count: listed, actual_count: found } => {
            format!("expected {listed} with {}, found {found}", format_selector(selector))
        }
        EffectFault::Undeclared(rows) => format!("{} added but not listed", format_count(rows.len(), "record")),
    }
}

fn format_finding_notes(effect: &BoundEffect, finding: &EffectResult) -> Vec<String> {
    let format_sample = |rows: &[RecordRow]| {
        rows.iter().take(4).map(|row| format!("· {}", format_record(&row.record))).collect::<Vec<_>>()
    };
    let notes = finding.faults.iter().flat_map(|fault| {
        let rows: &[RecordRow] = match fault {
            EffectFault::Lost(rows) | EffectFault::Changed(rows) | EffectFault::Undeclared(rows) => rows,
            EffectFault::Count | EffectFault::Field { .. } => &finding.counted_rows,
            _ => &[],
        };
        std::iter::once(format_fault(effect, finding, fault)).chain(format_sample(rows))
    });
    notes.collect()
}
