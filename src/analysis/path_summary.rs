//! The path of a successful run: its edge choices, skipped steps and verified writes.

use super::MomentContext;
use crate::base::text::{format_count, format_list};
use crate::engine::{Basis, CheckId, Fact, StepStatus, Truth};

const MAX_LISTED_MOMENTS: usize = 4;

/// `contexts` must contain every moment of the run.
pub(super) fn summarize_path(contexts: &[MomentContext]) -> Vec<String> {
    let format_category = |title: &str, describe_item: fn(&MomentContext) -> Option<String>| {
        let items: Vec<_> = contexts
            .iter()
            .filter_map(|context| Some(format!("{} at #{}", describe_item(context)?, context.moment_id)))
            .collect();
        let more =
            items.len().checked_sub(MAX_LISTED_MOMENTS).filter(|more| *more > 0).map(|more| format!("and {more} more"));
        (!items.is_empty())
            .then(|| format!("{title}: {}.", format_list(items.into_iter().take(MAX_LISTED_MOMENTS).chain(more))))
    };
    [
        format_category("Choices", describe_edge_choice),
        format_category("Skipped by their guards", describe_skipped_step),
        format_category("Verified writes", describe_verified_write),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn describe_edge_choice(context: &MomentContext) -> Option<String> {
    let edge = context
        .get_moment()
        .iter_check_results()
        .find(|judgement| matches!(judgement.check_id, CheckId::Edge { .. }))?;
    let source_state = context.get_moment().get_check_owner(edge.check_id)?;
    context.get_moment().facts.iter().find_map(|fact| match fact {
        Fact::Transitioned { from, to } if from == source_state => Some(format!("{from} went to {to}")),
        _ => None,
    })
}

fn describe_skipped_step(context: &MomentContext) -> Option<String> {
    (context.get_moment().status == Some(StepStatus::Skipped)).then(|| context.get_state_name().to_string())
}

/// Only for a scripted app. `WriteReport` lists the writes to a real one.
fn describe_verified_write(context: &MomentContext) -> Option<String> {
    context.setup.script.as_ref()?;
    let moment = context.get_moment();
    let effects = moment.iter_check_results().filter(|judgement| {
        matches!(judgement.check_id, CheckId::Effect(_))
            && judgement.truth == Truth::True
            && !matches!(judgement.basis, Basis::Assumed | Basis::Forced)
    });
    let effect_count =
        Some(effects.count()).filter(|effect_count| *effect_count > 0 && moment.status == Some(StepStatus::Ok))?;
    Some(format!("{} ({})", context.get_state_name(), format_count(effect_count, "effect")))
}
