//! The parts of a program that runs have exercised: states, edges, and both results of each guard clause.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Pairing;
use crate::base::{Line, Name, Result, TextRole};
use crate::engine::{Basis, CheckSubject, Fact, Moment, Truth, Verdict};
use crate::program::{Predicate, Program, StateSlot};
use crate::run::{Run, RunFrames, Setup};

#[derive(Clone)]
pub struct Coverage {
    pub program: Arc<Program>,
    /// Indexed by the program's state index.
    pub visit_counts: Vec<u32>,
    /// Pairs of source and target state ids, for edges and for transitions to handlers.
    pub taken_edges: HashSet<(Name, Name)>,
    /// Whether a clause was observed as `[false, true]`, by state id, slot and leaf index in the guard.
    clause_results: HashMap<(Name, StateSlot, usize), [bool; 2]>,
}

/// Returns the results of the evaluated leaves of `predicate`, if its result `is_true` alone determines them.
fn infer_leaf_results(predicate: &Predicate, is_true: bool) -> Option<Vec<(&Predicate, bool)>> {
    match (predicate, predicate.get_operands()) {
        (_, []) => Some(vec![(predicate, is_true)]),
        (Predicate::Not(_), [operand]) => infer_leaf_results(operand, !is_true),
        (Predicate::And(_) | Predicate::Or(_), operands)
            if operands.len() == 1 || is_true == matches!(predicate, Predicate::And(_)) =>
        {
            operands
                .iter()
                .map(|operand| infer_leaf_results(operand, is_true))
                .collect::<Option<Vec<_>>>()
                .map(|results| results.concat())
        }
        _ => None,
    }
}

fn list_leaf_results<'p>(verdict: &Verdict<'p>) -> Vec<(&'p Predicate, bool)> {
    match verdict.truth {
        _ if !verdict.operands.is_empty() => verdict.operands.iter().flat_map(list_leaf_results).collect(),
        Truth::Unknown => Vec::new(),
        truth => vec![(verdict.predicate, truth == Truth::True)],
    }
}

impl Coverage {
    pub fn new(program: Arc<Program>) -> Self {
        Self {
            visit_counts: vec![0; program.states.len()],
            program,
            taken_edges: HashSet::new(),
            clause_results: HashMap::new(),
        }
    }

    fn add_transitions(&mut self, moment: &Moment, translate_id: &dyn Fn(&Name) -> Option<Name>) {
        let index = moment.state.as_ref().and_then(|id| self.program.states.get_index_of(&translate_id(id)?));
        if let Some(index) = index {
            self.visit_counts[index] += 1;
        }
        self.taken_edges.extend(moment.facts.iter().filter_map(|fact| {
            if let Fact::Transitioned { from, to } = fact { translate_id(from).zip(translate_id(to)) } else { None }
        }));
    }

    /// Adds the recorded states and edges of the current fork of `run`.
    pub fn add_run(&mut self, run: &Run) -> Result<()> {
        (1..=run.get_head_id()).try_for_each(|moment_id| {
            run.load_entry(moment_id).map(|entry| self.add_transitions(&entry.moment, &|id| Some(id.clone())))
        })
    }

