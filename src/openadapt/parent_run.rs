//! The directories that contain several runs and no report of their own: a pool of workers, a composition, a process,
//! a routed variant and a qualification campaign.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::load::is_run_directory;
use super::report::{RawParams, read_json};
use super::worklist_queue::{QUEUE_FILE, RawPoolItem, read_queue};
use crate::base::{Error, FileSource, Name, Result};

const POOL_FILE: &str = "worklist_pool.json";
const PROCESS_STATE_FILE: &str = "process-execution.json";
const PARENT_FILES: [(&str, ParentKind); 7] = [
    (POOL_FILE, ParentKind::Pool),
    (QUEUE_FILE, ParentKind::Pool),
    ("composition-report.json", ParentKind::Composition),
    ("process-report.json", ParentKind::Process),
    (PROCESS_STATE_FILE, ParentKind::Process),
    ("variant-report.json", ParentKind::Variant),
    ("campaign-summary.json", ParentKind::Campaign),
];
/// A trial is the deepest child: `cases/CASE/trial-01/run`.
const MAX_CHILD_DEPTH: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ParentKind {
    Pool,
    Composition,
    Process,
    Variant,
    Campaign,
}

/// The parent's statement about a child, ordered from the least to the most urgent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildState {
    /// A qualification trial that had its expected outcome.
    AsExpected,
    Verified,
    Completed,
    NotStarted,
    AwaitingCheck,
    /// It has started and has no result: it is running, it waits for a person, or it was killed.
    Unfinished,
    Halted,
    Failed,
    /// A qualification trial that did not have its expected outcome.
    Unexpected,
    /// Its worker crashed, so it may have written.
    Uncertain,
    ReconciliationRequired,
}

