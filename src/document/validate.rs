//! Validates a tree against a schema, coerces its values to the declared types, and fills in defaults.

use super::node::is_unsafe_integer;
use super::schema::{FieldSchema, FieldType, ObjectSchema, Schema};
use super::{Node, NodeValue, Offset, Problem, Problems};
use crate::base::text::{find_closest_match, format_list, format_suggestion, quote_text};

/// A key that matches no field, in an object that allows unknown keys.
pub struct UnknownKey {
    pub key: String,
    pub suggestion: Option<&'static str>,
    pub offset: Offset,
}

/// Caller-defined processing of an object, beyond its field table. `object` is the object's name in the schema.
pub trait ValidationHooks<'a> {
    /// Expands short forms before the fields are validated. `key` is the key of `node` in its parent.
    fn expand_short_forms(&self, object: &str, key: &str, node: &mut Node<'a>, problems: &mut Problems);
    /// Checks rules between fields.
    fn check_rules(&self, object: &str, node: &Node<'a>, problems: &mut Problems);
}

/// Validates and coerces `root`, and returns its unknown keys. Coercion follows Pydantic's lax mode: `"3"` is a
/// number and `"no"` is false, but 3 is not text.
pub fn validate_tree<'a>(
    root: &mut Node<'a>,
    schema: &Schema,
    field_type: &FieldType,
    hooks: &dyn ValidationHooks<'a>,
    problems: &mut Problems,
) -> Vec<UnknownKey> {
    let mut validator = SchemaValidator { schema, hooks, problems, unknown_keys: Vec::new() };
    validator.validate_value(root, field_type, "the file");
    validator.unknown_keys
}

struct SchemaValidator<'w, 'a> {
    schema: &'w Schema,
    hooks: &'w dyn ValidationHooks<'a>,
    problems: &'w mut Problems,
    unknown_keys: Vec<UnknownKey>,
}

impl<'a> SchemaValidator<'_, 'a> {
    fn validate_value(&mut self, node: &mut Node<'a>, field_type: &FieldType, key: &str) {
        if let FieldType::Object(index) = field_type {
            self.hooks.expand_short_forms(self.schema.get_object(*index).name, key, node, self.problems);
        }
        match (field_type, &node.value) {
            (FieldType::Object(index), NodeValue::Map(_)) => {
                self.validate_object(node, self.schema.get_object(*index), key)
            }
            (FieldType::List(element_type), NodeValue::List(_)) => {
                node.get_items_mut().iter_mut().for_each(|item| self.validate_value(item, element_type, key))
            }
            (FieldType::Map(element_type), NodeValue::Map(_)) => {
                node.iter_entries_mut().for_each(|(key, item)| self.validate_value(item, element_type, key))
            }
            (FieldType::Any, NodeValue::List(_)) => {
                node.get_items_mut().iter_mut().for_each(|item| self.validate_value(item, field_type, key))
            }
            (FieldType::Any, NodeValue::Map(_)) => {
                node.iter_entries_mut().for_each(|(key, item)| self.validate_value(item, field_type, key))
            }
            // OpenAdapt rejects a parameter that is an unsafe integer, and accepts the same digits as text.
            (FieldType::Scalar, NodeValue::Plain(text)) if is_unsafe_integer(text) => {}
            (FieldType::Any, _) | (FieldType::Scalar, NodeValue::Plain(_)) => node.infer_scalar_type(),
            (FieldType::Keyword(keywords), NodeValue::Text(text) | NodeValue::Plain(text))
                if !keywords.contains(&&**text) =>
            {
                let message = format!("`{key}` cannot be {}", quote_text(text));
                self.problems.add_problem(
                    Problem::new_error("schema", node.offset, message)
                        .with_hint(format_suggestion(text, keywords.iter().copied())),
                );
            }
            (FieldType::Text | FieldType::Keyword(_), NodeValue::Text(_) | NodeValue::Plain(_)) => {}
            (FieldType::Scalar, NodeValue::Text(_) | NodeValue::Bool(_) | NodeValue::Float(_)) => {}
            (FieldType::Scalar | FieldType::Int, NodeValue::Int(_) | NodeValue::BigInt(_)) => {}
            _ => match coerce_value(node, field_type) {
                Some(value) => node.value = value,
                None => self.problems.add_problem(build_type_error(node, field_type, key)),
            },
        }
    }

    fn validate_object(&mut self, node: &mut Node<'a>, object_schema: &ObjectSchema, name: &str) {
        let NodeValue::Map(entries) = &mut node.value else { return };
        let mut present_mask = 0u64;
        let mut unknown_entries = Vec::new();
        // Most values that OpenAdapt writes are null. Removing them shortens every later key lookup.
        entries.retain_mut(|(key, child)| {
            let Some(index) = object_schema.find_field_index(key) else {
                unknown_entries.push((key.to_string(), child.offset));
                return true;
            };
            present_mask |= 1 << index;
            self.validate_field(child, &object_schema.fields[index]);
            child.is_present() || !object_schema.fields[index].is_null_redundant()
        });
        let absent_fields = object_schema
            .fields
            .iter()
            .enumerate()
            .filter(|(index, _)| present_mask & 1 << index == 0)
            .map(|(_, field)| field);
        for (key, offset) in unknown_entries {
            let suggestion = find_closest_match(&key, absent_fields.clone().map(|field| field.name));
            self.report_unknown_key(object_schema, UnknownKey { key, suggestion, offset });
        }
        for field in absent_fields {
            if field.required {
                let problem = Problem::new_error(
                    "schema",
                    node.offset,
                    format!("`{}` is missing from {}", field.name, format_key(name)),
                );
                self.problems.add_problem(problem.with_hint(format!(
                    "add `{}`, which takes {}",
                    field.name,
                    describe_expected_type(&field.field_type)
                )));
            } else if let Some(default) = &field.default {
                entries.push((field.name.into(), Node { offset: node.offset, value: default.clone() }));
            }
        }
        self.hooks.check_rules(object_schema.name, node, self.problems);
    }

    fn report_unknown_key(&mut self, object: &ObjectSchema, unknown_key: UnknownKey) {
        if object.strict {
            let hint = format_suggestion(&unknown_key.key, object.fields.iter().map(|field| field.name));
            self.problems.add_problem(
                Problem::new_error("schema", unknown_key.offset, format!("`{}` is not allowed here", unknown_key.key))
                    .with_hint(hint),
            );
        } else {
            self.unknown_keys.push(unknown_key);
        }
    }

    fn validate_field(&mut self, node: &mut Node<'a>, field_schema: &FieldSchema) {
        if field_schema.nullable && !node.is_present() {
            return;
        }
        self.validate_value(node, &field_schema.field_type, field_schema.name);
        if field_schema.size.is_some() || field_schema.range.is_some() || field_schema.pattern.is_some() {
            self.validate_constraints(node, field_schema);
        }
    }

    fn validate_constraints(&mut self, node: &Node, field: &FieldSchema) {
        let measure_size = || match &node.value {
            NodeValue::List(items) => Some((items.len(), "items")),
            NodeValue::Map(entries) => Some((entries.len(), "entries")),
            _ => node.as_text().map(|text| (text.chars().count(), "characters")),
        };
        let violations = [
            field.size.and_then(|bounds| {
                measure_size()
                    .and_then(|(size, unit)| Some(format!("have {} {unit}", bounds.describe_violation(size as f64)?)))
            }),
            field.range.and_then(|bounds| Some(format!("be {}", bounds.describe_violation(node.as_number()?)?))),
            field
                .pattern
                .as_ref()
                .filter(|pattern| node.as_text().is_some_and(|text| !pattern.is_match(text)))
                .map(|pattern| format!("match {}", pattern.text)),
        ];
        for requirement in violations.into_iter().flatten() {
            self.problems.add_problem(Problem::new_error(
                "schema",
                node.offset,
                format!("`{}` must {requirement}", field.name),
            ));
        }
    }
}

