//! The connection settings of a live app: OpenAdapt's deployment file, overridden by the command-line flags.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::text::format_list;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::schema::Schema;
use crate::document::{self, Node, NodeValue, Problem, Problems, SourceFile, ValidationHooks, validate_tree};
use crate::engine::{Inputs, Policy, Scope, VerifierKind, VerifierRules, Via};
use crate::program::{BundlePolicy, ExecutionProfile, Program, RunGate, SurfaceBinding, VerificationTier};
use crate::services::{ApiClient, EffectVerifier, RecordStore};
use crate::services::{DesktopFlags, DesktopKind, DesktopSettings, DesktopTarget};
use crate::services::{StoreOverrides, build_unsupported_problem, is_loopback, parse_url_node};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::new(include_str!("deployment.fields")));

/// The key paths of settings that flowstep does not support, and that would change what a run checks or stores.
const UNSUPPORTED_SETTINGS: [&[&str]; 4] =
    [&["surfaces"], &["runtime", "known_ids_path"], &["runtime", "layout_drift_check"], &["effects", "surfaces"]];

/// The settings in which a draft of the file has the placeholder `UNRESOLVED`, besides its URLs.
const DRAFTED_SETTINGS: [[&str; 2]; 3] =
    [["policy", "policy"], ["identity", "record_id_env"], ["idempotency", "key_env"]];

/// The command-line options for a live app. They are stored with the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveOptions {
    pub url: Option<Url>,
    pub headed: bool,
    /// The debugging URL of a running browser, and the URL of the tab to attach to.
    pub endpoint: Option<Url>,
    pub page_url: Option<Url>,
    pub config: Option<PathBuf>,
    /// The directory against which the deployment file's relative paths are resolved.
    #[serde(rename = "folder")]
    pub base_directory: PathBuf,
    pub effects_kind: Option<String>,
    pub effects_base_url: Option<Url>,
    pub effects_root: Option<PathBuf>,
    pub api: bool,
    pub api_base_url: Option<Url>,
    /// The path that deletes the record `{id}`, for compensation.
    pub delete_path: Option<String>,
    pub via: Via,
    /// True if flowstep serves the sample's web app itself.
    pub sample_app: bool,
    pub desktop: DesktopFlags,
    /// The kind of desktop that the flags, the deployment file or the program chose when they were last loaded.
    pub desktop_kind: Option<DesktopKind>,
}

/// May contain passwords, so it is never stored, and is loaded again for each use.
#[derive(Debug, Clone, PartialEq)]
pub struct Deployment {
    /// The command-line options, with the file's settings as defaults.
    pub options: LiveOptions,
    /// `None` for a web app.
    pub desktop: Option<DesktopTarget>,
    pub record_store: Option<RecordStore>,
    pub verifier_rules: VerifierRules,
    pub api_client: Option<ApiClient>,
    pub policy: Policy,
    /// `None` if the profile makes no demands of the program.
    pub run_gate: Option<RunGate>,
    /// True if a person must approve each write.
    pub needs_approvals: bool,
    /// The name of the environment variable that contains the run's idempotency key.
    pub key_variable: Option<Name>,
    /// How long the app must be idle after an input.
    pub quiet_period: Option<std::time::Duration>,
}

fn parse_profile(node: &Node) -> Option<ExecutionProfile> {
    node.as_text().map(|name| match name {
        "standard" => ExecutionProfile::Standard,
        "regulated" => ExecutionProfile::Regulated,
        _ => ExecutionProfile::Demo,
    })
}

fn is_governed(runtime: &Node) -> bool {
    parse_profile(&runtime["profile"]).is_some_and(|profile| profile != ExecutionProfile::Demo)
}

