//! The agent's UI Automation queries. It finds elements by a locator or a point, and cannot list them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::agent::AgentClient;
use crate::base::{MAX_COORDINATE, Name, Point, Region};
use crate::drivers::desktop::connection::Accessibility;
use crate::drivers::{EqualRow, HitTestResult, RowDescription};
use crate::engine::{Control, ElementLookup, FocusedField};
use crate::program::Locator;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UiaLocator {
    automation_id: Option<Name>,
    role: Option<Name>,
    name: Option<Name>,
    pub window_name: Option<Name>,
}

#[derive(Clone)]
pub(super) struct UiaElement {
    pub locator: UiaLocator,
    pub region: Region,
    /// The agent acts on the element only while this is unchanged.
    pub fingerprint: String,
}

pub(super) struct UiaClient {
    pub agent: AgentClient,
    /// The result of the last lookup, if that was unique.
    pub located: Option<UiaElement>,
    /// The field that was focused natively, until an input may have moved the focus.
    pub focused_field: Option<UiaElement>,
    /// True once text has gone to that field. Before that its value is not read, since a read searches the desktop.
    pub has_typed: bool,
}

#[derive(Deserialize)]
struct FindReply {
    truncated: bool,
    candidates: Vec<UiaCandidate>,
}

#[derive(Deserialize)]
struct UiaCandidate {
    /// Left, top, right and bottom.
    bounds: [i64; 4],
    fingerprint: String,
}

#[derive(Deserialize)]
struct TextReply {
    text: Option<String>,
}

#[derive(Deserialize)]
struct CensusReply {
    census: RowCensus,
}

#[derive(Deserialize)]
struct RowCensus {
    incomplete: bool,
    candidates: Vec<CensusRow>,
}

#[derive(Deserialize)]
struct CensusRow {
    #[serde(rename = "self")]
    is_described_row: bool,
    record_key: Option<String>,
    dx: Option<i32>,
    dy: Option<i32>,
}

impl UiaCandidate {
    fn get_region(&self) -> Region {
        let [left, top, right, bottom] = self.bounds.map(|value| value.clamp(-MAX_COORDINATE, MAX_COORDINATE));
        [left, top, right - left, bottom - top].into()
    }
}

impl UiaClient {
    pub fn new(agent: AgentClient) -> Self {
        Self { agent, located: None, focused_field: None, has_typed: false }
    }

    fn query_point<T: serde::de::DeserializeOwned>(&self, path: &str, [x, y]: Point) -> Option<T> {
        self.agent.read_reply(path, &json!({"x": x, "y": y}))
    }

    pub fn find_locator_at(&self, point: Point) -> Option<UiaLocator> {
        #[derive(Deserialize)]
        struct LocatorReply {
            locator: Option<UiaLocator>,
        }
        self.query_point::<LocatorReply>("/uia/locator-at", point)?.locator
    }

    fn list_equal_rows(&self, point: Point) -> Option<Vec<EqualRow>> {
        let CensusReply { census: RowCensus { incomplete, mut candidates } } =
            self.query_point("/uia/identity-candidates-at", point)?;
        candidates.sort_by_key(|row| !row.is_described_row);
        let is_complete = !incomplete && candidates.iter().filter(|row| row.is_described_row).count() == 1;
        let convert_row = |row: CensusRow| EqualRow {
            record_key: row.record_key.unwrap_or_default(),
            offset: row.dx.zip(row.dy).map(|(dx, dy)| [dx.into(), dy.into()]),
        };
        is_complete.then(|| candidates.into_iter().map(convert_row).collect())
    }
}

impl Accessibility for UiaClient {
    fn locate_element(&mut self, locator: &Locator) -> ElementLookup {
        let Locator { automation_id, role, name, window_name, .. } = locator.clone();
        let locator = UiaLocator { automation_id, role, name, window_name };
        let reply = self.agent.read_reply::<FindReply>("/uia/find", &json!({"locator": locator}));
        self.located = None;
        match reply.as_ref().map(|reply| (&reply.candidates[..], reply.truncated)) {
            None | Some(([], false)) => ElementLookup::Missing,
            Some(([candidate], false)) => {
                let region = candidate.get_region();
                self.located = Some(UiaElement { locator, region, fingerprint: candidate.fingerprint.clone() });
                ElementLookup::Unique { region, obstruction: None }
            }
            Some((candidates, _)) => ElementLookup::Ambiguous {
                regions: candidates.iter().map(UiaCandidate::get_region).collect(),
                candidates: Vec::new(),
            },
        }
    }

    fn hit_test_point(&mut self, point: Point) -> HitTestResult {
        let role = self.find_locator_at(point).and_then(|locator| locator.role);
        HitTestResult { is_control: role.is_some(), is_field: role.as_deref() == Some("textbox"), is_disabled: false }
    }

    fn describe_row(&mut self, point: Point) -> RowDescription {
        match self.query_point::<TextReply>("/uia/text-at-point", point).and_then(|reply| reply.text) {
            Some(text) => RowDescription { text, equal_rows: self.list_equal_rows(point), ..RowDescription::default() },
            None => RowDescription::default(),
        }
    }

    fn list_controls(&mut self) -> Vec<Control> {
        Vec::new()
    }

    fn get_focused_field(&mut self) -> Option<FocusedField> {
        let locator = &self.focused_field.as_ref().filter(|_| self.has_typed)?.locator;
        let value = self.agent.read_reply::<TextReply>("/uia/read", &json!({"locator": locator}))?.text?;
        let name = locator.name.clone().or(locator.automation_id.clone()).unwrap_or_default();
        Some(FocusedField { name, value, ..FocusedField::default() })
    }

    fn find_dialog_title(&mut self) -> Option<Name> {
        None
    }
}
