//! OpenAdapt's content digest, and verification of a bundle against the digest in its manifest.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::schema::SCHEMA;
use crate::base::FileSource;
use crate::document::schema::{FieldSchema, FieldType, ObjectSchema};
use crate::document::{Node, NodeValue, Offset, Problem, format_python_float};

/// Bundle-relative paths and their SHA-256.
pub type FileHashes = BTreeMap<String, String>;

pub fn compute_content_digest(workflow: &Node, files: &FileHashes) -> String {
    let mut writer = CanonicalWriter {
        output: b"{\"files\":".to_vec(),
        is_version_2: workflow["schema_version"].as_int() == Some(2),
        excluded_key: "manifest",
    };
    writer.write_json(files);
    writer.output.extend(b",\"workflow\":");
    writer.write_value(&workflow.value, &SCHEMA.get_object_type("Workflow"));
    writer.output.push(b'}');
    hex::encode(Sha256::digest(&writer.output))
}

/// Computes the digest that outlasts qualification: it covers every field but `manifest` and `qualification`.
pub(super) fn compute_contract_digest(mut workflow: Node) -> String {
    let mut writer =
        CanonicalWriter { output: b"{\"file_hashes\":".to_vec(), is_version_2: false, excluded_key: "manifest" };
    writer.write_json(&read_manifest_hashes(&workflow["manifest"]));
    if let Some(qualification) = workflow.find_child_mut("qualification") {
        qualification.value = NodeValue::Null;
    }
    writer.output.extend(b",\"workflow\":");
    writer.write_value(&workflow.value, &SCHEMA.get_object_type("Workflow"));
    writer.output.push(b'}');
    hex::encode(Sha256::digest(&writer.output))
}

/// Serializes `node` canonically: equal values give equal bytes, regardless of which defaults they omit.
pub fn serialize_canonical(node: &Node, field_type: &FieldType) -> Vec<u8> {
    let mut writer = CanonicalWriter { output: Vec::new(), is_version_2: true, excluded_key: "manifest" };
    writer.write_value(&node.value, field_type);
    writer.output
}