fn coerce_value(node: &Node, field_type: &FieldType) -> Option<NodeValue<'static>> {
    let parse_number = || match node.value {
        NodeValue::Bool(boolean) => Some(f64::from(u8::from(boolean))),
        _ => node.as_number().or_else(|| node.as_text()?.trim().parse().ok()).filter(|number| number.is_finite()),
    };
    match field_type {
        FieldType::Int => match NodeValue::parse_integer(node.as_str().trim()) {
            Some(integer) => Some(integer),
            None => parse_number().filter(|number| number.fract() == 0.0).map(|number| NodeValue::Int(number as i64)),
        },
        FieldType::Number => parse_number().map(NodeValue::Float),
        FieldType::Bool => match node.as_text().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "t" | "yes" | "y" | "on" | "1") => Some(NodeValue::Bool(true)),
            Some("false" | "f" | "no" | "n" | "off" | "0") => Some(NodeValue::Bool(false)),
            Some(_) => None,
            None => {
                parse_number().filter(|number| [0.0, 1.0].contains(number)).map(|number| NodeValue::Bool(number == 1.0))
            }
        },
        _ => None,
    }
}

fn build_type_error(node: &Node, field_type: &FieldType, key: &str) -> Problem {
    let actual = node.as_text().map_or(node.describe_type().to_owned(), quote_text);
    let problem = Problem::new_error(
        "schema",
        node.offset,
        format!("{} must be {}, not {actual}", format_key(key), describe_expected_type(field_type)),
    );
    match (field_type, &node.value) {
        (
            FieldType::Text | FieldType::Scalar,
            NodeValue::Bool(_) | NodeValue::Int(_) | NodeValue::BigInt(_) | NodeValue::Float(_) | NodeValue::Map(_),
        ) => problem.with_hint("put it in quotes"),
        (FieldType::List(_), NodeValue::Text(_) | NodeValue::Plain(_) | NodeValue::Map(_)) => {
            problem.with_hint("put it in square brackets")
        }
        _ => problem,
    }
}

fn format_key(key: &str) -> String {
    if key == "the file" { key.to_owned() } else { format!("`{key}`") }
}

fn describe_expected_type(field_type: &FieldType) -> String {
    match field_type {
        FieldType::Text => "text".to_owned(),
        FieldType::Int => "a whole number".to_owned(),
        FieldType::Number => "a number".to_owned(),
        FieldType::Bool => "true or false".to_owned(),
        FieldType::Scalar | FieldType::Any => "text, a number, true or false".to_owned(),
        FieldType::Keyword(keywords) => format!("one of {}", format_list(keywords)),
        FieldType::List(_) => "a list".to_owned(),
        FieldType::Map(_) | FieldType::Object(_) => "a mapping of keys to values".to_owned(),
    }
}