    /// Adds `moment`, which ran under `setup`. If `pairing` is given, the moment's ids are those of its old program.
    pub fn add_moment(&mut self, moment: &Moment, setup: &Setup, pairing: Option<&Pairing>, frames: &RunFrames) {
        let translate_id =
            |id: &Name| pairing.map_or(Some(id.clone()), |pairing| Some(pairing.find_new_state(id)?.id.clone()));
        self.add_transitions(moment, &translate_id);
        for judgement in
            moment.iter_check_results().filter(|judgement| !matches!(judgement.basis, Basis::Forced | Basis::Assumed))
        {
            let check_id = judgement.check_id;
            let (Some(slot), Some(id), Some((check, scope))) = (
                check_id.to_slot(),
                moment.get_check_owner(check_id).and_then(translate_id),
                setup.resolve_check(moment, check_id),
            ) else {
                continue;
            };
            let CheckSubject::Predicate(predicate) = check.subject else { continue };
            let results = infer_leaf_results(predicate, judgement.truth == Truth::True).unwrap_or_else(|| {
                let screen = moment.get_screen(judgement.screen_index);
                let verdict = Verdict::from_predicate(predicate, &scope, &frames.attach_blocking_reader(screen, setup));
                if verdict.truth == judgement.truth { list_leaf_results(&verdict) } else { Vec::new() }
            });
            let leaves = predicate.list_leaves();
            for (leaf, is_true) in results {
                let index = leaves.iter().position(|other| std::ptr::eq(*other, leaf)).unwrap_or(0);
                self.clause_results.entry((id.clone(), slot, index)).or_default()[usize::from(is_true)] = true;
            }
        }
    }

    /// For each of states, edges and clauses, returns its name, the total count and the uncovered items.
    fn compute_totals(&self) -> [(&'static str, usize, Vec<String>); 3] {
        let iter_states = || self.program.states.values();
        let build_total = |name, items: Vec<Option<String>>| (name, items.len(), items.into_iter().flatten().collect());
        let edges = iter_states().flat_map(|state| {
            let targets: indexmap::IndexSet<_> = state.iter_targets().collect();
            targets.into_iter().map(|target| {
                (!self.taken_edges.contains(&(state.id.clone(), target.clone())))
                    .then(|| format!("{} → {target}", state.id))
            })
        });
        let mut clauses = Vec::new();
        for (state, (slot, predicate, _)) in
            iter_states().flat_map(|state| state.iter_predicates().map(move |entry| (state, entry)))
        {
            for (index, leaf) in predicate.list_leaves().into_iter().enumerate() {
                let observed = self.clause_results.get(&(state.id.clone(), slot, index)).copied().unwrap_or_default();
                clauses.extend([true, false].map(|is_true| {
                    (!observed[usize::from(is_true)]).then(|| format!("{}: {leaf} was never {is_true}", state.id))
                }));
            }
        }
        [
            build_total(
                "states",
                iter_states()
                    .zip(&self.visit_counts)
                    .map(|(state, visit_count)| (*visit_count == 0).then(|| state.id.to_string()))
                    .collect(),
            ),
            build_total("edges", edges.collect()),
            build_total("clauses", clauses),
        ]
    }

    pub fn to_json(&self) -> Value {
        let build_entry = |(name, total, missed): (&str, usize, Vec<_>)| {
            (name.to_owned(), json!({"covered": total - missed.len(), "total": total, "missed": missed}))
        };
        self.compute_totals().into_iter().map(build_entry).collect()
    }

    /// Formats a bar for each category, followed by at most `max_missed` uncovered items.
    pub fn format_lines(&self, max_missed: usize) -> Vec<Line> {
        const BAR_WIDTH: usize = 20;
        let mut lines = Vec::new();
        for (name, total, missed) in self.compute_totals().into_iter().filter(|(_, total, _)| *total > 0) {
            let covered = total - missed.len();
            let filled = covered * BAR_WIDTH / total;
            let bar = Line::new(TextRole::Strong, format!("{name:<8}"))
                .with_span(TextRole::Good, "■".repeat(filled))
                .with_span(TextRole::Muted, "·".repeat(BAR_WIDTH - filled));
            lines.push(bar.with_span(TextRole::Text, format!("  {covered} of {total}")));
            let more = (missed.len() > max_missed && max_missed > 0)
                .then(|| format!("and {} more", missed.len() - max_missed));
            lines.extend(
                missed
                    .into_iter()
                    .take(max_missed)
                    .chain(more)
                    .map(|item| Line::new(TextRole::Muted, item).with_prefix(TextRole::Warning, "  ○ ")),
            );
        }
        lines
    }
}
