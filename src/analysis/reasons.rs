//! The reasons for a check's result, formatted as parts of a sentence.

use super::clause::{format_score, is_nearly_equal};
use super::{Clause, MomentContext};
use crate::base::text::{format_list, quote_text};
use crate::engine::{
    Basis, CheckId, CheckSubject, ClauseEvidence, Evaluation, Failure, SIMILARITY_THRESHOLD, TextPresence, Truth,
    Verdict,
};
use crate::program::{PostconditionKind, Predicate};

impl MomentContext {
    pub(super) fn format_unmet_postconditions(&self) -> String {
        let judgements = (0..).map(CheckId::Expect).map_while(|check_id| self.get_moment().find_check_result(check_id));
        join_reasons(
            judgements
                .filter(|judgement| judgement.truth == Truth::False)
                .flat_map(|judgement| self.list_reasons(judgement.check_id))
                .collect(),
        )
    }

    /// Lists the edge checks of the state at which `failure` occurred. All of them were false.
    pub(super) fn list_false_edges(&self, failure: &Failure) -> Vec<CheckId> {
        let is_same_depth = |check_id: &CheckId| matches!((check_id, failure.check_id), (CheckId::Edge { depth, .. }, Some(CheckId::Edge { depth: failure_depth, .. })) if *depth == failure_depth);
        self.get_moment().iter_check_results().map(|judgement| judgement.check_id).filter(is_same_depth).collect()
    }

    pub(super) fn describe_no_transition(&self, failure: &Failure) -> String {
        let name = failure
            .check_id
            .and_then(|check_id| self.get_moment().get_check_owner(check_id))
            .map_or(self.get_state_name(), |id| id);
        let edges = self.list_false_edges(failure);
        let verdicts: Vec<_> = edges.iter().filter_map(|edge| self.reproduce_verdict(*edge)).collect();
        let causes: Vec<_> = verdicts.iter().flat_map(Verdict::list_causes).collect();
        let absent = causes.iter().map(|cause| match &cause.evidence {
            ClauseEvidence::Text { expected, presence: TextPresence::Absent, .. } => Some(quote_text(expected)),
            _ => None,
        });
        let absent =
            absent.collect::<Option<Vec<_>>>().filter(|texts| !texts.is_empty() && verdicts.len() == edges.len());
        let reason_suffix = match absent.and_then(|texts| Some((self.describe_last_screen()?, texts))) {
            Some((screen_summary, texts)) => format!(": {screen_summary}, and none of {}", format_list(texts)),
            None if !causes.iter().any(|cause| is_near_miss(cause)) => {
                join_reasons(edges.iter().flat_map(|edge| self.list_reasons(*edge)).collect())
            }
            None => self.format_choice_reasons(&edges),
        };
        format!("No edge of {name} matches{reason_suffix}")
    }

    /// Returns a colon and the values that decided `edges`, the near misses if there are any, or an empty string.
    pub(super) fn format_choice_reasons(&self, edges: &[CheckId]) -> String {
        let verdicts: Vec<_> = edges.iter().filter_map(|edge| self.reproduce_verdict(*edge)).collect();
        let mut causes: Vec<_> = verdicts.iter().flat_map(Verdict::list_causes).collect();
        if causes.iter().any(|cause| is_near_miss(cause)) {
            causes.retain(|cause| is_near_miss(cause));
        }
        join_reasons(causes.into_iter().map(describe_verdict).collect())
    }

