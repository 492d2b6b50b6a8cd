//! Validation of untrusted paths, bounded reads, atomic file writes and private directories.

use std::fs;
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use super::{Error, ErrorKind, Result};

pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;

/// Reads the file at `path`. Fails if it is larger than 256 MiB.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let read_error = |cause| Error::from_file_error("read", path, cause);
    let size_error =
        || Error::from_file_error("read", path, "it is larger than 256 MiB").with_hint("split it into smaller files");
    let file = fs::File::open(path).map_err(read_error)?;
    let size = file.metadata().map_err(read_error)?.len();
    if size > MAX_FILE_BYTES {
        return Err(size_error());
    }
    // A pipe or a device reports no size, so the read is bounded too.
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(read_error)?;
    if bytes.len() as u64 > MAX_FILE_BYTES { Err(size_error()) } else { Ok(bytes) }
}

/// Whether `relative_path` has no root, prefix or `..` component.
pub fn is_descendant_path(relative_path: &str) -> bool {
    Path::new(relative_path).components().all(|component| matches!(component, Component::Normal(_) | Component::CurDir))
}

/// Returns the canonical path of the file at `relative_path`, if it exists and is inside `directory` after symbolic
/// links are resolved.
pub fn find_file_inside(directory: &Path, relative_path: &str) -> Option<PathBuf> {
    let root = directory.join(".").canonicalize().ok().filter(|_| is_descendant_path(relative_path))?;
    root.join(relative_path).canonicalize().ok().filter(|file| file.starts_with(&root) && file.is_file())
}

/// Replaces a leading `~/` with the home directory, for a path that no shell has expanded.
pub fn expand_home_directory(text: &str) -> String {
    match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => format!("{}/{rest}", home.display()),
        _ => text.to_owned(),
    }
}

/// Creates `directory` and its missing ancestors, accessible only to the current user.
pub fn create_private_directory(directory: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory).map_err(|cause| {
        Error::from_file_error("create", directory, cause).with_hint("set FLOWSTEP_HOME to a writable directory")
    })
}

/// Writes `content` to `file` atomically. Only the current user can read the file.
pub fn write_file_atomically(file: &Path, content: &[u8]) -> Result<()> {
    write_file_atomically_if(file, content, |_| Ok(()))
}

/// Like `write_file_atomically`, but fails if `validate` rejects the temporary file just before the rename.
pub fn write_file_atomically_if(
    file: &Path,
    content: &[u8],
    validate: impl FnOnce(&fs::File) -> Result<()>,
) -> Result<()> {
    write_via_temp_file(file, |temp_file| {
        temp_file.write_all(content).map_err(|cause| Error::from_file_error("write", file, cause))?;
        validate(temp_file)
    })
}

/// Calls `write_content` on a temporary file in the directory of `file`, then renames it to `file`.
pub fn write_via_temp_file(file: &Path, write_content: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    let directory = file.parent().filter(|directory| *directory != Path::new("")).unwrap_or(Path::new("."));
    let mut temp_file = tempfile::NamedTempFile::new_in(directory).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => Error::from_file_error("write", file, "there is no such directory"),
        kind => Error::from_file_error("write", file, std::io::Error::from(kind)),
    })?;
    write_content(temp_file.as_file_mut())?;
    temp_file.persist(file).map(drop).map_err(|failure| Error::from_file_error("write", file, failure.error))
}

/// Writes JSON that is rewritten at every step. A rename costs as much as a flush, so JSON that fits in
/// `PADDED_SIZE` bytes is padded and overwritten in place, with one write that a kill cannot truncate.
pub fn write_padded_json(file: &Path, mut json: Vec<u8>) -> Result<()> {
    const PADDED_SIZE: usize = 1024;
    json.resize(json.len().max(PADDED_SIZE), b' ');
    let has_padded_size = |handle: &fs::File| {
        json.len() == PADDED_SIZE && handle.metadata().is_ok_and(|metadata| metadata.len() == PADDED_SIZE as u64)
    };
    // A handle of another size is closed here, since Windows cannot replace an open file.
    match fs::File::options().write(true).open(file).ok().filter(has_padded_size) {
        Some(mut handle) => handle
            .lock()
            .and_then(|()| handle.write_all(&json))
            .map_err(|cause| Error::from_file_error("write", file, cause)),
        None => write_file_atomically(file, &json),
    }
}

/// Reads `file` under a shared lock, which excludes a concurrent `write_padded_json`.
pub fn read_padded_json(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut handle = fs::File::open(file)?;
    let mut json = Vec::new();
    handle.lock_shared()?;
    handle.read_to_end(&mut json).map(|_| json)
}

/// Fails if `file` exists and is read-only.
pub fn check_writable(file: &Path) -> Result<()> {
    if file.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(
            Error::from_file_error("write", file, "it is read-only").with_hint("work on a copy, and `reload` that")
        );
    }
    Ok(())
}

/// Gives `temp_file` the permissions of `file`, which it will replace, if that exists.
pub fn copy_permissions(file: &Path, temp_file: &fs::File) -> Result<()> {
    let Ok(metadata) = file.metadata() else { return Ok(()) };
    temp_file.set_permissions(metadata.permissions()).map_err(|cause| Error::from_file_error("write", file, cause))
}

/// Writes each of `files`, given as a path relative to `directory` and its content. A replaced file retains its
/// permissions.
pub fn write_files<P: AsRef<Path>>(directory: &Path, files: impl IntoIterator<Item = (P, Vec<u8>)>) -> Result<()> {
    files.into_iter().try_for_each(|(path, content)| {
        let file = directory.join(path);
        fs::create_dir_all(file.parent().unwrap_or(directory))
            .map_err(|cause| Error::from_file_error("create", directory, cause))?;
        write_file_atomically_if(&file, &content, |temp_file| copy_permissions(&file, temp_file))
    })
}

/// Fails if `file` exists and its extension is not in `extensions`, so that a mistaken shell completion cannot
/// overwrite a file of another type.
pub fn check_extension(file: &Path, extensions: &[&str]) -> Result<()> {
    let is_allowed = file
        .extension()
        .is_some_and(|extension| extensions.iter().any(|allowed| extension.eq_ignore_ascii_case(allowed)));
    if file.exists() && !is_allowed {
        return Err(Error::new(
            ErrorKind::Io,
            format!("{} exists, and has an unexpected file extension", file.display()),
        )
        .with_hint(format!("name a file that ends in .{}", extensions[0])));
    }
    Ok(())
}
