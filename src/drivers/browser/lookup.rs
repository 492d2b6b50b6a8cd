//! Evaluates locators in a tab, through its frames.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::cdp_client::CdpClient;
use super::frames::{ChildIframe, DocumentFrame, to_position};
use crate::base::{Name, Point, Region};
use crate::engine::{Element, ElementLookup, Obstruction, TargetCandidate};
use crate::program::Locator;

#[derive(Deserialize)]
enum IframeLookup {
    Iframe(ChildIframe),
    #[serde(untagged)]
    Failed(ElementLookup),
}

#[derive(Deserialize)]
struct ProbedCandidate {
    candidate: TargetCandidate,
    child_iframe: Option<ChildIframe>,
}

fn to_probe_locator(locator: &Locator) -> Value {
    json!({"selector": locator.selector, "role": locator.role, "name": locator.name})
}

fn convert_regions(lookup: &mut ElementLookup, frame: &DocumentFrame) {
    let regions = match lookup {
        ElementLookup::Unique { region, .. } => std::slice::from_mut(region),
        ElementLookup::Ambiguous { regions, .. } => regions,
        ElementLookup::Missing | ElementLookup::Invalid(_) => &mut [],
    };
    regions.iter_mut().for_each(|region| *region = frame.to_tab_region(*region));
}

impl CdpClient {
    /// Returns the frame of `locator`, or the lookup of the first frame selector that does not match one iframe.
    fn enter_frames(&mut self, tab_id: &str, locator: &Locator) -> Result<Arc<DocumentFrame>, ElementLookup> {
        let mut frame = DocumentFrame::from_tab_id(tab_id);
        for (depth, selector) in locator.frames.iter().enumerate() {
            let mut lookup = match self.call_probe(&frame.id, "locateIframe", &[json!(selector)]) {
                Some(IframeLookup::Iframe(iframe)) => {
                    frame = self.resolve_child_frame(&frame, &iframe).ok_or(ElementLookup::Missing)?;
                    continue;
                }
                Some(IframeLookup::Failed(lookup)) => lookup,
                None => ElementLookup::Missing,
            };
            convert_regions(&mut lookup, &frame);
            if let ElementLookup::Ambiguous { candidates, .. } = &mut lookup {
                let target_selector: Name =
                    self.call_probe(&frame.id, "toSelector", &[to_probe_locator(locator)]).unwrap_or_default();
                for candidate in candidates {
                    candidate.frames.clone_from(&locator.frames);
                    candidate.frames[depth] = std::mem::replace(&mut candidate.selector, target_selector.clone());
                }
            }
            return Err(lookup);
        }
        Ok(frame)
    }

    /// Returns `None` if a selector of `locator` is invalid, or a frame selector does not match exactly one iframe.
    pub fn select_elements(&mut self, tab_id: &str, locator: &Locator) -> Option<Vec<Element>> {
        let frame = self.enter_frames(tab_id, locator).ok()?;
        self.call_probe(&frame.id, "selectElements", &[to_probe_locator(locator)])
    }

    /// Returns the lookup of `locator`, with the id of the frame that was searched.
    pub fn locate_element(&mut self, tab_id: &str, locator: &Locator) -> (ElementLookup, Option<String>) {
        if locator.selector.is_none() && (locator.role.is_none() || locator.name.is_none()) {
            return (ElementLookup::Missing, None);
        }
        let frame = match self.enter_frames(tab_id, locator) {
            Ok(frame) => frame,
            Err(lookup) => return (lookup, None),
        };
        let mut lookup =
            self.call_probe(&frame.id, "locateTarget", &[to_probe_locator(locator)]).unwrap_or(ElementLookup::Missing);
        convert_regions(&mut lookup, &frame);
        match &mut lookup {
            ElementLookup::Unique { region, obstruction: obstruction @ (None | Some(Obstruction::Disabled)) } => {
                *obstruction = self.find_frame_obstruction(&frame, *region).or(obstruction.take());
            }
            ElementLookup::Ambiguous { candidates, .. } => {
                candidates.iter_mut().for_each(|candidate| candidate.frames.clone_from(&locator.frames));
            }
            _ => {}
        }
        (lookup, Some(frame.id.clone()))
    }

    /// Returns why a click at the centre of `region` would not pass through the frames around `frame`.
    fn find_frame_obstruction(&mut self, frame: &DocumentFrame, region: Region) -> Option<Obstruction> {
        if frame.distorted_region.is_some() {
            return Some(Obstruction::DistortedFrame);
        }
        let (parent, element_index) = frame.parent.as_ref()?;
        let position = parent.to_frame_position(to_position(region.get_centre()));
        self.call_probe(&parent.id, "findIframeObstruction", &[json!(element_index), json!(position)])
            .unwrap_or(Some(Obstruction::Hidden))
            .or_else(|| self.find_frame_obstruction(parent, region))
    }

    pub fn describe_candidate(&mut self, tab_id: &str, point: Point) -> Option<TargetCandidate> {
        let (mut frame, mut frames) = (DocumentFrame::from_tab_id(tab_id), Vec::new());
        loop {
            let arguments = frame.to_frame_position(to_position(point)).map(Value::from);
            let ProbedCandidate { candidate, child_iframe } =
                self.call_probe(&frame.id, "describeCandidateAt", &arguments)?;
            let Some(iframe) = child_iframe else { return Some(TargetCandidate { frames, ..candidate }) };
            frames.push(candidate.selector);
            frame = self.resolve_child_frame(&frame, &iframe).filter(|child| child.distorted_region.is_none())?;
        }
    }
}
