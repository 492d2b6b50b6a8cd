//! Reads a tab's text, fields and controls through `probe.js`, recursively in its iframes.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::cdp_client::CdpClient;
use super::frames::{ChildIframe, CssPosition, DocumentFrame, to_position};
use crate::base::{Name, Point, Region};
use crate::drivers::{HitTestResult, RowDescription};
use crate::engine::{Control, FieldState, FocusedField, SubmitProperties};

#[derive(Default, Deserialize)]
pub struct DomSnapshot {
    pub url: Name,
    pub title: Name,
    pub bounds: Region,
    pub lines: Vec<DomTextLine>,
    pub fields: Vec<FieldState>,
    pub focus: Option<FieldState>,
    pub is_in_list: bool,
    pub is_animating: bool,
    /// True if a canvas or a video is in the viewport. Either can change without any event.
    pub has_canvas: bool,
    child_iframes: Vec<ChildIframe>,
}

#[derive(Deserialize)]
pub struct DomTextLine {
    pub text: Name,
    pub region: Region,
    /// A position at which the line can be seen. `None` if it is covered, cut off or too faint.
    pub exposed_point: Option<CssPosition>,
    /// Its index among the lines of its frame's latest snapshot.
    index: usize,
    #[serde(skip)]
    frame: Option<Arc<DocumentFrame>>,
}

/// The probe's description of the element at a point, or of a field.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ProbedElement {
    #[serde(flatten)]
    hit: HitTestResult,
    field: Option<FocusedField>,
    row: RowDescription,
    submit_control: Option<SubmitProperties>,
    child_iframe: Option<ChildIframe>,
}

impl CdpClient {
    /// Returns the merged snapshot of all frames of `tab_id`. Hides the caret until [`Self::show_carets`].
    pub fn capture_snapshot(&mut self, tab_id: &str) -> Option<DomSnapshot> {
        self.capture_frame_snapshot(&DocumentFrame::from_tab_id(tab_id))
    }

    fn capture_frame_snapshot(&mut self, frame: &Arc<DocumentFrame>) -> Option<DomSnapshot> {
        let mut snapshot: DomSnapshot = self.call_probe(&frame.id, "captureSnapshot", &[])?;
        for line in &mut snapshot.lines {
            line.region = frame.to_tab_region(line.region);
            line.exposed_point = line
                .exposed_point
                .filter(|_| frame.distorted_region.is_none())
                .map(|point| frame.to_tab_position(point));
            line.frame = Some(frame.clone());
        }
        for iframe in std::mem::take(&mut snapshot.child_iframes) {
            let Some(mut child_snapshot) =
                self.resolve_child_frame(frame, &iframe).and_then(|child| self.capture_frame_snapshot(&child))
            else {
                continue;
            };
            self.mark_covered_lines(frame, &iframe, &mut child_snapshot.lines);
            snapshot.lines.extend(child_snapshot.lines);
            snapshot.fields.extend(child_snapshot.fields);
            if snapshot.focus.is_none() {
                snapshot.focus = child_snapshot.focus;
                snapshot.is_in_list = child_snapshot.is_in_list;
            }
            snapshot.is_animating |= child_snapshot.is_animating;
            snapshot.has_canvas |= child_snapshot.has_canvas;
        }
        Some(snapshot)
    }

    /// Clears the `exposed_point` of each of `lines`, which are in `iframe`, that `frame` covers or cuts off.
    fn mark_covered_lines(&mut self, frame: &DocumentFrame, iframe: &ChildIframe, lines: &mut [DomTextLine]) {
        let points: Vec<_> =
            lines.iter().filter_map(|line| line.exposed_point).map(|point| frame.to_frame_position(point)).collect();
        if points.is_empty() {
            return;
        }
        let hits: Vec<bool> =
            self.call_probe(&frame.id, "hitsIframe", &[json!(iframe.element_index), json!(points)]).unwrap_or_default();
        let mut hits = hits.into_iter();
        for line in lines {
            line.exposed_point.take_if(|_| hits.next() != Some(true));
        }
    }

    /// Returns the regions of `substrings` in `line`. Returns `None` unless each is inside one text node and the
    /// line has not moved since the snapshot.
    pub fn locate_substrings(&mut self, line: &DomTextLine, substrings: &[&str]) -> Option<Vec<Region>> {
        let frame = line.frame.as_ref()?;
        let regions: Vec<Region> =
            self.call_probe(&frame.id, "locateSubstrings", &[json!(line.index), json!(substrings)])?;
        Some(regions.into_iter().map(|region| frame.to_tab_region(region)).collect())
    }

