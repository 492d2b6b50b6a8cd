//! A row of work, and the job that it belongs to.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::reason::{RowExclusion, RowReason, RowStatus};
use crate::base::text::{format_list, quote_text};
use crate::base::{Line, Name, TextRole};
use crate::engine::Inputs;
use crate::program::{Graph, Program, State, StateKind, Step};
use crate::run::{BackendOptions, Setup};
use crate::triage::facts::TriagedRun;

pub(super) type RowCells = Vec<(Name, Name)>;

/// A program with the parameters that all rows of one relation share.
#[derive(Debug)]
pub(super) struct RowJob {
    pub setup: Arc<Setup>,
    /// `None` for a program without a loop, whose parameters are its one row.
    pub relation: Option<Name>,
    /// The run's parameters that differ from the program's, without secrets.
    pub params: RowCells,
}

/// One run's statement about one row or, in a `RowList`, the conclusion from all such statements.
#[derive(Debug, Clone)]
pub struct ListedRow {
    pub(super) job: Arc<RowJob>,
    pub(super) cells: RowCells,
    pub(super) row_index: Option<u32>,
    pub(super) reason: RowReason,
    pub(super) exclusion: Option<RowExclusion>,
    pub run: Arc<TriagedRun>,
}

/// Lists the states of `graphs` and of the graphs that they call. `enters_loops` includes the bodies of loops.
pub(super) fn list_reachable_states<'p>(
    program: &'p Program,
    graphs: impl Iterator<Item = &'p Graph>,
    enters_loops: bool,
) -> Vec<&'p State> {
    let mut ranges: IndexSet<_> = graphs.map(|graph| graph.states.clone()).collect();
    let mut states = Vec::new();
    let mut next_index = 0;
    while let Some(range) = ranges.get_index(next_index).cloned() {
        for state in program.states[range].values() {
            let body =
                program.find_body_graph(state).filter(|_| enters_loops || !matches!(state.kind, StateKind::Loop(_)));
            ranges.extend(body.map(|graph| graph.states.clone()));
            states.push(state);
        }
        next_index += 1;
    }
    states
}

/// Lists the loops that no other loop contains, each with its relation.
pub(super) fn list_outer_loops(program: &Program) -> Vec<(&State, &Name)> {
    let states = list_reachable_states(program, [&program.main].into_iter(), false).into_iter();
    states
        .filter_map(|state| if let StateKind::Loop(spec) = &state.kind { Some((state, &spec.relation)) } else { None })
        .collect()
}

pub(super) fn list_given_params(setup: &Setup) -> RowCells {
    let params = setup.inputs.params.iter().filter(|(name, _)| !setup.program.secrets.contains(*name));
    params.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl RowJob {
    pub fn new(setup: &Arc<Setup>, relation: Option<&Name>) -> Arc<Self> {
        let mut params = relation.map(|_| list_given_params(setup)).unwrap_or_default();
        params.retain(|(name, value)| setup.program.params.get(name) != Some(value));
        params.sort();
        Arc::new(Self { setup: setup.clone(), relation: relation.cloned(), params })
    }

    /// True for a scripted app, whose rows are no evidence about a real app's.
    pub fn is_simulated(&self) -> bool {
        matches!(self.setup.options.backend, BackendOptions::Sim(_))
    }

    /// Lists the states that one row may run.
    pub fn list_row_states(&self) -> Vec<&State> {
        let program = &self.setup.program;
        let loops =
            list_outer_loops(program).into_iter().filter(|(_, relation)| Some(*relation) == self.relation.as_ref());
        let bodies = loops.filter_map(|(state, _)| program.find_body_graph(state));
        list_reachable_states(program, bodies.chain(self.relation.is_none().then_some(&program.main)), true)
    }

    pub fn list_write_steps(&self) -> Vec<&Step> {
        self.list_row_states().into_iter().filter_map(State::get_step).filter(|step| step.is_write()).collect()
    }
}

impl ListedRow {
    pub fn get_status(&self) -> RowStatus {
        self.reason.get_status()
    }

    /// True if it is certainly not done, and nothing else keeps it out of the worklist.
    pub fn is_remaining(&self) -> bool {
        self.get_status() == RowStatus::NotDone && self.exclusion.is_none()
    }

    pub(super) fn list_sorted_cells(&self) -> RowCells {
        let mut cells = self.cells.clone();
        cells.sort();
        cells
    }

    /// Returns the run's inputs with the row's cells as parameters, and without worklists.
    pub(super) fn build_inputs(&self) -> Inputs {
        let params = self.job.setup.inputs.params.clone().into_iter().chain(self.cells.iter().cloned());
        Inputs { params: params.collect(), ..Inputs::default() }
    }

    /// Formats its status, its reason, its values and its run.
    pub fn format_line(&self) -> Line {
        let (role, symbol, _) = self.get_status().get_label();
        let exclusion = self.exclusion.filter(|_| self.get_status() == RowStatus::NotDone);
        let reason = exclusion.map_or(self.reason.get_description(), RowExclusion::get_description);
        let values = format_list(self.cells.iter().map(|(_, value)| quote_text(value)));
        let run_name = self.run.source.path.file_name().unwrap_or_default().display();
        let position = self.row_index.map(|index| format!(" row {}", u64::from(index) + 1)).unwrap_or_default();
        Line::new(TextRole::Value, if values.is_empty() { values } else { values + "  " })
            .with_span(if exclusion.is_some() { TextRole::Warning } else { TextRole::Text }, reason)
            .with_span(TextRole::Muted, format!("  {run_name}{position}"))
            .with_prefix(role, &format!("{symbol} "))
    }

    pub(super) fn build_values(&self) -> IndexMap<&Name, &Name> {
        self.cells.iter().map(|(name, value)| (name, value)).collect()
    }

    pub fn build_json(&self) -> Value {
        json!({
            "status": self.get_status(), "reason": self.reason, "remaining": self.is_remaining(),
            "excluded": self.exclusion.filter(|_| self.get_status() == RowStatus::NotDone),
            "program": self.job.setup.program.name, "relation": self.job.relation, "values": self.build_values(),
            "run": self.run.source.path.to_string_lossy(), "row_index": self.row_index,
        })
    }
}
