//! Infers from a target's position that its page has been zoomed since the recording.

use super::{Fact, Moment};
use crate::program::Program;

/// Nearer to the origin, a coordinate gives no usable ratio.
const MIN_COORDINATE: i64 = 40;
const MAX_AXIS_DISAGREEMENT: f64 = 0.02;
const MIN_ZOOM_CHANGE: f64 = 0.05;

impl Moment {
    /// Returns the factor, from 0.5 to 2, by which both coordinates of the step's target have been scaled, if any.
    pub fn infer_page_zoom(&self, program: &Program) -> Option<f64> {
        let mut facts = self.facts.iter().rev();
        let point = facts.find_map(|fact| if let Fact::Resolved { point, .. } = fact { Some(*point) } else { None })?;
        let recorded = program.find_step(&self.state)?.anchor.as_ref()?.point;
        let [x, y] = [0, 1].map(|axis| f64::from(point[axis]) / recorded[axis] as f64);
        let zoom = x.midpoint(y);
        let is_zoomed = recorded[0].min(recorded[1]) >= MIN_COORDINATE
            && (x - y).abs() <= MAX_AXIS_DISAGREEMENT * x.max(y)
            && (0.5..=2.0).contains(&zoom)
            && (zoom - 1.0).abs() >= MIN_ZOOM_CHANGE;
        is_zoomed.then(|| (zoom * 1000.0).round() / 1000.0)
    }
}
