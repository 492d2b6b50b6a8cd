//! Maps a position to an edited program or worklist: states are matched by id or as renamed, and rows by content.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Run, Setup, StateRenames};
use crate::base::{Error, ErrorKind, Name, Result, SetupId};
use crate::engine::{Machine, RowCursor, Stack};
use crate::program::{StateKind, Worklist};

/// This many moments are tested one by one for a valid position, before the search takes larger strides.
const LINEAR_SEARCH_LENGTH: u32 = 32;

impl Run {
    /// Returns the latest moment up to `last_moment_id` whose checkpoint can be mapped to `setup`. Beyond
    /// `LINEAR_SEARCH_LENGTH` it bisects, so it may miss a valid moment between invalid ones.
    pub fn find_latest_valid_moment(&self, last_moment_id: u32, setup: &Arc<Setup>) -> u32 {
        let is_valid = |moment_id: &u32| *moment_id == 0 || self.relocate_checkpoint(*moment_id, setup).is_ok();
        let mut invalid_id = last_moment_id.saturating_sub(LINEAR_SEARCH_LENGTH);
        if let Some(moment_id) = (invalid_id..=last_moment_id).rev().find(is_valid) {
            return moment_id;
        }
        let mut valid_id = 0;
        while invalid_id - valid_id > 1 {
            let middle_id = valid_id.midpoint(invalid_id);
            *if is_valid(&middle_id) { &mut valid_id } else { &mut invalid_id } = middle_id;
        }
        valid_id
    }

    /// Returns the machine that the next moment starts from, mapped to `setup`.
    pub fn relocate_head_position(&self, setup: &Arc<Setup>) -> Result<Machine> {
        let (setup_id, machine) = self.get_position();
        self.relocate_machine(machine, self.get_head_id(), setup_id, setup)
    }

    /// Returns the checkpoint of the moment `moment_id`, mapped to `setup`.
    pub fn relocate_checkpoint(&self, moment_id: u32, setup: &Arc<Setup>) -> Result<Machine> {
        self.load_entry(moment_id)
            .and_then(|entry| self.relocate_machine(&entry.moment.machine_after, moment_id, entry.setup_id, setup))
    }

    /// Maps `machine`, the position after the moment `moment_id` under the setup `setup_id`, to `new_setup`.
    fn relocate_machine(
        &self,
        machine: &Machine,
        moment_id: u32,
        setup_id: SetupId,
        new_setup: &Arc<Setup>,
    ) -> Result<Machine> {
        let old_setup = self.load_setup(setup_id)?;
        let program = &new_setup.program;
        let mut relocated = machine.clone();
        if Arc::ptr_eq(&old_setup, new_setup) {
            return Ok(relocated);
        }
        let hint = if old_setup.is_program_inferred() {
            "too little was recorded to locate it; `rewind 0` starts over"
        } else {
            "`rewind` goes back to the latest moment that is still valid"
        };
        let build_lost_error = |reason: String| {
            Error::new(ErrorKind::InvalidState, format!("the position is lost: {reason}")).with_hint(hint)
        };
        let renames = LazyCell::new(|| StateRenames::from_programs(&old_setup.program, program));
        let update_id = |id: &mut Name| {
            if program.get_state(id).is_none() {
                *id = renames.get_new_id(id).clone();
            }
        };
        relocated.next_state.iter_mut().for_each(update_id);
        let mut graph = &program.main;
        for (depth, frame) in Arc::make_mut(&mut relocated.stack).frames.iter_mut().enumerate() {
            update_id(&mut frame.caller);
            let caller = program.get_state(&frame.caller).filter(|_| program.is_state_in_graph(graph, &frame.caller));
            let build_caller_error =
                || build_lost_error(format!("`{}` is no longer the loop or call that the run is in", frame.caller));
            let (caller, body) = caller
                .and_then(|caller| Some((caller, program.find_body_graph(caller)?)))
                .ok_or_else(build_caller_error)?;
            frame.row = match (
                &frame.row,
                &caller.kind,
                frame.row.as_ref().and_then(|row| old_setup.get_worklist(&row.relation)),
            ) {
                (Some(row), StateKind::Loop(spec), Some(old_rows))
                    if let Some(new_rows) = new_setup.get_worklist(&spec.relation) =>
                {
                    let (index, edited_columns) = find_matching_row(old_rows, new_rows, row.index as usize)
                        .map_err(|reason| build_lost_error(format!("in `{}`, {reason}", spec.relation)))?;
                    if !edited_columns.is_empty()
                        && let Some(column) = self
                            .list_params_used_in_row(machine, moment_id, depth)?
                            .iter()
                            .find(|name| edited_columns.contains(&***name))
                    {
                        let row = machine.stack.get_row_path_at(depth + 1);
                        return Err(build_lost_error(format!("row {row} has already used its old {column}"))
                            .with_hint(format!("`rewind row {row}` starts that row again")));
                    }
                    Some(RowCursor { relation: spec.relation.clone(), index: index as u32 })
                }
                (None, StateKind::Call(_), _) => None,
                _ => return Err(build_caller_error()),
            };
            graph = body;
        }
        // A body that has not started yet starts at its entry, which the edit may have changed.
        let depth = machine.stack.frames.len();
        if depth > 0 && !is_in_frames(&self.load_entry(moment_id)?.moment.stack, &machine.stack, depth) {
            relocated.next_state = graph.entry.clone();
        }
        match &relocated.next_state {
            Some(next) if !program.is_state_in_graph(graph, next) => {
                Err(build_lost_error(format!("the program has no state `{next}` at the run's position")))
            }
            _ => Ok(relocated),
        }
    }

