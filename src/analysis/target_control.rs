//! Builds a complete anchor for a control that a user or a model selected: its locator, template image, label
//! and landmarks.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::base::text::{is_equivalent_text, quote_text};
use crate::base::{Point, Region, Result, compute_distance};
use crate::engine::{Control, Screen};
use crate::program::{Anchor, CROP_SIZE, ProgramEditor};
use crate::vision::CachedFrameReader;

/// The anchor keys that identify the record. They are preserved when a step's target is replaced.
const IDENTITY_KEYS: [&str; 5] =
    ["context_text", "structured_identity", "identity_template", "record_key", "structured_row"];

#[derive(Clone)]
pub struct TargetControl {
    pub control: Control,
    screen: Arc<Screen>,
    reader: Option<CachedFrameReader>,
}

impl TargetControl {
    pub fn new(control: &Control, screen: &Arc<Screen>, reader: Option<CachedFrameReader>) -> Self {
        Self { control: control.clone(), screen: screen.clone(), reader }
    }

    pub fn matches_anchor(&self, anchor: &Anchor) -> bool {
        let selector =
            anchor.locator.as_ref().and_then(|locator| locator.selector.as_ref().or(locator.automation_id.as_ref()));
        selector.is_some() && selector == self.control.selector.as_ref()
            || anchor.names.iter().any(|name| is_equivalent_text(name, &self.control.label))
    }

    /// Builds landmarks from the two lines nearest to `point` that are unique and have no digits, which could change.
    fn build_landmarks(&self, point: Point) -> Vec<Value> {
        let Some((snapshot, text)) = self.screen.get_ui_snapshot().zip(self.screen.get_page_text()) else {
            return Vec::new();
        };
        let is_field_value = |line: &str| snapshot.fields.iter().any(|field| *field.value == *line);
        let mut candidates: Vec<_> = text
            .get_lines()
            .iter()
            .zip(&snapshot.line_regions)
            .filter(|(line, region)| {
                (4..=40).contains(&line.chars().count())
                    && !line.contains(char::is_numeric)
                    && !is_field_value(line)
                    && self.control.region.find_intersection(**region).is_none()
                    && text.get_lines().iter().filter(|other| other == line).count() == 1
            })
            .collect();
        candidates.sort_by_key(|(_, region)| compute_distance(region.get_centre(), point) as i64);
        let build_landmark = |(line, region): (_, &Region)| {
            let [dx, dy] = [0, 1].map(|axis| point[axis] - region.get_centre()[axis]);
            let relation = match (dx.abs() > dy.abs(), dx > 0, dy > 0) {
                (true, true, _) => "left_of",
                (true, false, _) => "right_of",
                (false, _, true) => "above",
                (false, _, false) => "below",
            };
            json!({"relation": relation, "ocr_text": line, "distance_px": compute_distance(region.get_centre(), point) as i64, "dx_px": dx, "dy_px": dy})
        };
        candidates.into_iter().take(2).map(build_landmark).collect()
    }

    /// Returns the anchor, and the path and PNG data of its template image if a frame is available.
    pub fn build_anchor(&self) -> (Value, Option<(String, Vec<u8>)>) {
        let control = &self.control;
        let point @ [x, y] = self.control.region.get_centre();
        let crop = self.reader.as_ref().and_then(|reader| {
            reader.crop_to_png([x - CROP_SIZE[0] / 2, y - CROP_SIZE[1] / 2, CROP_SIZE[0], CROP_SIZE[1]].into())
        });
        // A scripted control has no size, and OpenAdapt cannot heal an anchor whose region is empty.
        let fallback_region =
            if control.region.width > 0 { control.region } else { [0, 0, CROP_SIZE[0], CROP_SIZE[1]].into() };
        let (png, Region { x, y, width, height }) =
            crop.map_or((None, fallback_region), |(png, region)| (Some(png), region));
        let template = format!(
            "templates/taught_{}.png",
            hex::encode(&Sha256::digest(png.as_deref().unwrap_or(control.label.as_bytes()))[..6])
        );
        let mut anchor = json!({"template": template, "region": [x, y, width, height], "click_point": point, "ocr_text": control.label});
        if self.screen.get_desktop_snapshot().is_some() {
            if let Some(role) = &control.role {
                let (id, window_name) = (&control.selector, control.frames.first());
                anchor["structural"] =
                    json!({"automation_id": id, "role": role, "name": control.label, "window_name": window_name});
            }
        } else if self.screen.get_ui_snapshot().is_some() {
            let frames = Some(&control.frames).filter(|frames| !frames.is_empty());
            anchor["structural"] = json!({"selector": control.selector, "role": control.role, "name": control.label, "frame_path": frames});
            anchor["landmarks"] = json!(self.build_landmarks(point));
        }
        if let Some(row) = &control.row {
            anchor["structured_identity"] = json!(row);
        }
        (anchor, png.map(|png| (template, png)))
    }

    /// Returns the anchor in the syntax of the edited file, and adds its template image to the bundle.
    pub fn build_anchor_for_edit(&self, edit: &mut ProgramEditor) -> Value {
        match self.build_anchor() {
            (anchor, Some((path, png))) => {
                edit.add_file(path, png);
                anchor
            }
            _ if edit.is_yaml() && self.screen.get_ui_snapshot().is_none() => json!(self.control.label),
            (anchor, None) => anchor,
        }
    }

    /// Makes the control the target of the step in `state_id`. Returns a description of the change.
    pub fn assign_to_step(&self, state_id: &str, edit: &mut ProgramEditor) -> Result<String> {
        let path = edit.build_path(state_id, &["step", "anchor"])?;
        let mut anchor = self.build_anchor_for_edit(edit);
        let identity_entries: Vec<_> = IDENTITY_KEYS
            .into_iter()
            .map(|key| (key, edit.get_value(&path)[key].clone()))
            .filter(|(_, value)| !value.is_null())
            .collect();
        if anchor.is_string() && !identity_entries.is_empty() {
            anchor = json!({"ocr_text": anchor});
        }
        if let Some(entries) = anchor.as_object_mut() {
            entries.shift_remove("structured_identity");
            entries.extend(identity_entries.into_iter().map(|(key, value)| (key.to_owned(), value)));
        }
        edit.set_value(&path, &anchor)
            .map(|()| format!("The target of {state_id} is now {}", quote_text(&self.control.label)))
    }
}
