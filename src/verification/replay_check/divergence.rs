//! Compares a replayed moment with the recorded one, and describes their differences.

use std::sync::Arc;

use serde::Serialize;

use super::edit_impact::EditImpact;
use crate::analysis::{Clause, MomentContext, Section, format_input};
use crate::backends::{EvidenceGap, ReplayedMoment};
use crate::base::{Line, Name, Result, RowPath, TextRole};
use crate::engine::{Basis, CheckId, HaltKind, Moment, Pause, StepStatus, Stop, Truth, VerifierKind};
use crate::program::VerificationTier;
use crate::run::{MomentEntry, Run};
use crate::verification::pairing::has_same_action;

/// The first moment whose outcome would differ, or cannot be determined from the recorded evidence.
#[derive(Debug, Clone, Serialize)]
pub struct Divergence {
    #[serde(skip)]
    pub is_certain: bool,
    /// True if the recorded run halted at this moment, and what halted it no longer would.
    #[serde(skip)]
    pub is_halt_resolved: bool,
    pub moment: u32,
    pub step: Option<Name>,
    pub state: Option<Name>,
    #[serde(flatten, serialize_with = "RowPath::serialize_with_index")]
    pub row_path: RowPath,
    pub recorded: String,
    pub now: String,
    pub summary: String,
    /// The id of the moment to rewind to, so that only the part that differs is executed again.
    #[serde(skip)]
    pub rewind_to: u32,
    /// The recorded and the new verdicts, in two columns.
    #[serde(skip)]
    pub lines: Vec<Line>,
}

pub enum ReplayResult {
    Same,
    Differs,
    Unknown(String),
}

pub struct MomentComparison<'a> {
    pub run: &'a Run,
    pub moment_id: u32,
    pub recorded: &'a Moment,
    pub replayed: &'a ReplayedMoment,
    pub impact: &'a EditImpact,
}

fn format_check_name(check_id: CheckId) -> String {
    match check_id {
        CheckId::Guard => "the guard".to_owned(),
        CheckId::Wait => "the wait".to_owned(),
        CheckId::Target | CheckId::DragEnd | CheckId::ScrollGoal => "the target".to_owned(),
        CheckId::Store => "the reading of the records".to_owned(),
        CheckId::Expect(index) => format!("postcondition {}", index + 1),
        CheckId::Effect(index) => format!("effect {}", index + 1),
        CheckId::Edge { index, .. } => format!("the guard of edge {}", index + 1),
        CheckId::Detect(_) | CheckId::Dismiss(_) | CheckId::Clearance(_) => "an interstitial's test".to_owned(),
    }
}

/// Describes the outcome of `moment`.
fn describe_outcome(moment: &Moment) -> String {
    let format_destination = || {
        let row_path = Some(moment.machine_after.stack.get_row_path());
        let row_path = row_path.filter(|row_path| *row_path != moment.stack.get_row_path()).unwrap_or_default();
        format!(
            "on to {}{}",
            moment.machine_after.next_state.as_deref().unwrap_or_default(),
            row_path.format_label(" in ", "")
        )
    };
    match (&moment.stop, moment.find_handled_failure(), moment.status) {
        (Some(Stop::Success), ..) => "the run succeeds".to_owned(),
        (Some(Stop::Halt(failure)), ..) if failure.get_halt_kind() == HaltKind::Escalate => "escalates".to_owned(),
        (Some(Stop::Halt(failure)), ..) => format!("halts ({})", failure.get_halt_kind().get_name()),
        (Some(Stop::Pause(_)), ..) => crate::analysis::format_moment_status(moment).1,
        (_, Some(failure), _) => {
            format!("fails ({}), and goes {}", failure.get_halt_kind().get_name(), format_destination())
        }
        (.., Some(StepStatus::Skipped)) => format!("is skipped, and goes {}", format_destination()),
        (.., Some(StepStatus::Omitted)) => format!("is omitted, and goes {}", format_destination()),
        _ => format!("goes {}", format_destination()),
    }
}

