//! The record stores that are backed by a directory. Each file that matches a pattern is a record.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::file_pattern::FilePattern;
use super::mail::ParsedMessage;
use super::options::{
    StoreOverrides, build_missing_setting_problem, build_setting_problem, parse_pattern_node, parse_text_map,
};
use crate::base::Name;
use crate::document::{Node, Problem};
use crate::engine::{Record, RecordValue};
use crate::program::PythonRegex;
use crate::services::python_json::{convert_float, get_through_lists, parse_python_json, to_record_value};

/// The number of leading bytes of a file that a content probe is matched against.
const MAX_PROBED_BYTES: u64 = 1 << 20;
/// A larger document or message fails the read.
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

type FileResult<T> = Result<T, Box<dyn Error>>;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct DirectoryRecordStore {
    pub root: PathBuf,
    pattern: FilePattern,
    /// The maximum age of a file that counts as fresh.
    max_age_seconds: Option<f64>,
    format: FileFormat,
}

/// How a file is converted to a record.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum FileFormat {
    Arrival {
        min_size: i64,
        probe: Option<PythonRegex>,
    },
    Hash,
    /// Each field, and its dotted path in the document.
    JsonDocument(Vec<(Name, Name)>),
    /// The pattern's named groups are the fields.
    TextDocument(PythonRegex),
    Mail {
        probe: Option<PythonRegex>,
    },
}

/// A file that matches the pattern.
struct MatchedFile<'p> {
    path: &'p Path,
    relative_path: String,
    size: i64,
    /// Seconds since 1970, with the precision that Python has.
    modified_time: f64,
    is_fresh: bool,
}

impl FileFormat {
    pub fn from_arrival_settings(effects: &Node) -> Result<Self, Problem> {
        let probe = parse_pattern_node(&effects["file_content_probe"])?;
        Ok(Self::Arrival { min_size: effects["file_min_size"].as_int().unwrap_or(0), probe })
    }

    pub fn from_mail_settings(effects: &Node) -> Result<Self, Problem> {
        Ok(Self::Mail { probe: parse_pattern_node(&effects["file_content_probe"])? })
    }

    pub fn from_document_settings(effects: &Node) -> Result<Self, Problem> {
        if effects["document_format"].as_str() == "json" {
            return Ok(Self::JsonDocument(parse_text_map(&effects["document_field_paths"])));
        }
        let pattern = parse_pattern_node(&effects["document_text_pattern"])?;
        pattern.map(Self::TextDocument).ok_or_else(|| build_missing_setting_problem(effects, "document_text_pattern"))
    }
}

fn to_text_value(text: impl Into<Name>) -> RecordValue {
    RecordValue::Text(text.into())
}

fn build_record(fields: impl IntoIterator<Item = (&'static str, RecordValue)>) -> Record {
    Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

impl MatchedFile<'_> {
    fn get_name(&self) -> RecordValue {
        to_text_value(self.path.file_name().unwrap_or_default().to_string_lossy())
    }

    fn read_prefix(&self, max_length: u64) -> FileResult<Vec<u8>> {
        let mut prefix = Vec::new();
        File::open(self.path)?.take(max_length).read_to_end(&mut prefix)?;
        Ok(prefix)
    }

    fn read_document(&self) -> FileResult<Vec<u8>> {
        let content = self.read_prefix(MAX_DOCUMENT_BYTES + 1)?;
        if content.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(format!("it exceeds {} MiB", MAX_DOCUMENT_BYTES >> 20).into());
        }
        Ok(content)
    }

    /// Formats the modification time like Python's `datetime.isoformat`.
    fn format_modified_time(&self) -> FileResult<String> {
        let microseconds = (self.modified_time.fract() * 1e6).round_ties_even() as i64;
        let time = Timestamp::from_microsecond((self.modified_time as i64).saturating_mul(1_000_000) + microseconds)?;
        Ok(time.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string().replace(".000000", ""))
    }

    fn build_arrival_record(&self, min_size: i64, probe: Option<&PythonRegex>) -> FileResult<Record> {
        let has_min_size = self.size >= min_size;
        let is_content_match = match probe {
            Some(probe) => probe.has_match(&String::from_utf8_lossy(&self.read_prefix(MAX_PROBED_BYTES)?))?,
            None => true,
        };
        Ok(build_record([
            ("id", to_text_value(format!("{}@{}@{:.3}", self.relative_path, self.size, self.modified_time))),
            ("name", self.get_name()),
            ("size", RecordValue::Int(self.size)),
            ("mtime", to_text_value(self.format_modified_time()?)),
            ("size_ok", RecordValue::Bool(has_min_size)),
            ("fresh", RecordValue::Bool(self.is_fresh)),
            ("content_match", RecordValue::Bool(is_content_match)),
            ("arrived", RecordValue::Bool(has_min_size && self.is_fresh && is_content_match)),
        ]))
    }

    fn build_hash_record(&self) -> FileResult<Record> {
        let mut file = File::open(self.path)?;
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(build_record([
            ("id", to_text_value(&*self.relative_path)),
            ("name", self.get_name()),
            ("sha256", to_text_value(hex::encode(hasher.finalize()))),
            ("size", RecordValue::Int(self.size)),
        ]))
    }

    /// `extract_fields` returns `None` if the document's text cannot be parsed.
    fn build_document_record(
        &self,
        extract_fields: impl Fn(&str) -> Result<Option<Vec<(Name, Name)>>, String>,
    ) -> FileResult<Record> {
        let fields = extract_fields(&String::from_utf8_lossy(&self.read_document()?))?;
        let mut record = build_record([
            ("id", to_text_value(&*self.relative_path)),
            ("name", self.get_name()),
            ("size", RecordValue::Int(self.size)),
            ("mtime", convert_float(self.modified_time)),
            ("fresh", RecordValue::Bool(self.is_fresh)),
            ("parseable", RecordValue::Bool(fields.is_some())),
        ]);
        fields.into_iter().flatten().for_each(|(field, text)| record.set_field(&field, RecordValue::Text(text)));
        Ok(record)
    }

    fn build_mail_record(&self, probe: Option<&PythonRegex>) -> FileResult<Record> {
        let message = ParsedMessage::from_bytes(&self.read_document()?)?;
        let is_content_match = probe.map_or(Ok(true), |probe| probe.has_match(&message.body))?;
        Ok(build_record([
            ("id", self.get_name()),
            ("message_id", to_text_value(message.message_id)),
            ("to", to_text_value(message.to)),
            ("from", to_text_value(message.from)),
            ("subject", to_text_value(message.subject)),
            ("body_sha256", to_text_value(hex::encode(Sha256::digest(&message.body)))),
            ("content_match", RecordValue::Bool(is_content_match)),
            ("fresh", RecordValue::Bool(self.is_fresh)),
            ("mtime", convert_float(self.modified_time)),
        ]))
    }
}