/// Adds a problem for each setting that is not supported, or that a draft of the file still lacks.
fn report_unusable_settings(root: &Node, problems: &mut Problems) {
    let runtime = &root["runtime"];
    // Without a model, the permission to use one has no effect. A governed run never copies an identifier.
    let has_model = runtime["grounding_model"]["enabled"].is_true()
        || std::env::var_os("OPENADAPT_FLOW_VLM_URL").is_some_and(|url| !url.is_empty());
    let conditional_settings: [Option<&[&str]>; 2] = [
        has_model.then_some(&["runtime", "allow_model_grounding"]),
        (!is_governed(runtime)).then_some(&["runtime", "identity_copy_look", "enabled"]),
    ];
    if runtime["page_quiet_ms"].as_int().is_some_and(|period| !(30..=2000).contains(&period)) {
        let offset = runtime["page_quiet_ms"].offset;
        problems.add_problem(Problem::new_error("deployment", offset, "`page_quiet_ms` must be from 30 to 2000"));
    }
    for path in UNSUPPORTED_SETTINGS.into_iter().chain(conditional_settings.into_iter().flatten()) {
        let node = path.iter().fold(root, |node, key| &node[key]);
        if is_set(node) {
            let hint = "take it out of a copy of the file, to run without it";
            problems.add_problem(build_unsupported_problem(node, format!("`{}`", path.join(".")), hint));
        }
    }
    let placeholders = DRAFTED_SETTINGS.iter().filter(|[section, key]| root[*section][*key].as_str() == "UNRESOLVED");
    let placeholders = placeholders.map(|path| (&root[path[0]][path[1]], path.join(".")));
    let listed = root["unresolved"].get_items().iter().map(|item| (item, item.as_str().to_owned()));
    for (node, setting) in listed.chain(placeholders) {
        let problem =
            Problem::new_error("deployment", node.offset, format!("the file is a draft: {setting} is unresolved"));
        problems.add_problem(problem.with_hint("complete that setting, and take it out of `unresolved`"));
    }
}

/// Returns the demands that `openadapt-flow run` makes under the file's profile and policy.
fn load_run_gate(root: &Node, verifier: VerifierKind, base_directory: &Path) -> Result<Option<RunGate>> {
    let profile = parse_profile(&root["runtime"]["profile"]);
    let policy_name = root["policy"]["policy"].as_text().filter(|name| !name.is_empty());
    if profile == Some(ExecutionProfile::Demo) || profile.is_none() && policy_name.is_none() {
        return Ok(None);
    }
    Ok(Some(RunGate {
        profile,
        policy: BundlePolicy::load_policy(policy_name.unwrap_or("clinical-write"), base_directory)?,
        verifier_tier: match verifier {
            VerifierKind::Store => Some(VerificationTier::SystemOfRecord),
            VerifierKind::Session => Some(VerificationTier::SeparateSession),
            VerifierKind::Screen => Some(VerificationTier::SameScreen),
            VerifierKind::Backend | VerifierKind::Absent => None,
        },
    }))
}

fn is_set(node: &Node) -> bool {
    match &node.value {
        NodeValue::Null | NodeValue::Bool(false) => false,
        NodeValue::List(items) => !items.is_empty(),
        NodeValue::Map(entries) => !entries.is_empty(),
        _ => true,
    }
}

impl Deployment {
    /// Loads the deployment without its program, for the kind of app that it last had.
    pub fn from_options(options: &LiveOptions) -> Result<Self> {
        let hinted_kind = options.desktop_kind.map(|kind| kind.get_name().into());
        Self::load_for_surface(options, &SurfaceBinding { hinted_kind, ..SurfaceBinding::default() })
    }

    /// Loads only the record store of the deployment file `config`, which need not describe an app that can be run.
    pub fn load_record_store(config: &Path) -> Result<Option<RecordStore>> {
        let source = SourceFile::load_file(config)?;
        let mut problems = Problems::default();
        let root = Self::parse_tree(&source, &mut problems)?;
        let overrides = StoreOverrides { kind: None, base_url: None, root: None, base_directory: Path::new(".") };
        let verifier = EffectVerifier::from_node(&root["effects"], &overrides);
        let verifier = verifier.map_err(|problem| problems.add_problem(problem)).unwrap_or_default();
        problems.check_no_errors(&source).map(|()| verifier.store)
    }

