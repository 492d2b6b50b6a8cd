//! Rules between the fields of one object, which OpenAdapt checks along with the schema.

use super::spec_rules::{FieldRule, check_patterns, evaluate_spec_rules, has_duplicates};
use crate::document::{Node, NodeValue, Problem, Problems};

pub fn check_field_rules(object: &str, node: &Node, problems: &mut Problems) {
    check_patterns(object, node, problems);
    if object == "Workflow" {
        super::surface_rules::check_surfaces(node, problems);
    }
    let mut report_violations = |rules: &[FieldRule]| {
        for (_, key, message) in rules.iter().filter(|(is_violated, ..)| *is_violated) {
            problems.add_problem(Problem::new_error("schema", node[key].as_option().unwrap_or(node).offset, *message));
        }
    };
    match object {
        "Step" => {
            report_violations(&evaluate_action_rules(node));
            report_violations(&evaluate_surface_rules(node));
        }
        "Effect" => report_violations(&evaluate_effect_rules(node)),
        "Expression" => report_violations(&[
            (node["literal"].is_present() == node["param"].is_present(), "", "a value has either `literal` or `param`"),
            (node["map"].is_present() && !node["param"].is_present(), "map", "`map` needs a `param` to look up"),
        ]),
        "Interstitial" => report_violations(&evaluate_interstitial_rules(node)),
        "Decision" => report_violations(&evaluate_decision_rules(node)),
        "ApiBinding" => report_violations(&[
            (
                (node["kind"].as_str() == "web_form") != node["web_form"].is_present(),
                "kind",
                "`web_form` and `kind: web_form` go together",
            ),
            (has_duplicates(iter_item_values(node, "identity", "key")), "identity", "an identity key is bound twice"),
        ]),
        "Workflow" => report_violations(&[
            (has_duplicates(iter_item_values(node, "undo_steps", "id")), "undo_steps", "two undo steps share an id"),
            (has_duplicates(iter_item_values(node, "surfaces", "id")), "surfaces", "two surfaces share an id"),
        ]),
        _ => report_violations(&evaluate_spec_rules(object, node)),
    }
}

fn iter_item_values<'n>(node: &'n Node, list_key: &str, key: &'static str) -> impl Iterator<Item = &'n str> + Clone {
    node[list_key].get_items().iter().map(move |item| item[key].as_str())
}

fn is_blank(node: &Node) -> bool {
    node.as_str().trim().is_empty()
}

fn is_untrimmed(text: &str) -> bool {
    text.is_empty() || text.trim() != text
}

fn is_locatable(locator: &Node) -> bool {
    let has_value = |key: &str| !locator[key].as_str().is_empty();
    has_value("selector") || has_value("automation_id") || has_value("role") && has_value("name")
}

fn evaluate_action_rules(step: &Node) -> [FieldRule; 11] {
    let action = step["action"].as_str();
    let has_key = |key: &str| step[key].is_present();
    let is_click = matches!(action, "click" | "double_click");
    let is_select = action == "select_option";
    let has_selection_keys = [has_key("selection_commit_key"), has_key("selection_region")];
    let has_modifiers = !step["modifiers"].get_items().is_empty();
    [
        (
            action == "hotkey" && (step["key"].as_str().is_empty() || !has_modifiers),
            "action",
            "a hotkey needs `key` and at least one of `modifiers`",
        ),
        (action != "hotkey" && has_modifiers, "modifiers", "only a hotkey may have `modifiers`"),
        (action != "drag" && has_key("drag_end_anchor"), "drag_end_anchor", "only a drag may have `drag_end_anchor`"),
        ((action == "read") != has_key("read"), "read", "`read` and `action: read` go together"),
        (action == "read" && step["risk"].as_str() != "reversible", "risk", "a read is always reversible"),
        (
            is_select && (has_selection_keys != [true; 2] || !has_key("anchor")),
            "action",
            "select_option needs `anchor`, `selection_commit_key` and `selection_region`",
        ),
        (
            !is_select && has_selection_keys != [false; 2],
            "action",
            "only select_option may have `selection_commit_key` or `selection_region`",
        ),
        (is_select && step["secret"].is_true(), "secret", "an option cannot be secret"),
        (
            has_key("target_param") && (!is_click || !has_key("anchor") || is_blank(&step["target_param"])),
            "target_param",
            "`target_param` names a parameter, on a click with an anchor",
        ),
        (
            has_key("submit_binding")
                && (!is_click || !has_key("anchor") || is_locatable(&step["anchor"]["structural"])),
            "submit_binding",
            "`submit_binding` belongs on a click whose anchor has no structural locator",
        ),
        (
            has_key("submit_binding") && has_key("submit_binding_unbound_reason"),
            "submit_binding",
            "a step with a `submit_binding` cannot say why it has none",
        ),
    ]
}

