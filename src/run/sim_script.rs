//! Parses and validates the file that defines a scripted app.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::text::format_suggestion;
use crate::base::{Name, Result};
use crate::document::schema::Schema;
use crate::document::{self, Node, NodeValue, Problem, Problems, SourceFile, ValidationHooks, validate_tree};
use crate::engine::{Record, RecordValue};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::new(include_str!("script.fields")));

#[derive(Debug)]
pub struct AppScript {
    pub source: Arc<SourceFile>,
    pub start_screen: Name,
    pub screens: IndexMap<Name, ScreenScript>,
    pub rules: Vec<ScriptRule>,
    pub records: Vec<Record>,
    pub has_verifier: bool,
    pub is_store_initially_down: bool,
    pub can_compensate: bool,
}

#[derive(Debug)]
pub struct ScreenScript {
    pub text: Vec<ScreenItem>,
    pub targets: Vec<ScreenItem>,
    pub url: Option<Name>,
    pub title: Option<Name>,
    pub tab_count: u32,
    /// True if a line of `text` may have a `{Field}` placeholder.
    pub has_placeholders: bool,
}

/// A text line or a target. It is visible from `after` seconds after its screen is entered, until `until` seconds.
#[derive(Debug)]
pub struct ScreenItem {
    pub name: Name,
    pub after: f64,
    pub until: f64,
}

#[derive(Debug)]
pub struct ScriptRule {
    pub conditions: RuleConditions,
    /// The match counts at which the rule applies, and the id of its counter. The id is a hash of `conditions`, so a
    /// counter survives edits that reorder the rules.
    pub nth: Option<(Vec<i64>, u64)>,
    pub write: ScriptedWrite,
    pub lag_seconds: f64,
    pub store_down: Option<bool>,
    pub goto: Option<Name>,
    pub focus_field: Option<Name>,
    pub fail: bool,
}

#[derive(Debug, Serialize)]
pub struct RuleConditions {
    pub action: Name,
    pub screen: Option<Name>,
    pub target: Option<Name>,
    pub key: Option<Name>,
    pub fields: Vec<(Name, Name)>,
}

/// A rule's changes to the records, applied in field order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ScriptedWrite {
    pub delete: Option<Record>,
    /// The filter that selects the records, and the fields to set.
    pub update: Option<(Record, Record)>,
    pub insert: Vec<Record>,
}

impl ScriptedWrite {
    pub fn map_text(&self, mut transform: impl FnMut(&Name) -> Name) -> Self {
        let mut map_record = |record: &Record| record.map_text(&mut transform);
        Self {
            delete: self.delete.as_ref().map(&mut map_record),
            update: self.update.as_ref().map(|(filter, fields)| (map_record(filter), map_record(fields))),
            insert: self.insert.iter().map(map_record).collect(),
        }
    }
}

impl AppScript {
    pub fn new(source: SourceFile) -> Result<Self> {
        let source = Arc::new(source);
        let mut problems = Problems::default();
        let root = document::parse_source(&source, &mut problems);
        problems.check_no_errors(&source)?;
        let mut root = root.unwrap_or_default();
        validate_tree(&mut root, &SCHEMA, &SCHEMA.get_object_type("Script"), &ScriptHooks, &mut problems);
        problems.check_no_errors(&source)?;
        Ok(Self {
            start_screen: root["start"].as_str().into(),
            screens: root["screens"].iter_entries().map(|(name, node)| (name.into(), parse_screen(node))).collect(),
            rules: root["rules"].get_items().iter().map(parse_rule).collect(),
            records: root["records"].get_items().iter().map(parse_record).collect(),
            has_verifier: root["store"].as_str() != "none",
            is_store_initially_down: root["store"].as_str() == "down",
            can_compensate: root["compensate"].is_true(),
            source: source.clone(),
        })
    }
}

fn parse_screen(node: &Node) -> ScreenScript {
    let parse_item = |node: &Node| ScreenItem {
        name: node["name"].as_str().into(),
        after: node["after"].as_number().unwrap_or(0.0),
        until: node["until"].as_number().unwrap_or(f64::INFINITY),
    };
    let text: Vec<_> = node["text"].get_items().iter().map(parse_item).collect();
    ScreenScript {
        has_placeholders: text.iter().any(|line| line.name.contains('{')),
        text,
        targets: node["targets"].get_items().iter().map(parse_item).collect(),
        url: node["url"].to_name(),
        title: node["title"].to_name(),
        tab_count: node["tabs"].as_int().unwrap_or(1) as u32,
    }
}

