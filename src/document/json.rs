//! Parses JSON into nodes. `serde_json` borrows strings from the source text, so their addresses give
//! the offsets; any other value takes the offset of the preceding borrowed string.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::node::MapEntries;
use super::{Node, NodeValue, Offset, Problem, SourceFile};

pub fn parse_json(source: &SourceFile) -> Result<Node<'_>, Problem> {
    let mut deserializer = serde_json::Deserializer::from_str(&source.text);
    let seed = NodeSeed { text: &source.text, last_offset: &Cell::new(0), entry_stack: &RefCell::default() };
    seed.deserialize(&mut deserializer).and_then(|root| deserializer.end().map(|()| root)).map_err(|error| {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        Problem::new_error(
            "syntax",
            source.compute_offset(error.line(), error.column()),
            format!("this is not JSON: {cause}"),
        )
        .with_hint("check for a missing or extra comma, quote or bracket at or just before this position")
    })
}

#[derive(Clone, Copy)]
struct NodeSeed<'s, 'a> {
    text: &'a str,
    last_offset: &'s Cell<Offset>,
    /// The entries of all unfinished objects. Buffering them lets each object allocate a vector of its exact size.
    entry_stack: &'s RefCell<MapEntries<'a>>,
}

impl<'a> NodeSeed<'_, 'a> {
    fn build_node<E>(self, value: NodeValue<'a>) -> Result<Node<'a>, E> {
        Ok(Node { offset: self.last_offset.get(), value })
    }

    /// Parses a number that is not a 64-bit integer. As in Python, only a fraction or an exponent makes it a float.
    fn parse_number<E: Error>(self, text: &str) -> Result<Node<'a>, E> {
        if text == "-0" {
            return self.build_node(NodeValue::Int(0));
        }
        if let Some(integer) = NodeValue::parse_integer(text) {
            return self.build_node(integer);
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => self.build_node(NodeValue::Float(number)),
            _ => Err(E::custom("number out of range")),
        }
    }
}

impl<'a> DeserializeSeed<'a> for NodeSeed<'_, 'a> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for NodeSeed<'_, 'a> {
    type Value = Node<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node<'a>, E> {
        self.build_node(NodeValue::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node<'a>, E> {
        self.build_node(NodeValue::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node<'a>, E> {
        self.build_node(NodeValue::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node<'a>, E> {
        self.build_node(i64::try_from(value).map_or_else(|_| NodeValue::BigInt(value.into()), NodeValue::Int))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Node<'a>, E> {
        // `serde_json` presents a number as a map with one private key, the only string that is
        // borrowed from outside the source text. `visit_map` receives that key as a null.
        if !self.text.as_bytes().as_ptr_range().contains(&text.as_ptr()) {
            return self.build_node(NodeValue::Null);
        }
        let opening_quote = text.as_ptr() as usize - self.text.as_ptr() as usize - 1;
        self.last_offset.set(opening_quote as Offset);
        self.build_node(NodeValue::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node<'a>, E> {
        self.build_node(NodeValue::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut access: A) -> Result<Node<'a>, A::Error> {
        let offset = self.last_offset.get();
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Node { offset, value: NodeValue::List(items) })
    }

    fn visit_map<A: MapAccess<'a>>(self, mut access: A) -> Result<Node<'a>, A::Error> {
        let start_index = self.entry_stack.borrow().len();
        while let Some(Node { offset, value: key }) = access.next_key_seed(self)? {
            let NodeValue::Text(key) = key else { return self.parse_number(&access.next_value::<String>()?) };
            let node = Node { offset, ..access.next_value_seed(self)? };
            self.entry_stack.borrow_mut().push((key, node));
        }
        let entries: MapEntries = self.entry_stack.borrow_mut().drain(start_index..).collect();
        let offset = entries.first().map_or(self.last_offset.get(), |(_, first)| first.offset);
        Ok(Node { offset, value: NodeValue::Map(entries) })
    }
}
