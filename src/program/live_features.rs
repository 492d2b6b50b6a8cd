//! The parts of a program that matter only on a live app: windows, dialogs, hover evidence and reads.

use crate::base::{Name, Region};

/// A window or a tab. A run starts in the program's first surface.
#[derive(Debug, Clone)]
pub struct Surface {
    pub id: Name,
    pub opener: Option<Name>,
    /// Whether its page can access the page that opened it.
    pub has_opener_link: bool,
    pub origin: Option<Name>,
    pub url: Option<Name>,
    pub title: Option<Name>,
}

/// The surface that a step acts on, and the surfaces and dialog that it opens or closes.
#[derive(Debug, Default, PartialEq)]
pub struct StepSurface {
    pub surface_id: Option<Name>,
    /// The origin that the surface must have when the step switches to it.
    pub origin: Option<Name>,
    pub opens: Vec<Name>,
    pub closes: bool,
    pub dialog: Option<Dialog>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Dialog {
    pub accept: bool,
    pub message: Option<Name>,
    pub pattern: Option<Name>,
}

/// How `select_option` commits the typed label, and where the selected option is then read.
#[derive(Debug)]
pub struct OptionSelection {
    pub commit_key: Name,
    pub region: Region,
}

/// What appeared near a target while the pointer rested on it during the recording.
#[derive(Debug)]
pub struct HoverEvidence {
    /// Relative to the pointer.
    pub region: Option<Region>,
    /// The path of the region's image in the bundle.
    pub crop: Option<Name>,
    pub dwell_time: std::time::Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReadKind {
    Text,
    Code,
    Date,
    Currency,
    Integer,
    Decimal,
    Boolean,
    Enum,
}

impl ReadKind {
    pub(super) const ALL: [Self; 8] =
        [Self::Text, Self::Code, Self::Date, Self::Currency, Self::Integer, Self::Decimal, Self::Boolean, Self::Enum];

    pub fn get_keyword(self) -> &'static str {
        ["text", "code", "date", "currency", "integer", "decimal", "boolean", "enum"][self as usize]
    }
}

/// How to read a numeric date that ends with its year.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A value to read from the screen.
#[derive(Debug, PartialEq)]
pub struct ReadSpec {
    pub field: Name,
    pub kind: ReadKind,
    pub date_order: Option<DateOrder>,
    pub min_confidence: f64,
    /// True if the value must be read from the clipboard as well.
    pub is_double_read: bool,
    pub required: bool,
    pub choices: Vec<Name>,
    pub pattern: Option<Name>,
    pub region: Region,
    pub halts_for_review: bool,
}

/// The minimum grade that previous reads must have before a step runs.
#[derive(Debug, PartialEq)]
pub struct ReadGate {
    pub grade: Name,
    /// If empty, the gate applies to all fields that were read.
    pub fields: Vec<Name>,
}
