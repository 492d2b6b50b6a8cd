//! One write: what was sent, by which run, and its result.

use serde::{Deserialize, Serialize};

use super::{AppLocation, RecordEvidence, SystemKeys, WriteIdentity};
use crate::base::encryption::KeyDerivation;
use crate::base::{ForkId, Name, RowPath, RunId};
use crate::engine::{BoundEffect, RowContent, Truth};

/// Identifies a write in every run, copy and export that contains it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WriteId(pub(super) String);

/// The properties of a run that decide which writes block it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunIdentity {
    pub run_id: RunId,
    /// Equal for all copies of a run: its exports, its imports and its copied directories.
    pub lineage: Name,
    /// Microseconds since 1970.
    pub started_at: i64,
    pub systems: SystemKeys,
    /// For an encrypted run, how the key of its writes is derived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_derivation: Option<KeyDerivation>,
}

/// One step's input. It is stored before it is sent, and deleted if it proves not to be a write.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Write {
    pub id: WriteId,
    pub identity: WriteIdentity,
    pub sender: RunIdentity,
    /// Microseconds since 1970, as is `released_at`.
    pub sent_at: i64,
    /// When a run that contains this write succeeded. It does not block the runs that start later.
    pub released_at: Option<i64>,
    pub step: Name,
    /// The step's action and target, for [`super::RepeatableSteps`].
    #[serde(rename = "print")]
    pub fingerprint: Name,
    /// The rows of the enclosing loops, outermost first, and the innermost row's index when it was sent.
    pub rows: Vec<RowContent>,
    pub row_index: Option<u32>,
    /// The indices of the rows that enclose the innermost one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outer_row_indices: Vec<u32>,
    /// The values that were typed since the previous write, or those in the API request.
    pub values: Vec<Name>,
    pub effects: Vec<BoundEffect>,
    /// True if the program declares the step to be a write.
    pub is_declared: bool,
    pub fork: ForkId,
    pub moment: u32,
    /// True if OpenAdapt sent it, in the run directory that the sender continues.
    pub is_imported: bool,
    /// True if its request started after its moment had ended, so that no moment references it.
    pub is_late: bool,
    /// `None` if flowstep or the browser ended before the result was known.
    #[serde(rename = "outcome")]
    pub result: Option<WriteResult>,
    pub evidence: RecordEvidence,
    #[serde(rename = "fate")]
    pub disposition: WriteDisposition,
    /// The write that this one repeats with consent.
    pub replaces: Option<WriteId>,
    /// True once a user has declared a write with similar values to be a different write.
    pub requires_equal_values: bool,
    /// Once its row has run to the end, the id of that row's first write.
    pub completed_row: Option<WriteId>,
    /// The whole write, encrypted, if it is from an encrypted run and has not been decrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub envelope: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WriteResult {
    /// The method and path of each request other than GET that the input caused.
    #[serde(rename = "posts")]
    pub requests: Vec<String>,
    /// The verdict on all its effects together, if they were evaluated.
    pub verdict: Option<Truth>,
    /// The app's location after the write.
    #[serde(rename = "left")]
    pub location: Option<AppLocation>,
    /// True if `location` is the response to the write itself, so that loading it could repeat the write.
    #[serde(rename = "is_its_own_page")]
    pub is_location_unsafe: bool,
    /// True if the driver cannot observe the app's requests.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unobserved: bool,
}

/// What a user has decided about a write since it was sent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteDisposition {
    #[default]
    #[serde(rename = "stands")]
    Sent,
    #[serde(rename = "vouched")]
    MarkedDone,
    SentAgain,
    Undone,
    /// It is a step of another write's undo.
    #[serde(rename = "undoes")]
    UndoStep,
}

impl WriteId {
    pub fn generate_random() -> Self {
        Self(format!("{:032x}", fastrand::u128(..)))
    }

    /// Derives the id of a write that was sent without one. Each copy of `lineage` derives the same id from
    /// the same `content`.
    pub fn from_content(lineage: &str, content: &impl Serialize) -> Self {
        Self(format!("{lineage}/{:016x}", super::hash_value(content)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Write {
    /// True if the app may contain its result, so that sending it again could duplicate a record.
    pub fn is_in_effect(&self) -> bool {
        matches!(self.disposition, WriteDisposition::Sent | WriteDisposition::MarkedDone)
    }

    /// True if `run` must not send this write again without consent.
    pub fn blocks_run(&self, run: &RunIdentity) -> bool {
        let is_unreleased = self.released_at.is_none_or(|released_at| released_at > run.started_at);
        self.is_in_effect()
            && (self.sender.lineage == run.lineage
                || is_unreleased && self.sender.systems.could_be_same_system(&run.systems))
    }

    /// True if it is only a possible write: the program does not declare it, and no non-GET request changed records.
    pub fn is_only_possible(&self) -> bool {
        let has_request =
            self.result.as_ref().is_some_and(|result| result.is_unobserved || !result.requests.is_empty());
        !(self.is_declared || has_request && self.evidence.has_changes())
    }

    pub fn get_verdict(&self) -> Option<Truth> {
        self.result.as_ref()?.verdict
    }

    /// Returns the path of its row, which is empty if `outer_row_indices` was not stored.
    pub fn get_row_path(&self) -> RowPath {
        let innermost_index = self.row_index.filter(|_| self.rows.len() <= self.outer_row_indices.len() + 1);
        self.outer_row_indices.iter().copied().chain(innermost_index).collect()
    }

    /// Returns the values that identify this write to a user: the cells of its rows, or else the values that it sent.
    pub fn list_display_values(&self) -> Vec<&Name> {
        if self.rows.is_empty() {
            return self.values.iter().collect();
        }
        self.rows.iter().flat_map(|(_, cells)| cells.values()).collect()
    }

    pub fn format_status(&self) -> String {
        match (self.disposition, &self.result, self.get_verdict()) {
            (WriteDisposition::MarkedDone, ..) => "marked done by the user".to_owned(),
            (WriteDisposition::SentAgain, ..) => "sent again, with consent".to_owned(),
            (WriteDisposition::Undone, ..) => "undone".to_owned(),
            _ if self.is_encrypted() => "its values are encrypted, so they cannot be compared".to_owned(),
            (_, None, _) => "outcome unknown".to_owned(),
            (_, _, Some(Truth::True)) => "confirmed".to_owned(),
            (_, _, Some(Truth::False)) => "refuted".to_owned(),
            _ if self.is_declared => "sent, not verified".to_owned(),
            (_, Some(result), _) if result.is_unobserved && self.is_only_possible() => {
                "a possible write: any input to a desktop may commit".to_owned()
            }
            (_, Some(result), _) if result.requests.is_empty() && !result.is_unobserved => {
                "a possible write: the records changed after its GET request".to_owned()
            }
            (_, Some(result), _) if self.is_only_possible() => {
                format!("a possible write: {}", result.requests.join(", "))
            }
            _ => "changed the records".to_owned(),
        }
    }

    /// Deletes every value. The write can still be matched by the hashes in `identity`.
    pub(super) fn redact_values(&mut self) {
        self.rows.clear();
        self.values.clear();
        self.effects.clear();
        self.evidence = RecordEvidence::default();
        self.fingerprint = Name::default();
        if let Some(result) = &mut self.result {
            result.requests.clear();
            result.location = None;
        }
    }
}
