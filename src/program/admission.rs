//! A person's admission of a binding or a read-back, which holds for one digest of its content.

use super::digest::compute_model_digest;
use super::schema::SCHEMA;
use crate::document::Node;

/// OpenAdapt accepts no admission by one of these names, or by a name that starts with one of the prefixes.
const NON_PERSON_NAMES: &str =
    "agent agent_and_person person model assistant cua llm ai bot system service auto automatic unknown";
const NON_PERSON_PREFIXES: &str = "agent: model: cua: llm: ai: bot: service: svc: system:";

/// True if the `admission` of `owner`, an instance of `object`, has the digest of the rest of `owner`.
pub(super) fn has_current_admission(owner: &Node, object: &str) -> bool {
    let mut unsigned = owner.clone();
    unsigned.find_child_mut("admission").into_iter().for_each(|admission| *admission = Node::default());
    owner["admission"]["spec_digest"].as_str() == compute_model_digest(&unsigned, &SCHEMA.get_object_type(object), "")
}

/// True if a person admitted exactly the content of `owner`, an instance of `object`.
pub(super) fn is_admitted(owner: &Node, object: &str) -> bool {
    let name = owner["admission"]["admitted_by"].as_str().trim().to_lowercase();
    !name.is_empty()
        && !NON_PERSON_NAMES.split(' ').any(|reserved| reserved == name)
        && !NON_PERSON_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        && has_current_admission(owner, object)
}
