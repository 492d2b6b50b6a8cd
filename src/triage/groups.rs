//! Groups runs by their typed cause, program and step.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::facts::{FactDepth, RunCategory, TriagedRun};
use super::timeline::TimeRange;
use crate::base::text::format_list;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::{ReportedStop, RunOutcome};

#[derive(Debug, Clone)]
pub struct RunGroup {
    /// Depends only on the cause, the program and the step, so it is the same on every night.
    pub id: Name,
    /// The most urgent category among its runs.
    pub category: RunCategory,
    /// The run whose sentences and frame stand for the group.
    pub example: Arc<TriagedRun>,
    /// Oldest first, and never empty.
    pub runs: Vec<Arc<TriagedRun>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum TriageProgress {
    #[default]
    Searching,
    /// The number of reports that have been read, and their total.
    ReadingReports(usize, usize),
    /// The number of runs whose cause has been refined, and their total.
    ReadingFrames(usize, usize),
    Complete,
}

/// The runs under some directories, at one time.
#[derive(Debug, Clone, Default)]
pub struct Triage {
    pub roots: Vec<PathBuf>,
    /// Most urgent first. The unreadable runs and the successes of each program are groups too.
    pub groups: Vec<RunGroup>,
    /// The parents that no group lists.
    pub(super) hidden_runs: Vec<Arc<TriagedRun>>,
    pub time_range: TimeRange,
    pub progress: TriageProgress,
}

impl TriageProgress {
    pub fn format_status(self) -> Option<String> {
        Some(match self {
            Self::Searching => "finding runs".to_owned(),
            Self::ReadingReports(read_count, total_count) => format!("reading reports {read_count}/{total_count}"),
            Self::ReadingFrames(read_count, total_count) => format!("finding causes {read_count}/{total_count}"),
            Self::Complete => return None,
        })
    }
}

/// The category that no other shares a group with, the program, the cause, the kind of halt and the step.
type GroupKey<'r> = (Option<RunCategory>, &'r str, Option<&'r Name>, Option<&'r Name>, Option<&'r Name>);

fn build_group_key(run: &TriagedRun) -> GroupKey<'_> {
    let facts = &run.facts;
    let category = Some(run.category).filter(|category| *category > RunCategory::Halted);
    match run.category {
        RunCategory::Running | RunCategory::Succeeded => (category, &facts.program, None, None, None),
        _ => (category, &facts.program, facts.cause.as_ref(), facts.halt_kind.as_ref(), facts.step.as_ref()),
    }
}

impl RunGroup {
    /// Returns `None` if `runs` is empty.
    fn from_runs(key: GroupKey, mut runs: Vec<Arc<TriagedRun>>) -> Option<Self> {
        runs.sort_by(|a, b| (a.facts.time, a.source.path.as_os_str()).cmp(&(b.facts.time, b.source.path.as_os_str())));
        let example = runs.iter().min_by_key(|run| (run.category, run.facts.program_file.is_none()))?.clone();
        let id = format!("{:06x}", crate::ledger::hash_value(&key) >> 40).into();
        Some(Self { id, category: example.category, example, runs })
    }

    pub fn get_cause(&self) -> &str {
        match (self.category, &self.example.facts.cause) {
            (RunCategory::Succeeded, _) => "success",
            (RunCategory::Running, _) | (_, None) => ReportedStop::Unfinished.get_code(),
            (_, Some(cause)) => cause,
        }
    }

    /// False for the successes and the unreadable runs.
    pub fn has_cause(&self) -> bool {
        !matches!(self.category, RunCategory::Succeeded | RunCategory::Unreadable)
    }

    /// True while the frames that may refine its cause have not been read.
    pub fn is_provisional(&self) -> bool {
        self.has_cause() && self.category != RunCategory::Running && self.example.facts.depth < FactDepth::Explanation
    }

    pub fn get_time_range(&self) -> TimeRange {
        let [start, end] = [self.runs.first(), self.runs.last()].map(|run| run.map_or(0, |run| run.facts.time));
        TimeRange { start, end, has_older_runs: false }
    }

    pub fn build_json(&self) -> Value {
        let facts = &self.example.facts;
        let TimeRange { start, end, .. } = self.get_time_range();
        let [first_seen, last_seen] =
            [start, end].map(|seconds| jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string());
        json!({
            "id": self.id, "cause": self.get_cause(), "summary": facts.summary, "count": self.runs.len(),
            "category": self.category, "program": facts.program, "step": facts.step, "headline": facts.headline,
            "first_seen": first_seen, "last_seen": last_seen, "example": self.example.source.path.to_string_lossy(),
        })
    }
}

