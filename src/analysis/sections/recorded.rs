//! The recorded result of a check, with the details that can be derived from its evidence.

use super::section::build_edge_clause;
use crate::analysis::{Clause, MomentContext};
use crate::base::text::{format_count, format_list, quote_text};
use crate::engine::{
    Basis, Cause, CheckId, CheckSubject, Fact, HaltKind, Pause, ReportedFact, ResolvedCheck, Screen, StepStatus, Truth,
};

impl MomentContext {
    pub(super) fn build_recorded_clause(&self, check_id: CheckId) -> Clause {
        let clause = self.build_check_clause(check_id);
        let CheckId::Edge { index, .. } = check_id else { return clause.unwrap_or_default() };
        let state = self.find_owner_state(&self.setup, check_id).filter(|_| !self.setup.is_program_inferred());
        let are_previous_edges_false = || {
            (0..index).all(|index| {
                self.get_moment()
                    .find_check_result(with_edge_index(check_id, index))
                    .is_some_and(|judgement| judgement.truth == Truth::False)
            })
        };
        let has_left_state = self
            .get_moment()
            .facts
            .iter()
            .any(|fact| matches!(fact, Fact::Transitioned { from, .. } if Some(from) == self.get_moment().get_check_owner(check_id)));
        let truth = clause.as_ref().map_or_else(
            || {
                (has_left_state && self.get_moment().find_handled_failure().is_none() && are_previous_edges_false())
                    .then_some(Truth::True)
            },
            |clause| clause.truth,
        );
        build_edge_clause(state, index, clause, truth)
    }

    /// The clause has the recorded truth value. Evaluating the evidence again only adds details.
    fn build_check_clause(&self, check_id: CheckId) -> Option<Clause> {
        let moment = self.get_moment();
        let check = self.resolve_check(&self.setup, check_id);
        let scope = check_id.narrow_scope(self.get_scope());
        let dismissed_detection = moment.iter_check_results().find(|judgement| {
            judgement.check_id == check_id && matches!(check_id, CheckId::Detect(_)) && judgement.truth == Truth::True
        });
        let Some(judgement) = dismissed_detection.or(moment.find_check_result(check_id)) else {
            let check = check?;
            return Some(match (moment.get_pause(), moment.status) {
                (Some(Pause::Undecided(undecided_id)), _) if undecided_id == check_id => Clause {
                    remark: "undecided".to_owned(),
                    ..Clause::from_evaluation(check.subject, &self.evaluate_check(&self.setup, &check), &scope)
                },
                _ if self.get_failure().is_some_and(|failure| failure.check_id == Some(check_id))
                    && check_id == CheckId::Target =>
                {
                    Clause {
                        truth: Some(Truth::False),
                        remark: "refused".to_owned(),
                        notes: Vec::from_iter(self.describe_ambiguous_rows()),
                        ..Clause::from_subject(check.subject, &scope)
                    }
                }
                (_, Some(StepStatus::Ok)) if !matches!(check_id, CheckId::Edge { .. }) => {
                    Clause { remark: "not recorded".to_owned(), ..Clause::from_subject(check.subject, &scope) }
                }
                _ => Clause::from_subject(check.subject, &scope),
            });
        };
        let mut clause = match check {
            Some(check) if dismissed_detection.is_some() => Clause::from_subject(check.subject, &scope),
            Some(check) => Clause::from_evaluation(check.subject, &self.evaluate_check(&self.setup, &check), &scope),
            None => Clause::new("the predicate is not in the report", Some(Truth::Unknown)),
        };
        if clause
            .truth
            .is_some_and(|computed_truth| computed_truth != Truth::Unknown && computed_truth != judgement.truth)
            && judgement.basis != Basis::Forced
            && !self.has_masked_secret(moment.get_screen(judgement.screen_index))
        {
            clause.notes.push("the available evidence gives the opposite verdict; this is the recorded one".to_owned());
        }
        clause.truth = Some(judgement.truth);
        clause.basis = Some(judgement.basis);
        clause.remark = match judgement.basis {
            Basis::Evidence if judgement.poll_count > 1 => {
                format!(
                    "{} in {} s",
                    format_count(judgement.poll_count, "look"),
                    (judgement.wait_seconds * 100.0).round() / 100.0
                )
            }
            Basis::Forced => "forced".to_owned(),
            Basis::Assumed => "assumed".to_owned(),
            Basis::Recalled => "as recorded".to_owned(),
            Basis::Evidence | Basis::Reported => String::new(),
        };
        clause.notes.extend(self.build_notes(check_id, check, judgement.truth));
        Some(clause)
    }

