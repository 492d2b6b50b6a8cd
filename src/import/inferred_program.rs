//! Infers a program from a report, for a run whose bundle is unavailable. The program contains the states that ran,
//! the edges that were taken, and the checks that error messages quote.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::base::Name;
use crate::document::SourceFile;
use crate::engine::HaltKind;
use crate::openadapt::cause;
use crate::openadapt::report::{RawReport, RawStepResult};
use crate::program::{LoadedProgram, Program, parse_leading_string};

const MAIN_GRAPH_ID: &str = "__program__";

pub fn infer_program(report: &RawReport) -> Program {
    let mut steps: IndexMap<&str, Value> = IndexMap::new();
    for result in report.iter_step_results() {
        if !steps.contains_key(&*result.step_id) || !result.ok && !result.is_unreported {
            steps.insert(&result.step_id, infer_step(result));
        }
    }
    let mut workflow = json!({"name": report.workflow_name});
    if report.visited_states.is_empty() {
        workflow["steps"] = steps.into_values().collect();
    } else {
        let mut graphs = InferredStates::new(report, &steps).build_graphs();
        workflow["program"] = graphs.shift_remove(MAIN_GRAPH_ID).unwrap_or_default();
        workflow["subflows"] = json!(graphs);
    }
    // JSON is valid YAML, and a YAML source may use the shorthand syntax.
    LoadedProgram::new(SourceFile::new("from-the-report.yaml", format!("{workflow:#}")), None).into_program_unchecked()
}

fn infer_step(result: &RawStepResult) -> Value {
    let mut step = json!({"id": result.step_id, "intent": result.intent, "action": "wait"});
    if result.resolution.is_some() || result.intent.starts_with("click") {
        let label = result.intent.strip_prefix("click ").and_then(parse_leading_string).map(|(label, _)| label);
        step["action"] = json!("click");
        step["anchor"] = json!(label.unwrap_or_else(|| "its recorded target".to_owned()));
    }
    if result.risk == "irreversible" {
        step["risk"] = json!("irreversible");
    }
    if let Some(guard) = cause::extract_guard(&result.error) {
        step["guard"] = json!(guard);
    }
    if let Some((predicate, seconds)) = cause::extract_wait(&result.error) {
        step["wait_until"] = json!(format!("{predicate} within {seconds}s"));
    }
    let build_check = |(kind, rest): (&str, &str)| match parse_leading_string(rest) {
        Some((text, _)) => json!({"kind": kind, "text": text}),
        None if kind == "region_stable" => json!({"kind": kind, "region": cause::parse_region(rest), "phash": ""}),
        None => json!({"kind": kind}),
    };
    step["expect"] = cause::parse_failed_postconditions(&result.error).into_iter().map(build_check).collect();
    step
}

/// The properties of each state that can be inferred from a report.
struct InferredStates<'r> {
    report: &'r RawReport,
    steps: &'r IndexMap<&'r str, Value>,
    graph_by_state: HashMap<&'r str, &'r str>,
    targets: HashMap<&'r str, IndexSet<&'r Name>>,
    /// The graph that a loop or call enters, and a loop's relation.
    bodies: HashMap<&'r str, (&'r str, Option<&'r str>)>,
}

impl<'r> InferredStates<'r> {
    fn new(report: &'r RawReport, steps: &'r IndexMap<&'r str, Value>) -> Self {
        let mut inferred =
            Self { report, steps, graph_by_state: HashMap::new(), targets: HashMap::new(), bodies: HashMap::new() };
        let transitions = report
            .program_transition_evidence
            .iter()
            .map(|transition| (&transition.graph_id, &transition.state_id, transition.selected_target.as_ref()));
        let handlers = report
            .program_exception_evidence
            .iter()
            .map(|exception| (&exception.graph_id, &exception.state_id, Some(&exception.target_state_id)));
        for (graph, state, target) in transitions.clone().chain(handlers) {
            inferred.graph_by_state.extend(std::iter::once(state).chain(target).map(|id| (&**id, &**graph)));
        }
        transitions.for_each(|(_, state, target)| inferred.targets.entry(state).or_default().extend(target));
        let scopes = report
            .results
            .iter()
            .map(|result| &result.program_scope)
            .chain(report.program_transition_evidence.iter().map(|transition| &transition.program_scope));
        for frame in scopes.flatten() {
            inferred
                .bodies
                .extend(frame.loop_state_id.as_deref().map(|id| (id, (&*frame.graph_id, frame.relation.as_deref()))));
        }
        for iteration in &report.loop_iterations {
            inferred.bodies.entry(&iteration.loop_state_id).or_insert((&iteration.loop_state_id, Some("rows")));
        }
        inferred.assign_graphs();
        inferred
    }

