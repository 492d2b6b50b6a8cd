//! The tree of a run's forks, and the position at a fork's head.

mod deletion;
mod names;

use std::cell::OnceCell;
use std::sync::Arc;

pub use self::names::NamedItem;
use super::{Fork, Run};
use crate::base::text::format_list;
use crate::base::{Error, ErrorKind, ForkId, Result, SetupId};
use crate::engine::Machine;
use crate::run::batch::MomentBatch;
use crate::run::fork_index::ForkIndex;
use crate::run::store::{StoreKey, build_corruption_error};
use crate::run::{ForkChange, MomentEntry};

/// A fork stores only its first changes, since those distinguish it from its parent.
const MAX_FORK_CHANGES: usize = 16;

impl Run {
    pub fn get_fork_id(&self) -> ForkId {
        self.metadata.fork
    }

    /// Yields the forks that are not deleted, oldest first.
    pub fn iter_forks(&self) -> impl Iterator<Item = (ForkId, &Fork)> {
        ForkId::iter_all().zip(&self.metadata.forks).filter(|(_, fork)| !fork.is_deleted)
    }

    fn check_fork_exists(&self, fork_id: ForkId) -> Result<()> {
        if self.metadata.forks.get(fork_id.to_index()).is_none_or(|fork| fork.is_deleted) {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no fork {fork_id}"))
                .with_hint(format!("choose from: {}", format_list(self.iter_forks().map(|(id, _)| id)))));
        }
        Ok(())
    }

    pub fn record_fork_change(&mut self, change: ForkChange) -> Result<()> {
        let changes = &self.get_fork().changes;
        if changes.len() >= MAX_FORK_CHANGES || changes.contains(&change) {
            return Ok(());
        }
        self.get_fork_mut().changes.push(change);
        self.commit_changes()
    }

    pub fn mark_forced(&mut self) {
        self.get_fork_mut().forced = true;
    }

    /// Starts a fork that shares the moments before `first_id` with the current fork. It replaces an empty fork, if
    /// there is one whose id is higher than its parent's.
    pub(crate) fn create_fork(&mut self, first_id: u32) -> Result<()> {
        self.persist_to_disk()?;
        let is_forced = |fork: &(ForkId, u32)| self.metadata.forks[fork.0.to_index()].forced;
        let forced = self
            .list_fork_ancestry(self.metadata.fork)
            .iter()
            .filter(|(fork_id, _)| self.metadata.forks[fork_id.to_index()].first < first_id)
            .any(is_forced);
        self.truncate_fork(first_id)?;
        let current_id = self.metadata.fork;
        let mut fork_id = ForkId::from_index(self.metadata.forks.len());
        for (candidate_id, _) in self.iter_forks().filter(|(id, _)| *id >= current_id) {
            if self.is_fork_empty(candidate_id)? {
                fork_id = candidate_id;
                break;
            }
        }
        if fork_id == current_id {
            self.metadata.fork = self.get_fork().parent.unwrap_or_default();
        }
        let fork = Fork { parent: Some(self.metadata.fork), first: first_id, forced, ..Fork::default() };
        if fork_id.to_index() < self.metadata.forks.len() {
            self.erase_fork(fork_id)?;
            self.metadata.forks[fork_id.to_index()] = fork;
        } else {
            self.metadata.forks.push(fork);
        }
        self.metadata.fork = fork_id;
        self.is_metadata_dirty = true;
        Ok(())
    }

    /// Makes `fork_id` the current fork.
    pub fn switch_fork(&mut self, fork_id: ForkId) -> Result<()> {
        self.close_batch()?;
        self.load_fork(fork_id)
    }

    /// Returns a read-only copy of the run with `fork_id` as its current fork.
    pub fn open_fork_view(&self, fork_id: ForkId) -> Result<Self> {
        let mut view = Self {
            vision_cache: self.vision_cache.clone(),
            run_files: self.run_files.clone(),
            read_only_error: self.read_only_error.clone(),
            ..Self::from_parts(self.data_directory.clone(), self.store.clone(), self.metadata.clone())
        };
        view.load_fork(fork_id).map(|()| view)
    }

    /// Makes the current fork the one that the run opens on.
    pub fn set_default_fork(&mut self) -> Result<()> {
        self.is_metadata_dirty = true;
        self.commit_changes()
    }

    /// Returns the forks that `target_id` takes moments from, oldest first, each with its exclusive end moment id.
    fn list_fork_ancestry(&self, target_id: ForkId) -> Vec<(ForkId, u32)> {
        let find_parent = |&(id, end): &(ForkId, u32)| {
            let fork = &self.metadata.forks[id.to_index()];
            fork.parent
                .filter(|parent| (ForkId::FIRST..id).contains(parent))
                .map(|parent| (parent, end.min(fork.first)))
        };
        let mut ancestry: Vec<_> = std::iter::successors(Some((target_id, u32::MAX)), find_parent)
            .filter(|(id, end)| self.metadata.forks[id.to_index()].first < *end)
            .collect();
        ancestry.reverse();
        ancestry
    }

    /// Returns the fork that recorded the moment `moment_id` of the fork `fork_id`.
    pub fn find_owner(&self, fork_id: ForkId, moment_id: u32) -> ForkId {
        self.list_fork_ancestry(fork_id).into_iter().find(|(_, end)| moment_id < *end).map_or(fork_id, |(id, _)| id)
    }

    fn read_fork_index(&self, fork_id: ForkId) -> Result<ForkIndex> {
        self.check_fork_exists(fork_id)?;
        let mut fork_index = ForkIndex::default();
        for (id, end) in self.list_fork_ancestry(fork_id) {
            self.store.visit_range(StoreKey::Outline(id, 0), StoreKey::Outline(id, end), |outline| {
                postcard::from_bytes(outline)
                    .map(|outline| fork_index.append_outline(id, outline))
                    .map_err(build_corruption_error)
            })?;
            fork_index.truncate_moments(end.min(fork_index.len()));
        }
        Ok(fork_index)
    }

    pub(super) fn load_fork(&mut self, fork_id: ForkId) -> Result<()> {
        let fork_index = self.read_fork_index(fork_id)?;
        let head = self.read_from_last_batch(&fork_index, fork_index.len().saturating_sub(1))?;
        self.fork_index = fork_index;
        self.head = Arc::new(head);
        self.records = OnceCell::new();
        self.metadata.fork = fork_id;
        Ok(())
    }

    fn read_from_last_batch(&self, fork_index: &ForkIndex, moment_id: u32) -> Result<MomentEntry> {
        let &(fork_id, first_id) =
            fork_index.batches.last().ok_or_else(|| build_corruption_error("it has no moments"))?;
        MomentBatch::from_bytes(&self.store.read_bytes(StoreKey::Moments(fork_id, first_id))?)?
            .decode_entry(moment_id - first_id)
    }

    /// Returns the id and the entry of the head of the fork `fork_id`.
    pub fn load_fork_head(&self, fork_id: ForkId) -> Result<(u32, Arc<MomentEntry>)> {
        if fork_id == self.metadata.fork {
            return Ok((self.get_head_id(), self.head.clone()));
        }
        let fork_index = self.read_fork_index(fork_id)?;
        let head_id = fork_index.len().saturating_sub(1);
        Ok((head_id, Arc::new(self.read_from_last_batch(&fork_index, head_id)?)))
    }

    /// The moments of the run's first fork.
    pub(crate) fn load_first_fork(&self) -> Result<Vec<MomentEntry>> {
        let mut entries = Vec::new();
        self.store.visit_range(StoreKey::Moments(ForkId::FIRST, 0), StoreKey::Moments(ForkId(2), 0), |bytes| {
            let batch = MomentBatch::from_bytes(bytes)?;
            (0..batch.len()).try_for_each(|index| batch.decode_entry(index).map(|entry| entries.push(entry)))
        })?;
        Ok(entries)
    }

    /// Returns the machine that the next moment starts from, preceded by the id of its setup.
    pub fn get_position(&self) -> (SetupId, &Machine) {
        match &self.get_fork().position_override {
            Some((moment_count, setup_id, machine)) if *moment_count == self.fork_index.len() => (*setup_id, machine),
            _ => (self.head.setup_id, &self.head.moment.machine_after),
        }
    }

    /// Returns the position, if it differs from the head's checkpoint.
    pub(crate) fn get_position_override(&self) -> Option<(SetupId, Machine)> {
        let (setup_id, machine) = self.get_position();
        (*machine != self.head.moment.machine_after).then(|| (setup_id, machine.clone()))
    }

    pub(crate) fn set_position_override(&mut self, setup_id: SetupId, machine: Machine) {
        self.get_fork_mut().position_override = Some((self.fork_index.len(), setup_id, machine));
    }
}
