//! The files of a bundle, a run directory or an export, by their relative names. If they are encrypted, they are
//! decrypted in memory when they are read, and encrypted before they are written.

mod sealed_set;
mod storage;

use std::collections::BTreeSet;
use std::fmt::{self, Debug, Formatter};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use self::sealed_set::{ENCRYPTED_SUFFIX, HEADER_FILE};
pub use self::sealed_set::{SealedSet, SealedSetKind};
use self::storage::Storage;
use super::encryption::{DataKey, DecryptionFailure, KeyProvider, is_container};
use super::files::{check_writable, create_private_directory, write_files};
use super::{Error, Result};

/// Outside a sealed set, a directory is encrypted if it has one of these files as an envelope.
const ENVELOPE_MARKERS: [&str; 4] =
    ["workflow.json", "report.json", "checkpoints/_manifest.json", "pending_escalation.json"];
/// An empty file in each set that has no index, so that a wrong key is always detected when the set is opened.
const KEY_CHECK_FILE: &str = "key-check";

/// Clones share one opened source. Nothing is read until the first use.
#[derive(Clone)]
pub struct FileSource(Arc<SourceState>);

struct SourceState {
    storage: Storage,
    key_provider: &'static KeyProvider,
    layout: OnceLock<EncryptionLayout>,
}

enum EncryptionLayout {
    Plain,
    /// Some files are envelopes, each with its own key. The field is the name of one of them.
    Envelopes(&'static str),
    /// An error is returned by every read.
    Sealed(Result<SealedSet>),
}

/// One existing file of a [`FileSource`].
#[derive(Debug, Clone)]
pub struct FileHandle {
    source: FileSource,
    name: String,
    stored_path: PathBuf,
}

/// Returns `path` without the suffix `.enc`, if it has that.
pub fn strip_encrypted_suffix(path: &Path) -> Option<PathBuf> {
    path.extension().filter(|extension| **extension == ENCRYPTED_SUFFIX[1..]).map(|_| path.with_extension(""))
}

/// Returns the associated data of the envelope of the file `name`.
fn get_envelope_label(name: &str) -> &'static str {
    match name {
        "workflow.json" => "openadapt-flow/bundle",
        _ if name.starts_with("templates/") => "openadapt-flow/template",
        _ => "openadapt-flow/checkpoint",
    }
}

impl FileSource {
    fn from_storage(storage: Storage) -> Self {
        let key_provider = KeyProvider::from_environment();
        Self(Arc::new(SourceState { storage, key_provider, layout: OnceLock::new() }))
    }

    pub fn from_directory(directory: &Path) -> Self {
        Self::from_storage(Storage::from_directory(directory))
    }

    /// Opens the zip archive `file`. Also returns the CRC-32 of each entry.
    pub fn open_archive(file: &Path) -> Result<(Self, Vec<u32>)> {
        let (storage, checksums) = Storage::open_archive(file)?;
        Ok((Self::from_storage(storage), checksums))
    }

    /// Makes `directory` a private set without an index, in which every file that is written from now on is
    /// encrypted with `key`.
    pub fn create_encrypted_directory(directory: &Path, key: &DataKey) -> Result<Self> {
        let mut set = SealedSet::new_unindexed(key.clone());
        create_private_directory(directory)?;
        write_files(directory, [set.add_file(KEY_CHECK_FILE, &[])?, set.encode_header()?])?;
        Ok(Self::from_directory(directory))
    }

    /// Writes `files` to `directory` as a new bundle, which is a sealed set if there is a `key`.
    pub fn create_bundle(
        directory: &Path,
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
        key: Option<&DataKey>,
    ) -> Result<()> {
        match key {
            Some(key) => {
                write_files(directory, encode_set_files(SealedSet::new(SealedSetKind::Bundle, key.clone()), files)?)
            }
            None => write_files(directory, files),
        }
    }

    /// Returns the directory, or the archive's file.
    pub fn get_path(&self) -> &Path {
        &self.0.storage.path
    }

