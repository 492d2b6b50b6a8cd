//! One run: a tree of moments, of which one fork at a time is current.
//!
//! Moments are immutable, with two exceptions that lose no data. A paused moment at a fork's head is replaced by its
//! completion, and a start moment without a successor is replaced by a newer one.

mod encryption;
mod export;
mod forks;
mod metadata;
mod pauses;
mod persistence;
mod redaction;
mod touched_records;
mod upgrade;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

pub use self::export::{ExportOptions, is_export};
pub use self::forks::NamedItem;
use self::metadata::RunMetadata;
pub use self::metadata::{Approval, ApprovalVerdict, Fork, NamedCheckpoint};
pub(super) use self::persistence::MigrationMode;
use super::batch::MomentBatch;
use super::fork_index::ForkIndex;
use super::setup_store::SetupStore;
use super::store::{RunStore, StoreKey, build_corruption_error, encode_json, encode_postcard};
use super::write_list::WriteList;
use super::{DataDirectory, FORMAT_VERSION, MomentEntry, MomentFlags, RunFrames, Setup};
use crate::base::{Error, ErrorKind, FileSource, ForkId, Name, RecordsVersion, Result, RunId, SetupId};
use crate::engine::{EffectKey, Records, SlotChange, WriteTally};
use crate::ledger::Write;
use crate::openadapt::RunOrigin;
use crate::vision::{FrameStore, VisionCache};

/// The moments that are not in the store yet, and their changes to the records.
#[derive(Default)]
struct OpenBatch {
    moments: MomentBatch,
    /// The version that `changes` start from.
    base_version: RecordsVersion,
    changes: Vec<SlotChange>,
}

/// The most recently computed tally of writes, with its fork and its last moment.
type TallyCache = RefCell<Option<((ForkId, u32), Arc<WriteTally>)>>;

pub struct Run {
    data_directory: DataDirectory,
    vision_cache: Arc<VisionCache>,
    /// The run's own directory, which has the frames that it captured.
    run_files: FileSource,
    openadapt_files: Option<FileSource>,
    store: RunStore,
    metadata: RunMetadata,
    is_metadata_dirty: bool,
    /// If set, the run is a copy in memory, and this is the error of any attempt to store it.
    read_only_error: Option<Error>,
    commit_count: u64,
    setup_store: SetupStore,
    /// Numbered from 1.
    writes: Vec<Write>,
    fork_index: ForkIndex,
    open_batch: OpenBatch,
    head: Arc<MomentEntry>,
    /// The most recently read batches, keyed by fork and first moment.
    batch_cache: RefCell<VecDeque<((ForkId, u32), MomentBatch)>>,
    /// The records at the head, with secrets concealed.
    records: OnceCell<Records>,
    tally_cache: TallyCache,
}

impl Run {
    fn from_parts(data_directory: DataDirectory, store: RunStore, metadata: RunMetadata) -> Self {
        Self {
            vision_cache: VisionCache::new(&data_directory.resolve_path("")),
            run_files: FileSource::from_directory(
                &data_directory.resolve_path(DataDirectory::build_run_path(&metadata.run)),
            ),
            openadapt_files: metadata.openadapt_directory.as_deref().map(FileSource::from_directory),
            data_directory,
            store,
            metadata,
            is_metadata_dirty: false,
            read_only_error: None,
            commit_count: 0,
            setup_store: SetupStore::default(),
            writes: Vec::new(),
            fork_index: ForkIndex::default(),
            open_batch: OpenBatch::default(),
            head: Arc::default(),
            batch_cache: RefCell::default(),
            records: OnceCell::new(),
            tally_cache: RefCell::default(),
        }
    }

    /// Creates a run without moments. It stays in memory until [`Self::persist_to_disk`] is called.
    pub fn new(data_directory: DataDirectory, run_id: RunId) -> Self {
        let started_at = jiff::Timestamp::now().as_microsecond();
        let origin = RunOrigin { lineage: run_id.0.clone(), started_at, ..RunOrigin::default() };
        let metadata = RunMetadata {
            format: FORMAT_VERSION,
            run: run_id,
            origin,
            forks: vec![Fork::default()],
            ..RunMetadata::default()
        };
        Self { is_metadata_dirty: true, ..Self::from_parts(data_directory, RunStore::default(), metadata) }
    }

