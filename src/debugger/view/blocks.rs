//! Headed blocks of lines, shared by the text panes.

use crate::base::{Line, TextRole};

/// Appends `heading` and `block` to `lines`, unless `block` is empty.
pub(super) fn add_block(lines: &mut Vec<Line>, heading: Line, block: impl IntoIterator<Item = Line>) {
    let block: Vec<_> = block.into_iter().collect();
    if !block.is_empty() {
        lines.extend((!lines.is_empty()).then(Line::default).into_iter().chain([heading]).chain(block));
    }
}

pub(super) fn format_heading(title: &str) -> Line {
    Line::new(TextRole::Muted, title)
}
