//! Deleting forks, and finding the empty ones whose ids a new fork may take.

use crate::base::text::{format_count, format_list};
use crate::base::{Error, ErrorKind, ForkId, Result};
use crate::engine::Pause;
use crate::run::batch::MomentBatch;
use crate::run::moment_tree::{Fork, Run};
use crate::run::store::StoreKey;

impl Run {
    pub fn count_sent_writes(&self, fork_id: ForkId) -> usize {
        self.writes.iter().filter(|write| write.fork == fork_id).count()
    }

    /// Fails if `fork_id` is the first fork, has sent a write to a live app, or has moments that another fork shares.
    pub fn check_fork_deletable(&self, fork_id: ForkId) -> Result<()> {
        self.check_fork_exists(fork_id)?;
        let build_error =
            |reason: String| Error::new(ErrorKind::Refused, format!("fork {fork_id} cannot be deleted: {reason}"));
        let write_count = self.count_sent_writes(fork_id);
        if write_count > 0 {
            let error = build_error(format!("it has sent {} to a live app", format_count(write_count, "write")));
            return Err(error.with_hint("`writes` lists them"));
        }
        if self.metadata.forks[fork_id.to_index()].parent.is_none() {
            return Err(build_error("it is the first".to_owned()).with_hint("`flowstep runs remove` deletes the run"));
        }
        let is_dependent = |other_id: &ForkId| {
            *other_id > fork_id && self.list_fork_ancestry(*other_id).iter().any(|(id, _)| *id == fork_id)
        };
        let dependent_ids: Vec<_> = self.iter_forks().map(|(id, _)| id).filter(is_dependent).collect();
        if !dependent_ids.is_empty() {
            let error = build_error(format!("fork {} starts on it", format_list(dependent_ids)));
            return Err(error.with_hint("delete that first"));
        }
        Ok(())
    }

    /// Deletes `fork_id` with its moments and their checkpoints. If it is the current fork, its parent becomes current.
    pub fn delete_fork(&mut self, fork_id: ForkId) -> Result<()> {
        self.check_fork_deletable(fork_id)?;
        if fork_id == self.metadata.fork {
            self.switch_fork(self.get_fork().parent.unwrap_or_default())?;
        }
        self.erase_fork(fork_id)?;
        self.commit_changes()
    }

    /// `fork_id` must be deletable, and not current.
    pub(super) fn erase_fork(&mut self, fork_id: ForkId) -> Result<()> {
        let tombstone = Fork { is_deleted: true, ..Fork::default() };
        let Fork { parent, first, .. } = std::mem::replace(&mut self.metadata.forks[fork_id.to_index()], tombstone);
        for fork in self.metadata.forks.iter_mut().filter(|fork| fork.parent == Some(fork_id)) {
            fork.parent = parent;
        }
        self.metadata.checkpoints.retain(|checkpoint| checkpoint.fork != fork_id || checkpoint.moment < first);
        for checkpoint in self.metadata.checkpoints.iter_mut().filter(|checkpoint| checkpoint.fork == fork_id) {
            checkpoint.fork = parent.unwrap_or_default();
        }
        self.is_metadata_dirty = true;
        let mut keys = Vec::new();
        let (start, end) = (StoreKey::Outline(fork_id, 0), StoreKey::Outline(fork_id, u32::MAX));
        self.store.visit_keyed_range(start, end, |key, _| {
            if let Some(key @ StoreKey::Moments(_, first_id)) = StoreKey::from_outline_key(key) {
                keys.extend([StoreKey::Outline(fork_id, first_id), StoreKey::Changes(fork_id, first_id), key]);
            }
            Ok(())
        })?;
        if !keys.is_empty() {
            // The metadata is flushed first, so that a crash cannot leave a listed fork without its moments.
            self.close_batch()?;
            self.store.flush_to_disk()?;
        }
        self.batch_cache.get_mut().retain(|((owner_id, _), _)| *owner_id != fork_id);
        keys.into_iter().try_for_each(|key| self.store.remove_value(key))
    }

    /// True if no state has run on `fork_id`, and nothing refers to it. The open batch must be closed.
    pub(super) fn is_fork_empty(&self, fork_id: ForkId) -> Result<bool> {
        let metadata = &self.metadata;
        let fork = &metadata.forks[fork_id.to_index()];
        if fork.parent.is_none()
            || fork.name.is_some()
            || !fork.changes.is_empty()
            || metadata.checkpoints.iter().any(|checkpoint| checkpoint.fork == fork_id)
            || metadata.approvals.iter().any(|approval| approval.fork == fork_id)
            || self.store.contains_key(StoreKey::Outline(fork_id, fork.first.saturating_add(1)))?
        {
            return Ok(false);
        }
        let key = StoreKey::Moments(fork_id, fork.first);
        if self.store.contains_key(key)? {
            // `rewind` itself records a start moment or a pending retry, each in a separate batch.
            let moment = MomentBatch::from_bytes(&self.store.read_bytes(key)?)?.decode_entry(0)?.moment;
            let is_plain_retry = moment.get_pause() == Some(Pause::Retry) && moment.find_rejection().is_none();
            if moment.state.is_some() && !is_plain_retry {
                return Ok(false);
            }
        }
        Ok(self.check_fork_deletable(fork_id).is_ok())
    }
}
