//! The checks of the next state, evaluated before it runs.

use super::section::{CheckStage, Section, build_edge_clause, list_state_checks};
use crate::analysis::Clause;
use crate::engine::{CheckEvidence, CheckId, CheckSubject, Machine, RecordReadResult, Screen, Truth};
use crate::run::Setup;

/// Evaluates on `screen` those checks of the next state that need no input to be sent.
pub fn build_preview(setup: &Setup, machine: &Machine, screen: &Screen) -> Vec<Section> {
    let program = &setup.program;
    let Some(state) = machine
        .next_state
        .as_ref()
        .and_then(|id| program.get_state(id))
        .filter(|state| state.get_body_name().is_none())
    else {
        return Vec::new();
    };
    let evidence = CheckEvidence::from_screen(setup.build_scope(&machine.stack), screen, &RecordReadResult::Unobserved);
    let needs_live_page = |subject| matches!(subject, CheckSubject::Anchor(_)) && screen.get_ui_snapshot().is_some();
    let is_branch = matches!(state.kind, crate::program::StateKind::Branch);
    let mut sections: Vec<(CheckStage, Section)> = Vec::new();
    let mut is_edge_chosen = false;
    for check_id in list_state_checks(program, state, machine.stack.frames.len() as u32)
        .into_iter()
        .filter(|check_id| is_branch || check_id.is_before_action())
    {
        let clause = check_id.resolve_check(program, state).map(|check| match is_edge_chosen {
            true => Clause::from_subject(check.subject, &evidence.scope),
            false if needs_live_page(check.subject) => Clause {
                remark: "the DOM will be queried".to_owned(),
                ..Clause::from_subject(check.subject, &evidence.scope)
            },
            false => Clause::from_evaluation(check.subject, &evidence.evaluate_subject(check.subject), &evidence.scope),
        });
        let truth = clause.as_ref().map_or((!is_edge_chosen).then_some(Truth::True), |clause| clause.truth);
        let stage = CheckStage::from_check_id(check_id);
        if sections.last().is_none_or(|(last, _)| *last != stage) {
            sections.push((stage, stage.build_section(program, Some(state))));
        }
        is_edge_chosen |= is_branch && truth == Some(Truth::True);
        let clause = if let CheckId::Edge { index, .. } = check_id {
            Some(build_edge_clause(Some(state), index, clause, truth))
        } else {
            clause
        };
        if let (Some((_, section)), Some(clause)) = (sections.last_mut(), clause) {
            section.clauses.push(clause);
        }
    }
    sections.into_iter().map(|(_, section)| section).collect()
}
