//! Loading: parse, expand short forms, check the schema, the seal and the structure.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::schema::SCHEMA;
use super::{Predicate, Program, State, digest, parse, rules, shorthand, structure, unknown_keys};
use crate::base::{Error, ErrorKind, FileSource, Result};
use crate::document::{
    self, Format, Node, NodeValue, Offset, Problem, Problems, Severity, SourceFile, UnknownKey, ValidationHooks,
    validate_tree,
};

/// A source file with all its problems, and its program if it can be run.
pub struct LoadedProgram {
    pub source: Arc<SourceFile>,
    pub problems: Problems,
    program: Option<Program>,
    /// The digest in its manifest.
    pub sealed_digest: Option<String>,
    /// The digest of the current content, as it appears in OpenAdapt's reports.
    pub digest: Option<String>,
}

/// Returns the path of the program file: `path` itself, or the program file in that directory.
pub fn resolve_program_file(path: &Path) -> Result<PathBuf> {
    // OpenAdapt prefers the encrypted form of a bundle that has both.
    let encrypted_file = path.with_file_name("workflow.json.enc");
    if path.ends_with("workflow.json") && encrypted_file.is_file() {
        return Ok(encrypted_file);
    }
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let names = ["workflow.json.enc", "workflow.json", "program.yaml", "program.yml", "workflow.yaml", "workflow.yml"];
    let found = names.iter().map(|name| path.join(name)).find(|file| file.is_file());
    found.ok_or_else(|| {
        Error::from_file_error("load", path, "it contains no workflow.json or program.yaml")
            .with_hint("name a bundle's directory, or the program's file")
    })
}

/// True if `source` is the `workflow.json` of a bundle, in its plain or its encrypted form.
pub fn is_bundle_file(source: &SourceFile) -> bool {
    source.get_plain_name() == "workflow.json"
}

/// Parses a predicate in the one-line syntax.
pub fn parse_predicate(line: &str) -> Result<Predicate> {
    let mut node = Node::from_text(0, line);
    let mut problems = Problems::default();
    validate_tree(&mut node, &SCHEMA, &SCHEMA.get_object_type("Predicate"), &Dialect(Format::Yaml), &mut problems);
    match problems.list_sorted().first() {
        Some(problem) => {
            Err(Error { hint: problem.hint.clone(), ..Error::new(ErrorKind::InvalidInput, &problem.message) })
        }
        None => Ok(parse::parse_predicate_node(&node)),
    }
}

/// Builds a state that belongs to no program from `step`, in the full or the short form.
pub fn build_standalone_state(step: &serde_json::Value) -> Result<State> {
    let source = SourceFile::new("a step.yaml", serde_json::json!({"steps": [step]}).to_string());
    let (mut program, _) = LoadedProgram::new(source, None).into_program()?;
    program.states.pop().map(|(_, state)| state).ok_or_else(|| Error::new(ErrorKind::InvalidInput, "there is no step"))
}

/// Parses a one-line predicate into the bundle's JSON form, except that each anchor is only a label.
pub(super) fn parse_predicate_json(line: &str) -> Result<serde_json::Value> {
    parse_predicate(line)?;
    super::syntax::parse_line(line, 0)
        .map(|node| node.to_json())
        .map_err(|message| Error::new(ErrorKind::InvalidInput, message))
}

impl LoadedProgram {
    /// Loads a bundle or a single file, and verifies its seal against the files in its directory.
    pub fn load_path(path: &Path) -> Result<Self> {
        let source = SourceFile::load_file(&resolve_program_file(path)?)?;
        let directory = source.get_directory().clone();
        if source.is_encrypted() {
            directory.verify_files("")?;
        }
        Ok(Self::new(source, Some(&directory)))
    }

