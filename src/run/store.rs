//! Compressed values under ordered keys: in memory until the run is persisted, and then in sled, where those of an
//! encrypted run are encrypted.

use std::fmt::Display;
use std::fs::File;
use std::ops::RangeBounds;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sled::IVec;

use super::batch_writer::{BatchWriter, StoredValues};
use crate::base::encryption::{DataKey, is_container};
use crate::base::files::create_private_directory;
use crate::base::{Error, ErrorKind, ForkId, Result, SetupId};

/// The key of a stored value. The three parts of a batch are keyed by its fork and the id of its first moment.
#[derive(Clone, Copy)]
pub enum StoreKey<'a> {
    Metadata,
    /// The number of flushes. The run's summary has the same count, so that a truncated store is detected.
    CommitCount,

    Setup(SetupId),
    Blob(&'a str),
    Moments(ForkId, u32),
    Outline(ForkId, u32),
    Changes(ForkId, u32),
    /// A write by its number.
    Write(u32),
    /// Only in format-1 runs from before the ledger: the changes to the records, starting at a version.
    RecordLog(u32),
    /// The encoded form of any other variant, as [`RunStore::visit_all`] passes it.
    Raw(&'a [u8]),
}

/// sled waits for the disk twice per batch, so values are buffered up to this size. With a larger buffer, sled reuses
/// its segments later, and the file grows.
const MAX_BUFFERED_BYTES: usize = 24 << 10;

/// sled's threads release its lock shortly after the last handle is dropped, so a lock is polled for this long.
const LOCK_RELEASE_TIMEOUT: Duration = Duration::from_millis(300);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Default)]
pub struct RunStore {
    /// The values that are not yet written to sled. Each shadows sled's value under the same key.
    buffer: StoredValues,
    buffered_bytes: usize,
    /// Has the previous contents of `buffer`, which shadow sled's values too until they are written.
    writer: BatchWriter,
    database: Option<sled::Db>,
    /// Encrypts each value that is written to sled from now on.
    pub key: Option<DataKey>,
}

impl StoreKey<'_> {
    /// Returns the key of the moments whose outline has the key `outline_key`.
    pub fn from_outline_key(outline_key: &[u8]) -> Option<Self> {
        let ([fork_id, first_moment_id], []) = outline_key.get(1..)?.as_chunks() else { return None };
        Some(Self::Moments(ForkId(u32::from_be_bytes(*fork_id)), u32::from_be_bytes(*first_moment_id)))
    }

    /// True if `bytes` encodes a key of the same variant as `self`.
    pub fn is_same_variant(self, bytes: &[u8]) -> bool {
        self.to_bytes().first() == bytes.first()
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let encode_key = |tag: u8, number: u32, first_moment_id: u32| {
            [&[tag][..], &number.to_be_bytes(), &first_moment_id.to_be_bytes()].concat()
        };
        match self {
            Self::Metadata => b"a".to_vec(),
            Self::CommitCount => b"n".to_vec(),
            Self::Raw(bytes) => bytes.to_vec(),
            Self::Setup(id) => encode_key(b's', id.0, 0),
            Self::Blob(hash) => [b"b", hash.as_bytes()].concat(),
            Self::Moments(fork_id, first_moment_id) => encode_key(b'm', fork_id.0, first_moment_id),
            Self::Outline(fork_id, first_moment_id) => encode_key(b'o', fork_id.0, first_moment_id),
            Self::Write(write_number) => encode_key(b'w', write_number, 0),
            Self::RecordLog(version) => encode_key(b'r', version, 0),
            Self::Changes(fork_id, first_moment_id) => encode_key(b'c', fork_id.0, first_moment_id),
        }
    }
}

pub fn build_corruption_error(cause: impl Display) -> Error {
    Error::new(ErrorKind::Corrupt, format!("the stored run is damaged: {cause}"))
        .with_hint("remove it with `flowstep runs remove`, and record it again")
}

fn is_lock_error(cause: &sled::Error) -> bool {
    cause.to_string().contains("could not acquire lock")
}

