//! Short descriptions of moments, inputs, values and records.

use crate::base::text::{format_count, format_list, quote_text};
use crate::base::{ForkId, Line, Name, TextRole};
use crate::engine::{
    AssignmentSource, Fact, Input, Moment, Pause, Record, RecordValue, ReportedFact, RunOutcome, Scope, Secrets,
    StepStatus, Stop, Truth, ValueOrigin,
};
use crate::ledger::{Write, WriteDisposition};
use crate::program::StateKind;
use crate::run::{Approval, BackendOptions, RunSummary, Setup};

/// Describes where the value of `name` in `scope` comes from. Returns an empty string if it has no value.
pub fn format_origin(scope: &Scope, name: &str) -> String {
    let Some((_, origin, depth)) = scope.trace_value(name) else { return String::new() };
    match origin {
        ValueOrigin::Example => "example".to_owned(),
        ValueOrigin::Default => "default".to_owned(),
        ValueOrigin::RunInput => "given".to_owned(),
        ValueOrigin::Row(_) => scope.to_outer_scope(depth).get_row_path().format_label("", ""),
        ValueOrigin::Assigned(AssignmentSource::Decision) => "decided".to_owned(),
        ValueOrigin::Assigned(AssignmentSource::User) => "user-set".to_owned(),
    }
}

pub(super) fn format_selector(selector: &[(Name, Name)]) -> String {
    selector.iter().map(|(field, value)| format!("{field}={}", quote_text(value))).collect::<Vec<_>>().join(", ")
}

pub fn format_record(record: &Record) -> String {
    let format_field = |(field, value): &(Name, RecordValue)| match value {
        RecordValue::Text(text) => format!("{field}={}", quote_text(&Secrets::mask_concealed_text(text))),
        other => format!("{field}={}", other.to_text()),
    };
    record.0.iter().map(format_field).collect::<Vec<_>>().join("  ")
}

pub fn format_input(input: &Input) -> String {
    match input {
        Input::Click(target) => format!("click {}", quote_text(target)),
        Input::DoubleClick(target) => format!("double-click {}", quote_text(target)),
        Input::RightClick(target) => format!("right-click {}", quote_text(target)),
        Input::Drag { from, to } => format!("drag {} to {}", quote_text(from), quote_text(to)),
        Input::Type { secret: Some(_), .. } => format!("type {}", Secrets::MASK),
        Input::Type { text, .. } => format!("type {}", quote_text(text)),
        Input::Key(key) => format!("press {key}"),
        Input::Scroll { dx, dy } => format!("scroll {dx},{dy}"),
        Input::Other(description) => description.to_string(),
        Input::Switch(surface) => format!("switch to {surface}"),
        Input::Request { request_line: line, status } => {
            format!("API request {line}{}", status.map(|status| format!(" ({status})")).unwrap_or_default())
                .trim_end()
                .to_owned()
        }
    }
}