    /// Parses and validates `source`. Returns its tree, with defaults filled in.
    fn parse_tree<'s>(source: &'s SourceFile, problems: &mut Problems) -> Result<Node<'s>> {
        let parsed = document::parse_source(source, problems);
        problems.check_no_errors(source)?;
        let mut root = parsed.filter(Node::is_present).unwrap_or(Node::from_entries(0, []));
        for unknown_key in
            validate_tree(&mut root, &SCHEMA, &SCHEMA.get_object_type("Deployment"), &DeploymentHooks, problems)
        {
            if let Some(suggestion) = unknown_key.suggestion {
                problems.add_problem(
                    Problem::new_error(
                        "misspelt_key",
                        unknown_key.offset,
                        format!("`{}` is not a known key here", unknown_key.key),
                    )
                    .with_hint(format!("did you mean `{suggestion}`?")),
                );
            }
        }
        problems.check_no_errors(source).map(|()| root)
    }

    pub(super) fn load_for_surface(options: &LiveOptions, binding: &SurfaceBinding) -> Result<Self> {
        let source = options.config.as_deref().map_or(Ok(SourceFile::new("the flags", "{}")), SourceFile::load_file)?;
        let mut problems = Problems::default();
        let root = Self::parse_tree(&source, &mut problems)?;
        report_unusable_settings(&root, &mut problems);
        let mut deployment = Self::from_node(&root, options, &mut problems);
        let (section, is_governed) = (&root["backend"], deployment.policy.is_governed);
        let settings = DesktopSettings { flags: &options.desktop, section, binding, is_governed };
        deployment.desktop = if options.sample_app { None } else { settings.parse_target(&mut problems) };
        problems.check_no_errors(&source).map_err(|error| match options.config {
            Some(_) => error,
            None => {
                Error { hint: error.hint, ..Error::new(ErrorKind::InvalidInput, &problems.list_sorted()[0].message) }
            }
        })?;
        deployment.check_urls()?;
        deployment.run_gate = load_run_gate(&root, deployment.policy.verifier, &options.base_directory)?;
        Ok(deployment)
    }

    /// Fails if OpenAdapt would not start `program` with `inputs` under this deployment.
    pub fn check_run_allowed(&self, program: &Program, inputs: &Inputs) -> Result<()> {
        if !self.options.desktop.allow_surface_override {
            program
                .check_recorded_surface(self.desktop.as_ref().map_or("web", |desktop| desktop.get_kind().get_name()))?;
        }
        self.run_gate.iter().try_for_each(|gate| gate.check_program(program))?;
        let worklists: Vec<_> =
            program.iter_loops().filter_map(|spec| inputs.find_worklist(program, &spec.relation)).collect();
        let is_column = |name: &str| {
            worklists.iter().any(|rows| rows.is_empty() || rows.iter_row(0).any(|(column, _)| column == name))
        };
        let is_given =
            |name: &Name| inputs.params.contains_key(name) || program.secrets.contains(name) || is_column(name);
        let stack = Default::default();
        let scope = Scope::new(program, inputs, &stack);
        let recorded_names =
            program.list_param_names().into_iter().filter(|name| !is_given(name) && scope.get_value(name).is_some());
        match format_list(recorded_names) {
            names if self.needs_approvals && !names.is_empty() => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("with approvals, every input must be given, and these would come from the recording: {names}"),
            )
            .with_hint("give each with --param NAME=VALUE")),
            _ => Ok(()),
        }
    }

    fn from_node(root: &Node, flags: &LiveOptions, problems: &mut Problems) -> Self {
        let backend = &root["backend"];
        let runtime = &root["runtime"];
        let actuation = &root["actuation"];
        let mut resolve_url = |flag: &Option<Url>, node| flag.clone().or_else(|| parse_url_node(node, problems));
        let options = LiveOptions {
            url: resolve_url(&flags.url, &backend["url"]),
            headed: flags.headed || backend["headed"].is_true(),
            endpoint: resolve_url(&flags.endpoint, &backend["browser_cdp_endpoint"]),
            page_url: resolve_url(&flags.page_url, &backend["browser_page_url"]),
            ..flags.clone()
        };
        let api_client = ApiClient::new(
            resolve_url(&flags.api_base_url, &actuation["base_url"]),
            actuation["timeout_s"].as_number().unwrap_or(0.0),
        );
        let store_overrides = StoreOverrides {
            kind: flags.effects_kind.as_deref(),
            base_url: flags.effects_base_url.as_ref(),
            root: flags.effects_root.as_deref(),
            base_directory: &flags.base_directory,
        };
        let is_governed = is_governed(runtime);
        let approval_mode = runtime["approval_mode"].as_option();
        let verifier = EffectVerifier::from_node(&root["effects"], &store_overrides);
        let verifier = verifier.map_err(|problem| problems.add_problem(problem)).unwrap_or_default();
        Self {
            options,
            desktop: None,
            record_store: verifier.store,
            verifier_rules: verifier.rules,
            run_gate: None,
            // `problems_only` needs a signed switch, which flowstep does not verify, so it asks as `each_item` does.
            needs_approvals: approval_mode.map_or(is_governed, |mode| mode.as_str() != "not_gated"),
            quiet_period: runtime["page_quiet_ms"].as_number().map(|period| crate::base::to_duration(period / 1000.0)),
            key_variable: root["idempotency"]["key_env"].to_name(),
            api_client: (flags.api || flags.api_base_url.is_some() || actuation["api"].is_true()).then_some(api_client),
            policy: Policy {
                is_durable: is_governed || runtime["durable"].is_true(),
                is_governed,
                requires_settled: is_governed || runtime["require_settled"].is_true(),
                trusts_pixel_identity: runtime["pixel_verify_enabled"].is_true(),
                verifier: if flags.sample_app { VerifierKind::Store } else { verifier.kind },
            },
        }
    }

    fn check_urls(&self) -> Result<()> {
        let options = &self.options;
        if options
            .endpoint
            .as_ref()
            .is_some_and(|endpoint| !is_loopback(endpoint) || !["http", "ws"].contains(&endpoint.scheme()))
        {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a browser can be attached only on this machine, over http",
            )
            .with_hint("give an address such as http://127.0.0.1:9222"));
        }
        let has_page = options.url.is_some() || options.page_url.is_some();
        if let Some(desktop) = self.desktop.as_ref().filter(|_| has_page) {
            let message =
                format!("the backend is {}, which cannot open a page's address", desktop.get_kind().get_name());
            return Err(
                Error::new(ErrorKind::InvalidInput, message).with_hint("remove the address, or give --backend web")
            );
        }
        if !has_page && self.desktop.is_none() && self.api_client.is_none() && !options.sample_app {
            return Err(Error::new(ErrorKind::InvalidInput, "the live app has no address")
                .with_hint("give it with --url, or as backend.url in the deployment file"));
        }
        Ok(())
    }
}

/// Schema hooks: an omitted section gets its defaults, and a bare value is read as a literal.
struct DeploymentHooks;

impl ValidationHooks<'_> for DeploymentHooks {
    fn expand_short_forms(&self, object: &str, _: &str, node: &mut Node, _: &mut Problems) {
        match object {
            "Deployment" => {
                for key in ["backend", "runtime", "actuation", "effects"] {
                    node.insert_if_absent(key, Node::default());
                    if let Some(section) = node.find_child_mut(key).filter(|section| !section.is_present()) {
                        section.value = NodeValue::Map(Vec::new());
                    }
                }
            }
            "Value" => node.wrap_text_in_map("literal"),
            _ => {}
        }
    }

    fn check_rules(&self, _: &str, _: &Node, _: &mut Problems) {}
}
