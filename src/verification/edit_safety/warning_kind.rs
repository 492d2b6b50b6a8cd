//! The protections that an edit can weaken.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SafetyWarningKind {
    Reach,
    NewWrite,
    Retry,
    Target,
    Identity,
    Effect,
    Check,
    Risk,
    Handler,
    Approval,
}

impl SafetyWarningKind {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Reach => "reach",
            Self::NewWrite => "new_write",
            Self::Retry => "retry",
            Self::Target => "target",
            Self::Identity => "identity",
            Self::Effect => "effect",
            Self::Check => "check",
            Self::Risk => "risk",
            Self::Handler => "handler",
            Self::Approval => "approval",
        }
    }
}
