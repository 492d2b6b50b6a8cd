//! The text of the Guards pane.

use super::blocks::{add_block, format_heading};
use crate::analysis::{MomentContext, Section, build_preview, format_fix_advice};
use crate::base::{Line, TextRole};
use crate::debugger::edit_review::EditReview;
use crate::debugger::queries::evaluate_predicate;
use crate::debugger::session::Debugger;
use crate::engine::Pause;

pub(super) fn build_guards_pane(debugger: &Debugger, context: &MomentContext, sections: &[Section]) -> Vec<Line> {
    let moment = context.get_moment();
    let mut lines = Vec::new();
    for section in sections {
        lines.extend((!lines.is_empty()).then(Line::default).into_iter().chain(section.format_lines()));
        let fixes = if section.cause && section.edited.is_empty() {
            format_fix_advice(&context.list_fixes())
        } else {
            Vec::new()
        };
        lines.extend(fixes.into_iter().map(|fix| Line::new(TextRole::Accent, fix).with_prefix(TextRole::Accent, "» ")));
    }
    if matches!(
        moment.get_pause(),
        Some(Pause::PriorWrite(_) | Pause::OutOfSync | Pause::TargetProposed | Pause::Unapproved)
    ) {
        let advice = context
            .list_advice()
            .into_iter()
            .map(|advice| Line::new(TextRole::Accent, advice).with_prefix(TextRole::Accent, "» "));
        lines.splice(
            ..0,
            [Line::new(TextRole::Warning, context.format_summary()).with_prefix(TextRole::Warning, "! ")]
                .into_iter()
                .chain(advice)
                .chain([Line::default()]),
        );
    } else if context.get_failure().is_some() && !sections.iter().any(|section| section.cause) {
        lines.splice(
            ..0,
            [Line::new(TextRole::Bad, context.format_summary()).with_prefix(TextRole::Bad, "✗ "), Line::default()],
        );
    } else if lines.is_empty() && moment.state.is_some() {
        lines.push(Line::new(TextRole::Muted, "Nothing was evaluated in this moment."));
    }
    add_block(
        &mut lines,
        format_heading("hazards"),
        context.list_hazards().into_iter().map(|hazard| {
            Line::new(TextRole::Warning, hazard.get_kind().get_name())
                .with_span(TextRole::Text, format!(" {}", hazard.format_message()))
                .with_prefix(TextRole::Warning, "! ")
        }),
    );
    add_block(
        &mut lines,
        format_heading("watches"),
        debugger
            .breakpoints
            .get_watches()
            .iter()
            .flat_map(|predicate| evaluate_predicate(debugger, context, predicate).format_lines()),
    );
    let machine = if debugger.is_at_head() { debugger.run.relocate_head_position(&debugger.setup).ok() } else { None };
    if let Some(machine) = machine.filter(|_| moment.stop.is_none()) {
        let title = Line::new(TextRole::Accent, format!("next: {}", machine.next_state.as_deref().unwrap_or_default()))
            .with_annotation(TextRole::Accent, "preview");
        add_block(
            &mut lines,
            title,
            build_preview(
                &debugger.setup,
                &machine,
                &context.attach_frame_reader(moment.get_last_screen(), &debugger.setup, true),
            )
            .iter()
            .flat_map(Section::format_lines)
            .map(|line| line.with_tree_prefix("┊ ", "┊ ")),
        );
    }
    [format_review_lines(&debugger.review), lines].concat()
}

/// Returns the lines of `review` for the top of the pane.
fn format_review_lines(review: &EditReview) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(divergence) = review.get_divergence() {
        let role = divergence.get_verdict_label().0;
        lines.push(Line::new(role, divergence.format_sentence()).with_prefix(role, "✎ "));
    }
    let warnings = review.get_safety_warnings().iter().take(3);
    lines.extend(warnings.map(|warning| Line { annotation: Vec::new(), ..warning.format_line() }));
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    lines
}