#[derive(Debug, Clone, Serialize)]
pub struct ChildRun {
    pub name: String,
    pub state: ChildState,
    /// `None` if the child has left no run.
    pub path: Option<PathBuf>,
    pub worker: Option<Name>,
    /// The worklist row of a pool's item.
    pub row: RawParams,
    /// True for a worker's sign-in or entry.
    #[serde(rename = "auxiliary")]
    pub is_auxiliary: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct ParentRun {
    pub kind: ParentKind,
    #[serde(skip)]
    pub directory: PathBuf,
    /// `None` if the parent has not written its result.
    #[serde(skip)]
    pub has_succeeded: Option<bool>,
    /// OpenAdapt's message on why the parent stopped.
    pub reason: Option<String>,
    pub children: Vec<ChildRun>,
}

/// The fields of every kind of parent file, except a campaign's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RawParent {
    success: Option<bool>,
    outcome: String,
    reason: Option<String>,
    detail: Option<String>,
    stop: RawPoolStop,
    items: Vec<RawPoolItem>,
    children: Vec<RawChild>,
    child: Option<RawChild>,
    decision: RawRoute,
    completed: IndexMap<String, RawChild>,
    waiting_child: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawPoolStop {
    reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawRoute {
    variant: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawChild {
    child: String,
    outcome: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawTrial {
    case_id: String,
    trial: u32,
    expected: String,
    execution_outcome: String,
}

fn find_parent_file(directory: &Path) -> Option<(&'static str, ParentKind)> {
    PARENT_FILES.into_iter().find(|(name, _)| directory.join(name).is_file())
}

/// Returns the subdirectories of `directory` that are runs, sorted by name.
fn list_run_names(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let runs = entries.filter(|entry| is_run_directory(&entry.path()));
    let mut names: Vec<_> = runs.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// A composition that was killed has only its children.
pub fn is_parent_directory(directory: &Path) -> bool {
    !is_run_directory(directory)
        && (find_parent_file(directory).is_some() || !list_run_names(&directory.join("children")).is_empty())
}

/// Returns the outermost parent or run that contains the absolute `run_directory`, if any does.
pub fn find_enclosing_directory(run_directory: &Path) -> Option<&Path> {
    let has_report =
        |directory: &Path| ["report.json", "report.json.enc"].iter().any(|name| directory.join(name).is_file());
    let ancestors = run_directory.ancestors().skip(1).take(MAX_CHILD_DEPTH);
    ancestors.filter(|ancestor| has_report(ancestor) || find_parent_file(ancestor).is_some()).last()
}

/// Returns the runs that an undo or a self-repair has left inside `run_directory`, by their relative paths.
pub fn list_nested_runs(run_directory: &Path) -> Vec<PathBuf> {
    let entries = ["undo", "self-repair"].into_iter().flat_map(|name| {
        walkdir::WalkDir::new(run_directory.join(name)).max_depth(MAX_CHILD_DEPTH).sort_by_file_name()
    });
    let runs = entries.flatten().filter(|entry| entry.file_type().is_dir() && is_run_directory(entry.path()));
    runs.filter_map(|entry| Some(entry.path().strip_prefix(run_directory).ok()?.to_owned())).collect()
}

impl ChildState {
    /// Parses an item's state or a child's outcome. An unknown one may have written.
    fn from_name(name: &str) -> Self {
        match &*name.to_ascii_lowercase() {
            "verified" => Self::Verified,
            "completed" | "completed_unverified" => Self::Completed,
            "pending" | "dry_run" => Self::NotStarted,
            "readback_pending" => Self::AwaitingCheck,
            "claimed" => Self::Unfinished,
            "halted" | "halted_before_effect" | "rejected_policy" | "canceled" => Self::Halted,
            "failed" | "failed_platform" | "rolled_back" => Self::Failed,
            "reconciliation_required" => Self::ReconciliationRequired,
            _ => Self::Uncertain,
        }
    }

    pub fn is_success(self) -> bool {
        self <= Self::Completed
    }
}

impl ParentRun {
    pub fn load_directory(directory: &Path) -> Result<Self> {
        let files = FileSource::from_directory(directory);
        let (file_name, kind) = find_parent_file(directory).unwrap_or(("", ParentKind::Composition));
        let mut parent =
            Self { kind, directory: directory.to_owned(), has_succeeded: None, reason: None, children: Vec::new() };
        match (kind, file_name) {
            (ParentKind::Campaign, _) => parent.add_trials(read_json(&files, file_name)?),
            (_, "" | QUEUE_FILE) => parent.add_children(RawParent::default(), &files)?,
            _ => parent.add_children(read_json(&files, file_name)?, &files)?,
        }
        Ok(parent)
    }

    /// `relative_path` comes from an untrusted file, so a run outside the parent is ignored.
    fn add_child(&mut self, name: String, state: ChildState, relative_path: &str) -> &mut ChildRun {
        let path = Some(self.directory.join(relative_path));
        let path = path.filter(|path| crate::base::files::is_descendant_path(relative_path) && is_run_directory(path));
        self.children.push_mut(ChildRun { name, state, path, worker: None, row: RawParams::new(), is_auxiliary: false })
    }

    /// Adds the runs in `subdirectory` that the parent's file does not list, with the state in their own reports.
    fn add_unlisted_children(&mut self, subdirectory: &str, name_prefix: &str) {
        for name in list_run_names(&self.directory.join(subdirectory)) {
            let relative_path = format!("{subdirectory}/{name}");
            let path = self.directory.join(&relative_path);
            if self.children.iter().all(|child| child.path.as_ref() != Some(&path)) {
                let report = read_json::<Value>(&FileSource::from_directory(&path), "report.json");
                let state = match report.map(|report| report["success"] == true) {
                    Ok(true) => ChildState::Completed,
                    Ok(false) => ChildState::Halted,
                    Err(_) => ChildState::Unfinished,
                };
                self.add_child(format!("{name_prefix}{name}"), state, &relative_path).is_auxiliary =
                    self.kind == ParentKind::Pool;
            }
        }
    }

    fn add_children(&mut self, raw: RawParent, files: &FileSource) -> Result<()> {
        let outcome = Some(&raw.outcome).filter(|outcome| !outcome.is_empty());
        self.has_succeeded = raw.success.or(outcome.map(|outcome| ChildState::from_name(outcome).is_success()));
        self.reason = raw.stop.reason.or(raw.detail).or(raw.reason).filter(|reason| !reason.is_empty());
        if self.kind == ParentKind::Pool {
            return self.add_pool_items(raw.items, files);
        }
        if let Some(child) = raw.child {
            self.add_child(raw.decision.variant.clone(), ChildState::from_name(&child.outcome), &raw.decision.variant);
        }
        let children = raw.children.into_iter().chain(raw.completed.into_values());
        let states = children.map(|child| (child.child, ChildState::from_name(&child.outcome)));
        for (name, state) in states.chain(raw.waiting_child.map(|name| (name, ChildState::Unfinished))) {
            self.add_child(name.clone(), state, &format!("children/{name}"));
        }
        self.add_unlisted_children("children", "");
        Ok(())
    }

    /// The queue has the rows, and the latest states if the pool was started again after it wrote its report.
    fn add_pool_items(&mut self, reported_items: Vec<RawPoolItem>, files: &FileSource) -> Result<()> {
        let items = match read_queue(files) {
            Ok(items) if items.len() >= reported_items.len() => items,
            Err(error) if self.has_succeeded.is_none() => return Err(error),
            _ => reported_items,
        };
        for item in items {
            let name = format!("item {}", u64::from(item.idx) + 1);
            let child = self.add_child(name, ChildState::from_name(&item.state), &format!("items/{:05}", item.idx));
            child.worker = item.worker;
            child.row = item.row;
        }
        self.add_unlisted_children("sign-in", "sign-in of ");
        self.add_unlisted_children("entry", "entry of ");
        Ok(())
    }

    fn add_trials(&mut self, trials: Vec<RawTrial>) {
        for RawTrial { case_id, trial, expected, execution_outcome } in trials {
            let state = if expected == execution_outcome { ChildState::AsExpected } else { ChildState::Unexpected };
            self.add_child(
                format!("{case_id}, trial {trial}"),
                state,
                &format!("cases/{case_id}/trial-{trial:02}/run"),
            );
        }
        let result = read_json::<Value>(&FileSource::from_directory(&self.directory), "qualification/result.json");
        let is_failed = result.is_ok_and(|result| result["passed"] == false);
        self.has_succeeded = Some(!is_failed && self.children.iter().all(|child| child.state.is_success()));
    }

    /// Returns the first of the children in the most urgent state, unless all have succeeded or not started.
    pub fn find_failed_child(&self) -> Option<&ChildRun> {
        self.children.iter().rev().filter(|child| child.state > ChildState::NotStarted).max_by_key(|child| child.state)
    }

    fn iter_child_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.children.iter().filter_map(|child| child.path.as_ref())
    }

    /// Returns the run of the failed child, or else the first run.
    pub fn find_default_path(&self) -> Result<&PathBuf> {
        let path = self.find_failed_child().and_then(|child| child.path.as_ref()).or(self.iter_child_paths().next());
        path.ok_or_else(|| {
            Error::from_file_error("open", &self.directory, "none of its children has left a run")
                .with_hint(format!("`flowstep why {}` lists them", self.directory.display()))
        })
    }
}
