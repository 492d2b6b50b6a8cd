//! A program that is being prepared as a sealed bundle. Unknown fields are preserved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::attestations::list_voided_attestations;
use super::digest::{FileHashes, compute_content_digest};
use super::load::{is_bundle_file, parse_workflow_tree};
use super::{Anchor, VoidedAttestation};
use crate::base::encryption::DataKey;
use crate::base::files::is_descendant_path;
use crate::base::{Error, ErrorKind, FileSource, Name, Region, Result};
use crate::document::{self, Format, Node, Problems, SourceFile, get_value_at, splice_value};

pub struct BundleDraft {
    workflow: Value,
    /// The directory that contains the existing assets.
    source_directory: Option<FileSource>,
    /// The key that a new bundle is encrypted with, if any of its content was encrypted. An error matters only
    /// if a bundle is written.
    key: Option<Result<DataKey>>,
    /// New assets, by their paths in the bundle.
    new_assets: BTreeMap<String, Vec<u8>>,
}

#[derive(serde::Serialize)]
pub struct SealResult {
    pub digest: String,
    /// True if the previous digest was different or absent.
    #[serde(rename = "changed")]
    pub is_changed: bool,
    #[serde(rename = "certification_dropped")]
    pub was_certified: bool,
    pub voided: Vec<VoidedAttestation>,
    /// The relations that a loop reads, and for which the bundle has no rows.
    pub worklists_needed: Vec<String>,
}

impl SealResult {
    /// Formats what the user must do before OpenAdapt runs the bundle as flowstep did.
    pub fn format_warnings(&self) -> Vec<String> {
        let format_worklist =
            |name| format!("{name} has no rows in the bundle: give OpenAdapt `--worklist {name}=FILE`.");
        let voided = self.voided.iter().map(VoidedAttestation::format_message);
        voided.chain(self.worklists_needed.iter().map(format_worklist)).collect()
    }
}

/// An anchor's new evidence.
pub struct AnchorPatch {
    pub anchor: Anchor,
    pub context_text: Option<Name>,
    pub template_png: Vec<u8>,
}

/// Fails unless `directory` is empty or absent, so that writing a bundle replaces nothing.
pub fn check_directory_empty(directory: &Path) -> Result<()> {
    match fs::read_dir(directory).map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Err(_) if !directory.exists() => Ok(()),
        _ => Err(Error::from_file_error("write a bundle to", directory, "the path already exists")
            .with_hint("name a new directory")),
    }
}

fn find_step<'v>(node: &'v mut Value, id: &str) -> Option<&'v mut Value> {
    if node["id"] == id && node["action"].is_string() {
        return Some(node);
    }
    match node {
        Value::Array(items) => items.iter_mut().find_map(|item| find_step(item, id)),
        Value::Object(entries) => entries.values_mut().find_map(|item| find_step(item, id)),
        _ => None,
    }
}

/// Appends to `paths` the asset paths that the anchors and postconditions under `node` reference.
pub fn collect_asset_paths<'v>(node: &'v Value, paths: &mut Vec<&'v str>) {
    paths.extend(["template", "identifier_crop", "crop"].iter().filter_map(|key| node.get(key)?.as_str()));
    let children =
        node.as_array().into_iter().flatten().chain(node.as_object().into_iter().flat_map(|entries| entries.values()));
    children.for_each(|child| collect_asset_paths(child, paths));
}

/// The width and height of the crops that OpenAdapt's compiler makes.
pub const CROP_SIZE: [i64; 2] = [160, 64];

/// Sets each empty anchor region to `CROP_SIZE`. A hand-written anchor has an empty region; OpenAdapt would heal
/// with a crop of that size, and fail the step.
fn fill_empty_regions(node: &mut Value) {
    if node["click_point"].is_array() && node["region"] == json!([0, 0, 0, 0]) {
        node["region"] = json!([0, 0, CROP_SIZE[0], CROP_SIZE[1]]);
    }
    match node {
        Value::Array(items) => items.iter_mut().for_each(fill_empty_regions),
        Value::Object(entries) => entries.values_mut().for_each(fill_empty_regions),
        _ => {}
    }
}

fn iter_states(workflow: &Value) -> impl Iterator<Item = &Value> {
    let graphs = workflow["subflows"].as_object().into_iter().flat_map(|graphs| graphs.values());
    let states = graphs.chain([&workflow["program"]]).filter_map(|graph| graph["states"].as_object());
    states.flat_map(|states| states.values())
}