/// Takes the lock of sled's `database_file`, and returns the file that holds it, or `None` if the file cannot be
/// opened. Fails if a process holds the lock for longer than a closing store would.
pub fn lock_database(database_file: &Path) -> Result<Option<File>> {
    let Ok(file) = File::open(database_file) else { return Ok(None) };
    let deadline = Instant::now() + LOCK_RELEASE_TIMEOUT;
    while file.try_lock().is_err() {
        if Instant::now() >= deadline {
            return Err(build_lock_error());
        }
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    Ok(Some(file))
}

fn build_lock_error() -> Error {
    Error::new(ErrorKind::Locked, "another flowstep has this run open")
        .with_hint("quit that one, or wait for it to finish")
}

fn convert_sled_error(cause: sled::Error) -> Error {
    match cause {
        _ if is_lock_error(&cause) => build_lock_error(),
        sled::Error::Io(cause) => Error::new(ErrorKind::Io, format!("cannot use the run's store: {cause}"))
            .with_source(cause)
            .with_hint("check the disk's free space and the directory's permissions"),
        cause => build_corruption_error(cause),
    }
}

/// A kill while sled opens can leave a partial snapshot, which sled then treats as its latest. The previous snapshot
/// and the log are intact. Returns true if a partial snapshot was removed.
fn remove_partial_snapshot(directory: &Path) -> bool {
    let files = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.path());
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "generating"))
        .any(|file| std::fs::remove_file(file).is_ok())
}

/// Returns the associated data that binds an encrypted value to its `store_key`.
fn build_value_label(store_key: &[u8]) -> Vec<u8> {
    [b"flowstep/store/", store_key].concat()
}

/// Appends `value` to `buffer` in postcard, the format for bulk data. Such types cannot gain or lose fields.
pub fn encode_postcard(value: &impl Serialize, buffer: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    let _ = postcard::to_io(value, buffer);
}

/// Encodes `value` as JSON, the format for rarely written data. Such types may gain fields that have defaults.
pub fn encode_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot store the run: {cause}")).with_source(cause))
}

impl RunStore {
    /// Opens the store in `directory`. If that cannot be written to, the store is loaded into memory.
    pub fn open_directory(directory: &Path) -> Result<Self> {
        let probe =
            File::options().write(true).open(directory.join("db")).and_then(|_| tempfile::tempfile_in(directory));
        match probe.map_err(|cause| cause.kind()) {
            Err(std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::ReadOnlyFilesystem) => {
                Self::load_copy(directory)
            }
            _ => Self::open_database(directory),
        }
    }

    /// sled writes to every database that it opens, so it is given a temporary copy.
    pub fn load_copy(directory: &Path) -> Result<Self> {
        let temporary = tempfile::tempdir().map_err(|cause| Error::from_file_error("copy", directory, cause))?;
        let copy = temporary.path().join("store");
        create_private_directory(&copy)?;
        for entry in walkdir::WalkDir::new(directory).min_depth(1) {
            let entry = entry.map_err(|cause| Error::from_file_error("read", directory, cause))?;
            let target = copy.join(entry.path().strip_prefix(directory).unwrap_or(entry.path()));
            let copy_file = || std::io::copy(&mut File::open(entry.path())?, &mut File::create(&target)?);
            let copied = if entry.file_type().is_dir() { std::fs::create_dir(&target) } else { copy_file().map(drop) };
            copied.map_err(|cause| Error::from_file_error("copy", entry.path(), cause))?;
        }
        let values =
            Self::open_database(&copy)?.database.iter().flat_map(|database| database.iter()).collect::<Result<_, _>>();
        Ok(Self { buffer: values.map_err(convert_sled_error)?, ..Self::default() })
    }

    fn open_database(directory: &Path) -> Result<Self> {
        let config = sled::Config::new().path(directory).cache_capacity(8 << 20).flush_every_ms(None);
        let deadline = Instant::now() + LOCK_RELEASE_TIMEOUT;
        loop {
            match config.open() {
                Err(cause) if is_lock_error(&cause) && Instant::now() < deadline => {
                    std::thread::sleep(LOCK_POLL_INTERVAL)
                }
                Err(sled::Error::Corruption { .. }) if remove_partial_snapshot(directory) => {}
                opened => {
                    return opened
                        .map(|database| Self { database: Some(database), ..Self::default() })
                        .map_err(convert_sled_error);
                }
            }
        }
    }

