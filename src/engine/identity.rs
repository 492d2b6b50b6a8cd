//! The result of checking that a target is in the recorded row.

use serde::{Deserialize, Serialize};

use crate::base::Name;
use crate::base::text::{format_count, quote_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdentityStatus {
    Verified,
    Mismatch,
    /// It matches, but too weakly to distinguish this record from a similar one.
    Abstain,
    Unreadable,
}

/// Where the text of a row was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IdentitySource {
    ElementTree,
    Ocr,
    /// OpenAdapt's report.
    Report,
    /// The identifier's pixels, which have no text.
    Pixels,
    /// What appeared while the pointer rested on the target.
    Hover,
    /// The signals of a qualified policy. The result's `row_text` has the keys of those that conflict.
    Signals {
        verified_count: usize,
        required_count: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IdentityResult {
    pub status: IdentityStatus,
    pub row_text: Name,
    pub source: IdentitySource,
    /// How many rows on the page would pass the identity check, or 0 if they were not counted.
    pub matching_row_count: usize,
}

/// How a heal would weaken an anchor's identity evidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdentityLoss {
    Unreviewed,
    Dropped,
    OtherRow,
}

impl IdentityStatus {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Verified, Self::Mismatch, Self::Abstain, Self::Unreadable]
            .into_iter()
            .find(|status| status.get_name() == name)
    }

    fn get_name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Mismatch => "mismatch",
            Self::Abstain => "abstain",
            Self::Unreadable => "unreadable",
        }
    }
}

impl IdentityResult {
    pub fn is_reported(&self) -> bool {
        self.source == IdentitySource::Report
    }

    /// True if the row passes the check, and so does another row.
    pub fn is_ambiguous(&self) -> bool {
        self.status == IdentityStatus::Verified && self.matching_row_count > 1
    }

    pub fn format_result(&self) -> String {
        let row = quote_text(&self.row_text);
        match self.status {
            status if self.is_reported() && self.row_text.is_empty() => status.get_name().to_owned(),
            status if self.is_reported() => format!("{}: {row}", status.get_name()),
            status if let IdentitySource::Signals { verified_count, required_count } = self.source => match status {
                IdentityStatus::Mismatch => format!("its {} conflicts with the qualified policy", self.row_text),
                _ => format!(
                    "its qualified policy requires {}, and {verified_count} could be verified",
                    format_count(required_count, "signal")
                ),
            },
            IdentityStatus::Verified if self.source == IdentitySource::Pixels && !self.is_ambiguous() => {
                "its identifier equals the recorded crop".to_owned()
            }
            IdentityStatus::Mismatch if self.source == IdentitySource::Pixels => {
                "its identifier differs from the recorded crop".to_owned()
            }
            status if self.source == IdentitySource::Hover => {
                let response = if self.row_text.is_empty() { "a response" } else { &row };
                match status {
                    IdentityStatus::Verified => format!("the pointer brings up {response}, as recorded"),
                    IdentityStatus::Mismatch => {
                        format!("the pointer brings up {response}, which is not the recorded one")
                    }
                    IdentityStatus::Abstain => "the pointer brings up no response".to_owned(),
                    IdentityStatus::Unreadable => "the recorded response is missing from the bundle".to_owned(),
                }
            }
            _ if self.is_ambiguous() => {
                format!("{} read {row}, and cannot be distinguished", format_count(self.matching_row_count, "row"))
            }
            IdentityStatus::Verified => format!("its row reads {row}, as recorded"),
            IdentityStatus::Mismatch => format!("its row reads {row}, which is not the recorded one"),
            IdentityStatus::Abstain => format!("its row reads {row}, too similar to other rows to verify"),
            IdentityStatus::Unreadable => "its row cannot be read".to_owned(),
        }
    }

    /// Formats the result with its source.
    pub fn format_note(&self) -> String {
        let source = match self.source {
            IdentitySource::ElementTree => " by the page's text",
            IdentitySource::Ocr => " by OCR",
            IdentitySource::Pixels => " by pixels",
            IdentitySource::Hover => " by hovering",
            IdentitySource::Report | IdentitySource::Signals { .. } => "",
        };
        format!("identity{source}: {}", self.format_result())
    }
}
