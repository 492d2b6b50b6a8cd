//! Validates the graph structure of a program. Errors use OpenAdapt's codes.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::digest::serialize_canonical;
use super::schema::SCHEMA;
use super::shorthand::build_decision_transitions;
use super::shorthand::iter_graphs;
use super::spec_rules::has_duplicates;
use crate::base::text::format_suggestion;
use crate::document::{Node, Problem, Problems};

/// OpenAdapt signs decisions together with ids of at most this length.
const MAX_SIGNED_ID_LENGTH: usize = 128;

pub fn check_structure(workflow: &Node, problems: &mut Problems) {
    let subflows = workflow["subflows"].iter_entries().map(|(name, _)| name).collect();
    let mut checker =
        StructureChecker { workflow, problems, subflows, state_ids: HashSet::new(), step_ids: HashSet::new() };
    if !workflow["program"].is_present() {
        return workflow["steps"].get_items().iter().for_each(|step| checker.check_step_id(step));
    }
    iter_graphs(workflow).for_each(|graph| checker.check_graph(graph));
    checker.check_signed_id_lengths();
}

fn iter_states<'n, 'a>(workflow: &'n Node<'a>) -> impl Iterator<Item = &'n Node<'a>> {
    iter_graphs(workflow).flat_map(|graph| graph["states"].iter_entries().map(|(_, state)| state))
}

type StateNodes<'n, 'a> = HashMap<&'n str, &'n Node<'a>>;

struct StructureChecker<'n, 'a> {
    workflow: &'n Node<'a>,
    problems: &'n mut Problems,
    subflows: HashSet<&'n str>,
    state_ids: HashSet<&'n str>,
    step_ids: HashSet<&'n str>,
}

impl<'n, 'a> StructureChecker<'n, 'a> {
    fn report_error(&mut self, code: &'static str, node: &Node, message: String, hint: &str) {
        self.problems.add_problem(Problem::new_error(code, node.offset, message).with_hint(hint));
    }

    fn check_graph(&mut self, graph_node: &'n Node<'a>) {
        let states: StateNodes = graph_node["states"].iter_entries().collect();
        self.check_state_reference("missing_entry", &graph_node["entry"], graph_node, &states);
        for (key, state) in graph_node["states"].iter_entries() {
            self.check_ids(key, state);
            self.check_payload(key, state);
            for transition in state["transitions"].get_items() {
                self.check_state_reference("dangling_transition", &transition["target"], graph_node, &states);
            }
            self.check_state_reference("dangling_exception_handler", &state["on_exception"], graph_node, &states);
        }
        if states.contains_key(graph_node["entry"].as_str()) {
            let reachable_ids = compute_reachable_states(graph_node["entry"].as_str(), &states);
            self.check_terminals_reachable(graph_node, &reachable_ids);
            self.check_unguarded_cycles(graph_node, &states, &reachable_ids);
        }
    }

    fn check_state_reference(&mut self, code: &'static str, reference: &Node, graph: &Node, states: &StateNodes) {
        if let Some(id) = reference.as_text().filter(|id| !states.contains_key(id)) {
            let hint = if self.problems.is_full() {
                String::new()
            } else {
                format_suggestion(id, graph["states"].iter_entries().map(|(key, _)| key))
            };
            self.report_error(code, reference, format!("there is no state `{id}` in this graph"), &hint);
        }
    }

    fn check_ids(&mut self, key: &str, state: &'n Node<'a>) {
        let Some(id) = state["id"].as_text() else { return };
        if id != key {
            self.report_error(
                "state_id_mismatch",
                &state["id"],
                format!("the state under the key `{key}` has the id `{id}`"),
                "make them the same",
            );
        }
        if !self.state_ids.insert(id) {
            self.report_error(
                "duplicate_state_id",
                state,
                format!("another state has the id `{id}`"),
                "state ids are unique across the program and all subflows",
            );
        }
        self.check_step_id(&state["step"]);
    }

    fn check_step_id(&mut self, step_node: &'n Node<'a>) {
        if let Some(id) = step_node["id"].as_text().filter(|id| !self.step_ids.insert(id)) {
            self.report_error(
                "duplicate_step_id",
                &step_node["id"],
                format!("another step has the id `{id}`"),
                "step ids are unique across the whole workflow",
            );
        }
    }

