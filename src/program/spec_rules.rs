//! Rules within the specs of surfaces, dialogs, reads, read-backs, web forms and undos, which OpenAdapt checks along
//! with the schema.

use crate::base::{compile_pattern, is_full_match};
use crate::document::{Node, Problem, Problems};

/// Whether the rule is violated, the key at which to report it, and the error message.
pub(super) type FieldRule = (bool, &'static str, &'static str);

pub(super) fn has_duplicates<T: std::hash::Hash + Eq>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().any(|item| !seen.insert(item))
}

/// Reports each regular expression of `node`, an instance of `object`, that does not compile.
pub(super) fn check_patterns(object: &str, node: &Node, problems: &mut Problems) {
    let keys: &[_] = match object {
        "Surface" => &["url_pattern", "title_pattern"],
        "Dialog" => &["message_pattern"],
        "ReadField" | "ReadbackReference" => &["pattern"],
        _ => &[],
    };
    for key in keys {
        if let Some(Err(reason)) = node[key].as_text().map(compile_pattern) {
            let message = format!("`{key}` is not a valid regular expression");
            problems.add_problem(Problem::new_error("schema", node[key].offset, message).with_hint(reason));
        }
    }
}

pub(super) fn evaluate_spec_rules(object: &str, node: &Node) -> Vec<FieldRule> {
    let has_key = |key: &str| node[key].is_present();
    match object {
        "Surface" => evaluate_opener_rules(node),
        "Dialog" => {
            vec![(
                has_key("message") == has_key("message_pattern"),
                "",
                "a dialog has either `message` or `message_pattern`",
            )]
        }
        "ReadField" => vec![(
            node["kind"].as_str() == "enum" && node["choices"].get_items().is_empty(),
            "kind",
            "an enum field needs `choices`",
        )],
        "ReadbackReference" => vec![
            (
                compile_pattern(node["pattern"].as_str()).is_ok_and(|regex| regex.captures_len() != 2),
                "pattern",
                "`pattern` needs exactly one group",
            ),
            (
                node["region"].get_items().iter().skip(2).any(|side| side.as_int() <= Some(0)),
                "region",
                "`region` needs a width and a height",
            ),
        ],
        "WebFormField" => vec![match node["source"].as_str() {
            "param" | "select_label" => (node["param"].as_str().is_empty(), "source", "this source needs a `param`"),
            source => (source == "form_default" && !has_key("value"), "source", "form_default needs a `value`"),
        }],
        "WebFormPrecheck" => vec![(
            node["query"].get_items().iter().any(|pair| pair.get_items().len() != 2),
            "query",
            "each item of `query` is a name and a value",
        )],
        "ApiIdentity" => {
            let pointers = node["request_pointers"].get_items().iter().map(Node::as_str);
            vec![(
                has_duplicates(pointers.clone())
                    || !pointers.clone().all(|path| is_full_match("/(body|query|url)/.+", path)),
                "request_pointers",
                "request pointers must be distinct, and name something under /body/, /query/ or /url/",
            )]
        }
        "UndoStep" => {
            let steps = node["steps"].get_items();
            vec![
                (
                    steps.iter().all(|step| step["effects"].get_items().is_empty()),
                    "steps",
                    "an undo needs an effect that shows that it worked",
                ),
                (
                    has_duplicates(steps.iter().map(|step| step["id"].as_str())),
                    "steps",
                    "two steps of an undo share an id",
                ),
            ]
        }
        "UndoRestore" => vec![(
            node["fields"].iter_entries().any(|(_, name)| !is_full_match(r"(?a)[A-Za-z_]\w{0,63}", name.as_str())),
            "fields",
            "each of `fields` must map to a parameter's name",
        )],
        _ => Vec::new(),
    }
}

fn evaluate_opener_rules(surface: &Node) -> Vec<FieldRule> {
    let has_key = |key: &str| surface[key].is_present();
    if !has_key("opened_by_step") {
        return vec![(
            has_key("opener")
                || has_key("opener_link")
                || surface["open_order"].as_int().is_some_and(|order| order != 0),
            "",
            "only a surface with `opened_by_step` may have `opener`, `opener_link` or `open_order`",
        )];
    }
    vec![
        (surface["kind"].as_str() != "web", "kind", "a surface that a step opens is a web surface"),
        (surface["opener"].as_text() == surface["id"].as_text(), "opener", "a surface cannot open itself"),
        (
            !["opener", "opener_link", "origin", "url_pattern"].into_iter().all(has_key),
            "",
            "a surface that a step opens needs `opener`, `opener_link`, `origin` and `url_pattern`",
        ),
    ]
}