impl Triage {
    /// Builds the state before any run has been found.
    pub fn from_roots(roots: &[PathBuf]) -> Self {
        Self { roots: roots.to_vec(), ..Self::default() }
    }

    pub(super) fn from_runs<'r>(roots: &[PathBuf], runs: impl Iterator<Item = &'r Arc<TriagedRun>>) -> Self {
        let mut triage = Self::from_roots(roots);
        let mut runs_by_key = HashMap::<_, Vec<_>>::new();
        for run in runs {
            let runs = if run.facts.is_hidden {
                &mut triage.hidden_runs
            } else {
                runs_by_key.entry(build_group_key(run)).or_default()
            };
            runs.push(run.clone());
        }
        triage.groups = runs_by_key.into_iter().filter_map(|(key, runs)| RunGroup::from_runs(key, runs)).collect();
        triage.sort_groups();
        triage
    }

    /// Sorts the groups, and computes their time range.
    pub(super) fn sort_groups(&mut self) {
        self.groups.sort_by_key(|group| {
            (group.category, Reverse(group.runs.len()), group.get_time_range().start, group.id.clone())
        });
        let dated_runs = self.iter_runs().filter(|run| run.category != RunCategory::Unreadable);
        self.time_range = TimeRange::from_times(dated_runs.map(|run| run.facts.time).collect());
    }

    pub fn iter_runs(&self) -> impl Iterator<Item = &Arc<TriagedRun>> + Clone {
        self.groups.iter().flat_map(|group| &group.runs)
    }

    pub fn count_runs(&self, is_counted: impl Fn(RunCategory) -> bool) -> usize {
        self.iter_runs().filter(|run| is_counted(run.category)).count()
    }

    /// Lists the successes of the program of `group` that are not in `group`, oldest first.
    pub fn list_good_runs(&self, group: &RunGroup) -> Vec<Arc<TriagedRun>> {
        let is_good = |other: &&RunGroup| {
            let facts = &other.example.facts;
            other.id != group.id && facts.outcome == RunOutcome::Success && facts.program == group.example.facts.program
        };
        let mut runs: Vec<_> = self.groups.iter().filter(is_good).flat_map(|other| other.runs.clone()).collect();
        runs.sort_by_key(|run| run.facts.time);
        runs
    }

    pub fn resolve_group(&self, id: &str) -> Result<&RunGroup> {
        self.groups.iter().find(|group| *group.id == *id).ok_or_else(|| {
            let ids = format_list(self.groups.iter().filter(|group| group.has_cause()).map(|group| &group.id));
            Error::new(ErrorKind::NotFound, format!("there is no group {id}"))
                .with_hint(format!("the groups are: {ids}"))
        })
    }

    /// Returns `path` relative to the only root, if it is below that.
    pub fn shorten_path<'p>(&self, path: &'p Path) -> &'p Path {
        let relative_path = if let [root] = &self.roots[..] { path.strip_prefix(root).ok() } else { None };
        relative_path.filter(|relative_path| *relative_path != Path::new("")).unwrap_or(path)
    }

    pub fn format_title(&self) -> String {
        match &self.roots[..] {
            [root] if root.is_absolute() || root.file_name().is_none() => {
                let path = root.canonicalize().unwrap_or_else(|_| root.clone());
                root.file_name().or(path.file_name()).unwrap_or(path.as_os_str()).display().to_string()
            }
            [root] => root.display().to_string(),
            roots => format!("{} directories", roots.len()),
        }
    }

    /// Returns the keys `runs` and `unreadable` of `triage --json`.
    pub fn build_runs_json(&self) -> Value {
        let mut runs: Vec<_> =
            self.groups.iter().flat_map(|group| group.runs.iter().map(move |run| (run, group))).collect();
        runs.sort_by_key(|(run, _)| run.source.path.as_os_str());
        let (unreadable, runs): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|(run, _)| run.category == RunCategory::Unreadable);
        let runs = runs.into_iter().map(|(run, group)| {
            let group_id = group.has_cause().then_some(&group.id);
            json!({"path": run.source.path.to_string_lossy(), "outcome": run.get_outcome_name(), "group": group_id})
        });
        let unreadable = unreadable
            .into_iter()
            .map(|(run, _)| json!({"path": run.source.path.to_string_lossy(), "error": run.facts.headline}));
        json!({"runs": runs.collect::<Value>(), "unreadable": unreadable.collect::<Value>()})
    }
}