    fn check_payload(&mut self, id: &str, state: &Node) {
        let transitions = state["transitions"].get_items();
        match state["kind"].as_str() {
            "action" => self.require_key("action_without_step", id, state, "step"),
            "branch" if !transitions.iter().any(|transition| transition["guard"].is_present()) => {
                self.report_error(
                    "branch_without_predicate",
                    state,
                    format!("the branch `{id}` has no guarded transition"),
                    "give one of its transitions a `guard`",
                );
            }
            "loop" => {
                self.require_key("loop_without_spec", id, state, "loop");
                self.check_subflow_reference("missing_loop_body", &state["loop"]["body"]);
            }
            "subflow_call" => {
                self.require_key("subflow_call_without_target", id, state, "subflow");
                self.check_subflow_reference("missing_subflow", &state["subflow"]);
            }
            "terminal" => {
                self.require_key("terminal_without_outcome", id, state, "outcome");
                if !transitions.is_empty() {
                    self.report_error(
                        "terminal_with_transitions",
                        &state["transitions"],
                        format!("the terminal `{id}` has transitions"),
                        "remove them",
                    );
                }
            }
            "business_decision" => self.check_decision(id, state),
            _ => {}
        }
    }

    fn require_key(&mut self, code: &'static str, id: &str, state: &Node, key: &str) {
        if !state[key].is_present() {
            self.report_error(
                code,
                state,
                format!("the {} state `{id}` has no `{key}`", state["kind"].as_str()),
                &format!("add `{key}`, or change its `kind`"),
            );
        }
    }

    fn check_subflow_reference(&mut self, code: &'static str, reference: &Node) {
        if let Some(name) = reference.as_text().filter(|name| !self.subflows.contains(name)) {
            let hint = format_suggestion(name, self.workflow["subflows"].iter_entries().map(|(name, _)| name));
            self.report_error(code, reference, format!("there is no subflow `{name}`"), &hint);
        }
    }

    fn check_decision(&mut self, id: &str, state: &Node) {
        self.require_key("business_decision_without_spec", id, state, "decision");
        if id.chars().count() > MAX_SIGNED_ID_LENGTH {
            self.report_error(
                "business_decision_state_id_too_long",
                state,
                format!("a decision's id has over {MAX_SIGNED_ID_LENGTH} characters"),
                "shorten it",
            );
        }
        if let Some(other) = ["step", "loop", "subflow", "outcome"].iter().find(|key| state[key].is_present()) {
            self.report_error(
                "business_decision_with_other_payload",
                &state[other],
                format!("the decision `{id}` also has `{other}`"),
                "move that to a state of its own",
            );
        }
        if let Some(handler) = state["on_exception"].as_option() {
            self.report_error(
                "business_decision_with_exception_handler",
                handler,
                format!("the decision `{id}` has a handler"),
                "remove `on_exception`",
            );
        }
        let Some(decision) = state["decision"].as_option() else { return };
        self.check_output_param(decision);
        let list_type = crate::document::schema::FieldType::List(Box::new(SCHEMA.get_object_type("Transition")));
        if serialize_canonical(&state["transitions"], &list_type)
            != serialize_canonical(&build_decision_transitions(decision), &list_type)
        {
            let message = format!("the transitions of `{id}` are not the ones that its options give");
            self.report_error(
                "business_decision_transition_mismatch",
                state["transitions"].as_option().unwrap_or(state),
                message,
                "in YAML, leave `transitions` out to have them derived",
            );
        }
    }

    fn check_output_param(&mut self, decision: &Node) {
        let output = &decision["output_param"];
        let Some(name) = output.as_text() else { return };
        let spec = &self.workflow["param_specs"][name];
        let hint = "declare it under `param_specs`, with `type: enum` and the options' values as `choices`";
        if !spec.is_present() && !self.workflow["params"][name].is_present() {
            self.report_error(
                "business_decision_undeclared_output",
                output,
                format!("the parameter `{name}` is not declared"),
                hint,
            );
        }
        let choices = spec["choices"].get_items().iter().map(Node::as_str);
        let values: HashSet<_> =
            decision["options"].get_items().iter().map(|option| option["value"].as_str()).collect();
        if spec["type"].as_str() != "enum" {
            self.report_error(
                "business_decision_output_not_enum",
                output,
                format!("the parameter `{name}` is not an enum"),
                hint,
            );
        } else if has_duplicates(choices.clone()) || values != choices.collect() {
            self.report_error(
                "business_decision_output_choices_mismatch",
                output,
                format!("the choices of `{name}` are not the options' values"),
                hint,
            );
        }
    }

