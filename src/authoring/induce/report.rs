//! The report of what induction inferred from the demonstrations.

use serde::Serialize;

use super::demonstration::DemonstratedAction;
use super::task_structure::{TaskPart, TaskStructure, get_first_action};
use crate::base::text::format_list;
use crate::base::{Line, TextRole};

/// Descriptions of the parameters, loops, branches and orderings that were inferred.
#[derive(Debug, Default, Serialize)]
pub struct InductionReport {
    pub parameters: Vec<String>,
    pub loops: Vec<String>,
    pub branches: Vec<String>,
    /// Descriptions of the actions that always precede a write. `incidental` describes the orderings that varied.
    pub essential: Vec<String>,
    pub incidental: Vec<String>,
    pub remarks: Vec<String>,
}

impl InductionReport {
    pub(super) fn add_orderings(&mut self, structure: &TaskStructure) {
        let aligned_steps = structure
            .parts
            .iter()
            .filter_map(|part| if let TaskPart::Steps(aligned_steps, _) = part { Some(aligned_steps) } else { None });
        let actions: Vec<_> = aligned_steps.flatten().map(get_first_action).collect();
        // A click that only focuses a field is reported as part of the typing action.
        let is_independent =
            |action: &&DemonstratedAction| actions.iter().all(|other| other.key != action.key.derive_typing_key());
        let unordered_pairs = structure.unordered_pairs.iter().filter(|pair| pair.iter().all(is_independent));
        self.incidental.extend(
            unordered_pairs
                .map(|[a, b]| format!("{} and {} may come in either order", a.describe_action(), b.describe_action())),
        );
        for (index, write) in actions.iter().enumerate().filter(|(_, action)| action.is_write) {
            let start_index = actions[..index].iter().rposition(|action| action.is_write).unwrap_or(0);
            let preceding = format_list(
                actions[start_index..index]
                    .iter()
                    .copied()
                    .filter(is_independent)
                    .map(DemonstratedAction::describe_action),
            );
            self.essential.extend(
                (!preceding.is_empty())
                    .then(|| format!("{} writes, and always comes after {preceding}", write.describe_action())),
            );
        }
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let blocks = [
            ("Parameters", &self.parameters),
            ("Loops", &self.loops),
            ("Branches", &self.branches),
            ("Essential order", &self.essential),
            ("Incidental order", &self.incidental),
            ("Before you use it", &self.remarks),
        ];
        let format_block = |(title, items): (&str, &Vec<String>)| {
            let items: Vec<_> =
                items.iter().map(|item| Line::new(TextRole::Text, item).with_prefix(TextRole::Text, "  ")).collect();
            if items.is_empty() {
                items
            } else {
                [vec![Line::default(), Line::new(TextRole::Accent, title)], items].concat()
            }
        };
        let heading = Line::new(
            TextRole::Strong,
            "The program reproduces every run. Any order that is not named below did not vary, and is preserved.",
        );
        [heading].into_iter().chain(blocks.into_iter().flat_map(format_block)).collect()
    }
}
