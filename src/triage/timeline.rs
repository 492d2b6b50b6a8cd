//! When runs happened, as text and as a histogram.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::facts::TriagedRun;
use crate::base::{Span, TextRole};

const BARS: [&str; 6] = ["▂", "▃", "▄", "▅", "▆", "▇"];

/// No run within this time of the last one is left out of a range.
const MIN_RANGE_SECONDS: i64 = 24 * 3600;

/// The times of the first and the last run, in seconds since 1970.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimeRange {
    pub start: i64,
    pub end: i64,
    /// True if a few runs are much older than `start`. A histogram counts them in its first column.
    pub has_older_runs: bool,
}

/// Formats `seconds` since 1970 in local time, with the date unless it is within the last 20 hours.
pub fn format_time(seconds: i64) -> String {
    let age_hours = (Timestamp::now().as_second() - seconds) / 3600;
    let pattern = match age_hours {
        0..20 => "%H:%M",
        20..7000 => "%b %-d %H:%M",
        _ => "%Y-%m-%d",
    };
    TimeZone::system().to_datetime(Timestamp::from_second(seconds).unwrap_or_default()).strftime(pattern).to_string()
}

impl TimeRange {
    /// Returns the range of `times`, without those that would squeeze most others into a histogram's last columns.
    pub(super) fn from_times(mut times: Vec<i64>) -> Self {
        times.sort_unstable();
        let Some(&end) = times.last() else { return Self::default() };
        let min_time = end - ((end - times[times.len() / 2]) * 4).max(MIN_RANGE_SECONDS);
        let older_count = times.partition_point(|time| *time < min_time);
        Self { start: times[older_count], end, has_older_runs: older_count > 0 }
    }

    pub fn format_start(self) -> String {
        format!("{}{}", if self.has_older_runs { "◂ " } else { "" }, format_time(self.start))
    }

    /// Returns `width` columns, each a bar in `role` for the number of `runs` in its part of the range.
    pub fn build_histogram(self, runs: &[Arc<TriagedRun>], width: usize, role: TextRole) -> Vec<Span> {
        let mut run_counts = vec![0_usize; width];
        for run in runs {
            let offset = if self.has_older_runs { run.facts.time.max(self.start) } else { run.facts.time } - self.start;
            let index = usize::try_from((offset * width as i64).div_euclid(self.end - self.start + 1));
            if let Some(run_count) = index.ok().and_then(|index| run_counts.get_mut(index)) {
                *run_count += 1;
            }
        }
        let max_count = run_counts.iter().copied().max().unwrap_or(0).max(3);
        let build_span = |run_count: &usize| match run_count {
            0 => Span::new(TextRole::Muted, "·"),
            _ => Span::new(role, BARS[(run_count * BARS.len()).div_ceil(max_count) - 1]),
        };
        run_counts.iter().map(build_span).collect()
    }
}