/// Lists the relations that a loop of `workflow` reads, and that have no rows in it.
fn list_empty_relations(workflow: &Value) -> Vec<String> {
    let relations: BTreeSet<_> = iter_states(workflow).filter_map(|state| state["loop"]["relation"].as_str()).collect();
    relations
        .into_iter()
        .filter(|name| workflow["data_sources"][name]["rows"][0].is_null())
        .map(str::to_owned)
        .collect()
}

/// OpenAdapt binds a worklist without a relation's name only to a relation that `data_sources` declares.
fn declare_relations(workflow: &mut Value) {
    for name in list_empty_relations(workflow) {
        let relation = &mut workflow["data_sources"][&name];
        if relation.is_null() {
            *relation = json!({"name": name, "rows": []});
        }
    }
}

/// Sets each field of `workflow` that OpenAdapt would otherwise generate on every load, so that no digest could match.
fn fill_generated_fields(workflow: &mut Value, now: &str) {
    let fill_field = |object: &mut Value, key: &str, value: &str| {
        if object.is_object() && object[key].as_str().is_none_or(str::is_empty) {
            object[key] = json!(value);
        }
    };
    fill_field(workflow, "created_at", now);
    let Some(qualification) = workflow.get_mut("qualification").filter(|node| node.is_object()) else { return };
    fill_field(qualification, "project_id", &format!("{:032x}", fastrand::u128(..)));
    ["created_at", "updated_at"].into_iter().for_each(|key| fill_field(qualification, key, now));
    if qualification["cases"].is_null() {
        let kinds = ["ambiguity", "wrong_identity", "stale_identity", "weak_effect", "missing_effect"];
        let build_case = |kind: &str| json!({"id": format!("fault-{}", kind.replace('_', "-")), "kind": kind, "expected_outcome": "halted"});
        qualification["cases"] = json!(kinds.map(build_case));
    }
    let cases = qualification["cases"].as_array_mut().into_iter().flatten();
    let results = cases.filter_map(|case| case.get_mut("results")?.as_array_mut()).flatten();
    results.for_each(|result| fill_field(result, "completed_at", now));
}

/// Generates a PNG image of noise, which matches nothing on any screen.
fn generate_placeholder_template() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut png = std::io::Cursor::new(Vec::new());
    let noise = image::GrayImage::from_fn(48, 48, |_, _| image::Luma([random.u8(..)]));
    // Writing to memory cannot fail.
    let _ = noise.write_to(&mut png, image::ImageFormat::Png);
    png.into_inner()
}

fn hash_files(files: &BTreeMap<String, Vec<u8>>) -> FileHashes {
    files.iter().map(|(path, content)| (path.clone(), hex::encode(Sha256::digest(content)))).collect()
}

impl BundleDraft {
    pub fn from_source(source: &SourceFile) -> Result<Self> {
        let mut problems = Problems::default();
        let workflow = match source.format {
            Format::Json => document::parse_source(source, &mut problems),
            Format::Yaml => parse_workflow_tree(source, &mut problems),
        };
        problems.check_no_errors(source)?;
        let source_directory = source.get_directory().clone();
        let key = source.is_encrypted().then(|| source.load_key());
        let mut workflow = workflow.unwrap_or_default().to_json();
        if source.format == Format::Yaml {
            fill_empty_regions(&mut workflow);
            declare_relations(&mut workflow);
        }
        Ok(Self { workflow, source_directory: Some(source_directory), key, new_assets: BTreeMap::new() })
    }

    /// Creates a draft that has no source file. `new_assets` maps paths in the bundle to their content.
    pub fn new(workflow: Value, new_assets: BTreeMap<String, Vec<u8>>) -> Self {
        Self { workflow, source_directory: None, key: None, new_assets }
    }

    /// Makes a new bundle encrypted if there is a `key`, which is that of a run that the draft has content from.
    pub fn with_key(self, key: Option<&DataKey>) -> Self {
        Self { key: key.cloned().map(Ok).or(self.key), ..self }
    }

    /// Returns the workflow's JSON, in the full schema.
    pub fn get_workflow(&self) -> &Value {
        &self.workflow
    }

