//! OpenAdapt's run gate: what a profile and a policy demand of a program before it may run on a live app.

mod policy;
mod step_risk;

pub use self::policy::BundlePolicy;
pub(super) use self::step_risk::GatedStep;
use super::load::parse_workflow_tree;
use super::schema::list_step_nodes;
use super::{Program, ReadbackSpec, VerificationTier};
use crate::base::{Name, Result};
use crate::document::{Node, Problem, Problems};

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecutionProfile {
    Demo,
    Standard,
    Regulated,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RunGate {
    /// `None` if the deployment names a policy and no profile.
    pub profile: Option<ExecutionProfile>,
    pub policy: BundlePolicy,
    /// The tier of the deployment's verifier, if it has one. A read-back that reopens the record improves on it.
    pub verifier_tier: Option<VerificationTier>,
}

/// Lists the ids of the steps that OpenAdapt treats as saves: the declared writes, and those whose words name one.
pub fn list_consequential_steps(program: &Program) -> Vec<Name> {
    let workflow = parse_workflow_tree(&program.source, &mut Problems::default()).unwrap_or_default();
    let steps = list_step_nodes(&workflow).into_iter().map(|node| GatedStep::new(node, &Node::default()));
    steps.filter(GatedStep::is_consequential).map(|step| step.node["id"].as_str().into()).collect()
}

impl RunGate {
    /// Fails, with a problem for each violation, if OpenAdapt would refuse to run `program`.
    pub fn check_program(&self, program: &Program) -> Result<()> {
        let workflow = parse_workflow_tree(&program.source, &mut Problems::default()).unwrap_or_default();
        let certification = &workflow["qualification"]["last_certification"];
        let is_certified =
            certification["passed"].is_true() && certification["policy_name"].as_str() == &*self.policy.name;
        let no_qualification = Node::default();
        let qualification =
            if is_certified || self.profile.is_none() { &workflow["qualification"] } else { &no_qualification };
        let steps: Vec<_> =
            list_step_nodes(&workflow).into_iter().map(|node| GatedStep::new(node, qualification)).collect();
        let mut problems = Problems::default();
        let mut report_violation = |node: &Node, message: String| {
            let hint = "OpenAdapt refuses this run too; to debug it regardless, use `runtime.profile: demo` in a copy of \
                        the deployment file";
            problems.add_problem(Problem::new_error("run_gate", node.offset, message).with_hint(hint));
        };
        if self.profile == Some(ExecutionProfile::Regulated) && !workflow["encrypted"].is_true() {
            report_violation(&workflow, "the regulated profile needs an encrypted bundle".to_owned());
        }
        if let Some(violation) = self.policy.find_program_violation(&steps) {
            report_violation(&workflow, violation);
        }
        for step in &steps {
            let violations =
                self.policy.list_step_violations(step).chain(self.list_profile_violations(step, &workflow));
            for violation in violations {
                report_violation(step.node, format!("the step {} {violation}", step.node["id"].as_str()));
            }
        }
        problems.check_no_errors(&program.source)
    }

    /// Returns the weakest evidence that may confirm an effect of `step`.
    fn get_required_tier(&self, step: &GatedStep, workflow: &Node) -> VerificationTier {
        let profile_tier = match self.profile {
            Some(ExecutionProfile::Standard) => VerificationTier::ReopenedRecord,
            Some(ExecutionProfile::Regulated) => VerificationTier::SeparateSession,
            Some(ExecutionProfile::Demo) | None => return VerificationTier::SameScreen,
        };
        let bundle_tier = match workflow["minimum_readback"].as_str() {
            "system_of_record" => Some(VerificationTier::SystemOfRecord),
            "separate_session" => Some(VerificationTier::SeparateSession),
            _ => None,
        };
        let qualification = &workflow["qualification"];
        let policies = qualification["effect_policies"].get_items().iter();
        let policies = policies.filter(|policy| policy["step_id"].as_str() == step.node["id"].as_str());
        let qualified_tiers = policies.map(|policy| &policy["tier"]).chain([&qualification["minimum_effect_tier"]]);
        let parse_tier = |node: &Node| VerificationTier::from_number(node.as_int()?.clamp(1, 4) as u8);
        qualified_tiers.filter_map(parse_tier).chain(bundle_tier).fold(profile_tier, Ord::min)
    }

    /// Returns `None` if nothing verifies `effect`.
    fn get_actual_tier(&self, effect: &Node) -> Option<VerificationTier> {
        let reloads_record = ReadbackSpec::from_node(&effect["readback"]).reloads_record;
        self.verifier_tier.map(|tier| if reloads_record { tier.min(VerificationTier::ReopenedRecord) } else { tier })
    }

    fn list_profile_violations(&self, step: &GatedStep, workflow: &Node) -> impl Iterator<Item = String> + use<> {
        let is_save = step.is_consequential();
        let needs_identity = is_save || step.has_tag("entity_navigation");
        let required_tier = self.get_required_tier(step, workflow);
        let tiers: Vec<_> = step.iter_effects().map(|effect| self.get_actual_tier(effect)).collect();
        let weak_evidence = format!(
            "needs evidence of tier {}, and its verifier gives tier {}; configure a record store",
            required_tier.get_number(),
            tiers.iter().flatten().max().unwrap_or(&VerificationTier::SameScreen).get_number()
        );
        let rules = [
            (step.node["target_param"].is_present(), "selects its record by target_param, which is not qualified"),
            (needs_identity && !step.has_identity_on_all_paths(), "needs identity evidence"),
            (is_save && !step.has_effects_on_all_paths(), "is a save, and needs effects"),
            (step.has_placeholder_effect(), "has a placeholder for an effect"),
            (
                is_save && self.profile.is_some() && step.lacks_postcondition() && !step.has_tag("type"),
                "is a save, and needs a postcondition",
            ),
            (tiers.contains(&None), "has effects, and the deployment file has no verifier for them"),
            (tiers.iter().flatten().any(|tier| *tier > required_tier), &weak_evidence),
        ];
        let violations = rules.into_iter().filter(|(applies, _)| *applies).map(|(_, violation)| violation.to_owned());
        violations.collect::<Vec<_>>().into_iter()
    }
}
