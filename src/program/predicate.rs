//! Predicates, and their formatting in the one-line syntax.

use std::fmt::{self, Display};

use super::Anchor;
use crate::base::Name;
use crate::base::text::quote_json;

/// Fields that are optional in the runtime are optional here too.
#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    Text(Name),
    TextAbsent(Name),
    Equals { param: Option<Name>, value: Option<Name> },
    Resolves(Option<Box<Anchor>>),
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Option<Box<Predicate>>),
}

impl Predicate {
    pub fn get_operands(&self) -> &[Predicate] {
        match self {
            Self::And(operands) | Self::Or(operands) => operands,
            Self::Not(Some(operand)) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// The clauses that have no operands, left to right.
    pub fn list_leaves(&self) -> Vec<&Self> {
        if self.get_operands().is_empty() {
            vec![self]
        } else {
            self.get_operands().iter().flat_map(Self::list_leaves).collect()
        }
    }

    /// Returns the literal texts, values and anchor labels in the clauses.
    pub fn list_literals(&self) -> Vec<Name> {
        match self {
            Self::Text(text) | Self::TextAbsent(text) | Self::Equals { value: Some(text), .. } => vec![text.clone()],
            Self::Resolves(Some(anchor)) => vec![anchor.get_label()],
            _ => self.get_operands().iter().flat_map(Self::list_literals).collect(),
        }
    }

    pub fn reads_text(&self) -> bool {
        matches!(self, Self::Text(_) | Self::TextAbsent(_)) || self.get_operands().iter().any(Self::reads_text)
    }

    pub fn reads_screen(&self) -> bool {
        matches!(self, Self::Text(_) | Self::TextAbsent(_) | Self::Resolves(_))
            || self.get_operands().iter().any(Self::reads_screen)
    }

    pub fn list_params(&self) -> Vec<&Name> {
        match self {
            Self::Equals { param, .. } => param.iter().collect(),
            _ => self.get_operands().iter().flat_map(Self::list_params).collect(),
        }
    }

    /// Writes an operand, in parentheses if it has lower precedence than its parent.
    fn write_operand(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::And(operands) | Self::Or(operands) if operands.len() > 1 => write!(f, "({self})"),
            _ => write!(f, "{self}"),
        }
    }
}

fn write_joined(f: &mut fmt::Formatter, operator: &str, operands: &[Predicate]) -> fmt::Result {
    match operands {
        [] => write!(f, "{operator}()"),
        [only] => write!(f, "{operator}({only})"),
        [first, rest @ ..] => {
            first.write_operand(f)?;
            rest.iter().try_for_each(|operand| write!(f, " {operator} ").and_then(|()| operand.write_operand(f)))
        }
    }
}

impl Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "text {}", quote_json(text)),
            Self::TextAbsent(text) => write!(f, "text_absent {}", quote_json(text)),
            Self::Equals { param: Some(param), value: Some(value) } if super::syntax::is_bare_name(param) => {
                write!(f, "{param} == {}", quote_json(value))
            }
            Self::Equals { param: Some(param), value: Some(value) } => {
                write!(f, "{} == {}", quote_json(param), quote_json(value))
            }
            Self::Equals { .. } => f.write_str("param_equals()"),
            Self::Resolves(Some(anchor)) => write!(f, "anchor {}", quote_json(&anchor.get_label())),
            Self::Resolves(None) => f.write_str("anchor()"),
            Self::And(operands) => write_joined(f, "and", operands),
            Self::Or(operands) => write_joined(f, "or", operands),
            Self::Not(Some(operand)) => f.write_str("not ").and_then(|()| operand.write_operand(f)),
            Self::Not(None) => f.write_str("not()"),
        }
    }
}
