//! The strength of the evidence that confirms an effect.

use serde::{Deserialize, Serialize};

/// What an effect was checked against, strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VerificationTier {
    SystemOfRecord,
    /// A second session that signed in separately.
    SeparateSession,
    /// The acting session, after it opened the record again.
    ReopenedRecord,
    SameScreen,
}

impl VerificationTier {
    pub fn from_number(number: u8) -> Option<Self> {
        let tiers = [Self::SystemOfRecord, Self::SeparateSession, Self::ReopenedRecord, Self::SameScreen];
        tiers.into_iter().find(|tier| tier.get_number() == number)
    }

    /// Returns OpenAdapt's number for the tier, from 1 to 4.
    pub fn get_number(self) -> u8 {
        self as u8 + 1
    }

    /// False for the tiers that can confirm a write which was never stored.
    pub fn is_independent(self) -> bool {
        self <= Self::SeparateSession
    }
}
