//! The update of an anchor that only a fallback rung matched.

use serde::{Deserialize, Serialize};

use crate::base::{Name, Point, Region};
use crate::program::{Anchor, OcrIdentity};

/// An update of an anchor, which replaces the recorded anchor in later steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heal {
    /// The digest of the anchor as the program defines it.
    pub anchor_digest: Name,
    pub region: Region,
    pub point: Point,
    pub text: Option<Name>,
    pub context: Option<Name>,
    /// The file name of its new template image, in the run directory.
    pub template_file: Name,
}

impl Heal {
    pub fn apply_to_anchor(&self, anchor: &Anchor) -> Anchor {
        let shift = [0, 1].map(|axis| self.point[axis] - anchor.point[axis]);
        let identity = match (anchor.identity.as_deref(), &self.context) {
            (Some(OcrIdentity::Plain(_)), Some(context)) => Some(Box::new(OcrIdentity::Plain(context.clone()))),
            _ => anchor.identity.clone(),
        };
        Anchor {
            text: self.text.clone(),
            template: self.template_file.clone(),
            region: self.region,
            point: self.point,
            identifier_region: anchor.identifier_region.map(|region| region.with_offset(shift)),
            identity,
            ..anchor.clone()
        }
    }
}