    /// Returns the parameters that were used between the start of the row at `depth` and `last_moment_id`.
    fn list_params_used_in_row(&self, machine: &Machine, last_moment_id: u32, depth: usize) -> Result<Vec<Name>> {
        let mut used_params = Vec::new();
        for moment_id in (1..=last_moment_id).rev() {
            let entry = self.load_entry(moment_id)?;
            let moment = &entry.moment;
            let setup = self.load_setup(entry.setup_id)?;
            if !is_in_frames(&moment.stack, &machine.stack, depth + 1) {
                break;
            }
            let state = moment
                .state
                .as_ref()
                .filter(|_| moment.has_sent_input() || !moment.is_unfinished())
                .and_then(|state_id| setup.program.get_state(state_id));
            used_params.extend(state.into_iter().flat_map(|state| state.list_params()).cloned());
        }
        Ok(used_params)
    }
}

/// True if the first `depth` frames of both stacks have the same rows. The callers' ids are not compared, since they
/// may have been renamed; between two calls at one depth there is always a moment with fewer frames.
fn is_in_frames(stack: &Stack, other: &Stack, depth: usize) -> bool {
    stack.frames.len() >= depth
        && stack.frames.iter().zip(&other.frames).take(depth).all(|(frame, other_frame)| frame.row == other_frame.row)
}

/// Returns the index of the row of `new_rows` that follows the finished rows, and the columns in which it differs from
/// the row at `old_index`. Fails if resuming there would skip an unfinished row or repeat a finished one.
fn find_matching_row<'w>(
    old_rows: &'w Worklist,
    new_rows: &'w Worklist,
    old_index: usize,
) -> Result<(usize, HashSet<&'w str>), String> {
    if std::ptr::eq(old_rows, new_rows)
        || old_index < new_rows.len()
            && (0..=old_index).all(|row_index| old_rows.iter_row(row_index).eq(new_rows.iter_row(row_index)))
    {
        return Ok((old_index, HashSet::new()));
    }
    let collect_cells =
        |rows: &'w Worklist, row_index| rows.iter_row(row_index).collect::<std::collections::BTreeSet<_>>();
    let count_rows = |rows: &'w Worklist, indices: std::ops::Range<usize>| {
        let mut counts = HashMap::<_, usize>::new();
        indices.for_each(|row_index| *counts.entry(collect_cells(rows, row_index)).or_default() += 1);
        counts
    };
    let mut finished_counts = count_rows(old_rows, 0..old_index);
    let mut consume_finished_row = |row_index: &usize| {
        finished_counts
            .get_mut(&collect_cells(new_rows, *row_index))
            .filter(|remaining_count| **remaining_count > 0)
            .map(|remaining_count| *remaining_count -= 1)
            .is_some()
    };
    let new_index = (0..new_rows.len())
        .find(|new_index| !consume_finished_row(new_index))
        .ok_or_else(|| format!("row {} was removed", old_index + 1))?;
    finished_counts.retain(|_, remaining_count| *remaining_count > 0);
    let old_pending = count_rows(old_rows, old_index..old_rows.len());
    let new_pending = count_rows(new_rows, new_index..new_rows.len());
    let old_cells = collect_cells(old_rows, old_index);
    let new_cells = collect_cells(new_rows, new_index);
    if finished_counts.keys().any(|row| new_pending.get(row) > old_pending.get(row))
        || !finished_counts.is_empty() && old_cells != new_cells
    {
        return Err(format!("the rows before row {} are no longer the ones that were done", old_index + 1));
    }
    Ok((new_index, old_cells.symmetric_difference(&new_cells).map(|(column, _)| *column).collect()))
}
