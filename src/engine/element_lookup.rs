//! What a locator selects on a live surface, and what keeps an input from reaching it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::text::quote_text;
use crate::base::{Name, Region};

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub enum ElementLookup {
    Missing,
    /// A selector cannot be parsed. The text is the parser's message.
    Invalid(Name),
    Unique {
        region: Region,
        obstruction: Option<Obstruction>,
    },
    /// `regions` are those of all the matches, and `candidates` describes the first few.
    Ambiguous {
        regions: Vec<Region>,
        candidates: Vec<TargetCandidate>,
    },
}

/// Why a click at an element's centre would not operate it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Obstruction {
    /// It is not displayed, has no size, or is in a collapsed container.
    Hidden,
    Transparent,
    OutOfView,
    Covered(ElementSummary),
    /// It is inert, or takes no pointer events, so the click goes to an ancestor or to its label.
    Unresponsive,
    /// It is in a rotated, skewed or mirrored frame.
    DistortedFrame,
    Disabled,
    /// Its position changes between two lookups.
    Moving,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ElementSummary {
    /// Its tag, with its id or first class.
    pub selector: Name,
    /// The first line of its text, which may be empty.
    pub text: Name,
}

/// One of the elements that match an ambiguous target. `frames` and `selector` select only this one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TargetCandidate {
    pub frames: Vec<Name>,
    pub selector: Name,
    /// The text of its row, or else its own.
    pub text: Name,
    pub is_visible: bool,
}

impl Obstruction {
    /// Returns the stable code of a halt for this obstruction.
    pub fn get_code(&self) -> &'static str {
        match self {
            Self::Hidden => "target_hidden",
            Self::Transparent => "target_transparent",
            Self::OutOfView => "target_out_of_view",
            Self::Covered(_) => "target_covered",
            Self::Unresponsive => "target_unresponsive",
            Self::DistortedFrame => "target_frame_distorted",
            Self::Disabled => "target_disabled",
            Self::Moving => "target_moving",
        }
    }

    pub fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        if let Self::Covered(cover) = self { cover.list_texts_mut() } else { Vec::new() }
    }
}

/// Formats the predicate of a sentence whose subject is the element.
impl fmt::Display for Obstruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Hidden => "is hidden",
            Self::Transparent => "is transparent",
            Self::OutOfView => "is scrolled out of view",
            Self::Covered(cover) => return write!(formatter, "is covered by {cover}"),
            Self::Unresponsive => "takes no pointer events",
            Self::DistortedFrame => "is in a rotated or skewed frame",
            Self::Disabled => "is disabled",
            Self::Moving => "does not stop moving",
        })
    }
}

impl ElementSummary {
    pub fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        let Self { selector, text } = self;
        vec![selector, text]
    }
}

impl fmt::Display for ElementSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.selector)?;
        if self.text.is_empty() { Ok(()) } else { write!(formatter, " {}", quote_text(&self.text)) }
    }
}

impl TargetCandidate {
    /// Formats the value of an anchor's `structural` key, in YAML.
    pub fn format_locator(&self) -> String {
        let quote_yaml = |text: &Name| format!("'{}'", text.replace('\'', "''"));
        let frames: Vec<_> = self.frames.iter().map(quote_yaml).collect();
        let frame_path =
            if frames.is_empty() { String::new() } else { format!(", frame_path: [{}]", frames.join(", ")) };
        format!("{{selector: {}{frame_path}}}", quote_yaml(&self.selector))
    }

    pub fn list_texts_mut(&mut self) -> impl Iterator<Item = &mut Name> {
        let Self { frames, selector, text, is_visible: _ } = self;
        frames.iter_mut().chain([selector, text])
    }
}

impl fmt::Display for TargetCandidate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let label = if self.text.is_empty() { "one without text".to_owned() } else { quote_text(&self.text) };
        write!(formatter, "{label}{}: {}", if self.is_visible { "" } else { " (hidden)" }, self.format_locator())
    }
}
