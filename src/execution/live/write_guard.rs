//! A live fork's access to the ledger: finds the sent write that a step would repeat, and records intents and results.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;

use crate::base::Result;
use crate::ledger::{
    Ledger, LedgerReader, PendingWrite, RepeatableSteps, RunIdentity, Write, WriteId, WriteMatch, WriteMatcher,
    WriteOrigin,
};
use crate::run::{DataDirectory, Run, Setup, WriteList};

const IN_FLIGHT_POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A sent write that the pending one may repeat.
#[derive(Clone)]
pub(super) struct SentMatch {
    pub write: Write,
    pub origin: WriteOrigin,
    pub closeness: WriteMatch,
    /// True if the user has consented to sending it again, by `consent again` or by `--again`.
    pub is_waived: bool,
}

pub(super) struct WriteGuard {
    ledger: Ledger,
    data_directory: DataDirectory,
    pub index: WriteIndex,
}

/// The writes that may block the fork, as of one revision of the ledger.
pub(super) struct WriteIndex {
    pub run: RunIdentity,
    pub matcher: WriteMatcher,
    pub repeatable: RepeatableSteps,
    revision: i64,
    /// The number of each write in the run's local list.
    write_numbers: HashMap<WriteId, u32>,
    /// The writes that only the ledger has.
    external_writes: IndexMap<WriteId, Write>,
    /// The writes that the fork has sent or skipped.
    pub reached_ids: HashSet<WriteId>,
    /// The writes of the current row, in the order that the fork reached them.
    pub row_writes: Vec<u32>,
    /// The write that `consent again` has named.
    pub consented_id: Option<WriteId>,
    /// With `--again`: the writes of other runs that were sent before this time are waived.
    resend_time: Option<i64>,
}

impl WriteIndex {
    /// Applies the changes that this and other processes have made to the ledger.
    fn refresh_writes(&mut self, reader: LedgerReader, write_list: &mut WriteList) -> Result<()> {
        for write in reader.list_changed_writes(&self.run, &mut self.revision)? {
            if write.replaces.as_ref().is_some_and(|replaced| self.reached_ids.contains(replaced)) {
                self.reached_ids.insert(write.id.clone());
            }
            match self.write_numbers.get(&write.id) {
                Some(write_number) => write_list.replace_write(*write_number, write)?,
                None if write.blocks_run(&self.run) => drop(self.external_writes.insert(write.id.clone(), write)),
                None => drop(self.external_writes.shift_remove(&write.id)),
            }
        }
        Ok(())
    }

    /// Returns every write that blocks the run, with its relation to the fork.
    pub fn iter_blocking_writes<'w>(
        &'w self,
        write_list: &'w WriteList,
    ) -> impl Iterator<Item = (&'w Write, WriteOrigin)> {
        let writes = write_list.writes.iter().chain(self.external_writes.values());
        let blocking = writes.filter(|write| write.blocks_run(&self.run) && !self.repeatable.covers_write(write));
        blocking.map(|write| {
            let is_marked_in_row = || {
                write.disposition == crate::ledger::WriteDisposition::MarkedDone
                    && self
                        .write_numbers
                        .get(&write.id)
                        .is_some_and(|write_number| self.row_writes.contains(write_number))
            };
            let origin = match self.reached_ids.contains(&write.id) {
                true if is_marked_in_row() => WriteOrigin::MarkedInRow,
                true => WriteOrigin::Reached,
                false if write.sender.lineage == self.run.lineage => WriteOrigin::Prior,
                false => WriteOrigin::OtherRun,
            };
            (write, origin)
        })
    }

    /// Returns the closest match of `pending`. One that `--again` waives is returned only if there is no other.
    fn find_closest_match(&self, pending: &PendingWrite, write_list: &WriteList) -> Option<SentMatch> {
        let match_write = |(write, origin): (&Write, WriteOrigin)| {
            let closeness = self.matcher.match_write(write, origin, pending)?;
            let is_resent =
                origin == WriteOrigin::OtherRun && self.resend_time.is_some_and(|time| write.sent_at <= time);
            Some((is_resent, closeness, origin, write.sent_at, write.id.clone()))
        };
        let matches = self.iter_blocking_writes(write_list).filter_map(match_write);
        let (is_resent, closeness, origin, _, id) =
            matches.min_by_key(|candidate| (candidate.0, candidate.1, candidate.2, candidate.3))?;
        let write = self
            .write_numbers
            .get(&id)
            .and_then(|write_number| write_list.get_write(*write_number))
            .or(self.external_writes.get(&id))?
            .clone();
        Some(SentMatch { write, origin, closeness, is_waived: is_resent || self.consented_id == Some(id) })
    }
}

