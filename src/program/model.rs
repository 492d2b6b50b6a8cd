//! A program's graphs and states.

use std::ops::Range;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{Anchor, Expression, Predicate, Selector, Step, Surface, Worklist};
use crate::base::text::{format_list, format_suggestion, quote_text};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::{Offset, Problem, Problems, SourceFile};

#[derive(Debug)]
pub struct Program {
    pub name: Name,
    pub source: Arc<SourceFile>,
    /// True if the file is a list of steps. Each step is converted to a state with the step's id.
    pub is_linear: bool,
    pub params: IndexMap<Name, Name>,
    pub param_specs: IndexMap<Name, ParamSpec>,
    /// The parameters that are declared secret, or that a step types as one.
    pub secrets: IndexSet<Name>,
    pub relations: IndexMap<Name, Arc<Worklist>>,
    /// The source offsets of each of `params`, and of each row of `relations`.
    pub param_offsets: IndexMap<Name, Offset>,
    pub row_offsets: IndexMap<Name, Vec<Offset>>,
    pub interstitials: Vec<Interstitial>,
    pub surfaces: Vec<Surface>,
    pub surface_binding: super::SurfaceBinding,
    pub undos: Vec<UndoSpec>,
    /// The live-app features that the program uses and flowstep does not support, with their source offsets.
    pub unsupported_features: Vec<(Offset, &'static str)>,
    pub main: Graph,
    pub subflows: IndexMap<Name, Graph>,
    /// The states of all graphs, in source order.
    pub states: IndexMap<Name, State>,
    /// A message for each misspelt key outside any state.
    pub misspelt_keys: Vec<Name>,
}

#[derive(Debug)]
pub struct Graph {
    /// `None` only for a linear bundle without steps.
    pub entry: Option<Name>,
    /// The graph's index range in [`Program::states`].
    pub states: Range<usize>,
}

#[derive(Debug)]
pub struct State {
    pub id: Name,
    pub offset: Offset,
    pub kind: StateKind,
    pub edges: Vec<Edge>,
    pub handler: Option<Name>,
    pub misspelt_keys: Vec<Name>,
}

#[derive(Debug)]
pub enum StateKind {
    Action(Box<Step>),
    Branch,
    Loop(Loop),
    Call(Name),
    Decision(Decision),
    Terminal { outcome: TerminalOutcome, reason: Name },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminalOutcome {
    Success,
    Halt,
    Escalate,
}

#[derive(Debug)]
pub struct Edge {
    pub guard: Option<Predicate>,
    pub target: Name,
    pub label: Name,
    pub offset: Offset,
}

#[derive(Debug)]
pub struct Loop {
    pub relation: Name,
    pub body: Name,
    pub max_iterations: i64,
}

/// A business decision. The state has one edge for each of `options`, in the same order.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub question: Name,
    pub roles: Vec<Name>,
    pub output_param: Name,
    pub options: Vec<DecisionOption>,
    /// The evidence that an option can require, as pairs of an id and a label.
    pub evidence: Vec<(Name, Name)>,
    /// The time limit for an answer, in seconds after the question is presented.
    pub expiry_seconds: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DecisionOption {
    pub id: Name,
    pub label: Name,
    pub value: Name,
    pub target: Name,
    /// The ids of the evidence that the option requires.
    pub evidence: Vec<Name>,
}

#[derive(Debug)]
pub struct ParamSpec {
    pub kind: Name,
    pub example: Option<Name>,
    pub required: bool,
    pub choices: Vec<Name>,
    pub offset: Offset,
}

#[derive(Debug)]
pub struct Interstitial {
    pub name: Name,
    pub detect: Predicate,
    /// The action that dismisses it, and the predicate that must be true afterwards.
    pub dismissal: Option<(DismissAction, Predicate)>,
    pub offset: Offset,
}

#[derive(Debug)]
pub enum DismissAction {
    Escape,
    Click(Box<Anchor>),
}

/// The location of a predicate or an anchor within a state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum StateSlot {
    Guard,
    Wait,
    Anchor,
    Expect(u32),
    Edge(u32),
}

/// Steps that undo a write.
#[derive(Debug)]
pub struct UndoSpec {
    /// The id of the step whose write is undone.
    pub step_id: Name,
    pub intent: Name,
    pub states: Vec<State>,
    /// The record that the write added, and the parameter that receives its id.
    pub added_record: Option<RecordLookup>,
    /// The record that the write changed, and the parameters that receive its previous values.
    pub changed_record: Option<RecordLookup>,
}

#[derive(Debug)]
pub struct RecordLookup {
    pub selector: Selector<Expression>,
    /// Pairs of a record field and the parameter that receives its value.
    pub params: Vec<(Name, Name)>,
}

impl Program {
    pub fn get_state(&self, id: &str) -> Option<&State> {
        self.states.get(id)
    }

