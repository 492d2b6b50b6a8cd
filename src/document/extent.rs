//! The byte ranges of a value and of its children in a file's text.

use std::ops::Range;

use granit_parser::{Event, Parser, StrInput, StructureStyle};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::yaml::get_marker_offset;
use super::{Format, SourceFile};

#[derive(Default)]
pub struct Extent {
    pub range: Range<usize>,
    /// True for a YAML mapping or list in block style.
    pub is_block: bool,
    pub children: Vec<ChildExtent>,
}

pub struct ChildExtent {
    /// The child's key, or its index in a list.
    pub name: String,
    /// The byte range of the key. Empty in JSON and for a list item.
    pub key_range: Range<usize>,
    pub value: Extent,
}

impl Extent {
    /// `source` must be syntactically valid. In JSON, `children` is filled only for the values along `path`.
    pub fn from_source(source: &SourceFile, path: &[String]) -> Option<Self> {
        if source.format == Format::Json {
            return parse_json_extent(&source.text, source.text.trim(), Some(path));
        }
        let mut parser = Parser::new_from_str(&source.text);
        loop {
            let (event, range) = read_event(&mut parser)?;
            if event.is_node() {
                return parse_yaml_extent(&mut parser, &source.text, event, range);
            }
        }
    }
}

fn parse_json_extent(text: &str, value: &str, path: Option<&[String]>) -> Option<Extent> {
    let members: Vec<(String, &RawValue)> = match value.chars().next().filter(|_| path.is_some()) {
        Some('{') => serde_json::from_str::<IndexMap<_, _>>(value).ok()?.into_iter().collect(),
        Some('[') => {
            (0..).map(|index: usize| index.to_string()).zip(serde_json::from_str::<Vec<_>>(value).ok()?).collect()
        }
        _ => Vec::new(),
    };
    let parse_child = |(name, raw): (String, &RawValue)| {
        let rest = path.and_then(|path| path.split_first()).filter(|(first, _)| **first == name).map(|(_, rest)| rest);
        Some(ChildExtent { value: parse_json_extent(text, raw.get(), rest)?, key_range: 0..0, name })
    };
    let start = value.as_ptr() as usize - text.as_ptr() as usize;
    let children = members.into_iter().map(parse_child).collect::<Option<_>>()?;
    Some(Extent { range: start..start + value.len(), is_block: false, children })
}

fn read_event<'a>(parser: &mut Parser<'a, StrInput<'a>>) -> Option<(Event<'a>, Range<usize>)> {
    let (event, span) = parser.next_event()?.ok()?;
    Some((event, get_marker_offset(&span.start) as usize..get_marker_offset(&span.end) as usize))
}

fn parse_yaml_extent<'a>(
    parser: &mut Parser<'a, StrInput<'a>>,
    text: &str,
    event: Event<'a>,
    range: Range<usize>,
) -> Option<Extent> {
    let (is_map, style) = match event {
        Event::MappingStart { style, .. } => (true, style),
        Event::SequenceStart { style, .. } => (false, style),
        // The span of a multi-line scalar includes its trailing line breaks.
        _ => {
            return Some(Extent {
                range: range.start..range.start + text.get(range)?.trim_end().len(),
                ..Extent::default()
            });
        }
    };
    let mut extent = Extent { range, is_block: style == StructureStyle::Block, children: Vec::new() };
    let mut key = None;
    loop {
        match read_event(parser)? {
            (Event::MappingEnd { .. } | Event::SequenceEnd { .. }, closing) => {
                let last = extent.children.last().filter(|_| extent.is_block);
                extent.range.end =
                    last.map_or(closing.start + 1, |last| last.value.range.end.max(last.key_range.end + 1));
                return Some(extent);
            }
            (Event::Scalar { value, .. }, range) if is_map && key.is_none() => key = Some((value.into_owned(), range)),
            (event, range) if event.is_node() => {
                let (name, key_range) = key.take().unwrap_or_else(|| (extent.children.len().to_string(), 0..0));
                extent.children.push(ChildExtent {
                    name,
                    key_range,
                    value: parse_yaml_extent(parser, text, event, range)?,
                });
            }
            _ => {}
        }
    }
}
