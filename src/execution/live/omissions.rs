//! Refuses to continue a fork on a live app if an edit has put a row or a write before its position, since the run
//! would succeed without it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::restore_plan::list_open_entries;
use crate::base::{Error, ErrorKind, Name, Result, SetupId};
use crate::program::{Graph, Program, State, StateKind, Step, Worklist};
use crate::run::{Run, Setup};

/// Fails if the worklist of an outermost loop has gained a row since the loop finished, since that row would never run.
pub(super) fn check_finished_loops(run: &Run, setup: &Setup) -> Result<()> {
    // By relation: the moment that entered its loop, and the setup of the loop's last moment.
    let mut loops = BTreeMap::<Name, (u32, SetupId)>::new();
    for moment_id in 1..=run.get_head_id() {
        let entry = run.load_entry(moment_id)?;
        let outermost_row = entry.moment.stack.frames.iter().find_map(|frame| frame.row.as_ref());
        let past_setup = run.load_setup(entry.setup_id)?;
        let state = entry.moment.state.as_ref().and_then(|id| past_setup.program.get_state(id));
        if let Some(row) = outermost_row {
            loops.entry(row.relation.clone()).or_insert((moment_id, entry.setup_id)).1 = entry.setup_id;
        } else if let Some(StateKind::Loop(spec)) =
            state.map(|state| &state.kind).filter(|_| !entry.moment.is_unfinished())
        {
            loops.insert(spec.relation.clone(), (moment_id, entry.setup_id));
        }
    }
    if let Some(row) = run.get_position().1.stack.frames.iter().find_map(|frame| frame.row.as_ref()) {
        loops.remove(&row.relation);
    }
    for (relation, (entered_at, setup_id)) in loops {
        if let (Some(old_rows), Some(new_rows)) =
            (run.load_setup(setup_id)?.get_worklist(&relation), setup.get_worklist(&relation))
            && let Some(index) = find_added_row(old_rows, new_rows)
        {
            let message =
                format!("row {} of `{relation}` is new, and the loop over it has already finished", index + 1);
            let hint = format!("`rewind {}` runs the loop again, and skips the writes already sent", entered_at - 1);
            return Err(Error::new(ErrorKind::Refused, message).with_hint(hint));
        }
    }
    Ok(())
}

/// Returns the index of the first row of `new_rows` that is not in `old_rows`, comparing the columns that both have.
fn find_added_row(old_rows: &Worklist, new_rows: &Worklist) -> Option<usize> {
    let new_columns: HashSet<_> = new_rows.iter_columns().collect();
    let shared_columns: HashSet<_> = old_rows.iter_columns().filter(|column| new_columns.contains(column)).collect();
    let collect_cells = |rows: &Worklist, index: usize| -> BTreeSet<(String, String)> {
        let cells = rows.iter_row(index).filter(|(column, _)| shared_columns.contains(column));
        cells.map(|(column, value)| (column.to_owned(), value.to_owned())).collect()
    };
    let mut remaining_counts = BTreeMap::<_, usize>::new();
    for index in 0..old_rows.len() {
        *remaining_counts.entry(collect_cells(old_rows, index)).or_default() += 1;
    }
    (0..new_rows.len()).find(|index| match remaining_counts.get_mut(&collect_cells(new_rows, *index)) {
        Some(remaining_count) if *remaining_count > 0 => {
            *remaining_count -= 1;
            false
        }
        _ => true,
    })
}

/// Fails if more writes lie on every path to the position than the fork has run on its way there.
pub(super) fn check_bypassed_writes(run: &Run, setup: &Arc<Setup>) -> Result<()> {
    if !run.list_setups()?.iter().any(|past_setup| setup.is_edit_of(past_setup)) {
        return Ok(());
    }
    let program = &setup.program;
    let machine = run.relocate_head_position(setup)?;
    let entries: Vec<_> = list_open_entries(run)?.collect();
    let mut graph = &program.main;
    let positions = machine.stack.frames.iter().map(|frame| &frame.caller).chain(&machine.next_state);
    for (depth, position) in positions.enumerate() {
        let moments: Vec<_> = entries.iter().filter(|(_, entry)| entry.moment.stack.frames.len() == depth).collect();
        let mut executed_ids = Vec::new();
        for (_, entry) in moments.iter().filter(|(_, entry)| !entry.moment.is_unfinished()) {
            let is_write = |program: &Program| program.find_step(&entry.moment.state).is_some_and(Step::is_write);
            if entry.has_written || is_write(program) || is_write(&run.load_setup(entry.setup_id)?.program) {
                executed_ids.extend(&entry.moment.state);
            }
        }
        let is_reachable = can_reach_state(program, graph, position, None);
        let is_required_write = |state: &&State| {
            state.get_step().is_some_and(Step::is_write)
                && state.id != *position
                && is_reachable
                && !can_reach_state(program, graph, position, Some(&state.id))
        };
        let required: Vec<_> = program.states[graph.states.clone()].values().filter(is_required_write).collect();
        if required.len() > executed_ids.len()
            && let Some(bypassed) = required.iter().find(|state| !executed_ids.contains(&&state.id))
        {
            let start_id = moments.first().map_or(run.get_head_id(), |(moment_id, _)| *moment_id).saturating_sub(1);
            return Err(Error::new(
                ErrorKind::Refused,
                format!("the write `{}` now precedes the position, and would never be sent", bypassed.id),
            )
            .with_hint(format!("`rewind {start_id}` goes back to before it, and skips the writes already sent")));
        }
        graph = program.get_state(position).and_then(|caller| program.find_body_graph(caller)).unwrap_or(graph);
    }
    Ok(())
}

/// True if a path leads from the entry of `graph` to `target_id` without passing through `excluded_id`.
fn can_reach_state(program: &Program, graph: &Graph, target_id: &Name, excluded_id: Option<&Name>) -> bool {
    let mut visited_ids: HashSet<&Name> = excluded_id.into_iter().collect();
    let mut pending_ids: Vec<&Name> = graph.entry.iter().collect();
    while let Some(id) = pending_ids.pop() {
        if id == target_id {
            return true;
        }
        if visited_ids.insert(id) {
            pending_ids.extend(program.get_state(id).into_iter().flat_map(State::iter_targets));
        }
    }
    false
}
