//! Converts a field table to a JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::Node;
use super::schema::{Bounds, FieldSchema, FieldType, ObjectSchema, Schema};

/// The forms that a dialect accepts for one object, in addition to those of its field table.
#[derive(Default)]
pub struct DialectRules {
    /// Required fields that may be omitted, because the dialect derives them.
    pub derived_fields: &'static [&'static str],
    /// True if a string is accepted instead of the object.
    pub accepts_text: bool,
    /// The name of another object that is accepted instead of this one.
    pub alternative_object: Option<&'static str>,
}

fn build_reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

impl Schema {
    pub fn to_json_schema(&self, title: &str, get_dialect: impl Fn(&str) -> DialectRules) -> Value {
        let definitions: Map<_, _> = self
            .objects
            .iter()
            .map(|object| (object.name.to_owned(), self.build_definition(object, get_dialect(object.name))))
            .collect();
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": title,
            "allOf": [build_reference(self.objects[0].name)],
            "definitions": definitions,
        })
    }

    /// Every definition forbids unknown keys, so that an editor flags a misspelt one.
    fn build_definition(&self, object: &ObjectSchema, dialect: DialectRules) -> Value {
        let fields = || object.fields.iter();
        let properties: Map<_, _> = fields().map(|field| (field.name.to_owned(), self.build_property(field))).collect();
        let required: Vec<_> = fields()
            .filter(|field| field.required && !dialect.derived_fields.contains(&field.name))
            .map(|field| field.name)
            .collect();
        let definition =
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let alternatives: Vec<_> = dialect
            .accepts_text
            .then(|| json!({"type": "string"}))
            .into_iter()
            .chain(dialect.alternative_object.map(build_reference))
            .collect();
        if alternatives.is_empty() { definition } else { json!({"anyOf": ([vec![definition], alternatives].concat())}) }
    }

    fn build_property(&self, field: &FieldSchema) -> Value {
        let mut property = self.build_type_schema(&field.field_type);
        let size_keys = match field.field_type {
            FieldType::List(_) => ["minItems", "maxItems"],
            FieldType::Map(_) => ["minProperties", "maxProperties"],
            _ => ["minLength", "maxLength"],
        };
        for (bounds, keys) in [(field.size, size_keys), (field.range, ["minimum", "maximum"])] {
            let Some(Bounds(min, max)) = bounds else { continue };
            for (key, bound) in keys.into_iter().zip([min, max]) {
                if let Some(bound) = bound {
                    property[key] = json!(bound as i64);
                }
            }
        }
        if let Some(pattern) = &field.pattern {
            property["pattern"] = json!(format!("^(?:{})$", pattern.text));
        }
        if field.nullable {
            property = json!({"anyOf": [property, {"type": "null"}]});
        }
        if let Some(value) = &field.default {
            property["default"] = Node { offset: 0, value: value.clone() }.to_json();
        }
        property
    }

    fn build_type_schema(&self, field_type: &FieldType) -> Value {
        match field_type {
            FieldType::Text => json!({"type": "string"}),
            FieldType::Int => json!({"type": "integer"}),
            FieldType::Number => json!({"type": "number"}),
            FieldType::Bool => json!({"type": "boolean"}),
            FieldType::Scalar => json!({"type": ["string", "number", "boolean"]}),
            FieldType::Any => json!({}),
            FieldType::Keyword(keywords) => json!({"enum": keywords}),
            FieldType::List(element_type) => json!({"type": "array", "items": self.build_type_schema(element_type)}),
            FieldType::Map(element_type) => {
                json!({"type": "object", "additionalProperties": self.build_type_schema(element_type)})
            }
            FieldType::Object(index) => build_reference(self.get_object(*index).name),
        }
    }
}
