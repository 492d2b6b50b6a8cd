//! The text and the record ids of a row in an accessibility tree, as the runtime derives them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use atspi::Role;
use regex_lite::Regex;

use super::tree::{AccessibleTree, is_row_role, normalize_space};
use crate::drivers::{EqualRow, RowDescription};

/// How many levels above a target its row may be, the target included.
const MAX_ROW_DISTANCE: usize = 8;
const MAX_ROW_COUNT: usize = 2000;
const MAX_ID_LENGTH: usize = 256;

/// Matches an id that spells a position, such as `row-3`, `r2c1` or `0.4`.
static POSITION_PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "row|item|idx|index|cell|col|column|line|pos|position|listviewitem|node|child";
    let (start, gap, end) = ("(?:^|[^a-z0-9])", "[^a-z0-9]", "(?:$|[^a-z0-9])");
    let token = format!(r"{start}(?:(?:{words}){gap}*\d+|[rc]{gap}+\d+|r\d+c\d+){end}");
    Regex::new(&format!(r"(?i){token}|^{gap}*\d{{1,3}}(?:{gap}+\d{{1,3}})+{gap}*$")).ok()
});

/// True if `id` only spells a position, or its one number is that of the row at `row_index`.
fn is_positional_id(id: &str, row_index: usize) -> bool {
    let number = id.trim_matches(|character: char| !character.is_ascii_digit()).parse::<usize>();
    number.is_ok_and(|number| (row_index..=row_index + 1).contains(&number))
        || POSITION_PATTERN.as_ref().is_some_and(|pattern| pattern.is_match(id))
}

impl AccessibleTree {
    /// Joins the names and the texts of a row's children, without the child at `excluded_position`.
    fn format_row_text(&self, row: usize, excluded_position: usize) -> String {
        let children = self.iter_children(row).enumerate().filter(|(position, _)| *position != excluded_position);
        let parts = children.flat_map(|(_, child)| {
            let node = &self.nodes[child];
            let text = normalize_space(&node.text);
            [node.name.to_string(), if *text == *node.name { String::new() } else { text }]
        });
        normalize_space(&parts.collect::<Vec<_>>().join(" "))
    }

    /// Lists the ids of `row` and of the nodes on `path`, which has the position of each among its siblings.
    fn format_record_key(&self, row: usize, path: &[usize], row_index: usize) -> String {
        let descendants = path.iter().scan(row, |index, position| {
            *index = self.iter_children(*index).nth(*position)?;
            Some(*index)
        });
        let ids = descendants.chain([row]).map(|index| &*self.nodes[index].id);
        let ids =
            ids.filter(|id| (1..=MAX_ID_LENGTH).contains(&id.chars().count()) && !is_positional_id(id, row_index));
        Vec::from_iter(ids.map(|id| format!("atspi-id={id}")).collect::<BTreeSet<_>>()).join("\n")
    }

    /// Describes the row that contains the node at `target`. A list that scrolls may have rows that are not in the tree.
    pub(super) fn describe_row(&self, target: usize) -> Option<RowDescription> {
        let ancestors: Vec<_> = self.iter_ancestors(target).take(MAX_ROW_DISTANCE).collect();
        let distance = ancestors.iter().position(|index| is_row_role(self.nodes[*index].role))?;
        let find_position = |pair: &[usize]| self.iter_children(pair[1]).position(|child| child == pair[0]);
        let path: Vec<_> = ancestors[..=distance].windows(2).rev().map(find_position).collect::<Option<_>>()?;
        let (row, excluded_position) = (ancestors[distance], *path.first()?);
        let text = self.format_row_text(row, excluded_position);
        let container = self.nodes[row].parent_index?;
        let rows: Vec<_> =
            self.iter_children(container).filter(|index| self.nodes[*index].role == self.nodes[row].role).collect();
        let is_scrollable =
            self.iter_ancestors(container).take(3).any(|index| self.nodes[index].role == Role::ScrollPane);
        let mut equal_rows: Vec<_> = rows.iter().copied().enumerate().collect();
        equal_rows.retain(|(_, other)| self.format_row_text(*other, excluded_position) == text);
        equal_rows.sort_by_key(|(_, other)| *other != row);
        let origin = self.nodes[row].region;
        let build_row = |(row_index, other): (usize, usize)| EqualRow {
            record_key: self.format_record_key(other, &path, row_index),
            offset: Some([self.nodes[other].region.x - origin.x, self.nodes[other].region.y - origin.y]),
        };
        let is_counted = !is_scrollable && !self.is_truncated && rows.len() <= MAX_ROW_COUNT;
        let equal_rows = is_counted.then(|| equal_rows.into_iter().map(build_row).collect());
        Some(RowDescription { text, equal_rows, ..RowDescription::default() })
    }
}
