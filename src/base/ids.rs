//! The ids that several layers share. Each is serialized as its bare value.
//!
//! A moment's id is a plain `u32`, since it is an index into its fork that is used in ranges and arithmetic.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::Name;

/// The id of a run, which is also the name of its directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(pub Name);

impl Deref for RunId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for RunId {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The number of a fork within its run, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ForkId(pub u32);

impl ForkId {
    pub const FIRST: Self = Self(1);

    pub fn from_index(index: usize) -> Self {
        Self(index as u32 + 1)
    }

    /// Returns the fork's index in the run's list of forks. The invalid id 0 gives an index that no list has.
    pub fn to_index(self) -> usize {
        (self.0 as usize).wrapping_sub(1)
    }

    /// Returns every id, in order.
    pub fn iter_all() -> impl Iterator<Item = Self> {
        (1..).map(Self)
    }
}

impl Default for ForkId {
    fn default() -> Self {
        Self::FIRST
    }
}

impl Display for ForkId {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The number of a setup within its run, from 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SetupId(pub u32);

impl SetupId {
    pub const FIRST: Self = Self(0);
}

/// A version of the records: the number of changes that have been applied to an empty store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecordsVersion(pub u32);

impl RecordsVersion {
    pub const EMPTY: Self = Self(0);
}
