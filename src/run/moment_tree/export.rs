//! A run as one portable file: a zip archive of its stored values, its frames and its bundle's templates.
//! The export of an encrypted run is a sealed set.
//! An export is untrusted, so nothing in it may refer to a file or an app on this machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::touched_records::TouchedRecords;
use super::upgrade::check_format_version;
use super::{Run, RunMetadata, redaction};
use crate::base::files::write_via_temp_file;
use crate::base::{Error, ErrorKind, FileHandle, FileSource, ForkId, Result, RunId, SealedSet, SealedSetKind, SetupId};
use crate::engine::ScreenSource;
use crate::program::BundleDraft;
use crate::run::setup_store::SetupStore;
use crate::run::store::{RunStore, StoreKey, encode_json};
use crate::run::{DataDirectory, FORMAT_VERSION, RunSummary};

const MANIFEST_FILE: &str = "flowstep.json";
/// The subdirectories of an export, and of the run directory that it is imported into.
const BUNDLE_DIRECTORY: &str = "bundle";
const OPENADAPT_DIRECTORY: &str = "openadapt";

/// What an export contains, from most to least. Frames show values, so `WithoutValues` omits them too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum ExportOptions {
    Full,
    WithoutFrames,
    WithoutValues,
}

#[derive(Serialize, Deserialize)]
struct ExportManifest {
    format: u32,
    run: RunId,
}

pub fn is_export(path: &Path) -> bool {
    let mut signature = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut signature)).is_ok()
        && signature == *b"PK\x03\x04"
}

impl Run {
    pub fn export_archive(&self, file: &Path, options: ExportOptions) -> Result<()> {
        let build_write_error =
            |cause: &dyn std::fmt::Display| Error::from_file_error("write", file, cause.to_string());
        write_via_temp_file(file, |temporary_file| {
            let mut zip = ZipWriter::new(BufWriter::new(temporary_file));
            let mut store_entry = |name: &str, bytes: &[u8]| {
                let is_incompressible = name.ends_with(".png") || name.ends_with(".enc");
                let method = if is_incompressible { CompressionMethod::Stored } else { CompressionMethod::Deflated };
                zip.start_file(name, SimpleFileOptions::default().compression_method(method))
                    .map_err(|cause| build_write_error(&cause))?;
                zip.write_all(bytes).map_err(|cause| build_write_error(&cause))
            };
            let manifest = encode_json(&ExportManifest { format: FORMAT_VERSION, run: self.metadata.run.clone() })?;
            store_entry(MANIFEST_FILE, &manifest)?;
            let mut sealed_set = self.get_key().map(|key| SealedSet::new(SealedSetKind::Run, key.clone()));
            let mut add_file = |name: &str, bytes: &[u8]| match &mut sealed_set {
                Some(set) => set.add_file(name, bytes).and_then(|(name, container)| store_entry(&name, &container)),
                None => store_entry(name, bytes),
            };
            self.export_store_values(options, |key, value| add_file(&format!("store/{}", hex::encode(key)), value))?;
            if options == ExportOptions::Full {
                self.list_frame_files()?.iter().try_for_each(|(name, file)| add_file(name, &file.read_content()?))?;
            }
            let setup = self.load_setup(self.get_position().0)?;
            if options < ExportOptions::WithoutValues && !setup.is_program_inferred() {
                BundleDraft::from_source(&setup.program.source)?
                    .load_assets()?
                    .iter()
                    .try_for_each(|(path, bytes)| add_file(&format!("{BUNDLE_DIRECTORY}/{path}"), bytes))?;
            }
            if let Some(mut set) = sealed_set {
                set.add_plain_file(MANIFEST_FILE, &manifest);
                set.encode_header().and_then(|(name, header)| store_entry(&name, &header))?;
            }
            zip.finish().map_err(|cause| build_write_error(&cause))?.flush().map_err(|cause| build_write_error(&cause))
        })
    }