    /// Returns the verdict of a predicate check if it was not forced and its evidence gives the recorded truth value.
    fn reproduce_verdict(&self, check_id: CheckId) -> Option<Verdict<'_>> {
        let judgement =
            self.get_moment().find_check_result(check_id).filter(|judgement| judgement.basis != Basis::Forced)?;
        match self.evaluate_check(&self.setup, &self.resolve_check(&self.setup, check_id)?) {
            Evaluation::Verdict(verdict) if verdict.truth == judgement.truth => Some(verdict),
            _ => None,
        }
    }

    pub(super) fn format_check_subject(&self, check_id: CheckId) -> String {
        let check = self.resolve_check(&self.setup, check_id);
        check.map_or("its target".to_owned(), |check| {
            Clause::from_subject(check.subject, &check_id.narrow_scope(self.get_scope())).clause
        })
    }

    /// Formats the label of the anchor that `check_id` searches for, or else the check's subject.
    pub(super) fn format_target_label(&self, check_id: Option<CheckId>) -> String {
        let Some(check_id) = check_id else { return "its target".to_owned() };
        match self.resolve_check(&self.setup, check_id).map(|check| check.subject) {
            Some(CheckSubject::Anchor(anchor)) => quote_text(&anchor.get_label()),
            _ => self.format_check_subject(check_id),
        }
    }

    /// Returns a colon and the reasons for the result of `check_id`, or an empty string if there are none.
    pub(super) fn format_reason_suffix(&self, check_id: CheckId) -> String {
        join_reasons(self.list_reasons(check_id))
    }

    pub(super) fn list_reasons(&self, check_id: CheckId) -> Vec<String> {
        if let Some((finding, _)) = self.find_reported_finding(check_id) {
            return vec![finding.summary.to_string()];
        }
        let judgement = self.get_moment().find_check_result(check_id);
        let Some(check) = self.resolve_check(&self.setup, check_id) else { return Vec::new() };
        match self.evaluate_check(&self.setup, &check) {
            _ if judgement.is_some_and(|judgement| judgement.basis == Basis::Forced) => {
                vec!["the user forced that verdict".to_owned()]
            }
            Evaluation::Verdict(_) if let Some(verdict) = self.reproduce_verdict(check_id) => {
                verdict.list_causes().into_iter().map(describe_verdict).collect()
            }
            Evaluation::Effect(..) if let Some(cause) = self.iter_live_notes(check_id).next() => vec![cause.to_owned()],
            _ if self.is_screen_readback(check_id) => self.list_verifier_notes(check_id),
            Evaluation::Effect(effect, result) => self.list_effect_reasons(check_id, &effect, &result),
            _ if let CheckSubject::Check(PostconditionKind::RegionStable(Some(expected))) = check.subject => {
                vec![
                    self.describe_region_change(expected)
                        .unwrap_or_else(|| format!("the region {} differs from the recording", expected.region)),
                ]
            }
            _ => vec![format!("{} is false", self.format_check_subject(check_id))],
        }
    }
}

fn is_near_miss(verdict: &Verdict) -> bool {
    matches!((&verdict.evidence, verdict.predicate), (ClauseEvidence::Value(Some(actual)), Predicate::Equals { value: Some(value), .. }) if is_nearly_equal(actual, value))
}

fn join_reasons(mut reasons: Vec<String>) -> String {
    // A reason that the previous one starts with, such as the same parameter's value, adds nothing.
    reasons.dedup_by(|reason, previous| previous.starts_with(&*reason));
    reasons.truncate(3);
    if reasons.is_empty() { String::new() } else { format!(": {}", reasons.join("; ")) }
}

fn describe_verdict(verdict: &Verdict) -> String {
    let predicate = verdict.predicate;
    let truth = if verdict.truth == Truth::True { "true" } else { "false" };
    match (&verdict.evidence, predicate) {
        (ClauseEvidence::Text { expected, lines, presence, .. }, _) => {
            let (score, line) = lines.find_matching_line(expected, *presence);
            match (presence, line.map(|line| quote_text(line))) {
                (TextPresence::Absent, Some(line)) => format!(
                    "{} is not on screen (the nearest line, {line}, scores {} of the {SIMILARITY_THRESHOLD:.2} needed)",
                    quote_text(expected),
                    format_score(score)
                ),
                (TextPresence::Absent, None) => format!("{} is not on screen", quote_text(expected)),
                (TextPresence::Exact, _) => format!("{} is on screen", quote_text(expected)),
                (_, line) => format!(
                    "{predicate} is {truth} because {} scores {}, and from {SIMILARITY_THRESHOLD:.2} text counts as present",
                    line.unwrap_or("the screen".to_owned()),
                    format_score(score)
                ),
            }
        }
        (ClauseEvidence::Value(None), Predicate::Equals { param: Some(param), .. }) => format!("{param} has no value"),
        (ClauseEvidence::Value(Some(actual)), Predicate::Equals { param: Some(param), value: Some(value) })
            if is_nearly_equal(actual, value) =>
        {
            format!(
                "{param} is {}, which differs from {} only by case or spaces",
                quote_text(actual),
                quote_text(value)
            )
        }
        (ClauseEvidence::Value(Some(actual)), Predicate::Equals { param: Some(param), .. }) => {
            format!("{param} is {}", quote_text(actual))
        }
        _ => format!("{predicate} is {truth}"),
    }
}
