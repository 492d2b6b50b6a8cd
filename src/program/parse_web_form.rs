//! Converts a `web_form` binding, and checks that it is still what a person admitted.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::admission::is_admitted;
use super::digest::{compute_model_digest, serialize_canonical};
use super::parse_values::{parse_list, parse_name};
use super::schema::SCHEMA;
use super::{FormPrecheck, FormValue, State, StateKind, WebForm};
use crate::base::Name;
use crate::document::Node;
use crate::document::schema::FieldType;

pub(super) fn parse_web_form(binding: &Node) -> WebForm {
    let node = &binding["web_form"];
    let parse_field = |field: &Node| {
        let value = match field["source"].as_str() {
            "param" => FormValue::Param(parse_name(&field["param"])),
            "select_label" => FormValue::OptionLabel(parse_name(&field["param"])),
            "session" => FormValue::Session,
            _ => FormValue::Default(parse_name(&field["value"])),
        };
        (parse_name(&field["name"]), value)
    };
    let parse_pair = |pair: &Node| [0, 1].map(|index| pair.get_items().get(index).map(parse_name).unwrap_or_default());
    let parse_precheck = |precheck: &Node| FormPrecheck {
        path: parse_name(&precheck["path"]),
        query: parse_list(&precheck["query"], |pair| parse_pair(pair).into()),
        required_texts: parse_list(&precheck["require_text"], parse_name),
    };
    WebForm {
        first_step_id: node["replaces_steps"].get_items().first().map(parse_name).unwrap_or_default(),
        form_path: parse_name(&node["form_path"]),
        fields: parse_list(&node["fields"], parse_field),
        controls: parse_list(&node["controls"], parse_name),
        client_rules: node["client_rules"].to_json(),
        prechecks: parse_list(&node["prechecks"], parse_precheck),
        success_pattern: node["success_pattern"].to_name(),
        identity_params: parse_list(&binding["identity"], |identity| parse_name(&identity["param"])),
        obstacle: None,
    }
}

/// Returns the fields that `form` takes from parameters as a body template, by which a write's values are known.
pub(super) fn build_form_body(form: &WebForm) -> Value {
    let placeholders = form.fields.iter().filter_map(|(name, value)| match value {
        FormValue::Param(param) | FormValue::OptionLabel(param) => {
            Some((name.to_string(), json!(format!("{{{param}}}"))))
        }
        FormValue::Session | FormValue::Default(_) => None,
    });
    Value::Object(placeholders.collect())
}

/// For each `web_form` binding in the linear program `steps`, marks the steps that it replaces, and sets its obstacle.
pub(super) fn link_form_steps(steps: &[Node], states: &mut IndexMap<Name, State>) {
    for (end_index, save) in steps.iter().enumerate() {
        let Some(first_id) = save["api_binding"]["web_form"]["replaces_steps"].get_items().first() else { continue };
        let start_index =
            states.get_index_of(first_id.as_str()).filter(|index| *index <= end_index).unwrap_or(end_index);
        let span = &steps[start_index..=end_index];
        let obstacle = find_obstacle(span, save);
        for node in span {
            let Some(StateKind::Action(step)) = states.get_mut(node["id"].as_str()).map(|state| &mut state.kind) else {
                continue;
            };
            step.form_step_id.get_or_insert(parse_name(&save["id"]));
            let form = step.api.as_mut().and_then(|binding| binding.web_form.as_mut());
            if let Some(form) = form.filter(|_| std::ptr::eq(node, save)) {
                form.obstacle = obstacle;
            }
        }
    }
}

/// True if the steps that the `web_form` binding of `save` replaces are still a range of `steps` that ends with `save`,
/// and have their recorded digest.
pub(super) fn has_current_span(steps: &[Node], save: &Node) -> bool {
    let form = &save["api_binding"]["web_form"];
    let ids = form["replaces_steps"].get_items().iter().map(Node::as_str);
    let has_recorded_ids = |span: &&[Node]| {
        span.iter().map(|step| step["id"].as_str()).eq(ids.clone()) && ids.clone().next_back() == save["id"].as_text()
    };
    steps.windows(ids.len().max(1)).find(has_recorded_ids).is_some_and(|span| {
        let digest = compute_model_digest(&Node::from_items(0, span.to_vec()), &get_list_type("Step"), "api_binding");
        digest == form["folded_checks_digest"].as_str()
    })
}

fn get_list_type(object: &str) -> FieldType {
    FieldType::List(Box::new(SCHEMA.get_object_type(object)))
}

/// True if the request sends the parameter of `identity` at each of its pointers, and an effect matches on it.
fn is_identity_bound(identity: &Node, binding: &Node) -> bool {
    let param = identity["param"].as_str();
    let is_sent_at = |pointer: &Node| match pointer.as_str().strip_prefix("/body/") {
        Some(name) => binding["web_form"]["fields"].get_items().iter().any(|field| {
            [&field["name"], &field["source"], &field["param"]].map(Node::as_str) == [name, "param", param]
        }),
        None => binding["url_template"].as_str().contains(&format!("{{{param}}}")),
    };
    let effects = binding["effects"].get_items().iter();
    let mut selectors = effects.flat_map(|effect| effect["new_records"].get_items().iter().chain([&effect["match"]]));
    identity["request_pointers"].get_items().iter().all(is_sent_at)
        && selectors.any(|selector| selector[identity["effect_field"].as_str()]["param"].as_str() == param)
}

/// `span` has the steps from the first that the binding of `save` names, up to `save`.
fn find_obstacle(span: &[Node], save: &Node) -> Option<&'static str> {
    let binding = &save["api_binding"];
    let form = &binding["web_form"];

    let [step_effects, binding_effects] =
        [save, binding].map(|owner| serialize_canonical(&owner["effects"], &get_list_type("Effect")));
    let leaves_surface = |step: &Node| {
        step["surface"].as_text() != save["surface"].as_text()
            || step["action"].as_str() == "switch_surface"
            || step["closes_surface"].is_true()
            || !step["opens"].get_items().is_empty()
    };
    let identities = binding["identity"].get_items();

    let obstacles = [
        (span.iter().any(leaves_surface), "the steps that it replaces use more than one surface"),
        (!is_admitted(binding, "ApiBinding"), "no person has admitted it as it is now (`openadapt-flow api admit`)"),
        (!form["other_writes_seen"].get_items().is_empty(), "the steps that it replaces send other writes too"),
        (
            save["identity_armed"].is_true() && identities.is_empty()
                || !identities.iter().all(|identity| is_identity_bound(identity, binding)),
            "its `identity` does not tie the request to a record",
        ),
        (step_effects != binding_effects, "its effects differ from its step's"),
        (!has_current_span(span, save), "the steps that it replaces have changed since it was proposed"),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
