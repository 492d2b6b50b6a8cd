//! The documented classes of hazards, and sets of them.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HazardKind {
    LooseMatch,
    MaskedWrite,
    OmittedWrite,
    StaleConfirmation,
    UncheckedWrite,
    BlindClick,
    IgnoredGuard,
    MisspeltKey,
    AlreadyWritten,
    ExampleValue,
    MisdirectedInput,
}

impl HazardKind {
    pub const ALL: [Self; 11] = [
        Self::LooseMatch,
        Self::MaskedWrite,
        Self::OmittedWrite,
        Self::StaleConfirmation,
        Self::UncheckedWrite,
        Self::BlindClick,
        Self::IgnoredGuard,
        Self::MisspeltKey,
        Self::AlreadyWritten,
        Self::ExampleValue,
        Self::MisdirectedInput,
    ];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::LooseMatch => "loose_match",
            Self::MaskedWrite => "masked_write",
            Self::OmittedWrite => "omitted_write",
            Self::StaleConfirmation => "stale_confirmation",
            Self::UncheckedWrite => "unchecked_write",
            Self::BlindClick => "blind_click",
            Self::IgnoredGuard => "ignored_guard",
            Self::MisspeltKey => "misspelt_key",
            Self::AlreadyWritten => "already_written",
            Self::ExampleValue => "example_value",
            Self::MisdirectedInput => "misdirected_input",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HazardSet(u32);

impl HazardSet {
    /// Returns every name that `from_name` accepts.
    pub fn iter_names() -> impl Iterator<Item = &'static str> + Clone {
        HazardKind::ALL.map(HazardKind::get_name).into_iter().chain(["all"])
    }

    pub const ALL: Self = Self(u32::MAX);

    /// Parses the name of one kind, or `all`.
    pub fn from_name(name: &str) -> Option<Self> {
        let kind = HazardKind::ALL.into_iter().find(|kind| kind.get_name() == name);
        kind.map(|kind| Self(1 << kind as u32)).or((name == "all").then_some(Self::ALL))
    }

    pub fn with_kinds(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without_kind(self, kind: HazardKind) -> Self {
        Self(self.0 & !(1 << kind as u32))
    }

    pub fn contains_kind(self, kind: HazardKind) -> bool {
        self.0 & 1 << kind as u32 != 0
    }
}
