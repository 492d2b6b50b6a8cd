//! Finds the features of a workflow that flowstep cannot run on a live app.

use super::schema::list_step_nodes;
use crate::document::{Node, Offset};

/// True if `step` has what its qualified identity `policy` needs: an anchor and, in an API binding, enough identity
/// parameters, all of which the policy names. OpenAdapt halts at any other step.
fn can_meet_policy(step: &Node, policy: &Node) -> bool {
    let is_ladder = policy["enforcement"].as_str() == "canonical_ladder";
    let is_signal = |identity: &Node| {
        policy["signals"].get_items().iter().any(|signal| signal["key"].as_str() == identity["key"].as_str())
    };
    match step["api_binding"].as_option().map(|binding| binding["identity"].get_items()) {
        None => step["anchor"].is_present(),
        Some([]) => false,
        Some(identities) => {
            is_ladder || identities.iter().all(is_signal) && Some(identities.len() as i64) >= policy["quorum"].as_int()
        }
    }
}

/// Lists the features that the runtime supports on a live app and flowstep does not, each with its offset.
pub(super) fn list_unsupported_features(workflow: &Node) -> Vec<(Offset, &'static str)> {
    let surface_kinds = workflow["surfaces"].get_items().iter().map(|surface| &surface["kind"]);
    let steps = list_step_nodes(workflow);
    let is_unsupported = |(step_id, policy): &(&str, &Node)| {
        steps.iter().any(|step| step["id"].as_str() == *step_id && !can_meet_policy(step, policy))
    };
    let policies = workflow["qualification"]["identity_policies"].iter_entries().filter(is_unsupported).take(1);
    surface_kinds
        .filter(|kind| kind.as_str() != "web")
        .map(|kind| (kind.offset, "several surfaces of which one is not on the web"))
        .chain(
            policies
                .map(|(_, policy)| (policy.offset, "a step that lacks the evidence for its qualified identity policy")),
        )
        .collect()
}