impl MomentComparison<'_> {
    /// Returns the check that made the recorded moment fail or be skipped, if the replay passes or omits that check.
    fn find_resolved_cause(&self) -> Option<CheckId> {
        let recorded = self.recorded;
        let replayed = &self.replayed.moment;
        let cause = if recorded.status == Some(StepStatus::Skipped) {
            CheckId::Guard
        } else {
            recorded.find_failure()?.check_id?
        };
        let is_removed = || {
            let is_preceding_check = |undecided_id: CheckId| {
                matches!(undecided_id, CheckId::Detect(_) | CheckId::Clearance(_) | CheckId::Guard)
            };
            self.impact.new_setup.resolve_check(replayed, cause).is_none()
                && replayed.get_undecided_check().is_none_or(|undecided_id| !is_preceding_check(undecided_id))
        };
        let is_true = replayed.find_check_result(cause).map(|judgement| judgement.truth == Truth::True);
        let is_last_check =
            matches!(cause, CheckId::Effect(_)) && replayed.find_failure().is_none() && replayed.get_pause().is_none();
        ((matches!(cause, CheckId::Guard | CheckId::Wait) || is_last_check) && is_true.unwrap_or_else(is_removed))
            .then_some(cause)
    }

    /// Whether `replay` has the recorded moment's outcome. `has_new_ids` is true if it uses the new program's ids.
    fn is_reproduced_by(&self, replay: &ReplayedMoment, has_new_ids: bool) -> bool {
        let recorded = self.recorded;
        let replayed = &replay.moment;
        let after = if has_new_ids {
            self.impact.translate_machine(&recorded.machine_after)
        } else {
            recorded.machine_after.clone()
        };
        let get_outcome = |moment: &Moment| {
            (moment.status, moment.get_outcome(), moment.find_handled_failure().map(|failure| failure.get_halt_kind()))
        };
        let depth = after.stack.frames.len().max(replayed.machine_after.stack.frames.len());
        let has_same_successor = recorded.stop.is_some()
            || after.next_state == replayed.machine_after.next_state
                && after.stack.shares_frames(&replayed.machine_after.stack, depth);
        match recorded.get_pause() {
            // The moment paused before anything that could differ.
            Some(
                Pause::BeforeInput
                | Pause::TargetProposed
                | Pause::Unapproved
                | Pause::Hazard
                | Pause::PriorWrite(_)
                | Pause::OutOfSync
                | Pause::Interrupted
                | Pause::PastRecording,
            ) => replay.omitted_input.is_none() && (replayed.get_pause().is_some() || recorded.has_acted()),
            Some(Pause::Retry) => replay.omitted_input.is_none(),
            pause => {
                replay.unexpected_input.is_none()
                    && replay.omitted_input.is_none()
                    && replayed.get_pause() == pause
                    && get_outcome(recorded) == get_outcome(replayed)
                    && has_same_successor
            }
        }
    }

    /// True unless the recorded effects are known to have been checked against records.
    fn may_have_read_back(&self) -> bool {
        let has_store =
            matches!(self.impact.old_setup.inputs.policy.verifier, VerifierKind::Store | VerifierKind::Session);
        !has_store && !self.run.get_origin().weakest_tier.is_some_and(VerificationTier::is_independent)
    }

    fn describe_missing_evidence(&self) -> Option<String> {
        let steps = [(&self.impact.old_setup, self.recorded), (&self.impact.new_setup, &self.replayed.moment)]
            .map(|(setup, moment)| setup.program.find_step(&moment.state));
        let needs_app = self.impact.old_setup.script.is_none()
            && !self.impact.old_setup.is_program_inferred()
            && self.recorded.has_acted();
        Some(match (self.replayed.gap, self.replayed.moment.get_undecided_check(), steps) {
            (Some(EvidenceGap::LongerWait(check_id)), ..) => {
                format!("{} is still false, and the recorded run waited no longer", format_check_name(check_id))
            }
            (Some(EvidenceGap::ShorterWait), ..) => {
                "it continues sooner than the recorded run did, and the app may not have been ready".to_owned()
            }
            (Some(EvidenceGap::MissingUiSnapshot), ..) => {
                "the new anchor can be resolved only on the live page".to_owned()
            }
            (Some(EvidenceGap::MissingRecords), ..) => "the records at that moment were not stored".to_owned(),
            (_, Some(check_id), _) => {
                format!("no recorded data determines whether {} is true", format_check_name(check_id))
            }
            (.., [Some(old_step), Some(new_step)])
                if needs_app && !has_same_action(old_step, new_step) && self.replayed.unexpected_input.is_none() =>
            {
                "the step's action differs, so its result needs the app".to_owned()
            }
            (.., [Some(old_step), Some(new_step)])
                if needs_app && !old_step.has_same_readbacks(new_step) && self.may_have_read_back() =>
            {
                "an effect's read-back differs, so its result needs the app".to_owned()
            }
            _ => return None,
        })
    }

    /// `replay_unchanged` replays the moment under its original program. If that does not reproduce the recorded
    /// outcome either, the outcome depended on app behaviour that was not recorded.
    pub fn compare_outcomes(&self, replay_unchanged: impl FnOnce() -> Result<ReplayedMoment>) -> Result<ReplayResult> {
        let is_reproduced = self.is_reproduced_by(self.replayed, true);
        Ok(match self.describe_missing_evidence() {
            _ if self.find_resolved_cause().is_some() => ReplayResult::Differs,
            _ if is_reproduced && self.recorded.get_pause().is_some() => ReplayResult::Same,
            Some(reason) => ReplayResult::Unknown(reason),
            None if is_reproduced => ReplayResult::Same,
            None if self
                .find_changed_check()
                .is_some_and(|(check_id, _)| matches!(check_id, CheckId::Guard | CheckId::Edge { .. })) =>
            {
                ReplayResult::Differs
            }
            None if self.impact.old_setup.is_program_inferred() => ReplayResult::Same,
            None if self.is_reproduced_by(&replay_unchanged()?, false) => ReplayResult::Differs,
            None => ReplayResult::Unknown("its result depended on data that was not recorded".to_owned()),
        })
    }

    /// Returns the first check whose result changed, and its new result. A successful step without a guard result
    /// counts as having had a true guard.
    fn find_changed_check(&self) -> Option<(CheckId, bool)> {
        let recorded = self.recorded;
        let replayed = &self.replayed.moment;
        let get_truth = |moment: &Moment, check_id| {
            moment.find_check_result(check_id).map(|judgement| judgement.truth == Truth::True)
        };
        replayed.iter_check_results().map(|judgement| judgement.check_id).find_map(|check_id| {
            let is_true = get_truth(replayed, check_id)?;
            let implied_truth = (check_id == CheckId::Guard && recorded.status == Some(StepStatus::Ok)).then_some(true);
            (get_truth(recorded, check_id).or(implied_truth)? != is_true).then_some((check_id, is_true))
        })
    }

    fn describe_difference(&self, recorded: &str, replayed: &str) -> String {
        let was_evaluated = |check_id| self.recorded.find_check_result(check_id).is_some();
        match (
            self.find_changed_check(),
            self.find_resolved_cause(),
            &self.replayed.unexpected_input,
            &self.replayed.omitted_input,
        ) {
            (Some((check_id, true)), ..) => format!("{} was false and is now true", format_check_name(check_id)),
            (Some((check_id, false)), ..) if was_evaluated(check_id) => {
                format!("{} was true and is now false", format_check_name(check_id))
            }
            (Some((check_id, false)), ..) => format!("{} is new, and false", format_check_name(check_id)),
            (_, Some(check_id), ..) => format!("{} was false and is now removed", format_check_name(check_id)),
            (.., Some(input), Some(sent)) => {
                format!("it would {}, and not {}", format_input(input), format_input(sent))
            }
            (.., Some(input), None) => format!("it would now {}", format_input(input)),
            (.., None, Some(sent)) if self.replayed.moment.find_failure().is_none() => {
                format!("it would no longer {}", format_input(sent))
            }
            _ => {
                // The description of a success has its own subject.
                let get_subject = |moment: &Moment| if moment.stop == Some(Stop::Success) { "" } else { "it " };
                format!(
                    "as recorded {}{recorded}; now {}{replayed}",
                    get_subject(self.recorded),
                    get_subject(&self.replayed.moment)
                )
            }
        }
    }

    fn is_halt_resolved(&self, result: &ReplayResult) -> bool {
        let replayed = &self.replayed.moment;
        let Some(halt) = self.recorded.get_halt().filter(|_| replayed.get_halt().is_none()) else { return false };
        let is_check_true =
            halt.check_id.and_then(|check_id| replayed.find_check_result(check_id)).is_some_and(|check| {
                check.truth == Truth::True
                    && self
                        .recorded
                        .find_check_result(check.check_id)
                        .is_some_and(|recorded| recorded.truth != Truth::True)
            });
        is_check_true
            || self.find_resolved_cause().is_some()
            || matches!(result, ReplayResult::Differs) && !replayed.is_unfinished()
    }

    pub fn build_divergence(&self, result: ReplayResult) -> Result<Divergence> {
        let recorded_context = MomentContext::from_run(self.run, self.moment_id)?;
        let replay = self.replayed;
        let recorded = describe_outcome(self.recorded);
        let replayed = match (&result, &replay.unexpected_input, replay.moment.get_pause()) {
            (ReplayResult::Unknown(_), ..) => "unknown".to_owned(),
            (_, Some(input), _) => format!("would {}", format_input(input)),
            (.., Some(Pause::PastRecording | Pause::Undecided(_))) => "continues past the recording".to_owned(),
            _ => describe_outcome(&replay.moment),
        };
        let entry = Arc::new(MomentEntry {
            moment: replay.moment.clone(),
            backend_checkpoint: Vec::new(),
            ..*recorded_context.entry
        });
        let replayed_context =
            MomentContext::from_run(self.run, self.moment_id)?.with_entry(entry, self.impact.new_setup.clone());
        let lines = format_comparison([(&recorded_context, &recorded), (&replayed_context, &replayed)]);
        let is_after_input =
            self.recorded.is_unfinished() && replay.omitted_input.is_none() && replay.unexpected_input.is_none();
        Ok(Divergence {
            is_certain: matches!(result, ReplayResult::Differs),
            is_halt_resolved: self.is_halt_resolved(&result),
            summary: if let ReplayResult::Unknown(reason) = result {
                reason
            } else {
                self.describe_difference(&recorded, &replayed)
            },
            rewind_to: if is_after_input { self.moment_id } else { self.moment_id.saturating_sub(1) },
            lines,
            ..Divergence::from_context(&recorded_context, recorded, replayed)
        })
    }
}

