//! The field table of a workflow.

use std::sync::LazyLock;

use crate::document::Node;
use crate::document::schema::Schema;

pub(super) static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::new(concat!(include_str!("workflow.fields"), include_str!("qualification.fields"))));

/// Lists the steps that can run in the validated tree `workflow`.
pub(super) fn list_step_nodes<'n>(workflow: &'n Node<'n>) -> Vec<&'n Node<'n>> {
    if !workflow["program"].is_present() {
        return workflow["steps"].get_items().iter().collect();
    }
    let graphs = [&workflow["program"]].into_iter().chain(workflow["subflows"].iter_entries().map(|(_, graph)| graph));
    graphs.flat_map(|graph| graph["states"].iter_entries()).filter_map(|(_, state)| state["step"].as_option()).collect()
}