fn evaluate_surface_rules(step: &Node) -> [FieldRule; 7] {
    let action = step["action"].as_str();
    let has_key = |key: &str| step[key].is_present();
    let is_switch = action == "switch_surface";
    let closes_surface = step["closes_surface"].is_true();
    [
        (has_duplicates(step["opens"].get_items().iter().map(Node::as_str)), "opens", "`opens` lists a surface twice"),
        (
            closes_surface && !(matches!(action, "click" | "double_click") && has_key("surface")),
            "closes_surface",
            "`closes_surface` belongs on a click that names its `surface`",
        ),
        (!is_switch && has_key("surface_origin"), "surface_origin", "only switch_surface may have `surface_origin`"),
        (action == "wait" && has_key("dialog"), "dialog", "a wait raises no dialog"),
        (is_switch && !has_key("surface"), "action", "switch_surface needs the `surface` to switch to"),
        (
            is_switch && ["anchor", "text", "param", "key"].into_iter().any(has_key),
            "action",
            "switch_surface takes no anchor, text, param or key",
        ),
        (
            is_switch
                && (["scroll_dx", "scroll_dy", "api_binding", "dialog", "guard", "wait_until"]
                    .into_iter()
                    .any(has_key)
                    || ["effects", "opens"].iter().any(|key| !step[key].get_items().is_empty())
                    || step["secret"].is_true()
                    || step["risk"].as_str() == "irreversible"),
            "action",
            "switch_surface sends no input, so it has no gate, effect, binding, dialog, risk or `opens`",
        ),
    ]
}

fn evaluate_effect_rules(node: &Node) -> [FieldRule; 6] {
    let kind = node["kind"].as_str();
    let is_set = kind == "exact_new_set";
    let members = node["new_records"].get_items();
    [
        (
            kind != "record_written" && node["count_new_only"].is_true(),
            "count_new_only",
            "only record_written may have `count_new_only`",
        ),
        (
            kind != "record_written" && node["forbid_collateral_change"].is_true(),
            "forbid_collateral_change",
            "only record_written may have `forbid_collateral_change`",
        ),
        (!is_set && !members.is_empty(), "new_records", "only exact_new_set may have `new_records`"),
        (
            is_set && members.iter().any(|member| member.iter_entries().len() == 0),
            "new_records",
            "each of `new_records` must name a field",
        ),
        (
            is_set && node["expected_count"].as_int() != Some(members.len() as i64),
            "expected_count",
            "`expected_count` must equal the number of `new_records`",
        ),
        (is_set && node["identity_field"].as_str().is_empty(), "identity_field", "`identity_field` must name a field"),
    ]
}

/// Whether only screen content can make `predicate` true. `allows_negation` also permits `text_absent` and `not`.
fn is_visual(predicate: &Node, allows_negation: bool) -> bool {
    let operands = predicate["operands"].get_items();
    match predicate["kind"].as_str() {
        "text_present" => !is_blank(&predicate["text"]),
        "text_absent" => allows_negation && !is_blank(&predicate["text"]),
        "anchor_resolves" => !is_blank(&predicate["anchor"]["template"]),
        "and" | "or" => !operands.is_empty() && operands.iter().all(|operand| is_visual(operand, allows_negation)),
        "not" => allows_negation && operands.len() == 1 && is_visual(&operands[0], allows_negation),
        _ => false,
    }
}

