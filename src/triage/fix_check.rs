//! Replays a group's runs and the good runs under an edited program.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::facts::TriagedRun;
use super::groups::RunGroup;
use super::reader::RunReader;
use crate::base::text::format_count;
use crate::base::{Line, Result, Span, TextRole};
use crate::run::Setup;
use crate::verification::{ReplayCheck, SafetyWarning, list_safety_warnings};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FixVerdict {
    /// It would get past its halt.
    Passes,
    Same,
    /// It would do something else first, which its recording cannot follow.
    Differs,
    Unknown,
}

impl FixVerdict {
    pub fn get_label(self) -> (TextRole, &'static str) {
        match self {
            Self::Passes => (TextRole::Good, "✎ gets past"),
            Self::Same => (TextRole::Muted, "✎ unchanged"),
            Self::Differs => (TextRole::Warning, "✎ differs"),
            Self::Unknown => (TextRole::Unknown, "✎ unknown"),
        }
    }
}

/// The verdicts of some runs.
#[derive(Debug, Clone, Default)]
struct VerdictTally {
    total_count: usize,
    /// Indexed by `FixVerdict`.
    counts: [usize; 4],
    /// The first run that differs or, if none does, the first that is unknown: its verdict, path and description.
    example: Option<(FixVerdict, PathBuf, String)>,
}

#[derive(Debug, Clone, Default)]
pub struct FixCheck {
    group_tally: VerdictTally,
    good_tally: VerdictTally,
    pub verdicts: HashMap<PathBuf, FixVerdict>,
    safety_warnings: Vec<SafetyWarning>,
    /// True if OpenAdapt would refuse the bundle until it is sealed again.
    needs_seal: bool,
    /// False for a group of successes, or of runs that paused.
    has_halts: bool,
}

fn replay_run(reader: &RunReader, run: &TriagedRun, edited: &Setup) -> Result<(FixVerdict, String)> {
    let run = reader.open_source(&run.source)?.run;
    run.check_not_redacted()?;
    let mut check = ReplayCheck::new(&run, &Arc::new(run.load_setup(run.get_head().setup_id)?.with_program(edited)))?;
    check.run_to_completion(&run)?;
    let Some(divergence) = check.divergence else { return Ok((FixVerdict::Same, String::new())) };
    let verdict = match (divergence.is_halt_resolved, divergence.is_certain) {
        (true, _) => FixVerdict::Passes,
        (_, true) => FixVerdict::Differs,
        _ => FixVerdict::Unknown,
    };
    Ok((verdict, divergence.format_sentence()))
}

impl VerdictTally {
    fn get_count(&self, verdict: FixVerdict) -> usize {
        self.counts[verdict as usize]
    }

    fn count_unchecked(&self) -> usize {
        self.total_count - self.counts.iter().sum::<usize>()
    }

    fn add_verdict(&mut self, verdict: FixVerdict, run: &TriagedRun, description: String) {
        self.counts[verdict as usize] += 1;
        let is_first = self.get_count(verdict) == 1;
        if is_first && (verdict == FixVerdict::Differs || verdict == FixVerdict::Unknown && self.example.is_none()) {
            self.example = Some((verdict, run.source.path.clone(), description));
        }
    }

    /// Appends to `line` each nonzero count of `others`, and the count of the runs that remain to be checked.
    fn append_counts(&self, line: Line, others: &[(FixVerdict, &str)]) -> Line {
        let counts = others.iter().map(|(verdict, label)| (self.get_count(*verdict), *label));
        let counts = counts.chain([(self.count_unchecked(), "to check")]).filter(|(run_count, _)| *run_count > 0);
        counts.fold(line, |line, (run_count, label)| line.with_span(TextRole::Muted, format!(" · {run_count} {label}")))
    }

    fn format_example(&self) -> Option<Line> {
        let (_, path, description) = self.example.as_ref()?;
        let name = path.file_name().unwrap_or_default().display();
        Some(Line::new(TextRole::Muted, format!("{name}: {description}")).with_prefix(TextRole::Muted, "  "))
    }

    fn build_json(&self) -> Value {
        let [passes, same, differs, unknown] = self.counts;
        let example = self.example.as_ref().map(|(verdict, path, description)| {
            json!({"path": path.to_string_lossy(), "verdict": verdict, "summary": description})
        });
        json!({"passes": passes, "same": same, "differs": differs, "unknown": unknown, "example": example})
    }
}

