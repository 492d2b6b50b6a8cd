//! What identifies an OpenAdapt run, wherever its directory is, and what its approvers decided.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::assessment::{RunAssessment, RunVerdict};
use super::desktop::ReportedDesktop;
use super::report::{ApprovalRequirement, RawReport};
use crate::base::{ErrorKind, FileSource, Name, Result};
use crate::ledger::hash_value;
use crate::program::VerificationTier;

/// The facts about a run that all its copies share.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOrigin {
    pub lineage: Name,
    /// Microseconds since 1970; 0 if unknown.
    pub started_at: i64,
    pub approval: ApprovalRequirement,
    pub verdict: RunVerdict,
    /// The weakest tier at which any of its effects was checked.
    pub weakest_tier: Option<VerificationTier>,
    /// The hash of its idempotency key.
    pub key_hash: Option<Name>,
    /// True if OpenAdapt suppressed it, because another run had used that key.
    pub is_key_reused: bool,
    pub desktop: Option<ReportedDesktop>,
}

pub fn hash_idempotency_key(key: &str) -> Name {
    hex::encode(Sha256::digest(key)).into()
}

/// Prefers the hash of the run's id, which the report and the checkpoints agree on.
fn derive_lineage(run_files: &FileSource, report: &RawReport) -> String {
    if let Some(hash) = &report.run_id_sha256 {
        return hash.clone();
    }
    if let Some(run_id) = &report.manifest_run_id {
        return hex::encode(Sha256::digest(run_id));
    }
    let step_ids: Vec<_> = report.results.iter().map(|result| &result.step_id).collect();
    let content = if report.started_at.is_empty() {
        let last_frame = report.results.iter().rev().find_map(|result| result.before_png.as_ref());
        hash_value(&(step_ids, last_frame.and_then(|name| run_files.read_file(name).ok())))
    } else {
        hash_value(&(&report.workflow_name, &report.started_at))
    };
    format!("{content:016x}")
}

impl RunOrigin {
    pub fn from_report(run_files: &FileSource, report: &RawReport) -> Self {
        let RunAssessment { verdict, writes, .. } = RunAssessment::from_report(report);
        Self {
            lineage: derive_lineage(run_files, report).into(),
            started_at: report.started_at.parse().map_or(0, jiff::Timestamp::as_microsecond),
            approval: report.approval_requirement.clone(),
            verdict,
            weakest_tier: writes.weakest_tier,
            key_hash: report.idempotency_key.as_deref().map(hash_idempotency_key),
            is_key_reused: report.idempotent_replay,
            desktop: ReportedDesktop::from_report(report),
        }
    }
}

/// Returns `None` if `run_directory` is no longer a readable OpenAdapt run. Fails if any of its files cannot be
/// decrypted, since those may record a decline.
pub fn read_origin(run_directory: &Path) -> Result<Option<RunOrigin>> {
    let run_files = FileSource::from_directory(run_directory);
    run_files.load_key()?;
    let has_report = run_files.find_file("report.json").is_some() || run_directory.join("checkpoints").exists();
    match RawReport::load_from_source(&run_files, &mut Vec::new()) {
        Err(error) if error.kind == ErrorKind::Decryption => Err(error),
        report => Ok(report.ok().filter(|_| has_report).map(|report| RunOrigin::from_report(&run_files, &report))),
    }
}
