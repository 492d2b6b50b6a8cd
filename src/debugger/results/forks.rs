//! The tree of a run's forks and named checkpoints.

use std::sync::Arc;

use serde_json::{Value, json};

use super::list::{ActionMode, ListItem};
use crate::analysis::format_moment_status;
use crate::base::text::{format_count, quote_json};
use crate::base::{ForkId, Line, Name, TextRole};
use crate::run::{Fork, MomentEntry, NamedCheckpoint};

/// Deeper nodes are drawn at this depth, so that a long chain of forks leaves room for its text.
const MAX_TREE_DEPTH: usize = 6;

pub struct ForkEntry {
    pub id: ForkId,
    pub fork: Fork,
    /// The fork that recorded the moment that this one starts at.
    pub owner: Option<ForkId>,
    /// The name of the checkpoint that it starts at.
    pub checkpoint_name: Option<Name>,
    /// Descriptions of the commands and edits that it differs by.
    pub changes: Vec<String>,
    pub last_moment_id: u32,
    pub head: Arc<MomentEntry>,
    /// The number of writes that it has sent to a live app.
    pub write_count: usize,
    pub can_delete: bool,
}

pub struct CheckpointEntry {
    pub checkpoint: NamedCheckpoint,
    /// The fork that recorded its moment.
    pub owner: ForkId,
    pub entry: Arc<MomentEntry>,
}

pub struct ForkList {
    pub forks: Vec<ForkEntry>,
    pub current_fork: ForkId,
    pub checkpoints: Vec<CheckpointEntry>,
}