fn parse_rule(node: &Node) -> ScriptRule {
    let fields = node["if"].iter_entries().map(|(field, value)| (field.into(), value.as_str().into())).collect();
    let conditions = RuleConditions {
        action: node["action"].as_str().into(),
        screen: node["screen"].to_name(),
        target: node["target"].to_name(),
        key: node["key"].to_name(),
        fields,
    };
    let compute_counter_id = || {
        let hash = Sha256::digest(serde_json::to_vec(&conditions).unwrap_or_default());
        u64::from_le_bytes(std::array::from_fn(|index| hash[index]))
    };
    let update =
        node["update"].as_option().map(|update| (parse_record(&update["where"]), parse_record(&update["set"])));
    ScriptRule {
        nth: node["nth"]
            .as_option()
            .map(|counts| (counts.get_items().iter().filter_map(Node::as_int).collect(), compute_counter_id())),
        conditions,
        write: ScriptedWrite {
            delete: node["delete"].as_option().map(parse_record),
            update,
            insert: node["insert"].get_items().iter().map(parse_record).collect(),
        },
        lag_seconds: node["lag"].as_number().unwrap_or(0.0),
        store_down: node["store"].as_text().map(|store| store == "down"),
        goto: node["goto"].to_name(),
        focus_field: node["focus"].to_name(),
        fail: node["fail"].is_true(),
    }
}

fn parse_record(node: &Node) -> Record {
    let parse_field = |node: &Node| match node.value {
        NodeValue::Bool(boolean) => RecordValue::Bool(boolean),
        NodeValue::Int(number) => RecordValue::Int(number),
        NodeValue::BigInt(ref number) => RecordValue::Text(number.as_str().into()),
        NodeValue::Float(number) => RecordValue::Text(document::format_python_float(number).into()),
        _ => node.to_name().map_or(RecordValue::Null, RecordValue::Text),
    };
    Record(node.iter_entries().map(|(name, node)| (name.into(), parse_field(node))).collect())
}

/// Schema hooks that expand the shorthand forms of a script, and validate its screen names and records.
struct ScriptHooks;

impl ValidationHooks<'_> for ScriptHooks {
    fn expand_short_forms(&self, object: &str, _: &str, node: &mut Node, _: &mut Problems) {
        match object {
            "Item" => node.wrap_text_in_map("name"),
            "Screen" if !node.is_present() => *node = Node::from_entries(node.offset, []),
            "Rule" => {
                let non_list_entries = node.iter_entries_mut().filter(|(key, value)| {
                    ["nth", "insert"].contains(key) && !matches!(value.value, NodeValue::List(_))
                });
                non_list_entries
                    .for_each(|(_, value)| *value = Node::from_items(value.offset, [std::mem::take(value)]));
            }
            _ => {}
        }
    }

    fn check_rules(&self, object: &str, node: &Node, problems: &mut Problems) {
        match object {
            "Script" => {
                check_screen_names(node, problems);
                node["records"].get_items().iter().for_each(|record| check_record(record, true, problems));
            }
            "Rule" => node["insert"]
                .get_items()
                .iter()
                .chain([&node["update"]["set"]])
                .for_each(|record| check_record(record, false, problems)),
            _ => {}
        }
    }
}

fn check_screen_names(script: &Node, problems: &mut Problems) {
    let names: indexmap::IndexSet<_> = script["screens"].iter_entries().map(|(name, _)| name).collect();
    let rule_references = script["rules"].get_items().iter().flat_map(|rule| [&rule["screen"], &rule["goto"]]);
    for reference in rule_references.chain([&script["start"]]) {
        if let Some(name) = reference.as_text().filter(|name| !names.contains(name) && !problems.is_full()) {
            problems.add_problem(
                Problem::new_error("unknown_screen", reference.offset, format!("there is no screen `{name}`"))
                    .with_hint(format_suggestion(name, names.iter().copied())),
            );
        }
    }
}

fn check_record(record: &Node, may_have_id: bool, problems: &mut Problems) {
    for (field, value) in record.iter_entries() {
        let (message, hint) = match (field, &value.value) {
            (_, NodeValue::List(_) | NodeValue::Map(_)) => (
                format!("the field `{field}` contains {}", value.describe_type()),
                "quote text that contains braces, as in \"{Note}\"",
            ),
            ("id", _) if !may_have_id => {
                ("a rule cannot set `id`".to_owned(), "records are numbered as they are added")
            }
            ("id", _) if value.as_int().is_none() => {
                ("an `id` must be a whole number".to_owned(), "put other keys in a field of their own")
            }
            _ => continue,
        };
        problems.add_problem(Problem::new_error("schema", value.offset, message).with_hint(hint));
    }
}
