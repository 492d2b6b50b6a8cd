//! A policy: the static rules that a deployment requires of each step of a program.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use super::step_risk::GatedStep;
use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Name, Result, is_full_match};
use crate::document::schema::Schema;
use crate::document::{self, Node, Problems, SourceFile, ValidationHooks, validate_tree};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::new(include_str!("policy.fields")));

const CLINICAL_WRITE_POLICY: &str = "{name: clinical-write, max_unverified_steps: 0, \
    require_human_approval_below_confidence: 0.8, prohibit_unarmed_clicks: true, prohibit_vacuous_postconditions: true, \
    prohibit_unconfirmed_effect_bindings: true, require_identity_for: [entity_navigation, write], \
    require_system_effects_for: [write], require_idempotency_key_for: [write], \
    require_screen_postconditions_for: [write, save, submit, create, update, delete, confirm, send]}";
const PERMISSIVE_POLICY: &str = "{name: permissive, require_effect_verification_for: [write]}";

#[derive(Debug, Clone, PartialEq)]
pub struct BundlePolicy {
    pub name: Name,
    /// The validated file, with its defaults.
    settings: Value,
}

struct PolicyHooks;

impl ValidationHooks<'_> for PolicyHooks {
    fn expand_short_forms(&self, _: &str, _: &str, _: &mut Node, _: &mut Problems) {}

    fn check_rules(&self, _: &str, _: &Node, _: &mut Problems) {}
}

impl BundlePolicy {
    /// Loads the file `name` in `base_directory`, or else the built-in policy with that name.
    pub fn load_policy(name: &str, base_directory: &Path) -> Result<Self> {
        let file = base_directory.join(name);
        let source = match name.strip_suffix(".yaml").unwrap_or(name) {
            _ if file.is_file() => SourceFile::load_file(&file)?,
            "clinical-write" => SourceFile::new("clinical-write.yaml", CLINICAL_WRITE_POLICY),
            "permissive" => SourceFile::new("permissive.yaml", PERMISSIVE_POLICY),
            _ => {
                return Err(Error::new(
                    ErrorKind::InvalidInput,
                    format!("the policy {} does not exist", quote_text(name)),
                )
                .with_hint("name a policy file, `clinical-write` or `permissive`"));
            }
        };
        let mut problems = Problems::default();
        let parsed = document::parse_source(&source, &mut problems);
        let mut root = parsed.filter(Node::is_present).unwrap_or(Node::from_entries(0, []));
        validate_tree(&mut root, &SCHEMA, &SCHEMA.get_object_type("Policy"), &PolicyHooks, &mut problems);
        problems.check_no_errors(&source)?;
        Ok(Self { name: root["name"].as_str().into(), settings: root.to_json() })
    }

    /// True if `rule` is switched on, or if it lists a tag or a word of `step`.
    fn is_rule_applicable(&self, rule: &str, step: &GatedStep) -> bool {
        let has_word = |word: &str| is_full_match(&format!(r"(?i).*\b{}\b.*", regex_lite::escape(word)), &step.text);
        let tokens = self.settings[rule].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::trim);
        self.settings[rule] == true
            || tokens
                .filter(|token| !token.is_empty())
                .any(|token| step.has_tag(&token.to_lowercase()) || has_word(token))
    }

    fn format_violation(&self, problem: &str, rule: &str) -> String {
        format!("{problem} ({rule} of the policy {})", self.name)
    }

    pub(super) fn find_program_violation(&self, steps: &[GatedStep]) -> Option<String> {
        let unverified_count = steps.iter().filter(|step| step.is_unverified()).count() as i64;
        let limit = self.settings["max_unverified_steps"].as_i64().filter(|limit| unverified_count > *limit)?;
        let problem = format!("{unverified_count} of the steps have no postcondition, and the limit is {limit}");
        Some(self.format_violation(&problem, "max_unverified_steps"))
    }

    /// Yields a predicate, whose subject is `step`, for each rule that it breaks.
    pub(super) fn list_step_violations(&self, step: &GatedStep) -> impl Iterator<Item = String> + use<> {
        let is_unarmed = step.has_screen_path() && step.has_tag("identity_applicable") && !step.is_identity_armed();
        let has_key = |effects: &[Node]| effects.iter().any(|effect| effect["idempotency_key"].is_present());
        let lacks_effects = !step.has_effects_on_all_paths();
        let rules = [
            ("prohibit_unarmed_clicks", is_unarmed, "has no identity evidence"),
            ("prohibit_vacuous_postconditions", step.is_unverified(), "has no postcondition"),
            ("require_identity_for", !step.has_identity_on_all_paths(), "has no identity evidence"),
            ("require_screen_postconditions_for", step.lacks_postcondition(), "has no postcondition"),
            ("require_effect_verification_for", step.lacks_postcondition(), "has no postcondition"),
            ("require_system_effects_for", lacks_effects, "has no effects"),
            ("require_effects_for_irreversible", lacks_effects && step.is_irreversible(), "has no effects"),
            (
                "require_idempotency_key_for",
                !step.iter_path_effects().all(has_key),
                "has no effect with an idempotency_key",
            ),
            ("prohibit_unconfirmed_effect_bindings", step.has_placeholder_effect(), "has a placeholder for an effect"),
        ];
        let broken_rules =
            rules.into_iter().filter(|(rule, is_broken, _)| *is_broken && self.is_rule_applicable(rule, step));
        let mut violations: Vec<_> =
            broken_rules.map(|(rule, _, problem)| self.format_violation(problem, rule)).collect();
        let confidence_rule = "require_human_approval_below_confidence";
        if self.settings[confidence_rule].as_f64().is_some_and(|minimum| step.compute_confidence() < minimum) {
            let problem = format!("has a target whose confidence is only {:.1}", step.compute_confidence());
            violations.push(self.format_violation(&problem, confidence_rule));
        }
        if step.needs_risk_review() {
            violations.push(
                self.format_violation("has a risk that no operator has classified", "require_reviewed_action_risk"),
            );
        }
        violations.into_iter()
    }
}
