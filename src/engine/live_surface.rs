//! The queries that only a live surface supports. The surface measures, and the engine decides.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::{
    Cause, Control, ElementLookup, ElementSummary, FrameReadError, Heal, IdentityResult, Obstruction, Rung, Scope,
    Screen, Stop, TargetCandidate, Via, VisualMatch,
};
use crate::base::text::to_compact_lowercase;
use crate::base::{Name, Point, Region};
use crate::program::{Anchor, HoverEvidence, Locator, SignalQuorum, Step};

#[derive(Debug, Clone, Deserialize)]
pub struct Element {
    pub text: Name,
    pub has_focus: bool,
}

/// The field that has the focus or should have it, with its value unmasked.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct FocusedField {
    pub name: Name,
    pub value: String,
    pub is_list: bool,
    pub is_one_line: bool,
    pub is_read_only: bool,
    /// The type, such as `date`, of a field that is edited in segments.
    pub segmented_type: Option<Name>,
    /// True if the latest click hit it.
    pub is_clicked: bool,
    /// True if it was not visible before the latest click.
    pub is_revealed: bool,
    /// The labels of a list's enabled options.
    pub options: Vec<String>,
}

/// Counts a page's events, so that two snapshots show whether anything happened between them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PageActivity {
    /// Increases with every input event, mutation, request, navigation and dialog.
    pub event_count: u64,
    /// The method and path of each request other than GET since the step began.
    pub requests: Vec<String>,
}

impl FocusedField {
    /// Returns the index of the option that typing `text` selects: the first with that label, or else the only one
    /// whose label starts with it. Letter case and white space are ignored.
    pub fn find_option(&self, text: &str) -> Option<usize> {
        let prefix = to_compact_lowercase(text);
        let labels: Vec<_> = self.options.iter().map(|label| to_compact_lowercase(label)).collect();
        let mut prefix_matches = (0..labels.len()).filter(|index| labels[*index].starts_with(&prefix));
        labels
            .iter()
            .position(|label| *label == prefix)
            .or_else(|| prefix_matches.next().filter(|_| prefix_matches.next().is_none()))
    }
}

/// How the element at a point relates to the rows of its page.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowMembership {
    /// It is in no row that has text.
    #[default]
    Outside,
    Content,
    /// It is a button, a link or a choice in a row.
    Control,
}

/// The properties of a control, by the names that a submit binding gives them.
pub type SubmitProperties = HashMap<Name, Name>;

pub trait LiveSurface {
    /// Invalidates the cached screen, if any event has occurred since it was captured.
    fn refresh_screen(&mut self);
    /// Tries each rung for `anchor` in order, on the latest screen.
    fn resolve_target(&mut self, anchor: &Anchor, via: Via) -> Result<Arc<VisualMatch>, FrameReadError>;
    /// Checks the target that `rung` found at `point`. Returns `None` if its row's text is the recorded one, and the
    /// page has too many rows to count those with equal text.
    fn verify_identity(
        &mut self,
        anchor: &Anchor,
        point: Point,
        rung: &Rung,
        scope: &Scope,
    ) -> Result<Option<IdentityResult>, FrameReadError>;
    /// Checks the target at `point` by the signals of a qualified policy.
    fn verify_signals(
        &mut self,
        quorum: &SignalQuorum,
        anchor: &Anchor,
        point: Point,
        scope: &Scope,
    ) -> Result<IdentityResult, FrameReadError>;
    /// Rests the pointer at `point`, compares what appears with `evidence`, and moves the pointer back.
    fn verify_hover(&mut self, evidence: &HoverEvidence, point: Point) -> Result<IdentityResult, FrameReadError>;
    /// Returns `None` unless the surface is a web page.
    fn find_row_membership(&mut self, point: Point) -> Option<RowMembership>;
    fn observe_submit_control(&mut self, point: Point) -> Option<SubmitProperties>;
    /// True if the bundle has a file at `path`.
    fn has_asset(&self, path: &str) -> bool;
    fn has_control_at(&mut self, point: Point) -> bool;
    fn is_disabled_at(&mut self, point: Point) -> bool;
    /// Returns `None` if the surface has no element tree.
    fn locate_element(&mut self, locator: &Locator) -> Option<ElementLookup>;
    fn describe_candidate(&mut self, point: Point) -> Option<TargetCandidate>;
    /// Returns `None` if the surface cannot evaluate `locator`.
    fn select_elements(&mut self, locator: &Locator) -> Option<Vec<Element>>;
    fn get_focused_field(&mut self) -> Option<FocusedField>;
    /// Returns the writable field that the previous input clicked, if that does not have the focus.
    fn find_unfocused_field(&mut self) -> Option<FocusedField>;
    fn list_controls(&mut self) -> Vec<Control>;
    /// Returns `None` if the surface's requests cannot be observed.
    fn get_activity(&mut self) -> Option<PageActivity>;
    /// Returns the part of each OCR line that is in `region` of the latest screen, and the whole line's region.
    fn read_region_lines(&mut self, region: Region) -> Result<Vec<(Name, Region)>, FrameReadError>;
    /// Returns the OCR text in `region` of the latest screen, and the lowest confidence of its lines.
    fn read_region_text(&mut self, region: Region) -> Result<(String, f32), FrameReadError>;
    /// Returns the region in which typed text should appear: around the last click, or else the whole screen.
    fn get_typing_region(&self) -> Region;
    /// True if the pixels of `region` differ between `before` and the latest screen.
    fn has_region_changed(&self, before: &Screen, region: Region) -> Result<bool, FrameReadError>;
    /// True for a remote desktop, of which only the pixels are known.
    fn is_remote(&mut self) -> bool;

    /// Sets the pointer position for the following inputs.
    fn set_pointer(&mut self, point: Point);
    fn set_drag_end(&mut self, end: Point);
    /// Moves the pointer to its position, and returns what keeps a click there from operating the element of `locator`.
    /// If nothing does, the next click is withheld from any other element.
    fn hover_target(&mut self, locator: &Locator) -> Option<Obstruction>;
    /// Returns the element from which the previous input, a click, was withheld.
    fn take_click_interceptor(&mut self) -> Option<ElementSummary>;
    fn is_pointer_on_field(&mut self) -> bool;
    /// Highlights `region` in a visible app, to show the target of the next input.
    fn highlight_region(&mut self, region: Region);

    /// Checks that `step` is on its surface, and prepares the response to its dialog.
    fn begin_action(&mut self, step: &Step, target_region: Option<Region>) -> Result<(), Cause>;
    /// Checks that the action opened the dialog and the windows that `step` declares, and no others.
    fn end_action(&mut self, step: &Step) -> Result<(), Stop>;
    /// Fails if a desktop shows a dialog, or a title, that the program does not expect after `step`.
    fn check_resulting_window(&mut self, step: &Step) -> Result<(), Cause>;
    /// Updates `anchor` from `visual_match` on `screen`. Fails if that would weaken its identity evidence.
    fn heal_anchor(
        &mut self,
        anchor: &Anchor,
        visual_match: &VisualMatch,
        screen: &Screen,
    ) -> Result<Option<Heal>, Cause>;
}
