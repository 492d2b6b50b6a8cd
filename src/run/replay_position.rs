//! The checkpoint of a moment that ran on an OpenAdapt run's recording.

use serde::{Deserialize, Serialize};

use crate::engine::{Fact, Moment};

/// A fork's position in the recording, as counts of the inputs and answers that it has consumed.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ReplayPosition {
    pub inputs: usize,
    /// Counted from the last input.
    pub answers: usize,
}

impl ReplayPosition {
    /// Returns the position after `moment`, which must be the next moment of the recording.
    pub fn advance_past_moment(self, moment: &Moment) -> Self {
        moment.facts.iter().fold(self, |position, fact| match fact {
            Fact::Sent { .. } => Self { inputs: position.inputs + 1, answers: 0 },
            Fact::Checked(_) => Self { answers: position.answers + 1, ..position },
            _ => position,
        })
    }
}
