//! The stored description of a run, apart from its moments, setups and writes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{ForkId, Name, RunId, SetupId};
use crate::engine::Machine;
use crate::openadapt::RunOrigin;
use crate::run::ForkChange;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RunMetadata {
    pub format: u32,
    pub run: RunId,
    pub origin: RunOrigin,
    /// When `--again` was given, in microseconds since 1970.
    pub resend_time: Option<i64>,
    /// True once the run has been registered in the ledger.
    pub uses_ledger: bool,
    /// The current fork, which the run opens on.
    pub fork: ForkId,
    pub forks: Vec<Fork>,
    #[serde(rename = "named")]
    pub checkpoints: Vec<NamedCheckpoint>,
    pub setups: u32,
    /// The OpenAdapt run directory that the run was imported from. `remarks` describes what was missing there.
    #[serde(rename = "folder")]
    pub openadapt_directory: Option<PathBuf>,
    pub remarks: Vec<Name>,
    /// True if the run was imported from an export without values.
    #[serde(rename = "is_bare")]
    pub is_redacted: bool,
    /// True if the run's store was ever found to be truncated.
    #[serde(rename = "is_cut_short")]
    pub is_truncated: bool,
    pub stopped_at: i64,
    pub left_waiting: Option<(ForkId, u32)>,
    pub approvals: Vec<Approval>,
    pub model_calls: u32,
    /// The user's most recent breakpoints and watches, in the debugger's format.
    #[serde(rename = "stops")]
    pub breakpoints: Value,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fork {
    pub parent: Option<ForkId>,
    /// The id of the first moment that is not shared with the parent.
    pub first: u32,
    /// True if a verdict on the fork was forced, so its moments are hypothetical.
    pub forced: bool,
    /// True if the fork is an imported OpenAdapt run, which cannot be extended.
    pub imported: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ForkChange>,
    /// A deleted fork retains its entry, so that the ids of later forks do not change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
    /// The position that the next moment starts from, if that is not the head's checkpoint: the next moment's id, the
    /// id of the machine's setup, and the machine.
    #[serde(rename = "adjusted")]
    pub(super) position_override: Option<(u32, SetupId, Machine)>,
}

/// A moment that the user has named.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedCheckpoint {
    pub name: Name,
    pub fork: ForkId,
    pub moment: u32,
    /// The setup id and the machine, if the position had been changed from the moment's checkpoint when it was named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "pending")]
    pub(crate) position_override: Option<(SetupId, Machine)>,
}

/// A local, unsigned record of one approval, answer or decline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    pub verdict: ApprovalVerdict,
    /// The options that were chosen.
    pub options: Vec<Name>,
    pub by: String,
    pub role: Option<String>,
    /// Each requirement's id, with a reference or a file's hash.
    pub evidence: Vec<(Name, Name)>,
    pub note: Option<String>,
    pub at: String,
    /// The digest of the program that it was given for.
    pub digest: String,
    pub fork: ForkId,
    pub moment: u32,
    /// The state that it was given at, and the hashes of that state's rows. Listed answers have neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<u64>>,
    /// For answers that were listed with `--answer`: the setup that they were given for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing_setup: Option<SetupId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalVerdict {
    #[default]
    Approved,
    Answered,
    Declined,
}

impl ApprovalVerdict {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Answered => "answered",
            Self::Declined => "declined",
        }
    }
}

impl Approval {
    pub fn is_decline(&self) -> bool {
        self.verdict == ApprovalVerdict::Declined
    }
}
