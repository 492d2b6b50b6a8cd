//! Previous moments that may have caused a moment's result.

use std::collections::BTreeMap;

use super::MomentContext;
use super::duplicate_write::find_duplicate_write;
use super::path_summary::summarize_path;
use crate::base::Result;
use crate::base::text::{format_count, format_list, quote_text};
use crate::engine::{CheckId, Evaluation, Fact, HaltKind, ReportedFact, Rung, StepStatus, Stop, TextPresence};
use crate::run::{MomentFlags, Run};

/// The maximum number of previous moments to search.
const MAX_LOOKBACK_MOMENTS: u32 = 2000;

pub(super) fn describe_related_moments(run: &Run, context: &MomentContext) -> Result<Vec<String>> {
    let first_moment_id = context.moment_id.saturating_sub(MAX_LOOKBACK_MOMENTS).max(1);
    let contexts = (first_moment_id..=context.moment_id)
        .map(|moment_id| MomentContext::from_run(run, moment_id))
        .collect::<Result<Vec<_>>>()?;
    let previous = &contexts[..contexts.len().saturating_sub(1)];
    let descriptions = [
        describe_duplicate_write(run, context),
        describe_omitted_write(context, previous),
        describe_value_choice(context),
        describe_resume(&contexts),
        describe_lost_typing(context, previous),
        describe_geometry_click(&contexts),
        describe_heals(&contexts),
        describe_model_choices(&contexts),
        describe_last_dismissal(&contexts),
        describe_handled_failures(run, context)?,
    ];
    let path_summary = if context.get_moment().stop == Some(Stop::Success) && first_moment_id == 1 {
        summarize_path(&contexts)
    } else {
        Vec::new()
    };
    Ok(descriptions.into_iter().flatten().chain(path_summary).collect())
}

fn format_moment_location(context: &MomentContext) -> String {
    format!("#{}{}", context.moment_id, context.get_moment().stack.get_row_path().format_label(" (", ")"))
}

fn find_refuted_effect(context: &MomentContext) -> Option<CheckId> {
    context.get_failure().filter(|failure| failure.get_halt_kind() == HaltKind::EffectRefuted)?.check_id
}

fn describe_duplicate_write(run: &Run, context: &MomentContext) -> Option<String> {
    let duplicate = find_duplicate_write(run, context.moment_id, context.get_moment(), &context.setup)?;
    let row = duplicate.row_path.format_label(" (", ")");
    Some(format!("#{}{row} wrote a record with identical values, and that one counts too.", duplicate.moment_id))
}

fn describe_omitted_write(context: &MomentContext, previous: &[MomentContext]) -> Option<String> {
    context.get_failure()?;
    let omitted = previous
        .iter()
        .rev()
        .take_while(|other| !other.entry.has_written)
        .find(|other| other.get_moment().status == Some(StepStatus::Omitted))?;
    Some(format!(
        "The write at {} was skipped as already sent, so its form stayed open and filled, and the steps after it acted on that form.",
        format_moment_location(omitted)
    ))
}

/// The summary of a halt at a terminal state has the choice already.
fn describe_value_choice(context: &MomentContext) -> Option<String> {
    let kind = context.get_moment().get_halt()?.get_halt_kind();
    let is_relevant = !matches!(kind, HaltKind::Terminal | HaltKind::Escalate | HaltKind::RowsRejected);
    context.describe_latest_choice(false).filter(|_| is_relevant).map(|choice| choice + ".")
}

fn describe_resume(contexts: &[MomentContext]) -> Option<String> {
    let context = contexts.iter().rfind(|context| context.get_moment().has_reported_fact(&ReportedFact::Resumed))?;
    Some(format!(
        "The run had paused, and was resumed at {} in a new browser, without the previously typed values.",
        format_moment_location(context)
    ))
}

/// Describes text that was typed for a refuted write, but is missing from the frame captured before that write.
fn describe_lost_typing(context: &MomentContext, previous: &[MomentContext]) -> Option<String> {
    find_refuted_effect(context)?;
    let typing = previous.last()?;
    let text = typing.get_moment().find_typed_text()?;
    let lines = context
        .attach_frame_reader(context.get_moment().get_screen_before_action(), &context.setup, false)
        .search_lines(text)
        .ok()
        .filter(|lines| lines.is_from_ocr)?;
    let message = format!(
        "{}, typed at {}, is not on the screen from just before the write.",
        quote_text(text),
        format_moment_location(typing)
    );
    (!text.is_empty() && lines.compute_presence(text) == TextPresence::Absent).then_some(message)
}

