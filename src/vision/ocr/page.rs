//! The result of OCR.

use serde::{Deserialize, Serialize};

use crate::base::{Name, Region};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextLine {
    /// The text as OpenAdapt reads it, which often lacks spaces.
    pub text: Name,
    /// `text` with the spaces that were only probable, if there are any. It is for display, and no verdict uses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spaced_text: Option<Name>,
    pub region: Region,
    /// From 0 to 1.
    pub confidence: f32,
}

impl TextLine {
    pub fn get_display_text(&self) -> &Name {
        self.spaced_text.as_ref().unwrap_or(&self.text)
    }
}

/// All the text of a frame, in reading order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OcrPage {
    pub bounds: Region,
    pub lines: Vec<TextLine>,
}

impl OcrPage {
    /// Returns the text of the lines whose centres are in `region`, joined with spaces.
    pub fn get_text_in(&self, region: Region) -> String {
        let lines = self.lines.iter().filter(|line| region.contains_point(line.region.get_centre()));
        lines.map(|line| line.text.trim()).collect::<Vec<_>>().join(" ")
    }
}
