//! Computes the vertical order of a graph's states, and the drawing order of each state's edges.

use crate::program::{Graph, Program};

/// An edge or a failure handler. `target` is an index into `Program::states`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GraphLink {
    pub target: usize,
    /// The index among the source state's edges; `None` for the handler.
    pub edge_index: Option<usize>,
}

pub struct OrderedState {
    pub state_index: usize,
    /// The links that leave the state's lane.
    pub side_links: Vec<GraphLink>,
    /// The link that continues in the state's lane.
    pub main_link: Option<GraphLink>,
}

/// A state's last (fallback) edge is its main link unless the path through another edge is longer by more than this.
const FALLBACK_BONUS: usize = 3;

/// Orders the states so that every edge outside a cycle points down. Short branches precede the main path.
pub fn order_states(program: &Program, graph: &Graph) -> Vec<OrderedState> {
    let first_index = graph.states.start;
    let state_count = graph.states.len();
    let links: Vec<Vec<GraphLink>> =
        graph.states.clone().map(|state_index| list_links(program, graph, state_index)).collect();
    let entry = graph
        .entry
        .as_ref()
        .and_then(|id| program.states.get_index_of(id))
        .filter(|state_index| graph.states.contains(state_index));
    let iter_roots = || entry.into_iter().chain(graph.states.clone()).map(|state_index| state_index - first_index);

    let all_targets: Vec<Vec<usize>> =
        links.iter().map(|links| links.iter().map(|link| link.target - first_index).collect()).collect();
    let mut heights: Vec<Option<usize>> = vec![None; state_count];
    let mut forward_links = vec![Vec::new(); state_count];
    for node in compute_post_order(&all_targets, iter_roots()).into_iter().flatten() {
        // A target that does not precede this node in post-order is an ancestor, so the link is a back edge.
        forward_links[node] =
            links[node].iter().copied().filter(|link| heights[link.target - first_index].is_some()).collect::<Vec<_>>();
        let compute_weight = |link: &GraphLink| {
            let is_fallback = link
                .edge_index
                .is_some_and(|edge_index| edge_index + 1 == program.states[node + first_index].edges.len());
            (
                link.edge_index.is_some(),
                heights[link.target - first_index].unwrap_or(0) + if is_fallback { FALLBACK_BONUS } else { 0 },
                link.edge_index,
            )
        };
        forward_links[node].sort_by_key(|link| std::cmp::Reverse(compute_weight(link)));
        heights[node] = Some(
            forward_links[node]
                .iter()
                .filter_map(|link| heights[link.target - first_index])
                .max()
                .map_or(0, |max_height| max_height + 1),
        );
    }

    let forward_targets: Vec<Vec<usize>> =
        forward_links.iter().map(|links| links.iter().map(|link| link.target - first_index).collect()).collect();
    let nodes: Vec<_> = compute_post_order(&forward_targets, iter_roots())
        .into_iter()
        .flat_map(|post_order| post_order.into_iter().rev())
        .collect();
    let mut positions = vec![0; state_count];
    nodes.iter().enumerate().for_each(|(position, node)| positions[*node] = position);
    let build_ordered_state = |node: &usize| {
        let main_link =
            forward_links[*node].iter().copied().find(|link| positions[link.target - first_index] > positions[*node]);
        OrderedState {
            state_index: node + first_index,
            side_links: links[*node].iter().copied().filter(|link| Some(*link) != main_link).collect(),
            main_link,
        }
    };
    nodes.iter().map(build_ordered_state).collect()
}

fn list_links(program: &Program, graph: &Graph, state_index: usize) -> Vec<GraphLink> {
    let state = &program.states[state_index];
    let edges = state.edges.iter().enumerate().map(|(index, edge)| (&edge.target, Some(index)));
    let links = edges
        .chain(state.handler.iter().map(|handler| (handler, None)))
        .filter_map(|(id, edge_index)| Some(GraphLink { target: program.states.get_index_of(id)?, edge_index }));
    links.filter(|link| graph.states.contains(&link.target)).collect()
}

/// Runs a depth-first search from each of `roots`. Returns, per root, the newly visited nodes in post-order.
fn compute_post_order(targets: &[Vec<usize>], roots: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut visited = vec![false; targets.len()];
    let search_from_root = |root: usize| {
        let mut post_order = Vec::new();
        let mut stack = Vec::new();
        if !visited[root] {
            visited[root] = true;
            stack.push((root, targets[root].iter()));
        }
        while let Some((node, remaining_targets)) = stack.last_mut() {
            match remaining_targets.find(|target| !std::mem::replace(&mut visited[**target], true)) {
                Some(&target) => stack.push((target, targets[target].iter())),
                None => {
                    post_order.push(*node);
                    stack.pop();
                }
            }
        }
        post_order
    };
    roots.map(search_from_root).collect()
}