/// Formats, in two columns, the stages whose results differ and the outcome of each side.
fn format_comparison(sides: [(&MomentContext, &String); 2]) -> Vec<Line> {
    let [old_sections, new_sections] = sides.map(|(context, _)| context.build_sections(None));
    let list_results = |section: &Section| {
        let reached = section.clauses.iter().filter(|clause| clause.truth.is_some_and(|truth| truth != Truth::Unknown));
        reached.flat_map(Clause::list_subtree).map(|clause| (clause.clause.clone(), clause.truth)).collect::<Vec<_>>()
    };
    let titles: indexmap::IndexSet<_> =
        old_sections.iter().chain(&new_sections).map(|section| &section.title).collect();
    let mut lines = Line::zip_columns([Line::new(TextRole::Accent, "recorded")], [Line::new(TextRole::Accent, "now")]);
    for title in titles {
        let [left, right] =
            [&old_sections, &new_sections].map(|sections| sections.iter().find(|section| section.title == *title));
        let [old_results, new_results] = [left, right].map(|section| section.map(list_results));
        let is_unreached = |results: &Option<Vec<_>>| results.as_ref().is_some_and(Vec::is_empty);
        let list_clause_texts = |section: Option<&Section>| {
            section.map(|section| section.clauses.iter().map(|clause| clause.clause.clone()).collect::<Vec<_>>())
        };
        let differs = if is_unreached(&old_results) || is_unreached(&new_results) {
            list_clause_texts(left) != list_clause_texts(right)
        } else {
            old_results != new_results
        };
        if differs
            && right.is_none_or(|section| {
                section.clauses.iter().any(|clause| clause.basis != Some(Basis::Recalled))
                    || list_clause_texts(left) != list_clause_texts(right)
            })
        {
            let [left, right] = [left, right].map(|section| {
                section.map_or(vec![Line::new(TextRole::Muted, format!("no {title}"))], Section::format_lines)
            });
            lines.extend(Line::zip_columns(left, right));
        }
    }
    let [left, right] =
        sides.map(|(_, outcome)| [Line::new(TextRole::Strong, outcome).with_prefix(TextRole::Accent, "→ ")]);
    lines.extend(Line::zip_columns(left, right));
    lines
}

