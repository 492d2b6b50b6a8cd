//! Decides whether a write that was already sent may be skipped, by querying the system of record.

use super::live_backend::LiveBackend;
use super::write_guard::SentMatch;
use crate::base::Result;
use crate::base::text::{format_list, quote_text};
use crate::engine::RecordAccess;
use crate::engine::{BoundEffect, PriorWrite, Scope, Truth};
use crate::ledger::{RecordVersions, Write, WriteDisposition, WriteMatch, WriteOrigin, hash_rows};

/// Why a sent write cannot be treated as the pending one without the user's consent.
enum ConsentReason {
    OtherRun,
    EditedData,
    EditedLiteral,
    MarkedAtOtherStep,
    NoEffects,
    Unreadable(String),
    EditedEffects,
    NoBaseline,
    Unconfirmed,
}

fn format_values(write: &Write) -> String {
    format_list(write.list_display_values().into_iter().map(|value| quote_text(value)))
}

/// Builds the consent prompt for the write with this `write_number`.
pub(super) fn format_sent_write(write_number: u32, sent: &Write) -> String {
    let values = format_values(sent);
    let values = if values.is_empty() { values } else { format!(" with {values}") };
    format!("write {write_number} was sent before ({}){values}", sent.format_status())
}

impl ConsentReason {
    fn format_reason(&self, sent: &Write, pending: &Write) -> String {
        match self {
            Self::OtherRun => format!("the run {} sent it", sent.sender.run_id),
            Self::EditedData => {
                format!("this step has other values, which may be an edit of those: {}", format_values(pending))
            }
            Self::EditedLiteral => {
                format!("this step now sends {}", format_list(pending.values.iter().map(|value| quote_text(value))))
            }
            Self::MarkedAtOtherStep => {
                "it was marked done at another step, and may be this step's write too".to_owned()
            }
            Self::NoEffects => "it has no effects to verify against the records".to_owned(),
            Self::Unreadable(cause) => format!("the records cannot be read: {cause}"),
            Self::EditedEffects => "it had other effects, and the records do not show the current ones".to_owned(),
            Self::NoBaseline => "the records from before it are not known".to_owned(),
            Self::Unconfirmed => "the records do not confirm it now".to_owned(),
        }
    }
}

