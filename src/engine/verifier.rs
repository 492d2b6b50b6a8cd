//! What verifies the effects on a live app, the rules that it adds, and the facts that it leaves in a moment.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::readback_value::ValueComparison;
use super::{CheckId, RecordRow, RecordValue};
use crate::base::{Name, RecordsVersion, Region};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct VerifierRules {
    /// Limits the timeout of each effect.
    pub max_wait_seconds: Option<f64>,
    pub freshness: Option<FreshnessRule>,
    /// The region of an effect that names none.
    pub readback_region: Option<Region>,
    /// The part of an expected text that must be read without a gap.
    pub readback_min_ratio: Option<f64>,
}

/// A record confirms an effect only if the time in `field` is within `window_seconds` of the present.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FreshnessRule {
    pub field: Name,
    pub window_seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum VerifierFact {
    /// The store's last response links to a page that was not read.
    UnreadPage(UnreadPage),
    /// The records were read after a write whose step failed before its effects were checked. `None` if unreadable.
    RecordsQueried {
        baseline: Option<RecordsVersion>,
        version: Option<RecordsVersion>,
    },
    /// The effect's records match, but one has `time`, which breaks `rule`.
    StaleRecord {
        check_id: CheckId,
        rule: FreshnessRule,
        time: Option<Name>,
    },
    /// The save's reference number, read before the first move of a read-back.
    ReferenceRead {
        check_id: CheckId,
        reference: Name,
    },
    /// The next move of a read-back was sent.
    MoveSent {
        check_id: CheckId,
    },
    ScreenRead {
        check_id: CheckId,
        reloads_record: bool,
        result: Result<Vec<FieldReading>, ReadbackFault>,
    },
    /// A record page shows only part of `partial_field` or, if that is `None`, no record at all.
    InconclusivePage {
        check_id: CheckId,
        partial_field: Option<Name>,
    },
}

/// Where a REST response links to its next page.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum UnreadPage {
    /// At a key that contains a dot, which no `records_next_path` can name.
    DottedKey(Name),
    OtherPath(Name),
    LinkHeader,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldReading {
    /// `None` for the read-back's only region.
    pub field: Option<Name>,
    pub expected: Name,
    pub observed: Name,
    pub comparison: ValueComparison,
}

/// Why a read-back is indeterminate, whatever the screen shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ReadbackFault {
    NoExpectedValue,
    NoRegion,
    NotAdmitted,
    /// The screen shows this many reference numbers, and not one.
    ReferenceCount(usize),
    /// The move with this index was not sent, or reported an error.
    Move(usize, MoveFault),
    /// The reopened record may be an older one with the same values.
    NotTiedToSave,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum MoveFault {
    Invalid,
    /// The key, or the label under the click.
    WouldWrite(Name),
    NoLabel,
    Failed,
}

/// Parses seconds since 1970, or an ISO 8601 time, which is in UTC if it has no offset.
fn parse_timestamp(text: &str) -> Option<f64> {
    let parse_local_time = || TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    let parse_time = || text.parse::<Timestamp>().ok().or_else(parse_local_time);
    text.parse().ok().or_else(|| parse_time().map(|time| time.as_duration().as_secs_f64()))
}

impl FreshnessRule {
    /// Returns the time of the first of `rows` that breaks the rule at `now`.
    pub(super) fn find_stale_time<'r>(&self, rows: &'r [RecordRow], now: Timestamp) -> Option<&'r RecordValue> {
        let is_fresh = |time: f64| (now.as_duration().as_secs_f64() - time).abs() <= self.window_seconds;
        let mut times = rows.iter().map(|row| row.record.get_field(&self.field));
        times.find(|time| !parse_timestamp(time.to_text().trim()).is_some_and(is_fresh))
    }
}

impl FieldReading {
    pub fn is_match(&self) -> bool {
        matches!(self.comparison, ValueComparison::Equal | ValueComparison::MostlyEqual)
    }
}

impl UnreadPage {
    pub fn format_message(&self) -> String {
        match self {
            Self::DottedKey(key) => format!(
                "the page that {key} links to was not read, since records_next_path cannot name a key that has a dot"
            ),
            Self::OtherPath(path) => {
                format!("the page that {path} links to was not read; set `records_next_path: {path}`")
            }
            Self::LinkHeader => {
                "the page in the Link header was not read, since records_next_path reads only the body".to_owned()
            }
        }
    }
}

impl VerifierFact {
    /// True if a retry of the moment's checks must know of it, so as not to send a move twice.
    pub(super) fn survives_retry(&self) -> bool {
        matches!(self, Self::ReferenceRead { .. } | Self::MoveSent { .. })
    }

    /// Returns the texts that come from the app or from the run's values.
    pub(super) fn list_texts_mut(&mut self) -> Vec<&mut Name> {
        match self {
            Self::StaleRecord { time, .. } => Vec::from_iter(time),
            Self::ReferenceRead { reference: text, .. }
            | Self::UnreadPage(UnreadPage::DottedKey(text) | UnreadPage::OtherPath(text))
            | Self::ScreenRead { result: Err(ReadbackFault::Move(_, MoveFault::WouldWrite(text))), .. } => vec![text],
            Self::ScreenRead { result: Ok(readings), .. } => {
                readings.iter_mut().flat_map(|reading| [&mut reading.expected, &mut reading.observed]).collect()
            }
            Self::ScreenRead { result: Err(_), .. }
            | Self::UnreadPage(UnreadPage::LinkHeader)
            | Self::RecordsQueried { .. }
            | Self::InconclusivePage { .. }
            | Self::MoveSent { .. } => Vec::new(),
        }
    }
}

#[test]
fn parses_epoch_seconds_and_iso_times() {
    for text in
        ["86400", "86400.0", "1970-01-02", "1970-01-02 00:00:00", "1970-01-02T00:00:00Z", "1970-01-02T02:00+02:00"]
    {
        assert_eq!(parse_timestamp(text), Some(86400.0), "{text}");
    }
    assert_eq!(parse_timestamp("None"), None);
}