    fn build_notes(&self, check_id: CheckId, check: Option<ResolvedCheck>, truth: Truth) -> Vec<String> {
        let moment = self.get_moment();
        let mut notes: Vec<_> = moment
            .facts
            .iter()
            .filter_map(|fact| match fact {
                Fact::Resolved { rung, point: [x, y], confidence, healed } if check_id == CheckId::Target => {
                    Some(format!(
                        "by {rung} at {x},{y}, confidence {confidence:.2}{}",
                        if *healed { "; healed" } else { "" }
                    ))
                }
                Fact::Reported(reported)
                    if let ReportedFact::EffectFinding { effect_index, message, .. } = &**reported
                        && check_id == CheckId::Effect(*effect_index) =>
                {
                    Some(format!("verifier: {}", message.text))
                }
                Fact::RungTried { check_id: fact_check_id, attempt } if *fact_check_id == check_id => {
                    Some(attempt.to_string())
                }
                Fact::IdentityChecked(result) if check_id == CheckId::Target => Some(result.format_note()),
                Fact::Note { check_id: Some(fact_check_id), text } if *fact_check_id == check_id => {
                    Some(text.to_string())
                }
                Fact::Compensated { deleted_count: deleted } if matches!(check_id, CheckId::Effect(_)) => {
                    Some(format!("compensation deleted {}", format_count(*deleted, "record")))
                }
                _ => None,
            })
            .collect();
        notes.extend(self.list_verifier_notes(check_id));
        if let Some(failure) = self.get_failure().filter(|failure| failure.check_id == Some(check_id)) {
            match check_id {
                CheckId::Expect(_) => notes.extend(self.describe_text_changes()),
                CheckId::Target if is_reported_identity_failure(&failure.cause) => {
                    notes.extend(self.describe_target_point().into_iter().chain(self.describe_target_row()))
                }
                CheckId::Target => notes.extend(self.describe_target_point()),
                CheckId::Wait => notes.push(self.describe_polls()),
                _ => {}
            }
        }
        let screen = moment.find_check_result(check_id).map(|judgement| moment.get_screen(judgement.screen_index));
        if let (Some(CheckSubject::Anchor(_)), Truth::False, Some(targets)) =
            (check.map(|check| check.subject), truth, screen.and_then(|screen| screen.targets.as_ref()))
        {
            notes.push(if targets.is_empty() {
                "the screen has no targets".to_owned()
            } else {
                format!("the screen has {}", format_list(targets.iter()))
            });
        }
        notes
    }

    /// Describes how the screen's text changed between the polls of a wait.
    fn describe_polls(&self) -> String {
        let moment = self.get_moment();
        let judgement = self.get_moment().find_check_result(CheckId::Wait);
        if judgement.is_none_or(|judgement| judgement.basis != Basis::Evidence) {
            return "its polls were not recorded; this is the last".to_owned();
        }
        let times = moment.facts.iter().filter_map(|fact| {
            if let Fact::ScreenChanged { elapsed_seconds: elapsed } = fact { Some(elapsed) } else { None }
        });
        let changes =
            moment.screens.windows(2).zip(times.skip(1)).filter(|(pair, _)| pair[0].text != pair[1].text).map(
                |(pair, elapsed)| {
                    let list_lines = |screen: &Screen| {
                        screen.text.iter().flat_map(|text| text.get_lines().to_vec()).collect::<Vec<_>>()
                    };
                    let appeared = format_list(
                        list_lines(&pair[1])
                            .iter()
                            .filter(|line| !list_lines(&pair[0]).contains(line))
                            .map(|line| quote_text(line)),
                    );
                    format!(
                        "at {} s {}",
                        (elapsed * 100.0).round() / 100.0,
                        if appeared.is_empty() { "text vanished".to_owned() } else { format!("{appeared} appeared") }
                    )
                },
            );
        Some(format_list(changes))
            .filter(|changes| !changes.is_empty())
            .unwrap_or_else(|| "the screen's text never changed meanwhile".to_owned())
    }
}

fn is_reported_identity_failure(cause: &Cause) -> bool {
    if let Cause::Identity(result) = cause {
        result.is_reported()
    } else {
        *cause == Cause::Unspecified(HaltKind::Identity)
    }
}

fn with_edge_index(check_id: CheckId, index: u32) -> CheckId {
    if let CheckId::Edge { depth, .. } = check_id { CheckId::Edge { depth, index } } else { check_id }
}
