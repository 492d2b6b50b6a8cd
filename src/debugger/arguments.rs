//! The argument types of commands.

use super::visits::CallSite;
use crate::base::{ForkId, Name, Result, RowPath};
use crate::execution::Consent;
use crate::program::parse_predicate;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Debug, Clone, PartialEq)]
pub enum MomentSelector {
    Moment(u32),
    /// The moment with this id on that fork, or that fork's head if it is shorter.
    OnFork(u32, ForkId),
    /// The moment immediately before this row.
    Row(RowPath),
    Checkpoint(Name),
    End,
}

impl MomentSelector {
    pub(super) fn parse_argument(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('#');
        match text.to_lowercase().as_str() {
            "" => None,
            "start" => Some(Self::Moment(0)),
            "end" => Some(Self::End),
            lowercase if let Some(row) = lowercase.strip_prefix("row ") => RowPath::parse_numbers(row).map(Self::Row),
            _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-') => match text.split_once('@') {
                Some((moment_id, fork)) => Some(Self::OnFork(moment_id.parse().ok()?, ForkId(fork.parse().ok()?))),
                None => text.parse().ok().map(Self::Moment),
            },
            _ => Some(Self::Checkpoint(text.into())),
        }
    }
}

/// Selects one of the moments in which a state ran.
#[derive(Debug, Clone, PartialEq)]
pub struct VisitRequest {
    pub state: Name,
    pub call_site: CallSite,
    /// The direction of the nearest visit from the cursor. `None` selects the fork's latest visit.
    pub direction: Option<Direction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assumption {
    Truth(bool),
    StepFailure,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TimelineFilter {
    Writes,
    Failures,
    Hazards,
    State(Name),
}

impl std::fmt::Display for TimelineFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Writes => "writes",
            Self::Failures => "failures",
            Self::Hazards => "hazards",
            Self::State(id) => id,
        })
    }
}

/// A user's response to a waiting run.
#[derive(Debug, Clone, PartialEq)]
pub enum ApprovalAction {
    Approve,
    Answer(Name),
    Decline,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OnlyTarget {
    State(Name),
    Row(RowPath),
}

#[derive(Debug, Clone, PartialEq)]
pub enum TeachCommand {
    Begin,
    Pick(String),
    Type(String),
    Press(String),
    Mend(String),
    Propose(Vec<String>),
    Accept,
    End,
}

/// Selects the steps at which a run pauses after resolving the target and before sending input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum HoldMode {
    /// The first execution of each irreversible step, in an interactive session on a live app.
    #[default]
    First,
    Writes,
    All,
    Off,
}

impl HoldMode {
    pub const NAMES: [&str; 4] = ["first", "writes", "all", "off"];

    pub(super) fn from_name(name: &str) -> Option<Self> {
        Self::NAMES
            .into_iter()
            .zip([Self::First, Self::Writes, Self::All, Self::Off])
            .find_map(|(mode_name, mode)| (mode_name == name).then_some(mode))
    }
}

pub(super) fn parse_consent(text: &str) -> Option<Consent> {
    let (verb, write_id) = text.split_once(' ').unwrap_or((text, ""));
    let build_consent = match verb {
        "here" if write_id.is_empty() => return Some(Consent::Here),
        "again" => Consent::Again,
        "done" => Consent::Done,
        "skip" => Consent::Skip,
        "undo" => Consent::Undo,
        "compensate" => Consent::Compensate,
        _ => return None,
    };
    write_id.trim().parse().ok().map(build_consent)
}

/// The arguments of `guard`: a replacement for one of the program's predicates.
#[derive(Debug, Clone, PartialEq)]
pub struct GuardEdit {
    /// A state id and an optional edge index. `None` selects the guard of the moment at the cursor.
    pub(super) location: Option<(Name, Option<u32>)>,
    /// `None` removes the predicate.
    pub(super) predicate_text: Option<String>,
}

impl GuardEdit {
    pub(super) fn parse_arguments(text: &str) -> Result<Self> {
        let split_token =
            |text: &'_ str| text.trim().split_once(' ').map(|(token, rest)| (token.to_owned(), rest.trim().to_owned()));
        let (location, predicate_text) = match text.strip_prefix("of ").and_then(split_token) {
            Some((id, rest)) => match rest
                .strip_prefix("edge ")
                .and_then(split_token)
                .and_then(|(edge, rest)| Some((edge.parse::<u32>().ok()?, rest)))
            {
                Some((edge, rest)) => (Some((id.into(), Some(edge.wrapping_sub(1)))), rest),
                None => (Some((id.into(), None)), rest),
            },
            None => (None, text.to_owned()),
        };
        let predicate_text = Some(predicate_text).filter(|predicate_text| predicate_text != "none");
        if let Some(predicate_text) = &predicate_text {
            parse_predicate(predicate_text)?;
        }
        Ok(Self { location, predicate_text })
    }
}
