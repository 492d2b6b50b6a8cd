//! The cache of expensive frame analyses. Results are stored in memory and on disk, keyed by their inputs, and can be
//! requested without blocking.

use std::any::Any;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::{OcrEngine, models};
use crate::base::files::{create_private_directory, write_file_atomically};
use crate::engine::FrameReadError;

/// Part of every cache key. Increment it when a change to the code alters any result.
const CACHE_VERSION: &str = "7";
/// The oldest jobs beyond this limit are dropped. A caller that still needs one requests it again.
const MAX_QUEUED_JOBS: usize = 64;
const MAX_MEMORY_ENTRIES: usize = 20_000;

type VisionCacheEntry = Result<Arc<dyn Any + Send + Sync>, FrameReadError>;
type VisionJob = Box<dyn FnOnce() + Send>;

/// Where a computed result may be cached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheScope {
    Disk,
    /// For results whose inputs are encrypted on disk.
    Memory,
}

pub struct VisionCache {
    cache_directory: PathBuf,
    models_directory: PathBuf,
    entries: Mutex<HashMap<String, VisionCacheEntry>>,
    /// Locked for the duration of an OCR pass, which uses every core.
    ocr_engine: Mutex<Option<Result<OcrEngine, FrameReadError>>>,
    queue: Mutex<VisionJobQueue>,
    /// Called after each background job. Setting it enables non-blocking requests.
    on_ready: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

#[derive(Default)]
struct VisionJobQueue {
    jobs: Vec<(String, VisionJob)>,
    is_worker_running: bool,
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl VisionCache {
    /// `data_directory` contains the cache and the installed models.
    pub fn new(data_directory: &Path) -> Arc<Self> {
        let cache_directory = data_directory.join("cache");
        let models_directory = data_directory.join("models");
        Arc::new(Self {
            cache_directory,
            models_directory,
            entries: Mutex::default(),
            ocr_engine: Mutex::default(),
            queue: Mutex::default(),
            on_ready: OnceLock::new(),
        })
    }

    pub fn get_models_directory(&self) -> &Path {
        &self.models_directory
    }

    pub fn enable_background_mode(&self, on_ready: impl Fn() + Send + Sync + 'static) {
        self.on_ready.get_or_init(|| Box::new(on_ready));
    }

    pub fn is_background_mode(&self) -> bool {
        self.on_ready.get().is_some()
    }

    pub fn is_busy(&self) -> bool {
        lock_mutex(&self.queue).is_worker_running
    }

    /// Drops the cached errors, so that requests that failed for missing models are retried after an installation.
    pub fn clear_cached_errors(&self) {
        lock_mutex(&self.ocr_engine).take_if(|ocr_engine| ocr_engine.is_err());
        lock_mutex(&self.entries).retain(|_, entry| entry.is_ok());
    }

    /// Starts to load the OCR models on another thread, for a caller that is about to need them.
    pub fn preload_ocr_engine(self: &Arc<Self>) {
        let cache = self.clone();
        std::thread::spawn(move || cache.with_ocr_engine(|_| Ok(())));
    }

    pub(super) fn with_ocr_engine<T>(
        &self,
        run_ocr: impl FnOnce(&OcrEngine) -> crate::base::Result<T>,
    ) -> Result<T, FrameReadError> {
        let mut ocr_engine = lock_mutex(&self.ocr_engine);
        let load_engine = || {
            models::find_ocr_models(&self.models_directory)
                .and_then(|directory| OcrEngine::load_models(&directory).ok())
                .ok_or(FrameReadError::NoModels)
        };
        run_ocr(ocr_engine.get_or_insert_with(load_engine).as_ref().map_err(|error| *error)?)
            .map_err(|_| FrameReadError::OcrFailed)
    }

    /// Returns the result of `compute`, cached under `key` in memory only.
    pub(super) fn compute_memoized_result<T: Send + Sync + 'static>(
        &self,
        key: &str,
        compute: impl FnOnce() -> Result<T, FrameReadError>,
    ) -> Result<Arc<T>, FrameReadError> {
        self.find_in_memory(key).unwrap_or_else(|| self.store_in_memory(key, compute()))
    }