    /// Selects the option at `option_index` in the focused list, with one `input` and one `change` event. An open
    /// popup would commit its old option at the next Enter, so it is closed first and opened again afterwards.
    pub fn select_option(&mut self, tab_id: &str, option_index: usize) -> Option<()> {
        let (frame, _) = self.probe_focused_frame(tab_id, false)?;
        let is_popup_open = self.call_probe::<bool>(&frame.id, "isPopupOpen", &[])?;
        if is_popup_open {
            // The popup consumes this event. The page would get a `keyUp`, so none is sent.
            let session = self.tabs.get(tab_id)?.session.clone();
            let escape = json!({"type": "rawKeyDown", "key": "Escape", "windowsVirtualKeyCode": 27});
            self.call_method(&session, "Input.dispatchKeyEvent", escape).ok()?;
        }
        self.call_probe::<bool>(&frame.id, "selectOption", &[json!(option_index), json!(is_popup_open)])?.then_some(())
    }

    pub fn list_controls(&mut self, tab_id: &str) -> Vec<Control> {
        self.list_frame_controls(&DocumentFrame::from_tab_id(tab_id), &[])
    }

    fn list_frame_controls(&mut self, frame: &Arc<DocumentFrame>, path: &[Name]) -> Vec<Control> {
        let (mut controls, iframes): (Vec<Control>, Vec<(Name, ChildIframe)>) =
            self.call_probe(&frame.id, "listControls", &[]).unwrap_or_default();
        controls.iter_mut().for_each(|control| {
            (control.region, control.frames) = (frame.to_tab_region(control.region), path.to_vec())
        });
        for (selector, iframe) in iframes {
            if let Some(child) =
                self.resolve_child_frame(frame, &iframe).filter(|child| child.distorted_region.is_none())
            {
                controls.extend(self.list_frame_controls(&child, &[path, &[selector]].concat()));
            }
        }
        controls
    }

    pub fn show_carets(&mut self) {
        for (session, context_id) in self.frame_contexts.values().cloned().collect::<Vec<_>>() {
            self.send_command(
                &session,
                "Runtime.evaluate",
                json!({"expression": "flowstep.showCaret()", "contextId": context_id}),
            );
        }
    }

    /// Calls `function_name` in the top frame, and again in each child iframe that it returns. Returns the last result,
    /// or `None` if `build_arguments` does for one of those frames.
    fn probe_innermost_frame(
        &mut self,
        tab_id: &str,
        function_name: &str,
        build_arguments: impl Fn(&DocumentFrame) -> Option<Vec<Value>>,
    ) -> Option<(Arc<DocumentFrame>, ProbedElement)> {
        let mut frame = DocumentFrame::from_tab_id(tab_id);
        loop {
            let element: ProbedElement = self.call_probe(&frame.id, function_name, &build_arguments(&frame)?)?;
            match &element.child_iframe {
                Some(iframe) => frame = self.resolve_child_frame(&frame, iframe)?,
                None => return Some((frame, element)),
            }
        }
    }

    fn probe_point(&mut self, tab_id: &str, function_name: &str, point: Point) -> ProbedElement {
        let build_arguments = |frame: &DocumentFrame| {
            frame
                .distorted_region
                .is_none()
                .then(|| frame.to_frame_position(to_position(point)).map(Value::from).into())
        };
        self.probe_innermost_frame(tab_id, function_name, build_arguments)
            .map(|(_, element)| element)
            .unwrap_or_default()
    }

    fn probe_focused_frame(
        &mut self,
        tab_id: &str,
        starts_typing: bool,
    ) -> Option<(Arc<DocumentFrame>, ProbedElement)> {
        self.probe_innermost_frame(tab_id, "describeFocusedField", |_| Some(vec![json!(starts_typing)]))
    }

    pub fn hit_test_point(&mut self, tab_id: &str, point: Point) -> HitTestResult {
        self.probe_point(tab_id, "hitTestPoint", point).hit
    }

    pub fn describe_row(&mut self, tab_id: &str, point: Point) -> RowDescription {
        self.probe_point(tab_id, "describeRow", point).row
    }

    pub fn describe_submit_control(&mut self, tab_id: &str, point: Point) -> Option<SubmitProperties> {
        let mut properties = self.probe_point(tab_id, "describeSubmitControl", point).submit_control?;
        if let Some(icon) = properties.remove("icon").filter(|icon| !icon.is_empty()) {
            properties.insert("icon_sha256".into(), hex::encode(Sha256::digest(icon.as_bytes())).into());
        }
        Some(properties)
    }

    /// With `starts_typing`, keys are withheld from the page once the focus leaves the field, until the next snapshot.
    pub fn get_focused_field(&mut self, tab_id: &str, starts_typing: bool) -> Option<FocusedField> {
        self.probe_focused_frame(tab_id, starts_typing)?.1.field
    }

    pub fn find_unfocused_field(&mut self, tab_id: &str, click_point: Point) -> Option<FocusedField> {
        self.probe_point(tab_id, "describeUnfocusedField", click_point).field
    }
}
