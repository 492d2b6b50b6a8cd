//! Loads the report of a run directory, or reconstructs it from what a running or killed run has left.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::item_approval::ItemApprovals;
use super::partial_run;
use super::report::{RawParams, RawReport, read_json};
use crate::base::{Error, ErrorKind, FileSource, Name, Result};

const REPORT_FILE: &str = "report.json";

pub fn is_run_directory(path: &Path) -> bool {
    let contains_any = |names: &[&str]| names.iter().any(|name| path.join(name).exists());
    contains_any(&[REPORT_FILE, "report.json.enc"])
        || contains_any(&["steps", "checkpoints"]) && !contains_any(&["workflow.json", "workflow.json.enc"])
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawManifest {
    run_id: Option<String>,
    created_at: String,
    workflow_name: Name,
    bundle_dir: Option<PathBuf>,
    params: RawParams,
    worklists: IndexMap<Name, Vec<RawParams>>,
    idempotency_key: Option<String>,
    governed_authorization: RawAuthorization,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawAuthorization {
    bundle_content_digest: Option<String>,
    execution_profile: String,
    qualification_case_kind: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawPause {
    status: String,
}

/// Returns `None` if the file `name` is missing or unreadable, and fails if it cannot be decrypted with the given key.
fn read_optional_json<T: DeserializeOwned>(run_files: &FileSource, name: &str) -> Result<Option<T>> {
    match read_json(run_files, name) {
        Err(error) if error.kind == ErrorKind::Decryption => Err(error),
        result => Ok(result.ok()),
    }
}

/// Fails unless the files can be decrypted. A durable run of a plain bundle may have encrypted only its checkpoints,
/// and is then read without them.
fn check_key(run_files: &FileSource, remarks: &mut Vec<Name>) -> Result<()> {
    match run_files.load_key() {
        Err(error) if error.kind == ErrorKind::MissingKey && run_files.get_path().join(REPORT_FILE).is_file() => {
            remarks.push(format!("its checkpoints were not read ({})", error.message).into());
            Ok(())
        }
        result => result.map(drop),
    }
}

fn read_report(run_files: &FileSource) -> Result<RawReport> {
    let report: RawReport = read_json(run_files, REPORT_FILE)?;
    if report.workflow_name.is_empty() {
        return Err(Error::from_file_error("read", &run_files.get_path().join(REPORT_FILE), "it names no workflow"));
    }
    Ok(report)
}

impl RawReport {
    pub fn load_from_source(run_files: &FileSource, remarks: &mut Vec<Name>) -> Result<Self> {
        check_key(run_files, remarks)?;
        let pause: RawPause = read_optional_json(run_files, "pending_escalation.json")?.unwrap_or_default();
        let manifest = read_optional_json::<RawManifest>(run_files, "checkpoints/_manifest.json")?;
        let approvals = ItemApprovals::read_directory(run_files);
        let mut reconstruct_report = |reason: &str, is_unfinished: bool| -> Result<_> {
            remarks.push(format!("{reason}; it is reconstructed from its checkpoints and frames").into());
            run_files.verify_files("checkpoints")?;
            Ok(partial_run::reconstruct_report(run_files).map(|report| Self { is_unfinished, ..report }))
        };
        let mut report = match read_report(run_files) {
            Ok(report) if !report.success && (pause.status == "continuing" || approvals.is_newer_than(&report)) => {
                reconstruct_report("it was resumed after it wrote its report", true)?.unwrap_or(report)
            }
            Ok(report) => report,
            Err(error) if error.kind == ErrorKind::Decryption => return Err(error),
            Err(error) => {
                let is_missing = run_files.find_file(REPORT_FILE).is_none();
                reconstruct_report(if is_missing { "it has no report" } else { &error.message }, is_missing)?
                    .ok_or_else(|| {
                        error.with_hint("an OpenAdapt run directory contains report.json, or checkpoints or frames")
                    })?
            }
        };
        if let Some(manifest) = manifest {
            report.apply_manifest(manifest);
        }
        report.bundle_content_digest = report.bundle_content_digest.or_else(|| approvals.find_bundle_digest());
        approvals.apply_to_report(&mut report, pause.status == "rejected");
        Ok(report)
    }

    fn apply_manifest(&mut self, manifest: RawManifest) {
        let authorization = manifest.governed_authorization;
        self.durable = true;
        self.bundle_dir = manifest.bundle_dir;
        self.worklists = manifest.worklists;
        self.manifest_run_id = manifest.run_id;
        self.bundle_content_digest = self.bundle_content_digest.take().or(authorization.bundle_content_digest);
        if self.is_partial {
            self.started_at = manifest.created_at;
            self.workflow_name = manifest.workflow_name;
            self.params = manifest.params;
            self.idempotency_key = manifest.idempotency_key;
            self.execution_profile = authorization.execution_profile;
            self.governed_qualification_case_kind = authorization.qualification_case_kind;
        }
    }
}