    /// Opens a new database in `directory`, to which the next flush writes all buffered values.
    pub fn attach_database(&mut self, directory: &Path) -> Result<()> {
        Self::open_database(directory).map(|opened| self.database = opened.database)
    }

    pub fn is_on_disk(&self) -> bool {
        self.database.is_some()
    }

    /// Decrypts and decompresses `value`. No compressed value starts as a container does: that would declare a size
    /// of more than 1 GiB.
    fn decode_value(&self, store_key: &[u8], value: &[u8]) -> Result<Vec<u8>> {
        let decompress =
            |compressed| lz4_flex::block::decompress_size_prepended(compressed).map_err(build_corruption_error);
        if !is_container(value) {
            return decompress(value);
        }
        let key = self.key.as_ref().ok_or_else(|| build_corruption_error("the header of its encryption is missing"))?;
        let compressed = key.decrypt_container(value, &build_value_label(store_key));
        decompress(&compressed.map_err(|_| build_corruption_error("an encrypted value was changed"))?)
    }

    /// Yields the values that sled may not have, oldest first.
    fn iter_buffers(&self) -> impl DoubleEndedIterator<Item = &StoredValues> {
        self.writer.iter_unwritten().chain([&self.buffer])
    }

    fn read_encoded(&self, key: StoreKey) -> Result<Option<IVec>> {
        let key = key.to_bytes();
        match (self.iter_buffers().rev().find_map(|buffer| buffer.get(&*key)), &self.database) {
            (None, Some(database)) => database.get(key).map_err(convert_sled_error),
            (buffered, _) => Ok(buffered.cloned()),
        }
    }

    pub fn contains_key(&self, key: StoreKey) -> Result<bool> {
        Ok(self.read_encoded(key)?.is_some())
    }

    pub fn read_bytes(&self, key: StoreKey) -> Result<Vec<u8>> {
        let value = self.read_encoded(key)?.ok_or_else(|| build_corruption_error("a part of it is missing"))?;
        self.decode_value(&key.to_bytes(), &value)
    }

    pub fn read_json<T: DeserializeOwned>(&self, key: StoreKey) -> Result<T> {
        serde_json::from_slice(&self.read_bytes(key)?).map_err(build_corruption_error)
    }

    pub fn read_postcard<T: DeserializeOwned>(&self, key: StoreKey) -> Result<T> {
        postcard::from_bytes(&self.read_bytes(key)?).map_err(build_corruption_error)
    }

    /// Visits the values from `start` up to, but not including, `end`.
    pub fn visit_range(
        &self,
        start: StoreKey,
        end: StoreKey,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.visit_keyed_range(start, end, |_, value| visit(value))
    }

    /// Visits every value, with its key's bytes.
    pub fn visit_all(&self, visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        self.visit_entries(.., visit)
    }

    /// Visits the values from `start` up to, but not including, `end`, each with its key's bytes.
    pub fn visit_keyed_range(
        &self,
        start: StoreKey,
        end: StoreKey,
        visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.visit_entries(IVec::from(start.to_bytes())..end.to_bytes().into(), visit)
    }

    fn visit_entries(
        &self,
        keys: impl RangeBounds<IVec> + Clone,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut merged = std::collections::BTreeMap::new();
        merged.extend(self.iter_buffers().flat_map(|buffer| buffer.range(keys.clone())));
        let mut buffered = merged.into_iter().peekable();
        let mut visit = |(key, value): (&IVec, &IVec)| visit(key, &self.decode_value(key, value)?);
        for pair in self.database.iter().flat_map(|database| database.range(keys.clone())) {
            let (key, value) = pair.map_err(convert_sled_error)?;
            std::iter::from_fn(|| buffered.next_if(|(buffered_key, _)| **buffered_key < key))
                .try_for_each(&mut visit)?;
            visit(buffered.next_if(|(buffered_key, _)| **buffered_key == key).unwrap_or((&key, &value)))?;
        }
        buffered.try_for_each(visit)
    }

