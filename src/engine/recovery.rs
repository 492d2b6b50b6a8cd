//! A recovery model, which chooses one control for a target that no rung resolved, or abstains.

use serde::{Deserialize, Serialize};

use super::{Rung, VisualMatch};
use crate::base::{Name, Region};

/// An element on the screen that can be clicked or typed into.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    pub label: Name,
    pub role: Option<Name>,
    /// A selector that matches only this element within its frame. On a desktop, its automation id.
    pub selector: Option<Name>,
    /// The selectors of its frames. On a desktop, the title of its window.
    pub frames: Vec<Name>,
    pub region: Region,
    pub is_field: bool,
    /// True if a click on it submits a form.
    pub submits: bool,
    /// The text that identifies its record, if it is in a row.
    pub row: Option<Name>,
}

/// How one control compares with a lost target. Each measure is from 0 to 1, and `None` if it was not recorded.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ControlEvidence {
    /// True if it takes text.
    pub is_field: bool,
    pub has_same_role: Option<bool>,
    /// How close it is to where the anchor's landmarks, or else its recorded point, put the target.
    pub position: Option<f32>,
    /// The share of the anchor's landmarks that are still on the screen.
    pub landmark_share: Option<f32>,
    /// How much its colours resemble the template's.
    pub appearance: Option<f32>,
    /// True if its label is a landmark, so that it existed beside the target.
    pub is_neighbour: bool,
}

/// One call to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelCall {
    pub model: Name,
    /// The call's number in the run, and the run's maximum number of calls.
    pub number_and_budget: [u32; 2],
    /// Each control with its score, if the model returns scores.
    pub candidates: Vec<(Control, Option<f32>)>,
    /// The index of the chosen candidate, or the reason why the model abstained.
    pub choice: Result<u32, Name>,
}

pub struct ModelChoice {
    pub scores: Vec<f32>,
    pub choice: Result<usize, String>,
}

/// A model that chooses a control. It receives only one step's intent, and the labels on one screen with their evidence.
pub trait RecoveryModel: Send + Sync {
    fn get_name(&self) -> Name;
    fn choose_label(&self, intent: &str, labels: &[Name], evidence: &[ControlEvidence]) -> ModelChoice;
}

/// A model, with the number of calls that the run has made and may make.
#[derive(Clone, Copy)]
pub struct ModelBudget<'a> {
    pub model: &'a dyn RecoveryModel,
    pub call_count: u32,
    pub max_call_count: u32,
}

impl ModelCall {
    pub fn get_chosen_control(&self) -> Option<&Control> {
        Some(&self.candidates.get(*self.choice.as_ref().ok()? as usize)?.0)
    }
}

impl From<&Control> for VisualMatch {
    fn from(control: &Control) -> Self {
        Self {
            is_match: true,
            rung: Some(Rung::Model),
            point: Some(control.region.get_centre()),
            best_region: Some(control.region),
            ..Self::default()
        }
    }
}
