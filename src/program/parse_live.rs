//! Converts the parts of a validated tree that matter only on a live app.

use super::parse_values::{parse_clamped_int, parse_list, parse_name, parse_region};
use super::{DateOrder, Dialog, HoverEvidence, ReadGate, ReadKind, ReadSpec, StepSurface, Surface};
use crate::base::Name;
use crate::document::{Node, NodeValue};

pub(super) fn parse_surface(node: &Node) -> Surface {
    Surface {
        id: parse_name(&node["id"]),
        opener: node["opener"].to_name(),
        has_opener_link: node["opener_link"].as_str() == "window_opener",
        origin: node["origin"].to_name(),
        url: node["url_pattern"].to_name(),
        title: node["title_pattern"].to_name(),
    }
}

pub(super) fn parse_step_surface(step: &Node) -> Option<Box<StepSurface>> {
    let step_surface = StepSurface {
        surface_id: step["surface"].to_name(),
        origin: step["surface_origin"].to_name(),
        opens: parse_list(&step["opens"], parse_name),
        closes: step["closes_surface"].is_true(),
        dialog: step["dialog"].as_option().map(|dialog| Dialog {
            accept: dialog["response"].as_str() == "accept",
            message: dialog["message"].to_name(),
            pattern: dialog["message_pattern"].to_name(),
        }),
    };
    (step_surface != StepSurface::default()).then(|| Box::new(step_surface))
}

pub(super) fn parse_read_spec(node: &Node) -> ReadSpec {
    let field = &node["field"];
    ReadSpec {
        field: parse_name(&field["name"]),
        kind: ReadKind::ALL
            .into_iter()
            .find(|kind| kind.get_keyword() == field["kind"].as_str())
            .unwrap_or(ReadKind::Text),
        date_order: field["date_order"]
            .as_text()
            .map(|order| if order == "dmy" { DateOrder::DayFirst } else { DateOrder::MonthFirst }),
        min_confidence: field["min_confidence"].as_number().unwrap_or(0.0),
        is_double_read: node["proof"]["double_read"].is_true(),
        required: field["required"].is_true(),
        choices: parse_list(&field["choices"], parse_name),
        pattern: field["pattern"].to_name(),
        region: parse_region(&node["region"]),
        halts_for_review: node["on_review"].as_str() != "continue",
    }
}

pub(super) fn parse_read_gate(node: &Node) -> ReadGate {
    ReadGate { grade: parse_name(&node["min_grade"]), fields: parse_list(&node["fields"], parse_name) }
}

/// Returns `None` unless the recording saw a response.
pub(super) fn parse_hover(node: &Node) -> Option<HoverEvidence> {
    node["response"].is_true().then(|| HoverEvidence {
        region: node["region"].as_option().map(parse_region),
        crop: node["crop"].to_name(),
        dwell_time: std::time::Duration::from_millis(parse_clamped_int(&node["dwell_ms"]).max(0) as u64),
    })
}

/// Lists the properties in the order in which a difference is reported. An absent value is an empty string.
pub(super) fn parse_submit_binding(node: &Node) -> Box<[(&'static str, Name)]> {
    let get_recorded = |key: &'static str| match node[key].value {
        NodeValue::Bool(boolean) => (key, boolean.to_string().into()),
        NodeValue::Int(number) => (key, number.to_string().into()),
        _ => (key, parse_name(&node[key])),
    };
    let recorded_keys = "filled_fields form_owner order unlabeled_controls_after_fields control_tag control_type \
        control_role icon_sha256 submit_role scope_kind scope_path vertical horizontal fixed_position";
    let preconditions = ["is_labelled", "is_in_row"].map(|key| (key, "false".into()));
    let consequences = ["fields_in_scope", "is_candidate"].map(|key| (key, "true".into()));
    preconditions.into_iter().chain(recorded_keys.split(' ').map(get_recorded)).chain(consequences).collect()
}
