//! The cause of a moment's result in a few words, for a list that names the step separately.

use super::MomentContext;
use crate::engine::HaltKind;

impl MomentContext {
    /// Returns the fact behind the moment's failure or else its summary, without a row or a full stop.
    pub fn format_headline(&self) -> String {
        let fact = self.get_failure().filter(|_| self.find_write_code().is_none()).and_then(|failure| {
            match (self.list_findings().first(), failure.get_halt_kind()) {
                (Some(finding), _) => Some(finding.format_clause()),
                (_, HaltKind::Guard | HaltKind::WaitTimeout | HaltKind::Postcondition)
                | (_, HaltKind::EffectRefuted | HaltKind::EffectIndeterminate) => {
                    self.list_reasons(failure.check_id?).into_iter().next()
                }
                _ => None,
            }
        });
        let doubts = self.write_tally.as_deref().and_then(super::write_report::describe_doubts);
        fact.or(doubts).unwrap_or_else(|| self.describe_result()).trim_end_matches('.').to_owned()
    }
}
