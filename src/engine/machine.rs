//! The interpreter's position between two states. The call stack is data, so any position can be stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Name, RowPath};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub stack: Arc<Stack>,
    /// The state to run next; `None` once the program has ended.
    #[serde(rename = "next")]
    pub next_state: Option<Name>,
    pub states_run: u32,
    pub answers_used: u32,
    /// Compensation has deleted records, so the run cannot end as a success.
    #[serde(rename = "compensated")]
    pub has_compensated: bool,
    /// The number of rows that the user has rejected. Unless it is zero, the run cannot end as a success.
    #[serde(default)]
    pub rejected_row_count: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// Values assigned outside any loop or call.
    #[serde(rename = "assigned")]
    pub assignments: Vec<Assignment>,
    /// The loops and calls that have been entered, outermost first.
    pub frames: Vec<StackFrame>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StackFrame {
    /// The loop or call state.
    pub caller: Name,
    pub row: Option<RowCursor>,
    /// Values that are in scope until this row or call ends.
    #[serde(rename = "assigned")]
    pub assignments: Vec<Assignment>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowCursor {
    pub relation: Name,
    pub index: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub name: Name,
    pub value: Name,
    #[serde(rename = "by")]
    pub source: AssignmentSource,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AssignmentSource {
    Decision,
    User,
}

impl Stack {
    /// Returns the row of the innermost loop.
    pub fn get_innermost_row(&self) -> Option<&RowCursor> {
        self.frames.iter().rev().find_map(|frame| frame.row.as_ref())
    }

    pub fn get_row_path(&self) -> RowPath {
        self.get_row_path_at(self.frames.len())
    }

    /// Returns the path of the rows in the outermost `depth` frames.
    pub fn get_row_path_at(&self, depth: usize) -> RowPath {
        self.frames.iter().take(depth).filter_map(|frame| Some(frame.row.as_ref()?.index)).collect()
    }

    /// Returns how many loops enclose this position.
    pub fn count_rows(&self) -> usize {
        self.frames.iter().filter(|frame| frame.row.is_some()).count()
    }

    /// True if both stacks have at least `depth` frames, and those have the same callers and rows.
    pub fn shares_frames(&self, other: &Self, depth: usize) -> bool {
        let is_same_frame = |(frame, other_frame): (&StackFrame, &StackFrame)| {
            frame.caller == other_frame.caller && frame.row == other_frame.row
        };
        self.frames.len().min(other.frames.len()) >= depth
            && self.frames.iter().zip(&other.frames).take(depth).all(is_same_frame)
    }

    /// Returns the index in `frames` of the outermost loop.
    pub fn find_outermost_row_index(&self) -> Option<usize> {
        self.frames.iter().position(|frame| frame.row.is_some())
    }

    /// Returns the index in `frames` of the innermost loop.
    pub fn find_row_frame_index(&self) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.row.is_some())
    }

    /// True if every row that encloses `self` also encloses `other`.
    pub fn is_row_prefix_of(&self, other: &Self) -> bool {
        self.find_row_frame_index().is_none_or(|index| self.shares_frames(other, index + 1))
    }

    /// Removes the last assignment of the innermost scope.
    pub fn remove_last_assignment(&mut self) {
        self.frames.last_mut().map_or(&mut self.assignments, |frame| &mut frame.assignments).pop();
    }

    /// Adds `assignment` to the scope that is `depth` frames deep, and removes any previous one of its name there.
    pub fn assign_value(&mut self, depth: usize, assignment: Assignment) {
        let frame = depth.checked_sub(1).and_then(|index| self.frames.get_mut(index));
        let assignments = frame.map_or(&mut self.assignments, |frame| &mut frame.assignments);
        assignments.retain(|previous| previous.name != assignment.name);
        assignments.push(assignment);
    }
}
