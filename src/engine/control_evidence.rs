//! Compares the controls on a screen with what an anchor recorded besides its label.

use super::{Control, ControlEvidence, Screen};
use crate::base::text::to_compact_lowercase;
use crate::base::{Point, Region, compute_distance};
use crate::program::{Anchor, Landmark};

/// A control that is this many pixels from where the target is expected gets no credit for its position.
const MAX_POSITION_DISTANCE: f64 = 16.0;

fn is_landmark_text(landmark: &Landmark, text: &str) -> bool {
    to_compact_lowercase(&landmark.text) == to_compact_lowercase(text)
}

fn compute_closeness(region: Region, [x, y]: Point) -> f32 {
    let nearest = [x.min(region.x + region.width).max(region.x), y.min(region.y + region.height).max(region.y)];
    (1.0 - compute_distance([x, y], nearest) / MAX_POSITION_DISTANCE).max(0.0) as f32
}

impl ControlEvidence {
    /// Returns the evidence for each of `controls`, which are on `screen`.
    pub fn compare_controls(anchor: &Anchor, controls: &[Control], screen: &Screen) -> Vec<Self> {
        let texts = screen.get_page_text().map_or(&[][..], |text| text.get_lines());
        let line_regions = screen.get_ui_snapshot().map_or(&[][..], |snapshot| &snapshot.line_regions);
        let mut lines: Vec<_> = texts.iter().zip(line_regions.iter().copied()).collect();
        if lines.is_empty() {
            lines.extend(controls.iter().map(|control| (&control.label, control.region)));
        }
        let locate_landmark = |landmark: &Landmark| {
            let matches = lines.iter().filter(|(text, _)| is_landmark_text(landmark, text));
            let estimates = matches.map(|(_, region)| region.with_offset(landmark.offset).get_centre());
            estimates.min_by_key(|estimate| compute_distance(*estimate, anchor.point) as i64)
        };
        let mut estimates: Vec<_> = anchor.landmarks.iter().filter_map(locate_landmark).collect();
        let landmark_share =
            (!anchor.landmarks.is_empty()).then(|| estimates.len() as f32 / anchor.landmarks.len() as f32);
        if estimates.is_empty() && anchor.point != [0, 0] {
            estimates.push(anchor.point);
        }
        let regions: Vec<_> = controls.iter().map(|control| control.region).collect();
        let appearances = screen.frame_reader.get_reader().and_then(|reader| reader.compare_colours(anchor, &regions));
        let recorded_role = anchor.locator.as_ref().and_then(|locator| locator.role.as_ref());
        let compare_control = |(index, control): (usize, &Control)| {
            let has_region = control.region.width > 0;
            let closeness: f32 = estimates.iter().map(|estimate| compute_closeness(control.region, *estimate)).sum();
            Self {
                is_field: control.is_field,
                has_same_role: recorded_role.zip(control.role.as_ref()).map(|(recorded, role)| recorded == role),
                position: (has_region && !estimates.is_empty()).then(|| closeness / estimates.len() as f32),
                landmark_share: landmark_share.filter(|_| has_region),
                appearance: appearances.as_ref().ok().and_then(|appearances| appearances.get(index).copied()),
                // A field's own label is often a landmark.
                is_neighbour: anchor.landmarks.iter().any(|landmark| is_landmark_text(landmark, &control.label))
                    && to_compact_lowercase(&anchor.get_label()) != to_compact_lowercase(&control.label),
            }
        };
        controls.iter().enumerate().map(compare_control).collect()
    }
}