    fn get_layout(&self) -> &EncryptionLayout {
        self.0.layout.get_or_init(|| {
            let storage = &self.0.storage;
            if storage.find_file(HEADER_FILE).is_some() {
                return EncryptionLayout::Sealed(self.open_sealed_set());
            }
            let is_envelope = |name: &&str| storage.find_file(&format!("{name}{ENCRYPTED_SUFFIX}")).is_some();
            ENVELOPE_MARKERS.into_iter().find(is_envelope).map_or(EncryptionLayout::Plain, EncryptionLayout::Envelopes)
        })
    }

    fn open_sealed_set(&self) -> Result<SealedSet> {
        let storage = &self.0.storage;
        let into_error = |failure: DecryptionFailure| failure.into_error(self.get_path());
        let set = SealedSet::parse_header(&storage.read_file(HEADER_FILE)?, self.0.key_provider).map_err(into_error)?;
        if set.has_index() {
            set.check_file_list(storage.iter_files("", HEADER_FILE).collect()).map_err(into_error)?;
            return Ok(set);
        }
        // Without an index, only a file shows whether the key is right.
        let stored_names =
            [format!("{KEY_CHECK_FILE}{ENCRYPTED_SUFFIX}")].into_iter().chain(storage.iter_files("", HEADER_FILE));
        for stored_name in stored_names {
            if let Some(name) = stored_name.strip_suffix(ENCRYPTED_SUFFIX)
                && let Ok(bytes) = storage.read_file(&stored_name)
            {
                self.decrypt_bytes(name, &bytes, Some(&set)).map_err(into_error)?;
                break;
            }
        }
        Ok(set)
    }

    fn get_sealed_set(&self) -> Result<Option<&SealedSet>> {
        match self.get_layout() {
            EncryptionLayout::Sealed(set) => set.as_ref().map(Some).map_err(Error::clone),
            _ => Ok(None),
        }
    }

    /// True if any of the files is encrypted, whether or not it can be decrypted.
    pub fn is_encrypted(&self) -> bool {
        !matches!(self.get_layout(), EncryptionLayout::Plain)
    }

    /// Returns a key of the encrypted files, for encrypting what is derived from them, or `None` if none is
    /// encrypted. Fails if the key is missing or wrong.
    pub fn load_key(&self) -> Result<Option<DataKey>> {
        let EncryptionLayout::Envelopes(name) = self.get_layout() else {
            return Ok(self.get_sealed_set()?.map(|set| set.key.clone()));
        };
        let stored_name = format!("{name}{ENCRYPTED_SUFFIX}");
        let decrypted = self.decrypt_bytes(name, &self.0.storage.read_file(&stored_name)?, None);
        decrypted.map(|(_, key)| Some(key)).map_err(|failure| failure.into_error(&self.get_path().join(stored_name)))
    }

    fn decrypt_bytes(
        &self,
        name: &str,
        bytes: &[u8],
        set: Option<&SealedSet>,
    ) -> Result<(Vec<u8>, DataKey), DecryptionFailure> {
        match set {
            Some(set) if is_container(bytes) => Ok((set.decrypt_file(name, bytes)?, set.key.clone())),
            None if is_container(bytes) => Err(DecryptionFailure::Malformed(format!("{HEADER_FILE} is missing"))),
            _ => self.0.key_provider.decrypt_envelope(bytes, get_envelope_label(name).as_bytes()),
        }
    }

    /// Returns the stored name and the path of the encrypted form of the file `name`.
    fn find_encrypted_file(&self, name: &str) -> Option<(String, PathBuf)> {
        let stored_name = self.is_encrypted().then(|| format!("{name}{ENCRYPTED_SUFFIX}"))?;
        self.0.storage.find_file(&stored_name).map(|path| (stored_name, path))
    }

    /// Returns `None` if the file is missing, or is outside the source.
    pub fn find_file(&self, name: &str) -> Option<FileHandle> {
        let stored_path =
            self.find_encrypted_file(name).map(|(_, path)| path).or_else(|| self.0.storage.find_file(name))?;
        Some(FileHandle { source: self.clone(), name: name.to_owned(), stored_path })
    }

