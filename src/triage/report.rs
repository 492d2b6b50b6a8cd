//! Everything about a group, read at once, for a command's output or a page.

use std::sync::Arc;

use serde_json::{Value, json};

use super::detail::{DetailLevel, GroupDetail};
use super::facts::{RunCategory, TriagedRun};
use super::fix_check::FixCheck;
use super::groups::{RunGroup, Triage};
use super::reader::RunReader;
use super::shared_traits::{SharedTrait, list_shared_values};

pub struct GroupReport<'t> {
    pub group: &'t RunGroup,
    pub good_runs: Vec<Arc<TriagedRun>>,
    pub shared_values: Vec<SharedTrait>,
    pub detail: GroupDetail,
    pub fix_check: Option<FixCheck>,
}

impl<'t> GroupReport<'t> {
    /// Returns a report for each of `groups`, which are compared with the good runs of `all_runs`. No frame is
    /// read if `detail_level` is `None`.
    pub fn list_reports(
        reader: &RunReader,
        all_runs: &Triage,
        groups: &'t [RunGroup],
        detail_level: Option<DetailLevel>,
    ) -> Vec<Self> {
        let build_report = |group: &'t RunGroup| {
            let has_comparison = group.has_cause() && group.category != RunCategory::Running;
            let good_runs = all_runs.list_good_runs(group);
            let shared_values = if has_comparison { list_shared_values(&group.runs, &good_runs) } else { Vec::new() };
            let level = detail_level
                .filter(|level| has_comparison && (*level == DetailLevel::Screenshot || !good_runs.is_empty()));
            // A group whose example has become unreadable is still listed.
            let detail = level.and_then(|level| GroupDetail::from_group(reader, group, &good_runs, level).ok());
            Self { group, good_runs, shared_values, detail: detail.unwrap_or_default(), fix_check: None }
        };
        groups.iter().map(build_report).collect()
    }

    pub fn iter_shared_traits(&self) -> impl Iterator<Item = &SharedTrait> {
        self.shared_values.iter().chain(&self.detail.shared_lines)
    }

    pub fn build_json(&self) -> Value {
        let mut json = self.group.build_json();
        json["shared"] = json!(self.iter_shared_traits().collect::<Vec<_>>());
        if let Some(check) = &self.fix_check {
            json["edit"] = check.build_json();
        }
        json
    }
}
