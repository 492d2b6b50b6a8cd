//! How an effect is read back from the screen, where no record store verifies it.

use super::Expression;
use super::admission::is_admitted;
use crate::base::{MAX_COORDINATE, Name, Point, Region};
use crate::document::{Node, Offset};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReadbackSpec {
    pub region: Option<Region>,
    /// The inputs that open the saved record again.
    pub moves: Vec<ReadbackMove>,
    /// If there are any, they are read instead of `region`.
    pub fields: Vec<ReadbackField>,
    /// True if the moves discard the form's state, so that the screen shows what the app stored.
    pub reloads_record: bool,
    /// True if it was taught by demonstration, and no person has admitted this version of it.
    pub lacks_admission: bool,
    /// The labels of controls that write, besides the usual ones.
    pub commit_labels: Vec<Name>,
    /// Where the app shows the reference number of a save, and the pattern whose group is that number.
    pub reference: Option<(Region, Name)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ReadbackMove {
    Click(Point),
    Key(Name),
    Text(Name),
    Param(Name),
    /// Types the save's reference number.
    Reference,
    Invalid,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ReadbackField {
    pub name: Name,
    pub region: Region,
    pub value: Expression,
    /// If true, the page's text is read, and not the pixels.
    pub is_structural: bool,
    pub value_kind: ReadbackValueKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadbackValueKind {
    Text,
    Code,
    Currency,
    /// If the order of day and month is `None`, both are tried.
    Date {
        is_day_first: Option<bool>,
    },
}

fn parse_coordinates<const N: usize>(list: &Node) -> [i64; N] {
    let get_coordinate = |index| list.get_items().get(index).and_then(Node::as_int).unwrap_or(0);
    std::array::from_fn(|index| get_coordinate(index).clamp(-MAX_COORDINATE, MAX_COORDINATE))
}

fn parse_move(node: &Node) -> ReadbackMove {
    let get_text = |key| node[key].to_name().filter(|text| !text.is_empty());
    let parsed = match &*node["action"].as_str().trim().to_lowercase() {
        "click" => node["point"].as_option().map(parse_coordinates).map(ReadbackMove::Click),
        "key" => get_text("key").map(ReadbackMove::Key),
        "type" if node["reference"].is_true() => Some(ReadbackMove::Reference),
        "type" => get_text("param").map(ReadbackMove::Param).or(node["text"].to_name().map(ReadbackMove::Text)),
        _ => None,
    };
    parsed.unwrap_or(ReadbackMove::Invalid)
}

fn parse_field(node: &Node) -> ReadbackField {
    ReadbackField {
        name: node["name"].as_str().into(),
        region: parse_coordinates::<4>(&node["region"]).into(),
        value: Expression::from_node(&node["value"]),
        is_structural: node["source"].as_str() == "structure",
        value_kind: match node["value_kind"].as_str() {
            "code" => ReadbackValueKind::Code,
            "currency" => ReadbackValueKind::Currency,
            "date" => {
                ReadbackValueKind::Date { is_day_first: node["date_order"].as_text().map(|order| order == "dmy") }
            }
            _ => ReadbackValueKind::Text,
        },
    }
}

/// Returns the read-back of each effect of `step` that has one, with the effect's offset.
pub(super) fn parse_readbacks(step: &Node) -> Vec<(Offset, ReadbackSpec)> {
    let effects = [step, &step["api_binding"]].into_iter().flat_map(|owner| owner["effects"].get_items());
    effects
        .filter_map(|effect| Some((effect.offset, ReadbackSpec::from_node(effect["readback"].as_option()?))))
        .collect()
}

impl ReadbackSpec {
    pub(super) fn from_node(node: &Node) -> Self {
        let region = node["region"].as_option().map(parse_coordinates::<4>);
        let moves: Vec<_> = node["renavigation"].get_items().iter().map(parse_move).collect();
        let parse_reference = |reference: &Node| {
            (parse_coordinates::<4>(&reference["region"]).into(), reference["pattern"].as_str().into())
        };
        Self {
            region: region.map(Into::into),
            fields: node["fields"].get_items().iter().map(parse_field).collect(),
            reloads_record: node["different_path"].is_true()
                && region.is_some_and(|[_, _, width, height]| width > 0 && height > 0)
                && node["reset"]["at"].as_int().is_some_and(|index| index < moves.len() as i64)
                && !moves.contains(&ReadbackMove::Invalid),
            moves,
            lacks_admission: node["demonstrated"].is_true() && !is_admitted(node, "Readback"),
            commit_labels: node["guard"]["commit_labels"].get_items().iter().filter_map(Node::to_name).collect(),
            reference: node["reference"].as_option().map(parse_reference),
        }
    }

    /// True if the moves search by a parameter, and so may open an older record with the same value.
    pub fn searches_by_param(&self) -> bool {
        self.moves.iter().any(|input| matches!(input, ReadbackMove::Param(_)))
            && !self.moves.contains(&ReadbackMove::Reference)
    }
}