    /// Assigns a graph to each state that no evidence names, and treats a move into a new graph as a call.
    fn assign_graphs(&mut self) {
        let visited = &self.report.visited_states;
        let last_graph = self
            .report
            .iter_step_results()
            .last()
            .and_then(|result| result.program_scope.last())
            .map(|frame| &*frame.graph_id);
        self.graph_by_state.insert(&visited[0], MAIN_GRAPH_ID);
        let mut graph_stack = vec![MAIN_GRAPH_ID];
        for (index, pair) in visited.windows(2).enumerate() {
            let from = &*pair[0];
            let to = &*pair[1];
            let is_last = index + 2 == visited.len() && !self.report.success;
            let inferred_graph = self
                .bodies
                .get(from)
                .map(|(body, _)| *body)
                .or(last_graph.filter(|_| is_last))
                .unwrap_or(self.graph_by_state[from]);
            let graph = *self.graph_by_state.entry(to).or_insert(inferred_graph);
            if let Some(depth) = graph_stack.iter().position(|open_graph| *open_graph == graph) {
                graph_stack.truncate(depth + 1);
            } else {
                self.bodies.entry(from).or_insert((graph, None));
                graph_stack.push(graph);
            }
            if self.report.program_transition_evidence.is_empty() && self.graph_by_state[from] == graph {
                self.targets.entry(from).or_default().insert(&pair[1]);
            }
        }
    }

    /// Maps each action state to its step id, since results name steps and the path names states. They are matched by
    /// id if possible, and otherwise by trying each subset of the first 12 uncertain states as actions.
    fn match_states_to_steps(&self) -> HashMap<&'r str, &'r str> {
        let iter_visited = || self.report.visited_states.iter().map(|id| &**id);
        let try_alignment = |is_action: &dyn Fn(&str) -> bool| {
            let mut states = iter_visited().filter(|id| is_action(id));
            let mut paired = HashMap::new();
            let is_consistent = self.report.iter_step_results().all(|result| {
                states.next().is_some_and(|state| *paired.entry(state).or_insert(&*result.step_id) == &*result.step_id)
            });
            (is_consistent && states.next().is_none() && paired.values().collect::<HashSet<_>>().len() == paired.len())
                .then_some(paired)
        };
        let unconditional =
            self.report.program_transition_evidence.iter().filter(|transition| {
                transition.guard_evidence_kind == "unconditional" && transition.transition_index == 0
            });
        let failed = self
            .report
            .program_exception_evidence
            .iter()
            .filter(|exception| exception.failure_kind == "action_failure");
        let last = self.report.visited_states.last().filter(|_| {
            self.report
                .iter_step_results()
                .last()
                .is_some_and(|result| self.report.is_partial || !result.ok && !result.exception_handled)
        });
        let certain = unconditional
            .map(|transition| &transition.state_id)
            .chain(failed.map(|exception| &exception.state_id))
            .chain(last);
        let certain: HashSet<_> = certain.map(|id| &**id).filter(|id| !self.bodies.contains_key(id)).collect();
        let uncertain: IndexSet<_> =
            iter_visited().filter(|id| !certain.contains(id) && !self.bodies.contains_key(id)).collect();
        let alignments = (0..1usize << uncertain.len().min(12)).filter_map(|subset_mask| {
            try_alignment(&|id| {
                certain.contains(id)
                    || uncertain.get_index_of(id).is_some_and(|index| index < 12 && subset_mask >> index & 1 == 1)
            })
        });
        let matching_ids: HashSet<_> =
            iter_visited().filter(|id| self.steps.contains_key(id.rsplit("::").next().unwrap_or(id))).collect();
        let align_from_end = || {
            iter_visited()
                .filter(|id| certain.contains(id))
                .rev()
                .zip(
                    self.report
                        .iter_step_results()
                        .collect::<Vec<_>>()
                        .into_iter()
                        .rev()
                        .map(|result| &*result.step_id),
                )
                .collect()
        };
        try_alignment(&|id| matching_ids.contains(id))
            .into_iter()
            .chain(alignments)
            .next()
            .unwrap_or_else(align_from_end)
    }

    fn build_graphs(&self) -> IndexMap<&'r str, Value> {
        let actions = self.match_states_to_steps();
        let mut graphs = IndexMap::new();
        for id in self.report.visited_states.iter().collect::<IndexSet<_>>() {
            let graph: &mut Value =
                graphs.entry(self.graph_by_state[&**id]).or_insert_with(|| json!({"entry": id, "states": {}}));
            graph["states"][&**id] = self.build_state(id, actions.get(&**id).copied());
        }
        graphs
    }

    fn build_state(&self, id: &Name, step_id: Option<&str>) -> Value {
        let report = self.report;
        let handler = report
            .program_exception_evidence
            .iter()
            .find(|exception| exception.state_id == *id)
            .map(|exception| &exception.target_state_id);
        let is_final_state = report.visited_states.last() == Some(id) && !report.success && !report.is_partial;
        let mut state = match (step_id, self.bodies.get(&**id)) {
            (Some(step), _) => json!({"step": self.steps[step]}),
            (_, Some((body, Some(relation)))) => json!({"loop": {"relation": relation, "body": body}}),
            (_, Some((body, None))) => json!({"subflow": body}),
            _ if self.targets.contains_key(&**id) || handler.is_some() => json!({"kind": "branch"}),
            _ if !is_final_state || report.execution_outcome == "ROLLED_BACK" => json!({"outcome": "success"}),
            _ if report.terminal_outcome == "escalate" => {
                json!({"outcome": "escalate", "reason": report.get_last_error()})
            }
            _ if cause::classify_error(report.get_last_error()) == HaltKind::Other => {
                json!({"outcome": "halt", "reason": report.get_last_error()})
            }
            _ => json!({"kind": "branch"}),
        };
        state["transitions"] = json!(self.targets.get(&**id).cloned().unwrap_or_default());
        state["on_exception"] = json!(handler);
        state
    }
}
