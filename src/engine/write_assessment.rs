//! What is known of a write: whether it was sent, what confirmed it, and who approved it. The codes are a public
//! interface: never change or reuse one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Truth;
use crate::base::Name;
use crate::program::VerificationTier;

/// Ordered from the least to the most doubtful.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteStatus {
    NotSent,
    /// Every effect was confirmed independently of the acting session.
    Confirmed,
    /// A user declared that it had already been sent.
    MarkedDone,
    /// Every effect was confirmed, but at least one only by what the acting session displays.
    ScreenOnly,
    Unchecked,
    /// Only a report that the app produces later can confirm it.
    AwaitingCheck,
    /// A durable run did not send it, because an equal write was already confirmed.
    Omitted,
    /// It may or may not have been sent, and no check decided that.
    Uncertain,
    /// It was sent, and the records could not be read.
    Indeterminate,
    Refuted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WriteAssessment {
    pub status: WriteStatus,
    /// The weakest tier among its checks. `None` if it has no check, or if the report names no tier.
    pub tier: Option<VerificationTier>,
    /// True if its input reported an error, or if its result was never recorded. A check may still confirm it.
    pub is_delivery_uncertain: bool,
    pub approval: Option<WriteApproval>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum WriteApproval {
    /// `approver_kinds` are those that may answer, such as `person`. `expires_at` is in seconds since 1970.
    Waiting {
        approver_kinds: Vec<Name>,
        expires_at: Option<i64>,
    },
    Approved {
        approver: Option<Name>,
    },
    /// `reason` is OpenAdapt's code, such as `wrong_values`.
    Declined {
        approver: Option<Name>,
        reason: Option<Name>,
    },
}

/// The writes of a run that were sent, may have been sent or were omitted, counted by status.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WriteTally {
    /// For each status, the number of writes and the step of the first.
    pub by_status: BTreeMap<WriteStatus, (usize, Name)>,
    pub uncertain_delivery_count: usize,
    pub weakest_tier: Option<VerificationTier>,
}

impl WriteStatus {
    /// Returns the cause code of a success that has such a write, or `None` if the write is not in doubt.
    pub fn get_doubt_code(self) -> Option<&'static str> {
        Some(match self {
            Self::NotSent | Self::Confirmed => return None,
            Self::MarkedDone => "write_marked_done",
            Self::ScreenOnly => "write_screen_only",
            Self::Unchecked => "write_unchecked",
            Self::AwaitingCheck => "write_awaiting_check",
            Self::Omitted => "write_omitted",
            Self::Uncertain => "write_uncertain",
            Self::Indeterminate => "write_indeterminate",
            Self::Refuted => "write_refuted",
        })
    }
}

impl WriteAssessment {
    pub fn from_status(status: WriteStatus) -> Self {
        Self { status, tier: None, is_delivery_uncertain: status == WriteStatus::Uncertain, approval: None }
    }

    /// Assesses a write whose input was sent. `verdict` is that of all its effects, or `None` if they were not checked.
    pub fn from_verdict(verdict: Option<Truth>, tier: Option<VerificationTier>, is_delivery_uncertain: bool) -> Self {
        let status = match verdict {
            Some(Truth::True) if tier.is_none_or(VerificationTier::is_independent) => WriteStatus::Confirmed,
            Some(Truth::True) => WriteStatus::ScreenOnly,
            Some(Truth::False) => WriteStatus::Refuted,
            Some(Truth::Unknown) => WriteStatus::Indeterminate,
            None if is_delivery_uncertain => WriteStatus::Uncertain,
            None => WriteStatus::Unchecked,
        };
        Self { status, tier: tier.filter(|_| verdict.is_some()), is_delivery_uncertain, approval: None }
    }
}

impl WriteApproval {
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::Waiting { approver_kinds, expires_at: _ } => approver_kinds.iter_mut().collect(),
            Self::Approved { approver } => approver.iter_mut().collect(),
            Self::Declined { approver, reason } => approver.iter_mut().chain(reason).collect(),
        }
    }
}

impl WriteTally {
    pub fn add_write(&mut self, step_id: &Name, assessment: &WriteAssessment) {
        if assessment.status != WriteStatus::NotSent {
            self.by_status.entry(assessment.status).or_insert_with(|| (0, step_id.clone())).0 += 1;
            self.uncertain_delivery_count += usize::from(assessment.is_delivery_uncertain);
            self.weakest_tier = self.weakest_tier.max(assessment.tier);
        }
    }

    pub fn add_tally(&mut self, other: &Self) {
        for (status, (write_count, step_id)) in &other.by_status {
            self.by_status.entry(*status).or_insert_with(|| (0, step_id.clone())).0 += write_count;
        }
        self.uncertain_delivery_count += other.uncertain_delivery_count;
        self.weakest_tier = self.weakest_tier.max(other.weakest_tier);
    }

    pub fn count_writes(&self) -> usize {
        self.by_status.values().map(|(write_count, _)| write_count).sum()
    }

    /// Returns the code of the most doubtful write, if any is in doubt.
    pub fn find_doubt_code(&self) -> Option<&'static str> {
        self.by_status.keys().next_back()?.get_doubt_code()
    }
}