    /// Returns the state with `id`, or else the state whose step has `id`.
    pub fn find_state_or_step(&self, id: &str) -> Option<&State> {
        self.get_state(id)
            .or_else(|| self.states.values().find(|state| state.get_step().is_some_and(|step| *step.id == *id)))
    }

    /// Like `find_state_or_step`, for an `id` from the user: fails with a suggestion if there is no match.
    pub fn resolve_state(&self, id: &str) -> Result<&State> {
        let build_error = || Error::new(ErrorKind::NotFound, format!("there is no state or step {}", quote_text(id)));
        self.find_state_or_step(id)
            .ok_or_else(|| build_error().with_hint(format_suggestion(id, self.states.keys().map(|id| &**id))))
    }

    /// Returns the step of the state with `id`, if that state exists and is an action.
    pub fn find_step(&self, id: &Option<Name>) -> Option<&Step> {
        self.get_state(id.as_ref()?)?.get_step()
    }

    /// Returns the graph that `caller`, a loop or a call, enters.
    pub fn find_body_graph(&self, caller: &State) -> Option<&Graph> {
        self.subflows.get(caller.get_body_name()?)
    }

    /// Returns the name of the subflow that contains `state`, or `None` for the main graph.
    pub fn find_subflow_name(&self, state: &str) -> Option<&Name> {
        let index = self.states.get_index_of(state)?;
        let subflow_index = self.subflows.partition_point(|_, graph| graph.states.end <= index);
        self.subflows.get_index(subflow_index).filter(|(_, graph)| graph.states.contains(&index)).map(|(name, _)| name)
    }

    pub fn is_state_in_graph(&self, graph: &Graph, state: &str) -> bool {
        self.states.get_index_of(state).is_some_and(|index| graph.states.contains(&index))
    }

    pub fn find_undo(&self, step_id: &str) -> Option<&UndoSpec> {
        self.undos.iter().find(|undo| *undo.step_id == *step_id)
    }

    /// Fails if the program uses a feature that flowstep does not support on a live app.
    pub fn check_live_support(&self) -> Result<()> {
        let mut problems = Problems::default();
        for (offset, feature) in &self.unsupported_features {
            let problem =
                Problem::new_error("unsupported", *offset, format!("flowstep cannot run {feature} on a live app"));
            problems.add_problem(
                problem.with_hint("run it with OpenAdapt and open the run's directory, or take this out of a copy"),
            );
        }
        problems.check_no_errors(&self.source)
    }

    /// Fails if the program was recorded on another kind of app than `backend_kind`.
    pub fn check_recorded_surface(&self, backend_kind: &str) -> Result<()> {
        let mut problems = Problems::default();
        if let Some((kind, offset)) =
            self.surface_binding.recorded_kind.as_ref().filter(|(kind, _)| **kind != *backend_kind)
        {
            let message = format!("the program was recorded on the surface {kind}, and the backend is {backend_kind}");
            let hint = "its locators and images may not apply there; --allow-surface-override runs it all the same";
            problems.add_problem(Problem::new_error("surface_mismatch", *offset, message).with_hint(hint));
        }
        problems.check_no_errors(&self.source)
    }

    pub fn has_decision(&self) -> bool {
        self.states.values().any(|state| matches!(state.kind, StateKind::Decision(_)))
    }

    pub fn iter_loops(&self) -> impl Iterator<Item = &Loop> {
        self.states.values().filter_map(|state| if let StateKind::Loop(spec) = &state.kind { Some(spec) } else { None })
    }

    /// Every parameter that is declared or read.
    pub fn list_param_names(&self) -> IndexSet<&Name> {
        let declared = self.param_specs.keys().chain(self.params.keys());
        declared.chain(self.states.values().flat_map(State::list_params)).collect()
    }

    /// The parameters read by the loops over `relation`, in their bodies or deeper.
    pub fn list_row_params(&self, relation: &str) -> IndexSet<&Name> {
        let mut bodies: IndexSet<_> =
            self.iter_loops().filter(|spec| *spec.relation == *relation).map(|spec| &spec.body).collect();
        let mut params = IndexSet::new();
        let mut next_index = 0;
        while let Some(graph) = bodies.get_index(next_index).and_then(|name| self.subflows.get(*name)) {
            for state in self.states[graph.states.clone()].values() {
                params.extend(state.list_params());
                bodies.extend(state.get_body_name());
            }
            next_index += 1;
        }
        params
    }
}

impl State {
    /// Creates a state without edges or a handler.
    pub(super) fn new(id: Name, offset: Offset, kind: StateKind) -> Self {
        Self { id, offset, kind, edges: Vec::new(), handler: None, misspelt_keys: Vec::new() }
    }