    /// If `directory` is `None`, the seal is not verified.
    pub fn new(source: SourceFile, directory: Option<&FileSource>) -> Self {
        let source = Arc::new(source);
        let mut loaded = Self {
            source: source.clone(),
            problems: Problems::default(),
            program: None,
            sealed_digest: None,
            digest: None,
        };
        if let Some(workflow) = document::parse_source(&source, &mut loaded.problems) {
            loaded.validate_and_build(workflow, directory);
        }
        loaded
    }

    /// Returns the program and its problems. Fails if any problem has `Severity::Error`.
    pub fn into_program(mut self) -> Result<(Program, Problems)> {
        Ok((self.take_checked_program()?, self.problems))
    }

    /// Takes the program. Fails if any problem has `Severity::Error`.
    pub fn take_checked_program(&mut self) -> Result<Program> {
        self.problems.check_no_errors(&self.source)?;
        self.program.take().ok_or_else(|| Error::from_file_error("load", &self.source.path, "it contains no program"))
    }

    /// Computes the `workflow_contract_sha256` of OpenAdapt's reports. Returns `None` if the file does not parse.
    pub fn compute_contract_digest(&self) -> Option<String> {
        parse_workflow_tree(&self.source, &mut Problems::default()).map(digest::compute_contract_digest)
    }

    /// Takes the program. Returns `None` if any problem has `Severity::Error`.
    pub fn take_program(&mut self) -> Option<Program> {
        self.program.take().filter(|_| !self.problems.has_severity(Severity::Error))
    }

    /// Returns as much of the program as can be parsed, despite errors. For a program that has already run.
    pub fn into_program_unchecked(self) -> Program {
        self.program.unwrap_or_else(|| parse::parse_program(&Node::default(), self.source))
    }

    fn validate_and_build(&mut self, mut workflow: Node, directory: Option<&FileSource>) {
        let format = self.source.format;
        let unknown_keys = validate_workflow(&mut workflow, &self.source, &mut self.problems);
        unknown_keys::report_unknown_keys(&unknown_keys, format, &mut self.problems);
        let directory = directory.filter(|_| format == Format::Json && !self.problems.has_severity(Severity::Error));
        let source = self.source.clone();
        let mut structure_problems = Problems::default();
        let mut build_program = || {
            structure::check_structure(&workflow, &mut structure_problems);
            parse::parse_program(&workflow, source.clone())
        };
        // Verifying the seal takes about as long as the rest, so it runs on a separate thread.
        let mut program = std::thread::scope(|scope| {
            if let Some(directory) = directory {
                let loaded = &mut *self;
                let workflow = &workflow;
                scope.spawn(move || loaded.check_seal(workflow, directory));
            }
            build_program()
        });
        structure_problems.list_sorted().into_iter().for_each(|problem| self.problems.add_problem(problem.clone()));
        if !unknown_keys.is_empty() {
            let state_offsets = list_state_offsets(&workflow);
            unknown_keys::attach_misspelt_keys(&mut program, &unknown_keys, |unknown_key| {
                state_offsets[..state_offsets.partition_point(|(offset, _)| *offset <= unknown_key.offset)].last()?.1
            });
        }

        self.program = Some(program);
    }

    fn check_seal(&mut self, workflow: &Node, directory: &FileSource) {
        let sidecar = (is_bundle_file(&self.source) && !workflow["manifest"].is_present())
            .then(|| SourceFile::load_file(&directory.get_path().join("manifest.json")).ok())
            .flatten();
        let mut sidecar_problems = Problems::default();
        let sidecar_manifest =
            sidecar.as_ref().and_then(|sidecar| document::parse_source(sidecar, &mut sidecar_problems));
        if sidecar_problems.has_severity(Severity::Error) {
            self.problems.add_problem(
                Problem::new_nonfatal_error("bad_manifest", 0, "manifest.json is not JSON")
                    .with_hint("restore it, or delete it"),
            );
        }
        let manifest = sidecar_manifest.as_ref().unwrap_or(&workflow["manifest"]);
        let sealed = manifest["content_digest"].as_text().filter(|digest| !digest.is_empty());
        let files = if sealed.is_some() {
            digest::read_manifest_hashes(manifest)
        } else {
            digest::hash_template_files(directory)
        };
        let computed = digest::compute_content_digest(workflow, &files);
        if let Some(sealed) = sealed {
            let offset = workflow["manifest"]["content_digest"].offset;
            digest::list_seal_violations(sealed, &computed, &files, directory, offset)
                .into_iter()
                .for_each(|problem| self.problems.add_problem(problem));
        }
        self.sealed_digest = sealed.map(str::to_owned);
        self.digest = Some(computed);
    }
}

