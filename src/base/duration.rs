//! Durations from numbers in files.

use std::time::Duration;

/// Converts `timeout_seconds`, which may be any number. Clamps it to 0..=1e7, and maps NaN to zero.
pub fn to_duration(timeout_seconds: f64) -> Duration {
    Duration::try_from_secs_f64(timeout_seconds.clamp(0.0, 1e7)).unwrap_or_default()
}