impl WriteGuard {
    /// Registers `history` in `ledger`, and loads the writes that block it under `setup`.
    pub fn new(mut ledger: Ledger, run: &mut Run, setup: &Setup, row_writes: Vec<u32>) -> Result<Self> {
        run.register_writes(&mut ledger)?;
        let index = WriteIndex {
            run: run.build_identity(setup),
            matcher: run.build_matcher(setup)?,
            repeatable: run.load_repeatable_steps(setup),
            revision: 0,
            write_numbers: run.iter_writes().map(|(write_number, write)| (write.id.clone(), write_number)).collect(),
            external_writes: IndexMap::new(),
            reached_ids: run.find_reached_writes()?,
            row_writes,
            consented_id: None,
            resend_time: run.get_resend_time(),
        };
        let mut guard = Self { ledger, data_directory: run.get_data_directory().clone(), index };
        guard.refresh_writes(&mut run.borrow_write_list().1)?;
        Ok(guard)
    }

    pub fn refresh_writes(&mut self, write_list: &mut WriteList) -> Result<()> {
        self.index.refresh_writes(self.ledger.get_reader(), write_list)
    }

    /// Returns the closest match of `pending`. If that is an input which another run is still sending, this waits for
    /// its result, or until `is_interrupted` returns true.
    pub fn find_match(
        &mut self,
        pending: &PendingWrite,
        write_list: &mut WriteList,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Option<SentMatch>> {
        loop {
            self.refresh_writes(write_list)?;
            let Some(sent_match) = self.index.find_closest_match(pending, write_list) else { return Ok(None) };
            let id = &sent_match.write.id;
            if !self.index.external_writes.contains_key(id) {
                return Ok(Some(sent_match));
            }
            // Cancelling an intent creates no revision, so a refresh does not report it.
            if self.ledger.get_reader().find_write(id)?.is_none() {
                self.index.external_writes.shift_remove(id);
            } else if self.data_directory.is_input_in_flight(&sent_match.write) && !is_interrupted() {
                std::thread::sleep(IN_FLIGHT_POLL_INTERVAL);
            } else {
                return Ok(Some(sent_match));
            }
        }
    }

    /// Returns the number of `write` in the run's local list, to which it is appended if only the ledger has it.
    pub fn assign_number(&mut self, write: &Write, write_list: &mut WriteList) -> Result<u32> {
        if let Some(write_number) = self.index.write_numbers.get(&write.id) {
            return Ok(*write_number);
        }
        let write_number = write_list.append_write(write.clone())?;
        self.index.external_writes.shift_remove(&write.id);
        self.index.write_numbers.insert(write.id.clone(), write_number);
        Ok(write_number)
    }

    /// Gives `write` an id, stores it on disk and returns its number. If `pending` has a match that is not waived,
    /// nothing is stored and the result is `None`.
    pub fn record_intent(
        &mut self,
        write: Write,
        pending: Option<&PendingWrite>,
        write_list: &mut WriteList,
    ) -> Result<Option<u32>> {
        let index = &mut self.index;
        let sent_at = jiff::Timestamp::now().as_microsecond();
        let write = Write { id: WriteId::generate_random(), sender: index.run.clone(), sent_at, ..write };
        let is_stored = self.ledger.record_intent(&write, |reader| {
            index.refresh_writes(reader, write_list)?;
            Ok(pending
                .and_then(|pending| index.find_closest_match(pending, write_list))
                .is_some_and(|sent_match| !sent_match.is_waived))
        })?;
        if is_stored { self.assign_number(&write, write_list).map(Some) } else { Ok(None) }
    }

    /// Deletes the latest intent, which proved not to be a write, and returns it.
    pub fn cancel_intent(&mut self, write_list: &mut WriteList) -> Result<Option<Write>> {
        let Some(write) = write_list.remove_last_write()? else { return Ok(None) };
        self.index.write_numbers.remove(&write.id);
        self.ledger.cancel_intent(&write.id).map(|()| Some(write))
    }

    /// Applies `update` to each of `writes`, in the ledger first and then in the run's local list.
    pub fn update_writes(
        &mut self,
        writes: &[Write],
        write_list: &mut WriteList,
        update: impl Fn(&mut Write),
    ) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        for write in self.ledger.update_writes(writes, update)? {
            if let Some(write_number) = self.index.write_numbers.get(&write.id) {
                write_list.replace_write(*write_number, write)?;
            }
        }
        Ok(())
    }

    pub fn update_numbered_writes(
        &mut self,
        write_numbers: &[u32],
        write_list: &mut WriteList,
        update: impl Fn(&mut Write),
    ) -> Result<()> {
        let writes: Vec<_> =
            write_numbers.iter().filter_map(|write_number| write_list.get_write(*write_number)).cloned().collect();
        self.update_writes(&writes, write_list, update)
    }

    /// Releases the writes of this run, and those of other runs that it skipped, so that they block no later run.
    pub fn record_run_success(&mut self, write_list: &mut WriteList) -> Result<()> {
        let index = &self.index;
        let released_at = jiff::Timestamp::now().as_microsecond();
        let is_releasable =
            |write: &&Write| write.sender.lineage == index.run.lineage || index.reached_ids.contains(&write.id);
        let writes: Vec<_> = write_list
            .writes
            .iter()
            .filter(is_releasable)
            .filter(|write| write.released_at.is_none())
            .cloned()
            .collect();
        self.update_writes(&writes, write_list, |write| write.released_at = Some(released_at))
    }
}
