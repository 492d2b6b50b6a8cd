//! The interface through which the engine queries a frame without depending on image processing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Rung, RungAttempt, ScreenText};
use crate::base::{Name, Point, Region};
use crate::program::{Anchor, RegionSnapshot};

/// Why a frame cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameReadError {
    NotRecorded,
    NoFrame,
    NoModels,
    /// The OCR models were loaded, and inference failed.
    OcrFailed,
    /// The result is being computed in the background.
    Pending,
}

/// The result of resolving an anchor or comparing a region in a frame, with its evidence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct VisualMatch {
    pub is_match: bool,
    /// The rung that produced the result, and the point that it found.
    pub rung: Option<Rung>,
    pub point: Option<Point>,
    /// The result of each rung, in order.
    pub attempts: Vec<RungAttempt>,
    /// The scores of a region comparison, for display only.
    pub comparison_note: Option<String>,
    /// The current region of the target, or of a compared region's content.
    pub best_region: Option<Region>,
    /// The other regions that matched the target.
    pub competing_regions: Vec<Region>,
    /// True if the evidence was ambiguous, so that no lower rung was tried.
    pub is_ambiguous: bool,
    pub confidence: f32,
}

impl VisualMatch {
    /// Formats the result of each rung, or of the comparison.
    pub fn format_notes(&self) -> Vec<String> {
        self.attempts.iter().map(ToString::to_string).chain(self.comparison_note.clone()).collect()
    }

    /// True if only landmarks locate the target, and the target itself was not matched.
    pub fn is_weak(&self) -> bool {
        self.rung == Some(Rung::Geometry)
    }

    pub fn needs_heal(&self) -> bool {
        !matches!(self.rung, None | Some(Rung::Structural | Rung::Model | Rung::Template))
    }
}

pub trait FrameReader: Send + Sync {
    /// Returns the frame's OCR text. `is_upscaled` reads it at twice the size, as the runtime does after a miss.
    fn read_lines(&self, is_upscaled: bool) -> Result<Arc<ScreenText>, FrameReadError>;
    /// Returns consecutive lines of the frame's OCR text that contain `text`, or else all its lines.
    fn search_lines(&self, text: &Name) -> Result<Arc<ScreenText>, FrameReadError>;
    fn resolve_anchor(&self, anchor: &Anchor) -> Result<Arc<VisualMatch>, FrameReadError>;
    /// Returns, for each of `regions`, how much its colour resembles that of the target in the template of `anchor`.
    fn compare_colours(&self, anchor: &Anchor, regions: &[Region]) -> Result<Vec<f32>, FrameReadError>;
    /// With `page_zoom`, the snapshot's template is also searched for at that scale.
    fn compare_region(
        &self,
        snapshot: &RegionSnapshot,
        page_zoom: Option<f64>,
    ) -> Result<Arc<VisualMatch>, FrameReadError>;
}

/// A screen's optional frame reader. It is not serialized, and is ignored when screens are compared.
#[derive(Clone, Default)]
pub struct FrameReaderHandle(pub Option<Arc<dyn FrameReader>>);

impl FrameReaderHandle {
    pub fn get_reader(&self) -> Result<&dyn FrameReader, FrameReadError> {
        self.0.as_deref().ok_or(FrameReadError::NotRecorded)
    }
}

impl PartialEq for FrameReaderHandle {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for FrameReaderHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.0.is_some() { "sighted" } else { "blind" })
    }
}

impl FrameReadError {
    pub fn get_message(self) -> &'static str {
        match self {
            Self::NotRecorded => "the screen was not recorded",
            Self::NoFrame => "its frame is missing or damaged",
            Self::NoModels => "the OCR models are missing or damaged: `flowstep models install`",
            Self::OcrFailed => "OCR failed on its frame",
            Self::Pending => "reading the frame…",
        }
    }
}
