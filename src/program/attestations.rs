//! Finds what people and OpenAdapt have attested about a bundle, and that an edit has made void.

use serde::Serialize;

use super::admission::has_current_admission;
use super::parse_web_form::has_current_span;
use super::surface_rules::iter_steps;
use crate::base::Name;
use crate::document::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AttestationKind {
    Certification,
    /// The signed results of the qualification's cases.
    Qualification,
    /// Approvals of saves, and the vendor's admission, which name the content digest.
    Approvals,
    /// A `web_form` binding's record of the steps that it replaces.
    ApiProposal,
    ApiAdmission,
    ReadbackAdmission,
}

#[derive(Debug, Serialize)]
pub struct VoidedAttestation {
    pub kind: AttestationKind,
    /// The step that it belongs to, unless it covers the whole bundle.
    pub step: Option<Name>,
    /// The arguments of the `openadapt-flow` command that renews it.
    pub renewal: &'static str,
}

/// Lists what is void in `workflow`, whose content has changed since it was sealed with `provenance`.
pub(super) fn list_voided_attestations<'n>(
    workflow: &'n Node<'n>,
    provenance: &serde_json::Value,
) -> Vec<VoidedAttestation> {
    use AttestationKind::*;
    let qualification = &workflow["qualification"];
    let has_results = qualification["cases"].get_items().iter().any(|case| !case["results"].get_items().is_empty());
    let is_certified = provenance["certified"] == true || qualification["last_certification"].is_present();
    let qualify_command = "qualify BUNDLE --verify verify.yaml --certify";
    let mut candidates = vec![
        (has_results, Qualification, None, qualify_command),
        (is_certified, Certification, None, qualify_command),
        (has_results || is_certified, Approvals, None, "run BUNDLE"),
    ];
    let linear_steps = workflow["steps"].get_items();
    for step in iter_steps(workflow) {
        let step_id = step["id"].to_name();
        let binding = &step["api_binding"];
        let is_stale = |owner: &Node, object| owner["admission"].is_present() && !has_current_admission(owner, object);
        let has_stale_span = binding["web_form"].is_present() && !has_current_span(linear_steps, step);
        let has_stale_admission =
            is_stale(binding, "ApiBinding") || has_stale_span && binding["admission"].is_present();
        let has_stale_readback =
            step["effects"].get_items().iter().any(|effect| is_stale(&effect["readback"], "Readback"));
        let step_candidates = [
            (has_stale_span, ApiProposal, "api propose BUNDLE --recording RECORDING"),
            (has_stale_admission, ApiAdmission, "api admit BUNDLE"),
            (has_stale_readback, ReadbackAdmission, "check admit BUNDLE"),
        ];
        candidates.extend(step_candidates.map(|(is_void, kind, renewal)| (is_void, kind, step_id.clone(), renewal)));
    }
    let voided = candidates.into_iter().filter(|(is_void, ..)| *is_void);
    voided.map(|(_, kind, step, renewal)| VoidedAttestation { kind, step, renewal }).collect()
}

impl VoidedAttestation {
    pub(super) fn format_message(&self) -> String {
        let step = self.step.as_deref().unwrap_or_default();
        let subject = match self.kind {
            AttestationKind::Certification => "its certification, which is removed".to_owned(),
            AttestationKind::Qualification => "the results of its qualification".to_owned(),
            AttestationKind::Approvals => "approvals and the vendor's admission for the previous digest".to_owned(),
            AttestationKind::ApiProposal => format!("the web_form binding of {step}"),
            AttestationKind::ApiAdmission => format!("the admission of the API binding of {step}"),
            AttestationKind::ReadbackAdmission => format!("the admission of the read-back of {step}"),
        };
        format!("Void: {subject}. Renew with `openadapt-flow {}`.", self.renewal)
    }
}
