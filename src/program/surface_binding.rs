//! The kind of app that a program was recorded on.

use crate::base::Name;
use crate::document::{Node, Offset};

#[derive(Debug, Clone, Default)]
pub struct SurfaceBinding {
    /// The value of `surface`, with its offset. Another backend runs the program only by an explicit override.
    pub recorded_kind: Option<(Name, Offset)>,
    /// The backend and the readiness text of `backend_hints`, which are defaults for a run.
    pub hinted_kind: Option<Name>,
    pub readiness_text: Option<Name>,
}

impl SurfaceBinding {
    pub(super) fn from_workflow(workflow: &Node) -> Self {
        let (surface, hints) = (&workflow["surface"], &workflow["backend_hints"]);
        Self {
            recorded_kind: surface.to_name().map(|kind| (kind, surface.offset)),
            hinted_kind: hints["backend"].to_name(),
            readiness_text: hints["rdp_readiness_text"].to_name(),
        }
    }

    /// Returns the backend of a run that names none.
    pub fn get_default_kind(&self) -> Option<&Name> {
        self.hinted_kind.as_ref().or(self.recorded_kind.as_ref().map(|(kind, _)| kind))
    }
}
