//! A section: the clauses of one stage of a state's checks.

use serde::Serialize;

use crate::analysis::Clause;
use crate::base::{Line, TextRole};
use crate::engine::{CheckId, Truth};
use crate::program::{Program, State};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Section {
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remark: String,
    /// True if the section contains the check that stopped the moment, or whose failure a handler caught.
    pub cause: bool,
    pub clauses: Vec<Clause>,
    /// The source of the evidence, if the moment itself does not store it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// The clauses that an edit changed, evaluated on the same evidence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<Clause>,
    #[serde(skip)]
    pub(super) stage: Option<CheckStage>,
}

impl Section {
    pub fn is_about_effects(&self) -> bool {
        self.stage == Some(CheckStage::Effects)
    }

    /// Whether any edited clause is true or has no verdict, as for a removed check.
    pub fn is_fixed_by_edit(&self) -> bool {
        self.edited.iter().any(|clause| matches!(clause.truth, Some(Truth::True) | None))
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let mut lines = vec![
            Line::new(if self.cause { TextRole::Strong } else { TextRole::Muted }, &self.title)
                .with_annotation(TextRole::Muted, &self.remark),
        ];
        lines.extend(self.clauses.iter().flat_map(Clause::format_lines));
        lines.extend(self.caveat.as_ref().map(|caveat| Line::new(TextRole::Muted, format!("({caveat})"))));
        if !self.edited.is_empty() {
            lines.push(Line::new(TextRole::Accent, "✎ as edited, on this same screen"));
            lines.extend(self.edited.iter().flat_map(Clause::format_lines));
        }
        lines
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CheckStage {
    Interstitial(u32),
    Guard,
    Wait,
    Target,
    Expect,
    Effects,
    /// Ordered by descending stack depth: the state's edges, then those of the callers that it returns to.
    Edges(std::cmp::Reverse<u32>),
}

impl CheckStage {
    pub(super) fn from_check_id(check_id: CheckId) -> Self {
        match check_id {
            CheckId::Detect(index) | CheckId::Dismiss(index) | CheckId::Clearance(index) => Self::Interstitial(index),
            CheckId::Guard => Self::Guard,
            CheckId::Wait => Self::Wait,
            CheckId::Target | CheckId::DragEnd | CheckId::ScrollGoal => Self::Target,
            CheckId::Expect(_) => Self::Expect,
            CheckId::Store | CheckId::Effect(_) => Self::Effects,
            CheckId::Edge { depth, .. } => Self::Edges(std::cmp::Reverse(depth)),
        }
    }

    pub(super) fn build_section(self, program: &Program, state: Option<&State>) -> Section {
        let step = state.and_then(State::get_step);
        let (title, remark) = match self {
            Self::Interstitial(index) => (
                "interstitial".to_owned(),
                program.interstitials.get(index as usize).map(|interstitial| interstitial.name.to_string()),
            ),
            Self::Guard => (
                "guard".to_owned(),
                step.and_then(|step| step.guard.as_ref())
                    .map(|guard| format!("{} if unmet", if guard.skip_if_unmet { "skips" } else { "halts" })),
            ),
            Self::Wait => (
                "wait until".to_owned(),
                step.and_then(|step| step.wait.as_ref()).map(|wait| format!("up to {} s", wait.timeout)),
            ),
            Self::Target => ("target".to_owned(), None),
            Self::Expect => ("postconditions".to_owned(), None),
            Self::Effects => ("effects".to_owned(), None),
            Self::Edges(_) => (state.map_or("edges".to_owned(), |state| format!("edges of {}", state.id)), None),
        };
        Section { title, remark: remark.unwrap_or_default(), stage: Some(self), ..Section::default() }
    }
}

/// Lists the checks of `state` under `program`, excluding those of interstitials. Edges are included only if
/// at least one has a guard.
pub(super) fn list_state_checks(program: &Program, state: &State, depth: u32) -> Vec<CheckId> {
    let step_checks = state
        .get_step()
        .into_iter()
        .flat_map(CheckId::iter_step_checks)
        .filter(|check_id| *check_id != CheckId::Store && check_id.resolve_check(program, state).is_some());
    let edge_count = if state.edges.iter().any(|edge| edge.guard.is_some()) { state.edges.len() as u32 } else { 0 };
    step_checks.chain((0..edge_count).map(|index| CheckId::Edge { depth, index })).collect()
}

/// Builds the clause of edge `index`: its target, with `guard` as the operand.
pub(super) fn build_edge_clause(
    state: Option<&State>,
    index: u32,
    guard: Option<Clause>,
    truth: Option<Truth>,
) -> Clause {
    let Some(edge) = state.and_then(|state| state.edges.get(index as usize)) else {
        return Clause::new(format!("edge {}", index + 1), truth);
    };
    let remark = match (&*edge.label, &guard) {
        _ if truth.is_none() => "",
        ("", None) => "otherwise",
        (label, _) => label,
    };
    Clause {
        remark: remark.to_owned(),
        operands: Vec::from_iter(guard),
        ..Clause::new(format!("→ {}", edge.target), truth)
    }
}