enum ForkTreeNode<'l> {
    Checkpoint(&'l CheckpointEntry),
    Fork(&'l ForkEntry),
}

impl CheckpointEntry {
    fn build_item(&self) -> ListItem {
        let name = &self.checkpoint.name;
        let machine = &self.entry.moment.machine_after;
        let next = machine.next_state.as_ref().map_or("the end".to_owned(), |id| format!("before {id}"));
        let row = machine.stack.get_row_path().format_label(", ", "");
        let line = Line::new(TextRole::Accent, "⚑ ")
            .with_span(TextRole::Value, name)
            .with_span(TextRole::Muted, format!("  #{}{row}, {next}", self.checkpoint.moment));
        ListItem::from_line(line)
            .with_default_action("go to", format!("goto {name}"), ActionMode::Run)
            .with_key_action('r', "rewind", format!("rewind {name}"), ActionMode::Run)
            .with_key_action('n', "rename", format!("rename {} ", quote_json(name)), ActionMode::CompleteInPlace)
            .with_key_action('d', "delete", format!("drop {}", quote_json(name)), ActionMode::Confirm)
    }
}

impl ForkEntry {
    fn get_start_moment_id(&self) -> u32 {
        self.fork.first.saturating_sub(1)
    }

    fn format_lines(&self, is_current: bool) -> Vec<Line> {
        let (role, status) = match &self.head.moment.stop {
            Some(_) => format_moment_status(&self.head.moment),
            None => (TextRole::Unknown, "paused".to_owned()),
        };
        let tags = [
            self.fork.name.as_ref().map(|name| (TextRole::Value, name.to_string())),
            is_current.then(|| (TextRole::Accent, "current".to_owned())),
            self.fork.forced.then(|| (TextRole::Warning, "forced".to_owned())),
            (self.write_count > 0)
                .then(|| (TextRole::Warning, format!("{} sent", format_count(self.write_count, "write")))),
        ];
        let title = tags
            .into_iter()
            .flatten()
            .fold(Line::new(TextRole::Strong, format!("fork {}", self.id)), |line, (role, tag)| {
                line.with_span(TextRole::Muted, " · ").with_span(role, tag)
            });
        let origin = match &self.checkpoint_name {
            _ if self.fork.imported && self.owner.is_none() => "as OpenAdapt ran it,".to_owned(),
            Some(name) => format!("from ⚑ {name}"),
            None if self.get_start_moment_id() == 0 => "from the start".to_owned(),
            None => format!("from #{}", self.get_start_moment_id()),
        };
        let row = self.head.moment.stack.get_row_path().format_label(", ", "");
        let state = self.head.moment.state.as_ref().map(|id| format!(", {id}")).unwrap_or_default();
        let extent = format!("{origin} to #{}{row}{state}", self.last_moment_id);
        let mut lines = vec![title.with_annotation(role, status), Line::new(TextRole::Muted, extent)];
        lines.extend((!self.changes.is_empty()).then(|| Line::new(TextRole::Text, self.changes.join("; "))));
        lines
    }

    fn build_item(&self, current_fork: ForkId) -> ListItem {
        let id = self.id;
        let is_current = id == current_fork;
        let mut item = ListItem { lines: self.format_lines(is_current), is_initial: is_current, ..ListItem::default() }
            .with_default_action("switch", format!("forks {id}"), ActionMode::Run)
            .with_key_action('n', "rename", format!("rename {id} "), ActionMode::CompleteInPlace);
        if let Some(other_id) = if is_current { self.fork.parent } else { Some(id) } {
            item = item.with_key_action('c', "compare", format!("diff @{other_id}"), ActionMode::Run);
        }
        // A deletion that will be refused needs no confirmation; its error gives the reason.
        let mode = if self.can_delete { ActionMode::Confirm } else { ActionMode::RunInPlace };
        item.with_key_action('d', "delete", format!("drop {id}"), mode)
    }
}

impl ForkList {
    /// Lists the checkpoints and the forks that start on the moments of `owner`, in the order of those moments.
    fn list_children(&self, owner: ForkId) -> Vec<ForkTreeNode<'_>> {
        let checkpoints = self.checkpoints.iter().filter(|entry| entry.owner == owner);
        let forks = self.forks.iter().filter(|entry| entry.owner == Some(owner));
        let mut children: Vec<_> =
            checkpoints.map(ForkTreeNode::Checkpoint).chain(forks.map(ForkTreeNode::Fork)).collect();
        children.sort_by_key(|child| match child {
            ForkTreeNode::Checkpoint(entry) => entry.checkpoint.moment,
            ForkTreeNode::Fork(entry) => entry.fork.first,
        });
        children
    }

    /// Lists the tree in depth-first order.
    pub fn list_items(&self) -> Vec<ListItem> {
        let roots = self.forks.iter().rev().filter(|entry| entry.owner.is_none());
        // Each node has the connectors of its first line, and those of its other lines.
        let mut pending: Vec<_> =
            roots.map(|entry| (ForkTreeNode::Fork(entry), String::new(), String::new())).collect();
        let mut items = Vec::new();
        while let Some((node, first_prefix, prefix)) = pending.pop() {
            let (mut item, children) = match node {
                ForkTreeNode::Checkpoint(entry) => (entry.build_item(), Vec::new()),
                ForkTreeNode::Fork(entry) => (entry.build_item(self.current_fork), self.list_children(entry.id)),
            };
            let detail_prefix = format!("{prefix}{}", if children.is_empty() { "  " } else { "│ " });
            for (line_index, line) in item.lines.iter_mut().enumerate() {
                let line_prefix = if line_index == 0 { &first_prefix } else { &detail_prefix };
                *line = std::mem::take(line).with_tree_prefix(line_prefix, &detail_prefix);
            }
            items.push(item);
            let prefix: String = prefix.chars().take(2 * MAX_TREE_DEPTH).collect();
            pending.extend(children.into_iter().rev().enumerate().map(|(index_from_end, child)| {
                let (connector, continuation) = if index_from_end == 0 { ("╰ ", "  ") } else { ("├ ", "│ ") };
                (child, format!("{prefix}{connector}"), format!("{prefix}{continuation}"))
            }));
        }
        items
    }

    pub fn build_json(&self) -> Value {
        let forks = self.forks.iter().map(|entry| {
            let fork = &entry.fork;
            json!({
                "fork": entry.id, "name": fork.name, "parent": fork.parent, "first": fork.first,
                "checkpoint": entry.checkpoint_name, "changes": entry.changes, "moments": entry.last_moment_id,
                "outcome": entry.head.moment.get_outcome().0, "forced": fork.forced, "writes": entry.write_count,
                "current": entry.id == self.current_fork,
            })
        });
        let checkpoints = self.checkpoints.iter().map(|CheckpointEntry { checkpoint, .. }| {
            json!({"name": checkpoint.name, "fork": checkpoint.fork, "moment": checkpoint.moment})
        });
        json!({"forks": forks.collect::<Vec<_>>(), "checkpoints": checkpoints.collect::<Vec<_>>()})
    }
}