/// Describes the latest step that failed after acting on a target that only the geometry rung had resolved.
fn describe_geometry_click(contexts: &[MomentContext]) -> Option<String> {
    let is_geometry_match = |context: &&MomentContext| {
        context.get_moment().has_sent_input()
            && context.find_resolution().is_some_and(|(rung, _)| *rung == Rung::Geometry)
    };
    let context = contexts.iter().filter(is_geometry_match).rfind(|context| context.get_failure().is_some())?;
    Some(format!(
        "The target at {} was located only by geometry: {}.",
        format_moment_location(context),
        context.describe_target_point()?
    ))
}

fn describe_heals(contexts: &[MomentContext]) -> Option<String> {
    let is_healed = |context: &&MomentContext| {
        context.get_moment().facts.iter().any(|fact| matches!(fact, Fact::Resolved { healed: true, .. }))
    };
    let healed: Vec<_> = contexts.iter().filter(is_healed).collect();
    let mut moments_by_rung = BTreeMap::<_, Vec<_>>::new();
    healed.iter().for_each(|context| {
        moments_by_rung
            .entry(context.find_resolution().map(|(rung, _)| rung.get_name()))
            .or_default()
            .push(format!("#{}", context.moment_id))
    });
    let latest = healed.last()?;
    let rung_summary = format_list(
        moments_by_rung.iter().filter_map(|(rung, moments)| Some(format!("by {} at {}", (*rung)?, moments.join(" ")))),
    );
    // A run that has not failed does not wait for the OCR of an earlier frame. `why --at` reads that frame.
    let needs_ocr = matches!(latest.find_resolution(), Some((Rung::Ocr | Rung::Geometry, _)))
        && !latest.build_reader_before().is_some_and(|reader| reader.has_cached_page());
    let is_relevant =
        contexts.last().is_some_and(|last| last.get_failure().is_some() || last.moment_id == latest.moment_id);
    let check = latest.resolve_check(&latest.setup, CheckId::Target).filter(|_| is_relevant || !needs_ocr);
    let evaluation = check.map(|check| latest.evaluate_check(&latest.setup, &check));
    let details = if let Some(Evaluation::Visual(Ok(visual_match))) = evaluation {
        format!(" At #{}: {}.", latest.moment_id, visual_match.format_notes().join("; "))
    } else {
        String::new()
    };
    Some(format!(
        "{} had moved or changed in appearance, and needed a fallback rung: {rung_summary}.{details}",
        format_count(healed.len(), "target")
    ))
}

fn describe_model_choices(contexts: &[MomentContext]) -> Option<String> {
    let choices = contexts.iter().filter(|context| context.get_moment().has_sent_input()).filter_map(|context| {
        Some(format!(
            "{} for {} at {}",
            quote_text(&context.get_moment().find_model_call()?.get_chosen_control()?.label),
            context.get_state_name(),
            format_moment_location(context)
        ))
    });
    Some(format_list(choices))
        .filter(|choices| !choices.is_empty())
        .map(|choices| format!("A model picked {choices}. `fix` at such a moment puts its choice into the program."))
}

fn describe_last_dismissal(contexts: &[MomentContext]) -> Option<String> {
    let find_cleared_index = |context: &MomentContext| {
        context
            .get_moment()
            .iter_check_results()
            .find_map(|judgement| if let CheckId::Clearance(index) = judgement.check_id { Some(index) } else { None })
    };
    let (context, index) = contexts.iter().rev().find_map(|context| Some((context, find_cleared_index(context)?)))?;
    let name = context
        .setup
        .program
        .interstitials
        .get(index as usize)
        .map(|interstitial| format!(" {}", quote_text(&interstitial.name)));
    Some(format!("The interstitial{} was dismissed at {}.", name.unwrap_or_default(), format_moment_location(context)))
}

fn describe_handled_failures(run: &Run, context: &MomentContext) -> Result<Option<String>> {
    let mut handled_ids: Vec<_> = run.iter_flagged_moments(MomentFlags::HANDLED, ..context.moment_id).collect();
    if context.get_moment().machine_after.rejected_row_count > 0 {
        handled_ids.retain(|id| run.load_entry(*id).is_ok_and(|entry| entry.moment.find_rejection().is_none()));
    }
    let latest = handled_ids.last().map(|latest| MomentContext::from_run(run, *latest)).transpose()?;
    Ok(latest.map(|latest| {
        format!(
            "Handlers caught {}; the latest at #{}: {}",
            format_count(handled_ids.len(), "failure"),
            latest.moment_id,
            latest.format_summary()
        )
    }))
}
