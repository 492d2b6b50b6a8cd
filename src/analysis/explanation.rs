//! The explanation of one moment: a summary, the evidence, the hazards and advice.

use serde::Serialize;

use super::RejectedRow;
use super::app_events::{build_event_json, format_event_line, is_notable_event};
use super::related_moments::describe_related_moments;
use super::write_report::WriteReport;
use super::{HazardList, ListedHazard, MomentContext, Section, format_moment_status};
use crate::base::text::format_count;
use crate::base::{Line, Name, Result, RowPath, TextRole};
use crate::engine::{Cause, HaltKind, RunOutcome, ScreenSource, StepStatus, TargetCandidate};
use crate::ledger::WriteDisposition;
use crate::run::{Run, Setup};

const MAX_LISTED_EVENTS: usize = 8;

#[derive(Debug, Serialize)]
pub struct Explanation {
    /// `outcome`, `halt_kind` and `halted_at` describe the whole fork.
    pub outcome: RunOutcome,
    pub halt_kind: Option<&'static str>,
    pub halted_at: Option<HaltLocation>,
    pub moment: u32,
    pub row_path: RowPath,
    /// The code of the moment's halt, handled failure or pause.
    pub cause: Option<&'static str>,
    pub summary: String,
    /// The first few elements that match an ambiguous target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<TargetCandidate>,
    pub evidence: ExplanationEvidence,
    #[serde(flatten)]
    write_report: WriteReport,
    pub advice: Vec<String>,
    /// The hazards up to and including this moment.
    pub hazards: Vec<ListedHazard>,
    /// Descriptions of previous moments that may have caused this one's result.
    #[serde(rename = "leads")]
    pub related_moments: Vec<String>,
    pub remarks: Vec<String>,
    /// The rows that were rejected up to and including this moment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected_rows: Vec<RejectedRow>,
    #[serde(skip)]
    heading: Line,
}

#[derive(Debug, Serialize)]
pub struct HaltLocation {
    step: Option<Name>,
    state: Option<Name>,
    row_index: Option<u32>,
}

#[derive(Debug, Default, Serialize)]
pub struct ExplanationEvidence {
    judgements: Vec<Section>,
    /// The screen's text, if the moment failed or paused.
    screen: Vec<Name>,
    #[serde(skip)]
    display_lines: Vec<Name>,
    screen_is_from_report: bool,
    /// True if `screen` is from before the step's input, since no later frame was captured.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    screen_is_before_input: bool,
    /// The error message in OpenAdapt's report.
    reported: Option<String>,
    /// The requests, errors and dialogs of a live app.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<serde_json::Value>,
    #[serde(skip)]
    notable_event_lines: Vec<Line>,
}

impl Explanation {
    /// If `current_setup` is given, the clauses that it changes are evaluated too.
    pub fn from_run(run: &Run, moment_id: u32, current_setup: Option<&Setup>) -> Result<Self> {
        let context = MomentContext::from_run(run, moment_id)?;
        let head = MomentContext::from_run(run, run.get_head_id())?;
        let (outcome, halt_kind) = head.get_moment().get_outcome();
        let screen = context.build_last_screen();
        let hazards = HazardList::from_run(run, moment_id)?;
        let shows_screen = context.get_failure().is_some() || context.get_moment().get_pause().is_some();
        let lines = Some(&screen).filter(|_| shows_screen).and_then(|screen| screen.read_any_text().ok());
        let notable_events = context.get_moment().iter_app_events().filter(|event| is_notable_event(event));
        let write_report = WriteReport::from_run(run, &context)?;
        Ok(Self {
            outcome,
            halt_kind: halt_kind.map(HaltKind::get_name),
            halted_at: head.find_halt_location(),
            moment: moment_id,
            row_path: context.get_moment().stack.get_row_path(),
            cause: context.find_cause_code(),
            summary: format!("{}{}", write_report.get_summary_prefix(), context.format_summary()),
            candidates: match context.get_failure().map(|failure| &*failure.cause) {
                Some(Cause::TargetAmbiguous { candidates, .. }) => candidates.clone(),
                _ => Vec::new(),
            },
            evidence: ExplanationEvidence {
                judgements: context.build_sections(current_setup),
                screen: lines.iter().flat_map(|text| text.get_lines().to_vec()).collect(),
                display_lines: lines.iter().flat_map(|text| context.list_display_lines(text)).collect(),
                screen_is_from_report: screen.source == ScreenSource::HaltReport
                    && lines.is_some_and(|lines| !lines.is_from_ocr),
                screen_is_before_input: context
                    .get_moment()
                    .has_reported_fact(&crate::engine::ReportedFact::LastFrameMissing),
                reported: context.get_moment().find_reported_error().map(|error| error.text.to_string()),
                events: context.get_moment().iter_app_events().map(build_event_json).collect(),
                notable_event_lines: notable_events
                    .take(MAX_LISTED_EVENTS)
                    .map(|event| format_event_line(event, screen.url.as_deref()))
                    .collect(),
            },
            write_report,
            advice: context.list_advice(),
            related_moments: describe_related_moments(run, &context)?,
            remarks: build_remarks(run, &context, &hazards),
            rejected_rows: RejectedRow::list_rows(run, moment_id)?,
            hazards: hazards.listed,
            heading: context.format_heading(),
        })
    }

