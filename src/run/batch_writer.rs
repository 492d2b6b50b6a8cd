//! Applies batches to sled on another thread, since sled waits for the disk twice per batch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use sled::IVec;

/// `queue_batch` blocks while this many batches are unwritten.
const MAX_QUEUED_BATCHES: usize = 32;

pub type StoredValues = BTreeMap<IVec, IVec>;

/// Writes batches in order. None is written after one that fails.
#[derive(Default)]
pub struct BatchWriter {
    /// The values of the batches that are not known to be in sled, oldest first.
    unwritten: VecDeque<Arc<StoredValues>>,
    worker: Option<BatchWorker>,
    error: Option<sled::Error>,
}

struct BatchWorker {
    batch_sender: Sender<sled::Batch>,
    result_receiver: Receiver<sled::Result<()>>,
    thread: JoinHandle<()>,
}

impl BatchWorker {
    fn spawn_thread(database: sled::Db) -> Self {
        let ((batch_sender, batch_receiver), (result_sender, result_receiver)) = (channel(), channel());
        let thread = std::thread::spawn(move || {
            for batch in batch_receiver {
                let result = database.apply_batch(batch);
                let has_failed = result.is_err();
                if result_sender.send(result).is_err() || has_failed {
                    return;
                }
            }
        });
        Self { batch_sender, result_receiver, thread }
    }
}

impl BatchWriter {
    pub fn iter_unwritten(&self) -> impl DoubleEndedIterator<Item = &StoredValues> {
        self.unwritten.iter().map(Arc::as_ref)
    }

    /// Queues `batch`, which has `values` in their stored form. Fails if a previous batch has failed.
    pub fn queue_batch(&mut self, database: &sled::Db, batch: sled::Batch, values: StoredValues) -> sled::Result<()> {
        self.unwritten.push_back(Arc::new(values));
        let worker = self.worker.get_or_insert_with(|| BatchWorker::spawn_thread(database.clone()));
        // The thread ends only after an error, which `wait_for_batches` returns.
        let _ = worker.batch_sender.send(batch);
        self.wait_for_batches(MAX_QUEUED_BATCHES)
    }

    /// Blocks until at most `max_unwritten_count` batches are unwritten.
    pub fn wait_for_batches(&mut self, max_unwritten_count: usize) -> sled::Result<()> {
        while let Some(worker) = self.worker.as_ref().filter(|_| self.error.is_none())
            && self.unwritten.len() > max_unwritten_count
        {
            let has_ended = |_| Err(std::io::Error::other("the thread that writes it has ended").into());
            match worker.result_receiver.recv().unwrap_or_else(has_ended) {
                Ok(()) => drop(self.unwritten.pop_front()),
                Err(cause) => self.error = Some(cause),
            }
        }
        self.error.clone().map_or(Ok(()), Err)
    }
}

/// A copy can read the unwritten values, and does not write them.
impl Clone for BatchWriter {
    fn clone(&self) -> Self {
        Self { unwritten: self.unwritten.clone(), worker: None, error: self.error.clone() }
    }
}

/// Joins the thread, whose handle of the database holds its lock.
impl Drop for BatchWriter {
    fn drop(&mut self) {
        if let Some(BatchWorker { batch_sender, thread, result_receiver: _receiver }) = self.worker.take() {
            drop(batch_sender);
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}
