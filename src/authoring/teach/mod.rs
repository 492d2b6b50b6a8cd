//! Builds and validates a program patch from the actions that a user demonstrated at a halt.

mod action;
mod patch;

use std::sync::Arc;

pub use self::action::TaughtAction;
use self::patch::{PatchKind, PatchWriter};
use super::screen_marker::find_screen_marker;
use crate::analysis::{MomentContext, align_sequences};
use crate::base::text::{format_count, quote_text};
use crate::base::{Error, ErrorKind, Line, Name, Result, TextRole};
use crate::engine::{Cause, ResumePoint, Screen};
use crate::program::{EditedProgram, Program, ProgramEditor, State, StateKind};
use crate::run::{Run, Setup};
use crate::verification::{ReplayCheck, SafetyWarningKind, list_safety_warnings};

/// The number of each run's latest moments whose screens serve as negative examples for the marker.
const MAX_SAMPLED_MOMENTS: u32 = 400;

pub struct PatchProposer<'a> {
    pub run: &'a Run,
    pub setup: &'a Arc<Setup>,
    pub actions: &'a [TaughtAction],
    /// The app's current screen. `remaining_failure` is the reason why the halted step would still fail on it.
    pub screen: Arc<Screen>,
    pub remaining_failure: Option<String>,
    pub other_runs: &'a [(String, Run)],
}

pub struct PatchProposal {
    /// `None` if the proposal cannot be accepted.
    pub edited: Option<EditedProgram>,
    pub lines: Vec<Line>,
    pub summary: String,
    pub failed_checks: Vec<String>,
}

/// Formats one line for each interstitial and each state.
fn format_outline(program: &Program) -> Vec<String> {
    let format_state = |state: &State| {
        let edges = state.edges.iter().map(|edge| {
            edge.guard
                .as_ref()
                .map_or(format!("  → {}", edge.target), |guard| format!("  if {guard} → {}", edge.target))
        });
        let description = match &state.kind {
            StateKind::Action(step) => format!("{}{}", step.intent, if step.is_write() { " (write)" } else { "" }),
            StateKind::Terminal { outcome, .. } => outcome.get_keyword().to_owned(),
            _ => String::new(),
        };
        format!(
            "{}: {description}{}{}",
            state.id,
            edges.collect::<String>(),
            state.handler.as_ref().map(|handler| format!("  on failure → {handler}")).unwrap_or_default()
        )
    };
    let interstitials = program
        .interstitials
        .iter()
        .map(|interstitial| format!("before any step, if {}: dismiss it", interstitial.detect));
    interstitials.chain(program.states.values().map(format_state)).collect()
}

fn format_outline_diff(old: &Program, new: &Program) -> Vec<Line> {
    let old = format_outline(old);
    let new = format_outline(new);
    let format_pair = |pair: [Option<usize>; 2]| match pair {
        [Some(removed), None] => Some(Line::new(TextRole::Bad, &old[removed]).with_prefix(TextRole::Bad, "- ")),
        [None, Some(added)] => Some(Line::new(TextRole::Good, &new[added]).with_prefix(TextRole::Good, "+ ")),
        _ => None,
    };
    align_sequences(&old, &new).into_iter().filter_map(format_pair).collect()
}