    /// Marks the existing moments as those of the OpenAdapt run in `openadapt_files`.
    pub(crate) fn mark_imported(&mut self, origin: RunOrigin, openadapt_files: FileSource, remarks: Vec<Name>) {
        self.metadata.origin = origin;
        self.get_fork_mut().imported = true;
        self.metadata.openadapt_directory = Some(openadapt_files.get_path().to_owned());
        self.openadapt_files = Some(openadapt_files);
        self.metadata.remarks = remarks;
    }

    pub fn get_id(&self) -> &RunId {
        &self.metadata.run
    }

    pub fn get_fork(&self) -> &Fork {
        &self.metadata.forks[self.metadata.fork.to_index()]
    }

    fn get_fork_mut(&mut self) -> &mut Fork {
        self.is_metadata_dirty = true;
        &mut self.metadata.forks[self.metadata.fork.to_index()]
    }

    pub fn is_persisted(&self) -> bool {
        self.store.is_on_disk()
    }

    pub fn get_openadapt_directory(&self) -> Option<&PathBuf> {
        self.metadata.openadapt_directory.as_ref()
    }

    /// Returns the user-supplied `moment_id`, or fails if the current fork has no such moment.
    pub fn check_moment_id(&self, moment_id: u32) -> Result<u32> {
        let head_id = self.get_head_id();
        if moment_id > head_id {
            return Err(Error::new(ErrorKind::NotFound, format!("there is no moment {moment_id}"))
                .with_hint(format!("this fork ends at {head_id}")));
        }
        Ok(moment_id)
    }

    pub fn get_vision_cache(&self) -> &Arc<VisionCache> {
        &self.vision_cache
    }

    /// Replaces the run's vision cache, so that several runs load the OCR models once.
    pub fn set_vision_cache(&mut self, vision_cache: Arc<VisionCache>) {
        self.vision_cache = vision_cache;
    }

    /// Makes the frames of an OpenAdapt run count as not recorded, so that no analysis waits for OCR.
    pub fn detach_frames(&mut self) {
        self.openadapt_files = None;
    }

    pub fn get_frames(&self) -> RunFrames {
        RunFrames { frame_store: self.get_frame_store(), openadapt_files: self.openadapt_files.clone() }
    }

    pub(crate) fn get_frame_store(&self) -> FrameStore {
        FrameStore::new(self.vision_cache.clone(), self.run_files.clone())
    }

    pub fn get_data_directory(&self) -> &DataDirectory {
        &self.data_directory
    }

    pub fn get_writes(&self) -> &[Write] {
        &self.writes
    }

    /// Returns the effects that this fork has confirmed, and mutable access to the run's writes.
    pub(crate) fn borrow_write_list(&mut self) -> (&HashSet<EffectKey>, WriteList<'_>) {
        (&self.fork_index.confirmed_effects, WriteList { writes: &mut self.writes, store: &mut self.store })
    }

    pub(crate) fn get_origin(&self) -> &RunOrigin {
        &self.metadata.origin
    }

    pub(super) fn get_tally_cache(&self) -> &TallyCache {
        &self.tally_cache
    }

    pub(super) fn get_commit_count(&self) -> u64 {
        self.commit_count
    }

    pub(crate) fn get_resend_time(&self) -> Option<i64> {
        self.metadata.resend_time
    }

    /// Lets this run repeat the writes that other runs have sent until now.
    pub fn allow_resending(&mut self) {
        self.metadata.resend_time = Some(jiff::Timestamp::now().as_microsecond());
        self.is_metadata_dirty = true;
    }

    /// True if the run's store was ever found to be truncated.
    pub(crate) fn is_truncated(&self) -> bool {
        self.metadata.is_truncated
    }

    /// Fails if the run was exported without its values, since it can then only be inspected.
    pub fn check_not_redacted(&self) -> Result<()> {
        let build_error = || {
            Error::new(
                ErrorKind::Unsupported,
                "this run was exported without its values, so it cannot be run or replayed",
            )
            .with_hint("export it again, with them")
        };
        if self.metadata.is_redacted { Err(build_error()) } else { Ok(()) }
    }

    pub fn get_breakpoints(&self) -> &Value {
        &self.metadata.breakpoints
    }

    pub fn get_remarks(&self) -> &[Name] {
        &self.metadata.remarks
    }

