//! The few facts about one run that grouping, searching and listing need.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::discovery::{RunSource, SourceKind, compute_hash};
use super::reader::{OpenedRun, RunReader};
use super::write_status::{find_write_status, is_outcome_unknown};
use crate::analysis::{MomentContext, ParentExplanation};
use crate::base::text::truncate_text;
use crate::base::{Error, ErrorKind, Name, Result, TextRole};
use crate::engine::{HaltKind, Pause, ReportedStop, RunOutcome, WriteApproval};
use crate::openadapt::{ChildState, ParentRun};
use crate::run::{MomentFlags, Run, RunSummary, Setup};

/// A run with more values in its rows than this counts as having every value.
const MAX_VALUE_HASHES: usize = 2048;

/// The sections of the list, most urgent first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunCategory {
    UnknownWrite,
    DoubtfulSuccess,
    Waiting,
    #[default]
    Halted,
    Unreadable,
    Running,
    /// A qualification trial that was meant to halt.
    InjectedFault,
    Succeeded,
}

/// How much of a run has been read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum FactDepth {
    /// Its report or summary alone, so its cause may still be refined.
    #[default]
    Report,
    /// Also the frames that decide its cause.
    Cause,
    /// Also the frames that its sentences quote.
    Explanation,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunFacts {
    pub(super) depth: FactDepth,
    pub outcome: RunOutcome,
    pub(super) category: RunCategory,
    /// The code that `why` gives.
    pub cause: Option<Name>,
    pub(super) halt_kind: Option<Name>,
    pub program: Name,
    pub program_file: Option<PathBuf>,
    /// The start of the bundle's digest, or of a hash of the program's text.
    pub version: Option<Name>,
    /// The state at which it stopped, and that step's intent.
    pub step: Option<Name>,
    pub intent: Option<Name>,
    pub row_label: Option<String>,
    pub headline: String,
    pub summary: String,
    /// When OpenAdapt started it, or when flowstep last extended it, in seconds since 1970.
    pub time: i64,
    /// The values that it was given, as they were in scope where it stopped.
    pub values: Vec<(Name, Name)>,
    /// For a success, the sorted hashes of its parameters and of the cells of all its rows.
    value_hashes: Vec<u32>,
    /// True if it has no result, so that its process may still be writing it.
    pub(super) may_be_running: bool,
    pub is_encrypted: bool,
    /// True for a parent whose children show all that there is to show.
    pub(super) is_hidden: bool,
}

#[derive(Debug, Clone)]
pub struct TriagedRun {
    pub source: RunSource,
    pub facts: RunFacts,
    pub category: RunCategory,
    /// The lower-case text that a filter searches.
    pub(super) search_text: String,
}

impl RunCategory {
    pub const ALL: [Self; 8] = [
        Self::UnknownWrite,
        Self::DoubtfulSuccess,
        Self::Waiting,
        Self::Halted,
        Self::Unreadable,
        Self::Running,
        Self::InjectedFault,
        Self::Succeeded,
    ];

    pub fn get_description(self) -> &'static str {
        match self {
            Self::UnknownWrite => "A write was sent, or may have been, and nothing confirms it.",
            Self::DoubtfulSuccess => "The run succeeded, with an unverified write or a hazard.",
            Self::Waiting => "The run waits for an approval or a decision.",
            Self::Halted => "The run halted, and no write of it is in doubt.",
            Self::Unreadable => "The directory is damaged, or its key is not set.",
            Self::Running => "The run has no result, and its files have changed within 5 minutes.",
            Self::InjectedFault => "A qualification trial that was meant to halt.",
            Self::Succeeded => "The run succeeded, and nothing puts that in doubt.",
        }
    }

    pub fn get_title(self) -> &'static str {
        match self {
            Self::UnknownWrite => "Writes of unknown outcome",
            Self::DoubtfulSuccess => "Successes in doubt",
            Self::Waiting => "Waiting for a person",
            Self::Halted => "Halted",
            Self::Unreadable => "Unreadable",
            Self::Running => "Running",
            Self::InjectedFault => "Halted by an injected fault",
            Self::Succeeded => "Succeeded",
        }
    }

    pub fn get_symbol(self) -> (TextRole, &'static str) {
        match self {
            Self::UnknownWrite => (TextRole::Unknown, "?"),
            Self::DoubtfulSuccess => (TextRole::Warning, "!"),
            Self::Waiting => (TextRole::Warning, "◈"),
            Self::Halted | Self::Unreadable => (TextRole::Bad, "✗"),
            Self::Running => (TextRole::Accent, "▶"),
            Self::InjectedFault => (TextRole::Muted, "·"),
            Self::Succeeded => (TextRole::Good, "✓"),
        }
    }

    pub fn needs_person(self) -> bool {
        self <= Self::Waiting
    }
}

