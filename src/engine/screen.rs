//! The content of the screen at one instant, and the runtime's fuzzy text search.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AccessibleElement, ForeignWindow, FrameReadError, FrameReaderHandle, ScreenText};
use crate::base::{Name, Region};
use crate::program::Anchor;

/// A field that is `None` was not observed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    pub source: ScreenSource,
    /// A scripted screen's name, or the file of a saved frame.
    pub name: Option<Name>,
    pub text: Option<Arc<ScreenText>>,
    pub targets: Option<Arc<[Name]>>,
    pub url: Option<Name>,
    pub title: Option<Name>,
    pub tab_count: Option<u32>,
    pub focus: Option<FieldState>,
    #[serde(skip)]
    pub frame_reader: FrameReaderHandle,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ScreenSource {
    #[default]
    Unobserved,
    Scripted,
    /// A frame that OpenAdapt saved.
    Frame,
    /// The last frame, if there is one, with the text that OpenAdapt read from a later screenshot.
    HaltReport,
    /// A live surface: its frame, with the text from its element tree.
    Live(Arc<UiSnapshot>),
    /// A live desktop: its frame, whose text only OCR reads.
    Desktop(Arc<DesktopSnapshot>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldState {
    pub field: Name,
    pub value: Name,
}

/// The state of a live surface, other than its text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UiSnapshot {
    pub bounds: Region,
    /// The region of each line of the screen's text.
    pub line_regions: Vec<Region>,
    /// The controls that have a value or a selection.
    pub fields: Vec<FieldState>,
    /// True if the focus is in a list, whose value is the selected option's label.
    pub is_in_list: bool,
    /// True if the surface had stopped changing when it was captured.
    pub is_settled: bool,
}

/// As in the runtime, checks read a desktop's text by OCR. The elements are for display.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DesktopSnapshot {
    pub ui: UiSnapshot,
    /// The accessibility tree in depth-first order, without anonymous containers. Empty if it cannot be listed.
    pub elements: Vec<AccessibleElement>,
    pub foreign_window: Option<ForeignWindow>,
}

impl DesktopSnapshot {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        let mut texts: Vec<_> = self.foreign_window.iter_mut().flat_map(ForeignWindow::list_texts_mut).collect();
        texts.extend(self.ui.fields.iter_mut().flat_map(|field| [&mut field.field, &mut field.value]));
        for AccessibleElement { name, id, value, .. } in &mut self.elements {
            texts.extend(value.iter_mut().chain([name, id]));
        }
        texts
    }
}

impl Screen {
    /// Returns the OCR text of its frame if that is available, or else the recorded text. The runtime does not read
    /// DOM text, so that is never the fallback.
    pub fn read_lines(&self) -> Result<Arc<ScreenText>, FrameReadError> {
        let lines = self.frame_reader.get_reader().and_then(|reader| reader.read_lines(false));
        lines.or_else(|error| self.get_recorded_text().ok_or(error))
    }

    /// Like `read_lines`, but it may return only some consecutive lines that contain `text`, which is faster.
    pub fn search_lines(&self, text: &Name) -> Result<Arc<ScreenText>, FrameReadError> {
        let lines = self.frame_reader.get_reader().and_then(|reader| reader.search_lines(text));
        lines.or_else(|error| self.get_recorded_text().ok_or(error))
    }

    fn get_recorded_text(&self) -> Option<Arc<ScreenText>> {
        self.text.clone().filter(|_| self.get_ui_snapshot().is_none())
    }

    pub fn get_ui_snapshot(&self) -> Option<&UiSnapshot> {
        match &self.source {
            ScreenSource::Live(snapshot) => Some(snapshot),
            ScreenSource::Desktop(snapshot) => Some(&snapshot.ui),
            _ => None,
        }
    }

    pub fn get_desktop_snapshot(&self) -> Option<&DesktopSnapshot> {
        if let ScreenSource::Desktop(snapshot) = &self.source { Some(snapshot) } else { None }
    }

    pub fn set_settled(&mut self, is_settled: bool) {
        match &mut self.source {
            ScreenSource::Live(snapshot) => Arc::make_mut(snapshot).is_settled = is_settled,
            ScreenSource::Desktop(snapshot) => Arc::make_mut(snapshot).ui.is_settled = is_settled,
            _ => {}
        }
    }

    /// Returns the DOM text of a live page.
    pub fn get_page_text(&self) -> Option<&Arc<ScreenText>> {
        self.get_ui_snapshot().and(self.text.as_ref())
    }

    /// Returns the DOM text of a live page, or else the result of `read_lines`, which may run OCR.
    pub fn read_any_text(&self) -> Result<Arc<ScreenText>, FrameReadError> {
        self.get_page_text().cloned().map_or_else(|| self.read_lines(), Ok)
    }

    /// Returns the target that `anchor` resolves to. The outer `None` means that targets were not observed.
    pub fn find_target(&self, anchor: &Anchor) -> Option<Option<Name>> {
        let targets = self.targets.as_ref()?;
        Some(anchor.names.iter().find(|name| targets.contains(name)).cloned())
    }
}