    pub fn read_file(&self, name: &str) -> Result<Vec<u8>> {
        let name = name.trim_start_matches("./");
        let set = self.get_sealed_set()?;
        let encrypted_name = self.find_encrypted_file(name).map(|(stored_name, _)| stored_name);
        let stored_name = encrypted_name.as_deref().unwrap_or(name);
        let into_error = |failure: DecryptionFailure| failure.into_error(&self.get_path().join(stored_name));
        let bytes = self.0.storage.read_file(stored_name)?;
        set.map_or(Ok(()), |set| set.check_file_hash(name, &bytes)).map_err(into_error)?;
        match encrypted_name {
            Some(_) => self.decrypt_bytes(name, &bytes, set).map(|(plaintext, _)| plaintext).map_err(into_error),
            None => Ok(bytes),
        }
    }

    /// Returns the sorted names of the files under `subdirectory`, at any depth. `""` lists all.
    pub fn list_files(&self, subdirectory: &str) -> BTreeSet<String> {
        let names = self.0.storage.iter_files(subdirectory, HEADER_FILE).filter(|name| name != HEADER_FILE);
        let to_plain_name = |name: String| match name.strip_suffix(ENCRYPTED_SUFFIX) {
            Some(plain_name) if self.is_encrypted() => plain_name.to_owned(),
            _ => name,
        };
        names.map(to_plain_name).collect()
    }

    /// Fails if an encrypted file under `subdirectory` cannot be decrypted.
    pub fn verify_files(&self, subdirectory: &str) -> Result<()> {
        if !self.is_encrypted() {
            return Ok(());
        }
        self.get_sealed_set()?;
        let names = Vec::from_iter(self.list_files(subdirectory));
        let is_removed = |error: &Error| error.kind == super::ErrorKind::NotFound;
        let find_error = |name: &String| self.read_file(name).err().filter(|error| !is_removed(error));
        names.par_iter().find_map_first(find_error).map_or(Ok(()), Err)
    }

    /// Adds or replaces `files` in the directory, encrypted as its other files are. A replaced file retains its
    /// permissions. A bundle must be opened again before the new files can be read.
    pub fn write_files(&self, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<()> {
        let stored_files = match (self.get_sealed_set()?, self.load_key()?) {
            // The index is read again, since the files may have changed since this source was opened.
            (Some(set), _) if set.has_index() => encode_set_files(self.open_sealed_set()?, files)?,
            (Some(set), _) => encode_set_files(set.clone(), files)?,
            (None, Some(key)) => {
                files.into_iter().map(|file| encode_envelope_file(&key, file)).collect::<Result<_>>()?
            }
            (None, None) => files.into_iter().collect(),
        };
        stored_files.iter().try_for_each(|(name, _)| check_writable(&self.get_path().join(name)))?;
        write_files(self.get_path(), stored_files)
    }
}

/// Returns the stored form of `files` in `set`, followed by the set's header if that has an index.
fn encode_set_files(
    mut set: SealedSet,
    files: impl IntoIterator<Item = (String, Vec<u8>)>,
) -> Result<Vec<(String, Vec<u8>)>> {
    let mut stored_files =
        files.into_iter().map(|(name, content)| set.add_file(&name, &content)).collect::<Result<Vec<_>>>()?;
    if set.has_index() {
        stored_files.push(set.encode_header()?);
    }
    Ok(stored_files)
}

fn encode_envelope_file(key: &DataKey, (name, content): (String, Vec<u8>)) -> Result<(String, Vec<u8>)> {
    if SealedSetKind::Bundle.is_structural_file(&name) {
        return Ok((name, content));
    }
    let envelope = key.encrypt_envelope(&content, get_envelope_label(&name))?;
    Ok((format!("{name}{ENCRYPTED_SUFFIX}"), envelope.into_bytes()))
}

impl Debug for FileSource {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        self.get_path().fmt(formatter)
    }
}

impl FileHandle {
    pub fn read_content(&self) -> Result<Vec<u8>> {
        self.source.read_file(&self.name)
    }

    /// Returns the path of the stored bytes, which may be encrypted.
    pub fn get_stored_path(&self) -> &Path {
        &self.stored_path
    }

    pub fn is_encrypted(&self) -> bool {
        self.source.is_encrypted() && strip_encrypted_suffix(&self.stored_path).is_some()
    }
}

impl PartialEq for FileHandle {
    fn eq(&self, other: &Self) -> bool {
        self.stored_path == other.stored_path
    }
}
