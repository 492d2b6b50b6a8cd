//! Single changes that would have reversed the result of a failed check.

use super::clause::is_nearly_equal;
use super::{MomentContext, TargetControl};
use crate::base::text::{find_closest_match, quote_json, quote_text};
use crate::base::{Name, Result};
use crate::engine::{CheckId, CheckSubject, ClauseEvidence, Evaluation, HaltKind, TextPresence, Verdict};
use crate::program::{Predicate, ProgramEditor, StateKind, StateSlot};

/// Below this similarity, the nearest line counts as a different text rather than a typo.
const MIN_TYPO_SIMILARITY: f64 = 0.7;

pub struct Fix {
    pub description: String,
    /// The id of the state to edit and the change, or `None` if the fix requires a manual decision.
    change: Option<(Name, FixChange)>,
}

enum FixChange {
    ReplaceText { slot: StateSlot, old: Name, new: Name },
    SetMaxIterations(usize),
    Retarget(Box<TargetControl>),
}

impl Fix {
    pub fn can_be_applied(&self) -> bool {
        self.change.is_some()
    }

    /// Applies the change to `edit`, and returns a description of it.
    pub fn apply_change(&self, edit: &mut ProgramEditor) -> Result<String> {
        match &self.change {
            Some((state, FixChange::ReplaceText { slot, old, new })) => edit
                .replace_text(state, *slot, old, new)
                .map(|()| format!("{} is now {} in {state}", quote_text(old), quote_text(new))),
            Some((state, FixChange::SetMaxIterations(row_count))) => edit
                .set_value(&edit.build_path(state, &["loop", "max_iterations"])?, &(*row_count).into())
                .map(|()| format!("{state} now takes {row_count} rows")),
            Some((state, FixChange::Retarget(target))) => target.assign_to_step(state, edit),
            None => Ok(String::new()),
        }
    }
}

impl MomentContext {
    pub fn list_fixes(&self) -> Vec<Fix> {
        if let (Some(control), Some(state)) = (
            self.get_moment().find_model_call().and_then(|advice| advice.get_chosen_control()),
            &self.get_moment().state,
        ) {
            let target =
                TargetControl::new(control, self.get_moment().get_screen_before_action(), self.build_reader_before());
            let description =
                format!("With {} as its anchor, the step would need no model.", quote_text(&control.label));
            return vec![Fix { description, change: Some((state.clone(), FixChange::Retarget(Box::new(target)))) }];
        }
        let Some(failure) = self.get_failure() else { return Vec::new() };
        if let (HaltKind::LoopBound, Some(state @ crate::program::State { kind: StateKind::Loop(spec), .. })) =
            (failure.get_halt_kind(), self.get_state())
        {
            let row_count = self.setup.get_worklist(&spec.relation).map_or(0, |worklist| worklist.len());
            let change = Some((state.id.clone(), FixChange::SetMaxIterations(row_count)));
            return vec![Fix { description: format!("The loop would run with max_iterations {row_count}."), change }];
        }
        let check_ids = if failure.get_halt_kind() == HaltKind::NoTransition {
            self.list_false_edges(failure)
        } else {
            Vec::from_iter(failure.check_id)
        };
        let mut fixes: Vec<_> = check_ids.into_iter().flat_map(|check_id| self.list_check_fixes(check_id)).collect();
        fixes.dedup_by(|a, b| a.description == b.description);
        fixes
    }

    fn list_check_fixes(&self, check_id: CheckId) -> Vec<Fix> {
        let Some(check) = self.resolve_check(&self.setup, check_id) else { return Vec::new() };
        let build_fix = |(description, replacement): (String, Option<(Name, Name)>)| {
            let change =
                replacement.zip(check_id.to_slot()).map(|((old, new), slot)| FixChange::ReplaceText { slot, old, new });
            Fix { description, change: self.get_moment().get_check_owner(check_id).cloned().zip(change) }
        };
        match (self.evaluate_check(&self.setup, &check), check.subject) {
            (Evaluation::Verdict(verdict), _) => {
                verdict.list_causes().into_iter().filter_map(suggest_clause_fix).map(build_fix).collect()
            }
            (Evaluation::Target(None), CheckSubject::Anchor(anchor)) => {
                let targets = self
                    .get_moment()
                    .get_last_screen()
                    .targets
                    .iter()
                    .flat_map(|targets| targets.iter().map(|target| &**target));
                let closest_target = find_closest_match(&anchor.get_label(), targets);
                Vec::from_iter(closest_target.map(|target| {
                    build_fix((
                        format!("The anchor {} would be found.", quote_text(target)),
                        Some((anchor.get_label(), target.into())),
                    ))
                }))
            }
            _ => Vec::new(),
        }
    }
}

/// Returns the description of a change that would reverse `verdict`, and the old and new text if it is a replacement.
fn suggest_clause_fix(verdict: &Verdict) -> Option<(String, Option<(Name, Name)>)> {
    match (&verdict.evidence, verdict.predicate) {
        (ClauseEvidence::Text { expected, lines, presence: TextPresence::Absent, .. }, Predicate::Text(_)) => {
            let (line, _) = lines.find_nearest_line(expected).filter(|(_, score)| *score >= MIN_TYPO_SIMILARITY)?;
            Some((
                format!("That clause would be true as text {}.", quote_json(line)),
                Some((expected.clone(), line.clone())),
            ))
        }
        (
            ClauseEvidence::Text {
                expected,
                lines,
                presence: presence @ (TextPresence::SimilarLine | TextPresence::LongSubstring),
                ..
            },
            _,
        ) => lines
            .find_matching_line(expected, *presence)
            .1
            .map(|line| (format!("Test for text that is less similar to {}.", quote_text(line)), None)),
        (ClauseEvidence::Value(Some(actual)), Predicate::Equals { param: Some(param), value: Some(value) })
            if is_nearly_equal(actual, value) =>
        {
            Some((format!("That clause would be true after `set {param}={value}`."), None))
        }
        _ => None,
    }
}

/// Formats `fixes` as advice, with the `fix` command for each one that can be applied automatically.
pub fn format_fix_advice(fixes: &[Fix]) -> Vec<String> {
    let has_multiple_fixes = fixes.iter().filter(|fix| fix.can_be_applied()).count() > 1;
    let mut fix_numbers = 1..;
    let format_advice = |fix: &Fix| match fix.can_be_applied().then(|| fix_numbers.next()).flatten() {
        Some(fix_number) if has_multiple_fixes => format!("{} `fix {fix_number}` makes that edit.", fix.description),
        Some(_) => format!("{} `fix` makes that edit.", fix.description),
        None => fix.description.clone(),
    };
    fixes.iter().map(format_advice).collect()
}