    /// Writes the open batch and the metadata atomically, so that a crash cannot leave a fork without its head.
    fn close_batch(&mut self) -> Result<()> {
        let metadata = self.is_metadata_dirty.then(|| encode_json(&self.metadata)).transpose()?;
        let mut values = Vec::from_iter(metadata.map(|metadata| (StoreKey::Metadata, metadata)));
        let fork_id = self.metadata.fork;
        let first_id = self.fork_index.len() - self.open_batch.moments.len();
        if self.open_batch.moments.len() > 0 {
            let mut outline = Vec::new();
            let mut changes = Vec::new();
            encode_postcard(&self.fork_index.build_outline(first_id), &mut outline);
            encode_postcard(&(self.open_batch.base_version, &self.open_batch.changes), &mut changes);
            values.extend([
                (StoreKey::Moments(fork_id, first_id), self.open_batch.moments.to_bytes()),
                (StoreKey::Outline(fork_id, first_id), outline),
                (StoreKey::Changes(fork_id, first_id), changes),
            ]);
        }
        self.store.write_values(&values)?;
        if self.open_batch.moments.len() > 0 {
            self.fork_index.batches.push((fork_id, first_id));
        }
        self.open_batch = OpenBatch::default();
        self.is_metadata_dirty = false;
        Ok(())
    }

    /// Returns the id of the head moment, which equals the number of states that have run.
    pub fn get_head_id(&self) -> u32 {
        self.fork_index.len().saturating_sub(1)
    }

    pub fn get_head(&self) -> &Arc<MomentEntry> {
        &self.head
    }

    pub fn load_entry(&self, moment_id: u32) -> Result<Arc<MomentEntry>> {
        if moment_id == self.get_head_id() { Ok(self.head.clone()) } else { self.decode_entry(moment_id).map(Arc::new) }
    }

    fn decode_entry(&self, moment_id: u32) -> Result<MomentEntry> {
        if let Some(index) = moment_id.checked_sub(self.fork_index.len() - self.open_batch.moments.len()) {
            return self.open_batch.moments.decode_entry(index);
        }
        let batch_end = self.fork_index.batches.partition_point(|(_, first_id)| *first_id <= moment_id);
        let (fork_id, first_id) =
            *self.fork_index.batches[..batch_end].last().ok_or_else(|| build_corruption_error("it has no moments"))?;
        let mut batch_cache = self.batch_cache.borrow_mut();
        if let Some((_, batch)) = batch_cache.iter().find(|(key, _)| *key == (fork_id, first_id)) {
            return batch.decode_entry(moment_id - first_id);
        }
        batch_cache.truncate(15);
        batch_cache.push_front((
            (fork_id, first_id),
            MomentBatch::from_bytes(&self.store.read_bytes(StoreKey::Moments(fork_id, first_id))?)?,
        ));
        batch_cache[0].1.decode_entry(moment_id - first_id)
    }

    /// Returns the ids in `moments` that have any flag of `mask`. Chunks without such a flag are skipped entirely.
    pub fn iter_flagged_moments(
        &self,
        mask: MomentFlags,
        moments: impl RangeBounds<u32>,
    ) -> impl DoubleEndedIterator<Item = u32> {
        const CHUNK_SIZE: usize = 256;
        let all_flags = self.get_moment_flags();
        let bound = |bound: Bound<&u32>| bound.map(|moment_id| *moment_id as usize);
        let range_flags = all_flags.get((bound(moments.start_bound()), bound(moments.end_bound()))).unwrap_or_default();
        let first_id =
            all_flags.len() - all_flags.get((bound(moments.start_bound()), Bound::Unbounded)).map_or(0, <[_]>::len);
        let chunks = range_flags.chunks(CHUNK_SIZE).enumerate();
        chunks.filter(move |(_, flags)| flags.iter().copied().collect::<MomentFlags>().contains_any(mask)).flat_map(
            move |(chunk_index, flags)| {
                let found = flags.iter().enumerate().filter(move |(_, flags)| flags.contains_any(mask));
                found.map(move |(index, _)| (first_id + chunk_index * CHUNK_SIZE + index) as u32)
            },
        )
    }

    /// Counts the moments that have any flag of `mask`, up to and including `last_moment_id`.
    pub fn count_flagged_moments(&self, mask: MomentFlags, last_moment_id: u32) -> usize {
        mask.count_matches(&self.get_moment_flags()[..=last_moment_id as usize])
    }

    pub fn get_moment_flags(&self) -> &[MomentFlags] {
        &self.fork_index.flags
    }

    /// Returns the distinct state ids, and for each moment the index of its state among them.
    pub fn get_state_indices(&self) -> (&indexmap::IndexSet<Name>, &[u32]) {
        (&self.fork_index.state_ids, &self.fork_index.state_indices)
    }

