//! The latest choice of edge before a halt, with the values that decided it.

use super::MomentContext;
use crate::engine::{CheckId, CheckSubject, Fact};

impl MomentContext {
    /// Describes the latest choice within the current row. With `may_read_screen`, a guard on the screen counts too.
    pub(super) fn describe_latest_choice(&self, may_read_screen: bool) -> Option<String> {
        let stack = &self.get_moment().stack;
        let row_depth = stack.find_outermost_row_index().map_or(0, |index| index + 1);
        let mut current_row = self
            .preceding
            .iter()
            .rev()
            .take_while(|context| context.get_moment().stack.shares_frames(stack, row_depth));
        current_row.find_map(|context| context.describe_choice(may_read_screen))
    }

    fn describe_choice(&self, may_read_screen: bool) -> Option<String> {
        let moment = self.get_moment();
        let is_relevant =
            |check_id: &CheckId| match self.resolve_check(&self.setup, *check_id).map(|check| check.subject) {
                Some(CheckSubject::Predicate(guard)) => {
                    matches!(check_id, CheckId::Edge { .. }) && (may_read_screen || !guard.reads_screen())
                }
                _ => false,
            };
        let edges: Vec<_> = moment.iter_check_results().map(|result| result.check_id).filter(is_relevant).collect();
        let owner = moment.get_check_owner(*edges.last()?)?;
        let target = moment.facts.iter().find_map(|fact| match fact {
            Fact::Transitioned { from, to } if from == owner => Some(to),
            _ => None,
        })?;
        Some(format!("{owner} chose {target} at #{}{}", self.moment_id, self.format_choice_reasons(&edges)))
    }
}