    pub fn format_lines(&self) -> Vec<Line> {
        const MAX_LISTED_HAZARDS: usize = 5;
        let indent_line = |line: Line| line.with_prefix(TextRole::Text, "  ");
        let format_block = |title: &str, body: Vec<Line>| match body.is_empty() {
            true => Vec::new(),
            false => [Line::default(), Line::new(TextRole::Accent, title)]
                .into_iter()
                .chain(body.into_iter().map(indent_line))
                .collect(),
        };
        let to_lines = |role, texts: &[String]| texts.iter().map(|text| Line::new(role, text)).collect::<Vec<_>>();
        let evidence = &self.evidence;
        let omitted_count = self.hazards.len().saturating_sub(MAX_LISTED_HAZARDS);
        let mut hazards: Vec<_> = self.hazards[omitted_count..].iter().map(ListedHazard::format_line).collect();
        hazards.extend((omitted_count > 0).then(|| Line::new(TextRole::Muted, format!("and {omitted_count} earlier"))));
        let screen =
            (!evidence.screen.is_empty()).then(|| Line::new(TextRole::Value, evidence.display_lines.join(" │ ")));
        [
            vec![Line::new(TextRole::Strong, &self.summary), self.heading.clone()],
            format_block("Rejected rows", self.rejected_rows.iter().map(RejectedRow::format_line).collect()),
            format_block(
                "Candidates",
                self.candidates.iter().map(|candidate| Line::new(TextRole::Text, candidate.to_string())).collect(),
            ),
            format_block("Writes", self.write_report.format_lines()),
            format_block("Evidence", evidence.judgements.iter().flat_map(Section::format_lines).collect()),
            format_block(
                if evidence.screen_is_before_input {
                    "On screen before the input (the run's after-frame is a copy of an earlier one)"
                } else if evidence.screen_is_from_report {
                    "On screen, as the report read it after the halt"
                } else {
                    "On screen"
                },
                Vec::from_iter(screen),
            ),
            format_block("What the app did", evidence.notable_event_lines.clone()),
            format_block("Hazards", hazards),
            format_block("Path to this moment", to_lines(TextRole::Text, &self.related_moments)),
            format_block("What to try", to_lines(TextRole::Text, &self.advice)),
            format_block("OpenAdapt's message", to_lines(TextRole::Muted, evidence.reported.as_slice())),
            format_block("Also", to_lines(TextRole::Text, &self.remarks)),
        ]
        .concat()
    }
}

