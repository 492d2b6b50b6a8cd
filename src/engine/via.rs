//! The implementations through which a step can run.

use serde::{Deserialize, Serialize};

/// The highest implementation that a step may use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    #[default]
    Api,
    Dom,
    Visual,
}

impl Via {
    pub const NAMES: [&str; 3] = ["api", "dom", "visual"];

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Api, Self::Dom, Self::Visual].into_iter().find(|via| via.get_name() == name)
    }

    pub fn get_name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}