impl LiveBackend<'_> {
    /// Rebuilds the records that `effects` select, before `sent` and as last read, without those that later writes
    /// with the same effects added. Returns `None` if either version is unknown.
    fn rebuild_record_versions(&self, sent: &Write, effects: &[BoundEffect]) -> Option<RecordVersions> {
        let is_later_duplicate =
            |write: &&Write| write.sent_at > sent.sent_at && write.identity.has_same_effects(&sent.identity);
        let writes = self.runner.guard.index.iter_blocking_writes(&self.write_list).map(|(write, _)| write);
        let later_evidence: Vec<_> =
            writes.filter(is_later_duplicate).map(|write| self.runner.reveal_evidence(write)).collect();
        if later_evidence.iter().any(|evidence| evidence.get_changes().is_none()) {
            return None;
        }
        let excluded: Vec<_> = later_evidence.iter().flat_map(|evidence| evidence.iter_written_records()).collect();
        let selectors: Vec<_> = effects.iter().map(|effect| &effect.selector).collect();
        self.runner.reveal_evidence(sent).rebuild_versions(&sent.effects, &selectors, &self.runner.records, &excluded)
    }

    /// Checks `sent` against the records as last read. `effects` are those of the pending write. Returns the records
    /// that confirm it, if they do so for the first time.
    fn check_records(
        &self,
        sent: &Write,
        effects: &[BoundEffect],
        is_identical: bool,
    ) -> Result<Option<RecordVersions>, ConsentReason> {
        if effects.is_empty() {
            return Err(ConsentReason::NoEffects);
        }
        if let Some(cause) = &self.runner.read_error {
            return Err(ConsentReason::Unreadable(cause.clone()));
        }
        let was_confirmed = sent.get_verdict() == Some(Truth::True);
        if is_identical
            && was_confirmed
            && self.runner.reveal_evidence(sent).is_still_confirmed(effects, &self.runner.records)
        {
            return Ok(None);
        }
        match self.rebuild_record_versions(sent, effects) {
            Some(versions) if versions.confirms_effects(effects) => {
                Ok((is_identical && !was_confirmed).then_some(versions))
            }
            _ if !is_identical => Err(ConsentReason::EditedEffects),
            None if !was_confirmed => Err(ConsentReason::NoBaseline),
            _ => Err(ConsentReason::Unconfirmed),
        }
    }

    fn check_match(
        &mut self,
        sent_match: &SentMatch,
        pending: &Write,
    ) -> Result<Option<RecordVersions>, ConsentReason> {
        let sent = &sent_match.write;
        if self.runner.skip_limit.as_ref().is_some_and(|(id, limit)| *id == sent.id && sent_match.closeness <= *limit) {
            return Ok(None);
        }
        match (sent_match.origin, sent_match.closeness) {
            (_, WriteMatch::EditedData) => Err(ConsentReason::EditedData),
            (WriteOrigin::OtherRun, _) => Err(ConsentReason::OtherRun),
            (WriteOrigin::MarkedInRow, _) => Err(ConsentReason::MarkedAtOtherStep),
            (_, WriteMatch::EditedLiteral) => Err(ConsentReason::EditedLiteral),
            (_, WriteMatch::Identical) if sent.disposition == WriteDisposition::MarkedDone => Ok(None),
            (_, closeness) => {
                self.read_records();
                self.check_records(sent, &pending.effects, closeness == WriteMatch::Identical)
            }
        }
    }

    /// Decides between skipping `pending` and requesting consent, since it may repeat `sent_match`.
    pub(super) fn resolve_match(&mut self, sent_match: &SentMatch, pending: &Write) -> Result<PriorWrite> {
        let write_number = self.runner.guard.assign_number(&sent_match.write, &mut self.write_list)?;
        match self.check_match(sent_match, pending) {
            Ok(None) => {}
            Ok(Some(versions)) => self.record_late_confirmation(write_number, &versions)?,
            Err(consent_reason) => {
                let reason = consent_reason.format_reason(&sent_match.write, pending);
                return Ok(PriorWrite::Uncertain(
                    write_number,
                    format!("{}, and {reason}", format_sent_write(write_number, &sent_match.write)),
                ));
            }
        }
        Ok(PriorWrite::Confirmed(write_number))
    }

    fn record_late_confirmation(&mut self, write_number: u32, versions: &RecordVersions) -> Result<()> {
        let Some(write) = self.write_list.get_write(write_number) else { return Ok(()) };
        let evidence = self.runner.build_evidence(write, versions.list_changes(), Some(Truth::True));
        self.runner.guard.update_numbered_writes(&[write_number], &mut self.write_list, |write| {
            write.result.get_or_insert_default().verdict = Some(Truth::True);
            write.evidence = evidence.clone();
        })
    }

    /// Returns the writes of the row in `scope`, if any run once completed that row and the records confirm them all.
    pub(super) fn find_confirmed_row(&mut self, scope: &Scope) -> Option<Vec<Write>> {
        self.runner.guard.refresh_writes(&mut self.write_list).ok()?;
        self.read_records();
        let rows = hash_rows(scope);
        let is_in_row = |(write, origin): &(&Write, WriteOrigin)| {
            matches!(origin, WriteOrigin::Prior | WriteOrigin::OtherRun) && write.identity.get_rows().starts_with(&rows)
        };
        let writes = self.runner.guard.index.iter_blocking_writes(&self.write_list).filter(is_in_row);
        let writes: Vec<_> = writes.map(|(write, _)| write).collect();
        let has_inner_rows = writes.iter().any(|write| write.identity.get_rows() != rows);
        let completed_row = writes.first()?.completed_row.as_ref().filter(|_| !has_inner_rows)?;
        let check_write = |write: &Write| {
            let is_done = write.disposition == WriteDisposition::MarkedDone
                || self.check_records(write, &write.effects, true).is_ok();
            is_done.then(|| write.clone())
        };
        writes
            .iter()
            .copied()
            .filter(|write| write.completed_row.as_ref() == Some(completed_row))
            .map(check_write)
            .collect()
    }
}