/// Returns the digest by which an admission names `node`: of the whole model without `excluded_key`, as ASCII.
pub(super) fn compute_model_digest(node: &Node, field_type: &FieldType, excluded_key: &'static str) -> String {
    let mut writer = CanonicalWriter { output: Vec::new(), is_version_2: false, excluded_key };
    writer.write_value(&node.value, field_type);
    let mut hasher = Sha256::new();
    for unit in String::from_utf8_lossy(&writer.output).encode_utf16() {
        if unit < 0x7f { hasher.update([unit as u8]) } else { hasher.update(format!("\\u{unit:04x}")) }
    }
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

pub fn read_manifest_hashes(manifest: &Node) -> FileHashes {
    manifest["file_hashes"].iter_entries().map(|(path, hash)| (path.to_owned(), hash.as_str().to_owned())).collect()
}

/// Hashes the files under `templates`, as OpenAdapt does for a bundle without a manifest.
pub fn hash_template_files(directory: &FileSource) -> FileHashes {
    let paths = directory.list_files("templates").into_iter();
    paths.filter_map(|path| hash_file(directory, &path).map(|hash| (path, hash))).collect()
}

/// Returns `None` if the file is missing or outside the bundle.
fn hash_file(directory: &FileSource, relative_path: &str) -> Option<String> {
    Some(hex::encode(Sha256::digest(directory.read_file(relative_path).ok()?)))
}

/// Returns the changes since sealing for which OpenAdapt would reject the bundle.
pub fn list_seal_violations(
    sealed: &str,
    computed: &str,
    files: &FileHashes,
    directory: &FileSource,
    offset: Offset,
) -> Vec<Problem> {
    let build_problem = |code, message| {
        Problem::new_nonfatal_error(code, offset, message)
            .with_hint("OpenAdapt refuses this bundle until it is sealed again")
    };
    let edited = (sealed != computed)
        .then(|| build_problem("stale_digest", "the workflow was edited after it was sealed".to_owned()));
    let changed = files.iter().filter_map(|(path, expected_hash)| match hash_file(directory, path) {
        None => Some(build_problem("missing_file", format!("the manifest lists {path}, which is not in the bundle"))),
        Some(hash) => (hash != *expected_hash)
            .then(|| build_problem("changed_file", format!("{path} was changed after the bundle was sealed"))),
    });
    edited.into_iter().chain(changed).collect()
}

/// Writes the parsed model as Python's `json.dumps` does, with sorted keys and every default.
struct CanonicalWriter {
    output: Vec<u8>,
    is_version_2: bool,
    excluded_key: &'static str,
}

impl CanonicalWriter {
    fn write_json(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        // Writing strings and numbers to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.output, value);
    }

    fn write_value(&mut self, node_value: &NodeValue, field_type: &FieldType) {
        let element_type = if let FieldType::List(element_type) | FieldType::Map(element_type) = field_type {
            element_type
        } else {
            &FieldType::Any
        };
        match (node_value, field_type) {
            (NodeValue::Map(entries), FieldType::Object(index)) => {
                self.write_object(entries, SCHEMA.get_object(*index))
            }
            (NodeValue::Map(entries), _) => {
                let sorted: BTreeMap<_, _> = entries.iter().map(|(key, node)| (&**key, &node.value)).collect();
                self.write_sequence(*b"{}", sorted, |writer, (key, value)| {
                    writer.write_json(key);
                    writer.output.push(b':');
                    writer.write_value(value, element_type);
                });
            }
            (NodeValue::List(items), _) => {
                self.write_sequence(*b"[]", items, |writer, item| writer.write_value(&item.value, element_type))
            }
            (NodeValue::Null, _) => self.output.extend(b"null"),
            (NodeValue::Bool(boolean), _) => self.write_json(boolean),
            (NodeValue::Int(number), _) => self.write_json(number),
            (NodeValue::BigInt(number), _) => self.write_json(number),
            (NodeValue::Float(number), _) => self.output.extend(format_python_float(*number).as_bytes()),
            (NodeValue::Text(text) | NodeValue::Plain(text), _) => self.write_json(text),
        }
    }

    fn write_object(&mut self, entries: &[(std::borrow::Cow<str>, Node)], object_schema: &ObjectSchema) {
        let (is_version_2, excluded_key) = (self.is_version_2, self.excluded_key);
        let mut values = [None; u64::BITS as usize];
        for (key, node) in entries {
            if let Some(index) = object_schema.find_field_index(key) {
                values[index] = Some(&node.value);
            }
        }
        let written_fields =
            object_schema.fields.iter().zip(values).filter(|(field, _)| field.name != excluded_key).filter_map(
                |(field, explicit_value)| {
                    let is_omitted = (field.unsaved || field.unsealed && is_version_2)
                        && explicit_value.is_none_or(|value| is_default(value, field));
                    (!is_omitted).then_some((field, explicit_value))
                },
            );
        self.write_sequence(*b"{}", written_fields, |writer, (field, explicit_value)| {
            // A field's name needs no escaping.
            [b"\"", field.name.as_bytes(), b"\":"].iter().for_each(|part| writer.output.extend_from_slice(part));
            match (explicit_value.or(field.default.as_ref()), &field.field_type) {
                (Some(value), field_type) => writer.write_value(value, field_type),
                _ if field.nullable => writer.output.extend(b"null"),
                (_, FieldType::List(_)) => writer.output.extend(b"[]"),
                _ => writer.write_value(&NodeValue::Map(Vec::new()), &field.field_type),
            }
        });
    }

    fn write_sequence<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl IntoIterator<Item = T>,
        write_item: impl Fn(&mut Self, T),
    ) {
        self.output.push(open);
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.output.push(b',');
            }
            write_item(self, item);
        }
        self.output.push(close);
    }
}

fn is_default(value: &NodeValue, field: &FieldSchema) -> bool {
    match (value, &field.default) {
        (NodeValue::Null, _) => true,
        (NodeValue::List(items), _) => items.is_empty() && (field.unsealed || !field.nullable),
        (NodeValue::Map(entries), _) => entries.is_empty() && !field.nullable,
        (NodeValue::Bool(boolean), Some(NodeValue::Bool(default))) => boolean == default,
        (NodeValue::Text(text) | NodeValue::Plain(text), Some(NodeValue::Text(default))) => text == default,
        _ => false,
    }
}
