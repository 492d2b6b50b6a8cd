//! Keeps the facts of all runs under some directories current: first from their reports, and then from their frames.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::discovery::{RunSource, SourceKind, discover_runs};
use super::facts::{FactDepth, RunCategory, RunFacts, TriagedRun};
use super::facts_cache::FactsCache;
use super::groups::{Triage, TriageProgress};
use super::parallel::map_in_parallel;
use super::reader::RunReader;

/// The number of runs that one call of `read_next_batch` reads, if none of them needs OCR.
const BATCH_SIZE: usize = 32;

pub struct TriageIndex {
    reader: Arc<RunReader>,
    roots: Vec<PathBuf>,
    runs: HashMap<PathBuf, Arc<TriagedRun>>,
    containers: Vec<PathBuf>,
    /// `None` until the first scan.
    cache: Option<FactsCache>,
    is_cache_outdated: bool,
    /// The runs whose reports are new or have changed, the newest last.
    unread_sources: Vec<RunSource>,
    /// The runs to read again to a greater depth, the next one last.
    refinements: Vec<(RunSource, FactDepth)>,
    refined_count: usize,
}

impl TriageIndex {
    pub fn new(reader: Arc<RunReader>, roots: Vec<PathBuf>) -> Self {
        Self {
            reader,
            roots,
            runs: HashMap::new(),
            containers: Vec::new(),
            cache: None,
            is_cache_outdated: false,
            unread_sources: Vec::new(),
            refinements: Vec::new(),
            refined_count: 0,
        }
    }

    /// Finds the runs, and queues those that are new or have changed. Returns true if any has, or is gone.
    pub fn scan_directories(&mut self) -> bool {
        let discovery = discover_runs(&self.roots);
        self.reader.bundle_cache.clear_listings();
        let mut take_cached_facts = self.cache.is_none().then(|| {
            self.cache.insert(FactsCache::new(&self.reader, &self.roots, &discovery.bundle_files)).load_facts()
        });
        let mut previous_runs = std::mem::take(&mut self.runs);
        self.containers = discovery.containers;
        self.unread_sources.clear();
        for source in discovery.sources {
            let cached_facts = take_cached_facts.as_mut().and_then(|take_facts| take_facts(&source));
            let run = previous_runs.remove(&source.path);
            let run = run.or_else(|| Some(Arc::new(TriagedRun::new(source.clone(), cached_facts?))));
            let is_current = run.as_ref().is_some_and(|run| {
                run.source == source && (run.category != RunCategory::Running || source.is_recently_modified())
            });
            self.runs.extend(run.map(|run| (source.path.clone(), run)));
            self.unread_sources.extend((!is_current).then_some(source));
        }
        let mut has_new_error = false;
        for (path, error) in discovery.errors {
            has_new_error |= previous_runs.remove(&path).is_none();
            let source = RunSource { path, kind: SourceKind::Parent, fingerprint: 0, modified_at: 0 };
            self.insert_run(RunFacts::from_error(&error, &source), source);
        }
        self.unread_sources.sort_by_key(|source| source.modified_at);
        self.is_cache_outdated |= !previous_runs.is_empty();
        self.queue_refinements();
        has_new_error || !previous_runs.is_empty() || !self.unread_sources.is_empty()
    }

    fn insert_run(&mut self, facts: RunFacts, source: RunSource) {
        self.runs.insert(source.path.clone(), Arc::new(TriagedRun::new(source, facts)));
    }

    /// Queues each group's example first, so that every title is final early.
    fn queue_refinements(&mut self) {
        let triage = Triage::from_runs(&self.roots, self.runs.values());
        self.refinements.clear();
        let groups = || triage.groups.iter().filter(|group| group.category != RunCategory::Running);
        let others = groups().flat_map(|group| group.runs.iter().filter(|run| !Arc::ptr_eq(run, &group.example)));
        let examples = groups().map(|group| (&group.example, FactDepth::Explanation));
        let runs = examples.chain(others.map(|run| (run, FactDepth::Cause)));
        let runs = runs.filter(|(run, depth)| run.facts.depth < *depth);
        self.refinements.extend(runs.map(|(run, depth)| (run.source.clone(), depth)));
        self.refinements.reverse();
    }

