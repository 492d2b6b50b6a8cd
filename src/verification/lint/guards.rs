//! Lints for guards that are unsatisfiable, shadowed or ambiguous.

use crate::base::Name;
use crate::base::text::{format_suggestion, quote_text, to_compact_lowercase};
use crate::document::{Offset, Problem, Problems};
use crate::engine::{ScreenText, TextPresence};
use crate::program::{Predicate, Program, State, StateKind, StateSlot};
use crate::verification::decision_diagram::{Condition, DecisionDiagram};

/// The maximum number of one state's texts that are compared pairwise.
const MAX_COMPARED_TEXTS: usize = 64;

#[derive(Default)]
pub struct GuardLinter(DecisionDiagram);

fn get_clause_text(clause: &Predicate) -> Option<&Name> {
    if let Predicate::Text(text) | Predicate::TextAbsent(text) = clause { Some(text) } else { None }
}

fn is_loose_match(expected: &str, line: &Name) -> bool {
    matches!(
        ScreenText::new(vec![line.clone()]).compute_presence(expected),
        TextPresence::SimilarLine | TextPresence::LongSubstring
    )
}

/// Returns `text` with its last digit changed, or `None` if it does not end in a digit.
fn change_last_digit(text: &str) -> Option<Name> {
    let digit = text.chars().next_back()?.to_digit(10)?;
    Some(format!("{}{}", &text[..text.len() - 1], (digit + 9) % 10).into())
}

impl GuardLinter {
    pub fn lint_state(&mut self, program: &Program, state: &State, problems: &mut Problems) {
        if matches!(state.kind, StateKind::Decision(_))
            || state.iter_predicates().next().is_none() && state.edges.len() < 2
        {
            return;
        }
        let diagram = &mut self.0;
        let mut texts = Vec::new();
        for (slot, predicate, offset) in state.iter_predicates() {
            if diagram.build_condition(predicate, 0) == Condition::NEVER && !diagram.is_limit_exceeded {
                problems.add_problem(
                    Problem::new_warning("never_holds", offset, format!("`{predicate}` is never true"))
                        .with_hint("its clauses are empty, or contradict each other"),
                );
            }
            let leaves = predicate.list_leaves();
            leaves.iter().for_each(|clause| lint_compared_value(program, clause, offset, problems));
            texts.extend(leaves.into_iter().filter_map(get_clause_text).map(|text| (text, slot, offset)));
        }
        let mut unmatched = Condition::ALWAYS;
        for edge in &state.edges {
            let guard_condition =
                edge.guard.as_ref().map_or(Condition::ALWAYS, |guard| diagram.build_condition(guard, 0));
            if guard_condition != Condition::NEVER
                && diagram.build_and(guard_condition, unmatched) == Condition::NEVER
                && !diagram.is_limit_exceeded
            {
                let message = format!(
                    "the edge from `{}` to `{}` is never taken: an earlier edge matches whenever it does",
                    state.id, edge.target
                );
                problems.add_problem(
                    Problem::new_warning("shadowed_edge", edge.offset, message)
                        .with_hint("the first matching edge is taken, so put the narrower one first"),
                );
            }
            unmatched = diagram.build_and_not(unmatched, guard_condition);
        }
        lint_similar_texts(&texts[..texts.len().min(MAX_COMPARED_TEXTS)], problems);
    }
}

fn lint_compared_value(program: &Program, clause: &Predicate, offset: Offset, problems: &mut Problems) {
    let Predicate::Equals { param: Some(param), value: Some(value) } = clause else { return };
    let Some((spec, expected_type)) =
        program.param_specs.get(param).and_then(|spec| Some((spec, spec.describe_mismatch(value)?)))
    else {
        return;
    };
    let problem = Problem::new_warning(
        "never_holds",
        offset,
        format!("`{clause}` cannot be true, as `{param}` is {expected_type}"),
    );
    problems.add_problem(if spec.choices.is_empty() {
        problem
    } else {
        problem.with_hint(format_suggestion(value, spec.choices.iter().map(|choice| &**choice)))
    });
}

fn lint_similar_texts(texts: &[(&Name, StateSlot, Offset)], problems: &mut Problems) {
    for (index, (text, slot, offset)) in texts.iter().enumerate() {
        let is_other_edge =
            |other: &StateSlot| matches!((slot, other), (StateSlot::Edge(_), StateSlot::Edge(_))) && other != slot;
        let conflict = texts[..index].iter().find(|(previous, other, _)| {
            let contains_previous = is_other_edge(other)
                && to_compact_lowercase(text) != to_compact_lowercase(previous)
                && to_compact_lowercase(text).contains(&to_compact_lowercase(previous));
            contains_previous
                || (is_other_edge(other) || other == slot)
                    && (is_loose_match(previous, text) || is_loose_match(text, previous))
        });
        let (message, hint) = match (conflict, change_last_digit(text).filter(|other| is_loose_match(text, other))) {
            (Some((previous, ..)), _) => (
                format!("the tolerant match cannot distinguish {} from {}", quote_text(previous), quote_text(text)),
                "test for text that only one of the two screens has",
            ),
            (_, Some(other)) => (
                format!("the tolerant match confuses {} with {}", quote_text(&other), quote_text(text)),
                "text cannot distinguish similar records; use a parameter, or the anchor's identity check",
            ),
            _ => continue,
        };
        problems.add_problem(Problem::new_warning("lookalike_text", *offset, message).with_hint(hint));
    }
}
