//! A moment's check results, grouped by stage.

mod edited;
mod preview;
mod recorded;
mod section;

use self::edited::EditedMoment;
pub use self::preview::build_preview;
pub use self::section::Section;
use self::section::{CheckStage, list_state_checks};
use super::{Clause, MomentContext};
use crate::base::text::{format_count, quote_text};
use crate::engine::{
    CheckId, Control, Fact, FrameReadError, ModelCall, Rung, RungAttempt, Screen, ScreenSource, Secrets, StepStatus,
    Truth, Via,
};
use crate::program::State;
use crate::run::Setup;

/// Builds the section for a model call, with its highest-ranked candidates.
fn build_model_section(advice: &ModelCall) -> Section {
    const MAX_CANDIDATES: usize = 8;
    let mut ranked: Vec<_> = advice.candidates.iter().collect();
    ranked.sort_by(|(a, a_score), (b, b_score)| {
        (Some(b) == advice.get_chosen_control())
            .cmp(&(Some(a) == advice.get_chosen_control()))
            .then(b_score.unwrap_or(0.0).total_cmp(&a_score.unwrap_or(0.0)))
    });
    let build_clause = |(control, score): &&(Control, Option<f32>)| Clause {
        remark: score.map(|score| format!("{score:.2}")).unwrap_or_default(),
        ..Clause::new(quote_text(&control.label), Some((Some(control) == advice.get_chosen_control()).into()))
    };
    let abstention = advice.choice.as_ref().err().map(|reason| format!(" abstained: {reason}")).unwrap_or_default();
    Section {
        title: "model".to_owned(),
        remark: format!("call {} of {}", advice.number_and_budget[0], advice.number_and_budget[1]),
        clauses: ranked.iter().take(MAX_CANDIDATES).map(build_clause).collect(),
        caveat: Some(format!("of {}; {}{abstention}", format_count(ranked.len(), "control"), advice.model)),
        ..Section::default()
    }
}

impl MomentContext {
    /// Builds the sections, the cause first. Clauses that `current_setup` changes are evaluated too.
    pub fn build_sections(&self, current_setup: Option<&Setup>) -> Vec<Section> {
        let current_setup =
            current_setup.filter(|current_setup| current_setup.program.source.text != self.setup.program.source.text);
        let recorded_ids = self.list_checks(&self.setup, true);
        let edit = current_setup.map(|current_setup| EditedMoment::new(self, current_setup));
        let edited_ids = edit.as_ref().map(|edit| edit.context.list_checks(edit.setup, false)).unwrap_or_default();
        let mut stages: Vec<_> =
            recorded_ids.iter().chain(&edited_ids).map(|check_id| CheckStage::from_check_id(*check_id)).collect();
        stages.sort();
        stages.dedup();
        let cause = self.get_failure().and_then(|failure| failure.check_id).or(self.get_moment().get_undecided_check());
        let build_stage_section = |stage| {
            let filter_by_stage = |check_ids: &[CheckId]| {
                check_ids
                    .iter()
                    .copied()
                    .filter(|check_id| CheckStage::from_check_id(*check_id) == stage)
                    .collect::<Vec<_>>()
            };
            let recorded_ids = filter_by_stage(&recorded_ids);
            let edited_ids = filter_by_stage(&edited_ids);
            let state = recorded_ids
                .iter()
                .chain(&edited_ids)
                .find_map(|check_id| self.find_owner_state(&self.setup, *check_id));
            let first_judgement =
                recorded_ids.iter().find_map(|check_id| self.get_moment().find_check_result(*check_id));
            let screen = first_judgement.map_or(self.get_moment().get_last_screen(), |judgement| {
                self.get_moment().get_screen(judgement.screen_index)
            });
            let clauses: Vec<_> = recorded_ids.iter().map(|check_id| self.build_recorded_clause(*check_id)).collect();
            Section {
                cause: cause.map(CheckStage::from_check_id) == Some(stage),
                caveat: self.format_caveat(&clauses, screen),
                clauses,
                edited: edit
                    .as_ref()
                    .map(|edit| self.build_edited_clauses(edit, &recorded_ids, &edited_ids))
                    .unwrap_or_default(),
                ..stage.build_section(&self.setup.program, state)
            }
        };
        let mut sections: Vec<_> = stages
            .into_iter()
            .map(build_stage_section)
            .filter(|section| !section.clauses.is_empty() || !section.edited.is_empty())
            .collect();
        sections.splice(
            ..0,
            self.get_moment().find_model_call().map(build_model_section).into_iter().chain(self.build_tier_section()),
        );
        sections.sort_by_key(|section| (!section.cause, section.edited.is_empty()));
        sections
    }