impl Divergence {
    fn from_context(context: &MomentContext, recorded: String, replayed: String) -> Self {
        let moment = context.get_moment();
        Self {
            is_certain: false,
            is_halt_resolved: false,
            moment: context.moment_id,
            step: moment.step.clone(),
            state: moment.state.clone().filter(|_| !context.setup.program.is_linear),
            row_path: moment.stack.get_row_path(),
            recorded,
            now: replayed,
            summary: String::new(),
            rewind_to: context.moment_id.saturating_sub(1),
            lines: Vec::new(),
        }
    }

    pub(super) fn from_missing_bundle(run: &Run) -> Result<Self> {
        let context = MomentContext::from_run(run, run.get_head_id().min(1))?;
        let summary = "the guards and edges give the same verdicts on the frames, but comparing the rest needs the run's bundle, which was not found";
        Ok(Self {
            summary: summary.to_owned(),
            ..Self::from_context(&context, describe_outcome(context.get_moment()), "unknown".to_owned())
        })
    }

    pub fn get_verdict_label(&self) -> (TextRole, &'static str) {
        if self.is_certain { (TextRole::Warning, "differs") } else { (TextRole::Unknown, "unknown") }
    }

    /// Formats a sentence such as `differs at #41, row 3, save: the guard was false and is now true`.
    pub fn format_sentence(&self) -> String {
        let row = self.row_path.format_label(", ", "");
        let name = self.state.as_ref().or(self.step.as_ref()).map(|name| format!(", {name}")).unwrap_or_default();
        format!(
            "{} #{}{row}{name}: {}",
            if self.is_certain { "differs at" } else { "unknown from" },
            self.moment,
            self.summary
        )
    }
}
