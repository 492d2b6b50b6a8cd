//! Finds the bundle that a run used. The run's report has digests or a name, but no path.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bundle_cache::{BundleCache, BundleVersion, find_bundle_file, list_bundle_files};
use super::parent_run::find_enclosing_directory;
use super::report::RawReport;
use crate::base::{Error, Name, Result};
use crate::document::Problems;
use crate::program::{Program, resolve_program_file};

/// The number of directories above a run whose children may be its bundle.
const NEAR_ANCESTOR_COUNT: usize = 2;
/// The number of directories above a run whose `bundles` directory may contain its bundle.
const FAR_ANCESTOR_COUNT: usize = 5;

pub struct BundleMatch {
    pub file: PathBuf,
    /// True if it is the program that the run used, and false if it is an edited version.
    pub is_exact: bool,
    pub program: Arc<Program>,
    pub problems: Arc<Problems>,
    /// True if the bundle no longer matches its seal.
    pub is_edited: bool,
}

/// How a bundle relates to a run, closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BundleRelation {
    SameContent,
    /// It differs only in its qualification, which changes with each trial.
    SameContract,
    /// Its seal is the run's digest, and its content has changed since.
    Edited,
}

fn build_match(version: &BundleVersion, relation: Option<BundleRelation>) -> Result<BundleMatch> {
    let bundle = version.load_bundle()?;
    let (program, problems) = bundle.program.clone()?;
    Ok(BundleMatch {
        file: version.file.clone(),
        is_exact: relation.is_some_and(|relation| relation < BundleRelation::Edited),
        program,
        problems,
        is_edited: bundle.loaded.sealed_digest.is_some() && bundle.loaded.sealed_digest != bundle.loaded.digest,
    })
}

/// Frames alone cannot identify a bundle, so a run that has nothing else requires `explicit_path`. A bundle that may
/// be the run's and cannot be decrypted is named in `remarks`.
pub fn find_bundle(
    run_directory: &Path,
    report: &RawReport,
    explicit_path: Option<&Path>,
    cache: &BundleCache,
    remarks: &mut Vec<Name>,
) -> Result<Option<BundleMatch>> {
    if let Some(path) = explicit_path {
        let file = std::path::absolute(resolve_program_file(path)?)
            .map_err(|cause| Error::from_file_error("open", path, cause))?;
        let versions = cache.list_versions(&file);
        let find_relation = |version: &BundleVersion| compare_with_report(version, report).ok().flatten();
        let closest = versions.iter().min_by_key(|version| find_relation(version).unwrap_or(BundleRelation::Edited));
        return closest.map(|version| build_match(version, find_relation(version))).transpose();
    }
    if report.results.iter().all(|result| result.is_unreported) && report.bundle_dir.is_none() {
        return Ok(None);
    }
    let mut matches = Vec::new();
    let mut load_error = None;
    let versions = iter_candidate_files(run_directory, report, cache).flat_map(|file| cache.list_versions(&file));
    for version in versions.filter(|version| may_match_report(version, report)) {
        match compare_with_report(&version, report) {
            Ok(relation @ Some(BundleRelation::SameContent)) => return build_match(&version, relation).map(Some),
            Ok(relation) => matches.extend(relation.map(|relation| (relation, version))),
            Err(error) => load_error = load_error.or(Some(error)),
        }
    }
    let closest = matches.into_iter().min_by_key(|(relation, _)| *relation);
    remarks.extend(load_error.filter(|_| closest.is_none()).map(|error| error.message.into()));
    closest.map(|(relation, version)| build_match(&version, Some(relation))).transpose()
}

/// Yields the bundles near the run or its outermost parent run, nearest first.
fn iter_candidate_files(
    run_directory: &Path,
    report: &RawReport,
    cache: &BundleCache,
) -> impl Iterator<Item = PathBuf> {
    let run_directory = run_directory.canonicalize().unwrap_or_else(|_| run_directory.to_owned());
    let enclosing_directory = find_enclosing_directory(&run_directory).unwrap_or(&run_directory);
    let nesting_depth = run_directory.ancestors().count() - enclosing_directory.ancestors().count();
    let ancestors: Vec<_> =
        run_directory.ancestors().take(nesting_depth + FAR_ANCESTOR_COUNT + 1).map(Path::to_owned).collect();
    let list_files = move |(distance, ancestor): (usize, PathBuf)| {
        let is_near = distance <= nesting_depth + NEAR_ANCESTOR_COUNT;
        let directories = [ancestor.join("bundles")].into_iter().chain(is_near.then_some(ancestor));
        // No other run shares the listing of the run's directory.
        directories.flat_map(move |directory| match distance {
            0 => list_bundle_files(&directory, nesting_depth > 0),
            _ => cache.load_listing(&directory, nesting_depth > 0).to_vec(),
        })
    };
    let recorded_file = report.bundle_dir.as_deref().and_then(find_bundle_file);
    recorded_file.into_iter().chain(ancestors.into_iter().enumerate().flat_map(list_files))
}

fn has_same_stored_files(version: &BundleVersion, report: &RawReport) -> bool {
    report.bundle_version.is_some() && version.hash_stored_files() == report.bundle_version.as_ref()
}

/// A quick test that parses nothing and derives no key.
fn may_match_report(version: &BundleVersion, report: &RawReport) -> bool {
    let Some(digest) = report.get_bundle_digest() else { return true };
    version.contains_text(digest)
        || match version.is_encrypted() {
            true => report.governed_qualification_case_kind.is_some() || has_same_stored_files(version, report),
            false => version.contains_text(&report.workflow_name),
        }
}

/// Compares by digest or, if `report` is too old to have one, by the ids and intents of the steps.
fn compare_with_report(version: &BundleVersion, report: &RawReport) -> Result<Option<BundleRelation>> {
    let bundle = version.load_bundle()?;
    let Ok((program, _)) = &bundle.program else { return Ok(None) };
    let Some(digest) = report.get_bundle_digest() else {
        return Ok(has_same_steps(program, report).then_some(BundleRelation::SameContent));
    };
    Ok(if bundle.loaded.digest.as_deref() == Some(digest) || has_same_stored_files(version, report) {
        Some(BundleRelation::SameContent)
    } else if report.workflow_contract_sha256.is_some()
        && bundle.compute_contract_digest() == report.workflow_contract_sha256.as_ref()
    {
        Some(BundleRelation::SameContract)
    } else {
        (bundle.loaded.sealed_digest.as_deref() == Some(digest)).then_some(BundleRelation::Edited)
    })
}

fn has_same_steps(program: &Program, report: &RawReport) -> bool {
    let steps = report.iter_step_results();
    if !program.is_linear {
        let is_declared = |result: &super::report::RawStepResult| {
            program
                .find_state_or_step(&result.step_id)
                .and_then(|state| state.get_step())
                .is_some_and(|step| step.intent == result.intent)
        };
        return !report.visited_states.is_empty()
            && report.visited_states.iter().all(|id| program.get_state(id).is_some())
            && steps.clone().all(is_declared);
    }
    let step_count = steps.clone().count();
    let are_steps_equal = steps
        .zip(program.states.values().filter_map(|state| state.get_step()))
        .all(|(result, step)| result.step_id == step.id && (result.is_unreported || result.intent == step.intent));
    are_steps_equal
        && report.visited_states.is_empty()
        && (1..=program.states.len()).contains(&step_count)
        && (!report.success || step_count == program.states.len())
}