    /// For a live app, builds the section that shows which tier the step used: API, DOM or visual.
    fn build_tier_section(&self) -> Option<Section> {
        let moment = self.get_moment();
        let step = self.get_state()?.get_step().filter(|_| self.setup.options.backend.is_live())?;
        let refusal = moment
            .facts
            .iter()
            .find_map(|fact| if let Fact::ApiUnavailable(reason) = fact { Some(&**reason) } else { None });
        let build_skipped_clause =
            |tier: Via, reason: &str| Clause { remark: reason.to_owned(), ..Clause::new(tier.get_name(), None) };
        let rung = self.find_resolution().map(|(rung, _)| rung);
        let (mut clauses, used_tier) = match rung {
            _ if self.uses_api_tier() && moment.status != Some(StepStatus::Deduplicated) => (Vec::new(), Via::Api),
            None if refusal.is_none() || !moment.has_acted() => return None,
            _ => {
                let api_clause = build_skipped_clause(
                    Via::Api,
                    refusal.unwrap_or(if step.api.is_some() { "not tried" } else { "the step has no binding" }),
                );
                let dom_failure = moment.facts.iter().find_map(|fact| match fact {
                    Fact::RungTried { check_id: CheckId::Target, attempt } if attempt.rung == Rung::Structural => {
                        Some(&**attempt)
                    }
                    _ => None,
                });
                match dom_failure.filter(|_| rung != Some(&Rung::Structural)).map(RungAttempt::format_result) {
                    Some(reason) => (vec![api_clause, build_skipped_clause(Via::Dom, &reason)], Via::Visual),
                    None => (vec![api_clause], Via::Dom),
                }
            }
        };
        clauses.push(Clause {
            remark: rung.map(Rung::to_string).unwrap_or_default(),
            ..Clause::new(used_tier.get_name(), Some(Truth::True))
        });
        Some(Section { title: "via".to_owned(), clauses, ..Section::default() })
    }

    /// Describes the source of the evidence for `clauses`, or why it is missing. Returns `None` if no caveat applies.
    pub fn format_caveat(&self, clauses: &[Clause], screen: &Screen) -> Option<String> {
        let all_clauses: Vec<_> = clauses.iter().flat_map(Clause::list_subtree).collect();
        let read_error = all_clauses
            .iter()
            .find_map(|clause| clause.frame_status?.err())
            .filter(|error| *error != FrameReadError::NotRecorded);
        let has_recorded_text =
            all_clauses.iter().any(|clause| clause.score.is_some() && clause.frame_status.is_none());
        match read_error {
            _ if has_recorded_text && screen.source == ScreenSource::HaltReport => {
                let read_error =
                    self.build_frame_reader(screen, &self.setup).and_then(|reader| reader.read_page().err());
                let suffix = read_error.map(|read_error| format!("; {}", read_error.get_message())).unwrap_or_default();
                Some(format!("derived from the report's text of the screen at the halt{suffix}"))
            }
            _ if has_recorded_text && self.has_masked_secret(screen) => {
                Some("a secret on this screen is masked, so scores may be inexact".to_owned())
            }
            Some(error) => Some(error.get_message().to_owned()),
            None if screen.get_ui_snapshot().is_some() => all_clauses
                .iter()
                .any(|clause| clause.frame_status.is_some() && clause.score.is_some())
                .then(|| "read by OCR, as the runtime does".to_owned()),
            None => all_clauses
                .iter()
                .any(|clause| clause.frame_status == Some(Ok(())))
                .then(|| "derived from the saved frame".to_owned()),
        }
    }

    fn has_masked_secret(&self, screen: &Screen) -> bool {
        !self.setup.program.secrets.is_empty()
            && screen.text.iter().flat_map(|text| text.get_lines()).any(|line| line.contains(Secrets::MASK))
    }

    fn find_owner_state<'s>(&self, setup: &'s Setup, check_id: CheckId) -> Option<&'s State> {
        setup.program.get_state(self.get_moment().get_check_owner(check_id)?)
    }

    /// Lists the state's checks under `setup`, and the other checks that the moment evaluated.
    fn list_checks(&self, setup: &Setup, include_evaluated: bool) -> Vec<CheckId> {
        let moment = self.get_moment();
        let stack_depth = moment.stack.frames.len() as u32;
        let state = moment.state.as_ref().and_then(|id| setup.program.get_state(id));
        // A loop or a call chooses its edge when its body returns, in a later moment.
        let mut check_ids = state
            .filter(|state| state.get_body_name().is_none())
            .map(|state| list_state_checks(&setup.program, state, stack_depth))
            .unwrap_or_default();
        // The API tier checks only the effects of its binding.
        if include_evaluated && self.uses_api_tier() {
            check_ids.retain(|check_id| matches!(check_id, CheckId::Edge { .. }));
        }
        for judgement in moment.iter_check_results() {
            let check_id = judgement.check_id;
            let is_routine = match check_id {
                CheckId::Detect(_) => judgement.truth == Truth::False,
                CheckId::Store => judgement.truth == Truth::True,
                _ => false,
            };
            match (check_id, self.find_owner_state(setup, check_id)) {
                _ if is_routine || check_ids.contains(&check_id) => {}
                (CheckId::Edge { depth, .. }, Some(caller))
                    if !list_state_checks(&setup.program, caller, depth).is_empty() && caller.get_step().is_none() =>
                {
                    check_ids.extend(
                        list_state_checks(&setup.program, caller, depth)
                            .into_iter()
                            .filter(|edge| !check_ids.contains(edge))
                            .collect::<Vec<_>>(),
                    );
                }
                _ if include_evaluated || self.resolve_check(setup, check_id).is_some() => check_ids.push(check_id),
                _ => {}
            }
        }
        check_ids
    }
}

impl Clause {
    pub(crate) fn list_subtree(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.operands.iter().flat_map(Self::list_subtree)).collect()
    }
}
