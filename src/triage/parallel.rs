//! Runs one function on many items, on all cores.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Returns the results in the order of `items`. It does not use rayon: `compute` may wait for OCR under a lock, and a
/// rayon thread that waits starts other items, which would need the same lock.
pub(super) fn map_in_parallel<T: Sync, R: Send>(items: &[T], compute: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next_index = AtomicUsize::new(0);
    let compute_items = || {
        let indices = std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, compute(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
        let threads: Vec<_> = (1..thread_count).map(|_| scope.spawn(compute_items)).collect();
        let mut results = compute_items();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
