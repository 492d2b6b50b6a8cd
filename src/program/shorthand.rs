//! The short forms that a hand-written YAML program may use, expanded into the full schema.

use super::syntax;
use crate::document::{DialectRules, Node, NodeValue, Offset, Problem, Problems};

pub fn expand_shorthand(object: &str, key: &str, node: &mut Node, problems: &mut Problems) {
    let offset = node.offset;
    let build_text = |content: &str| Node::from_text(offset, content.to_owned());
    match object {
        "Workflow" => {
            assign_step_ids(node);
            link_opened_surfaces(node);
        }
        "ParamSpec" | "Relation" => node.insert_if_absent("name", build_text(key)),
        "Graph" => {
            let first = node["states"].iter_entries().next().map(|(id, _)| build_text(id));
            if let Some(first) = first {
                node.insert_if_absent("entry", first);
            }
        }
        "State" => expand_state(key, node, problems),
        "Transition" => node.wrap_text_in_map("target"),
        "Step" => node.insert_if_absent("intent", build_text(&describe_intent(node))),
        "Guard" if node.as_text().is_some() || node.find_child("kind").is_some() => node.wrap_in_map("predicate"),
        "Postcondition" if node.as_text().is_some_and(syntax::is_bare_name) => node.wrap_in_map("kind"),
        "Predicate" | "Postcondition" => expand_one_line_predicate(node, problems),
        "Anchor" => expand_anchor(node),
        _ => {}
    }
}

/// The JSON Schema of a program, with the short forms.
pub fn build_json_schema() -> serde_json::Value {
    super::schema::SCHEMA.to_json_schema(
        "An OpenAdapt 2.4.0 workflow, with flowstep's short forms for YAML",
        |object| DialectRules {
            derived_fields: match object {
                "Workflow" | "ParamSpec" | "Relation" => &["name"],
                "Graph" => &["entry"],
                "State" => &["id", "kind"],
                "Step" => &["id", "intent"],
                "Anchor" => &["template", "region", "click_point"],
                _ => &[],
            },
            accepts_text: ["Transition", "Guard", "Postcondition", "Predicate", "Anchor", "Expression"]
                .contains(&object),
            alternative_object: (object == "Guard").then_some("Predicate"),
        },
    )
}

fn expand_one_line_predicate(node: &mut Node, problems: &mut Problems) {
    let Some(line) = node.as_text() else { return };
    *node = syntax::parse_line(line, node.offset).unwrap_or_else(|message| {
        let example = "an example: text \"Saved\" and not status == \"draft\"";
        let (message, hint) = message
            .rsplit_once("; did you")
            .map_or((&*message, example.to_owned()), |(message, rest)| (message, format!("did you{rest}")));
        problems.add_problem(Problem::new_error("predicate", node.offset, message).with_hint(hint));
        // A valid placeholder replaces the invalid line, so that it causes no second error.
        Node::from_entries(
            node.offset,
            [("kind", Node::from_text(node.offset, "text_present")), ("text", Node::from_text(node.offset, "?"))],
        )
    });
}

fn assign_step_ids(workflow: &mut Node) {
    for (index, step) in workflow.find_child_mut("steps").into_iter().flat_map(Node::get_items_mut).enumerate() {
        step.insert_if_absent("id", Node::from_text(step.offset, format!("step_{index:03}")));
    }
}

/// Iterates over the main graph and the subflows. A linear bundle has neither.
pub fn iter_graphs<'n, 'a>(workflow: &'n Node<'a>) -> impl Iterator<Item = &'n Node<'a>> {
    let subflows = workflow["subflows"].iter_entries().map(|(_, graph)| graph);
    workflow["program"].as_option().into_iter().flat_map(move |main| std::iter::once(main).chain(subflows.clone()))
}

/// Gives each surface that a step's `opens` lists the id of that step, its surface, and the surface's index in the list.
fn link_opened_surfaces(workflow: &mut Node) {
    let primary_id = workflow["surfaces"].get_items().first().map(|surface| surface["id"].as_str().to_owned());
    let Some(primary_id) = primary_id else { return };
    let graph_steps = iter_graphs(workflow).flat_map(|graph| graph["states"].iter_entries());
    let steps = workflow["steps"].get_items().iter().map(|step| ("", step));
    let mut links = std::collections::HashMap::new();
    for (state_id, step) in steps.chain(graph_steps.map(|(state_id, state)| (state_id, &state["step"]))) {
        let ids = [step["id"].as_text().unwrap_or(state_id), step["surface"].as_text().unwrap_or(&primary_id)];
        for (opened_id, index) in step["opens"].get_items().iter().zip(0..) {
            links.insert(opened_id.as_str().to_owned(), (ids.map(str::to_owned), index));
        }
    }
    for surface in workflow.find_child_mut("surfaces").into_iter().flat_map(Node::get_items_mut) {
        let Some(([step_id, opener_id], index)) = links.remove(surface["id"].as_str()) else { continue };
        surface.insert_if_absent("opened_by_step", Node::from_text(surface.offset, step_id));
        surface.insert_if_absent("opener", Node::from_text(surface.offset, opener_id));
        surface.insert_if_absent("open_order", Node { offset: surface.offset, value: NodeValue::Int(index) });
    }
}