    /// Makes the run at `path` the next one whose frames are read.
    pub(super) fn prioritize_run(&mut self, path: &Path) {
        if let Some(index) = self.refinements.iter().rposition(|(source, _)| source.path == path) {
            self.refinements[index..].rotate_left(1);
        }
    }

    /// Reads some of the queued runs. Returns false, after updating the cache, if none was queued.
    pub fn read_next_batch(&mut self) -> bool {
        let is_refining = self.unread_sources.is_empty();
        let batch: Vec<_> = if is_refining {
            // OCR uses every core, and two threads could both read the same frame.
            let is_stored = |(source, _): &&(RunSource, FactDepth)| source.kind == SourceKind::Stored;
            let batch_size = self.refinements.iter().rev().take(BATCH_SIZE / 4).take_while(is_stored).count().max(1);
            self.refinements.split_off(self.refinements.len().saturating_sub(batch_size))
        } else {
            let sources = self.unread_sources.drain(self.unread_sources.len().saturating_sub(BATCH_SIZE)..);
            sources.map(|source| (source, FactDepth::Report)).collect()
        };
        if batch.is_empty() {
            self.refined_count = 0;
            self.store_cache();
            return false;
        }
        self.is_cache_outdated = true;
        self.refined_count += if is_refining { batch.len() } else { 0 };
        let all_facts = map_in_parallel(&batch, |(source, depth)| RunFacts::from_source(&self.reader, source, *depth));
        for (facts, (source, _)) in all_facts.into_iter().zip(batch) {
            self.insert_run(facts, source);
        }
        if self.unread_sources.is_empty() && (!is_refining || self.refinements.is_empty()) {
            self.queue_refinements();
        }
        true
    }

    /// Stores the facts that have been read, unless they are stored already.
    pub fn store_cache(&mut self) {
        if let Some(cache) = self.cache.as_ref().filter(|_| std::mem::take(&mut self.is_cache_outdated)) {
            cache.store_facts(self.runs.values().map(|run| &**run));
        }
    }

    /// True if the next batch is a group's example, whose frames may take long and decide the group's title.
    pub(super) fn is_example_next(&self) -> bool {
        !self.has_unread_reports() && matches!(self.refinements.last(), Some((_, FactDepth::Explanation)))
    }

    pub(super) fn has_unread_reports(&self) -> bool {
        !self.unread_sources.is_empty()
    }

    pub fn get_progress(&self) -> TriageProgress {
        let new_count = self.unread_sources.iter().filter(|source| !self.runs.contains_key(&source.path)).count();
        match (new_count, self.refinements.len()) {
            _ if self.cache.is_none() => TriageProgress::Searching,
            (0, 0) => TriageProgress::Complete,
            (0, queued_count) => TriageProgress::ReadingFrames(self.refined_count, self.refined_count + queued_count),
            _ => TriageProgress::ReadingReports(self.runs.len(), self.runs.len() + new_count),
        }
    }

    pub fn build_triage(&self) -> Triage {
        Triage { progress: self.get_progress(), ..Triage::from_runs(&self.roots, self.runs.values()) }
    }

    /// Lists the directories in which a run may appear or grow, those of unfinished runs first.
    pub(super) fn list_active_directories(&self) -> Vec<PathBuf> {
        let is_active = |run: &&Arc<TriagedRun>| {
            run.category == RunCategory::Waiting
                || run.facts.outcome != crate::engine::RunOutcome::Success && run.source.is_recently_modified()
        };
        let directories = self.runs.values().filter(is_active).flat_map(|run| run.source.list_active_directories());
        directories.chain(self.containers.iter().cloned()).collect()
    }
}
