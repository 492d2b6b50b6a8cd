//! The bytes of a directory or a zip archive, as they are stored.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use zip::ZipArchive;

use crate::base::files::{MAX_FILE_BYTES, find_file_inside, is_descendant_path, read_file};
use crate::base::{Error, Result};

const MAX_ARCHIVE_BYTES: u64 = 8 << 30;

pub(super) struct Storage {
    /// The directory, or the archive's file.
    pub path: PathBuf,
    archive: Option<Mutex<ZipArchive<BufReader<File>>>>,
}

impl Storage {
    pub fn from_directory(directory: &Path) -> Self {
        Self { path: directory.to_owned(), archive: None }
    }

    /// Also returns the CRC-32 of each entry. Fails if the unpacked archive would exceed a size limit.
    pub fn open_archive(file: &Path) -> Result<(Self, Vec<u32>)> {
        let build_error = |cause: String| Error::from_file_error("read", file, cause);
        let opened = File::open(file).map_err(|cause| Error::from_file_error("read", file, cause))?;
        let mut archive = ZipArchive::new(BufReader::new(opened)).map_err(|cause| build_error(cause.to_string()))?;
        let mut checksums = Vec::new();
        let mut total_bytes = 0;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(|cause| build_error(cause.to_string()))?;
            let name = entry.name().map_err(|cause| build_error(cause.to_string()))?;
            if !is_descendant_path(&name) {
                return Err(build_error(format!("{name} is not a valid entry: its path leaves the archive")));
            }
            total_bytes += entry.size().min(MAX_ARCHIVE_BYTES);
            if entry.size() > MAX_FILE_BYTES || total_bytes > MAX_ARCHIVE_BYTES {
                return Err(build_error("it contains more than 8 GiB, or a part of more than 256 MiB".to_owned()));
            }
            checksums.push(entry.crc32());
        }
        Ok((Self { path: file.to_owned(), archive: Some(Mutex::new(archive)) }, checksums))
    }

    fn lock_archive(&self) -> Option<MutexGuard<'_, ZipArchive<BufReader<File>>>> {
        self.archive.as_ref().map(|archive| archive.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns the path of the file `name`, unless it is missing or a symbolic link leads out of the directory.
    pub fn find_file(&self, name: &str) -> Option<PathBuf> {
        match self.lock_archive() {
            Some(archive) => archive.index_for_name(name).map(|_| self.path.join(name)),
            None => find_file_inside(&self.path, name),
        }
    }

    pub fn read_file(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.path.join(name);
        let Some(mut archive) = self.lock_archive() else {
            return match self.find_file(name) {
                Some(file) => read_file(&file),
                None if path.is_file() => Err(Error::from_file_error("read", &path, "it is outside the directory")),
                None => Err(Error::from_file_error("read", &path, std::io::Error::from(std::io::ErrorKind::NotFound))),
            };
        };
        let build_error = |problem: String| Error::from_file_error("read", &self.path, format!("{name} {problem}"));
        let entry = archive.by_name(name).map_err(|cause| build_error(format!("cannot be opened ({cause})")))?;
        let size = entry.size();
        let mut bytes = Vec::new();
        match entry.take(size + 1).read_to_end(&mut bytes) {
            Ok(length) if length as u64 == size => Ok(bytes),
            Ok(_) => Err(build_error("does not have its declared size".to_owned())),
            Err(cause) => Err(build_error(format!("is damaged ({cause})"))),
        }
    }

    /// Returns the names of the files under `subdirectory`, at any depth and in no order. A directory that contains a
    /// file called `boundary_file` is a source of its own, and is skipped.
    pub fn iter_files<'s>(
        &'s self,
        subdirectory: &str,
        boundary_file: &'s str,
    ) -> Box<dyn Iterator<Item = String> + 's> {
        if let Some(archive) = self.lock_archive() {
            let names = archive.file_names().flatten().map(|name| name.into_owned());
            let names = names.filter(|name| !name.ends_with('/') && Path::new(name).starts_with(subdirectory));
            return Box::new(names.collect::<Vec<_>>().into_iter());
        }
        let root = self.path.join(".");
        let entries = walkdir::WalkDir::new(root.join(subdirectory)).min_depth(1).into_iter();
        let entries = entries
            .filter_entry(move |entry| !entry.file_type().is_dir() || !entry.path().join(boundary_file).exists());
        Box::new(entries.flatten().filter(|entry| !entry.file_type().is_dir()).filter_map(move |entry| {
            Some(entry.path().strip_prefix(&root).ok()?.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"))
        }))
    }
}