    fn check_signed_id_lengths(&mut self) {
        if !iter_states(self.workflow).any(|state| state["kind"].as_str() == "business_decision") {
            return;
        }
        let is_too_long = |name: &str| name.chars().count() > MAX_SIGNED_ID_LENGTH;
        let message =
            format!("in a program with a decision, this name must have 1 to {MAX_SIGNED_ID_LENGTH} characters");
        for (_, graph) in
            self.workflow["subflows"].iter_entries().filter(|(name, _)| name.is_empty() || is_too_long(name))
        {
            self.report_error("business_decision_graph_id_too_long", graph, message.clone(), "rename the subflow");
        }
        for state in iter_states(self.workflow).filter(|state| state["kind"].as_str() == "loop") {
            if is_too_long(state["id"].as_str()) || is_too_long(state["loop"]["relation"].as_str()) {
                self.report_error(
                    "business_decision_loop_scope_too_long",
                    state,
                    message.clone(),
                    "rename the loop or its relation",
                );
            }
        }
    }

    fn check_terminals_reachable(&mut self, graph: &Node, reachable_ids: &HashSet<&str>) {
        for (id, state) in graph["states"]
            .iter_entries()
            .filter(|(id, state)| !reachable_ids.contains(id) && state["kind"].as_str() == "terminal")
        {
            self.report_error(
                "unreachable_terminal",
                state,
                format!("no path leads to the terminal `{id}`"),
                "add a transition to it, or remove it",
            );
        }
    }

    /// Searches the unguarded edges depth-first for a cycle. An explicit stack avoids overflow on long chains.
    fn check_unguarded_cycles(
        &mut self,
        graph: &'n Node<'a>,
        states: &StateNodes<'n, 'a>,
        reachable_ids: &HashSet<&str>,
    ) {
        let iter_unguarded_targets = |state: &'n Node<'a>| {
            state["transitions"]
                .get_items()
                .iter()
                .filter(|edge| !edge["guard"].is_present())
                .map(|edge| &edge["target"])
        };
        let mut on_path: HashMap<&str, bool> = HashMap::new();
        for (root, state) in graph["states"].iter_entries().filter(|(id, _)| reachable_ids.contains(id)) {
            if on_path.contains_key(root) {
                continue;
            }
            on_path.insert(root, true);
            let mut path = vec![(root, iter_unguarded_targets(state))];
            while let Some((id, targets)) = path.last_mut() {
                let Some(target) = targets.next() else {
                    on_path.insert(id, false);
                    path.pop();
                    continue;
                };
                match (on_path.get(target.as_str()), states.get(target.as_str())) {
                    (Some(true), _) => {
                        let message = format!("unguarded transitions lead from `{id}` back to `{}`", target.as_str());
                        return self.report_error(
                            "unsafe_cycle",
                            target,
                            message,
                            "put a guard on one transition of the cycle, even a branch's fallback",
                        );
                    }
                    (None, Some(next)) => {
                        on_path.insert(target.as_str(), true);
                        path.push((target.as_str(), iter_unguarded_targets(next)));
                    }
                    _ => {}
                }
            }
        }
    }
}

fn compute_reachable_states<'n>(entry: &'n str, states: &StateNodes<'n, '_>) -> HashSet<&'n str> {
    let mut reachable_ids = HashSet::from_iter([entry]);
    let mut pending = vec![entry];
    while let Some(id) = pending.pop() {
        let Some(state) = states.get(id) else { continue };
        let targets = state["transitions"]
            .get_items()
            .iter()
            .map(|transition| &transition["target"])
            .chain([&state["on_exception"]]);
        pending.extend(targets.filter_map(Node::as_text).filter(|target| reachable_ids.insert(target)));
    }
    reachable_ids
}
