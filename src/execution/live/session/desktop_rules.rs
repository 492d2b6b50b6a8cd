//! What a program and its deployment demand of a desktop.

use std::collections::HashSet;

use crate::base::Name;
use crate::program::{DismissAction, Program, Step, list_consequential_steps};
use crate::services::DesktopTarget;

#[derive(Clone, Default)]
pub struct DesktopRules {
    /// The window titles that the interstitials and the ordinary steps name, and those that only handlers name.
    expected_titles: HashSet<Name>,
    handled_titles: HashSet<Name>,
    /// The steps that can be reached without a failure.
    ordinary_step_ids: HashSet<Name>,
    pub(super) consequential_step_ids: HashSet<Name>,
    pub(super) markers: Vec<(Name, f64)>,
}

fn list_ordinary_step_ids(program: &Program) -> HashSet<Name> {
    let graphs = program.subflows.values().chain([&program.main]);
    let mut state_ids: indexmap::IndexSet<_> = graphs.filter_map(|graph| graph.entry.as_ref()).collect();
    let mut index = 0;
    while let Some(state_id) = state_ids.get_index(index).copied() {
        state_ids
            .extend(program.get_state(state_id).into_iter().flat_map(|state| &state.edges).map(|edge| &edge.target));
        index += 1;
    }
    state_ids.into_iter().filter_map(|state_id| Some(program.get_state(state_id)?.get_step()?.id.clone())).collect()
}

impl DesktopRules {
    pub fn new(program: &Program, target: &DesktopTarget) -> Self {
        let mut rules = Self {
            ordinary_step_ids: list_ordinary_step_ids(program),
            consequential_step_ids: list_consequential_steps(program).into_iter().collect(),
            markers: if let DesktopTarget::Rdp(remote) = target { remote.markers.clone() } else { Vec::new() },
            ..Self::default()
        };
        for step in program.states.values().filter_map(|state| state.get_step()) {
            let is_ordinary = rules.ordinary_step_ids.contains(&step.id);
            let titles = if is_ordinary { &mut rules.expected_titles } else { &mut rules.handled_titles };
            titles.extend(step.anchor.iter().filter_map(|anchor| anchor.get_window_name().cloned()));
        }
        for (action, _) in program.interstitials.iter().filter_map(|interstitial| interstitial.dismissal.as_ref()) {
            if let DismissAction::Click(anchor) = action {
                rules.expected_titles.extend(anchor.get_window_name().cloned());
            }
        }
        rules
    }

    pub(super) fn list_titles(&self) -> Vec<Name> {
        self.expected_titles.union(&self.handled_titles).cloned().collect()
    }

    /// Lists the titles of the windows that may take the input around `step`. A dialog that only a handler names fails
    /// an ordinary step, so that the handler runs.
    pub(super) fn iter_accepted_titles<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a Name> {
        let is_in_handler = !self.ordinary_step_ids.contains(&step.id);
        let handled_titles = self.handled_titles.iter().filter(move |_| is_in_handler);
        let step_title = step.anchor.as_ref().and_then(|anchor| anchor.get_window_name());
        self.expected_titles.iter().chain(handled_titles).chain(step_title)
    }
}
