//! The fields of `report.json` that are read. Old reports omit most of them, and any may be null.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, FileSource, Name, Result};
use crate::document::SourceFile;
use crate::engine::WriteApproval;

pub type RawParams = IndexMap<Name, Value>;

/// What OpenAdapt's approval gate requires of the run's remaining writes, from least to most strict.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalRequirement {
    #[default]
    None,
    EachWrite,
    /// A person declined, which ends the run. `reason` is OpenAdapt's code, such as `wrong_values`.
    Declined {
        reason: Option<Name>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawReport {
    pub workflow_name: Name,
    pub bundle_content_digest: Option<String>,
    pub workflow_contract_sha256: Option<String>,
    pub run_id_sha256: Option<String>,
    pub started_at: String,
    pub approval: Option<RawApproval>,
    pub idempotency_key: Option<String>,
    pub idempotent_replay: bool,
    pub success: bool,
    pub execution_outcome: String,
    pub execution_profile: String,
    pub execution_target_kind: String,
    pub transaction_outcome: String,
    pub terminal_outcome: String,
    pub governed_qualification_case_kind: Option<Name>,
    pub canceled: bool,
    pub params: RawParams,
    pub results: Vec<RawStepResult>,
    pub visited_states: Vec<Name>,
    pub loop_iterations: Vec<RawIteration>,
    pub program_transition_evidence: Vec<RawTransition>,
    pub program_exception_evidence: Vec<RawException>,
    pub business_decision_evidence: Vec<RawAnswer>,
    pub halt: RawHalt,
    /// This field and the following ones come from other files in the run directory.
    #[serde(skip)]
    pub durable: bool,
    #[serde(skip)]
    pub manifest_run_id: Option<String>,
    #[serde(skip)]
    pub bundle_dir: Option<PathBuf>,
    #[serde(skip)]
    pub worklists: IndexMap<Name, Vec<RawParams>>,
    /// True if the report is missing or unreadable, and the fields were reconstructed from checkpoints and frames.
    #[serde(skip)]
    pub is_partial: bool,
    /// True if its latest attempt has written no report, because it is still running or was killed.
    #[serde(skip)]
    pub is_unfinished: bool,
    /// The checkpoints' digest of the bundle: of its content or, if it is encrypted, of its stored files.
    #[serde(skip)]
    pub bundle_version: Option<String>,
    /// The step whose approval the run stopped at, and the latest state of that approval.
    #[serde(skip)]
    pub stopping_approval: Option<(Name, WriteApproval)>,
    #[serde(skip)]
    pub approval_requirement: ApprovalRequirement,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawStepResult {
    pub step_id: Name,
    pub intent: Name,
    pub ok: bool,
    pub skipped: bool,
    pub exception_handled: bool,
    pub risk: String,
    pub error: String,
    pub elapsed_ms: f32,
    pub program_scope: Vec<RawScopeFrame>,
    pub resolution: Option<RawResolution>,
    pub identity: Option<RawIdentity>,
    pub heal: Option<Value>,
    pub interstitial_actions: Vec<RawDismissal>,
    pub delivery_attempted: Option<bool>,
    pub delivery_uncertainty: Option<Value>,
    pub fresh_actuation_events: Vec<RawFrameChange>,
    pub actuation: String,
    pub postconditions_ok: Option<bool>,
    pub effect_results: Vec<String>,
    pub effect_verified: Option<bool>,
    pub effect_approved_unverified: bool,
    /// A program's checkpoint uses the second name.
    #[serde(alias = "new_effect_evidence")]
    pub effect_evidence: Vec<RawEffectEvidence>,
    pub before_png: Option<Name>,
    pub after_png: Option<Name>,
    /// True if only the step's frames were saved, so its result is unknown.
    #[serde(skip)]
    pub is_unreported: bool,
    #[serde(skip)]
    pub approval: Option<WriteApproval>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawEffectEvidence {
    pub substrate: String,
    pub verification_tier: Option<u8>,
    pub final_verdict: String,
    /// The later report that must confirm the effect.
    pub deferred_check: Option<String>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawScopeFrame {
    pub graph_id: Name,
    pub loop_state_id: Option<Name>,
    pub relation: Option<Name>,
    pub row_index: Option<u32>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawResolution {
    pub rung: Name,
    pub point: [f32; 2],
    pub confidence: f32,
    pub structural_handle: Option<RawElementHandle>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawElementHandle {
    pub supported_operations: Vec<String>,
}

/// A change of the screen between the check of a target and its input.
#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawFrameChange {
    pub changed_bbox: Option<[i64; 4]>,
    pub target_intersection: bool,
    pub identity_intersection: bool,
    pub retried: bool,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawIdentity {
    pub status: String,
    pub observed: String,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct RawDismissal {
    pub interstitial: Name,
    pub action: String,
    pub delivered: bool,
    pub clearance_ok: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawIteration {
    pub loop_state_id: Name,
    pub row_index: u32,
    pub params: RawParams,
}

/// One transition that was evaluated.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawTransition {
    pub decision_index: u32,
    pub graph_id: Name,
    pub state_id: Name,
    pub program_scope: Vec<RawScopeFrame>,
    pub transition_index: u32,
    pub guard_verdict: bool,
    pub selected_target: Option<Name>,
    pub guard_evidence_kind: String,
    pub observed_frame_inventory_ref: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawException {
    pub decision_index: u32,
    pub graph_id: Name,
    pub state_id: Name,
    pub target_state_id: Name,
    pub failure_kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawAnswer {
    pub state_id: Name,
    pub option_id: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawHalt {
    pub observed_texts: Vec<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RawApproval {
    pub mode: String,
    pub decision: String,
    pub decision_reason: Option<Name>,
    pub gated_step_id: Option<Name>,
}

/// Formats a parameter's `value` as the text that the runtime types into a field.
pub fn format_param_value(value: &Value) -> Name {
    match value {
        Value::String(text) => text.as_str().into(),
        Value::Number(number) if number.is_f64() => ryu_js::Buffer::new().format(number.as_f64().unwrap_or(0.0)).into(),
        other => other.to_string().into(),
    }
}

/// Reads the JSON file `name`, treating a null value as an absent key.
pub fn read_json<T: DeserializeOwned>(files: &FileSource, name: &str) -> Result<T> {
    fn drop_nulls(value: &mut Value) {
        if let Value::Object(entries) = value {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        if let Some(elements) = value.as_array_mut() {
            elements.iter_mut().for_each(drop_nulls);
        }
    }
    let path = &files.get_path().join(name);
    let mut value = serde_json::from_str(&SourceFile::from_bytes(path, &files.read_file(name)?)?.text)
        .map_err(|cause| Error::from_file_error("read", path, cause))?;
    drop_nulls(&mut value);
    serde_json::from_value(value).map_err(|cause| Error::from_file_error("read", path, cause))
}

impl RawStepResult {
    /// True if the step's input was sent. Old reports do not record that.
    pub fn has_acted(&self) -> bool {
        self.delivery_attempted.unwrap_or(self.ok || self.postconditions_ok.is_some()) && !self.skipped
    }

    /// True if a durable run did not send the step, because it had already confirmed equal effects.
    pub fn is_omitted(&self) -> bool {
        self.before_png.is_none() && self.effect_results.iter().any(|line| line.contains("was not re-executed"))
    }
}

impl RawReport {
    pub fn get_bundle_digest(&self) -> Option<&str> {
        self.bundle_content_digest.as_deref().or(self.bundle_version.as_deref())
    }

    pub fn format_params(&self) -> IndexMap<Name, Name> {
        self.params.iter().map(|(name, value)| (name.clone(), format_param_value(value))).collect()
    }

    /// Returns the results of the program's steps. Synthetic results, whose ids are in angle brackets, are skipped.
    pub fn iter_step_results(&self) -> impl Iterator<Item = &RawStepResult> + Clone {
        self.results.iter().filter(|result| !result.step_id.starts_with('<'))
    }

    /// Why the run ended, if it did not succeed.
    pub fn get_last_error(&self) -> &str {
        self.results
            .last()
            .filter(|result| !self.success && !result.exception_handled)
            .map_or("", |result| &result.error)
    }
}
