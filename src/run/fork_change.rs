//! What the user has changed on a fork, other than its files and flags.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use crate::base::text::quote_text;
use crate::base::{Name, RowPath};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForkChange {
    Set { name: Name, value: Name },
    AssumeVerdict { state: Name, is_true: bool },
    AssumeFailure { state: Name },
    Answer { option: Name },
    Walk { state: Name },
    OnlyState { state: Name },
    OnlyRow { row_path: RowPath },
}

impl Display for ForkChange {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match self {
            Self::Set { name, value } => write!(formatter, "set {name}={}", quote_text(value)),
            Self::AssumeVerdict { state, is_true } => write!(formatter, "assume {is_true} at {state}"),
            Self::AssumeFailure { state } => write!(formatter, "assume fail at {state}"),
            Self::Answer { option } => write!(formatter, "answer {option}"),
            Self::Walk { state } => write!(formatter, "walk {state}"),
            Self::OnlyState { state } => write!(formatter, "only {state}"),
            Self::OnlyRow { row_path } => write!(formatter, "only row {row_path}"),
        }
    }
}