    fn find_in_memory<T: Send + Sync + 'static>(&self, key: &str) -> Option<Result<Arc<T>, FrameReadError>> {
        lock_mutex(&self.entries).get(key).cloned()?.map(|value| value.downcast().ok()).transpose()
    }

    fn store_in_memory<T: Send + Sync + 'static>(
        &self,
        key: &str,
        result: Result<T, FrameReadError>,
    ) -> Result<Arc<T>, FrameReadError> {
        let result = result.map(Arc::new);
        let mut entries = lock_mutex(&self.entries);
        if entries.len() >= MAX_MEMORY_ENTRIES {
            entries.clear();
        }
        entries.insert(key.to_owned(), result.clone().map(|value| value as _));
        result
    }

    fn locate_entry(&self, cache_key: &str) -> (String, PathBuf) {
        let key = hex::encode(&Sha256::new().chain_update(CACHE_VERSION).chain_update(cache_key).finalize()[..16]);
        let path = self.cache_directory.join(format!("{key}.json"));
        (key, path)
    }

    /// True if `compute_memoized_result` or `compute_cached_result` has a result under `cache_key`.
    pub(super) fn is_cached(&self, cache_key: &str) -> bool {
        let (key, path) = self.locate_entry(cache_key);
        let is_in_memory = |key| lock_mutex(&self.entries).get(key).is_some_and(Result::is_ok);
        is_in_memory(cache_key) || is_in_memory(&key) || path.exists()
    }

    /// Returns the result of `compute`, cached under `cache_key`, which must identify all its inputs. If `is_blocking`
    /// is false, a cache miss queues `compute` for the worker thread and returns `Err(Pending)`.
    pub(super) fn compute_cached_result<T>(
        self: &Arc<Self>,
        cache_key: &str,
        scope: CacheScope,
        is_blocking: bool,
        compute: impl FnOnce() -> Result<T, FrameReadError> + Send + 'static,
    ) -> Result<Arc<T>, FrameReadError>
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let (key, path) = self.locate_entry(cache_key);
        let read_from_disk =
            || Some(self.store_in_memory(&key, Ok(serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?)));
        if let Some(cached) = self.find_in_memory(&key).or_else(read_from_disk) {
            return cached;
        }
        let cache = self.clone();
        let owned_key = key.clone();
        let compute_and_store = move || {
            cache.find_in_memory(&owned_key).unwrap_or_else(|| {
                let result = compute();
                if scope == CacheScope::Disk
                    && let Some(json) = result.as_ref().ok().and_then(|value| serde_json::to_vec(value).ok())
                {
                    // A failed write only causes a later cache miss.
                    let _ = create_private_directory(&cache.cache_directory)
                        .and_then(|()| write_file_atomically(&path, &json));
                }
                cache.store_in_memory(&owned_key, result)
            })
        };
        if is_blocking {
            return compute_and_store();
        }
        self.enqueue_job(key, Box::new(|| drop(compute_and_store())));
        Err(FrameReadError::Pending)
    }

    /// Queues `job` and starts the worker if needed. The newest job runs first, since it is for the displayed frame.
    fn enqueue_job(self: &Arc<Self>, key: String, job: VisionJob) {
        let mut queue = lock_mutex(&self.queue);
        queue.jobs.retain(|(queued_key, _)| *queued_key != key);
        queue.jobs.push((key, job));
        let excess_count = queue.jobs.len().saturating_sub(MAX_QUEUED_JOBS);
        queue.jobs.drain(..excess_count);
        if !std::mem::replace(&mut queue.is_worker_running, true) {
            let cache = self.clone();
            std::thread::spawn(move || cache.run_worker());
        }
    }

    fn run_worker(&self) {
        loop {
            let mut queue = lock_mutex(&self.queue);
            let next_job = queue.jobs.pop();
            queue.is_worker_running = next_job.is_some();
            drop(queue);
            let is_drained = next_job.is_none();
            if let Some((_, job)) = next_job {
                job();
            }
            if let Some(on_ready) = self.on_ready.get() {
                on_ready();
            }
            if is_drained {
                return;
            }
        }
    }
}