    fn export_store_values(
        &self,
        options: ExportOptions,
        mut add_value: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let is_redacted = options == ExportOptions::WithoutValues;
        let setup_store = SetupStore::default();
        let mut export_store = RunStore::default();
        for setup_id in (0..self.metadata.setups).map(SetupId) {
            let setup = self.load_setup(setup_id)?;
            setup_store.write_setup(
                &mut export_store,
                setup_id,
                &Arc::new(
                    if is_redacted { redaction::redact_setup(&setup)? } else { (*setup).clone() }
                        .relocate_to_directory(Path::new(""), "")?,
                ),
            )?;
        }
        let mut metadata = RunMetadata {
            openadapt_directory: self
                .metadata
                .openadapt_directory
                .as_ref()
                .and_then(|directory| Some(directory.file_name()?.into())),
            remarks: Vec::new(),
            breakpoints: Default::default(),
            ..self.metadata.clone()
        };
        if is_redacted {
            redaction::redact_metadata(&mut metadata);
        }
        export_store.write_values(&[(StoreKey::Metadata, encode_json(&metadata)?)])?;
        export_store.visit_all(&mut add_value)?;
        let excluded_keys = [
            StoreKey::Metadata,
            StoreKey::Setup(SetupId::FIRST),
            StoreKey::Blob(""),
            StoreKey::CommitCount,
            StoreKey::Write(0),
            StoreKey::RecordLog(0),
        ];
        let touched = if is_redacted { TouchedRecords::default() } else { TouchedRecords::from_history(self)? };
        self.store.visit_all(|key, bytes| match is_redacted {
            _ if excluded_keys.iter().any(|kind| kind.is_same_variant(key)) => Ok(()),
            true => match redaction::redact_value(self, key, bytes)? {
                Some(redacted_bytes) => add_value(key, &redacted_bytes),
                None => Ok(()),
            },
            false if StoreKey::Changes(ForkId::FIRST, 0).is_same_variant(key) => {
                add_value(key, &touched.filter_changes(key, bytes)?)
            }
            false => add_value(key, bytes),
        })?;
        let mut writes = self.iter_writes().filter(|_| !is_redacted);
        writes.try_for_each(|(write_number, write)| {
            add_value(&StoreKey::Write(write_number).to_bytes(), &encode_json(&touched.filter_write(write))?)
        })
    }

    /// Returns each frame file by its name in the archive.
    fn list_frame_files(&self) -> Result<BTreeMap<String, FileHandle>> {
        let captured_names = self.run_files.list_files("frames").into_iter();
        let mut files: BTreeMap<_, _> =
            captured_names.filter_map(|name| self.run_files.find_file(&name).map(|file| (name, file))).collect();
        if let Some(openadapt_files) = &self.openadapt_files {
            let screens = self.load_first_fork()?.into_iter().flat_map(|entry| entry.moment.screens);
            let names = screens
                .filter(|screen| matches!(screen.source, ScreenSource::Frame | ScreenSource::HaltReport))
                .filter_map(|screen| screen.name.clone());
            files.extend(
                names.filter_map(|name| {
                    Some((format!("{OPENADAPT_DIRECTORY}/{name}"), openadapt_files.find_file(&name)?))
                }),
            );
        }
        Ok(files)
    }
}

impl DataDirectory {
    /// Imports the export `file` as a stored run, unless it has already been imported.
    pub fn import_archive(&self, file: &Path) -> Result<RunSummary> {
        let build_import_error = |cause: &dyn std::fmt::Display| {
            Error::from_file_error("import", file, cause.to_string())
                .with_hint("it should be a whole file from `flowstep runs export`")
        };
        let to_import_error = |error: Error| match (error.kind, &error.source) {
            (ErrorKind::InvalidInput, Some(cause)) => build_import_error(cause),
            _ => error,
        };
        let (archive, checksums) = FileSource::open_archive(file).map_err(to_import_error)?;
        let manifest: ExportManifest =
            serde_json::from_slice(&archive.read_file(MANIFEST_FILE).map_err(to_import_error)?)
                .map_err(|cause| build_import_error(&cause))?;
        check_format_version(&manifest.run, manifest.format)?;
        let mut hasher = Sha256::new();
        checksums.iter().for_each(|checksum| hasher.update(checksum.to_be_bytes()));
        if manifest.run.len() > 64 || !manifest.run.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(build_import_error(&"it contains no run's id"));
        }
        let run_id = RunId(format!("{}-{}", manifest.run, hex::encode(&hasher.finalize()[..3])).into());
        let find_stored_run = || self.find_run(&run_id);
        if let Some(summary) = find_stored_run() {
            return Ok(summary);
        }
        let run_directory = std::path::absolute(self.create_private_directory(Self::build_run_path(&run_id))?)
            .map_err(|cause| build_import_error(&cause))?;
        let import_result = extract_archive(&archive, &run_directory)
            .map_err(to_import_error)
            .and_then(|(store, assets)| install_imported_run(self, store, assets, &run_id, &run_directory));
        import_result.inspect_err(|_| drop(std::fs::remove_dir_all(&run_directory)))?;
        find_stored_run().ok_or_else(|| build_import_error(&"it contains no moments"))
    }
}