fn extract_json_fields(text: &str, field_paths: &[(Name, Name)]) -> Option<Vec<(Name, Name)>> {
    let document = parse_python_json(text)?;
    let extract_field = |(field, path): &(Name, Name)| match to_record_value(get_through_lists(&document, path)) {
        RecordValue::Null => (field.clone(), Name::default()),
        value => (field.clone(), value.to_text().into()),
    };
    Some(field_paths.iter().map(extract_field).collect())
}

impl DirectoryRecordStore {
    pub fn from_node(effects: &Node, overrides: &StoreOverrides, format: FileFormat) -> Result<Self, Problem> {
        let configured_root = effects["root"].as_text().filter(|root| !root.is_empty());
        let root =
            overrides.root.map(Path::to_owned).or(configured_root.map(|root| overrides.base_directory.join(root)));
        let pattern = match format {
            FileFormat::Hash => &effects["glob"],
            FileFormat::Mail { .. } => &effects["mail_pattern"],
            _ => &effects["file_pattern"],
        };
        Ok(Self {
            root: root.ok_or_else(|| {
                build_missing_setting_problem(effects, "a directory").with_hint("give root, or --effects-root")
            })?,
            pattern: FilePattern::new(pattern.as_str()).map_err(|cause| build_setting_problem(pattern, cause))?,
            max_age_seconds: effects["file_mtime_window_s"].as_number(),
            format,
        })
    }

    pub fn is_hash_store(&self) -> bool {
        self.format == FileFormat::Hash
    }

    /// In a Maildir, the files are those of `cur` and `new`, whatever the pattern.
    fn list_files(&self) -> FileResult<Vec<PathBuf>> {
        std::fs::read_dir(&self.root)?;
        let mail_directories = ["cur", "new"].map(|name| self.root.join(name));
        if matches!(self.format, FileFormat::Mail { .. }) && mail_directories.iter().any(|path| path.is_dir()) {
            let pattern = FilePattern::new("*")?;
            return Ok([pattern.list_files(&mail_directories[0])?, pattern.list_files(&mail_directories[1])?].concat());
        }
        Ok(self.pattern.list_files(&self.root)?)
    }

    pub fn read_records(&self) -> Result<Vec<Record>, String> {
        let format_error = |path: &Path, cause| format!("{} cannot be read ({cause})", path.display());
        let paths = self.list_files().map_err(|cause| format_error(&self.root, cause))?;
        paths.iter().map(|path| self.read_record(path).map_err(|cause| format_error(path, cause))).collect()
    }

    fn read_record(&self, path: &Path) -> FileResult<Record> {
        let metadata = path.metadata()?;
        let modified_time = Timestamp::try_from(metadata.modified()?)?;
        let age_seconds = Timestamp::now().duration_since(modified_time).as_secs_f64();
        let file = MatchedFile {
            path,
            relative_path: path.strip_prefix(&self.root).unwrap_or(path).display().to_string(),
            size: metadata.len() as i64,
            modified_time: modified_time.as_second() as f64 + 1e-9 * f64::from(modified_time.subsec_nanosecond()),
            is_fresh: self.max_age_seconds.is_none_or(|max_age| age_seconds.abs() <= max_age),
        };
        match &self.format {
            FileFormat::Arrival { min_size, probe } => file.build_arrival_record(*min_size, probe.as_ref()),
            FileFormat::Hash => file.build_hash_record(),
            FileFormat::JsonDocument(paths) => file.build_document_record(|text| Ok(extract_json_fields(text, paths))),
            FileFormat::TextDocument(pattern) => file.build_document_record(|text| {
                let groups = pattern.find_named_groups(text)?;
                Ok(groups.map(|groups| groups.into_iter().map(|(name, text)| (name.into(), text.into())).collect()))
            }),
            FileFormat::Mail { probe } => file.build_mail_record(probe.as_ref()),
        }
    }
}
