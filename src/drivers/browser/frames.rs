//! A tab's frames: how their coordinates map to the tab's, and calls to the probe in them.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::cdp_client::CdpClient;
use crate::base::{Point, Region};

pub const MAX_FRAME_DEPTH: usize = 8;
const CALL_METHOD: &str = "Runtime.callFunctionOn";

/// A position in CSS pixels, which may be fractional.
pub type CssPosition = [f64; 2];

/// An iframe element in the queried frame, in that frame's coordinates.
#[derive(Deserialize)]
pub struct ChildIframe {
    /// Its index in the probe's `flowstep.iframes` array.
    pub element_index: usize,
    region: Region,
    origin: CssPosition,
    scale: [f64; 2],
    is_axis_aligned: bool,
}

pub struct DocumentFrame {
    pub id: String,
    /// The frame that contains this one, and the index of the iframe element there.
    pub parent: Option<(Arc<DocumentFrame>, usize)>,
    origin: CssPosition,
    scale: [f64; 2],
    /// The region of the outermost rotated or skewed iframe around this frame. No position in it can be mapped.
    pub distorted_region: Option<Region>,
}

pub fn to_position(point: Point) -> CssPosition {
    point.map(|coordinate| coordinate as f64)
}

impl DocumentFrame {
    pub fn from_tab_id(tab_id: &str) -> Arc<Self> {
        Arc::new(Self {
            id: tab_id.to_owned(),
            parent: None,
            origin: [0.0; 2],
            scale: [1.0; 2],
            distorted_region: None,
        })
    }

    pub fn get_depth(&self) -> usize {
        self.parent.as_ref().map_or(0, |(parent, _)| parent.get_depth() + 1)
    }

    pub fn to_tab_position(&self, position: CssPosition) -> CssPosition {
        [0, 1].map(|axis| self.origin[axis] + position[axis] * self.scale[axis])
    }

    pub fn to_frame_position(&self, position: CssPosition) -> CssPosition {
        [0, 1].map(|axis| (position[axis] - self.origin[axis]) / self.scale[axis])
    }

    pub fn to_tab_region(&self, region: Region) -> Region {
        let [x, y] = self.to_tab_position(to_position([region.x, region.y]));
        let bounds = [x, y, region.width as f64 * self.scale[0], region.height as f64 * self.scale[1]];
        self.distorted_region.unwrap_or(bounds.map(|value| value.round() as i64).into())
    }
}

impl CdpClient {
    /// Returns the session id and the parameters of a `CALL_METHOD` command that calls `function` in `frame_id`.
    fn build_call(
        &self,
        frame_id: &str,
        function: &str,
        arguments: &[Value],
        by_value: bool,
    ) -> Option<(String, Value)> {
        let (session, context_id) = self.frame_contexts.get(frame_id)?.clone();
        let arguments: Value = arguments.iter().map(|value| json!({"value": value})).collect();
        // Playwright also evaluates with `userGesture`. `showPicker` requires it.
        let params = json!({"functionDeclaration": function, "executionContextId": context_id, "arguments": arguments, "returnByValue": by_value, "userGesture": true, "awaitPromise": by_value});
        Some((session, params))
    }

    /// Calls `function` in `frame_id`, and returns the session id and the result: an object id unless `by_value`.
    fn call_function(
        &mut self,
        frame_id: &str,
        function: &str,
        arguments: &[Value],
        by_value: bool,
    ) -> Option<(String, Value)> {
        let (session, params) = self.build_call(frame_id, function, arguments, by_value)?;
        let mut reply =
            self.call_method(&session, CALL_METHOD, params).ok().filter(|reply| reply["exceptionDetails"].is_null())?;
        Some((session, reply["result"][if by_value { "value" } else { "objectId" }].take()))
    }

    /// Starts to call `function_name` without arguments, and returns the call's id. `None` if the frame has no document.
    pub(super) fn start_probe_call(&mut self, frame_id: &str, function_name: &str) -> Option<u64> {
        let (session, params) = self.build_call(frame_id, &format!("() => flowstep.{function_name}()"), &[], true)?;
        Some(self.start_call(&session, CALL_METHOD, params))
    }

    /// Returns `None` if the frame has no document, or if the function throws.
    pub(super) fn call_probe<T: DeserializeOwned>(
        &mut self,
        frame_id: &str,
        function_name: &str,
        arguments: &[Value],
    ) -> Option<T> {
        let (_, result) =
            self.call_function(frame_id, &format!("(...all) => flowstep.{function_name}(...all)"), arguments, true)?;
        serde_json::from_value(result).ok()
    }

    /// Returns `None` if `iframe` has no document, or is deeper than `MAX_FRAME_DEPTH`.
    pub(super) fn resolve_child_frame(
        &mut self,
        frame: &Arc<DocumentFrame>,
        iframe: &ChildIframe,
    ) -> Option<Arc<DocumentFrame>> {
        if frame.get_depth() >= MAX_FRAME_DEPTH {
            return None;
        }
        let index = json!(iframe.element_index);
        let (session, handle) = self.call_function(&frame.id, "(index) => flowstep.iframes[index]", &[index], false)?;
        let node = self.call_method(&session, "DOM.describeNode", json!({"objectId": handle})).ok()?;
        let is_distorted = frame.distorted_region.is_some() || !iframe.is_axis_aligned;
        Some(Arc::new(DocumentFrame {
            id: node["node"]["frameId"].as_str()?.to_owned(),
            parent: Some((frame.clone(), iframe.element_index)),
            origin: frame.to_tab_position(iframe.origin),
            scale: [0, 1].map(|axis| frame.scale[axis] * iframe.scale[axis]),
            distorted_region: is_distorted.then(|| frame.to_tab_region(iframe.region)),
        }))
    }
}