    /// Writes `values` atomically and in order: if they survive a crash, so do all values that were written previously.
    pub fn write_values(&mut self, values: &[(StoreKey, impl AsRef<[u8]>)]) -> Result<()> {
        for (key, value) in values {
            self.buffer_value(*key, value.as_ref());
        }
        if let Some(database) = self.database.as_ref().filter(|_| self.buffered_bytes > MAX_BUFFERED_BYTES) {
            let batch = self.build_batch()?;
            self.buffered_bytes = 0;
            self.writer.queue_batch(database, batch, std::mem::take(&mut self.buffer)).map_err(convert_sled_error)?;
        }
        Ok(())
    }

    /// Buffers `value` without writing to disk. It is written atomically with all other buffered values.
    pub fn buffer_value(&mut self, key: StoreKey, value: &[u8]) {
        let compressed = lz4_flex::block::compress_prepend_size(value);
        self.buffered_bytes += compressed.len();
        self.buffer.insert(key.to_bytes().into(), compressed.into());
    }

    fn build_batch(&self) -> Result<sled::Batch> {
        let mut batch = sled::Batch::default();
        for (store_key, value) in &self.buffer {
            match self.key.as_ref().filter(|_| !is_container(value)) {
                Some(key) => batch.insert(store_key, key.encrypt_container(value, &build_value_label(store_key))?),
                None => batch.insert(store_key, value),
            }
        }
        Ok(batch)
    }

    fn drain_buffer(&mut self) -> Result<()> {
        self.writer.wait_for_batches(0).map_err(convert_sled_error)?;
        if let Some(database) = self.database.as_ref().filter(|_| !self.buffer.is_empty()) {
            database.apply_batch(self.build_batch()?).map_err(convert_sled_error)?;
            (self.buffer, self.buffered_bytes) = Default::default();
        }
        Ok(())
    }

    pub fn remove_value(&mut self, key: StoreKey) -> Result<()> {
        self.writer.wait_for_batches(0).map_err(convert_sled_error)?;
        self.buffer.remove(&*key.to_bytes());
        if let Some(database) = &self.database {
            database.remove(key.to_bytes()).map_err(convert_sled_error)?;
        }
        Ok(())
    }

    /// Only values that have been flushed are guaranteed to survive the process.
    pub fn flush_to_disk(&mut self) -> Result<()> {
        self.drain_buffer()?;
        if let Some(database) = &self.database {
            database.flush().map_err(convert_sled_error)?;
        }
        Ok(())
    }
}

#[test]
fn matches_btree_map_with_buffered_and_flushed_values() {
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut store = RunStore::open_directory(directory.path()).unwrap();
    let mut model = std::collections::BTreeMap::new();
    for _ in 0..300 {
        let write_number = random.u32(..12);
        match random.u8(..10) {
            0 => store.flush_to_disk().unwrap(),
            1 => {
                store.remove_value(StoreKey::Write(write_number)).unwrap();
                model.remove(&write_number);
            }
            _ => {
                let mut value = vec![0; random.usize(..MAX_BUFFERED_BYTES / 4)];
                random.fill(&mut value);
                store.write_values(&[(StoreKey::Write(write_number), &value)]).unwrap();
                model.insert(write_number, value);
            }
        }
        let mut expected = model.range(write_number / 2..write_number + 1);
        let end = StoreKey::Write(write_number + 1);
        let check_next_value = |value: &[u8]| {
            (expected.next().unwrap().1 == value).then_some(()).ok_or(build_corruption_error("another value"))
        };
        store.visit_range(StoreKey::Write(write_number / 2), end, check_next_value).unwrap();
        assert!(
            expected.next().is_none()
                && store.read_bytes(StoreKey::Write(write_number)).ok().as_ref() == model.get(&write_number)
        );
    }
}