fn evaluate_interstitial_rules(node: &Node) -> [FieldRule; 8] {
    let key = &node["dismiss_key"];
    let anchor = &node["dismiss_anchor"];
    let clearance = &node["clearance"];
    let has_dismissal = key.is_present() || anchor.is_present();
    let is_harmless =
        node["risk"].as_str() == "reversible" && matches!(node["consequential"].value, NodeValue::Bool(false));
    let has_locator =
        !is_blank(&anchor["template"]) || anchor["structural"].iter_entries().any(|(_, part)| !is_blank(part));
    [
        (node["name"].is_present() && is_blank(&node["name"]), "name", "an interstitial needs a name"),
        (
            key.is_present() && key.as_str().trim() != "Escape",
            "dismiss_key",
            "Escape is the only key that may dismiss an interstitial",
        ),
        (key.is_present() && anchor.is_present(), "dismiss_anchor", "give `dismiss_key` or `dismiss_anchor`, not both"),
        (
            anchor.is_present() && !has_locator,
            "dismiss_anchor",
            "`dismiss_anchor` needs a template or a structural locator",
        ),
        (
            has_dismissal && !(is_harmless && clearance.is_present()),
            "",
            "a dismissal needs `risk: reversible`, `consequential: false` and a `clearance`",
        ),
        (
            !has_dismissal && ["risk", "consequential", "clearance"].iter().any(|key| node[key].is_present()),
            "",
            "without a dismissal, leave out `risk`, `consequential` and `clearance`",
        ),
        (
            node["detect"].is_present() && !is_visual(&node["detect"], false),
            "detect",
            "`detect` may only use text_present and anchor_resolves, under and/or",
        ),
        (clearance.is_present() && !is_visual(clearance, true), "clearance", "`clearance` may only test the screen"),
    ]
}

fn evaluate_decision_rules(node: &Node) -> [FieldRule; 8] {
    let roles = node["authorized_roles"].get_items().iter().map(Node::as_str);
    let iter_option_values = |key| iter_item_values(node, "options", key);
    let declared_ids = iter_item_values(node, "evidence_requirements", "id");
    let has_invalid_evidence = |option: &Node| {
        let mut required_ids = option["required_evidence"].get_items().iter().map(Node::as_str);
        has_duplicates(required_ids.clone())
            || required_ids.any(|id| !declared_ids.clone().any(|declared_id| declared_id == id))
    };
    let is_positive_check = |predicate: &Node| {
        predicate["kind"].as_str() == "text_present" && !predicate["text"].as_str().is_empty()
            || predicate["kind"].as_str() == "anchor_resolves" && predicate["anchor"].is_present()
    };
    [
        (
            node["question"].as_text().is_some_and(is_untrimmed),
            "question",
            "the question must not start or end with white space",
        ),
        (
            has_duplicates(roles.clone()) || roles.clone().any(|role| is_untrimmed(role) || role.chars().count() > 128),
            "authorized_roles",
            "roles must be distinct, trimmed, and of 1 to 128 characters",
        ),
        (has_duplicates(declared_ids.clone()), "evidence_requirements", "two evidence requirements share an id"),
        (has_duplicates(iter_option_values("id")), "options", "two options share an id"),
        (
            has_duplicates(iter_option_values("label").map(str::to_lowercase))
                || iter_option_values("label").any(is_untrimmed),
            "options",
            "labels must be trimmed, and differ by more than case",
        ),
        (
            has_duplicates(iter_option_values("value")) || iter_option_values("value").any(is_untrimmed),
            "options",
            "values must be trimmed and distinct",
        ),
        (
            node["options"].get_items().iter().any(has_invalid_evidence),
            "options",
            "`required_evidence` must name declared requirements, once each",
        ),
        (
            !node["revalidation"].get_items().iter().any(is_positive_check),
            "revalidation",
            "`revalidation` needs a text_present or an anchor_resolves at its top level",
        ),
    ]
}
