//! Converts the leaves and the collections of a validated tree.

use crate::base::{MAX_COORDINATE, Name, Region};
use crate::document::Node;

pub(super) fn parse_name(node: &Node) -> Name {
    node.as_str().into()
}

pub(super) fn parse_list<T>(list: &Node, parse_item: impl Fn(&Node) -> T) -> Vec<T> {
    list.get_items().iter().map(parse_item).collect()
}

pub(super) fn parse_map<T, C: FromIterator<(Name, T)>>(map: &Node, parse_value: impl Fn(&Node) -> T) -> C {
    map.iter_entries().map(|(key, node)| (key.into(), parse_value(node))).collect()
}

pub(super) fn parse_int_array<const N: usize>(list: &Node) -> [i64; N] {
    std::array::from_fn(|index| list.get_items().get(index).map_or(0, parse_clamped_int))
}

pub(super) fn parse_clamped_int(node: &Node) -> i64 {
    node.as_int().unwrap_or(0).clamp(-MAX_COORDINATE, MAX_COORDINATE)
}

pub fn parse_region(list: &Node) -> Region {
    parse_int_array::<4>(list).into()
}
