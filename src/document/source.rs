//! A file's text, and conversion between byte offsets and line and column numbers.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::base::encryption::DataKey;
use crate::base::files::{check_writable, copy_permissions, read_file, write_file_atomically_if, write_files};
use crate::base::{Error, FileSource, Result, strip_encrypted_suffix};

/// A byte offset into a [`SourceFile`].
pub type Offset = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Yaml,
}

#[derive(Debug)]
pub struct SourceFile {
    /// The path of the stored file, which ends in `.enc` if that is encrypted.
    pub path: PathBuf,
    pub text: String,
    pub format: Format,
    /// True if the file begins with a byte-order mark, which `text` excludes.
    pub has_bom: bool,
    line_starts: OnceLock<Vec<Offset>>,
    directory: OnceLock<FileSource>,
}

impl SourceFile {
    /// The format is JSON if `path` ends in `.json` or `.json.enc`, and YAML otherwise.
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        let path = path.into();
        let plain_path = strip_encrypted_suffix(&path);
        let extension = plain_path.as_ref().unwrap_or(&path).extension();
        let is_json = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let format = if is_json { Format::Json } else { Format::Yaml };
        Self {
            path,
            text: text.into(),
            format,
            has_bom: false,
            line_starts: OnceLock::new(),
            directory: OnceLock::new(),
        }
    }

    /// Reads the file at `path`, and decrypts it if its name ends in `.enc`.
    pub fn load_file(path: &Path) -> Result<Self> {
        let empty = Self::new(path, "");
        if !empty.is_encrypted() || !empty.get_directory().is_encrypted() {
            return Self::from_bytes(path, &read_file(path)?);
        }
        let bytes = empty.get_directory().read_file(&empty.get_plain_name())?;
        Ok(Self { directory: empty.directory, ..Self::from_bytes(path, &bytes)? })
    }

    /// Decodes `bytes`, which are the content of the file at `path`.
    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            let line = text.split('\u{fffd}').next().map_or(0, |before| before.matches('\n').count()) + 1;
            return Err(Error::from_file_error("read", path, format!("line {line} is not UTF-8 text"))
                .with_hint("save the file as UTF-8"));
        }
        Ok(Self { has_bom: encoding_rs::Encoding::for_bom(bytes).is_some(), ..Self::new(path, text) })
    }

    /// True if `text` must not reach the disk unencrypted.
    pub fn is_encrypted(&self) -> bool {
        strip_encrypted_suffix(&self.path).is_some()
    }

    /// Returns the files of the directory that contains this file.
    pub fn get_directory(&self) -> &FileSource {
        self.directory.get_or_init(|| FileSource::from_directory(self.path.parent().unwrap_or(Path::new(""))))
    }

    /// Returns the key of this encrypted file. Fails if its directory no longer has encrypted files.
    pub fn load_key(&self) -> Result<DataKey> {
        self.get_directory().load_key()?.ok_or_else(|| {
            Error::from_file_error("use", &self.path, "its directory is missing, or is no longer encrypted")
        })
    }

    /// Returns the file's name without the suffix `.enc`.
    pub fn get_plain_name(&self) -> String {
        let plain_path = strip_encrypted_suffix(&self.path);
        plain_path.as_ref().unwrap_or(&self.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Writes `files` into the directory of this file, encrypted if this file is.
    pub fn write_sibling_files(&self, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<()> {
        // The directory is opened again, since it may have been replaced since this file was read.
        let reopened = Self::new(&self.path, "");
        if !self.is_encrypted() {
            return write_files(reopened.get_directory().get_path(), files);
        }
        reopened.load_key()?;
        reopened.get_directory().write_files(files)
    }

    /// Writes `text` to the file atomically, and fails if the file's content differs from `self.text`.
    /// Preserves the file's permissions, its byte-order mark and any symbolic link to it.
    pub fn replace_file(&self, text: &str) -> Result<()> {
        self.rewrite_file(text, Self::load_file(&self.path)?.has_bom)
    }

    /// Like `replace_file`, but writes a byte-order mark only if `with_bom` is true.
    pub fn rewrite_file(&self, text: &str, with_bom: bool) -> Result<()> {
        let file = self.path.canonicalize().map_err(|cause| Error::from_file_error("write", &self.path, cause))?;
        let content = [if with_bom { "\u{feff}" } else { "" }, text].concat().into_bytes();
        if self.is_encrypted() {
            self.check_unchanged()?;
            return self.write_sibling_files([(self.get_plain_name(), content)]);
        }
        check_writable(&self.path)?;
        write_file_atomically_if(&file, &content, |temp_file| {
            copy_permissions(&file, temp_file).and_then(|()| self.check_unchanged())
        })
    }

    fn check_unchanged(&self) -> Result<()> {
        if Self::load_file(&self.path)?.text != self.text {
            return Err(Error::from_file_error("edit", &self.path, "it has changed since it was loaded")
                .with_hint("nothing was written; `reload`, and try again"));
        }
        Ok(())
    }

    /// Returns a hint for a syntax error at `offset`, if it results from a common copying or typing mistake.
    pub(super) fn find_syntax_hint(&self, offset: Offset) -> Option<&'static str> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset as usize));
        let line = [before.rsplit('\n').next()?, after.split('\n').next()?].concat();
        let is_json = self.format == Format::Json;
        let hints = [
            (self.text.trim().is_empty(), "the file is empty"),
            (line.starts_with("```"), "remove the Markdown fence around it"),
            (is_json && after.starts_with(['/', '#']), "JSON cannot contain comments"),
            (!is_json && line.trim_start_matches(' ').starts_with('\t'), "indent with spaces, not tabs"),
            (!is_json && self.text.contains(":\u{a0}"), "a no-break space follows a key; type a plain one"),
        ];
        hints.into_iter().find_map(|(applies, hint)| applies.then_some(hint))
    }

    pub fn get_file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn get_line_starts(&self) -> &[Offset] {
        self.line_starts.get_or_init(|| {
            let breaks = self.text.match_indices('\n').map(|(offset, _)| offset as Offset + 1);
            std::iter::once(0).chain(breaks).collect()
        })
    }

    pub fn count_lines(&self) -> usize {
        self.get_line_starts().len() - usize::from(self.text.ends_with('\n'))
    }

    /// Returns the line at the one-based `line_number`, without its line ending.
    pub fn get_line(&self, line_number: usize) -> &str {
        let Some(&start) = self.get_line_starts().get(line_number.wrapping_sub(1)) else { return "" };
        let end = self.get_line_starts().get(line_number).map_or(self.text.len(), |&next| next as usize);
        self.text[start as usize..end].trim_end_matches(['\r', '\n'])
    }

    /// Returns the one-based line and column of `offset`. Columns count characters.
    pub fn compute_position(&self, offset: Offset) -> (usize, usize) {
        let line = self.get_line_starts().partition_point(|&start| start <= offset);
        let start = self.get_line_starts()[line - 1] as usize;
        (line, self.text[start..self.text.floor_char_boundary(offset as usize)].chars().count() + 1)
    }

    /// Returns the offset of the one-based `line` and `column`. `column` counts bytes.
    pub(super) fn compute_offset(&self, line: usize, column: usize) -> Offset {
        let start = self.get_line_starts().get(line.saturating_sub(1)).copied().unwrap_or(0);
        start + column.saturating_sub(1) as Offset
    }
}
