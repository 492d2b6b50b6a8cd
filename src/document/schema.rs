//! A table of objects and their fields, parsed from a compact text format.
//!
//! An unindented line names an object; `strict` after it rejects unknown keys. Each indented line
//! is a field: its name (`!` if required), its type (`?` if it may be null), then options.
//!
//! | Type or option | Meaning |
//! |---|---|
//! | `text` `int` `number` `bool` `scalar` `any` | Primitive types, or any value. |
//! | `a\|b`, `[T]`, `{T}`, `Name` | One of these keywords, a list, a mapping, another object. |
//! | `=VALUE` | The default, if it is not null or empty. A list's items are separated by commas. |
//! | `size=A..B`, `range=A..B`, `like=REGEX` | Constraints on the length, the value and the text. |
//! | `unsaved`, `unsealed` | Omitted from a digest if equal to its default: always, or in schema version 2. |

use std::collections::HashMap;
use std::sync::OnceLock;

use regex_lite::Regex;

use super::{Node, NodeValue};

pub struct Schema {
    pub(super) objects: Vec<ObjectSchema>,
}

pub struct ObjectSchema {
    pub name: &'static str,
    pub strict: bool,
    /// Sorted by name.
    pub fields: Vec<FieldSchema>,
    field_indices: foldhash::HashMap<&'static str, usize>,
}

pub struct FieldSchema {
    pub name: &'static str,
    pub field_type: FieldType,
    pub required: bool,
    pub nullable: bool,
    pub default: Option<NodeValue<'static>>,
    pub size: Option<Bounds>,
    pub range: Option<Bounds>,
    pub pattern: Option<Pattern>,
    pub unsaved: bool,
    pub unsealed: bool,
}

pub enum FieldType {
    Text,
    Int,
    Number,
    Bool,
    Scalar,
    Any,
    Keyword(Vec<&'static str>),
    List(Box<FieldType>),
    Map(Box<FieldType>),
    Object(usize),
}

/// An inclusive minimum and maximum. `None` means unbounded.
#[derive(Clone, Copy)]
pub struct Bounds(pub(super) Option<f64>, pub(super) Option<f64>);

pub struct Pattern {
    pub text: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl Schema {
    /// The first object of the table is the root.
    pub fn new(table: &'static str) -> Self {
        let lines = table.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let headings = lines.clone().filter(|line| !line.starts_with(' '));
        let object_indices: HashMap<_, _> = headings.filter_map(|line| line.split(' ').next()).zip(0..).collect();
        let mut objects: Vec<ObjectSchema> = Vec::new();
        for line in lines {
            match objects.last_mut() {
                Some(object) if line.starts_with(' ') => object.fields.push(FieldSchema::new(line, &object_indices)),
                _ => objects.push(ObjectSchema {
                    name: line.trim_end_matches(" strict"),
                    strict: line.ends_with(" strict"),
                    fields: Vec::new(),
                    field_indices: Default::default(),
                }),
            }
        }
        for object in &mut objects {
            object.fields.sort_by_key(|field| field.name);
            object.field_indices = object.fields.iter().map(|field| field.name).zip(0..).collect();
        }
        Self { objects }
    }

    pub fn get_object(&self, index: usize) -> &ObjectSchema {
        &self.objects[index]
    }

    pub fn get_object_type(&self, name: &str) -> FieldType {
        self.objects.iter().position(|object| object.name == name).map_or(FieldType::Any, FieldType::Object)
    }
}

impl ObjectSchema {
    pub fn find_field_index(&self, name: &str) -> Option<usize> {
        self.field_indices.get(name).copied()
    }
}

impl FieldSchema {
    /// Whether an explicit null is equivalent to omitting the field.
    pub fn is_null_redundant(&self) -> bool {
        self.nullable && !self.required && self.default.is_none()
    }

    fn new(line: &'static str, object_indices: &HashMap<&str, usize>) -> Self {
        let tokens: Vec<_> = line.split_whitespace().collect();
        let find_option = |prefix: &str| tokens[2..].iter().find_map(|token| token.strip_prefix(prefix));
        let field_type = FieldType::new(tokens[1].trim_end_matches('?'), object_indices);
        Self {
            name: tokens[0].trim_end_matches('!'),
            required: tokens[0].ends_with('!'),
            nullable: tokens[1].ends_with('?'),
            default: find_option("=").map(|text| field_type.parse_literal(text)),
            size: find_option("size=").map(Bounds::new),
            range: find_option("range=").map(Bounds::new),
            pattern: find_option("like=").map(|text| Pattern { text, compiled: OnceLock::new() }),
            unsaved: find_option("unsaved").is_some(),
            unsealed: find_option("unsealed").is_some(),
            field_type,
        }
    }
}

impl FieldType {
    fn new(text: &'static str, object_indices: &HashMap<&str, usize>) -> Self {
        let parse_element_type = || Box::new(Self::new(&text[1..text.len() - 1], object_indices));
        match text {
            "text" => Self::Text,
            "int" => Self::Int,
            "number" => Self::Number,
            "bool" => Self::Bool,
            "scalar" => Self::Scalar,
            "any" => Self::Any,
            _ if text.starts_with('[') => Self::List(parse_element_type()),
            _ if text.starts_with('{') => Self::Map(parse_element_type()),
            _ if text.starts_with(char::is_uppercase) && !text.contains('|') => Self::Object(object_indices[text]),
            _ => Self::Keyword(text.split('|').collect()),
        }
    }

    fn parse_literal(&self, text: &'static str) -> NodeValue<'static> {
        match self {
            Self::Int => text.parse().map_or(NodeValue::Null, NodeValue::Int),
            Self::Number => text.parse().map_or(NodeValue::Null, NodeValue::Float),
            Self::Bool => NodeValue::Bool(text == "true"),
            Self::List(item_type) => NodeValue::List(
                text.split(',').map(|item| Node { offset: 0, value: item_type.parse_literal(item) }).collect(),
            ),
            _ => NodeValue::Text(text.into()),
        }
    }
}

impl Bounds {
    fn new(text: &str) -> Self {
        let (min, max) = text.split_once("..").unwrap_or((text, text));
        Self(min.parse().ok(), max.parse().ok())
    }

    /// Describes the violated bound, such as `at least 1`, if `value` is outside the bounds.
    pub fn describe_violation(self, value: f64) -> Option<String> {
        match self {
            Self(Some(min), Some(max)) if min == max && value != min => Some(format!("exactly {min}")),
            Self(Some(min), _) if value < min => Some(format!("at least {min}")),
            Self(_, Some(max)) if value > max => Some(format!("at most {max}")),
            _ => None,
        }
    }
}

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        let compiled = self.compiled.get_or_init(|| Regex::new(&format!("^(?:{})$", self.text)).ok());
        compiled.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}