/// Describes the actions of `moment`.
pub fn describe_moment(moment: &Moment, setup: &Setup) -> String {
    let Some(id) = &moment.state else { return "the start".to_owned() };
    let kind = setup.program.get_state(id).map(|state| &state.kind);
    let describe_fact = |fact: &Fact| match fact {
        Fact::Sent { input, .. } if setup.options.backend == BackendOptions::Dry => {
            Some(format!("would {}", format_input(input)))
        }
        Fact::Sent { input, failed } => Some(format_input(input) + if *failed { " (reported an error)" } else { "" }),
        Fact::Deduplicated { write_number: write, .. } => {
            Some(format!("write {write} was already sent, and is not repeated"))
        }
        Fact::RowRejected(_) => Some("the row is rejected".to_owned()),
        Fact::RowDeduplicated => Some("the whole row is skipped".to_owned()),
        Fact::Read { field, value, .. } => Some(format!("read {field} as {}", quote_text(value))),
        Fact::ModelCalled(advice) => {
            Some(advice.get_chosen_control().map_or("the model abstained".to_owned(), |control| {
                format!("the model picked {}", quote_text(&control.label))
            }))
        }
        Fact::Answered(option) => Some(format!("answer {option}")),
        Fact::Resolved { rung, healed: true, .. } => Some(format!("healed by {rung}")),
        Fact::Compensated { deleted_count: deleted } => {
            Some(format!("compensation deleted {}", format_count(*deleted, "record")))
        }
        Fact::Handled(failure) => Some(failure.get_halt_kind().get_name().to_owned()),
        Fact::Transitioned { from, to }
            if from != id
                || moment.find_handled_failure().is_some()
                || setup.program.get_state(id).is_some_and(|state| state.edges.len() > 1) =>
        {
            Some(format!("→ {to}"))
        }
        Fact::NextRow(_) => Some(moment.machine_after.stack.get_row_path().format_label("next: ", "")),
        _ => None,
    };
    let get_separator = |fact: &Fact| if matches!(fact, Fact::Transitioned { .. }) { " " } else { ", " };
    let parts: Vec<_> =
        moment.facts.iter().filter_map(|fact| Some((get_separator(fact), describe_fact(fact)?))).collect();
    let prefix = match (kind, moment.status) {
        _ if let Some(step_id) = moment.find_form_step() => Some(format!("replaced by the form request of {step_id}")),
        (_, Some(StepStatus::Skipped)) => Some("its guard is unmet".to_owned()),
        (_, Some(StepStatus::Omitted)) => Some("an equal write was confirmed earlier".to_owned()),
        _ if !moment.has_sent_input() && moment.iter_write_numbers().next().is_some() => None,
        (Some(StateKind::Terminal { outcome, reason }), _) if reason.is_empty() => {
            Some(outcome.get_keyword().to_owned())
        }
        (Some(StateKind::Terminal { reason, .. }), _) => Some(reason.to_string()),
        (Some(StateKind::Call(subflow)), _) => Some(format!("call {subflow}")),
        (Some(StateKind::Loop(spec)), _) => setup
            .get_worklist(&spec.relation)
            .map(|rows| format!("{} of {}", format_count(rows.len(), "row"), spec.relation)),
        (Some(StateKind::Decision(decision)), _) if parts.is_empty() => Some(decision.question.to_string()),
        // The run saved only the frames of this step, and no result.
        (Some(StateKind::Action(step)), None) if moment.has_reported_fact(&ReportedFact::ResultMissing) => {
            Some(format!("may have been sent: {}", step.intent))
        }
        (Some(StateKind::Action(step)), status)
            if !moment.has_sent_input()
                && status != Some(StepStatus::Ok)
                && (status.is_some() || moment.stop.is_some()) =>
        {
            Some(format!("not sent: {}", step.intent))
        }
        (Some(StateKind::Action(step)), _) if !moment.has_sent_input() => Some(step.intent.to_string()),
        _ => None,
    };
    let restored = moment.facts.iter().filter_map(|fact| {
        if let Fact::Restored(method) = fact { Some(format!("app restored ({method})")) } else { None }
    });
    let mut parts = restored.chain(prefix).map(|part| (", ", part)).chain(parts);
    let first_part = parts.next().map(|(_, part)| part).unwrap_or_default();
    parts.fold(first_part, |description, (separator, part)| description + separator + &part)
}

/// Returns a short label for the status of `moment`, and its text role.
pub fn format_moment_status(moment: &Moment) -> (TextRole, String) {
    let (role, label) = match (&moment.stop, moment.status) {
        (Some(Stop::Halt(_)), _) if moment.get_outcome().0 == RunOutcome::Escalate => (TextRole::Bad, "escalated"),
        (Some(Stop::Halt(failure)), _) => {
            return (TextRole::Bad, format!("halted: {}", failure.get_halt_kind().get_name()));
        }
        (Some(Stop::Pause(Pause::Decision)), _) => (TextRole::Unknown, "awaits a decision"),
        (Some(Stop::Pause(Pause::Undecided(_) | Pause::PastRecording)), _) => (TextRole::Unknown, "undecided"),
        (Some(Stop::Pause(Pause::Hazard)), _) => (TextRole::Warning, "paused on hazard"),
        (Some(Stop::Pause(Pause::Interrupted)), _) => (TextRole::Unknown, "interrupted"),
        (Some(Stop::Pause(Pause::Retry)), _) => (TextRole::Unknown, "retry pending"),
        (Some(Stop::Pause(Pause::BeforeInput)), _) => (TextRole::Accent, "before input"),
        (Some(Stop::Pause(Pause::PriorWrite(_))), _) => (TextRole::Warning, "needs consent"),
        (Some(Stop::Pause(Pause::TargetProposed | Pause::Unapproved)), _) => (TextRole::Warning, "needs approval"),
        (Some(Stop::Pause(Pause::OutOfSync)), _) => (TextRole::Warning, "out of sync"),
        (Some(Stop::Success), _) => (TextRole::Good, "succeeded"),
        _ if moment.find_rejection().is_some() => (TextRole::Warning, "rejected"),
        _ if moment.find_handled_failure().is_some() => (TextRole::Warning, "handled"),
        (_, Some(StepStatus::Skipped)) => (TextRole::Muted, "skipped"),
        (_, Some(StepStatus::Omitted)) => (TextRole::Warning, "omitted"),
        (_, Some(StepStatus::Deduplicated)) => (TextRole::Accent, "skipped: already sent"),
        (_, Some(_)) => (TextRole::Good, "ok"),
        _ => (TextRole::Muted, ""),
    };
    (role, label.to_owned())
}

