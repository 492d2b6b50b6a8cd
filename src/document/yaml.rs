//! Parses YAML into nodes, and expands aliases and `<<` merges.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::{Node, NodeValue, Offset, Problem};

const MAX_DEPTH: usize = 128;
/// Aliases of aliases grow exponentially, so both the values and the bytes that they copy are limited.
const MAX_COPIED_VALUES: usize = 2_000_000;
const MAX_COPIED_MEBIBYTES: usize = 32;
/// The indentation per nesting level in the JSON that a document is written back as.
const INDENT_BYTES: usize = 2;

pub fn parse_yaml(text: &str) -> Result<Node<'_>, Problem> {
    let mut reader = YamlReader {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        total_size: SubtreeSize::default(),
        copied_size: SubtreeSize::default(),
        max_depth: 0,
    };
    let mut root = None;
    loop {
        let (event, offset) = reader.read_event()?;
        if matches!(event, Event::StreamEnd { .. }) {
            return Ok(root.unwrap_or_default());
        }
        if event.is_node() {
            let node = reader.read_node(event, offset, 0)?;
            if node.is_present() && root.replace(node).is_some() {
                return Err(Problem::new_error("syntax", offset, "a second YAML document starts here")
                    .with_hint("use one document per file"));
            }
        }
    }
}

/// The size of a subtree with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct SubtreeSize {
    value_count: usize,
    /// The bytes of its scalars and of their indentation.
    byte_count: usize,
}

impl std::ops::AddAssign for SubtreeSize {
    fn add_assign(&mut self, other: Self) {
        self.value_count += other.value_count;
        self.byte_count += other.byte_count;
    }
}

struct AnchoredNode<'a> {
    node: Node<'a>,
    size: SubtreeSize,
    depth: usize,
    height: usize,
}

struct YamlReader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, AnchoredNode<'a>>,
    total_size: SubtreeSize,
    copied_size: SubtreeSize,
    max_depth: usize,
}

pub(super) fn get_marker_offset(marker: &Marker) -> Offset {
    marker.byte_offset().unwrap_or(marker.index()) as Offset
}

impl<'a> YamlReader<'a> {
    fn read_event(&mut self) -> Result<(Event<'a>, Offset), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, get_marker_offset(&span.start))),
            Some(Err(error)) => Err(Problem::new_error(
                "syntax",
                get_marker_offset(error.marker()),
                format!("this is not YAML: {}", error.info()),
            )
            .with_hint("check the indentation, and quote text that contains `:`, `#` or braces")),
            None => Ok((Event::stream_end(), 0)),
        }
    }

    fn read_node(&mut self, event: Event<'a>, offset: Offset, depth: usize) -> Result<Node<'a>, Problem> {
        let anchor = event.anchor_id();
        let total_before = self.total_size;
        let max_depth_before = self.max_depth;
        self.max_depth = depth;
        let text_length = if let Event::Scalar { value, .. } = &event { value.len() } else { 0 };
        self.record_size(
            offset,
            SubtreeSize { value_count: 1, byte_count: text_length + depth * INDENT_BYTES },
            depth,
        )?;
        let value = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } => match &*value {
                "" | "~" | "null" | "Null" | "NULL" => NodeValue::Null,
                _ => NodeValue::Plain(value),
            },
            Event::Scalar { value, .. } => NodeValue::Text(value),
            Event::SequenceStart { .. } => NodeValue::List(self.read_children(depth)?),
            Event::MappingStart { .. } => build_mapping(self.read_children(depth)?)?,
            Event::Alias { anchor_id, .. } => self.expand_alias(anchor_id, offset, depth)?,
            _ => return Err(Problem::new_error("syntax", offset, "a value is missing here")),
        };
        let node = Node { offset, value };
        if let Some(id) = anchor {
            let size = SubtreeSize {
                value_count: self.total_size.value_count - total_before.value_count,
                byte_count: self.total_size.byte_count - total_before.byte_count,
            };
            let height = self.max_depth - depth;
            self.count_copy(offset, size)?;
            self.anchors.insert(id, AnchoredNode { node: node.clone(), size, depth, height });
        }
        self.max_depth = self.max_depth.max(max_depth_before);
        Ok(node)
    }

    fn record_size(&mut self, offset: Offset, size: SubtreeSize, depth: usize) -> Result<(), Problem> {
        self.total_size += size;
        self.max_depth = self.max_depth.max(depth);
        if depth > MAX_DEPTH {
            return Err(Problem::new_error("too_deep", offset, format!("this is nested more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    /// Accounts for a copy of `size` before it is made, and fails if the copies exceed a limit.
    fn count_copy(&mut self, offset: Offset, size: SubtreeSize) -> Result<(), Problem> {
        self.copied_size += size;
        let limit = if self.copied_size.value_count > MAX_COPIED_VALUES {
            format!("{MAX_COPIED_VALUES} values")
        } else if self.copied_size.byte_count > MAX_COPIED_MEBIBYTES << 20 {
            format!("{MAX_COPIED_MEBIBYTES} MiB")
        } else {
            return Ok(());
        };
        Err(Problem::new_error("too_large", offset, format!("aliases copy more than {limit}"))
            .with_hint("use fewer aliases, or anchor smaller values"))
    }

    fn read_children(&mut self, depth: usize) -> Result<Vec<Node<'a>>, Problem> {
        let mut children = Vec::new();
        loop {
            match self.read_event()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. }, _) => {
                    return Ok(children);
                }
                (event, offset) if event.is_node() => children.push(self.read_node(event, offset, depth + 1)?),
                _ => {}
            }
        }
    }

    fn expand_alias(&mut self, id: usize, offset: Offset, depth: usize) -> Result<NodeValue<'a>, Problem> {
        let anchored = self
            .anchors
            .get(&id)
            .ok_or_else(|| Problem::new_error("syntax", offset, "this alias is inside its own anchor"))?;
        let mut size = anchored.size;
        let height = anchored.height;
        size.byte_count += size.value_count * depth.saturating_sub(anchored.depth) * INDENT_BYTES;
        self.count_copy(offset, size)?;
        self.record_size(offset, size, depth + height)?;
        Ok(self.anchors[&id].node.value.clone())
    }
}

/// Pairs keys with values. Merged entries come last, and explicit entries override them.
fn build_mapping(children: Vec<Node<'_>>) -> Result<NodeValue<'_>, Problem> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        match (key.value, node.value) {
            (NodeValue::Plain(name), NodeValue::List(maps)) if name == "<<" => {
                merged.extend(maps.into_iter().map(|map| map.value))
            }
            (NodeValue::Plain(name), map) if name == "<<" => merged.push(map),
            (NodeValue::Plain(name) | NodeValue::Text(name), value) => {
                entries.push((name, Node { offset: key.offset, value }))
            }
            _ => {
                return Err(Problem::new_error("syntax", key.offset, "a key must be text")
                    .with_hint("quote text that contains braces"));
            }
        }
    }
    if !merged.is_empty() {
        let mut seen_keys: std::collections::HashSet<_> = entries.iter().map(|(name, _)| name.clone()).collect();
        let inherited = merged
            .into_iter()
            .flat_map(|map| if let NodeValue::Map(map_entries) = map { map_entries } else { Vec::new() });
        entries.extend(inherited.filter(|(name, _)| seen_keys.insert(name.clone())));
    }
    Ok(NodeValue::Map(entries))
}
