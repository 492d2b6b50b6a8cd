//! The clauses that an edit changed, evaluated on a recorded moment's evidence.

use std::sync::Arc;

use super::section::{CheckStage, build_edge_clause};
use crate::analysis::{Clause, MomentContext};
use crate::base::text::format_count;
use crate::engine::{CheckId, Truth};
use crate::run::{Setup, StateRenames};

/// A recorded moment, as an edited program sees it.
pub(super) struct EditedMoment<'s> {
    pub setup: &'s Setup,
    /// The moment, with the ids that its states have in the program of `setup`.
    pub context: MomentContext,
    renames: StateRenames,
}

impl<'s> EditedMoment<'s> {
    pub fn new(recorded: &MomentContext, setup: &'s Setup) -> Self {
        let renames = StateRenames::from_programs(&recorded.setup.program, &setup.program);
        let mut context = recorded.clone();
        let moment = &mut Arc::make_mut(&mut context.entry).moment;
        let callers = Arc::make_mut(&mut moment.stack).frames.iter_mut().map(|frame| &mut frame.caller);
        callers.chain(&mut moment.state).for_each(|id| *id = renames.get_new_id(id).clone());
        Self { setup, context, renames }
    }
}

impl MomentContext {
    pub(super) fn build_edited_clauses(
        &self,
        EditedMoment { setup: current_setup, context: edited_context, renames }: &EditedMoment,
        recorded_ids: &[CheckId],
        edited_ids: &[CheckId],
    ) -> Vec<Clause> {
        let find_edge_target = |context: &Self, setup: &Setup, check_id| match check_id {
            CheckId::Edge { index, .. } => Some(
                renames
                    .get_new_id(&context.find_owner_state(setup, check_id)?.edges.get(index as usize)?.target)
                    .clone(),
            ),
            _ => None,
        };
        let is_same = |old_id: CheckId, new_id: CheckId| {
            find_edge_target(self, &self.setup, old_id) == find_edge_target(edited_context, current_setup, new_id)
                && match (
                    self.setup.resolve_check(self.get_moment(), old_id),
                    current_setup.resolve_check(edited_context.get_moment(), new_id),
                ) {
                    (Some((old_check, old_scope)), Some((new_check, new_scope))) => {
                        new_check.is_equivalent(&new_scope, &old_check, &old_scope)
                    }
                    (old_check, new_check) => old_check.is_none() && new_check.is_none(),
                }
        };
        // In a program inferred from a report, only the failed stage has enough detail to compare.
        let is_comparable = |check_id: &CheckId| {
            !self.setup.is_program_inferred()
                || self.get_failure().is_some_and(|failure| {
                    failure.check_id.map(CheckStage::from_check_id) == Some(CheckStage::from_check_id(*check_id))
                })
        };
        let changed = edited_ids
            .iter()
            .copied()
            .filter(is_comparable)
            .filter(|new_id| !recorded_ids.iter().any(|old_id| is_same(*old_id, *new_id)));
        let evaluate_clause = |check_id: CheckId| {
            let scope = check_id.narrow_scope(current_setup.build_scope(&self.get_moment().stack));
            let clause = edited_context.resolve_check(current_setup, check_id).map(|check| {
                Clause::from_evaluation(check.subject, &self.evaluate_check(current_setup, &check), &scope)
            });
            let truth = clause.as_ref().map_or(Some(Truth::True), |clause| clause.truth);
            if let CheckId::Edge { index, .. } = check_id {
                build_edge_clause(edited_context.find_owner_state(current_setup, check_id), index, clause, truth)
            } else {
                clause.unwrap_or_default()
            }
        };
        let mut clauses: Vec<_> = changed.map(evaluate_clause).collect();
        let recorded_count =
            recorded_ids.iter().filter(|check_id| self.resolve_check(&self.setup, **check_id).is_some()).count();
        if clauses.is_empty() && edited_ids.len() < recorded_count {
            clauses.push(Clause {
                remark: "removed".to_owned(),
                ..Clause::new(format_count(recorded_count - edited_ids.len(), "check"), None)
            });
        }
        clauses
    }
}