    pub(crate) fn get_confirmed_effects(&self) -> &HashSet<EffectKey> {
        &self.fork_index.confirmed_effects
    }

    /// Yields the effects that the moments before `end_moment_id` confirmed.
    pub(crate) fn iter_confirmed_effects(&self, end_moment_id: u32) -> impl Iterator<Item = EffectKey> {
        self.fork_index.iter_confirmed_effects(end_moment_id)
    }

    pub fn load_setup(&self, setup_id: SetupId) -> Result<Arc<Setup>> {
        self.setup_store.load_setup(&self.store, setup_id, &self.metadata.run)
    }

    pub(crate) fn list_setups(&self) -> Result<Vec<Arc<Setup>>> {
        (0..self.metadata.setups).map(|number| self.load_setup(SetupId(number))).collect()
    }

    pub(crate) fn add_setup(&mut self, setup: &Arc<Setup>) -> Result<SetupId> {
        if let Some(setup_id) = self.setup_store.find_setup_id(setup) {
            return Ok(setup_id);
        }
        self.inherit_encryption(setup)?;
        let setup_id = SetupId(self.metadata.setups);
        self.setup_store.write_setup(&mut self.store, setup_id, setup)?;
        self.metadata.setups += 1;
        self.is_metadata_dirty = true;
        Ok(setup_id)
    }

    /// Returns the records at the head. Those of a previous moment are a previous version of the result.
    pub fn load_records(&self) -> Result<&Records> {
        if let Some(records) = self.records.get() {
            return Ok(records);
        }
        let mut log: Vec<SlotChange> = Vec::new();
        let mut apply_changes = |(base_version, changes): (RecordsVersion, Vec<SlotChange>)| {
            log.truncate(base_version.0 as usize);
            for mut change in changes {
                change.share_field_names(log.last());
                log.push(change);
            }
        };
        for &(fork_id, first_id) in
            self.fork_index.batches.iter().filter(|_| self.head.records_version > RecordsVersion::EMPTY)
        {
            apply_changes(self.store.read_postcard(StoreKey::Changes(fork_id, first_id))?);
        }
        if self.open_batch.moments.len() > 0 {
            apply_changes((self.open_batch.base_version, self.open_batch.changes.clone()));
        }
        Ok(self.records.get_or_init(|| log.into_iter().take(self.head.records_version.0 as usize).collect()))
    }

    /// Appends `entry`, with the `changes` to the records since the previous moment.
    pub(crate) fn append_entry(&mut self, entry: MomentEntry, changes: Vec<SlotChange>) -> Result<()> {
        // A moment that may be replaced is stored in a separate batch.
        let is_replaceable = entry.moment.get_pause().is_some() || entry.moment.state.is_none();
        if is_replaceable && self.open_batch.moments.len() > 0 {
            self.close_batch()?;
        }
        if self.open_batch.moments.len() == 0 {
            self.open_batch.base_version = RecordsVersion(entry.records_version.0 - changes.len() as u32);
        }
        if let Some(records) = self.records.get_mut() {
            changes.iter().for_each(|change| records.apply_change(change.clone()));
        }
        if self.get_fork().position_override.is_some() {
            self.get_fork_mut().position_override = None;
        }
        if entry.moment.is_unfinished() {
            self.metadata.stopped_at = jiff::Timestamp::now().as_second();
            self.is_metadata_dirty = true;
        }
        self.open_batch.changes.extend(changes);
        self.open_batch.moments.push_entry(&entry);
        self.fork_index.push_entry(&entry);
        self.head = Arc::new(entry);
        if is_replaceable || self.open_batch.moments.is_full() { self.close_batch() } else { Ok(()) }
    }

    /// Removes all but the first `moment_count` moments from the index, before a new fork or a replacement is added.
    pub(crate) fn truncate_fork(&mut self, moment_count: u32) -> Result<()> {
        if self.open_batch.moments.len() > 0 {
            self.close_batch()?;
        }
        self.head = moment_count.checked_sub(1).map_or(Ok(Arc::default()), |head_id| self.load_entry(head_id))?;
        self.fork_index.truncate_moments(moment_count);
        self.tally_cache.take();
        self.batch_cache.get_mut().retain(|((_, first_id), _)| *first_id < moment_count);
        if let Some(records) = self.records.get_mut() {
            *records = records.to_version(self.head.records_version);
        }
        Ok(())
    }
}