impl FixCheck {
    /// Replays the runs of `group`, and then `good_runs`, under the program of `edited`. `on_progress` is called after
    /// each run, and may end the check early.
    pub fn from_group(
        reader: &RunReader,
        group: &RunGroup,
        good_runs: &[Arc<TriagedRun>],
        edited: &Setup,
        mut on_progress: impl FnMut(&Self) -> ControlFlow<()>,
    ) -> Result<Self> {
        let example = reader.open_source(&group.example.source)?.run;
        let recorded = example.load_setup(example.get_head().setup_id)?;
        let mut check = Self {
            needs_seal: edited.is_edited,
            has_halts: example.get_head().moment.get_halt().is_some(),
            ..Self::default()
        };
        check.group_tally.total_count = group.runs.len();
        check.good_tally.total_count = good_runs.len();
        if !recorded.is_program_inferred() {
            check.safety_warnings = list_safety_warnings(&recorded.program, &edited.program, &HashSet::new());
        }
        for (index, run) in group.runs.iter().chain(good_runs).enumerate() {
            let (verdict, description) =
                replay_run(reader, run, edited).unwrap_or_else(|error| (FixVerdict::Unknown, error.message));
            let tally = if index < group.runs.len() { &mut check.group_tally } else { &mut check.good_tally };
            tally.add_verdict(verdict, run, description);
            check.verdicts.insert(run.source.path.clone(), verdict);
            if on_progress(&check).is_break() {
                break;
            }
        }
        Ok(check)
    }

    fn get_role(&self) -> TextRole {
        match self.group_tally.get_count(FixVerdict::Passes) {
            _ if self.good_tally.get_count(FixVerdict::Differs) > 0 => TextRole::Bad,
            0 => TextRole::Muted,
            run_count if run_count == self.group_tally.total_count => TextRole::Good,
            _ => TextRole::Warning,
        }
    }

    /// Returns a short label for a list, such as `✎ 12/14`, unless the group has no halts to get past.
    pub fn format_badge(&self) -> Option<Span> {
        let badge = format!("✎ {}/{}  ", self.group_tally.get_count(FixVerdict::Passes), self.group_tally.total_count);
        self.has_halts.then(|| Span::new(self.get_role(), badge))
    }

    /// Formats both results, and the number of safety warnings, as one line.
    pub fn format_summary(&self) -> Line {
        let [mut line, good_line] = self.format_results();
        line.spans.extend([Span::new(TextRole::Muted, "; ")].into_iter().chain(good_line.spans));
        let concerns = Some(self.safety_warnings.len())
            .filter(|count| *count > 0)
            .map(|count| format!("; ⚠ {}", format_count(count, "concern")));
        line.with_span(TextRole::Warning, concerns.unwrap_or_default()).with_prefix(self.get_role(), "✎ ")
    }

    /// Returns the result for the group, and then the result for the good runs.
    fn format_results(&self) -> [Line; 2] {
        let (group, good) = (&self.group_tally, &self.good_tally);
        let passing_count = group.get_count(FixVerdict::Passes);
        let runs = format_count(group.total_count, "run");
        let (group_line, first_other) = match (self.has_halts, passing_count) {
            (true, 0) => (Line::new(TextRole::Text, format!("0 of {runs} would get past the halt")), 0),
            (true, _) => (Line::new(TextRole::Good, format!("{passing_count} of {runs} would get past the halt")), 0),
            (false, _) => {
                (Line::new(TextRole::Text, format!("{} of {runs} unchanged", group.get_count(FixVerdict::Same))), 1)
            }
        };
        let good_runs = format_count(good.total_count, "good run");
        let good_line = match (good.get_count(FixVerdict::Differs), good.get_count(FixVerdict::Same)) {
            _ if good.total_count == 0 => Line::new(TextRole::Muted, "there is no good run to compare with"),
            (0, same_count) if same_count == good.total_count => {
                Line::new(TextRole::Good, format!("{good_runs} unchanged"))
            }
            (0, same_count) => Line::new(TextRole::Text, format!("{same_count} of {good_runs} unchanged")),
            (changed_count, _) => Line::new(TextRole::Bad, format!("{changed_count} of {good_runs} would change")),
        };
        let others = [
            (FixVerdict::Same, "unchanged"),
            (FixVerdict::Differs, "would act differently"),
            (FixVerdict::Unknown, "unknown"),
        ];
        [group.append_counts(group_line, &others[first_other..]), good.append_counts(good_line, &others[2..])]
    }

    pub fn format_lines(&self) -> Vec<Line> {
        let results = self.format_results().into_iter().zip([&self.group_tally, &self.good_tally]);
        let lines =
            results.flat_map(|(line, tally)| [Some(line.with_prefix(self.get_role(), "✎ ")), tally.format_example()]);
        let seal_note = Line::new(TextRole::Muted, "OpenAdapt loads the bundle again after `flowstep seal`.");
        let seal_note = self.needs_seal.then(|| seal_note.with_prefix(TextRole::Accent, "» "));
        lines.flatten().chain(self.safety_warnings.iter().map(SafetyWarning::format_line)).chain(seal_note).collect()
    }

    pub fn build_json(&self) -> Value {
        json!({"runs": self.group_tally.build_json(), "good_runs": self.good_tally.build_json(), "concerns": self.safety_warnings})
    }
}