impl TriagedRun {
    pub(super) fn new(source: RunSource, facts: RunFacts) -> Self {
        let is_running = facts.may_be_running && source.is_recently_modified();
        let category = if is_running { RunCategory::Running } else { facts.category };
        let mut run = Self { source, facts, category, search_text: String::new() };
        let facts = &run.facts;
        let names = [&facts.cause, &facts.step, &facts.intent, &facts.version].into_iter().flatten();
        let values = facts.values.iter().map(|(name, value)| format!("{name}={value}"));
        let texts = [run.source.path.display().to_string(), run.get_outcome_name().to_owned(), facts.headline.clone()];
        let texts = texts.into_iter().chain(names.chain([&facts.program]).map(Name::to_string)).chain(values);
        run.search_text = texts.collect::<Vec<_>>().join("\n").to_lowercase();
        run
    }

    /// Returns the `outcome` of `triage --json`.
    pub fn get_outcome_name(&self) -> &'static str {
        match (self.category, self.facts.outcome) {
            (RunCategory::Running, _) => "running",
            (_, RunOutcome::Success) => "success",
            (_, RunOutcome::Halt) => "halt",
            (_, RunOutcome::Escalate) => "escalate",
            (_, RunOutcome::Unfinished) => "unfinished",
            (_, RunOutcome::Unknown) => "unreadable",
        }
    }
}

fn hash_value(name: &str, value: &str) -> u32 {
    compute_hash((name, value)) as u32
}

fn hash_given_values(setup: &Setup) -> Vec<u32> {
    let worklists = setup.program.iter_loops().filter_map(|spec| setup.get_worklist(&spec.relation));
    let cells = worklists.flat_map(|rows| (0..rows.len()).flat_map(|index| rows.iter_row(index)));
    let mut hashes = BTreeSet::new();
    for (name, value) in setup.inputs.params.iter().map(|(name, value)| (&**name, &**value)).chain(cells) {
        hashes.insert(hash_value(name, value));
        if hashes.len() == MAX_VALUE_HASHES {
            break;
        }
    }
    hashes.into_iter().collect()
}

/// Lists the cells of the rows that the moment is in, innermost first, and then the run's other parameters.
fn list_given_values(context: &MomentContext) -> Vec<(Name, Name)> {
    let scope = context.get_scope();
    let is_given = |name: &&str| {
        let is_cell = scope.iter_rows().any(|row| scope.iter_cells(row).any(|(column, _)| column == *name));
        (is_cell || scope.inputs.params.contains_key(*name)) && !scope.program.secrets.contains(*name)
    };
    let names = scope.list_names().into_iter().filter(is_given);
    names.filter_map(|name| Some((name.into(), scope.get_value(name)?.into()))).collect()
}

/// True if the run has stopped to ask a person, and can continue once that person answers.
pub(super) fn is_run_waiting(run: &Run) -> bool {
    let head = &run.get_head().moment;
    match head.find_reported_stop() {
        Some(ReportedStop::Approval { approval, .. }) => !matches!(approval, WriteApproval::Declined { .. }),
        _ => {
            let is_question =
                matches!(head.get_outcome().1, Some(HaltKind::DecisionPending | HaltKind::ApprovalPending))
                    || matches!(head.get_pause(), Some(Pause::TargetProposed | Pause::Hazard));
            is_question && run.find_decline().is_none()
        }
    }
}

