//! The parameter values in scope at one position in a run, and the origin of each.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{Assignment, AssignmentSource, Policy, RowCursor, Stack, StackFrame, Via};
use crate::base::{Name, RowPath, RunId};
use crate::program::{Program, Worklist};

/// The inputs of a run, other than its program.
#[derive(Debug, Clone, Default)]
pub struct Inputs {
    pub params: IndexMap<Name, Name>,
    pub worklists: IndexMap<Name, Arc<Worklist>>,
    /// Option ids, which business decisions consume in order.
    pub answers: Vec<Name>,
    pub step_budget: u32,
    pub policy: Policy,
    pub via: Via,
    /// The value of the parameter `__run_id__` in effects.
    pub run_id: RunId,
}

impl Inputs {
    /// Returns these inputs with `policy.is_durable` replaced.
    pub fn with_durability(self, is_durable: bool) -> Self {
        Self { policy: Policy { is_durable, ..self.policy }, ..self }
    }

    /// Returns the worklist of `relation`. The run's worklist, even an empty one, takes precedence over the program's.
    pub fn find_worklist<'a>(&'a self, program: &'a Program, relation: &str) -> Option<&'a Arc<Worklist>> {
        self.worklists.get(relation).or_else(|| program.relations.get(relation))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ValueOrigin<'a> {
    Example,
    Default,
    RunInput,
    Row(&'a RowCursor),
    Assigned(AssignmentSource),
}

/// A row's relation and sorted cells. Unlike the row's index, they do not change when an edit moves the row.
pub type RowContent = (Name, std::collections::BTreeMap<Name, Name>);

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub program: &'a Program,
    pub inputs: &'a Inputs,
    assignments: &'a [Assignment],
    frames: &'a [StackFrame],
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, inputs: &'a Inputs, stack: &'a Stack) -> Self {
        Self { program, inputs, assignments: &stack.assignments, frames: &stack.frames }
    }

    /// Returns the scope of the caller that is `depth` frames deep.
    pub fn to_outer_scope(self, depth: usize) -> Self {
        Self { frames: &self.frames[..depth.min(self.frames.len())], ..self }
    }

    pub fn get_value(&self, name: &str) -> Option<&'a str> {
        self.trace_value(name).map(|(value, ..)| value)
    }

    /// Returns the value of `name`, its origin, and the stack depth of that origin.
    pub fn trace_value(&self, name: &str) -> Option<(&'a str, ValueOrigin<'a>, usize)> {
        let find_assigned = |assignments: &'a [Assignment]| {
            assignments
                .iter()
                .find(|assignment| *assignment.name == *name)
                .map(|assignment| (&*assignment.value, ValueOrigin::Assigned(assignment.source)))
        };
        let find_in_frame = |frame: &'a StackFrame| {
            find_assigned(&frame.assignments).or_else(|| {
                let row = frame.row.as_ref()?;
                self.iter_cells(row)
                    .find(|(column, _)| *column == name)
                    .map(|(_, value)| (value, ValueOrigin::Row(row)))
            })
        };
        let frame_value = self
            .frames
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, frame)| find_in_frame(frame).map(|(value, origin)| (value, origin, index + 1)));
        frame_value.or_else(|| {
            let (value, origin) = find_assigned(self.assignments)
                .or_else(|| Some((&**self.inputs.params.get(name)?, ValueOrigin::RunInput)))
                .or_else(|| Some((&**self.program.params.get(name)?, ValueOrigin::Default)))
                .or_else(|| Some((self.program.param_specs.get(name)?.example.as_deref()?, ValueOrigin::Example)))?;
            Some((value, origin, 0))
        })
    }

    /// Returns the value of `name` that the program was recorded with.
    pub fn get_example(&self, name: &str) -> Option<&'a str> {
        self.program
            .params
            .get(name)
            .or_else(|| self.program.param_specs.get(name)?.example.as_ref())
            .map(|value| &**value)
    }

    /// Returns the rows of the enclosing loops, outermost first.
    pub fn iter_rows(&self) -> impl Iterator<Item = &'a RowCursor> + use<'a> {
        self.frames.iter().filter_map(|frame| frame.row.as_ref())
    }

    pub fn get_row_path(&self) -> RowPath {
        self.iter_rows().map(|row| row.index).collect()
    }

    pub fn build_row_content(&self, row: &RowCursor) -> RowContent {
        (row.relation.clone(), self.iter_cells(row).map(|(column, value)| (column.into(), value.into())).collect())
    }

    /// Returns the columns and values of `row`, in the worklist's order.
    pub fn iter_cells(&self, row: &RowCursor) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let index = row.index as usize;
        self.inputs
            .find_worklist(self.program, &row.relation)
            .into_iter()
            .flat_map(move |worklist| worklist.iter_row(index))
    }

    /// Lists every name that has a value or is declared, starting with those of the innermost frame.
    pub fn list_names(&self) -> IndexSet<&'a str> {
        let iter_frame_names = |frame: &'a StackFrame| {
            let columns = frame.row.iter().flat_map(|row| self.iter_cells(row)).map(|(column, _)| column);
            columns.chain(frame.assignments.iter().map(|assignment| &*assignment.name))
        };
        let program = self.program;
        let global_names = program
            .param_specs
            .keys()
            .chain(program.params.keys())
            .chain(self.inputs.params.keys())
            .chain(self.assignments.iter().map(|assignment| &assignment.name));
        self.frames.iter().rev().flat_map(iter_frame_names).chain(global_names.map(|name| &**name)).collect()
    }
}