/// Returns remarks on the run, its approvals and any incomplete evidence.
fn build_remarks(run: &Run, context: &MomentContext, hazards: &HazardList) -> Vec<String> {
    let mut remarks: Vec<_> = run.get_remarks().iter().map(|remark| format!("About this run: {remark}.")).collect();
    remarks.extend(
        run.get_fork().forced.then(|| "A verdict on this fork was forced, so it shows what might happen.".to_owned()),
    );
    remarks.extend((hazards.unscanned_count > 0).then(|| {
        format!(
            "The frames of {} were not searched for hazards; `why --at N` reads one.",
            format_count(hazards.unscanned_count, "earlier moment")
        )
    }));
    let unresolved_writes =
        run.iter_writes().filter(|(_, write)| write.result.is_none() && write.disposition == WriteDisposition::Sent);
    remarks.extend(unresolved_writes.map(|(write_id, write)| {
        format!("The input of {} was in flight when the run terminated: outcome unknown (write {write_id}). It is not sent again without consent.", write.step)
    }));
    let is_previous_answer = |approval: &crate::run::Approval| {
        !approval.is_decline() && (approval.state == context.get_moment().state || approval.listing_setup.is_some())
    };
    if context.get_moment().is_awaiting_answer()
        && context.setup.options.backend.is_live()
        && run.get_approvals().iter().any(is_previous_answer)
    {
        remarks.push("An earlier answer does not cover this: an answer counts for one row, and not after a rewind or a change to what it approved.".to_owned());
    }
    remarks.extend(
        run.get_approvals()
            .iter()
            .rev()
            .take(5)
            .rev()
            .map(|approval| super::format_approval_line(approval).to_string()),
    );
    let read_error = context
        .build_reader_after()
        .filter(|reader| {
            context.get_moment().get_last_screen().get_ui_snapshot().is_none() && !reader.has_cached_page()
        })
        .and_then(|reader| reader.find_read_error());
    remarks.extend(read_error.map(|read_error| format!("Incomplete evidence: {}.", read_error.get_message())));
    remarks
}

impl MomentContext {
    /// Returns the state that caused the halt, or `None` if the run was refused or reached its end.
    pub fn find_halted_state(&self) -> Option<&Name> {
        let moment = self.get_moment();
        let (_, kind) = moment.get_outcome();
        let check_id = moment.get_halt().and_then(|failure| failure.check_id);
        kind.filter(|kind| !matches!(kind, HaltKind::RolledBack | HaltKind::RowsRejected))
            .and_then(|_| check_id.map_or(moment.state.as_ref(), |check_id| moment.get_check_owner(check_id)))
    }

    fn find_halt_location(&self) -> Option<HaltLocation> {
        let moment = self.get_moment();
        let state = self.find_halted_state()?;
        let depth = moment
            .stack
            .frames
            .iter()
            .rposition(|frame| frame.caller == *state && Some(state) != moment.state.as_ref());
        Some(HaltLocation {
            step: moment.step.clone().filter(|_| moment.status == Some(StepStatus::Failed)),
            state: Some(state.clone()).filter(|_| !self.setup.program.is_linear),
            row_index: moment.stack.get_row_path_at(depth.unwrap_or(moment.stack.frames.len())).get_innermost_index(),
        })
    }

    /// Formats the row's path and the row count of the outermost loop, such as `row 3.2 of 15`.
    pub fn format_row_position(&self) -> Option<String> {
        let row = self.get_scope().iter_rows().next()?;
        Some(format!(
            "row {} of {}",
            self.get_moment().stack.get_row_path(),
            self.setup.get_worklist(&row.relation).map_or(0, |rows| rows.len()).max(row.index as usize + 1)
        ))
    }

    /// Formats the moment's id, row, state, intent and status.
    pub fn format_heading(&self) -> Line {
        let intent = self
            .get_state()
            .and_then(|state| state.get_step())
            .map(|step| step.intent.to_string())
            .filter(|intent| intent != self.get_state_name());
        let parts: Vec<_> = [
            Some(format!("#{}", self.moment_id)),
            self.format_row_position(),
            Some(self.get_state_name().to_owned()),
            intent,
        ]
        .into_iter()
        .flatten()
        .collect();
        let (role, label) = format_moment_status(self.get_moment());
        Line::new(TextRole::Muted, parts.join(" · "))
            .with_span(TextRole::Muted, if label.is_empty() { "" } else { " · " })
            .with_span(role, label)
    }
}
