//! Predicts, before a run sends any input, whether it would reach a write that another run has sent.

use std::collections::HashMap;

use super::identity::{ValueHash, hash_action, hash_values};
use super::matching::hash_worklist_row;
use super::{InputTrace, PendingWrite, Write, WriteMatcher, WriteOrigin};
use crate::base::Name;
use crate::engine::{Inputs, RowCursor, Scope, Stack, StackFrame};
use crate::program::{Graph, Program, State, StateKind, Step, StepAction, Worklist};

/// A step, with the relation of each enclosing loop, outermost first.
type NestedStep<'p> = (&'p Step, Vec<&'p Name>);

/// Finds the rows of one worklist by their hash, and by the normalized hash of any cell.
#[derive(Default)]
struct RowIndex {
    by_row: HashMap<u64, u32>,
    by_value: HashMap<u64, Vec<u32>>,
}

impl RowIndex {
    fn new(worklist: &Worklist) -> Self {
        let mut index = Self::default();
        for row_index in 0..worklist.len() {
            index.by_row.entry(hash_worklist_row(worklist, row_index)).or_insert(row_index as u32);
            for (_, value) in worklist.iter_row(row_index) {
                index.by_value.entry(ValueHash::new(value).normalized).or_default().push(row_index as u32);
            }
        }
        index
    }

    /// Returns the rows that could match `write`: the row with the same hash, or else those that have its rarest
    /// value, those that are the only row with one of its values, and the first row.
    fn find_candidate_rows(&self, write: &Write) -> Vec<u32> {
        if let Some(row) = write.identity.rows.iter().find_map(|row| self.by_row.get(row)) {
            return vec![*row];
        }
        let lists = write.identity.inputs.iter().filter_map(|(_, value)| self.by_value.get(&value.normalized));
        let rarest = lists.clone().min_by_key(|rows| rows.len());
        let unique = lists.filter(|rows| rows.len() == 1);
        let first_row = (!self.by_row.is_empty()).then_some(0);
        rarest.into_iter().chain(unique).flatten().copied().take(MAX_CANDIDATE_ROWS).chain(first_row).collect()
    }
}

/// Bounds the search for one write. A match that it misses is still found when the run reaches the write.
const MAX_CANDIDATE_ROWS: usize = 16;

/// Lists the steps of `program` with their loops. A subflow is listed once for each distinct list of loops.
fn list_nested_steps(program: &Program) -> Vec<NestedStep<'_>> {
    let mut graphs: Vec<(&Graph, Vec<&Name>)> = vec![(&program.main, Vec::new())];
    let mut steps = Vec::new();
    let mut next_index = 0;
    while let Some((graph, relations)) = graphs.get(next_index).cloned() {
        next_index += 1;
        for state in program.states[graph.states.clone()].values() {
            if let Some(step) = state.get_step() {
                steps.push((step, relations.clone()));
            }
            let Some(body) = program.find_body_graph(state) else { continue };
            let mut body_relations = relations.clone();
            if let StateKind::Loop(spec) = &state.kind
                && !relations.contains(&&spec.relation)
            {
                body_relations.push(&spec.relation);
            }
            if !graphs.iter().any(|(listed_graph, listed_relations)| {
                std::ptr::eq(*listed_graph, body) && *listed_relations == body_relations
            }) {
                graphs.push((body, body_relations));
            }
        }
    }
    steps
}

/// Returns one stack for each combination of candidate rows of `relations`.
fn build_stacks(relations: &[&Name], indexes: &HashMap<&Name, RowIndex>, write: &Write) -> Vec<Stack> {
    let mut stacks = vec![Stack::default()];
    for relation in relations {
        let rows = indexes.get(relation).map(|index| index.find_candidate_rows(write)).unwrap_or_default();
        let push_row = |stack: &Stack, index: u32| {
            let row = Some(RowCursor { relation: (*relation).clone(), index });
            let mut stack = stack.clone();
            stack.frames.push(StackFrame { caller: Name::default(), row, assignments: Vec::new() });
            stack
        };
        stacks = stacks.iter().flat_map(|stack| rows.iter().map(|index| push_row(stack, *index))).collect();
        stacks.truncate(MAX_CANDIDATE_ROWS * MAX_CANDIDATE_ROWS);
    }
    stacks
}

/// Returns the first of `writes` that some step of `program` would send again for some row. Guards are ignored.
pub fn predict_first_match<'w>(
    writes: &'w [Write],
    matcher: &WriteMatcher,
    program: &Program,
    inputs: &Inputs,
) -> Option<&'w Write> {
    if writes.is_empty() {
        return None;
    }
    let steps = list_nested_steps(program);
    let worklists =
        program.iter_loops().filter_map(|spec| Some((&spec.relation, inputs.find_worklist(program, &spec.relation)?)));
    let indexes: HashMap<_, _> = worklists.map(|(relation, worklist)| (relation, RowIndex::new(worklist))).collect();
    let literals = program.states.values().filter_map(State::get_step).filter_map(|step| match &step.action {
        StepAction::Type { text, .. } => text.as_deref(),
        _ => None,
    });
    let literals: Vec<_> = literals.collect();
    let is_match = |write: &Write, step: &Step, stack: &Stack| {
        let scope = Scope::new(program, inputs, stack);
        let is_api_request = write.identity.is_api_request && step.api.is_some() || hash_action(step, false).is_none();
        let predicted = InputTrace::default().build_write(step, is_api_request, &scope, &[]);
        let mut pending = PendingWrite::new(predicted, step, scope);
        if !is_api_request {
            let param_values = scope.list_names().into_iter().filter_map(|name| scope.get_value(name));
            pending.possible_values = Some(hash_values(literals.iter().copied().chain(param_values)));
        }
        matcher.match_write(write, WriteOrigin::OtherRun, &pending).is_some()
    };
    writes.iter().find(|write| {
        let mut similar_steps =
            steps.iter().filter(|(step, _)| matcher.could_be_same_step(write, WriteOrigin::OtherRun, step));
        similar_steps.any(|(step, relations)| {
            build_stacks(relations, &indexes, write).iter().any(|stack| is_match(write, step, stack))
        })
    })
}
