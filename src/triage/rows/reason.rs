//! Why a row counts as done, not done or unknown. The names are a public interface: never change or reuse one.

use serde::Serialize;

use crate::base::TextRole;

/// In the order in which rows are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowStatus {
    Unknown,
    NotDone,
    Done,
}

/// Of several reasons with one status, the last takes precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowReason {
    NoWrite,
    Confirmed,
    Unverified,
    InRecords,

    NotReached,
    HaltedBeforeWrite,
    Handled,
    NotInRecords,

    Conflict,
    SentByFlowstep,
    OtherRun,
    UndeclaredWrites,
    Resumed,
    NoReport,
    Unfinished,
    WriteUncertain,
    WriteRefuted,
    MissingFromRecords,
    PartlyInRecords,
    RolledBack,
    Omitted,
    AwaitingCheck,
    Running,
}

/// Why a row that is not done is left out of the worklist.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowExclusion {
    Waiting,
    Declined,
    Encrypted,
    NoValues,
}

impl RowStatus {
    pub fn get_label(self) -> (TextRole, &'static str, &'static str) {
        match self {
            Self::Unknown => (TextRole::Unknown, "?", "unknown"),
            Self::NotDone => (TextRole::Warning, "○", "not done"),
            Self::Done => (TextRole::Good, "✓", "done"),
        }
    }
}

impl RowReason {
    pub fn get_status(self) -> RowStatus {
        match self {
            _ if self <= Self::InRecords => RowStatus::Done,
            _ if self <= Self::NotInRecords => RowStatus::NotDone,
            _ => RowStatus::Unknown,
        }
    }

    pub fn get_description(self) -> &'static str {
        match self {
            Self::NoWrite => "ended without a write",
            Self::Confirmed => "written and confirmed",
            Self::Unverified => "sent, but not verified",
            Self::InRecords => "in the system of record",
            Self::NotReached => "not reached",
            Self::HaltedBeforeWrite => "stopped before its write",
            Self::Handled => "failed before its write",
            Self::NotInRecords => "not in the system of record",
            Self::Conflict => "done in one attempt, not in another",
            Self::SentByFlowstep => "a flowstep run has sent a write for it",
            Self::OtherRun => "another run may have written it",
            Self::UndeclaredWrites => "got input, and no write is declared",
            Self::Resumed => "an earlier attempt may have written it",
            Self::NoReport => "its run left no complete record",
            Self::Unfinished => "written in part",
            Self::WriteUncertain => "its write may have landed",
            Self::WriteRefuted => "sent, and refuted by the records",
            Self::MissingFromRecords => "reported as written, but has no record",
            Self::PartlyInRecords => "the records match it only in part",
            Self::RolledBack => "its run deleted records",
            Self::Omitted => "skipped as equal to an earlier write",
            Self::AwaitingCheck => "sent, and awaits a later check",
            Self::Running => "a run is still in progress",
        }
    }
}

impl RowExclusion {
    pub fn get_description(self) -> &'static str {
        match self {
            Self::Waiting => "its run waits for a person",
            Self::Declined => "a person refused it",
            Self::Encrypted => "its run is encrypted",
            Self::NoValues => "its values were not stored",
        }
    }
}