impl PatchProposer<'_> {
    fn choose_patch_kind(&self, halt: &MomentContext, state: &State) -> Result<PatchKind> {
        let is_dismissal = matches!(self.actions, [TaughtAction::Click(_, false)])
            || matches!(self.actions, [TaughtAction::Press(key)] if key == "Escape");
        match (halt.get_moment().resume_point, halt.get_failure()) {
            _ if self.actions.is_empty() => {
                Err(Error::new(ErrorKind::InvalidState, "no action has been demonstrated yet")
                    .with_hint("`pick` a control, `type` or `press` a key"))
            }
            (ResumePoint::Start, _) if state.get_step().is_some() && is_dismissal => Ok(PatchKind::Interstitial),
            (ResumePoint::Start, _) if state.get_step().is_some() || matches!(state.kind, StateKind::Branch) => {
                Ok(PatchKind::Branch)
            }
            // Once an interstitial names the dialog, the step no longer halts at it.
            (ResumePoint::Checks { .. }, Some(failure))
                if matches!(
                    (&*failure.cause, self.actions),
                    (Cause::ForeignWindow(_), [TaughtAction::Click(_, false)])
                ) && state.get_step().is_some_and(|step| !step.is_write()) =>
            {
                Ok(PatchKind::Interstitial)
            }
            (ResumePoint::Checks { .. }, Some(failure))
                if failure.get_halt_kind().is_catchable(self.setup.inputs.policy) && state.handler.is_none() =>
            {
                Ok(PatchKind::Handler)
            }
            _ => Err(Error::new(
                ErrorKind::InvalidState,
                format!("no handler could catch this halt of {}, so the taught steps cannot be inserted", state.id),
            )
            .with_hint("fix the program with `edit`")),
        }
    }

    /// Finds text that is on the last screen of every run that halted at `state`, and on no other sampled screen.
    fn find_halt_marker(&self, state: &State) -> Result<Name> {
        let mut halt_screens = Vec::new();
        let mut normal_screens = vec![self.run.get_frames().attach_blocking_reader(&self.screen, self.setup)];
        for run in [self.run].into_iter().chain(self.other_runs.iter().map(|(_, run)| run)) {
            let head = run.get_head();
            let mut distinct_screens = Vec::<Arc<Screen>>::new();
            if head.moment.get_halt().is_some() && head.moment.state.as_ref() == Some(&state.id) {
                halt_screens.push(run.get_frames().attach_blocking_reader(head.moment.get_last_screen(), self.setup));
            }
            // The halt screen has been displayed since the last input, so only screens before that input are normal.
            let mut is_normal_screen = head.moment.get_halt().is_none();
            for moment_id in (run.get_head_id().saturating_sub(MAX_SAMPLED_MOMENTS)..=run.get_head_id()).rev() {
                let moment = &run.load_entry(moment_id)?.moment;
                let screens = [
                    is_normal_screen.then(|| moment.get_last_screen()),
                    moment.has_sent_input().then(|| moment.get_screen_before_action()),
                ];
                distinct_screens.extend(
                    screens
                        .into_iter()
                        .flatten()
                        .filter(|screen| screen.name.is_some() && !distinct_screens.contains(screen))
                        .cloned()
                        .collect::<Vec<_>>(),
                );
                is_normal_screen |= moment.has_sent_input();
            }
            normal_screens.extend(
                distinct_screens.iter().map(|screen| run.get_frames().attach_blocking_reader(screen, self.setup)),
            );
        }
        let scope = self.setup.build_scope(&self.run.get_head().moment.stack);
        let values: Vec<_> =
            scope.list_names().into_iter().filter_map(|name| scope.get_value(name).map(Name::from)).collect();
        find_screen_marker(&halt_screens, &normal_screens, &values).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "no text distinguishes the halting screen from the successful runs' screens and the current one",
            )
            .with_hint("continue until the app has left that screen; if it has, write the guard yourself")
        })
    }

    /// Returns the id of the first moment of `run` that diverges under `setup` and a description, or `u32::MAX`.
    fn find_first_divergence(run: &Run, setup: &Setup) -> Result<(u32, Option<String>)> {
        let mut replay_check =
            ReplayCheck::new(run, &Arc::new(run.load_setup(run.get_head().setup_id)?.with_program(setup)))?;
        replay_check.run_to_completion(run)?;
        Ok(replay_check
            .divergence
            .map_or((u32::MAX, None), |divergence| (divergence.moment, Some(divergence.format_sentence()))))
    }

    /// Returns, for each check on the patch, whether it passed and its message.
    fn validate_patch(&self, patched: &Setup, state: &State, kind: PatchKind) -> Result<Vec<(bool, String)>> {
        let is_harmless = self.run.is_free_of_side_effects(self.run.get_head_id())?;
        let (retries, warnings): (Vec<_>, Vec<_>) =
            list_safety_warnings(&self.setup.program, &patched.program, &self.run.find_writing_states())
                .into_iter()
                .partition(|warning| warning.kind == SafetyWarningKind::Retry && is_harmless);
        let mut checks: Vec<_> =
            warnings.iter().map(|warning| (false, format!("The safety gate: {}.", warning.message))).collect();
        checks.extend(checks.is_empty().then(|| match retries.first() {
            Some(retry) => (
                true,
                format!(
                    "The safety gate: {}. On this screen the first try sent no request and changed no record.",
                    retry.message
                ),
            ),
            None => (true, "The safety gate has no concerns.".to_owned()),
        }));
        let current_run = ("this run, up to its halt".to_owned(), self.run);
        for (name, run) in
            [current_run].into_iter().chain(self.other_runs.iter().map(|(name, run)| (name.clone(), run)))
        {
            let (old_divergence_id, _) = Self::find_first_divergence(run, self.setup)?;
            let (new_divergence_id, sentence) = Self::find_first_divergence(run, patched)?;
            // The moment before the halt chooses the edge to the inserted branch.
            let head = &run.get_head().moment;
            let is_diverted = kind == PatchKind::Branch && head.state.as_ref() == Some(&state.id);
            let end_id = head.get_halt().map_or(u32::MAX, |_| run.get_head_id().saturating_sub(u32::from(is_diverted)));
            checks.push(match sentence.filter(|_| new_divergence_id < old_divergence_id.min(end_id)) {
                Some(sentence) => (false, format!("It changes {name}, which {sentence}.")),
                None => (true, format!("The verdicts stay the same in {name}.")),
            });
        }
        checks.push(
            self.remaining_failure
                .as_ref()
                .map_or((true, format!("{} gets past its halt on the current screen.", state.id)), |failure| {
                    (false, format!("It does not get past the halt yet: {failure}"))
                }),
        );
        Ok(checks)
    }

    pub fn propose_patch(&self) -> Result<PatchProposal> {
        let halt = MomentContext::from_run(self.run, self.run.get_head_id())?;
        let program = &*self.setup.program;
        let state =
            halt.get_moment().state.as_ref().and_then(|id| program.get_state(id)).ok_or_else(|| {
                Error::new(ErrorKind::InvalidState, "the program no longer has the state that halted")
            })?;
        let kind = self.choose_patch_kind(&halt, state)?;
        let marker = self.find_halt_marker(state)?;
        let mut edit = ProgramEditor::from_program(program)?;
        PatchWriter { program, state, marker: &marker, actions: self.actions }.write_patch(kind, &mut edit)?;
        let edited = edit.build_program()?;
        let checks =
            self.validate_patch(&Setup { program: edited.program.clone(), ..(**self.setup).clone() }, state, kind)?;
        let message = match kind {
            PatchKind::Interstitial => format!("{} is dismissed wherever it appears", quote_text(&marker)),
            PatchKind::Branch => {
                format!(
                    "Before {}, {} leads to {}",
                    state.id,
                    quote_text(&marker),
                    format_count(self.actions.len(), "taught step")
                )
            }
            PatchKind::Handler => format!(
                "If {} fails, {} leads to {}, and then its checks run again",
                state.id,
                quote_text(&marker),
                format_count(self.actions.len(), "taught step")
            ),
        };
        let failed_checks: Vec<_> =
            checks.iter().filter(|(has_passed, _)| !has_passed).map(|(_, message)| message.clone()).collect();
        let mut lines = vec![Line::new(TextRole::Strong, format!("{message}.")), Line::default()];
        lines.extend(format_outline_diff(program, &edited.program));
        lines.extend(
            (program.is_linear && !edited.program.is_linear)
                .then(|| Line::new(TextRole::Muted, "The list of steps becomes a graph of the same steps.")),
        );
        lines.push(Line::default());
        lines.extend(checks.iter().map(|(has_passed, message)| {
            Line::new(TextRole::Text, message).with_prefix(
                if *has_passed { TextRole::Good } else { TextRole::Bad },
                if *has_passed { "✓ " } else { "✗ " },
            )
        }));
        lines.extend([
            Line::default(),
            if failed_checks.is_empty() {
                Line::new(TextRole::Accent, "`accept` writes it into the program.")
            } else {
                Line::new(TextRole::Warning, "It cannot be accepted as it is.")
            },
        ]);
        Ok(PatchProposal { edited: failed_checks.is_empty().then_some(edited), lines, summary: message, failed_checks })
    }
}
