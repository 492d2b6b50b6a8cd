//! A fork's result, in the JSON format of the conformance corpus.

use std::hash::Hash;

use indexmap::IndexSet;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::write_report::WriteReport;
use super::{HazardList, ListedHazard, MomentContext, RejectedRow, RowCounts};
use crate::base::{ForkId, Name, Result, RunId};
use crate::engine::{HaltKind, Input, Record, RecordValue, RunOutcome, Secrets, StepStatus};
use crate::run::{Approval, BackendOptions, Run};

#[derive(Debug, Serialize)]
pub struct RunReport {
    pub run: RunId,
    pub fork: ForkId,
    pub forced: bool,
    pub outcome: RunOutcome,
    pub halt_kind: Option<&'static str>,
    pub halted_at: Option<Name>,
    /// The reason why a live run did not succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub moments: u32,
    pub visited: InternedList<Name>,
    pub steps: InternedList<RunReportStep>,
    pub actions: InternedList<RunReportAction>,
    pub records: Option<Vec<Value>>,
    pub hazards: Vec<ListedHazard>,
    #[serde(flatten)]
    write_report: WriteReport,
    /// Only for a live run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCounts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected_rows: Vec<RejectedRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// The total over all forks, or `None` if the run has no recovery model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_calls: Option<u32>,
}

/// A list that stores each distinct item once, since a long run repeats its states and most of its inputs.
#[derive(Debug)]
pub struct InternedList<T> {
    items: IndexSet<T, foldhash::fast::RandomState>,
    indices: Vec<u32>,
}

impl<T> InternedList<T> {
    pub fn count_items(&self) -> usize {
        self.indices.len()
    }
}

impl<T> Default for InternedList<T> {
    fn default() -> Self {
        Self { items: IndexSet::default(), indices: Vec::new() }
    }
}

impl<T: Hash + Eq> Extend<T> for InternedList<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.indices.extend(items.into_iter().map(|item| self.items.insert_full(item).0 as u32));
    }
}

impl<T: Serialize> Serialize for InternedList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.indices.iter().map(|index| &self.items[*index as usize]))
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct RunReportStep {
    step: Name,
    status: &'static str,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum RunReportAction {
    Click { target: Name },
    DoubleClick { target: Name },
    RightClick { target: Name },
    Drag { target: Name, to: Name },
    Type { text: Name },
    Key { key: Name },
    Scroll { dx: i64, dy: i64 },
    SwitchSurface { surface: Name },
    Api { request: Name, status: Option<u16> },
    Other { what: Name },
}

impl RunReport {
    pub fn from_run(run: &Run) -> Result<Self> {
        let head = MomentContext::from_run(run, run.get_head_id())?;
        let (outcome, halt_kind) = head.get_moment().get_outcome();
        let (names, states) = run.get_state_indices();
        let mut report = Self {
            run: run.get_id().clone(),
            fork: run.get_fork_id(),
            forced: run.get_fork().forced,
            outcome,
            halt_kind: halt_kind.map(HaltKind::get_name),
            halted_at: head.find_halted_state().cloned(),
            reason: (outcome != RunOutcome::Success && head.setup.options.backend.is_live())
                .then(|| head.format_summary()),
            moments: run.get_head_id(),
            visited: InternedList::default(),
            steps: InternedList::default(),
            write_report: WriteReport::from_run(run, &head)?,
            rows: RowCounts::from_run(run)?,
            rejected_rows: RejectedRow::list_rows(run, run.get_head_id())?,
            approvals: run.get_approvals().to_vec(),
            model_calls: head.setup.options.recovery.as_ref().map(|_| run.get_model_call_count()),
            actions: InternedList::default(),
            records: head
                .setup
                .script
                .as_ref()
                .map(|_| head.records.list_rows().iter().map(|row| record_to_json(&row.record)).collect()),
            hazards: HazardList::from_run(run, run.get_head_id())?.listed,
        };
        report.visited.extend(states.iter().skip(1).map(|state| names[*state as usize].clone()));
        for moment_id in 1..=run.get_head_id() {
            let entry = run.load_entry(moment_id)?;
            report.steps.extend(
                entry
                    .moment
                    .step
                    .clone()
                    .zip(entry.moment.status)
                    .map(|(step, status)| RunReportStep { step, status: format_status(status) }),
            );
            if entry.moment.has_sent_input() && run.load_setup(entry.setup_id)?.options.backend != BackendOptions::Dry {
                report.actions.extend(entry.moment.iter_inputs().cloned().map(to_report_action));
            }
        }
        Ok(report)
    }
}

fn format_status(status: StepStatus) -> &'static str {
    match status {
        StepStatus::Ok | StepStatus::Omitted | StepStatus::Deduplicated => "ok",
        StepStatus::Skipped => "skipped",
        StepStatus::Handled => "handled",
        StepStatus::Failed => "failed",
    }
}

fn to_report_action(input: Input) -> RunReportAction {
    match input {
        Input::Click(target) => RunReportAction::Click { target },
        Input::DoubleClick(target) => RunReportAction::DoubleClick { target },
        Input::RightClick(target) => RunReportAction::RightClick { target },
        Input::Drag { from, to } => RunReportAction::Drag { target: from, to },
        Input::Type { text, .. } => RunReportAction::Type { text },
        Input::Key(key) => RunReportAction::Key { key },
        Input::Scroll { dx, dy } => RunReportAction::Scroll { dx, dy },
        Input::Other(what) => RunReportAction::Other { what },
        Input::Switch(surface) => RunReportAction::SwitchSurface { surface },
        Input::Request { request_line: line, status } => RunReportAction::Api { request: line, status },
    }
}

fn record_to_json(store_record: &Record) -> Value {
    let field_to_json = |field: &RecordValue| match field {
        RecordValue::Null => Value::Null,
        RecordValue::Bool(truth) => json!(truth),
        RecordValue::Int(integer) => json!(integer),
        RecordValue::Text(text) => json!(Secrets::mask_concealed_text(text)),
    };
    store_record.0.iter().map(|(name, field)| (name.to_string(), field_to_json(field))).collect()
}