fn expand_state(key: &str, node: &mut Node, problems: &mut Problems) {
    const KINDS: [(&str, &str); 6] = [
        ("step", "action"),
        ("loop", "loop"),
        ("subflow", "subflow_call"),
        ("decision", "business_decision"),
        ("outcome", "terminal"),
        ("transitions", "branch"),
    ];
    let offset = node.offset;
    node.insert_if_absent("id", Node::from_text(offset, key.to_owned()));
    if let Some((_, kind)) = KINDS.iter().find(|(payload, _)| node[payload].is_present()) {
        node.insert_if_absent("kind", Node::from_text(offset, *kind));
    }
    if let Some(step) = node.find_child_mut("step") {
        step.insert_if_absent("id", Node::from_text(offset, key.to_owned()));
    }
    if let Some(decision) = node.find_child_mut("decision") {
        decision
            .find_child_mut("revalidation")
            .into_iter()
            .flat_map(Node::get_items_mut)
            .for_each(|predicate| expand_one_line_predicate(predicate, problems));
        let transitions = build_decision_transitions(decision);
        node.insert_if_absent("transitions", transitions);
    }
}

/// Builds the only transitions that OpenAdapt accepts on the business decision `decision`.
pub fn build_decision_transitions<'a>(decision: &Node<'a>) -> Node<'a> {
    let build_transition = |option: &Node<'a>| {
        let offset = option.offset;
        let build_text = |content: &str| Node::from_text(offset, content.to_owned());
        let selection_guard = [
            ("kind", build_text("param_equals")),
            ("param", build_text(decision["output_param"].as_str())),
            ("value", build_text(option["value"].as_str())),
            ("intent", build_text(&format!("selected business decision option {}", option["id"].as_str()))),
        ];
        let operands = std::iter::once(Node::from_entries(offset, selection_guard))
            .chain(decision["revalidation"].get_items().iter().cloned());
        let intent = build_text("business decision answer and live state still agree");
        let guard = Node::from_entries(
            offset,
            [("kind", build_text("and")), ("intent", intent), ("operands", Node::from_items(offset, operands))],
        );
        Node::from_entries(
            offset,
            [
                ("guard", guard),
                ("target", build_text(option["target"].as_str())),
                ("label", build_text(option["label"].as_str())),
            ],
        )
    };
    Node::from_items(decision.offset, decision["options"].get_items().iter().map(build_transition))
}

fn describe_intent(step: &Node) -> String {
    let anchor = &step["anchor"];
    let target = anchor.as_text().or(anchor["ocr_text"].as_text()).or(anchor["structural"]["name"].as_text());
    let keys: Vec<_> = step["modifiers"].get_items().iter().map(Node::as_str).chain(step["key"].as_text()).collect();
    let typed = step["param"]
        .as_text()
        .map(|param| format!("<{param}>"))
        .or(step["text"].as_text().map(|text| format!("'{text}'")));
    match (step["action"].as_str(), typed, target) {
        ("key" | "hotkey", ..) => format!("press {}", keys.join("+")),
        ("type", Some(typed), Some(target)) => format!("type {typed} into '{target}'"),
        ("type", Some(typed), None) => format!("type {typed}"),
        (action, _, Some(target)) => format!("{} '{target}'", action.replace('_', " ")),
        (action, ..) => action.replace('_', " "),
    }
}

/// An anchor without pixel evidence gets a template name and an empty region.
fn expand_anchor(node: &mut Node) {
    node.wrap_text_in_map("ocr_text");
    let build_zeros =
        |offset: Offset, count| Node::from_items(offset, vec![Node { offset, value: NodeValue::Int(0) }; count]);
    let locator = &node["structural"];
    let name = [&node["ocr_text"], &locator["name"], &locator["selector"], &locator["automation_id"]]
        .into_iter()
        .find_map(Node::as_text);
    if let Some(stem) = name.map(|name| name.replace(|c: char| !c.is_alphanumeric(), "_")) {
        node.insert_if_absent("template", Node::from_text(node.offset, format!("templates/{stem}.png")));
    }
    node.insert_if_absent("region", build_zeros(node.offset, 4));
    node.insert_if_absent("click_point", build_zeros(node.offset, 2));
}