    /// Returns `None` if no step has `step_id`. The old template file is retained, since other anchors may share it.
    pub fn replace_anchor(&mut self, step_id: &str, patch: AnchorPatch) -> Option<()> {
        let graph_keys = if self.workflow["program"].is_null() { vec!["steps"] } else { vec!["program", "subflows"] };
        let key = graph_keys.into_iter().find(|key| find_step(&mut self.workflow[key], step_id).is_some())?;
        let anchor_json = &mut find_step(&mut self.workflow[key], step_id)?["anchor"];
        let anchor = patch.anchor;
        let to_array = |Region { x, y, width, height }| [x, y, width, height];
        let template = format!("templates/healed_{}.png", hex::encode(&Sha256::digest(&patch.template_png)[..6]));
        let fields = [
            ("template", json!(template)),
            ("region", json!(to_array(anchor.region))),
            ("click_point", json!(anchor.point)),
            ("ocr_text", json!(anchor.text)),
            ("identifier_region", json!(anchor.identifier_region.map(to_array))),
        ];
        fields.into_iter().for_each(|(key, value)| anchor_json[key] = value);
        // If the bundle stores its rows only as hashes, no plaintext row is added.
        if anchor_json["context_text"].is_string() {
            anchor_json["context_text"] = json!(patch.context_text);
        }
        self.new_assets.insert(template, patch.template_png);
        Some(())
    }