    pub fn get_step(&self) -> Option<&Step> {
        if let StateKind::Action(step) = &self.kind { Some(step) } else { None }
    }

    /// The name of the subflow that a loop or a call enters.
    pub fn get_body_name(&self) -> Option<&Name> {
        match &self.kind {
            StateKind::Loop(spec) => Some(&spec.body),
            StateKind::Call(subflow) => Some(subflow),
            _ => None,
        }
    }

    /// Iterates over the target ids of the state's edges and of its handler.
    pub fn iter_targets(&self) -> impl Iterator<Item = &Name> {
        self.edges.iter().map(|edge| &edge.target).chain(&self.handler)
    }

    /// Whether the graph can end successfully at this state.
    pub fn is_exit(&self) -> bool {
        self.edges.is_empty()
            && !matches!(
                self.kind,
                StateKind::Terminal { outcome: TerminalOutcome::Halt | TerminalOutcome::Escalate, .. }
            )
    }

    /// Iterates over the step's guard, its wait and the edge guards, each with its slot and source offset.
    pub fn iter_predicates(&self) -> impl Iterator<Item = (StateSlot, &Predicate, Offset)> {
        let guard = self
            .get_step()
            .and_then(|step| step.guard.as_ref())
            .map(|guard| (StateSlot::Guard, &guard.predicate, guard.offset));
        let wait = self
            .get_step()
            .and_then(|step| step.wait.as_ref())
            .map(|wait| (StateSlot::Wait, &wait.predicate, wait.offset));
        let edges = self
            .edges
            .iter()
            .zip(0..)
            .filter_map(|(edge, index)| Some((StateSlot::Edge(index), edge.guard.as_ref()?, edge.offset)));
        guard.into_iter().chain(wait).chain(edges)
    }

    /// The run parameters that this state reads.
    pub fn list_params(&self) -> Vec<&Name> {
        let guards = self.edges.iter().filter_map(|edge| edge.guard.as_ref()).flat_map(Predicate::list_params);
        self.get_step().into_iter().flat_map(Step::list_params).chain(guards).collect()
    }
}

impl ParamSpec {
    /// Describes the expected value, if `value` is invalid. Only dates are enforced when a run starts.
    pub fn describe_mismatch(&self, value: &str) -> Option<String> {
        let expected = match &*self.kind {
            _ if value.is_empty() => return None,
            "date"
                if !value
                    .parse::<jiff::civil::Date>()
                    .is_ok_and(|date| date.year() > 0 && date.to_string() == value) =>
            {
                "a date written YYYY-MM-DD".to_owned()
            }
            "number" if !value.trim().parse().is_ok_and(f64::is_finite) => "a number".to_owned(),
            "boolean" if !["true", "false"].contains(&&*value.to_lowercase()) => "true or false".to_owned(),
            "enum" if !self.choices.is_empty() && self.choices.iter().all(|choice| **choice != *value) => {
                format!("one of {}", format_list(self.choices.iter().map(|choice| quote_text(choice))))
            }
            _ => return None,
        };
        Some(expected)
    }
}

impl TerminalOutcome {
    pub fn get_keyword(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Halt => "halt",
            Self::Escalate => "escalate",
        }
    }
}

impl Predicate {
    /// For a predicate from the user: replaces each anchor with the anchor in `program` that has the same label.
    pub fn with_program_anchors(&self, program: &Program) -> Self {
        let resolve_operands =
            |operands: &[Self]| operands.iter().map(|operand| operand.with_program_anchors(program)).collect();
        match self {
            Self::Resolves(Some(entered)) => {
                let mut recorded = program.states.values().filter_map(|state| state.get_step()?.anchor.as_ref());
                Self::Resolves(Some(Box::new(
                    recorded.find(|anchor| anchor.get_label() == entered.get_label()).unwrap_or(entered).clone(),
                )))
            }
            Self::And(operands) => Self::And(resolve_operands(operands)),
            Self::Or(operands) => Self::Or(resolve_operands(operands)),
            Self::Not(Some(operand)) => Self::Not(Some(Box::new(operand.with_program_anchors(program)))),
            _ => self.clone(),
        }
    }
}
