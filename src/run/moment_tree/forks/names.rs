//! The names of forks and checkpoints. They share one namespace, so that a name identifies either.

use crate::base::text::{format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, ForkId, Name, Result};
use crate::run::moment_tree::{NamedCheckpoint, Run};

/// A fork, or the index of a checkpoint in `Run::get_checkpoints`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NamedItem {
    Fork(ForkId),
    Checkpoint(usize),
}

impl Run {
    pub fn get_checkpoints(&self) -> &[NamedCheckpoint] {
        &self.metadata.checkpoints
    }

    /// True if the moment of `checkpoint` is also part of the current fork.
    pub fn contains_checkpoint(&self, checkpoint: &NamedCheckpoint) -> bool {
        checkpoint.moment <= self.get_head_id()
            && self.find_owner(checkpoint.fork, checkpoint.moment)
                == self.find_owner(self.metadata.fork, checkpoint.moment)
    }

    fn iter_names(&self) -> impl Iterator<Item = (&Name, NamedItem)> {
        let forks = self.iter_forks().filter_map(|(id, fork)| Some((fork.name.as_ref()?, NamedItem::Fork(id))));
        let checkpoints = self.metadata.checkpoints.iter().enumerate();
        forks.chain(checkpoints.map(|(index, checkpoint)| (&checkpoint.name, NamedItem::Checkpoint(index))))
    }

    fn find_named_item(&self, name: &str) -> Option<NamedItem> {
        self.iter_names().find(|(other_name, _)| ***other_name == *name).map(|(_, item)| item)
    }

    /// Resolves `selector`, which is a fork's number, or the name of a fork or a checkpoint.
    pub fn resolve_named_item(&self, selector: &str) -> Result<NamedItem> {
        if let Ok(number) = selector.parse() {
            return self.check_fork_exists(ForkId(number)).map(|()| NamedItem::Fork(ForkId(number)));
        }
        self.find_named_item(selector).ok_or_else(|| {
            let names: Vec<_> = self.iter_names().map(|(name, _)| &**name).collect();
            Error::new(ErrorKind::NotFound, format!("there is no fork or checkpoint {}", quote_text(selector)))
                .with_hint(format_suggestion(selector, names))
        })
    }

    /// Names the moment `moment_id`. An existing checkpoint with the same `name` is replaced.
    pub fn set_checkpoint(&mut self, name: Name, moment_id: u32) -> Result<()> {
        if let Some(NamedItem::Fork(_)) = self.find_named_item(&name) {
            return Err(build_taken_error(&name));
        }
        self.metadata.checkpoints.retain(|checkpoint| checkpoint.name != name);
        let position_override = self.get_position_override().filter(|_| moment_id == self.get_head_id());
        self.metadata.checkpoints.push(NamedCheckpoint {
            name,
            fork: self.metadata.fork,
            moment: moment_id,
            position_override,
        });
        self.persist_metadata()
    }

    pub fn rename_item(&mut self, item: NamedItem, name: Name) -> Result<()> {
        if self.find_named_item(&name).is_some_and(|other| other != item) {
            return Err(build_taken_error(&name));
        }
        match item {
            NamedItem::Fork(fork_id) => self.metadata.forks[fork_id.to_index()].name = Some(name),
            NamedItem::Checkpoint(index) => self.metadata.checkpoints[index].name = name,
        }
        self.persist_metadata()
    }

    pub fn delete_checkpoint(&mut self, index: usize) -> Result<NamedCheckpoint> {
        let checkpoint = self.metadata.checkpoints.remove(index);
        self.persist_metadata().map(|()| checkpoint)
    }

    fn persist_metadata(&mut self) -> Result<()> {
        self.is_metadata_dirty = true;
        self.persist_to_disk().and_then(|()| self.commit_changes())
    }
}

fn build_taken_error(name: &str) -> Error {
    Error::new(ErrorKind::Usage, format!("another fork or checkpoint is called {}", quote_text(name)))
        .with_hint("choose another name")
}