    /// Reads the assets, keyed by their paths in the bundle.
    pub fn load_assets(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let Some(directory) = &self.source_directory else { return Ok(self.new_assets.clone()) };
        let mut asset_paths = Vec::new();
        let templates = directory.list_files("templates");
        collect_asset_paths(&self.workflow, &mut asset_paths);
        if let Some(path) = asset_paths
            .iter()
            .find(|path| directory.get_path().join(path).is_file() && directory.find_file(path).is_none())
        {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{path} is outside the bundle's directory"))
                .with_hint("copy the file into `templates`, and name it there"));
        }
        let paths = templates.iter().map(String::as_str).chain(asset_paths);
        let found = paths.filter_map(|path| Some((path.trim_start_matches("./"), directory.find_file(path)?)));
        found
            .map(|(path, file)| Ok((path.to_owned(), file.read_content()?)))
            .chain(self.new_assets.clone().into_iter().map(Ok))
            .collect()
    }

    /// Adds a placeholder for each missing template of an edge's anchor, since the runtime halts at such an edge.
    fn add_placeholder_templates(&mut self) {
        let mut asset_paths = Vec::new();
        iter_states(&self.workflow).for_each(|state| collect_asset_paths(&state["transitions"], &mut asset_paths));
        asset_paths.retain(|path| {
            is_descendant_path(path)
                && path.ends_with(".png")
                && self.source_directory.as_ref().is_none_or(|directory| directory.find_file(path).is_none())
        });
        self.new_assets.extend(asset_paths.into_iter().map(|path| (path.to_owned(), generate_placeholder_template())));
    }

    /// Computes the digest that sealing would produce with the current `created_at`.
    pub fn compute_digest(&self) -> Result<String> {
        self.compute_digest_with_files(&hash_files(&self.load_assets()?))
    }

    fn compute_digest_with_files(&self, files: &FileHashes) -> Result<String> {
        self.inspect_tree(|workflow| compute_content_digest(workflow, files))
    }

    /// Calls `inspect` with the workflow's validated tree. Fails if the workflow is invalid.
    fn inspect_tree<T>(&self, inspect: impl for<'n> FnOnce(&'n Node<'n>) -> T) -> Result<T> {
        let source = SourceFile::new("workflow.json", self.workflow.to_string());
        let mut problems = Problems::default();
        let result = inspect(&parse_workflow_tree(&source, &mut problems).unwrap_or_default());
        problems.check_no_errors(&source).map(|()| result)
    }

    /// Sets the workflow's manifest, with the hashes in `files`.
    fn update_manifest(&mut self, files: &FileHashes) -> Result<SealResult> {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string();
        fill_generated_fields(&mut self.workflow, &now);
        let read_sidecar =
            || serde_json::from_slice(&self.source_directory.as_ref()?.read_file("manifest.json").ok()?).ok();
        let embedded = self.workflow.get("manifest").cloned().filter(Value::is_object);
        let mut manifest =
            embedded.or_else(read_sidecar).filter(Value::is_object).unwrap_or(json!({"schema_version": 2}));
        let mut digest = self.compute_digest_with_files(files)?;
        let is_changed = manifest["content_digest"] != digest;
        let mut was_certified = false;
        let mut voided = Vec::new();
        if is_changed {
            voided = self.inspect_tree(|workflow| list_voided_attestations(workflow, &manifest["provenance"]))?;
            was_certified =
                manifest.get_mut("provenance").is_some_and(|provenance| invalidate_certification(provenance, &now));
            // Unlike the manifest, this field is an input of the digest.
            if self.workflow.pointer_mut("/qualification/last_certification").is_some_and(|last| !last.take().is_null())
            {
                was_certified = true;
                digest = self.compute_digest_with_files(files)?;
            }
        }
        manifest["content_digest"] = json!(digest);
        manifest["file_hashes"] = json!(files);
        if self.workflow["encrypted"] == true {
            manifest["encrypted"] = json!(true);
        }
        self.workflow["manifest"] = manifest;
        Ok(SealResult {
            digest,
            is_changed,
            was_certified,
            voided,
            worklists_needed: list_empty_relations(&self.workflow),
        })
    }

    /// Seals the bundle and writes it to `directory`, which must be absent or empty.
    pub fn seal_into_directory(mut self, directory: &Path) -> Result<SealResult> {
        check_directory_empty(directory)?;
        self.add_placeholder_templates();
        let key = self.key.take().transpose()?;
        if key.is_some() {
            self.workflow["encrypted"] = json!(true);
        }
        let mut files = self.load_assets()?;
        let sealed = self.update_manifest(&hash_files(&files))?;
        let texts = [("manifest.json", &self.workflow["manifest"]), ("workflow.json", &self.workflow)];
        files.extend(texts.map(|(name, value)| (name.to_owned(), format!("{value:#}\n").into_bytes())));
        FileSource::create_bundle(directory, files, key.as_ref()).map(|()| sealed)
    }

    /// Seals a bundle in place. Rewrites only the values in `source` that sealing changes.
    pub fn seal_in_place(source: &SourceFile) -> Result<SealResult> {
        if !is_bundle_file(source) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{} is not a bundle's workflow.json, so it has no seal of its own", source.get_file_name()),
            )
            .with_hint("name a new directory for the bundle: `flowstep seal PROGRAM --out DIR`"));
        }
        let mut draft = Self::from_source(source)?;
        let before = draft.workflow.clone();
        let sealed = draft.update_manifest(&hash_files(&draft.load_assets()?))?;
        let mut edited = SourceFile::new(&source.path, &source.text);
        let qualification_keys = ["project_id", "created_at", "updated_at", "cases", "last_certification"];
        let qualification_paths = qualification_keys.map(|key| vec!["qualification".to_owned(), key.to_owned()]);
        for path in ["created_at", "manifest"].map(|key| vec![key.to_owned()]).into_iter().chain(qualification_paths) {
            if get_value_at(&before, &path) != get_value_at(&draft.workflow, &path) {
                edited = splice_value(&edited, &path, get_value_at(&draft.workflow, &path))?;
            }
        }
        // OpenAdapt refuses a file with a byte-order mark.
        if edited.text != source.text || SourceFile::load_file(&source.path)?.has_bom {
            source.rewrite_file(&edited.text, false)?;
        }
        let file = source.path.with_file_name("manifest.json");
        let text = format!("{:#}\n", draft.workflow["manifest"]);
        match SourceFile::load_file(&file) {
            Ok(sidecar)
                if document::parse_values(&sidecar).is_ok_and(|actual| actual == draft.workflow["manifest"]) => {}
            _ if source.is_encrypted() => source.write_sibling_files([("manifest.json".to_owned(), text.into())])?,
            Ok(sidecar) => sidecar.replace_file(&text)?,
            Err(_) => fs::write(&file, text).map_err(|cause| Error::from_file_error("write", &file, cause))?,
        }
        Ok(sealed)
    }
}

/// Invalidates the certification in `provenance`, which applies to the previous content. Returns whether there was one.
fn invalidate_certification(provenance: &mut Value, now: &str) -> bool {
    let was_certified = provenance["certified"] == true;
    if was_certified {
        provenance["certified"] = json!(false);
        provenance["certification_invalidated_at"] = json!(now);
        provenance["certification_invalidation_reason"] = json!("the bundle was edited after it was certified");
    }
    for key in ["certification_status", "certified_at", "expires_at", "policy_name", "governed_authorization_template"]
    {
        if let Some(value) = provenance.get_mut(key) {
            *value = Value::Null;
        }
    }
    was_certified
}
