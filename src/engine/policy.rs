//! The rules that a run's profile adds to the interpreter's defaults.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// True if a write is omitted when the run has already confirmed equal effects.
    #[serde(rename = "durable")]
    pub is_durable: bool,
    /// True if no handler catches a safety failure, as under the `standard` profile.
    #[serde(rename = "governed")]
    pub is_governed: bool,
    /// True if a surface that does not settle halts the run.
    #[serde(rename = "needs_settled")]
    pub requires_settled: bool,
    pub verifier: VerifierKind,
    /// True if an identifier whose pixels equal the recorded crop's is verified.
    pub trusts_pixel_identity: bool,
}

/// What verifies the run's effects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerifierKind {
    /// The run has no deployment, so the backend decides.
    #[default]
    Backend,
    /// Only an effect whose read-back reloads the record can be verified.
    Absent,
    Screen,
    /// It must be readable before any step that has effects.
    Store,
    /// The app's record page, in a second session.
    Session,
}
