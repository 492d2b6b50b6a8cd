//! Rules between a workflow's `surfaces` and its steps, which OpenAdapt checks along with the schema.

use std::collections::{HashMap, HashSet};

use super::shorthand::iter_graphs;
use crate::document::{Node, Problem, Problems};

struct SurfaceChecker<'n, 'p> {
    surfaces: &'n [Node<'n>],
    primary_id: &'n str,
    problems: &'p mut Problems,
}

/// Iterates over the steps of `workflow`, other than those of its undos.
pub(super) fn iter_steps<'n>(workflow: &'n Node<'n>) -> impl Iterator<Item = &'n Node<'n>> {
    let states = iter_graphs(workflow).flat_map(|graph| graph["states"].iter_entries());
    workflow["steps"].get_items().iter().chain(states.filter_map(|(_, state)| state["step"].as_option()))
}

fn is_switch(step: &Node) -> bool {
    step["action"].as_str() == "switch_surface"
}

fn is_opened(surface: &Node) -> bool {
    surface["opened_by_step"].is_present()
}

pub(super) fn check_surfaces<'n>(workflow: &'n Node<'n>, problems: &mut Problems) {
    let surfaces = workflow["surfaces"].get_items();
    let primary_id = surfaces.first().map_or("", |primary| primary["id"].as_str());
    let mut checker = SurfaceChecker { surfaces, primary_id, problems };
    iter_steps(workflow).for_each(|step| checker.check_step(step));
    let Some(primary) = surfaces.first() else { return };
    if is_opened(primary) || workflow["surface"].as_text().is_some_and(|kind| kind != primary["kind"].as_str()) {
        checker.report_error(
            primary,
            "the first surface is where the run starts: no step opens it, and its kind is the workflow's `surface`",
        );
    }
    let steps_by_id: HashMap<_, _> = iter_steps(workflow).map(|step| (step["id"].as_str(), step)).collect();
    for surface in surfaces.iter().filter(|surface| is_opened(surface)) {
        checker.check_opened_surface(surface, steps_by_id.get(surface["opened_by_step"].as_str()).copied());
    }
    checker.check_sequence(workflow["steps"].get_items());
}

impl<'n> SurfaceChecker<'n, '_> {
    fn report_error(&mut self, node: &Node, message: impl Into<String>) {
        self.problems.add_problem(Problem::new_error("surface", node.offset, message));
    }

    fn find_surface(&self, id: &Node) -> Option<&'n Node<'n>> {
        self.surfaces.iter().find(|surface| surface["id"].as_str() == id.as_str())
    }

    fn check_step(&mut self, step: &Node) {
        let opened_ids = step["opens"].get_items();
        for id in opened_ids.iter().chain(step["surface"].as_option()) {
            if self.find_surface(id).is_none() {
                self.report_error(id, format!("`surfaces` does not declare {}", id.as_str()));
            }
        }
        for (index, id) in opened_ids.iter().enumerate() {
            let is_misdeclared = |surface: &Node| {
                surface["opened_by_step"].as_text() != step["id"].as_text()
                    || surface["open_order"].as_int() != Some(index as i64)
                    || surface["opener"].as_str() != step["surface"].as_text().unwrap_or(self.primary_id)
            };
            if self.find_surface(id).is_some_and(is_misdeclared) {
                let message =
                    "must have this step as `opened_by_step`, the step's surface as `opener`, and `open_order`";
                self.report_error(id, format!("the surface {} {message} {index}", id.as_str()));
            }
        }
        if step["closes_surface"].is_true() && self.find_surface(&step["surface"]).is_some_and(|own| !is_opened(own)) {
            self.report_error(&step["closes_surface"], "only a surface that a step opened can be closed");
        }
    }

    fn check_opened_surface(&mut self, surface: &Node, opening_step: Option<&Node>) {
        let lists_surface =
            |step: &Node| step["opens"].get_items().iter().any(|id| id.as_str() == surface["id"].as_str());
        if !opening_step.is_some_and(lists_surface) {
            self.report_error(
                &surface["opened_by_step"],
                "`opened_by_step` must name a step whose `opens` lists this surface",
            );
        }
        if self.find_surface(&surface["opener"]).is_none_or(|opener| opener["kind"].as_str() != "web") {
            self.report_error(surface, "`opener` must name a declared web surface");
        }
    }

    /// In a linear program, the active surface changes only by a switch to one that is open.
    fn check_sequence(&mut self, steps: &'n [Node<'n>]) {
        let initial_surfaces = self.surfaces.iter().filter(|surface| !is_opened(surface));
        let mut open_ids: HashSet<_> = initial_surfaces.map(|surface| surface["id"].as_str()).collect();
        let mut active_id = self.primary_id;
        for step in steps {
            let id = step["surface"].as_text().unwrap_or(self.primary_id);
            if !is_switch(step) && id != active_id {
                self.report_error(
                    step,
                    format!("the step runs on {id}, and no step has switched to that from {active_id}"),
                );
            } else if is_switch(step) && (std::mem::replace(&mut active_id, id) == id || !open_ids.contains(id)) {
                self.report_error(&step["surface"], format!("the surface {id} is already active, or is not open yet"));
            }
            open_ids.extend(step["opens"].get_items().iter().map(Node::as_str));
        }
    }
}