/// Parses and validates `source`. Returns its tree in the full schema, with defaults filled in.
pub(super) fn parse_workflow_tree<'s>(source: &'s SourceFile, problems: &mut Problems) -> Option<Node<'s>> {
    let mut workflow = document::parse_source(source, problems)?;
    validate_workflow(&mut workflow, source, problems);
    Some(workflow)
}

fn validate_workflow(workflow: &mut Node, source: &SourceFile, problems: &mut Problems) -> Vec<UnknownKey> {
    if let Some(version) = workflow.find_child_mut("schema_version")
        && (version.as_int().is_none_or(|number| number < 2))
    {
        version.value = NodeValue::Int(2);
    }
    if source.format == Format::Yaml {
        if matches!(workflow.value, NodeValue::Map(_))
            && !workflow["program"].is_present()
            && !workflow["steps"].is_present()
        {
            problems.add_problem(
                Problem::new_error("schema", workflow.offset, "there is no `program` and there are no `steps`")
                    .with_hint("is this the right file?"),
            );
        }
        workflow.insert_if_absent(
            "name",
            Node::from_text(0, source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()),
        );
    }
    validate_tree(workflow, &SCHEMA, &SCHEMA.get_object_type("Workflow"), &Dialect(source.format), problems)
}

/// Returns the sorted start offsets of the states, with their ids, and of the top-level keys, which end a state.
fn list_state_offsets<'n>(workflow: &'n Node) -> Vec<(Offset, Option<&'n str>)> {
    let states = super::shorthand::iter_graphs(workflow)
        .flat_map(|graph| graph["states"].iter_entries().map(|(_, state)| state));
    let state_starts = states.chain(workflow["steps"].get_items()).map(|state| (state.offset, state["id"].as_text()));
    let mut offsets: Vec<_> =
        workflow.iter_entries().map(|(_, node)| (node.offset, None)).chain(state_starts).collect();
    offsets.sort_by_key(|(offset, _)| *offset);
    offsets
}

/// Rewrites a qualification's case or environment as OpenAdapt does before it computes a digest.
fn normalize_qualification(node: &mut Node) {
    let is_implied =
        matches!(node["action_targets"].get_items(), [only] if only.to_json() == node["fault_target"].to_json());
    if let Some(fault_target) = node.find_child_mut("fault_target").filter(|_| is_implied) {
        fault_target.value = NodeValue::Null;
    }
    if let Some(Node { value: NodeValue::List(capabilities), .. }) = node.find_child_mut("required_capabilities") {
        capabilities.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    }
}

/// JSON is read exactly as OpenAdapt reads it; YAML may also use the short forms.
struct Dialect(Format);

impl ValidationHooks<'_> for Dialect {
    fn expand_short_forms(&self, object: &str, key: &str, node: &mut Node, problems: &mut Problems) {
        if object == "Expression" {
            node.wrap_text_in_map("literal");
        } else if object == "QualificationCase" || object == "Environment" {
            normalize_qualification(node);
        } else if self.0 == Format::Yaml {
            shorthand::expand_shorthand(object, key, node, problems);
        }
    }

    fn check_rules(&self, object: &str, node: &Node, problems: &mut Problems) {
        rules::check_field_rules(object, node, problems);
    }
}