fn has_unknown_write(opened: &OpenedRun) -> Result<bool> {
    let run = &opened.run;
    if opened.report.as_ref().is_some_and(|report| report.is_partial)
        || run.get_head().moment.find_reported_stop() == Some(&ReportedStop::ResultLost)
        || run.get_writes().iter().any(|write| write.is_in_effect() && write.result.is_none())
    {
        return Ok(true);
    }
    for moment_id in run.iter_flagged_moments(MomentFlags::WRITE, ..).chain([run.get_head_id()]).rev() {
        if find_write_status(run, moment_id, &*run.load_entry(moment_id)?)?.is_some_and(is_outcome_unknown) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl RunFacts {
    /// Reads `source` to at least `depth`. A run that cannot be read has the category `Unreadable`.
    pub(super) fn from_source(reader: &RunReader, source: &RunSource, depth: FactDepth) -> Self {
        let result = match source.kind {
            SourceKind::Parent => Self::from_parent(source),
            SourceKind::Stored => RunSummary::read_unlocked(&source.path).and_then(|summary| {
                let facts = Self::from_summary(&summary);
                // A copy of a store that is being written is soon outdated, and may be inconsistent.
                if depth == FactDepth::Report || facts.may_be_running && source.is_recently_modified() {
                    return Ok(facts);
                }
                Ok(Self { time: facts.time, ..Self::from_run(reader.open_source(source)?, source, depth)? })
            }),
            _ => reader.open_source(source).and_then(|opened| Self::from_run(opened, source, depth)),
        };
        result.unwrap_or_else(|error| Self::from_error(&error, source))
    }

    pub(super) fn from_error(error: &Error, source: &RunSource) -> Self {
        let facts = Self { depth: FactDepth::Explanation, time: source.modified_at, ..Self::default() };
        if error.kind == ErrorKind::NotFound && source.kind == SourceKind::OpenAdapt && source.is_recently_modified() {
            let summary = "The run has saved no step yet".to_owned();
            let facts = Self { outcome: RunOutcome::Unfinished, may_be_running: true, ..facts };
            return Self { category: RunCategory::Unreadable, headline: summary.clone(), summary, ..facts };
        }
        let is_encrypted = matches!(error.kind, ErrorKind::MissingKey | ErrorKind::Decryption);
        let cause = if is_encrypted { "encrypted" } else { "damaged" };
        Self {
            category: RunCategory::Unreadable,
            cause: Some(cause.into()),
            headline: error.message.clone(),
            summary: error.format_line(),
            ..facts
        }
    }

    fn from_summary(summary: &RunSummary) -> Self {
        let (_, description) = crate::analysis::format_run_outcome(summary);
        let headline = format!("{description} at #{}", summary.moments);
        Self {
            outcome: summary.outcome,
            category: match summary.outcome {
                RunOutcome::Success => RunCategory::Succeeded,
                _ if summary.question.is_some() && summary.declined_by.is_none() => RunCategory::Waiting,
                _ => RunCategory::Halted,
            },
            cause: summary.halt_kind.as_deref().map(Name::from),
            program: summary.program.clone(),
            program_file: summary.program_file.clone(),
            summary: headline.clone(),
            headline,
            time: summary.updated / 1_000_000,
            may_be_running: summary.outcome == RunOutcome::Unfinished,
            is_encrypted: summary.is_encrypted,
            ..Self::default()
        }
    }

    fn from_parent(source: &RunSource) -> Result<Self> {
        let parent = ParentRun::load_directory(&source.path)?;
        let failed_child = parent.find_failed_child();
        let is_unknown = failed_child.is_some_and(|child| child.state >= ChildState::Uncertain);
        let facts = Self {
            depth: FactDepth::Explanation,
            outcome: if parent.has_succeeded.is_some() { RunOutcome::Halt } else { RunOutcome::Unfinished },
            category: if is_unknown { RunCategory::UnknownWrite } else { RunCategory::Halted },
            time: source.modified_at,
            may_be_running: parent.has_succeeded.is_none(),
            is_hidden: parent.has_succeeded == Some(true) || failed_child.is_some_and(|child| child.path.is_some()),
            ..Self::default()
        };
        if facts.is_hidden {
            return Ok(facts);
        }
        let explanation = ParentExplanation::new(parent, None).build_json();
        let summary = explanation["summary"].as_str().unwrap_or_default().to_owned();
        Ok(Self { cause: explanation["cause"].as_str().map(Name::from), headline: summary.clone(), summary, ..facts })
    }

    fn from_run(mut opened: OpenedRun, source: &RunSource, depth: FactDepth) -> Result<Self> {
        let head_id = opened.run.get_head_id();
        let has_failure = opened.run.get_head().moment.find_failure().is_some();
        let depth = if has_failure { depth } else { FactDepth::Explanation };
        let framed_context = MomentContext::from_run(&opened.run, head_id)?;
        opened.run.detach_frames();
        let frameless_context = MomentContext::from_run(&opened.run, head_id)?;
        let get_context = |min_depth| if depth >= min_depth { &framed_context } else { &frameless_context };
        let (run, context) = (&opened.run, get_context(FactDepth::Explanation));
        let (outcome, halt_kind) = context.get_moment().get_outcome();
        let program = &context.setup.program;
        let is_success = outcome == RunOutcome::Success;
        let step = context.find_halted_state().or(context.get_moment().state.as_ref()).filter(|_| !is_success);
        let text_hash = || format!("{:016x}", compute_hash(&program.source.text));
        let report = opened.report.as_ref();
        let version = report.map_or_else(|| Some(text_hash()), |report| report.get_bundle_digest().map(str::to_owned));
        let started_at = report.map(|_| run.get_origin().started_at / 1_000_000).filter(|seconds| *seconds > 0);
        // A run that has left only frames is named after its directory.
        let is_unnamed = report.is_some_and(|report| report.is_partial && !report.durable);
        let mut facts = Self {
            depth,
            outcome,
            category: match () {
                () if is_success => RunCategory::Succeeded,
                () if run.get_origin().verdict.find_injected_fault().is_some() => RunCategory::InjectedFault,
                () if has_unknown_write(&opened)? => RunCategory::UnknownWrite,
                () if is_run_waiting(run) => RunCategory::Waiting,
                () => RunCategory::Halted,
            },
            cause: get_context(FactDepth::Cause).find_cause_code().map(Name::from),
            halt_kind: halt_kind.map(|kind| kind.get_name().into()),
            program: if is_unnamed && context.setup.is_program_inferred() { "".into() } else { program.name.clone() },
            program_file: opened.setup.options.program.clone(),
            version: version.map(|version| version.chars().take(8).collect::<String>().into()),
            step: step.cloned(),
            intent: step.and_then(|id| Some(program.get_state(id)?.get_step()?.intent.clone())),
            row_label: context.format_row_position(),
            headline: truncate_text(&context.format_headline()),
            summary: context.format_summary(),
            time: started_at.unwrap_or(source.modified_at),
            values: list_given_values(context),
            value_hashes: if is_success { hash_given_values(&context.setup) } else { Vec::new() },
            may_be_running: report.map_or(outcome == RunOutcome::Unfinished, |report| report.is_unfinished),
            is_encrypted: run.is_encrypted() || opened.setup.program.source.is_encrypted(),
            is_hidden: false,
        };
        if is_success {
            facts.apply_doubts(run)?;
        }
        Ok(facts)
    }

    /// Puts a success in doubt if one of its writes is, or else if it recorded a hazard.
    fn apply_doubts(&mut self, run: &Run) -> Result<()> {
        let first_hazard_id = run.iter_flagged_moments(MomentFlags::HAZARD, ..).next();
        if let Some(moment_id) = first_hazard_id.filter(|_| self.cause.is_none()) {
            let moment = &run.load_entry(moment_id)?.moment;
            if let Some(hazard) = moment.iter_hazards().next() {
                self.cause = Some(hazard.get_kind().get_name().into());
                self.step = moment.state.clone();
                self.headline = hazard.format_message();
                self.summary = format!("The run succeeded, with a hazard at #{moment_id}: {}.", self.headline);
            }
        }
        if self.cause.is_some() {
            self.category = RunCategory::DoubtfulSuccess;
        }
        Ok(())
    }

    /// True if this success may have had `value` for `name`, in any row.
    pub(super) fn may_have_value(&self, name: &str, value: &str) -> bool {
        self.value_hashes.len() == MAX_VALUE_HASHES || self.value_hashes.binary_search(&hash_value(name, value)).is_ok()
    }
}
