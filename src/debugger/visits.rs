//! The visits of each state, by call site. A visit is a moment in which the state ran.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::base::Name;
use crate::program::{Program, State};
use crate::run::{Run, StateRenames};

/// One state at one call site.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallTreeNode {
    /// The index of the node of the loop or call that entered the state's subflow.
    caller: Option<u32>,
    /// The index among the fork's state ids.
    state_index: u32,
}

/// The position of one of the fork's states in the current program.
struct IndexedState {
    id: Name,
    is_in_main_graph: bool,
    /// The indices in `Program::subflows` of the state's subflow, and of the one that it enters.
    subflow_index: Option<usize>,
    body_index: Option<usize>,
    /// The caller and the index of the node of its latest visit, which spares most visits a hash lookup.
    latest_node: Option<(Option<u32>, u32)>,
}

/// Assigns each moment its call site. The site follows from the order of the states, so no moment is decoded.
#[derive(Default)]
pub(super) struct VisitIndex {
    states: Vec<IndexedState>,
    nodes: IndexSet<CallTreeNode>,
    node_by_moment: Vec<u32>,
    /// For each subflow's index, the node that entered it last. A recursive call counts for the outermost one.
    active_callers: Vec<Option<u32>>,
    /// The number of visits of each node among the first `counted_moment_count` moments.
    counts: Vec<u32>,
    counted_moment_count: usize,
}

/// The ids of the loops and calls that enclose a state, outermost first. `None` stands for any.
pub type CallSite = Option<Vec<Name>>;

/// The number of visits of each state at each of its call sites.
#[derive(Default)]
pub struct VisitCounts(HashMap<Name, Vec<(CallSite, u32)>>);

impl VisitCounts {
    pub fn get_count(&self, id: &str, callers: &[Name]) -> u32 {
        let sites = self.0.get(id).into_iter().flatten();
        sites.filter(|(site, _)| site.as_ref().is_none_or(|site| site == callers)).map(|(_, count)| count).sum()
    }
}

impl FromIterator<(Name, CallSite, u32)> for VisitCounts {
    fn from_iter<I: IntoIterator<Item = (Name, CallSite, u32)>>(entries: I) -> Self {
        let mut counts = Self::default();
        for (id, site, count) in entries {
            counts.0.entry(id).or_default().push((site, count));
        }
        counts
    }
}

impl VisitIndex {
    /// Indexes the moments that `run` has gained. The index must be discarded when the fork or `program` changes.
    pub fn index_moments(&mut self, run: &Run, program: &Program, renames: &StateRenames) {
        let (state_ids, state_indices) = run.get_state_indices();
        if state_indices.len() < self.node_by_moment.len() {
            *self = Self::default();
        }
        self.active_callers.resize(program.subflows.len(), None);
        for id in state_ids.iter().skip(self.states.len()).map(|id| renames.get_new_id(id)) {
            let find_index = |subflow: Option<&Name>| program.subflows.get_index_of(subflow?);
            self.states.push(IndexedState {
                id: id.clone(),
                is_in_main_graph: program.is_state_in_graph(&program.main, id),
                subflow_index: find_index(program.find_subflow_name(id)),
                body_index: find_index(program.get_state(id).and_then(State::get_body_name)),
                latest_node: None,
            });
        }
        for &state_index in &state_indices[self.node_by_moment.len()..] {
            let node_index = self.add_visit(state_index);
            self.node_by_moment.push(node_index);
        }
    }

    fn add_visit(&mut self, state_index: u32) -> u32 {
        let state = &mut self.states[state_index as usize];
        let caller = state.subflow_index.and_then(|subflow_index| self.active_callers[subflow_index]);
        let node_index = match state.latest_node {
            Some((latest_caller, node_index)) if latest_caller == caller => node_index,
            _ => self.nodes.insert_full(CallTreeNode { caller, state_index }).0 as u32,
        };
        state.latest_node = Some((caller, node_index));
        if let Some(body_index) = state.body_index
            && self.active_callers[body_index] != Some(node_index)
            && self.iter_call_chain(caller).all(|outer_caller| outer_caller.body_index != Some(body_index))
        {
            self.active_callers[body_index] = Some(node_index);
        }
        node_index
    }

    /// Yields the state of the node at `node_index`, and then those of its callers.
    fn iter_call_chain(&self, node_index: Option<u32>) -> impl Iterator<Item = &IndexedState> {
        std::iter::successors(node_index, |node_index| self.nodes[*node_index as usize].caller)
            .map(|node_index| &self.states[self.nodes[node_index as usize].state_index as usize])
    }

    /// Returns the id of the state of the node at `node_index`, and its call site.
    fn describe_node(&self, node_index: usize) -> (&Name, CallSite) {
        let chain: Vec<_> = self.iter_call_chain(Some(node_index as u32)).collect();
        let is_complete = chain.last().is_some_and(|state| state.is_in_main_graph);
        (&chain[0].id, is_complete.then(|| chain[1..].iter().rev().map(|state| state.id.clone()).collect()))
    }

    /// Counts the visits up to and including `moment_id`. `map_id` gives the id to report for each state.
    pub fn count_visits(&mut self, moment_id: u32, map_id: impl Fn(&Name) -> Name) -> VisitCounts {
        let moment_count = moment_id as usize + 1;
        let shared_count = moment_count.min(self.counted_moment_count);
        self.counts.resize(self.nodes.len(), 0);
        for node_index in &self.node_by_moment[shared_count..self.counted_moment_count] {
            self.counts[*node_index as usize] -= 1;
        }
        for node_index in &self.node_by_moment[shared_count..moment_count] {
            self.counts[*node_index as usize] += 1;
        }
        self.counted_moment_count = moment_count;
        let build_entry = |(node_index, count): (usize, &u32)| {
            let (id, site) = self.describe_node(node_index);
            (map_id(id), site.map(|callers| callers.iter().map(&map_id).collect()), *count)
        };
        self.counts.iter().enumerate().filter(|(_, count)| **count > 0).map(build_entry).collect()
    }

    /// Returns the ids of the moments in which the state `id` ran at `site`, in order.
    pub fn list_visits(&self, id: &Name, site: &CallSite) -> Vec<u32> {
        let is_match = |node_index: usize| {
            let (node_id, node_site) = self.describe_node(node_index);
            node_id == id && (site.is_none() || node_site.is_none() || node_site == *site)
        };
        let matches: Vec<_> = (0..self.nodes.len()).map(is_match).collect();
        let moments = (0..).zip(&self.node_by_moment);
        moments.filter(|(_, node_index)| matches[**node_index as usize]).map(|(moment_id, _)| moment_id).collect()
    }
}
