//! The call stack as an editor shows it. Its top frame is the state that runs next, or the one that has stopped.

use super::editor::find_source_line;
use super::queries::{VariableValue, evaluate_in_scope, list_variables};
use super::session::Debugger;
use crate::analysis::{Clause, MomentContext, Section, build_preview};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{Machine, Stack};
use crate::program::Predicate;
use crate::run::Setup;

#[derive(Debug, Clone, PartialEq)]
pub struct PendingFrame {
    /// A loop or a call in all frames but the top one. `None` if the program has no state to run.
    pub state: Option<Name>,
    /// The index of the current row and the number of rows, if `state` is a loop.
    pub row: Option<(u32, usize)>,
    /// The line in the current program, from 1.
    pub line: usize,
}

/// The checks of one state.
pub struct StateChecks {
    pub state: Name,
    pub timing: CheckTiming,
    pub sections: Vec<Section>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckTiming {
    /// The next state's, evaluated on the latest screen.
    Preview,
    /// The next state's, as the following moment recorded them.
    Recorded,
    /// Those of the moment at the cursor.
    Latest,
}

impl Debugger {
    fn load_cursor_context(&self) -> Result<MomentContext> {
        MomentContext::from_run(&self.run, self.cursor.get_moment_id())
    }

    /// Returns the position of the top frame. If the moment of `context` has stopped, that is where it began.
    fn get_pending_machine(&self, context: &MomentContext) -> Machine {
        let moment = context.get_moment();
        match moment.stop {
            Some(_) => Machine { stack: moment.stack.clone(), next_state: moment.state.clone(), ..Machine::default() },
            None if self.is_at_head() => {
                self.run.relocate_head_position(&self.setup).unwrap_or_else(|_| self.run.get_position().1.clone())
            }
            None => moment.machine_after.clone(),
        }
    }

    /// Returns the frames at the cursor, innermost first. There is at least one.
    pub fn get_stack_frames(&self) -> Result<Vec<PendingFrame>> {
        let context = self.load_cursor_context()?;
        let (machine, program) = (self.get_pending_machine(&context), &self.setup.program);
        let build_frame = |id: Option<&Name>, row| {
            let state = id.map(|id| self.renames.find_id_in(id, program).clone());
            let offset = state.as_ref().and_then(|id| program.get_state(id)).map_or(0, |state| state.offset);
            PendingFrame { state, row, line: program.source.compute_position(offset).0 }
        };
        let mut top_frame = build_frame(machine.next_state.as_ref(), None);
        if context.get_moment().stop.is_some() {
            top_frame.line = find_source_line(&context, &self.setup, &self.renames);
        }
        let callers = machine.stack.frames.iter().rev().map(|frame| {
            let count_rows = |relation| context.setup.get_worklist(relation).map_or(0, |rows| rows.len());
            build_frame(Some(&frame.caller), frame.row.as_ref().map(|row| (row.index, count_rows(&row.relation))))
        });
        Ok([top_frame].into_iter().chain(callers).collect())
    }

    /// Returns the stack of the frame at `frame_index`. That of a loop or a call includes its own row and assignments.
    fn get_frame_stack(&self, context: &MomentContext, frame_index: usize) -> Result<Stack> {
        let Stack { assignments, frames } = &*self.get_pending_machine(context).stack;
        if frame_index > frames.len() {
            let message = format!("frame_index is {frame_index}, expected at most {}", frames.len());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let depth = frames.len() - frame_index.saturating_sub(1);
        Ok(Stack { assignments: assignments.clone(), frames: frames[..depth].to_vec() })
    }

    /// Returns the setup under which the top frame's state has run, or will run.
    fn get_frame_setup<'s>(&'s self, context: &'s MomentContext) -> &'s Setup {
        if self.is_at_head() && context.get_moment().stop.is_none() { &self.setup } else { &context.setup }
    }

    /// Returns the parameters in scope in the frame at `frame_index` of `get_stack_frames`.
    pub fn get_variables(&self, frame_index: usize) -> Result<Vec<VariableValue>> {
        let context = self.load_cursor_context()?;
        list_variables(
            self,
            &context,
            &self.get_frame_setup(&context).build_scope(&self.get_frame_stack(&context, frame_index)?),
        )
    }

    /// Evaluates `predicate` on the latest screen, with the parameters of the frame at `frame_index`.
    pub fn evaluate_in_frame(&self, frame_index: usize, predicate: &Predicate) -> Result<Clause> {
        let context = self.load_cursor_context()?;
        let stack = self.get_frame_stack(&context, frame_index)?;
        Ok(evaluate_in_scope(self, &context, predicate, &self.get_frame_setup(&context).build_scope(&stack)))
    }

    /// Returns the checks of the next state, unless the run has stopped, and then those of the moment at the cursor.
    pub fn list_state_checks(&self) -> Result<Vec<StateChecks>> {
        let context = self.load_cursor_context()?;
        let machine = self.get_pending_machine(&context);
        let next_checks = match context.get_moment().stop {
            Some(_) => None,
            None if self.is_at_head() => {
                let screen = context.attach_frame_reader(context.get_moment().get_last_screen(), &self.setup, true);
                Some((CheckTiming::Preview, build_preview(&self.setup, &machine, &screen)))
            }
            None => {
                let next_context = MomentContext::from_run(&self.run, self.cursor.get_moment_id() + 1)?;
                Some((CheckTiming::Recorded, next_context.build_sections(Some(&self.setup))))
            }
        };
        let latest_checks = (CheckTiming::Latest, context.build_sections(Some(&self.setup)));
        let candidates =
            [machine.next_state.zip(next_checks), context.get_moment().state.clone().zip(Some(latest_checks))];
        let checks =
            candidates.into_iter().flatten().map(|(state, (timing, sections))| StateChecks { state, timing, sections });
        Ok(checks.filter(|checks| !checks.sections.is_empty()).collect())
    }

    /// Returns the id of the moment after which the state, the row or the call of the frame at `frame_index` began.
    pub fn find_frame_start(&self, frame_index: usize) -> Result<u32> {
        let context = self.load_cursor_context()?;
        let stack = self.get_frame_stack(&context, frame_index)?;
        let mut moment_id = context.moment_id.saturating_sub(u32::from(context.get_moment().stop.is_some()));
        while frame_index > 0
            && moment_id > 0
            && self.run.load_entry(moment_id)?.moment.stack.shares_frames(&stack, stack.frames.len())
        {
            moment_id -= 1;
        }
        Ok(moment_id)
    }
}