/// The files of a bundle, by their paths in it.
type BundleFiles = BTreeMap<String, Vec<u8>>;

/// Writes the frames of `archive` to `run_directory`, and returns its stored values and its bundle's assets.
fn extract_archive(archive: &FileSource, run_directory: &Path) -> Result<(RunStore, BundleFiles)> {
    let mut store = RunStore::default();
    store.key = archive.load_key()?;
    let create_directory = |directory: &Path| match &store.key {
        Some(key) => FileSource::create_encrypted_directory(directory, key),
        None => Ok(FileSource::from_directory(directory)),
    };
    let run_files = create_directory(run_directory)?;
    let openadapt_files = create_directory(&run_directory.join(OPENADAPT_DIRECTORY))?;
    let mut assets = BundleFiles::new();
    for name in archive.list_files("").into_iter().filter(|name| name != MANIFEST_FILE) {
        let bytes = archive.read_file(&name)?;
        match name.split_once('/') {
            Some(("store", key))
                if let Ok(key) = hex::decode(key)
                    && !key.is_empty() =>
            {
                store.write_values(&[(StoreKey::Raw(&key), bytes)])?
            }
            Some(("frames", _)) => run_files.write_files([(name, bytes)])?,
            Some((OPENADAPT_DIRECTORY, frame_name)) => openadapt_files.write_files([(frame_name.to_owned(), bytes)])?,
            Some((BUNDLE_DIRECTORY, path)) => drop(assets.insert(path.to_owned(), bytes)),
            _ => {
                let cause = format!("{name} is not a valid entry of an export");
                return Err(Error::from_file_error("import", archive.get_path(), cause));
            }
        }
    }
    Ok((store, assets))
}

/// Relocates the run's setups to `run_directory`, and persists the run.
fn install_imported_run(
    data_directory: &DataDirectory,
    store: RunStore,
    mut bundle_files: BundleFiles,
    run_id: &RunId,
    run_directory: &Path,
) -> Result<()> {
    let mut metadata: RunMetadata = store.read_json(StoreKey::Metadata)?;
    check_format_version(run_id, metadata.format)?;
    metadata.openadapt_directory = metadata.openadapt_directory.map(|_| run_directory.join(OPENADAPT_DIRECTORY));
    metadata.ensure_lineage();
    metadata.checkpoints.retain(|checkpoint| checkpoint.fork.to_index() < metadata.forks.len());
    metadata.left_waiting = None;
    metadata.remarks.extend(metadata.is_redacted.then(|| "it was exported without its values and its screens".into()));
    let mut run = Run::from_parts(data_directory.clone(), store, RunMetadata { run: run_id.clone(), ..metadata });
    let bundle_directory = run_directory.join(BUNDLE_DIRECTORY);
    let suffix = if run.is_encrypted() { ".enc" } else { "" };
    for setup_id in (0..run.metadata.setups).map(SetupId) {
        let setup = Arc::new(run.load_setup(setup_id)?.relocate_to_directory(&bundle_directory, suffix)?);
        run.setup_store.write_setup(&mut run.store, setup_id, &setup)?;
    }
    run.load_contents(jiff::Timestamp::now().as_microsecond())?;
    let setup = run.load_setup(run.get_position().0)?;
    let sources = [&setup.program.source].into_iter().chain(setup.script.as_ref().map(|script| &script.source));
    bundle_files.extend(sources.map(|source| (source.get_plain_name(), source.text.clone().into_bytes())));
    FileSource::create_bundle(&bundle_directory, bundle_files, run.get_key())?;
    run.is_metadata_dirty = true;
    run.persist_to_disk()
}
