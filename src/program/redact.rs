//! Redacts all text in a program except its structure and identifiers. The schema drives the
//! traversal, and a text field that is not listed here is replaced, so a new field cannot leak.

use std::collections::HashMap;

use super::load::parse_workflow_tree;
use super::parse::format_param_value;
use super::schema::SCHEMA;
use super::shorthand::build_decision_transitions;
use crate::base::Name;
use crate::document::schema::{FieldType, ObjectSchema};
use crate::document::{Node, NodeValue, Problems, SourceFile};

/// Text fields that contain identifiers or keywords, by object. Their values are retained.
const IDENTIFIER_FIELDS: [(&str, &[&str]); 21] = [
    ("Workflow", &["secret_params"]),
    ("ParamSpec", &["name"]),
    ("Relation", &["name"]),
    ("Graph", &["entry"]),
    ("State", &["id", "subflow", "on_exception"]),
    ("Transition", &["target"]),
    ("Loop", &["relation", "body", "var"]),
    ("Predicate", &["param"]),
    ("Step", &["id", "param", "target_param", "surface", "opens"]),
    ("Postcondition", &["param", "candidate_params"]),
    ("Effect", &["field", "identity_field", "key_field", "risk"]),
    ("Expression", &["param"]),
    ("Interstitial", &["dismiss_key"]),
    ("Decision", &["output_param"]),
    ("Option", &["id", "target", "required_evidence"]),
    ("EvidenceRequirement", &["id"]),
    ("ApiBinding", &["method"]),
    ("WebForm", &["replaces_steps"]),
    ("ReadField", &["name"]),
    ("GradeGate", &["fields"]),
    ("Surface", &["id", "opened_by_step", "opener"]),
];

/// Mappings whose keys are identifiers, by object. The keys of any other mapping are replaced.
const IDENTIFIER_KEYS: [(&str, &[&str]); 4] = [
    ("Workflow", &["params", "param_specs", "subflows", "data_sources"]),
    ("Relation", &["rows"]),
    ("Graph", &["states"]),
    ("Effect", &["match", "new_records"]),
];

/// Optional fields that are omitted, by object. They contain hashes and lengths of text, or text that must
/// match a pattern, and no verdict refers to them.
const OMITTED_FIELDS: [(&str, &[&str]); 5] = [
    ("Workflow", &["manifest", "qualification", "guard_sources", "undo_steps"]),
    ("Step", &["submit_binding"]),
    ("Anchor", &["identity_template"]),
    ("Effect", &["readback"]),
    ("ApiBinding", &["body_template", "identity", "admission"]),
];

/// A redacted program, and the placeholder of each text that it replaced. Equal texts share a
/// placeholder, so the redacted program is as valid as the original.
#[derive(Default)]
pub struct RedactedProgram {
    pub workflow: serde_json::Value,
    placeholders: HashMap<String, Name>,
}

fn is_listed(table: &[(&str, &[&str])], object: &ObjectSchema, field: &str) -> bool {
    table.iter().any(|(name, fields)| *name == object.name && fields.contains(&field))
}

impl RedactedProgram {
    pub fn from_source(source: &SourceFile) -> Self {
        let mut redacted = Self::default();
        let mut workflow = parse_workflow_tree(source, &mut Problems::default()).unwrap_or_default();
        if let FieldType::Object(index) = SCHEMA.get_object_type("Workflow") {
            redacted.redact_object(&mut workflow, SCHEMA.get_object(index));
        }
        Self { workflow: workflow.to_json(), ..redacted }
    }

    /// Returns the placeholder of `text`, if the program contains exactly that text.
    pub fn get_placeholder(&self, text: &str) -> Option<&Name> {
        self.placeholders.get(text)
    }

    fn assign_placeholder(&mut self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let placeholder_id = self.placeholders.len() + 1;
        self.placeholders
            .entry(text.to_owned())
            .or_insert_with(|| format!("<text {placeholder_id}>").into())
            .to_string()
    }

    fn redact_object(&mut self, node: &mut Node, object: &ObjectSchema) {
        let NodeValue::Map(entries) = &mut node.value else { return node.value = NodeValue::Null };
        entries.retain_mut(|(key, child)| match object.find_field_index(key) {
            Some(index) if !is_listed(&OMITTED_FIELDS, object, key) => {
                self.redact_value(child, &object.fields[index].field_type, object, key);
                true
            }
            _ => false,
        });
        // The validator requires these two fields to have a fixed form.
        if let Some(digest) = node.find_child_mut("folded_checks_digest") {
            digest.value = NodeValue::Text(format!("sha256:{:064}", 0).into());
        }
        if node["decision"].is_present() {
            let derived = build_decision_transitions(&node["decision"]);
            if let Some(transitions) = node.find_child_mut("transitions") {
                *transitions = derived;
            }
        }
    }

    /// Redacts `node`, which has `field_type` and is the value of `field` of `object`, or an element of that value.
    fn redact_value(&mut self, node: &mut Node, field_type: &FieldType, object: &ObjectSchema, field: &str) {
        match (field_type, &mut node.value) {
            (FieldType::Object(index), _) => self.redact_object(node, SCHEMA.get_object(*index)),
            (FieldType::List(element_type), NodeValue::List(items)) => {
                for item in items {
                    self.redact_value(item, element_type, object, field);
                }
            }
            (FieldType::Map(element_type), NodeValue::Map(entries)) => {
                let retains_keys = is_listed(&IDENTIFIER_KEYS, object, field);
                for (key, item) in entries {
                    if !retains_keys {
                        *key = self.assign_placeholder(key).into();
                    }
                    self.redact_value(item, element_type, object, field);
                }
            }
            (
                FieldType::Int | FieldType::Number | FieldType::Bool,
                NodeValue::Int(_) | NodeValue::Float(_) | NodeValue::Bool(_),
            ) => {}
            (FieldType::Int, NodeValue::BigInt(_)) => {}
            (FieldType::Keyword(keywords), NodeValue::Text(text) | NodeValue::Plain(text))
                if keywords.contains(&&**text) => {}
            (FieldType::Text, NodeValue::Text(_) | NodeValue::Plain(_))
                if is_listed(&IDENTIFIER_FIELDS, object, field) => {}
            _ => {
                node.value = match format_param_value(node) {
                    Some(text) => NodeValue::Text(self.assign_placeholder(&text).into()),
                    None => NodeValue::Null,
                }
            }
        }
    }
}