/// Formats a write to a live app as a list item.
pub fn format_write_line(write_id: u32, write: &Write) -> Line {
    let row = write.get_row_path().format_label("", "  ");
    let values = format_list(write.list_display_values().into_iter().map(|value| quote_text(value)));
    let role = match write.get_verdict() {
        _ if write.disposition != WriteDisposition::Sent => TextRole::Muted,
        Some(Truth::True) => TextRole::Good,
        _ => TextRole::Warning,
    };
    Line::new(TextRole::Text, format!("{row}{}  ", write.step))
        .with_span(role, write.format_status())
        .with_span(TextRole::Muted, format!("  {values}").trim_end())
        .with_prefix(TextRole::Strong, &format!("write {write_id}  "))
}

/// Returns a short label for the outcome of a stored run, and its text role.
pub fn format_run_outcome(run: &RunSummary) -> (TextRole, String) {
    match (run.outcome, &run.halt_kind) {
        (RunOutcome::Success, _) => (TextRole::Good, "succeeded".to_owned()),
        (RunOutcome::Halt, Some(kind)) => (TextRole::Bad, format!("halted: {kind}")),
        (RunOutcome::Escalate, _) => (TextRole::Bad, "escalated".to_owned()),
        _ if run.format == 0 => (TextRole::Unknown, "no summary".to_owned()),
        _ => (TextRole::Unknown, "unfinished".to_owned()),
    }
}

/// Formats a stored run as a list item.
pub fn format_run_line(run: &RunSummary) -> Line {
    let (role, outcome) = format_run_outcome(run);
    let fork = if run.fork > ForkId::FIRST { format!(" on fork {}", run.fork) } else { String::new() };
    let line = Line::new(TextRole::Muted, format!("{}  ", run.run))
        .with_span(TextRole::Strong, format!("{:<18}", run.program))
        .with_span(TextRole::Muted, format!(" {:<9}", run.backend));
    let declined = run.declined_by.as_ref().map(|approver| format!("  declined by {approver}"));
    let question = run.question.as_ref().map(|question| format!("  {question}"));
    line.with_span(role, outcome)
        .with_span(TextRole::Muted, format!(" at #{}{fork}", run.moments))
        .with_span(TextRole::Warning, declined.or(question).unwrap_or_default())
}

pub fn format_approval_line(approval: &Approval) -> Line {
    let approver_role = approval.role.as_ref().map(|approver_role| format!(" as {approver_role}")).unwrap_or_default();
    let details = approval
        .evidence
        .iter()
        .map(|(id, value)| format!("; {id}: {value}"))
        .chain(approval.note.as_ref().map(|note| format!("; {}", quote_text(note))));
    Line::new(
        TextRole::Strong,
        format!("{}{approver_role} {} {}", approval.by, approval.verdict.get_name(), format_list(&approval.options))
            .trim_end(),
    )
    .with_span(
        TextRole::Text,
        format!(" at #{} of fork {}{}", approval.moment, approval.fork, details.collect::<String>()),
    )
    .with_span(TextRole::Muted, format!("; {}, program {}", approval.at, approval.digest.get(..12).unwrap_or_default()))
}
