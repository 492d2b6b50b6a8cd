//! The call stack of a moment.

use crate::analysis::MomentContext;
use crate::base::{Line, Name, TextRole};

#[derive(Debug, Clone, PartialEq)]
pub struct CallFrame {
    /// The moment's state in the innermost frame, where it is `None` at moment 0; a loop or a call in the others.
    pub state: Option<Name>,
    /// The index of the current row, if `state` is a loop that is iterating.
    pub row_index: Option<u32>,
}

/// Lists the frames of the moment in `context`, innermost first. There is at least one.
pub(super) fn list_call_frames(context: &MomentContext) -> Vec<CallFrame> {
    let moment = context.get_moment();
    let mut frames = vec![CallFrame { state: moment.state.clone(), row_index: None }];
    frames.extend(moment.stack.frames.iter().rev().map(|frame| CallFrame {
        state: Some(frame.caller.clone()),
        row_index: frame.row.as_ref().map(|row| row.index),
    }));
    frames
}

/// Formats `frames`, as in `main › each_task[3] › save`.
pub(super) fn format_breadcrumbs(frames: &[CallFrame]) -> Line {
    let mut line = Line::new(TextRole::Muted, "main");
    for (frame_index, frame) in frames.iter().enumerate().rev() {
        let role = if frame_index == 0 { TextRole::Strong } else { TextRole::Text };
        line = line.with_span(TextRole::Muted, " › ").with_span(role, frame.state.as_deref().unwrap_or("start"));
        if let Some(row_index) = frame.row_index {
            line = line.with_span(TextRole::Accent, format!("[{}]", row_index + 1));
        }
    }
    line
}
